#include <criterion/criterion.h>
#include <math.h>
#include <sys/mman.h>

#include "api/program.h"
#include "base/random.h"
#include "support/recording_device.h"

enum {
    WIDTH = 32,
    MOST_TENSORS = 32,
    SLOT_BYTES = 16 << 20,
};

#define ALL_SLOTS_BYTES ((size_t)2 * MOST_TENSORS * SLOT_BYTES)

static IngotDevice *open_cpu(void) {
    IngotDevice *device = NULL;
    cr_assert_eq(ingot_device_open((DLDevice){kDLCPU, 0}, 2, NULL, NULL, &device), INGOT_OK);
    return device;
}

static IngotProgram *compile_and_free(IngotDevice *device, IngotGraph *graph) {
    IngotProgram *program = NULL;
    cr_assert_eq(ingot_compile(device, graph, &program), INGOT_OK, "%s", ingot_error());
    ingot_graph_free(graph);
    return program;
}

static void expect_refusal(IngotStatus status, const char *words) {
    cr_expect_eq(status, INGOT_BAD_INPUT, "for \"%s\"", words);
    cr_expect_not_null(strstr(ingot_error(), words), "\"%s\" lacks \"%s\"", ingot_error(), words);
}

// --- A batch with exactly the memory that the program asks for ---

typedef struct {
    IngotTensorInfo infos[MOST_TENSORS];
    IngotTensor tensors[MOST_TENSORS];
    int64_t counts[MOST_TENSORS];
    char *slots; // a tensor ends where its slot does, and the next slot cannot be touched
    IngotBatch batch;
} Tensors;

// State is zeros, inputs and weights are random, and all that is written starts as NaNs.
static void *allocate_elements(char *slot, const IngotTensorInfo *info, int64_t count) {
    size_t size = info->dtype.bits / 8;
    cr_assert_leq(count * size, SLOT_BYTES);
    cr_assert_eq(mprotect(slot, SLOT_BYTES, PROT_READ | PROT_WRITE), 0);
    float *elements = (float *)(slot + SLOT_BYTES - count * size);
    if (info->role == INGOT_OUTPUT || info->role == INGOT_SCRATCH) {
        memset(elements, 0xff, count * size);
    } else if (info->role != INGOT_STATE) {
        for (int64_t index = 0; index < count; index++) {
            elements[index] = (float)(random_bits(strlen(info->name), index) % 2001) / 4000 - 0.25f;
        }
    }
    return elements;
}

static Tensors *allocate_tensors(const IngotProgram *program, const int32_t lengths[2]) {
    Tensors *all = NEW(Tensors);
    all->batch = (IngotBatch){lengths[0] + lengths[1], lengths, 2, all->tensors,
                              ingot_tensor_count(program)};
    cr_assert_leq(all->batch.tensor_count, MOST_TENSORS);
    all->slots = mmap(NULL, ALL_SLOTS_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int64_t index = 0; index < all->batch.tensor_count; index++) {
        IngotTensorInfo *info = &all->infos[index];
        cr_assert_eq(ingot_tensor_info(program, index, all->batch.tokens, info), INGOT_OK);
        all->counts[index] = info->shape[0] * (info->ndim > 1 ? info->shape[1] : 1);
        void *elements =
            allocate_elements(all->slots + 2 * index * SLOT_BYTES, info, all->counts[index]);
        all->tensors[index] = (IngotTensor){
            info->name, {elements, {kDLCPU, 0}, info->ndim, info->dtype, info->shape}};
    }
    return all;
}

static void free_tensors(Tensors *all) {
    munmap(all->slots, ALL_SLOTS_BYTES);
    free(all);
}

static IngotTensor *find(Tensors *all, const char *name) {
    IngotTensor *found = all->tensors;
    while (strcmp(found->name, name) != 0) {
        found++;
    }
    return found;
}

