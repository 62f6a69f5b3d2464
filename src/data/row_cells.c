#include "data/row_cells.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/prefix.h"
#include "formats/parquet/parquet.h"

static bool is_string(json_object *value) {
    return json_object_is_type(value, json_type_string);
}

static bool is_list(json_object *value) {
    return json_object_is_type(value, json_type_array);
}

static bool append_value(const char *key, json_object *value, Buffer *text, Error *error) {
    if (is_string(value)) {
        buffer_append(text, json_object_get_string(value), json_object_get_string_len(value));
        return true;
    }
    if (json_member(value, PARQUET_BINARY_KEY) != NULL) {
        error_record(error, ERROR_INPUT, "expected text, found binary data, such as an image");
        return key != NULL && error_prefix(error, "\"%s\"", key);
    }
    bool is_real = json_object_is_type(value, json_type_double);
    if (value == NULL || is_list(value) || json_object_is_type(value, json_type_object) ||
        (is_real && !isfinite(json_object_get_double(value)))) {
        return json_mismatch(key, "text", value, error);
    }
    buffer_append_string(text, json_object_get_string(value));
    return true;
}

bool row_append_text(const Row *row, Column column, Buffer *text, Error *error) {
    return row->values[column] == NULL ||
           append_value(row->keys[column], row->values[column], text, error);
}

json_object *row_list(const Row *row, Column column, Error *error) {
    json_object *value = row->values[column];
    if (value == NULL || is_list(value)) {
        return json_object_get(value);
    }
    json_object *list = NULL;
    if (is_string(value) && !json_parse(json_object_get_string(value),
                                        json_object_get_string_len(value), 1, &list, error)) {
        error_add_context(error, "\"%s\": this string is not a list in JSON", row->keys[column]);
    } else if (!is_list(list)) {
        json_mismatch(row->keys[column], "a list", value, error);
        json_object_put(list);
        list = NULL;
    }
    return list;
}

static bool has_members(json_object *object, const char *first, const char *second) {
    return json_member(object, first) != NULL && json_member(object, second) != NULL;
}

// pandas and Python's csv module write a list as Python prints it, which is not JSON.
static bool prints_messages(const char *text) {
    return has_prefix(text, "[{'") && text[strlen(text) - 1] == ']' &&
           ((strstr(text, "'role': ") != NULL && strstr(text, "'content': ") != NULL) ||
            (strstr(text, "'from': ") != NULL && strstr(text, "'value': ") != NULL));
}

// Whether the value is a list, or a string that is meant as a list of messages. Other JSON is text
// to learn.
static bool holds_messages(json_object *value) {
    if (!is_string(value)) {
        return is_list(value);
    }
    const char *text = json_object_get_string(value);
    json_object *list = NULL;
    if (text[0] == '[') {
        json_parse(text, json_object_get_string_len(value), 1, &list, &(Error){0});
    }
    json_object *first = json_item(list, 0);
    bool is_message = has_members(first, "role", "content") ||
                      has_members(first, "role", "tool_calls") ||
                      has_members(first, "from", "value");
    json_object_put(list);
    return is_message || prints_messages(text);
}

// One message, or a string that spells one, as holds_messages() takes it. NULL for anything else.
static json_object *wrap_message(json_object *value) {
    json_object *list = NULL;
    if (json_object_is_type(value, json_type_object)) {
        list = json_object_new_array();
        json_object_array_add(list, json_object_get(value));
    } else if (is_string(value) && json_object_get_string(value)[0] == '{') {
        Buffer text = {0};
        buffer_format(&text, "[%s]", json_object_get_string(value));
        list = json_object_new_string(text.bytes);
        buffer_free(&text);
    }
    if (!holds_messages(list)) {
        json_object_put(list);
        return NULL;
    }
    return list;
}

static bool answers_in_messages(json_object *value) {
    json_object *wrapped = wrap_message(value);
    bool is_message = wrapped != NULL;
    json_object_put(wrapped);
    return is_message || holds_messages(value);
}

bool row_is_chat(const Row *row) {
    if (row->kind == ROW_PROMPT_COMPLETION) {
        return holds_messages(row->values[COLUMN_PROMPT]) ||
               holds_messages(row->values[COLUMN_COMPLETION]) ||
               answers_in_messages(row->values[COLUMN_CHOSEN]) ||
               answers_in_messages(row->values[COLUMN_REJECTED]);
    }
    return row->kind != ROW_TEXT && row->kind != ROW_INPUT_IDS;
}

