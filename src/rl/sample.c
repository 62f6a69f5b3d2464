#include "rl/sample.h"

#include <math.h>
#include <strings.h>

#include "base/base64.h"
#include "base/integer.h"
#include "data/captions.h"

static const char *const PROMPT_NAMES[] = {"prompt", "question", "problem", "messages", NULL};
static const char *const ANSWER_NAMES[] = {"answer", "ground_truth", "solution", NULL};
static const char *const COMPLETION_NAMES[] = {"completion", NULL};
static const char *const IMAGE_NAMES[] = {"image", NULL};

// Whether the row has such a column, even an empty one. An exact spelling wins.
static bool find_cell(json_object *row, const char *name, json_object **cell) {
    if (json_object_object_get_ex(row, name, cell)) {
        return true;
    }
    json_object_object_foreach(row, key, value) {
        if (strcasecmp(key, name) == 0) {
            *cell = value;
            return true;
        }
    }
    return false;
}

json_object *row_cell(json_object *row, const char *name) {
    json_object *cell = NULL;
    find_cell(row, name, &cell);
    return cell;
}

// The column that the user named, or else the first of the usual ones that holds something.
static bool find_column(json_object *row, const char *given, const char *const *usual,
                        json_object **cell) {
    *cell = NULL;
    if (given != NULL) {
        return find_cell(row, given, cell);
    }
    bool exists = false;
    for (; *usual != NULL && *cell == NULL; usual++) {
        exists |= find_cell(row, *usual, cell);
    }
    return exists;
}

RewardSample sample_from_row(json_object *row, const ColumnNames *columns) {
    RewardSample sample = {row, .text = excerpt_of("")};
    const char *prompt = columns->names[COLUMN_PROMPT];
    const char *answer = columns->names[COLUMN_ANSWER];
    find_column(row, prompt != NULL ? prompt : columns->names[COLUMN_QUESTION], PROMPT_NAMES,
                &sample.prompt);
    sample.has_answer_column =
        (answer == NULL && json_object_object_get_ex(json_member(row, "reward_model"),
                                                     "ground_truth", &sample.answer)) ||
        find_column(row, answer, ANSWER_NAMES, &sample.answer);
    return sample;
}

RewardSample sample_from_caption(json_object *row, const ColumnNames *columns) {
    RewardSample sample = sample_from_row(row, columns);
    Row cells;
    Column column;
    if (caption_choose(row, &(RowOptions){.columns = *columns}, &cells, &column, &(Error){0})) {
        sample.prompt = cells.values[column];
    }
    sample.is_image = true;
    return sample;
}

bool row_has_only_an_image(json_object *row, const ColumnNames *columns) {
    json_object *cell = NULL;
    return find_column(row, columns->names[COLUMN_IMAGE], IMAGE_NAMES, &cell) &&
           !find_column(row, columns->names[COLUMN_COMPLETION], COMPLETION_NAMES, &cell);
}

Excerpt cell_text(json_object *cell) {
    switch (json_object_get_type(cell)) {
    case json_type_string:
        return (Excerpt){json_object_get_string(cell), json_object_get_string_len(cell)};
    case json_type_double: // pandas writes a missing value as NaN
        return excerpt_of(isnan(json_object_get_double(cell)) ? "" : json_object_get_string(cell));
    case json_type_boolean:
    case json_type_int:
        return excerpt_of(json_object_get_string(cell));
    default:
        return excerpt_of("");
    }
}

// Content is text, or a list of parts that have text.
static Excerpt content_text(Arena *arena, json_object *content) {
    if (!json_object_is_type(content, json_type_array)) {
        return cell_text(content);
    }
    Buffer joined = {0};
    for (int64_t index = 0; index < json_count(content); index++) {
        Excerpt part = cell_text(json_member(json_item(content, index), "text"));
        buffer_append(&joined, part.bytes, part.size);
    }
    return excerpt_keep(arena, &joined);
}

static bool read_messages(Arena *arena, RewardSample *sample, json_object *messages, Error *error) {
    for (int64_t index = json_count(messages) - 1; index >= 0; index--) {
        json_object *message = json_item(messages, index);
        json_object *role = json_member(message, "role");
        json_object *content = json_member(message, "content");
        if (role != NULL ? strcasecmp(json_object_get_string(role), "assistant") == 0
                         : content != NULL) {
            sample->messages = messages;
            sample->text = content_text(arena, content);
            return true;
        }
    }
    return error_set(error, ERROR_INPUT, "the completion is a list with no assistant's message");
}

bool sample_read_completion(Arena *arena, RewardSample *sample, const ColumnNames *columns,
                            Error *error) {
    const char *name = columns->names[COLUMN_COMPLETION];
    json_object *cell = NULL;
    if (!find_column(sample->row, name, COMPLETION_NAMES, &cell)) {
        return error_set(error, ERROR_INPUT,
                         "there is no column \"%s\"; name the one to score, as in "
                         "columns=\"{completion: response}\"",
                         name != NULL ? name : COMPLETION_NAMES[0]);
    }
    if (json_object_is_type(cell, json_type_object)) {
        return json_mismatch("completion", "text or a list of messages", cell, error);
    }
    sample->text = cell_text(cell);
    return !json_object_is_type(cell, json_type_array) || read_messages(arena, sample, cell, error);
}

static void append_value(const char *before, json_object *value, Buffer *json) {
    buffer_append_string(json, before);
    buffer_append_string(json, json_object_to_json_string_ext(value, JSON_C_TO_STRING_PLAIN));
}

static void append_completion(const RewardSample *sample, Buffer *json) {
    if (sample->messages != NULL) {
        append_value("", sample->messages, json);
        return;
    }
    bool is_chat = json_object_is_type(sample->prompt, json_type_array);
    buffer_append_string(json, is_chat ? "[{\"role\":\"assistant\",\"content\":" : "");
    json_append_string(json, sample->text.bytes, sample->text.size);
    buffer_append_string(json, is_chat ? "}]" : "");
}

static void append_token_ids(const RewardSample *sample, Buffer *json) {
    if (sample->token_ids == NULL) {
        append_value("", json_member(sample->row, "completion_ids"), json);
        return;
    }
    buffer_append_byte(json, '[');
    for (int64_t index = 0; index < sample->token_count; index++) {
        buffer_format(json, "%s%d", index > 0 ? "," : "", sample->token_ids[index]);
    }
    buffer_append_byte(json, ']');
}

static void append_image(const Image *image, Buffer *json) {
    Buffer png = {0};
    image_append_png(image, &png);
    buffer_append_string(json, ",\"image\":\"");
    base64_append(json, png.bytes, png.size);
    buffer_append_byte(json, '"');
    buffer_free(&png);
}

void sample_append_json(const RewardSample *sample, Buffer *json) {
    append_value("{\"prompt\":", sample->prompt, json);
    buffer_append_string(json, ",\"completion\":");
    append_completion(sample, json);
    buffer_append_string(json, ",\"text\":");
    json_append_string(json, sample->text.bytes, sample->text.size);
    buffer_append_string(json, ",\"completion_ids\":");
    append_token_ids(sample, json);
    append_value(",\"answer\":", sample->answer, json);
    append_value(",\"row\":", sample->row, json);
    if (sample->image != NULL) {
        append_image(sample->image, json);
    }
    buffer_append_byte(json, '}');
}
