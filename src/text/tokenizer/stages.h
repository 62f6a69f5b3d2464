// What a Tokenizer is made of, in the order that text passes through.
#pragma once

#include "text/tokenizer/added.h"
#include "text/tokenizer/alphabet.h"
#include "text/tokenizer/decoding.h"
#include "text/tokenizer/merges.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/postprocessor.h"
#include "text/tokenizer/pretokenizer.h"
#include "text/tokenizer/unigram.h"
#include "text/tokenizer/vocabulary.h"

struct Tokenizer {
    AddedTokens added;
    Normalizer normalizer;
    Pretokenizer pretokenizer;
    Vocabulary vocabulary;
    bool is_unigram;
    Unigram unigram;
    Alphabet alphabet; // BPE's
    Merges merges;     // the same
    Postprocessor postprocessor;
    Decoding decoding;
};

// From the contents of a tokenizer.json. Errors name the `source`.
Tokenizer *tokenizer_from_json(json_object *root, const char *source, Error *error);
