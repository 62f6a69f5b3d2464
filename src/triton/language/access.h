// Accesses to memory, and the checking mode that watches them.
#pragma once

#include "triton/language/builtin.h"

// Where an access goes: pointers, and a mask that broadcasts to them.
typedef struct {
    Object pointers;
    Object mask;
} Target;

typedef enum {
    ACCESS_LOAD,
    ACCESS_STORE,
    ACCESS_ATOMIC,
} AccessKind;

// --- memory.c ---

// Every access goes through this, which notes what is written and checks the bounds.
TileAccess tl_access(Lowering *self, Target target, AccessKind kind);

// `other` is what masked elements get, or None for zero.
Object tl_load(Lowering *self, Target target, Object other);
void tl_store(Lowering *self, Target target, Object value);

// --- atomics.c ---

// ATOMIC_MAXIMUM and ATOMIC_MINIMUM are of any type. `expected` is None but for a compare-exchange.
Object tl_atomic(Lowering *self, TileAtomic atomic, Target target, Object value, Object expected,
                 bool is_relaxed);

// --- block_pointers.c ---

// The elements of a block pointer's block; `checks` is the index of the call's `boundary_check`.
Target tl_block_target(Lowering *self, const Call *call, int checks);

// None for zero, or a NaN.
Object tl_padding_argument(Lowering *self, const Call *call, int index, Type element);

// --- checks.c ---

// Records the first element that is out of bounds, and gives the mask without all such.
TileValue tl_check_bounds(Lowering *self, TileAccess access, Origins origins, AccessKind kind);

// Does nothing but in the checking mode.
void tl_check_assertion(Lowering *self, Object test, const char *message);
