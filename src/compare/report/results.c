// The sections on what was measured.
#include <math.h>
#include <string.h>
#include <sys/wait.h>

#include "compare/folder.h"
#include "compare/report/figures.h"

// Above this, NO_GAIN says more about the machine than about the setting.
static const double UNSTEADY_SCATTER = 0.05;

static const char *word_verdict(Document *document, const Comparison *comparison) {
    static const Phrase MEANINGS[] = {PHRASE_FASTER, PHRASE_SLOWER, PHRASE_NO_GAIN};
    const Side *sides = comparison->sides;
    if (comparison->verdict == VERDICT_RUN_FAILED) {
        return document_say(document, RUN_FAILED,
                            sides[array_last(&comparison->runs).side].setting);
    }
    const char *blanks[] = {sides[SIDE_B].setting, sides[SIDE_A].setting,
                            arena_format(&document->arena, "%.2f", 1 + comparison->gain.gain)};
    return phrase_fill(&document->arena, document->language, MEANINGS[comparison->verdict], blanks);
}

static void add_headline_figures(Document *document, const Comparison *comparison) {
    Gain gain = comparison->gain;
    Measure a = comparison->sides[SIDE_A].measure;
    Measure b = comparison->sides[SIDE_B].measure;
    Table *table = &document_add(document, BLOCK_FIGURES, NULL)->table;
    table_add_row(table, document_say(document, NAME), document_say(document, VALUE),
                  document_say(document, REMARK));
    table_add_row(table, document_say(document, GAIN), as_change(document, gain.gain),
                  document_say(document, INTERVAL, as_change(document, gain.low),
                               as_change(document, gain.high)));
    table_add_row(table, document_say(document, TOKENS_PER_SECOND),
                  as_count(document, measure_speed(b)),
                  document_say(document, FROM_A, as_count(document, measure_speed(a))));
    add_agreement_row(document, table, comparison);
    table_add_row(table, document_say(document, PROFILE), profile_status_name(comparison->profile),
                  document_say(document, EXPLAINS_ONLY));
}

void section_verdict(Document *document, const Comparison *comparison) {
    static const Tone TONES[] = {TONE_GOOD, TONE_BAD, TONE_NEUTRAL, TONE_BAD};
    Block *block = document_add(document, BLOCK_VERDICT, word_verdict(document, comparison));
    block->label = verdict_name(comparison->verdict);
    block->tone = TONES[comparison->verdict];
    if (comparison->verdict != VERDICT_RUN_FAILED) {
        add_headline_figures(document, comparison);
    }
    double scatter = comparison->gain.scatter;
    if (comparison->verdict == VERDICT_NO_GAIN && scatter > UNSTEADY_SCATTER) {
        document_add(document, BLOCK_PARAGRAPH,
                     document_say(document, UNSTEADY, as_percent(document, scatter)));
    }
}

static const char *word_status(Document *document, int status) {
    if (status < 0) {
        return document_say(document, NOT_STARTED);
    }
    if (WIFSIGNALED(status)) {
        return document_say(document, SIGNAL, as_count(document, WTERMSIG(status)),
                            strsignal(WTERMSIG(status)));
    }
    return document_say(document, EXIT_CODE, as_count(document, WEXITSTATUS(status)));
}

void section_failures(Document *document, const Comparison *comparison) {
    int64_t failures = 0;
    for (int64_t index = 0; index < comparison->runs.count; index++) {
        const Run *run = &comparison->runs.items[index];
        if (run->failure == NULL) {
            continue;
        }
        if (failures++ == 0) {
            document_add(document, BLOCK_HEADING, document_say(document, FAILURE));
        }
        const char *cause = run->status > 0 ? word_status(document, run->status) : run->failure;
        const char *log = arena_format(&document->arena, COMPARE_RUNS "/%s/log.txt", run->name);
        document_add(document, BLOCK_PARAGRAPH,
                     document_say(document, FAILED_RUN, run->name,
                                  comparison->sides[run->side].setting, cause, log));
        document_add(document, BLOCK_LOG,
                     run->log_end[0] != '\0' ? run->log_end : document_say(document, EMPTY_LOG));
    }
}

void section_speed(Document *document, const Comparison *comparison) {
    Measure a = comparison->sides[SIDE_A].measure;
    Measure b = comparison->sides[SIDE_B].measure;
    document_add(document, BLOCK_HEADING, document_say(document, SPEED));
    if (comparison->tokens_differ) {
        document_add(document, BLOCK_PARAGRAPH, document_say(document, OTHER_TOKENS));
    }
    if (comparison->outcome == OUTCOME_COMPLETIONS) {
        document_add(document, BLOCK_PARAGRAPH, document_say(document, SAMPLED_TOKENS));
    } else if (recipe_is_flow(&comparison->sides[SIDE_A].recipe)) {
        document_add(document, BLOCK_PARAGRAPH, document_say(document, IMAGE_TOKENS));
    }
    Table *table = add_sides_table(document, comparison, "");
    add_pair(document, table, document_say(document, MEAN_STEP), as_milliseconds, a.step_ms,
             b.step_ms);
    if (comparison_samples(comparison)) {
        add_pair(document, table, document_say(document, MEAN_ROLLOUT), as_milliseconds,
                 a.rollout_ms, b.rollout_ms);
    }
    add_pair(document, table, document_say(document, STEP_TOKENS), as_count, a.tokens, b.tokens);
    add_pair(document, table, document_say(document, TOKENS_PER_SECOND), as_count, measure_speed(a),
             measure_speed(b));
    add_pair(document, table, document_say(document, PEAK_MEMORY), document_bytes,
             (double)a.peak_bytes, (double)b.peak_bytes);
    chart_gain(document, comparison);
    document_add(document, BLOCK_PARAGRAPH,
                 document_say(document, METHOD, as_count(document, (double)comparison->rounds),
                              as_count(document, (double)comparison->steps),
                              as_count(document, (double)comparison->warmup)));
    document_add(document, BLOCK_PARAGRAPH,
                 document_say(document, THRESHOLD, as_percent(document, comparison->gain.threshold),
                              as_percent(document, LEAST_THRESHOLD),
                              as_percent(document, comparison->gain.scatter)));
}

