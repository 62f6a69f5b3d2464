// What a name means: a local, a global, a builtin, or a member of a module that is known.

#include <math.h>

#include "base/memory.h"
#include "base/prefix.h"
#include "triton/evaluate/evaluate.h"
#include "triton/language/builtin.h"

// The families of builtins that a module's members are looked for in.
static const struct {
    const char *module;
    const char *families[2];
} MODULES[] = {
    {"math", {"math"}},
    {"itertools", {"itertools"}},
    {"builtins", {""}},
    {"triton", {"triton"}},
    {"triton.language", {"tl"}},
    {"triton.language.core", {"tl"}},
    {"triton.language.standard", {"tl"}},
    {"triton.language.random", {"tl"}},
    {"triton.language.math", {"tl", "libdevice"}},
    {"triton.language.libdevice", {"libdevice", "tl"}},
    {"triton.language.extra.libdevice", {"libdevice", "tl"}},
    {"triton.language.extra.cuda.libdevice", {"libdevice", "tl"}},
    {"triton.language.extra.hip.libdevice", {"libdevice", "tl"}},
};

static const struct {
    const char *name;
    double value;
} MATH_CONSTANTS[] = {
    {"pi", M_PI}, {"tau", 2 * M_PI}, {"e", M_E}, {"inf", INFINITY}, {"nan", NAN},
};

static bool find_in_family(Lowering *self, const char *family, const char *name, Object *value) {
    TritonType scalar;
    if (strcmp(family, "tl") == 0 && triton_type_find_member(name, &scalar)) {
        *value = tl_type((Type){scalar});
        return true;
    }
    for (int index = 0; index < COUNT_OF(MATH_CONSTANTS); index++) {
        if (strcmp(family, "math") == 0 && strcmp(name, MATH_CONSTANTS[index].name) == 0) {
            *value = tl_real(MATH_CONSTANTS[index].value);
            return true;
        }
    }
    *value = (Object){OBJECT_BUILTIN, .builtin = tl_find_builtin(self, family, name)};
    return value->builtin != NULL;
}

static bool find_known(Lowering *self, const char *full_name, Object *value) {
    const char *dot = strrchr(full_name, '.');
    for (int index = 0; dot != NULL && index < COUNT_OF(MODULES); index++) {
        const char *module = MODULES[index].module;
        if (!has_prefix(full_name, module) || full_name + strlen(module) != dot) {
            continue;
        }
        const char *const *families = MODULES[index].families;
        return find_in_family(self, families[0], dot + 1, value) ||
               (families[1] != NULL && find_in_family(self, families[1], dot + 1, value));
    }
    return false;
}

static bool is_within(const char *full_name, const char *module) {
    size_t length = strlen(module);
    return has_prefix(full_name, module) && (full_name[length] == '.' || full_name[length] == '\0');
}

Object tl_imported(Lowering *self, const char *full_name) {
    full_name += is_within(full_name, "ingot.triton") ? strlen("ingot.") : 0;
    Object value;
    return find_known(self, full_name, &value) ? value
                                               : (Object){OBJECT_IMPORTED, .text = full_name};
}

const char *tl_full_name(Lowering *self, const Builtin *builtin) {
    const char *dot = strchr(builtin->name, '.');
    for (int index = 0; dot != NULL && index < COUNT_OF(MODULES); index++) {
        if (is_within(builtin->name, MODULES[index].families[0])) {
            return tl_format(self, "%s%s", MODULES[index].module, dot);
        }
    }
    return tl_format(self, "builtins.%s", builtin->name);
}

static bool resolve(Lowering *self, const char *name, Object *value) {
    TritonGlobals globals = self->frame->globals;
    TritonValue global = {0};
    Error error = {0};
    tl_spend(self, 4);
    if (globals.resolve != NULL && globals.resolve(globals.context, name, &global, &error)) {
        *value = tl_import(self, &global);
        return true;
    }
    if (place_is_in_message(&error)) {
        error_record(self->error, error.kind, "%s", error.message);
        place_add_note(self->error, self->place, "it is needed here");
    }
    if (error_failed(&error)) {
        tl_refuse(self, "%s", error.message);
    }
    return false;
}

Object tl_module_member(Lowering *self, const char *module, const char *name) {
    const char *full_name = tl_format(self, "%s.%s", module, name);
    Object value = tl_imported(self, full_name);
    bool is_ours = value.kind != OBJECT_IMPORTED || is_within(value.text, "triton") ||
                   is_within(value.text, "math");
    if (!is_ours) {
        resolve(self, full_name, &value);
    }
    return value;
}

Object tl_name(Lowering *self, const char *name) {
    const Binding *local = tl_find(self, &self->frame->scope, name);
    if (local != NULL && local->value.kind == OBJECT_UNBOUND) {
        tl_refuse(self, "`%s` %s, and has no value here", name, local->value.text);
    }
    if (local != NULL) {
        return local->value;
    }
    Object value;
    if (!resolve(self, name, &value) && !find_in_family(self, "", name, &value)) {
        tl_refuse(self, "`%s` is not defined", name);
    }
    return value;
}
