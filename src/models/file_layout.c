#include "models/file_layout.h"

#include <inttypes.h>
#include <string.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "base/prefix.h"
#include "models/module_names.h"

#define DIGITS "0123456789"
#define BODY_SCOPE "model."

enum {
    MOST_STACKED = 1 << 16
};

// --- Names ---

static bool has_form(const char *name, const char *form) {
    for (; *form != '\0'; form++) {
        size_t size = *form == '#' ? strspn(name, DIGITS) : (size_t)(*name == *form);
        if (size == 0) {
            return false;
        }
        name += size;
    }
    return *name == '\0';
}

// `other` with the numbers of `name`, which has the form `form`.
static const char *in_other_form(const char *name, const char *form, const char *other,
                                 Arena *arena) {
    Buffer text = {0};
    for (; *other != '\0'; other++) {
        if (*other != '#') {
            buffer_append_byte(&text, *other);
            continue;
        }
        size_t before = strcspn(form, "#");
        size_t digits = strspn(name + before, DIGITS);
        buffer_append(&text, name + before, (int64_t)digits);
        name += before + digits;
        form += before + 1;
    }
    const char *result = arena_string(arena, buffer_string(&text));
    buffer_free(&text);
    return result;
}

static const TensorName *find_pair(const FileLayout *layout, const char *weight) {
    for (const TensorName *pair = layout->names; pair != NULL && pair->weight != NULL; pair++) {
        if (has_form(weight, pair->weight)) {
            return pair;
        }
    }
    return NULL;
}

const char *file_layout_tensor_name(const FileLayout *layout, const char *weight, Arena *arena) {
    const TensorName *pair = find_pair(layout, weight);
    return pair != NULL ? in_other_form(weight, pair->weight, pair->tensor, arena) : weight;
}

bool file_layout_widens(const FileLayout *layout, const char *weight) {
    const TensorName *pair = find_pair(layout, weight);
    return pair != NULL && pair->is_widened;
}

static const char *weight_name(const FileLayout *layout, const char *tensor, Arena *arena) {
    bool is_scoped = has_prefix(tensor, BODY_SCOPE);
    const char *inner = is_scoped ? tensor + strlen(BODY_SCOPE) : tensor;
    for (const TensorName *pair = layout->names; pair != NULL && pair->weight != NULL; pair++) {
        if (has_form(inner, pair->tensor)) {
            return in_other_form(inner, pair->tensor, pair->weight, arena);
        }
    }
    return tensor;
}

// --- Stacked experts ---

// A tensor [experts, count × features, inputs], in which each expert's projections lie in turn.
typedef struct {
    const char *name;
    int64_t count;
    const char *projections[2];
} Stack;

static const Stack STACKS[] = {
    {"experts.gate_up_proj", 2, {"gate_proj", "up_proj"}},
    {"experts.down_proj", 1, {"down_proj"}},
};

static const Stack *find_stack(const char *key) {
    for (int64_t index = 0; index < COUNT_OF(STACKS); index++) {
        if (module_is_named(key, STACKS[index].name)) {
            return &STACKS[index];
        }
    }
    return NULL;
}

static bool check_stack(const StoredTensor *tensor, const Stack *stack, Error *error) {
    bool fits = tensor->rank == 3 && tensor->count > 0 && tensor->shape[0] <= MOST_STACKED &&
                tensor->shape[1] % stack->count == 0;
    return fits || error_set(error, ERROR_INPUT,
                             "%s: tensor %s must have shape [experts, %sfeatures, inputs]",
                             tensor->path, tensor->name, stack->count > 1 ? "2 × " : "");
}

static void add_experts(StoredTensorArray *items, const StoredTensor *tensor, const Stack *stack,
                        Arena *arena) {
    int scope_size = (int)(strrchr(tensor->key, '.') - tensor->key);
    int64_t rows = tensor->shape[1] / stack->count;
    for (int64_t expert = 0; expert < tensor->shape[0]; expert++) {
        for (int64_t part = 0; part < stack->count; part++) {
            const char *projection = stack->projections[part];
            StoredTensor matrix = stored_tensor_rows(tensor, expert, part * rows, rows);
            matrix.key = arena_format(arena, "%.*s.%" PRId64 ".%s.weight", scope_size, tensor->key,
                                      expert, projection);
            matrix.name = arena_format(arena, "%s (%s of expert %" PRId64 ")", tensor->name,
                                       projection, expert);
            array_push(items, matrix);
        }
    }
}

Safetensors *file_layout_as_weights(const FileLayout *layout, Safetensors *tensors, Error *error) {
    Arena *arena = safetensors_arena(tensors);
    StoredTensorArray items = {0};
    for (int64_t index = 0; index < safetensors_count(tensors) && !error_failed(error); index++) {
        StoredTensor tensor = *safetensors_at(tensors, index);
        tensor.key = weight_name(layout, tensor.name, arena);
        const Stack *stack = find_stack(tensor.key);
        if (stack == NULL) {
            array_push(&items, tensor);
        } else if (check_stack(&tensor, stack, error)) {
            add_experts(&items, &tensor, stack, arena);
        }
    }
    return safetensors_recast(tensors, items, error);
}
