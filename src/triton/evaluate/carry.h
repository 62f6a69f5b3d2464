// Carries values out of `if`s and around loops.
//
// A slot stands for several values, one of which it will hold at run time. It is an Object with
// their structure, in which each tensor that differs among them is an OBJECT_VARIABLE. So of a
// block pointer that advances, only the offset that moves is carried.
#pragma once

#include "triton/evaluate/lowering.h"

typedef struct {
    int32_t region;   // where the variables are made; it encloses the open one
    const char *what; // for messages: "`x`", "the result"
} Carrier;

// A slot for a value that was made inside.
Object tl_make_slot(Lowering *self, Carrier carrier, Object value);

// One that can hold this value too. It still starts with what `slot` stands for.
Object tl_widen_slot(Lowering *self, Carrier carrier, Object slot, Object value);

// The slot must have been made or widened for the value.
void tl_write_slot(Lowering *self, Object slot, Object value);
Object tl_read_slot(Lowering *self, Object slot);

// Reads all of a scope of slots.
Scope tl_read_slots(Lowering *self, const Scope *slots);
