#include "text/tokenizer/bpe.h"

#include <string.h>

#include "base/hash.h"
#include "base/memory.h"
#include "text/tokenizer/unicode.h"

enum {
    CACHE_SLOTS = 1 << 16,
    CACHED_BYTES = 22,
    CACHED_TOKENS = 8,
    PARTS_AT_ONCE = 16,
    // A candidate is a merge's rank above its place, so the least one is the next to apply.
    RANK_SHIFT = 40,
};

// 64 bytes. A word has one slot, and takes it from whichever word was there.
typedef struct {
    uint8_t size; // 0 in an empty slot
    uint8_t count;
    char bytes[CACHED_BYTES];
    uint8_t ends[CACHED_TOKENS]; // a token starts where the one before it ends
    int32_t ids[CACHED_TOKENS];
} CachedWord;

// A link in the word's list of tokens. A merge keeps the left one, so the first is always 0.
typedef struct {
    ByteRange range;
    int64_t previous; // -1 at the ends
    int64_t next;
    int32_t id;
    int32_t rank; // of the merge with the next symbol; -1 if there is none, or this one is gone
    int32_t merged_id;
} Symbol;

struct Bpe {
    const Vocabulary *vocabulary;
    const Alphabet *alphabet;
    const Merges *merges;
    CachedWord *cache; // in `cache_block`, where each slot is one line of the CPU's cache
    char *cache_block;
    ARRAY(Symbol) symbols;
    ARRAY(uint64_t) candidates; // a heap, which keeps entries that are out of date
    Buffer name;
};

Bpe *bpe_create(const Vocabulary *vocabulary, const Alphabet *alphabet, const Merges *merges) {
    Bpe *bpe = NEW(Bpe);
    bpe->vocabulary = vocabulary;
    bpe->alphabet = alphabet;
    bpe->merges = merges;
    bpe->cache_block = memory_allocate(CACHE_SLOTS + 1, sizeof(CachedWord));
    bpe->cache =
        (CachedWord *)(bpe->cache_block + -(uintptr_t)bpe->cache_block % sizeof(CachedWord));
    return bpe;
}

void bpe_free(Bpe *bpe) {
    if (bpe == NULL) {
        return;
    }
    free(bpe->cache_block);
    array_free(&bpe->symbols);
    array_free(&bpe->candidates);
    buffer_free(&bpe->name);
    free(bpe);
}

static void push_candidate(Bpe *bpe, uint64_t candidate) {
    array_push(&bpe->candidates, candidate);
    uint64_t *heap = bpe->candidates.items;
    int64_t hole = bpe->candidates.count - 1;
    for (; hole > 0 && heap[(hole - 1) / 2] > candidate; hole = (hole - 1) / 2) {
        heap[hole] = heap[(hole - 1) / 2];
    }
    heap[hole] = candidate;
}

static uint64_t pop_candidate(Bpe *bpe) {
    uint64_t *heap = bpe->candidates.items;
    uint64_t least = heap[0];
    int64_t count = --bpe->candidates.count;
    uint64_t last = heap[count];
    int64_t hole = 0;
    for (int64_t child = 1; child < count; child = 2 * hole + 1) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (last <= heap[child]) {
            break;
        }
        heap[hole] = heap[child];
        hole = child;
    }
    heap[hole] = last;
    return least;
}

// Looks up the merge of a symbol with the next one.
static void propose(Bpe *bpe, int64_t place) {
    Symbol *symbol = &bpe->symbols.items[place];
    symbol->rank = -1;
    if (symbol->next < 0) {
        return;
    }
    int32_t next_id = bpe->symbols.items[symbol->next].id;
    const Merge *merge = merges_find(bpe->merges, merges_pair(symbol->id, next_id));
    if (merge->rank >= 0) {
        symbol->rank = merge->rank;
        symbol->merged_id = merge->id;
        push_candidate(bpe, (uint64_t)merge->rank << RANK_SHIFT | (uint64_t)place);
    }
}

static void add_symbol(Bpe *bpe, int32_t id, ByteRange range) {
    int64_t place = bpe->symbols.count;
    if (place > 0) {
        array_last(&bpe->symbols).next = place;
    }
    array_push(&bpe->symbols,
               (Symbol){.range = range, .previous = place - 1, .next = -1, .id = id});
}

static void add_unknown(Bpe *bpe, ByteRange range, bool follows_unknown) {
    if (bpe->alphabet->unknown_id < 0) {
        return;
    }
    if (bpe->alphabet->fuse_unknown && follows_unknown) {
        array_last(&bpe->symbols).range.end = range.end;
    } else {
        add_symbol(bpe, bpe->alphabet->unknown_id, range);
    }
}

