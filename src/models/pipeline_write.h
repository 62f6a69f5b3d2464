// Writing a pipeline around a new transformer.
#pragma once

#include "base/reporter.h"
#include "models/model.h"

// Makes the folder, and writes all of it but the transformer's weights. The other parts are carried
// over: their weights as hard links where that works, and all else as copies.
bool pipeline_export(const Model *model, const char *folder, const Reporter *reporter,
                     Error *error);

// The room that those parts will take in `folder`, which need not exist yet. Files that are still
// on the hub do not count.
int64_t pipeline_carried_bytes(const Model *model, const char *folder);
