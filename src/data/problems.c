#include "data/problems.h"

#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "base/integer.h"
#include "base/memory.h"
#include "data/row_encoder.h"
#include "data/shuffle.h"

void problems_append(Problems *problems, Problem problem, json_object *row) {
    problem.row =
        arena_string(&problems->arena, json_object_to_json_string_ext(row, JSON_C_TO_STRING_PLAIN));
    array_push(&problems->list, problem);
}

static bool read_record(Problems *problems, Problem problem, Record *record, ProblemReader reader,
                        Error *error) {
    json_object *object = record_take_row(record, problem.path, error);
    if (object == NULL) {
        return false;
    }
    if (record->has_more || record->continues) {
        error_record(error, ERROR_INPUT,
                     "this text is too long for a prompt; give text_document=line or paragraph");
    } else if (reader.add(reader.context, problems, problem, object, error)) {
        problems->tally.rows++;
    }
    json_object_put(object);
    return !error_failed(error) || record_blame(problem.path, problem.place, error);
}

bool problems_read_file(Problems *problems, const DataSource *source, const char *path,
                        ProblemReader reader, Error *error) {
    RecordReader *records = records_open(path, &source->records, error);
    Record record;
    while (!error_failed(error) && records_next(records, &record, error)) {
        Problem problem = {.source = source, path, record.place, problems->tally.rows};
        if (!read_record(problems, problem, &record, reader, error) && source->skips_bad_rows) {
            tally_bad_row(&problems->tally, error->message);
            *error = (Error){0};
        }
    }
    records_close(records);
    return !error_failed(error);
}

typedef struct {
    RowEncoder *encoder;
    int64_t longest;
} Loader;

static bool add_problem(const Loader *loader, Problems *problems, Problem problem, const Row *row,
                        json_object *columns, Error *error) {
    EncodedRow encoded;
    if (!row_encode(loader->encoder, row, (Piece){0}, &encoded, error)) {
        return false;
    }
    if (encoded.count == 0) {
        return error_set(error, ERROR_INPUT, "the prompt has no tokens");
    }
    if (encoded.count > loader->longest) {
        problems->too_long++;
        return true;
    }
    int32_t *prompt = ARENA_ARRAY(&problems->arena, int32_t, encoded.count);
    for (int64_t index = 0; index < encoded.count; index++) {
        prompt[index] = token_id(encoded.tokens[index]);
    }
    problem.prompt = prompt;
    problem.length = encoded.count;
    if (encoded.conversation != NULL) {
        problem.conversation = arena_string(&problems->arena, encoded.conversation);
    }
    problems_append(problems, problem, columns);
    return true;
}

static bool add_row(void *loader, Problems *problems, Problem problem, json_object *object,
                    Error *error) {
    Row row;
    if (!row_detect(object, &problem.source->rows, USE_PROMPT, &row, error) ||
        !add_problem(loader, problems, problem, &row, object, error)) {
        return false;
    }
    problems->tally.kinds[row.kind]++;
    return true;
}

bool problems_load(Problems *problems, const DataSource *source, const TextTools *tools,
                   int64_t longest, Error *error) {
    Loader loader = {row_encoder_create(tools, USE_PROMPT), longest};
    for (int64_t index = 0; index < source->files.count && !error_failed(error); index++) {
        problems_read_file(problems, source, source->files.items[index].path,
                           (ProblemReader){add_row, &loader}, error);
    }
    row_encoder_free(loader.encoder);
    return !error_failed(error);
}

bool problems_add_text(Problems *problems, const char *text, const TextTools *tools, Error *error) {
    // As a question, the text is never taken for a list of messages.
    Row row = {tools->chat != NULL ? ROW_QUESTION_ANSWER : ROW_PROMPT_COMPLETION};
    Column column = tools->chat != NULL ? COLUMN_QUESTION : COLUMN_PROMPT;
    row.values[column] = json_object_new_string(text);
    row.keys[column] = "prompt";
    json_object *columns = json_object_new_object();
    json_object_object_add(columns, row.keys[column], row.values[column]);
    Loader loader = {row_encoder_create(tools, USE_PROMPT), INT64_MAX};
    bool ok = add_problem(&loader, problems, (Problem){.path = "prompt"}, &row, columns, error);
    row_encoder_free(loader.encoder);
    json_object_put(columns);
    return ok;
}

void problems_free(Problems *problems) {
    array_free(&problems->list);
    arena_free(&problems->arena);
}

void problems_hold_out(Problems *problems, int64_t count, uint64_t key, Problems *held) {
    int64_t total = problems->list.count;
    problems->list.count = 0;
    for (int64_t index = 0; index < total; index++) {
        Problems *taker = shuffle_at(key, total, index) < count ? held : problems;
        array_push(&taker->list, problems->list.items[index]);
    }
}

ProblemStatistics problems_statistics(const Problems *problems) {
    ProblemStatistics statistics = {0};
    for (int64_t index = 0; index < problems->list.count; index++) {
        const Problem *problem = &problems->list.items[index];
        int64_t bytes = problem->length * (int64_t)sizeof *problem->prompt;
        statistics.tokens += problem->length;
        statistics.longest = max64(statistics.longest, problem->length);
        statistics.digest = problem->caption != NULL
                                ? hash_string(problem->caption, statistics.digest)
                                : hash_bytes(problem->prompt, bytes, statistics.digest);
        statistics.digest = hash_string(problem->row, statistics.digest);
    }
    return statistics;
}

void problems_report(const Problems *problems, const char *name, const Reporter *reporter) {
    if (problems->tally.rows > 0) {
        tally_report(&problems->tally, name, reporter);
    }
    if (problems->too_long > 0) {
        report_message(reporter,
                       "%s: rows dropped, as prompt and max_new_tokens are longer than "
                       "max_length: %" PRId64,
                       name, problems->too_long);
    }
    const Problem *first = problems->list.items;
    if (problems->list.count > 0 && first->caption != NULL) {
        report_message(reporter, "%s: %s: %" PRId64, name,
                       first->image != NULL ? "images with captions" : "prompts",
                       problems->list.count);
        return;
    }
    ProblemStatistics statistics = problems_statistics(problems);
    report_message(reporter,
                   "%s: prompts: %" PRId64 ", of %.0f tokens on average and %" PRId64 " at most",
                   name, problems->list.count,
                   (double)statistics.tokens / (double)problems->list.count, statistics.longest);
}

json_object *problem_parse_row(const Problem *problem, Error *error) {
    json_object *row = NULL;
    if (!json_parse(problem->row, (int64_t)strlen(problem->row), 1, &row, error)) {
        record_blame(problem->path, problem->place, error);
    }
    return row;
}
