// A run's settings. Each field is a key of the same name; recipe_keys.c declares them, and
// docs/recipes.md says what they mean. Parsing checks each value alone: a command checks that the
// keys it needs, such as `model`, are set.
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"
#include "data/row_kinds.h"
#include "formats/records/records.h"
#include "sandbox/sandbox.h"

typedef enum {
    RECIPE_TASK_SFT,
    RECIPE_TASK_PRETRAIN,
    RECIPE_TASK_DPO,
    RECIPE_TASK_GRPO,
    RECIPE_TASK_DAPO,
    RECIPE_TASK_FLOW_MATCHING,
    RECIPE_TASK_FLOW_GRPO,
    RECIPE_TASK_COUNT
} RecipeTask;
typedef enum {
    RECIPE_INIT_PRETRAINED,
    RECIPE_INIT_RANDOM
} RecipeInit;
typedef enum {
    RECIPE_OPTIMIZER_ADAMW,
    RECIPE_OPTIMIZER_MUON
} RecipeOptimizer;
typedef enum {
    RECIPE_DEVICE_AUTO,
    RECIPE_DEVICE_CPU,
    RECIPE_DEVICE_CUDA
} RecipeDevice;
typedef enum {
    RECIPE_PRECISION_FP32,
    RECIPE_PRECISION_BF16,
    RECIPE_PRECISION_FP8,
    RECIPE_PRECISION_FP8_DELAYED,
    RECIPE_PRECISION_FP8_BLOCK,
    RECIPE_PRECISION_MXFP8,
    RECIPE_PRECISION_HIF8,
} RecipePrecision;
typedef enum {
    RECIPE_SCHEDULER_CONSTANT,
    RECIPE_SCHEDULER_LINEAR,
    RECIPE_SCHEDULER_COSINE,
    RECIPE_SCHEDULER_WSD,
} RecipeScheduler;
typedef enum {
    RECIPE_RECOMPUTE_AUTO,
    RECIPE_RECOMPUTE_NONE,
    RECIPE_RECOMPUTE_SELECTIVE,
    RECIPE_RECOMPUTE_FULL,
} RecipeRecompute;
typedef enum {
    RECIPE_OFFLOAD_AUTO,
    RECIPE_OFFLOAD_NONE,
    RECIPE_OFFLOAD_OPTIMIZER,
    RECIPE_OFFLOAD_ACTIVATIONS,
    RECIPE_OFFLOAD_ALL,
} RecipeOffload;
typedef enum {
    RECIPE_OPTIMIZER_STATE_FP32,
    RECIPE_OPTIMIZER_STATE_BF16,
    RECIPE_OPTIMIZER_STATE_INT8,
} RecipeOptimizerState;
typedef enum {
    RECIPE_QUANTIZE_NONE,
    RECIPE_QUANTIZE_NF4
} RecipeQuantize;
typedef enum {
    RECIPE_CARD_NONE,
    RECIPE_CARD_H100,
    RECIPE_CARD_H200,
    RECIPE_CARD_A100_40GB,
    RECIPE_CARD_A100_80GB,
    RECIPE_CARD_L40S,
    RECIPE_CARD_RTX4090,
    RECIPE_CARD_ASCEND_32GB,
    RECIPE_CARD_ASCEND_64GB,
} RecipeCard;
typedef enum {
    RECIPE_SPECULATE_AUTO,
    RECIPE_SPECULATE_NONE,
    RECIPE_SPECULATE_SAM,
} RecipeSpeculate;
typedef enum {
    RECIPE_LEVEL_TOKEN,
    RECIPE_LEVEL_SEQUENCE
} RecipeLevel;
typedef enum {
    RECIPE_FORMAT_HF,
    RECIPE_FORMAT_GGUF
} RecipeFormat;
typedef enum {
    RECIPE_EXPORT_TYPE_AUTO,
    RECIPE_EXPORT_TYPE_F32,
    RECIPE_EXPORT_TYPE_F16,
    RECIPE_EXPORT_TYPE_BF16,
    RECIPE_EXPORT_TYPE_Q8_0,
} RecipeExportType;

// What a key of numbers or sizes holds when it is `auto`, or has no value.
enum {
    RECIPE_AUTO = 0,
    RECIPE_UNSET = -1,
    RECIPE_ALL = -2
};

// What a list's entry may say besides its path.
typedef struct {
    double weight;        // 0 for every entry, or for none
    const char *settings; // its own values of keys, or NULL; see recipe_for_entry()
} RecipeEntry;

typedef struct {
    const char **items;
    int64_t count;
    RecipeEntry *entries; // one for each item
} RecipeList;

