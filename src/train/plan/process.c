#include "train/plan/process.h"

#include "base/file.h"
#include "base/integer.h"
#include "data/corpus.h"
#include "device/cpu/cpu.h"
#include "device/cpu/host.h"

// Measured with bench/memory.py, and rounded up.
enum {
    KIB = 1 << 10,
    MIB = 1 << 20,

    PROGRAM_BYTES = 5 * MIB,     // its code, the C library's and the main thread's stack
    HUB_CLIENT_BYTES = 12 * MIB, // libcurl and all that it loads
    BYTES_PER_THREAD = 128 * KIB,
    READER_BYTES = 1 * MIB, // the chat template, and gaps that the tokenizer leaves in the heap
    PACKING_BYTES_PER_ROW = 56,
    MOST_PACKING_BYTES = 2 * MIB, // past this, the tables are in files
    RUNNING_BYTES = 768 * KIB,    // batches, curves and the report

    MPI_BYTES = 12 * MIB, // its libraries
    EXCHANGING_BYTES = 2 * MIB,
    BYTES_PER_LOCAL_RANK = 1 * MIB, // of the memory that they share

    HISTORY_BYTES_PER_PROMPT = 48,

    BYTES_PER_NODE = 1536,       // with its share of the schedule and the layout
    BYTES_PER_KERNEL = 56 * KIB, // its source and its library

    LOADING_BYTES = 7 * MIB,          // a staged piece, and the mapped pages around it
    SAVING_BYTES = 2 * MIB,           // a piece as staged, and as it is written
    BYTES_PER_SAVED_TENSOR = 4 * KIB, // its entries in a checkpoint's JSON

    TOKENIZER_BYTES_PER_TOKEN = 1 * KIB, // while it loads, at most
    USUAL_TOKENIZER_BYTES_PER_TOKEN = 400,
    TOKENIZING_BYTES_PER_THREAD = 5 * MIB, // a cache of words, and rows on their way
    TOKENS_FOR_A_THREAD = 8192,            // with fewer, it gets no rows
    READING_SPREAD_BYTES = 2 * MIB,        // from one run to the next

    // For what differs between systems, such as the last huge page of each block.
    TENSOR_BYTES_PER_SPARE_BYTE = 64,
    MOST_SPARE_BYTES = 32 * MIB,
};

#define MOST_MAPPED_BYTES ((int64_t)RESIDENT_REGIONS * REGION_BYTES)

static int64_t dataset_bytes(const Dataset *dataset, const Recipe *recipe) {
    const Tally *tally = dataset_tally(dataset);
    int64_t marks = tally->examples + tally->pairs;
    int64_t mapped = tally->tokens * (int64_t)sizeof(Token) + marks * (int64_t)sizeof(Mark);
    int64_t packing = recipe->packing ? tally->examples * PACKING_BYTES_PER_ROW : 0;
    return min64(mapped, MOST_MAPPED_BYTES) + min64(packing, MOST_PACKING_BYTES);
}

static bool has_read_data(const Job *job) {
    return job->dataset != NULL || job->problems.list.count > 0;
}

// A run that samples keeps its tokenizer and its rows. Once they are read, they are seen.
static int64_t problem_bytes(const Job *job) {
    int64_t tokenizer = model_facts(job->model)->vocabulary_size * TOKENIZER_BYTES_PER_TOKEN;
    return READER_BYTES + (has_read_data(job) ? 0 : tokenizer);
}

static int64_t data_bytes(const Job *job) {
    const Recipe *recipe = job->recipe;
    if (recipe_is_reinforcement(recipe) || model_draws_images(job->model)) {
        return problem_bytes(job);
    }
    if (job->dataset == NULL) {
        int64_t datasets = 1 + (recipe->eval_dataset.count > 0);
        return READER_BYTES + datasets * (MOST_MAPPED_BYTES + MOST_PACKING_BYTES);
    }
    return (job_has_data_files(job) ? READER_BYTES : 0) + dataset_bytes(job->dataset, recipe) +
           (job->own_eval_dataset != NULL ? dataset_bytes(job->own_eval_dataset, recipe) : 0);
}

static int64_t library_bytes(const Job *job) {
    bool is_cpu = job->device != NULL && job->device->kind == DEVICE_CPU;
    return (is_cpu ? cpu_library_bytes(job->device) : 0) +
           (folder_exists(job->recipe->model) ? 0 : HUB_CLIENT_BYTES);
}

