#include <criterion/criterion.h>
#include <math.h>

#include "graph/builder.h"
#include "runtime/executable.h"
#include "runtime/weight_transfer.h"
#include "support/scratch.h"

// More than one piece, and no multiple of anything.
enum {
    ROWS = TRANSFER_PIECE / 7 + 1001,
    COUNT = ROWS * 7,
};

typedef struct {
    ThreadPool *threads;
    Device *device;
    Runtime *runtime;
    Executable *executable;
    PlacedWeightArray weights;
} Bench;

static void keep(Graph *graph, Value state) {
    graph_update(graph, state, graph_add(graph, state, state));
}

// One parameter that holds the weights "small" and "large". Its program never runs.
static Graph *merged_graph(DType dtype, bool low_half) {
    static const Weight WEIGHTS[] = {
        {.name = "small", .shape = {2, 0, {3, 7}}, .initial_mean = 1},
        {.name = "large", .shape = {2, 0, {ROWS, 7}}, .initial_deviation = 0.5F},
    };
    Graph *graph = graph_create();
    Binding binding = {"both", BINDING_STATE, dtype, SHAPE(3 + ROWS, 7)};
    binding.weights = WEIGHTS;
    binding.weight_count = 2;
    Value parameter = graph_read(graph, graph_bind(graph, binding));
    keep(graph, graph_companion(graph, parameter, "moment", DTYPE_F32));
    if (low_half) {
        Value low = graph_companion(graph, parameter, ROLE_LOW_HALF, DTYPE_I16);
        Value master = graph_binary(graph, OP_JOIN_HALVES, parameter, low);
        graph_output(graph, "total", graph_total(graph, master));
    } else {
        keep(graph, parameter);
    }
    return graph;
}

static Bench bench_open(DType dtype, bool low_half, int threads) {
    Error error = {0};
    Bench bench = {.threads = thread_pool_create(threads)};
    bench.device = device_open(&(DeviceOptions){DEVICE_CPU, .threads = bench.threads}, &error);
    cr_assert_not_null(bench.device, "%s", error.message);
    bench.runtime = runtime_create(bench.device);
    CompileOptions options = {.device = bench.device, .fuse = true};
    Program *program = compile(merged_graph(dtype, low_half), &options, &error);
    cr_assert_not_null(program, "%s", error.message);
    bench.executable = executable_load(bench.runtime, program, &error);
    cr_assert_not_null(bench.executable, "%s", error.message);
    bench.weights = weights_list(bench.runtime, NULL);
    cr_assert_eq(bench.weights.count, 2);
    return bench;
}

static void bench_close(Bench *bench) {
    array_free(&bench->weights);
    executable_destroy(bench->executable);
    runtime_destroy(bench->runtime);
    device_close(bench->device);
    thread_pool_destroy(bench->threads);
}

static float *read_whole(const Bench *bench, PlacedWeight placed) {
    Error error = {0};
    int64_t count = shape_count(placed.weight->shape);
    float *elements = NEW_ARRAY(float, count);
    cr_assert(weight_read(bench->runtime, placed, 0, count, elements, &error));
    return elements;
}

static float *random_large(const Bench *bench, uint64_t seed) {
    Error error = {0};
    cr_assert(weights_randomize(bench->runtime, bench->weights, seed, &error));
    return read_whole(bench, bench->weights.items[1]);
}

// Takes `found`.
static void assert_rounded(float *found, DType dtype, const float *exact) {
    int64_t wrong = 0;
    for (int64_t index = 0; index < COUNT; index++) {
        float rounded = bf16_to_float(bf16_from_float(exact[index]));
        wrong += found[index] != (dtype == DTYPE_F32 ? exact[index] : rounded);
    }
    cr_assert_eq(wrong, 0);
    free(found);
}

