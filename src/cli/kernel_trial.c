#include "cli/kernel_trial.h"

#include <math.h>

#include "base/clock.h"
#include "base/random.h"
#include "jit/tune.h"

#define TIMING_SECONDS 0.25

static const TritonFunction *function_of(const KernelTrial *trial) {
    return triton_entry_function(trial->words->entry);
}

static JitKernel *create_kernel(KernelTrial *trial) {
    int32_t count = triton_parameter_count(function_of(trial));
    Specialization *specializations = ARENA_ARRAY(&trial->words->arena, Specialization, count);
    for (int32_t index = 0; index < count; index++) {
        TritonMarks marks = triton_entry_marks(trial->words->entry, index);
        specializations[index] = marks.is_not_specialized                ? SPECIALIZE_NOTHING
                                 : marks.is_not_specialized_on_alignment ? SPECIALIZE_ON_ONE
                                                                         : SPECIALIZE_FULLY;
    }
    return jit_kernel_create(trial->device, function_of(trial), specializations);
}

// --- Arguments ---

static void take_words(KernelTrial *trial) {
    const TritonFunction *function = function_of(trial);
    int32_t count = triton_parameter_count(function);
    const TritonValue **values = ARENA_ARRAY(&trial->words->arena, const TritonValue *, count);
    trial->given = (TritonConfig){values, trial->options.warps, trial->options.stages};
    for (int32_t index = 0; index < count; index++) {
        TritonParameter parameter = triton_parameter(function, index);
        const KernelWord *word = kernel_words_find(trial->words, parameter.name);
        values[index] = word != NULL ? word->value : NULL;
        if (word != NULL && word->is_tensor) {
            array_push(&trial->tensors, (TrialTensor){word});
            array_push(&trial->memory, (JitTensor){0});
        } else if (word == NULL && !parameter.has_default &&
                   !triton_entry_marks(trial->words->entry, index).has_heuristic) {
            array_push(&trial->unset, index);
        }
    }
}

// Configurations are used unless the words leave them no parameter to set.
static bool find_configs(KernelTrial *trial, TritonConfigs *configs, Error *error) {
    Error refusal = {0};
    if (!triton_entry_configs(trial->words->entry, configs, &refusal)) {
        if (trial->unset.count > 0) {
            return error_set(error, refusal.kind,
                             "%s\nTo do without @triton.autotune, give every parameter a value.",
                             refusal.message);
        }
        report_message(trial->reporter, "@triton.autotune is left out: %s", refusal.message);
    }
    bool sets_any = false;
    bool adds_any = false;
    for (int32_t config = 0; config < configs->count; config++) {
        for (int32_t index = 0; index < triton_parameter_count(function_of(trial)); index++) {
            bool is_set = configs->configs[config].values[index] != NULL;
            sets_any |= is_set;
            adds_any |= is_set && trial->given.values[index] == NULL;
        }
    }
    configs->count = sets_any && !adds_any ? 0 : configs->count;
    return true;
}

// Names all that is missing at once.
static bool check_unset(const KernelTrial *trial, const TritonConfigs *configs, bool searches,
                        Error *error) {
    Buffer missing = {0};
    for (int64_t index = 0; index < trial->unset.count; index++) {
        int32_t number = trial->unset.items[index];
        TritonParameter parameter = triton_parameter(function_of(trial), number);
        if (configs->count > 0 ? configs->configs[0].values[number] == NULL
                               : !searches || !parameter.is_constexpr) {
            buffer_format(&missing, "%s%s", missing.size > 0 ? ", " : "", parameter.name);
        }
    }
    if (missing.size > 0) {
        place_record(error, triton_entry_place(trial->words->entry),
                     "there is no value for %s. Give each as in x=fp32[4096] or n=4096",
                     missing.bytes);
    }
    buffer_free(&missing);
    return !error_failed(error);
}

