#include "rollout/request.h"

#include <inttypes.h>

#define MOST_SAMPLES 65536

Tokens tokens_copy(Arena *arena, Tokens tokens) {
    int32_t *items = ARENA_ARRAY(arena, int32_t, tokens.count);
    for (int64_t index = 0; index < tokens.count; index++) {
        items[index] = tokens.items[index];
    }
    return (Tokens){items, tokens.count};
}

static bool check_ids(const char *what, Tokens tokens, const ModelFacts *model, Error *error) {
    for (int64_t index = 0; index < tokens.count; index++) {
        if (tokens.items[index] < 0 || tokens.items[index] >= model->vocabulary_size) {
            return error_set(error, ERROR_INPUT,
                             "%s has the id %d, and the model has %" PRId64 " tokens", what,
                             tokens.items[index], model->vocabulary_size);
        }
    }
    return true;
}

static bool check_prompt(Tokens prompt, const ModelFacts *model, int64_t longest, Error *error) {
    if (prompt.count < 1) {
        return error_set(error, ERROR_INPUT, "the prompt has no tokens");
    }
    if (prompt.count >= longest) {
        return error_set(error, ERROR_INPUT,
                         "the prompt has %" PRId64 " tokens, which leaves none of the %s%" PRId64
                         " positions for a completion",
                         prompt.count, longest == model->position_limit ? "model's " : "", longest);
    }
    return check_ids("the prompt", prompt, model, error);
}

static bool check_numbers(const Request *request, Error *error) {
    Sampling sampling = request->sampling;
    if (request->samples < 1 || request->samples > MOST_SAMPLES) {
        return error_set(error, ERROR_INPUT, "a prompt has from 1 to %d samples", MOST_SAMPLES);
    }
    if (request->max_new_tokens < 1) {
        return error_set(error, ERROR_INPUT, "a completion must be allowed at least 1 token");
    }
    if (!(sampling.temperature >= 0) || sampling.top_k < 0) {
        return error_set(error, ERROR_INPUT, "temperature and top_k must be at least 0");
    }
    return (sampling.top_p > 0 && sampling.top_p <= 1) ||
           error_set(error, ERROR_INPUT, "top_p must be above 0 and at most 1");
}

static bool check_stop_strings(const Request *request, Error *error) {
    if (request->stop_strings.count > 0 && request->decoder.tokenizer == NULL) {
        return error_set(error, ERROR_INPUT, "stop strings need a tokenizer");
    }
    for (int64_t index = 0; index < request->stop_strings.count; index++) {
        if (request->stop_strings.items[index][0] == '\0') {
            return error_set(error, ERROR_INPUT, "a stop string is empty");
        }
    }
    return true;
}

bool request_check(const Request *request, const ModelFacts *model, int64_t longest, Error *error) {
    bool ok = check_prompt(request->prompt, model, longest, error) &&
              check_numbers(request, error) && check_stop_strings(request, error);
    for (int64_t index = 0; ok && index < request->earlier_sample_count; index++) {
        ok = check_ids("an earlier sample", request->earlier_samples[index], model, error);
    }
    for (int64_t index = 0; ok && request->begun != NULL && index < request->samples; index++) {
        ok = check_ids("a begun sample", request->begun[index].tokens, model, error);
    }
    return ok;
}
