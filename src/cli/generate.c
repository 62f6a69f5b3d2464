#include <inttypes.h>
#include <time.h>

#include "base/integer.h"
#include "cli/command.h"
#include "cli/images.h"
#include "formats/json.h"
#include "train/job_engine.h"
#include "train/job_turns.h"

#define LOOKAHEAD 4096 // completions that may be under way beyond the first that is not printed

// Completions end in any order, and are printed in that of their rows and samples.
typedef struct {
    const Job *job;
    bool json;
    bool streams; // there is one completion, which is printed as it grows
    Engine *engine;
    Agent *agent;
    Request request;
    int64_t submitted; // prompts
    int64_t printed;   // completions
    int64_t failed;    // the same
    Buffer *pending;   // a ring of the completions after the printed; empty until one has ended
    int64_t ring_size;
} Generation;

// --- One completion ---

static int64_t row_of(const Generation *generation, const SampleUpdate *update) {
    return generation->job->problems.list.items[update->request].number;
}

// Decoding all tokens at once treats broken characters exactly as the tokenizer's library does.
static void decode(const Generation *generation, const SampleUpdate *update, Buffer *text) {
    if (update->ending == ENDING_STOP_STRING || job_has_turns(generation->job)) {
        buffer_append(text, update->text, update->text_size);
        return;
    }
    Decoder decoder = generation->request.decoder;
    int64_t count = update->count - (update->ending == ENDING_STOP_ID);
    decoder_decode(&decoder, update->tokens, count, text);
}

// Several turns are shown as the model saw them, with the template's tokens between.
static void format_text(const Generation *generation, const AgentUpdate *ended, Buffer *text) {
    const SampleUpdate *update = &ended->sample;
    buffer_format(text, "--- row %" PRId64, row_of(generation, update));
    if (generation->request.samples > 1) {
        buffer_format(text, ", sample %" PRId64, update->sample);
    }
    buffer_append_byte(text, '\n');
    if (ended->story != NULL) {
        tokenizer_decode(generation->job->tokenizer, update->tokens, update->count, false, text);
    } else {
        decode(generation, update, text);
    }
    buffer_append_byte(text, '\n');
}

static void append_ids(const char *name, Tokens ids, Buffer *line) {
    buffer_format(line, ", \"%s\": [", name);
    for (int64_t index = 0; index < ids.count; index++) {
        buffer_format(line, "%s%d", index > 0 ? ", " : "", ids.items[index]);
    }
    buffer_append_byte(line, ']');
}

static void append_story(const Story *story, Buffer *line) {
    append_ids("prompt_ids", (Tokens){story->prompt.items, story->prompt.count}, line);
    buffer_append_string(line, ", \"messages\": ");
    story_append_turns(story, line);
    if (!isnan(story->reward)) {
        buffer_append_string(line, ", \"reward\": ");
        json_append_number(line, story->reward);
    }
    if (error_failed(&story->failure)) {
        buffer_append_string(line, ", \"error\": ");
        json_append_text(line, story->failure.message);
    }
}

static void format_json(const Generation *generation, const AgentUpdate *ended, Buffer *line) {
    const SampleUpdate *update = &ended->sample;
    buffer_format(line, "{\"row\": %" PRId64, row_of(generation, update));
    if (generation->request.samples > 1) {
        buffer_format(line, ", \"sample\": %" PRId64, update->sample);
    }
    append_ids("token_ids", (Tokens){update->tokens, update->count}, line);
    buffer_append_string(line, ", \"logprobs\": [");
    for (int64_t index = 0; index < update->count; index++) {
        buffer_append_string(line, index > 0 ? ", " : "");
        json_append_number(line, update->log_probabilities[index]);
    }
    buffer_append_string(line, "], \"text\": ");
    Buffer text = {0};
    decode(generation, update, &text);
    json_append_string(line, buffer_string(&text), text.size);
    buffer_free(&text);
    if (ended->story != NULL) {
        buffer_format(line, ", \"finish_reason\": \"%s\"", finish_reason(update->ending));
        append_story(ended->story, line);
    }
    buffer_append_string(line, "}\n");
}

static Buffer *pending_at(const Generation *generation, int64_t completion) {
    return &generation->pending[completion % generation->ring_size];
}

static void warn_of_failure(Generation *generation, const AgentUpdate *ended) {
    if (ended->sample.ending == ENDING_FAILURE) {
        generation->failed++;
        report_message(generation->job->reporter, "warning: row %" PRId64 ": %s",
                       row_of(generation, &ended->sample), ended->story->failure.message);
    }
}

static void print_update(Generation *generation, const AgentUpdate *grown, Error *error) {
    const SampleUpdate *update = &grown->sample;
    Buffer *text =
        pending_at(generation, update->request * generation->request.samples + update->sample);
    if (generation->streams) {
        buffer_append(text, update->text + update->text_size - update->new_text_size,
                      update->new_text_size);
        buffer_append_string(text, update->ending != ENDING_NONE ? "\n" : "");
        terminal_print(text, error);
    } else if (update->ending != ENDING_NONE) {
        (generation->json ? format_json : format_text)(generation, grown, text);
        warn_of_failure(generation, grown);
    }
    while (!error_failed(error) && pending_at(generation, generation->printed)->size > 0) {
        terminal_print(pending_at(generation, generation->printed++), error);
    }
}

// --- All of them ---