void section_runs(Document *document, const Comparison *comparison) {
    document_add(document, BLOCK_HEADING, document_say(document, RUNS));
    if (comparison->verdict != VERDICT_RUN_FAILED) {
        chart_steps(document, comparison);
    }
    Table *table = &document_add(document, BLOCK_TABLE, NULL)->table;
    table->first_figure = 3;
    table_add_row(table, document_say(document, RUN), document_say(document, SETTING),
                  document_say(document, EXIT_STATUS), document_say(document, MEAN_STEP),
                  document_say(document, TOKENS_PER_SECOND), document_say(document, WHOLE_TIME));
    for (int64_t index = 0; index < comparison->runs.count; index++) {
        const Run *run = &comparison->runs.items[index];
        bool is_timed = run->round > 0 && run->failure == NULL;
        table_add_row(table, run->name, comparison->sides[run->side].setting,
                      word_status(document, run->status),
                      is_timed ? as_milliseconds(document, run->measure.step_ms) : NOTHING,
                      is_timed ? as_count(document, measure_speed(run->measure)) : NOTHING,
                      arena_format(&document->arena, "%.1f s", run->seconds));
    }
}

static void add_profile_tables(Document *document, const Comparison *comparison) {
    const SideProfile *a = &comparison->sides[SIDE_A].profile;
    const SideProfile *b = &comparison->sides[SIDE_B].profile;
    Table *kernels = add_sides_table(document, comparison, "");
    add_pair(document, kernels, document_say(document, LAUNCHES), as_count, (double)a->launches,
             (double)b->launches);
    add_pair(document, kernels, document_say(document, DISTINCT_KERNELS), as_count,
             (double)a->distinct_kernels, (double)b->distinct_kernels);
    add_pair(document, kernels, document_say(document, MFU), as_percent, a->mfu, b->mfu);

    Table *phases = add_sides_table(document, comparison, document_say(document, PHASE));
    for (StepPhase phase = 0; phase < PHASES; phase++) {
        add_pair(document, phases, word_phase(document, phase), as_milliseconds, a->phase_ms[phase],
                 b->phase_ms[phase]);
    }
    add_pair(document, phases, document_say(document, PROFILED_STEP), as_milliseconds, a->step_ms,
             b->step_ms);
}

static const char *word_phase_change(Document *document, const Side *sides, StepPhase phase) {
    return arena_format(&document->arena, "%+.2f ms",
                        sides[SIDE_B].profile.phase_ms[phase] -
                            sides[SIDE_A].profile.phase_ms[phase]);
}

void section_profile(Document *document, const Comparison *comparison) {
    static const Phrase REASONS[] = {
        [PROFILE_NOT_TAKEN] = PHRASE_PROFILE_NOT_TAKEN,
        [PROFILE_FAILED] = PHRASE_PROFILE_FAILED,
        [PROFILE_OTHER_DEVICE] = PHRASE_PROFILE_OTHER_DEVICE,
        [PROFILE_OTHER_TOKENS] = PHRASE_PROFILE_OTHER_TOKENS,
        [PROFILE_UNTYPICAL] = PHRASE_PROFILE_UNTYPICAL,
        [PROFILE_SOUND] = PHRASE_PROFILE_SOUND,
    };
    const Side *sides = comparison->sides;
    const char *blanks[] = {profile_status_name(comparison->profile),
                            as_percent(document, PROFILE_TOLERANCE)};
    document_add(document, BLOCK_HEADING, document_say(document, PROFILE));
    document_add(
        document, BLOCK_PARAGRAPH,
        phrase_fill(&document->arena, document->language, REASONS[comparison->profile], blanks));
    if (comparison->profile == PROFILE_SOUND) {
        document_add(document, BLOCK_PARAGRAPH,
                     document_say(document, PROFILE_EXPLAINS,
                                  as_count(document, (double)sides[SIDE_A].profile.launches),
                                  as_count(document, (double)sides[SIDE_B].profile.launches),
                                  word_phase_change(document, sides, PHASE_COMPUTING),
                                  word_phase_change(document, sides, PHASE_IDLE)));
    }
    if (sides[SIDE_A].profile.exists && sides[SIDE_B].profile.exists) {
        if (comparison_samples(comparison)) {
            document_add(document, BLOCK_PARAGRAPH, document_say(document, UPDATES_ONLY));
        }
        if (sides[SIDE_A].recipe.devices > 1 || sides[SIDE_B].recipe.devices > 1) {
            document_add(document, BLOCK_PARAGRAPH,
                         document_say(document, PROFILE_OF_RANKS,
                                      word_phase_change(document, sides, PHASE_COMMUNICATION)));
        }
        add_profile_tables(document, comparison);
        chart_phases(document, comparison);
    }
}
