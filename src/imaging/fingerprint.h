#pragma once

#include "imaging/frozen.h"

// Checks a frozen network's files, and adds to `hash` what its results depend on: its config.json,
// its weights and the kind of device. Of a matrix it reads a sample, as training changes all of
// one; but a table of tokens, whose rows are trained alone, is read whole.
bool frozen_fingerprint(const Frozen *frozen, FrozenOptions options, uint64_t *hash, Error *error);
