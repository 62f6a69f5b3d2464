#include "formats/records/parquet_rows.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/environment.h"

enum {
    RELEASE_SIZE = 16 << 20
};

static bool write_all(ByteStream *bytes, int descriptor, const char *path, Error *error) {
    for (Excerpt piece; (piece = byte_stream_peek(bytes, 1, error)).size > 0;) {
        if (!descriptor_write(descriptor, piece.bytes, piece.size)) {
            return error_set(error, ERROR_RUNTIME, "cannot unpack it to %s: %s", path,
                             strerror(errno));
        }
        byte_stream_skip(bytes, piece.size);
    }
    return !error_failed(error);
}

// The copy has no name, so it goes however the process ends.
static bool map_copy(ByteStream *bytes, MappedFile *copy, Error *error) {
    Arena arena = {0};
    char *path = arena_format(&arena, "%s/ingot-XXXXXX", environment_or("TMPDIR", "/tmp"));
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0) {
        error_record(error, ERROR_RUNTIME, "cannot unpack it to %s: %s", path, strerror(errno));
    } else {
        unlink(path);
        if (write_all(bytes, descriptor, path, error)) {
            file_map(arena_format(&arena, "/proc/self/fd/%d", descriptor), copy, error);
        }
        close(descriptor);
    }
    arena_free(&arena);
    return !error_failed(error);
}

bool parquet_rows_open(ParquetRows *rows, ByteStream *bytes, const char *path, Error *error) {
    if (byte_stream_is_plain_file(bytes)) {
        rows->reader = parquet_open(path, error);
    } else if (map_copy(bytes, &rows->copy, error)) {
        rows->reader = parquet_open_bytes(path, rows->copy.bytes, rows->copy.size, error);
    } else {
        error_add_context(error, "%s", path);
    }
    return rows->reader != NULL;
}

void parquet_rows_close(ParquetRows *rows) {
    parquet_close(rows->reader);
    file_unmap(&rows->copy);
}

// Mapped pages count as resident once they are read, so they are handed back now and then.
static void release_pages(ParquetRows *rows, int64_t row_size) {
    rows->unreleased += row_size;
    if (rows->unreleased > RELEASE_SIZE) {
        file_release_pages(rows->copy.bytes, rows->copy.size);
        rows->unreleased = 0;
    }
}

bool parquet_rows_next(ParquetRows *rows, Record *record, Error *error) {
    Error failure = {0};
    record->value = parquet_next_row(rows->reader, &failure);
    if (record->value != NULL) {
        record->kind = RECORD_VALUE;
        record->size = parquet_row_size(rows->reader);
        release_pages(rows, record->size);
        return true;
    }
    record->text = error_failed(&failure) ? parquet_bad_row_cause(rows->reader) : NULL;
    if (record->text != NULL) {
        record->kind = RECORD_BAD;
        record->size = (int64_t)strlen(record->text);
        return true;
    }
    *error = failure;
    return false;
}
