// The index, little-endian and unaligned:
//
//     "MMIDIDX\0\0", u64 version, u8 token type, u64 sequence count N, u64 boundary count D,
//     i32 lengths[N], i64 byte offsets[N], i64 first sequence of each document, and N at last [D]
#include "formats/megatron.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

static const char MAGIC[] = "MMIDIDX\0";
static const char LEGACY_MAGIC[] = "TNTIDX\0";

enum {
    VERSION_AT = 9,
    TYPE_AT = 17,
    SEQUENCE_COUNT_AT = 18,
    BOUNDARY_COUNT_AT = 26,
    HEADER_SIZE = 34,
    ENTRIES_BETWEEN_RELEASES = 1 << 20,
};

// The values are the file's.
typedef enum {
    TOKEN_U8 = 1,
    TOKEN_I8 = 2,
    TOKEN_I16 = 3,
    TOKEN_I32 = 4,
    TOKEN_I64 = 5,
    TOKEN_F64 = 6,
    TOKEN_F32 = 7,
    TOKEN_U16 = 8,
} TokenType;

struct Megatron {
    Arena arena;
    const char *prefix;
    MappedFile index;
    MappedFile tokens;
    bool is_mapped;
    TokenType type;
    int64_t token_size;
    int64_t sequence_count;
    int64_t document_count;
    const char *lengths;
    const char *offsets;
    const char *boundaries; // NULL if the writer marked none: then each sequence is a document
};

#define LOAD(Type, items, index)                                                                   \
    (*(Type *)memcpy(&(Type){0}, (items) + (index) * (int64_t)sizeof(Type), sizeof(Type)))

const char *megatron_prefix(Arena *arena, const char *path) {
    int64_t stem = (int64_t)strlen(path) - 4;
    if (stem > 0 && (strcmp(path + stem, ".idx") == 0 || strcmp(path + stem, ".bin") == 0)) {
        const char *prefix = arena_copy(arena, path, stem);
        if (file_exists(arena_format(arena, "%s.idx", prefix))) {
            return prefix;
        }
    }
    bool is_prefix = !file_exists(path) && (file_exists(arena_format(arena, "%s.idx", path)) ||
                                            file_exists(arena_format(arena, "%s.bin", path)));
    return is_prefix ? arena_string(arena, path) : NULL;
}

static bool starts_with(MappedFile file, const char *magic, int64_t size) {
    return file.size >= size && memcmp(file.bytes, magic, (size_t)size) == 0;
}

static bool read_token_type(Megatron *megatron, Error *error) {
    static const int SIZES[] = {[TOKEN_U8] = 1,  [TOKEN_I8] = 1,  [TOKEN_I16] = 2,
                                [TOKEN_I32] = 4, [TOKEN_I64] = 8, [TOKEN_U16] = 2};
    int code = (uint8_t)megatron->index.bytes[TYPE_AT];
    if (code == TOKEN_F64 || code == TOKEN_F32) {
        return error_set(error, ERROR_INPUT, "it indexes floating-point numbers, not token ids");
    }
    if (code >= COUNT_OF(SIZES) || SIZES[code] == 0) {
        return error_set(error, ERROR_INPUT, "unknown token type %d", code);
    }
    megatron->type = (TokenType)code;
    megatron->token_size = SIZES[code];
    return true;
}

static bool read_header(Megatron *megatron, Error *error) {
    MappedFile index = megatron->index;
    if (starts_with(index, LEGACY_MAGIC, sizeof LEGACY_MAGIC)) {
        return error_set(error, ERROR_INPUT,
                         "Megatron's former \"lazy\" and \"cached\" indexes are not supported; "
                         "write the data with --dataset-impl mmap");
    }
    if (!starts_with(index, MAGIC, sizeof MAGIC)) {
        return error_set(error, ERROR_INPUT, "not a Megatron index: it must start with MMIDIDX");
    }
    if (index.size < HEADER_SIZE) {
        return error_set(error, ERROR_INPUT, "the file ends inside its header");
    }
    uint64_t version = LOAD(uint64_t, index.bytes + VERSION_AT, 0);
    if (version != 1) {
        return error_set(error, ERROR_INPUT, "version %" PRIu64 " is not supported, only 1",
                         version);
    }
    return read_token_type(megatron, error);
}

