// Calls. A function is evaluated where it is called, and so inlined.

#include "triton/evaluate/carry.h"
#include "triton/evaluate/evaluate.h"
#include "triton/function.h"
#include "triton/language/builtin.h"

static void add_keywords(Lowering *self, const AstNode *keyword, ObjectList *keywords) {
    ObjectList added = {0};
    if (keyword->text == NULL) {
        tl_evaluate_entries(self, keyword->children[0], &added);
    } else {
        tl_put(self, &added, tl_string(keyword->text), tl_evaluate(self, keyword->children[0]));
    }
    for (int32_t index = 0; index < added.count; index += 2) {
        Object name = added.items[index];
        int32_t count = keywords->count;
        tl_put(self, keywords, name, added.items[index + 1]);
        if (name.kind != OBJECT_STRING || keywords->count == count) {
            tl_refuse(self, "the keyword `%s` is repeated, or no string", tl_text(self, name));
        }
    }
}

Object tl_evaluate_call(Lowering *self, const AstNode *call, Object function) {
    if (function.kind == OBJECT_IMPORTED && !self->frame->is_python) {
        tl_refuse(self, "%s is not supported", function.text);
    }
    Arguments arguments = {0};
    for (int32_t index = 1; index < call->count; index++) {
        const AstNode *argument = call->children[index];
        if (argument->kind == AST_KEYWORD) {
            add_keywords(self, argument, &arguments.keywords);
        } else {
            tl_evaluate_into(self, argument, &arguments.positional);
        }
    }
    return tl_call(self, function, &arguments);
}

static bool takes_position(const AstNode *parameter) {
    return parameter->op == AST_PLAIN || parameter->op == AST_POSITIONAL_ONLY;
}

static void bind_positional(Lowering *self, const Frame *frame, const AstNode *parameters,
                            const ObjectList *values, Scope *given) {
    int32_t used = 0;
    for (int32_t index = 0; index < parameters->count; index++) {
        const AstNode *parameter = parameters->children[index];
        if (takes_position(parameter) && used < values->count) {
            tl_bind(self, given, parameter->text, values->items[used++]);
        } else if (parameter->op == AST_REST) {
            const Object *rest = used < values->count ? &values->items[used] : NULL;
            tl_bind(self, given, parameter->text,
                    tl_collect(self, OBJECT_TUPLE, rest, values->count - used));
            used = values->count;
        }
    }
    if (used < values->count) {
        tl_refuse(self, "%s takes %d arguments, and got %d", frame->name, used, values->count);
    }
}

static bool takes_keyword(Lowering *self, const AstNode *parameters, const char *name) {
    tl_spend(self, parameters->count / 16);
    for (int32_t index = 0; index < parameters->count; index++) {
        const AstNode *parameter = parameters->children[index];
        if (strcmp(parameter->text, name) == 0) {
            return parameter->op == AST_PLAIN || parameter->op == AST_KEYWORD_ONLY;
        }
    }
    return false;
}

static void bind_keywords(Lowering *self, const Frame *frame, const AstNode *parameters,
                          const ObjectList *keywords, Scope *given) {
    const AstNode *last =
        parameters->count > 0 ? parameters->children[parameters->count - 1] : NULL;
    bool takes_any = last != NULL && last->op == AST_KEYWORD_REST;
    ObjectList rest = {0};
    for (int32_t index = 0; index < keywords->count; index += 2) {
        const char *name = keywords->items[index].text;
        if (takes_keyword(self, parameters, name)) {
            if (tl_find(self, given, name) != NULL) {
                tl_refuse(self, "%s got `%s` twice", frame->name, name);
            }
            tl_bind(self, given, name, keywords->items[index + 1]);
        } else if (takes_any) {
            tl_put(self, &rest, keywords->items[index], keywords->items[index + 1]);
        } else {
            tl_refuse(self, "%s has no parameter `%s`", frame->name, name);
        }
    }
    if (takes_any) {
        tl_bind(self, given, last->text, tl_collect(self, OBJECT_DICT, rest.items, rest.count));
    }
}

static void check_complete(Lowering *self, const Frame *frame, const AstNode *parameters,
                           const Scope *given) {
    for (int32_t index = 0; index < parameters->count; index++) {
        const AstNode *parameter = parameters->children[index];
        if (parameter->children[1] == NULL && tl_find(self, given, parameter->text) == NULL) {
            tl_refuse(self, "%s needs the argument `%s`", frame->name, parameter->text);
        }
    }
}

// Makes the frame the present one, with its parameters bound.
static void open_frame(Lowering *self, Frame *frame, const AstNode *parameters,
                       const Arguments *arguments) {
    if (++self->calls > TL_MAX_CALLS) {
        tl_refuse(self, "calls are nested more than %d deep", TL_MAX_CALLS);
    }
    Scope given = {0};
    bind_positional(self, frame, parameters, &arguments->positional, &given);
    bind_keywords(self, frame, parameters, &arguments->keywords, &given);
    check_complete(self, frame, parameters, &given);
    frame->caller = self->frame;
    frame->call = self->place;
    frame->region = self->tile->open_region;
    self->frame = frame;
    for (int32_t index = 0; index < parameters->count; index++) {
        const AstNode *parameter = parameters->children[index];
        if (tl_find(self, &given, parameter->text) == NULL) {
            tl_bind(self, &given, parameter->text, tl_evaluate(self, parameter->children[1]));
        }
    }
    for (int32_t index = 0; index < given.count; index++) {
        tl_bind(self, &frame->scope, given.items[index].name, given.items[index].value);
    }
}

static void close_frame(Lowering *self) {
    self->frame = self->frame->caller;
    self->calls--;
}

static Object call_function(Lowering *self, const TritonFunction *function,
                            const Arguments *arguments) {
    const AstNode *definition = function->definition;
    Frame frame = {
        .name = definition->text,
        .globals = function->globals,
        .is_python = self->frame->is_python || triton_function_is_python(function),
    };
    open_frame(self, &frame, definition->children[AST_FUNCTION_PARAMETERS], arguments);
    tl_execute(self, definition->children[AST_FUNCTION_BODY], 0);
    close_frame(self);
    return tl_read_slot(self, frame.result);
}

static Object call_lambda(Lowering *self, const struct TritonLambda *lambda,
                          const Arguments *arguments) {
    Frame frame = {
        .name = "a lambda",
        .globals = lambda->globals,
        .scope = tl_copy_scope(self, &lambda->scope),
        .is_python = true,
    };
    open_frame(self, &frame, lambda->node->children[0], arguments);
    Object result = tl_evaluate(self, lambda->node->children[1]);
    close_frame(self);
    return result;
}

static Object record_call(Lowering *self, const char *name, const Arguments *arguments) {
    Object parts[] = {
        tl_string(name),
        tl_collect(self, OBJECT_TUPLE, arguments->positional.items, arguments->positional.count),
        tl_collect(self, OBJECT_DICT, arguments->keywords.items, arguments->keywords.count),
    };
    return tl_collect(self, OBJECT_CALL, parts, 3);
}

Object tl_call(Lowering *self, Object function, const Arguments *arguments) {
    switch (function.kind) {
    case OBJECT_BUILTIN:
        return tl_call_builtin(self, function, arguments);
    case OBJECT_FUNCTION:
        return call_function(self, function.function, arguments);
    case OBJECT_LAMBDA:
        return call_lambda(self, function.lambda, arguments);
    case OBJECT_IMPORTED:
        return record_call(self, function.text, arguments);
    default:
        tl_refuse(self, "%s cannot be called", tl_describe(self, function));
    }
}
