// What FLUX's config and its graph share.
#pragma once

#include "models/family.h"

enum {
    FLUX_ROPE_AXES = 3 // the frame, which is always 0, the row and the column
};

// Of the config's layers, the double ones come first.
typedef struct {
    Config config;
    int64_t double_layers;
    int64_t rope_sizes[FLUX_ROPE_AXES]; // how many of a head's elements each axis turns
} Flux;

const Config *flux_read(const json_object *json, Arena *arena, Error *error);
