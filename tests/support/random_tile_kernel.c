#include "support/random_tile_kernel.h"

#include "base/memory.h"
#include "base/random.h"

enum {
    DEEPEST_BODY = 2,
    RECENT_VALUES = 4,
};

typedef struct {
    TileKernel *kernel;
    uint64_t seed;
    uint64_t draws;
    TileShape shape;      // each value has this extent along an axis, or 1
    Int32Array values;    // of i32, in the open bodies
    Int32Array variables; // likewise
    int depth;
} Maker;

static int draw(Maker *maker, int64_t bound) {
    return (int)random_below(maker->seed, maker->draws++, bound);
}

static TileValue constant(Maker *maker, int64_t integer) {
    return tile_integer(maker->kernel, DTYPE_I32, integer);
}

static TileValue any_value(Maker *maker) {
    int64_t count = maker->values.count;
    int64_t choices = draw(maker, 3) > 0 && count > RECENT_VALUES ? RECENT_VALUES : count;
    return maker->values.items[count - 1 - draw(maker, choices)];
}

static TileValue low_bits(Maker *maker, TileValue x, int bits) {
    return tile_binary(maker->kernel, OP_AND, x, constant(maker, (1 << bits) - 1));
}

static TileValue reduced_to(Maker *maker, TileValue x, TileShape shape) {
    static const Op OPS[] = {OP_ADD, OP_ADD, OP_MAXIMUM, OP_MINIMUM};
    for (int axis = 0; axis < TILE_RANK; axis++) {
        if (shape.extent[axis] == 1) {
            x = tile_reduce(maker->kernel, OPS[draw(maker, COUNT_OF(OPS))], x, axis);
        }
    }
    return x;
}

static TileValue small_scalar(Maker *maker, int bits) {
    return low_bits(maker, reduced_to(maker, any_value(maker), TILE_SCALAR), bits);
}

static TileShape any_shape(Maker *maker) {
    TileShape shape = maker->shape;
    for (int axis = 0; axis < TILE_RANK; axis++) {
        shape.extent[axis] = draw(maker, 4) == 0 ? 1 : shape.extent[axis];
    }
    return shape;
}

// --- Memory ---

// As users make them: along the last axis, and then moved.
static TileValue range_along(Maker *maker, int axis, int32_t extent) {
    int sources[] = {0, 1, 2};
    sources[axis] = TILE_LAST_AXIS;
    sources[TILE_LAST_AXIS] = axis;
    TileValue range = tile_range(maker->kernel, DTYPE_I32, TILE_LAST_AXIS, extent);
    return tile_permute(maker->kernel, tile_shift(maker->kernel, range, 1), sources);
}

static TileValue any_condition(Maker *maker, TileValue range) {
    TileKernel *kernel = maker->kernel;
    TileValue bound = tile_argument(kernel, DTYPE_I32, RANDOM_KERNEL_ARRAYS);
    switch (draw(maker, 8)) {
    case 0:
        return tile_function(kernel, FUNCTION_LESS_OR_EQUAL, range, small_scalar(maker, 5), 0);
    case 1:
        return tile_binary(kernel, OP_LESS, small_scalar(maker, 1), range);
    case 2:
        return tile_binary(kernel, OP_LESS, constant(maker, 0), small_scalar(maker, 3));
    case 3:
        return 0;
    default:
        return tile_binary(kernel, OP_LESS, range, bound);
    }
}

// Its addresses are distinct.
static TileAccess any_access(Maker *maker, TileShape shape, int array) {
    TileKernel *kernel = maker->kernel;
    TileValue offsets = constant(maker, draw(maker, 2) ? 0 : draw(maker, 40000));
    TileValue mask = 0;
    int64_t stride = draw(maker, 8) == 0 ? 2 : 1;
    int innermost = draw(maker, 4) == 0 ? draw(maker, TILE_RANK) : TILE_LAST_AXIS;
    for (int turn = 0; turn < TILE_RANK; turn++) {
        int axis = (innermost + TILE_RANK - turn) % TILE_RANK;
        TileValue range = range_along(maker, axis, shape.extent[axis]);
        if (shape.extent[axis] > 2) {
            mask = tile_both(kernel, mask, any_condition(maker, range));
        }
        if (draw(maker, 10) == 0) { // so that nothing is proven
            range = tile_function(kernel, FUNCTION_XOR, range, small_scalar(maker, 1), 0);
            range = low_bits(maker, range, __builtin_ctz(shape.extent[axis]));
        }
        offsets = tile_binary(kernel, OP_ADD, offsets, tile_scale(kernel, range, stride));
        stride *= shape.extent[axis];
    }
    TileValue bytes = tile_scale(kernel, tile_cast(kernel, offsets, DTYPE_I64), sizeof(int32_t));
    TileValue start = tile_argument(kernel, DTYPE_I64, array);
    return (TileAccess){DTYPE_I32, tile_binary(kernel, OP_ADD, start, bytes), mask};
}

