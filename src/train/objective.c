#include "train/objective.h"

#include "base/integer.h"
#include "base/memory.h"
#include "nn/dpo.h"
#include "nn/loss.h"
#include "train/objective_extra.h"
#include "train/objective_flow.h"
#include "train/objective_policy.h"
#include "train/precision.h"

// A context rank's share is whole granules, and tensor ranks divide that evenly. An indexer
// multiplies a tensor rank's share alone, so in 8 bits that is whole granules too.
static int64_t granule_for(const Job *job) {
    int64_t tensor = mesh_size(&job->mesh, MESH_TENSOR);
    bool needs_whole =
        model_facts(job->model)->has_indexer && precision_options(job).scaling != SCALING_NONE;
    int64_t granules =
        needs_whole ? tensor : tensor / greatest_common_divisor(tensor, TOKEN_GRANULE);
    return TOKEN_GRANULE * granules * mesh_size(&job->mesh, MESH_CONTEXT);
}

// Each target's negative log-probability.
static Value chunk_losses(const Head *head, Body body, int64_t chunk) {
    Graph *graph = body.network->graph;
    Value logits = head_logits(head, body, chunk);
    return nn_cross_entropy(graph, logits, head_targets(head, graph, chunk));
}

static Value target_loss_sum(const Head *head, Body body) {
    Graph *graph = body.network->graph;
    Value total = 0;
    for (int64_t chunk = 0; chunk < head->chunk_count; chunk++) {
        Value sum = graph_total(graph, chunk_losses(head, body, chunk));
        total = chunk == 0 ? sum : graph_add(graph, total, sum);
    }
    return total;
}

// Each answer's negative log-probability. An answer may lie in several chunks.
static Value answer_losses(const Head *head, const Network *network, Shape per_pair) {
    Graph *graph = network->graph;
    Body body = head_body(head, network);
    Value sums = graph_zeros(graph, DTYPE_F32, shape_with_rows(per_pair, SHAPE(PAIR_SIDES)));
    for (int64_t chunk = 0; chunk < head->chunk_count; chunk++) {
        Value losses = chunk_losses(head, body, chunk);
        Value pairs = head_indices(head, graph, "pairs", chunk);
        Value sides = head_indices(head, graph, "sides", chunk);
        sums = nn_add_to_answers(graph, sums, losses, pairs, sides);
    }
    return sums;
}

// The reference comes first, so that its activations are gone before the policy keeps any.
static Value pair_loss_sum(const Job *job, const Head *head, const Network *policy, int64_t pairs) {
    Graph *graph = policy->graph;
    Shape per_pair = graph_token_axis(graph, (TokenAxis){"pairs", pairs});
    Network reference = nn_reference(policy);
    Value before = answer_losses(head, &reference, per_pair);
    Value now = answer_losses(head, policy, per_pair);
    Value rewards = nn_dpo_rewards(graph, now, before, job->recipe->dpo_beta);
    graph_output(graph, "rewards", rewards);
    return graph_total(graph, nn_dpo_loss(graph, rewards));
}

static Value task_loss_sum(const Job *job, const Head *head, const Network *network,
                           ObjectiveUse use, BatchSize capacity) {
    const Recipe *recipe = job->recipe;
    if (recipe->task == RECIPE_TASK_DPO) {
        return pair_loss_sum(job, head, network, capacity.sequences / PAIR_SIDES);
    }
    return use == OBJECTIVE_TRAINED ? policy_loss_sum(recipe, head, network)
                                    : policy_score_sum(recipe, head, network);
}

Objective objective_build(Graph *graph, const Job *job, ObjectiveUse use, BatchSize capacity,
                          int64_t head_chunks) {
    if (model_draws_images(job->model)) {
        Value sum = flow_loss_sum(graph, job, use, capacity.sequences);
        return (Objective){sum, sum};
    }
    int64_t granule = granule_for(job);
    Shape per_token =
        graph_token_axis(graph, (TokenAxis){"tokens", round_up(capacity.tokens, granule), granule});
    Shape per_sequence = graph_token_axis(graph, (TokenAxis){"sequences", capacity.sequences});
    Network network = job_network(job, graph);
    network.longest = capacity.longest;
    network.positions = graph_input(graph, "positions", DTYPE_I32, per_token);
    network.spans = graph_input(graph, "spans", DTYPE_I32, shape_with_rows(per_sequence, SHAPE(2)));
    Head head = {job->model, graph_input(graph, "tokens", DTYPE_I32, per_token), per_sequence};
    head_make_chunks(&head, graph, capacity.targets, head_chunks, granule);

    Auxiliary auxiliary;
    if (use != OBJECTIVE_MEASURED) {
        extra_request(job, &head, &network, &auxiliary);
    }
    Value loss_sum = 0;
    Value further_sum = 0;
    if (use != OBJECTIVE_UNUSED && !recipe_predicts_text(job->recipe)) {
        loss_sum = task_loss_sum(job, &head, &network, use, capacity);
    } else {
        Body body = head_body(&head, &network);
        loss_sum = target_loss_sum(&head, body);
        if (use != OBJECTIVE_MEASURED && job->extra.weights[EXTRA_FURTHER] > 0) {
            head.is_further = true;
            head_make_chunks(&head, graph, capacity.targets, head_chunks, granule);
            further_sum = target_loss_sum(&head, extra_further_body(&head, body));
        }
    }
    Objective objective = {loss_sum, loss_sum};
    if (use != OBJECTIVE_MEASURED) {
        extra_gather(job, &network, further_sum, use, &objective);
    }
    return objective;
}

