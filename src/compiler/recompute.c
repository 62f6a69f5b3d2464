// Drops forward values, and replays the steps that made them just before they are next needed.
//
// This works on the fused schedule, so no other step changes. A replay holds no reduction, as their
// results are small and always kept. So its values are the first ones bit for bit, in any tiling.
#include <assert.h>

#include "base/integer.h"
#include "compiler/schedule.h"
#include "graph/custom.h"

#define NEVER INT32_MAX

typedef struct {
    int32_t layer;           // or -1
    int32_t backward_reader; // the first step of a later phase that reads it, or NEVER
    bool is_pinned;          // its place or its time is dictated, so it is made once
    bool crosses_layers;
    bool is_from_state; // it is made from state alone, as a dequantized weight is
    bool is_dropped;
    bool is_wanted; // dropped, and needed again
    bool is_back;   // replayed, and still there
    int32_t visit;  // in which it was last made or read
} Fate;

typedef struct {
    Schedule *schedule;
    const Graph *graph;
    Savings savings;
    int32_t layers;
    Fate *fates;     // by value
    StepArray steps; // with the replays
    int32_t layer;   // of the last product among those
    int32_t visit;   // counts the changes of that layer
} Recomputer;

static const Step *step_making(const Recomputer *recomputer, Value value) {
    return &recomputer->schedule->steps.items[recomputer->schedule->step_of[value]];
}

static bool is_made_forward(const Recomputer *recomputer, Value value) {
    return recomputer->schedule->step_of[value] >= 0 &&
           graph_node(recomputer->graph, value)->phase == PHASE_FORWARD &&
           step_making(recomputer, value)->phase == PHASE_FORWARD;
}

// A concatenation of activations has no step. Its sources are its pieces, which are made in place.
static bool is_joined_forward(const Node *node) {
    return node->op == OP_CONCATENATE && node->phase == PHASE_FORWARD &&
           node->shape.token_axis != 0 && !node->attributes.is_column_major;
}

static Value piece_of(const Graph *graph, const Node *concatenation, int operand) {
    return graph_view_base(graph, concatenation->operands[operand]);
}

static void trace_sources(Schedule *schedule, Expression *expression, const Step *step,
                          Value member) {
    Int32Array *sources = &schedule->sources[member];
    if (step->is_coarse) {
        for (int64_t index = 0; index < step->reads.count; index++) {
            array_push(sources, step->reads.items[index].value);
        }
        return;
    }
    expression_trace(expression, schedule->graph, schedule->roots, &schedule->indices, step->space,
                     member);
    for (int64_t index = 0; index < expression->leaves.count; index++) {
        array_push(sources, expression->leaves.items[index].value);
    }
}

static void find_sources(Schedule *schedule) {
    schedule->sources = NEW_ARRAY(Int32Array, schedule->graph->nodes.count);
    Expression expression = {0};
    for (int64_t number = 0; number < schedule->steps.count; number++) {
        const Step *step = &schedule->steps.items[number];
        for (int64_t index = 0; step->phase == PHASE_FORWARD && index < step->members.count;
             index++) {
            trace_sources(schedule, &expression, step, step->members.items[index]);
        }
    }
    expression_free(&expression);
    for (Value value = 1; value < schedule->graph->nodes.count; value++) {
        const Node *node = graph_node(schedule->graph, value);
        for (int operand = 0; is_joined_forward(node) && operand < node->operand_count; operand++) {
            array_push(&schedule->sources[value], piece_of(schedule->graph, node, operand));
        }
    }
}

static const Int32Array *sources_of(const Recomputer *recomputer, Value value) {
    return &recomputer->schedule->sources[value];
}

// --- What is known of each value ---

static void study_sources(Recomputer *recomputer) {
    const Graph *graph = recomputer->graph;
    for (Value value = 1; value < graph->nodes.count; value++) {
        const Node *node = graph_node(graph, value);
        Fate *fate = &recomputer->fates[value];
        fate->is_from_state = node->op == OP_ELEMENT
                                  ? recomputer->fates[node->operands[0]].is_from_state
                                  : node->op == OP_READ && node->shape.token_axis == 0;
        if (!is_made_forward(recomputer, value) && !is_joined_forward(node)) {
            continue;
        }
        fate->layer = graph_layer_of(recomputer->graph, node->scope);
        fate->is_from_state = node->shape.token_axis == 0 &&
                              (node_kind(node) != KIND_COARSE || node->op == OP_ALL_GATHER);
        const Int32Array *sources = sources_of(recomputer, value);
        for (int64_t index = 0; index < sources->count; index++) {
            Fate *source = &recomputer->fates[sources->items[index]];
            source->crosses_layers |= source->layer != fate->layer;
            fate->is_from_state &= source->is_from_state;
        }
    }
}

