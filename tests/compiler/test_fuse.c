// What ends up in one kernel. Nothing runs here.
#include <criterion/criterion.h>

#include "nn/activation.h"
#include "nn/linear.h"
#include "nn/norm.h"
#include "support/paper_device.h"
#include "support/training_graph.h"

#define TOKENS 512
#define HIDDEN 1024

static PaperDevice paper;

static Device *(*const DEVICES[])(PaperDevice *) = {
    paper_cpu,
#ifdef INGOT_HAVE_CUDA
    paper_h100,
#endif
};

static void output_gradients(Graph *graph, GradientArray *gradients, void *context) {
    (void)context;
    for (int64_t index = 0; index < gradients->count; index++) {
        const char *name = arena_format(&graph->arena, "gradient %d", (int)index);
        graph_output(graph, name, gradients->items[index].gradient);
    }
}

static Program *compiled(Graph *graph, Device *device, bool fuse) {
    CompileOptions options = {device, fuse};
    options.handle_gradients = graph->objective ? output_gradients : NULL;
    Error error = {0};
    Program *program = compile(graph, &options, &error);
    cr_assert_not_null(program, "%s", error.message);
    return program;
}

static int count_kernels(const Program *program, Phase phase) {
    int count = 0;
    for (int64_t number = 0; number < program->schedule.steps.count; number++) {
        const Step *step = &program->schedule.steps.items[number];
        count += !step->is_coarse && step->phase == phase;
    }
    return count;
}

// --- Layers that the compiler has never seen ---

typedef Value Norm(const Network *network, Value x);
typedef Value Gate(const Network *network, Value gate, Value up);

static Value rms_norm(const Network *network, Value x) {
    return nn_rms_norm(network, "norm", x, AXIS_HIDDEN, 1e-6);
}

static Value mean(Graph *graph, Value x) {
    return graph_scale(graph, graph_reduce(graph, OP_SUM, x, -1), 1.0 / HIDDEN);
}

// Without a bias, so that it has as many gradients to finish as RMSNorm.
static Value layer_norm(const Network *network, Value x) {
    Graph *graph = network->graph;
    Value gain = graph_cast(graph, nn_weight(network, (Weight){"gain", SHAPE(HIDDEN)}), DTYPE_F32);
    Value wide = graph_cast(graph, x, DTYPE_F32);
    Value centred = graph_subtract(graph, wide, mean(graph, wide));
    Value variance = mean(graph, graph_multiply(graph, centred, centred));
    Value scale = graph_unary(graph, OP_RSQRT, graph_shift(graph, variance, 1e-6));
    Value y = graph_multiply(graph, graph_multiply(graph, centred, scale), gain);
    return graph_cast(graph, y, network->dtype);
}

static Value gelu_gate(const Network *network, Value gate, Value up) {
    Graph *graph = network->graph;
    Value x = graph_cast(graph, gate, DTYPE_F32);
    Value cube = graph_multiply(graph, graph_multiply(graph, x, x), x);
    Value inner = graph_add(graph, x, graph_scale(graph, cube, 0.044715));
    Value curve = graph_unary(graph, OP_TANH, graph_scale(graph, inner, 0.7978845608));
    Value gelu = graph_multiply(graph, graph_scale(graph, x, 0.5), graph_shift(graph, curve, 1));
    Value product = graph_multiply(graph, gelu, graph_cast(graph, up, DTYPE_F32));
    return graph_cast(graph, product, graph_dtype(graph, gate));
}

static Value activations(Graph *graph, const char *name) {
    Shape shape = {2, graph_find_token_axis(graph, "tokens"), {TOKENS, HIDDEN}};
    return graph_input(graph, name, DTYPE_BF16, shape);
}

static Network create_network(void) {
    Graph *graph = graph_create();
    graph_token_axis(graph, (TokenAxis){"tokens", TOKENS, 128});
    return (Network){graph, DTYPE_BF16};
}

static Program *compile_block(Device *device, Norm *norm, Gate *gate) {
    Network network = create_network();
    Graph *graph = network.graph;
    LinearOptions square = {HIDDEN};
    Value x = norm(&network, nn_linear(&network, "in", activations(graph, "x"), square));
    Value gates = nn_linear(&network, "gate", x, square);
    x = gate(&network, gates, nn_linear(&network, "up", x, square));
    x = graph_multiply(graph, nn_linear(&network, "down", x, square), activations(graph, "y"));
    graph->objective = graph_total(graph, graph_cast(graph, x, DTYPE_F32));
    graph_output(graph, "loss", graph->objective);
    return compiled(graph, device, true);
}

