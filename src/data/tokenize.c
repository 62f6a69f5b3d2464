// Rows travel in chunks, a round of chunks at a time. While the threads tokenize one round, one of
// them first writes out the round before it and reads the round after. Chunks are written in order,
// so neither the examples nor the error depend on the threads.
#include "data/tokenize.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/integer.h"
#include "base/memory.h"

enum {
    CHUNK_BYTES = 1 << 15,
    CHUNK_ROWS = 256,
    CHUNKS_PER_THREAD = 16,           // in a round
    ROUND_BYTES_PER_THREAD = 4 << 20, // for chunks that one long row makes larger
    MOST_UNREAD_BYTES = 500,          // of names
    MOST_MESSAGES = 5,
};

typedef struct {
    const char *path;
    Record record;
    RowKind kind;
    ColumnSet columns;  // those that were read
    EncodedRow encoded; // its tokens are in the chunk's
    const char *fault;  // why the row is bad, or NULL
    const char *unread; // a line for each column that it has in vain, or NULL
} Item;

typedef struct {
    ARRAY(Item) items;
    TokenArray tokens;
    Arena arena;
    int64_t number; // among all chunks
} Chunk;

typedef struct {
    Chunk *chunks;
    int64_t count;
} Round;

typedef struct {
    const Tokenizing *work;
    TokenWriter *writer;
    RecordOptions options;
    RowEncoder **encoders; // by thread
    Round busy;
    Round spare; // tokenized, then written, then read anew
    int64_t file;
    RecordReader *reader;
    int64_t bytes_before;  // of the files that have been read
    Buffer unread;         // the unread columns of all rows, each once, with commas
    ColumnSet columns;     // that any row had
    int64_t message_count; // from the readers
    int64_t chunk_count;
    _Atomic int64_t last_needed; // a chunk with a row that stops the run, or else INT64_MAX
    Error read_error;            // comes after those of the rows that were read before it
    Error write_error;
} Pipeline;

static bool next_record(Pipeline *pipeline, Item *item) {
    const Tokenizing *work = pipeline->work;
    Error *error = &pipeline->read_error;
    while (pipeline->file < work->file_count && !error_failed(error)) {
        const DataFile *file = &work->files[pipeline->file];
        if (pipeline->reader == NULL) {
            pipeline->reader = records_open(file->path, &pipeline->options, error);
        }
        if (pipeline->reader != NULL && records_next(pipeline->reader, &item->record, error)) {
            item->path = file->path;
            return true;
        }
        records_close(pipeline->reader);
        pipeline->reader = NULL;
        pipeline->bytes_before += file->size;
        pipeline->file++;
    }
    return false;
}

// Returns how many bytes the chunk holds.
static int64_t read_chunk(Pipeline *pipeline, Chunk *chunk) {
    int64_t bytes = 0;
    Item item = {0};
    while (bytes < CHUNK_BYTES && chunk->items.count < CHUNK_ROWS && next_record(pipeline, &item)) {
        Record *record = &item.record;
        if (record->kind != RECORD_VALUE) {
            record->text = arena_copy(&chunk->arena, record->text, record->size);
        }
        bytes += record->size;
        array_push(&chunk->items, item);
    }
    return bytes;
}

static void read_round(Pipeline *pipeline, Round *round) {
    int64_t threads = thread_pool_size(pipeline->work->pool);
    int64_t bytes = 0;
    while (round->count < threads * CHUNKS_PER_THREAD && bytes < threads * ROUND_BYTES_PER_THREAD) {
        Chunk *chunk = &round->chunks[round->count];
        bytes += read_chunk(pipeline, chunk);
        if (chunk->items.count == 0) {
            break;
        }
        chunk->number = pipeline->chunk_count++;
        round->count++;
    }
}

static const char *list_unread(json_object *object, const Row *row, Arena *arena) {
    Buffer names = {0};
    row_list_unread(object, row, "\n", &names);
    const char *list = names.size > 0 ? arena_string(arena, names.bytes) : NULL;
    buffer_free(&names);
    return list;
}

static Piece piece_of(const Item *item) {
    return (Piece){item->record.continues, item->record.has_more};
}

