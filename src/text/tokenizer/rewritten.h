// A text with parts replaced, and the way back from offsets in it to offsets in its source.
#pragma once

#include <string.h>

#include "text/tokenizer.h"

// Characters that were rewritten together. Only the result may be empty.
typedef struct {
    ByteRange source;
    ByteRange result;
} TextChange;

// A zeroed Rewritten is ready, and can be used again and again.
typedef struct {
    const char *text; // the source itself if nothing changed, or else `buffer`
    int64_t size;
    ARRAY(TextChange) changes; // in order
    Buffer buffer;
} Rewritten;

// Begin, replace ranges of the source from left to right, and end. Until then, `text` is the
// source.
void rewritten_begin(Rewritten *rewritten, const char *source, int64_t size);
void rewritten_replace(Rewritten *rewritten, ByteRange range, const char *bytes, int64_t size);
void rewritten_end(Rewritten *rewritten);
void rewritten_free(Rewritten *rewritten);

// Turns ranges of the result, which are nearly in order, into the source's that they came from.
void rewritten_trace(const Rewritten *rewritten, ByteRange *ranges, int64_t count);

// One character as UTF-8, or none.
typedef struct {
    char bytes[5]; // with a closing zero
    int size;
} Character;

// How SentencePiece makes spaces visible. A zeroed Substitution changes nothing.
typedef struct {
    Character prefix; // goes before a text that is not empty, as part of its first character
    Character from;
    Character to;
} Substitution;

// `source` is valid UTF-8.
void substitution_apply(const Substitution *substitution, const char *source, int64_t size,
                        Rewritten *rewritten);

static inline bool character_starts(Character character, const char *text, int64_t size) {
    return character.size > 0 && size >= character.size &&
           memcmp(text, character.bytes, (size_t)character.size) == 0;
}