// Returns the last step before which a replay could be needed.
static int32_t study_readers(Recomputer *recomputer) {
    const Schedule *schedule = recomputer->schedule;
    int32_t last = 0;
    for (int32_t number = 0; number < schedule->steps.count; number++) {
        const Step *step = &schedule->steps.items[number];
        for (int64_t index = 0; index < step->reads.count; index++) {
            Value leaf = step->reads.items[index].value;
            Fate *fate = &recomputer->fates[leaf];
            if (step->phase != PHASE_FORWARD && fate->backward_reader == NEVER) {
                fate->backward_reader = number;
            }
            if ((is_made_forward(recomputer, leaf) ||
                 is_joined_forward(graph_node(recomputer->graph, leaf))) &&
                (step->phase != PHASE_FORWARD || fate->is_from_state)) {
                last = number;
            }
        }
    }
    return last;
}

static void pin_dictated_places(Recomputer *recomputer) {
    const Graph *graph = recomputer->graph;
    for (int64_t index = 0; index < graph->bindings.count; index++) {
        recomputer->fates[graph->bindings.items[index].written].is_pinned = true;
    }
    for (Value value = 1; value < graph->nodes.count; value++) {
        const Node *node = graph_node(graph, value);
        if (node->op == OP_ELEMENT) {
            recomputer->fates[node->operands[0]].is_pinned = true;
        }
        if (node_overwritten_operand(node) >= 0) {
            recomputer->fates[node->operands[node_overwritten_operand(node)]].is_pinned = true;
            recomputer->fates[value].is_pinned = true;
        }
    }
}

// A value cannot be made again from state that changes before step `end`.
static void pin_readers_of_changed_state(Recomputer *recomputer, int32_t end) {
    for (Value value = 1; value < recomputer->graph->nodes.count; value++) {
        const Int32Array *sources = sources_of(recomputer, value);
        for (int64_t index = 0; index < sources->count; index++) {
            const Binding *state = graph_binding_read_by(recomputer->graph, sources->items[index]);
            recomputer->fates[value].is_pinned |=
                state != NULL && state->written != 0 &&
                recomputer->schedule->step_of[state->written] <= end;
        }
    }
}

// --- What is dropped ---

// Whether the value is a whole tensor of its step's, and no reduction's result.
static bool is_bulk(const Recomputer *recomputer, Value value) {
    const Node *node = graph_node(recomputer->graph, value);
    if (!is_made_forward(recomputer, value) || node_kind(node) == KIND_REDUCTION) {
        return false;
    }
    const Step *step = step_making(recomputer, value);
    return step->is_coarse || space_level(step->space, node) == LEVEL_ELEMENT;
}

static bool follows_from_kept_values(Recomputer *recomputer, Value value) {
    const Int32Array *sources = sources_of(recomputer, value);
    for (int64_t index = 0; index < sources->count; index++) {
        Value source = sources->items[index];
        if (is_bulk(recomputer, source) && recomputer->fates[source].backward_reader == NEVER) {
            return false;
        }
    }
    return !step_making(recomputer, value)->is_coarse ||
           node_is_custom(graph_node(recomputer->graph, value));
}

// Whether another chunk's product is made before the backward pass takes this value. That happens
// where the gradient of each chunk depends on the losses of all.
static bool outlives_its_chunk(const Recomputer *recomputer, Value value) {
    const Schedule *schedule = recomputer->schedule;
    int32_t axis = graph_shape(recomputer->graph, value).token_axis;
    int64_t end = min64(recomputer->fates[value].backward_reader, schedule->steps.count);
    for (int64_t number = schedule->step_of[value]; number < end; number++) {
        const Node *node = schedule_node(schedule, number);
        if (node->op == OP_MATMUL && node->shape.token_axis != axis &&
            recomputer->graph->token_axes.items[node->shape.token_axis].is_chunk) {
            return true;
        }
    }
    return false;
}

static RecomputeLevel level_of(const Recomputer *recomputer, int32_t layer) {
    Savings savings = recomputer->savings;
    bool is_lighter = layer >= recomputer->layers - savings.lighter_layers;
    return (RecomputeLevel)max64((int64_t)savings.recompute - is_lighter, RECOMPUTE_NOTHING);
}

