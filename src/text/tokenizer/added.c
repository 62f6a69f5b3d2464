#include "text/tokenizer/added.h"

#include <inttypes.h>
#include <string.h>

#include "base/integer.h"
#include "text/tokenizer/unicode.h"

// The node that `byte` leads to from `parent`, where 0 stands for the root; or 0.
static int32_t find_child(const AddedSet *set, int32_t parent, uint8_t byte) {
    int32_t node = parent ? set->nodes.items[parent].first_child : set->roots[byte];
    while (node != 0 && set->nodes.items[node].byte != byte) {
        node = set->nodes.items[node].next_sibling;
    }
    return node;
}

static int32_t add_child(AddedSet *set, int32_t parent, uint8_t byte) {
    if (set->nodes.count == 0) {
        array_push(&set->nodes, (AddedNode){0});
    }
    int32_t node = (int32_t)set->nodes.count;
    array_push(&set->nodes, (AddedNode){.byte = byte});
    int32_t *first = parent ? &set->nodes.items[parent].first_child : &set->roots[byte];
    set->nodes.items[node].next_sibling = *first;
    *first = node;
    return node;
}

static void insert(AddedSet *set, const char *text, int64_t size, AddedToken token) {
    int32_t node = 0;
    for (int64_t index = 0; index < size; index++) {
        int32_t child = find_child(set, node, (uint8_t)text[index]);
        node = child ? child : add_child(set, node, (uint8_t)text[index]);
    }
    set->nodes.items[node].ends_token = true;
    set->nodes.items[node].token = token;
}

typedef struct {
    AddedTokens *added;
    const Normalizer *normalizer;
    Vocabulary *vocabulary;
    int64_t next_id;
    Normalized content;
} AddedReader;

// The library pays no heed to the id in the file: a known token keeps its id, and a new one takes
// the next. Where the two differ, there is no telling which of them the model was trained with.
static bool check_id(AddedReader *reader, const char *content, int32_t id, Error *error) {
    const Vocabulary *vocabulary = reader->vocabulary;
    int64_t expected = map_get_string(&vocabulary->model_ids, content, -1);
    expected = map_get_string(&vocabulary->added_ids, content, expected);
    const Token *other = vocabulary_token(vocabulary, id);
    if (expected < 0 && other != NULL) {
        return error_set(error, ERROR_INPUT, "\"%s\" and \"%s\" both have the id %d", other->name,
                         content, id);
    }
    expected = expected < 0 ? reader->next_id : expected;
    reader->next_id = max64(reader->next_id, expected + 1);
    return id == expected ||
           error_set(error, ERROR_INPUT,
                     "\"%s\" has the id %d, but its place in the vocabulary is %" PRId64, content,
                     id, expected);
}

static bool read_token(AddedReader *reader, json_object *entry, Error *error) {
    const char *content = json_string(entry, "content", error);
    AddedToken token = {
        .id = (int32_t)json_integer(entry, "id", 0, VOCABULARY_MOST_TOKENS - 1, error)};
    token.single_word = json_boolean_or(entry, "single_word", false, error);
    token.strip_left = json_boolean_or(entry, "lstrip", false, error);
    token.strip_right = json_boolean_or(entry, "rstrip", false, error);
    bool special = json_boolean_or(entry, "special", false, error);
    bool normalized = json_boolean_or(entry, "normalized", !special, error);
    if (error_failed(error) || content[0] == '\0') {
        return !error_failed(error); // an empty token is passed over, as in the library
    }
    if (!check_id(reader, content, token.id, error)) {
        return false;
    }
    const Normalizer none = {0};
    if (!normalizer_apply(normalized ? reader->normalizer : &none, content,
                          (int64_t)strlen(content), &reader->content, error)) {
        return false;
    }
    const Rewritten *spelling = &reader->content.result;
    if (spelling->size == 0) {
        return error_set(error, ERROR_INPUT, "the normalizer leaves nothing of \"%s\"", content);
    }
    insert(normalized ? &reader->added->normalized : &reader->added->raw, spelling->text,
           spelling->size, token);
    Token *named = vocabulary_set(reader->vocabulary, token.id, spelling->text);
    named->is_added = true;
    named->special = special;
    map_put_string(&reader->vocabulary->added_ids, content, token.id);
    return true;
}

bool added_tokens_read(AddedTokens *added, json_object *root, const Normalizer *normalizer,
                       Vocabulary *vocabulary, Error *error) {
    AddedReader reader = {added, normalizer, vocabulary, vocabulary->model_ids.count};
    json_object *list = json_array_or_null(root, "added_tokens", error);
    for (int64_t index = 0; index < json_count(list); index++) {
        if (!read_token(&reader, json_item(list, index), error)) {
            error_add_context(error, "added_tokens[%" PRId64 "]", index);
            break;
        }
    }
    normalized_free(&reader.content);
    return !error_failed(error);
}

void added_tokens_free(AddedTokens *added) {
    array_free(&added->raw.nodes);
    array_free(&added->normalized.nodes);
}

// The longest token that starts at range->start, whose end goes to range->end; or NULL.
static const AddedToken *longest_token(const AddedSearch *search, ByteRange *range) {
    const AddedToken *longest = NULL;
    int32_t node = 0;
    for (int64_t offset = range->start; offset < search->size; offset++) {
        node = find_child(search->set, node, (uint8_t)search->text[offset]);
        if (node == 0) {
            break;
        }
        if (search->set->nodes.items[node].ends_token) {
            longest = &search->set->nodes.items[node].token;
            range->end = offset + 1;
        }
    }
    return longest;
}

static bool touches_word(const AddedSearch *search, ByteRange range) {
    return (range.start > 0 && unicode_is_word(unicode_previous(search->text, &range.start))) ||
           (range.end < search->size && unicode_is_word(unicode_next(search->text, &range.end)));
}

// A token that is itself white space may lie within what the one before it took.
static ByteRange take_spaces(const AddedSearch *search, const AddedToken *token, ByteRange range) {
    for (int64_t start = range.start; token->strip_left && start > search->done;) {
        if (!unicode_is_space(unicode_previous(search->text, &start))) {
            break;
        }
        range.start = start;
    }
    if (token->strip_right) {
        range.end = max64(range.end, search->done);
        for (int64_t end = range.end; end < search->size; range.end = end) {
            if (!unicode_is_space(unicode_next(search->text, &end))) {
                break;
            }
        }
    }
    return range;
}

AddedMatch added_search_next(AddedSearch *search) {
    int64_t offset = search->set->nodes.count > 0 ? search->searched : search->size;
    while (offset < search->size) {
        ByteRange range = {offset, offset + 1};
        bool may_start = search->set->roots[(uint8_t)search->text[offset]] != 0;
        const AddedToken *token = may_start ? longest_token(search, &range) : NULL;
        offset = range.end;
        if (token != NULL && !(token->single_word && touches_word(search, range)) &&
            !search->is_literal(search, range)) {
            range = take_spaces(search, token, range);
            AddedMatch match = {{min64(search->done, range.start), range.start}, range, token->id};
            search->searched = offset;
            search->done = range.end;
            return match;
        }
    }
    return (AddedMatch){.plain = {search->done, search->size}, .id = -1};
}