static void add_bytes(Bpe *bpe, const char *bytes, ByteRange range) {
    const Alphabet *alphabet = bpe->alphabet;
    bool follows_unknown = false;
    for (int64_t index = range.start; index < range.end; index++) {
        bool is_last = alphabet->has_suffix && index == range.end - 1;
        int32_t id =
            (is_last ? alphabet->last_byte_ids : alphabet->byte_ids)[(uint8_t)bytes[index]];
        if (id >= 0) {
            add_symbol(bpe, id, (ByteRange){index, index + 1});
        } else {
            add_unknown(bpe, (ByteRange){index, index + 1}, follows_unknown);
        }
        follows_unknown = id < 0;
    }
}

static void add_characters(Bpe *bpe, const char *bytes, int64_t size) {
    bool follows_unknown = false;
    for (ByteRange range = {0}; range.start < size; range.start = range.end) {
        int32_t id = alphabet_character_id(bpe->alphabet, unicode_next(bytes, &range.end));
        if (id >= 0) {
            add_symbol(bpe, id, range);
        } else if (bpe->alphabet->byte_fallback) {
            add_bytes(bpe, bytes, range);
        } else {
            add_unknown(bpe, range, follows_unknown);
        }
        follows_unknown = id < 0;
    }
}

static void merge_with_next(Bpe *bpe, int64_t place) {
    Symbol *symbols = bpe->symbols.items;
    Symbol *left = &symbols[place];
    Symbol *right = &symbols[left->next];
    left->id = left->merged_id;
    left->range.end = right->range.end;
    left->next = right->next;
    right->rank = -1;
    if (left->next >= 0) {
        symbols[left->next].previous = place;
    }
    propose(bpe, place);
    if (left->previous >= 0) {
        propose(bpe, left->previous);
    }
}

// The word's own id, if it has one and the model takes such words whole; else -1.
static int32_t whole_word_id(Bpe *bpe, const char *bytes, int64_t size) {
    return bpe->merges->ignore_merges
               ? vocabulary_find_word(bpe->vocabulary, bytes, size, &bpe->name)
               : -1;
}

static void add_first_symbols(Bpe *bpe, const char *bytes, int64_t size) {
    if (!bpe->vocabulary->is_byte_level) {
        add_characters(bpe, bytes, size); // part of a word, which is not to be taken whole
        return;
    }
    int32_t id = whole_word_id(bpe, bytes, size);
    if (id >= 0) {
        add_symbol(bpe, id, (ByteRange){0, size});
    } else {
        add_bytes(bpe, bytes, (ByteRange){0, size});
    }
}

// Leaves the word's tokens in `symbols`, in order and without gaps.
static void merge_word(Bpe *bpe, const char *bytes, int64_t size) {
    bpe->symbols.count = 0;
    add_first_symbols(bpe, bytes, size);
    for (int64_t place = 0; place < bpe->symbols.count; place++) {
        propose(bpe, place);
    }
    while (bpe->candidates.count > 0) {
        uint64_t candidate = pop_candidate(bpe);
        int64_t place = (int64_t)(candidate & ((UINT64_C(1) << RANK_SHIFT) - 1));
        if (bpe->symbols.items[place].rank == (int32_t)(candidate >> RANK_SHIFT)) {
            merge_with_next(bpe, place);
        }
    }
    int64_t count = 0;
    for (int64_t place = 0; place >= 0 && place < bpe->symbols.count; count++) {
        bpe->symbols.items[count] = bpe->symbols.items[place];
        place = bpe->symbols.items[count].next;
    }
    bpe->symbols.count = count;
}

// Caches the symbols, unless they are too many or leave out a byte between them.
static void remember(const Bpe *bpe, const char *bytes, int64_t size, CachedWord *slot) {
    CachedWord word = {.size = (uint8_t)size, .count = (uint8_t)bpe->symbols.count};
    for (int64_t index = 0; index < bpe->symbols.count; index++) {
        const Symbol *symbol = &bpe->symbols.items[index];
        if (index == CACHED_TOKENS || symbol->range.start != (index ? word.ends[index - 1] : 0)) {
            return;
        }
        word.ends[index] = (uint8_t)symbol->range.end;
        word.ids[index] = symbol->id;
    }
    memcpy(word.bytes, bytes, (size_t)size);
    *slot = word;
}

