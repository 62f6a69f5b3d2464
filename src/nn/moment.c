#include "nn/moment.h"

#include <float.h>
#include <math.h>

#include "base/hash.h"
#include "base/integer.h"
#include "base/random.h"

// An int8 code stands for scale × (level / most)^power, so that levels are densest near zero.
typedef struct {
    const char *role;
    const char *scales_role;
    bool is_signed;
    int squarings; // the power is 2^squarings
    int least;
    int most;
    int offset; // level - code
} Code;

// The second moment's levels start well above zero. Lower ones would be so far apart that rounding
// could drop it to a fraction of its value, and a step would grow by as much.
static const Code CODES[MOMENT_KINDS] = {
    [MOMENT_FIRST] = {ROLE_FIRST_MOMENT, ROLE_FIRST_SCALES, true, 2, 0, 127, 0},
    [MOMENT_SECOND] = {ROLE_SECOND_MOMENT, ROLE_SECOND_SCALES, false, 3, 17, 272, 145},
};

// --- Noise ---

// A step's key and a parameter's are added, and must not overflow. A table holds the latter.
#define STEP_KEYS (1 << 30)
#define PARAMETER_KEYS (1 << FLT_MANT_DIG)

RoundingKeys moment_rounding_keys(uint64_t seed, int64_t step) {
    uint64_t key = random_bits(hash_string(ROUNDING_INPUT, seed), (uint64_t)step);
    RoundingKeys keys;
    for (int kind = 0; kind < MOMENT_KINDS; kind++) {
        keys.by_kind[kind] = (int32_t)random_below(key, (uint64_t)kind, STEP_KEYS);
    }
    return keys;
}

// A stack of experts can have more elements than an i32 counts, so each row gets a key of its own.
static Value draw_by_rows(Graph *graph, Value keys) {
    Shape shape = graph_shape(graph, keys);
    Shape row = shape_resized(shape, 0, 1);
    Shape column = shape;
    for (int axis = 1; axis < shape.rank; axis++) {
        column = shape_resized(column, axis, 1);
    }
    Value elements = graph_reshape(graph, graph_iota(graph, shape_count(row)), row);
    Value rows = graph_reshape(graph, graph_iota(graph, shape_count(column)), column);
    return graph_binary(graph, OP_NOISE, graph_broadcast(graph, elements, shape),
                        graph_add(graph, keys, rows));
}

// A draw from [0, 1) for each element. Both keys are data, so identical layers share their kernel.
static Value draw_noise(Graph *graph, Value parameter, MomentKind kind) {
    Shape shape = graph_shape(graph, parameter);
    const char *name = graph_binding_read_by(graph, parameter)->weights[0].name;
    float name_key = (float)(hash_string(name, 0) % PARAMETER_KEYS);
    Value parameter_key = graph_cast(graph, graph_table(graph, &name_key, SHAPE(1)), DTYPE_I32);
    Value step_keys = graph_input(graph, ROUNDING_INPUT, DTYPE_I32, SHAPE(MOMENT_KINDS));
    // Added before broadcasting, the two would get a kernel of their own.
    Value step_key = graph_broadcast(graph, graph_slice(graph, step_keys, 0, kind, 1), shape);
    if (shape_count(shape) > INT32_MAX) {
        return draw_by_rows(graph, graph_add(graph, step_key, parameter_key));
    }
    Value elements = graph_reshape(graph, graph_iota(graph, shape_count(shape)), shape);
    return graph_binary(graph, OP_NOISE, elements, graph_add(graph, step_key, parameter_key));
}

// --- bf16 ---

