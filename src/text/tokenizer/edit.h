// The normalizers that each take a pass of their own over a text.
#pragma once

#include "formats/json.h"
#include "text/tokenizer/charsmap.h"
#include "text/tokenizer/pattern.h"

// For messages.
#define EDIT_NAMES "Precompiled, Lowercase, Strip or Replace with a \"Regex\""

typedef enum {
    EDIT_NONE,
    EDIT_PRECOMPILED,
    EDIT_LOWERCASE,
    EDIT_STRIP,
    EDIT_REPLACE, // the matches of a "Regex"
} EditKind;

typedef struct {
    EditKind kind;
    Charsmap charsmap;
    bool strip_left;
    bool strip_right;
    Pattern *pattern;
    Buffer content; // what its matches become
} Edit;

// EDIT_NONE for any other normalizer.
EditKind edit_kind(const char *type, json_object *component);

// `edit` starts zeroed but for its kind, and must be freed after a failure too.
bool edit_read(Edit *edit, json_object *component, Error *error);
void edit_free(Edit *edit);

// `source` is valid UTF-8. The result may be empty. Only a pattern can fail.
bool edit_apply(const Edit *edit, Matcher *matcher, const char *source, int64_t size,
                Rewritten *rewritten, Error *error);
