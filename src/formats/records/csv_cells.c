#include "formats/records/csv_cells.h"

#include <string.h>

#include "formats/records/record_limits.h"

typedef struct {
    TextStream *stream;
    CsvDialect *dialect;
    CsvRow *row;
    int64_t offset;
    int64_t limit;
} Cursor;

Excerpt csv_cell(const CsvRow *row, int64_t index) {
    int64_t start = index > 0 ? row->ends.items[index - 1] + 1 : 0;
    return (Excerpt){row->text.bytes + start, row->ends.items[index] - start};
}

static bool is_space(char byte) {
    return byte == ' ' || byte == '\t';
}

static Excerpt trim(Excerpt text) {
    while (text.size > 0 && is_space(text.bytes[0])) {
        text.bytes++;
        text.size--;
    }
    while (text.size > 0 && is_space(text.bytes[text.size - 1])) {
        text.size--;
    }
    return text;
}

Excerpt csv_trimmed_cell(const CsvRow *row, int64_t index) {
    return trim(csv_cell(row, index));
}

static int peek(const Cursor *cursor) {
    return cursor->offset < cursor->limit ? text_peek(cursor->stream, cursor->offset) : -1;
}

static void skip_spaces(Cursor *cursor) {
    cursor->offset = text_find_other(cursor->stream, cursor->offset, " ", cursor->limit);
}

static void copy_until(Cursor *cursor, const char *stops) {
    int64_t end = text_find(cursor->stream, cursor->offset, stops, cursor->limit);
    buffer_append(&cursor->row->text, text_view(cursor->stream, end).bytes + cursor->offset,
                  end - cursor->offset);
    cursor->offset = end;
}

static void read_plain_cell(Cursor *cursor) {
    copy_until(cursor, (char[]){cursor->dialect->delimiter, '\n', '\0'});
}

// Starts at the opening quote, and stops after the closing one. Returns whether there is one.
static bool read_quoted_text(Cursor *cursor) {
    cursor->offset++;
    while (true) {
        copy_until(cursor, "\"");
        if (peek(cursor) < 0) {
            return false;
        }
        cursor->offset++;
        if (peek(cursor) != '"') {
            return true;
        }
        buffer_append_byte(&cursor->row->text, '"');
        cursor->offset++;
    }
}

static void read_quoted_cell(Cursor *cursor) {
    CsvRow *row = cursor->row;
    Quoting *quoting = &cursor->dialect->quoting;
    int64_t opening = cursor->offset;
    int64_t start = row->text.size;
    if (!read_quoted_text(cursor)) {
        row->state = CSV_LOST_QUOTE;
        return;
    }
    skip_spaces(cursor);
    int next = peek(cursor);
    if (next < 0 || next == '\n' || next == cursor->dialect->delimiter) {
        bool needed_quotes = strpbrk(row->text.bytes + start, "\"\t\n") != NULL;
        *quoting = needed_quotes ? QUOTING_ON : *quoting;
        return;
    }
    if (*quoting == QUOTING_UNKNOWN) {
        *quoting = QUOTING_OFF;
        cursor->offset = opening;
        buffer_truncate(&row->text, start);
    } else if (strchr(row->text.bytes + start, '\n') != NULL) {
        row->state = CSV_LOST_QUOTE;
        return;
    } else {
        row->state = CSV_STRAY_QUOTE;
    }
    read_plain_cell(cursor);
}

static void end_cell(CsvRow *row, int64_t start, int64_t index) {
    if (trim((Excerpt){row->text.bytes + start, row->text.size - start}).size > 0) {
        row->filled++;
        row->width = index + 1;
    }
    if (index <= MAX_COLUMNS) {
        array_push(&row->ends, row->text.size);
    }
    buffer_append_byte(&row->text, '\n');
}

void csv_read_row(TextStream *stream, int64_t offset, int64_t limit, CsvDialect *dialect,
                  CsvRow *row) {
    *row = (CsvRow){.text = row->text, .ends = row->ends};
    buffer_truncate(&row->text, 0);
    row->ends.count = 0;
    Cursor cursor = {stream, dialect, row, offset, limit};
    for (int64_t index = 0;; index++) {
        int64_t start = row->text.size;
        if (dialect->skips_spaces && index > 0) {
            skip_spaces(&cursor);
        }
        if (dialect->quoting != QUOTING_OFF && peek(&cursor) == '"') {
            read_quoted_cell(&cursor);
        } else {
            read_plain_cell(&cursor);
        }
        end_cell(row, start, index);
        int next = peek(&cursor);
        row->state = cursor.offset >= limit ? CSV_TOO_LONG : row->state;
        cursor.offset += next >= 0;
        if (next < 0 || next == '\n' || row->state == CSV_LOST_QUOTE) {
            break;
        }
    }
    row->end = cursor.offset;
}

void csv_row_free(CsvRow *row) {
    buffer_free(&row->text);
    array_free(&row->ends);
}
