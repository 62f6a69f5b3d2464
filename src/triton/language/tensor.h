// Operations on tensors, with Triton's types and broadcasting.
//
// A tensor's instruction has one of the IR's five types. A narrow integer is an i32, extended as
// its sign says; a narrow float is the f32 that it stands for; a pointer is an address in bytes.
#pragma once

#include "triton/evaluate/lowering.h"

static inline Object tl_tensor(Type type, BlockShape shape, TileValue tile) {
    return (Object){OBJECT_TENSOR, type, shape, .tile = tile};
}

static inline Object tl_scalar(TritonType type, TileValue tile) {
    return tl_tensor((Type){type}, SCALAR_SHAPE, tile);
}

// Another tensor of the same type and shape.
static inline Object tl_like(Object tensor, TileValue tile) {
    tensor.tile = tile;
    return tensor;
}

static inline bool tl_is(Type type, TritonType scalar) {
    return type.indirection == 0 && type.scalar == scalar;
}

static inline bool tl_is_float(Type type) {
    return type.indirection == 0 && triton_type_is_float(type.scalar);
}

// Bools too.
static inline bool tl_is_integral(Type type) {
    return type.indirection == 0 && !triton_type_is_float(type.scalar);
}

static inline bool tl_is_pointer(Object value) {
    return value.kind == OBJECT_TENSOR && value.type.indirection > 0;
}

// What the pointers point to.
static inline Type tl_element_type(Object pointers) {
    return (Type){pointers.type.scalar, (int16_t)(pointers.type.indirection - 1)};
}

// The scalar type that has its bits.
static inline TritonType tl_held_as(Type type) {
    return type.indirection > 0 ? TRITON_I64 : type.scalar;
}

static inline const TritonTypeInfo *tl_info(Type type) {
    return triton_type_info(tl_held_as(type));
}

// The range of a type of integers.
static inline Integer tl_least(const TritonTypeInfo *info) {
    return info->is_signed ? -((Integer)1 << (info->bits - 1)) : 0;
}

static inline Integer tl_largest(const TritonTypeInfo *info) {
    return tl_least(info) + ((Integer)1 << info->bits) - 1;
}

// --- casts.c ---

// The type that a Python number has by itself.
TritonType tl_natural_type(Lowering *self, Object number);

// An integer wraps into the type.
Object tl_constant(Lowering *self, Object number, TritonType type);

// A number becomes a tensor of its natural type; what is neither is refused.
Object tl_to_tensor(Lowering *self, Object value);

// Whether all of a tensor's elements are one integer that is known now.
bool tl_known_integer(const Lowering *self, Object tensor, int64_t *integer);

// Rounds or wraps a result that was computed in the type that holds it.
Object tl_narrow(Lowering *self, Object tensor);

Object tl_cast(Lowering *self, Object tensor, Type type);
Object tl_cast_toward_zero(Lowering *self, Object tensor, Type type); // to a narrower float
Object tl_bitcast(Lowering *self, Object tensor, Type type);

// --- shapes.c ---

// Refuses what no block's shape can be.
BlockShape tl_shape_of(Lowering *self, const Integer *extents, int64_t rank);
BlockShape tl_with_extent(Lowering *self, BlockShape shape, int axis, Integer extent);

// The shape to which both broadcast.
BlockShape tl_common_shape(Lowering *self, BlockShape a, BlockShape b);

// Refuses a tensor that does not fit into the shape. No instruction is added.
Object tl_broadcast_to(Lowering *self, Object tensor, BlockShape shape);

// Its instruction with the whole of its shape.
TileValue tl_whole(Lowering *self, Object tensor);

Object tl_reshape(Lowering *self, Object tensor, BlockShape shape);
Object tl_insert_axis(Lowering *self, Object tensor, int axis);
Object tl_remove_axis(Lowering *self, Object tensor, int axis); // of extent 1

// Each element's index along an axis, as i32.
Object tl_indices(Lowering *self, BlockShape shape, int axis);

// The elements at i32 indices, which have the result's extent along the axis.
Object tl_take(Lowering *self, Object tensor, Object indices, int axis);

// --- promotion.c ---

TritonType tl_promote_integers(TritonType a, TritonType b);

// Gives both operands, of which either may be a Python number, one type and one shape.
void tl_unify(Lowering *self, Object *a, Object *b, bool divides);

// --- arithmetic.c ---

// Any of Python's operators, of constants or tensors.
Object tl_binary(Lowering *self, AstOperator op, Object a, Object b);
Object tl_unary(Lowering *self, AstOperator op, Object x);

Object tl_where(Lowering *self, Object condition, Object a, Object b);
Object tl_extremum(Lowering *self, Op op, Object a, Object b); // OP_MAXIMUM or OP_MINIMUM

// An unsigned integer that compares as a signed one, and the reverse. Others stay as they are.
TileValue tl_signed_order(Lowering *self, Object tensor);

TileValue tl_not(Lowering *self, TileValue truth);
TileValue tl_select(Lowering *self, TileValue condition, TileValue a, TileValue b);
