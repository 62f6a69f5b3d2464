#include "data/row_ids.h"

#include <inttypes.h>
#include <math.h>

#include "data/row_cells.h"

enum {
    IGNORED_LABEL = -100
};

// Only `ids` is always there.
typedef struct {
    json_object *ids;
    json_object *labels;
    json_object *mask;
    json_object *completion_mask;
} IdLists;

// Returns `fallback` if there is no list.
static int64_t integer_at(const Row *row, Column column, json_object *list, int64_t index,
                          int64_t fallback, Error *error) {
    json_object *item = json_item(list, index);
    bool is_mask = column == COLUMN_ATTENTION_MASK || column == COLUMN_COMPLETION_MASK;
    if (json_object_is_type(item, json_type_int) ||
        (is_mask && json_object_is_type(item, json_type_boolean))) {
        return json_object_get_int64(item);
    }
    // A list that once held a NaN comes out of pandas as reals.
    double real = json_object_is_type(item, json_type_double) ? json_object_get_double(item) : NAN;
    if (fabs(real) <= INT32_MAX && real == floor(real)) {
        return (int64_t)real;
    }
    if (list != NULL && !error_failed(error)) {
        json_mismatch(NULL, "an integer", item, error);
        error_add_context(error, "%s[%" PRId64 "]", row->keys[column], index);
    }
    return fallback;
}

static bool add_id(const Row *row, IdLists lists, IdRules rules, TokenArray *tokens, int64_t index,
                   Error *error) {
    int64_t id = integer_at(row, COLUMN_INPUT_IDS, lists.ids, index, 0, error);
    int64_t label = integer_at(row, COLUMN_LABELS, lists.labels, index, id, error);
    int64_t mask = integer_at(row, COLUMN_ATTENTION_MASK, lists.mask, index, 1, error);
    bool is_completion =
        integer_at(row, COLUMN_COMPLETION_MASK, lists.completion_mask, index, 1, error) != 0;
    if (error_failed(error) || mask == 0) {
        return !error_failed(error);
    }
    if (id < 0 || id >= rules.vocabulary_size) {
        return error_set(error, ERROR_INPUT,
                         "%s[%" PRId64 "] is %" PRId64
                         ", but the model's vocabulary size is %" PRId64,
                         row->keys[COLUMN_INPUT_IDS], index, id, rules.vocabulary_size);
    }
    if (label != id && label != IGNORED_LABEL) {
        return error_set(error, ERROR_INPUT,
                         "%s[%" PRId64 "] is %" PRId64 ", not its id %" PRId64
                         " or -100; give labels that are not shifted",
                         row->keys[COLUMN_LABELS], index, label, id);
    }
    bool is_trained = label == id && is_completion;
    if (rules.use == USE_PRETRAINING && !is_trained && tokens->count > 0) {
        return error_set(error, ERROR_INPUT,
                         "%s[%" PRId64 "] is %s, but task=pretrain trains every token; give "
                         "task=sft, or columns=\"{%s: null}\"",
                         row->keys[is_completion ? COLUMN_LABELS : COLUMN_COMPLETION_MASK], index,
                         is_completion ? "-100" : "0",
                         is_completion ? "labels" : "completion_mask");
    }
    array_push(tokens, token_make((int32_t)id, is_trained || rules.use == USE_PRETRAINING));
    return true;
}

static json_object *list_beside_ids(const Row *row, Column column, int64_t count, Error *error) {
    json_object *list = error_failed(error) ? NULL : row_list(row, column, error);
    if (list != NULL && json_count(list) != count) {
        error_record(error, ERROR_INPUT, "\"%s\" has %" PRId64 " items, and \"%s\" has %" PRId64,
                     row->keys[column], json_count(list), row->keys[COLUMN_INPUT_IDS], count);
    }
    return list;
}

// A prompt ends before the first label that follows an ignored one.
static void drop_labelled(TokenArray *tokens) {
    for (int64_t index = 2; index < tokens->count; index++) {
        if (token_is_trained(tokens->items[index]) && !token_is_trained(tokens->items[index - 1])) {
            tokens->count = index;
        }
    }
}

bool row_read_ids(const Row *row, IdRules rules, TokenArray *tokens, Error *error) {
    IdLists lists = {row_list(row, COLUMN_INPUT_IDS, error)};
    int64_t count = json_count(lists.ids);
    lists.labels = list_beside_ids(row, COLUMN_LABELS, count, error);
    lists.mask = list_beside_ids(row, COLUMN_ATTENTION_MASK, count, error);
    lists.completion_mask = list_beside_ids(row, COLUMN_COMPLETION_MASK, count, error);
    for (int64_t index = 0; index < count && !error_failed(error); index++) {
        add_id(row, lists, rules, tokens, index, error);
    }
    if (rules.use == USE_PROMPT) {
        drop_labelled(tokens);
    }
    json_object_put(lists.ids);
    json_object_put(lists.labels);
    json_object_put(lists.mask);
    json_object_put(lists.completion_mask);
    return !error_failed(error);
}
