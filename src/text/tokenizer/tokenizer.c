#include "text/tokenizer.h"

#include "base/memory.h"
#include "text/tokenizer/stages.h"

static bool read_model(Tokenizer *tokenizer, json_object *model, Error *error) {
    Vocabulary *vocabulary = &tokenizer->vocabulary;
    vocabulary->is_byte_level = tokenizer->pretokenizer.has_byte_level;
    if (tokenizer->is_unigram) {
        return unigram_read(&tokenizer->unigram, model, vocabulary, error) ||
               error_prefix(error, "model");
    }
    return (vocabulary_read(vocabulary, model, error) &&
            merges_read(&tokenizer->merges, model, vocabulary, error) &&
            alphabet_read(&tokenizer->alphabet, model, vocabulary, error)) ||
           error_prefix(error, "model");
}

// The library tells the first piece by its offset in the source, which such steps move unevenly.
static bool check_first_mark(const Tokenizer *tokenizer, Error *error) {
    return tokenizer->normalizer.edit_count == 0 ||
           tokenizer->pretokenizer.metaspace.scheme != PREPEND_FIRST ||
           error_set(
               error, ERROR_INPUT,
               "pre_tokenizer: the \"prepend_scheme\" first is not supported after " EDIT_NAMES);
}

// Another kind of model is the first thing to report. The pre-tokenizer says how names are spelled.
static bool read_stages(Tokenizer *tokenizer, json_object *root, Error *error) {
    json_object *model = json_mapping(root, "model", error);
    if (model == NULL) {
        return false;
    }
    tokenizer->is_unigram = unigram_is_model(model);
    return (tokenizer->is_unigram || merges_check_model(model, error) ||
            error_prefix(error, "model")) &&
           pretokenizer_read(&tokenizer->pretokenizer, root, error) &&
           read_model(tokenizer, model, error) &&
           normalizer_read(&tokenizer->normalizer, root, error) &&
           check_first_mark(tokenizer, error) &&
           added_tokens_read(&tokenizer->added, root, &tokenizer->normalizer,
                             &tokenizer->vocabulary, error) &&
           postprocessor_read(&tokenizer->postprocessor, root, &tokenizer->vocabulary, error) &&
           decoding_read(&tokenizer->decoding, root, tokenizer->vocabulary.is_byte_level, error);
}

Tokenizer *tokenizer_from_json(json_object *root, const char *source, Error *error) {
    Tokenizer *tokenizer = NEW(Tokenizer);
    if (!read_stages(tokenizer, root, error)) {
        error_add_context(error, "%s", source);
        tokenizer_free(tokenizer);
        return NULL;
    }
    return tokenizer;
}

Tokenizer *tokenizer_load(const char *path, Error *error) {
    json_object *root = json_read_file(path, error);
    Tokenizer *tokenizer = root != NULL ? tokenizer_from_json(root, path, error) : NULL;
    json_object_put(root);
    return tokenizer;
}

void tokenizer_free(Tokenizer *tokenizer) {
    if (tokenizer == NULL) {
        return;
    }
    added_tokens_free(&tokenizer->added);
    normalizer_free(&tokenizer->normalizer);
    pretokenizer_free(&tokenizer->pretokenizer);
    vocabulary_free(&tokenizer->vocabulary);
    unigram_free(&tokenizer->unigram);
    alphabet_free(&tokenizer->alphabet);
    merges_free(&tokenizer->merges);
    postprocessor_free(&tokenizer->postprocessor);
    free(tokenizer);
}

int32_t tokenizer_size(const Tokenizer *tokenizer) {
    return (int32_t)tokenizer->vocabulary.tokens.count;
}

int32_t tokenizer_token_id(const Tokenizer *tokenizer, const char *token) {
    int64_t model_id = map_get_string(&tokenizer->vocabulary.model_ids, token, -1);
    return (int32_t)map_get_string(&tokenizer->vocabulary.added_ids, token, model_id);
}

const char *tokenizer_token(const Tokenizer *tokenizer, int32_t id) {
    const Token *token = vocabulary_token(&tokenizer->vocabulary, id);
    return token ? token->name : NULL;
}

bool tokenizer_is_special(const Tokenizer *tokenizer, int32_t id) {
    const Token *token = vocabulary_token(&tokenizer->vocabulary, id);
    return token != NULL && token->special;
}

bool tokenizer_is_added(const Tokenizer *tokenizer, int32_t id) {
    const Token *token = vocabulary_token(&tokenizer->vocabulary, id);
    return token != NULL && token->is_added;
}

bool tokenizer_is_fallback_byte(const Tokenizer *tokenizer, int32_t id) {
    const Token *token = vocabulary_token(&tokenizer->vocabulary, id);
    return token != NULL && token_fallback_byte(token) >= 0;
}
