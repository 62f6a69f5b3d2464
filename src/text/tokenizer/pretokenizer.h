// Cuts text into the words that the model works on. Each step splits the pieces of the one before.
#pragma once

#include "base/arena.h"
#include "text/tokenizer/component.h"
#include "text/tokenizer/pattern.h"

// What becomes of a pattern's matches.
typedef enum {
    SPLIT_ISOLATED,
    SPLIT_REMOVED,
    SPLIT_MERGED_WITH_PREVIOUS,
    SPLIT_MERGED_WITH_NEXT,
    SPLIT_CONTIGUOUS,
} SplitBehavior;

typedef struct {
    Pattern *pattern;
    const char *expression; // what it was compiled from; NULL for a literal text
    SplitBehavior behavior;
    bool invert; // the text between the matches counts as the matches
} Split;

typedef struct {
    ARRAY(Split) splits;
    // One of these two may come last. Without ByteLevel, the vocabulary is one of characters.
    bool has_byte_level;
    bool has_metaspace;
    bool add_prefix_space; // ByteLevel's
    Split byte_level;      // without a pattern if it splits nothing
    Metaspace metaspace;
    Arena arena;
} Pretokenizer;

// `pretokenizer` starts zeroed, and must be freed after a failure too.
bool pretokenizer_read(Pretokenizer *pretokenizer, json_object *root, Error *error);
void pretokenizer_free(Pretokenizer *pretokenizer);

// Appends the parts of `piece`, a range of what matcher_subject() gave, to `parts`. None is empty.
bool split_apply(const Split *split, Matcher *matcher, const char *subject, ByteRange piece,
                 ByteRangeArray *parts, Error *error);
