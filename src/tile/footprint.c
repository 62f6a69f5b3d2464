#include "tile/footprint.h"

#include "base/memory.h"
#include "tile/copy.h"
#include "tile/custom.h"
#include "tile/simplify.h"

typedef struct {
    TileCopy copy;
    TileValue distance;
} Marker;

static void mark_shadow(Marker *marker, const TileInstruction *access) {
    static const DType BY_SIZE[] = {
        [1] = DTYPE_I8, [2] = DTYPE_I16, [4] = DTYPE_I32, [8] = DTYPE_I64};
    TileKernel *kernel = &marker->copy.kernel;
    DType dtype = BY_SIZE[dtype_size((DType)access->integer)];
    TileValue shadow = tile_binary(kernel, OP_ADD, access->operands[0], marker->distance);
    tile_store_at(kernel, (TileAccess){dtype, shadow, access->operands[1]},
                  tile_integer(kernel, tile_value_type(dtype), -1));
}

static TileValue copy_and_mark(void *context, TileValue value, TileInstruction renamed) {
    (void)value;
    Marker *marker = context;
    TileValue copied = tile_copy_plainly(&marker->copy, renamed);
    if (tile_is_access(renamed.code)) {
        mark_shadow(marker, &renamed);
    }
    return copied;
}

TileKernel tile_with_footprint(const TileKernel *kernel) {
    Marker marker = {tile_copy_start(kernel)};
    int32_t last =
        tile_parameter(&marker.copy.kernel, (TileParameter){PARAMETER_INTEGER, DTYPE_I64, 16});
    marker.distance = tile_argument(&marker.copy.kernel, DTYPE_I64, last);
    TileKernel marking = tile_copy_finish(&marker.copy, NULL, copy_and_mark, &marker);
    TileKernel result = tile_simplify(&marking);
    tile_kernel_free(&marking);
    return result;
}

// One sweep. Returns whether it found more.
static bool spread_from_memory(const TileKernel *kernel, bool *is_from_memory) {
    bool has_grown = false;
    for (TileValue value = 1; value < kernel->instructions.count; value++) {
        const TileInstruction *instruction = tile_at(kernel, value);
        bool is_reached = tile_is_access(instruction->code);
        for (int operand = 0; operand < COUNT_OF(instruction->operands); operand++) {
            is_reached |= is_from_memory[instruction->operands[operand]];
        }
        TileValue target = instruction->code == TILE_ASSIGN ? instruction->operands[0] : value;
        if (is_reached && !is_from_memory[target]) {
            is_from_memory[target] = true;
            has_grown = true;
        }
    }
    return has_grown;
}

bool tile_masks_depend_on_memory(const TileKernel *kernel) {
    bool *is_from_memory = NEW_ARRAY(bool, kernel->instructions.count);
    while (spread_from_memory(kernel, is_from_memory)) {
    }
    bool depends = false;
    for (TileValue value = 1; value < kernel->instructions.count; value++) {
        const TileInstruction *instruction = tile_at(kernel, value);
        depends |= tile_is_access(instruction->code) && is_from_memory[instruction->operands[1]];
    }
    free(is_from_memory);
    return depends;
}
