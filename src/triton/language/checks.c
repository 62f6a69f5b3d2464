// The checking mode: bounds of accesses, and assertions.

#include <stddef.h>

#include "triton/language/access.h"

// Counts from the first parameter after the grid's.
static TileValue hidden_argument(Lowering *self, int32_t index) {
    return tile_argument(self->tile, DTYPE_I64, self->grid_parameter + 3 + index);
}

static int64_t add_site(Lowering *self, const char *what, bool is_assertion, Origins origins) {
    Arena *words = &self->kernel->words;
    tl_spend(self, 16 + (int64_t)strlen(what) / 16);
    bool is_single = origins != 0 && (origins & (origins - 1)) == 0;
    TritonSite site = {place_name(words, self->place), place_excerpt(words, self->place),
                       arena_string(words, what), is_assertion,
                       is_single ? __builtin_ctzll(origins) : -1};
    array_push(&self->kernel->sites, site);
    return self->kernel->sites.count;
}

static TileValue least(TileKernel *tile, TileValue x) {
    for (int axis = TILE_LAST_AXIS; axis >= 0; axis--) {
        x = tile_reduce(tile, OP_MINIMUM, x, axis);
    }
    return x;
}

static TileAccess fault_field(Lowering *self, size_t offset, TileValue mask) {
    TileValue address = tile_shift(self->tile, hidden_argument(self, 0), (int64_t)offset);
    return (TileAccess){DTYPE_I64, address, mask};
}

// The program that claims the site fills in the rest.
static void record_fault(Lowering *self, int64_t site, TileValue is_faulty, TileValue addresses) {
    TileKernel *tile = self->tile;
    TileValue zero = tile_integer(tile, DTYPE_I32, 0);
    TileValue flags = tl_select(self, is_faulty, zero, tile_integer(tile, DTYPE_I32, 1));
    tile_if(tile, tile_binary(tile, OP_EQUAL, least(tile, flags), zero));
    TileValue far = tile_integer(tile, DTYPE_I64, INT64_MAX);
    TileValue address = least(tile, tl_select(self, is_faulty, addresses, far));
    TileValue none = tile_integer(tile, DTYPE_I64, 0);
    TileValue old = tile_atomic(tile, ATOMIC_COMPARE_EXCHANGE,
                                fault_field(self, offsetof(TritonFault, site), 0),
                                tile_integer(tile, DTYPE_I64, site), none, false);
    TileValue is_first = tile_binary(tile, OP_EQUAL, old, none);
    TileValue program = tile_cast(tile, tile_program_id(tile, DTYPE_I32, 0), DTYPE_I64);
    tile_store_at(tile, fault_field(self, offsetof(TritonFault, program), is_first), program);
    tile_store_at(tile, fault_field(self, offsetof(TritonFault, address), is_first), address);
    tile_end(tile);
}

static TileValue lies_within(Lowering *self, TileAccess access, int32_t pointer) {
    TileKernel *tile = self->tile;
    TileValue first = hidden_argument(self, 1 + 2 * pointer);
    TileValue last =
        tile_shift(tile, hidden_argument(self, 2 + 2 * pointer), -dtype_size(access.dtype));
    TileValue is_after = tile_function(tile, FUNCTION_LESS_OR_EQUAL, first, access.addresses, 0);
    return tile_both(tile, is_after,
                     tile_function(tile, FUNCTION_LESS_OR_EQUAL, access.addresses, last, 0));
}

TileValue tl_check_bounds(Lowering *self, TileAccess access, Origins origins, AccessKind kind) {
    static const char *const NAMES[] = {"load", "store", "atomic"};
    TileKernel *tile = self->tile;
    TileValue is_inside = 0;
    for (int32_t pointer = 0; pointer < self->pointer_count; pointer++) {
        tl_spend(self, 1);
        if (pointer < 64 ? (origins >> pointer) & 1 : origins == ANY_ORIGIN) {
            TileValue is_within = lies_within(self, access, pointer);
            is_inside =
                is_inside ? tile_function(tile, FUNCTION_OR, is_inside, is_within, 0) : is_within;
        }
    }
    is_inside = is_inside ? is_inside : tile_integer(tile, DTYPE_BOOL, 0);
    TileValue is_faulty = tile_both(tile, access.mask, tl_not(self, is_inside));
    record_fault(self, add_site(self, NAMES[kind], false, origins), is_faulty, access.addresses);
    return tile_both(tile, access.mask, is_inside);
}

void tl_check_assertion(Lowering *self, Object test, const char *message) {
    if (test.kind != OBJECT_TENSOR && tl_is_true(self, test)) {
        return;
    }
    test = test.kind == OBJECT_TENSOR ? test : tl_to_tensor(self, tl_bool(false));
    TileValue fails = tl_not(self, tl_cast(self, test, (Type){TRITON_I1}).tile);
    if (self->checks_bounds) {
        record_fault(self, add_site(self, message, true, 0),
                     tile_both(self->tile, self->predicate, fails),
                     tile_integer(self->tile, DTYPE_I64, 0));
    }
}
