#include "tile/copy.h"

#include "base/memory.h"
#include "tile/builder.h"
#include "tile/custom.h"

TileCopy tile_copy_start(const TileKernel *old) {
    TileCopy copy = {old, tile_custom_create(), NEW_ARRAY(TileValue, old->instructions.count)};
    for (int64_t index = 0; index < old->parameters.count; index++) {
        tile_parameter(&copy.kernel, old->parameters.items[index]);
    }
    return copy;
}

TileValue tile_copy_plainly(TileCopy *copy, TileInstruction renamed) {
    return tile_is_pure(renamed.code) ? tile_add_pure(&copy->kernel, renamed)
                                      : tile_add_pinned(&copy->kernel, renamed);
}

static void copy_region(TileCopy *copy, int32_t region, const bool *is_needed, TileCopyRule *rule,
                        void *context) {
    const Int32Array *values = &copy->old->regions.items[region].instructions;
    for (int64_t index = 0; index < values->count; index++) {
        TileValue value = values->items[index];
        if (is_needed != NULL && !is_needed[value]) {
            continue;
        }
        TileInstruction renamed = *tile_at(copy->old, value);
        for (int operand = 0; operand < COUNT_OF(renamed.operands); operand++) {
            renamed.operands[operand] = copy->copies[renamed.operands[operand]];
        }
        if (tile_has_body(renamed.code)) {
            copy->copies[value] = tile_open(&copy->kernel, renamed);
            copy_region(copy, renamed.region, is_needed, rule, context);
            tile_end(&copy->kernel);
        } else {
            copy->copies[value] =
                rule != NULL ? rule(context, value, renamed) : tile_copy_plainly(copy, renamed);
        }
    }
}

TileKernel tile_copy_finish(TileCopy *copy, const bool *is_needed, TileCopyRule *rule,
                            void *context) {
    copy_region(copy, 0, is_needed, rule, context);
    free(copy->copies);
    return copy->kernel;
}
