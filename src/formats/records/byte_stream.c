#include "formats/records/byte_stream.h"

#define ZLIB_CONST
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/memory.h"
#include "formats/records/record_limits.h"

enum {
    BUFFER_SIZE = 128 << 10,
    MAGIC_SIZE = 4,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS // the 16 asks zlib for gzip's header and checksum
};

// A file, or the decompressed bytes of another stream, its `source`.
struct ByteStream {
    int descriptor;
    int64_t file_size;
    ByteStream *source;
    ZSTD_DStream *zstd; // NULL for gzip
    z_stream gzip;
    bool is_in_frame; // a gzip member or a zstd frame has begun and not ended
    bool has_ended;
    int64_t produced;
    char *buffer; // [start, end) is not yet skipped
    int64_t start;
    int64_t end;
};

static bool cannot_read(Error *error) {
    return error_set(error, ERROR_INPUT, "cannot read: %s", strerror(errno));
}

static bool read_file(ByteStream *stream, Error *error) {
    ssize_t size =
        read(stream->descriptor, stream->buffer + stream->end, (size_t)(BUFFER_SIZE - stream->end));
    if (size < 0) {
        return errno == EINTR || cannot_read(error);
    }
    stream->end += size;
    return size > 0;
}

static bool read_gzip(ByteStream *stream, Excerpt input, Error *error) {
    // Tape and archive tools pad with zeros after the last member.
    if (!stream->is_in_frame && input.bytes[0] == '\0') {
        byte_stream_skip(stream->source, 1);
        return true;
    }
    z_stream *gzip = &stream->gzip;
    gzip->next_in = (const Bytef *)input.bytes;
    gzip->avail_in = (uInt)input.size;
    gzip->next_out = (Bytef *)stream->buffer + stream->end;
    gzip->avail_out = (uInt)(BUFFER_SIZE - stream->end);
    int status = inflate(gzip, Z_NO_FLUSH);
    byte_stream_skip(stream->source, input.size - gzip->avail_in);
    stream->end = BUFFER_SIZE - gzip->avail_out;
    stream->is_in_frame = status != Z_STREAM_END;
    if (status == Z_STREAM_END) {
        status = inflateReset(gzip);
    }
    return status == Z_OK || status == Z_BUF_ERROR ||
           error_set(error, ERROR_INPUT, "the gzip data is damaged (%s)",
                     gzip->msg != NULL ? gzip->msg : zError(status));
}

static bool read_zstd(ByteStream *stream, Excerpt input, Error *error) {
    ZSTD_inBuffer from = {input.bytes, (size_t)input.size};
    ZSTD_outBuffer to = {stream->buffer, BUFFER_SIZE, (size_t)stream->end};
    size_t result = ZSTD_decompressStream(stream->zstd, &to, &from);
    if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge) {
        return error_set(error, ERROR_INPUT,
                         "the zstd window is over the limit of %d MiB; unpack the file with "
                         "`zstd -d --long=31`",
                         1 << (MAX_ZSTD_WINDOW_LOG - 20));
    }
    if (ZSTD_isError(result)) {
        return error_set(error, ERROR_INPUT, "the zstd data is damaged (%s)",
                         ZSTD_getErrorName(result));
    }
    byte_stream_skip(stream->source, (int64_t)from.pos);
    stream->end = (int64_t)to.pos;
    stream->is_in_frame = result != 0;
    return true;
}

static bool read_compressed(ByteStream *stream, Error *error) {
    int64_t allowed =
        ((int64_t)FREE_EXPANSION_MIB << 20) + MAX_EXPANSION * byte_stream_done(stream);
    if (stream->produced > allowed) {
        return error_set(error, ERROR_INPUT,
                         "the file unpacks to over %d times its size, which is the limit; if that "
                         "is right, unpack it first",
                         MAX_EXPANSION);
    }
    Excerpt input = byte_stream_peek(stream->source, 1, error);
    if (error_failed(error) || (input.size == 0 && !stream->is_in_frame)) {
        return false;
    }
    // Without input, the decoder may still have output that it had no room for.
    int64_t before = stream->end;
    bool ok = stream->zstd ? read_zstd(stream, input, error) : read_gzip(stream, input, error);
    if (ok && input.size == 0 && stream->end == before && stream->is_in_frame) {
        return error_set(error, ERROR_INPUT, "the %s data is cut short; copy the file again",
                         stream->zstd ? "zstd" : "gzip");
    }
    return ok;
}

