#include "cli/kernel_words.h"

#include "base/memory.h"
#include "base/spelling.h"
#include "triton/syntax/parse.h"
#include "triton/type.h"

enum {
    MOST_WORDS = 300
};

#define MOST_ELEMENTS ((int64_t)1 << 40)

KernelWord *kernel_words_find(const KernelWords *words, const char *name) {
    for (int64_t index = 0; index < words->words.count; index++) {
        if (strcmp(words->words.items[index].name, name) == 0) {
            return &words->words.items[index];
        }
    }
    return NULL;
}

// As "fp32" or as "float32".
static bool find_type(const char *name, TritonType *type) {
    return triton_type_find(name, type) || triton_type_find_member(name, type);
}

// --- Parsing ---

// Messages show the word's name where a file's would stand.
static const AstNode *parse(KernelWords *words, const char *name, const char *text, Error *error) {
    return python_parse_expression(&(PythonSource){name, excerpt_of(text), 1}, &words->arena,
                                   error);
}

// `TYPE[SHAPE]`, or `TYPE[SHAPE]:FILL`.
static bool parse_tensor(KernelWords *words, KernelWord *word, Error *error) {
    Excerpt text = excerpt_of(word->text);
    int64_t closing = excerpt_find(text, "]:");
    if (closing >= 0) {
        word->fill = parse(words, word->name, word->text + closing + 2, error);
        text = excerpt_before(text, closing + 1);
    }
    const char *head = arena_copy(&words->arena, text.bytes, text.size);
    const AstNode *tensor =
        strcmp(strchr(head, '['), "[]") != 0 ? parse(words, word->name, head, error) : NULL;
    if (tensor != NULL &&
        (tensor->kind != AST_SUBSCRIPT || tensor->children[0]->kind != AST_NAME)) {
        return place_fail(error, tensor->place, "expected a tensor, as in fp32[rows, 128]:normal");
    }
    word->expression = tensor != NULL ? tensor->children[1] : NULL;
    return !error_failed(error);
}

bool kernel_words_add(KernelWords *words, const char *name, const char *text, Error *error) {
    KernelWord word = {arena_string(&words->arena, name), text};
    const char *type = arena_copy(&words->arena, text, (int64_t)strcspn(text, "["));
    word.is_tensor = strchr(text, '[') != NULL && find_type(type, &word.tensor.type);
    if (word.is_tensor) {
        parse_tensor(words, &word, error);
    } else {
        word.expression = parse(words, name, text, error);
    }
    KernelWord *earlier = kernel_words_find(words, name);
    if (earlier != NULL) {
        *earlier = word;
    } else if (words->words.count < MOST_WORDS) {
        array_push(&words->words, word);
    } else {
        error_record(error, ERROR_INPUT, "there are more arguments than the limit of %d",
                     MOST_WORDS);
    }
    return !error_failed(error);
}

bool kernel_words_set_grid(KernelWords *words, const char *text, Error *error) {
    words->grid = parse(words, "grid", text, error);
    return words->grid != NULL;
}

// --- Names ---

static bool find_short_name(const char *name, TritonValue *value) {
    static const struct {
        const char *name;
        TritonValue value;
    } NAMES[] = {
        {"true", {TRITON_BOOL, .integer = 1}},
        {"false", {TRITON_BOOL}},
        {"cdiv", {TRITON_IMPORTED, .text = "triton.cdiv"}},
        {"next_power_of_2", {TRITON_IMPORTED, .text = "triton.next_power_of_2"}},
        {"triton", {TRITON_IMPORTED, .text = "triton"}},
        {"tl", {TRITON_IMPORTED, .text = "triton.language"}},
        {"math", {TRITON_IMPORTED, .text = "math"}},
    };
    for (int64_t index = 0; index < COUNT_OF(NAMES); index++) {
        if (strcmp(name, NAMES[index].name) == 0) {
            *value = NAMES[index].value;
            return true;
        }
    }
    *value = (TritonValue){TRITON_TYPE};
    return find_type(name, &value->type);
}

