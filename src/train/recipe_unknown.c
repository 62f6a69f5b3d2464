// The answer to a key that is not one of ours.
#include <string.h>

#include "base/integer.h"
#include "base/memory.h"
#include "base/spelling.h"
#include "train/recipe_keys.h"

// Reserved for later versions.
static const char LATER_KEYS[] = "lora_dropout use_dora use_rslora modules_to_save";

// Other trainers' keys for what ingot always does, never does, or chooses by itself.
static const char NEEDLESS_KEYS[] =
    "do_train do_eval logging_steps logging_dir report_to plot_loss trust_remote_code "
    "attn_implementation flash_attn dataloader_num_workers";

// What TRL, verl, LLaMA-Factory, Megatron, Axolotl and vLLM call our keys. A test holds the tables
// of docs/from-*.md to this one.
static const struct {
    const char *ours;
    const char *theirs;
    const char *difference; // or NULL
} FOREIGN_KEYS[] = {
    {"task", "stage rl"},
    {"task", "loss_type pref_loss dpo_loss_type",
     "where dpo has the sigmoid loss; for grpo and dapo, see loss_average"},
    {"reference_model", "ref_model ref_model_name_or_path",
     "for eval; in train the reference is model"},
    {"dpo_beta", "pref_beta rl_beta"},
    {"dpo_beta", "beta", "or for grpo and dapo kl_coefficient"},
    {"model", "model_name_or_path base_model model_name model.path"},
    {"model", "model_revision revision_of_model", "written owner/name@revision"},
    {"init", "train_from_scratch", "as init=random"},
    {"seed", "data_seed"},
    {"dataset", "dataset_name datasets train_dataset train_file data_files dataset_dir"},
    {"dataset", "dataset_config", "written owner/name:config"},
    {"eval_dataset", "test_datasets validation_file"},
    {"dataset", "pretraining_dataset", "with task=pretrain"},
    {"dataset", "interleave_probs mix_strategy dataset_mixer",
     "whose entries take weights: [{path: a, weight: 3}, {path: b, weight: 1}]"},
    {"validation_split", "val_size val_set_size test_split_size validation_split_percentage",
     "a share below 1, or a count of rows"},
    {"row_kind", "formatting type dataset_format", "which is detected unless it is given"},
    {"columns",
     "dataset_text_field text_column field_messages field_instruction field_input "
     "field_output field_system",
     "as in columns=\"{text: body}\""},
    {"data_format", "ds_type"},
    {"document_masking", "pretrain_multipack_attn reset_attention_mask reset_position_ids"},
    {"token_cache", "overwrite_cache tokenized_path dataset_prepared_path data_cache_path",
     "true or false; the cache is in $INGOT_CACHE"},
    {"threads", "dataset_num_proc preprocessing_num_workers dataset_processes"},
    {"task", "train_on_inputs train_on_prompt assistant_only_loss completion_only_loss",
     "where sft trains answers alone and pretrain every token"},
    {"max_length", "max_prompt_length", "which limits a prompt and its answer together"},
    {"max_length", "max_seq_length cutoff_len sequence_len block_size"},
    {"packing", "sample_packing neat_packing"},
    {"shuffle", "shuffle_dataset shuffle_merged_datasets"},
    {"shuffle", "disable_shuffling", "with the opposite meaning"},
    {"chat_template", "template chat_template_path chat_template_jinja", "which names a file"},
    {"batch_size", "global_batch_size"},
    {"batch_size", "train_batch_size", "or for grpo and dapo, that times batches_per_rollout"},
    {"batch_size", "per_device_train_batch_size gradient_accumulation_steps",
     "which counts a whole optimizer step, computed in pieces of micro_batch_size"},
    {"micro_batch_size", "per_device_eval_batch_size eval_batch_size"},
    {"epochs", "num_train_epochs num_epochs"},
    {"save_steps", "save_strategy saves_per_epoch"},
    {"eval_steps", "eval_strategy evaluation_strategy evals_per_epoch"},
    {"optimizer", "optim"},
    {"optimizer", "use_muon", "as optimizer=muon"},
    {"optimizer_state", "optim_bits", "as optimizer_state=int8"},
    {"learning_rate", "lr"},
    {"lr_scheduler", "lr_scheduler_type"},
    {"warmup_steps", "warmup_ratio", "which counts steps"},
    {"device", "use_cpu no_cuda", "as device=cpu"},
    {"precision", "bf16 fp16 pure_bf16 torch_dtype", "as precision=bf16 or fp32"},
    {"precision", "fp8 fp8_format fp8_recipe", "as precision=fp8, fp8_delayed or fp8_block"},
    {"precision", "dtype", "as precision=bf16 or fp32; for exported weights it is export_type"},
    {"fuse", "torch_compile use_liger_kernel enable_liger_kernel"},
    {"deterministic", "full_determinism"},
    {"output_dir", "resume_from_checkpoint auto_resume_from_checkpoints load",
     "from which a run resumes by itself"},
    {"max_new_tokens", "max_completion_length max_tokens"},
    {"temperature", "do_sample", "where 0 is greedy"},
    {"lora_rank", "lora_r"},
    {"lora_rank", "use_peft adapter finetuning_type", "which turns LoRA on when it is above 0"},
    {"lora_targets", "lora_target lora_target_modules target_modules"},
    {"lora_targets", "lora_target_linear", "which is every linear layer unless it is given"},
    {"model", "adapter_name_or_path lora_model_dir", "which may name an adapter"},
    {"quantize",
     "load_in_4bit load_in_8bit quantization_bit quantization_method quantization_type "
     "bnb_4bit_quant_type",
     "as quantize=nf4, with lora_rank"},
    {"device_memory", "gpu_memory_limit max_memory", "as device_memory=24GiB"},
    {"recompute", "gradient_checkpointing disable_gradient_checkpointing",
     "which is chosen to fit unless it is given"},
    {"offload", "activation_offloading offload_optimizer",
     "which is chosen to fit unless it is given"},
    {"head_chunks", "chunked_cross_entropy chunked_cross_entropy_num_chunks cut_cross_entropy"},
    {"output_dir", "export_dir"},
    {"export_type", "outtype export_quantization_bit"},
    {"task", "adv_estimator", "as task=grpo or dapo"},
    {"dataset", "train_files"},
    {"eval_dataset", "val_files"},
    {"epochs", "total_epochs"},
    {"max_steps", "total_training_steps"},
    {"save_steps", "save_freq"},
    {"eval_steps", "test_freq"},
    {"max_grad_norm", "grad_clip"},
    {"warmup_steps", "lr_warmup_steps"},
    {"batch_size", "ppo_mini_batch_size"},
    {"micro_batch_size", "ppo_micro_batch_size_per_gpu use_dynamic_bsz",
     "which is chosen to fit unless it is given"},
    {"devices", "n_gpus_per_node nnodes", "which counts those of all machines"},
    {"output_dir", "default_local_dir"},
    {"tools", "tool_config_path", "whose entries are FILE.py:function or mcp:COMMAND"},
    {"max_turns", "max_assistant_turns max_tool_calling_iterations"},
    {"max_new_tokens", "max_response_length"},
    {"num_generations", "n group_size"},
    {"eval_generations", "num_generations_eval"},
    {"batches_per_rollout", "steps_per_generation generation_batch_size gen_batch_size",
     "which counts batches of batch_size prompts"},
    {"num_iterations", "ppo_epochs"},
    {"clip_low", "epsilon clip_ratio", "with clip_high for the other side"},
    {"clip_low", "epsilon_low clip_ratio_low"},
    {"clip_high", "epsilon_high clip_ratio_high"},
    {"dual_clip", "clip_ratio_c delta"},
    {"loss_average", "loss_agg_mode", "as loss_average=token or sequence"},
    {"ratio_level", "importance_sampling_level loss_mode", "where sequence is GSPO"},
    {"kl_coefficient", "kl_loss_coef kl_coef use_kl_loss"},
    {"importance_cap", "vllm_importance_sampling_cap vllm_importance_sampling_correction "
                       "tis_imp_ratio_cap rollout_is_threshold"},
    {"scale_rewards", "norm_adv_by_std_in_grpo"},
    {"mask_truncated", "mask_truncated_completions overlong_filter"},
    {"dynamic_sampling", "filter_groups filter_groups.enable dynamic_sample"},
    {"max_sampling_rounds", "max_num_gen_batches max_resample_times"},
    {"overlong_penalty", "penalty_factor"},
    {"device_memory", "gpu_memory_utilization vllm_gpu_memory_utilization",
     "which training and sampling share"},
    {"fsdp", "deepspeed fsdp_config use_distributed_optimizer"},
    {"tp", "tensor_parallel_size tensor_model_parallel_size"},
    {"tp", "sequence_parallel", "which always splits the sequence between layers"},
    {"pp", "pipeline_model_parallel_size"},
    {"cp", "context_parallel_size sequence_parallel_degree ulysses_sequence_parallel_size"},
    {"ep", "expert_parallel_size expert_model_parallel_size"},
    {"reward", "reward_funcs custom_reward_function custom_reward_function.path"},
    {"reward", "reward_weights", "whose entries take weights: [math, {name: format, weight: 0.2}]"},
    {"max_length", "max_model_len"},
    {"max_requests", "max_num_seqs", "which counts those that wait too"},
    {"dataset", "data_path train_data_path"},
    {"eval_dataset", "valid_data_path"},
    {"validation_split", "split", "a share below 1, or a count of rows"},
    {"max_length", "seq_length"},
    {"max_steps", "train_iters"},
    {"lr_scheduler", "lr_decay_style"},
    {"warmup_steps", "lr_warmup_iters"},
    {"max_grad_norm", "clip_grad"},
    {"adam_epsilon", "adam_eps"},
    {"recompute", "recompute_granularity", "which is chosen to fit unless it is given"},
    {"balance_loss_coef", "moe_aux_loss_coeff"},
    {"balance_bias_rate", "moe_router_bias_update_rate"},
    {"mtp_loss_coef", "mtp_loss_scaling_factor"},
    {"save_steps", "save_interval"},
    {"eval_steps", "eval_interval"},
};

