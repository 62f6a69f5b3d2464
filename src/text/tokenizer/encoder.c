// Each stage gives ranges in the text that it was handed, and its caller moves them into its own.
#include "text/tokenizer.h"

#include <inttypes.h>

#include "base/integer.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/stages.h"

struct Encoder {
    const Tokenizer *tokenizer;
    Matcher *matcher;
    Bpe *bpe; // NULL for Unigram
    Lattice lattice;
    const char *source;      // of the call in progress
    ByteRangeArray literals; // the same
    TokenSink sink;
    Normalized normalized;
    int64_t normalized_start; // in the source
    bool is_at_start;         // `normalized` is of the source's first bytes
    Rewritten marked;         // a piece, after Metaspace
    ByteRangeArray pieces;
    ByteRangeArray parts;
    Buffer spaced_text; // a piece, after the space that ByteLevel puts before it
    Buffer spaced_subject;
};

Encoder *encoder_create(const Tokenizer *tokenizer) {
    Encoder *encoder = NEW(Encoder);
    encoder->tokenizer = tokenizer;
    encoder->matcher = matcher_create();
    if (!tokenizer->is_unigram) {
        encoder->bpe = bpe_create(&tokenizer->vocabulary, &tokenizer->alphabet, &tokenizer->merges);
    }
    return encoder;
}

void encoder_free(Encoder *encoder) {
    if (encoder == NULL) {
        return;
    }
    matcher_free(encoder->matcher);
    bpe_free(encoder->bpe);
    lattice_free(&encoder->lattice);
    normalized_free(&encoder->normalized);
    rewritten_free(&encoder->marked);
    array_free(&encoder->pieces);
    array_free(&encoder->parts);
    buffer_free(&encoder->spaced_text);
    buffer_free(&encoder->spaced_subject);
    free(encoder);
}

// 0 for a caller who wants no ranges, which makes every loop over them empty.
static int64_t range_count(const Encoder *encoder) {
    return encoder->sink.ranges ? encoder->sink.ranges->count : 0;
}

// Adds `shift` to the ranges from `first` on, but leaves none before `floor`.
static void shift_ranges(Encoder *encoder, int64_t first, int64_t shift, int64_t floor) {
    for (int64_t index = first; index < range_count(encoder); index++) {
        ByteRange *range = &encoder->sink.ranges->items[index];
        *range = (ByteRange){max64(range->start + shift, floor), range->end + shift};
    }
}

static void encode_word(Encoder *encoder, const char *text, ByteRange word) {
    if (encoder->bpe != NULL) {
        bpe_encode(encoder->bpe, text, word, &encoder->sink);
    } else {
        unigram_encode(&encoder->tokenizer->unigram, &encoder->lattice, text, word, &encoder->sink);
    }
}

static bool encode_words(Encoder *encoder, const char *text, const char *subject, ByteRange piece,
                         Error *error) {
    encoder->parts.count = 0;
    if (!split_apply(&encoder->tokenizer->pretokenizer.byte_level, encoder->matcher, subject, piece,
                     &encoder->parts, error)) {
        return false;
    }
    for (int64_t index = 0; index < encoder->parts.count; index++) {
        encode_word(encoder, text, encoder->parts.items[index]);
    }
    return true;
}

static const char *after_space(Buffer *buffer, const char *text, ByteRange piece) {
    buffer_truncate(buffer, 0);
    buffer_append_byte(buffer, ' ');
    buffer_append(buffer, text + piece.start, piece.end - piece.start);
    return buffer->bytes;
}

// The ByteLevel step, which does nothing where the tokenizer has none.
static bool encode_piece(Encoder *encoder, const char *text, const char *subject, ByteRange piece,
                         Error *error) {
    if (!encoder->tokenizer->pretokenizer.add_prefix_space || text[piece.start] == ' ') {
        return encode_words(encoder, text, subject, piece, error);
    }
    int64_t first = range_count(encoder);
    bool ok = encode_words(encoder, after_space(&encoder->spaced_text, text, piece),
                           after_space(&encoder->spaced_subject, subject, piece),
                           (ByteRange){0, 1 + piece.end - piece.start}, error);
    shift_ranges(encoder, first, piece.start - 1, piece.start);
    return ok;
}

