#include "triton/syntax/place.h"

#include <string.h>
#include <utf8proc.h>

#include "base/buffer.h"
#include "base/unicode_control.h"
#include "base/utf8.h"

enum {
    SHOWN_CHARACTERS = 100, // of a long line, on each side of the caret
    MAX_CAUSE_BYTES = 700,
};

int32_t place_column(SourcePlace place) {
    const char *text = place.file->text;
    int32_t column = 1;
    for (int32_t at = place.offset; at > 0 && text[at - 1] != '\n'; at--) {
        column += !utf8_continues(text[at - 1]);
    }
    return column;
}

char *place_name(Arena *arena, SourcePlace place) {
    return arena_format(arena, "%s:%d:%d", place.file->path, place.line, place_column(place));
}

static const char *shown_start(SourcePlace place) {
    const char *start = place.file->text + place.offset;
    for (int count = 0;
         count < SHOWN_CHARACTERS && start > place.file->text && start[-1] != '\n';) {
        start--;
        count += !utf8_continues(*start);
    }
    return start;
}

// Appends the character at `*at`, and moves past it. Returns the columns that it takes.
static int show_character(Buffer *shown, const char **at) {
    int32_t code = 0;
    int64_t size = utf8proc_iterate((const uint8_t *)*at, (int64_t)strnlen(*at, 4), &code);
    bool is_shown = size > 0 && !unicode_is_control(code);
    if (is_shown) {
        buffer_append(shown, *at, size);
    } else {
        buffer_append_byte(shown, '?');
    }
    *at += size > 0 ? size : 1;
    return is_shown ? utf8proc_charwidth(code) : 1;
}

char *place_excerpt(Arena *arena, SourcePlace place) {
    Buffer shown = {0};
    Buffer margin = {0};
    const char *at = shown_start(place);
    if (at > place.file->text && at[-1] != '\n') {
        buffer_append_string(&shown, "…");
        buffer_append_byte(&margin, ' ');
    }
    while (at < place.file->text + place.offset) {
        bool is_tab = *at == '\t';
        int width = show_character(&shown, &at);
        buffer_format(&margin, "%*s", width, is_tab ? "\t" : "");
    }
    for (int count = 0; *at != '\0' && *at != '\n' && count < SHOWN_CHARACTERS; count++) {
        show_character(&shown, &at);
    }
    const char *rest = *at != '\0' && *at != '\n' ? "…" : "";
    char *excerpt =
        arena_format(arena, "%s%s\n%s^", buffer_string(&shown), rest, buffer_string(&margin));
    buffer_free(&shown);
    buffer_free(&margin);
    return excerpt;
}

static char *describe(Arena *arena, SourcePlace place, const char *format, va_list arguments) {
    Buffer cause = {0};
    buffer_format_list(&cause, format, arguments);
    // A cause may quote a name or a string of any length, which must not push the excerpt out.
    Buffer short_cause = {0};
    utf8_append_shortened(&short_cause, buffer_string(&cause), cause.size, MAX_CAUSE_BYTES);
    char *message = arena_format(arena, "%s: %s\n%s", place_name(arena, place),
                                 buffer_string(&short_cause), place_excerpt(arena, place));
    buffer_free(&cause);
    buffer_free(&short_cause);
    return message;
}

void place_record_list(Error *error, SourcePlace place, const char *format, va_list arguments) {
    if (error_failed(error)) {
        return;
    }
    Arena arena = {0};
    error_record(error, ERROR_INPUT, "%s", describe(&arena, place, format, arguments));
    arena_free(&arena);
}

void place_record(Error *error, SourcePlace place, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    place_record_list(error, place, format, arguments);
    va_end(arguments);
}

bool place_is_in_message(const Error *error) {
    const char *last_line = strrchr(error->message, '\n');
    return last_line != NULL && strcmp(last_line + strspn(last_line, "\n\t "), "^") == 0;
}

void place_add_note(Error *error, SourcePlace place, const char *format, ...) {
    Arena arena = {0};
    va_list arguments;
    va_start(arguments, format);
    const char *note = describe(&arena, place, format, arguments);
    va_end(arguments);
    size_t used = strlen(error->message);
    if (error_failed(error) && used + 1 + strlen(note) < sizeof error->message) {
        error->message[used] = '\n';
        memcpy(error->message + used + 1, note, strlen(note) + 1);
    }
    arena_free(&arena);
}
