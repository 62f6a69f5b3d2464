#include "api/function.h"

#include "api/arguments.h"
#include "api/status.h"
#include "base/memory.h"

static void resolve_usual(void *context, const char *name, const IngotArgument **answer) {
    (void)context;
    static const IngotArgument TRITON = {INGOT_IMPORTED, .text = "triton"};
    static const IngotArgument LANGUAGE = {INGOT_IMPORTED, .text = "triton.language"};
    *answer = strcmp(name, "tl") == 0 ? &LANGUAGE : strcmp(name, "triton") == 0 ? &TRITON : NULL;
}

static bool resolve(void *context, const char *name, TritonValue *value, Error *error) {
    IngotFunction *function = context;
    static const IngotArgument UNSET = {INGOT_UNUSABLE, .text = "its look-up was interrupted"};
    const IngotArgument *answer = &UNSET;
    function->resolver(function->context, name, &answer);
    if (answer == NULL) {
        return false;
    }
    pthread_mutex_lock(&function->lock);
    bool ok = arguments_read_constant(answer, &function->arena, value, error);
    pthread_mutex_unlock(&function->lock);
    return ok || error_prefix(error, "%s", name);
}

static bool restrict_parameters(IngotFunction *function, const char *const *names,
                                Specialization specialization, Error *error) {
    int32_t count = triton_parameter_count(function->parsed);
    for (; names != NULL && *names != NULL; names++) {
        int32_t index = 0;
        while (index < count &&
               strcmp(triton_parameter(function->parsed, index).name, *names) != 0) {
            index++;
        }
        if (index == count) {
            return error_set(error, ERROR_INPUT, "%s: do_not_specialize: there is no parameter %s",
                             triton_function_name(function->parsed), *names);
        }
        function->specializations[index] = specialization;
    }
    return true;
}

static bool parse(IngotFunction *function, const IngotSource *source, Error *error) {
    Arena *arena = &function->arena;
    TritonSource copy = {arena_string(arena, source->path), arena_string(arena, source->text),
                         source->first_line, resolve, function};
    function->parsed = triton_function_parse(&copy, error);
    if (function->parsed == NULL) {
        return false;
    }
    function->specializations =
        ARENA_ARRAY(arena, Specialization, triton_parameter_count(function->parsed));
    return restrict_parameters(function, source->do_not_specialize_on_alignment, SPECIALIZE_ON_ONE,
                               error) &&
           restrict_parameters(function, source->do_not_specialize, SPECIALIZE_NOTHING, error);
}

IngotStatus ingot_function_parse(const IngotSource *source, IngotFunction **function) {
    if (function != NULL) {
        *function = NULL;
    }
    if (source == NULL || source->path == NULL || source->text == NULL || function == NULL) {
        return status_fail(INGOT_BAD_INPUT, "%s: an argument, the path or the text is NULL",
                           __func__);
    }
    IngotFunction *made = NEW(IngotFunction);
    *made = (IngotFunction){.resolver = source->resolver != NULL ? source->resolver : resolve_usual,
                            .context = source->context,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    Error error = {0};
    if (parse(made, source, &error)) {
        *function = made;
    } else {
        ingot_function_free(made);
    }
    return status_of(&error);
}

void ingot_function_free(IngotFunction *function) {
    if (function == NULL) {
        return;
    }
    if (function->parsed != NULL) {
        triton_function_free(function->parsed);
    }
    arena_free(&function->arena);
    free(function);
}