// Adds up to half a step either way, and rounds to nearest. A bf16 number stays as it is.
static Value round_to_bf16(Graph *graph, Value x, Value noise) {
    Value bits = graph_cast(graph, graph_scale(graph, noise, 1 << 16), DTYPE_I32);
    Value low = graph_cast(graph, graph_shift(graph, bits, INT16_MIN), DTYPE_I16);
    Value high = graph_unary(graph, OP_HIGH_HALF, x);
    Value nearest = graph_cast(graph, high, DTYPE_F32);
    Value dither = graph_subtract(graph, graph_binary(graph, OP_JOIN_HALVES, high, low), nearest);
    // Below zero's bits lie a NaN's.
    Value is_zero = graph_binary(graph, OP_EQUAL, nearest, graph_constant_like(graph, x, 0));
    return graph_unary(graph, OP_HIGH_HALF,
                       graph_select(graph, is_zero, x, graph_add(graph, x, dither)));
}

// --- int8 ---

static Value magnitude_of(Graph *graph, const Code *code, Value x) {
    return code->is_signed ? graph_binary(graph, OP_MAXIMUM, x, graph_unary(graph, OP_NEGATE, x))
                           : x;
}

static Value with_sign_of(Graph *graph, const Code *code, Value magnitude, Value x) {
    if (!code->is_signed) {
        return magnitude;
    }
    Value is_negative = graph_is_below(graph, x, 0);
    return graph_select(graph, is_negative, graph_unary(graph, OP_NEGATE, magnitude), magnitude);
}

static Value power_of(Graph *graph, const Code *code, Value level) {
    for (int count = 0; count < code->squarings; count++) {
        level = graph_multiply(graph, level, level);
    }
    return level;
}

static double largest_power(const Code *code) {
    return pow(code->most, 1 << code->squarings);
}

// Gives each element of `like` its block's value.
static Value spread(Graph *graph, Value by_block, Value like) {
    Shape shape = graph_shape(graph, like);
    int64_t blocks = shape_count(shape) / MOMENT_BLOCK;
    Value column = graph_reshape(graph, by_block, SHAPE(blocks, 1));
    return graph_reshape(graph, graph_broadcast(graph, column, SHAPE(blocks, MOMENT_BLOCK)), shape);
}

static Value largest_by_block(Graph *graph, Value x) {
    int64_t blocks = shape_count(graph_shape(graph, x)) / MOMENT_BLOCK;
    return graph_reduce(graph, OP_MAX, graph_reshape(graph, x, SHAPE(blocks, MOMENT_BLOCK)), 1);
}

static Value decode(Graph *graph, const Code *code, Value codes, Value scales) {
    Value level = graph_shift(graph, graph_cast(graph, codes, DTYPE_F32), code->offset);
    Value power = with_sign_of(graph, code, power_of(graph, code, level), level);
    Value fraction = graph_scale(graph, power, 1 / largest_power(code));
    return graph_multiply(graph, fraction, spread(graph, scales, codes));
}

// The level whose power is next below `power`, but for the top one.
static Value level_below(Graph *graph, const Code *code, Value power) {
    Value root = code->squarings % 2 != 0 ? graph_unary(graph, OP_SQRT, power) : power;
    // The root need not be exact, and on a GPU an inverse one is a single instruction.
    for (int pair = 0; pair < code->squarings / 2; pair++) {
        root = graph_unary(graph, OP_RSQRT, graph_unary(graph, OP_RSQRT, root));
    }
    root = graph_at_least(graph, root, code->least);
    root = graph_at_most(graph, root, code->most - 1);
    return graph_cast(graph, graph_cast(graph, root, DTYPE_I32), DTYPE_F32);
}

// The odds go by the distance between the values. Going by the levels would favour the larger one.
static Value round_to_level(Graph *graph, const Code *code, Value power, Value noise) {
    Value lower = level_below(graph, code, power);
    Value upper = graph_shift(graph, lower, 1);
    Value gap = graph_subtract(graph, power_of(graph, code, upper), power_of(graph, code, lower));
    Value excess = graph_subtract(graph, power, power_of(graph, code, lower));
    Value goes_up = graph_binary(graph, OP_LESS, graph_multiply(graph, noise, gap), excess);
    return graph_select(graph, goes_up, upper, lower);
}

