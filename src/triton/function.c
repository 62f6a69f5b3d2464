#include "triton/function.h"

#include <stdlib.h>

#include "base/memory.h"
#include "triton/syntax/parse.h"
#include "triton/type.h"

TritonFunction *triton_function_create(const AstNode *definition, TritonGlobals globals) {
    TritonFunction *function = NEW(TritonFunction);
    function->definition = definition;
    function->globals = globals;
    return function;
}

TritonFunction *triton_function_parse(const TritonSource *source, Error *error) {
    Arena tree = {0};
    PythonSource python = {source->path, excerpt_of(source->text), source->first_line};
    const AstNode *block = python_parse(&python, &tree, error);
    if (block != NULL && (block->count != 1 || block->children[0]->kind != AST_FUNCTION)) {
        place_record(error, block->place, "expected one function definition");
        block = NULL;
    }
    if (block == NULL) {
        arena_free(&tree);
        return NULL;
    }
    TritonGlobals globals = {source->resolve, source->context};
    TritonFunction *function = triton_function_create(block->children[0], globals);
    function->tree = tree;
    return function;
}

void triton_function_free(TritonFunction *function) {
    if (function != NULL) {
        arena_free(&function->tree);
        free(function);
    }
}

const char *triton_function_name(const TritonFunction *function) {
    return function->definition->text;
}

SourcePlace triton_function_place(const TritonFunction *function) {
    return function->definition->place;
}

// The `c` of `a.b.c`, whether that is code or a string; otherwise "".
static const char *last_name(const AstNode *node) {
    if (node == NULL ||
        (node->kind != AST_NAME && node->kind != AST_ATTRIBUTE && node->kind != AST_STRING)) {
        return "";
    }
    const char *dot = strrchr(node->text, '.');
    return dot != NULL ? dot + 1 : node->text;
}

bool triton_annotates_constexpr(const AstNode *annotation) {
    return strcmp(last_name(annotation), "constexpr") == 0;
}

bool triton_function_is_python(const TritonFunction *function) {
    const AstNode *decorators = function->definition->children[AST_FUNCTION_DECORATORS];
    bool is_python = false;
    for (int32_t index = 0; index < decorators->count; index++) {
        is_python |= strcmp(last_name(decorators->children[index]), "constexpr_function") == 0;
    }
    return is_python;
}

static bool find_annotated_type(const char *name, TritonType *type) {
    static const char *const PYTHON_TYPES[][2] = {
        {"bool", "i1"}, {"int", "i32"}, {"float", "fp32"}};
    for (int index = 0; index < COUNT_OF(PYTHON_TYPES); index++) {
        name = strcmp(name, PYTHON_TYPES[index][0]) == 0 ? PYTHON_TYPES[index][1] : name;
    }
    return triton_type_find_member(name, type) || triton_type_find(name, type);
}

static const AstNode *parameters_of(const TritonFunction *function) {
    return function->definition->children[AST_FUNCTION_PARAMETERS];
}

int32_t triton_parameter_count(const TritonFunction *function) {
    return parameters_of(function)->count;
}

TritonParameter triton_parameter(const TritonFunction *function, int32_t index) {
    const AstNode *node = parameters_of(function)->children[index];
    TritonParameter parameter = {
        .name = node->text,
        .is_constexpr = triton_annotates_constexpr(node->children[0]),
        .has_default = node->children[1] != NULL,
    };
    parameter.has_type = find_annotated_type(last_name(node->children[0]), &parameter.type);
    return parameter;
}

bool triton_parameter_default(const TritonFunction *function, int32_t index, Arena *arena,
                              TritonValue *value, Error *error) {
    const AstNode *node = parameters_of(function)->children[index];
    if (node->children[1] == NULL) {
        return place_fail(error, node->place, "`%s` has no default", node->text);
    }
    return triton_evaluate(node->children[1], function->globals, arena, value, error);
}
