// Parquet and Megatron's pairs. An input that starts with M is a pair: after that letter, a byte
// that counts the last bytes, which are the tokens, and then the index.
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/memory.h"
#include "formats/json.h"
#include "formats/megatron.h"
#include "formats/parquet/parquet.h"
#include "support/fuzz.h"
#include "support/megatron_sample.h"
#include "support/parquet_sample.h"

enum {
    MAX_ROWS = 300, // a small file may rightly have millions
    VOCABULARY_SIZE = 1000,
};

// A row is one that a JSON file could have given.
static void require_valid_json(json_object *row) {
    FUZZ_REQUIRE(json_object_is_type(row, json_type_object));
    size_t size = 0;
    const char *text = json_object_to_json_string_length(row, JSON_C_TO_STRING_PLAIN, &size);
    Error error = {0};
    json_object *copy = NULL;
    FUZZ_REQUIRE(json_parse(text, (int64_t)size, 1, &copy, &error) ||
                 strstr(error.message, "nest") != NULL);
    json_object_put(copy);
}

static void run_parquet(const char *bytes, int64_t size) {
    Error error = {0};
    ParquetReader *reader = parquet_open_bytes("input", bytes, size, &error);
    FUZZ_REQUIRE_OUTCOME(reader != NULL, &error);
    if (reader == NULL) {
        return;
    }
    int64_t count = parquet_row_count(reader);
    for (int64_t index = 0; index < min64(count, MAX_ROWS) && !error_failed(&error); index++) {
        json_object *row = parquet_next_row(reader, &error);
        FUZZ_REQUIRE_OUTCOME(row != NULL, &error);
        if (row != NULL) {
            require_valid_json(row);
            json_object_put(row);
        } else if (parquet_bad_row_cause(reader) != NULL) {
            error.kind = ERROR_NONE;
        } else {
            FUZZ_REQUIRE(strstr(error.message, "input: row group ") == error.message);
        }
    }
    FUZZ_REQUIRE(count > MAX_ROWS || parquet_next_row(reader, &error) == NULL);
    parquet_close(reader);
}

static void run_megatron(MappedFile index, MappedFile tokens) {
    Error error = {0};
    Megatron *megatron = megatron_open_bytes("input", index, tokens, &error);
    FUZZ_REQUIRE_OUTCOME(megatron != NULL, &error);
    if (megatron == NULL) {
        return;
    }
    int64_t start = 0;
    for (int64_t document = 0; document < megatron_document_count(megatron); document++) {
        int64_t length = megatron_document_start(megatron, document + 1) -
                         megatron_document_start(megatron, document);
        FUZZ_REQUIRE(megatron_document_start(megatron, document) == start && length >= 0);
        int32_t ids[UINT8_MAX];
        error.kind = ERROR_NONE;
        bool ok = megatron_read(megatron, start, length, VOCABULARY_SIZE, ids, &error);
        FUZZ_REQUIRE_OUTCOME(ok, &error);
        start += length;
    }
    FUZZ_REQUIRE(start == megatron_token_count(megatron));
    megatron_close(megatron);
}

static void run(const char *bytes, int64_t size) {
    if (size < 2 || bytes[0] != 'M') {
        run_parquet(bytes, size);
        return;
    }
    int64_t tokens_size = min64((uint8_t)bytes[1], size - 2);
    int64_t index_size = size - 2 - tokens_size;
    // A block of its own, so that the sanitizer sees a read past its end.
    char *index = memcpy(NEW_ARRAY(char, index_size), bytes + 2, (size_t)index_size);
    run_megatron((MappedFile){index, index_size},
                 (MappedFile){bytes + size - tokens_size, tokens_size});
    free(index);
}

static void add_megatron_seed(FuzzSeeds *seeds) {
    static const uint16_t TOKENS[] = {5, 999, 0, 7, 8, 9};
    Buffer index = megatron_sample_index(
        &(MegatronSample){8, 2, 3, (int32_t[]){2, 1, 3}, 4, (int64_t[]){0, 2, 2, 3}});
    Buffer seed = {0};
    buffer_format(&seed, "M%c", (int)sizeof TOKENS);
    buffer_append(&seed, index.bytes, index.size);
    buffer_append(&seed, TOKENS, sizeof TOKENS);
    array_push(seeds, seed);
    buffer_free(&index);
}

static void add_seeds(FuzzSeeds *seeds) {
    static const Codec CODECS[] = {CODEC_NONE, CODEC_NONE,    CODEC_SNAPPY,    CODEC_GZIP,
                                   CODEC_ZSTD, CODEC_LZ4_RAW, CODEC_LZ4_HADOOP};
    for (int64_t index = 0; index < COUNT_OF(CODECS); index++) {
        ParquetSample sample = parquet_sample_of_everything();
        sample.codec = CODECS[index];
        sample.is_v2 = index % 2 == 1;
        array_push(seeds, parquet_sample_write(&sample));
    }
    add_megatron_seed(seeds);
}

static const char *const WORDS[] = {"PAR1", "PARE", "array", "_tuple", "MMIDIDX", "TNTIDX", NULL};

FUZZ_TARGET(binary_data, .run = run, .add_seeds = add_seeds, .words = WORDS, .mutations = 10000)