static bool should_drop(Recomputer *recomputer, Value value) {
    const Node *node = graph_node(recomputer->graph, value);
    const Fate *fate = &recomputer->fates[value];
    if (!is_bulk(recomputer, value) || fate->is_pinned) {
        return false;
    }
    if (node->shape.token_axis == 0) {
        return fate->is_from_state && node->shape.rank > 1;
    }
    if (recomputer->graph->token_axes.items[node->shape.token_axis].is_chunk) {
        return outlives_its_chunk(recomputer, value);
    }
    if (fate->layer < 0 || fate->crosses_layers) {
        return false;
    }
    switch (level_of(recomputer, fate->layer)) {
    case RECOMPUTE_NOTHING:
        return false;
    case RECOMPUTE_POINTWISE:
        return node->op == OP_ALL_GATHER || follows_from_kept_values(recomputer, value);
    case RECOMPUTE_MATMULS:
        return node->op != OP_ATTENTION && node->op != OP_LISTED_ATTENTION && node->op != OP_SEARCH;
    default:
        return true;
    }
}

// The pieces share its memory, so all are dropped with it or none is.
static bool should_drop_whole(Recomputer *recomputer, Value value) {
    const Node *node = graph_node(recomputer->graph, value);
    const Fate *fate = &recomputer->fates[value];
    bool drops = is_joined_forward(node) && !fate->is_pinned && !fate->crosses_layers &&
                 fate->layer >= 0 && level_of(recomputer, fate->layer) >= RECOMPUTE_MATMULS;
    for (int operand = 0; drops && operand < node->operand_count; operand++) {
        drops = should_drop(recomputer, piece_of(recomputer->graph, node, operand));
    }
    for (int operand = 0; !drops && operand < node->operand_count; operand++) {
        recomputer->fates[piece_of(recomputer->graph, node, operand)].is_pinned = true;
    }
    return drops;
}

static void choose_fates(Recomputer *recomputer) {
    for (Value value = (Value)recomputer->graph->nodes.count - 1; value > 0; value--) {
        Fate *fate = &recomputer->fates[value];
        bool is_joined = graph_node(recomputer->graph, value)->op == OP_CONCATENATE;
        fate->is_dropped = (is_joined ? should_drop_whole : should_drop)(recomputer, value);
        fate->is_wanted = fate->is_dropped && (fate->is_wanted || fate->backward_reader != NEVER);
        const Int32Array *sources = sources_of(recomputer, value);
        for (int64_t index = 0; fate->is_wanted && index < sources->count; index++) {
            recomputer->fates[sources->items[index]].is_wanted = true;
        }
    }
}

// --- Replaying ---

static bool has_member(const Step *step, Value value) {
    for (int64_t index = 0; index < step->members.count; index++) {
        if (step->members.items[index] == value) {
            return true;
        }
    }
    return false;
}

static void add_to_replay(Recomputer *recomputer, Step *replay, Value member) {
    array_push(&replay->members, member);
    replay->needs |= needs_of(graph_node(recomputer->graph, member));
    const Int32Array *sources = sources_of(recomputer, member);
    for (int64_t index = 0; index < sources->count; index++) {
        Value source = sources->items[index];
        if (!has_member(replay, source) && step_find_read(replay, source) == NULL) {
            array_push(&replay->reads, (StepRead){source});
        }
    }
}

// The value's step, cut down to it and to the other activations that will be needed again.
static Step replay_of(Recomputer *recomputer, Value value) {
    const Step *first = step_making(recomputer, value);
    Step replay = {.is_coarse = first->is_coarse, .phase = PHASE_BACKWARD, .space = first->space};
    replay.is_collective = first->is_collective;
    replay.is_replay = true;
    for (int64_t index = 0; index < first->members.count; index++) {
        Value member = first->members.items[index];
        const Fate *fate = &recomputer->fates[member];
        if (member == value || (fate->is_wanted && !fate->is_back && !fate->is_from_state &&
                                !recomputer->fates[value].is_from_state)) {
            add_to_replay(recomputer, &replay, member);
        }
    }
    assert(replay.members.count > 0);
    return replay;
}

static bool is_gathered_state(const Recomputer *recomputer, Value value) {
    return recomputer->fates[value].is_from_state &&
           graph_node(recomputer->graph, value)->op == OP_ALL_GATHER;
}

static bool is_at_hand(const Recomputer *recomputer, Value value) {
    const Fate *fate = &recomputer->fates[value];
    return fate->is_back &&
           (!is_gathered_state(recomputer, value) || fate->visit == recomputer->visit);
}

