// Turns a program's coarse steps into calls of the device, given addresses and counts.
#include "compiler/call_site.h"

static void *operand_data(const Site *site, int operand) {
    return operand < site->node->operand_count ? operand_rows(site, operand).data : NULL;
}

// --- Products ---

static Scales scales_of(const Site *site, int operand, int inner_axis) {
    const Node *codes = graph_operand(site->program->graph, site->node, operand);
    const Node *scales = graph_operand(site->program->graph, site->node, operand + 2);
    Rows rows = operand_rows(site, operand + 2);
    int32_t block = site->node->attributes.block;
    bool has_one_for_each = scales->shape.dims[!inner_axis] == codes->shape.dims[!inner_axis];
    return (Scales){
        .data = rows.data,
        .dtype = scales->dtype,
        .inner_block = block,
        .outer_block = has_one_for_each || block == 0 ? 1 : block,
        .outer_stride = inner_axis == 1 ? rows.stride : 1,
        .inner_stride = inner_axis == 1 ? 1 : rows.stride,
    };
}

// Codes lie along the inner axis. Gradients are summed with more care, as their errors add up.
static MatmulCall with_scaling(const Site *site, MatmulCall call) {
    call.scaling = (MatmulScaling){
        .b_dtype = graph_operand(site->program->graph, site->node, 1)->dtype,
        .a = scales_of(site, 0, !call.transpose_a),
        .b = scales_of(site, 1, call.transpose_b),
        .sums_quickly = site->node->phase == PHASE_FORWARD && site->node->attributes.block == 0,
    };
    call.transpose_a = false;
    call.transpose_b = true;
    return call;
}

static MatmulCall matmul_call(const Site *site) {
    const Node *node = site->node;
    Shape shape = current(site->frame, node->shape);
    MatmulCall call = {
        .a = operand_rows(site, 0),
        .b = operand_rows(site, 1),
        .result = result_rows(site, 0),
        .m = shape.dims[0],
        .n = shape.dims[1],
        .k = operand_shape(site, 0).dims[!node->attributes.transpose_a],
        .transpose_a = node->attributes.transpose_a,
        .transpose_b = node->attributes.transpose_b,
        .accumulate = node_overwritten_operand(node) >= 0,
        .dtype = graph_operand(site->program->graph, node, 0)->dtype,
        .result_dtype = node->dtype,
    };
    return dtype_is_code(call.dtype) ? with_scaling(site, call) : call;
}

static GroupedMatmulCall grouped_call(const Site *site) {
    const Node *node = site->node;
    GroupedMatmulCall call = {
        .product = matmul_call(site),
        .grouping = node->attributes.transpose_b ? GROUPS_BESIDE : GROUPS_BELOW,
        .offsets = operand_data(site, node->operand_count - 1),
        .groups = product_groups(site->program->graph, node),
    };
    if (node->attributes.transpose_a) {
        call.grouping = GROUPS_OF_SUMS;
        call.product.m /= call.groups;
    }
    return call;
}

// A tensor [first, second, size] has a matrix for each place along its first or its second axis.
// Narrows `rows` to the first matrix, and returns the step to the next.
static int64_t narrow_to_matrix(Rows *rows, Shape shape, bool is_along_first) {
    int64_t step = is_along_first ? rows->stride : shape.dims[2];
    rows->stride = is_along_first ? shape.dims[2] : rows->stride;
    return step;
}

static BatchedMatmulCall batched_call(const Site *site) {
    bool sums_rows = site->node->attributes.transpose_a;
    Shape a = operand_shape(site, 0);
    BatchedMatmulCall call = {matmul_call(site), a.dims[1]};
    MatmulCall *product = &call.product;
    product->m = a.dims[sums_rows ? 2 : 0];
    product->n = site->node->shape.dims[2];
    product->k = a.dims[sums_rows ? 0 : 2];
    call.a_step = narrow_to_matrix(&product->a, a, false);
    call.b_step = narrow_to_matrix(&product->b, operand_shape(site, 1), !sums_rows);
    call.result_step = narrow_to_matrix(&product->result, site->node->shape, sums_rows);
    return call;
}

// --- Rows by index ---

static TopCall top_call(const Site *site) {
    Shape scores = operand_shape(site, 0);
    int last = scores.rank - 1;
    return (TopCall){operand_data(site, 0), result_rows(site, 0).data,
                     shape_product(scores, 0, last), scores.dims[last],
                     site->node->shape.dims[last]};
}