// An entry of `reward`. An option that it leaves out is NULL, 0 or false, but for the weight of 1.
typedef struct {
    const char *name; // a built-in's, FILE.py:function, or a URL
    double weight;
    const char *label;
    bool lenient;
    bool all_or_nothing;
    const char *color;
    const char *style;
    const char *pattern;
    double timeout;    // seconds
    const char *model; // a folder or a hub id, like `tokenizer`
    const char *tokenizer;
    bool cosine;
} RecipeReward;

typedef struct {
    RecipeReward *items;
    int64_t count;
} RecipeRewards;

// Strings are NULL and lists are empty where there is no value. A command may set fields that it
// resolves, such as `threads`, before recipe_write().
typedef struct {
    RecipeTask task;
    const char *model;
    const char *adapter_base;
    RecipeInit init;
    const char *output_dir;
    int64_t seed;

    RecipeList dataset; // see recipe_list_is_random()
    RecipeList eval_dataset;
    double validation_split;
    int64_t max_length;
    bool packing;
    bool shuffle;
    const char *chat_template; // a file
    const char *eos_token;
    bool document_masking;
    bool token_cache;

    RowKind row_kind;
    ColumnNames columns;
    DataFormat data_format;
    TextDocument text_document;
    bool skip_bad_rows;

    int64_t batch_size;
    int64_t micro_batch_size; // or RECIPE_AUTO
    int64_t max_steps;        // or RECIPE_UNSET; wins over `epochs`
    double epochs;
    bool save;
    int64_t save_steps; // 0: only at the end
    int64_t save_total_limit;
    int64_t eval_steps; // 0: no evaluations between the first step and the last

    RecipeOptimizer optimizer;
    double learning_rate;
    RecipeScheduler lr_scheduler;
    int64_t warmup_steps; // or RECIPE_UNSET; see recipe_warmup_steps()
    double weight_decay;
    double adam_beta1;
    double adam_beta2;
    double adam_epsilon;
    double muon_momentum;
    double max_grad_norm; // 0: no clipping

    double balance_loss_coef; // or RECIPE_UNSET; for these four, see Job's `extra`
    double balance_bias_rate;
    double indexer_loss_coef; // or RECIPE_UNSET
    double mtp_loss_coef;
    const char *expert_placement; // a file

    double dpo_beta;
    const char *reference_model;

    RecipeDevice device;
    int64_t threads; // or RECIPE_AUTO
    RecipePrecision precision;
    RecipeList bf16_layers; // empty: the output head
    const char *kernels;    // a file
    bool fuse;
    bool tune;
    bool deterministic;
    bool profile;
    const char *dump; // a folder

    int64_t device_memory; // bytes, or RECIPE_AUTO
    RecipeCard card;
    RecipeRecompute recompute;
    RecipeOffload offload;
    int64_t head_chunks; // or RECIPE_AUTO
    RecipeOptimizerState optimizer_state;
    int64_t lora_rank;       // 0: no LoRA
    double lora_alpha;       // parsing resolves it under LoRA; otherwise it may be RECIPE_UNSET
    RecipeList lora_targets; // empty: every linear layer but the output head
    RecipeQuantize quantize;

    // The first five may be RECIPE_AUTO.
    int64_t devices;
    int64_t fsdp; // ranks in a shard group, or RECIPE_ALL
    int64_t tp;
    int64_t pp;
    int64_t cp;
    int64_t ep;
    RecipeList stage_layers; // empty: the planner's choice
    int64_t devices_per_machine;
    double network_speed; // Gbit/s for each rank, or RECIPE_UNSET
    double rank_timeout;  // seconds

    const char *prompt;
    int64_t max_new_tokens;
    RecipeList stop_strings;
    double temperature; // 0: greedy
    double top_p;
    int64_t top_k; // 0: off
    int64_t num_generations;
    RecipeSpeculate speculate;

    int64_t width; // pixels
    int64_t height;
    int64_t sampling_steps;
    double time_shift; // or RECIPE_UNSET
    double guidance;
    double eta;
    double timestep_share;

    RecipeRewards reward;

    RecipeList tools;
    const char *environment;
    int64_t max_turns;
    int64_t max_tool_output; // bytes
    double tool_timeout;     // seconds
    double episode_timeout;  // seconds, or RECIPE_UNSET
    int64_t tool_workers;

    const char *sandbox;
    int64_t sandbox_memory; // bytes
    const char *sandbox_python;
    int64_t sandbox_workers; // or RECIPE_AUTO

    int64_t batches_per_rollout;
    int64_t num_iterations;
    double clip_low;
    double clip_high;
    double dual_clip; // 0: none
    RecipeLevel loss_average;
    RecipeLevel ratio_level;
    double kl_coefficient;
    double importance_cap; // 0: no importance weights
    bool scale_rewards;
    double advantage_cap; // 0: none
    bool mask_truncated;
    bool dynamic_sampling;
    int64_t max_sampling_rounds;
    double overlong_penalty;
    int64_t overlong_buffer; // or RECIPE_UNSET
    bool group_by_length;
    bool move_sequences;
    int64_t eval_generations; // or RECIPE_UNSET; see recipe_eval_generations()

    const char *system_prompt;
    const char *host;
    int64_t port; // 0: any that is free
    const char *served_model_name;
    int64_t max_requests;
    int64_t max_request_size;  // bytes
    double connection_timeout; // seconds

    RecipeFormat format;
    RecipeExportType export_type;

    Arena arena;                  // owns the strings and lists
    struct RecipeOrigin *origins; // see recipe_origin()
} Recipe;