// A value made from state is cheap to make and large to keep, so it serves one step. One that is
// gathered from other ranks serves until the products of another layer begin.
static void append_step(Recomputer *recomputer, Step step) {
    array_push(&recomputer->steps, step);
    const Node *node = graph_node(recomputer->graph, step.members.items[0]);
    if (node_is_product(node) &&
        graph_layer_of(recomputer->graph, node->scope) != recomputer->layer) {
        recomputer->layer = graph_layer_of(recomputer->graph, node->scope);
        recomputer->visit++;
    }
    for (int64_t index = 0; index < step.reads.count; index++) {
        Value leaf = step.reads.items[index].value;
        Fate *fate = &recomputer->fates[leaf];
        fate->is_back &= !fate->is_from_state || is_gathered_state(recomputer, leaf);
        fate->visit = recomputer->visit;
    }
    for (int64_t index = 0; index < step.members.count; index++) {
        Fate *fate = &recomputer->fates[step.members.items[index]];
        fate->is_back = step.is_replay || fate->is_from_state;
        fate->visit = recomputer->visit;
    }
}

static void bring_back_reads(Recomputer *recomputer, const Step *step, bool from_state);

static void append_replay(Recomputer *recomputer, Value value) {
    Step replay = replay_of(recomputer, value);
    bring_back_reads(recomputer, &replay, false);
    bring_back_reads(recomputer, &replay, true);
    const Step *first = step_making(recomputer, value);
    const Step *previous = &array_last(&recomputer->steps);
    if (first->product != 0 && has_member(previous, first->product) &&
        step_find_read(&replay, first->product) != NULL) {
        replay.product = first->product;
        replay.product_parts = first->product_parts;
    }
    append_step(recomputer, replay);
}

static void bring_back(Recomputer *recomputer, Value value) {
    if (!is_joined_forward(graph_node(recomputer->graph, value))) {
        append_replay(recomputer, value);
        return;
    }
    const Int32Array *pieces = sources_of(recomputer, value);
    for (int64_t index = 0; index < pieces->count; index++) {
        if (!recomputer->fates[pieces->items[index]].is_back) {
            append_replay(recomputer, pieces->items[index]);
        }
    }
    recomputer->fates[value].is_back = true;
}

// Activations come first, since replaying them may use up the values made from state.
static void bring_back_reads(Recomputer *recomputer, const Step *step, bool from_state) {
    for (int64_t index = 0; index < step->reads.count; index++) {
        Value leaf = step->reads.items[index].value;
        const Fate *fate = &recomputer->fates[leaf];
        if (fate->is_dropped && !is_at_hand(recomputer, leaf) &&
            fate->is_from_state == from_state && (from_state || step->phase != PHASE_FORWARD)) {
            bring_back(recomputer, leaf);
        }
    }
}

// Nothing may come between a matmul and its epilogue.
static void insert_replays(Recomputer *recomputer) {
    const StepArray *steps = &recomputer->schedule->steps;
    for (int64_t first = 0, end = 0; first < steps->count; first = end) {
        end = first + 1 + (first + 1 < steps->count && steps->items[first + 1].product != 0);
        for (int from_state = 0; from_state < 2; from_state++) {
            for (int64_t number = first; number < end; number++) {
                bring_back_reads(recomputer, &steps->items[number], from_state);
            }
        }
        for (int64_t number = first; number < end; number++) {
            append_step(recomputer, steps->items[number]);
        }
    }
}

static void remove_replays(Schedule *schedule) {
    StepArray firsts = {0};
    for (int64_t number = 0; number < schedule->steps.count; number++) {
        Step *step = &schedule->steps.items[number];
        if (step->is_replay) {
            step_free(step);
        } else {
            array_push(&firsts, *step);
        }
    }
    schedule_replace_steps(schedule, firsts);
}

void schedule_recompute(Schedule *schedule, Savings savings) {
    if (schedule->sources == NULL) {
        find_sources(schedule);
    }
    remove_replays(schedule);
    const Graph *graph = schedule->graph;
    Recomputer recomputer = {schedule, graph, savings, graph_count_layers(graph),
                             NEW_ARRAY(Fate, graph->nodes.count)};
    for (Value value = 0; value < graph->nodes.count; value++) {
        recomputer.fates[value] = (Fate){.layer = -1, .backward_reader = NEVER};
    }
    study_sources(&recomputer);
    pin_dictated_places(&recomputer);
    pin_readers_of_changed_state(&recomputer, study_readers(&recomputer));
    choose_fates(&recomputer);
    insert_replays(&recomputer);
    schedule_replace_steps(schedule, recomputer.steps);
    free(recomputer.fates);
}
