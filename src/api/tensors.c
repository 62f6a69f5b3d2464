#include "api/tensors.h"

#include <inttypes.h>

#define TOO_MANY_ELEMENTS (INT64_C(1) << 56)

// --- For messages ---

static const char *type_text(Arena *arena, DLDataType type) {
    static const char *const KINDS[] = {
        [kDLInt] = "int",       [kDLUInt] = "uint",       [kDLFloat] = "float",
        [kDLBfloat] = "bfloat", [kDLComplex] = "complex", [kDLOpaqueHandle] = "handle",
    };
    const char *kind = type.code < COUNT_OF(KINDS) ? KINDS[type.code] : "unknown";
    const char *lanes = type.lanes != 1 ? arena_format(arena, "x%d", type.lanes) : "";
    return arena_format(arena, "%s%d%s", kind, type.bits, lanes);
}

static const char *sizes_text(Arena *arena, const int64_t *sizes, int count) {
    const char *text = "";
    for (int axis = 0; axis < count; axis++) {
        text = arena_format(arena, "%s%s%" PRId64, text, axis > 0 ? ", " : "", sizes[axis]);
    }
    return text;
}

// --- One tensor ---

// -1 if its shape is malformed.
static int64_t count_elements(const DLTensor *tensor) {
    if (tensor->ndim < 0 || (tensor->ndim > 0 && tensor->shape == NULL)) {
        return -1;
    }
    int64_t count = 1;
    for (int axis = 0; axis < tensor->ndim; axis++) {
        int64_t size = tensor->shape[axis];
        if (size < 0 || (size > 0 && count > TOO_MANY_ELEMENTS / size)) {
            return -1;
        }
        count *= size;
    }
    return count;
}

static bool is_contiguous(const DLTensor *tensor) {
    int64_t stride = 1;
    for (int axis = tensor->ndim - 1; tensor->strides != NULL && axis >= 0; axis--) {
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != stride) {
            return count_elements(tensor) == 0;
        }
        stride *= tensor->shape[axis];
    }
    return true;
}

static bool has_shape(const DLTensor *tensor, const IngotTensorInfo *info, const Binding *binding) {
    if (binding == NULL) {
        return count_elements(tensor) >= info->shape[0];
    }
    if (binding->shape.token_axis == 0) {
        size_t size = (size_t)info->ndim * sizeof(int64_t);
        return tensor->ndim == info->ndim &&
               (size == 0 || memcmp(tensor->shape, info->shape, size) == 0);
    }
    int64_t columns = info->shape[1];
    return count_elements(tensor) == info->shape[0] * columns &&
           (columns == 1 || (tensor->ndim > 0 && tensor->shape[tensor->ndim - 1] == columns));
}

// NULL if the tensor will do.
static const char *find_fault(const IngotProgram *program, const DLTensor *tensor,
                              const IngotTensorInfo *info, const Binding *binding, Arena *arena) {
    DLDevice where = program->device->where;
    bool is_gpu = where.device_type == kDLCUDA;
    if (tensor->device.device_type != where.device_type ||
        (is_gpu && tensor->device.device_id != where.device_id)) {
        return arena_format(arena, "is on %s, and the program on %s",
                            dlpack_device_text(arena, tensor->device),
                            dlpack_device_text(arena, where));
    }
    if (memcmp(&tensor->dtype, &info->dtype, sizeof info->dtype) != 0) {
        return arena_format(arena, "holds %s, and must hold %s", type_text(arena, tensor->dtype),
                            type_text(arena, info->dtype));
    }
    if (count_elements(tensor) < 0) {
        return "has a malformed shape";
    }
    if (!has_shape(tensor, info, binding)) {
        return arena_format(arena, "has the shape [%s], and must have [%s]",
                            sizes_text(arena, tensor->shape, tensor->ndim),
                            sizes_text(arena, info->shape, info->ndim));
    }
    if (!is_contiguous(tensor)) {
        return "is not contiguous";
    }
    if (tensor->data == NULL && count_elements(tensor) > 0) {
        return "has no data";
    }
    int alignment = is_gpu || binding == NULL ? GUEST_ALIGNMENT : info->dtype.bits / 8;
    bool is_aligned = ((uintptr_t)tensor->data + tensor->byte_offset) % alignment == 0;
    return is_aligned ? NULL : arena_format(arena, "is not aligned to %d bytes", alignment);
}