static IngotGraph *attending_layer(const char *recipe) {
    IngotGraph *graph = ingot_graph_create(200, 8, 150);
    IngotValue x = ingot_input(graph, "x", INGOT_FLOAT32, WIDTH);
    IngotValue narrow = ingot_cast(graph, x, INGOT_BFLOAT16);
    IngotValue y = ingot_linear(graph, "layer", narrow, WIDTH, true, INGOT_FLOAT32);
    y = ingot_attention(graph, y, y, y, WIDTH / 2, 1, true, 0);
    ingot_output(graph, "y", ingot_multiply(graph, x, ingot_cast(graph, y, INGOT_FLOAT32)));
    for (const char *const *name = (const char *[]){"x", "y", "layer.weight", "layer.bias", NULL};
         *name != NULL; name++) {
        ingot_differentiate(graph, *name);
    }
    ingot_set_precision(graph, recipe, NULL);
    return graph;
}

// --- Padding ---

static Tensors *run_both_halves(const char *recipe, bool pads) {
    static const int32_t LENGTHS[] = {30, 11};
    IngotDevice *device = open_cpu();
    if (pads) {
        recording_device_wrap(device->device, COPIES_EARLY);
    }
    IngotProgram *program = compile_and_free(device, attending_layer(recipe));
    ingot_device_free(device); // the program still holds it
    Tensors *all = allocate_tensors(program, LENGTHS);
    cr_assert_eq(ingot_forward(program, &all->batch), INGOT_OK, "%s", ingot_error());
    DLTensor *workspace = &find(all, INGOT_WORKSPACE)->tensor;
    memset(workspace->data, 0xff, workspace->shape[0]);
    cr_assert_eq(ingot_backward(program, &all->batch), INGOT_OK, "%s", ingot_error());
    ingot_program_free(program);
    return all;
}

static void expect_same_outputs_with_padding(const char *recipe) {
    Tensors *plain = run_both_halves(recipe, false);
    Tensors *padded = run_both_halves(recipe, true);
    int outputs = 0;
    for (int64_t tensor = 0; tensor < plain->batch.tensor_count; tensor++) {
        const float *expected = plain->tensors[tensor].tensor.data;
        const float *actual = padded->tensors[tensor].tensor.data;
        bool is_output = plain->infos[tensor].role == INGOT_OUTPUT;
        for (int64_t index = 0; is_output && index < plain->counts[tensor]; index++) {
            cr_assert_leq(fabsf(actual[index] - expected[index]), fabsf(expected[index]) / 100,
                          "%s: element %d of tensor %d", recipe, (int)index, (int)tensor);
        }
        outputs += is_output;
    }
    cr_expect_eq(outputs, 4);
    free_tensors(plain);
    free_tensors(padded);
}

Test(api, a_device_that_pads_needs_no_spare_rows_of_the_callers) {
    expect_same_outputs_with_padding("bf16");
    expect_same_outputs_with_padding("fp8_delayed");
}

// --- Refusals ---

static void expect_refused_tensor(IngotProgram *program, Tensors *all, IngotTensor spoiled,
                                  const char *words) {
    IngotTensor *x = find(all, "x");
    IngotTensor sound = *x;
    *x = spoiled;
    expect_refusal(ingot_forward(program, &all->batch), words);
    *x = sound;
}

#define EXPECT_REFUSED_TENSOR(field, value, words)                                                 \
    do {                                                                                           \
        IngotTensor spoiled = *find(all, "x");                                                     \
        spoiled.field = value;                                                                     \
        expect_refused_tensor(program, all, spoiled, words);                                       \
    } while (0)