static TileValue load(Maker *maker) {
    TileShape shape = any_shape(maker);
    return tile_load_at(maker->kernel, any_access(maker, shape, draw(maker, RANDOM_KERNEL_ARRAYS)));
}

static void store(Maker *maker) {
    TileValue x = any_value(maker);
    TileShape shape = tile_at(maker->kernel, x)->shape;
    TileAccess access = any_access(maker, shape, draw(maker, RANDOM_KERNEL_ARRAYS));
    if (draw(maker, 6) == 0) {
        TileAtomic atomic = draw(maker, ATOMIC_COMPARE_EXCHANGE);
        x = tile_atomic(maker->kernel, atomic, access, x, 0, false);
        array_push(&maker->values, x);
        return;
    }
    if (draw(maker, 2) == 0) {
        x = tile_binary(maker->kernel, OP_ADD, x, tile_load_at(maker->kernel, access));
    }
    tile_store_at(maker->kernel, access, x);
}

// --- Values ---

static TileValue arithmetic(Maker *maker) {
    static const Op OPS[] = {OP_ADD, OP_ADD, OP_SUBTRACT, OP_MULTIPLY, OP_MAXIMUM};
    TileValue a = any_value(maker);
    TileValue b = any_value(maker);
    return tile_binary(maker->kernel, OPS[draw(maker, COUNT_OF(OPS))], a, b);
}

static TileValue selection(Maker *maker) {
    int axis = draw(maker, 2) ? TILE_LAST_AXIS : draw(maker, TILE_RANK);
    TileValue condition = any_condition(maker, range_along(maker, axis, maker->shape.extent[axis]));
    TileValue a = any_value(maker);
    TileValue b = draw(maker, 2) ? constant(maker, 7) : any_value(maker);
    return condition ? tile_pointwise(maker->kernel, OP_SELECT, condition, a, b) : a;
}

static TileValue transposed(Maker *maker, TileValue x) {
    return tile_permute(maker->kernel, x, (int[]){0, 2, 1});
}

static TileValue rearrangement(Maker *maker) {
    TileValue x = any_value(maker);
    TileShape shape = tile_at(maker->kernel, x)->shape;
    int axis = draw(maker, TILE_RANK);
    switch (draw(maker, 4)) {
    case 0:
        return tile_take(maker->kernel, x, any_value(maker), axis);
    case 1:
        return tile_scan(maker->kernel, OP_ADD, x, axis, draw(maker, 2));
    default:
        return tile_reshape(maker->kernel, transposed(maker, x), shape);
    }
}

static TileValue small_reals(Maker *maker, TileValue x) {
    return tile_cast(maker->kernel, low_bits(maker, x, 3), DTYPE_F32);
}

// x × (xᵀ × y), in a loop that sums it in a variable.
static TileValue product(Maker *maker) {
    TileKernel *kernel = maker->kernel;
    TileValue x = small_reals(maker, any_value(maker));
    TileShape shape = tile_at(kernel, x)->shape;
    TileValue y = small_reals(maker, reduced_to(maker, any_value(maker), shape));
    TileValue sums = tile_variable(kernel, y, shape);
    tile_for(kernel, constant(maker, 0), constant(maker, 2), 1);
    TileValue inner = tile_dot(kernel, transposed(maker, x), tile_broadcast(kernel, y, shape),
                               tile_real(kernel, 1), PRECISION_BF16);
    TileValue addend = tile_read(kernel, sums);
    addend = draw(maker, 2) ? addend : tile_binary(kernel, OP_ADD, addend, addend);
    tile_assign(kernel, sums, tile_dot(kernel, x, inner, addend, PRECISION_EXACT));
    tile_end(kernel);
    return tile_cast(kernel, tile_read(kernel, sums), DTYPE_I32);
}

// The reduction of a variable that a loop has added to, or kept the greatest in.
static TileValue total(Maker *maker) {
    TileKernel *kernel = maker->kernel;
    Op op = draw(maker, 3) > 0 ? OP_ADD : OP_MAXIMUM;
    TileValue start = draw(maker, 2) ? constant(maker, draw(maker, 2)) : any_value(maker);
    TileValue variable = tile_variable(kernel, start, maker->shape);
    tile_for(kernel, constant(maker, 0), constant(maker, 2), 1);
    TileValue term = draw(maker, 2) ? load(maker) : any_value(maker);
    tile_assign(kernel, variable, tile_binary(kernel, op, tile_read(kernel, variable), term));
    tile_end(kernel);
    return tile_reduce(kernel, draw(maker, 4) > 0 ? op : OP_MINIMUM, tile_read(kernel, variable),
                       TILE_LAST_AXIS);
}

