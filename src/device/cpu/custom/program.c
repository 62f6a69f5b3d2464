#include "device/cpu/custom/program.h"

#include <inttypes.h>

#include "base/integer.h"
#include "device/cpu/custom/host_calls.h"
#include "device/cpu/custom/nest.h"
#include "device/cpu/custom/spelling.h"

extern const char embedded_base_codecs[];
extern const char embedded_cpu_host_calls[];
extern const char embedded_cpu_prelude[];
extern const char embedded_cpu_prelude_accesses[];
extern const char embedded_cpu_prelude_codes[];
extern const char embedded_cpu_prelude_custom[];
extern const char embedded_cpu_prelude_functions[];

// --- Preludes ---

typedef struct {
    bool is_used[DTYPE_COUNT];
    bool is_accessed[DTYPE_COUNT];
    bool has_codes;
} Types;

static Types find_types(const TileKernel *kernel) {
    Types types = {0};
    for (TileValue value = 1; value < kernel->instructions.count; value++) {
        const TileInstruction *instruction = tile_at(kernel, value);
        TileCode code = instruction->code;
        bool is_access = code == TILE_LOAD_AT || code == TILE_STORE_AT;
        types.is_used[instruction->dtype] = true;
        if (is_access || code == TILE_ROUND || code == TILE_ENCODE || code == TILE_DECODE) {
            types.is_used[instruction->integer] = true;
            types.is_accessed[instruction->integer] |= is_access;
            types.has_codes |= dtype_is_code((DType)instruction->integer);
        }
    }
    return types;
}

static void define_type(DType dtype, bool is_accessed, Buffer *source) {
    if (dtype == DTYPE_F16 || dtype == DTYPE_F64) {
        buffer_append_string(source, dtype == DTYPE_F16 ? "DEFINE_F16\n" : "DEFINE_F64\n");
    } else if (dtype_is_code(dtype)) {
        buffer_format(source, "DEFINE_FP8(%s)\n", dtype_name(dtype));
    }
    if (is_accessed) {
        DType held = tile_access_value_type(dtype);
        buffer_format(source, "DEFINE_ACCESSES(%s, %s, %s, %" PRId64 ")\n",
                      spell_memory_type(dtype), spell_type(held),
                      dtype_size(dtype) == 8 ? "ANY" : "NARROW", 8 * dtype_size(dtype));
    }
}

static void write_preludes(const TileKernel *kernel, Buffer *source) {
    Types types = find_types(kernel);
    buffer_append_string(source, embedded_cpu_prelude);
    if (types.has_codes) {
        buffer_append_string(source, embedded_base_codecs);
        buffer_append_string(source, embedded_cpu_prelude_codes);
    }
    buffer_append_string(source, embedded_cpu_host_calls);
    buffer_append_string(source, embedded_cpu_prelude_custom);
    buffer_append_string(source, embedded_cpu_prelude_accesses);
    buffer_append_string(source, embedded_cpu_prelude_functions);
    buffer_append_string(source, "\n// --- The kernel ---\n\n");
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (types.is_used[dtype]) {
            define_type(dtype, types.is_accessed[dtype], source);
        }
    }
}

// --- Steps ---

static void write_control(const TileKernel *kernel, TileValue value, Lines *lines) {
    const TileInstruction *instruction = tile_at(kernel, value);
    const TileValue *operands = instruction->operands;
    switch (instruction->code) {
    case TILE_FOR: // the count is wide, so that its last step cannot wrap around
        lines_add(lines, "for (i64 c%d = v%d; c%d < v%d; c%d += %" PRId64 ") {", value, operands[0],
                  value, operands[1], value, instruction->integer);
        lines_add(lines, "%s v%d = c%d;", spell_type(instruction->dtype), value, value);
        break;
    case TILE_IF:
        lines_add(lines, "if (v%d) {", operands[0]);
        break;
    case TILE_LOOP: // it may wait for another program's store
        lines_add(lines, "for (;;) {");
        lines_add(lines, "REREAD_MEMORY;");
        break;
    case TILE_BREAK:
        lines_add(lines, "if (v%d) break;", operands[0]);
        break;
    case TILE_RETURN:
        lines_add(lines, "return;");
        break;
    default: // a barrier, which ends a nest
        break;
    }
}

static void write_steps(const LoopPlan *plan, Buffer *source) {
    Lines lines = {source};
    lines_add(&lines, "\nINLINE void run_program(const KernelArgument *entry, i64 program) {");
    lines_add(&lines, "const KernelArgument *arguments = entry[ENTRY_ARGUMENTS].pointer;");
    lines_add(&lines, "char *scratch = entry[ENTRY_SCRATCH].pointer;");
    lines_add(&lines, "const HostCalls *host = entry[ENTRY_HOST].pointer;");
    for (int32_t index = 0; index < plan->steps.count; index++) {
        const Step *step = &plan->steps.items[index];
        nest_write_scalars(plan, index, &lines);
        if (step->kind == STEP_NEST) {
            nest_write(plan, index, &lines);
        } else if (step->kind == STEP_CONTROL) {
            write_control(plan->kernel, step->control, &lines);
        } else {
            lines_add(&lines, "}");
        }
    }
}

// After the slots come the dots' packed factors, and what a narrow piece reads past its slot.
static int64_t bytes_after_slots(const TileKernel *kernel, int32_t lanes) {
    int64_t bytes = lanes * lane_bytes(DTYPE_I64);
    for (TileValue value = 1; value < kernel->instructions.count; value++) {
        const TileInstruction *instruction = tile_at(kernel, value);
        if (instruction->code == TILE_DOT) {
            const int32_t *left = tile_at(kernel, instruction->operands[0])->shape.extent;
            bytes = max64(bytes, cpu_dot_room(left[1], left[2]));
        }
    }
    return bytes;
}

int64_t cpu_custom_write(const TileKernel *kernel, int32_t lanes, Buffer *source) {
    LoopPlan plan = loop_plan_create(kernel, lanes);
    write_preludes(kernel, source);
    write_steps(&plan, source);
    int64_t bytes = plan.slot_bytes + bytes_after_slots(kernel, lanes);
    loop_plan_free(&plan);
    return bytes;
}