static void assert_no_wide_tensor_is_stored(const Program *program) {
    for (Value value = 1; value < program->graph->nodes.count; value++) {
        const Node *node = graph_node(program->graph, value);
        bool is_wide = node->dtype == DTYPE_F32 && node->shape.token_axis != 0 &&
                       shape_count(node->shape) > TOKENS;
        cr_assert(!is_wide || program->memory.places[value].storage == 0, "%s: %s is stored",
                  node->scope, op_info(node->op)->name);
    }
}

Test(fuse, does_as_well_on_layer_norm_and_gelu_as_on_rms_norm_and_swiglu) {
    for (int device = 0; device < COUNT_OF(DEVICES); device++) {
        Program *known = compile_block(DEVICES[device](&paper), rms_norm, nn_swiglu);
        Program *novel = compile_block(DEVICES[device](&paper), layer_norm, gelu_gate);
        // The norm, the gate, and the two stages of the objective's sum.
        cr_assert_eq(count_kernels(known, PHASE_FORWARD), 4);
        cr_assert_eq(count_kernels(novel, PHASE_FORWARD), 4);
        cr_assert_eq(count_kernels(novel, PHASE_BACKWARD), count_kernels(known, PHASE_BACKWARD));
        assert_no_wide_tensor_is_stored(known);
        assert_no_wide_tensor_is_stored(novel);
        program_destroy(known);
        program_destroy(novel);
    }
}

Test(fuse, gives_each_op_a_kernel_when_off) {
    for (int fuse = 0; fuse < 2; fuse++) {
        Graph *graph = create_network().graph;
        // Two casts, a sigmoid, two products and a cast.
        Value gate = activations(graph, "gate");
        graph_output(graph, "y", nn_swiglu(&(Network){graph}, gate, activations(graph, "up")));
        Program *program = compiled(graph, paper_cpu(&paper), fuse);
        cr_assert_eq(program->schedule.steps.count, fuse ? 1 : 6);
        program_destroy(program);
    }
}

// --- A training step ---

static Program *compile_qwen3(Device *device, int layers) {
    Buffer config = {0};
    buffer_format(&config,
                  "{\"model_type\": \"qwen3\", \"hidden_size\": 1024, \"head_dim\": 128, "
                  "\"intermediate_size\": 3072, \"num_attention_heads\": 16, "
                  "\"num_key_value_heads\": 8, \"vocab_size\": 151936, \"num_hidden_layers\": %d}",
                  layers);
    Error error = {0};
    Program *program =
        compile_training_step(config.bytes, TOKENS, (CompileOptions){device, true}, &error);
    cr_assert_not_null(program, "%s", error.message);
    buffer_free(&config);
    return program;
}

// The first coarse step of the phase whose scope ends with `name`.
static int32_t find_coarse(const Program *program, Phase phase, const char *name) {
    for (int32_t number = 0; number < program->schedule.steps.count; number++) {
        const Step *step = &program->schedule.steps.items[number];
        const char *found = strstr(program_step_scope(program, number), name);
        if (step->is_coarse && step->phase == phase && found && strcmp(found, name) == 0) {
            return number;
        }
    }
    cr_assert_fail("there is no step in %s", name);
    return -1;
}

// The kernels up to the next coarse step that walk several elements for each token.
static int count_passes_after(const Program *program, Phase phase, const char *name) {
    const Step *step = &program->schedule.steps.items[find_coarse(program, phase, name)];
    int count = 0;
    for (step++; !step->is_coarse; step++) {
        count += step->space.token_axis != 0 && step->space.columns > 1;
    }
    return count;
}

Test(fuse, makes_one_pass_between_the_coarse_steps_of_a_layer) {
    for (int device = 0; device < COUNT_OF(DEVICES); device++) {
        Program *program = compile_qwen3(DEVICES[device](&paper), 2);
        // The residual with the norm.
        cr_assert_eq(count_passes_after(program, PHASE_FORWARD, "1.self_attn.o_proj"), 1);
        cr_assert_eq(count_passes_after(program, PHASE_FORWARD, "0.mlp.down_proj"), 1);
        // The norm with RoPE, for the queries and for the keys.
        cr_assert_eq(count_passes_after(program, PHASE_FORWARD, "1.self_attn.q_proj+k_proj+v_proj"),
                     2);
        cr_assert_eq(count_passes_after(program, PHASE_BACKWARD, "1.self_attn"), 2);
        program_destroy(program);
    }
}