static TileValue any_variable(Maker *maker) {
    return maker->variables.items[draw(maker, maker->variables.count)];
}

static TileValue new_value(Maker *maker) {
    switch (draw(maker, 13)) {
    case 0:
    case 1:
    case 2:
        return load(maker);
    case 3:
    case 4:
        return tile_read(maker->kernel, any_variable(maker));
    case 5: {
        TileValue x = any_value(maker);
        return reduced_to(maker, x, draw(maker, 2) ? any_shape(maker) : TILE_SCALAR);
    }
    case 6:
        return rearrangement(maker);
    case 7:
        return draw(maker, 2) ? product(maker) : selection(maker);
    case 8:
        return total(maker);
    default:
        return arithmetic(maker);
    }
}

// --- Statements ---

static void add_statements(Maker *maker, int count);

static void add_variable(Maker *maker) {
    TileValue x = any_value(maker);
    TileShape shape = tile_widest(any_shape(maker), tile_at(maker->kernel, x)->shape);
    array_push(&maker->variables, tile_variable(maker->kernel, x, shape));
}

static void assign(Maker *maker) {
    TileValue variable = any_variable(maker);
    TileValue x = reduced_to(maker, any_value(maker), tile_at(maker->kernel, variable)->shape);
    tile_assign(maker->kernel, variable, x);
}

static void open_while_loop(Maker *maker) {
    TileKernel *kernel = maker->kernel;
    TileValue rounds = tile_variable(kernel, small_scalar(maker, 2), TILE_SCALAR);
    tile_loop(kernel);
    TileValue left = tile_read(kernel, rounds);
    tile_break(kernel, tile_binary(kernel, OP_EQUAL, left, constant(maker, 0)));
    tile_assign(kernel, rounds, tile_shift(kernel, left, -1));
}

static void add_body(Maker *maker, int statements) {
    TileKernel *kernel = maker->kernel;
    Maker outer = *maker;
    int kind = draw(maker, 4);
    if (kind == 0) {
        tile_if(kernel, tile_binary(kernel, OP_LESS, constant(maker, 0), small_scalar(maker, 2)));
    } else if (kind == 1) {
        open_while_loop(maker);
    } else {
        array_push(&maker->values, tile_for(kernel, constant(maker, 1), constant(maker, 6), 2));
    }
    maker->depth++;
    add_statements(maker, statements);
    assign(maker);
    tile_end(kernel);
    maker->depth--;
    maker->values.count = outer.values.count;
    maker->variables.count = outer.variables.count;
}

static void add_statements(Maker *maker, int count) {
    for (; count > 0; count--) {
        int kind = draw(maker, 16);
        if (kind == 0 && maker->depth < DEEPEST_BODY) {
            add_body(maker, count / 2);
            count -= count / 2;
        } else if (kind == 1) {
            add_variable(maker);
        } else if (kind == 2) {
            assign(maker);
        } else if (kind < 6) {
            store(maker);
        } else {
            array_push(&maker->values, new_value(maker));
        }
    }
}

TileKernel random_tile_kernel(uint64_t seed, int statements) {
    static const TileShape SHAPES[] = {
        {{1, 1, 256}}, {{1, 32, 64}}, {{2, 16, 32}},  {{1, 16, 2}},
        {{4, 2, 8}},   {{1, 2, 256}}, {{1, 128, 64}},
    };
    TileKernel kernel = tile_custom_create();
    for (int index = 0; index <= RANDOM_KERNEL_ARRAYS; index++) {
        DType dtype = index < RANDOM_KERNEL_ARRAYS ? DTYPE_I64 : DTYPE_I32;
        tile_parameter(&kernel, (TileParameter){PARAMETER_INTEGER, dtype});
    }
    Maker maker = {&kernel, seed, .shape = SHAPES[seed % COUNT_OF(SHAPES)]};
    array_push(&maker.values, constant(&maker, 3));
    array_push(&maker.values, load(&maker));
    add_variable(&maker);
    add_statements(&maker, statements);
    for (int64_t index = 0; index < maker.variables.count; index++) {
        array_push(&maker.values, tile_read(&kernel, maker.variables.items[index]));
        store(&maker);
    }
    array_free(&maker.values);
    array_free(&maker.variables);
    return kernel;
}