Test(api, refuses_a_wrong_batch_before_it_writes) {
    IngotDevice *device = open_cpu();
    IngotProgram *program = compile_and_free(device, attending_layer("bf16"));
    int32_t lengths[] = {3, 2};
    Tensors *all = allocate_tensors(program, lengths);
    float *y = find(all, "y")->tensor.data;

    EXPECT_REFUSED_TENSOR(name, "z", "no tensor named z");
    EXPECT_REFUSED_TENSOR(name, "y", "y is given twice");
    EXPECT_REFUSED_TENSOR(name, NULL, "has no name");
    EXPECT_REFUSED_TENSOR(tensor.device.device_type, kDLCUDA, "x is on cuda:0, and the program on");
    EXPECT_REFUSED_TENSOR(tensor.dtype.bits, 16, "x holds float16, and must hold float32");
    EXPECT_REFUSED_TENSOR(tensor.shape, ((int64_t[]){WIDTH, 5}), "[32, 5], and must have [5, 32]");
    EXPECT_REFUSED_TENSOR(tensor.shape, ((int64_t[]){-5, -WIDTH}), "malformed shape");
    EXPECT_REFUSED_TENSOR(tensor.strides, ((int64_t[]){1, 5}), "x is not contiguous");
    EXPECT_REFUSED_TENSOR(tensor.byte_offset, 2, "x is not aligned");
    EXPECT_REFUSED_TENSOR(tensor.data, NULL, "x has no data");
    EXPECT_REFUSED_TENSOR(tensor.data, y + 4, "overlap");

    IngotBatch batch = all->batch;
    batch.tensor_count = 1;
    expect_refusal(ingot_forward(program, &batch), INGOT_SAVED " is missing");
    batch.tokens = 201;
    expect_refusal(ingot_forward(program, &batch), "made for up to 200");
    lengths[1] = 3;
    expect_refusal(ingot_forward(program, &all->batch), "add up to 6");
    lengths[1] = 151;
    expect_refusal(ingot_forward(program, &all->batch), "sequence 1 has 151 tokens");
    expect_refusal(ingot_step(program, &all->batch, 1, 1), "without ingot_minimize");
    expect_refusal(ingot_backward(NULL, &all->batch), "NULL");
    cr_expect(isnan(y[0]));

    free_tensors(all);
    ingot_program_free(program);
    ingot_device_free(device);
}

static void expect_refused_graph(IngotDevice *device, IngotGraph *graph, const char *words) {
    IngotProgram *program = NULL;
    expect_refusal(ingot_compile(device, graph, &program), words);
    cr_expect_null(program);
    expect_refusal(ingot_compile(device, graph, &program), "compiled already");
    ingot_graph_free(graph);
}

// The call may use `graph`, its floats `x` and its indices `ids`.
#define EXPECT_REFUSED_GRAPH(call, words)                                                          \
    do {                                                                                           \
        IngotGraph *graph = ingot_graph_create(8, 1, 8);                                           \
        IngotValue x = ingot_input(graph, "x", INGOT_FLOAT32, 6);                                  \
        IngotValue ids = ingot_input(graph, "ids", INGOT_INT32, 1);                                \
        call;                                                                                      \
        ingot_output(graph, "y", ingot_cross_entropy(graph, x, ids));                              \
        expect_refused_graph(device, graph, words);                                                \
    } while (0)

Test(api, a_graph_keeps_its_first_error) {
    IngotDevice *device = open_cpu();
    IngotGraph *other = ingot_graph_create(8, 1, 8);
    IngotValue foreign = ingot_input(other, "x", INGOT_FLOAT32, 6);

    EXPECT_REFUSED_GRAPH(ingot_gelu(graph, foreign), "ingot_gelu: a value is not one of this");
    EXPECT_REFUSED_GRAPH(ingot_gelu(graph, ids), "takes floats");
    EXPECT_REFUSED_GRAPH(ingot_cross_entropy(graph, x, x), "one column of int32");
    EXPECT_REFUSED_GRAPH(ingot_linear(graph, "a", x, INT64_MAX, 0, INGOT_FLOAT32), "features is");
    EXPECT_REFUSED_GRAPH(ingot_linear(graph, NULL, x, 4, 0, INGOT_FLOAT32), "the name is empty");
    EXPECT_REFUSED_GRAPH(ingot_linear(graph, "a", x, 4, 0, INGOT_INT32), "the type must be");
    EXPECT_REFUSED_GRAPH(ingot_rms_norm(graph, "a", x, 4, 0, INGOT_FLOAT32), "no multiple of 4");
    EXPECT_REFUSED_GRAPH(ingot_rope(graph, x, ids, 3, (float[]){1}, 1), "an even head_size");
    EXPECT_REFUSED_GRAPH(ingot_attention(graph, x, x, x, 6, 1, false, 2), "the window is 2");
    EXPECT_REFUSED_GRAPH(ingot_columns(graph, x, 4, 3), "are not among 6");
    EXPECT_REFUSED_GRAPH(ingot_add(graph, x, ingot_columns(graph, x, 0, 2)), "f32[<=128, 2]");
    EXPECT_REFUSED_GRAPH(ingot_output(graph, "x.gradient", x), "is reserved");
    EXPECT_REFUSED_GRAPH(ingot_output(graph, "y", x), "named y");
    EXPECT_REFUSED_GRAPH(ingot_differentiate(graph, "z"), "no input, output or weight named z");
    EXPECT_REFUSED_GRAPH(ingot_differentiate(graph, "x"), "must name an output");
    EXPECT_REFUSED_GRAPH(ingot_minimize(graph, x, (IngotAdamw){0}), "one column of float32");
    EXPECT_REFUSED_GRAPH(ingot_set_precision(graph, "fp4", NULL), "fp4 is none of");
    EXPECT_REFUSED_GRAPH(ingot_set_precision(graph, "fp8", (const char *[]){"a", NULL}),
                         "no layer named a");
    expect_refused_graph(device, ingot_graph_create(4, 5, 4), "sequences (5)");
    expect_refused_graph(device, other, "no output");
    ingot_device_free(device);

    expect_refusal(ingot_device_open((DLDevice){kDLOpenCL, 0}, 0, NULL, NULL, &device), "neither");
    cr_expect_null(device);
}

