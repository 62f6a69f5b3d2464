#include "text/fixed_length.h"

#include <inttypes.h>
#include <string.h>

#include "base/integer.h"
#include "base/memory.h"
#include "text/tokenizer/folder.h"
#include "text/tokenizer/stages.h"

struct FixedTokenizer {
    Tokenizer *tokenizer;
    Encoder *encoder;
    Int32Array ids; // of the whole prompt
    int32_t pad_id;
};

static FixedTokenizer *create(const FolderTokenizer *files, Error *error) {
    Tokenizer *tokenizer = tokenizer_from_json(files->root, files->source.bytes, error);
    if (tokenizer == NULL) {
        return NULL;
    }
    FixedTokenizer *fixed = NEW(FixedTokenizer);
    fixed->tokenizer = tokenizer;
    fixed->encoder = encoder_create(tokenizer);
    fixed->pad_id = tokenizer_token_id(tokenizer, files->pad_token.bytes);
    return fixed;
}

FixedTokenizer *fixed_tokenizer_open(const char *folder, Error *error) {
    FolderTokenizer files = {0};
    bool ok = folder_tokenizer_read(&files, folder, error);
    FixedTokenizer *tokenizer = ok ? create(&files, error) : NULL;
    folder_tokenizer_free(&files);
    return tokenizer;
}

void fixed_tokenizer_close(FixedTokenizer *tokenizer) {
    if (tokenizer == NULL) {
        return;
    }
    encoder_free(tokenizer->encoder);
    tokenizer_free(tokenizer->tokenizer);
    array_free(&tokenizer->ids);
    free(tokenizer);
}

int32_t fixed_tokenizer_size(const FixedTokenizer *tokenizer) {
    return tokenizer_size(tokenizer->tokenizer);
}

bool fixed_tokenizer_encode(FixedTokenizer *tokenizer, const char *prompt, int64_t length,
                            int32_t *ids, FixedFit *fit, Error *error) {
    const Postprocessor *around = &tokenizer->tokenizer->postprocessor;
    if (length < around->before.count + around->after.count) {
        return error_set(error, ERROR_INPUT,
                         "a length of %" PRId64 " has no room for the %" PRId64 " special tokens",
                         length, around->before.count + around->after.count);
    }
    Int32Array *whole = &tokenizer->ids;
    whole->count = 0;
    if (!encoder_encode(tokenizer->encoder, prompt, (int64_t)strlen(prompt), true, whole, NULL,
                        error)) {
        return false;
    }
    int64_t count = min64(whole->count, length);
    int64_t cut = whole->count - count;
    for (int64_t index = 0; index < count; index++) {
        bool is_closing = index >= count - around->after.count;
        ids[index] = whole->items[is_closing ? index + cut : index];
    }
    for (int64_t index = count; index < length; index++) {
        ids[index] = tokenizer->pad_id;
    }
    if (fit != NULL) {
        *fit = (FixedFit){count, cut > 0};
    }
    return true;
}
