// Chooses how each step runs: a kernel's tiling, a matmul's algorithm, and whether our own matmul
// takes the next kernel as its epilogue.
#pragma once

#include "device/tuning.h"
#include "runtime/launcher.h"
#include "runtime/runtime_internal.h"

// Sets the launcher's ways for the frame's counts, and builds their code. Measuring overwrites the
// workspace, and leaves state, inputs and outputs alone. Without it, an open choice takes its
// default and stays open.
bool tuner_choose(Launcher *launcher, Tuning *tuning, const Frame *frame, Workspace workspace,
                  bool may_measure, Error *error);
