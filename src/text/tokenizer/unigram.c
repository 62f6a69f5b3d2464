#include "text/tokenizer/unigram.h"

#include <math.h>
#include <string.h>

#include "text/tokenizer/unicode.h"

// How far an unknown character scores below the worst token.
static const double UNKNOWN_PENALTY = 10;

// The child, or 0.
static int32_t find_child(const Unigram *unigram, int32_t node, int32_t character) {
    int32_t edge[] = {node, character};
    return (int32_t)map_get(&unigram->children, edge, sizeof edge, 0);
}

// Of two tokens with one name, the later is used.
static void insert(Unigram *unigram, const char *name, UnigramNode token) {
    int32_t node = 0;
    for (int64_t offset = 0; name[offset] != '\0';) {
        int32_t edge[] = {node, unicode_next(name, &offset)};
        node = find_child(unigram, edge[0], edge[1]);
        if (node == 0) {
            node = (int32_t)unigram->nodes.count;
            array_push(&unigram->nodes, (UnigramNode){.id = -1});
            map_put(&unigram->children, edge, sizeof edge, node);
        }
    }
    unigram->nodes.items[node] = token;
}

static bool is_entry(json_object *entry) {
    json_object *name = json_item(entry, 0);
    json_object *score = json_item(entry, 1);
    return json_count(entry) == 2 && json_object_is_type(name, json_type_string) &&
           (int)strlen(json_object_get_string(name)) == json_object_get_string_len(name) &&
           (json_object_is_type(score, json_type_double) ||
            json_object_is_type(score, json_type_int)) &&
           isfinite(json_object_get_double(score));
}

static bool read_tokens(Unigram *unigram, json_object *list, Vocabulary *vocabulary, Error *error) {
    if (json_count(list) == 0 || json_count(list) > VOCABULARY_MOST_TOKENS) {
        return error_set(error, ERROR_INPUT, "vocab: must have 1 to %d tokens",
                         VOCABULARY_MOST_TOKENS);
    }
    array_push(&unigram->nodes, (UnigramNode){.id = -1});
    double least = INFINITY;
    for (int32_t id = 0; id < json_count(list); id++) {
        json_object *entry = json_item(list, id);
        if (!is_entry(entry)) {
            json_mismatch(NULL, "a token without U+0000, and its score", entry, error);
            return error_prefix(error, "vocab[%d]", id);
        }
        const char *name = json_object_get_string(json_item(entry, 0));
        double score = json_object_get_double(json_item(entry, 1));
        vocabulary_set(vocabulary, id, name);
        map_put_string(&vocabulary->model_ids, name, id);
        insert(unigram, name, (UnigramNode){score, id});
        least = fmin(least, score);
    }
    unigram->unknown_score = least - UNKNOWN_PENALTY;
    return true;
}

bool unigram_is_model(json_object *model) {
    json_object *type = json_member(model, "type");
    return type != NULL ? strcmp(json_object_get_string(type), "Unigram") == 0
                        : json_object_is_type(json_member(model, "vocab"), json_type_array);
}

bool unigram_read(Unigram *unigram, json_object *model, Vocabulary *vocabulary, Error *error) {
    if (vocabulary->is_byte_level) {
        return error_set(error, ERROR_INPUT, "\"Unigram\" is not supported after ByteLevel");
    }
    if (!read_tokens(unigram, json_array(model, "vocab", error), vocabulary, error)) {
        return false;
    }
    unigram->unknown_id =
        (int32_t)json_integer(model, "unk_id", 0, vocabulary->tokens.count - 1, error);
    bool byte_fallback = json_boolean_or(model, "byte_fallback", false, error);
    for (int byte = 0; byte < 256; byte++) {
        unigram->byte_ids[byte] = byte_fallback ? vocabulary_fallback_id(vocabulary, byte) : -1;
    }
    return !error_failed(error);
}

void unigram_free(Unigram *unigram) {
    array_free(&unigram->nodes);
    map_free(&unigram->children);
}

void lattice_free(Lattice *lattice) {
    array_free(&lattice->paths);
    array_free(&lattice->ends);
}

