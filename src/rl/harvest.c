#include "rl/harvest.h"

#include <inttypes.h>
#include <math.h>

#include "base/hash.h"
#include "base/integer.h"
#include "base/utf8.h"
#include "rl/advantages.h"

enum {
    SHOWN_BYTES = 2000,      // of a prompt or a completion: half from each end
    MOST_UNSCORED_STEPS = 5, // in a row
};

Harvest harvest_start(const Rewards *rewards, Arena *arena) {
    return (Harvest){rewards, .parts = ARENA_ARRAY(arena, Mean, rewards_count(rewards))};
}

// The first reward decides. One that it passes over is neither right nor wrong.
static bool is_judged(const Completion *completion) {
    return completion_has_reward(completion) && !isnan(completion->verdict.parts[0].value);
}

static bool is_correct(const Completion *completion) {
    return is_judged(completion) && completion->verdict.parts[0].value >= 1;
}

static void add_verdict(Harvest *harvest, const Completion *completion, Arena *arena) {
    const RewardVerdict *verdict = &completion->verdict;
    if (!completion_has_reward(completion)) {
        if (harvest->failures++ == 0) {
            harvest->first_failure = arena_string(arena, verdict->total.failure);
        }
        return;
    }
    mean_add(&harvest->reward, verdict->total.value);
    if (is_judged(completion)) {
        mean_add(&harvest->correct, is_correct(completion));
    }
    for (int64_t part = 0; part < rewards_count(harvest->rewards); part++) {
        if (!isnan(verdict->parts[part].value)) {
            mean_add(&harvest->parts[part], verdict->parts[part].value);
        }
    }
}

static void add_turns(Harvest *harvest, const Completion *completion) {
    mean_add(&harvest->turns, (double)completion->counts.turns);
    mean_add(&harvest->calls, (double)completion->counts.calls);
    mean_add(&harvest->given_tokens, (double)(completion->length - completion->drawn_count));
    harvest->erring_calls += completion->counts.erring_calls;
}

void harvest_add(Harvest *harvest, const Completion *group, int64_t size, Arena *arena) {
    bool has_judged = false;
    bool has_correct = false;
    for (const Completion *completion = group; completion < group + size; completion++) {
        mean_add(&harvest->length, (double)completion->length);
        mean_add(&harvest->cut_off, completion->is_cut_off);
        harvest->longest = max64(harvest->longest, completion->length);
        int64_t bytes = completion->length * (int64_t)sizeof *completion->tokens;
        harvest->digest = hash_bytes(completion->tokens, bytes, harvest->digest);
        add_verdict(harvest, completion, arena);
        if (completion->messages != NULL) {
            add_turns(harvest, completion);
        }
        has_judged |= is_judged(completion);
        has_correct |= is_correct(completion);
    }
    mean_add(&harvest->no_variance, !group_has_variance(group, size));
    if (has_judged) {
        mean_add(&harvest->any_correct, has_correct);
    }
}

static void report_turns(const Harvest *harvest, const char *prefix, Arena *keys,
                         Figures *figures) {
    figures_add(figures, arena_format(keys, "%sturns", prefix), mean_value(harvest->turns));
    figures_add(figures, arena_format(keys, "%sreply_length", prefix),
                mean_value(harvest->given_tokens));
    figures_add(figures, arena_format(keys, "%stool_calls", prefix), mean_value(harvest->calls));
    figures_add(figures, arena_format(keys, "%stool_error_share", prefix),
                (double)harvest->erring_calls / fmax(harvest->calls.sum, 1));
}

void harvest_report_rewards(const Harvest *harvest, const char *prefix, Figures *figures) {
    Arena keys = {0};
    figures_add(figures, arena_format(&keys, "%sreward", prefix), mean_value(harvest->reward));
    int64_t parts = rewards_count(harvest->rewards);
    for (int64_t part = 0; parts > 1 && part < parts; part++) {
        const char *label = rewards_label(harvest->rewards, part);
        figures_add(figures, arena_format(&keys, "%srewards/%s", prefix, label),
                    mean_value(harvest->parts[part]));
    }
    figures_add_count(figures, arena_format(&keys, "%sfailed_rewards", prefix), harvest->failures);
    arena_free(&keys);
}