static bool encode_item(const Tokenizing *work, RowEncoder *encoder, Item *item, Chunk *chunk,
                        Error *error) {
    json_object *object = record_take_row(&item->record, item->path, error);
    if (object == NULL) {
        return false;
    }
    Row row;
    if (row_detect(object, &work->source->rows, work->use, &row, error) &&
        row_encode(encoder, &row, piece_of(item), &item->encoded, error)) {
        item->kind = row.kind;
        item->columns = row_columns(&row);
        item->unread = list_unread(object, &row, &chunk->arena);
    }
    json_object_put(object);
    return !error_failed(error) || record_blame(item->path, item->record.place, error);
}

// Rows after one that stops the run are passed over, as each may be as slow to refuse as it was.
static void encode_chunk(Pipeline *pipeline, RowEncoder *encoder, Chunk *chunk) {
    const Tokenizing *work = pipeline->work;
    TokenArray *tokens = &chunk->tokens;
    Error error = {0};
    for (int64_t index = 0; index < chunk->items.count; index++) {
        Item *item = &chunk->items.items[index];
        if (error_failed(&error) || chunk->number > pipeline->last_needed) {
            record_release(&item->record);
        } else if (!encode_item(work, encoder, item, chunk, &error)) {
            item->fault = arena_string(&chunk->arena, error.message);
            if (work->source->skips_bad_rows) {
                error = (Error){0};
            } else {
                pipeline->last_needed = chunk->number;
            }
        } else {
            array_append(tokens, item->encoded.tokens, item->encoded.count);
        }
    }
}

static void gather_unread(const char *lines, Buffer *all) {
    while (lines != NULL && *lines != '\0' && all->size < MOST_UNREAD_BYTES) {
        int64_t size = min64((int64_t)strcspn(lines, "\n"), MOST_UNREAD_BYTES);
        if (memmem(buffer_string(all), (size_t)all->size, lines, (size_t)size) == NULL) {
            buffer_append_string(all, all->size > 0 ? ", " : "");
            buffer_append(all, lines, size);
        }
        lines += size + (lines[size] == '\n');
    }
}

static void write_item(Pipeline *pipeline, const Item *item) {
    Tally *tally = token_writer_tally(pipeline->writer);
    gather_unread(item->unread, &pipeline->unread);
    pipeline->columns |= item->columns;
    if (item->fault == NULL) {
        token_writer_add(pipeline->writer, item->kind, piece_of(item), &item->encoded,
                         &pipeline->write_error);
    } else if (pipeline->work->source->skips_bad_rows) {
        tally_bad_row(tally, item->fault);
    } else {
        bool is_among_good = tally->rows > 0;
        error_record(&pipeline->write_error, ERROR_INPUT, "%s%s", item->fault,
                     is_among_good ? " (skip_bad_rows=true skips and counts such rows)" : "");
    }
}

static void write_round(Pipeline *pipeline, const Round *round) {
    for (const Chunk *chunk = round->chunks; chunk < round->chunks + round->count; chunk++) {
        int64_t start = 0;
        for (int64_t index = 0; index < chunk->items.count; index++) {
            if (error_failed(&pipeline->write_error)) {
                return;
            }
            Item *item = &chunk->items.items[index];
            item->encoded.tokens = item->encoded.count > 0 ? chunk->tokens.items + start : NULL;
            start += item->encoded.count;
            write_item(pipeline, item);
        }
    }
}

// Nothing is kept, or every chunk would in time be as large as the longest row.
static void empty_round(Round *round) {
    for (Chunk *chunk = round->chunks; chunk < round->chunks + round->count; chunk++) {
        array_free(&chunk->items);
        array_free(&chunk->tokens);
        arena_free(&chunk->arena);
    }
    round->count = 0;
}

static void run_task(void *context, int64_t task, int thread) {
    Pipeline *pipeline = context;
    if (task > 0) {
        encode_chunk(pipeline, pipeline->encoders[thread], &pipeline->busy.chunks[task - 1]);
        return;
    }
    write_round(pipeline, &pipeline->spare);
    empty_round(&pipeline->spare);
    if (!error_failed(&pipeline->write_error)) {
        read_round(pipeline, &pipeline->spare);
    }
}

