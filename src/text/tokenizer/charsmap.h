// The Precompiled normalizer: SentencePiece's table from short texts to what they become.
#pragma once

#include "text/tokenizer/rewritten.h"

typedef struct {
    uint32_t *units; // a double-array trie of bytes, whose values are offsets in `results`
    int64_t unit_count;
    Buffer results; // valid UTF-8, with a zero byte after each text
} Charsmap;

// `charsmap` starts zeroed, and must be freed after a failure too.
bool charsmap_read(Charsmap *charsmap, const char *base64, Error *error);
void charsmap_free(Charsmap *charsmap);

// Replaces ranges of a text that has been begun, and is valid UTF-8.
void charsmap_apply(const Charsmap *charsmap, Rewritten *rewritten);
