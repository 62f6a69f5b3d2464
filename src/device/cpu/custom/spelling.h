// How the preludes spell the types and the elementwise instructions of a custom kernel.
#pragma once

#include "base/arena.h"
#include "tile/custom.h"

// Of a value. That of a vector has a "v" after it.
const char *spell_type(DType dtype);
const char *spell_memory_type(DType dtype);

const char *spell_constant(Arena *arena, const TileInstruction *constant);

// The start of the name of a reduction's or a scan's function, which ends in the type.
const char *spell_combination(Op op);

// What changes no reduction's result, as a scalar.
const char *spell_identity(Op op, DType dtype);

// `operands` are names, of vectors or of scalars.
const char *spell_elementwise(Arena *arena, const TileKernel *kernel, TileValue value,
                              const char *const operands[3], bool is_vector);
