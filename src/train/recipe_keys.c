#include "train/recipe_keys.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/mesh.h"

#define KEY(field, key_kind, default_text, meaning)                                                \
    .name = #field, .offset = offsetof(Recipe, field), .kind = key_kind, .fallback = default_text, \
    .help = meaning
#define RANGE(low, high) .minimum = (low), .maximum = (high)
#define AT_LEAST(low) RANGE(low, INFINITY)
#define ABOVE(low) AT_LEAST(low), .excludes_minimum = true
#define LEARNING .changes_learning = true
#define LEARNING_IN_RL LEARNING, .needs_sampling = true
#define PER_ENTRY .is_per_entry = true
#define PRETRAIN(default_text) .task_fallbacks[RECIPE_TASK_PRETRAIN] = (default_text)
#define DPO(default_text) .task_fallbacks[RECIPE_TASK_DPO] = (default_text)
#define GRPO(default_text) .task_fallbacks[RECIPE_TASK_GRPO] = (default_text)
#define DAPO(default_text) .task_fallbacks[RECIPE_TASK_DAPO] = (default_text)
#define RL(default_text) GRPO(default_text), DAPO(default_text)
#define FLOW_MATCHING(default_text) .task_fallbacks[RECIPE_TASK_FLOW_MATCHING] = (default_text)
#define FLOW_GRPO(default_text) .task_fallbacks[RECIPE_TASK_FLOW_GRPO] = (default_text)
#define FLOW(default_text) FLOW_MATCHING(default_text), FLOW_GRPO(default_text)
#define WITH_LORA(sft, pretrain, dpo, rl, flow)                                                    \
    .lora_fallbacks = {(sft), (pretrain), (dpo), (rl), (rl), (flow), (flow)}

// Positions and token ids are 32-bit, and products of two such sizes must fit in 64 bits.
#define MAX_SIZE (1 << 24)
#define MAX_RANKS (1 << 16)
#define MAX_PIXELS 4096 // along a side

