// Blocks, assignments, and the other statements that open no region.

#include "triton/evaluate/evaluate.h"
#include "triton/function.h"
#include "triton/language/access.h"
#include "triton/language/builtin.h"

// In a kernel, a number that is assigned becomes a tensor, also within a tuple.
static Object as_assigned(Lowering *self, Object value) {
    if (self->frame->is_python) {
        return value;
    }
    if (value.kind != OBJECT_TUPLE) {
        return tl_is_number(value) ? tl_to_tensor(self, value) : value;
    }
    ObjectList list = {0};
    for (int32_t index = 0; index < value.count; index++) {
        tl_spend(self, 1);
        tl_append(self, &list, as_assigned(self, value.items[index]));
    }
    return tl_collect(self, OBJECT_TUPLE, list.items, list.count);
}

void tl_assign(Lowering *self, const AstNode *target, Object value) {
    SourcePlace outer = tl_enter(self, target);
    if (target->kind == AST_NAME) {
        tl_bind(self, &self->frame->scope, target->text, value);
    } else if (target->kind == AST_TUPLE || target->kind == AST_LIST) {
        Object tuple = tl_iterate(self, value);
        if (tuple.count != target->count) {
            tl_refuse(self, "%d names cannot take a tuple of %d", target->count, tuple.count);
        }
        for (int32_t index = 0; index < tuple.count; index++) {
            tl_assign(self, target->children[index], tuple.items[index]);
        }
    } else {
        tl_refuse(self, "assigning to %s is not supported", ast_describe(target));
    }
    tl_leave(self, outer);
}

static void execute_assignment(Lowering *self, const AstNode *node) {
    Object value = as_assigned(self, tl_evaluate(self, node->children[node->count - 1]));
    for (int32_t index = 0; index < node->count - 1; index++) {
        tl_assign(self, node->children[index], value);
    }
}

static void execute_augmented(Lowering *self, const AstNode *node) {
    Object old = tl_evaluate(self, node->children[0]);
    Object result = tl_binary(self, node->op, old, tl_evaluate(self, node->children[1]));
    tl_assign(self, node->children[0], as_assigned(self, result));
}

static void execute_annotated(Lowering *self, const AstNode *node) {
    if (node->children[2] != NULL) {
        Object value = tl_evaluate(self, node->children[2]);
        bool is_constexpr = triton_annotates_constexpr(node->children[1]);
        tl_assign(self, node->children[0], is_constexpr ? value : as_assigned(self, value));
    }
}

static void execute_assertion(Lowering *self, const AstNode *node) {
    Object test = tl_evaluate(self, node->children[0]);
    const AstNode *message = node->children[1];
    const char *text = message != NULL ? tl_text(self, tl_evaluate(self, message)) : "";
    if (!self->frame->is_python) {
        tl_check_assertion(self, test, text);
    } else if (!tl_is_true(self, test)) {
        tl_refuse(self, "the assertion fails%s%s", text[0] != '\0' ? ": " : "", text);
    }
}

static void execute_call(Lowering *self, const AstNode *call) {
    Object function = tl_evaluate(self, call->children[0]);
    Object result = tl_evaluate_call(self, call, function);
    const char *name = function.kind == OBJECT_BUILTIN ? function.builtin->name : "";
    if (strcmp(name, "tl.advance") == 0) {
        tl_refuse(self, "tl.advance moves nothing unless its result is assigned");
    }
    // Triton marks the value itself, so the hint holds even though its result is dropped.
    bool is_hint = strcmp(name, "tl.multiple_of") == 0 && result.kind == OBJECT_TENSOR;
    if (is_hint && result.shape.rank == 0 && call->children[1]->kind == AST_NAME) {
        tl_assign(self, call->children[1], result);
    }
}

static void execute_expression(Lowering *self, const AstNode *node) {
    if (node->kind == AST_CALL) {
        execute_call(self, node);
    } else if (node->kind != AST_ELLIPSIS) {
        tl_evaluate(self, node);
    }
}

static Flow execute_statement(Lowering *self, const AstNode *node) {
    switch (node->kind) {
    case AST_IF:
        return tl_execute_if(self, node);
    case AST_FOR:
        return tl_execute_for(self, node);
    case AST_WHILE:
        return tl_execute_while(self, node);
    case AST_RETURN:
        tl_return(self, node->children[0] ? tl_evaluate(self, node->children[0]) : NONE_OBJECT);
        return FLOW_RETURNED;
    case AST_EXPRESSION:
        execute_expression(self, node->children[0]);
        break;
    case AST_ASSIGN:
        execute_assignment(self, node);
        break;
    case AST_AUGMENTED:
        execute_augmented(self, node);
        break;
    case AST_ANNOTATED:
        execute_annotated(self, node);
        break;
    case AST_ASSERT:
        execute_assertion(self, node);
        break;
    case AST_PASS:
        break;
    default:
        tl_refuse(self, "%s is not supported", ast_describe(node));
    }
    return FLOW_ON;
}

Flow tl_execute(Lowering *self, const AstNode *block, int32_t first) {
    Flow flow = FLOW_ON;
    for (int32_t index = first; index < block->count && flow == FLOW_ON; index++) {
        SourcePlace outer = tl_enter(self, block->children[index]);
        if (self->frame->may_have_returned) {
            flow = tl_execute_guarded(self, block, index);
            index = block->count - 1;
        } else {
            flow = execute_statement(self, block->children[index]);
        }
        tl_leave(self, outer);
    }
    return flow;
}