// --- Training ---

// After AdamW's first step, each weight has moved by the learning rate, against its gradient.
Test(api, a_step_lowers_the_mean_loss) {
    IngotDevice *device = open_cpu();
    IngotGraph *graph = ingot_graph_create(8, 2, 8);
    IngotValue x = ingot_input(graph, "x", INGOT_FLOAT32, 1);
    IngotValue y = ingot_linear(graph, "line", x, 1, true, INGOT_FLOAT32);
    ingot_output(graph, "same", x);
    ingot_minimize(graph, ingot_scale(graph, y, 3), (IngotAdamw){0.5, 0.5, 1e-8});
    IngotProgram *program = compile_and_free(device, graph);
    Tensors *all = allocate_tensors(program, (int32_t[]){3, 2});
    const float *bias = find(all, "line.bias")->tensor.data;
    float before = *bias;

    expect_refusal(ingot_forward(program, &all->batch), "takes ingot_step");
    cr_assert_eq(ingot_step(program, &all->batch, 0.125, 1), INGOT_OK, "%s", ingot_error());
    cr_expect_float_eq(*bias, before - 0.125, 1e-6);
    const float *moment = find(all, "line.bias:" ROLE_FIRST_MOMENT)->tensor.data;
    cr_expect_float_eq(*moment, 0.5 * 3, 1e-6, "the gradient is that of the mean");
    cr_expect_arr_eq(find(all, "same")->tensor.data, find(all, "x")->tensor.data,
                     5 * sizeof(float));
    free_tensors(all);
    ingot_program_free(program);
    ingot_device_free(device);
}

// --- Callers' kernels ---

// weight × log|x|, which is not finite on a row of padding.
static const char LOGARITHM_FORWARD[] =
    "def forward(x, weight, y, columns, BLOCK: tl.constexpr):\n"
    "    places = tl.program_id(0) * columns + tl.arange(0, BLOCK)\n"
    "    gain = tl.load(weight + tl.arange(0, BLOCK))\n"
    "    tl.store(y + places, gain * tl.log(tl.abs(tl.load(x + places))))\n";
static const char LOGARITHM_BACKWARD[] =
    "def backward(x, weight, d_y, d_x, d_weight, rows, columns, BLOCK: tl.constexpr):\n"
    "    lanes = tl.arange(0, BLOCK)\n"
    "    total = tl.zeros([BLOCK], tl.float32)\n"
    "    for row in range(tl.program_id(0), rows, tl.num_programs(0)):\n"
    "        values = tl.load(x + row * columns + lanes)\n"
    "        gradient = tl.load(d_y + row * columns + lanes)\n"
    "        tl.store(d_x + row * columns + lanes, gradient * tl.load(weight + lanes) / values)\n"
    "        total += gradient * tl.log(tl.abs(values))\n"
    "    tl.store(d_weight + tl.program_id(0) * columns + lanes, total)\n";

