// A kernel, from its function and its signature.

#include "tile/simplify.h"
#include "triton/evaluate/evaluate.h"
#include "triton/function.h"

typedef struct {
    const TritonFunction *function;
    const TritonSignature *signature;
} Request;

static void bind_arguments(Lowering *self, const AstNode *parameters, const TritonValue *values) {
    for (int32_t index = 0; index < parameters->count; index++) {
        const AstNode *parameter = parameters->children[index];
        SourcePlace outer = tl_enter(self, parameter);
        if (parameter->op == AST_REST || parameter->op == AST_KEYWORD_REST) {
            tl_refuse(self, "a kernel cannot have a parameter with `*`");
        }
        tl_bind(self, &self->frame->scope, parameter->text, tl_import(self, &values[index]));
        tl_leave(self, outer);
    }
}

static void add_hidden_parameters(Lowering *self) {
    self->grid_parameter = (int32_t)self->tile->parameters.count;
    for (int axis = 0; axis < 3; axis++) {
        tile_parameter(self->tile, (TileParameter){PARAMETER_INTEGER, DTYPE_I32, 1});
    }
    if (self->checks_bounds) {
        tile_parameter(self->tile, (TileParameter){PARAMETER_INTEGER, DTYPE_I64, 8});
        for (int32_t bound = 0; bound < 2 * self->pointer_count; bound++) {
            tile_parameter(self->tile, (TileParameter){PARAMETER_INTEGER, DTYPE_I64, 1});
        }
    }
    self->has_parameters = true;
}

static void lower_kernel(Lowering *self, void *context) {
    const Request *request = context;
    const AstNode *definition = request->function->definition;
    self->frame->is_python = false;
    bind_arguments(self, definition->children[AST_FUNCTION_PARAMETERS],
                   request->signature->arguments);
    add_hidden_parameters(self);
    tl_execute(self, definition->children[AST_FUNCTION_BODY], 0);
}

bool triton_lower(const TritonFunction *function, const TritonSignature *signature,
                  TritonKernel *kernel, Error *error) {
    *kernel = (TritonKernel){0};
    Arena arena = {0};
    TileKernel tile = tile_custom_create();
    Lowering lowering = {
        .kernel = kernel,
        .tile = &tile,
        .arena = &arena,
        .error = error,
        .place = function->definition->place,
        .grid_rank = signature->grid_rank,
        .checks_bounds = signature->checks_bounds,
    };
    Request request = {function, signature};
    bool is_lowered = tl_run(&lowering, function->globals, lower_kernel, &request);
    if (is_lowered) {
        kernel->tile = tile_simplify(&tile);
    } else {
        triton_kernel_free(kernel);
    }
    tile_kernel_free(&tile);
    arena_free(&arena);
    return is_lowered;
}

void triton_kernel_free(TritonKernel *kernel) {
    tile_kernel_free(&kernel->tile);
    array_free(&kernel->sites);
    buffer_free(&kernel->printed);
    arena_free(&kernel->words);
    *kernel = (TritonKernel){0};
}
