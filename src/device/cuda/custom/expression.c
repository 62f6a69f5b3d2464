#include "device/cuda/custom/expression.h"

#include <inttypes.h>
#include <math.h>

// In a form, $0, $1 and $2 are the operands, $S is the first one's signed type, $B its bits, and $F
// is "f" if it is an f32.
typedef struct {
    const char *integer;
    const char *real; // NULL if it is the same
} Forms;

static const Forms OP_FORMS[OP_COUNT] = {
    [OP_COPY] = {"$0"},
    [OP_NEGATE] = {"-$0"},
    [OP_ABS] = {"($S)$0 < 0 ? -$0 : $0", "fabs$F($0)"},
    [OP_EXP] = {"quick_exp($0)"},
    [OP_LOG] = {"log$F($0)"},
    [OP_SQRT] = {"quick_sqrt($0)"},
    [OP_RSQRT] = {"quick_rsqrt($0)"},
    [OP_SIN] = {"sin$F($0)"},
    [OP_COS] = {"cos$F($0)"},
    [OP_TANH] = {"tanh$F($0)"},
    [OP_SIGMOID] = {"quick_divide(1.0$F, 1.0$F + quick_exp(-$0))"},
    [OP_ADD] = {"$0 + $1"},
    [OP_SUBTRACT] = {"$0 - $1"},
    [OP_MULTIPLY] = {"$0 * $1"},
    [OP_DIVIDE] = {"quick_divide($0, $1)"},
    [OP_MAXIMUM] = {"($S)$0 < ($S)$1 ? $1 : $0", "fmax$F($0, $1)"},
    [OP_MINIMUM] = {"($S)$1 < ($S)$0 ? $1 : $0", "fmin$F($0, $1)"},
    [OP_EQUAL] = {"$0 == $1"},
    [OP_LESS] = {"($S)$0 < ($S)$1", "$0 < $1"},
    [OP_AND] = {"$0 & $1"},
    [OP_SELECT] = {"$0 ? $1 : $2"},
};

// The functions that are missing here are math.h's.
static const Forms FUNCTION_FORMS[FUNCTION_COUNT] = {
    [FUNCTION_OR] = {"$0 | $1"},
    [FUNCTION_XOR] = {"$0 ^ $1"},
    [FUNCTION_SHIFT_LEFT] = {"$0 << $1 % $B"},
    [FUNCTION_SHIFT_RIGHT] = {"($S)$0 >> $1 % $B"},
    [FUNCTION_SHIFT_RIGHT_UNSIGNED] = {"$0 >> $1 % $B"},
    [FUNCTION_QUOTIENT] = {"$1 + 1 <= 1 ? $0 * $1 : ($S)$0 / ($S)$1"},
    [FUNCTION_REMAINDER] = {"$1 + 1 <= 1 ? 0 : ($S)$0 % ($S)$1"},
    [FUNCTION_QUOTIENT_UNSIGNED] = {"$1 ? $0 / $1 : 0"},
    [FUNCTION_REMAINDER_UNSIGNED] = {"$1 ? $0 % $1 : 0"},
    [FUNCTION_MULTIPLY_HIGH_UNSIGNED] = {"multiply_high($0, $1)"},
    [FUNCTION_LESS_OR_EQUAL] = {"($S)$0 <= ($S)$1", "$0 <= $1"},
    [FUNCTION_BITCAST] = {"decode_f$B($0)", "encode_f$B($0)"},
    [FUNCTION_DIVIDE_EXACTLY] = {"$0 / $1"},
    [FUNCTION_SQRT_EXACTLY] = {"sqrt$F($0)"},
    [FUNCTION_EXP2] = {"quick_exp2($0)"},
};

static const char *fill(Writer *writer, Forms forms, DType dtype, const char *const *operands) {
    const char *form = dtype_is_float(dtype) && forms.real ? forms.real : forms.integer;
    Buffer text = {0};
    for (; *form != '\0'; form++) {
        if (*form != '$') {
            buffer_append_byte(&text, *form);
        } else if (*++form == 'S') {
            buffer_append_string(&text, dtype_name(dtype));
        } else if (*form == 'B') {
            buffer_format(&text, "%d", 8 * (int)dtype_size(dtype));
        } else if (*form == 'F') {
            buffer_append_string(&text, dtype == DTYPE_F32 ? "f" : "");
        } else {
            buffer_append_string(&text, operands[*form - '0']);
        }
    }
    const char *filled = arena_copy(&writer->words, text.bytes, text.size);
    buffer_free(&text);
    return filled;
}

static const char *literal(Writer *writer, const TileInstruction *constant) {
    if (constant->dtype == DTYPE_BOOL) {
        return constant->integer ? "true" : "false";
    }
    if (!dtype_is_float(constant->dtype)) {
        return constant->dtype == DTYPE_I32 ? WORDS(writer, "%uu", (uint32_t)constant->integer)
                                            : WORDS(writer, "%" PRIu64 "ull", constant->integer);
    }
    if (isfinite(constant->real)) {
        return arena_format(&writer->words, constant->dtype == DTYPE_F32 ? "(%.8ef)" : "(%.16e)",
                            constant->real);
    }
    uint64_t bits = 0;
    dtype_store(constant->dtype, &bits, 0, constant->real);
    return WORDS(writer, "decode_%s(%#" PRIx64 ")", dtype_name(constant->dtype), bits);
}