// `piece` lies in the normalized text.
static bool starts_source(const Encoder *encoder, const char *piece) {
    int64_t offset = piece - encoder->normalized.result.text;
    ByteRange range = {offset, offset};
    normalized_trace(&encoder->normalized, &range, 1);
    return range.start == 0;
}

static bool takes_mark(Encoder *encoder, const char *piece, int64_t size) {
    const Metaspace *metaspace = &encoder->tokenizer->pretokenizer.metaspace;
    if (metaspace->scheme == PREPEND_FIRST) {
        // Only until it fails, as tracing a late piece takes long.
        encoder->is_at_start = encoder->is_at_start && starts_source(encoder, piece);
    }
    bool is_due = metaspace->scheme == PREPEND_ALWAYS ||
                  (metaspace->scheme == PREPEND_FIRST && encoder->is_at_start);
    return is_due && piece[0] != ' ' && !character_starts(metaspace->mark, piece, size);
}

// Where the word that starts at `start` ends.
static int64_t end_of_word(const Metaspace *metaspace, const Rewritten *marked, int64_t start) {
    Character mark = metaspace->mark;
    for (int64_t end = start + 1; metaspace->splits && end < marked->size; end++) {
        if (marked->text[end] == mark.bytes[0] &&
            character_starts(mark, marked->text + end, marked->size - end)) {
            return end;
        }
    }
    return marked->size;
}

// The Metaspace step.
static void encode_marked(Encoder *encoder, const char *text, ByteRange piece) {
    const Metaspace *metaspace = &encoder->tokenizer->pretokenizer.metaspace;
    Substitution substitution = {.from = {" ", 1}, .to = metaspace->mark};
    if (takes_mark(encoder, text + piece.start, piece.end - piece.start)) {
        substitution.prefix = metaspace->mark;
    }
    Rewritten *marked = &encoder->marked;
    substitution_apply(&substitution, text + piece.start, piece.end - piece.start, marked);
    int64_t first = range_count(encoder);
    for (ByteRange word = {0}; word.start < marked->size; word.start = word.end) {
        word.end = end_of_word(metaspace, marked, word.start);
        encode_word(encoder, marked->text, word);
    }
    if (range_count(encoder) > first) {
        rewritten_trace(marked, encoder->sink.ranges->items + first, range_count(encoder) - first);
    }
    shift_ranges(encoder, first, piece.start, 0);
}

// Replaces each piece with its parts.
static bool split_pieces(Encoder *encoder, const Split *split, const char *subject, Error *error) {
    encoder->parts.count = 0;
    for (int64_t index = 0; index < encoder->pieces.count; index++) {
        if (!split_apply(split, encoder->matcher, subject, encoder->pieces.items[index],
                         &encoder->parts, error)) {
            return false;
        }
    }
    ByteRangeArray spare = encoder->pieces;
    encoder->pieces = encoder->parts;
    encoder->parts = spare;
    return true;
}

// Text that is normalized and has no added tokens.
static bool encode_plain(Encoder *encoder, const char *text, int64_t size, Error *error) {
    const Pretokenizer *pretokenizer = &encoder->tokenizer->pretokenizer;
    bool has_patterns = pretokenizer->splits.count > 0 || pretokenizer->byte_level.pattern != NULL;
    const char *subject = has_patterns ? matcher_subject(encoder->matcher, text, size) : text;
    encoder->pieces.count = 0;
    array_push(&encoder->pieces, (ByteRange){0, size});
    bool ok = true;
    for (int64_t index = 0; ok && index < pretokenizer->splits.count; index++) {
        ok = split_pieces(encoder, &pretokenizer->splits.items[index], subject, error);
    }
    for (int64_t index = 0; ok && index < encoder->pieces.count; index++) {
        ByteRange piece = encoder->pieces.items[index];
        if (pretokenizer->has_metaspace) {
            encode_marked(encoder, text, piece);
        } else {
            ok = encode_piece(encoder, text, subject, piece, error);
        }
    }
    return ok;
}

typedef bool (*Stage)(Encoder *encoder, const char *text, int64_t size, Error *error);

