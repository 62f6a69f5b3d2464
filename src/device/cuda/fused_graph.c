#include "device/cuda/fused_graph.h"

#ifdef HAVE_CUDNN

typedef struct {
    CudnnGraph *graph;
    const FusedShape *shape;
    CudnnTensor lengths;
    CudnnTensor offsets[RAGGED_COUNT];
    CudnnTensor scale;
} Builder;

static CudnnTensor add_table(Builder *self, int64_t id, cudnnDataType_t type, int64_t count) {
    CudnnTensor table = cudnn_shape(type, count, 1, 1, 1);
    table.id = id;
    return cudnn_tensor(self->graph, table);
}

static CudnnTensor add_scalar(Builder *self, FusedId id) {
    CudnnTensor scalar = cudnn_shape(CUDNN_DATA_FLOAT, 1, 1, 1, 1);
    scalar.id = id;
    scalar.by_value = true;
    return cudnn_tensor(self->graph, scalar);
}

// An operand that is laid out as `like` is, with `spread` times its heads in each row.
static CudnnTensor spread_shape(const Builder *self, int64_t id, Ragged like, int64_t spread) {
    const FusedShape *shape = self->shape;
    const int64_t sizes[RAGGED_COUNT] = {shape->key_size, shape->key_size, shape->value_size,
                                         shape->value_size, 1};
    int64_t heads = like == RAGGED_KEY || like == RAGGED_VALUE ? shape->key_heads : shape->heads;
    int64_t stride = shape->strides[like] * spread;
    return (CudnnTensor){
        .type = like == RAGGED_STATISTICS ? CUDNN_DATA_FLOAT : CUDNN_DATA_BFLOAT16,
        .sizes = {shape->sequences, heads * spread, shape->longest, sizes[like]},
        .strides = {shape->longest * stride, sizes[like], stride, 1},
        .id = id,
        .offsets = self->offsets[like].descriptor,
    };
}

// The same for what only cuDNN reads and writes. With an id of 0, it is in cuDNN's workspace.
static CudnnTensor private_shape(const Builder *self, int64_t id, Ragged like, int64_t spread) {
    CudnnTensor tensor = spread_shape(self, id, like, spread);
    if (self->shape->dense) {
        const int64_t *sizes = tensor.sizes;
        tensor = cudnn_shape(tensor.type, sizes[0], sizes[1], sizes[2], sizes[3]);
        tensor.id = id;
    }
    return tensor;
}

static CudnnTensor operand_shape(const Builder *self, FusedId first, Ragged input) {
    int64_t id = first + input;
    return input == RAGGED_STATISTICS ? private_shape(self, id, input, 1)
                                      : spread_shape(self, id, input, 1);
}

static CudnnTensor input_shape(const Builder *self, Ragged input) {
    return operand_shape(self, FUSED_INPUTS, input);
}

static CudnnTensor gradient_shape(const Builder *self, Ragged input) {
    return operand_shape(self, FUSED_GRADIENTS, input);
}

// An unstored value with `columns` elements for each query.
static CudnnTensor query_shape(const Builder *self, cudnnDataType_t type, int64_t columns) {
    return cudnn_shape(type, self->shape->sequences, self->shape->heads, self->shape->longest,
                       columns);
}

static CudnnTensor scores_shape(const Builder *self, cudnnDataType_t type) {
    return query_shape(self, type, self->shape->longest);
}

static CudnnTensor apply_into(Builder *self, cudnnPointwiseMode_t mode, CudnnTensor a,
                              const CudnnTensor *b, CudnnTensor result) {
    return cudnn_pointwise(self->graph, (CudnnPointwise){mode, CUDNN_DATA_FLOAT, {&a, b}}, result);
}

static CudnnTensor apply(Builder *self, cudnnPointwiseMode_t mode, CudnnTensor a,
                         const CudnnTensor *b) {
    return apply_into(self, mode, a, b, query_shape(self, CUDNN_DATA_FLOAT, a.sizes[3]));
}

static CudnnTensor reduce_rows(Builder *self, cudnnReduceTensorOp_t mode, CudnnTensor input) {
    return cudnn_reduce(self->graph, mode, input, query_shape(self, CUDNN_DATA_FLOAT, 1));
}

static CudnnTensor positions(Builder *self, CudnnTensor scores, int64_t axis,
                             cudnnDataType_t compute_type) {
    CudnnPointwise operation = {CUDNN_POINTWISE_GEN_INDEX, compute_type, {&scores}, axis};
    return cudnn_pointwise(self->graph, operation, scores_shape(self, CUDNN_DATA_INT32));
}

