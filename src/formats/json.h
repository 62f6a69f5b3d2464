// JSON, read as Python's `json` module reads it, into json-c's values. JSON's null is a NULL
// `json_object *`. A parsed value belongs to the caller, who releases it with json_object_put();
// its members and their strings live as long as it does.
#pragma once

#include <json-c/json.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

// Parses one value that fills `text`, which needs no closing zero and starts on line `first_line`
// of its file. An error reads "line 3, column 7: cause".
//
// As in Python, NaN and Infinity are numbers, and a repeated key keeps its first place and its last
// value. An integer beyond 64 bits becomes a double whose json_object_get_string() has the exact
// digits. Bad UTF-8, lone surrogates and a zero byte in a key are refused. Strings may hold zero
// bytes: see json_object_get_string_len(). docs/limits.md has the limits on depth and size.
bool json_parse(const char *text, int64_t size, int64_t first_line, json_object **value,
                Error *error);

// Reads a file that holds one object, after a byte order mark if any. Errors name the path.
json_object *json_read_file(const char *path, Error *error);

// The same, with `allowance` times the limits on size and counts.
json_object *json_read_large_file(const char *path, int allowance, Error *error);

// Readers of an object's members. A member that is null counts as absent, and a NULL object has no
// members. They may be chained on one Error and checked once: on failure they return the fallback,
// or else `minimum`, 0, false, "" or NULL. Errors name the key; the caller adds the file.
json_object *json_member(const json_object *object, const char *key);

int64_t json_integer(const json_object *object, const char *key, int64_t minimum, int64_t maximum,
                     Error *error);
double json_number(const json_object *object, const char *key, Error *error); // finite
bool json_boolean(const json_object *object, const char *key, Error *error);
const char *json_string(const json_object *object, const char *key, Error *error); // no zero bytes
json_object *json_array(const json_object *object, const char *key, Error *error);
json_object *json_mapping(const json_object *object, const char *key, Error *error);

// The same for members that may be absent.
int64_t json_integer_or(const json_object *object, const char *key, int64_t minimum,
                        int64_t maximum, int64_t fallback, Error *error);
double json_number_or(const json_object *object, const char *key, double fallback, Error *error);
bool json_boolean_or(const json_object *object, const char *key, bool fallback, Error *error);
const char *json_string_or(const json_object *object, const char *key, const char *fallback,
                           Error *error);
json_object *json_array_or_null(const json_object *object, const char *key, Error *error);
json_object *json_mapping_or_null(const json_object *object, const char *key, Error *error);

// An array's length, or 0 for anything else, such as the NULL of a reader that failed.
int64_t json_count(const json_object *array);

// An array's item, or NULL if there is no such item.
json_object *json_item(const json_object *array, int64_t index);

// Records `"key": expected <expected>, found <a description of found>`, and returns false. Without
// a key, the message starts at "expected".
bool json_mismatch(const char *key, const char *expected, const json_object *found, Error *error);

// A double that is written in its shortest form; json-c's own are written with 17 digits.
json_object *json_new_number(double number);

// A new object that shares the members of `object`, which may be NULL.
json_object *json_copy_members(json_object *object);

// A new array that shares the items of `array`, from `first` on.
json_object *json_copy_items(json_object *array, int64_t first);

// The value on one line, with no spaces. The text belongs to the value.
const char *json_compact(json_object *value);

// Writes the value, indented, and atomically.
bool json_write_file(const char *path, json_object *value, Error *error);

// Appends a quoted string. Bytes that are not UTF-8 become U+FFFD.
void json_append_string(Buffer *buffer, const char *text, int64_t size);
void json_append_text(Buffer *buffer, const char *text); // up to its closing zero

// Appends the fewest digits that read back as `number`, laid out as Python does (1.0, 2e-05).
// NaN and the infinities become null.
void json_append_number(Buffer *buffer, double number);
