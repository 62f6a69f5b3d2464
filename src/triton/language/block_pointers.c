// Block pointers and tensor descriptors. Both are held as scalars, from which each access computes
// its addresses. Their `type` and `shape` are those of the block.

#include <math.h>

#include "triton/language/access.h"

// Their items. But for the base and the padding, each is a tuple with a scalar for each axis.
enum {
    BASE,
    EXTENTS,
    STRIDES,
    OFFSETS,           // of a block pointer
    PADDING = OFFSETS, // of a descriptor
    ITEM_COUNT,
};

static Object scalars_argument(Lowering *self, const Call *call, int index, int rank,
                               TritonType type) {
    Object tuple = tl_tuple_argument(self, call, index);
    const char *wanted = tl_format(self, "%d scalar integers", rank);
    if (tuple.count != rank) {
        tl_refuse_argument(self, call, index, wanted);
    }
    Object scalars[TILE_RANK];
    for (int axis = 0; axis < rank; axis++) {
        Object scalar = tl_to_tensor(self, tuple.items[axis]);
        if (!tl_is_integral(scalar.type) || tile_shape_size(scalar.shape.tile) > 1) {
            tl_refuse_argument(self, call, index, wanted);
        }
        scalar.shape = SCALAR_SHAPE;
        scalars[axis] = tl_cast(self, scalar, (Type){type});
    }
    return tl_collect(self, OBJECT_TUPLE, scalars, rank);
}

static Object offsets_argument(Lowering *self, const Call *call, int index, int rank) {
    Object offsets = scalars_argument(self, call, index, rank, TRITON_I32);
    Object given = tl_tuple_argument(self, call, index);
    for (int axis = 0; axis < rank; axis++) {
        if (tl_info(tl_to_tensor(self, given.items[axis]).type)->bits > 32) {
            tl_refuse(self, "a block's offsets have 32 bits: add `.to(tl.int32)`");
        }
    }
    return offsets;
}

// The first arguments of both makers are the first items.
static Object make(Lowering *self, const Call *call, ObjectKind kind, BlockShape shape,
                   Object last) {
    Object base = call->arguments[BASE];
    if (!tl_is_pointer(base) || base.shape.rank > 0) {
        tl_refuse_argument(self, call, BASE, "a scalar pointer");
    }
    if (shape.rank == 0) {
        tl_refuse(self, "`block_shape` needs at least one axis");
    }
    TritonType extent_type = kind == OBJECT_DESCRIPTOR ? TRITON_I32 : TRITON_I64;
    Object items[ITEM_COUNT] = {base};
    items[EXTENTS] = scalars_argument(self, call, EXTENTS, shape.rank, extent_type);
    items[STRIDES] = scalars_argument(self, call, STRIDES, shape.rank, TRITON_I64);
    items[OFFSETS] = last;
    Object made = tl_collect(self, kind, items, ITEM_COUNT);
    made.type = tl_element_type(base);
    made.shape = shape;
    return made;
}

// `checked` has a bit for each axis whose bounds are checked.
static Target target_at(Lowering *self, Object block, Object offsets, unsigned checked) {
    Target target = {block.items[BASE], tl_to_tensor(self, tl_bool(true))};
    // The scalar part comes last, so that the rest stays out of a loop that advances.
    Object start = tl_integer(0);
    TileValue mask = 0;
    for (int axis = 0; axis < block.shape.rank; axis++) {
        Object stride = block.items[STRIDES].items[axis];
        Object offset = tl_cast(self, offsets.items[axis], (Type){TRITON_I64});
        Object indices = tl_cast(self, tl_indices(self, block.shape, axis), (Type){TRITON_I64});
        Object steps = tl_binary(self, AST_MULTIPLY, indices, stride);
        target.pointers = tl_binary(self, AST_ADD, target.pointers, steps);
        start = tl_binary(self, AST_ADD, start, tl_binary(self, AST_MULTIPLY, offset, stride));
        if (checked >> axis & 1) {
            Object place = tl_binary(self, AST_ADD, offset, indices);
            Object is_after = tl_binary(self, AST_GREATER_EQUAL, place, tl_integer(0));
            Object is_before = tl_binary(self, AST_LESS, place, block.items[EXTENTS].items[axis]);
            mask = tile_both(self->tile, mask, tl_binary(self, AST_AND, is_after, is_before).tile);
        }
    }
    target.pointers = tl_binary(self, AST_ADD, target.pointers, start);
    target.mask = tl_tensor(target.mask.type, block.shape, mask != 0 ? mask : target.mask.tile);
    return target;
}

Object tl_padding_argument(Lowering *self, const Call *call, int index, Type element) {
    if (tl_choice_argument(self, call, index, "zero nan") < 1) {
        return NONE_OBJECT;
    }
    if (!tl_is_float(element)) {
        tl_refuse_argument(self, call, index, "\"zero\" for integers");
    }
    return tl_real(NAN);
}

// --- Block pointers ---

