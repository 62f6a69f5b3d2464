// Usage: tokenize TOKENIZER.json|FOLDER < REQUESTS
//
// Answers each line of JSON with one:
//   {"text": "…", "special": true, "ranges": true} -> {"ids": […], "ranges": […], "seconds": 0.1}
//   {"ids": […], "special": true}                  -> {"text": "…"}
// "special" adds the post-processor's tokens, or keeps special tokens in the text. The seconds are
// the CPU's. A text encoder's folder takes other requests:
//   {"text": "…", "length": 77} -> {"ids": […], "count": 5, "was_cut": false}
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/file.h"
#include "base/memory.h"
#include "formats/json.h"
#include "text/fixed_length.h"
#include "text/tokenizer.h"

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void print_ids(const int32_t *ids, int64_t count) {
    for (int64_t index = 0; index < count; index++) {
        printf("%s%d", index ? "," : "", ids[index]);
    }
}

static void print_encoding(const Int32Array *ids, const ByteRangeArray *ranges, double seconds) {
    printf("{\"seconds\": %.6f, \"ids\": [", seconds);
    print_ids(ids->items, ids->count);
    printf("], \"ranges\": [");
    for (int64_t index = 0; index < ranges->count; index++) {
        ByteRange range = ranges->items[index];
        printf("%s[%" PRId64 ",%" PRId64 "]", index ? "," : "", range.start, range.end);
    }
    printf("]}\n");
}

static void encode(Encoder *encoder, json_object *request, Error *error) {
    json_object *text = json_member(request, "text");
    bool special = json_boolean_or(request, "special", false, error);
    bool wants_ranges = json_boolean_or(request, "ranges", false, error);
    Int32Array ids = {0};
    ByteRangeArray ranges = {0};
    double start = cpu_seconds();
    if (encoder_encode(encoder, json_object_get_string(text), json_object_get_string_len(text),
                       special, &ids, wants_ranges ? &ranges : NULL, error)) {
        print_encoding(&ids, &ranges, cpu_seconds() - start);
    }
    array_free(&ids);
    array_free(&ranges);
}

static void decode(const Tokenizer *tokenizer, json_object *request, Error *error) {
    json_object *list = json_array(request, "ids", error);
    Int32Array ids = {0};
    for (int64_t index = 0; index < json_count(list); index++) {
        array_push(&ids, json_object_get_int(json_item(list, index)));
    }
    Buffer text = {0};
    Buffer quoted = {0};
    bool special = json_boolean_or(request, "special", false, error);
    tokenizer_decode(tokenizer, ids.items, ids.count, !special, &text);
    json_append_string(&quoted, buffer_string(&text), text.size);
    printf("{\"text\": %s}\n", buffer_string(&quoted));
    array_free(&ids);
    buffer_free(&text);
    buffer_free(&quoted);
}

static void encode_fixed(FixedTokenizer *tokenizer, json_object *request, Error *error) {
    const char *text = json_string(request, "text", error);
    int64_t length = json_integer(request, "length", 0, INT32_MAX, error);
    int32_t *ids = NEW_ARRAY(int32_t, length);
    FixedFit fit;
    if (!error_failed(error) && fixed_tokenizer_encode(tokenizer, text, length, ids, &fit, error)) {
        printf("{\"count\": %" PRId64 ", \"was_cut\": %s, \"ids\": [", fit.count,
               fit.was_cut ? "true" : "false");
        print_ids(ids, length);
        printf("]}\n");
    }
    free(ids);
}

// Either `fixed` or the other two are NULL.
static void serve(FixedTokenizer *fixed, const Tokenizer *tokenizer, Encoder *encoder,
                  Error *error) {
    char *line = NULL;
    size_t capacity = 0;
    for (int64_t number = 1; !error_failed(error); number++) {
        int64_t size = getline(&line, &capacity, stdin);
        json_object *request = NULL;
        if (size < 0 || !json_parse(line, size, number, &request, error)) {
            break;
        }
        if (fixed != NULL) {
            encode_fixed(fixed, request, error);
        } else if (json_member(request, "text") != NULL) {
            encode(encoder, request, error);
        } else {
            decode(tokenizer, request, error);
        }
        json_object_put(request);
    }
    free(line);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: tokenize TOKENIZER.json|FOLDER < REQUESTS\n");
        return ERROR_INPUT;
    }
    Error error = {0};
    bool is_folder = folder_exists(argv[1]);
    FixedTokenizer *fixed = is_folder ? fixed_tokenizer_open(argv[1], &error) : NULL;
    Tokenizer *tokenizer = is_folder ? NULL : tokenizer_load(argv[1], &error);
    Encoder *encoder = tokenizer != NULL ? encoder_create(tokenizer) : NULL;
    serve(fixed, tokenizer, encoder, &error);
    encoder_free(encoder);
    tokenizer_free(tokenizer);
    fixed_tokenizer_close(fixed);
    if (error_failed(&error)) {
        fprintf(stderr, "%s\n", error.message);
    }
    return (int)error.kind;
}
