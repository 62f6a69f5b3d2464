#include "support/tile_interpreter.h"

#include "base/memory.h"
#include "support/tile_elements.h"

typedef struct {
    const TileKernel *kernel;
    const KernelArgument *arguments;
    int64_t program;
    Element **blocks;
} Interpreter;

typedef struct {
    int64_t along[TILE_RANK];
} Index;

static Index index_in(TileShape shape, int64_t number) {
    return (Index){{number / shape.extent[2] / shape.extent[1],
                    number / shape.extent[2] % shape.extent[1], number % shape.extent[2]}};
}

// An index wraps around, which also broadcasts.
static Element at(const Interpreter *interpreter, TileValue value, Index index) {
    int64_t number = 0;
    for (int axis = 0; axis < TILE_RANK; axis++) {
        int64_t extent = tile_at(interpreter->kernel, value)->shape.extent[axis];
        number = number * extent + (index.along[axis] & (extent - 1));
    }
    return interpreter->blocks[value][number];
}

static Element combine_line(const Interpreter *interpreter, const TileInstruction *instruction,
                            Index index) {
    TileValue x = instruction->operands[0];
    int64_t *place = &index.along[instruction->axis];
    int64_t end = tile_at(interpreter->kernel, x)->shape.extent[instruction->axis];
    if (instruction->code == TILE_SCAN && !instruction->integer) {
        end = *place + 1;
        *place = 0;
    }
    Element total = at(interpreter, x, index);
    while (++*place < end) {
        Element pair[] = {total, at(interpreter, x, index)};
        total = element_pointwise(instruction->op, instruction->dtype, pair);
    }
    return total;
}

static Element dot(const Interpreter *interpreter, const TileValue *operands, Index index) {
    Element sum = at(interpreter, operands[2], index);
    for (int64_t k = 0; k < tile_at(interpreter->kernel, operands[0])->shape.extent[2]; k++) {
        sum.real +=
            at(interpreter, operands[0], (Index){{index.along[0], index.along[1], k}}).real *
            at(interpreter, operands[1], (Index){{index.along[0], k, index.along[2]}}).real;
    }
    return sum;
}

static Element access_memory(const TileInstruction *instruction, const Element *operands) {
    DType stored = (DType)instruction->integer;
    void *address = (KernelArgument){.integer = operands[0].integer}.pointer;
    if (!operands[1].integer) {
        return (Element){0};
    }
    Element old = element_load(stored, address);
    if (instruction->code == TILE_STORE_AT) {
        element_store(stored, address, operands[2]);
    } else if (instruction->code == TILE_ATOMIC) {
        element_store(stored, address,
                      element_atomic(instruction->function, old, operands[2], operands[3]));
    }
    return old;
}

static Element compute(const Interpreter *interpreter, const TileInstruction *instruction,
                       int64_t number) {
    Index index = index_in(instruction->shape, number);
    Element operands[4] = {0};
    Index permuted = index;
    for (int operand = 0; operand < COUNT_OF(operands); operand++) {
        operands[operand] = at(interpreter, instruction->operands[operand], index);
    }
    switch (instruction->code) {
    case TILE_CONSTANT:
        return (Element){instruction->integer, instruction->real};
    case TILE_ARGUMENT:
        return (Element){interpreter->arguments[instruction->parameter].integer};
    case TILE_PROGRAM_ID:
        return (Element){interpreter->program};
    case TILE_RANGE:
        return (Element){index.along[instruction->axis]};
    case TILE_REDUCE:
    case TILE_SCAN:
        return combine_line(interpreter, instruction, index);
    case TILE_RESHAPE:
        return interpreter->blocks[instruction->operands[0]][number];
    case TILE_PERMUTE:
        for (int axis = 0; axis < TILE_RANK; axis++) {
            permuted.along[tile_source_axis(instruction, axis)] = index.along[axis];
        }
        return at(interpreter, instruction->operands[0], permuted);
    case TILE_TAKE:
        index.along[instruction->axis] = operands[1].integer;
        return at(interpreter, instruction->operands[0], index);
    case TILE_DOT:
        return dot(interpreter, instruction->operands, index);
    case TILE_LOAD_AT:
    case TILE_STORE_AT:
    case TILE_ATOMIC:
        return access_memory(instruction, operands);
    case TILE_ASSIGN:
        return operands[1];
    default:
        return element_apply(
            instruction, tile_at(interpreter->kernel, instruction->operands[0])->dtype, operands);
    }
}

typedef enum {
    FLOW_ON,
    FLOW_BREAK,
    FLOW_RETURN,
} Flow;

static Flow run_region(Interpreter *interpreter, int32_t region);

static Flow run_instruction(Interpreter *interpreter, TileValue value) {
    const TileInstruction *instruction = tile_at(interpreter->kernel, value);
    int64_t first = interpreter->blocks[instruction->operands[0]]->integer;
    int64_t end = interpreter->blocks[instruction->operands[1]]->integer;
    Element *block = interpreter->blocks[value];
    Flow flow = FLOW_ON;
    switch (instruction->code) {
    case TILE_FOR:
        for (block->integer = first; flow == FLOW_ON && block->integer < end;
             block->integer += instruction->integer) {
            flow = run_region(interpreter, instruction->region);
        }
        return flow;
    case TILE_IF:
        return first ? run_region(interpreter, instruction->region) : FLOW_ON;
    case TILE_LOOP:
        while (flow == FLOW_ON) {
            flow = run_region(interpreter, instruction->region);
        }
        return flow == FLOW_BREAK ? FLOW_ON : flow;
    case TILE_BREAK:
        return first ? FLOW_BREAK : FLOW_ON;
    case TILE_RETURN:
        return FLOW_RETURN;
    case TILE_ASSIGN:
        block = interpreter->blocks[instruction->operands[0]];
        break;
    default:
        break;
    }
    for (int64_t number = 0; number < tile_shape_size(instruction->shape); number++) {
        block[number] = element_fit(instruction->dtype, compute(interpreter, instruction, number));
    }
    return FLOW_ON;
}

static Flow run_region(Interpreter *interpreter, int32_t region) {
    const Int32Array *values = &interpreter->kernel->regions.items[region].instructions;
    Flow flow = FLOW_ON;
    for (int64_t index = 0; flow == FLOW_ON && index < values->count; index++) {
        flow = run_instruction(interpreter, values->items[index]);
    }
    return flow;
}

void tile_interpret(const TileKernel *kernel, const KernelArgument *arguments, int64_t programs) {
    Arena arena = {0};
    Interpreter interpreter = {kernel, arguments};
    interpreter.blocks = ARENA_ARRAY(&arena, Element *, kernel->instructions.count);
    for (TileValue value = 0; value < kernel->instructions.count; value++) {
        interpreter.blocks[value] =
            ARENA_ARRAY(&arena, Element, tile_shape_size(tile_at(kernel, value)->shape));
    }
    interpreter.blocks[0]->integer = true; // no mask
    for (; interpreter.program < programs; interpreter.program++) {
        run_region(&interpreter, 0);
    }
    arena_free(&arena);
}