static void show_progress(Pipeline *pipeline, int64_t total, double seconds) {
    int64_t done = pipeline->bytes_before;
    done += pipeline->reader != NULL ? records_bytes_done(pipeline->reader) : 0;
    const Tally *tally = token_writer_tally(pipeline->writer);
    Buffer size = {0};
    if (total > 0) { // a pipe has no size
        buffer_format(&size, " of %.0f", (double)total / 1e6);
    }
    report_progress(pipeline->work->reporter, done, max64(total, done + 1),
                    "Tokenizing: %.0f%s MB  %" PRId64 " rows  %" PRId64 " tokens  %.0f MB/s",
                    (double)done / 1e6, buffer_string(&size), tally->rows, tally->tokens,
                    (double)done / 1e6 / seconds);
    buffer_free(&size);
}

static void run_rounds(Pipeline *pipeline) {
    const Tokenizing *work = pipeline->work;
    int64_t total = 0;
    for (int64_t file = 0; file < work->file_count; file++) {
        total += work->files[file].size;
    }
    double start = clock_seconds();
    do {
        thread_pool_run(work->pool, 1 + pipeline->busy.count, run_task, pipeline);
        Round tokenized = pipeline->busy;
        pipeline->busy = pipeline->spare;
        pipeline->spare = tokenized;
        show_progress(pipeline, total, clock_seconds() - start);
    } while (pipeline->busy.count + pipeline->spare.count > 0);
    report_progress(work->reporter, 1, 1, "Tokenizing: done");
}

// What a reader assumes of a file is stored with its tokens, so that later runs say it too. A
// folder may have thousands of such files, and the notes must keep room for other things.
static void keep_message(void *context, const char *text) {
    Pipeline *pipeline = context;
    if (pipeline->message_count++ < MOST_MESSAGES) {
        tally_note(token_writer_tally(pipeline->writer), "%s", text);
    }
}

static void finish_notes(const Pipeline *pipeline) {
    Tally *tally = token_writer_tally(pipeline->writer);
    if (pipeline->message_count > MOST_MESSAGES) {
        tally_note(tally, "and %" PRId64 " more such notes on other files",
                   pipeline->message_count - MOST_MESSAGES);
    }
    if (pipeline->unread.size > 0) {
        tally_note(tally, "columns that are not read: %s%s", pipeline->unread.bytes,
                   pipeline->unread.size >= MOST_UNREAD_BYTES ? " …" : "");
    }
    const char *absent = row_absent_name(&pipeline->work->source->rows.columns, pipeline->columns);
    if (absent != NULL && tally->rows > tally->bad) {
        tally_note(
            tally,
            "warning: columns names \"%s\", but no row has it, or its kind has no use for it",
            absent);
    }
}

bool tokenize_files(const Tokenizing *work, TokenWriter *writer, Error *error) {
    int threads = thread_pool_size(work->pool);
    Pipeline pipeline = {
        .work = work,
        .writer = writer,
        .last_needed = INT64_MAX,
        .options = work->source->records,
        .encoders = NEW_ARRAY(RowEncoder *, threads),
        .busy.chunks = NEW_ARRAY(Chunk, threads * CHUNKS_PER_THREAD),
        .spare.chunks = NEW_ARRAY(Chunk, threads * CHUNKS_PER_THREAD),
    };
    Reporter notes = {.message = keep_message, .context = &pipeline};
    pipeline.options.reporter = &notes;
    for (int thread = 0; thread < threads; thread++) {
        pipeline.encoders[thread] = row_encoder_create(work->tools, work->use);
    }
    run_rounds(&pipeline);
    finish_notes(&pipeline);
    buffer_free(&pipeline.unread);
    for (int thread = 0; thread < threads; thread++) {
        row_encoder_free(pipeline.encoders[thread]);
    }
    records_close(pipeline.reader);
    free(pipeline.encoders);
    free(pipeline.busy.chunks);
    free(pipeline.spare.chunks);
    *error = error_failed(&pipeline.write_error) ? pipeline.write_error : pipeline.read_error;
    if (error_failed(error)) { // what was assumed of a file may be the cause
        tally_report_notes(token_writer_tally(writer), work->source->name, work->reporter);
    }
    return !error_failed(error);
}
