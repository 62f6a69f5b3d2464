#include "document/axis.h"

#include <math.h>

#include "base/decimal.h"

static const double LEAST_SPAN = 1e-3; // as a share of the values, so that labels stay short

Axis axis_between(double start, double end) {
    return (Axis){.low = INFINITY, .high = -INFINITY, .start = start, .end = end};
}

void axis_include(Axis *axis, double value) {
    if (isfinite(value)) {
        axis->low = fmin(axis->low, value);
        axis->high = fmax(axis->high, value);
    }
}

void axis_make_logarithmic(Axis *axis) {
    axis->is_logarithmic = true;
    axis->low = log10(axis->low);
    axis->high = log10(axis->high);
}

void axis_choose_ticks(Axis *axis, double ticks, double least) {
    if (axis->low > axis->high) {
        axis_include(axis, 0);
    }
    double span = fmax(axis->high - axis->low, LEAST_SPAN * fabs(axis->high));
    span = isnormal(span) ? span : 1;
    double wanted = fmax(span / ticks, least);
    double power = pow(10, floor(log10(wanted)));
    double multiple = wanted / power;
    axis->tick = power * (multiple <= 1 ? 1 : multiple <= 2 ? 2 : multiple <= 5 ? 5 : 10);
    axis->high = axis->low + span;
}

// The margin keeps a value that is a tick, but for rounding, from adding another.
void axis_end_at_ticks(Axis *axis) {
    axis->low = floor(axis->low / axis->tick + 1e-6) * axis->tick;
    axis->high = ceil(axis->high / axis->tick - 1e-6) * axis->tick;
}

double axis_place(const Axis *axis, double value) {
    double scaled = axis->is_logarithmic ? log10(value) : value;
    return axis->start +
           (axis->end - axis->start) * (scaled - axis->low) / (axis->high - axis->low);
}

int64_t axis_first_tick(const Axis *axis) {
    return llround(ceil(axis->low / axis->tick - 1e-6));
}

int64_t axis_last_tick(const Axis *axis) {
    return llround(floor(axis->high / axis->tick + 1e-6));
}

Tick axis_tick(const Axis *axis, int64_t number) {
    double scaled = (double)number * axis->tick;
    Tick tick = {axis->is_logarithmic ? pow(10, scaled) : scaled};
    tick.place = axis_place(axis, tick.value);

    // The labels of a linear axis are written alike, so they go by the largest.
    double size = axis->is_logarithmic ? tick.value : fmax(fabs(axis->low), fabs(axis->high));
    if (tick.value == 0 || (size >= 1e-3 && size < 1e4) || size >= 1e9) {
        decimal_print(tick.label, sizeof tick.label, "%g", tick.value);
    } else if (size < 1) {
        double exponent = floor(log10(size) + 1e-6);
        decimal_print(tick.label, sizeof tick.label, "%ge%.0f", tick.value / pow(10, exponent),
                      exponent);
    } else {
        bool is_millions = size >= 1e6;
        decimal_print(tick.label, sizeof tick.label, "%g%c", tick.value / (is_millions ? 1e6 : 1e3),
                      is_millions ? 'M' : 'k');
    }
    return tick;
}