static SortCall sort_call(const Site *site) {
    return (SortCall){
        .keys = operand_data(site, 0),
        .live_rows = live_rows_of(site, site->node->shape),
        .places = result_rows(site, SORT_PLACES).data,
        .sources = result_rows(site, SORT_SOURCES).data,
        .offsets = result_rows(site, SORT_OFFSETS).data,
        .rows = current(site->frame, site->node->shape).dims[0],
        .groups = site->node->attributes.count,
    };
}

static ScatterCall scatter_call(const Site *site) {
    Shape target = current(site->frame, site->node->shape);
    Shape indices = operand_shape(site, 1);
    return (ScatterCall){
        .target = result_rows(site, 0),
        .updates = operand_rows(site, 2),
        .indices = operand_rows(site, 1).data,
        .live_rows = live_rows_of(site, indices),
        .rows = indices.dims[0],
        .target_rows = target.dims[0],
        .columns = shape_product(target, 1, target.rank),
        .add = site->node->op == OP_SCATTER_ADD,
        .dtype = site->node->dtype,
    };
}

// --- Attention ---

static AttentionCall attention_call(const Site *site) {
    const Node *node = site->node;
    Shape query = operand_shape(site, ATTENTION_QUERY);
    Shape value = operand_shape(site, ATTENTION_VALUE);
    int64_t sequences = operand_shape(site, ATTENTION_QUERY_SPANS).dims[0];
    return (AttentionCall){
        .query = operand_rows(site, ATTENTION_QUERY),
        .key = operand_rows(site, ATTENTION_KEY),
        .value = operand_rows(site, ATTENTION_VALUE),
        .query_spans = operand_rows(site, ATTENTION_QUERY_SPANS).data,
        .key_spans = operand_rows(site, ATTENTION_KEY_SPANS).data,
        .same_spans = node->operands[ATTENTION_QUERY_SPANS] == node->operands[ATTENTION_KEY_SPANS],
        .is_dense = site->frame->is_full && query.dims[0] == sequences * node->attributes.longest,
        .sequences = sequences,
        .longest = node->attributes.longest,
        .query_rows = query.dims[0],
        .key_rows = value.dims[0],
        .heads = query.dims[1],
        .key_heads = value.dims[1],
        .key_size = query.dims[2],
        .value_size = value.dims[2],
        .options = node->attributes.attention,
        .dtype = node->dtype,
    };
}

static AttentionCall attention_forward_call(const Site *site) {
    AttentionCall call = attention_call(site);
    call.output = result_rows(site, 0);
    call.log_sum_exp = result_data(site, 1);
    call.pages = operand_data(site, ATTENTION_PAGES);
    return call;
}

static AttentionCall attention_backward_call(const Site *site) {
    AttentionCall call = attention_call(site);
    call.output = operand_rows(site, ATTENTION_OUTPUT);
    call.log_sum_exp = operand_rows(site, ATTENTION_LOG_SUM_EXP).data;
    call.output_gradient = operand_rows(site, ATTENTION_OUTPUT_GRADIENT);
    call.query_gradient = result_rows(site, ATTENTION_QUERY);
    call.key_gradient = result_rows(site, ATTENTION_KEY);
    call.value_gradient = result_rows(site, ATTENTION_VALUE);
    return call;
}

// --- Lists ---

static Lookers lookers_of(const Site *site) {
    Shape query = operand_shape(site, LISTED_QUERY);
    return (Lookers){
        .query = operand_rows(site, LISTED_QUERY),
        .table = {operand_data(site, LISTED_TABLE), query.dims[2]},
        .live_rows = live_rows_of(site, query),
        .rows = query.dims[0],
        .table_rows = shape_product(operand_shape(site, LISTED_TABLE), 0, 2),
        .heads = query.dims[1],
        .size = query.dims[2],
        .dtype = graph_operand(site->program->graph, site->node, LISTED_QUERY)->dtype,
    };
}

static Lists lists_of(const Site *site) {
    return (Lists){operand_data(site, LISTED_LISTS), operand_shape(site, LISTED_LISTS).dims[1]};
}

static Rows table_gradient_rows(const Site *site) {
    return (Rows){result_data(site, LISTED_TABLE), site->node->shape.dims[2]};
}

