#include "formats/records/csv_rows.h"

#include <inttypes.h>
#include <string.h>

#include "formats/records/csv_layout.h"
#include "formats/records/record_limits.h"

#define FENCE "```"
#define QUOTING_RULE "within quotes, a quote is written \"\""

// Reads and skips the next row that is not blank. Returns false at the end or on an error.
static bool read_row(CsvRows *rows, TextStream *stream, CsvRow *row, Record *record, Error *error) {
    do {
        text_skip_mark(stream);
        if (text_peek(stream, 0) < 0) {
            return false;
        }
        record->place.line = stream->line;
        csv_read_row(stream, 0, MAX_ROW_SIZE + 1, &rows->dialect, row);
        text_skip(stream, row->end);
    } while (row->filled == 0 && row->state == CSV_WHOLE);
    if (row->state == CSV_TOO_LONG) {
        error_record(error, ERROR_INPUT,
                     "the row is over the limit of %d MiB, or a quote in it is not closed",
                     MAX_ROW_MIB);
    } else if (row->state == CSV_LOST_QUOTE) {
        error_record(error, ERROR_INPUT,
                     "a quote opens in this row and does not close at the end of a cell, so the "
                     "rows after it cannot be told apart; " QUOTING_RULE);
    }
    return !error_failed(error) || record_blame(stream->path, record->place, error);
}

static bool check_text(TextStream *stream, const CsvRow *row, Charset *charset, Record *record) {
    if (row->state == CSV_STRAY_QUOTE) {
        text_refuse_row(stream, record, "text follows a cell's closing quote; " QUOTING_RULE);
        return false;
    }
    return text_check_charset(stream, (Excerpt){row->text.bytes, row->text.size}, charset, record);
}

static void read_names(CsvRows *rows, TextStream *stream, Record *record) {
    const CsvRow *header = &rows->header;
    Charset charset;
    if (header->width > MAX_COLUMNS) {
        text_refuse_row(stream, record, "the header is over the limit of %d columns", MAX_COLUMNS);
        return;
    }
    if (!check_text(stream, header, &charset, record)) {
        return;
    }
    rows->names = ARENA_ARRAY(&rows->arena, const char *, header->width);
    json_object *seen = json_object_new_object();
    for (int64_t column = 0; column < header->width; column++) {
        json_object *string = text_new_string(stream, csv_trimmed_cell(header, column), charset);
        const char *name = arena_string(&rows->arena, json_object_get_string(string));
        if (name[0] != '\0' && json_member(seen, name) != NULL) {
            text_refuse_row(stream, record,
                            "two columns are named \"%.100s\"; the first row must be a header",
                            name);
        }
        json_object_object_add(seen, name, string);
        rows->names[column] = name;
    }
    json_object_put(seen);
}

bool csv_rows_open(CsvRows *rows, TextStream *stream, Error *error) {
    CsvLayout layout = csv_layout_detect(stream);
    Record record = {0};
    rows->dialect = layout.dialect;
    rows->is_fenced = text_has(stream, 0, FENCE);
    text_skip(stream, layout.header);
    if (!read_row(rows, stream, &rows->header, &record, error)) {
        return !error_failed(error);
    }
    if (layout.has_title) {
        report_message(stream->reporter,
                       "%s: taking line %" PRId64 " as the header, and what is above as a title",
                       stream->path, record.place.line);
    }
    read_names(rows, stream, &record);
    if (record.kind == RECORD_BAD) {
        record_take_row(&record, stream->path, error);
    }
    return !error_failed(error);
}

void csv_rows_close(CsvRows *rows) {
    csv_row_free(&rows->header);
    csv_row_free(&rows->row);
    arena_free(&rows->arena);
}

// As in files that were joined end to end. With one column, such a row may well be data.
static bool repeats_header(const CsvRows *rows) {
    const CsvRow *header = &rows->header;
    if (header->filled < 2 || rows->row.width != header->width) {
        return false;
    }
    int64_t size = header->ends.items[header->width - 1];
    return rows->row.ends.items[header->width - 1] == size &&
           memcmp(rows->row.text.bytes, header->text.bytes, (size_t)size) == 0;
}

static void build_row(CsvRows *rows, TextStream *stream, Record *record) {
    const CsvRow *row = &rows->row;
    int64_t columns = rows->header.width;
    Charset charset;
    if (!check_text(stream, row, &charset, record)) {
        return;
    }
    if (row->width > columns || row->ends.count < columns) {
        int64_t count = row->width > columns ? row->width : row->ends.count;
        text_refuse_row(stream, record,
                        "the row has %" PRId64 " cell%s and the header has %" PRId64
                        "; a cell that holds the delimiter or a line break must be in quotes",
                        count, count == 1 ? "" : "s", columns);
        return;
    }
    record->kind = RECORD_VALUE;
    record->size = row->text.size;
    record->value = json_object_new_object();
    for (int64_t column = 0; column < columns; column++) {
        if (rows->names[column][0] != '\0') {
            json_object_object_add(record->value, rows->names[column],
                                   text_new_string(stream, csv_cell(row, column), charset));
        }
    }
}

bool csv_rows_next(CsvRows *rows, TextStream *stream, Record *record, Error *error) {
    do {
        if (!read_row(rows, stream, &rows->row, record, error)) {
            return false;
        }
    } while (repeats_header(rows) ||
             (rows->is_fenced && strcmp(rows->row.text.bytes, FENCE "\n") == 0));
    build_row(rows, stream, record);
    return true;
}
