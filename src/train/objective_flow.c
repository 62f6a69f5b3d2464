#include "train/objective_flow.h"

#include "nn/flow.h"
#include "train/objective_policy.h"

#define IMAGES "images"

// The first five are those of model_flow_inputs().
static const char *const NAMES[IMAGE_PARTS] = {
    [IMAGE_LATENTS] = "latents",
    [IMAGE_TEXT] = "text",
    [IMAGE_POOLED] = "pooled",
    [IMAGE_TIME] = "times",
    [IMAGE_GUIDANCE] = "guidance",
    [IMAGE_TARGET] = "targets",
    [IMAGE_MOVE] = "moves",
    [IMAGE_NOISE_KEY] = "noise_keys",
    [IMAGE_SAMPLED] = "sampled",
    [IMAGE_NEXT] = "next",
    [IMAGE_LOG_PROBABILITY] = "log_probabilities",
};

typedef struct {
    const Job *job;
    Graph *graph;
    Shape images;
    Shape row; // an image's latents, as one
    FlowInputs inputs;
    Value targets;
    Value moves;
} Builder;

#define MOVE(builder, field) COLUMN_OF((builder)->graph, (builder)->moves, FlowMove, field)

// It leaves the graph in the loss's scope.
static Value predict_mean(const Builder *builder, const Network *network) {
    Graph *graph = builder->graph;
    graph_leave(graph, "");
    Value velocity = model_velocity(builder->job->model, network, &builder->inputs);
    graph_enter(graph, "loss");
    velocity = graph_reshape_rows(graph, graph_cast(graph, velocity, DTYPE_F32), builder->row);
    Value latents = graph_reshape_rows(graph, builder->inputs.latents, builder->row);
    Value kept = graph_multiply(graph, latents, MOVE(builder, of_latents));
    return graph_add(graph, kept, graph_multiply(graph, velocity, MOVE(builder, of_velocity)));
}

static Value report_log_probability(const Builder *builder, Value next, Value mean) {
    Value density = nn_gaussian_log_density(builder->graph, next, mean, MOVE(builder, deviation));
    graph_output(builder->graph, NAMES[IMAGE_LOG_PROBABILITY], density);
    return density;
}

static void draw_next(const Builder *builder, Value mean) {
    Graph *graph = builder->graph;
    Value keys = graph_input(graph, NAMES[IMAGE_NOISE_KEY], DTYPE_I32, builder->images);
    Value noise = nn_normal_noise(graph, keys, builder->row.dims[0]);
    Value next = graph_add(graph, mean, graph_multiply(graph, noise, MOVE(builder, deviation)));
    graph_output(graph, NAMES[IMAGE_NEXT], next);
    report_log_probability(builder, next, mean);
}

// The reference comes first, so that its activations are gone before the policy keeps any.
static Value policy_loss(const Builder *builder, const Network *policy) {
    Graph *graph = builder->graph;
    const Recipe *recipe = builder->job->recipe;
    Network reference = nn_reference(policy);
    Value first_mean = recipe->kl_coefficient > 0 ? predict_mean(builder, &reference) : 0;
    Value mean = predict_mean(builder, policy);
    Value now = report_log_probability(builder, builder->targets, mean);
    Value divergence =
        first_mean != 0 ? nn_gaussian_divergence(graph, mean, first_mean, MOVE(builder, deviation))
                        : 0;
    Value sampled = policy_sampled_input(graph, NAMES[IMAGE_SAMPLED], builder->images);
    return policy_loss_of_actions(recipe, graph, sampled, now, divergence);
}

static Value distance_sum(const Builder *builder, const Network *network, ObjectiveUse use) {
    Value mean = predict_mean(builder, network);
    if (use == OBJECTIVE_MEASURED) {
        draw_next(builder, mean);
    }
    return graph_total(builder->graph,
                       nn_mean_square_distance(builder->graph, builder->targets, mean));
}

// An image is so much work that its axis is never padded.
Value flow_loss_sum(Graph *graph, const Job *job, ObjectiveUse use, int64_t images) {
    const Autoencoder *autoencoder = &job->autoencoder;
    Builder builder = {job, graph, graph_token_axis(graph, (TokenAxis){IMAGES, images, 1}),
                       SHAPE(patch_grid_count(autoencoder->grid) * autoencoder->patch_size)};
    builder.inputs = model_flow_inputs(job->model, graph, builder.images, autoencoder->grid,
                                       job->recipe->max_length, job_dtype(job));
    builder.targets = graph_input(graph, NAMES[IMAGE_TARGET], DTYPE_F32,
                                  shape_with_rows(builder.images, builder.row));
    builder.moves =
        graph_input(graph, NAMES[IMAGE_MOVE], DTYPE_F32,
                    shape_with_rows(builder.images, SHAPE(sizeof(FlowMove) / sizeof(float))));
    Network network = job_network(job, graph);
    bool is_policy = use == OBJECTIVE_TRAINED && recipe_is_reinforcement(job->recipe);
    Value sum = is_policy ? policy_loss(&builder, &network) : distance_sum(&builder, &network, use);
    graph_leave(graph, "");
    return sum;
}

bool flow_is_program(const Executable *executable) {
    return executable_has_axis(executable, IMAGES);
}

void flow_feed(Executable *executable, const Batch *batch, Int32Array *spans) {
    for (int64_t image = 0; image < batch->size.sequences; image++) {
        array_push(spans, (int32_t)(image * batch->size.longest));
        array_push(spans, (int32_t)batch->size.longest);
    }
    executable_set_count(executable, IMAGES, batch->size.sequences);
    executable_write(executable, "spans", spans->items);
    for (ImagePart part = 0; part < IMAGE_INPUTS; part++) {
        if (executable_has(executable, NAMES[part])) {
            executable_write(executable, NAMES[part], batch->images[part].bytes);
        }
    }
}

static bool read_part(Executable *executable, Batch *batch, ImagePart part, int64_t bytes,
                      Error *error) {
    Buffer *result = &batch->images[part];
    buffer_truncate(result, 0);
    return !executable_has(executable, NAMES[part]) ||
           executable_read(executable, NAMES[part], buffer_extend(result, bytes), error);
}

bool flow_read(Executable *executable, Batch *batch, PolicySums *sums, Error *error) {
    int64_t numbers = batch->size.sequences * (int64_t)sizeof(float);
    return read_part(executable, batch, IMAGE_NEXT, batch->images[IMAGE_LATENTS].size, error) &&
           read_part(executable, batch, IMAGE_LOG_PROBABILITY, numbers, error) &&
           policy_read_sums(executable, sums, error);
}
