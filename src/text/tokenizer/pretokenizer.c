#include "text/tokenizer/pretokenizer.h"

#include <string.h>

#include "base/memory.h"
#include "text/tokenizer_outline.h"

static bool read_behavior(json_object *component, SplitBehavior *behavior, Error *error) {
    static const char *const NAMES[] = {
        [SPLIT_ISOLATED] = "Isolated",
        [SPLIT_REMOVED] = "Removed",
        [SPLIT_MERGED_WITH_PREVIOUS] = "MergedWithPrevious",
        [SPLIT_MERGED_WITH_NEXT] = "MergedWithNext",
        [SPLIT_CONTIGUOUS] = "Contiguous",
    };
    const char *name = json_string(component, "behavior", error);
    for (int64_t index = 0; index < COUNT_OF(NAMES); index++) {
        if (strcmp(name, NAMES[index]) == 0) {
            *behavior = (SplitBehavior)index;
            return !error_failed(error);
        }
    }
    return error_set(error, ERROR_INPUT, "the behavior \"%s\" is not supported", name);
}

static bool add_split(Pretokenizer *pretokenizer, Split split, const char *source, bool is_literal,
                      Error *error) {
    if (error_failed(error)) {
        return false;
    }
    split.pattern = pattern_compile(source, is_literal, error);
    split.expression = is_literal ? NULL : arena_string(&pretokenizer->arena, source);
    array_push(&pretokenizer->splits, split);
    return split.pattern != NULL;
}

static bool read_split(Pretokenizer *pretokenizer, json_object *component, Error *error) {
    json_object *pattern = json_mapping(component, "pattern", error);
    bool is_literal = json_member(pattern, "String") != NULL;
    const char *source = json_string(pattern, is_literal ? "String" : "Regex", error);
    Split split = {.invert = json_boolean_or(component, "invert", false, error)};
    return read_behavior(component, &split.behavior, error) &&
           add_split(pretokenizer, split, source, is_literal, error);
}

static bool read_byte_level(Pretokenizer *pretokenizer, json_object *component, Error *error) {
    pretokenizer->has_byte_level = true;
    pretokenizer->add_prefix_space = json_boolean(component, "add_prefix_space", error);
    if (json_boolean_or(component, "use_regex", true, error)) {
        pretokenizer->byte_level.pattern = pattern_compile(BYTE_LEVEL_PATTERN, false, error);
    }
    return !error_failed(error);
}

static bool read_step(void *context, const char *type, json_object *component, Error *error) {
    Pretokenizer *pretokenizer = context;
    if (pretokenizer->has_byte_level || pretokenizer->has_metaspace) {
        return component_refuse_after(
            type, pretokenizer->has_byte_level ? "ByteLevel" : "Metaspace", error);
    }
    if (strcmp(type, "Metaspace") == 0) {
        pretokenizer->has_metaspace = true;
        pretokenizer->metaspace = component_read_metaspace(component, error);
        return !error_failed(error);
    }
    if (strcmp(type, "ByteLevel") == 0) {
        return read_byte_level(pretokenizer, component, error);
    }
    if (strcmp(type, "Split") == 0) {
        return read_split(pretokenizer, component, error);
    }
    if (strcmp(type, "Digits") == 0) {
        bool each = json_boolean(component, "individual_digits", error);
        Split split = {.behavior = each ? SPLIT_ISOLATED : SPLIT_CONTIGUOUS};
        return add_split(pretokenizer, split, DIGIT_PATTERN, false, error);
    }
    if (strcmp(type, "WhitespaceSplit") == 0) {
        return add_split(pretokenizer, (Split){.behavior = SPLIT_REMOVED}, "\\s+", false, error);
    }
    return component_refuse(type, "ByteLevel, Digits, Metaspace, Split, WhitespaceSplit, Sequence",
                            error);
}

bool pretokenizer_read(Pretokenizer *pretokenizer, json_object *root, Error *error) {
    return component_read_all(root, "pre_tokenizer", "pretokenizers", read_step, pretokenizer,
                              error);
}

void pretokenizer_free(Pretokenizer *pretokenizer) {
    for (int64_t index = 0; index < pretokenizer->splits.count; index++) {
        pattern_free(pretokenizer->splits.items[index].pattern);
    }
    array_free(&pretokenizer->splits);
    pattern_free(pretokenizer->byte_level.pattern);
    arena_free(&pretokenizer->arena);
}

// Turns the alternating matches and gaps of one piece into its parts.
typedef struct {
    const Split *split;
    ByteRangeArray *parts;
    int64_t piece_start;
    bool previous_is_match;
} PartWriter;

static bool joins_previous(SplitBehavior behavior, bool previous_is_match, bool is_match) {
    switch (behavior) {
    case SPLIT_MERGED_WITH_PREVIOUS:
        return is_match && !previous_is_match;
    case SPLIT_MERGED_WITH_NEXT:
        return !is_match && previous_is_match;
    case SPLIT_CONTIGUOUS:
        return is_match == previous_is_match;
    default:
        return false;
    }
}

static inline void write_part(PartWriter *writer, int64_t start, int64_t end, bool found) {
    SplitBehavior behavior = writer->split->behavior;
    bool is_match = found != writer->split->invert;
    if (start == end || (is_match && behavior == SPLIT_REMOVED)) {
        return;
    }
    ByteRange part = {writer->piece_start + start, writer->piece_start + end};
    if (start > 0 && joins_previous(behavior, writer->previous_is_match, is_match)) {
        array_last(writer->parts).end = part.end;
    } else {
        array_push(writer->parts, part);
    }
    writer->previous_is_match = is_match;
}

bool split_apply(const Split *split, Matcher *matcher, const char *subject, ByteRange piece,
                 ByteRangeArray *parts, Error *error) {
    if (split->pattern == NULL) {
        array_push(parts, piece);
        return true;
    }
    PartWriter writer = {.split = split, .parts = parts, .piece_start = piece.start};
    int64_t size = piece.end - piece.start;
    ByteRange match;
    for (int64_t offset = 0; offset < size; offset = match.end) {
        if (!matcher_find(matcher, split->pattern, subject + piece.start, size, offset, &match,
                          error)) {
            return false;
        }
        write_part(&writer, offset, match.start, false);
        write_part(&writer, match.start, match.end, true);
    }
    return true;
}
