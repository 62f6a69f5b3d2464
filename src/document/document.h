// A report as a list of blocks, which markdown.c and html.c render. All its text is plain, in the
// reader's language, and may come from users: a renderer escapes every piece.
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/buffer.h"

typedef enum {
    LANGUAGE_ENGLISH,
    LANGUAGE_CHINESE,
    LANGUAGES
} Language;

typedef enum {
    TONE_NEUTRAL,
    TONE_GOOD,
    TONE_BAD,
    TONE_LIVE,
} Tone;

typedef struct {
    int64_t columns;
    int64_t first_figure;      // columns from this one on hold figures; 0 if none does
    bool ends_in_digests;      // its last column holds them
    ARRAY(const char *) cells; // row by row, the heads first
} Table;

static inline bool table_holds_figures(const Table *table, int64_t column) {
    return table->first_figure > 0 && column >= table->first_figure;
}

typedef enum {
    COLOUR_A,
    COLOUR_B,
    COLOUR_PARTS, // and one for each further part of a bar, up to four
    COLOUR_ALARM = COLOUR_PARTS + 4,
} Colour;

typedef enum {
    STROKE_SOLID,
    STROKE_DASHED,
    STROKE_FAINT, // a backdrop for another series
    STROKE_MARKS, // an upright line at each `x`, whatever `y` is
} Stroke;

typedef struct {
    const char *label; // for the legend, or NULL
    int colour;
    int64_t count;
    double *x;
    double *y; // a value that is not finite is a gap
    Stroke stroke;
} Series;

typedef enum {
    CHART_LINES,
    CHART_BARS,     // stacked: a series is a part, with its size in each bar as `x`
    CHART_INTERVAL, // an estimate and its interval, above a series of samples as `x`
} ChartKind;

typedef struct {
    ChartKind kind;
    const char *x_label;
    const char *y_label; // may be NULL
    double least_x_end;  // if set, lines are drawn on an axis from 0 to at least this
    bool starts_at_zero;
    bool may_be_logarithmic; // and then is, if its values are positive and far apart
    bool is_small;           // two stand side by side on a wide page
    ARRAY(Series) series;
    const char *rows[2]; // the names of two bars, or of the estimate and the samples
    double estimate;
    double interval[2];
    double band[2]; // shaded
    const char *band_label;
} Chart;

typedef struct {
    const Buffer *png; // empty if it is missing
    bool is_small;     // so it is enlarged without smoothing
    const char *label;
    const char *remark;
} Picture;

typedef enum {
    BLOCK_HEADING,
    BLOCK_PARAGRAPH,
    BLOCK_VERDICT, // `label` is the word, and `text` its meaning
    BLOCK_FIGURES, // the headline figures: a table whose rows are name, value and remark
    BLOCK_TABLE,
    BLOCK_CHART,    // `text` is its caption; left out where there are no pictures
    BLOCK_PICTURES, // a row of them, and otherwise as a chart
    BLOCK_LOG,
} BlockKind;

typedef struct {
    BlockKind kind;
    const char *text;
    const char *label;
    Tone tone;
    Table table;
    Chart chart;
    ARRAY(Picture) pictures;
} Block;

// Set the language and zero the rest.
typedef struct {
    Language language;
    const char *title;
    int refresh_seconds; // how often a browser loads the page again, or 0
    ARRAY(Block *) blocks;
    Arena arena;
} Document;

Block *document_add(Document *document, BlockKind kind, const char *text);
void document_free(Document *document);

const char *document_bytes(Document *document, double bytes); // size_text(), in its arena

// Adds a row of strings. The first row, of heads, sets the number of columns.
#define table_add_row(table, ...) table_add_cells(table, (const char *const[]){__VA_ARGS__, NULL})
void table_add_cells(Table *table, const char *const *cells);

Chart *document_add_chart(Document *document, ChartKind kind, const char *caption,
                          const char *x_label);

// Adds a series with room for its points. The result is valid until the next one is added.
Series *chart_add_series(Document *document, Chart *chart, const char *label, int colour,
                         int64_t count);

// Appends `text`, with U+FFFD for control characters and broken UTF-8. `escape` is shown each
// other ASCII character, in its place in `text`, and gives what to write instead, or NULL.
typedef const char *(*Escape)(const char *text, int64_t place);
void document_append_text(Buffer *page, const char *text, Escape escape);

void document_render_markdown(const Document *document, Buffer *page);
void document_render_html(const Document *document, Buffer *page);