// NULL if none is near enough to have been meant.
static const char *nearest_key(const char *name) {
    const char *nearest = NULL;
    int64_t least = max64((int64_t)strlen(name) / 3, 2) + 1;
    for (int64_t index = 0; index < RECIPE_KEY_COUNT; index++) {
        const char *known = RECIPE_KEYS[index].name;
        // A word of a longer key, such as `warmup`, is far by edits but near in meaning.
        int64_t distance = spelling_distance(name, known);
        distance = strstr(known, name) != NULL ? min64(distance, 2) : distance;
        if (distance < least) {
            least = distance;
            nearest = known;
        }
    }
    return nearest;
}

// verl's keys are paths, such as actor_rollout_ref.actor.clip_ratio_high.
static const char *last_part(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot != NULL ? dot + 1 : name;
}

// Whether `names` has the key, or an end of its path.
static bool is_among(const char *names, const char *name) {
    while (recipe_word_index(names, name) < 0) {
        const char *dot = strchr(name, '.');
        if (dot == NULL) {
            return false;
        }
        name = dot + 1;
    }
    return true;
}

bool recipe_key_refuse(const char *name, Error *error) {
    if (recipe_word_index(LATER_KEYS, name) >= 0) {
        return error_set(error, ERROR_INPUT, "%s is not supported in this version", name);
    }
    if (strcmp(name, "api_key") == 0) {
        return error_set(error, ERROR_INPUT,
                         "unknown key \"api_key\": set the variable INGOT_API_KEY, as other users "
                         "can read a command line");
    }
    if (is_among(NEEDLESS_KEYS, name)) {
        return error_set(error, ERROR_INPUT, "unknown key \"%s\": ingot needs none; leave it out",
                         name);
    }
    for (int64_t index = 0; index < COUNT_OF(FOREIGN_KEYS); index++) {
        if (!is_among(FOREIGN_KEYS[index].theirs, name)) {
            continue;
        }
        const char *ours = FOREIGN_KEYS[index].ours;
        const char *remark = FOREIGN_KEYS[index].difference;
        return error_set(error, ERROR_INPUT, "unknown key \"%s\": ingot's key for that is %s%s%s",
                         name, ours, remark != NULL ? ", " : "", remark != NULL ? remark : "");
    }
    const char *nearest = nearest_key(last_part(name));
    if (nearest == NULL) {
        return error_set(error, ERROR_INPUT, "unknown key \"%s\": see ingot train --help", name);
    }
    return error_set(error, ERROR_INPUT, "unknown key \"%s\": the nearest known one is %s", name,
                     nearest);
}
