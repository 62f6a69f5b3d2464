#include "formats/records/text_stream.h"

#include <string.h>

#include "base/integer.h"
#include "base/utf8.h"
#include "formats/records/record_limits.h"

enum {
    MAX_CHARACTER_SIZE = 4,
    SKIP_SIZE = 64 << 10
};

void text_open(TextStream *stream, ByteStream *source, Excerpt head) {
    stream->line = 1;
    stream->source = source;
    stream->encoding = encoding_detect(head);
    bool is_unicode = stream->encoding.unit_size > 1 || stream->encoding.mark_size > 0;
    stream->charset = is_unicode ? CHARSET_UTF8 : CHARSET_ASCII;
    byte_stream_skip(source, stream->encoding.mark_size);
    buffer_append(&stream->text, "", 0);
}

void text_close(TextStream *stream) {
    buffer_free(&stream->text);
    buffer_free(&stream->converted);
}

static void append_lines(TextStream *stream, Excerpt text) {
    const char *end = text.bytes + text.size;
    for (const char *cursor = text.bytes; cursor < end;) {
        cursor += stream->follows_return && *cursor == '\n';
        const char *found = memchr(cursor, '\r', (size_t)(end - cursor));
        buffer_append(&stream->text, cursor, (found != NULL ? found : end) - cursor);
        stream->follows_return = found != NULL;
        if (found == NULL) {
            break;
        }
        buffer_append_byte(&stream->text, '\n');
        cursor = found + 1;
    }
}

// Waits until most of the buffer is skipped, so that no byte is moved often.
static void drop_skipped(TextStream *stream) {
    int64_t kept = stream->text.size - stream->start;
    if (stream->start >= kept) {
        memmove(stream->text.bytes, stream->text.bytes + stream->start, (size_t)kept);
        buffer_truncate(&stream->text, kept);
        stream->start = 0;
    }
}

static bool read_more(TextStream *stream) {
    if (stream->has_ended) {
        return false;
    }
    drop_skipped(stream);
    bool is_wide = stream->encoding.unit_size > 1;
    Excerpt bytes =
        byte_stream_peek(stream->source, is_wide ? MAX_CHARACTER_SIZE : 1, &stream->failure);
    Excerpt text = bytes;
    int64_t used = bytes.size;
    if (is_wide) {
        buffer_truncate(&stream->converted, 0);
        used = encoding_convert_wide(stream->encoding, bytes, &stream->converted);
        text = (Excerpt){buffer_string(&stream->converted), stream->converted.size};
    }
    if (used == 0 && bytes.size > 0) {
        error_record(&stream->failure, ERROR_INPUT, "the UTF-%d text ends within a character",
                     8 * stream->encoding.unit_size);
    }
    append_lines(stream, text);
    byte_stream_skip(stream->source, used);
    stream->has_ended = used == 0;
    return used > 0;
}

Excerpt text_view(TextStream *stream, int64_t size) {
    while (stream->text.size - stream->start < size && read_more(stream)) {
    }
    return (Excerpt){stream->text.bytes + stream->start,
                     min64(size, stream->text.size - stream->start)};
}

bool text_has(TextStream *stream, int64_t offset, const char *word) {
    for (int64_t index = 0; word[index] != '\0'; index++) {
        if (text_peek(stream, offset + index) != (unsigned char)word[index]) {
            return false;
        }
    }
    return true;
}

// strcspn() is much faster than a loop, and has no bound but a zero byte, so one is put in for it.
static int64_t measure_run(TextStream *stream, int64_t offset, const char *stops, int64_t limit) {
    char *window = stream->text.bytes + stream->start;
    char *bound = window + min64(limit, stream->text.size - stream->start);
    char replaced = *bound;
    *bound = '\0';
    size_t size = strcspn(window + offset, stops);
    *bound = replaced;
    return (int64_t)size;
}

int64_t text_find(TextStream *stream, int64_t offset, const char *stops, int64_t limit) {
    for (int byte; offset < limit && (byte = text_peek(stream, offset)) >= 0;) {
        int64_t run = byte == '\0' ? 1 : measure_run(stream, offset, stops, limit);
        if (run == 0) {
            break;
        }
        offset += run;
    }
    return min64(offset, limit);
}

int64_t text_find_other(TextStream *stream, int64_t offset, const char *skipped, int64_t limit) {
    for (int byte; offset < limit && (byte = text_peek(stream, offset)) > 0; offset++) {
        if (strchr(skipped, byte) == NULL) {
            break;
        }
    }
    return min64(offset, limit);
}

void text_skip(TextStream *stream, int64_t size) {
    Excerpt text = text_view(stream, size);
    const char *end = text.bytes + text.size;
    for (const char *cursor = text.bytes;
         (cursor = memchr(cursor, '\n', (size_t)(end - cursor))) != NULL; cursor++) {
        stream->line++;
    }
    stream->start += text.size;
}

void text_skip_mark(TextStream *stream) {
    if (text_has(stream, 0, UTF8_BYTE_ORDER_MARK)) {
        text_skip(stream, strlen(UTF8_BYTE_ORDER_MARK));
    }
}

void text_skip_line(TextStream *stream) {
    int64_t size = 0;
    do {
        size = text_find(stream, 0, "\n", SKIP_SIZE);
        text_skip(stream, size);
    } while (size == SKIP_SIZE);
    text_skip(stream, 1);
}

bool text_skip_blank_lines(TextStream *stream) {
    while (true) {
        text_skip_mark(stream);
        int64_t indent = text_find_other(stream, 0, " \t", MAX_ROW_SIZE);
        int next = text_peek(stream, indent);
        if (next != '\n') {
            return next >= 0;
        }
        text_skip(stream, text_find_other(stream, indent, "\n", indent + SKIP_SIZE));
    }
}

bool text_check_charset(TextStream *stream, Excerpt text, Charset *charset, Record *record) {
    if (memchr(text.bytes, '\0', (size_t)text.size) != NULL) {
        text_refuse_row(stream, record,
                        "the text holds a zero byte; the file is damaged, or partly UTF-16");
        return false;
    }
    if (!charset_detect(text, stream->charset, charset)) {
        text_refuse_row(stream, record, "the text is not UTF-8%s",
                        stream->charset == CHARSET_UTF8
                            ? ", unlike that before it"
                            : ", nor does it look like Windows-1252; save the file as UTF-8");
        return false;
    }
    if (*charset == CHARSET_WINDOWS_1252 && stream->charset == CHARSET_ASCII) {
        report_message(stream->reporter, "%s: not UTF-8; reading it as Windows-1252", stream->path);
    }
    stream->charset = stream->charset == CHARSET_ASCII ? *charset : stream->charset;
    return true;
}

json_object *text_new_string(TextStream *stream, Excerpt text, Charset charset) {
    if (charset == CHARSET_WINDOWS_1252) {
        buffer_truncate(&stream->converted, 0);
        charset_convert_windows_1252(text, &stream->converted);
        text = (Excerpt){buffer_string(&stream->converted), stream->converted.size};
    }
    return json_object_new_string_len(text.bytes, (int)text.size);
}

void text_refuse_row(TextStream *stream, Record *record, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    stream->cause.kind = ERROR_NONE;
    error_record_list(&stream->cause, ERROR_INPUT, format, arguments);
    va_end(arguments);
    record->kind = RECORD_BAD;
    record->text = stream->cause.message;
    record->size = (int64_t)strlen(record->text);
}
