// One key's value, from text to its field and back.
#include "train/recipe_keys.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/decimal.h"
#include "base/file.h"
#include "base/utf8.h"
#include "formats/yaml_file.h"

_Static_assert(sizeof(RecipeTask) == sizeof(int), "choices are stored through int pointers");

static bool takes_auto(const RecipeKey *key) {
    bool is_count = key->kind == KEY_INTEGER || key->kind == KEY_SIZE;
    return is_count && key->fallback != NULL && strcmp(key->fallback, "auto") == 0;
}

bool recipe_key_is_list(const RecipeKey *key) {
    return key->kind == KEY_PATHS || key->kind == KEY_NAMES || key->kind == KEY_TEXTS;
}

static void describe_range(const RecipeKey *key, Buffer *text) {
    buffer_append_string(text, key->kind == KEY_INTEGER ? "an integer" : "a number");
    buffer_format(text, " %s %.0f", key->excludes_minimum ? "above" : "from", key->minimum);
    if (isfinite(key->maximum)) {
        buffer_format(text, " %s %.0f", key->excludes_maximum ? "and below" : "up to",
                      key->maximum);
    }
}

static void describe_choices(const RecipeKey *key, Buffer *text) {
    const char *last_space = strrchr(key->choices, ' ');
    for (const char *cursor = key->choices; *cursor != '\0'; cursor++) {
        if (*cursor == ' ') {
            buffer_append_string(text, cursor == last_space ? " or" : ",");
        }
        buffer_append_byte(text, *cursor);
    }
}

void recipe_key_describe(const RecipeKey *key, Buffer *text) {
    static const char *const PLAIN[] = {
        [KEY_BOOLEAN] = "true or false",
        [KEY_TEXT] = "text",
        [KEY_NAME] = "a name",
        [KEY_COLUMNS] = "a mapping",
        [KEY_PATH] = "a path",
        [KEY_PATHS] = "a list of paths",
        [KEY_NAMES] = "a list of names",
        [KEY_TEXTS] = "a list of texts, none of them empty",
        [KEY_REWARDS] = "a list of rewards",
        [KEY_SIZE] = "a size with its unit, such as 29.5GiB or 80GB",
    };
    if (key->kind == KEY_CHOICE) {
        describe_choices(key, text);
    } else if (key->kind == KEY_INTEGER || key->kind == KEY_NUMBER) {
        buffer_append_string(text, key->takes_booleans ? "true, false, " : "");
        describe_range(key, text);
    } else {
        buffer_append_string(text, PLAIN[key->kind]);
    }
    buffer_append_string(text, takes_auto(key) ? ", or auto" : "");
}

static bool is_in_range(const RecipeKey *key, double number) {
    return (key->excludes_minimum ? number > key->minimum : number >= key->minimum) &&
           (key->excludes_maximum ? number < key->maximum : number <= key->maximum);
}

static bool parse_number(const char *text, double *number) {
    char *rest = NULL;
    errno = 0;
    *number = decimal_read(text, &rest);
    // strtod would also take spaces, hexadecimal, `inf` and `nan`.
    bool is_decimal = strspn(text, "0123456789+-.eE") == strlen(text);
    return is_decimal && errno == 0 && rest != text && *rest == '\0';
}

// Also takes whole numbers written as `1e4` or `4.0`.
static bool parse_integer(const char *text, int64_t *integer) {
    double number = 0;
    // YAML 1.1 reads 010 as eight, and YAML 1.2 as ten.
    bool is_ambiguous = text[0] == '0' && isdigit((unsigned char)text[1]);
    if (is_ambiguous || !parse_number(text, &number)) {
        return false;
    }
    char *rest = NULL;
    *integer = strtoll(text, &rest, 10);
    if (*rest == '\0') {
        return errno == 0;
    }
    bool is_whole = fabs(number) <= 0x1p53 && number == floor(number);
    *integer = is_whole ? (int64_t)number : 0;
    return is_whole;
}

