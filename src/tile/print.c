#include "tile/print.h"

#include <inttypes.h>

#include "base/memory.h"
#include "tile/custom.h"

static const char *const CODE_NAMES[] = {
    [TILE_CONSTANT] = "constant",
    [TILE_ARGUMENT] = "argument",
    [TILE_PROGRAM_ID] = "program",
    [TILE_RANGE] = "range",
    [TILE_ROUND] = "round",
    [TILE_ENCODE] = "encode",
    [TILE_DECODE] = "decode",
    [TILE_REDUCE] = "reduce",
    [TILE_VARIABLE] = "variable",
    [TILE_READ] = "read",
    [TILE_ASSIGN] = "assign",
    [TILE_FOR] = "for",
    [TILE_HINT] = "hint",
    [TILE_RESHAPE] = "reshape",
    [TILE_PERMUTE] = "permute",
    [TILE_TAKE] = "take",
    [TILE_SCAN] = "scan",
    [TILE_DOT] = "dot",
    [TILE_LOAD_AT] = "load",
    [TILE_STORE_AT] = "store",
    [TILE_ATOMIC] = "atomic",
    [TILE_BARRIER] = "barrier",
    [TILE_IF] = "if",
    [TILE_LOOP] = "loop",
    [TILE_BREAK] = "break if",
    [TILE_RETURN] = "return",
};
static const char *const HINT_NAMES[] = {"consecutive", "constant", "multiple"};
static const char *const PRECISION_NAMES[] = {"exact", "tf32", "f16", "bf16"};
static const char *const ATOMIC_NAMES[] = {
    "add", "maximum", "minimum", "maximum_unsigned", "minimum_unsigned",
    "and", "or",      "xor",     "exchange",         "compare_exchange",
};

static const char *name_of(const TileInstruction *instruction) {
    switch (instruction->code) {
    case TILE_POINTWISE:
        return op_info(instruction->op)->name;
    case TILE_FUNCTION:
        return tile_function_name(instruction->function);
    default:
        return CODE_NAMES[instruction->code];
    }
}

static void print_constant(const TileInstruction *constant, Buffer *text) {
    if (dtype_is_float(constant->dtype)) {
        buffer_format(text, " %.9g", constant->real);
    } else {
        buffer_format(text, " %" PRId64, constant->integer);
    }
}

static void print_attributes(const TileInstruction *instruction, Buffer *text) {
    switch (instruction->code) {
    case TILE_CONSTANT:
        print_constant(instruction, text);
        break;
    case TILE_ARGUMENT:
        buffer_format(text, " %d", instruction->parameter);
        break;
    case TILE_FOR:
        buffer_format(text, " step %" PRId64, instruction->integer);
        break;
    case TILE_REDUCE:
    case TILE_SCAN:
        buffer_format(text, " %s axis %d%s", op_info(instruction->op)->name, instruction->axis,
                      instruction->integer ? " from its end" : "");
        break;
    case TILE_TAKE:
        buffer_format(text, " axis %d", instruction->axis);
        break;
    case TILE_HINT:
        buffer_format(text, " %s %" PRId64 " axis %d", HINT_NAMES[instruction->function],
                      instruction->integer, instruction->axis);
        break;
    case TILE_PERMUTE:
        buffer_format(text, " axes %d %d %d", tile_source_axis(instruction, 0),
                      tile_source_axis(instruction, 1), tile_source_axis(instruction, 2));
        break;
    case TILE_DOT:
        buffer_format(text, " %s", PRECISION_NAMES[instruction->function]);
        break;
    case TILE_ATOMIC:
        buffer_format(text, " %s %s%s", ATOMIC_NAMES[instruction->function],
                      dtype_name((DType)instruction->integer),
                      tile_is_relaxed(instruction) ? " relaxed" : "");
        break;
    case TILE_ROUND:
    case TILE_ENCODE:
    case TILE_DECODE:
    case TILE_LOAD_AT:
    case TILE_STORE_AT:
        buffer_format(text, " %s", dtype_name((DType)instruction->integer));
        break;
    default:
        break;
    }
}

static bool has_value(TileCode code) {
    return code != TILE_ASSIGN && code != TILE_STORE_AT && code < TILE_BARRIER;
}

static void print_instruction(const TileKernel *kernel, TileValue value, Buffer *text) {
    const TileInstruction *instruction = tile_at(kernel, value);
    const int32_t *extent = instruction->shape.extent;
    if (has_value(instruction->code)) {
        buffer_format(text, "v%d: %s", value, dtype_name(instruction->dtype));
        if (!tile_is_scalar(kernel, value)) {
            buffer_format(text, "[%d, %d, %d]", extent[0], extent[1], extent[2]);
        }
        buffer_append_string(text, " = ");
    }
    buffer_append_string(text, name_of(instruction));
    for (int operand = 0; operand < COUNT_OF(instruction->operands); operand++) {
        if (instruction->operands[operand] != 0) {
            buffer_format(text, " v%d", instruction->operands[operand]);
        }
    }
    print_attributes(instruction, text);
    buffer_append_byte(text, '\n');
}

static void print_region(const TileKernel *kernel, const TileRegion *region, Buffer *text) {
    for (int64_t index = 0; index < region->instructions.count; index++) {
        TileValue value = region->instructions.items[index];
        const TileInstruction *instruction = tile_at(kernel, value);
        buffer_format(text, "%*s", 4 * region->depth, "");
        print_instruction(kernel, value, text);
        if (tile_has_body(instruction->code)) {
            print_region(kernel, &kernel->regions.items[instruction->region], text);
        }
    }
}

void tile_print(const TileKernel *kernel, Buffer *text) {
    print_region(kernel, &kernel->regions.items[0], text);
}
