#include <criterion/criterion.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/random.h"
#include "formats/megatron.h"
#include "support/megatron_sample.h"
#include "support/refusal.h"
#include "support/scratch.h"

enum {
    TYPE_I32 = 4,
    TYPE_U16 = 8,
};

static int64_t document_length(const Megatron *megatron, int64_t document) {
    return megatron_document_start(megatron, document + 1) -
           megatron_document_start(megatron, document);
}

// What megatron-core wrote for the documents [[7, 65535], [1]] and [[2, 3]], as uint16.
static const char INDEX[] = "MMIDIDX\0\0"
                            "\1\0\0\0\0\0\0\0\10\3\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0"
                            "\2\0\0\0\1\0\0\0\2\0\0\0"
                            "\0\0\0\0\0\0\0\0\4\0\0\0\0\0\0\0\6\0\0\0\0\0\0\0"
                            "\0\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0";
static const char TOKENS[] = "\7\0\xFF\xFF\1\0\2\0\3\0";

static Megatron *open_sample(const char *index, int64_t index_size, int64_t tokens_size,
                             Error *error) {
    return megatron_open_bytes("pair", (MappedFile){index, index_size},
                               (MappedFile){TOKENS, tokens_size}, error);
}

Test(megatron, the_sentences_of_a_document_are_joined) {
    Error error = {0};
    Megatron *megatron = open_sample(INDEX, sizeof INDEX - 1, sizeof TOKENS - 1, &error);
    cr_assert_not_null(megatron, "%s", error.message);
    cr_assert_eq(megatron_document_count(megatron), 2);
    cr_assert_eq(document_length(megatron, 0), 3);
    cr_assert_eq(document_length(megatron, 1), 2);
    int32_t ids[5];
    cr_assert(megatron_read(megatron, 0, 5, 65536, ids, &error));
    cr_assert_arr_eq(ids, ((int32_t[]){7, 65535, 1, 2, 3}), sizeof ids);
    cr_assert(!megatron_read(megatron, 3, 2, 3, ids, &error));
    assert_refused(&error, "pair.bin: document 2: the token id 3 is outside the vocabulary of 3");
    megatron_close(megatron);
}

Test(megatron, damage_is_named) {
    static const struct {
        int offset;
        char byte;
        const char *cause;
    } CASES[] = {
        {0, 'X', "pair.idx: not a Megatron index"},
        {9, 2, "version 2 is not supported"},
        {17, 7, "floating-point"},
        {17, 9, "unknown token type 9"},
        {17, TYPE_I32, "sequence 2 starts at byte 4, but those before it end at byte 8"},
        {25, -1, "do not match the header"},
        {42, 1, "describes 8 bytes of tokens, but pair.bin has 10"},
        {45, -1, "sequence 3 has a length of -"},
        {70, 1, "boundaries run from 1 to 3"},
        {78, 4, "document 2 ends before it starts"},
    };
    for (int64_t number = 0; number < COUNT_OF(CASES); number++) {
        char index[sizeof INDEX];
        memcpy(index, INDEX, sizeof INDEX);
        index[CASES[number].offset] = CASES[number].byte;
        Error error = {0};
        cr_assert_null(open_sample(index, sizeof INDEX - 1, sizeof TOKENS - 1, &error));
        assert_refused(&error, CASES[number].cause);
    }
    for (int64_t size = 0; size < COUNT_OF(INDEX) - 1; size++) {
        Error error = {0};
        cr_assert_null(open_sample(INDEX, size, sizeof TOKENS - 1, &error));
        assert_refused(&error, "pair.idx: ");
    }
}