static Value encode(Graph *graph, const Code *code, Value x, Value scales, Value noise) {
    Value divisor = graph_at_least(graph, scales, FLT_MIN);
    Value inverse = graph_divide(graph, graph_constant_like(graph, x, 1), divisor);
    Value fraction = graph_multiply(graph, magnitude_of(graph, code, x), spread(graph, inverse, x));
    Value power = graph_scale(graph, fraction, largest_power(code));
    Value level = with_sign_of(graph, code, round_to_level(graph, code, power, noise), x);
    return graph_cast(graph, graph_shift(graph, level, -code->offset), DTYPE_I8);
}

// --- Moments ---

static DType stored_dtype(const Binding *parameter, DType wanted) {
    for (int32_t index = 0; index < parameter->weight_count; index++) {
        Shape shape = parameter->weights[index].shape;
        if (shape.rank < 2 || (wanted == DTYPE_I8 && shape_count(shape) % MOMENT_BLOCK != 0)) {
            return DTYPE_F32;
        }
    }
    return wanted;
}

static Value average(Graph *graph, const Update *update, Value old, Value sample, double decay) {
    Value moved =
        graph_add(graph, graph_scale(graph, old, decay), graph_scale(graph, sample, 1 - decay));
    return graph_select(graph, update->is_finite, moved, old);
}

// Whether a rank's blocks are blocks of the whole weights, as checkpoints hold them.
static bool has_whole_blocks(const Graph *graph, const Binding *parameter) {
    Placement placement = parameter->placement;
    bool is_whole = shape_count(parameter->shape) % MOMENT_BLOCK == 0;
    for (int32_t index = 0; placement.is_split && index < parameter->weight_count; index++) {
        const Weight *weight = &parameter->weights[index];
        int64_t runs = mesh_size(&graph->mesh, MESH_TENSOR) * max64(weight->sections, 1);
        int64_t elements = shape_product(weight->shape, placement.split_axis, weight->shape.rank);
        is_whole &= elements / runs % MOMENT_BLOCK == 0;
    }
    return is_whole;
}

static Value advance_codes(Graph *graph, const Update *update, Value parameter, Moment moment,
                           Value sample) {
    const Code *code = &CODES[moment.kind];
    Shape by_block = SHAPE(shape_count(graph_shape(graph, parameter)) / MOMENT_BLOCK, 1);
    Value codes = graph_companion(graph, parameter, code->role, DTYPE_I8);
    Value scales =
        graph_encoded_companion(graph, parameter, code->scales_role, DTYPE_F32, by_block);

    Value moved = average(graph, update, decode(graph, code, codes, scales), sample, moment.decay);
    Value new_scales = largest_by_block(graph, magnitude_of(graph, code, moved));
    Value noise = draw_noise(graph, parameter, moment.kind);
    Value new_codes = encode(graph, code, moved, new_scales, noise);
    // Encoding what was decoded need not give the same bits.
    graph_update(graph, codes, graph_select(graph, update->is_finite, new_codes, codes));
    graph_update(graph, scales, graph_select(graph, update->is_finite, new_scales, scales));
    return moved;
}

Value moment_advance(Graph *graph, const Update *update, Value parameter, Moment moment,
                     Value sample) {
    const Binding *binding = graph_binding_read_by(graph, parameter);
    DType dtype = stored_dtype(binding, moment.dtype);
    if (dtype == DTYPE_I8 && !has_whole_blocks(graph, binding)) {
        return graph_refuse(graph,
                            "this layout cuts the blocks of %d elements that optimizer_state=int8 "
                            "has in %s; use bf16, or fewer ranks for tp or fsdp",
                            MOMENT_BLOCK, binding->weights[0].name);
    }
    if (dtype == DTYPE_I8) {
        return advance_codes(graph, update, parameter, moment, sample);
    }
    Value state = graph_companion(graph, parameter, CODES[moment.kind].role, dtype);
    Value moved = average(graph, update, graph_cast(graph, state, DTYPE_F32), sample, moment.decay);
    Value stored = dtype == DTYPE_BF16
                       ? round_to_bf16(graph, moved, draw_noise(graph, parameter, moment.kind))
                       : moved;
    graph_update(graph, state, stored);
    return moved;
}
