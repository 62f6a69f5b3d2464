// The table is the trie's size in bytes, the trie's units, and the results. Numbers have 32 bits
// and are little-endian. A unit is a value if its top bit is set, and else a node:
//   bits 0 to 7    the byte that leads to it
//   bit 8          whether a key ends here; its value is then the child for a zero byte
//   bit 9          whether the offset is to be shifted left by 8
//   bits 10 to 30  the offset: the child for a byte lies at (own place ^ offset ^ byte)
#include "text/tokenizer/charsmap.h"

#include <inttypes.h>
#include <openssl/evp.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "text/tokenizer/unicode.h"

enum {
    UNIT_BYTES = 4,
    ENDS_KEY = 1 << 8,
    HAS_LARGE_OFFSET = 1 << 9,
    LONGEST_GRAPHEME = 5, // in bytes; a longer one is looked up a character at a time
    LONGEST_RESULT = 256, // bounds how much a text can grow; the real tables' longest has 33 bytes
};

static const uint32_t IS_VALUE = UINT32_C(1) << 31;

// The padding becomes zero bytes, which do no harm after the last result.
static bool decode_base64(const char *text, Buffer *bytes, Error *error) {
    int size = (int)strlen(text);
    int count = EVP_DecodeBlock((uint8_t *)buffer_extend(bytes, size), (const uint8_t *)text, size);
    if (count < 0) {
        return error_set(error, ERROR_INPUT, "is not base64");
    }
    buffer_truncate(bytes, count);
    return true;
}

static uint32_t read_number(const char *bytes) {
    uint32_t number = 0;
    for (int index = UNIT_BYTES - 1; index >= 0; index--) {
        number = number << 8 | (uint8_t)bytes[index];
    }
    return number;
}

static bool split_table(Charsmap *charsmap, const Buffer *table, Error *error) {
    int64_t trie_size = table->size >= UNIT_BYTES ? read_number(table->bytes) : 0;
    if (trie_size == 0 || trie_size % UNIT_BYTES != 0 || trie_size > table->size - UNIT_BYTES) {
        return error_set(error, ERROR_INPUT, "is cut short or damaged: it holds no whole trie");
    }
    const char *trie = table->bytes + UNIT_BYTES;
    charsmap->unit_count = trie_size / UNIT_BYTES;
    charsmap->units = NEW_ARRAY(uint32_t, charsmap->unit_count);
    for (int64_t index = 0; index < charsmap->unit_count; index++) {
        charsmap->units[index] = read_number(trie + index * UNIT_BYTES);
    }
    buffer_append(&charsmap->results, trie + trie_size, table->size - UNIT_BYTES - trie_size);
    return utf8_is_valid(charsmap->results.bytes, charsmap->results.size) ||
           error_set(error, ERROR_INPUT, "is damaged: its results are not UTF-8");
}

// The place of a node's child for a zero byte. It may lie outside the trie.
static uint32_t children_of(const Charsmap *charsmap, uint32_t place) {
    uint32_t unit = charsmap->units[place];
    return place ^ (unit >> 10 << (unit & HAS_LARGE_OFFSET ? 8 : 0));
}

// For a node that ends a key. NULL if it leads to no result.
static const char *result_of(const Charsmap *charsmap, uint32_t place) {
    uint32_t child = children_of(charsmap, place);
    int64_t offset = child < charsmap->unit_count ? charsmap->units[child] & ~IS_VALUE : INT64_MAX;
    return offset < charsmap->results.size ? charsmap->results.bytes + offset : NULL;
}

static bool check_results(const Charsmap *charsmap, Error *error) {
    for (uint32_t place = 0; place < charsmap->unit_count; place++) {
        if ((charsmap->units[place] & (IS_VALUE | ENDS_KEY)) != ENDS_KEY) {
            continue;
        }
        const char *result = result_of(charsmap, place);
        if (result == NULL || utf8_continues(result[0]) ||
            strnlen(result, LONGEST_RESULT + 1) > LONGEST_RESULT) {
            return error_set(error, ERROR_INPUT,
                             "is damaged: node %" PRIu32 " leads to no text of at most %d bytes",
                             place, LONGEST_RESULT);
        }
    }
    return true;
}

bool charsmap_read(Charsmap *charsmap, const char *base64, Error *error) {
    Buffer table = {0};
    bool ok = decode_base64(base64, &table, error) && split_table(charsmap, &table, error) &&
              check_results(charsmap, error);
    buffer_free(&table);
    return ok;
}

void charsmap_free(Charsmap *charsmap) {
    free(charsmap->units);
    buffer_free(&charsmap->results);
}

// The result of the shortest key with which the range starts, or NULL.
static const char *look_up(const Charsmap *charsmap, const char *text, ByteRange range) {
    uint32_t place = 0;
    for (int64_t at = range.start; at < range.end && text[at] != '\0'; at++) {
        uint8_t byte = (uint8_t)text[at];
        place = children_of(charsmap, place) ^ byte;
        if (place >= charsmap->unit_count || (charsmap->units[place] & (IS_VALUE | 0xFF)) != byte) {
            return NULL;
        }
        if (charsmap->units[place] & ENDS_KEY) {
            return result_of(charsmap, place);
        }
    }
    return NULL;
}

static bool try_replacing(const Charsmap *charsmap, ByteRange range, Rewritten *rewritten) {
    const char *result = look_up(charsmap, rewritten->text, range);
    if (result != NULL) {
        rewritten_replace(rewritten, range, result, (int64_t)strlen(result));
    }
    return result != NULL;
}

// As in `tokenizers`, and unlike SentencePiece: a short grapheme that starts with a key is replaced
// whole, and so loses the marks after that key.
static void replace_grapheme(const Charsmap *charsmap, ByteRange grapheme, Rewritten *rewritten) {
    if (grapheme.end - grapheme.start <= LONGEST_GRAPHEME &&
        try_replacing(charsmap, grapheme, rewritten)) {
        return;
    }
    for (ByteRange range = {grapheme.start, grapheme.start}; range.end < grapheme.end;) {
        range.start = range.end;
        unicode_next(rewritten->text, &range.end);
        try_replacing(charsmap, range, rewritten);
    }
}

void charsmap_apply(const Charsmap *charsmap, Rewritten *rewritten) {
    for (ByteRange grapheme = {0}; grapheme.start < rewritten->size;
         grapheme.start = grapheme.end) {
        grapheme.end = unicode_grapheme_end(rewritten->text, grapheme.start, rewritten->size);
        replace_grapheme(charsmap, grapheme, rewritten);
    }
}
