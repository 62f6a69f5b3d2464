// CLIP (arXiv 2103.00020): a tower that reads a text and one that reads an image, each to a vector.
// Their weights have the names of transformers' CLIPModel. Batches are static.
#pragma once

#include "formats/json.h"
#include "nn/network.h"

typedef struct {
    int64_t hidden;
    int64_t intermediate;
    int64_t layers;
    int64_t heads;
    double norm_epsilon;
    bool has_exact_gelu; // and not the quick one
} ClipTower;

typedef struct {
    ClipTower tower;
    int64_t vocabulary;
    int64_t positions;
    int64_t end_token;
} ClipText;

typedef struct {
    ClipTower tower;
    int64_t image_side; // in pixels
    int64_t patch_side;
} ClipVision;

typedef struct {
    ClipText text;
    ClipVision vision;
    int64_t projected; // the size of the vectors that are compared
} Clip;

// Those of CLIPTextModel's config and of CLIPModel's. Errors name the key; the caller adds the
// file.
ClipText clip_text_read(const json_object *json, Error *error);
Clip clip_read(const json_object *json, Error *error);

// The position whose state stands for the whole text, or -1 if the text has no end token.
int32_t clip_pooled_position(const ClipText *config, const int32_t *ids, int64_t count);

// transformers' `pooler_output`. The network needs no positions and no spans.
// ids [texts, tokens] i32, pooled_positions [texts] i32 -> [texts, hidden]
Value clip_text_pooled(const ClipText *config, const Network *network, Value ids,
                       Value pooled_positions);

// [patches, channels × patch side × patch side], with the patches row by row.
Shape clip_patches_shape(const ClipVision *config);

// The cosine of the angle between each text's vector and its image's.
// patches [pairs, clip_patches_shape()…] fp32 -> [pairs, 1] fp32
Value clip_similarity(const Clip *config, const Network *network, Value ids, Value pooled_positions,
                      Value patches);
