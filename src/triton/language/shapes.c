// Shapes of blocks, and moves between them.

#include "triton/language/tensor.h"

BlockShape tl_shape_of(Lowering *self, const Integer *extents, int64_t rank) {
    if (rank > TILE_RANK) {
        tl_refuse(self, "blocks of more than %d axes are not supported", TILE_RANK);
    }
    if (rank > 0 && self->is_elementwise) {
        tl_refuse(self, "a function that is applied to elements cannot make blocks");
    }
    BlockShape shape = {(int32_t)rank, TILE_SCALAR};
    Integer size = 1;
    for (int axis = 0; axis < rank; axis++) {
        Integer extent = extents[axis];
        if (extent < 1 || (extent & (extent - 1)) != 0) {
            tl_refuse(self, "a block's extent must be a power of two, not %s",
                      tl_text(self, tl_integer(extent)));
        }
        size *= extent;
        if (size > TL_MAX_ELEMENTS) {
            tl_refuse(self, "this block has more than %d elements", TL_MAX_ELEMENTS);
        }
        shape.tile.extent[tl_tile_axis(shape, axis)] = (int32_t)extent;
    }
    return shape;
}

BlockShape tl_with_extent(Lowering *self, BlockShape shape, int axis, Integer extent) {
    Integer extents[TILE_RANK];
    for (int other = 0; other < shape.rank; other++) {
        extents[other] = other == axis ? extent : tl_extent(shape, other);
    }
    return tl_shape_of(self, extents, shape.rank);
}

BlockShape tl_common_shape(Lowering *self, BlockShape a, BlockShape b) {
    BlockShape common = {a.rank > b.rank ? a.rank : b.rank, tile_widest(a.tile, b.tile)};
    for (int axis = 0; axis < TILE_RANK; axis++) {
        int32_t first = a.tile.extent[axis];
        int32_t second = b.tile.extent[axis];
        if (first != second && first > 1 && second > 1) {
            tl_refuse(self, "the shapes %s and %s do not broadcast", tl_shape_text(self, a),
                      tl_shape_text(self, b));
        }
    }
    if (tile_shape_size(common.tile) > TL_MAX_ELEMENTS) {
        tl_refuse(self, "a block of %s has more than %d elements", tl_shape_text(self, common),
                  TL_MAX_ELEMENTS);
    }
    return common;
}

Object tl_broadcast_to(Lowering *self, Object tensor, BlockShape shape) {
    if (!tl_same_shape(tl_common_shape(self, tensor.shape, shape), shape)) {
        tl_refuse(self, "the shape %s does not broadcast to %s", tl_shape_text(self, tensor.shape),
                  tl_shape_text(self, shape));
    }
    tensor.shape = shape;
    return tensor;
}

TileValue tl_whole(Lowering *self, Object tensor) {
    return tile_broadcast(self->tile, tensor.tile, tensor.shape.tile);
}

Object tl_reshape(Lowering *self, Object tensor, BlockShape shape) {
    if (tile_shape_size(shape.tile) != tile_shape_size(tensor.shape.tile)) {
        tl_refuse(self, "the shapes %s and %s differ in their number of elements",
                  tl_shape_text(self, tensor.shape), tl_shape_text(self, shape));
    }
    int sources[TILE_RANK];
    if (tile_match_axes(tensor.shape.tile, shape.tile, sources)) {
        tensor.tile = tile_permute(self->tile, tensor.tile, sources);
    } else if (!tile_is_scalar(self->tile, tensor.tile)) {
        tensor.tile = tile_reshape(self->tile, tl_whole(self, tensor), shape.tile);
    }
    tensor.shape = shape;
    return tensor;
}

Object tl_insert_axis(Lowering *self, Object tensor, int axis) {
    Integer extents[TILE_RANK + 1];
    for (int index = 0; index <= tensor.shape.rank; index++) {
        extents[index] = index == axis ? 1 : tl_extent(tensor.shape, index - (index > axis));
    }
    return tl_reshape(self, tensor, tl_shape_of(self, extents, tensor.shape.rank + 1));
}

Object tl_remove_axis(Lowering *self, Object tensor, int axis) {
    Integer extents[TILE_RANK];
    for (int index = 0; index < tensor.shape.rank - 1; index++) {
        extents[index] = tl_extent(tensor.shape, index + (index >= axis));
    }
    return tl_reshape(self, tensor, tl_shape_of(self, extents, tensor.shape.rank - 1));
}

Object tl_indices(Lowering *self, BlockShape shape, int axis) {
    TileValue range =
        tile_range(self->tile, DTYPE_I32, tl_tile_axis(shape, axis), tl_extent(shape, axis));
    return tl_tensor((Type){TRITON_I32}, shape, range);
}

Object tl_take(Lowering *self, Object tensor, Object indices, int axis) {
    int tile_axis = tl_tile_axis(tensor.shape, axis);
    if (tile_at(self->tile, tensor.tile)->shape.extent[tile_axis] > 1) {
        tensor.tile = tile_take(self->tile, tensor.tile, indices.tile, tile_axis);
    }
    tensor.shape = tl_with_extent(self, tensor.shape, axis, indices.shape.tile.extent[tile_axis]);
    return tensor;
}