static IngotFunction *parse(const char *text) {
    IngotFunction *function = NULL;
    cr_assert_eq(ingot_function_parse(&(IngotSource){"op.py", text, 1}, &function), INGOT_OK);
    return function;
}

static IngotProgram *compile_logarithms(IngotDevice *device) {
    IngotFunction *forward = parse(LOGARITHM_FORWARD);
    IngotFunction *backward = parse(LOGARITHM_BACKWARD);
    IngotGraph *graph = ingot_graph_create(200, 2, 200);
    IngotValue x = ingot_input(graph, "x", INGOT_FLOAT32, 1);
    IngotValue scaled = ingot_linear(graph, "scale", x, 1, false, INGOT_FLOAT32);
    IngotOp op = {forward, backward, 1, {{"gain", 1}}};
    IngotValue y = ingot_custom(graph, "log", &op, &scaled, 0, INGOT_FLOAT32);
    ingot_minimize(graph, y, (IngotAdamw){0, 0.5, 1e-8});
    // Pads the tokens.
    ingot_set_precision(graph, "fp8", (const char *[]){"scale", NULL});
    IngotProgram *program = compile_and_free(device, graph);
    ingot_function_free(forward);
    ingot_function_free(backward);
    return program;
}

static float first_element(Tensors *all, const char *name) {
    return *(const float *)find(all, name)->tensor.data;
}

Test(api, a_callers_op_is_trained_and_never_sees_padding) {
    IngotDevice *device = open_cpu();
    recording_device_wrap(device->device, COPIES_EARLY);
    IngotProgram *program = compile_logarithms(device);
    Tensors *all = allocate_tensors(program, (int32_t[]){3, 2});
    float scale = first_element(all, "scale.weight");
    float gain = first_element(all, "log.gain");
    double mean = 0;
    for (int row = 0; row < 5; row++) {
        mean += logf(fabsf(scale * ((const float *)find(all, "x")->tensor.data)[row])) / 5;
    }
    cr_assert_eq(ingot_step(program, &all->batch, 0.125, 1), INGOT_OK, "%s", ingot_error());
    cr_expect_float_eq(first_element(all, "log.gain:" ROLE_FIRST_MOMENT), mean, 1e-5);
    cr_expect_float_eq(first_element(all, "scale.weight:" ROLE_FIRST_MOMENT), gain / scale, 1e-5);
    free_tensors(all);
    ingot_program_free(program);
    ingot_device_free(device);
}

#define EXPECT_REFUSED_OP(second, words, ...)                                                      \
    EXPECT_REFUSED_GRAPH(ingot_custom(graph, "a", &(IngotOp){__VA_ARGS__},                         \
                                      (IngotValue[]){x, second}, 0, INGOT_FLOAT32),                \
                         words)

Test(api, refuses_an_op_that_does_not_fit) {
    IngotDevice *device = open_cpu();
    IngotFunction *forward = parse(LOGARITHM_FORWARD);
    EXPECT_REFUSED_OP(x, "needs a forward function", NULL);
    EXPECT_REFUSED_OP(x, "at most 4 of both", forward, NULL, 2, {{"a"}, {"b"}, {"c"}});
    EXPECT_REFUSED_OP(ingot_columns(graph, x, 0, 2), "input 1 has 2 columns", forward, NULL, 2);
    EXPECT_REFUSED_OP(x, "op.py:1:1: forward has `y`, for which there is no", forward, NULL, 1);
    EXPECT_REFUSED_OP(x, "a.gradient is reserved", forward, NULL, 1, {{"gradient"}});

    IngotGraph *graph = ingot_graph_create(8, 1, 8);
    IngotValue x = ingot_input(graph, "x", INGOT_FLOAT32, 1);
    IngotOp op = {forward, NULL, 1, {{"gain"}}};
    ingot_minimize(graph, ingot_custom(graph, "a", &op, &x, 0, INGOT_FLOAT32),
                   (IngotAdamw){0.5, 0.5, 1e-8});
    expect_refused_graph(device, graph, "forward has no backward kernel");
    ingot_function_free(forward);
    ingot_device_free(device);
}
