// Added tokens, which are cut out of the text before the model sees it. Some are looked for in the
// text as it was given, and the others in what is left, once that is normalized.
#pragma once

#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/vocabulary.h"

typedef struct {
    int32_t id;
    bool single_word; // not next to a word's character
    bool strip_left;  // takes the white space before it
    bool strip_right;
} AddedToken;

// A node of a trie of bytes. Links are indices, and 0 is none.
typedef struct {
    int32_t first_child;
    int32_t next_sibling;
    uint8_t byte;
    bool ends_token;
    AddedToken token;
} AddedNode;

typedef struct {
    int32_t roots[256];
    ARRAY(AddedNode) nodes;
} AddedSet;

typedef struct {
    AddedSet raw;
    AddedSet normalized;
} AddedTokens;

// Also puts the tokens in the vocabulary. `added` starts zeroed, and is freed after a failure too.
bool added_tokens_read(AddedTokens *added, json_object *root, const Normalizer *normalizer,
                       Vocabulary *vocabulary, Error *error);
void added_tokens_free(AddedTokens *added);

// A walk through valid UTF-8. Set the first five fields and zero the rest.
typedef struct AddedSearch {
    const AddedSet *set;
    const char *text;
    int64_t size;
    bool (*is_literal)(const struct AddedSearch *search, ByteRange range); // and so no token
    const void *context;
    int64_t searched; // where the last token's own text ended
    int64_t done;     // the same, with the white space that it took
} AddedSearch;

// Plain text, which may be empty, and the token after it.
typedef struct {
    ByteRange plain;
    ByteRange range;
    int32_t id; // -1 for the text after the last token
} AddedMatch;

// Finds the leftmost token, and of those the longest. Call it until `id` is -1.
AddedMatch added_search_next(AddedSearch *search);