static void recall(const CachedWord *cached, int64_t word_start, const TokenSink *sink) {
    ByteRange range = {word_start, word_start};
    for (int index = 0; index < cached->count; index++) {
        range = (ByteRange){range.end, word_start + cached->ends[index]};
        token_sink_push(sink, cached->ids[index], range);
    }
}

// NULL for a word that is too long to have one.
static CachedWord *find_slot(const Bpe *bpe, const char *text, ByteRange word) {
    int64_t size = word.end - word.start;
    return size <= CACHED_BYTES ? &bpe->cache[hash_bytes(text + word.start, size, 0) % CACHE_SLOTS]
                                : NULL;
}

static void encode_through_cache(Bpe *bpe, const char *text, ByteRange word, CachedWord *slot,
                                 const TokenSink *sink) {
    const char *bytes = text + word.start;
    int64_t size = word.end - word.start;
    if (slot != NULL && slot->size == size && memcmp(slot->bytes, bytes, (size_t)size) == 0) {
        recall(slot, word.start, sink);
        return;
    }
    merge_word(bpe, bytes, size);
    if (slot != NULL) {
        remember(bpe, bytes, size, slot);
    }
    for (int64_t index = 0; index < bpe->symbols.count; index++) {
        const Symbol *symbol = &bpe->symbols.items[index];
        ByteRange range = {word.start + symbol->range.start, word.start + symbol->range.end};
        token_sink_push(sink, symbol->id, range);
    }
}

// Whether characters that the vocabulary lacks become bytes that no merge takes.
static bool bytes_stand_alone(const Bpe *bpe) {
    return bpe->alphabet->byte_fallback && !bpe->merges->joins_bytes;
}

// Where the part that starts at `word.start` ends: at the first seam that no merge crosses.
static int64_t end_of_part(const Bpe *bpe, const char *text, ByteRange word) {
    const Alphabet *alphabet = bpe->alphabet;
    int64_t end = word.start;
    int32_t left = unicode_next(text, &end);
    for (int64_t next = end; end < word.end; end = next) {
        int32_t right = unicode_next(text, &next);
        bool are_known = alphabet_character_id(alphabet, left) >= 0 &&
                         alphabet_character_id(alphabet, right) >= 0;
        if (are_known ? !merges_may_join(bpe->merges, left, right) : bytes_stand_alone(bpe)) {
            break;
        }
        left = right;
    }
    return end;
}

static void encode_part(Bpe *bpe, const char *text, ByteRange part, CachedWord *slot,
                        const TokenSink *sink) {
    int64_t end = part.start;
    int32_t id = alphabet_character_id(bpe->alphabet, unicode_next(text, &end));
    if (id >= 0 && end == part.end) {
        token_sink_push(sink, id, part);
    } else if (id < 0 && bytes_stand_alone(bpe)) {
        for (int64_t at = part.start; at < part.end; at++) {
            token_sink_push(sink, bpe->alphabet->byte_ids[(uint8_t)text[at]],
                            (ByteRange){at, at + 1});
        }
    } else {
        encode_through_cache(bpe, text, part, slot, sink);
    }
}

// Encodes the word's first parts, and returns where they end. Waiting for memory would take longer
// than all the rest, so their slots are fetched together.
static int64_t encode_some_parts(Bpe *bpe, const char *text, ByteRange word,
                                 const TokenSink *sink) {
    ByteRange parts[PARTS_AT_ONCE];
    CachedWord *slots[PARTS_AT_ONCE];
    int count = 0;
    for (; count < PARTS_AT_ONCE && word.start < word.end; count++) {
        parts[count] = (ByteRange){word.start, end_of_part(bpe, text, word)};
        slots[count] = find_slot(bpe, text, parts[count]);
        __builtin_prefetch(slots[count]);
        word.start = parts[count].end;
    }
    for (int index = 0; index < count; index++) {
        encode_part(bpe, text, parts[index], slots[index], sink);
    }
    return word.start;
}

// Such a word may be a whole document. Its parts are short, and come again.
static void encode_in_parts(Bpe *bpe, const char *text, ByteRange word, const TokenSink *sink) {
    int32_t id = whole_word_id(bpe, text + word.start, word.end - word.start);
    if (id >= 0) {
        token_sink_push(sink, id, word);
        return;
    }
    while (word.start < word.end) {
        word.start = encode_some_parts(bpe, text, word, sink);
    }
}

void bpe_encode(Bpe *bpe, const char *text, ByteRange word, const TokenSink *sink) {
    if (bpe->vocabulary->is_byte_level) {
        encode_through_cache(bpe, text, word, find_slot(bpe, text, word), sink);
    } else {
        encode_in_parts(bpe, text, word, sink);
    }
}
