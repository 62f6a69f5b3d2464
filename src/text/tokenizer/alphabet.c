#include "text/tokenizer/alphabet.h"

#include <string.h>

#include "base/memory.h"
#include "text/tokenizer/unicode.h"

// Returns whether every text can be spelled.
static bool read_bytes(Alphabet *alphabet, const Vocabulary *vocabulary, const char *suffix) {
    bool is_complete = true;
    Buffer name = {0};
    for (int value = 0; value < 256; value++) {
        char byte = (char)value;
        alphabet->byte_ids[value] = vocabulary_find_word(vocabulary, &byte, 1, &name);
        buffer_append_string(&name, suffix);
        alphabet->last_byte_ids[value] =
            (int32_t)map_get_string(&vocabulary->model_ids, name.bytes, -1);
        is_complete &= alphabet->byte_ids[value] >= 0 && alphabet->last_byte_ids[value] >= 0;
    }
    buffer_free(&name);
    return is_complete;
}

// Most of the table is never touched, and so takes no memory.
static void read_characters(Alphabet *alphabet, const Vocabulary *vocabulary) {
    alphabet->character_ids = NEW_ARRAY(int32_t, UNICODE_CODE_POINTS);
    for (int32_t id = 0; id < vocabulary->tokens.count; id++) {
        const Token *token = vocabulary_token(vocabulary, id);
        if (token == NULL || token->size == 0) {
            continue;
        }
        int64_t end = 0;
        int32_t character = unicode_next(token->name, &end);
        if (end == token->size) {
            alphabet->character_ids[character] = id + 1;
        }
    }
}

// With only some of the bytes, the library puts them and unknown tokens out of order.
static bool read_fallback(Alphabet *alphabet, const Vocabulary *vocabulary, Error *error) {
    int found = 0;
    for (int value = 0; value < 256; value++) {
        alphabet->byte_ids[value] = vocabulary_fallback_id(vocabulary, value);
        found += alphabet->byte_ids[value] >= 0;
    }
    alphabet->byte_fallback = found == 256;
    return found == 0 || found == 256 ||
           error_set(error, ERROR_INPUT,
                     "\"byte_fallback\" is not supported with only %d of <0x00> to <0xFF> in vocab",
                     found);
}

bool alphabet_read(Alphabet *alphabet, json_object *model, const Vocabulary *vocabulary,
                   Error *error) {
    bool wants_fallback = json_boolean_or(model, "byte_fallback", false, error);
    const char *suffix = json_string_or(model, "end_of_word_suffix", "", error);
    alphabet->has_suffix = suffix[0] != '\0';
    if (alphabet->has_suffix && !vocabulary->is_byte_level) {
        return error_set(error, ERROR_INPUT,
                         "\"end_of_word_suffix\" is supported only after ByteLevel");
    }
    bool is_complete = false;
    if (!vocabulary->is_byte_level) {
        read_characters(alphabet, vocabulary);
        is_complete =
            wants_fallback && read_fallback(alphabet, vocabulary, error) && alphabet->byte_fallback;
    } else if (wants_fallback) {
        error_record(error, ERROR_INPUT, "\"byte_fallback\" is not supported after ByteLevel");
    } else {
        is_complete = read_bytes(alphabet, vocabulary, suffix);
    }
    alphabet->fuse_unknown = json_boolean_or(model, "fuse_unk", false, error);
    alphabet->unknown_id = -1;
    const char *unknown = json_string_or(model, "unk_token", NULL, error);
    if (unknown != NULL && !is_complete && !error_failed(error)) {
        alphabet->unknown_id =
            vocabulary_require(vocabulary, unknown, (int64_t)strlen(unknown), error);
        return alphabet->unknown_id >= 0 || error_prefix(error, "unk_token");
    }
    return !error_failed(error);
}

void alphabet_free(Alphabet *alphabet) {
    free(alphabet->character_ids);
}
