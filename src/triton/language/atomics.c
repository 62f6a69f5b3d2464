// Atomic operations.

#include "triton/language/access.h"

// As integers, floats without a sign have their own order, and those with one the reverse. So each
// element takes one of two atomics on its bits.
static TileValue float_extremum(Lowering *self, TileAtomic atomic, TileAccess access,
                                TileValue bits, bool is_relaxed) {
    TileKernel *tile = self->tile;
    TileValue is_negative = tile_binary(tile, OP_LESS, bits, tile_integer(tile, access.dtype, 0));
    TileAccess negatives = access;
    negatives.mask = tile_both(tile, access.mask, is_negative);
    access.mask = tile_both(tile, access.mask, tl_not(self, is_negative));
    TileAtomic reverse =
        atomic == ATOMIC_MAXIMUM ? ATOMIC_MINIMUM_UNSIGNED : ATOMIC_MAXIMUM_UNSIGNED;
    TileValue old = tile_atomic(tile, atomic, access, bits, 0, is_relaxed);
    return tl_select(self, is_negative, tile_atomic(tile, reverse, negatives, bits, 0, is_relaxed),
                     old);
}

static void check_type(Lowering *self, TileAtomic atomic, Type element) {
    bool is_bitwise = atomic == ATOMIC_AND || atomic == ATOMIC_OR || atomic == ATOMIC_XOR;
    int least_bits = atomic == ATOMIC_ADD && tl_is_float(element) ? 16 : 32;
    if (tl_info(element)->bits < least_bits || (is_bitwise && tl_is_float(element))) {
        tl_refuse(self, "this atomic is not supported on %s", tl_text(self, tl_type(element)));
    }
}

static Object operand(Lowering *self, Object value, Object pointers, Type moved) {
    value = tl_broadcast_to(self, tl_to_tensor(self, value), pointers.shape);
    return tl_bitcast(self, tl_cast(self, value, tl_element_type(pointers)), moved);
}

Object tl_atomic(Lowering *self, TileAtomic atomic, Target target, Object value, Object expected,
                 bool is_relaxed) {
    Type element = tl_element_type(target.pointers);
    check_type(self, atomic, element);
    Type moved = element;
    if (tl_is_float(element) && atomic != ATOMIC_ADD) {
        moved.scalar = element.scalar == TRITON_FP32 ? TRITON_I32 : TRITON_I64;
    }
    value = operand(self, value, target.pointers, moved);
    TileValue wanted =
        expected.kind != OBJECT_NONE ? operand(self, expected, target.pointers, moved).tile : 0;
    // Each element counts, even where addresses repeat.
    target.pointers.tile = tl_whole(self, target.pointers);
    TileAccess access = tl_access(self, target, ACCESS_ATOMIC);
    access.dtype = tl_info(moved)->dtype;
    bool is_extremum = atomic == ATOMIC_MAXIMUM || atomic == ATOMIC_MINIMUM;
    if (is_extremum && tl_is_float(element)) {
        value.tile = float_extremum(self, atomic, access, value.tile, is_relaxed);
        return tl_bitcast(self, value, element);
    }
    if (is_extremum && !tl_info(element)->is_signed) {
        atomic = atomic == ATOMIC_MAXIMUM ? ATOMIC_MAXIMUM_UNSIGNED : ATOMIC_MINIMUM_UNSIGNED;
    }
    value.tile = tile_atomic(self->tile, atomic, access, value.tile, wanted, is_relaxed);
    value.origins = element.indirection > 0 ? ANY_ORIGIN : 0;
    return tl_bitcast(self, value, element);
}

static Object atomic(Lowering *self, const Call *call) {
    enum {
        POINTER,
        SEMANTICS = 3,
        SCOPE
    };
    Object pointers = call->arguments[POINTER];
    if (!tl_is_pointer(pointers)) {
        tl_refuse_argument(self, call, POINTER, "a pointer");
    }
    bool is_relaxed =
        tl_choice_argument(self, call, SEMANTICS, "relaxed acquire release acq_rel") == 0;
    tl_choice_argument(self, call, SCOPE, "gpu cta sys");
    TileAtomic kind = (TileAtomic)call->builtin->variant;
    Object second = tl_tensor_argument(self, call, 1);
    if (kind == ATOMIC_COMPARE_EXCHANGE) {
        Target all = {pointers, tl_to_tensor(self, tl_bool(true))};
        return tl_atomic(self, kind, all, tl_tensor_argument(self, call, 2), second, is_relaxed);
    }
    Object mask = tl_broadcast_to(self, tl_mask_argument(self, call, 2), pointers.shape);
    return tl_atomic(self, kind, (Target){pointers, mask}, second, NONE_OBJECT, is_relaxed);
}

#define PARAMETERS "pointer val mask? sem? scope?"

const Builtin TL_ATOMICS[] = {
    {"tl.atomic_add", PARAMETERS, atomic, ATOMIC_ADD, true},
    {"tl.atomic_max", PARAMETERS, atomic, ATOMIC_MAXIMUM, true},
    {"tl.atomic_min", PARAMETERS, atomic, ATOMIC_MINIMUM, true},
    {"tl.atomic_and", PARAMETERS, atomic, ATOMIC_AND, true},
    {"tl.atomic_or", PARAMETERS, atomic, ATOMIC_OR, true},
    {"tl.atomic_xor", PARAMETERS, atomic, ATOMIC_XOR, true},
    {"tl.atomic_xchg", PARAMETERS, atomic, ATOMIC_EXCHANGE, true},
    {"tl.atomic_cas", "pointer cmp val sem? scope?", atomic, ATOMIC_COMPARE_EXCHANGE, true},
    {0},
};
