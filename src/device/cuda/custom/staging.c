// Brings the factors of dots into shared memory.
//
// A pipelined loop has `stages` tiles for each. Its scalars run a second time, stages - 1 rounds
// ahead, to copy into the tile that the round before has finished with.
#include <inttypes.h>

#include "device/cuda/custom/statements.h"

static SharedTile *lay_out(Writer *writer, int64_t index, int32_t count) {
    const Staging *staging = &writer->plan->stagings.items[index];
    SharedTile *tile = &writer->staged[index];
    *tile = shared_lay_out(plan_bits(writer->plan, staging->value), staging->format,
                           staging->minor_axis);
    shared_take(writer, tile, count);
    return tile;
}

static void stage_now(Writer *writer, int64_t index) {
    const Staging *staging = &writer->plan->stagings.items[index];
    if (writer->plan->values[staging->value].is_copied) {
        SharedTile *tile = lay_out(writer, index, 1);
        write_line(writer, "barrier();");
        write_copy(writer, staging->value, tile);
        write_line(writer, "end_copies();");
        write_line(writer, "await_copies<0>();");
        write_line(writer, "barrier_before_dots();");
    } else {
        Spread home = writer->plan->values[staging->value].home;
        Block block = writer_block_to_encode(writer, staging->value, home, staging->format);
        shared_write(writer, lay_out(writer, index, 1), &block, true);
    }
}

void write_stagings(Writer *writer, TileValue value) {
    for (int64_t index = 0; index < writer->plan->stagings.count; index++) {
        const Staging *staging = &writer->plan->stagings.items[index];
        if (staging->last_user == value && !staging->is_pipelined) {
            shared_give_back(writer, &writer->staged[index]);
        }
    }
    for (int64_t index = 0; index < writer->plan->stagings.count; index++) {
        const Staging *staging = &writer->plan->stagings.items[index];
        if (staging->value == value && !staging->is_pipelined) {
            stage_now(writer, index);
        }
    }
}

// --- Pipelines ---

static const Int32Array *body_of(const Writer *writer, TileValue loop) {
    return &writer->kernel->regions.items[tile_at(writer->kernel, loop)->region].instructions;
}

static bool is_in_pipeline(const Writer *writer, int64_t index, TileValue loop) {
    const Staging *staging = &writer->plan->stagings.items[index];
    return staging->is_pipelined &&
           tile_at(writer->kernel, staging->value)->region == tile_at(writer->kernel, loop)->region;
}

static SharedTile in_stage(Writer *writer, int64_t index, const char *stage) {
    SharedTile tile = writer->staged[index];
    tile.base = WORDS(writer, "%" PRId64 " + %s * %" PRId64, tile.start, stage, tile.bytes);
    return tile;
}

static void run_ahead(Writer *writer, TileValue loop, TileValue value) {
    const TileInstruction *instruction = tile_at(writer->kernel, value);
    const TileValue *operands = instruction->operands;
    if (instruction->code == TILE_READ) {
        writer_define_scalar(
            writer, value,
            write_variable(writer, held_type(instruction->dtype), "ahead%d_%d", loop, operands[0]));
    } else if (instruction->code == TILE_ASSIGN) {
        write_line(writer, "ahead%d_%d = %s;", loop, operands[0],
                   writer_scalar(writer, operands[1]));
    } else if (instruction->code == TILE_LOAD_AT) {
        write_load(writer, value);
    } else if (tile_is_scalar(writer->kernel, value)) {
        writer_scalar(writer, value);
    }
}

// A group of copies is ended even where there is nothing left to copy, so that they can be counted.
static void fetch_into(Writer *writer, TileValue loop, const char *stage) {
    const TileInstruction *instruction = tile_at(writer->kernel, loop);
    const Int32Array *body = body_of(writer, loop);
    const char *counter = WORDS(writer, "ahead%d", loop);
    Scope *round = writer->scopes[instruction->region];
    Scope scope;
    writer_open(writer, &scope, WORDS(writer, "if (%s)", loop_condition(writer, loop, counter)));
    writer->scopes[instruction->region] = &scope;
    writer_define_scalar(writer, loop, counter);
    for (int64_t index = 0; index < body->count; index++) {
        if (writer->plan->values[body->items[index]].runs_ahead) {
            run_ahead(writer, loop, body->items[index]);
        }
    }
    for (int64_t index = 0; index < writer->plan->stagings.count; index++) {
        if (is_in_pipeline(writer, index, loop)) {
            SharedTile tile = in_stage(writer, index, stage);
            write_copy(writer, writer->plan->stagings.items[index].value, &tile);
        }
    }
    write_line(writer, "%s += %" PRId64 ";", counter, instruction->integer);
    writer_close(writer);
    writer->scopes[instruction->region] = round;
    write_line(writer, "end_copies();");
}