static ListedAttentionCall listed_attention_call(const Site *site) {
    const Node *node = site->node;
    ListedAttentionCall call = {lookers_of(site), lists_of(site),
                                .scale = node->attributes.attention.scale};
    if (node->op == OP_LISTED_ATTENTION) {
        call.value_size = node->shape.dims[2];
        call.sinks = operand_data(site, LISTED_PER_HEAD);
        call.output = result_rows(site, 0);
        call.log_sum_exp = result_data(site, 1);
        return call;
    }
    call.value_size = operand_shape(site, LISTED_GRADIENT).dims[2];
    call.log_sum_exp = operand_data(site, LISTED_PER_HEAD);
    call.output_gradient = operand_rows(site, LISTED_GRADIENT);
    call.pulls = operand_data(site, LISTED_PULLS);
    call.query_gradient = result_rows(site, LISTED_QUERY);
    call.table_gradient = table_gradient_rows(site);
    return call;
}

static ListedScoresCall listed_scores_call(const Site *site) {
    float scale = site->node->attributes.attention.scale;
    ListedScoresCall call = {lookers_of(site), lists_of(site), operand_data(site, LISTED_PER_HEAD),
                             .is_softmax = scale != 0, .scale = scale};
    if (site->node->op == OP_LISTED_SCORES) {
        call.scores = result_rows(site, 0).data;
        return call;
    }
    call.scores_gradient = operand_data(site, LISTED_GRADIENT);
    call.query_gradient = result_rows(site, LISTED_QUERY);
    call.table_gradient = table_gradient_rows(site);
    call.coefficients_gradient = result_data(site, LISTED_TABLE + 1);
    return call;
}

static SearchCall search_call(const Site *site) {
    const Attributes *attributes = &site->node->attributes;
    return (SearchCall){
        .lookers = lookers_of(site),
        .coefficients = operand_data(site, LISTED_PER_HEAD),
        .positions = operand_data(site, LISTED_LISTS),
        .starts = operand_data(site, SEARCH_STARTS),
        .pages = operand_data(site, SEARCH_PAGES),
        .page_size = attributes->attention.page_size,
        .step = attributes->count,
        .longest = attributes->longest,
        .chosen = result_rows(site, 0).data,
        .count = site->node->shape.dims[1],
    };
}

static CoarseCall call_without_scratch(const Site *site) {
    switch (site->node->op) {
    case OP_MATMUL:
        return (CoarseCall){COARSE_MATMUL, .matmul = matmul_call(site)};
    case OP_ATTENTION:
        return (CoarseCall){COARSE_ATTENTION, .attention = attention_forward_call(site)};
    case OP_ATTENTION_BACKWARD:
        return (CoarseCall){COARSE_ATTENTION_BACKWARD, .attention = attention_backward_call(site)};
    case OP_GROUPED_MATMUL:
        return (CoarseCall){COARSE_GROUPED_MATMUL, .grouped = grouped_call(site)};
    case OP_BATCHED_MATMUL:
        return (CoarseCall){COARSE_BATCHED_MATMUL, .batched = batched_call(site)};
    case OP_TOP:
        return (CoarseCall){COARSE_TOP, .top = top_call(site)};
    case OP_SORT:
        return (CoarseCall){COARSE_SORT, .sort = sort_call(site)};
    case OP_LISTED_ATTENTION:
        return (CoarseCall){COARSE_LISTED_ATTENTION,
                            .listed_attention = listed_attention_call(site)};
    case OP_LISTED_ATTENTION_BACKWARD:
        return (CoarseCall){COARSE_LISTED_ATTENTION_BACKWARD,
                            .listed_attention = listed_attention_call(site)};
    case OP_LISTED_SCORES:
        return (CoarseCall){COARSE_LISTED_SCORES, .listed_scores = listed_scores_call(site)};
    case OP_LISTED_SCORES_BACKWARD:
        return (CoarseCall){COARSE_LISTED_SCORES_BACKWARD,
                            .listed_scores = listed_scores_call(site)};
    case OP_SEARCH:
        return (CoarseCall){COARSE_SEARCH, .search = search_call(site)};
    default:
        return (CoarseCall){COARSE_SCATTER, .scatter = scatter_call(site)};
    }
}

CoarseCall program_coarse_call(const Program *program, int32_t step, const Frame *frame) {
    Site site = site_of(program, step, frame);
    CoarseCall call = call_without_scratch(&site);
    if (site.places->scratch != 0) {
        call.scratch = address_of(frame, site.places->scratch, 0);
        call.scratch_bytes = program->memory.storages.items[site.places->scratch].bytes;
    }
    return call;
}
