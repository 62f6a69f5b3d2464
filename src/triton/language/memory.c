// tl.load and tl.store.

#include <math.h>

#include "triton/language/access.h"

// Any byte but zero is true, so bools are read and written as bytes.
static Type stored_type(Object pointers) {
    Type element = tl_element_type(pointers);
    return tl_is(element, TRITON_I1) ? (Type){TRITON_I8} : element;
}

TileAccess tl_access(Lowering *self, Target target, AccessKind kind) {
    if (self->is_elementwise) {
        tl_refuse(self, "a function that is applied to elements cannot access memory");
    }
    int64_t known;
    bool is_all = tl_known_integer(self, target.mask, &known) && known;
    TileAccess access = {tl_info(stored_type(target.pointers))->dtype, target.pointers.tile,
                         is_all ? 0 : target.mask.tile};
    if (kind != ACCESS_LOAD) {
        self->kernel->written |= target.pointers.origins;
    }
    if (self->checks_bounds) {
        access.mask = tl_check_bounds(self, access, target.pointers.origins, kind);
    }
    return access;
}

// What a masked load gives by itself.
static bool is_positive_zero(const TileKernel *tile, TileValue value) {
    const TileInstruction *instruction = tile_at(tile, value);
    return instruction->code == TILE_CONSTANT && instruction->integer == 0 &&
           instruction->real == 0 && !signbit(instruction->real);
}

static Object with_other(Lowering *self, Object loaded, Object mask, Object other) {
    if (other.kind == OBJECT_NONE) {
        return loaded;
    }
    other = tl_cast(self, tl_to_tensor(self, other), loaded.type);
    loaded.shape = tl_common_shape(self, loaded.shape, other.shape);
    return is_positive_zero(self->tile, other.tile) ? loaded : tl_where(self, mask, loaded, other);
}

Object tl_load(Lowering *self, Target target, Object other) {
    Type stored = stored_type(target.pointers);
    TileValue loaded = tile_load_at(self->tile, tl_access(self, target, ACCESS_LOAD));
    Object result = tl_tensor(stored, target.pointers.shape, loaded);
    result.origins = stored.indirection > 0 ? ANY_ORIGIN : 0;
    result = tl_info(stored)->is_signed ? result : tl_narrow(self, result);
    result = with_other(self, result, target.mask, other);
    return tl_cast(self, result, tl_element_type(target.pointers));
}

void tl_store(Lowering *self, Target target, Object value) {
    value = tl_broadcast_to(self, tl_to_tensor(self, value), target.pointers.shape);
    value = tl_cast(self, value, stored_type(target.pointers));
    tile_store_at(self->tile, tl_access(self, target, ACCESS_STORE), value.tile);
}

// Those from `first` up to `end` must be left out, or empty.
static void check_absent(Lowering *self, const Call *call, int first, int end, const char *why) {
    for (int index = first; index < end; index++) {
        Object value = call->arguments[index];
        bool is_empty =
            (value.kind == OBJECT_TUPLE || value.kind == OBJECT_STRING) && !tl_is_true(self, value);
        if (value.kind != OBJECT_NONE && !is_empty) {
            tl_refuse_argument(self, call, index, why);
        }
    }
}

static Target plain_target(Lowering *self, const Call *call, int mask) {
    Object pointers = call->arguments[0];
    if (!tl_is_pointer(pointers)) {
        tl_refuse_argument(self, call, 0, "a pointer");
    }
    Target target = {pointers, tl_mask_argument(self, call, mask)};
    if (pointers.shape.rank == 0 && target.mask.shape.rank > 0) {
        tl_refuse_argument(self, call, mask, "a scalar, as the pointer is");
    }
    return target;
}

// An atomic that changes nothing, as only that is sure to see another program's store. A narrow
// element is cut out of the aligned word that holds it.
static Object load_volatile(Lowering *self, Target target, Object other) {
    Type stored = stored_type(target.pointers);
    int32_t width = tl_info(stored)->bits;
    TileAccess access = tl_access(self, target, ACCESS_ATOMIC);
    Object word = tl_constant(self, tl_integer(0), width == 64 ? TRITON_I64 : TRITON_I32);
    Object addresses = tl_scalar(TRITON_I64, access.addresses);
    access.dtype = tl_info(word.type)->dtype;
    if (width < 32) {
        access.addresses = tl_binary(self, AST_BIT_AND, addresses, tl_integer(-4)).tile;
    }
    word.tile = tile_atomic(self->tile, ATOMIC_OR, access, word.tile, 0, true);
    if (width < 32) {
        Object byte =
            tl_binary(self, AST_BIT_AND, tl_cast(self, addresses, word.type), tl_integer(3));
        word = tl_binary(self, AST_SHIFT_RIGHT, word,
                         tl_binary(self, AST_MULTIPLY, byte, tl_integer(8)));
        word = tl_cast(self, word, (Type){width == 8 ? TRITON_U8 : TRITON_U16});
    }
    word.shape = target.pointers.shape;
    Object result = with_other(self, tl_bitcast(self, word, stored), target.mask, other);
    return tl_cast(self, result, tl_element_type(target.pointers));
}

static Object load(Lowering *self, const Call *call) {
    enum {
        POINTER,
        MASK,
        OTHER,
        CHECKS,
        PADDING,
        CACHE,
        EVICTION,
        VOLATILE
    };
    Object (*read)(Lowering *, Target, Object) =
        tl_flag_argument(self, call, VOLATILE) ? load_volatile : tl_load;
    tl_choice_argument(self, call, CACHE, ".ca .cg .cv");
    tl_choice_argument(self, call, EVICTION, "evict_first evict_last");
    if (call->arguments[POINTER].kind == OBJECT_BLOCK_POINTER) {
        check_absent(self, call, MASK, CHECKS, "left out with a block pointer");
        Object padding = tl_padding_argument(self, call, PADDING, call->arguments[POINTER].type);
        return read(self, tl_block_target(self, call, CHECKS), padding);
    }
    Target target = plain_target(self, call, MASK);
    check_absent(self, call, CHECKS, CACHE, "left out without a block pointer");
    if (!tl_has_argument(call, MASK)) {
        check_absent(self, call, OTHER, CHECKS, "left out without a mask");
    }
    target.pointers.shape = tl_common_shape(self, target.pointers.shape, target.mask.shape);
    return read(self, target, call->arguments[OTHER]);
}

static Object store(Lowering *self, const Call *call) {
    enum {
        POINTER,
        VALUE,
        MASK,
        CHECKS,
        CACHE,
        EVICTION
    };
    tl_choice_argument(self, call, CACHE, ".wb .cg .cs .wt");
    tl_choice_argument(self, call, EVICTION, "evict_first evict_last");
    Object value = tl_tensor_argument(self, call, VALUE);
    if (call->arguments[POINTER].kind == OBJECT_BLOCK_POINTER) {
        check_absent(self, call, MASK, CHECKS, "left out with a block pointer");
        tl_store(self, tl_block_target(self, call, CHECKS), value);
        return NONE_OBJECT;
    }
    Target target = plain_target(self, call, MASK);
    check_absent(self, call, CHECKS, CACHE, "left out without a block pointer");
    target.mask = tl_broadcast_to(self, target.mask, target.pointers.shape);
    tl_store(self, target, value);
    return NONE_OBJECT;
}

const Builtin TL_MEMORY[] = {
    {"tl.load",
     "pointer mask? other? boundary_check? padding_option? cache_modifier? eviction_policy? "
     "volatile?",
     load},
    {"tl.store", "pointer value mask? boundary_check? cache_modifier? eviction_policy?", store,
     .is_method = true},
    {0},
};