static Object make_block_pointer(Lowering *self, const Call *call) {
    enum {
        BLOCK_SHAPE = OFFSETS + 1,
        ORDER
    };
    BlockShape shape = tl_shape_argument(self, call, BLOCK_SHAPE);
    Integer order[TILE_RANK];
    int count = tl_integers_argument(self, call, ORDER, order);
    unsigned seen = 0;
    for (int index = 0; index < count; index++) {
        seen |= order[index] >= 0 && order[index] < count ? 1U << order[index] : 0;
    }
    if (count != shape.rank || seen != (1U << count) - 1) {
        tl_refuse_argument(self, call, ORDER, "a permutation of the block's axes");
    }
    Object offsets = offsets_argument(self, call, OFFSETS, shape.rank);
    return make(self, call, OBJECT_BLOCK_POINTER, shape, offsets);
}

// The second argument, of a call whose first must be of this kind.
static Object offsets_into(Lowering *self, const Call *call, ObjectKind kind, const char *wanted) {
    if (call->arguments[0].kind != kind) {
        tl_refuse_argument(self, call, 0, wanted);
    }
    return offsets_argument(self, call, 1, call->arguments[0].shape.rank);
}

static Object advance(Lowering *self, const Call *call) {
    Object steps = offsets_into(self, call, OBJECT_BLOCK_POINTER, "a block pointer");
    Object pointer = call->arguments[0];
    Object offsets[TILE_RANK];
    for (int axis = 0; axis < steps.count; axis++) {
        offsets[axis] =
            tl_binary(self, AST_ADD, pointer.items[OFFSETS].items[axis], steps.items[axis]);
    }
    Object items[ITEM_COUNT] = {pointer.items[BASE], pointer.items[EXTENTS], pointer.items[STRIDES],
                                tl_collect(self, OBJECT_TUPLE, offsets, steps.count)};
    pointer.items = tl_collect(self, OBJECT_TUPLE, items, ITEM_COUNT).items;
    return pointer;
}

Target tl_block_target(Lowering *self, const Call *call, int checks) {
    Object pointer = call->arguments[0];
    Integer axes[TILE_RANK];
    unsigned checked = 0;
    for (int index = tl_integers_argument(self, call, checks, axes) - 1; index >= 0; index--) {
        if (axes[index] < 0 || axes[index] >= pointer.shape.rank) {
            tl_refuse_argument(self, call, checks, "axes of the block");
        }
        checked |= 1U << axes[index];
    }
    return target_at(self, pointer, pointer.items[OFFSETS], checked);
}

// --- Descriptors ---

static Object make_descriptor(Lowering *self, const Call *call) {
    enum {
        BLOCK_SHAPE = STRIDES + 1,
        PADDING_OPTION
    };
    BlockShape shape = tl_shape_argument(self, call, BLOCK_SHAPE);
    Object padding =
        tl_padding_argument(self, call, PADDING_OPTION, (Type){call->arguments[BASE].type.scalar});
    return make(self, call, OBJECT_DESCRIPTOR, shape, padding);
}

static Target described_target(Lowering *self, const Call *call) {
    Object offsets = offsets_into(self, call, OBJECT_DESCRIPTOR, "a tensor descriptor");
    return target_at(self, call->arguments[0], offsets, ~0U);
}

static Object load(Lowering *self, const Call *call) {
    Target target = described_target(self, call);
    return tl_load(self, target, call->arguments[0].items[PADDING]);
}

static Object store(Lowering *self, const Call *call) {
    Target target = described_target(self, call);
    tl_store(self, target, tl_tensor_argument(self, call, 2));
    return NONE_OBJECT;
}

static Object atomic(Lowering *self, const Call *call) {
    Target target = described_target(self, call);
    Object value = tl_tensor_argument(self, call, 2);
    tl_atomic(self, (TileAtomic)call->builtin->variant, target, value, NONE_OBJECT, true);
    return NONE_OBJECT;
}

const Builtin TL_BLOCK_POINTERS[] = {
    {"tl.make_block_ptr", "base shape strides offsets block_shape order", make_block_pointer},
    {"tl.advance", "base offsets", advance, .is_method = true},
    {"tl.make_tensor_descriptor", "base shape strides block_shape padding_option?",
     make_descriptor},
    {"tl.load_tensor_descriptor", "desc offsets", load},
    {"tl.store_tensor_descriptor", "desc offsets value", store},
    {"descriptor.load", "self offsets", load, .is_method = true},
    {"descriptor.store", "self offsets value", store, .is_method = true},
    {"descriptor.atomic_add", "self offsets value", atomic, ATOMIC_ADD, true},
    {"descriptor.atomic_max", "self offsets value", atomic, ATOMIC_MAXIMUM, true},
    {"descriptor.atomic_min", "self offsets value", atomic, ATOMIC_MINIMUM, true},
    {"descriptor.atomic_and", "self offsets value", atomic, ATOMIC_AND, true},
    {"descriptor.atomic_or", "self offsets value", atomic, ATOMIC_OR, true},
    {"descriptor.atomic_xor", "self offsets value", atomic, ATOMIC_XOR, true},
    {0},
};
