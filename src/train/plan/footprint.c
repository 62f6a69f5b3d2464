#include "train/plan/footprint.h"

#include "base/hash.h"
#include "base/integer.h"
#include "compiler/program.h"
#include "nn/accumulate.h"
#include "runtime/executable.h"
#include "runtime/seat.h"
#include "runtime/workspace.h"
#include "train/checkpoint.h"
#include "train/pipeline.h"
#include "train/plan/groups.h"

typedef struct {
    const Machine *machine;
    int64_t micro_batches;
    Footprint footprint;
    Map states;        // by name, those counted so far
    Map weights;       // the same: a reference model has the trained one's weights again
    int64_t own_bytes; // inputs, outputs and tables
    int64_t recorded_steps;
    int64_t group_bytes;
    ProgramSizes sizes;
} Census;

static void count_parameters(Census *census, const Binding *binding) {
    for (int32_t index = 0; binding_is_parameter(binding) && index < binding->weight_count;
         index++) {
        const Weight *weight = &binding->weights[index];
        int64_t count = shape_count(weight->shape);
        census->footprint.trained_parameters += weight->is_frozen ? 0 : count;
        census->footprint.parameters +=
            map_get_string(&census->weights, weight->name, 0) ? 0 : count;
        census->sizes.largest_weight = max64(census->sizes.largest_weight, count);
        map_put_string(&census->weights, weight->name, 1);
    }
}

static int64_t *part_of_state(MemoryParts *parts, const Binding *binding) {
    if (binding->weight_count == 0) {
        return dtype_is_code(binding->dtype) ? &parts->weights : &parts->workspace;
    }
    if (binding->role == NULL || binding->weights[0].is_frozen) {
        return &parts->weights;
    }
    return strcmp(binding->role, ROLE_GRADIENT_SUM) == 0 ? &parts->gradients : &parts->optimizer;
}

static void count_binding(Census *census, const Binding *binding, const Storage *storage) {
    Footprint *footprint = &census->footprint;
    int64_t bytes = round_up(storage->bytes, STORAGE_ALIGNMENT);
    if (binding->kind != BINDING_STATE || binding->is_cache ||
        map_get_string(&census->states, binding->name, 0) != 0) {
        return;
    }
    map_put_string(&census->states, binding->name, 1);
    count_parameters(census, binding);
    int64_t saved = checkpoint_binding_bytes(binding);
    footprint->checkpoint_bytes += saved;
    census->sizes.checkpoint_tensors += saved > 0 ? binding->weight_count : 0;
    footprint->offloaded_bytes += storage->is_on_host ? bytes : 0;
    if (!storage->is_on_host || machine_is_cpu(census->machine)) {
        *part_of_state(&footprint->parts, binding) += bytes;
        footprint->state_bytes += bytes;
    }
}

// An outline has no kernels yet. Steps with the same ops on the same shapes mostly share one.
static int64_t count_kernels(const Program *program) {
    Map kinds = {0};
    int64_t count = 0;
    for (int64_t number = 0; number < program->schedule.steps.count; number++) {
        const Step *step = &program->schedule.steps.items[number];
        uint64_t kind = 0;
        for (int64_t index = 0; index < step->members.count; index++) {
            const Node *node = graph_node(program->graph, step->members.items[index]);
            int64_t traits[] = {node->op, node->dtype, shape_count(node->shape)};
            kind = hash_bytes(traits, sizeof traits, kind);
        }
        count += !step->is_coarse && map_get(&kinds, &kind, sizeof kind, 0) == 0;
        map_put(&kinds, &kind, sizeof kind, 1);
    }
    map_free(&kinds);
    return count;
}

// One for each size of batch. Full units make two: a whole micro-batch, and a shorter last one.
// The programs of several ranks are not recorded.
static int64_t count_recordings(const Machine *machine, const Program *program) {
    if (mesh_size(&program->graph->mesh, MESH_ALL) > 1) {
        return 0;
    }
    bool reads_batch = false;
    for (int64_t number = 1; number < program->memory.storages.count; number++) {
        reads_batch |= program->memory.storages.items[number].token_axis != 0;
    }
    if (!reads_batch) {
        return 1;
    }
    return machine->has_full_units ? 2 : executable_most_recordings(program);
}

// One for each micro-batch that can be under way.
static void count_seats(Census *census, const Program *program) {
    Footprint *footprint = &census->footprint;
    const MemoryLayout *memory = &program->memory;
    int64_t seats = pipeline_seats(program, census->micro_batches);
    census->own_bytes += seats * (seat_bytes(program) - memory->kept_bytes);
    footprint->parts.activations += seats * memory->kept_bytes;
    footprint->offloaded_bytes += seats * memory->host_bytes;
    if (machine_is_cpu(census->machine)) {
        footprint->parts.activations += seats * memory->host_bytes;
    }
}

static void count_program(Census *census, const Program *program) {
    for (int64_t number = 1; number < program->memory.storages.count; number++) {
        const Storage *storage = &program->memory.storages.items[number];
        if (storage->binding >= 0) {
            count_binding(census, &program->graph->bindings.items[storage->binding], storage);
        }
    }
    census->footprint.shared_bytes =
        max64(census->footprint.shared_bytes, workspace_bytes_for(program));
    census->footprint.cache_bytes =
        max64(census->footprint.cache_bytes, workspace_cache_layout(program->graph).bytes);
    census->sizes.nodes += program->graph->nodes.count;
    census->recorded_steps +=
        program->schedule.steps.count * count_recordings(census->machine, program);
    count_seats(census, program);
    if (machine_is_cpu(census->machine)) {
        census->sizes.kernels += count_kernels(program);
    }
}

