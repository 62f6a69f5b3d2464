#include "formats/pipeline_format.h"
#include "train/run_record.h"

// A key that is newer than the record takes its default, which is what that run had.
static bool parse_settings(const json_object *record, Recipe *recipe, Error *error) {
    json_object *settings = json_member(record, "settings");
    Arena arena = {0};
    const char **words = ARENA_ARRAY(&arena, const char *, json_object_object_length(settings));
    int count = 0;
    json_object_iter pair;
    json_object_object_foreachC(settings, pair) {
        const char *value = json_string(settings, pair.key, error);
        words[count++] = arena_format(&arena, "%s=%s", pair.key, value);
    }
    recipe_parse(recipe, count, words, error);
    arena_free(&arena);
    return !error_failed(error) || error_prefix(error, "the run's recorded settings");
}

static void compare_settings(const json_object *before, const json_object *now, Buffer *text,
                             Error *error) {
    Recipe was = {0};
    Recipe is = {0};
    if (parse_settings(before, &was, error) && parse_settings(now, &is, error)) {
        recipe_differences(&was, &is, text);
    }
    recipe_free(&was);
    recipe_free(&is);
}

static Buffer *next_difference(Buffer *text) {
    buffer_append_string(text, text->size > 0 ? "; " : "");
    return text;
}

static bool member_differs(const json_object *was, const json_object *is, const char *key) {
    return !json_object_equal(json_member(was, key), json_member(is, key));
}

static const char *value_text(json_object *value) {
    return value != NULL ? json_compact(value) : "not set";
}

static void compare_value(const char *label, json_object *was, json_object *is, Buffer *text) {
    if (!json_object_equal(was, is)) {
        buffer_format(next_difference(text), "%s: was %s, now %s", label, value_text(was),
                      value_text(is));
    }
}

// Names the innermost keys that differ, as in "rope_parameters.rope_theta".
static void compare_members(const char *prefix, json_object *was, json_object *is, Buffer *text) {
    Arena arena = {0};
    json_object_iter pair;
    json_object_object_foreachC(was, pair) {
        const char *label = arena_format(&arena, "%s%s", prefix, pair.key);
        json_object *value = json_member(is, pair.key);
        if (json_object_is_type(pair.val, json_type_object) &&
            json_object_is_type(value, json_type_object)) {
            compare_members(arena_format(&arena, "%s.", label), pair.val, value, text);
        } else {
            compare_value(label, pair.val, value, text);
        }
    }
    json_object_object_foreachC(is, pair) {
        if (!json_object_object_get_ex(was, pair.key, NULL)) {
            compare_value(arena_format(&arena, "%s%s", prefix, pair.key), NULL, pair.val, text);
        }
    }
    arena_free(&arena);
}

// Without a digest on one side the weights were random, which the settings have said.
static void compare_weights(const json_object *was, const json_object *is, Buffer *text) {
    if (json_member(was, "digest") != NULL && json_member(is, "digest") != NULL &&
        member_differs(was, is, "digest")) {
        buffer_append_string(next_difference(text),
                             "the model's weights are not those that the run began with");
    }
    if (member_differs(was, is, "adapter")) {
        buffer_append_string(next_difference(text),
                             "the model's adapter is not the one that the run began with");
    }
}

// Older records have no sources.
static void compare_source(const json_object *before, const json_object *now, const char *key,
                           const char *label, Buffer *text) {
    json_object *was = json_member(before, "sources");
    if (json_member(was, key) != NULL && member_differs(was, json_member(now, "sources"), key)) {
        buffer_format(next_difference(text), "%s has changed", label);
    }
}

static void compare_dataset(const json_object *before, const json_object *now, Buffer *text) {
    static const struct {
        const char *key;
        const char *label;
    } COUNTS[] = {
        {"examples", "the dataset's examples"},
        {"tokens", "the dataset's tokens"},
        {"trained_tokens", "the dataset's trained tokens"},
    };
    if (!member_differs(before, now, "dataset")) {
        return;
    }
    json_object *was = json_member(before, "dataset");
    json_object *is = json_member(now, "dataset");
    int64_t size_before = text->size;
    for (int64_t index = 0; index < COUNT_OF(COUNTS); index++) {
        const char *key = COUNTS[index].key;
        compare_value(COUNTS[index].label, json_member(was, key), json_member(is, key), text);
    }
    if (text->size == size_before) {
        buffer_append_string(next_difference(text),
                             "the dataset has as many examples and tokens as before, but other "
                             "ones, or in another order or mix");
    }
    compare_source(before, now, "chat_template", "the chat template", text);
    compare_source(before, now, "tokenizer", "tokenizer.json", text);
}

static void compare_config(const json_object *before, const json_object *now, Buffer *text) {
    compare_members("config.json's ", json_member(before, "config"), json_member(now, "config"),
                    text);
}

static void compare_pipeline(const json_object *was, const json_object *is, Buffer *text) {
    for (int index = PIPELINE_FIRST_FROZEN; index < PIPELINE_PART_COUNT; index++) {
        const char *part = PIPELINE_PARTS[index].name;
        if (member_differs(was, is, part)) {
            buffer_format(next_difference(text), "the pipeline's %s has changed", part);
        }
    }
}

// Other rows would have other pictures too, which is not worth saying.
static void compare_pictures(const json_object *before, const json_object *now, Buffer *text) {
    if (member_differs(before, now, "pictures") && !member_differs(before, now, "dataset")) {
        buffer_append_string(next_difference(text), "the dataset's pictures have changed");
    }
}

static void compare_kernels(const json_object *before, const json_object *now, Buffer *text) {
    if (!member_differs(before, now, "kernels")) {
        return;
    }
    const char *change = json_member(before, "kernels") == NULL ? "the run began without any"
                         : json_member(now, "kernels") == NULL
                             ? "the run began with a file of them"
                             : "the file, or one that it imports, has changed";
    buffer_format(next_difference(text), "kernels: %s", change);
}

// Frees the text.
static bool refuse_differences(Buffer *text, Error *error) {
    if (text->size > 0) {
        error_record(error, ERROR_INPUT, "%s", text->bytes);
    }
    buffer_free(text);
    return !error_failed(error);
}

bool run_record_match(const json_object *before, const json_object *now, Error *error) {
    Buffer text = {0};
    compare_settings(before, now, &text, error);
    compare_weights(json_member(before, "weights"), json_member(now, "weights"), &text);
    compare_pipeline(json_member(before, "pipeline"), json_member(now, "pipeline"), &text);
    compare_dataset(before, now, &text);
    compare_pictures(before, now, &text);
    compare_kernels(before, now, &text);
    compare_config(before, now, &text);
    return refuse_differences(&text, error);
}

bool run_record_match_model(const json_object *before, const Job *job, bool with_weights,
                            Error *error) {
    Buffer text = {0};
    json_object *now = run_record_describe_model(job, with_weights, error);
    if (!error_failed(error)) {
        if (with_weights) {
            compare_weights(json_member(before, "weights"), json_member(now, "weights"), &text);
        }
        compare_source(before, now, "tokenizer", "tokenizer.json", &text);
        if (job->chat != NULL) {
            compare_source(before, now, "chat_template", "the chat template", &text);
        }
        compare_config(before, now, &text);
    }
    json_object_put(now);
    return refuse_differences(&text, error);
}
