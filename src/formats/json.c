#include "formats/json.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/decimal.h"
#include "base/file.h"
#include "base/integer.h"
#include "base/utf8.h"

enum {
    MAX_QUOTED_BYTES = 60
};

static void describe(const json_object *value, Buffer *text) {
    // json-c caches a value's text inside it, so its getter is not const.
    json_object *scalar = (json_object *)value;
    if (value == NULL) {
        buffer_append_string(text, "null");
    } else if (json_object_is_type(value, json_type_array)) {
        buffer_append_string(text, "an array");
    } else if (json_object_is_type(value, json_type_object)) {
        buffer_append_string(text, "an object");
    } else if (json_object_is_type(value, json_type_string)) {
        int64_t size = json_object_get_string_len(value);
        json_append_string(text, json_object_get_string(scalar), min64(size, MAX_QUOTED_BYTES));
        buffer_append_string(text, size > MAX_QUOTED_BYTES ? "..." : "");
    } else {
        buffer_append_string(text, json_object_get_string(scalar));
    }
}

bool json_mismatch(const char *key, const char *expected, const json_object *found, Error *error) {
    Buffer text = {0};
    if (key != NULL) {
        buffer_format(&text, "\"%s\": ", key);
    }
    buffer_format(&text, "expected %s, found ", expected);
    describe(found, &text);
    error_record(error, ERROR_INPUT, "%s", text.bytes);
    buffer_free(&text);
    return false;
}

json_object *json_member(const json_object *object, const char *key) {
    json_object *value = NULL;
    json_object_object_get_ex(object, key, &value);
    return value;
}

static void require(const json_object *object, const char *key, const char *expected,
                    Error *error) {
    if (json_member(object, key) == NULL) {
        error_record(error, ERROR_INPUT, "\"%s\" is missing: expected %s", key, expected);
    }
}

static json_object *member_of_type(const json_object *object, const char *key, json_type type,
                                   const char *expected, Error *error) {
    json_object *value = json_member(object, key);
    if (value != NULL && !json_object_is_type(value, type)) {
        json_mismatch(key, expected, value, error);
        return NULL;
    }
    return value;
}

int64_t json_integer_or(const json_object *object, const char *key, int64_t minimum,
                        int64_t maximum, int64_t fallback, Error *error) {
    json_object *value = json_member(object, key);
    if (value == NULL) {
        return fallback;
    }
    if (json_object_is_type(value, json_type_int)) {
        int64_t integer = json_object_get_int64(value);
        if (integer >= minimum && integer <= maximum) {
            return integer;
        }
    }
    char expected[96];
    decimal_print(expected, sizeof expected, "an integer from %" PRId64 " to %" PRId64, minimum,
                  maximum);
    json_mismatch(key, expected, value, error);
    return fallback;
}

double json_number_or(const json_object *object, const char *key, double fallback, Error *error) {
    json_object *value = json_member(object, key);
    if (json_object_is_type(value, json_type_int) ||
        (json_object_is_type(value, json_type_double) && isfinite(json_object_get_double(value)))) {
        return json_object_get_double(value);
    }
    if (value != NULL) {
        json_mismatch(key, "a finite number", value, error);
    }
    return fallback;
}

bool json_boolean_or(const json_object *object, const char *key, bool fallback, Error *error) {
    json_object *value = member_of_type(object, key, json_type_boolean, "true or false", error);
    return value != NULL ? json_object_get_boolean(value) : fallback;
}

const char *json_string_or(const json_object *object, const char *key, const char *fallback,
                           Error *error) {
    json_object *value = member_of_type(object, key, json_type_string, "a string", error);
    if (value == NULL) {
        return fallback;
    }
    const char *text = json_object_get_string(value);
    if (strlen(text) != (size_t)json_object_get_string_len(value)) {
        json_mismatch(key, "a string without \\u0000", value, error);
        return fallback;
    }
    return text;
}

json_object *json_array_or_null(const json_object *object, const char *key, Error *error) {
    return member_of_type(object, key, json_type_array, "an array", error);
}

json_object *json_mapping_or_null(const json_object *object, const char *key, Error *error) {
    return member_of_type(object, key, json_type_object, "an object", error);
}

