// Character encodings, and the way from each to UTF-8.
#pragma once

#include "base/buffer.h"
#include "formats/records/byte_stream.h"

typedef struct {
    int unit_size; // 1, 2 for UTF-16 or 4 for UTF-32
    bool is_big_endian;
    int mark_size; // of the byte order mark, if there is one
} Encoding;

// From the first bytes of a file.
Encoding encoding_detect(Excerpt head);

// Appends the whole characters of UTF-16 or UTF-32 text, and returns how many bytes they took.
// A unit that is no character becomes a byte that UTF-8 lacks, so that only its row is bad.
int64_t encoding_convert_wide(Encoding encoding, Excerpt text, Buffer *utf8);

// What the rows so far have shown of a file of single bytes.
typedef enum {
    CHARSET_ASCII,
    CHARSET_UTF8,
    CHARSET_WINDOWS_1252,
} Charset;

// The charset of one row, or false if it has none that can be trusted. Windows-1252 is accepted
// only if the text looks Western in it, and the file is not `known` to be UTF-8.
bool charset_detect(Excerpt text, Charset known, Charset *found);

void charset_convert_windows_1252(Excerpt text, Buffer *utf8);