// The peak so far shows a large tokenizer, or long rows. It is no bound on tokenizing, as the
// tokens may have been cached, or some threads idle.
static int64_t reading_bytes(const Job *job, const Process *process) {
    int64_t threads = thread_pool_size(job->threads);
    int64_t vocabulary = model_facts(job->model)->vocabulary_size;
    if (!has_read_data(job)) {
        return process->known_bytes + vocabulary * TOKENIZER_BYTES_PER_TOKEN +
               threads * TOKENIZING_BYTES_PER_THREAD;
    }
    int64_t peak = host_peak_resident_bytes();
    int64_t given_back = max64(peak - process->resident_bytes, 0);
    int64_t seen = peak + min64(READING_SPREAD_BYTES, given_back / 4);
    if (job->dataset == NULL || !job->has_dropped_tokenizer) {
        return seen;
    }
    int64_t busy = min64(threads, dataset_tally(job->dataset)->tokens / TOKENS_FOR_A_THREAD);
    return max64(seen, PROGRAM_BYTES + library_bytes(job) + busy * TOKENIZING_BYTES_PER_THREAD +
                           vocabulary * USUAL_TOKENIZER_BYTES_PER_TOKEN);
}

// Saving and resuming each take a copy of it.
static int64_t history_bytes(const Job *job, Workload workload) {
    int64_t bytes = job->problems.list.count * HISTORY_BYTES_PER_PROMPT +
                    workload.rollouts.draft_tokens * (int64_t)sizeof(int32_t);
    return job->recipe->save ? 2 * bytes : bytes;
}

Process process_describe(const Job *job, Workload workload, bool resumes) {
    host_trim_heap();
    Process process = {
        .known_bytes = PROGRAM_BYTES + library_bytes(job) + data_bytes(job) +
                       (int64_t)thread_pool_size(job->threads) * BYTES_PER_THREAD,
        .resident_bytes = host_resident_bytes(),
        .task_bytes = history_bytes(job, workload) + workload.host_bytes,
        .saves = job->recipe->save && workload.training.units > 0,
        .resumes = resumes,
    };
    process.reads_weights = job->recipe->init != RECIPE_INIT_RANDOM || process.saves;
    process.reading_bytes = reading_bytes(job, &process);
    return process;
}

void process_add_ranks(Process *process, int32_t local_ranks, bool is_open) {
    process->known_bytes += MPI_BYTES;
    process->reading_bytes += is_open ? 0 : MPI_BYTES;
    process->exchanging_bytes = EXCHANGING_BYTES + (int64_t)local_ranks * BYTES_PER_LOCAL_RANK;
}

static int64_t checkpoint_json_bytes(ProgramSizes sizes) {
    return sizes.checkpoint_tensors * BYTES_PER_SAVED_TENSOR;
}

// The larger of loading and saving. Weights are loaded before the workspace is occupied.
static int64_t passing_bytes(const Process *process, ProgramSizes sizes) {
    int64_t stored = sizes.parameters * (int64_t)sizeof(float);
    int64_t loading = min64(LOADING_BYTES, stored) - sizes.workspace_bytes;
    int64_t staged = 2 * sizes.largest_weight * (int64_t)sizeof(float);
    int64_t saving = min64(SAVING_BYTES, staged) + checkpoint_json_bytes(sizes);
    return max64(process->reads_weights ? loading : 0, process->saves ? saving : 0);
}

int64_t process_bytes(const Process *process, ProgramSizes sizes) {
    // A run that resumes holds a checkpoint's JSON until it begins, in the room that saving needs.
    int64_t seen = process->resident_bytes - (process->resumes ? checkpoint_json_bytes(sizes) : 0);
    int64_t programs = sizes.nodes * BYTES_PER_NODE + sizes.kernels * BYTES_PER_KERNEL;
    int64_t spare = min64(sizes.tensor_bytes / TENSOR_BYTES_PER_SPARE_BYTE, MOST_SPARE_BYTES);
    return max64(process->known_bytes, seen) + programs + RUNNING_BYTES + process->task_bytes +
           process->exchanging_bytes + passing_bytes(process, sizes) + spare;
}
