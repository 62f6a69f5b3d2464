// The added and special tokens of a folder, which transformers gathers from up to four files.
#pragma once

#include "formats/json.h"

typedef struct {
    json_object *settings;     // tokenizer_config.json, with what the other files and class add
    json_object *legacy_added; // added_tokens.json, or NULL
    int64_t sentinel_count;    // T5's <extra_id_0> and so on, unless the settings list some
} TokenSources;

// The text of a special token such as "pad_token", which is a string or an object; "" if absent.
const char *folder_special_token(json_object *settings, const char *key, Error *error);

// Rewrites the "added_tokens" of `root`, a tokenizer.json.
bool folder_gather_tokens(json_object *root, TokenSources sources, Error *error);

// The id of one of those, or -1.
int32_t folder_added_id(json_object *root, const char *content);