Test(megatron, random_documents_are_read_back_in_every_type) {
    enum {
        COUNT = 20,
        MAX_LENGTH = 6,
    };
    static const struct {
        int type;
        int size;
        int32_t vocabulary_size;
    } TYPES[] = {{1, 1, 256},       {2, 1, 128},       {3, 2, 32768},
                 {4, 4, INT32_MAX}, {5, 8, INT32_MAX}, {8, 2, 65536}};
    for (uint64_t seed = 0; seed < 60; seed++) {
        __typeof__(TYPES[0]) type = TYPES[seed % COUNT_OF(TYPES)];
        int32_t lengths[COUNT];
        Buffer tokens = {0};
        for (int document = 0; document < COUNT; document++) {
            lengths[document] = (int32_t)random_below(seed, document, MAX_LENGTH + 1);
            for (int place = 0; place < lengths[document]; place++) {
                int64_t id = random_below(random_bits(seed, document), place, type.vocabulary_size);
                buffer_append(&tokens, &id, type.size);
            }
        }
        // A writer that never ends a document leaves only the first boundary.
        Buffer index = megatron_sample_index(
            &(MegatronSample){type.type, type.size, COUNT, lengths, 1, (int64_t[]){0}});
        Error error = {0};
        Megatron *megatron = megatron_open_bytes("pair", (MappedFile){index.bytes, index.size},
                                                 (MappedFile){tokens.bytes, tokens.size}, &error);
        cr_assert_eq(megatron_document_count(megatron), COUNT);
        for (int document = 0; document < COUNT; document++) {
            int32_t ids[MAX_LENGTH];
            cr_assert_eq(document_length(megatron, document), lengths[document]);
            cr_assert(megatron_read(megatron, megatron_document_start(megatron, document),
                                    lengths[document], type.vocabulary_size, ids, &error));
            for (int place = 0; place < lengths[document]; place++) {
                cr_assert_eq(ids[place], random_below(random_bits(seed, document), place,
                                                      type.vocabulary_size));
            }
        }
        megatron_close(megatron);
        buffer_free(&index);
        buffer_free(&tokens);
    }
}

// The tokens are a sparse file of 8 GiB.
Test(megatron, tokens_past_the_reach_of_32_bits_are_read) {
    const int64_t last = 2 * (int64_t)INT32_MAX + 2;
    Buffer index = megatron_sample_index(&(MegatronSample){
        TYPE_U16, 2, 4, (int32_t[]){INT32_MAX, INT32_MAX, 2, 1}, 3, (int64_t[]){0, 3, 4}});
    Error error = {0};
    cr_assert(file_write(scratch_path("large.idx"), index.bytes, index.size, &error));
    int descriptor = open(scratch_path("large.bin"), O_WRONLY | O_CREAT, 0600);
    cr_assert_eq(pwrite(descriptor, &(uint16_t){42}, 2, 2 * last), 2);
    close(descriptor);

    Megatron *megatron = megatron_open(scratch_path("large"), &error);
    cr_assert_not_null(megatron, "%s", error.message);
    cr_assert_eq(document_length(megatron, 0), last);
    int32_t id = 0;
    megatron_release_pages(megatron);
    cr_assert(megatron_read(megatron, megatron_document_start(megatron, 1), 1, 50, &id, &error));
    cr_assert_eq(id, 42);
    megatron_close(megatron);
    buffer_free(&index);
}

Test(megatron, a_pair_is_named_by_its_prefix_or_by_either_file) {
    Arena arena = {0};
    const char *prefix = scratch_path("text_document");
    cr_assert_null(megatron_prefix(&arena, prefix));
    const char *tokens = scratch_file("text_document.bin", "");
    cr_assert_null(megatron_prefix(&arena, tokens));
    Error error = {0};
    cr_assert_null(megatron_open(megatron_prefix(&arena, prefix), &error));
    assert_refused(&error, "text_document.idx: cannot read");
    const char *index = scratch_file("text_document.idx", "");
    cr_assert_str_eq(megatron_prefix(&arena, tokens), prefix);
    cr_assert_str_eq(megatron_prefix(&arena, index), prefix);
    arena_free(&arena);
}
