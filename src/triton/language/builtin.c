#include "triton/language/builtin.h"

#include "base/excerpt.h"
#include "base/memory.h"

static const Builtin *const TABLES[] = {
    TL_MEMORY, TL_BLOCKS,       TL_ELEMENTWISE,    TL_REDUCTIONS,  TL_MATH,
    TL_DOTS,   TL_PYTHON,       TL_HINTS,          TL_ATOMICS,     TL_BLOCK_POINTERS,
    TL_RANDOM, TL_COMBINATIONS, TL_REARRANGEMENTS, TL_PYTHON_MATH, TL_TYPES,
};

const Builtin *tl_find_builtin(Lowering *self, const char *family, const char *name) {
    const char *full_name = family[0] != '\0' ? tl_format(self, "%s.%s", family, name) : name;
    tl_spend(self, 2);
    for (int table = 0; table < COUNT_OF(TABLES); table++) {
        for (const Builtin *builtin = TABLES[table]; builtin->name != NULL; builtin++) {
            if (strcmp(builtin->name, full_name) == 0) {
                return builtin;
            }
        }
    }
    return NULL;
}

// Empty past the last.
static Excerpt word_at(const char *words, int index) {
    for (; index > 0 && *words != '\0'; index--) {
        words += strcspn(words, " ");
        words += *words == ' ';
    }
    return (Excerpt){words, (int64_t)strcspn(words, " ")};
}

typedef struct {
    Excerpt name; // empty past the last
    bool is_optional;
    bool is_rest;
} Parameter;

static Parameter parameter_at(const Builtin *builtin, int index) {
    Excerpt word = word_at(builtin->parameters, index);
    bool is_optional = excerpt_at(word, word.size - 1) == '?';
    bool is_rest = excerpt_at(word, 0) == '*';
    return (Parameter){
        {word.bytes + is_rest, word.size - is_rest - is_optional}, is_optional, is_rest};
}

static void bind_positional(Lowering *self, Call *call, const ObjectList *values, bool *is_given) {
    int32_t used = 0;
    for (int index = 0; index < TL_MAX_PARAMETERS; index++) {
        Parameter parameter = parameter_at(call->builtin, index);
        if (parameter.is_rest) {
            const Object *rest = used < values->count ? &values->items[used] : NULL;
            call->arguments[index] = tl_collect(self, OBJECT_TUPLE, rest, values->count - used);
            is_given[index] = used < values->count;
            used = values->count;
        } else if (parameter.name.size > 0 && used < values->count) {
            call->arguments[index] = values->items[used++];
            is_given[index] = true;
        }
    }
    if (used < values->count) {
        tl_refuse(self, "%s takes at most %d arguments, and got %d", call->builtin->name, used,
                  values->count);
    }
}

static void bind_keyword(Lowering *self, Call *call, const char *name, Object value,
                         bool *is_given) {
    for (int index = 0; index < TL_MAX_PARAMETERS && name[0] != '\0'; index++) {
        Parameter parameter = parameter_at(call->builtin, index);
        if (!excerpt_equals(parameter.name, excerpt_of(name))) {
            continue;
        }
        if (is_given[index]) {
            tl_refuse(self, "%s got `%s` twice", call->builtin->name, name);
        }
        call->arguments[index] =
            parameter.is_rest ? tl_collect(self, OBJECT_TUPLE, &value, 1) : value;
        is_given[index] = true;
        return;
    }
    tl_refuse(self, "%s has no parameter `%s`", call->builtin->name, name);
}

Object tl_call_builtin(Lowering *self, Object function, const Arguments *arguments) {
    Call call = {function.builtin};
    bool is_given[TL_MAX_PARAMETERS] = {false};
    ObjectList values = arguments->positional;
    if (function.receiver != NULL) {
        values = (ObjectList){0};
        tl_append(self, &values, *function.receiver);
        for (int32_t index = 0; index < arguments->positional.count; index++) {
            tl_append(self, &values, arguments->positional.items[index]);
        }
    }
    bind_positional(self, &call, &values, is_given);
    for (int32_t index = 0; index < arguments->keywords.count; index += 2) {
        const Object *keyword = &arguments->keywords.items[index];
        bind_keyword(self, &call, keyword[0].text, keyword[1], is_given);
    }
    for (int index = 0; index < TL_MAX_PARAMETERS; index++) {
        Parameter parameter = parameter_at(call.builtin, index);
        if (parameter.name.size > 0 && !parameter.is_optional && !parameter.is_rest &&
            !is_given[index]) {
            tl_refuse(self, "%s needs the argument `%.*s`", call.builtin->name,
                      (int)parameter.name.size, parameter.name.bytes);
        }
    }
    tl_spend(self, 4);
    return call.builtin->run(self, &call);
}