// --- All of them ---

typedef struct {
    const char *name;
    uintptr_t start;
    uintptr_t end;
    bool is_written;
} Extent;

typedef ARRAY(Extent) ExtentArray;

static int compare_starts(const void *left, const void *right) {
    const Extent *a = left;
    const Extent *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static bool check_overlaps(ExtentArray *extents, Error *error) {
    qsort(extents->items, (size_t)extents->count, sizeof(Extent), compare_starts);
    const Extent *end = extents->items + extents->count;
    for (const Extent *first = extents->items; first < end; first++) {
        for (const Extent *second = first + 1; second < end && second->start < first->end;
             second++) {
            if (second->end > second->start && (first->is_written || second->is_written)) {
                return error_set(error, ERROR_INPUT, "%s and %s overlap, and one is written",
                                 first->name, second->name);
            }
        }
    }
    return true;
}

// Sets `given`, by the program's tensor.
static bool match_names(const IngotProgram *program, const IngotBatch *batch,
                        const DLTensor **given, Error *error) {
    for (int64_t index = 0; index < batch->tensor_count; index++) {
        const char *name = batch->tensors != NULL ? batch->tensors[index].name : NULL;
        if (name == NULL) {
            return error_set(error, ERROR_INPUT, "tensor %" PRId64 " has no name", index);
        }
        int64_t number = map_get_string(&program->tensor_numbers, name, -1);
        if (number < 0) {
            return error_set(error, ERROR_INPUT, "the program has no tensor named %s", name);
        }
        if (given[number] != NULL) {
            return error_set(error, ERROR_INPUT, "%s is given twice", name);
        }
        given[number] = &batch->tensors[index].tensor;
    }
    return true;
}

static bool is_used(const IngotProgram *program, Half half, int64_t tensor,
                    const IngotTensorInfo *info) {
    int32_t binding = program->bindings.items[tensor];
    return binding < 0 ? info->shape[0] > 0 : guest_uses(program->guest, half, binding);
}

static bool check_tensor(const IngotProgram *program, const DLTensor *tensor,
                         const IngotTensorInfo *info, const Binding *binding, Error *error) {
    Arena arena = {0};
    const char *fault =
        tensor == NULL ? "is missing" : find_fault(program, tensor, info, binding, &arena);
    if (fault != NULL) {
        error_record(error, ERROR_INPUT, "%s %s", info->name, fault);
    }
    arena_free(&arena);
    return fault == NULL;
}

static Extent extent_at(const char *address, const IngotTensorInfo *info, const Binding *binding) {
    int64_t bytes = info->dtype.bits / 8;
    for (int32_t axis = 0; axis < info->ndim; axis++) {
        bytes *= info->shape[axis];
    }
    return (Extent){info->name, (uintptr_t)address, (uintptr_t)address + bytes,
                    binding == NULL || binding->written != 0};
}

bool tensors_locate(const IngotProgram *program, const IngotBatch *batch, Half half,
                    char **addresses, Error *error) {
    const DLTensor **given = NEW_ARRAY(const DLTensor *, program->bindings.count);
    ExtentArray extents = {0};
    array_reserve(&extents, program->bindings.count);
    bool ok = match_names(program, batch, given, error);
    for (int64_t number = 0; ok && number < program->bindings.count; number++) {
        IngotTensorInfo info = describe_tensor(program, number, batch->tokens);
        const Binding *binding = binding_of_tensor(program, number);
        const DLTensor *tensor = given[number];
        if (!is_used(program, half, number, &info)) {
            continue;
        }
        ok = check_tensor(program, tensor, &info, binding, error);
        if (ok && tensor->data != NULL) {
            addresses[number] = (char *)tensor->data + tensor->byte_offset;
            array_push(&extents, extent_at(addresses[number], &info, binding));
        }
    }
    ok = ok && check_overlaps(&extents, error);
    array_free(&extents);
    free(given);
    return ok;
}
