#include "models/open_clip_names.h"

#include <string.h>

#include "base/memory.h"
#include "base/prefix.h"

typedef struct {
    const char *theirs;
    const char *ours;
} Renaming;

static const Renaming STARTS[] = {
    {"visual.class_embedding", "vision_model.embeddings.class_embedding"},
    {"visual.positional_embedding", "vision_model.embeddings.position_embedding.weight"},
    {"visual.conv1.", "vision_model.embeddings.patch_embedding."},
    {"visual.ln_pre.", "vision_model.pre_layrnorm."},
    {"visual.transformer.resblocks.", "vision_model.encoder.layers."},
    {"visual.ln_post.", "vision_model.post_layernorm."},
    {"visual.proj", "visual_projection.weight"},
    {"token_embedding.", "text_model.embeddings.token_embedding."},
    {"positional_embedding", "text_model.embeddings.position_embedding.weight"},
    {"transformer.resblocks.", "text_model.encoder.layers."},
    {"ln_final.", "text_model.final_layer_norm."},
    {"text_projection", "text_projection.weight"},
};

static const Renaming LAYER_PARTS[] = {
    {".ln_1.", ".layer_norm1."}, {".ln_2.", ".layer_norm2."}, {".attn.", ".self_attn."},
    {".c_fc.", ".fc1."},         {".c_proj.", ".fc2."},
};

// Of the first occurrence, if there is one.
static const char *replace(Arena *arena, const char *name, Renaming renaming) {
    const char *place = strstr(name, renaming.theirs);
    if (place == NULL) {
        return name;
    }
    return arena_format(arena, "%.*s%s%s", (int)(place - name), name, renaming.ours,
                        place + strlen(renaming.theirs));
}

static const char *our_name(Arena *arena, const char *name) {
    for (int64_t index = 0; index < COUNT_OF(STARTS); index++) {
        if (has_prefix(name, STARTS[index].theirs)) {
            name = replace(arena, name, STARTS[index]);
            break;
        }
    }
    for (int64_t index = 0; index < COUNT_OF(LAYER_PARTS); index++) {
        name = replace(arena, name, LAYER_PARTS[index]);
    }
    return name;
}

// One of so many equal runs of its rows.
static StoredTensor part_of(const StoredTensor *whole, int64_t part, int64_t parts) {
    StoredTensor rows = *whole;
    rows.shape[0] /= parts;
    rows.count /= parts;
    rows.size /= parts;
    rows.bytes = (const char *)whole->bytes + part * rows.size;
    return rows;
}

// Each stored row is a slice, which is one column of the result.
static StoredTensor transposed(const StoredTensor *matrix, Arena *arena) {
    int64_t rows = matrix->shape[0];
    int64_t columns = matrix->shape[1];
    StoredTensor *parts = ARENA_ARRAY(arena, StoredTensor, rows);
    TensorSlice *slices = ARENA_ARRAY(arena, TensorSlice, rows);
    for (int64_t row = 0; row < rows; row++) {
        parts[row] = part_of(matrix, row, rows);
        slices[row] =
            (TensorSlice){&parts[row], .first = row, .stride = rows, .rows = columns, .columns = 1};
    }
    StoredTensor result = *matrix;
    result.shape[0] = columns;
    result.shape[1] = rows;
    result.bytes = NULL;
    result.slices = slices;
    result.slice_count = rows;
    return result;
}

// A tensor whose shape does not suit its name is kept whole, and is refused when it is checked.
static void append_recast(StoredTensor tensor, Arena *arena, StoredTensorArray *items) {
    static const Renaming THIRDS[] = {
        {"in_proj_", "q_proj."}, {"in_proj_", "k_proj."}, {"in_proj_", "v_proj."}};
    tensor.key = our_name(arena, tensor.name);
    bool has_rows = tensor.is_supported && tensor.rank > 0 && tensor.count > 0;
    if (has_rows && tensor.shape[0] % 3 == 0 && strstr(tensor.key, "in_proj_") != NULL) {
        for (int64_t third = 0; third < 3; third++) {
            array_push(items, part_of(&tensor, third, 3));
            array_last(items).key = replace(arena, tensor.key, THIRDS[third]);
        }
        return;
    }
    bool is_projection = has_rows && tensor.rank == 2 && strstr(tensor.key, "_projection.") != NULL;
    array_push(items, is_projection ? transposed(&tensor, arena) : tensor);
}

Safetensors *open_clip_recast(Safetensors *tensors, Error *error) {
    if (safetensors_find(tensors, "visual.conv1.weight") == NULL) {
        return tensors;
    }
    StoredTensorArray items = {0};
    for (int64_t index = 0; index < safetensors_count(tensors); index++) {
        append_recast(*safetensors_at(tensors, index), safetensors_arena(tensors), &items);
    }
    return safetensors_recast(tensors, items, error);
}