static bool parse_boolean(const char *text, bool *flag) {
    static const char *const WORDS[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    for (int index = 0; WORDS[index] != NULL; index++) {
        if (strcasecmp(text, WORDS[index]) == 0) {
            *flag = index % 2 == 1;
            return true;
        }
    }
    return false;
}

// No shell expands the tilde in a recipe file, or after a comma.
static bool parse_path(Arena *arena, const char *text, const char **path) {
    *path = path_expand_home(arena, text);
    return text[0] != '\0' && utf8_is_valid(text, (int64_t)strlen(text));
}

static bool parse_scalar(const RecipeKey *key, Arena *arena, const char *text, void *field) {
    if (takes_auto(key) && strcmp(text, "auto") == 0) {
        *(int64_t *)field = RECIPE_AUTO;
        return true;
    }
    bool is_on = false;
    if (key->takes_booleans && !isdigit((unsigned char)text[0]) && parse_boolean(text, &is_on)) {
        *(int64_t *)field = is_on ? RECIPE_ALL : 1;
        return true;
    }
    switch (key->kind) {
    case KEY_CHOICE:
        *(int *)field = recipe_word_index(key->choices, text);
        return *(int *)field >= 0;
    case KEY_BOOLEAN:
        return parse_boolean(text, field);
    case KEY_INTEGER:
        return parse_integer(text, field) && is_in_range(key, (double)*(int64_t *)field);
    case KEY_NUMBER:
        return parse_number(text, field) && is_in_range(key, *(double *)field);
    case KEY_SIZE:
        return recipe_size_parse(text, field);
    case KEY_TEXT:
        *(const char **)field = arena_string(arena, text);
        return utf8_is_valid(text, (int64_t)strlen(text));
    case KEY_NAME:
    case KEY_NAMES:
    case KEY_TEXTS:
        *(const char **)field = arena_string(arena, text);
        return text[0] != '\0' && utf8_is_valid(text, (int64_t)strlen(text));
    default:
        return parse_path(arena, text, field);
    }
}

static bool refuse(const RecipeKey *key, json_object *found, Error *error) {
    bool is_string = json_object_is_type(found, json_type_string);
    const char *text = is_string ? json_object_get_string(found) : "";
    Buffer expected = {0};
    recipe_key_describe(key, &expected);
    if (!utf8_is_valid(text, (int64_t)strlen(text))) {
        error_record(error, ERROR_INPUT, "%s: the value is not UTF-8", key->name);
    } else {
        json_mismatch(NULL, expected.bytes, found, error);
        error_add_context(error, "%s", key->name);
    }
    buffer_free(&expected);
    return false;
}

bool recipe_scalar_set(const RecipeKey *key, Arena *arena, json_object *value, void *field,
                       Error *error) {
    return (json_object_is_type(value, json_type_string) &&
            parse_scalar(key, arena, json_object_get_string(value), field)) ||
           refuse(key, value, error);
}

static void unset(const RecipeKey *key, void *field) {
    if (key->kind == KEY_INTEGER) {
        *(int64_t *)field = RECIPE_UNSET;
    } else if (key->kind == KEY_NUMBER) {
        *(double *)field = RECIPE_UNSET;
    } else if (recipe_key_is_list(key)) {
        *(RecipeList *)field = (RecipeList){0};
    } else if (key->kind == KEY_COLUMNS) {
        *(ColumnNames *)field = (ColumnNames){0};
    } else if (key->kind == KEY_REWARDS) {
        *(RecipeRewards *)field = (RecipeRewards){0};
    } else {
        *(const char **)field = NULL;
    }
}

bool recipe_key_set(const RecipeKey *key, Recipe *recipe, json_object *value, Error *error) {
    void *field = (char *)recipe + key->offset;
    if (value == NULL && key->fallback == NULL) {
        unset(key, field);
        return true;
    }
    if (key->kind == KEY_COLUMNS) {
        return recipe_columns_set(&recipe->arena, value, field, error) ||
               error_prefix(error, "%s", key->name);
    }
    if (key->kind == KEY_REWARDS) {
        return recipe_rewards_set(&recipe->arena, value, field, error) ||
               error_prefix(error, "%s", key->name);
    }
    return recipe_key_is_list(key) ? recipe_list_set(key, &recipe->arena, value, field, error)
                                   : recipe_scalar_set(key, &recipe->arena, value, field, error);
}

void recipe_append_word(const char *words, int place, Buffer *text) {
    for (int index = 0; index < place; index++) {
        words += strcspn(words, " ") + 1;
    }
    buffer_append(text, words, (int64_t)strcspn(words, " "));
}

static void format_integer(const RecipeKey *key, int64_t integer, Buffer *text) {
    if (integer == RECIPE_UNSET) {
        buffer_append_string(text, "null");
    } else if (integer == RECIPE_AUTO && takes_auto(key)) {
        buffer_append_string(text, "auto");
    } else if (key->takes_booleans && (integer == RECIPE_ALL || integer == 1)) {
        buffer_append_string(text, integer == 1 ? "false" : "true");
    } else if (key->kind == KEY_SIZE) {
        recipe_size_format(integer, text);
    } else {
        buffer_format(text, "%" PRId64, integer);
    }
}

static void format_number(double number, Buffer *text) {
    if (number == RECIPE_UNSET) {
        buffer_append_string(text, "null");
    } else {
        yaml_append_number(text, number);
    }
}

static void format_text(const char *value, Buffer *text) {
    if (value == NULL) {
        buffer_append_string(text, "null");
    } else {
        yaml_append_string(text, value);
    }
}

void recipe_key_format(const RecipeKey *key, const Recipe *recipe, Buffer *text) {
    const void *field = (const char *)recipe + key->offset;
    switch (key->kind) {
    case KEY_CHOICE:
        recipe_append_word(key->choices, *(const int *)field, text);
        break;
    case KEY_BOOLEAN:
        buffer_append_string(text, *(const bool *)field ? "true" : "false");
        break;
    case KEY_INTEGER:
    case KEY_SIZE:
        format_integer(key, *(const int64_t *)field, text);
        break;
    case KEY_NUMBER:
        format_number(*(const double *)field, text);
        break;
    case KEY_NAMES:
    case KEY_TEXTS:
    case KEY_PATHS:
        recipe_list_format(*(const RecipeList *)field, text);
        break;
    case KEY_COLUMNS:
        recipe_columns_format(field, text);
        break;
    case KEY_REWARDS:
        recipe_rewards_format(*(const RecipeRewards *)field, text);
        break;
    default:
        format_text(*(const char *const *)field, text);
    }
}

const char *recipe_key_text(const RecipeKey *key, const Recipe *recipe, Arena *arena) {
    Buffer buffer = {0};
    recipe_key_format(key, recipe, &buffer);
    const char *text = arena_string(arena, buffer_string(&buffer));
    buffer_free(&buffer);
    return text;
}
