#include <dirent.h>
#include <sys/stat.h>
#include <time.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/sha256.h"
#include "compare/comparison.h"
#include "formats/adapter_format.h"
#include "formats/pipeline_format.h"
#include "models/adapter.h"
#include "rl/job_rewards.h"

typedef struct {
    Comparison *comparison;
    const Reporter *reporter;
    InputFiles digested;
} Preflight;

static bool digest_file(Arena *arena, const char *path, InputFile *input, Error *error) {
    MappedFile file;
    if (!file_map(path, &file, error)) {
        return false;
    }
    Sha256 digest = sha256_of_bytes(file.bytes, file.size);
    *input =
        (InputFile){arena_string(arena, path), NULL, file.size, arena_string(arena, digest.text)};
    file_unmap(&file);
    return true;
}

// The sides mostly share their files, and weights take seconds to read.
static const InputFile *find_digest(Preflight *preflight, const char *path, Error *error) {
    for (int64_t index = 0; index < preflight->digested.count; index++) {
        if (strcmp(preflight->digested.items[index].path, path) == 0) {
            return &preflight->digested.items[index];
        }
    }
    InputFile input;
    if (!digest_file(&preflight->comparison->arena, path, &input, error)) {
        return NULL;
    }
    array_push(&preflight->digested, input);
    return &array_last(&preflight->digested);
}

// `name` points into `path`.
static void add_file(Preflight *preflight, const char *path, const char *name, InputFiles *files,
                     Error *error) {
    const InputFile *input = find_digest(preflight, path, error);
    if (input != NULL) {
        array_push(files, *input);
        array_last(files).name = input->path + (name - path);
    }
}

static bool has_suffix(const char *name, const char *suffix) {
    const char *dot = strrchr(name, '.');
    return dot != NULL && strcmp(dot, suffix) == 0;
}

// Whether a file in a language model's folder, or in an adapter's, bears on the run.
static bool is_read(const Job *job, const char *name) {
    bool is_tokenizers = strcmp(name, "tokenizer.json") == 0 ||
                         strcmp(name, "tokenizer_config.json") == 0 || has_suffix(name, ".jinja");
    return strcmp(name, "config.json") == 0 || strcmp(name, ADAPTER_CONFIG_NAME) == 0 ||
           (is_tokenizers && job->tokenizer != NULL) ||
           (has_suffix(name, ".safetensors") && job->recipe->init == RECIPE_INIT_PRETRAINED);
}

// The same in a pipeline's folder for that part. A frozen one has its weights with any `init`.
static bool is_read_by_part(const Job *job, const PipelinePart *part, const char *name) {
    for (const char *const *file = part->files; *file != NULL; file++) {
        if (strcmp(name, *file) == 0) {
            return true;
        }
    }
    bool is_frozen = part >= &PIPELINE_PARTS[PIPELINE_FIRST_FROZEN];
    return has_suffix(name, ".safetensors") &&
           (is_frozen || job->recipe->init == RECIPE_INIT_PRETRAINED);
}

// Adds the files of `root`, or of its folder for `part` if that is not NULL.
static void add_folder(Preflight *preflight, Job *job, const char *root, const PipelinePart *part,
                       Side *side, Error *error) {
    const char *folder = part != NULL ? arena_format(&job->arena, "%s/%s", root, part->name) : root;
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0) {
        error_record(error, ERROR_INPUT, "model: %s: cannot list its files", folder);
    }
    for (int index = 0; index < count; index++) {
        const char *name = entries[index]->d_name;
        if (part != NULL ? is_read_by_part(job, part, name) : is_read(job, name)) {
            const char *path = arena_format(&job->arena, "%s/%s", folder, name);
            add_file(preflight, path, path + strlen(root) + 1, &side->model_files, error);
        }
        free(entries[index]);
    }
    free(entries);
}

static void add_model_files(Preflight *preflight, Job *job, Side *side, Error *error) {
    const ModelFacts *facts = model_facts(job->model);
    if (model_draws_images(job->model)) {
        for (int index = 0; index < PIPELINE_PART_COUNT; index++) {
            add_folder(preflight, job, facts->pipeline_folder, &PIPELINE_PARTS[index], side, error);
        }
    } else {
        add_folder(preflight, job, facts->base_folder, NULL, side, error);
    }
    if (model_adapter(job->model) != NULL) {
        add_folder(preflight, job, model_adapter(job->model)->folder, NULL, side, error);
    }
}

static void add_data_file(Preflight *preflight, const char *path, Side *side, Error *error) {
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        error_record(error, ERROR_INPUT, "%s is not a plain file, which every run could read anew",
                     path);
    } else {
        add_file(preflight, path, basename(path), &side->data_files, error);
    }
}

