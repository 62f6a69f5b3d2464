#include "tile/tile.h"

#include "base/memory.h"
#include "tile/builder.h"

TileKernel tile_kernel_create(TileLayout layout) {
    TileKernel kernel = {.layout = layout};
    array_push(&kernel.instructions, (TileInstruction){.shape = TILE_SCALAR});
    array_push(&kernel.regions, (TileRegion){.parent = -1});
    return kernel;
}

void tile_kernel_free(TileKernel *kernel) {
    for (int64_t region = 0; region < kernel->regions.count; region++) {
        array_free(&kernel->regions.items[region].instructions);
    }
    array_free(&kernel->regions);
    array_free(&kernel->instructions);
    array_free(&kernel->parameters);
    map_free(&kernel->pure_instructions);
}

int32_t tile_thread_count(const TileLayout *layout) {
    return layout->threads[0] * layout->threads[1] * layout->threads[2];
}

bool tile_has_codes(const TileKernel *kernel) {
    bool has_codes = false;
    for (int64_t index = 0; index < kernel->parameters.count; index++) {
        has_codes |= dtype_is_code(kernel->parameters.items[index].dtype);
    }
    for (TileValue value = 1; value < kernel->instructions.count; value++) {
        const TileInstruction *instruction = tile_at(kernel, value);
        TileCode code = instruction->code;
        bool has_format = code == TILE_ENCODE || code == TILE_DECODE || code == TILE_ROUND ||
                          code == TILE_LOAD_AT || code == TILE_STORE_AT;
        has_codes |= has_format && dtype_is_code((DType)instruction->integer);
    }
    return has_codes;
}

DType tile_value_type(DType dtype) {
    if (dtype_is_float(dtype)) {
        return dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
    }
    return dtype == DTYPE_I8 || dtype == DTYPE_I16 || dtype_is_code(dtype) ? DTYPE_I32 : dtype;
}

TileShape tile_widest(TileShape a, TileShape b) {
    for (int axis = 0; axis < TILE_RANK; axis++) {
        a.extent[axis] = a.extent[axis] > b.extent[axis] ? a.extent[axis] : b.extent[axis];
    }
    return a;
}

TileShape tile_largest_shape(const TileKernel *kernel) {
    TileShape largest = TILE_SCALAR;
    for (TileValue value = 1; value < kernel->instructions.count; value++) {
        largest = tile_widest(largest, tile_at(kernel, value)->shape);
    }
    return largest;
}

TileInstruction tile_over(const TileKernel *kernel, TileCode code, DType dtype, TileValue a,
                          TileValue b, TileValue c) {
    TileShape shape = tile_widest(tile_at(kernel, a)->shape, tile_at(kernel, b)->shape);
    return (TileInstruction){code, dtype, tile_widest(shape, tile_at(kernel, c)->shape), {a, b, c}};
}

static TileValue append(TileKernel *kernel, TileInstruction instruction) {
    TileValue value = (TileValue)kernel->instructions.count;
    array_push(&kernel->instructions, instruction);
    array_push(&kernel->regions.items[instruction.region].instructions, value);
    return value;
}

TileValue tile_add_pinned(TileKernel *kernel, TileInstruction instruction) {
    instruction.region = kernel->open_region;
    return append(kernel, instruction);
}

static int32_t innermost_if(const TileKernel *kernel) {
    int32_t region = kernel->open_region;
    while (region > 0 && tile_at(kernel, kernel->regions.items[region].owner)->code != TILE_IF) {
        region = kernel->regions.items[region].parent;
    }
    return region;
}

TileValue tile_add_pure(TileKernel *kernel, TileInstruction instruction) {
    const TileRegion *regions = kernel->regions.items;
    // Work on blocks does not leave an `if`, which may be there to save it.
    instruction.region = tile_shape_size(instruction.shape) > 1 ? innermost_if(kernel) : 0;
    for (int operand = 0; operand < COUNT_OF(instruction.operands); operand++) {
        int32_t region = tile_at(kernel, instruction.operands[operand])->region;
        if (regions[region].depth > regions[instruction.region].depth) {
            instruction.region = region;
        }
    }
    _Static_assert(sizeof instruction == 14 * 4 + 2 * 8, "padding would spoil the key");
    TileValue value =
        (TileValue)map_get(&kernel->pure_instructions, &instruction, sizeof instruction, 0);
    if (value == 0) {
        value = append(kernel, instruction);
        map_put(&kernel->pure_instructions, &instruction, sizeof instruction, value);
    }
    return value;
}

static DType type_of(const TileKernel *kernel, TileValue value) {
    return tile_at(kernel, value)->dtype;
}

int32_t tile_parameter(TileKernel *kernel, TileParameter parameter) {
    array_push(&kernel->parameters, parameter);
    return (int32_t)kernel->parameters.count - 1;
}

