#include "device/cuda/custom/emit.h"

#include <inttypes.h>

#include "base/integer.h"
#include "base/memory.h"
#include "device/cuda/custom/statements.h"

extern const char embedded_cuda_custom_machine[];
extern const char embedded_cuda_custom_atomics[];
extern const char embedded_cuda_custom_dots[];
extern const char embedded_cuda_custom_prelude[];
extern const char embedded_base_codecs[];

enum {
    // Far more than fit in registers. Beyond these, compiling would take many minutes.
    MOST_ELEMENTS_IN_A_THREAD = 4096,
    MOST_STATEMENTS = 1000 * 1000,
    MOST_STAGES = 8,
};

// --- Variables and control ---

// A copy that can be assigned to, or that keeps what a variable holds now.
static void write_snapshot(Writer *writer, TileValue value) {
    const TileInstruction *instruction = tile_at(writer->kernel, value);
    Spread home = writer->plan->values[value].home;
    Block source = writer_block(writer, instruction->operands[0], home);
    Block copy = block_create(writer, shape_bits(instruction->shape), home, instruction->dtype);
    FOR_EACH_PLACE(place, block_own_bits(&copy)) {
        *block_at(&copy, place) =
            write_variable(writer, held_type(copy.dtype), "%s", *block_at(&source, place));
    }
    writer_define(writer, value, copy);
}

static void write_assignment(Writer *writer, TileValue value) {
    const TileInstruction *assignment = tile_at(writer->kernel, value);
    Block variable = writer_variable(writer, assignment->operands[0]);
    Block source = writer_block(writer, assignment->operands[1], variable.spread);
    FOR_EACH_PLACE(place, block_own_bits(&variable)) {
        write_line(writer, "%s = %s;", *block_at(&variable, place), *block_at(&source, place));
    }
}

const char *loop_condition(Writer *writer, TileValue loop, const char *counter) {
    const TileInstruction *instruction = tile_at(writer->kernel, loop);
    const char *type = dtype_name(instruction->dtype);
    return WORDS(writer, "(%s)%s < (%s)%s", type, counter, type,
                 writer_scalar(writer, instruction->operands[1]));
}

static void write_instruction(Writer *writer, TileValue value);

static void write_region(Writer *writer, int32_t region) {
    const Int32Array *values = &writer->kernel->regions.items[region].instructions;
    for (int64_t index = 0; index < values->count; index++) {
        TileValue value = values->items[index];
        if (writer->plan->values[value].follows_barrier) {
            write_line(writer, "barrier();");
        }
        write_instruction(writer, value);
        write_stagings(writer, value);
    }
}

static void write_body(Writer *writer, const TileInstruction *owner, const char *header) {
    Scope scope;
    writer_open(writer, &scope, header);
    writer->scopes[owner->region] = &scope;
    write_region(writer, owner->region);
    writer_close(writer);
}

static void write_for(Writer *writer, TileValue value) {
    const TileInstruction *loop = tile_at(writer->kernel, value);
    bool is_pipelined = writer->plan->values[value].is_pipelined;
    const char *counter = WORDS(writer, "counter%d", value);
    const char *header =
        WORDS(writer, "ROLLED for (%s %s = %s; %s; %s += %" PRId64 ")", held_type(loop->dtype),
              counter, writer_scalar(writer, loop->operands[0]),
              loop_condition(writer, value, counter), counter, loop->integer);
    if (is_pipelined) {
        write_pipeline_start(writer, value);
    }
    Scope scope;
    writer_open(writer, &scope, header);
    writer->scopes[loop->region] = &scope;
    writer_define_scalar(writer, value, counter);
    if (is_pipelined) {
        write_round_start(writer, value);
    }
    write_region(writer, loop->region);
    if (is_pipelined) {
        write_round_end(writer, value);
    }
    writer_close(writer);
    if (is_pipelined) {
        write_pipeline_end(writer, value);
    }
}

static void write_control(Writer *writer, TileValue value) {
    const TileInstruction *instruction = tile_at(writer->kernel, value);
    const char *condition = writer_scalar(writer, instruction->operands[0]);
    switch (instruction->code) {
    case TILE_IF:
        write_body(writer, instruction, WORDS(writer, "if (%s)", condition));
        break;
    case TILE_LOOP:
        write_body(writer, instruction, "while (true)");
        break;
    case TILE_BREAK:
        write_line(writer, "if (%s) break;", condition);
        break;
    default:
        write_line(writer, instruction->code == TILE_BARRIER ? "barrier();" : "return;");
    }
}

static void write_instruction(Writer *writer, TileValue value) {
    static void (*const WRITERS[TILE_RETURN + 1])(Writer *, TileValue) = {
        [TILE_REDUCE] = write_reduction, [TILE_SCAN] = write_scan,
        [TILE_TAKE] = write_take,        [TILE_DOT] = write_dot,
        [TILE_LOAD_AT] = write_load,     [TILE_STORE_AT] = write_store,
        [TILE_ATOMIC] = write_atomic,    [TILE_VARIABLE] = write_snapshot,
        [TILE_READ] = write_snapshot,    [TILE_ASSIGN] = write_assignment,
        [TILE_FOR] = write_for,          [TILE_IF] = write_control,
        [TILE_LOOP] = write_control,     [TILE_BREAK] = write_control,
        [TILE_BARRIER] = write_control,  [TILE_RETURN] = write_control,
    };
    TileCode code = tile_at(writer->kernel, value)->code;
    const ValuePlan *own = &writer->plan->values[value];
    if (own->is_copied || (own->overlaps && (code == TILE_READ || code == TILE_ASSIGN))) {
        return;
    }
    if (WRITERS[code] != NULL) {
        WRITERS[code](writer, value);
    } else if (own->is_eager || tile_is_scalar(writer->kernel, value)) {
        writer_block(writer, value, own->home);
    }
}