bool row_lists_messages(const Row *row) {
    return row->kind == ROW_MESSAGES || row->kind == ROW_SHAREGPT ||
           holds_messages(row->values[COLUMN_PROMPT]);
}

// Takes the text.
static void add_message(json_object *messages, const char *role, Buffer *text) {
    json_object_array_add(messages, chat_new_message(role, buffer_string(text), text->size));
    buffer_free(text);
}

static void add_column(json_object *messages, const char *role, const Row *row, Column column,
                       Error *error) {
    if (row->values[column] != NULL) {
        Buffer text = {0};
        row_append_text(row, column, &text, error);
        add_message(messages, role, &text);
    }
}

static void add_history(json_object *messages, const Row *row, Error *error) {
    json_object *history = row_list(row, COLUMN_HISTORY, error);
    for (int64_t index = 0; index < json_count(history) && !error_failed(error); index++) {
        json_object *pair = json_item(history, index);
        if (json_count(pair) != 2) {
            json_mismatch(NULL, "a list of a question and its answer", pair, error);
        }
        for (int turn = 0; turn < 2 && !error_failed(error); turn++) {
            Buffer text = {0};
            append_value(NULL, json_item(pair, turn), &text, error);
            add_message(messages, turn == 0 ? "user" : "assistant", &text);
        }
        if (error_failed(error)) {
            error_add_context(error, "%s[%" PRId64 "]", row->keys[COLUMN_HISTORY], index);
        }
    }
    json_object_put(history);
}

// An Alpaca row's input follows its instruction on a new line.
static json_object *exchange(const Row *row, Column question, Column answer, Error *error) {
    json_object *messages = json_object_new_array();
    add_history(messages, row, error);
    Buffer text = {0};
    row_append_text(row, question, &text, error);
    if (row->values[COLUMN_INPUT] != NULL && text.size > 0) {
        buffer_append_byte(&text, '\n');
    }
    row_append_text(row, COLUMN_INPUT, &text, error);
    if (text.size == 0 && (row->values[answer] != NULL || row->values[COLUMN_CHOSEN] != NULL)) {
        error_record(error, ERROR_INPUT, "\"%s\" is empty", row->keys[question]);
    }
    add_message(messages, "user", &text);
    add_column(messages, "assistant", row, answer, error);
    return messages;
}

// The column's messages, or else its text as one message.
static json_object *as_messages(const Row *row, Column column, const char *role, Error *error) {
    json_object *value = row->values[column];
    if (value == NULL || holds_messages(value)) {
        return json_object_get(value);
    }
    json_object *messages = json_object_new_array();
    add_column(messages, role, row, column, error);
    return messages;
}

json_object *row_answer_messages(const Row *row, Column column, Error *error) {
    json_object *messages = wrap_message(row->values[column]);
    Row listed = *row;
    listed.values[column] =
        messages != NULL ? messages : as_messages(row, column, "assistant", error);
    json_object *list = row_list(&listed, column, error);
    json_object_put(listed.values[column]);
    return list;
}

bool row_to_chat(const Row *row, ChatRow *chat, Error *error) {
    *chat = (ChatRow){.tools = row->values[COLUMN_TOOLS], .system = row->values[COLUMN_SYSTEM]};
    if (row->kind == ROW_ALPACA) {
        chat->messages = exchange(row, COLUMN_INSTRUCTION, COLUMN_OUTPUT, error);
    } else if (row->kind == ROW_QUESTION_ANSWER) {
        chat->messages = exchange(row, COLUMN_QUESTION, COLUMN_ANSWER, error);
    } else if (row->kind == ROW_PROMPT_COMPLETION) {
        chat->name = row->keys[COLUMN_PROMPT];
        chat->messages = as_messages(row, COLUMN_PROMPT, "user", error);
        chat->completion_name = row->keys[COLUMN_COMPLETION];
        chat->completion = as_messages(row, COLUMN_COMPLETION, "assistant", error);
    } else {
        Column column = row->kind == ROW_MESSAGES ? COLUMN_MESSAGES : COLUMN_CONVERSATIONS;
        chat->name = row->keys[column];
        chat->prompt_messages = row->prompt_messages;
        chat->messages = json_object_get(row->values[column]);
    }
    return !error_failed(error);
}

void chat_row_free(ChatRow *chat) {
    json_object_put(chat->messages);
    json_object_put(chat->completion);
    *chat = (ChatRow){0};
}
