// Python's own functions, of constants.

#include <math.h>

#include "base/decimal.h"
#include "base/memory.h"
#include "triton/language/builtin.h"

static Object identity(Lowering *self, const Call *call) {
    (void)self;
    return call->arguments[0];
}

static Object number_argument(Lowering *self, const Call *call) {
    Object x = call->arguments[0];
    if (x.kind == OBJECT_STRING && strpbrk(x.text, "xX(") == NULL) {
        char *end;
        double real = decimal_read(x.text, &end);
        tl_spend(self, (end - x.text) / 16);
        x = end != x.text && *end == '\0' ? tl_real(real) : x;
    }
    if (!tl_is_number(x)) {
        tl_refuse_argument(self, call, 0, "a constant number");
    }
    return x;
}

static Object to_float(Lowering *self, const Call *call) {
    return tl_real(tl_as_real(number_argument(self, call)));
}

static Object to_int(Lowering *self, const Call *call) {
    return tl_truncate(self, number_argument(self, call));
}

static Object to_nearest(Lowering *self, const Call *call) {
    Object x = number_argument(self, call);
    return tl_truncate(self, x.kind == OBJECT_REAL ? tl_real(rint(x.real)) : x);
}

static Object to_bool(Lowering *self, const Call *call) {
    return tl_bool(tl_is_true(self, call->arguments[0]));
}

static Object to_string(Lowering *self, const Call *call) {
    return tl_string(tl_text(self, call->arguments[0]));
}

static Object to_tuple(Lowering *self, const Call *call) {
    return tl_has_argument(call, 0) ? tl_iterate(self, call->arguments[0])
                                    : tl_collect(self, OBJECT_TUPLE, NULL, 0);
}

static Object length(Lowering *self, const Call *call) {
    return tl_integer(tl_iterate(self, call->arguments[0]).count);
}

static Object sum(Lowering *self, const Call *call) {
    Object items = tl_iterate(self, call->arguments[0]);
    Object total = tl_has_argument(call, 1) ? call->arguments[1] : tl_integer(0);
    for (int32_t index = 0; index < items.count; index++) {
        tl_spend(self, 1);
        total = tl_binary(self, AST_ADD, total, items.items[index]);
    }
    return total;
}

// The variant is the truth that it looks for.
static Object any_or_all(Lowering *self, const Call *call) {
    Object items = tl_iterate(self, call->arguments[0]);
    bool wanted = call->builtin->variant;
    tl_spend(self, items.count);
    for (int32_t index = 0; index < items.count; index++) {
        if (tl_is_true(self, items.items[index]) == wanted) {
            return tl_bool(wanted);
        }
    }
    return tl_bool(!wanted);
}

static Object transposed(Lowering *self, const Object *iterables, int32_t count) {
    ObjectList columns = {0};
    int32_t shortest = count > 0 ? TL_MAX_ITEMS : 0;
    for (int32_t index = 0; index < count; index++) {
        Object column = tl_iterate(self, iterables[index]);
        shortest = column.count < shortest ? column.count : shortest;
        tl_append(self, &columns, column);
    }
    ObjectList rows = {0};
    for (int32_t place = 0; place < shortest; place++) {
        ObjectList row = {0};
        for (int32_t index = 0; index < count; index++) {
            tl_append(self, &row, columns.items[index].items[place]);
        }
        tl_append(self, &rows, tl_collect(self, OBJECT_TUPLE, row.items, row.count));
    }
    return tl_collect(self, OBJECT_TUPLE, rows.items, rows.count);
}

static Object zip(Lowering *self, const Call *call) {
    return transposed(self, call->arguments[0].items, call->arguments[0].count);
}

// The last iterable changes fastest.
static Object product(Lowering *self, const Call *call) {
    ObjectList rows = {0};
    tl_append(self, &rows, tl_collect(self, OBJECT_TUPLE, NULL, 0));
    for (int32_t index = 0; index < call->arguments[0].count; index++) {
        Object column = tl_iterate(self, call->arguments[0].items[index]);
        ObjectList longer = {0};
        for (int64_t place = 0; place < (int64_t)rows.count * column.count; place++) {
            Object start = rows.items[place / column.count];
            ObjectList row = {0};
            for (int32_t item = 0; item < start.count; item++) {
                tl_append(self, &row, start.items[item]);
            }
            tl_append(self, &row, column.items[place % column.count]);
            tl_append(self, &longer, tl_collect(self, OBJECT_TUPLE, row.items, row.count));
        }
        rows = longer;
    }
    return tl_collect(self, OBJECT_TUPLE, rows.items, rows.count);
}