// A tie goes to the path that came first, whose last token is the longer.
static void offer(UnigramPath *paths, ByteRange range, UnigramNode token) {
    double score = paths[range.start].score + token.score;
    if (paths[range.end].link < 0 || score > paths[range.end].score) {
        paths[range.end] = (UnigramPath){score, range.start, token.id};
    }
}

// Offers each token that starts at `start`, and returns where the character there ends.
static int64_t extend_paths(const Unigram *unigram, UnigramPath *paths, const char *word,
                            int64_t start, int64_t size) {
    ByteRange first = {start, start};
    int32_t node = find_child(unigram, 0, unicode_next(word, &first.end));
    if (node == 0 || unigram->nodes.items[node].id < 0) {
        offer(paths, first, (UnigramNode){unigram->unknown_score, unigram->unknown_id});
    }
    for (ByteRange range = first; node != 0;) {
        if (unigram->nodes.items[node].id >= 0) {
            offer(paths, range, unigram->nodes.items[node]);
        }
        node = range.end < size ? find_child(unigram, node, unicode_next(word, &range.end)) : 0;
    }
    return first.end;
}

// Viterbi's search.
static void find_paths(const Unigram *unigram, Lattice *lattice, const char *word, int64_t size) {
    array_reserve(&lattice->paths, size + 1);
    for (int64_t offset = 0; offset <= size; offset++) {
        lattice->paths.items[offset] = (UnigramPath){.link = -1};
    }
    for (int64_t start = 0; start < size;) {
        start = extend_paths(unigram, lattice->paths.items, word, start, size);
    }
}

// Lists where the best path's tokens end, from the last. A run of unknown ones counts as one.
static void list_ends(const Unigram *unigram, Lattice *lattice, int64_t size) {
    lattice->ends.count = 0;
    bool precedes_unknown = false;
    for (int64_t end = size; end > 0; end = lattice->paths.items[end].link) {
        bool is_unknown = lattice->paths.items[end].id == unigram->unknown_id;
        if (!is_unknown || !precedes_unknown) {
            array_push(&lattice->ends, end);
        }
        precedes_unknown = is_unknown;
    }
}

// The id of the token that spells just this range, or -1.
static int32_t find_token(const Unigram *unigram, const char *text, ByteRange range) {
    int32_t node = 0;
    do {
        node = find_child(unigram, node, unicode_next(text, &range.start));
    } while (node != 0 && range.start < range.end);
    return node != 0 ? unigram->nodes.items[node].id : -1;
}

static bool has_bytes(const Unigram *unigram, const char *text, ByteRange range) {
    for (int64_t at = range.start; at < range.end; at++) {
        if (unigram->byte_ids[(uint8_t)text[at]] < 0) {
            return false;
        }
    }
    return true;
}

static void push_unknown(const Unigram *unigram, const char *text, ByteRange run,
                         const TokenSink *sink) {
    int32_t id = find_token(unigram, text, run);
    if (id >= 0 || !has_bytes(unigram, text, run)) {
        token_sink_push(sink, id >= 0 ? id : unigram->unknown_id, run);
        return;
    }
    for (int64_t at = run.start; at < run.end; at++) {
        token_sink_push(sink, unigram->byte_ids[(uint8_t)text[at]], (ByteRange){at, at + 1});
    }
}

void unigram_encode(const Unigram *unigram, Lattice *lattice, const char *text, ByteRange word,
                    const TokenSink *sink) {
    int64_t size = word.end - word.start;
    find_paths(unigram, lattice, text + word.start, size);
    list_ends(unigram, lattice, size);
    ByteRange range = {word.start, word.start};
    for (int64_t index = lattice->ends.count - 1; index >= 0; index--) {
        int64_t end = lattice->ends.items[index];
        range = (ByteRange){range.end, word.start + end};
        int32_t id = lattice->paths.items[end].id;
        if (id == unigram->unknown_id) {
            push_unknown(unigram, text, range, sink);
        } else {
            token_sink_push(sink, id, range);
        }
    }
}