Test(fuse, turns_logits_into_their_gradient_in_one_kernel_and_in_place) {
    for (int device = 0; device < COUNT_OF(DEVICES); device++) {
        Program *program = compile_qwen3(DEVICES[device](&paper), 1);
        cr_assert_eq(count_passes_after(program, PHASE_FORWARD, "lm_head"), 1);
        const Step *steps = program->schedule.steps.items;
        Value logits = steps[find_coarse(program, PHASE_FORWARD, "lm_head")].members.items[0];
        Value gradient =
            steps[find_coarse(program, PHASE_BACKWARD, "lm_head")].reads.items[0].value;
        cr_assert_neq(gradient, logits);
        cr_assert_eq(program->memory.places[gradient].storage,
                     program->memory.places[logits].storage);
        program_destroy(program);
    }
}

// One kernel writes the parameter and its companions, and stores nothing else.
static void assert_updated_in_one_kernel(const Program *program, const Binding *parameter) {
    int32_t number = program->schedule.step_of[parameter->written];
    const Step *step = &program->schedule.steps.items[number];
    cr_assert_not_null(step_find_read(step, parameter->read), "%s", parameter->name);
    int stored = 0;
    for (int64_t index = 0; index < step->members.count; index++) {
        int32_t storage = program->memory.places[step->members.items[index]].storage;
        if (storage != 0) {
            int32_t binding = program->memory.storages.items[storage].binding;
            cr_assert_geq(binding, 0, "%s", parameter->name);
            cr_assert_eq(program->graph->bindings.items[binding].weights, parameter->weights);
            stored++;
        }
    }
    cr_assert_eq(stored, 4, "%s", parameter->name); // with its low half and two moments
}

Test(fuse, updates_each_parameter_in_one_kernel_and_in_place) {
    for (int device = 0; device < COUNT_OF(DEVICES); device++) {
        Program *program = compile_qwen3(DEVICES[device](&paper), 1);
        int parameters = 0;
        for (int64_t index = 0; index < program->graph->bindings.count; index++) {
            const Binding *binding = &program->graph->bindings.items[index];
            if (binding_is_parameter(binding) && binding->read != 0) {
                assert_updated_in_one_kernel(program, binding);
                parameters++;
            }
        }
        cr_assert_eq(parameters, 11);
        program_destroy(program);
    }
}

Test(fuse, needs_no_new_kernel_for_more_layers) {
    for (int device = 0; device < COUNT_OF(DEVICES); device++) {
        Program *shallow = compile_qwen3(DEVICES[device](&paper), 3);
        Program *deep = compile_qwen3(DEVICES[device](&paper), 7);
        cr_assert_gt(deep->schedule.steps.count, 2 * shallow->schedule.steps.count);
        cr_assert_eq(deep->kernels.count, shallow->kernels.count);
        program_destroy(shallow);
        program_destroy(deep);
    }
}

#ifdef INGOT_HAVE_CUDA
// Whether the sum of a product and so many other tensors can be that product's epilogue.
static bool sum_is_epilogue(int addends) {
    Graph *graph = graph_create();
    Shape shape = SHAPE(HIDDEN, HIDDEN);
    Value x = graph_input(graph, "x", DTYPE_BF16, shape);
    Value sum = graph_matmul(graph, x, false, x, true);
    for (int number = 0; number < addends; number++) {
        const char *name = arena_format(&graph->arena, "addend %d", number);
        sum = graph_add(graph, sum, graph_input(graph, name, DTYPE_BF16, shape));
    }
    graph_output(graph, "sum", sum);
    Program *program = compiled(graph, paper_h100(&paper), true);
    bool is_epilogue = program->schedule.steps.items[1].product != 0;
    program_destroy(program);
    return is_epilogue;
}

Test(fuse, makes_no_epilogue_of_a_kernel_with_many_loads) {
    cr_expect(sum_is_epilogue(7));
    cr_expect(!sum_is_epilogue(8));
}
#endif
