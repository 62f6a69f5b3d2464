#include "text/tokenizer/vocabulary.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/integer.h"
#include "base/prefix.h"
#include "base/utf8.h"
#include "text/tokenizer/unicode.h"

// Printable Latin-1 spells itself. The other bytes take the characters from U+0100 on, in order:
// 0 to 0x20, then 0x7F to 0xA0, then the soft hyphen.
static int32_t character_of_byte(uint8_t byte) {
    if (byte <= 0x20) {
        return 0x100 + byte;
    }
    if (byte >= 0x7F && byte <= 0xA0) {
        return 0x121 + (byte - 0x7F);
    }
    return byte == 0xAD ? 0x143 : byte;
}

// The reverse, or -1.
static int byte_of_character(int32_t character) {
    if (character < 0x100) {
        return character_of_byte((uint8_t)character) == character ? character : -1;
    }
    if (character <= 0x120) {
        return character - 0x100;
    }
    if (character <= 0x142) {
        return 0x7F + (character - 0x121);
    }
    return character == 0x143 ? 0xAD : -1;
}

// A name with a character outside the alphabet, as an added token may have, stands for itself.
static Token token_from_name(Vocabulary *vocabulary, const char *name) {
    Arena *arena = &vocabulary->arena;
    int64_t name_size = (int64_t)strlen(name);
    Token literal = {.name = arena_copy(arena, name, name_size), .size = name_size};
    literal.bytes = literal.name;
    if (!vocabulary->is_byte_level) {
        return literal;
    }
    char *bytes = ARENA_ARRAY(arena, char, name_size + 1);
    int64_t size = 0;
    for (int64_t offset = 0; offset < name_size;) {
        int byte = byte_of_character(unicode_next(name, &offset));
        if (byte < 0) {
            return literal;
        }
        bytes[size++] = (char)byte;
    }
    return (Token){.name = literal.name, .bytes = bytes, .size = size};
}

Token *vocabulary_set(Vocabulary *vocabulary, int32_t id, const char *name) {
    while (vocabulary->tokens.count <= id) {
        array_push(&vocabulary->tokens, (Token){0});
    }
    vocabulary->tokens.items[id] = token_from_name(vocabulary, name);
    return &vocabulary->tokens.items[id];
}

const Token *vocabulary_token(const Vocabulary *vocabulary, int32_t id) {
    bool exists = id >= 0 && id < vocabulary->tokens.count && vocabulary->tokens.items[id].name;
    return exists ? &vocabulary->tokens.items[id] : NULL;
}

static bool read_token(Vocabulary *vocabulary, json_object *names, const char *name, Error *error) {
    int64_t most_ids =
        min64(json_object_object_length(names) + VOCABULARY_MOST_GAPS, VOCABULARY_MOST_TOKENS);
    int32_t id = (int32_t)json_integer(names, name, 0, most_ids - 1, error);
    if (error_failed(error)) {
        return false;
    }
    const Token *other = vocabulary_token(vocabulary, id);
    if (other != NULL) {
        return error_set(error, ERROR_INPUT, "\"%s\" and \"%s\" both have the id %d", other->name,
                         name, id);
    }
    vocabulary_set(vocabulary, id, name);
    map_put_string(&vocabulary->model_ids, name, id);
    return true;
}

bool vocabulary_read(Vocabulary *vocabulary, json_object *model, Error *error) {
    json_object *names = json_mapping(model, "vocab", error);
    if (names == NULL) {
        return false;
    }
    json_object_iter member;
    json_object_object_foreachC(names, member) {
        if (!read_token(vocabulary, names, member.key, error)) {
            return error_prefix(error, "vocab");
        }
    }
    return vocabulary->tokens.count > 0 || error_set(error, ERROR_INPUT, "vocab: has no tokens");
}

int32_t vocabulary_find_word(const Vocabulary *vocabulary, const char *bytes, int64_t size,
                             Buffer *name) {
    if (!vocabulary->is_byte_level) {
        return (int32_t)map_get(&vocabulary->model_ids, bytes, size, -1);
    }
    buffer_truncate(name, 0);
    for (int64_t index = 0; index < size; index++) {
        utf8_append_character(name, character_of_byte((uint8_t)bytes[index]));
    }
    return (int32_t)map_get(&vocabulary->model_ids, name->bytes, name->size, -1);
}

int32_t vocabulary_require(const Vocabulary *vocabulary, const char *name, int64_t size,
                           Error *error) {
    int32_t id = (int32_t)map_get(&vocabulary->model_ids, name, size, -1);
    if (id < 0) {
        error_record(error, ERROR_INPUT, "\"%.*s\" is not in vocab", (int)size, name);
    }
    return id;
}

int32_t vocabulary_fallback_id(const Vocabulary *vocabulary, int byte) {
    char name[sizeof "<0x00>"];
    snprintf(name, sizeof name, "<0x%02X>", (uint8_t)byte);
    return (int32_t)map_get_string(&vocabulary->model_ids, name, -1);
}

int token_fallback_byte(const Token *token) {
    const char *name = token->name;
    bool is_byte = has_prefix(name, "<0x") && isxdigit((uint8_t)name[3]) &&
                   isxdigit((uint8_t)name[4]) && strcmp(name + 5, ">") == 0;
    return is_byte ? (int)strtol(name + 3, NULL, 16) : -1;
}

void vocabulary_free(Vocabulary *vocabulary) {
    arena_free(&vocabulary->arena);
    array_free(&vocabulary->tokens);
    map_free(&vocabulary->model_ids);
    map_free(&vocabulary->added_ids);
}
