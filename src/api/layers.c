// The layers of `nn`, with their arguments checked, on values that are all matrices.
#include <inttypes.h>
#include <math.h>

#include "api/draft.h"
#include "nn/activation.h"
#include "nn/linear.h"
#include "nn/loss.h"
#include "nn/norm.h"
#include "nn/rope.h"

#define INITIAL_DEVIATION 0.02f

static const IngotValue NO_VALUE = {0};

static Network network_of(const IngotGraph *draft, DType stored) {
    return (Network){draft->graph, stored, INITIAL_DEVIATION};
}

static int64_t columns_of(const IngotGraph *draft, Value x) {
    return graph_size(draft->graph, x, 1);
}

// [tokens, columns] -> [tokens, columns / size, size]
static bool split_rows(const IngotGraph *draft, const char *function, int64_t size, Value *x) {
    if (!draft_check_size(draft, function, "the size", size)) {
        return false;
    }
    int64_t columns = columns_of(draft, *x);
    if (columns % size != 0) {
        return draft_refuse(draft, function, "%" PRId64 " columns are no multiple of %" PRId64,
                            columns, size);
    }
    *x = graph_reshape_rows(draft->graph, *x, SHAPE(columns / size, size));
    return true;
}

static IngotValue as_matrix(const IngotGraph *draft, Value x) {
    Shape shape = graph_shape(draft->graph, x);
    Shape row = SHAPE(shape_product(shape, 1, shape.rank));
    return draft_handle(draft, graph_reshape_rows(draft->graph, x, row));
}

static bool check_finite(const IngotGraph *draft, const char *function, const char *what,
                         double number) {
    return isfinite(number) || draft_refuse(draft, function, "%s is not finite", what);
}

// --- With weights ---

IngotValue ingot_embedding(IngotGraph *graph, const char *name, IngotValue ids, int64_t vocabulary,
                           int64_t features, IngotType stored) {
    Value indices = 0;
    DType dtype = DTYPE_F32;
    if (!draft_check_name(graph, __func__, name) ||
        !draft_value(graph, __func__, ids, WANTS_INDICES, &indices) ||
        !draft_check_size(graph, __func__, "vocabulary", vocabulary) ||
        !draft_check_size(graph, __func__, "features", features) ||
        !draft_float_type(graph, __func__, stored, &dtype)) {
        return NO_VALUE;
    }
    Network network = network_of(graph, dtype);
    Value table = nn_vocabulary_table(&network, name, vocabulary, features);
    return draft_handle(graph, graph_gather(graph->graph, table, indices));
}

IngotValue ingot_linear(IngotGraph *graph, const char *name, IngotValue x, int64_t features,
                        bool has_bias, IngotType stored) {
    Value input = 0;
    DType dtype = DTYPE_F32;
    if (!draft_check_name(graph, __func__, name) ||
        !draft_value(graph, __func__, x, WANTS_FLOATS, &input) ||
        !draft_check_size(graph, __func__, "features", features) ||
        !draft_float_type(graph, __func__, stored, &dtype)) {
        return NO_VALUE;
    }
    Network network = network_of(graph, dtype);
    LinearOptions options = {features, has_bias, AXIS_HIDDEN, AXIS_HIDDEN};
    return draft_handle(graph, nn_linear(&network, name, input, options));
}

typedef Value Norm(const Network *network, const char *name, Value x, AxisRole axis,
                   double epsilon);

static IngotValue normalize(IngotGraph *draft, const char *function, Norm *norm, const char *name,
                            IngotValue x, int64_t size, double epsilon, IngotType stored) {
    Value input = 0;
    DType dtype = DTYPE_F32;
    if (!(epsilon >= 0 && isfinite(epsilon))) {
        draft_refuse(draft, function, "epsilon is %g, and must be 0 or more", epsilon);
    }
    if (!draft_check_name(draft, function, name) ||
        !draft_value(draft, function, x, WANTS_FLOATS, &input) ||
        !draft_float_type(draft, function, stored, &dtype) ||
        (size != columns_of(draft, input) && !split_rows(draft, function, size, &input))) {
        return NO_VALUE;
    }
    Network network = network_of(draft, dtype);
    return as_matrix(draft, norm(&network, name, input, AXIS_HIDDEN, epsilon));
}

IngotValue ingot_rms_norm(IngotGraph *graph, const char *name, IngotValue x, int64_t size,
                          double epsilon, IngotType stored) {
    return normalize(graph, __func__, nn_rms_norm, name, x, size, epsilon, stored);
}

IngotValue ingot_layer_norm(IngotGraph *graph, const char *name, IngotValue x, int64_t size,
                            double epsilon, IngotType stored) {
    return normalize(graph, __func__, nn_layer_norm, name, x, size, epsilon, stored);
}

// --- Attention ---

IngotValue ingot_rope(IngotGraph *graph, IngotValue x, IngotValue positions, int64_t head_size,
                      const float *frequencies, double magnitude) {
    Value heads = 0;
    Value places = 0;
    if (head_size % 2 != 0 || frequencies == NULL) {
        draft_refuse(graph, __func__, "it needs an even head_size, and half as many frequencies");
    }
    if (!draft_value(graph, __func__, x, WANTS_FLOATS, &heads) ||
        !draft_value(graph, __func__, positions, WANTS_INDICES, &places) ||
        !check_finite(graph, __func__, "the magnitude", magnitude) ||
        !split_rows(graph, __func__, head_size, &heads)) {
        return NO_VALUE;
    }
    Network network = {graph->graph, .positions = places};
    return as_matrix(graph, nn_rope(&network, heads, (Rope){frequencies, (float)magnitude}));
}

