// The part of lowering that computes values: a graph value's element at an index becomes a block.
// lower.c owns the loops, and says where the program stands.
#pragma once

#include "compiler/lower.h"

// One axis of the space, as the block at which the program stands.
typedef struct {
    int axis; // of the tile
    TileValue first;
    TileValue positions;
    TileValue in_bounds; // 0 if all are
    int32_t extent;
} Coordinate;

typedef struct {
    TileKernel kernel;
    const Graph *graph;
    IndexPool *indices;
    const Step *step;
    const ArgumentArray *arguments;
    DType index_type;
    Value product; // the matmul whose epilogue this is, or 0
    Coordinate row;
    Coordinate column;
    Map known;      // (value, index) -> block, while the coordinates stay the same
    Map reductions; // value -> block, for the finished reductions along the current rows
} Lowering;

TileValue lower_index(Lowering *lowering, Index index);
TileValue lower_value(Lowering *lowering, Value value, Index index);

// The mask that keeps a block of offsets inside its tensor.
TileValue lower_bounds(Lowering *lowering, TileValue offsets);