// The defaults of LEARNING keys are frozen: changing one would change what old recipes learn.
// clang-format off
const RecipeKey RECIPE_KEYS[] = {
    {KEY(task, KEY_CHOICE, "sft", "What to train for"), .group = "What", LEARNING,
     .choices = "sft pretrain dpo grpo dapo flow_matching flow_grpo"},
    {KEY(model, KEY_PATH, NULL, "A Hugging Face folder, or a hub id with an optional @revision"),
     LEARNING},
    {KEY(adapter_base, KEY_PATH, NULL, "If model is an adapter, a base to use instead of its own"),
     LEARNING},
    {KEY(init, KEY_CHOICE, "pretrained", "Where the first weights come from"), LEARNING,
     .choices = "pretrained random"},
    {KEY(output_dir, KEY_PATH, NULL, "The run's folder")},
    {KEY(seed, KEY_INTEGER, "42", "Seeds shuffling, random weights and sampling"), LEARNING,
     AT_LEAST(0)},

    {KEY(dataset, KEY_PATHS, NULL, "Files, folders, globs or hub ids; or random, for random tokens"),
     .group = "Data", LEARNING},
    {KEY(eval_dataset, KEY_PATHS, NULL, "Held-out data, named likewise")},
    {KEY(validation_split, KEY_NUMBER, "0", "Rows to hold out of dataset: a share, or from 1 a count"),
     LEARNING, AT_LEAST(0)},
    {KEY(max_length, KEY_INTEGER, "2048", "The most tokens in a row, a packed window or an image's prompt"),
     LEARNING, RANGE(2, MAX_SIZE), FLOW("512")},
    {KEY(packing, KEY_BOOLEAN, "true", "Fill windows of max_length tokens with several rows"),
     LEARNING, DPO("false"), RL("false"), FLOW("false")},
    {KEY(shuffle, KEY_BOOLEAN, "true", "Take the rows in a new order each epoch"), LEARNING},
    {KEY(chat_template, KEY_PATH, NULL, "A Jinja file to use instead of the model's template"),
     LEARNING},
    {KEY(eos_token, KEY_NAME, NULL, "Ends texts and completions instead of the model's EOS token"),
     LEARNING},
    {KEY(document_masking, KEY_BOOLEAN, "true", "Keep a window's rows from seeing each other"),
     LEARNING, PRETRAIN("false")},
    {KEY(token_cache, KEY_BOOLEAN, "true", "Keep the tokens on disk for later runs")},

    {KEY(row_kind, KEY_CHOICE, "auto", "What the rows are"), .group = "Reading", LEARNING,
     PER_ENTRY, .choices = ROW_KIND_NAMES},
    {KEY(columns, KEY_COLUMNS, NULL, "Other names of columns, as {question: Q, answer: A}"),
     LEARNING, PER_ENTRY},
    {KEY(data_format, KEY_CHOICE, "auto", "What the files are"), LEARNING, PER_ENTRY,
     .choices = "auto json csv text"},
    {KEY(text_document, KEY_CHOICE, "file", "What a row of a plain text file is"), LEARNING,
     PER_ENTRY, .choices = "file paragraph line", FLOW("line")},
    {KEY(skip_bad_rows, KEY_BOOLEAN, "false", "Skip and count bad rows, instead of stopping"),
     PER_ENTRY},

    {KEY(batch_size, KEY_INTEGER, "4", "Windows in an optimizer step; rows without packing; prompts in RL"),
     .group = "Steps", LEARNING, RANGE(1, MAX_SIZE), PRETRAIN("16"), DPO("16"), RL("16"),
     FLOW_GRPO("2")},
    {KEY(micro_batch_size, KEY_INTEGER, "auto", "How much of a batch is computed at once"),
     RANGE(1, MAX_SIZE)},
    {KEY(max_steps, KEY_INTEGER, NULL, "Optimizer steps to take, or in RL rollouts; wins over epochs"), LEARNING,
     RANGE(1, INT32_MAX)},
    {KEY(epochs, KEY_NUMBER, "1", "Passes over the data"), LEARNING, RANGE(0, 1000000),
     .excludes_minimum = true},
    {KEY(save, KEY_BOOLEAN, "true", "Write checkpoints and the trained model")},
    {KEY(save_steps, KEY_INTEGER, "500", "Steps between checkpoints; 0 saves only at the end"),
     AT_LEAST(0)},
    {KEY(save_total_limit, KEY_INTEGER, "2", "How many of the last checkpoints are kept"),
     AT_LEAST(1)},
    {KEY(eval_steps, KEY_INTEGER, "0", "Steps between evaluations; 0 makes none in mid-run"),
     AT_LEAST(0), FLOW_MATCHING("250"), FLOW_GRPO("10")},

    {KEY(optimizer, KEY_CHOICE, "adamw", "The update rule"), .group = "Optimizer", LEARNING,
     .choices = "adamw muon"},
    {KEY(learning_rate, KEY_NUMBER, "2e-5", "The peak learning rate"), LEARNING, AT_LEAST(0),
     PRETRAIN("1e-4"), DPO("1e-6"), RL("1e-6"), FLOW("1e-5"),
     WITH_LORA("2e-4", "2e-4", "1e-5", "1e-5", "3e-4")},
    {KEY(lr_scheduler, KEY_CHOICE, "cosine", "How the rate changes after the warm-up"), LEARNING,
     .choices = "constant linear cosine wsd", PRETRAIN("wsd"), RL("constant"), FLOW("constant")},
    {KEY(warmup_steps, KEY_INTEGER, NULL, "Steps of linear warm-up; if unset, 3% of all steps"),
     LEARNING, RANGE(0, INT32_MAX), RL("0"), FLOW_GRPO("0")},
    {KEY(weight_decay, KEY_NUMBER, "0", "Decoupled weight decay"), LEARNING, AT_LEAST(0),
     PRETRAIN("0.1")},
    {KEY(adam_beta1, KEY_NUMBER, "0.9", "Decay of the first moment"), LEARNING, RANGE(0, 1),
     .excludes_maximum = true},
    {KEY(adam_beta2, KEY_NUMBER, "0.999", "Decay of the second moment"), LEARNING, RANGE(0, 1),
     .excludes_maximum = true},
    {KEY(adam_epsilon, KEY_NUMBER, "1e-8", "Added to the update's denominator"), LEARNING,
     ABOVE(0)},
    {KEY(muon_momentum, KEY_NUMBER, "0.95", "Decay of Muon's momentum"), LEARNING, RANGE(0, 1),
     .excludes_maximum = true},
    {KEY(max_grad_norm, KEY_NUMBER, "1", "Clip the gradient to this norm; 0 does not clip"),
     LEARNING, AT_LEAST(0)},

    {KEY(balance_loss_coef, KEY_NUMBER, NULL,
         "The weight of the routers' balance loss; if unset, the config's under output_router_logits, or 0"),
     .group = "Experts", LEARNING, RANGE(0, 1000000)},
    {KEY(balance_bias_rate, KEY_NUMBER, "0", "How far each update moves a router's biases toward even loads"),
     LEARNING, RANGE(0, 1000000)},
    {KEY(indexer_loss_coef, KEY_NUMBER, NULL, "The weight of the indexers' loss; if unset, 1"),
     LEARNING, RANGE(0, 1000000)},
    {KEY(mtp_loss_coef, KEY_NUMBER, "0", "The weight of the loss on the token after next"),
     LEARNING, RANGE(0, 1000000)},
    {KEY(expert_placement, KEY_PATH, NULL, "A run's expert_load.json, by which to even out the ranks' loads")},

    {KEY(dpo_beta, KEY_NUMBER, "0.1", "How tightly task=dpo holds the model to where it began"),
     .group = "Preferences", LEARNING, ABOVE(0)},
    {KEY(reference_model, KEY_PATH, NULL, "For eval: the model that DPO began with")},

    {KEY(device, KEY_CHOICE, "auto", "Where to compute"), .group = "Machine",
     .choices = "auto cpu cuda"},
    {KEY(threads, KEY_INTEGER, "auto", "CPU threads"), RANGE(1, 1024)},
    {KEY(precision, KEY_CHOICE, "bf16", "The format of activations and matrix products"), LEARNING,
     .choices = "fp32 bf16 fp8 fp8_delayed fp8_block mxfp8 hif8"},
    {KEY(bf16_layers, KEY_NAMES, NULL,
         "Linear layers that stay in bf16 at 8 bits, or none; if unset, the output head"),
     LEARNING},
    {KEY(kernels, KEY_PATH, NULL, "A Python file of Triton kernels, to replace activations and norms"),
     LEARNING},
    {KEY(fuse, KEY_BOOLEAN, "true", "Fuse ops into kernels; false gives one kernel per op")},
    {KEY(tune, KEY_BOOLEAN, "true", "On a GPU, choose among kernels by measuring them")},
    {KEY(deterministic, KEY_BOOLEAN, "false", "Repeat exactly: with untuned kernels on a GPU, and tools in step")},
    {KEY(profile, KEY_BOOLEAN, "false", "Report where a step's time goes")},
    {KEY(dump, KEY_PATH, NULL, "A folder for the compiler's graphs and kernels")},

    {KEY(device_memory, KEY_SIZE, "auto", "The most memory that the run may take on its device"),
     .group = "Memory"},
    {KEY(card, KEY_CHOICE, "none", "For planning only: a card's memory, speeds and links"),
     .choices = "none h100 h200 a100-40gb a100-80gb l40s rtx4090 ascend-32gb ascend-64gb"},
    {KEY(recompute, KEY_CHOICE, "auto", "Activations to compute again instead of keeping"),
     .choices = "auto none selective full"},
    {KEY(offload, KEY_CHOICE, "auto", "What a GPU keeps in the host's memory"),
     .choices = "auto none optimizer activations all"},
    {KEY(head_chunks, KEY_INTEGER, "auto", "Parts in which the output head takes a micro-batch"),
     RANGE(1, 256)},
    {KEY(optimizer_state, KEY_CHOICE, "fp32", "The format of the optimizer's moments"), LEARNING,
     .choices = "fp32 bf16 int8"},
    {KEY(lora_rank, KEY_INTEGER, "0", "Train LoRA adapters of this rank; 0 trains every weight"),
     LEARNING, RANGE(0, 4096)},
    {KEY(lora_alpha, KEY_NUMBER, NULL, "Adapters are scaled by alpha / rank; if unset, twice the rank"),
     LEARNING, ABOVE(0)},
    {KEY(lora_targets, KEY_NAMES, NULL,
         "Modules to adapt, such as q_proj,v_proj; if unset, all linear layers but the head, or in FLUX the attention and feed-forward layers"),
     LEARNING},
    {KEY(quantize, KEY_CHOICE, "none", "The format of LoRA's frozen weights; nf4 is QLoRA"),
     LEARNING, .choices = "none nf4"},

    {KEY(devices, KEY_INTEGER, "auto", "Ranks to start, or to plan for; auto is the launcher's, or 1"),
     .group = "Parallel", RANGE(1, MAX_RANKS)},
    {KEY(fsdp, KEY_INTEGER, "auto", "Ranks that share one copy of the weights; true is all that can"),
     RANGE(1, MAX_RANKS), .takes_booleans = true},
    {KEY(tp, KEY_INTEGER, "auto", "Ranks that split each layer's matrices"), RANGE(1, MAX_RANKS)},
    {KEY(pp, KEY_INTEGER, "auto", "Stages of a pipeline, which split the layers"),
     RANGE(1, MOST_STAGES)},
    {KEY(cp, KEY_INTEGER, "auto", "Ranks that split each micro-batch's tokens"), RANGE(1, MAX_RANKS)},
    {KEY(ep, KEY_INTEGER, "auto", "Ranks that split each layer's experts"), RANGE(1, MAX_RANKS)},
    {KEY(stage_layers, KEY_NAMES, NULL, "Layers in each stage, such as 8,8,8,4; if unset, by their work")},
    {KEY(devices_per_machine, KEY_INTEGER, "8", "For planning only: ranks on one machine"),
     RANGE(1, MAX_RANKS)},
    {KEY(network_speed, KEY_NUMBER, NULL,
         "Gbit/s between machines for each rank, to choose a layout by; if unset, the card's usual"),
     RANGE(1, 1000000)},
    {KEY(rank_timeout, KEY_NUMBER, "600", "Seconds that ranks wait for one that hangs"), AT_LEAST(1)},

    {KEY(prompt, KEY_TEXT, NULL, "What to ask the model, taken verbatim"), .group = "Sampling"},
    {KEY(max_new_tokens, KEY_INTEGER, "256", "The most tokens in a completion"),
     LEARNING_IN_RL, RANGE(1, MAX_SIZE)},
    {KEY(stop_strings, KEY_TEXTS, NULL, "A completion ends before the first of these"),
     LEARNING_IN_RL},
    {KEY(temperature, KEY_NUMBER, "1", "Divides the logits; 0 is greedy"), LEARNING_IN_RL,
     AT_LEAST(0)},
    {KEY(top_p, KEY_NUMBER, "1", "Sample from the likeliest tokens with this total probability"),
     LEARNING_IN_RL, RANGE(0, 1), .excludes_minimum = true},
    {KEY(top_k, KEY_INTEGER, "0", "Sample from this many likeliest tokens; 0 means all"),
     LEARNING_IN_RL, RANGE(0, INT32_MAX)},
    {KEY(num_generations, KEY_INTEGER, "1", "Completions of each prompt"), LEARNING_IN_RL,
     RANGE(1, 65536), GRPO("8"), DAPO("16"), FLOW_GRPO("12")},
    {KEY(speculate, KEY_CHOICE, "auto", "Check tokens drafted from earlier text, several in a pass"),
     .choices = "auto none sam"},

    {KEY(width, KEY_INTEGER, "512", "Of an image, in pixels"), .group = "Images", LEARNING,
     RANGE(1, MAX_PIXELS)},
    {KEY(height, KEY_INTEGER, "512", "The same"), LEARNING, RANGE(1, MAX_PIXELS)},
    {KEY(sampling_steps, KEY_INTEGER, "28", "Steps from noise to an image"), LEARNING_IN_RL,
     RANGE(1, 1000), FLOW_GRPO("16")},
    {KEY(time_shift, KEY_NUMBER, NULL, "Above 1, more steps are at high noise; if unset, the model's"),
     LEARNING, RANGE(0.001, 1000), FLOW_GRPO("3")},
    {KEY(guidance, KEY_NUMBER, "3.5", "The strength that a model with distilled guidance is told"),
     LEARNING, RANGE(0, 1000), FLOW_MATCHING("1")},
    {KEY(eta, KEY_NUMBER, "0", "How much noise each step adds; 0 follows the flow"),
     LEARNING_IN_RL, RANGE(0, 10), FLOW_GRPO("0.3")},
    {KEY(timestep_share, KEY_NUMBER, "0.6", "The share of an image's steps that flow_grpo trains on"),
     LEARNING_IN_RL, RANGE(0, 1), .excludes_minimum = true},

    {KEY(reward, KEY_REWARDS, NULL,
         "math, code, format, exact_match, regex, environment, FILE.py:function or a URL; "
         "for images, a function, a URL, brightness, contrast, colorfulness, sharpness, "
         "compressibility, color or preference"),
     .group = "Rewards", LEARNING_IN_RL},

    {KEY(tools, KEY_NAMES, NULL, "code_interpreter, FILE.py:function, or mcp:COMMAND for a server's"),
     .group = "Tools and environments", LEARNING},
    {KEY(environment, KEY_NAME, NULL, "FILE.py:Class, which answers the model's turns"),
     LEARNING_IN_RL},
    {KEY(max_turns, KEY_INTEGER, "8", "The most turns that the model takes in a completion"),
     LEARNING_IN_RL, RANGE(1, MAX_SIZE)},
    {KEY(max_tool_output, KEY_SIZE, "4KiB", "A longer result of a tool loses its middle"),
     LEARNING_IN_RL},
    {KEY(tool_timeout, KEY_NUMBER, "30", "Seconds for one call of a tool, or of an environment"),
     RANGE(0, 86400), .excludes_minimum = true},
    {KEY(episode_timeout, KEY_NUMBER, NULL, "Seconds after which a completion gets no further turn"),
     RANGE(0, 86400), .excludes_minimum = true},
    {KEY(tool_workers, KEY_INTEGER, "64", "Calls that may run at once, on each rank"), RANGE(1, 1024)},

    {KEY(sandbox, KEY_NAME, "bubblewrap", "Where a model's code runs: bubblewrap, a URL, or unconfined"),
     .group = "Sandbox"},
    {KEY(sandbox_memory, KEY_SIZE, "1GiB", "The most memory for a program")},
    {KEY(sandbox_python, KEY_PATH, NULL, "The Python that programs run in; if unset, the system's")},
    {KEY(sandbox_workers, KEY_INTEGER, "auto", "Programs at once, for each code reward or tool of a rank"),
     RANGE(1, 1024)},

    {KEY(batches_per_rollout, KEY_INTEGER, "1", "Batches that are sampled together, and then each learned from"),
     .group = "Reinforcement", LEARNING_IN_RL, RANGE(1, 4096)},
    {KEY(num_iterations, KEY_INTEGER, "1", "Passes over a rollout's batches"), LEARNING_IN_RL,
     RANGE(1, 4096)},
    {KEY(clip_low, KEY_NUMBER, "0.2", "Probability ratios are clipped at 1 less this"),
     LEARNING_IN_RL, RANGE(0, 1), FLOW_GRPO("1e-4")},
    {KEY(clip_high, KEY_NUMBER, "0.2", "And at 1 plus this"), LEARNING_IN_RL, RANGE(0, 1000000),
     DAPO("0.28"), FLOW_GRPO("1e-4")},
    {KEY(dual_clip, KEY_NUMBER, "0", "The most ratio where the advantage is negative; 0 sets none"),
     LEARNING_IN_RL, RANGE(0, 1000000), DAPO("10")},
    {KEY(loss_average, KEY_CHOICE, "sequence", "What counts equally in the loss"), LEARNING_IN_RL,
     .choices = "token sequence", DAPO("token")},
    {KEY(ratio_level, KEY_CHOICE, "token", "What has a ratio of its own; sequence is GSPO"),
     LEARNING_IN_RL, .choices = "token sequence"},
    {KEY(kl_coefficient, KEY_NUMBER, "0", "The weight of the KL divergence from the first model"),
     LEARNING_IN_RL, RANGE(0, 1000000)},
    {KEY(importance_cap, KEY_NUMBER, "0", "Correct for the sampler with weights up to this; 0 does not"),
     LEARNING_IN_RL, RANGE(0, 1000000)},
    {KEY(scale_rewards, KEY_BOOLEAN, "true", "Divide advantages by their group's deviation"),
     LEARNING_IN_RL},
    {KEY(advantage_cap, KEY_NUMBER, "0", "The largest advantage either way; 0 sets none"),
     LEARNING_IN_RL, RANGE(0, 1000000), FLOW_GRPO("5")},
    {KEY(mask_truncated, KEY_BOOLEAN, "false", "Leave cut-off completions out of the loss"),
     LEARNING_IN_RL},
    {KEY(dynamic_sampling, KEY_BOOLEAN, "false", "Replace groups whose rewards are all equal"),
     LEARNING_IN_RL, DAPO("true")},
    {KEY(max_sampling_rounds, KEY_INTEGER, "10", "The most rounds that a step samples for that"),
     LEARNING_IN_RL, RANGE(1, 4096)},
    {KEY(overlong_penalty, KEY_NUMBER, "0", "What a completion of max_new_tokens loses of its reward"),
     LEARNING_IN_RL, RANGE(0, 1000000), DAPO("1")},
    {KEY(overlong_buffer, KEY_INTEGER, NULL, "The last tokens, over which that grows; if unset, a fifth"),
     LEARNING_IN_RL, RANGE(1, MAX_SIZE)},
    {KEY(group_by_length, KEY_BOOLEAN, "false", "Give a step prompts whose completions were of like length"),
     LEARNING_IN_RL},
    {KEY(move_sequences, KEY_BOOLEAN, "true", "Move unfinished completions from busy ranks to idle ones")},
    {KEY(eval_generations, KEY_INTEGER, NULL, "The k of held-out pass@k; if unset, num_generations"),
     RANGE(1, 65536), FLOW_GRPO("1")},

    {KEY(system_prompt, KEY_TEXT, NULL, "The system message with which chat starts"),
     .group = "Serving"},
    {KEY(host, KEY_NAME, "127.0.0.1", "The address to listen on; 0.0.0.0 is open to other machines")},
    {KEY(port, KEY_INTEGER, "8000", "The port to listen on; 0 takes a free one"), RANGE(0, 65535)},
    {KEY(served_model_name, KEY_NAME, NULL, "What callers name the model; if unset, as model does")},
    {KEY(max_requests, KEY_INTEGER, "256", "Requests that may run or wait; more are refused"),
     RANGE(1, 4096)},
    {KEY(max_request_size, KEY_SIZE, "4MiB", "The largest body of a request")},
    {KEY(connection_timeout, KEY_NUMBER, "60", "Seconds that a caller may take to send, or to read on"),
     ABOVE(0)},

    {KEY(format, KEY_CHOICE, "hf", "What export writes"), .group = "Export", .choices = "hf gguf"},
    {KEY(export_type, KEY_CHOICE, "auto", "The format of the exported weights"),
     .choices = "auto f32 f16 bf16 q8_0"},
};
// clang-format on

const int64_t RECIPE_KEY_COUNT = COUNT_OF(RECIPE_KEYS);

int recipe_word_index(const char *words, const char *word) {
    for (int index = 0; words != NULL && *words != '\0'; index++) {
        size_t size = strcspn(words, " ");
        if (size == strlen(word) && strncmp(words, word, size) == 0) {
            return index;
        }
        words += size + (words[size] == ' ');
    }
    return -1;
}

const RecipeKey *recipe_key_find(const char *name) {
    for (int64_t index = 0; index < RECIPE_KEY_COUNT; index++) {
        if (strcmp(RECIPE_KEYS[index].name, name) == 0) {
            return &RECIPE_KEYS[index];
        }
    }
    return NULL;
}
