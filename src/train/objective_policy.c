#include "train/objective_policy.h"

#include "base/memory.h"
#include "nn/auxiliary.h"
#include "nn/loss.h"
#include "nn/policy.h"

typedef struct {
    const Recipe *recipe;
    const Head *head;
    Graph *graph;
} Builder;

// What a loss needs of some tokens, or of some sequences. Each is [rows, 1].
typedef struct {
    Value log_ratio;
    Value advantage; // times the row's weights
    Value tokens;    // how many a row stands for; 0 if it is one
} Terms;

// Scalars, which are 0 until something is added.
typedef struct {
    Value loss;
    Value entropy;
    Value divergence;
    Value clipped;
} Totals;

static void add_total(Graph *graph, Value *total, Value terms) {
    auxiliary_add(graph, total, graph_total(graph, terms));
}

// The distribution that is learned is the one that was sampled from.
static Value tempered_logits(const Builder *builder, Body body, int64_t chunk) {
    Graph *graph = builder->graph;
    Value logits = head_logits(builder->head, body, chunk);
    const char *outer = graph_enter(graph, "loss");
    double temperature = builder->recipe->temperature;
    if (temperature != 1) {
        logits = graph_scale(graph, graph_cast(graph, logits, DTYPE_F32), 1 / temperature);
    }
    graph_leave(graph, outer);
    return logits;
}

static Value log_probabilities(const Builder *builder, Value logits, int64_t chunk) {
    Graph *graph = builder->graph;
    Value targets = head_indices(builder->head, graph, "targets", chunk);
    return graph_unary(graph, OP_NEGATE, nn_cross_entropy(graph, logits, targets));
}

static Value report_log_probabilities(const Builder *builder, Value logits, int64_t chunk) {
    Value now = log_probabilities(builder, logits, chunk);
    graph_output(builder->graph, chunk_name("log_probabilities", chunk).text, now);
    return now;
}

Value policy_sampled_input(Graph *graph, const char *name, Shape rows) {
    Shape row = SHAPE(sizeof(SampledTarget) / sizeof(float));
    return graph_input(graph, name, DTYPE_F32, shape_with_rows(rows, row));
}

static Value sampled_of(const Builder *builder, int64_t chunk) {
    return policy_sampled_input(builder->graph, chunk_name("sampled", chunk).text,
                                builder->head->chunks[chunk]);
}

#define SAMPLED(graph, sampled, field) COLUMN_OF(graph, sampled, SampledTarget, field)

static Terms token_terms(const Builder *builder, Value sampled, Value now) {
    Graph *graph = builder->graph;
    Value is_on_policy = graph_binary(graph, OP_LESS, graph_constant_like(graph, now, 0),
                                      SAMPLED(graph, sampled, is_on_policy));
    Value old = graph_select(graph, is_on_policy, graph_unary(graph, OP_STOP_GRADIENT, now),
                             SAMPLED(graph, sampled, old_log_probability));
    Value weight = SAMPLED(graph, sampled, weight);
    double cap = builder->recipe->importance_cap;
    if (cap > 0) {
        Value gap = graph_subtract(graph, old, SAMPLED(graph, sampled, drawn_log_probability));
        weight = graph_multiply(graph, weight, nn_importance_weight(graph, gap, cap));
    }
    return (Terms){graph_subtract(graph, now, old),
                   graph_multiply(graph, weight, SAMPLED(graph, sampled, advantage))};
}

static void add_clipped_loss(const Builder *builder, Terms terms, Totals *totals) {
    Graph *graph = builder->graph;
    const Recipe *recipe = builder->recipe;
    Clipping clipping = {recipe->clip_low, recipe->clip_high, recipe->dual_clip};
    if (terms.tokens != 0) {
        Value one = graph_constant_like(graph, terms.tokens, 1);
        Value length = graph_binary(graph, OP_MAXIMUM, terms.tokens, one); // padding has none
        terms.log_ratio = graph_divide(graph, terms.log_ratio, length);
    }
    ClippedLoss clipped = nn_clipped_loss(graph, terms.log_ratio, terms.advantage, clipping);
    add_total(graph, &totals->loss, clipped.loss);
    add_total(graph, &totals->clipped,
              terms.tokens != 0 ? graph_multiply(graph, clipped.is_clipped, terms.tokens)
                                : clipped.is_clipped);
}

// A sequence may lie in several chunks.
static Terms add_to_sequences(const Builder *builder, Terms sums, Terms terms, int64_t chunk) {
    Graph *graph = builder->graph;
    Value owners = head_indices(builder->head, graph, "owners", chunk);
    Value ones = graph_broadcast(graph, graph_constant_like(graph, terms.log_ratio, 1),
                                 graph_shape(graph, terms.log_ratio));
    return (Terms){
        graph_scatter(graph, OP_SCATTER_ADD, sums.log_ratio, owners, terms.log_ratio),
        graph_scatter(graph, OP_SCATTER_ADD, sums.advantage, owners, terms.advantage),
        graph_scatter(graph, OP_SCATTER_ADD, sums.tokens, owners, ones),
    };
}

static void add_divergence(const Builder *builder, Value sampled, Value divergence,
                           Totals *totals) {
    Graph *graph = builder->graph;
    Value weighted = graph_multiply(graph, divergence, SAMPLED(graph, sampled, weight));
    add_total(graph, &totals->loss, graph_scale(graph, weighted, builder->recipe->kl_coefficient));
    add_total(graph, &totals->divergence, divergence);
}