TileValue tile_argument(TileKernel *kernel, DType dtype, int32_t parameter) {
    return tile_add_pure(
        kernel, (TileInstruction){TILE_ARGUMENT, dtype, TILE_SCALAR, .parameter = parameter});
}

TileValue tile_program_id(TileKernel *kernel, DType dtype, int axis) {
    return tile_add_pure(kernel,
                         (TileInstruction){TILE_PROGRAM_ID, dtype, TILE_SCALAR, .axis = axis});
}

TileValue tile_integer(TileKernel *kernel, DType dtype, int64_t integer) {
    return tile_add_pure(kernel,
                         (TileInstruction){TILE_CONSTANT, dtype, TILE_SCALAR, .integer = integer});
}

TileValue tile_real(TileKernel *kernel, double real) {
    return tile_add_pure(
        kernel, (TileInstruction){TILE_CONSTANT, DTYPE_F32, TILE_SCALAR, .real = (float)real});
}

TileValue tile_range(TileKernel *kernel, DType dtype, int axis, int32_t extent) {
    if (extent == 1) {
        return tile_integer(kernel, dtype, 0);
    }
    TileInstruction instruction = {TILE_RANGE, dtype, TILE_SCALAR, .axis = axis};
    instruction.shape.extent[axis] = extent;
    return tile_add_pure(kernel, instruction);
}

static bool is_integer_zero(const TileKernel *kernel, TileValue value) {
    const TileInstruction *instruction = tile_at(kernel, value);
    return instruction->code == TILE_CONSTANT && !dtype_is_float(instruction->dtype) &&
           instruction->integer == 0;
}

TileValue tile_pointwise(TileKernel *kernel, Op op, TileValue a, TileValue b, TileValue c) {
    if (op == OP_ADD && (is_integer_zero(kernel, a) || is_integer_zero(kernel, b))) {
        return is_integer_zero(kernel, a) ? b : a;
    }
    DType dtype = tile_value_type(op_result_dtype(op, type_of(kernel, op == OP_SELECT ? b : a)));
    TileInstruction instruction = tile_over(kernel, TILE_POINTWISE, dtype, a, b, c);
    instruction.op = op;
    return tile_add_pure(kernel, instruction);
}

TileValue tile_binary(TileKernel *kernel, Op op, TileValue a, TileValue b) {
    return tile_pointwise(kernel, op, a, b, 0);
}

TileValue tile_cast(TileKernel *kernel, TileValue x, DType dtype) {
    if (type_of(kernel, x) == dtype) {
        return x;
    }
    if (type_of(kernel, x) == DTYPE_BOOL) {
        TileValue one = tile_integer(kernel, DTYPE_I32, 1);
        x = tile_pointwise(kernel, OP_SELECT, x, one, tile_integer(kernel, DTYPE_I32, 0));
    }
    TileInstruction instruction = tile_over(kernel, TILE_POINTWISE, dtype, x, 0, 0);
    instruction.op = OP_CAST;
    return tile_add_pure(kernel, instruction);
}

TileValue tile_round(TileKernel *kernel, TileValue x) {
    return tile_round_to(kernel, x, DTYPE_BF16);
}

TileValue tile_round_to(TileKernel *kernel, TileValue x, DType format) {
    TileInstruction instruction = tile_over(kernel, TILE_ROUND, DTYPE_F32, x, 0, 0);
    instruction.integer = format;
    return tile_add_pure(kernel, instruction);
}

TileValue tile_encode(TileKernel *kernel, TileValue x, DType format) {
    TileInstruction instruction = tile_over(kernel, TILE_ENCODE, DTYPE_I32, x, 0, 0);
    instruction.integer = format;
    return tile_add_pure(kernel, instruction);
}

TileValue tile_decode(TileKernel *kernel, TileValue codes, DType format) {
    TileInstruction instruction = tile_over(kernel, TILE_DECODE, DTYPE_F32, codes, 0, 0);
    instruction.integer = format;
    return tile_add_pure(kernel, instruction);
}

TileValue tile_broadcast(TileKernel *kernel, TileValue x, TileShape shape) {
    TileInstruction instruction = tile_over(kernel, TILE_POINTWISE, type_of(kernel, x), x, 0, 0);
    instruction.op = OP_COPY;
    instruction.shape = tile_widest(instruction.shape, shape);
    bool is_same = tile_same_shape(instruction.shape, tile_at(kernel, x)->shape);
    return is_same ? x : tile_add_pure(kernel, instruction);
}

TileValue tile_both(TileKernel *kernel, TileValue a, TileValue b) {
    if (a == 0 || b == 0) {
        return a ? a : b;
    }
    return tile_binary(kernel, OP_AND, a, b);
}

TileValue tile_shift(TileKernel *kernel, TileValue x, int64_t addend) {
    return tile_binary(kernel, OP_ADD, x, tile_integer(kernel, type_of(kernel, x), addend));
}

