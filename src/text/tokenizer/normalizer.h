// The normalizer of tokenizer.json: a normal form, edits, and a substitution. Each may be absent.
#pragma once

#include "text/tokenizer/edit.h"
#include "text/tokenizer/normal_form.h"

enum {
    NORMALIZER_MOST_EDITS = 4
};

// A zeroed Normalizer changes nothing.
typedef struct {
    bool has_form;
    NormalForm form; // any sequence of normal forms amounts to one
    Edit edits[NORMALIZER_MOST_EDITS];
    int edit_count;
    Substitution substitution;
} Normalizer;

// `normalizer` starts zeroed, and must be freed after a failure too.
bool normalizer_read(Normalizer *normalizer, json_object *root, Error *error);
void normalizer_free(Normalizer *normalizer);

// A zeroed Normalized is ready, and can be used again and again.
typedef struct {
    Rewritten formed;
    Rewritten edited[NORMALIZER_MOST_EDITS];
    int edit_count;
    Rewritten result;
    Cluster cluster;
    Matcher *matcher; // made when an edit first needs it
} Normalized;

// `source` is valid UTF-8.
bool normalizer_apply(const Normalizer *normalizer, const char *source, int64_t size,
                      Normalized *normalized, Error *error);

static inline bool normalizer_substitutes(const Normalizer *normalizer) {
    return normalizer->substitution.prefix.size > 0 || normalizer->substitution.from.size > 0;
}

// Turns ranges of the result into the source's, as rewritten_trace() does.
void normalized_trace(const Normalized *normalized, ByteRange *ranges, int64_t count);
void normalized_free(Normalized *normalized);