// By storage: whether it holds a weight's gradient, or part of the way to one.
static bool *find_gradients(const Program *program) {
    bool *is_gradient = NEW_ARRAY(bool, program->memory.storages.count);
    for (Value value = 1; value < program->graph->nodes.count; value++) {
        const Node *node = graph_node(program->graph, value);
        bool follows_backward =
            node->phase == PHASE_BACKWARD || strcmp(node->scope, SYNCHRONIZE_SCOPE) == 0;
        is_gradient[program->memory.places[value].storage] |=
            follows_backward && node->shape.token_axis == 0;
    }
    return is_gradient;
}

static void count_workspace(Footprint *footprint, const Program *program) {
    MemoryParts *parts = &footprint->parts;
    const MemoryLayout *memory = &program->memory;
    bool *counts = find_gradients(program);
    int64_t gradients = memory_most_live(memory, counts);
    for (int64_t number = 1; number < memory->storages.count; number++) {
        counts[number] |= memory->storages.items[number].token_axis != 0;
    }
    int64_t both = memory_most_live(memory, counts);
    parts->gradients += gradients;
    parts->activations += both - gradients;
    parts->workspace += footprint->shared_bytes - both;
    free(counts);
}

static int64_t sum_of(MemoryParts parts) {
    return parts.weights + parts.gradients + parts.optimizer + parts.activations + parts.workspace;
}

static Footprint add_overheads(const Census *census) {
    const Machine *machine = census->machine;
    Footprint footprint = census->footprint;
    MemoryParts *parts = &footprint.parts;
    parts->workspace += census->own_bytes;
    int64_t frozen = max64(machine->lasting_bytes, machine->early_bytes - sum_of(*parts));
    ProgramSizes sizes = census->sizes;
    sizes.parameters = footprint.parameters;
    sizes.tensor_bytes = machine_is_cpu(machine) ? sum_of(*parts) : footprint.offloaded_bytes;
    int64_t on_host =
        machine_host_overhead(machine, sizes) + (machine_is_cpu(machine) ? frozen : 0);
    footprint.host_bytes = max64(sizes.tensor_bytes + on_host, machine->process.reading_bytes);
    int64_t on_gpu = machine_gpu_overhead(census->recorded_steps, footprint.offloaded_bytes) +
                     census->group_bytes + frozen;
    footprint.overhead_bytes =
        machine_is_cpu(machine) ? footprint.host_bytes - sizes.tensor_bytes : on_gpu;
    parts->workspace += footprint.overhead_bytes;
    footprint.whole_checkpoint_bytes = footprint.checkpoint_bytes;
    footprint.peak_bytes = sum_of(*parts);
    return footprint;
}

Footprint footprint_of(const Machine *machine, Program *const *programs, int count,
                       int64_t micro_batches) {
    Census census = {machine, micro_batches, .group_bytes = groups_bytes(programs, count)};
    const Program *largest = NULL;
    for (int index = 0; index < count; index++) {
        const Program *program = programs[index];
        if (program != NULL) {
            count_program(&census, program);
            bool is_larger = largest == NULL ||
                             program->memory.workspace_bytes > largest->memory.workspace_bytes;
            largest = is_larger ? program : largest;
        }
    }
    map_free(&census.states);
    map_free(&census.weights);

    if (largest != NULL) {
        count_workspace(&census.footprint, largest);
        census.sizes.workspace_bytes = census.footprint.shared_bytes;
    }
    return add_overheads(&census);
}

// What the program adds to a process that has none.
static int64_t frozen_bytes(const Machine *machine, const Frozen *frozen, Error *error) {
    Machine bare = *machine;
    bare.process.reading_bytes = 0;
    Program *program = frozen_outline(frozen, machine->device, error);
    int64_t with = footprint_of(&bare, &program, 1, 1).peak_bytes;
    program_destroy(program);
    return with - footprint_of(&bare, NULL, 0, 1).peak_bytes;
}

bool footprint_add_frozen(Machine *machine, const Job *job, Error *error) {
    int64_t early = 0;
    int64_t lasting = 0;
    for (int64_t index = 0; index < job->early_parts.count; index++) {
        early = max64(early, frozen_bytes(machine, job->early_parts.items[index], error));
    }
    for (int64_t index = 0; index < job->lasting_parts.count; index++) {
        lasting += frozen_bytes(machine, job->lasting_parts.items[index], error);
    }
    machine->early_bytes = early;
    machine->lasting_bytes = lasting;
    return !error_failed(error);
}

Footprint footprint_worse(Footprint a, Footprint b) {
    Footprint worse = b.peak_bytes > a.peak_bytes ? b : a;
    worse.host_bytes = max64(a.host_bytes, b.host_bytes);
    worse.offloaded_bytes = max64(a.offloaded_bytes, b.offloaded_bytes);
    worse.checkpoint_bytes = max64(a.checkpoint_bytes, b.checkpoint_bytes);
    return worse;
}
