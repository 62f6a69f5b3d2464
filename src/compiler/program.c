#include "compiler/program.h"

#include <inttypes.h>

#include "compiler/overlap.h"
#include "graph/print.h"

// The sizes of coarse calls are asked with every count at its capacity, and made-up addresses.
static int64_t scratch_bytes(const Program *program, int32_t number) {
    const Step *step = &program->schedule.steps.items[number];
    const Node *node = schedule_node(&program->schedule, number);
    if (!step->is_coarse || step->is_collective || node_is_custom(node)) {
        return node->op == OP_ALL_TO_ALL ? node_bytes(node) : 0;
    }
    Frame frame = {.counts = program->capacities, .is_full = true};
    CoarseCall call = program_coarse_call(program, number, &frame);
    return program->device->ops->scratch_bytes(program->device, &call);
}

static void add_scratch(Program *program) {
    for (int32_t step = 0; step < program->schedule.steps.count; step++) {
        int64_t bytes = scratch_bytes(program, step);
        if (bytes > 0) {
            program->memory.coarse[step].scratch =
                memory_add_storage(&program->memory, bytes, (StepSpan){step, step});
        }
    }
}

Program *program_create(Graph *graph, Schedule schedule, Device *device) {
    Program *program = NEW(Program);
    *program = (Program){.graph = graph, .device = device, .schedule = schedule};
    program->capacities = ARENA_ARRAY(&graph->arena, int64_t, graph->token_axes.count);
    for (int64_t axis = 0; axis < graph->token_axes.count; axis++) {
        program->capacities[axis] = graph->token_axes.items[axis].capacity;
    }
    return program;
}

void program_arrange(Program *program, Savings savings) {
    schedule_recompute(&program->schedule, savings);
    memory_layout_free(&program->memory);
    program->memory = memory_assign(&program->schedule);
    if (savings.offload_activations) {
        memory_offload_activations(&program->memory, &program->schedule);
    }
    if (savings.is_offloaded != NULL) {
        memory_offload_state(&program->memory, &program->schedule, savings);
    }
    memory_overlap_collectives(&program->memory, &program->schedule);
    add_scratch(program);
    memory_keep_across(&program->memory, schedule_cut(&program->schedule));
    program->memory.workspace_bytes = memory_most_live(&program->memory, NULL);
}

void program_pack(Program *program) {
    memory_pack(&program->memory);
}

void program_destroy(Program *program) {
    if (program == NULL) {
        return;
    }
    for (int64_t step = 0; program->launches != NULL && step < program->schedule.steps.count;
         step++) {
        array_free(&program->launches[step].arguments);
    }
    free(program->launches);
    array_free(&program->kernels);
    memory_layout_free(&program->memory);
    schedule_free(&program->schedule);
    graph_destroy(program->graph);
    free(program);
}

const Graph *program_graph(const Program *program) {
    return program->graph;
}

// A kernel is named after its last real op, which is what its other ops lead up to.
const char *program_step_scope(const Program *program, int32_t step) {
    const Int32Array *members = &program->schedule.steps.items[step].members;
    int64_t index = members->count - 1;
    while (index > 0 && graph_node(program->graph, members->items[index])->op == OP_COPY) {
        index--;
    }
    return graph_node(program->graph, members->items[index])->scope;
}

// Marks the ops in a kernel's expression for `value`.
static void mark_ops(const Program *program, int32_t step, Value value, bool *seen, bool *ops) {
    if (seen[value] || step_find_read(&program->schedule.steps.items[step], value) != NULL) {
        return;
    }
    const Node *node = graph_node(program->graph, value);
    seen[value] = true;
    ops[node->op] = true;
    for (int operand = 0; operand < node->operand_count; operand++) {
        mark_ops(program, step, node->operands[operand], seen, ops);
    }
}

// How much an op says about a kernel. A description names only those that say most.
static int prominence(Op op) {
    const OpInfo *info = op_info(op);
    if (info->kind == KIND_SOURCE || info->kind == KIND_VIEW || op == OP_COPY) {
        return op == OP_COPY ? 0 : -1;
    }
    return info->costly || info->kind != KIND_POINTWISE ? 2 : 1;
}

void program_describe_step(const Program *program, int32_t step, Buffer *text) {
    const Int32Array *members = &program->schedule.steps.items[step].members;
    bool *seen = NEW_ARRAY(bool, program->graph->nodes.count);
    bool ops[OP_COUNT] = {false};
    for (int64_t index = 0; index < members->count; index++) {
        mark_ops(program, step, members->items[index], seen, ops);
    }
    free(seen);
    int64_t start = text->size;
    for (int wanted = 2; wanted >= 0 && text->size == start; wanted--) {
        for (Op op = OP_NONE; op < OP_COUNT; op++) {
            if (ops[op] && prominence(op) == wanted) {
                buffer_format(text, "%s%s", text->size > start ? " " : "", op_info(op)->name);
            }
        }
    }
    const Node *node = schedule_node(&program->schedule, step);
    if (node_is_custom(node)) {
        buffer_format(text, " %s", node->attributes.custom->name);
    }
}

static void print_ranks(const Program *program, int32_t step, Buffer *text) {
    const Node *node = schedule_node(&program->schedule, step);
    buffer_format(text, " over %s", mesh_axes_text(node->attributes.ranks).text);
    for (int64_t index = 0; index < program->memory.exchanges.count; index++) {
        Exchange exchange = program->memory.exchanges.items[index];
        if (exchange.step == step) {
            buffer_format(text, " (from %d steps before, due %d after)", step - exchange.start,
                          exchange.due - step);
        }
    }
}

static void print_step(const Program *program, int32_t number, Buffer *text) {
    const Step *step = &program->schedule.steps.items[number];
    buffer_format(text, "%s %s: ", phase_name(step->phase), program_step_scope(program, number));
    program_describe_step(program, number, text);
    if (!step->is_coarse) {
        buffer_format(text, " (kernel %d, %" PRId64 " x %" PRId64 ")",
                      program->launches[number].kernel, step->space.rows, step->space.columns);
    }
    if (step->is_collective) {
        print_ranks(program, number, text);
    }
    buffer_append_string(text, step->product != 0 ? " (or epilogue)" : "");
    buffer_append_string(text, step->is_replay ? " (again)" : "");
    buffer_append_string(text, program->memory.streams[number].count > 0 ? " (streamed)" : "");
    for (int64_t index = 0; index < step->reads.count; index++) {
        buffer_format(text, " %%%d", step->reads.items[index].value);
    }
    buffer_append_string(text, " ->");
    for (int64_t index = 0; index < step->members.count; index++) {
        Value member = step->members.items[index];
        const Node *node = graph_node(program->graph, member);
        if (program->memory.places[member].storage != 0) {
            buffer_format(text, " %%%d:%s%s", member, dtype_name(node->dtype),
                          shape_text(node->shape).text);
        }
    }
    buffer_append_byte(text, '\n');
}

void program_print(const Program *program, Buffer *text) {
    buffer_format(
        text, "# %" PRId64 " steps, %" PRId64 " distinct kernels, %" PRId64 " bytes of workspace\n",
        program->schedule.steps.count, program->kernels.count, program->memory.workspace_bytes);
    for (int32_t step = 0; step < program->schedule.steps.count; step++) {
        print_step(program, step, text);
    }
}