static CudnnTensor test(Builder *self, cudnnPointwiseMode_t mode, CudnnTensor a, CudnnTensor b) {
    CudnnPointwise operation = {mode, CUDNN_DATA_BOOLEAN, {&a, &b}};
    return cudnn_pointwise(self->graph, operation, scores_shape(self, CUDNN_DATA_BOOLEAN));
}

static CudnnTensor keep_where(Builder *self, CudnnTensor scores, CudnnTensor mask,
                              FusedId otherwise) {
    CudnnTensor filler = add_scalar(self, otherwise);
    CudnnPointwise operation = {
        CUDNN_POINTWISE_BINARY_SELECT, CUDNN_DATA_FLOAT, {&scores, &filler, &mask}};
    return cudnn_pointwise(self->graph, operation, scores_shape(self, CUDNN_DATA_FLOAT));
}

static CudnnTensor mask_padding(Builder *self, CudnnTensor scores) {
    if (!self->shape->masks_padding) {
        return scores;
    }
    CudnnTensor row = positions(self, scores, 2, CUDNN_DATA_INT32);
    CudnnTensor column = positions(self, scores, 3, CUDNN_DATA_INT32);
    CudnnTensor live_row = test(self, CUDNN_POINTWISE_CMP_LT, row, self->lengths);
    CudnnTensor live_column = test(self, CUDNN_POINTWISE_CMP_LT, column, self->lengths);
    CudnnTensor live = test(self, CUDNN_POINTWISE_LOGICAL_AND, live_row, live_column);
    return keep_where(self, scores, live, FUSED_PADDING_SCORE);
}

static CudnnTensor mask_future(Builder *self, CudnnTensor scores) {
    if (!self->shape->causal) {
        return scores;
    }
    CudnnTensor row = positions(self, scores, 2, CUDNN_DATA_FLOAT);
    CudnnTensor column = positions(self, scores, 3, CUDNN_DATA_FLOAT);
    return keep_where(self, scores, test(self, CUDNN_POINTWISE_CMP_GE, row, column),
                      FUSED_FUTURE_SCORE);
}

// [queries, size] · [size, keys]
static CudnnTensor pair_products(Builder *self, CudnnTensor rows, CudnnTensor columns) {
    return cudnn_matmul(self->graph, rows, columns, self->lengths, false,
                        scores_shape(self, CUDNN_DATA_FLOAT));
}

static CudnnTensor weighted_sum(Builder *self, CudnnTensor weights, CudnnTensor rows,
                                CudnnTensor result) {
    return cudnn_matmul(self->graph, weights, rows, self->lengths, true, result);
}

static CudnnTensor scaled_scores(Builder *self, CudnnTensor query, CudnnTensor key_columns) {
    CudnnTensor products = pair_products(self, query, key_columns);
    return mask_padding(self, apply(self, CUDNN_POINTWISE_MUL, products, &self->scale));
}

static void build_forward(Builder *self, CudnnTensor query, CudnnTensor key_columns) {
    CudnnTensor value = cudnn_tensor(self->graph, input_shape(self, RAGGED_VALUE));
    CudnnTensor scores = mask_future(self, scaled_scores(self, query, key_columns));
    CudnnTensor largest = reduce_rows(self, CUDNN_REDUCE_TENSOR_MAX, scores);
    CudnnTensor shifted = apply(self, CUDNN_POINTWISE_SUB, scores, &largest);
    CudnnTensor weights = apply(self, CUDNN_POINTWISE_EXP, shifted, NULL);
    CudnnTensor total = reduce_rows(self, CUDNN_REDUCE_TENSOR_ADD, weights);
    CudnnTensor log_total = apply(self, CUDNN_POINTWISE_LOG, total, NULL);
    apply_into(self, CUDNN_POINTWISE_ADD, largest, &log_total,
               input_shape(self, RAGGED_STATISTICS));
    CudnnTensor probabilities = apply_into(self, CUDNN_POINTWISE_DIV, weights, &total,
                                           scores_shape(self, CUDNN_DATA_BFLOAT16));
    weighted_sum(self, probabilities, value, input_shape(self, RAGGED_OUTPUT));
}

