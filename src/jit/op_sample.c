#include "jit/op_sample.h"

#include <math.h>

#include "base/integer.h"
#include "base/memory.h"
#include "base/random.h"
#include "graph/builder.h"
#include "graph/differentiate.h"
#include "graph/interpreter.h"
#include "jit/op_code.h"

// --- Operands ---

// The smallest rows are those in which epsilon counts, and in the largest a careless exp overflows.
static double scale_of_row(const OpCall *call, int64_t row) {
    double scales[] = {1, 0.25, 8, 2, call->epsilon > 0 ? sqrt(call->epsilon) : 0.01};
    return scales[row % COUNT_OF(scales)];
}

// The mean is not 0, or the terms that a norm's gradient has from its row would all but vanish.
static void draw_operand(const OpCall *call, int32_t tensor) {
    Rows rows = call->tensors[tensor];
    for (int64_t index = 0; index < op_tensor_span(call, tensor); index++) {
        double scale =
            tensor < call->op->inputs ? scale_of_row(call, index / max64(rows.stride, 1)) : 1;
        double value = 0.5 + random_normal((uint64_t)tensor, (uint64_t)index);
        dtype_store(op_tensor_dtype(call, tensor), rows.data, index, scale * value);
    }
}

// --- The formula ---

// The formula, or its gradients, on one row.
typedef struct {
    Graph *graph;
    int32_t operands[OP_MOST_TENSORS]; // by tensor: its binding
    Value results[OP_MOST_TENSORS];    // by tensor
} RowGraph;

static Binding *binding_named(Graph *graph, const char *name) {
    return &graph->bindings.items[graph_find_binding(graph, name)];
}

static RowGraph build_row_graph(const OpCall *call) {
    const CustomOp *op = call->op;
    Graph *graph = graph_create();
    RowGraph built = {graph};
    int32_t count = op->inputs + op->weights;
    Value operands[CUSTOM_MOST_OPERANDS];
    for (int32_t index = 0; index < count; index++) {
        const char *name = arena_format(&graph->arena, "%d", index);
        Shape shape = index < op->inputs ? SHAPE(1, call->columns) : SHAPE(call->columns);
        operands[index] = graph_input(graph, name, op_tensor_dtype(call, index), shape);
        built.operands[index] = graph_find_binding(graph, name);
        binding_named(graph, name)->has_gradient = true;
    }
    built.results[count] = op->formula(graph, operands, call->epsilon);
    if (!call->is_backward) {
        return built;
    }
    graph_output(graph, "output", built.results[count]);
    binding_named(graph, "output")->has_gradient = true;
    graph->objective = graph_constant(graph, DTYPE_F32, 0); // the gradient is given
    GradientArray of_parameters = graph_differentiate(graph);
    array_free(&of_parameters);
    built.operands[count] = graph_find_binding(graph, "output.gradient");
    for (int32_t index = 0; index < count; index++) {
        const char *name = arena_format(&graph->arena, "%d.gradient", index);
        built.results[count + 1 + index] = binding_named(graph, name)->written;
    }
    return built;
}

typedef struct {
    const OpSample *sample;
    RowGraph formula;
} Work;

static double *load_row(const OpCall *call, int32_t tensor, int64_t row, Arena *arena) {
    bool is_weight = op_tensor_role(call->op, call->is_backward, tensor) == TENSOR_WEIGHT;
    int64_t start = is_weight ? 0 : row * call->tensors[tensor].stride;
    DType dtype = op_tensor_dtype(call, tensor);
    double *elements = ARENA_ARRAY(arena, double, call->columns);
    for (int64_t column = 0; column < call->columns; column++) {
        elements[column] = dtype_load(dtype, call->tensors[tensor].data, start + column);
    }
    return elements;
}

// A row at a time, as the interpreter keeps every value in fp64.
static void interpret_row(void *context, int64_t row, int thread) {
    (void)thread;
    const Work *work = context;
    const OpCall *call = &work->sample->call;
    const Graph *graph = work->formula.graph;
    int32_t operands = op_operand_count(call->op, call->is_backward);
    Arena arena = {0};
    const double **bindings = ARENA_ARRAY(&arena, const double *, graph->bindings.count);
    for (int32_t tensor = 0; tensor < operands; tensor++) {
        bindings[work->formula.operands[tensor]] = load_row(call, tensor, row, &arena);
    }
    Tensor *values = graph_interpret(graph, &(InterpreterInputs){bindings, .exact = true}, &arena);
    for (int32_t tensor = operands; tensor < call->tensor_count; tensor++) {
        dtype_convert(DTYPE_F32, work->sample->expected[tensor] + row * call->columns, DTYPE_F64,
                      values[work->formula.results[tensor]].elements, call->columns);
    }
    arena_free(&arena);
}

static void sum_into_first_row(float *elements, int64_t rows, int64_t columns) {
    double *sums = NEW_ARRAY(double, columns);
    for (int64_t index = 0; index < rows * columns; index++) {
        sums[index % columns] += elements[index];
    }
    dtype_convert(DTYPE_F32, elements, DTYPE_F64, sums, columns);
    free(sums);
}

void op_sample_make(OpSample *sample, const OpCall *like, int64_t rows, int64_t live_rows,
                    ThreadPool *threads) {
    *sample = (OpSample){*like};
    OpCall *call = &sample->call;
    call->rows = rows;
    int32_t operands = op_operand_count(call->op, call->is_backward);
    for (int32_t tensor = 0; tensor < call->tensor_count; tensor++) {
        int64_t span = op_tensor_span(call, tensor);
        size_t size = (size_t)dtype_size(op_tensor_dtype(call, tensor));
        call->tensors[tensor].data = arena_allocate(&sample->arena, span, size);
        if (tensor < operands) {
            draw_operand(call, tensor);
        } else {
            memset(call->tensors[tensor].data, 0xFF, (size_t)span * size);
            sample->expected[tensor] = ARENA_ARRAY(&sample->arena, float, rows * call->columns);
        }
    }
    Work work = {sample, build_row_graph(call)};
    thread_pool_run(threads, live_rows, interpret_row, &work);
    graph_destroy(work.formula.graph);
    for (int32_t tensor = operands; tensor < call->tensor_count; tensor++) {
        if (op_tensor_role(call->op, call->is_backward, tensor) == TENSOR_PARTS) {
            sum_into_first_row(sample->expected[tensor], live_rows, call->columns);
        }
    }
}

void op_sample_free(OpSample *sample) {
    arena_free(&sample->arena);
}