static void declare_ahead(Writer *writer, TileValue loop) {
    const TileInstruction *instruction = tile_at(writer->kernel, loop);
    const Int32Array *body = body_of(writer, loop);
    write_line(writer, "%s ahead%d = %s;", held_type(instruction->dtype), loop,
               writer_scalar(writer, instruction->operands[0]));
    Map declared = {0};
    for (int64_t index = 0; index < body->count; index++) {
        const TileInstruction *user = tile_at(writer->kernel, body->items[index]);
        TileValue variable = user->operands[0];
        if ((user->code == TILE_READ || user->code == TILE_ASSIGN) &&
            writer->plan->values[body->items[index]].runs_ahead &&
            !map_get(&declared, &variable, sizeof variable, false)) {
            map_put(&declared, &variable, sizeof variable, true);
            write_line(writer, "%s ahead%d_%d = %s;", held_type(user->dtype), loop, variable,
                       writer_scalar(writer, variable));
        }
    }
    map_free(&declared);
}

static void for_overlapping_dots(Writer *writer, TileValue loop, void write(Writer *, TileValue)) {
    const Int32Array *body = body_of(writer, loop);
    for (int64_t index = 0; index < body->count; index++) {
        TileValue value = body->items[index];
        if (tile_at(writer->kernel, value)->code == TILE_DOT &&
            writer->plan->values[value].overlaps) {
            write(writer, value);
        }
    }
}

void write_pipeline_start(Writer *writer, TileValue loop) {
    for (int64_t index = 0; index < writer->plan->stagings.count; index++) {
        if (is_in_pipeline(writer, index, loop)) {
            lay_out(writer, index, writer->plan->stages);
        }
    }
    declare_ahead(writer, loop);
    write_line(writer, "barrier();");
    Scope scope;
    writer_open(
        writer, &scope,
        WORDS(writer, "ROLLED for (u32 stage = 0; stage < %d; stage++)", writer->plan->stages - 1));
    fetch_into(writer, loop, "stage");
    writer_close(writer);
    write_line(writer, "u32 stage%d = 0, spare%d = %d;", loop, loop, writer->plan->stages - 1);
    for_overlapping_dots(writer, loop, write_sums_before_loop);
}

static bool has_wgmma(const Writer *writer, TileValue loop) {
    const Int32Array *body = body_of(writer, loop);
    bool has = false;
    for (int64_t index = 0; index < body->count; index++) {
        has |= writer->plan->values[body->items[index]].unit == UNIT_WARPGROUP;
    }
    return has;
}

void write_round_start(Writer *writer, TileValue loop) {
    for (int64_t index = 0; index < writer->plan->stagings.count; index++) {
        if (is_in_pipeline(writer, index, loop)) {
            writer->staged[index] = in_stage(writer, index, WORDS(writer, "stage%d", loop));
        }
    }
    write_line(writer, "await_copies<%d>();", writer->plan->stages - 2);
    write_line(writer, "barrier_before_dots();");
    writer->unfetched = loop;
    if (!has_wgmma(writer, loop)) {
        write_fetch(writer);
    }
}

void write_fetch(Writer *writer) {
    TileValue loop = writer->unfetched;
    writer->unfetched = 0;
    if (writer->plan->values[loop].overlaps) {
        write_line(writer, "barrier();"); // only now are the last round's products done
    }
    fetch_into(writer, loop, WORDS(writer, "spare%d", loop));
}

void write_round_end(Writer *writer, TileValue loop) {
    write_line(writer, "spare%d = stage%d;", loop, loop);
    write_line(writer, "stage%d = stage%d == %d ? 0 : stage%d + 1;", loop, loop,
               writer->plan->stages - 1, loop);
}

void write_pipeline_end(Writer *writer, TileValue loop) {
    for_overlapping_dots(writer, loop, write_sums_after_loop);
    for (int64_t index = 0; index < writer->plan->stagings.count; index++) {
        if (is_in_pipeline(writer, index, loop)) {
            shared_give_back(writer, &writer->staged[index]);
        }
    }
}
