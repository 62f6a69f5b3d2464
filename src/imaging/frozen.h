// A network that serves the trained one and never changes, such as a text encoder. It has a runtime
// of its own, so ranks do not divide it, checkpoints do not hold it, and it can be unloaded.
#pragma once

#include "base/reporter.h"
#include "formats/json.h"
#include "nn/network.h"
#include "runtime/executable.h"
#include "runtime/weights.h"

// Set the first four fields and zero the rest. A zeroed Frozen can be freed.
typedef struct {
    const char *folder; // of its weights; borrowed
    Graph *graph;       // with its inputs and outputs; owned
    WeightFiles files;  // but for its `tensors`
    // NULL, or takes the folder's tensors and returns them as the graph's weights.
    Safetensors *(*recast)(Safetensors *tensors, Error *error);

    Runtime *runtime; // these two while it is loaded
    Executable *executable;
} Frozen;

typedef ARRAY(const Frozen *) FrozenList;

typedef struct {
    Device *device;
    bool may_draw; // if its folder has no weights, they are drawn at random, which is said
    const Reporter *reporter;
} FrozenOptions;

// The config.json in such a folder. Read it between these two calls, with no check: if it cannot be
// opened it is NULL, which has no members. Closing adds the file to the readers' error, if any.
json_object *frozen_config_open(const char *folder, Error *error);
bool frozen_config_close(json_object *config, const char *folder, Error *error);

// What such a network is built with, on a new graph.
Network frozen_network(DType dtype);

// Checks the names, shapes and types of the folder's tensors. It needs no device.
bool frozen_check(const Frozen *frozen, FrozenOptions options, Error *error);

// The same for a folder that has weights. It fills `files`, whose tensors the caller closes.
Safetensors *frozen_open_weights(const Frozen *frozen, WeightFiles *files, Error *error);

bool frozen_load(Frozen *frozen, FrozenOptions options, Error *error);
void frozen_unload(Frozen *frozen);
void frozen_free(Frozen *frozen);

// For planning, on any device: see compile_outline(). It is packed.
Program *frozen_outline(const Frozen *frozen, Device *device, Error *error);
