// Values in words.

#include <inttypes.h>

#include "base/decimal.h"
#include "triton/evaluate/lowering.h"
#include "triton/language/builtin.h"

const char *tl_shape_text(Lowering *self, BlockShape shape) {
    const char *text = "";
    for (int axis = 0; axis < shape.rank; axis++) {
        text = tl_format(self, "%s%s%d", text, axis > 0 ? ", " : "", tl_extent(shape, axis));
    }
    return tl_format(self, "[%s]", text);
}

static const char *type_text(Lowering *self, Type type, BlockShape shape) {
    const TritonTypeInfo *info = triton_type_info(type.scalar);
    const char *text = info->mantissa_bits > 0 ? info->signature_name : info->language_name;
    for (int level = 0; level < type.indirection; level++) {
        text = tl_format(self, "pointer<%s>", text);
    }
    return shape.rank > 0 ? tl_format(self, "%s%s", text, tl_shape_text(self, shape)) : text;
}

static const char *integer_text(Lowering *self, Integer integer) {
    const int64_t QUINTILLION = 1000000000000000000;
    int64_t high = (int64_t)(integer / QUINTILLION);
    int64_t low = (int64_t)(integer % QUINTILLION);
    return high != 0 ? tl_format(self, "%" PRId64 "%018" PRId64, high, imaxabs(low))
                     : tl_format(self, "%" PRId64, low);
}

static const char *real_text(Lowering *self, double real) {
    const char *text = arena_format(self->arena, "%.15g", real);
    if (decimal_read(text, NULL) != real) {
        text = arena_format(self->arena, "%.17g", real);
    }
    return tl_format(self, "%s%s", text, strpbrk(text, ".en") != NULL ? "" : ".0");
}

static const char *items_text(Lowering *self, Object value) {
    bool is_dict = value.kind == OBJECT_DICT;
    const char *text = "";
    for (int32_t index = 0; index < value.count; index++) {
        tl_spend(self, 1);
        const char *separator = is_dict && index % 2 == 1 ? ": " : ", ";
        text = tl_format(self, "%s%s%s", text, index > 0 ? separator : "",
                         tl_text(self, value.items[index]));
    }
    return tl_format(self, is_dict ? "{%s}" : "(%s)", text);
}

const char *tl_text(Lowering *self, Object value) {
    switch (value.kind) {
    case OBJECT_NONE:
        return "None";
    case OBJECT_BOOL:
        return value.integer ? "True" : "False";
    case OBJECT_INTEGER:
        return integer_text(self, value.integer);
    case OBJECT_REAL:
        return real_text(self, value.real);
    case OBJECT_STRING:
    case OBJECT_IMPORTED:
    case OBJECT_UNBOUND:
        return value.text;
    case OBJECT_FUNCTION:
        return triton_function_name(value.function);
    case OBJECT_LAMBDA:
        return "lambda";
    case OBJECT_BUILTIN:
        return value.builtin->name;
    case OBJECT_TUPLE:
    case OBJECT_DICT:
    case OBJECT_SLICE:
    case OBJECT_RANGE:
        return items_text(self, value);
    case OBJECT_CALL:
        return value.items[0].text;
    default:
        return type_text(self, value.type, value.shape);
    }
}

const char *tl_describe(Lowering *self, Object value) {
    static const char *const WORDS[] = {
        [OBJECT_NONE] = "",
        [OBJECT_BOOL] = "the constant ",
        [OBJECT_INTEGER] = "the constant ",
        [OBJECT_REAL] = "the constant ",
        [OBJECT_TYPE] = "the type ",
        [OBJECT_IMPORTED] = "the import ",
        [OBJECT_FUNCTION] = "the function ",
        [OBJECT_LAMBDA] = "a ",
        [OBJECT_BUILTIN] = "the function ",
        [OBJECT_TENSOR] = "a tensor of ",
        [OBJECT_VARIABLE] = "a tensor of ",
        [OBJECT_UNBOUND] = "a name that ",
        [OBJECT_SLICE] = "the slice ",
        [OBJECT_RANGE] = "the range ",
        [OBJECT_CALL] = "a call of ",
        [OBJECT_BLOCK_POINTER] = "a block pointer to ",
        [OBJECT_DESCRIPTOR] = "a descriptor of ",
    };
    switch (value.kind) {
    case OBJECT_STRING:
        return tl_format(self, "the string \"%s\"", value.text);
    case OBJECT_TUPLE:
        return tl_format(self, "a tuple of %d", value.count);
    case OBJECT_DICT:
        return "a dict";
    default:
        return tl_format(self, "%s%s", WORDS[value.kind], tl_text(self, value));
    }
}
