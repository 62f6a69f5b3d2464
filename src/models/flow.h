// A model that draws images by flow matching (arXiv 2210.02747). At time t, latents are
// (1 - t) × an image's + t × noise, and the model predicts their velocity: noise - image.
#pragma once

#include "models/model.h"

// An image's latents, in patches.
typedef struct {
    int64_t rows;
    int64_t columns;
} PatchGrid;

static inline int64_t patch_grid_count(PatchGrid grid) {
    return grid.rows * grid.columns;
}

// The first axis of each may be a token axis.
typedef struct {
    Value latents;  // [images, patches, patch size], row by row
    Value text;     // [images, tokens, text size]
    Value pooled;   // [images, pooled size]
    Value times;    // [images] fp32
    Value guidance; // [images] fp32
    Value spans;    // [images, 2] i32: the first row and the count of its tokens and patches
    PatchGrid grid;
} FlowInputs;

// Builds the model in the graph's outermost scope. The network needs no positions and no spans.
// -> [images, patches, patch size] in the network's type
Value model_velocity(const Model *model, const Network *network, const FlowInputs *inputs);

// Declares them as inputs under their own names, for `images` images. All numbers are fp32 but the
// text's, which is large.
FlowInputs model_flow_inputs(const Model *model, Graph *graph, Shape images, PatchGrid grid,
                             int64_t tokens, DType text_type);
