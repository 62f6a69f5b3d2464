// The calls that build a graph. A negative axis counts from the last. Pointwise calls broadcast
// their operands as NumPy does, but never convert them: casts are explicit.
#pragma once

#include "graph/graph.h"

// The size of one axis, or 1 if there is no such axis.
int64_t graph_size(const Graph *graph, Value x, int axis);

// Enters a child of the current scope. Returns the old scope, for graph_leave().
PRINTF_LIKE(2) const char *graph_enter(Graph *graph, const char *format, ...);
void graph_leave(Graph *graph, const char *outer_scope);

// --- The boundary ---

// Declares a token axis, and returns the shape of a vector along it.
Shape graph_token_axis(Graph *graph, TokenAxis axis);

// The shape with `factor` times the rows. A token axis gets a multiple: see TokenAxis.
Shape graph_multiple_shape(Graph *graph, Shape shape, int64_t factor);

Value graph_input(Graph *graph, const char *name, DType dtype, Shape shape);
void graph_output(Graph *graph, const char *name, Value value);

// Constant fp32 data, which is copied.
Value graph_table(Graph *graph, const float *elements, Shape shape);

// State, as it is when the program starts. Asking twice for one name gives one value.
Value graph_state(Graph *graph, const char *name, DType dtype, Shape shape);
Value graph_cache(Graph *graph, const char *name, DType dtype, Shape shape);
Value graph_parameter(Graph *graph, Weight weight, DType dtype);
Value graph_companion(Graph *graph, Value parameter, const char *role, DType dtype);

// One with a shape of its own, for the scales of weights and moments that are held as codes.
Value graph_encoded_companion(Graph *graph, Value parameter, const char *role, DType dtype,
                              Shape shape);

// Makes `updated` what the state holds when the program ends.
void graph_update(Graph *graph, Value state, Value updated);

// --- Sources ---

Value graph_constant(Graph *graph, DType dtype, double constant);
Value graph_zeros(Graph *graph, DType dtype, Shape shape);
Value graph_iota(Graph *graph, int64_t size);

// The number of each row of `like`, which may lie along a token axis.
Value graph_row_numbers(Graph *graph, Value like);

// A scalar of `like`'s type.
Value graph_constant_like(Graph *graph, Value like, double constant);

// --- Pointwise ---

Value graph_unary(Graph *graph, Op op, Value x);
Value graph_binary(Graph *graph, Op op, Value a, Value b);
Value graph_select(Graph *graph, Value condition, Value if_true, Value if_false);
Value graph_cast(Graph *graph, Value x, DType dtype);
Value graph_add(Graph *graph, Value a, Value b);
Value graph_subtract(Graph *graph, Value a, Value b);
Value graph_multiply(Graph *graph, Value a, Value b);
Value graph_divide(Graph *graph, Value a, Value b);
Value graph_scale(Graph *graph, Value x, double factor);
Value graph_shift(Graph *graph, Value x, double addend);
Value graph_quotient(Graph *graph, Value x, int64_t divisor);
Value graph_at_least(Graph *graph, Value x, double least);
Value graph_at_most(Graph *graph, Value x, double most);
Value graph_is_below(Graph *graph, Value x, double limit);

// x where the condition holds, and the constant elsewhere.
Value graph_where(Graph *graph, Value condition, Value x, double otherwise);

// --- Views. Only broadcasting and merging can touch a token axis. ---

Value graph_reshape(Graph *graph, Value x, Shape shape);

// Keeps the first axis, and reshapes each row to `row`.
Value graph_reshape_rows(Graph *graph, Value x, Shape row);

// [rows, n, …] -> [rows × n, …]. A token axis gets a multiple, and graph_reshape() leads back.
Value graph_merge_rows(Graph *graph, Value x);
Value graph_broadcast(Graph *graph, Value x, Shape shape);
Value graph_slice(Graph *graph, Value x, int axis, int64_t start, int64_t size);
Value graph_reverse(Graph *graph, Value x, int axis);
Value graph_transpose(Graph *graph, Value x, int axis, int other_axis);

// --- The rest ---

Value graph_concatenate(Graph *graph, const Value *pieces, int count, int axis);

// table [rows, …], indices [n] i32 -> [n, …]
Value graph_gather(Graph *graph, Value table, Value indices);

// OP_SCATTER_ADD or OP_SCATTER_SET: target [rows, …], indices [n] i32, updates [n, …]
Value graph_scatter(Graph *graph, Op op, Value target, Value indices, Value updates);

// OP_SUM or OP_MAX over axes `first` to `end` - 1.
Value graph_reduce_axes(Graph *graph, Op op, Value x, int first, int end);
Value graph_reduce(Graph *graph, Op op, Value x, int axis);

// The sum of all elements, as a scalar.
Value graph_total(Graph *graph, Value x);

// a [m, k] · b [k, n], each transposed first if asked.
Value graph_matmul(Graph *graph, Value a, bool transpose_a, Value b, bool transpose_b);

// The product again, of any kind, with other operands before its offsets.
Value graph_product_like(Graph *graph, Node product, const Value *operands, int count);

// The same product with a result in fp32, which is then not rounded.
Value graph_widen_product(Graph *graph, Value product);

// A further result of a coarse op.
Value graph_result(Graph *graph, Value value, int index);

typedef struct {
    Value query;       // [tokens, heads, key size]
    Value key;         // [key rows, key heads, key size]
    Value value;       // [key rows, key heads, value size]
    Value query_spans; // [sequences, 2] i32: first row and length; they tile the live tokens
    Value key_spans;
    Value pages; // optional, [pages] i32: where each page of the key spans' rows is stored
    int64_t longest;
    AttentionOptions options;
} AttentionInputs;

// [tokens, heads, value size]
Value graph_attention(Graph *graph, AttentionInputs inputs);

// [tokens, heads] fp32, for the result of either kind of attention. It has no gradient.
Value graph_attention_log_sum_exp(Graph *graph, Value attention);
