#include "formats/records/encoding.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

#include "base/memory.h"
#include "base/utf8.h"

enum {
    MAX_WESTERN_RUN = 3 // of bytes above ASCII, as in "é…”"
};

// The characters of the bytes 0x80 to 0x9F; 0 where there is none. The others are Latin-1's.
static const uint16_t WINDOWS_1252[] = {
    0x20AC, 0,      0x201A, 0x0192, 0x201E, 0x2026, 0x2020, 0x2021, 0x02C6, 0x2030, 0x0160,
    0x2039, 0x0152, 0,      0x017D, 0,      0,      0x2018, 0x2019, 0x201C, 0x201D, 0x2022,
    0x2013, 0x2014, 0x02DC, 0x2122, 0x0161, 0x203A, 0x0153, 0,      0x017E, 0x0178,
};

static uint32_t read_unit(Encoding encoding, const char *bytes) {
    uint32_t unit = 0;
    for (int index = 0; index < encoding.unit_size; index++) {
        int place = encoding.is_big_endian ? index : encoding.unit_size - 1 - index;
        unit = unit << 8 | (uint8_t)bytes[place];
    }
    return unit;
}

// Whether the text starts with two ASCII characters, or a quarter of it is ASCII, in this encoding.
static bool shows_ascii(Encoding encoding, Excerpt head) {
    int64_t units = head.size / encoding.unit_size;
    int64_t count = 0;
    for (int64_t index = 0; index < units; index++) {
        uint32_t unit = read_unit(encoding, head.bytes + index * encoding.unit_size);
        count += unit > 0 && unit < 0x80;
        if (index == 1 && count == 2) {
            return true;
        }
    }
    return count > units / 4;
}

Encoding encoding_detect(Excerpt head) {
    // UTF-32 is first, since its little-endian form also starts as that of UTF-16 does.
    static const Encoding WIDE[] = {{4, false}, {4, true}, {2, false}, {2, true}};
    if (excerpt_starts_with(head, UTF8_BYTE_ORDER_MARK)) {
        return (Encoding){1, .mark_size = (int)strlen(UTF8_BYTE_ORDER_MARK)};
    }
    for (int64_t index = 0; index < COUNT_OF(WIDE); index++) {
        Encoding encoding = WIDE[index];
        if (head.size >= encoding.unit_size && read_unit(encoding, head.bytes) == 0xFEFF) {
            encoding.mark_size = encoding.unit_size;
            return encoding;
        }
    }
    for (int64_t index = 0; index < COUNT_OF(WIDE); index++) {
        if (shows_ascii(WIDE[index], head)) {
            return WIDE[index];
        }
    }
    return (Encoding){1};
}

static void append_character(Buffer *utf8, uint32_t code) {
    uint8_t bytes[4] = {0xFF};
    bool is_valid = code <= INT32_MAX && utf8proc_codepoint_valid((int32_t)code);
    buffer_append(utf8, bytes, is_valid ? utf8proc_encode_char((int32_t)code, bytes) : 1);
}

int64_t encoding_convert_wide(Encoding encoding, Excerpt text, Buffer *utf8) {
    int64_t done = 0;
    while (done + encoding.unit_size <= text.size) {
        uint32_t code = read_unit(encoding, text.bytes + done);
        if (encoding.unit_size == 2 && code >> 10 == 0xD800 >> 10) {
            if (done + 4 > text.size) {
                break;
            }
            uint32_t low = read_unit(encoding, text.bytes + done + 2);
            if (low >> 10 == 0xDC00 >> 10) {
                code = 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF);
                done += 2;
            }
        }
        append_character(utf8, code);
        done += encoding.unit_size;
    }
    return done;
}

static int32_t windows_1252_character(uint8_t byte) {
    return byte >= 0x80 && byte < 0xA0 ? WINDOWS_1252[byte - 0x80] : byte;
}

// Text in another code page shows as long runs (Cyrillic, CJK), as capitals within words (Mac
// Roman's "cafŽ"), or as signs within words (Polish "by³o").
static bool looks_western(Excerpt text) {
    const uint8_t *bytes = (const uint8_t *)text.bytes;
    int run = 0;
    for (int64_t index = 0; index < text.size; index++) {
        run = bytes[index] < 0x80 ? 0 : run + 1;
        if (run == 0) {
            continue;
        }
        int32_t code = windows_1252_character(bytes[index]);
        utf8proc_category_t category = utf8proc_category(code);
        bool follows_letter = index > 0 && islower(bytes[index - 1]);
        bool is_in_word = follows_letter && index + 1 < text.size && islower(bytes[index + 1]);
        if (code == 0 || run > MAX_WESTERN_RUN ||
            (follows_letter && category == UTF8PROC_CATEGORY_LU) ||
            (is_in_word && category == UTF8PROC_CATEGORY_NO)) {
            return false;
        }
    }
    return true;
}

bool charset_detect(Excerpt text, Charset known, Charset *found) {
    int64_t valid_size = utf8_valid_size(text.bytes, text.size);
    bool shows_utf8 = utf8_skip_ascii(text.bytes, 0, text.size) < valid_size;
    if (valid_size == text.size) {
        *found = shows_utf8 ? CHARSET_UTF8 : CHARSET_ASCII;
        return true;
    }
    *found = CHARSET_WINDOWS_1252;
    bool may_be = known == CHARSET_WINDOWS_1252 || (known == CHARSET_ASCII && !shows_utf8);
    return may_be && looks_western(text);
}

void charset_convert_windows_1252(Excerpt text, Buffer *utf8) {
    for (int64_t index = 0; index < text.size; index++) {
        append_character(utf8, (uint32_t)windows_1252_character((uint8_t)text.bytes[index]));
    }
}
