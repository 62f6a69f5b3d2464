// What the charts show.
#include "compare/report/sections.h"

void chart_gain(Document *document, const Comparison *comparison) {
    Gain gain = comparison->gain;
    Chart *chart = document_add_chart(document, CHART_INTERVAL, document_say(document, GAIN_CHART),
                                      document_say(document, GAIN_AXIS));
    chart->rows[0] = document_say(document, GAIN);
    chart->rows[1] = document_say(document, ROUNDS);
    chart->estimate = 100 * gain.gain;
    chart->interval[0] = 100 * gain.low;
    chart->interval[1] = 100 * gain.high;
    chart->band[0] = 100 * gain_lower_threshold(gain);
    chart->band[1] = 100 * gain.threshold;
    chart->band_label = document_say(document, BELOW_THRESHOLD);
    Series *rounds = chart_add_series(document, chart, NULL, COLOUR_B, comparison->rounds);
    for (int64_t round = 0; round < comparison->rounds; round++) {
        double a = measure_speed(comparison_timed_run(comparison, round, SIDE_A)->measure);
        double b = measure_speed(comparison_timed_run(comparison, round, SIDE_B)->measure);
        rounds->x[round] = 100 * (b / a - 1);
    }
}

// A run's steps are spread about its number.
void chart_steps(Document *document, const Comparison *comparison) {
    static const double RUN_WIDTH = 0.8;
    Chart *chart = document_add_chart(document, CHART_LINES, document_say(document, STEPS_CHART),
                                      document_say(document, RUN));
    chart->y_label = document_say(document, STEP_AXIS);
    chart->starts_at_zero = true;
    int64_t timed = comparison->steps - comparison->warmup;
    for (int64_t index = 0; index < SIDES * comparison->rounds; index++) {
        const Run *run = &comparison->runs.items[index];
        const char *label = run->round == 1 ? word_side(document, comparison, run->side) : NULL;
        Series *series = chart_add_series(document, chart, label, COLOUR_A + run->side, timed);
        for (int64_t step = 0; step < timed; step++) {
            double place = ((double)step + 0.5) / (double)timed - 0.5;
            series->x[step] = (double)(index + 1) + RUN_WIDTH * place;
            series->y[step] = run->steps[comparison->warmup + step].milliseconds;
        }
    }
}

void chart_outcomes(Document *document, const Comparison *comparison) {
    bool samples = comparison_samples(comparison);
    const char *title =
        samples ? document_say(document, REWARD_CHART) : document_say(document, LOSS_CHART);
    Chart *chart = document_add_chart(document, CHART_LINES, title, document_say(document, STEP));
    chart->y_label = samples ? document_say(document, REWARD) : document_say(document, LOSS);
    for (int side = 0; side < SIDES; side++) {
        Series *series = chart_add_series(document, chart, word_side(document, comparison, side),
                                          COLOUR_A + side, comparison->steps);
        // Both show where they coincide.
        series->stroke = side == SIDE_B ? STROKE_DASHED : STROKE_SOLID;
        for (int64_t step = 0; step < comparison->steps; step++) {
            StepRecord record = comparison_timed_run(comparison, 0, side)->steps[step];
            series->x[step] = (double)(step + 1);
            series->y[step] = comparison_figure(comparison, record);
        }
    }
}

void chart_phases(Document *document, const Comparison *comparison) {
    Chart *chart = document_add_chart(document, CHART_BARS, document_say(document, PHASE_CHART),
                                      document_say(document, STEP_AXIS));
    for (StepPhase phase = 0; phase < PHASES; phase++) {
        Series *series = chart_add_series(document, chart, word_phase(document, phase),
                                          COLOUR_PARTS + (int)phase, SIDES);
        for (int side = 0; side < SIDES; side++) {
            chart->rows[side] = side_letter(side);
            series->x[side] = comparison->sides[side].profile.phase_ms[phase];
        }
    }
}
