// What a command works with, made from its recipe in stages: the model, the data, the machine and
// the weights. The stages are listed from cheap to dear, so that bad input is found before a large
// download. A command takes those that it needs, and then calls job_close() whatever happened.
#pragma once

#include "agent/calls.h"
#include "data/batcher.h"
#include "data/problems.h"
#include "imaging/autoencoder.h"
#include "imaging/prompts.h"
#include "models/model.h"
#include "nn/lora.h"
#include "runtime/runtime.h"
#include "text/chat.h"
#include "tools/environment.h"
#include "train/expert_load.h"
#include "train/recipe.h"
#include "triton/module.h"

typedef ARRAY(DataSource) DataSources;

typedef enum {
    EXTRA_BALANCE,
    EXTRA_INDEXER,
    EXTRA_FURTHER, // multi-token prediction
    EXTRA_LOSS_COUNT
} ExtraLoss;

// What a run trains besides its task's loss. Zeroed, nothing.
typedef struct {
    double weights[EXTRA_LOSS_COUNT]; // a loss whose weight is 0 is not computed
    double bias_rate;
} ExtraTraining;

// Set the first six fields and zero the rest. A field is NULL until a stage makes it.
typedef struct {
    Recipe *recipe;           // job_open() fits its defaults to the model, or to the adapter
    const Reporter *reporter; // may be called from two threads at once
    int64_t date;             // see ChatOptions
    Comm *comm;               // NULL for a process alone
    bool only_looks;          // at its data, so it needs no sandbox or environment
    bool is_run;              // a trainer's, so it has a folder with metrics and a report

    Mesh mesh; // zeroed until a plan chooses it
    ThreadPool *threads;
    Model *model;
    const Lora *lora; // the model's adapter, or `own_lora`; NULL without LoRA
    Lora own_lora;
    const char **bf16_modules; // in a precision of 8 bits
    int32_t bf16_module_count;
    ExtraTraining extra;
    ExpertLoads measured_loads; // those of `expert_placement`
    int32_t *expert_order;      // for Network
    TritonModule *kernels;
    const CustomOp **replacements; // from those, for Network
    uint64_t kernels_digest;       // of their files
    DataSources sources;           // of `dataset`, with their files found
    DataSources eval_sources;
    Tokenizer *tokenizer; // not made for random tokens, and a model for ids alone may have none
    bool has_dropped_tokenizer;
    Chat *chat;      // NULL if the model has no template, or no row went through it
    int32_t stop_id; // what training teaches the model to end with, for its export; or -1
    Dataset *dataset;
    const Dataset *eval_dataset; // `own_eval_dataset`, or the rows that `dataset` holds out
    Dataset *own_eval_dataset;
    Problems problems; // for a command that samples, these two stand in for the data sets
    Problems eval_problems;
    Autoencoder autoencoder; // these four are for a model that draws images
    Prompts *prompts;
    FrozenList early_parts;      // each is on the device alone, before the model is
    FrozenList lasting_parts;    // and these beside the model
    bool evaluates_seen_prompts; // none are held out, so `eval_problems` has the first few
    SandboxOptions sandbox;
    Toolbox *toolbox; // these two only if the recipe names them, and the command samples
    Environment *environment;
    CallStyle call_style;
    Device *device;
    Runtime *runtime;
    Arena arena;
} Job;

// What a command reads from the recipe's data.
typedef enum {
    JOB_DATASET,       // `dataset`
    JOB_BOTH_DATASETS, // that, and `eval_dataset` or the `validation_split`
    JOB_PROMPTS,       // `prompt`, or else `dataset`; a chat template is optional
    JOB_LATER_PROMPTS, // nothing yet, but the tokenizer and the template that prompts will need
    JOB_CONVERSATION,  // the same, and `tools`
    JOB_NO_DATA,       // for planning a run without its data
} JobData;

static inline bool job_data_comes_later(JobData data) {
    return data == JOB_LATER_PROMPTS || data == JOB_CONVERSATION;
}

// The recipe's `model`, with a clear answer to a folder of a run that is none. It needs no job.
Model *job_open_model(const Recipe *recipe, const Reporter *reporter, Error *error);

// For a run, or its plan: refuses `reference_model`.
bool job_check_own_reference(const Recipe *recipe, Error *error);

// Checks that the keys and files that `data` needs exist, then finds the model and its config.
bool job_open(Job *job, JobData data, Error *error);

bool job_read(Job *job, JobData data, Error *error);
DeviceKind job_device_kind(RecipeDevice device);
bool job_open_device(Job *job, Error *error); // on all ranks together

// Those two at once, as a GPU's driver takes as long to start.
bool job_read_and_open_device(Job *job, JobData data, Error *error);

// For a command that has no more text to encode or decode, once its data is read.
void job_drop_tokenizer(Job *job);

// Downloads the weights if need be, and checks their names and shapes.
bool job_fetch_weights(Job *job, Error *error);

// Gives the runtime's parameters their first values. Load the programs before.
bool job_fill_weights(Job *job, Error *error);

// The same for those that a checkpoint does not hold.
bool job_fill_frozen_weights(Job *job, Error *error);

// The order in which the job trains on `dataset`. Release with batcher_free().
Batcher *job_batcher(const Job *job);

// In reinforcement learning: the steps of one pass over the problems, and what became of the rows.
int64_t job_rollouts_per_epoch(const Job *job);
void job_report_problems(const Job *job, const Reporter *reporter);

FrozenOptions job_frozen_options(const Job *job);

// What the job's model is built with, but for the batch.
Network job_network(const Job *job, Graph *graph);

void job_close(Job *job);

static inline bool job_has_held_out_data(const Job *job) {
    return job->eval_dataset != NULL || job->eval_problems.list.count > 0;
}

// Whether a completion may have several turns.
static inline bool job_has_turns(const Job *job) {
    return job->toolbox != NULL || job->environment != NULL;
}

static inline bool job_has_data_files(const Job *job) {
    return job->sources.count + job->eval_sources.count > 0;
}

static inline DType job_dtype(const Job *job) {
    return job->recipe->precision == RECIPE_PRECISION_FP32 ? DTYPE_F32 : DTYPE_BF16;
}