static void add_source(Preflight *preflight, const DataSource *source, Side *side, Error *error) {
    Arena *arena = &preflight->comparison->arena;
    for (int64_t index = 0; index < source->files.count; index++) {
        DataFile file = source->files.items[index];
        if (file.format == FORMAT_MEGATRON) {
            add_data_file(preflight, arena_format(arena, "%s.idx", file.path), side, error);
            add_data_file(preflight, arena_format(arena, "%s.bin", file.path), side, error);
        } else {
            add_data_file(preflight, file.path, side, error);
        }
    }
}

static void add_reward_files(Preflight *preflight, Side *side, Error *error) {
    RecipeRewards rewards = side->recipe.reward;
    for (int64_t index = 0; index < rewards.count; index++) {
        const char *path = reward_file(&preflight->comparison->arena, &rewards.items[index]);
        if (path != NULL) {
            add_data_file(preflight, path, side, error);
        }
    }
}

static bool add_data_files(Preflight *preflight, const Job *job, Side *side, Error *error) {
    for (int64_t index = 0; index < job->sources.count; index++) {
        add_source(preflight, &job->sources.items[index], side, error);
    }
    if (side->recipe.chat_template != NULL) {
        add_data_file(preflight, side->recipe.chat_template, side, error);
    }
    return !error_failed(error);
}

// The networks that rewards may have are checked with the model's.
static bool check_rewards_and_weights(Preflight *preflight, Job *job, Side *side, Error *error) {
    if (!comparison_samples(preflight->comparison)) {
        return job_fetch_weights(job, error);
    }
    Rewards *rewards = job_open_rewards(job, error);
    if (rewards != NULL) {
        add_reward_files(preflight, side, error);
        rewards_list_frozen(rewards, &job->lasting_parts);
    }
    bool ok = !error_failed(error) && job_fetch_weights(job, error);
    rewards_close(rewards);
    return ok;
}

// Reads all that `train` would, short of opening the device, and downloads what is missing.
static bool check_side(Preflight *preflight, Side *side, Error *error) {
    Job job = {&side->recipe, preflight->reporter, time(NULL)};
    if (job_open(&job, JOB_BOTH_DATASETS, error) && add_data_files(preflight, &job, side, error) &&
        job_read(&job, JOB_DATASET, error) &&
        check_rewards_and_weights(preflight, &job, side, error)) {
        uint64_t digest = job.dataset != NULL ? dataset_digest(job.dataset)
                                              : problems_statistics(&job.problems).digest;
        side->tokens_digest = arena_string(&preflight->comparison->arena, hash_text(digest).text);
        add_model_files(preflight, &job, side, error);
    }
    job_close(&job);
    return !error_failed(error) || error_prefix(error, "with %s", side->setting);
}

static bool examine_machine(Comparison *comparison, const Reporter *reporter, Error *error) {
    RecipeDevice device_a = comparison->sides[SIDE_A].recipe.device;
    RecipeDevice device_b = comparison->sides[SIDE_B].recipe.device;
    Diagnosis *diagnosis = doctor_examine(device_a == RECIPE_DEVICE_CUDA ? device_a : device_b,
                                          comparison->folder, error);
    if (diagnosis == NULL) {
        return false;
    }
    comparison->diagnosis = diagnosis;
    Concern used = diagnosis_device(diagnosis, device_a) | diagnosis_device(diagnosis, device_b);
    bool has_ranks = comparison->sides[SIDE_A].recipe.devices > 1 ||
                     comparison->sides[SIDE_B].recipe.devices > 1;
    int64_t kept = 0;
    for (int64_t index = 0; index < diagnosis->count; index++) {
        Finding finding = diagnosis->findings[index];
        // The processor drives a GPU too, and a GPU that `auto` passes over is worth knowing of.
        bool matters = (finding.concern & used) != 0 || strcmp(finding.name, "cpu") == 0 ||
                       (has_ranks && strcmp(finding.name, "mpi") == 0) ||
                       (finding.concern == CONCERNS_GPU && finding.level == FINDING_WARNING &&
                        device_a == RECIPE_DEVICE_AUTO);
        if (matters) {
            diagnosis->findings[kept++] = finding;
        }
        if (matters && finding.level >= FINDING_WARNING) {
            report_message(reporter, "preflight: %s: %s; see ingot doctor", finding.name,
                           finding.found);
        }
    }
    diagnosis->count = kept;
    return true;
}

bool comparison_preflight(Comparison *comparison, const Reporter *reporter, Error *error) {
    Preflight preflight = {comparison, reporter};
    bool ok = examine_machine(comparison, reporter, error) &&
              check_side(&preflight, &comparison->sides[SIDE_A], error) &&
              check_side(&preflight, &comparison->sides[SIDE_B], error);
    array_free(&preflight.digested);
    return ok;
}
