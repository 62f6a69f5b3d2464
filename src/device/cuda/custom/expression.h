// CUDA C++ for one element, and for elements as the bytes that memory holds.
#pragma once

#include "device/cuda/custom/writer.h"

// Of a constant, an argument, the program's number or an elementwise instruction.
const char *expression_of(Writer *writer, const TileInstruction *instruction,
                          const char *const *operands);

// OP_ADD, OP_MULTIPLY, OP_MAXIMUM or OP_MINIMUM, in a new variable.
const char *write_combination(Writer *writer, Op op, DType dtype, const char *a, const char *b);

static inline int vector_bytes(Vector vector) {
    return vector.width * (int)dtype_size(vector.format);
}

// The places at which a block's vectors start.
static inline Place vector_starts(const Block *block, Vector vector) {
    return block_own_bits(block) & ~place_along(vector.axis, vector.width - 1);
}

// An expression of the type Words.
const char *vector_encode(Writer *writer, const Block *block, Vector vector);

// Names the block's elements from a variable of that type.
void vector_decode(Writer *writer, const Block *block, Vector vector, const char *words);