// Rows of 7 straddle the blocks that the threads draw.
Test(weights, random_choices_are_distinct_in_a_row_and_even_in_a_column) {
    enum {
        CHOICES = 9
    };
    Bench bench = bench_open(DTYPE_F32, false, 2);
    Weight table = *bench.weights.items[1].weight;
    table.choices = CHOICES;
    bench.weights.items[1].weight = &table;
    float *drawn = random_large(&bench, 1);
    int64_t counts[7][CHOICES] = {0};
    int64_t wrong = 0;
    for (int64_t row = 0; row < ROWS; row++) {
        unsigned seen = 0;
        for (int column = 0; column < 7; column++) {
            unsigned choice = (unsigned)drawn[row * 7 + column] % CHOICES;
            wrong += (float)choice != drawn[row * 7 + column] || (seen >> choice) % 2;
            seen |= 1U << choice;
            counts[column][choice]++;
        }
    }
    cr_assert_eq(wrong, 0);
    for (int column = 0; column < 7; column++) {
        for (int choice = 0; choice < CHOICES; choice++) {
            double share = (double)counts[column][choice] / ROWS;
            cr_assert(fabs(share - 1.0 / CHOICES) < 3e-3, "%d in %d: %g", choice, column, share);
        }
    }
    free(drawn);
    bench_close(&bench);
}

Test(weights, random_ones_are_normal_and_keyed_on_the_seed) {
    Bench bench = bench_open(DTYPE_F32, false, 1);
    float *first = random_large(&bench, 1);
    float *second = random_large(&bench, 2);
    double sums[5] = {0};
    for (int64_t index = 1; index < COUNT; index++) {
        double unit = first[index] / 0.5;
        sums[0] += unit;
        sums[1] += unit * unit - 1;
        sums[2] += (unit * unit * unit * unit - 3) / 10;
        sums[3] += unit * first[index - 1] / 0.5;
        sums[4] += unit * second[index] / 0.5;
    }
    for (int sum = 0; sum < 5; sum++) {
        cr_assert(fabs(sums[sum] / COUNT) < 3e-3, "sum %d: %g", sum, sums[sum] / COUNT);
    }
    float *small = read_whole(&bench, bench.weights.items[0]);
    cr_assert(small[0] == 1 && small[20] == 1);
    free(small);
    free(first);
    free(second);
    bench_close(&bench);
}

static void save_and_load(const Bench *from, const Bench *to, const char *name, DType dtype) {
    Error error = {0};
    TrainedWeights trained = {from->runtime};
    SavedTensorArray saved = trained_weights_list(trained, dtype);
    cr_assert(weights_save(trained, saved, scratch_path(name), NULL, &error), "%s", error.message);
    array_free(&saved);
    Safetensors *tensors = safetensors_open_folder(scratch_path(name), &error);
    cr_assert(weights_load(to->runtime, to->weights, &(WeightFiles){tensors}, &error), "%s",
              error.message);
    safetensors_close(tensors);
}

Test(weights, halves_are_exact_and_bf16_alone_rounds) {
    Bench wide = bench_open(DTYPE_F32, false, 1);
    Bench split = bench_open(DTYPE_BF16, true, 3);
    Bench narrow = bench_open(DTYPE_BF16, false, 2);
    float *exact = random_large(&wide, 1);
    assert_rounded(random_large(&split, 1), DTYPE_F32, exact);

    save_and_load(&split, &narrow, "fp32", DTYPE_F32);
    assert_rounded(read_whole(&narrow, narrow.weights.items[1]), DTYPE_BF16, exact);
    save_and_load(&split, &wide, "bf16", DTYPE_BF16);
    assert_rounded(read_whole(&wide, wide.weights.items[1]), DTYPE_BF16, exact);
    free(exact);
    bench_close(&wide);
    bench_close(&split);
    bench_close(&narrow);
}

Test(weights, a_write_changes_only_its_own_elements) {
    Bench bench = bench_open(DTYPE_BF16, true, 2);
    PlacedWeightArray moments = weights_list(bench.runtime, "moment");
    cr_assert_eq(moments.count, 2);
    PlacedWeight places[] = {bench.weights.items[1], moments.items[1]};
    for (int index = 0; index < 2; index++) {
        Error error = {0};
        float written[] = {0.1F + (float)index, -1e-30F};
        float found[4];
        cr_assert(weight_write(bench.runtime, places[index], 5, 2, written, &error));
        cr_assert(weight_read(bench.runtime, places[index], 4, 4, found, &error));
        cr_assert(found[0] == 0 && found[1] == written[0]);
        cr_assert(found[2] == written[1] && found[3] == 0);
    }
    array_free(&moments);
    bench_close(&bench);
}
