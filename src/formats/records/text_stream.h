// A window on a file's text, which the readers of JSON, CSV and plain text look ahead in. Offsets
// count from its start. UTF-16 and UTF-32 have become UTF-8, and CRLF and CR have become "\n".
#pragma once

#include "formats/records/encoding.h"
#include "formats/records/records.h"

typedef struct {
    const char *path;
    const Reporter *reporter;
    int64_t line;  // that the window starts in
    Error failure; // why the text ended early: what was read last is then not to be trusted

    ByteStream *source;
    Encoding encoding;
    Charset charset;
    Buffer text; // the window is its bytes from `start` on
    int64_t start;
    bool follows_return; // whether the last character was a CR
    bool has_ended;
    Buffer converted;
    Error cause; // of the last bad record
} TextStream;

// Opens a stream that is zeroed but for `path` and `reporter`. `head` is the start of `source`.
void text_open(TextStream *stream, ByteStream *source, Excerpt head);
void text_close(TextStream *stream);

// The first `size` bytes, or all that are left. Like every pointer into the window, it is valid
// until a call looks further ahead.
Excerpt text_view(TextStream *stream, int64_t size);

// The byte at the offset, or -1 beyond the end.
static inline int text_peek(TextStream *stream, int64_t offset) {
    if (stream->start + offset < stream->text.size || text_view(stream, offset + 1).size > offset) {
        return (unsigned char)stream->text.bytes[stream->start + offset];
    }
    return -1;
}

bool text_has(TextStream *stream, int64_t offset, const char *word);

// The first offset from `offset` on that holds one of `stops`, or else the end's. The search gives
// up at `limit`, and returns that.
int64_t text_find(TextStream *stream, int64_t offset, const char *stops, int64_t limit);

// The same for a byte that is none of `skipped`.
int64_t text_find_other(TextStream *stream, int64_t offset, const char *skipped, int64_t limit);

void text_skip(TextStream *stream, int64_t size);

// Skips the byte order mark that files have inside when they were joined end to end.
void text_skip_mark(TextStream *stream);

// Skips the rest of a line, however long, and its line break.
void text_skip_line(TextStream *stream);

// Skips lines of nothing but spaces and tabs. Returns false at the end of the text.
bool text_skip_blank_lines(TextStream *stream);

// Finds the charset of a row's text, and says when that is first Windows-1252. If the text cannot
// be read, makes the record bad and returns false.
bool text_check_charset(TextStream *stream, Excerpt text, Charset *charset, Record *record);

// The text as a JSON string.
json_object *text_new_string(TextStream *stream, Excerpt text, Charset charset);

// Makes the record a bad one, with this cause.
PRINTF_LIKE(3) void text_refuse_row(TextStream *stream, Record *record, const char *format, ...);