static bool evaluate_word(KernelWords *words, KernelWord *word, Error *error);

static bool resolve(void *context, const char *name, TritonValue *value, Error *error) {
    KernelWords *words = context;
    KernelWord *word = kernel_words_find(words, name);
    int32_t parameter = words->arguments != NULL ? triton_entry_parameter(words->entry, name) : -1;
    if (word != NULL && word->is_tensor) {
        return error_set(error, ERROR_INPUT, "`%s` is a tensor, and no number", name);
    }
    if (parameter >= 0) {
        *value = words->arguments->values[parameter];
        return true;
    }
    if (word != NULL && !word->is_being_evaluated) {
        bool ok = evaluate_word(words, word, error);
        *value = ok ? *word->value : *value;
        return ok;
    }
    TritonGlobals globals = triton_module_globals(words->module);
    return find_short_name(name, value) || globals.resolve(globals.context, name, value, error) ||
           (word != NULL && error_set(error, ERROR_INPUT, "`%s` depends on itself", name));
}

static bool evaluate(KernelWords *words, const AstNode *expression, TritonValue *value,
                     Error *error) {
    return triton_evaluate(expression, (TritonGlobals){resolve, words}, &words->arena, value,
                           error);
}

// --- Values ---

// A shape or a grid: a positive integer, or a tuple of them. Returns how many, or -1.
static int32_t evaluate_sizes(KernelWords *words, const AstNode *expression, int32_t most,
                              int64_t *sizes, Error *error) {
    TritonValue value;
    if (!evaluate(words, expression, &value, error)) {
        return -1;
    }
    const TritonValue *items = value.kind == TRITON_TUPLE ? value.items : &value;
    int32_t count = value.kind == TRITON_TUPLE ? value.count : 1;
    for (int32_t index = 0; index < count; index++) {
        if (count > most || items[index].kind != TRITON_INTEGER || items[index].integer < 1) {
            place_record(error, expression->place, "expected up to %d positive integers", most);
            return -1;
        }
        sizes[index] = items[index].integer;
    }
    return count;
}

static bool is_name(const AstNode *node, const char *name) {
    return node->kind == AST_NAME && strcmp(node->text, name) == 0;
}

static bool evaluate_fill(KernelWords *words, const AstNode *fill, TensorRequest *tensor,
                          Error *error) {
    if (is_name(fill, "normal") || is_name(fill, "arange")) {
        tensor->fill = is_name(fill, "normal") ? FILL_NORMAL : FILL_ARANGE;
        return true;
    }
    bool is_bound =
        fill->kind == AST_CALL && fill->count == 2 && is_name(fill->children[0], "below");
    TritonValue value;
    if (!evaluate(words, is_bound ? fill->children[1] : fill, &value, error)) {
        return false;
    }
    tensor->fill = is_bound ? FILL_BELOW : FILL_CONSTANT;
    tensor->number = value.kind == TRITON_REAL ? value.real : (double)value.integer;
    return value.kind == TRITON_REAL || value.kind == TRITON_INTEGER || value.kind == TRITON_BOOL ||
           place_fail(error, fill->place, "expected normal, arange, below(NUMBER) or a number");
}

static bool evaluate_tensor(KernelWords *words, KernelWord *word, Error *error) {
    TensorRequest *tensor = &word->tensor;
    int64_t shape[8];
    int32_t rank = word->expression != NULL
                       ? evaluate_sizes(words, word->expression, COUNT_OF(shape), shape, error)
                       : 0;
    tensor->count = 1;
    for (int32_t axis = 0; axis < rank; axis++) {
        if (shape[axis] > MOST_ELEMENTS / tensor->count) {
            return error_set(error, ERROR_MEMORY, "%s has more than 2^40 elements", word->name);
        }
        tensor->count *= shape[axis];
    }
    tensor->fill = tensor->type >= TRITON_FP8E4NV ? FILL_NORMAL : FILL_CONSTANT;
    return rank >= 0 && (word->fill == NULL || evaluate_fill(words, word->fill, tensor, error));
}