static const char *cast_text(Writer *writer, DType from, DType to, const char *x) {
    if (to == DTYPE_BOOL) {
        return WORDS(writer, "%s != 0", x);
    }
    if (dtype_is_float(from) && !dtype_is_float(to)) {
        return WORDS(writer, "truncate_to_%s(%s)", dtype_name(to), x);
    }
    return WORDS(writer, "(%s)(%s)%s", dtype_name(to), dtype_name(from), x);
}

static const char *function_text(Writer *writer, TileFunction function, DType dtype,
                                 const char *const *operands) {
    if (FUNCTION_FORMS[function].integer != NULL) {
        return fill(writer, FUNCTION_FORMS[function], dtype, operands);
    }
    const char *form = WORDS(writer, "%s$F($0%s%s)", tile_function_name(function),
                             operands[1] ? ", $1" : "", operands[2] ? ", $2" : "");
    return fill(writer, (Forms){form}, dtype, operands);
}

const char *expression_of(Writer *writer, const TileInstruction *instruction,
                          const char *const *operands) {
    DType first = tile_at(writer->kernel, instruction->operands[0])->dtype;
    switch (instruction->code) {
    case TILE_CONSTANT:
        return literal(writer, instruction);
    case TILE_ARGUMENT:
        return WORDS(writer, "p%d", instruction->parameter);
    case TILE_PROGRAM_ID:
        return "blockIdx.x";
    case TILE_ROUND: {
        const char *format = dtype_name((DType)instruction->integer);
        return WORDS(writer, "decode_%s(encode_%s(%s))", format, format, operands[0]);
    }
    case TILE_ENCODE:
    case TILE_DECODE:
        return WORDS(writer, "%s_%s(%s)", instruction->code == TILE_ENCODE ? "encode" : "decode",
                     dtype_name((DType)instruction->integer), operands[0]);
    case TILE_FUNCTION:
        return function_text(writer, instruction->function, first, operands);
    case TILE_HINT:
        return operands[0];
    default:
        return instruction->op == OP_CAST
                   ? cast_text(writer, first, instruction->dtype, operands[0])
                   : fill(writer, OP_FORMS[instruction->op], first, operands);
    }
}

const char *write_combination(Writer *writer, Op op, DType dtype, const char *a, const char *b) {
    const char *operands[] = {a, b};
    return write_variable(writer, held_type(dtype), "%s",
                          fill(writer, OP_FORMS[op], dtype, operands));
}

// --- Vectors ---

static const char **vector_element(const Block *block, Vector vector, int index) {
    return block_at(block, vector.first | place_along(vector.axis, index));
}

static const char *encode_word(Writer *writer, const Block *block, Vector vector, int word) {
    const char *format = dtype_name(vector.format);
    int size = (int)dtype_size(vector.format);
    int first = 4 * word / size;
    const char *element = *vector_element(block, vector, first);
    if (size == 8) {
        return WORDS(writer, "(u32)(encode_%s(%s) >> %d)", format, element, word % 2 * 32);
    }
    if (size == 2 && vector.width > 1 && dtype_is_float(vector.format)) {
        return WORDS(writer, "encode_pair_%s(%s, %s)", format, element,
                     *vector_element(block, vector, first + 1));
    }
    const char *text = WORDS(writer, "(u32)encode_%s(%s)", format, element);
    for (int part = 1; part < 4 / size && part < vector.width; part++) {
        text = WORDS(writer, "%s | (u32)encode_%s(%s) << %d", text, format,
                     *vector_element(block, vector, first + part), 8 * size * part);
    }
    return text;
}

const char *vector_encode(Writer *writer, const Block *block, Vector vector) {
    const Encoding *known = block->encoding;
    if (known->words != NULL && known->like.format == vector.format &&
        known->like.axis == vector.axis && known->like.width == vector.width) {
        return known->words[place_number(vector.first, block_own_bits(block))];
    }
    const char *words = encode_word(writer, block, vector, 0);
    for (int word = 1; 4 * word < vector_bytes(vector); word++) {
        words = WORDS(writer, "%s, %s", words, encode_word(writer, block, vector, word));
    }
    return WORDS(writer, "Words{%s}", words);
}

static const char *word_of(Writer *writer, const char *words, int word) {
    return WORDS(writer, "%s.%.1s", words, &"xyzw"[word]);
}

// The names are expressions, which cost nothing if the vector is only passed on.
void vector_decode(Writer *writer, const Block *block, Vector vector, const char *words) {
    Encoding *encoding = block->encoding;
    if (encoding->words == NULL) {
        int64_t count = count_places(block_own_bits(block));
        encoding->like = vector;
        encoding->words = ARENA_ARRAY(&writer->words, const char *, count);
    }
    encoding->words[place_number(vector.first, block_own_bits(block))] = words;
    int size = (int)dtype_size(vector.format);
    for (int index = 0; index < vector.width; index++) {
        const char *bits = word_of(writer, words, index * size / 4);
        if (size == 8) {
            bits = WORDS(writer, "(u64)%s << 32 | %s", word_of(writer, words, 2 * index + 1), bits);
        } else if (index * size % 4 != 0) {
            bits = WORDS(writer, "%s >> %d", bits, index * size % 4 * 8);
        }
        *vector_element(block, vector, index) =
            WORDS(writer, "decode_%s(%s)", dtype_name(vector.format), bits);
    }
}
