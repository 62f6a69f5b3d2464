// The instructions that are written where they stand, whole and in their home spread.
#pragma once

#include "device/cuda/custom/shared.h"

// emit.c
const char *loop_condition(Writer *writer, TileValue loop, const char *counter);

// across.c
void write_reduction(Writer *writer, TileValue value);
void write_scan(Writer *writer, TileValue value);
void write_take(Writer *writer, TileValue value);

// memory.c
void write_load(Writer *writer, TileValue value);
void write_store(Writer *writer, TileValue value);
void write_atomic(Writer *writer, TileValue value);
void write_copy(Writer *writer, TileValue load, const SharedTile *tile); // only starts it

// dot.c
void write_dot(Writer *writer, TileValue value);

// dot_warpgroups.c, for a dot that overlaps
void write_sums_before_loop(Writer *writer, TileValue value);
void write_sums_after_loop(Writer *writer, TileValue value);

// staging.c
void write_stagings(Writer *writer, TileValue value); // those that begin or end with it
void write_pipeline_start(Writer *writer, TileValue loop);
void write_round_start(Writer *writer, TileValue loop);
void write_fetch(Writer *writer); // of `unfetched`
void write_round_end(Writer *writer, TileValue loop);
void write_pipeline_end(Writer *writer, TileValue loop);
