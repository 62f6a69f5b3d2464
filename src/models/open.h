// From what a user gives as `model` to a Model: a folder or a hub id, of a model or of an adapter.
#pragma once

#include "base/reporter.h"
#include "models/model.h"

// Fetches all but the model's own weights. `adapter_base`, unless NULL, replaces the base that an
// adapter names.
Model *model_open(const char *name, const char *adapter_base, const Reporter *reporter,
                  Error *error);

// Downloads the weights of a model from model_open() if need be, and checks them.
bool model_fetch_weights(const Model *model, const Reporter *reporter, Error *error);

// For when those are not needed: downloads only the weights of a pipeline's other parts, if it has
// any.
bool model_fetch_frozen(const Model *model, const Reporter *reporter, Error *error);