// A name that means nothing, given for a constant: `ACTIVATION=relu`, as quotes would need quoting.
static bool is_bare_string(KernelWords *words, const KernelWord *word) {
    int32_t parameter = triton_entry_parameter(words->entry, word->name);
    if (word->expression->kind != AST_NAME || parameter < 0 ||
        !triton_parameter(triton_entry_function(words->entry), parameter).is_constexpr ||
        kernel_words_find(words, word->expression->text) != NULL) {
        return false;
    }
    Error refusal = {0};
    return !resolve(words, word->expression->text, &(TritonValue){0}, &refusal) &&
           !error_failed(&refusal);
}

static bool evaluate_word(KernelWords *words, KernelWord *word, Error *error) {
    if (word->value != NULL) {
        return true;
    }
    TritonValue *value = ARENA_NEW(&words->arena, TritonValue);
    word->is_being_evaluated = true;
    if (word->is_tensor) {
        *value = (TritonValue){TRITON_POINTER, word->tensor.type};
        evaluate_tensor(words, word, error);
    } else if (is_bare_string(words, word)) {
        *value = (TritonValue){TRITON_STRING, .text = word->expression->text};
    } else {
        evaluate(words, word->expression, value, error);
    }
    word->is_being_evaluated = false;
    word->value = error_failed(error) ? NULL : value;
    return word->value != NULL;
}

// --- Words that are mistyped ---

static bool mentions(const AstNode *node, const char *name) {
    bool found = node != NULL && is_name(node, name);
    for (int32_t index = 0; node != NULL && index < node->count && !found; index++) {
        found = mentions(node->children[index], name);
    }
    return found;
}

static bool is_used(const KernelWords *words, const char *name) {
    bool found = triton_entry_parameter(words->entry, name) >= 0 || mentions(words->grid, name);
    for (int64_t index = 0; index < words->words.count; index++) {
        const KernelWord *word = &words->words.items[index];
        found = found || mentions(word->expression, name) || mentions(word->fill, name);
    }
    return found;
}

static int64_t distance(Arena *arena, const char *typed, const char *known) {
    char *lowered = arena_string(arena, known);
    for (char *letter = lowered; *letter != '\0'; letter++) {
        *letter = (char)tolower((unsigned char)*letter);
    }
    return spelling_distance(typed, lowered);
}

static bool refuse_unused(KernelWords *words, const char *name, const char *const *keys,
                          Error *error) {
    const TritonFunction *function = triton_entry_function(words->entry);
    int32_t count = triton_parameter_count(function);
    const char *nearest = NULL;
    for (int32_t index = 0; index < count || keys[index - count] != NULL; index++) {
        const char *known =
            index < count ? triton_parameter(function, index).name : keys[index - count];
        if (nearest == NULL ||
            distance(&words->arena, name, known) < distance(&words->arena, name, nearest)) {
            nearest = known;
        }
    }
    return error_set(error, ERROR_INPUT,
                     "`%s` is no parameter of %s and no key, and no other value uses it; the "
                     "nearest known name is %s",
                     name, triton_function_name(function), nearest);
}

bool kernel_words_evaluate(KernelWords *words, const char *const *keys, Error *error) {
    for (int64_t index = 0; index < words->words.count; index++) {
        if (!is_used(words, words->words.items[index].name)) {
            return refuse_unused(words, words->words.items[index].name, keys, error);
        }
    }
    for (int64_t index = 0; index < words->words.count && !error_failed(error); index++) {
        evaluate_word(words, &words->words.items[index], error);
    }
    return !error_failed(error);
}

bool kernel_words_grid(KernelWords *words, const TritonArguments *arguments, int64_t programs[3],
                       Error *error) {
    programs[0] = programs[1] = programs[2] = 1;
    words->arguments = arguments;
    int32_t rank = evaluate_sizes(words, words->grid, 3, programs, error);
    words->arguments = NULL;
    return rank >= 0;
}

void kernel_words_free(KernelWords *words) {
    array_free(&words->words);
    arena_free(&words->arena);
}
