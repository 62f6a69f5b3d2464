// A text encoder behind the cache. It is on the device only while it encodes what that lacks.
#pragma once

#include "imaging/prompt_cache.h"
#include "imaging/text_input.h"

// Set `name`, `frozen` and `input`, and zero the rest. A zeroed CachedEncoder can be freed.
typedef struct {
    const char *name; // for messages
    Frozen frozen;
    TextInput input;

    DType dtype;
    int64_t elements; // of an encoded prompt

    uint64_t fingerprint; // from the first survey on, like these
    PromptCache cache;
    char *results; // [batch, elements]
} CachedEncoder;

// Makes `encoded`, which is [batch, …], the output of its graph.
void cached_encoder_set_output(CachedEncoder *encoder, Value encoded);
void cached_encoder_free(CachedEncoder *encoder);

// Checks the files and the prompts, and lists the prompts that the cache lacks, once each.
// Release the list with array_free(). `cut` gets the count of those that are too long.
typedef ARRAY(const char *) PromptList;
bool cached_encoder_survey(CachedEncoder *encoder, const char *const *prompts, int64_t count,
                           FrozenOptions options, PromptList *missing, int64_t *cut, Error *error);

bool cached_encoder_encode(CachedEncoder *encoder, PromptList prompts, FrozenOptions options,
                           Error *error);
bool cached_encoder_read(const CachedEncoder *encoder, const char *prompt, DType dtype,
                         void *encoded, Error *error);