// Numbers, in tuples too, become what each launch gives.
static TritonValue as_argument(Arena *arena, TritonValue value) {
    if (value.kind != TRITON_TUPLE) {
        return jit_scalar(value);
    }
    TritonValue *items = ARENA_ARRAY(arena, TritonValue, value.count);
    for (int32_t index = 0; index < value.count; index++) {
        items[index] = as_argument(arena, value.items[index]);
    }
    value.items = items;
    return value;
}

static bool make_candidate(KernelTrial *trial, const TritonConfig *config, Candidate *candidate,
                           Error *error) {
    KernelWords *words = trial->words;
    TritonArguments *arguments = &candidate->arguments;
    if (!triton_entry_arguments(words->entry, &trial->given, config, &words->arena, arguments,
                                error)) {
        return false;
    }
    int32_t count = triton_parameter_count(function_of(trial));
    TritonValue *values = ARENA_ARRAY(&words->arena, TritonValue, count);
    for (int32_t index = 0; index < count; index++) {
        bool is_constant = triton_parameter(function_of(trial), index).is_constexpr;
        values[index] = is_constant ? arguments->values[index]
                                    : as_argument(&words->arena, arguments->values[index]);
    }
    candidate->call = (JitCall){
        .arguments = values,
        .tensors = trial->memory.items,
        .tensor_count = (int32_t)trial->memory.count,
        .grid = {{2, 2, 2}}, // with no grid, the code is that for any
        .options = {arguments->warps, arguments->stages},
    };
    return words->grid == NULL ||
           kernel_words_grid(words, arguments, candidate->call.grid.programs, error);
}

// --- Choosing ---

static bool tune(KernelTrial *trial, const TritonConfigs *configs, Error *error) {
    Arena *arena = &trial->words->arena;
    JitCall *calls = ARENA_ARRAY(arena, JitCall, configs->count);
    for (int32_t index = 0; index < configs->count; index++) {
        array_push(&trial->tuned, (Candidate){0});
        if (!make_candidate(trial, &configs->configs[index], &array_last(&trial->tuned), error)) {
            return false;
        }
        calls[index] = array_last(&trial->tuned).call;
        calls[index].checks_bounds = trial->checks_bounds;
    }
    report_message(trial->reporter, "timing %d configurations", configs->count);
    JitContest contest = {calls, configs->count,
                          .seconds = ARENA_ARRAY(arena, double, configs->count)};
    int32_t winner = jit_tune(trial->kernel, &contest, error);
    for (int32_t index = 0; index < configs->count; index++) {
        trial->tuned.items[index].seconds = contest.seconds[index];
    }
    trial->chosen = winner >= 0 ? trial->tuned.items[winner] : trial->chosen;
    return winner >= 0;
}

static bool choose_sizes(KernelTrial *trial, const int64_t *sizes, Error *error) {
    Arena *arena = &trial->words->arena;
    const TritonValue **values =
        ARENA_ARRAY(arena, const TritonValue *, triton_parameter_count(function_of(trial)));
    for (int64_t index = 0; index < trial->unset.count; index++) {
        TritonValue *size = ARENA_NEW(arena, TritonValue);
        *size = (TritonValue){TRITON_INTEGER, TRITON_I64, .integer = sizes[index]};
        values[trial->unset.items[index]] = size;
    }
    return make_candidate(trial, &(TritonConfig){values}, &trial->chosen, error);
}

static bool propose(void *context, const int64_t *sizes, Arena *arena, JitCall *call,
                    Error *error) {
    (void)arena;
    KernelTrial *trial = context;
    bool ok = choose_sizes(trial, sizes, error);
    *call = trial->chosen.call;
    return ok;
}

