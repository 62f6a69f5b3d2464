// A text encoder behind the cache. It is on the device only while it encodes what that lacks.
#pragma once

#include "imaging/prompt_cache.h"
#include "imaging/text_input.h"

typedef ARRAY(const char *) PromptList;

// Set `name`, `frozen` and `input`, and zero the rest. A zeroed CachedEncoder can be freed.
typedef struct {
    const char *name; // for messages
    Frozen frozen;
    TextInput input;

    DType dtype;
    int64_t elements; // of an encoded prompt

    uint64_t fingerprint; // from the first survey on, like these
    PromptCache cache;
    char *results;      // [batch, elements]
    PromptList missing; // at the last survey; NULL for those that this process has seen to since
} CachedEncoder;

// Makes `encoded`, which is [batch, …], the output of its graph.
void cached_encoder_set_output(CachedEncoder *encoder, Value encoded);
void cached_encoder_free(CachedEncoder *encoder);

// Checks the files and the prompts, notes those that the cache lacks, once each, and finds room for
// them. They are borrowed until they are encoded. `cut` gets the count of those that are too long.
bool cached_encoder_survey(CachedEncoder *encoder, const char *const *prompts, int64_t count,
                           FrozenOptions options, int64_t *cut, Error *error);

// Encodes every `shares`th of those, from number `share` on, unless it has come into the cache.
bool cached_encoder_encode(CachedEncoder *encoder, int64_t share, int64_t shares,
                           FrozenOptions options, Error *error);
bool cached_encoder_read(const CachedEncoder *encoder, const char *prompt, DType dtype,
                         void *encoded, Error *error);
