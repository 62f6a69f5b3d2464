// Each rank's parameter is held to a cut of one rank's, made here by coordinates.
#include "base/integer.h"
#include "base/nf4.h"
#include "graph/builder.h"
#include "runtime/weights.h"
#include "support/cpu_rig.h"
#include "support/scratch.h"

typedef struct {
    Weight weights[3];
    int32_t count;
    Placement placement;
    Mesh mesh;
} Layout;

static Weight drawn(const char *name, Shape shape, int32_t sections) {
    return (Weight){name, shape, .initial_deviation = 1, .sections = sections};
}

static Binding whole_binding(const Layout *layout) {
    Binding binding = {"p", BINDING_STATE, DTYPE_F32, layout->weights[0].shape};
    for (int32_t part = 1; part < layout->count; part++) {
        binding.shape.dims[0] += layout->weights[part].shape.dims[0];
    }
    binding.weights = layout->weights;
    binding.weight_count = layout->count;
    return binding;
}

static Binding placed_binding(const Layout *layout, Binding binding) {
    binding.placement = layout->placement;
    if (binding.placement.is_split) {
        binding.shape.dims[binding.placement.split_axis] /= layout->mesh.tensor;
    }
    if (binding.placement.is_sharded) {
        binding.shape.dims[0] = divide_up(binding.shape.dims[0], layout->mesh.shards);
    }
    return binding;
}

// Its program never runs.
static CpuRig load(Binding binding, const Mesh *mesh) {
    CpuRig rig = cpu_rig_open(2);
    Graph *graph = graph_create();
    Value parameter = graph_read(graph, graph_bind(graph, binding));
    graph_output(graph, "row", graph_slice(graph, parameter, 0, 0, 1));
    if (binding.dtype == DTYPE_I8) {
        Shape blocks = SHAPE(binding.shape.dims[0], 1);
        Value scales =
            graph_encoded_companion(graph, parameter, NF4_SCALES_ROLE, DTYPE_F32, blocks);
        graph_output(graph, "scale", graph_slice(graph, scales, 0, 0, 1));
    }
    Error error = {0};
    Program *program = compile(graph, &(CompileOptions){rig.device, .fuse = true}, &error);
    cr_assert_not_null(program, "%s", error.message);
    Executable *executable = executable_load(rig.runtime, program, &error);
    cr_assert_not_null(executable, "%s", error.message);
    executable_destroy(executable);
    runtime_set_ranks(rig.runtime, NULL, mesh);
    return rig;
}

// From the files, or else at random.
static const void *fill(const CpuRig *rig, const Safetensors *tensors) {
    Error error = {0};
    PlacedWeightArray places = weights_list_all(rig->runtime);
    cr_assert(tensors != NULL ? weights_load(rig->runtime, places, &(WeightFiles){tensors}, &error)
                              : weights_randomize(rig->runtime, places, 3, &error),
              "%s", error.message);
    array_free(&places);
    return runtime_find_state(rig->runtime, "p")->data;
}

static bool is_in_split(const Layout *layout, const Weight *weight, int64_t element) {
    if (!layout->placement.is_split) {
        return true;
    }
    int axis = layout->placement.split_axis;
    Shape shape = weight->shape;
    int64_t coordinate = element / shape_product(shape, axis + 1, shape.rank) % shape.dims[axis];
    int64_t section = shape.dims[axis] / max64(weight->sections, 1);
    return coordinate % section / (section / layout->mesh.tensor) ==
           mesh_place(&layout->mesh, MESH_TENSOR);
}

// The rank's whole split, and zeros after it.
static float *cut(const Layout *layout, const float *whole, int64_t size) {
    float *kept = calloc((size_t)size, sizeof *kept);
    int64_t count = 0;
    for (int32_t part = 0; part < layout->count; part++) {
        const Weight *weight = &layout->weights[part];
        for (int64_t element = 0; element < shape_count(weight->shape); element++, whole++) {
            if (is_in_split(layout, weight, element)) {
                kept[count++] = *whole;
            }
        }
    }
    return kept;
}

static void check_blocks(const Binding *binding, const Mesh *mesh, const float *whole,
                         const float *own) {
    for (int32_t part = 0; part < binding->weight_count; part++) {
        WeightSlice slice = weight_slice(binding, part, mesh);
        WeightBlocks blocks = weight_blocks(slice);
        int64_t count = 0;
        for (const WeightBlock *block = blocks.items; block < blocks.items + blocks.count;
             block++) {
            for (int64_t row = 0; row < block->rows; row++) {
                cr_assert_arr_eq(own + block->offset + row * block->columns,
                                 whole + block->first + row * block->stride,
                                 (size_t)block->columns * sizeof(float));
            }
            count += block->rows * block->columns;
        }
        cr_assert_eq(count, slice.count);
        whole += shape_count(binding->weights[part].shape);
    }
}

