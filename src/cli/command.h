// The commands. Each has a file of its own, and a line in command.c's table.
#pragma once

#include "cli/terminal.h"
#include "train/recipe.h"

typedef struct {
    Recipe *recipe;
    bool json; // results are wanted as JSON
    const Reporter *reporter;
    const char *const *words; // those after the command's name
    int word_count;
} Invocation;

typedef struct {
    const char *name;
    const char *summary; // one line, for the list of commands
    const char *usage;   // the words after its name
    const char *details;
    const char *keys; // those that it reads, separated by spaces
    bool reads_words; // itself, so it is given an empty recipe
    bool takes_no_recipe;
    bool takes_ranks; // a launcher may start it several times
    bool (*run)(const Invocation *invocation, Error *error);
} Command;

// Keys that several commands read.
#define MODEL_KEYS "model adapter_base"
#define READING_KEYS "row_kind columns data_format text_document skip_bad_rows"
#define DATA_KEYS                                                                                  \
    "task " MODEL_KEYS " dataset validation_split max_length packing chat_template eos_token "     \
    "document_masking token_cache seed threads tools " READING_KEYS
#define MACHINE_KEYS "init quantize device precision kernels fuse deterministic tune dump"
#define MEMORY_KEYS                                                                                \
    "device_memory recompute offload head_chunks optimizer_state lora_rank lora_alpha "            \
    "lora_targets bf16_layers"
#define PARALLEL_KEYS "devices fsdp tp pp cp ep stage_layers network_speed"
// Those of the commands that answer prompts as they come.
#define ANSWER_KEYS                                                                                \
    MODEL_KEYS " max_length chat_template seed threads " MACHINE_KEYS                              \
               " device_memory max_new_tokens stop_strings temperature top_p top_k speculate"
#define SANDBOX_KEYS "sandbox sandbox_memory sandbox_python sandbox_workers"
#define TURN_KEYS                                                                                  \
    "max_turns max_tool_output tool_timeout episode_timeout tool_workers " SANDBOX_KEYS
#define IMAGE_KEYS "width height sampling_steps time_shift guidance eta"
// Those of reinforcement learning that bear on memory.
#define ROLLOUT_KEYS                                                                               \
    "max_new_tokens top_p top_k num_generations speculate batches_per_rollout num_iterations "     \
    "ratio_level kl_coefficient eval_generations"

extern const Command COMMAND_TRAIN;
extern const Command COMMAND_PLAN;
extern const Command COMMAND_EVAL;
extern const Command COMMAND_DATA;
extern const Command COMMAND_GENERATE;
extern const Command COMMAND_CHAT;
extern const Command COMMAND_SERVE;
extern const Command COMMAND_SCORE;
extern const Command COMMAND_EXPORT;
extern const Command COMMAND_COMPARE;
extern const Command COMMAND_KERNEL;
extern const Command COMMAND_DOCTOR;

extern const Command *const COMMANDS[];
extern const int64_t COMMAND_COUNT;
