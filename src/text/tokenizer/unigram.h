// SentencePiece's Unigram model: each token has a score, and a word becomes the tokens that spell
// it with the highest sum.
#pragma once

#include "text/tokenizer/sink.h"
#include "text/tokenizer/vocabulary.h"

// Of a trie of characters.
typedef struct {
    double score;
    int32_t id; // of the token that ends here, or -1
} UnigramNode;

typedef struct {
    ARRAY(UnigramNode) nodes; // the root first
    Map children;             // from a node and a character to the next node
    int32_t unknown_id;
    double unknown_score;  // of each character that has no token
    int32_t byte_ids[256]; // the tokens such as <0x0A>; -1 if absent, or without "byte_fallback"
} Unigram;

// Old files give no type, but only this model's `vocab` is a list.
bool unigram_is_model(json_object *model);

// Also fills the vocabulary. `unigram` starts zeroed, and must be freed after a failure too.
bool unigram_read(Unigram *unigram, json_object *model, Vocabulary *vocabulary, Error *error);
void unigram_free(Unigram *unigram);

// The best way to spell a word up to one of its bytes.
typedef struct {
    double score;
    int64_t link; // where its last token starts; -1 while there is no way
    int32_t id;
} UnigramPath;

// One thread's scratch. A zeroed Lattice is ready.
typedef struct {
    ARRAY(UnigramPath) paths;
    Int64Array ends;
} Lattice;

void lattice_free(Lattice *lattice);

// Appends the tokens of a range of `text` that is not empty. Their ranges are in `text` too.
void unigram_encode(const Unigram *unigram, Lattice *lattice, const char *text, ByteRange word,
                    const TokenSink *sink);
