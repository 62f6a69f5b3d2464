#include "models/flow.h"

#include "models/model_parts.h"

Value model_velocity(const Model *model, const Network *network, const FlowInputs *inputs) {
    return model->family->velocity(model->config, network, inputs);
}

static Value rows_input(Graph *graph, const char *name, Shape images, Shape row) {
    return graph_input(graph, name, DTYPE_F32, shape_with_rows(images, row));
}

FlowInputs model_flow_inputs(const Model *model, Graph *graph, Shape images, PatchGrid grid,
                             int64_t tokens, DType text_type) {
    FlowFacts facts = model->config->flow;
    FlowInputs inputs = {.grid = grid};
    inputs.latents =
        rows_input(graph, "latents", images, SHAPE(patch_grid_count(grid), facts.patch_size));
    inputs.text = graph_input(graph, "text", text_type,
                              shape_with_rows(images, SHAPE(tokens, facts.text_size)));
    inputs.pooled = rows_input(graph, "pooled", images, SHAPE(facts.pooled_size));
    inputs.times = rows_input(graph, "times", images, SCALAR_SHAPE);
    inputs.guidance = rows_input(graph, "guidance", images, SCALAR_SHAPE);
    inputs.spans = graph_input(graph, "spans", DTYPE_I32, shape_with_rows(images, SHAPE(2)));
    return inputs;
}