static bool is_literal(const AddedSearch *search, ByteRange range) {
    const Encoder *encoder = search->context;
    if (encoder->literals.count > 0 && search->set == &encoder->tokenizer->added.normalized) {
        normalized_trace(&encoder->normalized, &range, 1);
        range.start += encoder->normalized_start;
        range.end += encoder->normalized_start;
    }
    for (int64_t index = 0; index < encoder->literals.count; index++) {
        ByteRange literal = encoder->literals.items[index];
        if (max64(range.start, literal.start) < min64(range.end, literal.end)) {
            return true;
        }
    }
    return false;
}

// Gives the added tokens of `set` their ids, and the text between them to the next stage.
static bool encode_around(Encoder *encoder, const AddedSet *set, const char *text, int64_t size,
                          Stage next_stage, Error *error) {
    AddedSearch search = {set, text, size, is_literal, encoder};
    for (;;) {
        AddedMatch match = added_search_next(&search);
        ByteRange plain = match.plain;
        int64_t first = range_count(encoder);
        if (plain.start < plain.end &&
            !next_stage(encoder, text + plain.start, plain.end - plain.start, error)) {
            return false;
        }
        shift_ranges(encoder, first, plain.start, 0);
        if (match.id < 0) {
            return true;
        }
        token_sink_push(&encoder->sink, match.id, match.range);
    }
}

static bool encode_normalized(Encoder *encoder, const char *text, int64_t size, Error *error) {
    Normalized *normalized = &encoder->normalized;
    if (!normalizer_apply(&encoder->tokenizer->normalizer, text, size, normalized, error)) {
        return false;
    }
    encoder->normalized_start = text - encoder->source;
    encoder->is_at_start = text == encoder->source;
    int64_t first = range_count(encoder);
    bool ok = encode_around(encoder, &encoder->tokenizer->added.normalized, normalized->result.text,
                            normalized->result.size, encode_plain, error);
    if (range_count(encoder) > first) {
        normalized_trace(normalized, encoder->sink.ranges->items + first,
                         range_count(encoder) - first);
    }
    return ok;
}

static void push_special_tokens(Encoder *encoder, const Int32Array *ids, int64_t offset) {
    for (int64_t index = 0; index < ids->count; index++) {
        token_sink_push(&encoder->sink, ids->items[index], (ByteRange){offset, offset});
    }
}

// An added token that is white space may be found again in what another has stripped.
static void keep_ends_in_order(Encoder *encoder, int64_t first) {
    for (int64_t index = first + 1; index < range_count(encoder); index++) {
        ByteRange *ranges = encoder->sink.ranges->items;
        ranges[index].end = max64(ranges[index].end, ranges[index - 1].end);
    }
}

bool encoder_encode(Encoder *encoder, const char *text, int64_t size, bool add_special_tokens,
                    Int32Array *ids, ByteRangeArray *ranges, Error *error) {
    int64_t valid_size = utf8_valid_size(text, size);
    if (valid_size < size) {
        return error_set(error, ERROR_INPUT, "the text is not UTF-8 at byte %" PRId64, valid_size);
    }
    const Tokenizer *tokenizer = encoder->tokenizer;
    encoder->source = text;
    encoder->sink = (TokenSink){ids, ranges};
    int64_t first_id = ids->count;
    int64_t first_range = range_count(encoder);
    if (add_special_tokens) {
        push_special_tokens(encoder, &tokenizer->postprocessor.before, 0);
    }
    if (!encode_around(encoder, &tokenizer->added.raw, text, size, encode_normalized, error)) {
        ids->count = first_id;
        if (ranges != NULL) {
            ranges->count = first_range;
        }
        return false;
    }
    if (add_special_tokens) {
        push_special_tokens(encoder, &tokenizer->postprocessor.after, size);
    }
    keep_ends_in_order(encoder, first_range);
    return true;
}

bool encoder_encode_with_literals(Encoder *encoder, const char *text, int64_t size,
                                  ByteRangeArray literals, Int32Array *ids, Error *error) {
    encoder->literals = literals;
    bool ok = encoder_encode(encoder, text, size, false, ids, NULL, error);
    encoder->literals = (ByteRangeArray){0};
    return ok;
}