TileValue tile_scale(TileKernel *kernel, TileValue x, int64_t factor) {
    if (factor == 1 || is_integer_zero(kernel, x)) {
        return x;
    }
    return tile_binary(kernel, OP_MULTIPLY, x, tile_integer(kernel, type_of(kernel, x), factor));
}

static TileValue divide(TileKernel *kernel, TileCode code, TileValue x, int64_t divisor) {
    TileInstruction instruction = tile_over(kernel, code, type_of(kernel, x), x, 0, 0);
    instruction.integer = divisor;
    return tile_add_pure(kernel, instruction);
}

TileValue tile_quotient(TileKernel *kernel, TileValue x, int64_t divisor) {
    return divisor == 1 ? x : divide(kernel, TILE_QUOTIENT, x, divisor);
}

TileValue tile_remainder(TileKernel *kernel, TileValue x, int64_t divisor) {
    if (divisor == 1) {
        return tile_integer(kernel, type_of(kernel, x), 0);
    }
    return divide(kernel, TILE_REMAINDER, x, divisor);
}

TileValue tile_reduce(TileKernel *kernel, Op op, TileValue x, int axis) {
    TileInstruction instruction = tile_over(kernel, TILE_REDUCE, type_of(kernel, x), x, 0, 0);
    if (instruction.shape.extent[axis] == 1) {
        return x;
    }
    instruction.shape.extent[axis] = 1;
    instruction.op = op;
    instruction.axis = axis;
    return tile_add_pure(kernel, instruction);
}

void tile_fold(TileKernel *kernel, Op op, TileValue variable, TileValue x, TileValue mask) {
    TileInstruction instruction = tile_over(kernel, TILE_FOLD, DTYPE_F32, variable, x, mask);
    instruction.op = op;
    tile_add_pinned(kernel, instruction);
}

TileValue tile_merge(TileKernel *kernel, Op op, TileValue folded) {
    if (tile_thread_count(&kernel->layout) == 1) {
        return folded;
    }
    return tile_add_pure(kernel,
                         (TileInstruction){TILE_MERGE, DTYPE_F32, TILE_SCALAR, {folded}, op});
}

TileValue tile_transpose(TileKernel *kernel, TileValue codes) {
    return tile_add_pure(kernel, tile_over(kernel, TILE_TRANSPOSE, DTYPE_I32, codes, 0, 0));
}

TileValue tile_load(TileKernel *kernel, int32_t parameter, TileValue offsets, TileValue mask) {
    TileParameter memory = kernel->parameters.items[parameter];
    TileInstruction instruction =
        tile_over(kernel, TILE_LOAD, tile_value_type(memory.dtype), offsets, mask, 0);
    instruction.parameter = parameter;
    return memory.kind == PARAMETER_OUTPUT ? tile_add_pinned(kernel, instruction)
                                           : tile_add_pure(kernel, instruction);
}

void tile_store(TileKernel *kernel, int32_t parameter, TileValue offsets, TileValue mask,
                TileValue value) {
    TileInstruction instruction =
        tile_over(kernel, TILE_STORE, type_of(kernel, value), offsets, mask, value);
    instruction.parameter = parameter;
    tile_add_pinned(kernel, instruction);
}

TileValue tile_variable(TileKernel *kernel, TileValue initial, TileShape shape) {
    return tile_add_pinned(
        kernel, (TileInstruction){TILE_VARIABLE, type_of(kernel, initial), shape, {initial}});
}

TileValue tile_read(TileKernel *kernel, TileValue variable) {
    return tile_add_pinned(kernel,
                           tile_over(kernel, TILE_READ, type_of(kernel, variable), variable, 0, 0));
}

void tile_assign(TileKernel *kernel, TileValue variable, TileValue value) {
    tile_add_pinned(kernel,
                    tile_over(kernel, TILE_ASSIGN, type_of(kernel, variable), variable, value, 0));
}

TileValue tile_open(TileKernel *kernel, TileInstruction owner) {
    owner.region = (int32_t)kernel->regions.count;
    TileRegion body = {
        .owner = (TileValue)kernel->instructions.count,
        .parent = kernel->open_region,
        .depth = kernel->regions.items[kernel->open_region].depth + 1,
    };
    array_push(&kernel->instructions, owner);
    array_push(&kernel->regions, body);
    kernel->open_region = owner.region;
    return body.owner;
}

TileValue tile_for(TileKernel *kernel, TileValue start, TileValue end, int64_t step) {
    TileInstruction loop = tile_over(kernel, TILE_FOR, type_of(kernel, start), start, end, 0);
    loop.integer = step;
    return tile_open(kernel, loop);
}

void tile_end(TileKernel *kernel) {
    // The owner joins its parent only now, so what was hoisted out of it comes first.
    const TileRegion *body = &kernel->regions.items[kernel->open_region];
    kernel->open_region = body->parent;
    array_push(&kernel->regions.items[body->parent].instructions, body->owner);
}
