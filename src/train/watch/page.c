#include "train/watch/page.h"

#include <inttypes.h>
#include <math.h>
#include <time.h>

#include "base/memory.h"
#include "base/size_text.h"
#include "train/progress.h"
#include "train/recipe_keys.h"
#include "train/watch/series.h"

enum {
    REFRESH_SECONDS = 5
};

static const char *word_now(Document *document) {
    time_t now = time(NULL);
    struct tm local = {0};
    char text[64] = "";
    localtime_r(&now, &local);
    strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S %Z", &local);
    return arena_string(&document->arena, text);
}

static void add_state(Document *document, const WatchedRun *run, RunState state) {
    static const struct {
        const char *name;
        Tone tone;
        const char *before_time;
    } STATES[] = {
        [RUN_LIVE] = {"Running", TONE_LIVE, "As of"},
        [RUN_STOPPED] = {"Stopped", TONE_NEUTRAL, "At"},
        [RUN_FAILED] = {"Failed", TONE_BAD, "At"},
        [RUN_FINISHED] = {"Finished", TONE_GOOD, "At"},
    };
    const char *advice = "";
    if (state == RUN_LIVE) {
        advice = " This page refreshes itself. A run that is killed leaves it as it was.";
    } else if (state == RUN_STOPPED) {
        advice = run->recipe->save ? " The same command resumes it." : " It was not saved.";
    }
    Block *block =
        document_add(document, BLOCK_VERDICT,
                     arena_format(&document->arena, "%s %s, on %s.%s", STATES[state].before_time,
                                  word_now(document), run->device, advice));
    block->label = STATES[state].name;
    block->tone = STATES[state].tone;
}

static const char *word_value(Document *document, SeriesUnit unit, double value) {
    if (!isfinite(value)) {
        return "not finite";
    }
    if (unit == UNIT_BYTES) {
        return document_bytes(document, value);
    }
    bool is_whole = fabs(value) >= 1e3 && fabs(value) < 1e9;
    return arena_format(&document->arena, is_whole ? "%.0f" : "%.4g", value);
}

static void add_progress_figures(Document *document, Table *table, const WatchedRun *run,
                                 const History *history, RunState state) {
    Arena *arena = &document->arena;
    int64_t skipped = history->skipped_steps;
    table_add_row(
        table, "Step", arena_format(arena, "%" PRId64, history->steps),
        arena_format(arena, "of %" PRId64 "%s", run->total_steps,
                     skipped > 0 ? arena_format(arena, ", %" PRId64 " skipped", skipped) : ""));

    double left = history->step_seconds * (double)(run->total_steps - history->steps);
    bool has_estimate = state != RUN_FAILED && left > 0;
    table_add_row(table, "Time in steps", arena_string(arena, duration_text(history->seconds).text),
                  has_estimate ? arena_format(arena, "%s left", duration_text(left).text) : "");
}

static void add_figures(Document *document, const WatchedRun *run, const History *history,
                        RunState state) {
    Table *table = &document_add(document, BLOCK_FIGURES, NULL)->table;
    table_add_row(table, "Figure", "Value", "Remark");
    add_progress_figures(document, table, run, history, state);
    for (int index = 0; index < RUN_SERIES_COUNT; index++) {
        const RunSeries *series = &RUN_SERIES[index];
        const Curve *curve = &history->curves[index];
        if (curve->count > 0) {
            table_add_row(table, series->name,
                          word_value(document, series->unit, curve->last.value),
                          arena_format(&document->arena, "at step %.0f", curve->last.step));
        }
    }
}