// One for each chunk, or NULL. They come first, so that the reference's activations are gone before
// the policy keeps any.
static Value *reference_log_probabilities(const Builder *builder, const Network *policy) {
    if (builder->recipe->kl_coefficient == 0) {
        return NULL;
    }
    Network reference = nn_reference(policy);
    Body body = head_body(builder->head, &reference);
    Value *values = ARENA_ARRAY(&builder->graph->arena, Value, builder->head->chunk_count);
    for (int64_t chunk = 0; chunk < builder->head->chunk_count; chunk++) {
        values[chunk] = log_probabilities(builder, tempered_logits(builder, body, chunk), chunk);
    }
    return values;
}

// With one update a step every ratio is 1, and the two levels have the same gradient. That of
// tokens is cheaper, as no chunk's backward pass waits for the other chunks.
static bool takes_whole_sequences(const Recipe *recipe) {
    return recipe->ratio_level == RECIPE_LEVEL_SEQUENCE && recipe_updates_per_step(recipe) > 1;
}

// Returns the loss.
static Value report_totals(Graph *graph, Totals totals) {
    graph_output(graph, "clipped_sum", totals.clipped);
    if (totals.divergence != 0) {
        graph_output(graph, "divergence_sum", totals.divergence);
    }
    return totals.loss;
}

Value policy_loss_sum(const Recipe *recipe, const Head *head, const Network *policy) {
    Graph *graph = policy->graph;
    Builder builder = {recipe, head, graph};
    const Value *reference = reference_log_probabilities(&builder, policy);
    Body body = head_body(head, policy);
    Value zeros = graph_zeros(graph, DTYPE_F32, shape_with_rows(head->per_sequence, SHAPE(1)));
    Terms sequences = {zeros, zeros, zeros};
    Totals totals = {0};
    for (int64_t chunk = 0; chunk < head->chunk_count; chunk++) {
        Value logits = tempered_logits(&builder, body, chunk);
        Value now = report_log_probabilities(&builder, logits, chunk);
        add_total(graph, &totals.entropy, nn_entropy(graph, logits));
        Value sampled = sampled_of(&builder, chunk);
        Terms tokens = token_terms(&builder, sampled, now);
        if (takes_whole_sequences(recipe)) {
            sequences = add_to_sequences(&builder, sequences, tokens, chunk);
        } else {
            add_clipped_loss(&builder, tokens, &totals);
        }
        if (reference != NULL) {
            add_divergence(&builder, sampled, nn_sampled_divergence(graph, now, reference[chunk]),
                           &totals);
        }
    }
    if (takes_whole_sequences(recipe)) {
        add_clipped_loss(&builder, sequences, &totals);
    }
    graph_output(graph, "entropy_sum", totals.entropy);
    return report_totals(graph, totals);
}

Value policy_loss_of_actions(const Recipe *recipe, Graph *graph, Value sampled, Value now,
                             Value divergence) {
    Builder builder = {recipe, NULL, graph};
    Totals totals = {0};
    add_clipped_loss(&builder, token_terms(&builder, sampled, now), &totals);
    if (divergence != 0) {
        add_divergence(&builder, sampled, divergence, &totals);
    }
    return report_totals(graph, totals);
}

Value policy_score_sum(const Recipe *recipe, const Head *head, const Network *policy) {
    Builder builder = {recipe, head, policy->graph};
    Body body = head_body(head, policy);
    Value total = 0;
    for (int64_t chunk = 0; chunk < head->chunk_count; chunk++) {
        Value logits = tempered_logits(&builder, body, chunk);
        add_total(builder.graph, &total, report_log_probabilities(&builder, logits, chunk));
    }
    return graph_unary(builder.graph, OP_NEGATE, total);
}

void policy_feed(Executable *executable, const Batch *batch, Chunk chunk) {
    ChunkName sampled = chunk_name("sampled", chunk.number);
    if (executable_has(executable, sampled.text)) {
        executable_write(executable, sampled.text, batch->sampled + chunk.first);
    }
    ChunkName owners = chunk_name("owners", chunk.number);
    if (executable_has(executable, owners.text)) {
        int32_t *sequences = chunk_sequences(chunk, batch);
        executable_write(executable, owners.text, sequences);
        free(sequences);
    }
}

static bool add_output(Executable *executable, const char *output, double *sum, Error *error) {
    float value = 0;
    bool ok =
        !executable_has(executable, output) || executable_read(executable, output, &value, error);
    *sum += value;
    return ok;
}

bool policy_read(Executable *executable, Batch *batch, PolicySums *sums, Error *error) {
    for (Chunk chunk = CHUNKS_START; chunk_advance(&chunk, executable, batch) && chunk.count > 0;) {
        ChunkName name = chunk_name("log_probabilities", chunk.number);
        if (!executable_read(executable, name.text, batch->log_probabilities + chunk.first,
                             error)) {
            return false;
        }
    }
    return policy_read_sums(executable, sums, error);
}

bool policy_read_sums(Executable *executable, PolicySums *sums, Error *error) {
    return add_output(executable, "entropy_sum", &sums->entropy, error) &&
           add_output(executable, "clipped_sum", &sums->clipped, error) &&
           add_output(executable, "divergence_sum", &sums->divergence, error);
}
