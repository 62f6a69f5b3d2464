#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>

#include "base/buffer.h"
#include "base/integer.h"
#include "base/prefix.h"
#include "runtime/weights_fill.h"

// --- Checking ---

static bool is_scaled(const StoredTensor *tensor) {
    return tensor->scales.tensor != NULL;
}

static void append_sizes(Buffer *text, const int64_t *sizes, int rank) {
    buffer_append_byte(text, '[');
    for (int axis = 0; axis < rank; axis++) {
        buffer_format(text, "%s%" PRId64, axis > 0 ? ", " : "", sizes[axis]);
    }
    buffer_append_byte(text, ']');
}

static bool check_type(const StoredTensor *tensor, const Weight *weight, Error *error) {
    if (weight->choices == 0) {
        return stored_tensor_is_real(tensor) ||
               error_set(error, ERROR_INPUT, "%s: tensor %s is %s, not F32, F16 or BF16",
                         tensor->path, tensor->name, tensor->format);
    }
    DType dtype = tensor->dtype;
    return (tensor->is_supported &&
            (dtype == DTYPE_I64 || dtype == DTYPE_I32 || dtype == DTYPE_F32)) ||
           error_set(error, ERROR_INPUT, "%s: tensor %s is %s, not I64 or I32", tensor->path,
                     tensor->name, tensor->format);
}

static bool check_shape(const StoredTensor *tensor, const Weight *weight, Error *error) {
    Shape shape = weight->shape;
    if (tensor->rank == shape.rank &&
        memcmp(tensor->shape, shape.dims, (size_t)shape.rank * sizeof(int64_t)) == 0) {
        return true;
    }
    Buffer found = {0};
    append_sizes(&found, tensor->shape, tensor->rank);
    error_record(error, ERROR_INPUT, "%s: tensor %s has shape %s, but the config calls for %s",
                 tensor->path, tensor->name, buffer_string(&found), shape_text(shape).text);
    buffer_free(&found);
    return false;
}

// They become indices, so all are checked, whichever of them this rank holds.
static bool check_choices(const StoredTensor *tensor, const Weight *weight, Error *error) {
    int64_t columns = tensor->shape[tensor->rank - 1];
    for (int64_t index = 0; index < tensor->count; index++) {
        float choice = stored_tensor_element(tensor, index);
        if (!(choice >= 0 && choice < (float)weight->choices && choice == floorf(choice))) {
            return error_set(error, ERROR_INPUT,
                             "%s: tensor %s: row %" PRId64 " holds %g, not an integer from 0 to %d",
                             tensor->path, tensor->name, index / columns, choice,
                             weight->choices - 1);
        }
    }
    return true;
}

static bool check_tensor(const StoredTensor *tensor, const Weight *weight, Error *error) {
    return check_type(tensor, weight, error) && check_shape(tensor, weight, error) &&
           (weight->choices == 0 || check_choices(tensor, weight, error));
}

static bool have_equal_run(const StoredTensor *a, const StoredTensor *b, int64_t first,
                           int64_t count) {
    if (a->dtype == b->dtype && !is_scaled(a)) {
        int64_t size = dtype_size(a->dtype);
        return memcmp((const char *)a->bytes + first * size, (const char *)b->bytes + first * size,
                      (size_t)(count * size)) == 0;
    }
    for (int64_t index = first; index < first + count; index++) {
        if (stored_tensor_element(a, index) != stored_tensor_element(b, index)) {
            return false;
        }
    }
    return true;
}

// Of two tensors of one shape.
static bool have_equal_values(const StoredTensor *a, const StoredTensor *b) {
    bool are_equal = true;
    for (int64_t first = 0; are_equal && first < a->count; first += CPU_TRANSFER_PIECE) {
        int64_t count = min64(CPU_TRANSFER_PIECE, a->count - first);
        are_equal = have_equal_run(a, b, first, count);
        safetensors_release_elements(a, first, count);
        safetensors_release_elements(b, first, count);
    }
    return are_equal;
}

// The tensor that holds the weight under its other name, or NULL.
static const StoredTensor *find_alias(const WeightFiles *files, const Weight *weight) {
    bool is_tied = files->tied_weight != NULL && strcmp(weight->name, files->tied_weight) == 0;
    return is_tied ? safetensors_find(files->tensors, files->tied_alias) : NULL;
}

// The same for its name without the optional scope.
static const StoredTensor *find_unscoped(const WeightFiles *files, const Weight *weight) {
    if (files->optional_scope == NULL) {
        return NULL;
    }
    size_t size = strlen(files->optional_scope);
    bool is_inside = has_prefix(weight->name, files->optional_scope) && weight->name[size] == '.';
    return is_inside ? safetensors_find(files->tensors, weight->name + size + 1) : NULL;
}

static const StoredTensor *find_own(const WeightFiles *files, const Weight *weight, Error *error) {
    const StoredTensor *other = find_unscoped(files, weight);
    if (other == NULL) {
        other = find_alias(files, weight);
    }
    if (other != NULL && safetensors_find(files->tensors, weight->name) == NULL) {
        return other;
    }
    return safetensors_get(files->tensors, weight->name, error);
}

const StoredTensor *weights_find(const WeightFiles *files, const Weight *weight, Error *error) {
    for (int64_t index = 0; index < files->replacement_count; index++) {
        const WeightReplacement *replacement = &files->replacements[index];
        if (replacement->weight != NULL && strcmp(replacement->weight, weight->name) == 0) {
            return replacement->tensor;
        }
    }
    return find_own(files, weight, error);
}

