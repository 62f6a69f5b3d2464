// The bytes of a file or a pipe, from start to end, with any gzip or zstd around them taken off.
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/excerpt.h"

typedef struct ByteStream ByteStream;

// Errors, here and below, do not name the file.
ByteStream *byte_stream_open(const char *path, Error *error);
void byte_stream_close(ByteStream *stream); // NULL is ignored

// The next bytes, valid until the next call: at least `wanted`, which is a few thousand at most,
// unless the stream ends or fails first.
Excerpt byte_stream_peek(ByteStream *stream, int64_t wanted, Error *error);
void byte_stream_skip(ByteStream *stream, int64_t size);

// Whether the bytes are those of a regular file, as stored.
bool byte_stream_is_plain_file(const ByteStream *stream);

// Of the file as stored. A pipe's total is 0.
int64_t byte_stream_done(const ByteStream *stream);
int64_t byte_stream_total(const ByteStream *stream);
