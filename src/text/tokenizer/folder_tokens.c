#include "text/tokenizer/folder_tokens.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/integer.h"
#include "base/memory.h"
#include "text/tokenizer/vocabulary.h"

// In the order in which they get ids, if the vocabulary lacks them.
static const char *const SPECIAL_KEYS[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                           "pad_token", "cls_token", "mask_token"};

typedef struct {
    json_object *list; // the new "added_tokens"
    Map places;        // in that list, by content
    Map model_ids;
    int64_t next_id;
} Gatherer;

static const char *content_of(json_object *token, Error *error) {
    if (json_object_is_type(token, json_type_string)) {
        return json_object_get_string(token);
    }
    if (!json_object_is_type(token, json_type_object)) {
        json_mismatch(NULL, "a token", token, error);
        return "";
    }
    return json_string(token, "content", error);
}

const char *folder_special_token(json_object *settings, const char *key, Error *error) {
    json_object *token = json_member(settings, key);
    if (token == NULL || error_failed(error)) {
        return "";
    }
    const char *content = content_of(token, error);
    if (error_failed(error)) {
        error_add_context(error, "\"%s\"", key);
    }
    return content;
}

// What is wrong with the vocabulary is left to its reader.
static void index_vocabulary(Gatherer *gatherer, json_object *vocab) {
    for (int64_t id = 0; id < json_count(vocab); id++) {
        const char *name = json_object_get_string(json_item(json_item(vocab, id), 0));
        map_put_string(&gatherer->model_ids, name != NULL ? name : "", id);
    }
    if (json_object_is_type(vocab, json_type_object)) {
        json_object_iter member;
        json_object_object_foreachC(vocab, member) {
            map_put_string(&gatherer->model_ids, member.key, json_object_get_int(member.val));
        }
    }
    gatherer->next_id = gatherer->model_ids.count;
}

// `options` is an object with "lstrip" and the like, or NULL. It replaces a token's earlier ones.
static json_object *put_token(Gatherer *gatherer, const char *content, int64_t id,
                              json_object *options) {
    json_object *entry = json_copy_members(options);
    json_object_object_add(entry, "content", json_object_new_string(content));
    json_object_object_add(entry, "id", json_object_new_int64(id));
    int64_t place = map_get_string(&gatherer->places, content, json_count(gatherer->list));
    map_put_string(&gatherer->places, content, place);
    json_object_array_put_idx(gatherer->list, (size_t)place, entry);
    gatherer->next_id = max64(gatherer->next_id, id + 1);
    return entry;
}

// "added_tokens_decoder": from ids to tokens.
static bool add_decoder(Gatherer *gatherer, json_object *decoder, Error *error) {
    json_object_iter member;
    json_object_object_foreachC(decoder, member) {
        char *end = NULL;
        int64_t id = strtoll(member.key, &end, 10);
        if (end == member.key || *end != '\0' || id < 0 || id >= VOCABULARY_MOST_TOKENS) {
            return error_set(error, ERROR_INPUT, "\"%s\" is not an id", member.key);
        }
        json_object *token = json_mapping(decoder, member.key, error);
        put_token(gatherer, json_string(token, "content", error), id, token);
        if (error_failed(error)) {
            return error_prefix(error, "\"%s\"", member.key);
        }
    }
    return true;
}

static bool is_named_special(json_object *settings, const char *content) {
    for (int64_t index = 0; index < COUNT_OF(SPECIAL_KEYS); index++) {
        if (strcmp(folder_special_token(settings, SPECIAL_KEYS[index], &(Error){0}), content) ==
            0) {
            return true;
        }
    }
    return false;
}

// added_tokens.json: from texts to ids.
static bool add_legacy(Gatherer *gatherer, TokenSources sources, Error *error) {
    json_object_iter member;
    json_object_object_foreachC(sources.legacy_added, member) {
        int64_t id =
            json_integer(sources.legacy_added, member.key, 0, VOCABULARY_MOST_TOKENS - 1, error);
        json_object *entry = put_token(gatherer, member.key, id, NULL);
        bool special = is_named_special(sources.settings, member.key);
        json_object_object_add(entry, "special", json_object_new_boolean(special));
    }
    return !error_failed(error) || error_prefix(error, "added_tokens.json");
}

