#include "train/update_rule.h"

#include "compiler/program.h"
#include "nn/muon.h"

static const DType MOMENT_DTYPES[] = {
    [RECIPE_OPTIMIZER_STATE_FP32] = DTYPE_F32,
    [RECIPE_OPTIMIZER_STATE_BF16] = DTYPE_BF16,
    [RECIPE_OPTIMIZER_STATE_INT8] = DTYPE_I8,
};

static AdamwOptions adamw_options(const Recipe *recipe) {
    return (AdamwOptions){
        .beta1 = recipe->adam_beta1,
        .beta2 = recipe->adam_beta2,
        .epsilon = recipe->adam_epsilon,
        .weight_decay = recipe->weight_decay,
        .max_gradient_norm = recipe->max_grad_norm,
        .moment_dtype = MOMENT_DTYPES[recipe->optimizer_state],
    };
}

Value update_rule_append(Graph *graph, const GradientArray *gradients, const Recipe *recipe) {
    AdamwOptions options = adamw_options(recipe);
    if (recipe->optimizer == RECIPE_OPTIMIZER_MUON) {
        return nn_muon(graph, gradients, &options, recipe->muon_momentum);
    }
    return nn_adamw(graph, gradients, &options);
}

// Which inputs a program has depends on its parameters too: an adapter may leave AdamW none.
static void feed(Executable *executable, const char *input, const void *elements) {
    if (executable_has(executable, input)) {
        executable_write(executable, input, elements);
    }
}

void update_rule_feed(Executable *executable, const Recipe *recipe, double learning_rate,
                      int64_t update) {
    AdamwOptions options = adamw_options(recipe);
    AdamwStep for_adamw = adamw_step(&options, learning_rate, update);
    MuonStep for_muon = muon_step(&options, learning_rate);
    RoundingKeys keys = moment_rounding_keys((uint64_t)recipe->seed, update);
    feed(executable, ADAMW_INPUT, &for_adamw);
    feed(executable, MUON_INPUT, &for_muon);
    feed(executable, ROUNDING_INPUT, &keys);
}