void harvest_report(const Harvest *harvest, const char *prefix, Figures *figures) {
    harvest_report_rewards(harvest, prefix, figures);
    Arena keys = {0};
    figures_add(figures, arena_format(&keys, "%scompletion_length", prefix),
                mean_value(harvest->length));
    figures_add_count(figures, arena_format(&keys, "%slongest_completion", prefix),
                      harvest->longest);
    figures_add(figures, arena_format(&keys, "%struncated_share", prefix),
                mean_value(harvest->cut_off));
    figures_add_count(figures, arena_format(&keys, "%scompletion_tokens", prefix),
                      (int64_t)harvest->length.sum);
    buffer_format(&figures->members, ", \"%scompletion_digest\": \"%s\"", prefix,
                  hash_text(harvest->digest).text);
    if (harvest->turns.count > 0) {
        report_turns(harvest, prefix, &keys, figures);
    }
    arena_free(&keys);
}

bool failure_watch_check(FailureWatch *watch, const Harvest *harvest, int64_t step,
                         const Reporter *reporter, Error *error) {
    watch->unscored_steps = harvest->reward.count == 0 ? watch->unscored_steps + 1 : 0;
    if (watch->unscored_steps == MOST_UNSCORED_STEPS) {
        return error_set(error, ERROR_RUNTIME,
                         "every reward failed in %d steps in a row, so the run has stopped: %s",
                         MOST_UNSCORED_STEPS, harvest->first_failure);
    }
    if (harvest->failures > 0 && hash_string(harvest->first_failure, 0) != watch->last_failure) {
        watch->last_failure = hash_string(harvest->first_failure, 0);
        report_message(reporter,
                       "step %" PRId64 ": rewards that failed: %" PRId64 "; the first: %s", step,
                       harvest->failures, harvest->first_failure);
    }
    return true;
}

void harvest_warn_of_held_out(const Harvest *harvest, const Reporter *reporter) {
    if (harvest->failures > 0) {
        report_message(reporter,
                       "warning: held-out rewards that failed: %" PRId64 "; the first: %s",
                       harvest->failures, harvest->first_failure);
    }
}

// --- Samples ---

static void append_shortened(Buffer *json, Excerpt text) {
    Buffer shown = {0};
    utf8_append_shortened(&shown, text.bytes, text.size, SHOWN_BYTES);
    json_append_string(json, buffer_string(&shown), shown.size);
    buffer_free(&shown);
}

static void append_decoded(Buffer *json, const Tokenizer *tokenizer, Tokens tokens) {
    Buffer text = {0};
    tokenizer_decode(tokenizer, tokens.items, tokens.count, false, &text);
    append_shortened(json, excerpt_of_buffer(&text));
    buffer_free(&text);
}

static void append_sample(Buffer *json, const Completion *completion, const Tokenizer *tokenizer) {
    buffer_append_string(json, "{\"text\": ");
    if (completion->messages != NULL) {
        append_decoded(json, tokenizer, (Tokens){completion->tokens, completion->length});
    } else {
        append_shortened(json, completion->text);
    }
    buffer_append_string(json, ", \"reward\": ");
    json_append_number(json, completion->verdict.total.value);
    buffer_append_byte(json, '}');
}

void group_report_samples(const Completion *group, int64_t size, const Tokenizer *tokenizer,
                          Figures *figures) {
    const Completion *best = group;
    const Completion *worst = group;
    for (const Completion *completion = group; completion < group + size; completion++) {
        best = completion_rank(completion) > completion_rank(best) ? completion : best;
        worst = completion_rank(completion) <= completion_rank(worst) ? completion : worst;
    }
    Buffer *json = &figures->members;
    buffer_append_string(json, ", \"samples\": {\"prompt\": ");
    append_decoded(json, tokenizer, best->prompt);
    buffer_append_string(json, ", \"best\": ");
    append_sample(json, best, tokenizer);
    buffer_append_string(json, ", \"worst\": ");
    append_sample(json, worst, tokenizer);
    buffer_append_byte(json, '}');
}