static Request request_for(const Generation *generation, int64_t prompt) {
    const Problem *problem = &generation->job->problems.list.items[prompt];
    Request request = generation->request;
    request.prompt = (Tokens){problem->prompt, problem->length};
    request.key.step = prompt;
    if (!generation->streams && request.stop_strings.count == 0 &&
        !job_has_turns(generation->job)) {
        request.decoder.tokenizer = NULL;
    }
    return request;
}

static bool check_row(const Job *job, const Problem *problem, Error *error) {
    if (job->environment == NULL) {
        return true;
    }
    json_object *row = problem_parse_row(problem, error);
    bool ok = row != NULL && environment_check_row(job->environment, row, error);
    json_object_put(row);
    return ok;
}

// Before the first completion is printed.
static bool check_prompts(const Generation *generation, Error *error) {
    const Job *job = generation->job;
    for (int64_t prompt = 0; prompt < job->problems.list.count; prompt++) {
        Request request = request_for(generation, prompt);
        if (!engine_check(generation->engine, &request, error) ||
            !check_row(job, &job->problems.list.items[prompt], error)) {
            return error_prefix(error, "row %" PRId64, job->problems.list.items[prompt].number);
        }
    }
    return true;
}

static bool open_engine(Generation *generation, Error *error) {
    const Job *job = generation->job;
    int64_t longest =
        problems_statistics(&job->problems).longest + generation->request.max_new_tokens;
    int64_t completions = job->problems.list.count * generation->request.samples;
    generation->engine = job_open_engine(job, longest, max64(completions, 1), error);
    if (generation->engine == NULL || !check_prompts(generation, error)) {
        return false;
    }
    generation->agent = job_open_agent(job, generation->engine);
    if (engine_longest(generation->engine) < longest) {
        report_message(job->reporter,
                       "the model has %" PRId64
                       " positions, so a completion may end before max_new_tokens",
                       engine_longest(generation->engine));
    }
    return true;
}

static bool submit_prompts(Generation *generation, Error *error) {
    while (!error_failed(error) && generation->submitted < generation->job->problems.list.count &&
           generation->submitted * generation->request.samples - generation->printed < LOOKAHEAD) {
        Origin origin =
            problem_origin(&generation->job->problems.list.items[generation->submitted]);
        Request request = request_for(generation, generation->submitted++);
        agent_submit(generation->agent, &request, origin, error);
    }
    return !error_failed(error);
}

static bool complete_prompts(Generation *generation, Error *error) {
    AgentUpdates updates;
    while (submit_prompts(generation, error) && agent_is_busy(generation->agent) &&
           agent_step(generation->agent, &updates, error)) {
        for (int64_t index = 0; index < updates.count && !error_failed(error); index++) {
            print_update(generation, &updates.items[index], error);
        }
    }
    if (generation->failed == generation->submitted * generation->request.samples) {
        error_record(error, ERROR_RUNTIME, "every completion failed");
    }
    return !error_failed(error);
}

static void report_statistics(EngineStatistics totals, const Reporter *reporter) {
    report_message(reporter,
                   "%" PRId64 " tokens in %.2f s (%.1f a second) and %" PRId64 " passes; %" PRId64
                   " of %" PRId64 " drafted tokens kept",
                   totals.generated_tokens, totals.seconds,
                   (double)totals.generated_tokens / totals.seconds, totals.passes,
                   totals.accepted_tokens, totals.drafted_tokens);
    report_message(reporter,
                   "the KV cache held up to %" PRId64 " of %" PRId64 " tokens; %" PRId64
                   " completions gave way and were recomputed",
                   totals.most_cached_tokens, totals.cache_tokens, totals.preemptions);
}

static bool generate(Job *job, bool json, Error *error) {
    Generation generation = {job, json, .request = job_request(job)};
    generation.streams =
        !json && !job_has_turns(job) && job->problems.list.count * generation.request.samples == 1;
    generation.ring_size = LOOKAHEAD + generation.request.samples;
    generation.pending = NEW_ARRAY(Buffer, generation.ring_size);
    bool ok = job_fetch_weights(job, error) && open_engine(&generation, error) &&
              job_fill_weights(job, error) && complete_prompts(&generation, error);
    if (ok && job->recipe->profile) {
        report_statistics(engine_statistics(generation.engine), job->reporter);
    }
    agent_close(generation.agent);
    engine_close(generation.engine);
    for (int64_t index = 0; index < generation.ring_size; index++) {
        buffer_free(&generation.pending[index]);
    }
    free(generation.pending);
    return ok;
}

static bool run(const Invocation *invocation, Error *error) {
    Job job = {invocation->recipe, invocation->reporter, time(NULL)};
    bool ok =
        job_open(&job, JOB_PROMPTS, error) && job_read_and_open_device(&job, JOB_PROMPTS, error) &&
        (model_draws_images(job.model) ? images_generate : generate)(&job, invocation->json, error);
    job_close(&job);
    return ok;
}

const Command COMMAND_GENERATE = {
    .name = "generate",
    .summary = "Sample a model's answers or images",
    .usage = "model=MODEL (prompt=TEXT | dataset=FILE)",
    .details =
        "Completes the prompt, or each row, through the model's chat template if it has one.\n"
        "With --json: a line for each completion, with row, token_ids, logprobs and text.\n"
        "A FLUX model draws PNG files into output_dir instead, and their paths are printed.",
    .keys = MODEL_KEYS " dataset chat_template seed threads " READING_KEYS " " MACHINE_KEYS
                       " prompt max_new_tokens temperature top_p top_k num_generations speculate "
                       "stop_strings device_memory profile tools environment " TURN_KEYS
                       " output_dir max_length batch_size " IMAGE_KEYS,
    .run = run,
};