static bool search(KernelTrial *trial, Error *error) {
    const char **names = ARENA_ARRAY(&trial->words->arena, const char *, trial->unset.count);
    for (int64_t index = 0; index < trial->unset.count; index++) {
        names[index] = triton_parameter(function_of(trial), trial->unset.items[index]).name;
    }
    JitSearch request = {names,           (int32_t)trial->unset.count, propose, trial,
                         trial->reporter, .skips_cache = true};
    JitChoice choice;
    if (!jit_search(trial->kernel, &request, &choice, error) ||
        !choose_sizes(trial, choice.sizes, error)) {
        return false;
    }
    trial->chosen.call.options = choice.options;
    return true;
}

static bool choose(KernelTrial *trial, const TritonConfigs *configs, bool measures, Error *error) {
    if (configs->count > 1 && measures) {
        return tune(trial, configs, error);
    }
    if (configs->count == 0 && measures) {
        return search(trial, error);
    }
    if (configs->count > 1) {
        report_message(trial->reporter, "taking the first of %d configurations", configs->count);
    }
    return make_candidate(trial, configs->count > 0 ? configs->configs : NULL, &trial->chosen,
                          error);
}

// --- Compiling and running ---

static bool create_tensors(KernelTrial *trial, Error *error) {
    for (int64_t index = 0; index < trial->tensors.count; index++) {
        const KernelWord *word = trial->tensors.items[index].word;
        if (!kernel_tensor_create(trial->device, &word->tensor,
                                  random_bits(trial->seed, (uint64_t)index),
                                  &trial->memory.items[index], error)) {
            return error_prefix(error, "%s=%s", word->name, word->text);
        }
    }
    return true;
}

static bool compile(KernelTrial *trial, Error *error) {
    double start = clock_seconds();
    JitVariant *variant = jit_kernel_lower(trial->kernel, &trial->chosen.call, error);
    if (variant == NULL) {
        return false;
    }
    trial->variant = variant;
    if (trial->goal == GOAL_SOURCE) {
        return trial->device->custom->emit(trial->device, &variant->lowered.tile, variant->options,
                                           &variant->source, &variant->needs, error);
    }
    bool was_built = variant->code != NULL;
    bool ok = trial->goal == GOAL_IR || jit_variant_build(variant, error);
    trial->compile_seconds = was_built ? NAN : clock_seconds() - start;
    return ok;
}

static bool run(KernelTrial *trial, Error *error) {
    JitCall call = trial->chosen.call;
    call.checks_bounds = trial->checks_bounds; // its first launch alone, which is not timed
    if (!jit_time(trial->kernel, &call, TIMING_SECONDS, &trial->seconds, error) ||
        !jit_kernel_launch(trial->kernel, &trial->chosen.call, error)) {
        return false;
    }
    for (int64_t index = 0; index < trial->tensors.count; index++) {
        TrialTensor *tensor = &trial->tensors.items[index];
        tensor->is_written = jit_variant_writes(trial->variant, (int32_t)index);
        if (tensor->is_written) {
            tensor->summary = kernel_tensor_summarize(trial->device, &tensor->word->tensor,
                                                      &trial->memory.items[index]);
        }
    }
    return trial->device->ops->wait(trial->device, error);
}

bool kernel_trial_run(KernelTrial *trial, Error *error) {
    bool runs = trial->goal == GOAL_RUN;
    bool measures = runs && trial->tunes;
    TritonConfigs configs;
    trial->kernel = create_kernel(trial);
    jit_kernel_set_reporter(trial->kernel, trial->reporter);
    take_words(trial);
    return find_configs(trial, &configs, error) && check_unset(trial, &configs, measures, error) &&
           (!runs || create_tensors(trial, error)) && choose(trial, &configs, measures, error) &&
           compile(trial, error) && (!runs || run(trial, error));
}

void kernel_trial_free(KernelTrial *trial) {
    for (int64_t index = 0; index < trial->memory.count; index++) {
        kernel_tensor_free(trial->device, &trial->memory.items[index]);
    }
    jit_kernel_free(trial->kernel);
    array_free(&trial->unset);
    array_free(&trial->tensors);
    array_free(&trial->memory);
    array_free(&trial->tuned);
}
