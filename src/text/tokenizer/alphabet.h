// The tokens that BPE starts from: one for each byte of a word, or one for each character.
#pragma once

#include "text/tokenizer/vocabulary.h"

typedef struct {
    // A byte's own token, or else the one such as <0x0A> that stands in for it; -1 if there is
    // none.
    int32_t byte_ids[256];
    int32_t last_byte_ids[256]; // the same at the end of a word, with the suffix if there is one
    bool has_suffix;
    int32_t *character_ids; // one more than the id; NULL in a byte-level vocabulary
    bool byte_fallback;     // a character that the vocabulary lacks becomes its bytes
    int32_t unknown_id;     // what else it becomes, or such a byte; -1 if it is left out
    bool fuse_unknown;      // a run of those becomes one token
} Alphabet;

// `alphabet` starts zeroed, and must be freed after a failure too.
bool alphabet_read(Alphabet *alphabet, json_object *model, const Vocabulary *vocabulary,
                   Error *error);
void alphabet_free(Alphabet *alphabet);

// -1 for a character that the vocabulary lacks.
static inline int32_t alphabet_character_id(const Alphabet *alphabet, int32_t character) {
    return alphabet->character_ids[character] - 1;
}
