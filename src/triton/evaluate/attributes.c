// The attributes and methods of tensors, types and the rest.

#include "triton/evaluate/evaluate.h"
#include "triton/language/builtin.h"

static bool is(const char *name, const char *wanted) {
    return strcmp(name, wanted) == 0;
}

static _Noreturn void refuse_attribute(Lowering *self, Object value, const char *name) {
    tl_refuse(self, "%s has no attribute `%s`", tl_describe(self, value), name);
}

static Object method(Lowering *self, Object value, const char *family, const char *name) {
    const Builtin *builtin = tl_find_builtin(self, family, name);
    if (builtin == NULL || !builtin->is_method) {
        refuse_attribute(self, value, name);
    }
    Object *receiver = tl_allocate(self, 1, sizeof *receiver);
    *receiver = value;
    return (Object){OBJECT_BUILTIN, .builtin = builtin, .receiver = receiver};
}

static Object of_tensor(Lowering *self, Object tensor, const char *name) {
    if (self->frame->is_python) {
        tl_refuse(self, "an array's `%s` is not known here", name);
    }
    if (is(name, "dtype")) {
        return tl_type(tensor.type);
    }
    if (is(name, "type")) {
        return (Object){OBJECT_TYPE, tensor.type, tensor.shape};
    }
    if (is(name, "shape")) {
        return tl_shape_tuple(self, tensor.shape);
    }
    if (is(name, "numel")) {
        return tl_integer(tile_shape_size(tensor.shape.tile));
    }
    if (is(name, "T") && tensor.shape.rank == 2) {
        return tl_call(self, method(self, tensor, "tl", "trans"), &(Arguments){0});
    }
    return method(self, tensor, "tl", is(name, "to") ? "cast" : name);
}

static Object of_block_pointer(Lowering *self, Object pointer, const char *name) {
    if (is(name, "dtype") || is(name, "type")) {
        Type type = {pointer.type.scalar, (int16_t)(pointer.type.indirection + 1), true};
        return (Object){OBJECT_TYPE, type, pointer.shape};
    }
    return method(self, pointer, "tl", name);
}

static Object of_descriptor(Lowering *self, Object descriptor, const char *name) {
    if (is(name, "dtype")) {
        return tl_type(descriptor.type);
    }
    if (is(name, "block_shape")) {
        return tl_shape_tuple(self, descriptor.shape);
    }
    if (is(name, "shape") || is(name, "strides")) {
        return descriptor.items[is(name, "shape") ? 1 : 2];
    }
    return method(self, descriptor, "descriptor", name);
}

static Object element_type(Lowering *self, Object type) {
    if (type.shape.rank > 0 && !type.type.points_to_block) {
        return tl_type(type.type);
    }
    if (type.type.indirection == 0) {
        refuse_attribute(self, type, "element_ty");
    }
    type.type.indirection--;
    type.type.points_to_block = false;
    return type;
}

static Object of_type(Lowering *self, Object type, const char *name) {
    const TritonTypeInfo *info = triton_type_info(type.type.scalar);
    bool is_number = type.type.indirection == 0 && type.shape.rank == 0;
    bool is_float = info->mantissa_bits > 0;
    if (is(name, "element_ty")) {
        return element_type(self, type);
    }
    if (is(name, "scalar")) {
        return type.type.points_to_block ? type : tl_type(type.type);
    }
    if (is(name, "shape") && type.shape.rank > 0) {
        return tl_shape_tuple(self, type.shape);
    }
    if (is(name, "name")) {
        return tl_string(tl_text(self, type));
    }
    if (is_number && (is(name, "primitive_bitwidth") || (is(name, "int_bitwidth") && !is_float))) {
        return tl_integer(info->bits);
    }
    if (is_number && is(name, "itemsize")) {
        return tl_integer(info->bits / 8);
    }
    if (is_number && is_float && is(name, "fp_mantissa_width")) {
        return tl_integer(info->mantissa_bits);
    }
    if (is_number && is_float && is(name, "exponent_bias")) {
        return tl_integer((1 << (info->bits - info->mantissa_bits - 2)) - 1);
    }
    return method(self, type, "dtype", name);
}

Object tl_attribute(Lowering *self, Object value, const char *name) {
    if (is(name, "value") && value.kind <= OBJECT_TYPE) {
        return value; // of a tl.constexpr
    }
    switch (value.kind) {
    case OBJECT_IMPORTED:
        return tl_module_member(self, value.text, name);
    case OBJECT_TENSOR:
        return of_tensor(self, value, name);
    case OBJECT_BLOCK_POINTER:
        return of_block_pointer(self, value, name);
    case OBJECT_DESCRIPTOR:
        return of_descriptor(self, value, name);
    case OBJECT_TYPE:
        return of_type(self, value, name);
    case OBJECT_DICT:
        return method(self, value, "dict", name);
    case OBJECT_BOOL:
    case OBJECT_INTEGER:
    case OBJECT_REAL:
        // An integer argument that is 1 arrives as a constant, and must still take a cast.
        return is(name, "to") ? method(self, value, "tl", "cast")
                              : method(self, value, "int", name);
    default:
        refuse_attribute(self, value, name);
    }
}
