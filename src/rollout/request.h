// What the engine is asked for, and what it reports.
#pragma once

#include <math.h>

#include "models/model.h"
#include "rollout/stop_strings.h"
#include "text/tokenizer.h"

// Applied in this order, as in transformers. Tokens that tie with the last one kept are kept too.
typedef struct {
    double temperature; // 0 takes the likeliest token, the lowest id of equals
    int64_t top_k;      // 0 is off
    double top_p;       // 1 is off
} Sampling;

// A draw depends on these, its position and its logits alone.
typedef struct {
    uint64_t seed;
    int64_t step;
    int64_t sample; // of the request's first sample; the others count on from it
} RandomKey;

typedef struct {
    const int32_t *items;
    int64_t count;
} Tokens;

Tokens tokens_copy(Arena *arena, Tokens tokens);

// A token that was given to a sample, between two of its turns, has this for a log-probability.
#define NOT_DRAWN NAN

static inline bool was_drawn(float log_probability) {
    return !isnan(log_probability);
}

// One of a request's samples, and what it has drawn so far, which may be nothing.
typedef struct {
    int64_t sample;
    Tokens tokens;
    const float *log_probabilities;
} BegunSample;

// The engine copies what it needs of this, but for the decoder's tokenizer.
typedef struct {
    Tokens prompt;
    int64_t samples; // how many completions
    int64_t max_new_tokens;
    Sampling sampling;
    RandomKey key;
    Tokens stop_ids; // the model's own are not implied
    bool has_turns;  // an ending only pauses a sample: see engine_resume()

    Decoder decoder; // as it starts; without a tokenizer there is no text, and no stop string
    StopStrings stop_strings;

    const Tokens *earlier_samples; // completions of this prompt to draft from; they change no token
    int64_t earlier_sample_count;

    // If set, the `samples` are these, which have not ended, of a request that may have had more.
    const BegunSample *begun;

    void *context; // comes back in each SampleUpdate
} Request;

// ERROR_INPUT unless the model can do what is asked, and the prompt is shorter than `longest`.
bool request_check(const Request *request, const ModelFacts *model, int64_t longest, Error *error);

typedef enum {
    ENDING_NONE,        // it goes on
    ENDING_STOP_ID,     // which is its last token, and is not in its text
    ENDING_STOP_STRING, // which its last token completed; its text ends before that string
    ENDING_LENGTH,      // `max_new_tokens`, or engine_longest()
    ENDING_FAILURE,     // of whoever was to reply to its turn; the engine itself never says so
} Ending;

// OpenAI's word for it.
static inline const char *finish_reason(Ending ending) {
    if (ending == ENDING_FAILURE) {
        return "error";
    }
    return ending == ENDING_LENGTH ? "length" : "stop";
}

// A sample that has grown. The arrays hold its whole completion so far.
typedef struct {
    int64_t request;
    void *context;
    int64_t sample; // from 0, in its request
    Ending ending;

    const int32_t *tokens;
    const float *log_probabilities; // at the temperature (1 if greedy), before top-k and top-p
    int64_t count;
    int64_t new_count; // the last so many were drawn, and not reported before
    int64_t room;      // how many more it may have

    const char *text; // of its turn: whole UTF-8, and never taken back; no zero byte need follow it
    int64_t text_size;
    int64_t new_text_size;
} SampleUpdate;
