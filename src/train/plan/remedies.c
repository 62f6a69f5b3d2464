// What to tell of a run that does not fit. Each remedy is planned before it is offered.
#include <inttypes.h>

#include "base/integer.h"
#include "base/size_text.h"
#include "train/job_lora.h"
#include "train/plan/describe.h"
#include "train/plan/layout_search.h"
#include "train/plan/layouts.h"

enum {
    SUGGESTED_RANK = 16,
    SHORTEST_SUGGESTED = 256,
};

// A changed run, which borrows all else from the real one.
typedef struct {
    Recipe recipe;
    Workload workload;
    Machine machine;
    bool draws_images;
    Mesh mesh;          // that it fits in
    Buffer words;       // the change, as keys
    int64_t peak_bytes; // 0 unless it fits
} Trial;

// Returns false if the change does not apply.
typedef bool Change(Trial *trial);

#define SAY(trial, ...) (buffer_format(&(trial)->words, __VA_ARGS__), true)

static bool free_the_planner(Trial *trial) {
    Recipe *recipe = &trial->recipe;
    Buffer *words = &trial->words;
    buffer_append_string(words,
                         recipe->micro_batch_size != RECIPE_AUTO ? " micro_batch_size=auto" : "");
    buffer_append_string(words, recipe->head_chunks != RECIPE_AUTO ? " head_chunks=auto" : "");
    buffer_append_string(words,
                         recipe->recompute != RECIPE_RECOMPUTE_AUTO ? " recompute=auto" : "");
    buffer_append_string(words, recipe->offload != RECIPE_OFFLOAD_AUTO ? " offload=auto" : "");
    buffer_append_string(words, recipe->fuse ? "" : " fuse=true");
    recipe->micro_batch_size = RECIPE_AUTO;
    recipe->head_chunks = RECIPE_AUTO;
    recipe->recompute = RECIPE_RECOMPUTE_AUTO;
    recipe->offload = RECIPE_OFFLOAD_AUTO;
    recipe->fuse = true;
    return words->size > 0;
}

static bool use_bf16(Trial *trial) {
    bool applies = trial->recipe.precision == RECIPE_PRECISION_FP32;
    trial->recipe.precision = RECIPE_PRECISION_BF16;
    return applies && SAY(trial, " precision=bf16");
}

static bool trains_every_weight(const Trial *trial) {
    return trial->workload.training.units > 0 && trial->recipe.lora_rank == 0;
}

static bool use_bf16_state(Trial *trial) {
    bool applies =
        trains_every_weight(trial) && trial->recipe.optimizer_state == RECIPE_OPTIMIZER_STATE_FP32;
    trial->recipe.optimizer_state = RECIPE_OPTIMIZER_STATE_BF16;
    return applies && SAY(trial, " optimizer_state=bf16");
}

static bool use_int8_state(Trial *trial) {
    bool applies =
        trains_every_weight(trial) && trial->recipe.optimizer_state != RECIPE_OPTIMIZER_STATE_INT8;
    trial->recipe.optimizer_state = RECIPE_OPTIMIZER_STATE_INT8;
    return applies && SAY(trial, " optimizer_state=int8");
}

static bool use_lora(Trial *trial) {
    if (!trains_every_weight(trial)) {
        return false;
    }
    trial->recipe.lora_rank = SUGGESTED_RANK;
    trial->recipe.lora_alpha = 2 * SUGGESTED_RANK;
    return SAY(trial, " lora_rank=%d", SUGGESTED_RANK);
}

static bool use_nf4(Trial *trial) {
    bool applies = trial->recipe.quantize == RECIPE_QUANTIZE_NONE;
    trial->recipe.quantize = RECIPE_QUANTIZE_NF4;
    use_lora(trial);
    return applies && SAY(trial, " quantize=nf4");
}

static bool shorten(Trial *trial, int64_t max_length) {
    bool samples = trial->workload.rollouts.sequences > 0; // then it would only drop prompts
    if (samples || trial->draws_images || max_length < SHORTEST_SUGGESTED ||
        max_length >= trial->recipe.max_length) {
        return false;
    }
    trial->workload = workload_shortened(trial->workload, &trial->recipe, max_length);
    trial->recipe.max_length = max_length;
    return SAY(trial, " max_length=%" PRId64, max_length);
}

// A change that the model cannot take, such as NF4 for odd widths, does not fit.
static void plan_trial(const Job *job, Trial *trial) {
    Job changed = *job;
    changed.recipe = &trial->recipe;
    changed.own_lora = (Lora){0};
    changed.arena = (Arena){0};
    Error error = {0};
    Finding finding = {0};
    if (job->lora != NULL || job_choose_lora(&changed, false, &error)) {
        layout_search_run(&(Search){&changed, &trial->machine, trial->workload, true}, &finding,
                          &error);
    }
    trial->peak_bytes = finding.fits && !error_failed(&error) ? finding.footprint.peak_bytes : 0;
    trial->mesh = finding.mesh;
    lora_free(&changed.own_lora);
    arena_free(&changed.arena);
}

// --- Trying them ---

static Change *const CHANGES[] = {free_the_planner, use_bf16, use_bf16_state,
                                  use_int8_state,   use_lora, use_nf4};

enum {
    FIRST_CHANGE = 1, // after another layout
    SHORTENING = FIRST_CHANGE + COUNT_OF(CHANGES),
    TRIALS,
};

typedef struct {
    const Plan *plan;
    const Job *job;
    Trial trials[TRIALS];
} Trials;

