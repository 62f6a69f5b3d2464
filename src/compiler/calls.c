// Turns a program's collectives, kernels and users' ops into calls, given addresses and counts.
#include "base/integer.h"
#include "compiler/call_site.h"

static CollectiveKind collective_kind(const Node *node) {
    switch (node->op) {
    case OP_ALL_GATHER:
        return COLLECTIVE_ALL_GATHER;
    case OP_REDUCE_SCATTER:
        return COLLECTIVE_REDUCE_SCATTER;
    case OP_ALL_REDUCE:
        return node->attributes.reduction == OP_SUM ? COLLECTIVE_SUM : COLLECTIVE_MAXIMUM;
    case OP_TO_EXPERTS:
        return COLLECTIVE_TO_EXPERTS;
    case OP_FROM_EXPERTS:
        return COLLECTIVE_FROM_EXPERTS;
    default:
        return node->attributes.axis == 0 ? COLLECTIVE_TO_ROWS : COLLECTIVE_TO_COLUMNS;
    }
}

// The count of a piece's rows comes from the side that has all of them, as it is the same on every
// rank. On the CPU the last pieces then carry rows that are not live, and that nothing reads.
Collective program_collective(const Program *program, int32_t step, const Frame *frame) {
    Site site = site_of(program, step, frame);
    CollectiveKind kind = collective_kind(site.node);
    bool reads_all_rows = kind == COLLECTIVE_REDUCE_SCATTER || kind == COLLECTIVE_TO_ROWS;
    Shape whole = reads_all_rows ? operand_shape(&site, 0) : current(frame, site.node->shape);
    int32_t pieces = site.node->op == OP_ALL_REDUCE
                         ? 1
                         : mesh_size(&program->graph->mesh, site.node->attributes.ranks);
    Collective collective = {
        .kind = kind,
        .source = operand_rows(&site, 0).data,
        .target = result_rows(&site, 0).data,
        .rows = whole.rank > 0 ? divide_up(whole.dims[0], pieces) : 1,
        .columns = shape_product(whole, 1, whole.rank),
        .dtype = site.node->dtype,
        .scratch = site.places->scratch != 0 ? address_of(frame, site.places->scratch, 0) : NULL,
        .step = step,
    };
    if (kind == COLLECTIVE_TO_EXPERTS || kind == COLLECTIVE_FROM_EXPERTS) {
        collective.offsets = operand_rows(&site, 1).data;
        collective.experts = operand_shape(&site, 1).dims[1] - 1;
    }
    return collective;
}

OpCall program_op_call(const Program *program, int32_t step, const Frame *frame) {
    Site site = site_of(program, step, frame);
    const Node *node = site.node;
    int last = node->shape.rank - 1;
    OpCall call = {
        .op = node->attributes.custom,
        .is_backward = node->op == OP_CUSTOM_BACKWARD,
        .dtype = node->dtype,
        .rows = shape_product(current(frame, node->shape), 0, last),
        .columns = node->shape.dims[last],
        .epsilon = node->attributes.constant,
        .live_count = live_rows_of(&site, node->shape),
        .rows_for_each = node->shape.token_axis != 0 ? shape_product(node->shape, 1, last) : 0,
    };
    for (int operand = 0; operand < node->operand_count; operand++) {
        Rows rows = operand_rows(&site, operand);
        bool is_matrix = graph_operand(program->graph, node, operand)->shape.rank == 2;
        call.tensors[call.tensor_count++] =
            (Rows){rows.data, is_matrix ? rows.stride : call.columns};
    }
    for (int result = 0; result <= node_further_results(node); result++) {
        call.tensors[call.tensor_count++] = (Rows){result_data(&site, result), call.columns};
    }
    return call;
}

static KernelArgument resolve(const Program *program, const Frame *frame, Space space,
                              Argument argument) {
    switch (argument.kind) {
    case ARGUMENT_COUNT:
        return (KernelArgument){.integer = frame->counts[space.token_axis]};
    case ARGUMENT_FIRST_ROW:
        return (KernelArgument){.integer = frame->first_row};
    case ARGUMENT_END_ROW:
        return (KernelArgument){.integer = frame->end_row};
    case ARGUMENT_LIVE_COUNT:
        return (KernelArgument){.pointer = frame->live_counts + space.token_axis};
    default: {
        DType dtype = graph_dtype(program->graph, argument.value);
        return (KernelArgument){
            .pointer = rows_at(frame, program->memory.places[argument.value], dtype).data};
    }
    }
}

KernelLaunch program_kernel_launch(const Program *program, int32_t step, int32_t variant,
                                   const Frame *frame, KernelArgument *arguments) {
    const Step *fused = &program->schedule.steps.items[step];
    const Launch *launch = &program->launches[step];
    const Tiling *tiling = &program->kernels.items[launch->kernel].variants[variant].tiling;
    for (int64_t index = 0; index < launch->arguments.count; index++) {
        arguments[index] = resolve(program, frame, fused->space, launch->arguments.items[index]);
    }
    bool is_streamed = program->memory.streams[step].count > 0;
    int64_t rows = is_streamed ? frame->end_row - frame->first_row : fused->space.rows;
    int32_t axis = fused->space.token_axis;
    if (axis != 0) {
        rows = rows / program->graph->token_axes.items[axis].capacity * frame->counts[axis];
    }
    return (KernelLaunch){
        .programs = tiling_programs(tiling, fused, rows) * tiling->blocks,
        .threads = tiling->row_threads * tiling->column_threads / tiling->blocks,
        .argument_count = (int32_t)launch->arguments.count,
        .arguments = arguments,
    };
}