static bool add_listed(Gatherer *gatherer, json_object *root, Error *error) {
    json_object *list = json_array_or_null(root, "added_tokens", error);
    for (int64_t index = 0; index < json_count(list) && !error_failed(error); index++) {
        json_object *token = json_item(list, index);
        const char *content = json_string(token, "content", error);
        int64_t id = json_integer(token, "id", 0, VOCABULARY_MOST_TOKENS - 1, error);
        if (error_failed(error)) {
            return error_prefix(error, "tokenizer.json: added_tokens[%" PRId64 "]", index);
        }
        put_token(gatherer, content, id, token);
    }
    return !error_failed(error) || error_prefix(error, "tokenizer.json");
}

static bool add_with_ids(Gatherer *gatherer, json_object *root, TokenSources sources,
                         Error *error) {
    json_object *decoder = json_mapping_or_null(sources.settings, "added_tokens_decoder", error);
    if (error_failed(error)) {
        return error_prefix(error, "tokenizer_config.json");
    }
    if (decoder != NULL) {
        return add_decoder(gatherer, decoder, error) ||
               error_prefix(error, "tokenizer_config.json: added_tokens_decoder");
    }
    return (sources.legacy_added == NULL || add_legacy(gatherer, sources, error)) &&
           add_listed(gatherer, root, error);
}

// A token that has been added keeps its options.
static void add_special(Gatherer *gatherer, const char *content, json_object *token) {
    if (content[0] == '\0' || map_get_string(&gatherer->places, content, -1) >= 0) {
        return;
    }
    int64_t id = map_get_string(&gatherer->model_ids, content, gatherer->next_id);
    json_object *options = json_object_is_type(token, json_type_object) ? token : NULL;
    json_object *entry = put_token(gatherer, content, id, options);
    json_object_object_add(entry, "special", json_object_new_boolean(true));
}

static void add_extra_specials(Gatherer *gatherer, TokenSources sources, Error *error) {
    json_object *list = json_member(sources.settings, "extra_special_tokens");
    if (json_count(list) == 0) {
        list = json_array_or_null(sources.settings, "additional_special_tokens", error);
    }
    bool has_sentinels = false;
    for (int64_t index = 0; index < json_count(list); index++) {
        const char *content = content_of(json_item(list, index), error);
        has_sentinels |= strstr(content, "<extra_id_") != NULL;
        add_special(gatherer, content, json_item(list, index));
    }
    for (int64_t index = 0; !has_sentinels && index < sources.sentinel_count; index++) {
        char content[48];
        snprintf(content, sizeof content, "<extra_id_%" PRId64 ">", index);
        add_special(gatherer, content, NULL);
    }
}

static bool add_specials(Gatherer *gatherer, TokenSources sources, Error *error) {
    for (int64_t index = 0; index < COUNT_OF(SPECIAL_KEYS); index++) {
        const char *key = SPECIAL_KEYS[index];
        add_special(gatherer, folder_special_token(sources.settings, key, error),
                    json_member(sources.settings, key));
    }
    add_extra_specials(gatherer, sources, error);
    return !error_failed(error) ||
           error_prefix(error, "tokenizer_config.json or special_tokens_map.json");
}

static int32_t id_of(const json_object *entry) {
    return json_object_get_int(json_member(entry, "id"));
}

static int compare_ids(const void *left, const void *right) {
    int32_t left_id = id_of(*(json_object *const *)left);
    int32_t right_id = id_of(*(json_object *const *)right);
    return (left_id > right_id) - (left_id < right_id);
}

bool folder_gather_tokens(json_object *root, TokenSources sources, Error *error) {
    Gatherer gatherer = {.list = json_object_new_array()};
    index_vocabulary(&gatherer, json_member(json_member(root, "model"), "vocab"));
    bool ok =
        add_with_ids(&gatherer, root, sources, error) && add_specials(&gatherer, sources, error);
    json_object_array_sort(gatherer.list, compare_ids);
    json_object_object_add(root, "added_tokens", gatherer.list);
    map_free(&gatherer.places);
    map_free(&gatherer.model_ids);
    return ok;
}

int32_t folder_added_id(json_object *root, const char *content) {
    json_object *list = json_member(root, "added_tokens");
    for (int64_t index = 0; index < json_count(list); index++) {
        json_object *entry = json_item(list, index);
        if (strcmp(json_object_get_string(json_member(entry, "content")), content) == 0) {
            return id_of(entry);
        }
    }
    return -1;
}