static bool locate_arrays(Megatron *megatron, Error *error) {
    MappedFile index = megatron->index;
    uint64_t sequences = LOAD(uint64_t, index.bytes + SEQUENCE_COUNT_AT, 0);
    uint64_t boundaries = LOAD(uint64_t, index.bytes + BOUNDARY_COUNT_AT, 0);
    uint64_t size = (uint64_t)index.size;
    bool is_bounded = sequences <= size && boundaries <= size;
    uint64_t expected = HEADER_SIZE + 12 * sequences + 8 * boundaries;
    if (is_bounded && sequences > 0 && size == expected + sequences) {
        return error_set(error, ERROR_INPUT,
                         "multimodal data, with a mode for each sequence, is not supported");
    }
    if (!is_bounded || size != expected) {
        return error_set(error, ERROR_INPUT,
                         "its %" PRIu64 " bytes do not match the header's %" PRIu64
                         " sequences and %" PRIu64 " document boundaries; is it cut short?",
                         size, sequences, boundaries);
    }
    megatron->sequence_count = (int64_t)sequences;
    megatron->lengths = index.bytes + HEADER_SIZE;
    megatron->offsets = megatron->lengths + 4 * sequences;
    megatron->boundaries = boundaries > 1 ? megatron->offsets + 8 * sequences : NULL;
    megatron->document_count = (int64_t)(boundaries > 1 ? boundaries - 1 : sequences);
    return true;
}

static void release_pages_at_times(const Megatron *megatron, int64_t entries_read) {
    if (entries_read % ENTRIES_BETWEEN_RELEASES == 0) {
        megatron_release_pages(megatron);
    }
}

static bool check_sequences(const Megatron *megatron, Error *error) {
    int64_t end = 0;
    for (int64_t sequence = 0; sequence < megatron->sequence_count; sequence++) {
        int32_t length = LOAD(int32_t, megatron->lengths, sequence);
        int64_t offset = LOAD(int64_t, megatron->offsets, sequence);
        if (offset != end) {
            return error_set(error, ERROR_INPUT,
                             "sequence %" PRId64 " starts at byte %" PRId64
                             ", but those before it end at byte %" PRId64,
                             sequence + 1, offset, end);
        }
        if (length < 0 || __builtin_add_overflow(end, length * megatron->token_size, &end)) {
            return error_set(error, ERROR_INPUT, "sequence %" PRId64 " has a length of %d",
                             sequence + 1, length);
        }
        release_pages_at_times(megatron, sequence + 1);
    }
    if (end != megatron->tokens.size) {
        return error_set(error, ERROR_INPUT,
                         "it describes %" PRId64 " bytes of tokens, but %s.bin has %" PRId64, end,
                         megatron->prefix, megatron->tokens.size);
    }
    return true;
}

static bool check_boundaries(const Megatron *megatron, Error *error) {
    if (megatron->boundaries == NULL) {
        return true;
    }
    int64_t first = LOAD(int64_t, megatron->boundaries, 0);
    int64_t last = LOAD(int64_t, megatron->boundaries, megatron->document_count);
    if (first != 0 || last != megatron->sequence_count) {
        return error_set(error, ERROR_INPUT,
                         "the documents' boundaries run from %" PRId64 " to %" PRId64
                         ", not from 0 to the sequence count, %" PRId64,
                         first, last, megatron->sequence_count);
    }
    for (int64_t document = 0; document < megatron->document_count; document++) {
        int64_t start = LOAD(int64_t, megatron->boundaries, document);
        if (LOAD(int64_t, megatron->boundaries, document + 1) < start) {
            return error_set(error, ERROR_INPUT, "document %" PRId64 " ends before it starts",
                             document + 1);
        }
        release_pages_at_times(megatron, document + 1);
    }
    return true;
}

