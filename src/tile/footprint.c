#include "tile/footprint.h"

#include "base/memory.h"
#include "tile/builder.h"
#include "tile/custom.h"
#include "tile/simplify.h"

static bool is_access(const TileInstruction *instruction) {
    TileCode code = instruction->code;
    return code == TILE_LOAD_AT || code == TILE_STORE_AT || code == TILE_ATOMIC;
}

typedef struct {
    const TileKernel *old;
    TileKernel kernel;
    TileValue *copies;
    TileValue distance;
} Marker;

static void mark_shadow(Marker *marker, const TileInstruction *access) {
    static const DType BY_SIZE[] = {
        [1] = DTYPE_I8, [2] = DTYPE_I16, [4] = DTYPE_I32, [8] = DTYPE_I64};
    TileKernel *kernel = &marker->kernel;
    DType dtype = BY_SIZE[dtype_size((DType)access->integer)];
    TileValue shadow = tile_binary(kernel, OP_ADD, access->operands[0], marker->distance);
    tile_store_at(kernel, (TileAccess){dtype, shadow, access->operands[1]},
                  tile_integer(kernel, tile_value_type(dtype), -1));
}

static void copy_region(Marker *marker, int32_t region) {
    const Int32Array *values = &marker->old->regions.items[region].instructions;
    for (int64_t index = 0; index < values->count; index++) {
        TileValue value = values->items[index];
        TileInstruction copy = *tile_at(marker->old, value);
        for (int operand = 0; operand < COUNT_OF(copy.operands); operand++) {
            copy.operands[operand] = marker->copies[copy.operands[operand]];
        }
        if (tile_has_body(copy.code)) {
            marker->copies[value] = tile_open(&marker->kernel, copy);
            copy_region(marker, copy.region);
            tile_end(&marker->kernel);
        } else {
            marker->copies[value] =
                (tile_is_pure(copy.code) ? tile_add_pure : tile_add_pinned)(&marker->kernel, copy);
        }
        if (is_access(&copy)) {
            mark_shadow(marker, &copy);
        }
    }
}

TileKernel tile_with_footprint(const TileKernel *kernel) {
    Marker marker = {kernel, tile_custom_create(),
                     NEW_ARRAY(TileValue, kernel->instructions.count)};
    for (int64_t index = 0; index < kernel->parameters.count; index++) {
        tile_parameter(&marker.kernel, kernel->parameters.items[index]);
    }
    int32_t last =
        tile_parameter(&marker.kernel, (TileParameter){PARAMETER_INTEGER, DTYPE_I64, 16});
    marker.distance = tile_argument(&marker.kernel, DTYPE_I64, last);
    copy_region(&marker, 0);
    TileKernel result = tile_simplify(&marker.kernel);
    tile_kernel_free(&marker.kernel);
    free(marker.copies);
    return result;
}

// One sweep. Returns whether it found more.
static bool spread_from_memory(const TileKernel *kernel, bool *is_from_memory) {
    bool has_grown = false;
    for (TileValue value = 1; value < kernel->instructions.count; value++) {
        const TileInstruction *instruction = tile_at(kernel, value);
        bool is_reached = is_access(instruction);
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
        depends |= is_access(instruction) && is_from_memory[instruction->operands[1]];
    }
    free(is_from_memory);
    return depends;
}