Excerpt byte_stream_peek(ByteStream *stream, int64_t wanted, Error *error) {
    while (stream->end - stream->start < wanted && !stream->has_ended) {
        int64_t kept = stream->end - stream->start;
        memmove(stream->buffer, stream->buffer + stream->start, (size_t)kept);
        stream->start = 0;
        stream->end = kept;
        bool goes_on = stream->source ? read_compressed(stream, error) : read_file(stream, error);
        stream->has_ended = !goes_on;
        stream->produced += stream->end - kept;
    }
    return (Excerpt){stream->buffer + stream->start, stream->end - stream->start};
}

void byte_stream_skip(ByteStream *stream, int64_t size) {
    stream->start += size;
}

static ByteStream *create(int descriptor, ByteStream *source) {
    ByteStream *stream = NEW(ByteStream);
    stream->descriptor = descriptor;
    stream->source = source;
    stream->buffer = memory_resize(NULL, BUFFER_SIZE, 1);
    return stream;
}

// pzstd starts with a skippable frame, whose magic number has four free bits.
static bool is_zstd(Excerpt head) {
    return excerpt_starts_with(head, "\x28\xB5\x2F\xFD") ||
           (head.size >= MAGIC_SIZE && (head.bytes[0] & 0xF0) == 0x50 &&
            memcmp(head.bytes + 1, "\x2A\x4D\x18", 3) == 0);
}

static ByteStream *add_decompression(ByteStream *file, Error *error) {
    Excerpt head = byte_stream_peek(file, MAGIC_SIZE, error);
    if (!is_zstd(head) && !excerpt_starts_with(head, "\x1F\x8B")) {
        return file;
    }
    ByteStream *stream = create(-1, file);
    stream->zstd = is_zstd(head) ? ZSTD_createDStream() : NULL;
    if (stream->zstd != NULL) {
        ZSTD_DCtx_setParameter(stream->zstd, ZSTD_d_windowLogMax, MAX_ZSTD_WINDOW_LOG);
    } else if (is_zstd(head) || inflateInit2(&stream->gzip, GZIP_WINDOW_BITS) != Z_OK) {
        error_record(error, ERROR_MEMORY, "there is no memory to unpack it");
    }
    return stream;
}

ByteStream *byte_stream_open(const char *path, Error *error) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        cannot_read(error);
        return NULL;
    }
    ByteStream *file = create(descriptor, NULL);
    struct stat status;
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
        file->file_size = status.st_size;
    }
    ByteStream *stream = add_decompression(file, error);
    if (error_failed(error)) {
        byte_stream_close(stream);
        return NULL;
    }
    return stream;
}

void byte_stream_close(ByteStream *stream) {
    if (stream == NULL) {
        return;
    }
    if (stream->source == NULL) {
        close(stream->descriptor);
    }
    byte_stream_close(stream->source);
    ZSTD_freeDStream(stream->zstd);
    inflateEnd(&stream->gzip);
    free(stream->buffer);
    free(stream);
}

bool byte_stream_is_plain_file(const ByteStream *stream) {
    return stream->file_size > 0;
}

int64_t byte_stream_done(const ByteStream *stream) {
    const ByteStream *file = stream->source != NULL ? stream->source : stream;
    return file->produced - (file->end - file->start);
}

int64_t byte_stream_total(const ByteStream *stream) {
    return stream->source != NULL ? stream->source->file_size : stream->file_size;
}
