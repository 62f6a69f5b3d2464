// One word to tokens, in O(n log n), behind a cache of short words.
#pragma once

#include "text/tokenizer/alphabet.h"
#include "text/tokenizer/merges.h"
#include "text/tokenizer/sink.h"

// One thread's cache and scratch. It borrows the tables.
typedef struct Bpe Bpe;

Bpe *bpe_create(const Vocabulary *vocabulary, const Alphabet *alphabet, const Merges *merges);
void bpe_free(Bpe *bpe);

// Appends the tokens of a range of `text` that is not empty. Their ranges are in `text` too.
void bpe_encode(Bpe *bpe, const char *text, ByteRange word, const TokenSink *sink);