// The gradient of the keys or the values: weightsᵀ · rows, summed over each group of heads.
static void add_key_side_gradient(Builder *self, Ragged input, CudnnTensor weights,
                                  CudnnTensor rows) {
    CudnnTensor transposed = cudnn_reshape(
        self->graph, weights, cudnn_transposed(scores_shape(self, CUDNN_DATA_BFLOAT16)));
    int64_t group = self->shape->heads / self->shape->key_heads;
    if (group == 1) {
        weighted_sum(self, transposed, rows, gradient_shape(self, input));
        return;
    }
    FusedId id = input == RAGGED_KEY ? FUSED_KEY_SHARES : FUSED_VALUE_SHARES;
    CudnnTensor shares = private_shape(self, self->shape->dense ? 0 : id, input, group);
    shares = weighted_sum(self, transposed, rows, shares);
    cudnn_reduce(self->graph, CUDNN_REDUCE_TENSOR_ADD, shares, gradient_shape(self, input));
}

static void add_query_gradient(Builder *self, CudnnTensor score_gradients,
                               CudnnTensor key_columns) {
    CudnnTensor key = cudnn_reshape(self->graph, key_columns, spread_shape(self, 0, RAGGED_KEY, 1));
    if (self->shape->deterministic) {
        weighted_sum(self, score_gradients, key, gradient_shape(self, RAGGED_QUERY));
        return;
    }
    CudnnTensor sums = private_shape(self, FUSED_QUERY_SUMS, RAGGED_QUERY, 1);
    sums.type = CUDNN_DATA_FLOAT;
    sums = weighted_sum(self, score_gradients, key, sums);
    apply_into(self, CUDNN_POINTWISE_IDENTITY, sums, NULL, gradient_shape(self, RAGGED_QUERY));
}

static void build_backward(Builder *self, CudnnTensor query, CudnnTensor key_columns) {
    CudnnGraph *graph = self->graph;
    CudnnTensor value_columns =
        cudnn_tensor(graph, cudnn_transposed(input_shape(self, RAGGED_VALUE)));
    CudnnTensor output = cudnn_tensor(graph, input_shape(self, RAGGED_OUTPUT));
    CudnnTensor output_gradient = cudnn_tensor(graph, gradient_shape(self, RAGGED_OUTPUT));
    CudnnTensor log_sum_exp = cudnn_tensor(graph, input_shape(self, RAGGED_STATISTICS));
    CudnnTensor one = add_scalar(self, FUSED_ONE);

    CudnnTensor terms = apply(self, CUDNN_POINTWISE_MUL, output_gradient, &output);
    CudnnTensor means = reduce_rows(self, CUDNN_REDUCE_TENSOR_ADD, terms);
    means =
        apply_into(self, CUDNN_POINTWISE_MUL, means, &one, gradient_shape(self, RAGGED_STATISTICS));

    CudnnTensor scores = scaled_scores(self, query, key_columns);
    scores = mask_future(self, apply(self, CUDNN_POINTWISE_SUB, scores, &log_sum_exp));
    CudnnTensor probabilities = apply(self, CUDNN_POINTWISE_EXP, scores, NULL);
    add_key_side_gradient(self, RAGGED_VALUE, probabilities, output_gradient);

    CudnnTensor gradients = pair_products(self, output_gradient, value_columns);
    gradients = apply(self, CUDNN_POINTWISE_SUB, gradients, &means);
    gradients = apply(self, CUDNN_POINTWISE_MUL, gradients, &probabilities);
    gradients = apply(self, CUDNN_POINTWISE_MUL, gradients, &self->scale);
    add_key_side_gradient(self, RAGGED_KEY, gradients, query);
    add_query_gradient(self, gradients, key_columns);
}

static void add_ragged_tables(Builder *self) {
    int64_t sequences = self->shape->sequences;
    self->lengths = add_table(self, FUSED_LENGTHS, CUDNN_DATA_INT32, sequences);
    for (int i = 0; i < RAGGED_COUNT; i++) {
        self->offsets[i] = add_table(self, FUSED_OFFSETS + i, CUDNN_DATA_INT64, sequences + 1);
    }
}

void fused_graph_build(CudnnGraph *graph, const FusedShape *shape) {
    Builder self = {graph, shape};
    if (!shape->dense) {
        add_ragged_tables(&self);
    }
    self.scale = add_scalar(&self, FUSED_SCALE);
    CudnnTensor query = cudnn_tensor(graph, input_shape(&self, RAGGED_QUERY));
    CudnnTensor key_columns = cudnn_tensor(graph, cudnn_transposed(input_shape(&self, RAGGED_KEY)));
    if (shape->backward) {
        build_backward(&self, query, key_columns);
    } else {
        build_forward(&self, query, key_columns);
    }
}

#endif