// --- The whole kernel ---

// Only the parts of the prelude that are needed, as reading them takes time.
static void assemble(const Writer *writer, Buffer *source) {
    const TileKernel *kernel = writer->kernel;
    buffer_append_string(source, embedded_cuda_custom_machine);
    buffer_append_string(source, tile_contains(kernel, TILE_DOT) ? embedded_cuda_custom_dots : "");
    buffer_append_string(source, buffer_string(&writer->instructions));
    buffer_append_string(source, embedded_cuda_custom_prelude);
    buffer_append_string(source,
                         tile_contains(kernel, TILE_ATOMIC) ? embedded_cuda_custom_atomics : "");
    buffer_append_string(source, tile_has_codes(kernel) ? embedded_base_codecs : "");
    buffer_format(source, "\nKERNEL(%d) tile_kernel(", 1 << writer->plan->thread_bits);
    for (int64_t index = 0; index < kernel->parameters.count; index++) {
        buffer_format(source, "%su64 p%d", index ? ", " : "", (int)index);
    }
    buffer_format(source, ") {\n    const u32 thread = threadIdx.x;\n%s}\n",
                  buffer_string(&writer->scope->text));
}

static bool write_kernel(const Plan *plan, Buffer *source, CustomNeeds *needs) {
    Scope program = {.depth = 1};
    Writer writer = {
        .plan = plan,
        .kernel = plan->kernel,
        .scope = &program,
        .scopes = NEW_ARRAY(Scope *, plan->kernel->regions.count),
        .staged = NEW_ARRAY(SharedTile, plan->stagings.count + 1),
    };
    writer.scopes[0] = &program;
    write_region(&writer, 0);
    *needs = (CustomNeeds){1 << plan->thread_bits, writer.shared_bytes};
    bool fits = writer.shared_bytes <= plan->target.shared_limit;
    if (fits) {
        assemble(&writer, source);
    }
    buffer_free(&program.text);
    map_free(&program.blocks);
    arena_free(&writer.words);
    array_free(&writer.blocks);
    array_free(&writer.taken);
    buffer_free(&writer.instructions);
    map_free(&writer.defined);
    free(writer.scopes);
    free(writer.staged);
    return fits;
}

// An estimate, from how many elements of each value a thread holds.
static bool check_size(const Plan *plan, Error *error) {
    int64_t statements = 0;
    for (TileValue value = 1; value < plan->kernel->instructions.count; value++) {
        const TileInstruction *instruction = tile_at(plan->kernel, value);
        const ValuePlan *own = &plan->values[value];
        int64_t elements = count_places(shape_bits(instruction->shape) & ~spread_held(own->home));
        if (elements > MOST_ELEMENTS_IN_A_THREAD) {
            return error_set(error, ERROR_MEMORY,
                             "a block of %" PRId64 " elements is too large for %d warps: take "
                             "smaller blocks, or more warps",
                             tile_shape_size(instruction->shape),
                             1 << (plan->thread_bits - LANE_BITS));
        }
        if (instruction->code == TILE_DOT) {
            int32_t depth =
                tile_at(plan->kernel, instruction->operands[0])->shape.extent[COLUMN_AXIS];
            elements *= own->unit == UNIT_THREAD ? depth : divide_up(depth, 32);
        }
        statements += elements;
    }
    return statements <= MOST_STATEMENTS ||
           error_set(error, ERROR_MEMORY,
                     "each thread would have about %" PRId64 " statements, where %d is the most: "
                     "take smaller blocks or more warps, or unroll less",
                     statements, MOST_STATEMENTS);
}

static Plan plan_kernel(CustomTarget target, const TileKernel *kernel, CustomOptions options) {
    Plan plan = {
        .kernel = kernel,
        .target = target,
        .thread_bits = LANE_BITS + __builtin_ctz((unsigned)options.warps),
        .stages = options.stages,
        .facts = tile_analyze_runs(kernel),
        .uses = tile_count_uses(kernel),
        .values = NEW_ARRAY(ValuePlan, kernel->instructions.count),
    };
    plan_dots(&plan);
    plan_spreads(&plan);
    plan_stagings(&plan);
    plan_barriers(&plan);
    plan_pipelines(&plan);
    return plan;
}

static void plan_free(Plan *plan) {
    free(plan->facts);
    free(plan->uses);
    free(plan->values);
    array_free(&plan->stagings);
}

// Takes fewer stages than it is allowed, if only those fit.
bool cuda_emit_custom(CustomTarget target, const TileKernel *kernel, CustomOptions options,
                      Buffer *source, CustomNeeds *needs, Error *error) {
    for (options.stages = (int32_t)min64(options.stages, MOST_STAGES);; options.stages--) {
        Plan plan = plan_kernel(target, kernel, options);
        bool is_small_enough = check_size(&plan, error);
        bool fits = is_small_enough && write_kernel(&plan, source, needs);
        plan_free(&plan);
        if (fits || !is_small_enough) {
            return fits;
        }
        if (options.stages <= 1) {
            return error_set(error, ERROR_MEMORY,
                             "a program needs %" PRId64 " bytes of shared memory, and the GPU has "
                             "%" PRId64 ": take smaller blocks",
                             needs->scratch_bytes, target.shared_limit);
        }
    }
}