static Object enumerate(Lowering *self, const Call *call) {
    Object items = tl_iterate(self, call->arguments[0]);
    Object bounds[] = {tl_integer(0), tl_integer(items.count), tl_integer(1), tl_bool(true)};
    Object columns[] = {tl_collect(self, OBJECT_RANGE, bounds, 4), items};
    return transposed(self, columns, 2);
}

static Object get(Lowering *self, const Call *call) {
    const Object *found = tl_look_up(self, call->arguments[0], call->arguments[1]);
    return found != NULL ? *found : call->arguments[2];
}

static Object bit_length(Lowering *self, const Call *call) {
    Integer integer = tl_integer_argument(self, call, 0);
    int bits = 0;
    for (; integer != 0; integer /= 2) {
        bits++;
    }
    return tl_integer(bits);
}

// --- isinstance() ---

static bool is_instance_of(Lowering *self, Object value, Object class) {
    static const struct {
        const char *name;
        ObjectKind first;
        ObjectKind last;
    } CLASSES[] = {
        {"bool", OBJECT_BOOL, OBJECT_BOOL},
        {"int", OBJECT_BOOL, OBJECT_INTEGER},
        {"float", OBJECT_REAL, OBJECT_REAL},
        {"str", OBJECT_STRING, OBJECT_STRING},
        {"tuple", OBJECT_TUPLE, OBJECT_TUPLE},
        {"list", OBJECT_TUPLE, OBJECT_TUPLE},
        {"dtype", OBJECT_TYPE, OBJECT_TYPE},
        {"constexpr", OBJECT_NONE, OBJECT_STRING},
        {"tensor", OBJECT_TENSOR, OBJECT_TENSOR},
        {"tensor_descriptor", OBJECT_DESCRIPTOR, OBJECT_DESCRIPTOR},
    };
    bool is_named = class.kind == OBJECT_BUILTIN || class.kind == OBJECT_IMPORTED;
    const char *name = is_named ? tl_text(self, class) : "";
    name = strrchr(name, '.') != NULL ? strrchr(name, '.') + 1 : name;
    for (int index = 0; index < COUNT_OF(CLASSES); index++) {
        if (strcmp(name, CLASSES[index].name) == 0) {
            return value.kind >= CLASSES[index].first && value.kind <= CLASSES[index].last;
        }
    }
    tl_refuse(self, "isinstance does not know %s as a class", tl_describe(self, class));
}

static Object is_instance(Lowering *self, const Call *call) {
    Object classes = tl_tuple_argument(self, call, 1);
    bool is_any = false;
    tl_spend(self, classes.count);
    for (int32_t index = 0; index < classes.count; index++) {
        is_any |= is_instance_of(self, call->arguments[0], classes.items[index]);
    }
    return tl_bool(is_any);
}

static Object get_attribute(Lowering *self, const Call *call) {
    if (call->arguments[1].kind != OBJECT_STRING) {
        tl_refuse_argument(self, call, 1, "a string");
    }
    return tl_attribute(self, call->arguments[0], call->arguments[1].text);
}

static Object unsupported(Lowering *self, const Call *call) {
    tl_refuse(self, "%s is not supported", call->builtin->name);
}

const Builtin TL_PYTHON[] = {
    {"tl.constexpr", "value", identity},
    {"tl.tuple", "args?", to_tuple},
    {"float", "x", to_float},
    {"int", "x", to_int},
    {"round", "number", to_nearest},
    {"bool", "x", to_bool},
    {"str", "object", to_string},
    {"tuple", "iterable?", to_tuple},
    {"list", "iterable?", to_tuple},
    {"len", "object", length},
    {"sum", "iterable start?", sum},
    {"any", "iterable", any_or_all, true},
    {"all", "iterable", any_or_all, false},
    {"zip", "*iterables", zip},
    {"itertools.product", "*iterables", product},
    {"enumerate", "iterable", enumerate},
    {"isinstance", "object classes", is_instance},
    {"getattr", "object name", get_attribute},
    {"dict.get", "self key default?", get, .is_method = true},
    {"int.bit_length", "self", bit_length, .is_method = true},
    {"print", "*values", unsupported},
    {"hasattr", "*values", unsupported},
    {0},
};
