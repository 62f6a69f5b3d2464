// Tokens by id and by name. A name is a token as tokenizer.json spells it: in a byte-level
// vocabulary with one printable character for each byte, and in one of characters as it stands in
// the text.
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "formats/json.h"

// Bounds the memory that a file can ask for; the largest real vocabularies have 2^18 tokens.
enum {
    VOCABULARY_MOST_TOKENS = 1 << 24,
    VOCABULARY_MOST_GAPS = 1 << 18, // ids that no token has
};

typedef struct {
    const char *name;  // NULL for an id that no token has
    const char *bytes; // what it stands for
    int64_t size;
    bool is_added;
    bool special;
} Token;

// A zeroed Vocabulary is empty.
typedef struct {
    bool is_byte_level; // set before any token is
    Arena arena;
    ARRAY(Token) tokens; // by id
    Map model_ids;       // by name; what the model can produce
    Map added_ids;
} Vocabulary;

// Reads the `vocab` of a BPE model.
bool vocabulary_read(Vocabulary *vocabulary, json_object *model, Error *error);
void vocabulary_free(Vocabulary *vocabulary);

// Gives `id` to the token of that name, in place of any other. The maps are left to the caller.
Token *vocabulary_set(Vocabulary *vocabulary, int32_t id, const char *name);

// NULL for any id that no token has.
const Token *vocabulary_token(const Vocabulary *vocabulary, int32_t id);

// The id of the model's token for these bytes of text, or -1. A byte-level vocabulary leaves
// their spelling in `name`.
int32_t vocabulary_find_word(const Vocabulary *vocabulary, const char *bytes, int64_t size,
                             Buffer *name);

// The id of the model's token of that name. If there is none, an error and -1.
int32_t vocabulary_require(const Vocabulary *vocabulary, const char *name, int64_t size,
                           Error *error);

// The id of the model's token such as <0x0A> for a byte, or -1.
int32_t vocabulary_fallback_id(const Vocabulary *vocabulary, int byte);

// The byte of a token such as <0x0A>, or -1.
int token_fallback_byte(const Token *token);
