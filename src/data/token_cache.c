#include "data/token_cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/process.h"

static uint64_t hash_settings(const Tokenizing *work) {
    const DataSource *source = work->source;
    const TextTools *tools = work->tools;
    const int64_t numbers[] = {
        TOKEN_FILE_VERSION,
        RECORDS_VERSION,
        work->use,
        work->max_length,
        source->records.format,
        source->records.document,
        source->rows.kind,
        source->skips_bad_rows,
        tools->end_of_text,
        tools->vocabulary_size,
        (int64_t)tools->tokenizer_hash,
        tools->chat != NULL ? (int64_t)chat_fingerprint(tools->chat) : 0,
    };
    uint64_t hash = hash_bytes(numbers, sizeof numbers, hash_string(INGOT_VERSION, 0));
    for (Column column = 0; column < COLUMN_COUNT; column++) {
        const char *name = source->rows.columns.names[column];
        hash = hash_string(name != NULL ? name : "", hash + (name != NULL));
    }
    // The program is part of the key, as a fix to a tokenizer or a reader changes tokens too.
    file_hash(process_code_path(), &hash, &(Error){0});
    return hash;
}

// A file's name may decide its format, and the notes on skipped rows spell its whole path.
static bool make_key(const Tokenizing *work, uint64_t *key, Error *error) {
    *key = hash_settings(work);
    for (int64_t index = 0; index < work->file_count && !error_failed(error); index++) {
        const char *path = work->files[index].path;
        report_progress(work->reporter, index, work->file_count, "Looking for the tokens of %s",
                        path);
        *key = hash_string(work->source->skips_bad_rows ? path : basename(path), *key);
        file_hash(path, key, error);
    }
    report_progress(work->reporter, 1, 1, "Looking for tokens: done");
    return !error_failed(error);
}

// Changes when any of the files is written to or replaced.
static uint64_t hash_times(const Tokenizing *work) {
    uint64_t hash = 0;
    for (int64_t index = 0; index < work->file_count; index++) {
        struct stat status = {0};
        stat(work->files[index].path, &status);
        const int64_t numbers[] = {(int64_t)status.st_ino, status.st_size, status.st_mtim.tv_sec,
                                   status.st_mtim.tv_nsec};
        hash = hash_bytes(numbers, sizeof numbers, hash);
    }
    return hash;
}

static Corpus *find(const char *path, uint64_t key, Residency *residency,
                    const Reporter *reporter) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return NULL;
    }
    Corpus *corpus = token_file_open(descriptor, key, residency);
    close(descriptor);
    report_message(reporter,
                   corpus != NULL ? "using the cached tokens in %s"
                                  : "the cached tokens in %s are damaged, and are made again",
                   path);
    return corpus;
}

static Corpus *build(const Tokenizing *work, const Draft *draft, uint64_t key, Residency *residency,
                     Error *error) {
    TokenWriter *writer = token_writer_create(draft, work->max_length, error);
    bool is_written = writer != NULL && tokenize_files(work, writer, error) &&
                      token_writer_finish(writer, key, error);
    token_writer_free(writer);
    Corpus *corpus = is_written ? token_file_open(draft->descriptor, key, residency) : NULL;
    if (is_written && corpus == NULL) {
        error_record(error, ERROR_RUNTIME,
                     "%s: cannot read back the tokens that were written there", draft->folder);
    }
    return corpus;
}

static Corpus *build_private(const Tokenizing *work, Arena *arena, Residency *residency,
                             Error *error) {
    Draft draft;
    if (!draft_open_private(arena, &draft, error)) {
        error_add_context(error,
                          "tokens need a folder; set INGOT_CACHE to one that can be written");
        return NULL;
    }
    Corpus *corpus = build(work, &draft, 0, residency, error);
    draft_close(&draft);
    return corpus;
}

static void report_not_kept(const Tokenizing *work, const char *cause) {
    report_message(work->reporter, "the tokens are not kept for later runs: %s", cause);
}

static Corpus *fetch_kept(const Tokenizing *work, const char *folder, Arena *arena,
                          Residency *residency, Error *error) {
    uint64_t times = hash_times(work);
    uint64_t key = 0;
    if (!make_key(work, &key, error)) {
        return NULL;
    }
    const char *path = arena_format(arena, "%s/%s.tokens", folder, hash_text(key).text);
    Corpus *corpus = find(path, key, residency, work->reporter);
    if (corpus != NULL) {
        return corpus;
    }
    Draft draft;
    Error obstacle = {0};
    if (!draft_open(arena, folder, &draft, &obstacle)) {
        error_add_context(&obstacle, "set INGOT_CACHE to another folder");
        report_not_kept(work, obstacle.message);
        return build_private(work, arena, residency, error);
    }
    corpus = build(work, &draft, key, residency, error);
    if (corpus != NULL && hash_times(work) != times) {
        report_not_kept(work, "a file changed while it was read");
    } else if (corpus != NULL && !draft_publish(&draft, path, &obstacle)) {
        report_not_kept(work, obstacle.message);
    }
    draft_close(&draft);
    return corpus;
}

Corpus *token_cache_fetch(const Tokenizing *work, bool keeps, Residency *residency, Error *error) {
    for (int64_t index = 0; index < work->file_count; index++) {
        keeps &= !work->files[index].is_pipe;
    }
    Arena arena = {0};
    const char *folder = token_cache_folder(&arena);
    if (keeps && folder == NULL) {
        report_not_kept(work, "neither INGOT_CACHE nor HOME is set");
    }
    Corpus *corpus = keeps && folder != NULL ? fetch_kept(work, folder, &arena, residency, error)
                                             : build_private(work, &arena, residency, error);
    arena_free(&arena);
    return corpus;
}
