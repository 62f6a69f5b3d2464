#include "train/figures.h"

#include <inttypes.h>
#include <math.h>

#include "formats/json.h"

static void add_key(Figures *figures, const char *key) {
    buffer_append_string(&figures->members, ", ");
    json_append_text(&figures->members, key);
    buffer_append_string(&figures->members, ": ");
}

void figures_add(Figures *figures, const char *key, double number) {
    if (isfinite(number)) {
        add_key(figures, key);
        json_append_number(&figures->members, number);
    }
}

void figures_add_count(Figures *figures, const char *key, int64_t count) {
    add_key(figures, key);
    buffer_format(&figures->members, "%" PRId64, count);
}

void figures_add_milliseconds(Figures *figures, const char *key, double seconds) {
    figures_add(figures, key, round(1e6 * seconds) / 1e3);
}

void figures_clear(Figures *figures) {
    buffer_truncate(&figures->members, 0);
    buffer_truncate(&figures->headline, 0);
}

void figures_free(Figures *figures) {
    buffer_free(&figures->members);
    buffer_free(&figures->headline);
}
