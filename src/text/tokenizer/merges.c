#include "text/tokenizer/merges.h"

#include <string.h>

#include "base/integer.h"
#include "base/memory.h"
#include "base/prefix.h"
#include "text/tokenizer/component.h"
#include "text/tokenizer/unicode.h"

static bool refuse_if(bool is_set, const char *key, Error *error) {
    return !is_set || error_set(error, ERROR_INPUT, "\"%s\" is not supported", key);
}

bool merges_check_model(json_object *model, Error *error) {
    // Old files give no type.
    const char *type = json_string_or(model, "type", "BPE", error);
    if (strcmp(type, "BPE") != 0) {
        return component_refuse(type, "BPE, Unigram", error);
    }
    const char *prefix = json_string_or(model, "continuing_subword_prefix", "", error);
    refuse_if(prefix[0] != '\0', "continuing_subword_prefix", error);
    refuse_if(json_number_or(model, "dropout", 0, error) != 0, "dropout", error);
    return !error_failed(error);
}

static bool is_string(const json_object *value) {
    return json_object_is_type(value, json_type_string);
}

// Joins the two names of ["a", "b"] or "a b" in `names`. Returns the first's size, or -1.
static int64_t read_names(json_object *merge, Buffer *names) {
    buffer_truncate(names, 0);
    if (is_string(merge)) {
        const char *text = json_object_get_string(merge);
        const char *space = strchr(text, ' ');
        if (space == NULL || strchr(space + 1, ' ') != NULL) {
            return -1;
        }
        buffer_append(names, text, space - text);
        buffer_append_string(names, space + 1);
        return space - text;
    }
    json_object *left = json_item(merge, 0);
    json_object *right = json_item(merge, 1);
    if (json_count(merge) != 2 || !is_string(left) || !is_string(right)) {
        return -1;
    }
    buffer_append(names, json_object_get_string(left), json_object_get_string_len(left));
    buffer_append(names, json_object_get_string(right), json_object_get_string_len(right));
    return json_object_get_string_len(left);
}

static void note_seam(Merges *merges, const Token *left, const Token *right) {
    merges->joins_bytes |= token_fallback_byte(left) >= 0 || token_fallback_byte(right) >= 0;
    if (left->size > 0 && right->size > 0) {
        int32_t last = unicode_previous(left->bytes, &(int64_t){left->size});
        uint64_t seam = merges_seam(last, unicode_next(right->bytes, &(int64_t){0}));
        merges->seams[seam / 64] |= UINT64_C(1) << (seam % 64);
    }
}

static bool read_merge(Merges *merges, json_object *merge, int32_t rank,
                       const Vocabulary *vocabulary, Buffer *names, Error *error) {
    // The first line of a merges.txt, which some converters keep.
    if (is_string(merge) && has_prefix(json_object_get_string(merge), "#version")) {
        return true;
    }
    int64_t left_size = read_names(merge, names);
    if (left_size < 0) {
        return json_mismatch(NULL, "two tokens", merge, error);
    }
    int32_t left = vocabulary_require(vocabulary, names->bytes, left_size, error);
    int32_t right =
        vocabulary_require(vocabulary, names->bytes + left_size, names->size - left_size, error);
    int32_t id = vocabulary_require(vocabulary, names->bytes, names->size, error);
    if (error_failed(error)) {
        return false;
    }
    uint64_t pair = merges_pair(left, right);
    *merges_find(merges, pair) = (Merge){pair, rank, id};
    if (merges->seams != NULL) {
        note_seam(merges, vocabulary_token(vocabulary, left), vocabulary_token(vocabulary, right));
    }
    return true;
}

static bool read_table(Merges *merges, json_object *model, const Vocabulary *vocabulary,
                       Buffer *names, Error *error) {
    json_object *list = json_array(model, "merges", error);
    int64_t count = json_count(list);
    if (count > VOCABULARY_MOST_TOKENS) {
        return error_set(error, ERROR_INPUT, "merges: more than %d", VOCABULARY_MOST_TOKENS);
    }
    int64_t slot_count = power_of_two_above(2 * count + 1);
    merges->slot_mask = (uint64_t)slot_count - 1;
    merges->slots = NEW_ARRAY(Merge, slot_count);
    for (int64_t index = 0; index < slot_count; index++) {
        merges->slots[index].rank = -1;
    }
    for (int32_t rank = 0; rank < count; rank++) {
        if (!read_merge(merges, json_item(list, rank), rank, vocabulary, names, error)) {
            return error_prefix(error, "merges[%d]", rank);
        }
    }
    return !error_failed(error);
}

bool merges_read(Merges *merges, json_object *model, const Vocabulary *vocabulary, Error *error) {
    if (!vocabulary->is_byte_level) {
        merges->seams = NEW_ARRAY(uint64_t, (1 << SEAM_BITS) / 64);
    }
    merges->ignore_merges = json_boolean_or(model, "ignore_merges", false, error);
    Buffer scratch = {0};
    bool ok = !error_failed(error) && read_table(merges, model, vocabulary, &scratch, error);
    buffer_free(&scratch);
    return ok;
}

void merges_free(Merges *merges) {
    free(merges->slots);
    free(merges->seams);
}