// Fills `recipe` with the defaults, then with the words `[RECIPE.yaml] [key=value …]`, from which
// the caller has taken its own flags. Call recipe_free() afterwards, whatever the result.
bool recipe_parse(Recipe *recipe, int word_count, const char *const *words, Error *error);

// The same for a file alone, such as one that recipe_write() made.
bool recipe_read(Recipe *recipe, const char *path, Error *error);
void recipe_free(Recipe *recipe);

// Gives the keys that the user left out the defaults of the task and of LoRA. Parsing ends with
// this; call it again after setting `lora_rank`.
void recipe_apply_dependent_defaults(Recipe *recipe);

// Where the user gave the key ("run.yaml: line 3", "command line"), or NULL if they did not.
const char *recipe_origin(const Recipe *recipe, const char *key);

static inline bool recipe_was_given(const Recipe *recipe, const char *key) {
    return recipe_origin(recipe, key) != NULL;
}

// Whether a list of data sets is the one word `random`, which stands for random tokens.
bool recipe_list_is_random(RecipeList list);

// A copy of the recipe with the entry's own settings. It borrows from both `recipe` and `arena`.
Recipe recipe_for_entry(const Recipe *recipe, RecipeEntry entry, Arena *arena);

// `warmup_steps`, or if that is unset, 3% of the steps, rounded up.
int64_t recipe_warmup_steps(const Recipe *recipe, int64_t total_steps);

// Whether the task's loss is that of predicting its data's tokens.
static inline bool recipe_predicts_text(const Recipe *recipe) {
    return recipe->task == RECIPE_TASK_SFT || recipe->task == RECIPE_TASK_PRETRAIN;
}

static inline bool recipe_is_reinforcement(const Recipe *recipe) {
    return recipe->task == RECIPE_TASK_GRPO || recipe->task == RECIPE_TASK_DAPO ||
           recipe->task == RECIPE_TASK_FLOW_GRPO;
}

// Whether the task is for a model that draws images.
static inline bool recipe_is_flow(const Recipe *recipe) {
    return recipe->task == RECIPE_TASK_FLOW_MATCHING || recipe->task == RECIPE_TASK_FLOW_GRPO;
}

// These three are for such a task, whose step is a rollout and the updates from it.
static inline int64_t recipe_prompts_per_step(const Recipe *recipe) {
    return recipe->batch_size * recipe->batches_per_rollout;
}

static inline int64_t recipe_updates_per_step(const Recipe *recipe) {
    return recipe->num_iterations * recipe->batches_per_rollout;
}

static inline int64_t recipe_eval_generations(const Recipe *recipe) {
    return recipe->eval_generations != RECIPE_UNSET ? recipe->eval_generations
                                                    : recipe->num_generations;
}

static inline SandboxOptions recipe_sandbox(const Recipe *recipe) {
    return (SandboxOptions){recipe->sandbox, recipe->sandbox_memory, recipe->sandbox_python,
                            recipe->sandbox_workers};
}

// Every key, as YAML that parses back to the same values.
void recipe_format(const Recipe *recipe, Buffer *text);
bool recipe_write(const Recipe *recipe, const char *path, Error *error);

// Appends "key: was X, now Y", joined by "; ", for each differing key that changes what is
// learned. Returns how many there are.
int recipe_differences(const Recipe *before, const Recipe *after, Buffer *text);

// The keys by group, with defaults and meanings, for --help and for docs/recipes.md. The help has
// only the keys among the space-separated `names`.
void recipe_format_help(const char *names, Buffer *text);
void recipe_format_reference(Buffer *text);