// Draws the rows of RUN_SERIES from `first` to before `end`. The large chart has the legend for the
// marks.
static void add_chart(Document *document, const History *history, int first, int end,
                      bool is_large) {
    const RunSeries *series = &RUN_SERIES[first];
    const char *caption = series->name;
    double unit = 1;
    if (series->unit == UNIT_BYTES) {
        ByteUnit byte_unit = byte_unit_for(curve_highest(&history->curves[first]));
        caption = arena_format(&document->arena, "%s (%s)", caption, byte_unit.name);
        unit = byte_unit.bytes;
    }
    Chart *chart = document_add_chart(document, CHART_LINES, caption, "step");
    chart->least_x_end = fmax((double)history->steps, 1);
    chart->is_small = !is_large;
    chart->starts_at_zero = series->starts_at_zero;
    chart->may_be_logarithmic = true;
    if (history->skipped_steps > 0) {
        curve_draw_marks(&history->skips, is_large ? "Skipped step" : NULL, document, chart);
    }
    for (int index = first; index < end; index++) {
        if (history->curves[index].count > 0) {
            int colour = index == first ? COLOUR_B : COLOUR_A;
            const char *label = end - first > 1 ? RUN_SERIES[index].name : NULL;
            curve_draw(&history->curves[index], unit, label, colour, document, chart);
        }
    }
}

static void add_charts(Document *document, const History *history) {
    bool is_first = true;
    for (int first = 0, end = 0; first < RUN_SERIES_COUNT; first = end) {
        int64_t points = 0;
        do {
            points += history->curves[end++].count;
        } while (end < RUN_SERIES_COUNT && RUN_SERIES[end].shares_chart);
        if (points > 0) {
            add_chart(document, history, first, end, is_first);
            is_first = false;
        }
    }
    if (history->skips.joins > 0) {
        document_add(document, BLOCK_PARAGRAPH,
                     arena_format(&document->arena,
                                  "A bold line shows the mean of every %" PRId64 " steps, and the "
                                  "faint one their lowest and highest values.",
                                  (int64_t)1 << history->skips.joins));
    }
}

static void add_text(Document *document, const char *title, const json_object *holder,
                     const char *key) {
    document_add(document, BLOCK_PARAGRAPH, title);
    document_add(document, BLOCK_LOG, json_string_or(holder, key, "(not printable)", &(Error){0}));
}

static void add_samples(Document *document, const History *history) {
    static const char *const RANKS[] = {"best", "worst"};
    Arena *arena = &document->arena;
    document_add(document, BLOCK_HEADING,
                 arena_format(arena, "Samples of step %" PRId64, history->samples_step));
    add_text(document, "A prompt:", history->samples, "prompt");
    for (int64_t index = 0; index < COUNT_OF(RANKS); index++) {
        const json_object *sample = json_member(history->samples, RANKS[index]);
        double reward = json_number_or(sample, "reward", NAN, &(Error){0});
        add_text(document,
                 arena_format(arena, "Its %s completion, whose reward is %s:", RANKS[index],
                              word_value(document, UNIT_NONE, reward)),
                 sample, "text");
    }
}

static void add_settings(Document *document, const Recipe *recipe, bool given) {
    document_add(document, BLOCK_HEADING, given ? "Settings that were given" : "Other settings");
    Table *table = &document_add(document, BLOCK_TABLE, NULL)->table;
    table_add_row(table, "Key", "Value");
    for (int64_t index = 0; index < RECIPE_KEY_COUNT; index++) {
        const RecipeKey *key = &RECIPE_KEYS[index];
        if (recipe_was_given(recipe, key->name) == given) {
            table_add_row(table, key->name, recipe_key_text(key, recipe, &document->arena));
        }
    }
}

void run_page_render(const WatchedRun *run, const History *history, RunState state,
                     const char *failure, Buffer *page) {
    Document document = {.refresh_seconds = state == RUN_LIVE ? REFRESH_SECONDS : 0};
    document.title =
        arena_format(&document.arena, "%s · %s", run->recipe->output_dir, run->recipe->model);
    add_state(&document, run, state);
    if (state == RUN_FAILED) {
        document_add(&document, BLOCK_LOG, failure);
    }
    add_figures(&document, run, history, state);
    add_charts(&document, history);
    if (history->samples != NULL) {
        add_samples(&document, history);
    }
    gallery_draw(&history->gallery, &document);
    add_settings(&document, run->recipe, true);
    add_settings(&document, run->recipe, false);
    document_render_html(&document, page);
    document_free(&document);
}
