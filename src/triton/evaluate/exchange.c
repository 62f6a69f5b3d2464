// Between the evaluator's values and those of triton.h.

#include "triton/evaluate/evaluate.h"
#include "triton/language/tensor.h"

static TileValue add_argument(Lowering *self, DType dtype, int32_t alignment) {
    if (self->has_parameters) {
        tl_refuse(self, "a global must be a constant");
    }
    TileParameter parameter = {PARAMETER_INTEGER, dtype, alignment};
    return tile_argument(self->tile, dtype, tile_parameter(self->tile, parameter));
}

static Object import_pointer(Lowering *self, const TritonValue *value) {
    int64_t size = dtype_size(triton_type_dtype(value->type));
    TileValue address = add_argument(self, DTYPE_I64, value->is_multiple_of_16 ? 16 : (int)size);
    Object pointer = tl_tensor((Type){value->type, 1}, SCALAR_SHAPE, address);
    pointer.origins = self->pointer_count < 64 ? (Origins)1 << self->pointer_count : ANY_ORIGIN;
    self->pointer_count++;
    return pointer;
}

static Object import_scalar(Lowering *self, const TritonValue *value) {
    Type type = {value->type};
    if (triton_type_is_float(value->type)) {
        TileValue bits = add_argument(self, DTYPE_I64, 1);
        Object wide = tl_bitcast(self, tl_scalar(TRITON_I64, bits), (Type){TRITON_FP64});
        return tl_cast(self, wide, type);
    }
    bool is_wide = triton_type_info(value->type)->bits == 64;
    TileValue argument =
        add_argument(self, is_wide ? DTYPE_I64 : DTYPE_I32, value->is_multiple_of_16 ? 16 : 1);
    return tl_cast(self, tl_scalar(is_wide ? TRITON_I64 : TRITON_I32, argument), type);
}

static Object import_at(Lowering *self, const TritonValue *value, int depth);

static Object import_items(Lowering *self, const TritonValue *value, ObjectKind kind, int depth) {
    if (depth == TL_MAX_NESTING) {
        tl_refuse(self, "tuples are nested more than %d deep", TL_MAX_NESTING);
    }
    ObjectList list = {0};
    if (kind == OBJECT_CALL) {
        tl_append(self, &list, tl_string(value->text));
    }
    for (int32_t index = 0; index < value->count; index++) {
        tl_spend(self, 1);
        tl_append(self, &list, import_at(self, &value->items[index], depth + 1));
    }
    return tl_collect(self, kind, list.items, list.count);
}

static Object import_tuple(Lowering *self, const TritonValue *value, int depth) {
    Object tuple = import_items(self, value, OBJECT_TUPLE, depth);
    if (tuple.count == 0 || tuple.items[0].kind != OBJECT_IMPORTED ||
        strcmp(tuple.items[0].text, TRITON_DESCRIPTOR_MARK) != 0) {
        return tuple;
    }
    Arguments arguments = {0};
    for (int32_t index = 1; index < tuple.count; index++) {
        tl_append(self, &arguments.positional, tuple.items[index]);
    }
    return tl_call(self, tl_imported(self, "triton.language.make_tensor_descriptor"), &arguments);
}

static Object import_at(Lowering *self, const TritonValue *value, int depth) {
    switch (value->kind) {
    case TRITON_BOOL:
        return tl_bool(value->integer != 0);
    case TRITON_INTEGER:
        return tl_integer(value->type == TRITON_U64 ? (Integer)(uint64_t)value->integer
                                                    : value->integer);
    case TRITON_REAL:
        return tl_real(value->real);
    case TRITON_STRING:
        return tl_string(value->text);
    case TRITON_TYPE:
        return tl_type((Type){value->type});
    case TRITON_IMPORTED:
        return tl_imported(self, value->text);
    case TRITON_FUNCTION:
        return (Object){OBJECT_FUNCTION, .function = value->function};
    case TRITON_LAMBDA:
        return (Object){OBJECT_LAMBDA, .lambda = value->lambda};
    case TRITON_TUPLE:
        return import_tuple(self, value, depth);
    case TRITON_DICT:
        return import_items(self, value, OBJECT_DICT, depth);
    case TRITON_CALL:
        return import_items(self, value, OBJECT_CALL, depth);
    case TRITON_SCALAR:
        return import_scalar(self, value);
    case TRITON_POINTER:
        return import_pointer(self, value);
    default:
        return NONE_OBJECT;
    }
}

Object tl_import(Lowering *self, const TritonValue *value) {
    return import_at(self, value, 0);
}

static TritonValue export_items(Lowering *self, TritonKind kind, const Object *items,
                                int32_t count) {
    TritonValue *exported = tl_allocate(self, count, sizeof *exported);
    for (int32_t index = 0; index < count; index++) {
        exported[index] = tl_export(self, items[index]);
    }
    return (TritonValue){kind, .items = exported, .count = count};
}

static TritonValue export_integer(Lowering *self, Object value) {
    bool is_unsigned = tl_natural_type(self, value) == TRITON_U64;
    return (TritonValue){TRITON_INTEGER, is_unsigned ? TRITON_U64 : TRITON_I64,
                         .integer = (int64_t)(uint64_t)value.integer};
}

TritonValue tl_export(Lowering *self, Object value) {
    if (value.kind == OBJECT_TYPE && value.type.indirection == 0 && value.shape.rank == 0) {
        return (TritonValue){TRITON_TYPE, value.type.scalar};
    }
    if (value.kind == OBJECT_BUILTIN && value.receiver == NULL) {
        return (TritonValue){TRITON_IMPORTED, .text = tl_full_name(self, value.builtin)};
    }
    switch (value.kind) {
    case OBJECT_NONE:
        return (TritonValue){TRITON_NONE};
    case OBJECT_BOOL:
        return (TritonValue){TRITON_BOOL, .integer = (int64_t)value.integer};
    case OBJECT_INTEGER:
        return export_integer(self, value);
    case OBJECT_REAL:
        return (TritonValue){TRITON_REAL, .real = value.real};
    case OBJECT_STRING:
        return (TritonValue){TRITON_STRING, .text = value.text};
    case OBJECT_IMPORTED:
        return (TritonValue){TRITON_IMPORTED, .text = value.text};
    case OBJECT_FUNCTION:
        return (TritonValue){TRITON_FUNCTION, .function = value.function};
    case OBJECT_LAMBDA:
        return (TritonValue){TRITON_LAMBDA, .lambda = value.lambda};
    case OBJECT_RANGE:
        return tl_export(self, tl_iterate(self, value));
    case OBJECT_TUPLE:
        return export_items(self, TRITON_TUPLE, value.items, value.count);
    case OBJECT_DICT:
        return export_items(self, TRITON_DICT, value.items, value.count);
    case OBJECT_CALL: {
        TritonValue call = export_items(self, TRITON_CALL, value.items + 1, 2);
        call.text = value.items[0].text;
        return call;
    }
    default:
        tl_refuse(self, "expected a constant, and got %s", tl_describe(self, value));
    }
}