static bool take_heads(const IngotGraph *draft, IngotValue given, int64_t size, Value *heads) {
    return draft_value(draft, "ingot_attention", given, WANTS_FLOATS, heads) &&
           split_rows(draft, "ingot_attention", size, heads);
}

IngotValue ingot_attention(IngotGraph *graph, IngotValue query, IngotValue key, IngotValue value,
                           int64_t head_size, double scale, bool is_causal, int64_t window) {
    if (window < 0 || window > INT32_MAX || (window > 0 && !is_causal)) {
        draft_refuse(graph, __func__, "the window is %" PRId64 ": it is 0, or positive and causal",
                     window);
    }
    if (!(scale > 0 && isfinite(scale))) {
        draft_refuse(graph, __func__, "the scale is %g, and must be positive", scale);
    }
    AttentionInputs inputs = {.options = {(float)scale, (int32_t)window, .causal = is_causal}};
    if (!take_heads(graph, query, head_size, &inputs.query) ||
        !take_heads(graph, key, head_size, &inputs.key) ||
        !take_heads(graph, value, head_size, &inputs.value)) {
        return NO_VALUE;
    }
    inputs.query_spans = draft_spans(graph);
    inputs.key_spans = inputs.query_spans;
    inputs.longest = graph->limits.longest;
    if (window >= inputs.longest) {
        inputs.options.window = 0; // it hides nothing, and would only rule out the fastest kernel
    }
    return as_matrix(graph, graph_attention(graph->graph, inputs));
}

// --- The rest ---

IngotValue ingot_cross_entropy(IngotGraph *graph, IngotValue logits, IngotValue targets) {
    Value scores = 0;
    Value ids = 0;
    if (!draft_value(graph, __func__, logits, WANTS_FLOATS, &scores) ||
        !draft_value(graph, __func__, targets, WANTS_INDICES, &ids)) {
        return NO_VALUE;
    }
    Graph *inner = graph->graph;
    Value column = graph_reshape_rows(inner, ids, SHAPE(1));
    Value is_ignored = graph_is_below(inner, column, 0);
    Value is_in_range = graph_is_below(inner, column, (double)columns_of(graph, scores));
    Value zero = graph_constant(inner, DTYPE_F32, 0);
    Value losses = graph_select(inner, is_ignored, zero, nn_cross_entropy(inner, scores, ids));
    // A factor, so that the gradient is spoiled as well.
    Value validity = graph_select(inner, is_in_range, graph_constant(inner, DTYPE_F32, 1),
                                  graph_constant(inner, DTYPE_F32, NAN));
    return draft_handle(graph, graph_multiply(inner, losses, validity));
}

IngotValue ingot_gelu(IngotGraph *graph, IngotValue x) {
    Value input = 0;
    bool ok = draft_value(graph, __func__, x, WANTS_FLOATS, &input);
    return ok ? draft_handle(graph, nn_gelu(&(Network){graph->graph}, input)) : NO_VALUE;
}

typedef Value Combiner(Graph *graph, Value a, Value b);

static IngotValue combine(IngotGraph *draft, const char *function, Combiner *combiner, IngotValue a,
                          IngotValue b) {
    Value left = 0;
    Value right = 0;
    bool ok = draft_value(draft, function, a, WANTS_FLOATS, &left) &&
              draft_value(draft, function, b, WANTS_FLOATS, &right);
    return ok ? draft_handle(draft, combiner(draft->graph, left, right)) : NO_VALUE;
}

static Value swiglu(Graph *graph, Value gate, Value up) {
    return nn_swiglu(&(Network){graph}, gate, up);
}

IngotValue ingot_swiglu(IngotGraph *graph, IngotValue gate, IngotValue up) {
    return combine(graph, __func__, swiglu, gate, up);
}

IngotValue ingot_add(IngotGraph *graph, IngotValue a, IngotValue b) {
    return combine(graph, __func__, graph_add, a, b);
}

IngotValue ingot_multiply(IngotGraph *graph, IngotValue a, IngotValue b) {
    return combine(graph, __func__, graph_multiply, a, b);
}

IngotValue ingot_scale(IngotGraph *graph, IngotValue x, double factor) {
    Value input = 0;
    if (!draft_value(graph, __func__, x, WANTS_FLOATS, &input) ||
        !check_finite(graph, __func__, "the factor", factor)) {
        return NO_VALUE;
    }
    Graph *inner = graph->graph;
    Value wide = graph_scale(inner, graph_cast(inner, input, DTYPE_F32), factor);
    return draft_handle(graph, graph_cast(inner, wide, graph_dtype(inner, input)));
}

IngotValue ingot_cast(IngotGraph *graph, IngotValue x, IngotType type) {
    Value input = 0;
    DType dtype = DTYPE_F32;
    bool ok = draft_value(graph, __func__, x, WANTS_ANY, &input) &&
              draft_float_type(graph, __func__, type, &dtype);
    return ok ? draft_handle(graph, graph_cast(graph->graph, input, dtype)) : NO_VALUE;
}

IngotValue ingot_columns(IngotGraph *graph, IngotValue x, int64_t first, int64_t count) {
    Value input = 0;
    if (!draft_value(graph, __func__, x, WANTS_ANY, &input)) {
        return NO_VALUE;
    }
    int64_t columns = columns_of(graph, input);
    if (first < 0 || count < 1 || first > columns - count) {
        draft_refuse(graph, __func__,
                     "%" PRId64 " columns from number %" PRId64 " are not among %" PRId64, count,
                     first, columns);
        return NO_VALUE;
    }
    return draft_handle(graph, graph_slice(graph->graph, input, 1, first, count));
}
