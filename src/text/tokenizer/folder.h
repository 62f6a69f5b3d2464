// The tokenizer that transformers builds from a text encoder's folder. Its classes for CLIP and T5
// take the vocabulary from the files, but bring their own stages.
#pragma once

#include "formats/json.h"

typedef struct {
    json_object *root; // as a tokenizer.json would hold it
    Buffer source;     // where the vocabulary came from, for messages
    Buffer pad_token;
} FolderTokenizer;

// `tokenizer` starts zeroed, and must be freed after a failure too.
bool folder_tokenizer_read(FolderTokenizer *tokenizer, const char *folder, Error *error);
void folder_tokenizer_free(FolderTokenizer *tokenizer);