Object tl_apply(Lowering *self, const char *name, Object x) {
    Call call = {tl_find_builtin(self, "tl", name), {x}};
    return call.builtin->run(self, &call);
}

// --- Arguments ---

static _Noreturn void refuse_value(Lowering *self, const Call *call, int index, const char *wanted,
                                   Object value) {
    Excerpt name = parameter_at(call->builtin, index).name;
    bool lacks_annotation = value.kind == OBJECT_TENSOR && strstr(wanted, "constant") != NULL;
    tl_refuse(self, "`%.*s` of %s must be %s, not %s%s", (int)name.size, name.bytes,
              call->builtin->name, wanted, tl_describe(self, value),
              lacks_annotation ? "; a name is constant only with `: tl.constexpr`" : "");
}

void tl_refuse_argument(Lowering *self, const Call *call, int index, const char *wanted) {
    refuse_value(self, call, index, wanted, call->arguments[index]);
}

Object tl_tensor_argument(Lowering *self, const Call *call, int index) {
    Object value = call->arguments[index];
    if (value.kind != OBJECT_TENSOR && !tl_is_number(value)) {
        tl_refuse_argument(self, call, index, "a tensor or a number");
    }
    return tl_to_tensor(self, value);
}

Object tl_block_argument(Lowering *self, const Call *call, int index) {
    Object value = call->arguments[index];
    if (value.kind != OBJECT_TENSOR || value.shape.rank == 0) {
        tl_refuse_argument(self, call, index, "a block");
    }
    return value;
}

Object tl_mask_argument(Lowering *self, const Call *call, int index) {
    Object mask = tl_has_argument(call, index) ? tl_tensor_argument(self, call, index)
                                               : tl_to_tensor(self, tl_bool(true));
    if (!tl_is(mask.type, TRITON_I1)) {
        tl_refuse_argument(self, call, index, "of int1");
    }
    return mask;
}

Integer tl_integer_argument(Lowering *self, const Call *call, int index) {
    if (!tl_is_whole(call->arguments[index])) {
        tl_refuse_argument(self, call, index, "a constant integer");
    }
    return call->arguments[index].integer;
}

bool tl_flag_argument(Lowering *self, const Call *call, int index) {
    Object value = call->arguments[index];
    if (value.kind != OBJECT_NONE && !tl_is_whole(value)) {
        tl_refuse_argument(self, call, index, "a constant bool");
    }
    return tl_is_true(self, value);
}

Type tl_type_argument(Lowering *self, const Call *call, int index) {
    if (call->arguments[index].kind != OBJECT_TYPE || call->arguments[index].type.points_to_block) {
        tl_refuse_argument(self, call, index, "a supported type");
    }
    return call->arguments[index].type;
}

int tl_axis_argument(Lowering *self, const Call *call, int index, int rank) {
    Integer axis = tl_integer_argument(self, call, index);
    if (axis < -rank || axis >= rank) {
        tl_refuse_argument(self, call, index, tl_format(self, "one of %d axes", rank));
    }
    return (int)(axis < 0 ? axis + rank : axis);
}

Object tl_tuple_argument(Lowering *self, const Call *call, int index) {
    Object value = call->arguments[index];
    if (parameter_at(call->builtin, index).is_rest && value.count == 1) {
        value = value.items[0];
    }
    int32_t count = value.kind != OBJECT_NONE;
    return value.kind == OBJECT_TUPLE ? value : tl_collect(self, OBJECT_TUPLE, &value, count);
}

int tl_integers_argument(Lowering *self, const Call *call, int index, Integer *integers) {
    Object tuple = tl_tuple_argument(self, call, index);
    if (tuple.count > TILE_RANK) {
        tl_refuse(self, "blocks of more than %d axes are not supported", TILE_RANK);
    }
    for (int32_t item = 0; item < tuple.count; item++) {
        if (!tl_is_whole(tuple.items[item])) {
            refuse_value(self, call, index, "constant integers", tuple.items[item]);
        }
        integers[item] = tuple.items[item].integer;
    }
    return tuple.count;
}

BlockShape tl_shape_argument(Lowering *self, const Call *call, int index) {
    Integer extents[TILE_RANK];
    return tl_shape_of(self, extents, tl_integers_argument(self, call, index, extents));
}

int tl_choice_argument(Lowering *self, const Call *call, int index, const char *choices) {
    Object value = call->arguments[index];
    if (value.kind == OBJECT_NONE || (value.kind == OBJECT_STRING && value.text[0] == '\0')) {
        return -1;
    }
    for (int choice = 0; value.kind == OBJECT_STRING && word_at(choices, choice).size > 0;
         choice++) {
        if (excerpt_equals(word_at(choices, choice), excerpt_of(value.text))) {
            return choice;
        }
    }
    tl_refuse_argument(self, call, index, tl_format(self, "one of (%s)", choices));
}