static Megatron *new_megatron(const char *prefix) {
    Megatron *megatron = NEW(Megatron);
    megatron->prefix = arena_string(&megatron->arena, prefix);
    return megatron;
}

static Megatron *check_or_close(Megatron *megatron, Error *error) {
    if (!read_header(megatron, error) || !locate_arrays(megatron, error) ||
        !check_sequences(megatron, error) || !check_boundaries(megatron, error)) {
        error_add_context(error, "%s.idx", megatron->prefix);
        megatron_close(megatron);
        return NULL;
    }
    megatron_release_pages(megatron);
    return megatron;
}

Megatron *megatron_open(const char *prefix, Error *error) {
    Megatron *megatron = new_megatron(prefix);
    megatron->is_mapped = true;
    if (!file_map(arena_format(&megatron->arena, "%s.idx", prefix), &megatron->index, error) ||
        !file_map(arena_format(&megatron->arena, "%s.bin", prefix), &megatron->tokens, error)) {
        megatron_close(megatron);
        return NULL;
    }
    return check_or_close(megatron, error);
}

Megatron *megatron_open_bytes(const char *prefix, MappedFile index, MappedFile tokens,
                              Error *error) {
    Megatron *megatron = new_megatron(prefix);
    megatron->index = index;
    megatron->tokens = tokens;
    return check_or_close(megatron, error);
}

void megatron_close(Megatron *megatron) {
    if (megatron == NULL) {
        return;
    }
    if (megatron->is_mapped) {
        file_unmap(&megatron->index);
        file_unmap(&megatron->tokens);
    }
    arena_free(&megatron->arena);
    free(megatron);
}

int64_t megatron_document_count(const Megatron *megatron) {
    return megatron->document_count;
}

int64_t megatron_token_count(const Megatron *megatron) {
    return megatron->tokens.size / megatron->token_size;
}

int64_t megatron_document_start(const Megatron *megatron, int64_t document) {
    int64_t sequence =
        megatron->boundaries == NULL ? document : LOAD(int64_t, megatron->boundaries, document);
    if (sequence == megatron->sequence_count) {
        return megatron_token_count(megatron);
    }
    return LOAD(int64_t, megatron->offsets, sequence) / megatron->token_size;
}

static int64_t document_of_token(const Megatron *megatron, int64_t position) {
    int64_t low = 0;
    int64_t high = megatron->document_count;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        if (megatron_document_start(megatron, middle) <= position) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}

static int64_t token_at(const Megatron *megatron, int64_t position) {
    const char *tokens = megatron->tokens.bytes;
    switch (megatron->type) {
    case TOKEN_U8:
        return LOAD(uint8_t, tokens, position);
    case TOKEN_I8:
        return LOAD(int8_t, tokens, position);
    case TOKEN_I16:
        return LOAD(int16_t, tokens, position);
    case TOKEN_U16:
        return LOAD(uint16_t, tokens, position);
    case TOKEN_I32:
        return LOAD(int32_t, tokens, position);
    default:
        return LOAD(int64_t, tokens, position);
    }
}

bool megatron_read(const Megatron *megatron, int64_t start, int64_t count, int32_t vocabulary_size,
                   int32_t *ids, Error *error) {
    for (int64_t index = 0; index < count; index++) {
        int64_t id = token_at(megatron, start + index);
        if (id < 0 || id >= vocabulary_size) {
            return error_set(error, ERROR_INPUT,
                             "%s.bin: document %" PRId64 ": the token id %" PRId64
                             " is outside the vocabulary of %d; is it from another tokenizer?",
                             megatron->prefix, document_of_token(megatron, start + index) + 1, id,
                             vocabulary_size);
        }
        ids[index] = (int32_t)id;
    }
    return true;
}

void megatron_release_pages(const Megatron *megatron) {
    if (megatron->is_mapped) {
        file_release_pages(megatron->index.bytes, megatron->index.size);
        file_release_pages(megatron->tokens.bytes, megatron->tokens.size);
    }
}
