#include "formats/records/text_rows.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"

enum {
    // Twice a piece, so that the blank lines after a document's last piece are seen with it.
    VIEW_SIZE = 2 * TEXT_PIECE_SIZE
};

static bool is_blank(char byte) {
    return byte == ' ' || byte == '\t' || byte == '\n';
}

// The offset of the first line break from `offset` on, or else the size.
static int64_t find_line_end(Excerpt text, int64_t offset) {
    const char *found = memchr(text.bytes + offset, '\n', (size_t)(text.size - offset));
    return found != NULL ? found - text.bytes : text.size;
}

static int64_t find_paragraph_end(Excerpt text, bool is_all) {
    for (int64_t end = find_line_end(text, 0); end < text.size;
         end = find_line_end(text, end + 1)) {
        int64_t next = end + 1;
        while (next < text.size && (text.bytes[next] == ' ' || text.bytes[next] == '\t')) {
            next++;
        }
        if (next < text.size ? text.bytes[next] == '\n' : is_all) {
            return end;
        }
    }
    return text.size;
}

// Without the last line break, and the blank lines after it.
static int64_t find_file_end(Excerpt text) {
    int64_t end = text.size;
    while (end > 0 && is_blank(text.bytes[end - 1])) {
        end--;
    }
    return find_line_end(text, end);
}

// VIEW_SIZE if the document does not end within the view.
static int64_t find_document_end(TextDocument document, Excerpt view) {
    bool is_all = view.size < VIEW_SIZE;
    if (document == DOCUMENT_FILE) {
        return is_all ? find_file_end(view) : view.size;
    }
    return document == DOCUMENT_LINE ? find_line_end(view, 0) : find_paragraph_end(view, is_all);
}

// Every pre-tokenizer in use starts a word at a single space between two letters, and Unicode
// normalization joins nothing across it.
static bool is_between_words(const char *cut) {
    return isalpha((unsigned char)cut[-1]) && cut[0] == ' ' && isalpha((unsigned char)cut[1]);
}

static bool is_at_single_space(const char *cut) {
    return !is_blank(cut[-1]) && cut[0] == ' ' && !is_blank(cut[1]);
}

static bool is_at_line_start(const char *cut) {
    return !is_blank(cut[-2]) && cut[-1] == '\n' && !is_blank(cut[0]);
}

static bool is_at_character(const char *cut) {
    return !utf8_continues(cut[0]);
}

// The last place of the best kind in the second half of a piece.
static int64_t find_cut(Excerpt view) {
    static bool (*const KINDS[])(const char *) = {is_between_words, is_at_single_space,
                                                  is_at_line_start, is_at_character};
    for (int64_t kind = 0; kind < COUNT_OF(KINDS); kind++) {
        for (int64_t cut = TEXT_PIECE_SIZE; cut > TEXT_PIECE_SIZE / 2; cut--) {
            if (KINDS[kind](view.bytes + cut)) {
                return cut;
            }
        }
    }
    return TEXT_PIECE_SIZE;
}

// How many lines come before the first byte that is zero or not UTF-8.
static int64_t count_sound_lines(Excerpt text) {
    text.size = (int64_t)strnlen(text.bytes, (size_t)utf8_valid_size(text.bytes, text.size));
    int64_t count = 0;
    for (int64_t index = 0; index < text.size; index++) {
        count += text.bytes[index] == '\n';
    }
    return count;
}

bool text_rows_next(TextRows *rows, TextStream *stream, Record *record) {
    if (!rows->is_in_document && !text_skip_blank_lines(stream)) {
        return false;
    }
    Excerpt text = text_view(stream, VIEW_SIZE);
    int64_t end = find_document_end(rows->document, text);
    record->continues = rows->is_in_document;
    record->has_more = end == VIEW_SIZE;
    record->place.line = stream->line;
    record->place.row -= record->continues;
    text.size = record->has_more ? find_cut(text) : end;
    Charset charset;
    if (text_check_charset(stream, text, &charset, record)) {
        record->kind = RECORD_VALUE;
        record->size = text.size;
        record->value = json_object_new_object();
        json_object_object_add(record->value, "text", text_new_string(stream, text, charset));
    } else {
        record->place.line += count_sound_lines(text);
    }
    rows->is_in_document = record->has_more;
    text_skip(stream, text.size);
    return true;
}
