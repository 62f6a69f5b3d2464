#include "train/job_kernels.h"

#include "base/prefix.h"
#include "jit/op.h"
#include "models/folder.h"
#include "nn/activation.h"
#include "nn/norm.h"

static const CustomOp *const PARTS[] = {&NN_SWIGLU, &NN_GELU, &NN_RMS_NORM, &NN_LAYER_NORM};
static const char *const SUFFIXES[] = {"_forward", "_backward"};

#define PART_NAMES "swiglu, gelu, rms_norm or layer_norm"

static bool has_tuning(const TritonEntry *entry, Error *error) {
    TritonConfigs configs = {0};
    bool is_tuned = !triton_entry_configs(entry, &configs, error) || configs.count > 0;
    for (int32_t index = 0; index < triton_parameter_count(triton_entry_function(entry)); index++) {
        is_tuned |= triton_entry_marks(entry, index).has_heuristic;
    }
    return is_tuned;
}

// NULL, with no error, if the file has no such name.
static const TritonFunction *find_function(TritonModule *module, const char *name, Error *error) {
    TritonGlobals globals = triton_module_globals(module);
    if (!globals.resolve(globals.context, name, &(TritonValue){0}, error)) {
        return NULL;
    }
    const TritonEntry *entry = triton_module_find(module, name, error);
    if (entry != NULL && has_tuning(entry, error)) {
        place_record(error, triton_entry_place(entry),
                     "%s has autotune or heuristics, but an op's launch is fixed; give its "
                     "settings as defaults",
                     name);
    }
    return error_failed(error) ? NULL : triton_entry_function(entry);
}

// The same if it has neither function.
static const CustomOp *find_op(Job *job, const CustomOp *part, Error *error) {
    CustomKernels kernels = {.reporter = job->reporter};
    for (int way = 0; way < 2 && !error_failed(error); way++) {
        const char *name = arena_format(&job->arena, "%s%s", part->name, SUFFIXES[way]);
        kernels.functions[way] = find_function(job->kernels, name, error);
    }
    for (int way = 0; way < 2; way++) {
        if (kernels.functions[way] != NULL && kernels.functions[!way] == NULL) {
            place_record(error, triton_function_place(kernels.functions[way]),
                         "%s%s needs its %s%s", part->name, SUFFIXES[way], part->name,
                         SUFFIXES[!way]);
        }
    }
    bool is_found = kernels.functions[0] != NULL && !error_failed(error);
    return is_found ? op_create(part, kernels, &job->arena, error) : NULL;
}

static bool find_ops(Job *job, Error *error) {
    job->replacements = ARENA_ARRAY(&job->arena, const CustomOp *, COUNT_OF(PARTS) + 1);
    int count = 0;
    for (int part = 0; part < COUNT_OF(PARTS) && !error_failed(error); part++) {
        job->replacements[count] = find_op(job, PARTS[part], error);
        count += job->replacements[count] != NULL;
    }
    if (count == 0) {
        error_record(
            error, ERROR_INPUT,
            "%s has no functions NAME_forward and NAME_backward, where NAME is " PART_NAMES,
            job->recipe->kernels);
    }
    return !error_failed(error);
}

// Lowers the op at each of the model's widths, which finds most faults before any download, and
// reads the files that it imports. Returns whether the model has it.
static bool try_op(const Graph *graph, const CustomOp *op, Error *error) {
    Map tried = {0};
    bool is_used = false;
    for (Value value = 1; value < graph->nodes.count && !error_failed(error); value++) {
        const Node *node = graph_node(graph, value);
        if (node->attributes.custom != op) {
            continue;
        }
        int64_t key[] = {node->dtype, graph_size(graph, value, -1)};
        if (map_get(&tried, key, sizeof key, 0) == 0) {
            op_try(node, error);
        }
        map_put(&tried, key, sizeof key, 1);
        is_used = true;
    }
    map_free(&tried);
    return is_used;
}

static bool try_ops(const Job *job, Error *error) {
    Network network = {.dtype = job_dtype(job), .replacements = job->replacements};
    Graph *graph = model_graph_as(job->model, network, false);
    Buffer used = {0};
    Buffer unused = {0};
    for (const CustomOp **op = job->replacements; *op != NULL; op++) {
        Buffer *list = try_op(graph, *op, error) ? &used : &unused;
        buffer_format(list, "%s%s", list->size > 0 ? ", " : "", (*op)->name);
    }
    graph_destroy(graph);
    const char *path = job->recipe->kernels;
    if (used.size == 0) {
        error_record(error, ERROR_INPUT, "%s replaces nothing: a model of type %s has no %s", path,
                     model_facts(job->model)->family, buffer_string(&unused));
    } else if (!error_failed(error)) {
        report_message(job->reporter, "kernels from %s replace: %s", path, used.bytes);
    }
    buffer_free(&used);
    buffer_free(&unused);
    return !error_failed(error);
}

static bool is_name_of_part(const char *name) {
    for (int part = 0; part < COUNT_OF(PARTS); part++) {
        const char *own = PARTS[part]->name;
        if (has_prefix(name, own) && strcmp(name + strlen(own), SUFFIXES[0]) == 0) {
            return true;
        }
    }
    return false;
}

static void warn_of_other_names(const Job *job) {
    int32_t count = 0;
    const char *const *names = triton_module_names(job->kernels, &count);
    for (int32_t index = 0; index < count; index++) {
        const char *suffix = strrchr(names[index], '_');
        if (suffix != NULL && strcmp(suffix, SUFFIXES[0]) == 0 && !is_name_of_part(names[index])) {
            report_message(job->reporter,
                           "warning: %s: %s replaces nothing, as it is not named after " PART_NAMES,
                           job->recipe->kernels, names[index]);
        }
    }
}

bool job_open_kernels(Job *job, Error *error) {
    if (job->recipe->kernels == NULL) {
        return true;
    }
    job->kernels = triton_module_open(job->recipe->kernels, error);
    if (job->kernels == NULL || !find_ops(job, error) || !try_ops(job, error)) {
        return error_prefix(error, "kernels");
    }
    warn_of_other_names(job);
    job->kernels_digest = triton_module_digest(job->kernels);
    return true;
}
