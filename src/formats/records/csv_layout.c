#include "formats/records/csv_layout.h"

#include <ctype.h>
#include <string.h>

enum {
    SAMPLE_SIZE = 1 << 20,
    SAMPLE_ROWS = 64,
    MAX_TITLE_ROWS = 16,
    MAX_NAME_SIZE = 64,
    MAX_NAME_WORDS = 4
};

// In the order that settles a tie: the later a sign is, the more often it is just part of the text.
static const char DELIMITERS[] = "\t;|,";

// How much cells look like the names of columns.
typedef enum {
    NAMES_NONE,
    NAMES_PHRASES, // "Question text"
    NAMES_WORDS,   // "question_text"
} Names;

typedef struct {
    int64_t offset;
    int64_t count; // of cells
    int64_t width;
    int64_t filled;
    Names names;
    bool is_whole;
    bool is_comment; // "# note", or "Exported:,2024"
    bool is_spaced;  // a space follows every delimiter
    bool follows_blank;
} Shape;

// The first rows that are not blank, as one delimiter splits them.
typedef struct {
    CsvDialect dialect;
    Shape rows[SAMPLE_ROWS];
    int count;
} Sample;

static Names judge_name(Excerpt name) {
    int words = 1;
    for (int64_t index = 0; index < name.size; index++) {
        unsigned char byte = (unsigned char)name.bytes[index];
        bool is_letter = isalpha(byte) || byte == '_' || byte >= 0x80;
        if (!is_letter && (index == 0 || !(isdigit(byte) || strchr(" .-/()%#", byte)))) {
            return NAMES_NONE;
        }
        words += byte == ' ';
    }
    if (name.size > MAX_NAME_SIZE || words > MAX_NAME_WORDS) {
        return NAMES_NONE;
    }
    return words > 1 ? NAMES_PHRASES : NAMES_WORDS;
}

static Shape measure_row(const CsvRow *row, int64_t offset) {
    Shape shape = {offset, row->ends.count, row->width, row->filled, NAMES_WORDS};
    shape.is_whole = row->state == CSV_WHOLE;
    Excerpt first = csv_trimmed_cell(row, 0);
    shape.is_comment =
        first.size > 0 && (first.bytes[0] == '#' || first.bytes[first.size - 1] == ':');
    shape.is_spaced = row->width > 1;
    for (int64_t index = 0; index < row->ends.count && index < row->width; index++) {
        Names names = judge_name(csv_trimmed_cell(row, index));
        shape.names = names < shape.names ? names : shape.names;
        shape.is_spaced &= index == 0 || csv_cell(row, index).bytes[0] == ' ';
    }
    return shape;
}

static void take_sample(TextStream *stream, int64_t offset, Sample *sample) {
    CsvRow row = {0};
    bool follows_blank = false;
    sample->count = 0;
    while (sample->count < SAMPLE_ROWS && text_peek(stream, offset) >= 0) {
        csv_read_row(stream, offset, SAMPLE_SIZE, &sample->dialect, &row);
        if (row.state == CSV_TOO_LONG) {
            break;
        }
        if (row.filled > 0) {
            sample->rows[sample->count] = measure_row(&row, offset);
            sample->rows[sample->count++].follows_blank = follows_blank;
        }
        follows_blank = row.filled == 0;
        offset = row.end;
    }
    csv_row_free(&row);
}

// The share of the rows under the header that have its columns.
static double measure_agreement(const Sample *sample, int header) {
    const Shape *names = &sample->rows[header];
    int agreeing = 0;
    for (int index = header + 1; index < sample->count; index++) {
        const Shape *row = &sample->rows[index];
        agreeing += row->is_whole && row->count >= names->width && row->width <= names->width;
    }
    int count = sample->count - header - 1;
    return count > 0 ? (double)agreeing / count : 0;
}

// `header` has a row after it. A blank line sets a title apart, unless every row follows one.
static bool may_be_title(const Shape *row, const Shape *header) {
    bool is_apart = header[0].follows_blank && !header[1].follows_blank;
    bool is_prose = row->names < header->names || (row->is_spaced && !header->is_spaced);
    return row->is_comment || row->filled == 1 || row->count < header->width ||
           (is_apart && is_prose);
}