static bool check_weight(const WeightFiles *files, const Weight *weight, const StoredTensor *tensor,
                         Error *error) {
    if (!check_tensor(tensor, weight, error)) {
        return false;
    }
    const StoredTensor *alias = find_alias(files, weight);
    if (alias == NULL || alias == tensor) {
        return true;
    }
    if (check_tensor(alias, weight, error) && have_equal_values(alias, tensor)) {
        return true;
    }
    return error_set(error, ERROR_INPUT,
                     "%s: tensor %s differs from %s, though the config ties them", alias->path,
                     alias->name, tensor->name);
}

bool weights_is_spare(const WeightFiles *files, const StoredTensor *tensor) {
    const char *scope = files->spare_scope;
    bool is_matrix_or_vector = tensor->count > 0 && (tensor->rank == 1 || tensor->rank == 2);
    return scope != NULL && has_prefix(tensor->key, scope) && is_matrix_or_vector &&
           stored_tensor_is_real(tensor);
}

static bool is_tolerated(const WeightFiles *files, const char *name) {
    if (files->tied_alias != NULL && strcmp(name, files->tied_alias) == 0) {
        return true;
    }
    for (const char *const *scope = files->ignored_scopes; scope != NULL && *scope != NULL;
         scope++) {
        if (has_prefix(name, *scope)) {
            return true;
        }
    }
    size_t size = strlen(name);
    for (const char *const *suffix = files->ignored_suffixes; suffix != NULL && *suffix != NULL;
         suffix++) {
        if (size >= strlen(*suffix) && strcmp(name + size - strlen(*suffix), *suffix) == 0) {
            return true;
        }
    }
    return false;
}

static bool check_all(const WeightFiles *files, const WeightArray *weights, Error *error) {
    Map names = {0};
    for (int64_t index = 0; index < weights->count && !error_failed(error); index++) {
        const StoredTensor *tensor = find_own(files, weights->items[index], error);
        if (tensor != NULL && check_weight(files, weights->items[index], tensor, error)) {
            map_put_string(&names, tensor->key, true);
        }
    }
    for (int64_t index = 0; index < safetensors_count(files->tensors); index++) {
        const StoredTensor *tensor = safetensors_at(files->tensors, index);
        if (!map_get_string(&names, tensor->key, false) && !is_tolerated(files, tensor->key) &&
            !weights_is_spare(files, tensor)) {
            error_record(error, ERROR_INPUT,
                         "%s: tensor %s is unused: the config describes no such weight",
                         tensor->path, tensor->name);
        }
    }
    map_free(&names);
    return !error_failed(error);
}

bool weights_check(const WeightFiles *files, const Graph *graph, Error *error) {
    if (error_failed(&graph->error)) {
        return error_set(error, graph->error.kind, "%s", graph->error.message);
    }
    WeightArray weights = weights_of_graph(graph);
    bool matches = check_all(files, &weights, error);
    array_free(&weights);
    return matches;
}

// --- Loading ---

typedef struct {
    const StoredTensor *tensor;
    int64_t piece; // elements that are released at a time
    atomic_bool *all_finite;
    _Atomic int64_t *released; // the pieces before this one
} TensorSource;

static void widen_stored(const void *context, int64_t first, int64_t count, float *elements) {
    const TensorSource *source = context;
    stored_tensor_read(source->tensor, first, count, DTYPE_F32, elements);
    int finite = 0;
    for (int64_t index = 0; index < count; index++) {
        finite += fabsf(elements[index]) < INFINITY;
    }
    if (finite < count) {
        atomic_store(source->all_finite, false);
    }
    int64_t piece = first / source->piece;
    if (piece > atomic_load(source->released)) {
        atomic_store(source->released, piece);
        safetensors_release_elements(source->tensor, (piece - 1) * source->piece, source->piece);
    }
}

static bool load_tensor(Transfer *transfer, PlacedWeight placed, const StoredTensor *tensor,
                        Error *error) {
    if (tensor == NULL || !check_tensor(tensor, placed.weight, error)) {
        return false;
    }
    atomic_bool all_finite = true;
    _Atomic int64_t released = 0;
    TensorSource source = {tensor, transfer_piece(transfer->runtime), &all_finite, &released};
    weight_fill(transfer, placed, widen_stored, &source);
    safetensors_release_elements(tensor, 0, tensor->count);
    if (atomic_load(&all_finite)) {
        return true;
    }
    int64_t index = 0;
    while (isfinite(stored_tensor_element(tensor, index))) {
        index++;
    }
    return error_set(error, ERROR_INPUT, "%s: tensor %s is not finite: element %" PRId64 " is %g",
                     tensor->path, tensor->name, index, stored_tensor_element(tensor, index));
}

bool weight_load(Runtime *runtime, PlacedWeight placed, const StoredTensor *tensor, Error *error) {
    Transfer transfer = {runtime};
    load_tensor(&transfer, placed, tensor, error);
    return transfer_finish(&transfer, error);
}

bool weights_load(Runtime *runtime, PlacedWeightArray places, const WeightFiles *files,
                  Error *error) {
    Transfer transfer = {runtime};
    for (int64_t index = 0; index < places.count && !error_failed(error); index++) {
        PlacedWeight placed = places.items[index];
        load_tensor(&transfer, placed, weights_find(files, placed.weight, error), error);
    }
    return transfer_finish(&transfer, error);
}
