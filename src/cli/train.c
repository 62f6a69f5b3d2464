#include <inttypes.h>
#include <string.h>

#include "cli/command.h"
#include "cli/local_ranks.h"
#include "cli/stop.h"
#include "comm/session.h"
#include "flow/tasks.h"
#include "train/trainer.h"

// For a rank whose recipe cannot be read.
static const double FALLBACK_TIMEOUT = 600;

// Until the trainer is made there is nothing to save, so a request to stop need not wait.
static TrainerOutcome train(const Invocation *invocation, Comm *comm, StopListener *stop,
                            Error *error) {
    const TaskKind *kind = task_kind_for(invocation->recipe);
    const Reporter *reporter = comm_rank(comm) == 0 ? invocation->reporter : NULL;
    Trainer *trainer = trainer_create(invocation->recipe, kind, comm, reporter, error);
    if (trainer == NULL) {
        return TRAINER_FAILED;
    }
    stop->is_deferred = true;
    TrainerOutcome outcome = trainer_run(trainer, &stop->signal, error);
    comm_give_up(comm, error);
    trainer_destroy(trainer);
    return outcome;
}

static void check_devices(const Recipe *recipe, Launcher launcher, int32_t ranks, Error *error) {
    if (!error_failed(error) && recipe->devices != RECIPE_AUTO && recipe->devices != ranks) {
        error_record(error, ERROR_INPUT,
                     "%s: devices=%" PRId64 ", but %s has started %d; give devices=auto, or leave "
                     "the start to ingot",
                     recipe_origin(recipe, "devices"), recipe->devices, launcher.name, ranks);
    }
}

// Rank 0 alone reports the job's end, as a launcher kills the others once one has failed. It does
// not end by the signal, which a launcher would take for a crash.
static void conclude_on_ranks(int32_t rank, TrainerOutcome outcome, Error *error) {
    int base = local_ranks_exit_code_base();
    if (rank > 0) {
        *error = (Error){0};
    } else if (outcome == TRAINER_STOPPED && !error_failed(error)) {
        exit(base != 0 ? base + RANKS_STOPPED : 128 + SIGTERM);
    }
}

// `error` may have failed on some ranks, and is then reported once.
static void run_as_rank(const Invocation *invocation, Launcher launcher, Error *error) {
    const Recipe *recipe = invocation->recipe;
    CommOptions options = {error_failed(error) ? FALLBACK_TIMEOUT : recipe->rank_timeout,
                           invocation->reporter, local_ranks_exit_code_base()};
    Error start = {0};
    StopListener stop;
    if (!stop_listener_open(&stop, &start)) {
        *error = start;
        return;
    }
    Comm *comm = NULL;
    if (!comm_open(&comm, &options, &start)) {
        *error = start;
    }
    check_devices(recipe, launcher, comm_size(comm), error);
    TrainerOutcome outcome =
        comm_agree(comm, error) ? train(invocation, comm, &stop, error) : TRAINER_FAILED;
    bool is_alone = comm == NULL;
    int32_t rank = comm_rank(comm);
    comm_close(comm, error);
    stop_listener_close(&stop);
    if (!is_alone) {
        conclude_on_ranks(rank, outcome, error);
    } else if (outcome == TRAINER_STOPPED) {
        stop_by_signal(stop.signal);
    }
}

// A step of Slurm's with one task is only a place to run in.
static bool starts_ranks(const Recipe *recipe, Launcher launcher) {
    return recipe->devices > 1 &&
           (launcher.name == NULL || (launcher.size == 1 && strcmp(launcher.name, "srun") == 0));
}

static bool run(const Invocation *invocation, Error *error) {
    Recipe *recipe = invocation->recipe;
    bool is_valid = recipe_parse(recipe, invocation->word_count, invocation->words, error) &&
                    job_check_own_reference(recipe, error);
    signal(SIGPIPE, SIG_IGN); // Ctrl-C also ends a `tee` that reads the messages
    Launcher launcher = comm_find_launcher();
    if (!is_valid || !starts_ranks(recipe, launcher)) {
        run_as_rank(invocation, launcher, error);
        return !error_failed(error);
    }
    int code = local_ranks_run(invocation, COMMAND_TRAIN.name, error);
    if (code > 0) {
        exit(code); // the ranks have said why
    }
    return code == 0;
}

const Command COMMAND_TRAIN = {
    .name = "train",
    .summary = "Fine-tune or pre-train a model; run again, it resumes",
    .usage = "model=MODEL dataset=FILE output_dir=FOLDER",
    .details = "Trains on the answers, with task=pretrain on every token, with task=dpo on\n"
               "preferences, or with task=grpo or dapo on the rewards of its own completions, and\n"
               "leaves a Hugging Face folder in FOLDER/model. A model that draws images takes\n"
               "task=flow_matching or flow_grpo. Ctrl-C saves and stops, and the same command\n"
               "resumes. It runs on several ranks with devices=N, or under mpirun or srun.",
    .keys = DATA_KEYS
    " " MACHINE_KEYS " " MEMORY_KEYS " " PARALLEL_KEYS
    " rank_timeout output_dir eval_dataset shuffle batch_size"
    " micro_batch_size max_steps epochs save save_steps save_total_limit"
    " eval_steps optimizer learning_rate lr_scheduler warmup_steps weight_decay"
    " adam_beta1 adam_beta2 adam_epsilon muon_momentum max_grad_norm dpo_beta profile " ROLLOUT_KEYS
    " balance_loss_coef balance_bias_rate indexer_loss_coef mtp_loss_coef expert_placement"
    " temperature reward clip_low clip_high dual_clip loss_average scale_rewards importance_cap "
    "mask_truncated dynamic_sampling max_sampling_rounds overlong_penalty overlong_buffer "
    "group_by_length move_sequences stop_strings environment " TURN_KEYS " " IMAGE_KEYS
    " timestep_share advantage_cap",
    .reads_words = true,
    .takes_ranks = true,
    .run = run,
};
