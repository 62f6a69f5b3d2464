// Random numbers. Philox 4x32 (Salmon et al., 2011), keyed, counted and scaled as in Triton, so
// that a seed gives the same bits.

#include <math.h>

#include "triton/language/builtin.h"

enum {
    DEFAULT_ROUNDS = 10,
    MOST_ROUNDS = 64,
};

// The variants.
enum {
    ALL_FOUR = 1,
    UNIFORM = 2,
    NORMAL = 4,
};

static const uint32_t MULTIPLIERS[2] = {0xD2511F53, 0xCD9E8D57};
static const uint32_t KEY_STEPS[2] = {0x9E3779B9, 0xBB67AE85};

static Object times(Lowering *self, Object x, Object factor) {
    return tl_binary(self, AST_MULTIPLY, x, factor);
}

// The low and the high 32 bits.
static void split_words(Lowering *self, Object x, Object words[2]) {
    words[0] = tl_cast(self, x, (Type){TRITON_U32});
    words[1] = tl_constant(self, tl_integer(0), TRITON_U32);
    if (tl_info(x.type)->bits > 32) {
        words[1] =
            tl_cast(self, tl_binary(self, AST_SHIFT_RIGHT, x, tl_integer(32)), words[0].type);
    }
}

static void run_round(Lowering *self, Object counter[4], Object key[2]) {
    Object next[4];
    for (int half = 0; half < 2; half++) {
        Object word = counter[2 - 2 * half];
        Object factor = tl_constant(self, tl_integer(MULTIPLIERS[1 - half]), TRITON_U32);
        Object high = tl_like(word, tile_function(self->tile, FUNCTION_MULTIPLY_HIGH_UNSIGNED,
                                                  word.tile, factor.tile, 0));
        high = tl_binary(self, AST_BIT_XOR, high, counter[2 * half + 1]);
        next[2 * half] = tl_binary(self, AST_BIT_XOR, high, key[half]);
        next[2 * half + 1] = times(self, word, factor);
        key[half] = tl_binary(self, AST_ADD, key[half], tl_integer(KEY_STEPS[half]));
    }
    memcpy(counter, next, sizeof next);
}

static Object integers_argument(Lowering *self, const Call *call, int index) {
    Object x = tl_tensor_argument(self, call, index);
    if (!tl_is_integral(x.type)) {
        tl_refuse_argument(self, call, index, "of integers");
    }
    return x;
}

// The seed is the call's first argument.
static void encrypt(Lowering *self, const Call *call, int rounds_index, Object counter[4]) {
    Integer rounds = tl_has_argument(call, rounds_index)
                         ? tl_integer_argument(self, call, rounds_index)
                         : DEFAULT_ROUNDS;
    if (rounds > MOST_ROUNDS) {
        tl_refuse_argument(self, call, rounds_index, tl_format(self, "at most %d", MOST_ROUNDS));
    }
    Object key[2];
    split_words(self, tl_cast(self, integers_argument(self, call, 0), (Type){TRITON_U64}), key);
    for (Integer round = 0; round < rounds; round++) {
        run_round(self, counter, key);
    }
}

// In [0, 1): the factor is the largest that keeps 31 bits below 1 after rounding.
static Object uniform_of(Lowering *self, Object bits) {
    bits = tl_bitcast(self, bits, (Type){TRITON_I32});
    Object sign = tl_binary(self, AST_SHIFT_RIGHT, bits, tl_integer(31));
    return times(self, tl_binary(self, AST_BIT_XOR, bits, sign), tl_real(0x1.fffffep-32));
}

// The transform of Box and Muller.
static void make_normal(Lowering *self, Object pair[2]) {
    Object positive = tl_extremum(self, OP_MAXIMUM, pair[0], tl_real(1e-7));
    Object radius =
        tl_apply(self, "sqrt", times(self, tl_apply(self, "log", positive), tl_real(-2)));
    Object angle = times(self, pair[1], tl_real(2 * M_PI));
    pair[0] = times(self, radius, tl_apply(self, "cos", angle));
    pair[1] = times(self, radius, tl_apply(self, "sin", angle));
}

static Object draw(Lowering *self, const Call *call) {
    int32_t variant = call->builtin->variant;
    Object offset = integers_argument(self, call, 1);
    Object zeros =
        tl_broadcast_to(self, tl_constant(self, tl_integer(0), TRITON_U32), offset.shape);
    Object words[4] = {zeros, zeros, zeros, zeros};
    split_words(self, offset, words);
    encrypt(self, call, 2, words);
    for (int word = 0; word < 4 && (variant & (UNIFORM | NORMAL)); word++) {
        words[word] = uniform_of(self, words[word]);
    }
    for (int word = 0; word < 4 && (variant & NORMAL); word += 2) {
        make_normal(self, &words[word]);
    }
    return variant & ALL_FOUR ? tl_collect(self, OBJECT_TUPLE, words, 4) : words[0];
}

static Object word_argument(Lowering *self, const Call *call, int index) {
    Object word = integers_argument(self, call, index);
    if (tl_info(word.type)->bits != 32) {
        tl_refuse_argument(self, call, index, "of 32 bits");
    }
    return tl_cast(self, word, (Type){TRITON_U32});
}

static Object philox(Lowering *self, const Call *call) {
    Object words[4];
    for (int word = 0; word < 4; word++) {
        words[word] = word_argument(self, call, 1 + word);
    }
    encrypt(self, call, 5, words);
    return tl_collect(self, OBJECT_TUPLE, words, 4);
}

static Object to_uniform(Lowering *self, const Call *call) {
    return uniform_of(self, word_argument(self, call, 0));
}

static Object to_normal(Lowering *self, const Call *call) {
    Object pair[] = {tl_tensor_argument(self, call, 0), tl_tensor_argument(self, call, 1)};
    make_normal(self, pair);
    return tl_collect(self, OBJECT_TUPLE, pair, 2);
}

const Builtin TL_RANDOM[] = {
    {"tl.randint", "seed offset n_rounds?", draw},
    {"tl.randint4x", "seed offset n_rounds?", draw, ALL_FOUR},
    {"tl.rand", "seed offset n_rounds?", draw, UNIFORM},
    {"tl.rand4x", "seed offsets n_rounds?", draw, UNIFORM | ALL_FOUR},
    {"tl.randn", "seed offset n_rounds?", draw, NORMAL},
    {"tl.randn4x", "seed offset n_rounds?", draw, NORMAL | ALL_FOUR},
    {"tl.philox", "seed c0 c1 c2 c3 n_rounds?", philox},
    {"tl.uint_to_uniform_float", "x", to_uniform},
    {"tl.pair_uniform_to_normal", "u1 u2", to_normal},
    {0},
};