static void check_layout(Layout layout) {
    CpuRig alone = load(whole_binding(&layout), &(Mesh){0});
    const float *whole = fill(&alone, NULL);
    Error error = {0};
    TrainedWeights trained = {alone.runtime};
    SavedTensorArray saved = trained_weights_list(trained, DTYPE_F32);
    cr_assert(weights_save(trained, saved, scratch_path("model"), NULL, &error));
    array_free(&saved);
    Safetensors *tensors = safetensors_open_folder(scratch_path("model"), &error);

    Binding binding = placed_binding(&layout, whole_binding(&layout));
    int64_t size = shape_count(binding.shape);
    for (Mesh *mesh = &layout.mesh; mesh->rank < mesh_size(mesh, MESH_ALL); mesh->rank++) {
        float *expected = cut(&layout, whole, size * mesh_size(mesh, MESH_SHARD));
        int64_t shard = layout.placement.is_sharded ? mesh_place(mesh, MESH_SHARD) : 0;
        for (int is_read = 0; is_read < 2; is_read++) {
            CpuRig rig = load(binding, mesh);
            const float *own = fill(&rig, is_read ? tensors : NULL);
            cr_assert_arr_eq(own, expected + shard * size, (size_t)size * sizeof(float));
            check_blocks(&binding, mesh, whole, own);
            cpu_rig_close(&rig);
        }
        free(expected);
    }
    safetensors_close(tensors);
    cpu_rig_close(&alone);
}

Test(weight_slice, merged_rows_are_split_each_and_sharded_together) {
    check_layout((Layout){
        {drawn("q", SHAPE(12, 901), 0), drawn("k", SHAPE(4, 901), 0), drawn("v", SHAPE(4, 901), 0)},
        3,
        {.is_split = true, .is_sharded = true},
        {.tensor = 2, .data = 3, .shards = 3},
    });
}

Test(weight_slice, columns_are_split_by_sections) {
    check_layout((Layout){
        {drawn("qkv", SHAPE(41, 3 * 2 * 50), 3)},
        1,
        {.is_split = true, .split_axis = 1, .is_sharded = true},
        {.tensor = 2, .data = 2, .shards = 2},
    });
}

Test(weight_slice, shards_may_cut_sections_of_rows) {
    check_layout((Layout){
        {drawn("qkv", SHAPE(5 * 2 * 4, 7), 5)},
        1,
        {.is_split = true, .is_sharded = true},
        {.tensor = 2, .data = 3, .shards = 3},
    });
}

Test(weight_slice, vectors_are_split_and_copied) {
    check_layout((Layout){
        {drawn("bias", SHAPE(3 * 8), 3)},
        1,
        {.is_split = true},
        {.tensor = 4, .data = 2, .shards = 2},
    });
}

Test(weight_slice, a_last_shard_may_be_padding_alone) {
    check_layout(
        (Layout){{drawn("w", SHAPE(5, 3), 0)}, 1, {.is_sharded = true}, {.data = 4, .shards = 4}});
}

// Each expert has two weights. Three shards cut through a rank's two experts, and need padding.
Test(weight_slice, experts_are_dealt_out_and_then_sharded) {
    Weight weights[8];
    char names[COUNT_OF(weights)][2] = {0};
    for (int part = 0; part < COUNT_OF(weights); part++) {
        names[part][0] = (char)('a' + part);
        weights[part] = drawn(names[part], SHAPE(2, 5), 0);
    }
    Binding binding = {"p",          BINDING_STATE,      DTYPE_F32,
                       SHAPE(16, 5), .weights = weights, .weight_count = COUNT_OF(weights)};
    CpuRig alone = load(binding, &(Mesh){0});
    const float *whole = fill(&alone, NULL);
    binding.experts = 4;
    binding.shape = SHAPE(3, 5);
    binding.placement = (Placement){.is_sharded = true, .unsharded_rows = 8, .is_by_expert = true};
    for (Mesh mesh = {.tensor = 2, .data = 3, .shards = 3, .experts = 2}; mesh.rank < 6;
         mesh.rank++) {
        int64_t first_row = mesh.rank / 2 * INT64_C(3);
        float expected[3 * 5] = {0};
        memcpy(expected, whole + (mesh.rank % 2 * INT64_C(8) + first_row) * 5,
               (size_t)min64(3, 8 - first_row) * 5 * sizeof(float));
        CpuRig rig = load(binding, &mesh);
        const float *own = fill(&rig, NULL);
        cr_assert_arr_eq(own, expected, sizeof expected);
        check_blocks(&binding, &mesh, whole, own);
        cpu_rig_close(&rig);
    }
    cpu_rig_close(&alone);
}

static void check_shard(const CpuRig *alone, const CpuRig *rig, const char *name, int32_t rank) {
    const State *whole = runtime_find_state(alone->runtime, name);
    const State *own = runtime_find_state(rig->runtime, name);
    int64_t start = rank * own->bytes;
    cr_assert_arr_eq(own->data, (const char *)whole->data + start,
                     (size_t)min64(own->bytes, whole->bytes - start));
}

// Blocks straddle rows, and the last one is not full.
Test(weight_slice, nf4_is_sharded_by_blocks) {
    Layout layout = {{drawn("a", SHAPE(8, 24), 0), drawn("b", SHAPE(19, 24), 0)},
                     2,
                     {.is_sharded = true},
                     {.data = 3, .shards = 3}};
    Binding binding = whole_binding(&layout);
    binding.dtype = DTYPE_I8;
    binding.shape = SHAPE(divide_up(shape_count(binding.shape), NF4_BLOCK), NF4_BLOCK_BYTES);
    CpuRig alone = load(binding, &(Mesh){0});
    fill(&alone, NULL);
    for (; layout.mesh.rank < 3; layout.mesh.rank++) {
        CpuRig rig = load(placed_binding(&layout, binding), &layout.mesh);
        fill(&rig, NULL);
        check_shard(&alone, &rig, "p", layout.mesh.rank);
        check_shard(&alone, &rig, "p:" NF4_SCALES_ROLE, layout.mesh.rank);
        cpu_rig_close(&rig);
    }
    cpu_rig_close(&alone);
}
