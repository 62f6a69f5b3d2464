// Blocks in shared memory. Whoever writes there passes a barrier first, so memory that is given
// back may still have readers.
#pragma once

#include "device/cuda/custom/expression.h"

// Rows of up to 128 bytes along the minor axis, swizzled as wgmma expects. A wider block lies as
// several panels of such rows.
SharedTile shared_lay_out(Place bits, DType format, int minor_axis);

// With the whole minor axis in one row, and no swizzle.
SharedTile shared_lay_out_plainly(Place bits, DType format, int minor_axis);

// Gives a tile memory for `count` of it.
void shared_take(Writer *writer, SharedTile *tile, int32_t count);
void shared_give_back(Writer *writer, const SharedTile *tile);

// The same memory, as the places of a TILE_PERMUTE of its block see it.
SharedTile shared_view(const Writer *writer, SharedTile tile, TileValue view);

// Before the swizzle: a place's offset, and that of a thread's first element.
int32_t shared_offset(const SharedTile *tile, Place place);
const char *shared_thread_offset(Writer *writer, const SharedTile *tile, Spread spread);

// A tile as the threads of one spread address it.
typedef struct {
    SharedTile tile;
    const char *thread; // swizzled
} SharedCursor;

SharedCursor shared_cursor(Writer *writer, const SharedTile *tile, Spread spread);
const char *shared_address(Writer *writer, const SharedCursor *cursor, Place place);

// Writes a block between two barriers. With `is_for_dots`, wgmma may read it afterwards.
void shared_write(Writer *writer, const SharedTile *tile, const Block *block, bool is_for_dots);

// Names an element of a block that lies in the cursor's tile, and reads it if that has not been
// done.
const char *shared_read(Writer *writer, const SharedCursor *cursor, const Block *block,
                        Place place);

// The same elements in another spread. Of copies, the first counts.
Block shared_exchange(Writer *writer, const Block *block, Spread spread, DType format);