static Trial new_trial(const Trials *all) {
    return (Trial){*all->job->recipe, all->plan->workload, all->plan->machine,
                   model_draws_images(all->job->model)};
}

// Finds the longest power of two that fits, if the shortest does.
static Trial try_shortening(const Trials *all) {
    Trial best = {0};
    int64_t length = SHORTEST_SUGGESTED;
    for (Trial trial = new_trial(all); shorten(&trial, length);
         trial = new_trial(all), length *= 2) {
        plan_trial(all->job, &trial);
        buffer_free(trial.peak_bytes > 0 ? &best.words : &trial.words);
        if (trial.peak_bytes == 0) {
            break;
        }
        best = trial;
    }
    return best;
}

// Returns whether the recipe had fixed any of the layout.
static bool free_the_layout(Trial *trial) {
    Recipe *recipe = &trial->recipe;
    bool was_given = recipe->fsdp != RECIPE_AUTO || recipe->tp != RECIPE_AUTO ||
                     recipe->pp != RECIPE_AUTO || recipe->cp != RECIPE_AUTO ||
                     recipe->ep != RECIPE_AUTO || recipe->stage_layers.count > 0;
    recipe->fsdp = RECIPE_AUTO;
    recipe->tp = RECIPE_AUTO;
    recipe->pp = RECIPE_AUTO;
    recipe->cp = RECIPE_AUTO;
    recipe->ep = RECIPE_AUTO;
    recipe->stage_layers = (RecipeList){0};
    return was_given;
}

// Or else more GPUs. More ranks on the CPU would only share its memory.
static Trial try_layouts(const Trials *all) {
    Trial trial = new_trial(all);
    bool was_given = free_the_layout(&trial);
    if (was_given && trial.machine.ranks > 1) {
        plan_trial(all->job, &trial);
    }
    if (trial.peak_bytes == 0 && !machine_is_cpu(&trial.machine) &&
        trial.workload.training.units > 0) {
        Job changed = *all->job;
        changed.recipe = &trial.recipe;
        Finding finding =
            layout_search_more_ranks(&(Search){&changed, &trial.machine, trial.workload, true});
        trial.mesh = finding.mesh;
        trial.peak_bytes = finding.fits ? finding.footprint.peak_bytes : 0;
        buffer_format(&trial.words, " devices=%d", mesh_size(&trial.mesh, MESH_ALL));
    }
    if (was_given) {
        buffer_append_byte(&trial.words, ' ');
        layout_format(&trial.mesh, &trial.words);
        buffer_append_string(&trial.words,
                             all->job->recipe->stage_layers.count > 0 ? " stage_layers=null" : "");
    }
    return trial;
}

static Trial try_change(const Trials *all, Change *change) {
    Trial trial = new_trial(all);
    if (change(&trial)) {
        plan_trial(all->job, &trial);
    }
    return trial;
}

static void try_one(void *context, int64_t task, int thread) {
    (void)thread;
    Trials *all = context;
    if (task < FIRST_CHANGE) {
        all->trials[task] = try_layouts(all);
    } else if (task < SHORTENING) {
        all->trials[task] = try_change(all, CHANGES[task - FIRST_CHANGE]);
    } else {
        all->trials[task] = try_shortening(all);
    }
}

// The last resort, where no single change is enough. Not every model can take NF4.
static Trial try_everything(const Trials *all, Change *freeze) {
    Trial trial = new_trial(all);
    free_the_planner(&trial);
    use_bf16(&trial);
    freeze(&trial);
    shorten(&trial, SHORTEST_SUGGESTED);
    if (trial.words.size > 0) {
        plan_trial(all->job, &trial);
    }
    return trial;
}

// Lists the trial if it fits, and frees it.
static void offer(Trial *trial, Buffer *text) {
    if (trial->peak_bytes > 0) {
        buffer_format(text, "\n %s", buffer_string(&trial->words));
    }
    buffer_free(&trial->words);
}

static const char *last_word(const Job *job) {
    return model_draws_images(job->model) ? "Nor would it fit with LoRA and NF4: it takes smaller "
                                            "images, fewer at a time, or more memory."
                                          : "Nor would it fit with LoRA, NF4 and short rows: it "
                                            "takes a smaller model, or more memory.";
}

static void list_remedies(const Plan *plan, const Job *job, Buffer *text) {
    Trials all = {plan, job};
    thread_pool_run(job->threads, TRIALS, try_one, &all);
    Buffer list = {0};
    offer(&all.trials[0], &list);
    int64_t layouts_size = list.size; // those may take devices that the user does not have
    for (int index = FIRST_CHANGE; index < TRIALS; index++) {
        offer(&all.trials[index], &list);
    }
    Change *const freezes[] = {use_lora, use_nf4};
    for (int index = 0; index < COUNT_OF(freezes) && list.size == layouts_size; index++) {
        Trial everything = try_everything(&all, freezes[index]);
        offer(&everything, &list);
    }
    buffer_append_string(text, list.size > 0 ? "Each of these has been planned, and would fit:"
                                             : last_word(job));
    buffer_append_string(text, buffer_string(&list));
    buffer_free(&list);
}

bool plan_check(const Plan *plan, const Job *job, Error *error) {
    if (plan->finding.fits) {
        return true;
    }
    if (comm_rank(job->comm) == 0) {
        Buffer text = {0};
        plan_describe_shortage(plan, job->recipe, &text);
        list_remedies(plan, job, &text);
        error_record(error, ERROR_MEMORY, "%s", text.bytes);
        buffer_free(&text);
    }
    comm_broadcast(job->comm, 0, error, sizeof *error);
    return comm_agree(job->comm, error);
}
