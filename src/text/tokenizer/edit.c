#include "text/tokenizer/edit.h"

#include <utf8proc.h>

#include "text/tokenizer/unicode.h"

EditKind edit_kind(const char *type, json_object *component) {
    if (strcmp(type, "Precompiled") == 0) {
        return EDIT_PRECOMPILED;
    }
    if (strcmp(type, "Lowercase") == 0) {
        return EDIT_LOWERCASE;
    }
    if (strcmp(type, "Strip") == 0) {
        return EDIT_STRIP;
    }
    bool has_regex = json_member(json_member(component, "pattern"), "Regex") != NULL;
    return strcmp(type, "Replace") == 0 && has_regex ? EDIT_REPLACE : EDIT_NONE;
}

static bool read_precompiled(Edit *edit, json_object *component, Error *error) {
    const char *table = json_string(component, "precompiled_charsmap", error);
    return !error_failed(error) && (charsmap_read(&edit->charsmap, table, error) ||
                                    error_prefix(error, "precompiled_charsmap"));
}

static bool read_replace(Edit *edit, json_object *component, Error *error) {
    const char *source = json_string(json_member(component, "pattern"), "Regex", error);
    buffer_append_string(&edit->content, json_string(component, "content", error));
    edit->pattern = error_failed(error) ? NULL : pattern_compile(source, false, error);
    return edit->pattern != NULL;
}

bool edit_read(Edit *edit, json_object *component, Error *error) {
    switch (edit->kind) {
    case EDIT_PRECOMPILED:
        return read_precompiled(edit, component, error);
    case EDIT_REPLACE:
        return read_replace(edit, component, error);
    case EDIT_STRIP:
        edit->strip_left = json_boolean(component, "strip_left", error);
        edit->strip_right = json_boolean(component, "strip_right", error);
        return !error_failed(error);
    default:
        return true;
    }
}

void edit_free(Edit *edit) {
    charsmap_free(&edit->charsmap);
    pattern_free(edit->pattern);
    buffer_free(&edit->content);
}

// A character at a time, so a final sigma is like any other.
static void lower(Rewritten *rewritten) {
    static const int32_t DOTTED_CAPITAL_I = 0x130; // the only one that becomes two
    static const char I_AND_DOT[] = "i\xCC\x87";
    for (ByteRange range = {0}; range.start < rewritten->size; range.start = range.end) {
        int32_t character = unicode_next(rewritten->text, &range.end);
        int32_t small = unicode_lower(character);
        if (character == DOTTED_CAPITAL_I) {
            rewritten_replace(rewritten, range, I_AND_DOT, sizeof I_AND_DOT - 1);
        } else if (small != character) {
            uint8_t bytes[4];
            rewritten_replace(rewritten, range, (char *)bytes, utf8proc_encode_char(small, bytes));
        }
    }
}

static void remove_range(Rewritten *rewritten, ByteRange range) {
    if (range.start < range.end) {
        rewritten_replace(rewritten, range, "", 0);
    }
}

static void strip(const Edit *edit, Rewritten *rewritten) {
    const char *text = rewritten->text;
    ByteRange kept = {0, rewritten->size};
    for (int64_t start = 0; edit->strip_left && start < kept.end; kept.start = start) {
        if (!unicode_is_space(unicode_next(text, &start))) {
            break;
        }
    }
    for (int64_t end = kept.end; edit->strip_right && end > kept.start; kept.end = end) {
        if (!unicode_is_space(unicode_previous(text, &end))) {
            break;
        }
    }
    remove_range(rewritten, (ByteRange){0, kept.start});
    remove_range(rewritten, (ByteRange){kept.end, rewritten->size});
}

static bool replace_matches(const Edit *edit, Matcher *matcher, Rewritten *rewritten,
                            Error *error) {
    int64_t size = rewritten->size;
    const char *subject = matcher_subject(matcher, rewritten->text, size);
    for (ByteRange match = {0}; match.end < size;) {
        if (!matcher_find(matcher, edit->pattern, subject, size, match.end, &match, error)) {
            return false;
        }
        if (match.start < match.end) {
            rewritten_replace(rewritten, match, edit->content.bytes, edit->content.size);
        }
    }
    return true;
}

bool edit_apply(const Edit *edit, Matcher *matcher, const char *source, int64_t size,
                Rewritten *rewritten, Error *error) {
    rewritten_begin(rewritten, source, size);
    if (edit->kind == EDIT_PRECOMPILED) {
        charsmap_apply(&edit->charsmap, rewritten);
    } else if (edit->kind == EDIT_LOWERCASE) {
        lower(rewritten);
    } else if (edit->kind == EDIT_STRIP) {
        strip(edit, rewritten);
    } else if (!replace_matches(edit, matcher, rewritten, error)) {
        return false;
    }
    rewritten_end(rewritten);
    return true;
}
