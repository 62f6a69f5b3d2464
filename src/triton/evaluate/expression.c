// Expressions.

#include "triton/evaluate/evaluate.h"
#include "triton/language/tensor.h"
#include "triton/syntax/parse.h"

static Object evaluate_binary(Lowering *self, const AstNode *node) {
    Object left = tl_evaluate(self, node->children[0]);
    return tl_binary(self, node->op, left, tl_evaluate(self, node->children[1]));
}

static Object evaluate_comparison(Lowering *self, const AstNode *node) {
    Object left = tl_evaluate(self, node->children[0]);
    Object result = tl_bool(true);
    for (int32_t link = 1; link < node->count && tl_is_true(self, result); link++) {
        const AstNode *comparand = node->children[link];
        Object right = tl_evaluate(self, comparand->children[0]);
        self->place = comparand->place;
        result = tl_binary(self, comparand->op, left, right);
        if (result.kind == OBJECT_TENSOR && node->count > 2) {
            tl_refuse(self, "comparisons of tensors cannot be chained: join them with `&`");
        }
        left = right;
    }
    return result;
}

// A constant may cut it short. Tensors never do, and are joined element by element.
static Object evaluate_logical(Lowering *self, const AstNode *node) {
    Object tensor = NONE_OBJECT;
    Object operand = NONE_OBJECT;
    for (int32_t index = 0; index < node->count; index++) {
        operand = tl_evaluate(self, node->children[index]);
        if (operand.kind == OBJECT_TENSOR) {
            tensor =
                tensor.kind == OBJECT_NONE ? operand : tl_binary(self, node->op, tensor, operand);
        } else if (tl_is_true(self, operand) == (node->op == AST_OR)) {
            return operand;
        }
    }
    return tensor.kind == OBJECT_NONE ? operand : tensor;
}

static Object evaluate_slice(Lowering *self, const AstNode *node) {
    Object bounds[3];
    for (int index = 0; index < 3; index++) {
        const AstNode *bound = node->children[index];
        bounds[index] = bound != NULL ? tl_evaluate(self, bound) : NONE_OBJECT;
    }
    return tl_collect(self, OBJECT_SLICE, bounds, 3);
}

static Object evaluate_lambda(Lowering *self, const AstNode *node) {
    if (!self->frame->is_python) {
        tl_refuse(self, "a lambda is not supported in a kernel: use a @triton.jit function");
    }
    struct TritonLambda *lambda = tl_allocate(self, 1, sizeof *lambda);
    lambda->node = node;
    lambda->globals = self->frame->globals;
    lambda->scope = tl_copy_scope(self, &self->frame->scope);
    return (Object){OBJECT_LAMBDA, .lambda = lambda};
}

// What stands in the braces of an f-string. Conversions and formats are not applied.
static const char *field_text(Lowering *self, const char *field, int64_t size) {
    int64_t length = (int64_t)strcspn(field, ":!}");
    length = field[length] == '!' && field[length + 1] == '=' ? size : length;
    bool shows_code = length > 0 && field[length - 1] == '=';
    tl_spend(self, 16 + 4 * size);
    PythonSource source = {self->place.file->path, {field, length - shows_code}, self->place.line};
    Error error = {0};
    const AstNode *expression = python_parse_expression(&source, self->arena, &error);
    if (expression == NULL) {
        tl_refuse(self, "the field {%.*s} is not supported in an f-string", (int)size, field);
    }
    const char *text = tl_text(self, tl_evaluate(self, expression));
    return tl_format(self, "%.*s%s", shows_code ? (int)length : 0, field, text);
}

static Object evaluate_formatted(Lowering *self, const AstNode *node) {
    const char *text = "";
    for (const char *rest = node->text; *rest != '\0';) {
        int64_t size = (int64_t)strcspn(rest, "{}");
        text = tl_format(self, "%s%.*s", text, (int)size, rest);
        rest += size;
        if (rest[0] != '\0' && rest[0] == rest[1]) {
            text = tl_format(self, "%s%c", text, rest[0]);
            rest += 2;
        } else if (rest[0] != '\0') {
            size = (int64_t)strcspn(rest + 1, "}");
            text = tl_format(self, "%s%s", text, field_text(self, rest + 1, size));
            rest += 1 + size + (rest[1 + size] == '}');
        }
    }
    return tl_string(text);
}

static Object evaluate_subscript(Lowering *self, const AstNode *node) {
    Object value = tl_evaluate(self, node->children[0]);
    return tl_subscript(self, value, tl_evaluate(self, node->children[1]));
}

static Object evaluate_node(Lowering *self, const AstNode *node) {
    switch (node->kind) {
    case AST_NONE:
        return NONE_OBJECT;
    case AST_BOOL:
        return tl_bool(node->integer != 0);
    case AST_INTEGER:
        return tl_integer(node->integer);
    case AST_REAL:
        return tl_real(node->real);
    case AST_STRING:
        return tl_string(node->text);
    case AST_FORMATTED:
        return evaluate_formatted(self, node);
    case AST_NAME:
        return tl_name(self, node->text);
    case AST_ATTRIBUTE:
        return tl_attribute(self, tl_evaluate(self, node->children[0]), node->text);
    case AST_SUBSCRIPT:
        return evaluate_subscript(self, node);
    case AST_SLICE:
        return evaluate_slice(self, node);
    case AST_CALL:
        return tl_evaluate_call(self, node, tl_evaluate(self, node->children[0]));
    case AST_UNARY:
        return tl_unary(self, node->op, tl_evaluate(self, node->children[0]));
    case AST_BINARY:
        return evaluate_binary(self, node);
    case AST_LOGICAL:
        return evaluate_logical(self, node);
    case AST_COMPARE:
        return evaluate_comparison(self, node);
    case AST_CONDITIONAL:
        return tl_evaluate_conditional(self, node);
    case AST_LAMBDA:
        return evaluate_lambda(self, node);
    case AST_TUPLE:
    case AST_LIST:
    case AST_SET:
    case AST_DICT:
    case AST_COMPREHENSION:
        return tl_evaluate_collection(self, node);
    default:
        tl_refuse(self, "%s is not supported", ast_describe(node));
    }
}

Object tl_evaluate(Lowering *self, const AstNode *node) {
    SourcePlace outer = tl_enter(self, node);
    Object value = evaluate_node(self, node);
    tl_leave(self, outer);
    return value;
}
