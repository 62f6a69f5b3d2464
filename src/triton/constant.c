#include "triton/constant.h"

#include "triton/evaluate/evaluate.h"

typedef struct {
    SourcePlace place;
    const AstNode *expression; // or NULL, for a call
    const TritonValue *function;
    const TritonValue *argument;
    TritonValue *result;
} Request;

static Object call(Lowering *self, const Request *request) {
    Arguments arguments = {0};
    tl_append(self, &arguments.positional, tl_import(self, request->argument));
    return tl_call(self, tl_import(self, request->function), &arguments);
}

static void evaluate(Lowering *self, void *context) {
    const Request *request = context;
    const AstNode *expression = request->expression;
    Object value = expression != NULL ? tl_evaluate(self, expression) : call(self, request);
    *request->result = tl_export(self, value);
}

static bool run(Request *request, TritonGlobals globals, Arena *arena, Error *error) {
    // An argument may be an array, so there is a kernel for its instructions.
    TritonKernel scratch = {.tile = tile_custom_create()};
    Lowering lowering = {&scratch, &scratch.tile, arena, error, .place = request->place};
    bool is_evaluated = tl_run(&lowering, globals, evaluate, request);
    triton_kernel_free(&scratch);
    return is_evaluated;
}

bool triton_evaluate(const AstNode *expression, TritonGlobals globals, Arena *arena,
                     TritonValue *value, Error *error) {
    Request request = {expression->place, expression, .result = value};
    return run(&request, globals, arena, error);
}

bool triton_call(const TritonValue *function, const TritonValue *argument, SourcePlace place,
                 Arena *arena, TritonValue *value, Error *error) {
    Request request = {place, NULL, function, argument, value};
    return run(&request, (TritonGlobals){0}, arena, error);
}