static bool may_be_header(const Sample *sample, int header) {
    const Shape *names = &sample->rows[header];
    const Shape *first = &sample->rows[0];
    if (names->filled < 2 || names->names == NAMES_NONE ||
        measure_agreement(sample, header) < 0.5) {
        return false;
    }
    // "text" above "Hello, world" is no title but the header of a single column.
    if (first->count == 1 && first->names == NAMES_WORDS && !sample->rows[1].follows_blank &&
        (names->names != NAMES_WORDS || names->is_spaced)) {
        return false;
    }
    for (int index = 0; index < header; index++) {
        if (!may_be_title(&sample->rows[index], names)) {
            return false;
        }
    }
    return true;
}

// The first row, unless a later one is a header and all above that one look like titles.
static int find_header(const Sample *sample) {
    const Shape *first = &sample->rows[0];
    bool is_plain = first->filled > 1 && first->names == NAMES_WORDS && !first->is_spaced;
    for (int header = 1; !is_plain && header < sample->count && header <= MAX_TITLE_ROWS;
         header++) {
        if (may_be_header(sample, header)) {
            return header;
        }
    }
    return 0;
}

// With one column, a title differs from the header only in being no plain name.
static int find_lone_header(const Sample *sample) {
    for (int header = 0; header < sample->count && header <= MAX_TITLE_ROWS; header++) {
        const Shape *row = &sample->rows[header];
        bool is_apart = header == 0 || row->follows_blank || sample->rows[header - 1].is_comment ||
                        (header == 1 && sample->rows[0].names == NAMES_NONE);
        if (row->names == NAMES_WORDS && is_apart) {
            return header;
        }
    }
    return 0;
}

// Returns how well the delimiter fits: 0 if the header does not have it, and else 1 or more.
static double try_delimiter(TextStream *stream, int64_t start, char delimiter, CsvLayout *layout) {
    // While sampling, spaces stay in the cells, to show whether they follow every delimiter.
    Sample sample = {{delimiter, delimiter == '\t' ? QUOTING_UNKNOWN : QUOTING_ON}};
    take_sample(stream, start, &sample);
    *layout = (CsvLayout){sample.dialect, start};
    if (sample.count == 0) {
        return 0;
    }
    int header = delimiter == '\n' ? find_lone_header(&sample) : find_header(&sample);
    const Shape *names = &sample.rows[header];
    double agreement = measure_agreement(&sample, header);
    layout->dialect.skips_spaces = names->is_spaced;
    layout->header = names->offset;
    layout->has_title = header > 0;
    layout->is_evident = header == 0 && names->filled > 1 && names->names == NAMES_WORDS &&
                         !names->is_spaced && agreement == 1;
    return names->count < 2 ? 0 : 1 + agreement + (double)names->names;
}

// The delimiter that a first line such as `sep=;` names for Excel, or else 0.
static char find_declared_delimiter(TextStream *stream) {
    int64_t offset = text_has(stream, 0, "\"") ? 1 : 0;
    if (!text_has(stream, offset, "sep=") && !text_has(stream, offset, "SEP=")) {
        return '\0';
    }
    int sign = text_peek(stream, offset + (int64_t)strlen("sep="));
    return (char)(sign == '\t' || (ispunct(sign) && sign != '"') ? sign : '\0');
}

CsvLayout csv_layout_detect(TextStream *stream) {
    CsvLayout best;
    char declared = find_declared_delimiter(stream);
    if (declared != '\0') {
        try_delimiter(stream, text_find(stream, 0, "\n", SAMPLE_SIZE), declared, &best);
        best.is_evident = true;
        return best;
    }
    double best_fit = try_delimiter(stream, 0, '\n', &best);
    for (const char *delimiter = DELIMITERS; *delimiter != '\0'; delimiter++) {
        CsvLayout layout;
        double fit = try_delimiter(stream, 0, *delimiter, &layout);
        if (fit > best_fit) {
            best = layout;
            best_fit = fit;
        }
    }
    return best;
}