static bool has_pairs(const Executable *executable) {
    return executable_has_axis(executable, "pairs");
}

// The pair that each target belongs to, and its side there.
static void feed_answers(Executable *executable, const Batch *batch, Chunk chunk) {
    int32_t *pairs = chunk_sequences(chunk, batch);
    int32_t *sides = NEW_ARRAY(int32_t, chunk.count);
    for (int64_t index = 0; index < chunk.count; index++) {
        sides[index] = pairs[index] % PAIR_SIDES;
        pairs[index] /= PAIR_SIDES;
    }
    executable_write(executable, chunk_name("pairs", chunk.number).text, pairs);
    executable_write(executable, chunk_name("sides", chunk.number).text, sides);
    free(pairs);
    free(sides);
}

static void feed_targets(Executable *executable, const Batch *batch) {
    for (Chunk chunk = CHUNKS_START; chunk_advance(&chunk, executable, batch);) {
        chunk_feed(chunk, executable, batch);
        if (has_pairs(executable)) {
            feed_answers(executable, batch, chunk);
        } else if (batch->sampled != NULL) {
            policy_feed(executable, batch, chunk);
        }
    }
}

void objective_feed(Executable *executable, const Batch *batch, Int32Array *spans) {
    spans->count = 0;
    if (flow_is_program(executable)) {
        flow_feed(executable, batch, spans);
        return;
    }
    for (int64_t sequence = 0; sequence < batch->size.sequences; sequence++) {
        array_push(spans, batch->offsets[sequence]);
        array_push(spans, batch->offsets[sequence + 1] - batch->offsets[sequence]);
    }
    executable_set_count(executable, "tokens", batch->size.tokens);
    executable_set_count(executable, "sequences", batch->size.sequences);
    if (has_pairs(executable)) {
        executable_set_count(executable, "pairs", batch->size.sequences / PAIR_SIDES);
    }
    executable_write(executable, "tokens", batch->tokens);
    executable_write(executable, "positions", batch->positions);
    executable_write(executable, "spans", spans->items);
    feed_targets(executable, batch);
    extra_feed(executable, batch);
}

static bool read_rewards(Executable *executable, const Batch *batch, PairRewards *sums,
                         Error *error) {
    float *rewards = NEW_ARRAY(float, batch->size.sequences);
    bool ok = executable_read(executable, "rewards", rewards, error);
    for (int64_t sequence = 0; ok && sequence < batch->size.sequences; sequence += PAIR_SIDES) {
        pair_rewards_add(sums, rewards[sequence + PAIR_CHOSEN], rewards[sequence + PAIR_REJECTED]);
    }
    free(rewards);
    return ok;
}

bool objective_read(Executable *executable, Batch *batch, LossSums *sums, Error *error) {
    if (flow_is_program(executable)) {
        return flow_read(executable, batch, &sums->policy, error);
    }
    if (!extra_read(executable, sums, error)) {
        return false;
    }
    if (batch->sampled != NULL) {
        return policy_read(executable, batch, &sums->policy, error);
    }
    return !has_pairs(executable) || read_rewards(executable, batch, &sums->rewards, error);
}

void loss_sums_add_ranks(LossSums *sums, LossSums own, Comm *comm) {
    enum {
        LOSS,
        PAIRS,
        WINS,
        CHOSEN,
        REJECTED,
        ENTROPY,
        DIVERGENCE,
        CLIPPED,
        FIRST_EXTRA
    };
    double all[FIRST_EXTRA + EXTRA_LOSS_COUNT] = {
        [LOSS] = own.loss,
        [PAIRS] = (double)own.rewards.pairs,
        [WINS] = (double)own.rewards.wins,
        [CHOSEN] = own.rewards.chosen,
        [REJECTED] = own.rewards.rejected,
        [ENTROPY] = own.policy.entropy,
        [DIVERGENCE] = own.policy.divergence,
        [CLIPPED] = own.policy.clipped,
    };
    memcpy(all + FIRST_EXTRA, own.extra, sizeof own.extra);
    comm_sum(comm, all, COUNT_OF(all));
    sums->loss += all[LOSS];
    sums->rewards.pairs += (int64_t)all[PAIRS];
    sums->rewards.wins += (int64_t)all[WINS];
    sums->rewards.chosen += all[CHOSEN];
    sums->rewards.rejected += all[REJECTED];
    sums->policy.entropy += all[ENTROPY];
    sums->policy.divergence += all[DIVERGENCE];
    sums->policy.clipped += all[CLIPPED];
    for (ExtraLoss loss = 0; loss < EXTRA_LOSS_COUNT; loss++) {
        sums->extra[loss] += all[FIRST_EXTRA + loss];
    }
    if (expert_loads_size(&own.loads) > 0) {
        comm_sum(comm, own.loads.counts, expert_loads_size(&own.loads));
        expert_loads_add(&sums->loads, &own.loads);
    }
}

int64_t objective_terms(const Recipe *recipe, BatchSize size) {
    if (recipe_is_reinforcement(recipe) && recipe->loss_average == RECIPE_LEVEL_SEQUENCE) {
        return size.sequences;
    }
    return recipe->task == RECIPE_TASK_DPO ? size.sequences / PAIR_SIDES : size.targets;
}

LossScales objective_scales(const Recipe *recipe, BatchSize step) {
    return (LossScales){(float)(1 / (double)objective_terms(recipe, step)),
                        (float)(1 / (double)step.tokens)};
}
