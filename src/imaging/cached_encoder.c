#include "imaging/cached_encoder.h"

#include <inttypes.h>
#include <math.h>

#include "base/hash.h"
#include "base/integer.h"
#include "imaging/fingerprint.h"

enum {
    // Raise it with any change to what an encoder computes.
    ENCODING_VERSION = 1,
    // Shorter lists are done before anyone could read of their progress.
    LONG_LIST = 64,
};

void cached_encoder_set_output(CachedEncoder *encoder, Value encoded) {
    Graph *graph = encoder->frozen.graph;
    Shape shape = graph_shape(graph, encoded);
    graph_output(graph, "encoded", encoded);
    encoder->dtype = graph_dtype(graph, encoded);
    encoder->elements = shape_product(shape, 1, shape.rank);
}

void cached_encoder_free(CachedEncoder *encoder) {
    frozen_free(&encoder->frozen);
    text_input_free(&encoder->input);
    prompt_cache_close(&encoder->cache);
    free(encoder->results);
    array_free(&encoder->missing);
    *encoder = (CachedEncoder){0};
}

static bool start(CachedEncoder *encoder, FrozenOptions options, Error *error) {
    encoder->fingerprint = hash_string(dtype_name(encoder->dtype), ENCODING_VERSION);
    if (!frozen_fingerprint(&encoder->frozen, options, &encoder->fingerprint, error) ||
        !text_input_open(&encoder->input, error)) {
        return false;
    }
    prompt_cache_open(&encoder->cache, encoder->elements * dtype_size(encoder->dtype));
    encoder->results = NEW_ARRAY(char, encoder->input.batch * encoder->cache.entry_bytes);
    return true;
}

// Of the prompt at that place in the batch. Its ids stand for the text, the tokenizer and the
// length.
static uint64_t key_at(const CachedEncoder *encoder, int64_t place) {
    const TextInput *input = &encoder->input;
    return hash_bytes(input->ids + place * input->tokens, input->tokens * (int64_t)sizeof(int32_t),
                      encoder->fingerprint);
}

bool cached_encoder_survey(CachedEncoder *encoder, const char *const *prompts, int64_t count,
                           FrozenOptions options, int64_t *cut, Error *error) {
    if (encoder->results == NULL && !start(encoder, options, error)) {
        return false;
    }
    const Reporter *progress = count >= LONG_LIST ? options.reporter : NULL;
    PromptList *missing = &encoder->missing;
    missing->count = 0;
    Map seen = {0};
    for (int64_t index = 0; index < count; index++) {
        FixedFit fit;
        if (!text_input_set(&encoder->input, 0, prompts[index], &fit, error)) {
            error_add_context(error, "prompt %" PRId64, index + 1);
            break;
        }
        *cut += fit.was_cut;
        uint64_t key = key_at(encoder, 0);
        if (!map_get(&seen, &key, sizeof key, false) &&
            !prompt_cache_read(&encoder->cache, key, encoder->results)) {
            array_push(missing, prompts[index]);
        }
        map_put(&seen, &key, sizeof key, true);
        report_progress(progress, index + 1, count, "Looking for %s's prompts in the cache",
                        encoder->name);
    }
    map_free(&seen);
    if (missing->count > 0 && !error_failed(error)) {
        prompt_cache_reserve(&encoder->cache, missing->count, options.reporter, error);
    }
    return !error_failed(error);
}

static bool keep_result(CachedEncoder *encoder, int64_t place, const char *prompt, Error *error) {
    const char *result = encoder->results + place * encoder->cache.entry_bytes;
    for (int64_t index = 0; index < encoder->elements; index++) {
        if (!isfinite(dtype_load(encoder->dtype, result, index))) {
            return error_set(error, ERROR_RUNTIME,
                             "%s: its result is not finite for the prompt \"%s\"",
                             encoder->frozen.folder, prompt);
        }
    }
    return prompt_cache_write(&encoder->cache, key_at(encoder, place), result, error);
}

static void encode_batch(CachedEncoder *encoder, const char *const *prompts, int64_t count,
                         Error *error) {
    Executable *executable = encoder->frozen.executable;
    for (int64_t place = 0; place < count; place++) {
        text_input_set(&encoder->input, place, prompts[place], NULL, error);
    }
    text_input_write(&encoder->input, executable);
    executable_run(executable);
    executable_read(executable, "encoded", encoder->results, error);
    for (int64_t place = 0; place < count && !error_failed(error); place++) {
        keep_result(encoder, place, prompts[place], error);
    }
}

static void encode_all(CachedEncoder *encoder, PromptList prompts, FrozenOptions options,
                       Error *error) {
    const Reporter *progress = prompts.count >= LONG_LIST ? options.reporter : NULL;
    frozen_load(&encoder->frozen, options, error);
    for (int64_t done = 0; done < prompts.count && !error_failed(error);) {
        int64_t count = min64(encoder->input.batch, prompts.count - done);
        encode_batch(encoder, prompts.items + done, count, error);
        done += count;
        report_progress(progress, done, prompts.count, "Encoding prompts with %s", encoder->name);
    }
    frozen_unload(&encoder->frozen);
}

// Into the first of the results.
static bool fetch(const CachedEncoder *encoder, const char *prompt, Error *error) {
    return text_input_set(&encoder->input, 0, prompt, NULL, error) &&
           prompt_cache_read(&encoder->cache, key_at(encoder, 0), encoder->results);
}

bool cached_encoder_encode(CachedEncoder *encoder, int64_t share, int64_t shares,
                           FrozenOptions options, Error *error) {
    PromptList own = {0};
    for (int64_t index = share; index < encoder->missing.count; index += shares) {
        const char *prompt = encoder->missing.items[index];
        if (prompt != NULL && !fetch(encoder, prompt, error)) {
            array_push(&own, prompt);
        }
        encoder->missing.items[index] = NULL;
    }
    if (own.count > 0 && !error_failed(error)) {
        encode_all(encoder, own, options, error);
    }
    array_free(&own);
    return !error_failed(error);
}

bool cached_encoder_read(const CachedEncoder *encoder, const char *prompt, DType dtype,
                         void *encoded, Error *error) {
    if (encoder->results != NULL && fetch(encoder, prompt, error)) {
        dtype_convert(dtype, encoded, encoder->dtype, encoder->results, encoder->elements);
        return true;
    }
    return error_set(error, ERROR_RUNTIME,
                     "%s's encoding of a prompt has left the cache, or is damaged; the next run "
                     "makes it again: \"%s\"",
                     encoder->name, prompt);
}
