// Splits one row of CSV into cells, as RFC 4180 says, with any delimiter.
#pragma once

#include "formats/records/text_stream.h"

// Many TSV files have no quoting, and their cells may start with a quote all the same.
typedef enum {
    QUOTING_ON,
    QUOTING_UNKNOWN, // until a cell shows which of the others it is
    QUOTING_OFF,
} Quoting;

typedef struct {
    char delimiter; // "\n" in a table of one column
    Quoting quoting;
    bool skips_spaces; // after a delimiter
} CsvDialect;

typedef enum {
    CSV_WHOLE,
    CSV_STRAY_QUOTE, // text follows a closing quote; the row's end is still known
    CSV_LOST_QUOTE,  // a quote does not close, or closes lines later in mid-cell
    CSV_TOO_LONG,
} CsvState;

typedef struct {
    CsvState state;
    int64_t end;     // the offset after the row's line break
    Buffer text;     // each cell, unquoted, and a line break after it
    Int64Array ends; // of the cells in `text`; no more than one over MAX_COLUMNS are kept
    int64_t filled;  // how many cells hold more than spaces
    int64_t width;   // the count of cells, up to the last of those
} CsvRow;

// Reads the row at `offset`, which is within the text, looking no further than `limit`. Nothing is
// skipped. `row` is zeroed, or holds an earlier row.
void csv_read_row(TextStream *stream, int64_t offset, int64_t limit, CsvDialect *dialect,
                  CsvRow *row);
void csv_row_free(CsvRow *row);

Excerpt csv_cell(const CsvRow *row, int64_t index);

// The cell without the spaces around it.
Excerpt csv_trimmed_cell(const CsvRow *row, int64_t index);
