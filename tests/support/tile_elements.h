// The meaning of a custom kernel's elementwise instructions.
#pragma once

#include "tile/custom.h"

// The type says which field holds it. A bool is 0 or 1.
typedef struct {
    int64_t integer;
    double real;
} Element;

// Rounds or wraps it to a value's type.
Element element_fit(DType dtype, Element element);

// `dtype` is the operands'.
Element element_pointwise(Op op, DType dtype, const Element *operands);
Element element_apply(const TileInstruction *instruction, DType dtype, const Element *operands);

Element element_load(DType stored, const void *address);
void element_store(DType stored, void *address, Element element);
Element element_atomic(TileAtomic atomic, Element old, Element value, Element expected);