int64_t json_integer(const json_object *object, const char *key, int64_t minimum, int64_t maximum,
                     Error *error) {
    require(object, key, "an integer", error);
    return json_integer_or(object, key, minimum, maximum, minimum, error);
}

double json_number(const json_object *object, const char *key, Error *error) {
    require(object, key, "a number", error);
    return json_number_or(object, key, 0, error);
}

bool json_boolean(const json_object *object, const char *key, Error *error) {
    require(object, key, "true or false", error);
    return json_boolean_or(object, key, false, error);
}

const char *json_string(const json_object *object, const char *key, Error *error) {
    require(object, key, "a string", error);
    return json_string_or(object, key, "", error);
}

json_object *json_array(const json_object *object, const char *key, Error *error) {
    require(object, key, "an array", error);
    return json_array_or_null(object, key, error);
}

json_object *json_mapping(const json_object *object, const char *key, Error *error) {
    require(object, key, "an object", error);
    return json_mapping_or_null(object, key, error);
}

int64_t json_count(const json_object *array) {
    bool is_array = json_object_is_type(array, json_type_array);
    return is_array ? (int64_t)json_object_array_length(array) : 0;
}

json_object *json_item(const json_object *array, int64_t index) {
    bool exists = index >= 0 && index < json_count(array);
    return exists ? json_object_array_get_idx(array, (size_t)index) : NULL;
}

json_object *json_new_number(double number) {
    Buffer text = {0};
    json_append_number(&text, number);
    json_object *value = json_object_new_double_s(number, text.bytes);
    buffer_free(&text);
    return value;
}

json_object *json_copy_members(json_object *object) {
    json_object *copy = json_object_new_object();
    if (object != NULL) {
        json_object_object_foreach(object, key, value) {
            json_object_object_add(copy, key, json_object_get(value));
        }
    }
    return copy;
}

json_object *json_copy_items(json_object *array, int64_t first) {
    json_object *copy = json_object_new_array();
    for (int64_t index = first; index < json_count(array); index++) {
        json_object_array_add(copy, json_object_get(json_item(array, index)));
    }
    return copy;
}

const char *json_compact(json_object *value) {
    return json_object_to_json_string_ext(value,
                                          JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
}

bool json_write_file(const char *path, json_object *value, Error *error) {
    int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    Buffer text = {0};
    buffer_append_string(&text, json_object_to_json_string_ext(value, style));
    buffer_append_byte(&text, '\n');
    bool ok = file_write(path, text.bytes, text.size, error);
    buffer_free(&text);
    return ok;
}

void json_append_string(Buffer *buffer, const char *text, int64_t size) {
    static const char ESCAPED[] = "\"\\\b\f\n\r\t";
    static const char LETTERS[] = "\"\\bfnrt";
    buffer_append_byte(buffer, '"');
    for (int64_t offset = 0; offset < size;) {
        int32_t code = 0;
        int64_t width = utf8proc_iterate((const uint8_t *)text + offset, size - offset, &code);
        const char *escaped = memchr(ESCAPED, text[offset], sizeof ESCAPED - 1);
        if (width < 0) {
            buffer_append_string(buffer, UTF8_REPLACEMENT);
        } else if (escaped != NULL) {
            buffer_format(buffer, "\\%c", LETTERS[escaped - ESCAPED]);
        } else if (code < ' ') {
            buffer_format(buffer, "\\u%04x", (unsigned)code);
        } else {
            buffer_append(buffer, text + offset, width);
        }
        offset += max64(width, 1);
    }
    buffer_append_byte(buffer, '"');
}

void json_append_text(Buffer *buffer, const char *text) {
    json_append_string(buffer, text, (int64_t)strlen(text));
}

void json_append_number(Buffer *buffer, double number) {
    if (!isfinite(number)) {
        buffer_append_string(buffer, "null");
        return;
    }
    char scientific[40];
    int decimals = -1;
    do {
        decimals++;
        decimal_print(scientific, sizeof scientific, "%.*e", decimals, number);
    } while (decimals < DBL_DECIMAL_DIG - 1 && decimal_read(scientific, NULL) != number);
    int64_t exponent = strtol(strchr(scientific, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16) {
        buffer_append_string(buffer, scientific);
    } else {
        buffer_format(buffer, "%.*f", (int)max64(decimals - exponent, 1), number);
    }
}
