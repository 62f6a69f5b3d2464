#include <ctype.h>
#include <string.h>

#include "document/document.h"

static bool is_inside_word(const char *text, int64_t place) {
    return place > 0 && isalnum((unsigned char)text[place - 1]) &&
           isalnum((unsigned char)text[place + 1]);
}

// No text starts a line with a user's words, so only inline marks matter. An underscore inside a
// word is none, which keeps NO_GAIN and max_steps readable in the source.
static const char *escape_markdown(const char *text, int64_t place) {
    static const char MARKS[] = "\\`*_[]|~$<>&\n";
    static const char *const ESCAPES[] = {"\\\\", "\\`", "\\*",  "\\_",  "\\[",   "\\]", "\\|",
                                          "\\~",  "\\$", "&lt;", "&gt;", "&amp;", " "};
    const char *mark = strchr(MARKS, text[place]);
    if (mark == NULL || (*mark == '_' && is_inside_word(text, place))) {
        return NULL;
    }
    return ESCAPES[mark - MARKS];
}

static void append_between(Buffer *page, const char *before, const char *text, const char *after) {
    buffer_append_string(page, before);
    document_append_text(page, text, escape_markdown);
    buffer_append_string(page, after);
}

static void append_table(Buffer *page, const Table *table) {
    for (int64_t index = 0; index < table->cells.count; index++) {
        bool ends_row = (index + 1) % table->columns == 0;
        append_between(page, "| ", table->cells.items[index], ends_row ? " |\n" : " ");
        if (index + 1 == table->columns) {
            for (int64_t column = 0; column < table->columns; column++) {
                buffer_append_string(page, table_holds_figures(table, column) ? "|--:" : "|---");
            }
            buffer_append_string(page, "|\n");
        }
    }
}

// The fence is longer than any run of backticks in the log.
static void append_log(Buffer *page, const char *log) {
    Buffer fence = {0};
    do {
        buffer_append_string(&fence, "```");
    } while (strstr(log, fence.bytes) != NULL);
    buffer_format(page, "%stext\n", fence.bytes);
    document_append_text(page, log, NULL);
    buffer_format(page, "%s%s\n", page->bytes[page->size - 1] == '\n' ? "" : "\n", fence.bytes);
    buffer_free(&fence);
}

void document_render_markdown(const Document *document, Buffer *page) {
    append_between(page, "# ", document->title, "\n");
    for (int64_t index = 0; index < document->blocks.count; index++) {
        const Block *block = document->blocks.items[index];
        switch (block->kind) {
        case BLOCK_HEADING:
            append_between(page, "\n## ", block->text, "\n");
            break;
        case BLOCK_PARAGRAPH:
            append_between(page, "\n", block->text, "\n");
            break;
        case BLOCK_VERDICT:
            append_between(page, "\n**", block->label, "** · ");
            append_between(page, "", block->text, "\n");
            break;
        case BLOCK_FIGURES:
        case BLOCK_TABLE:
            buffer_append_byte(page, '\n');
            append_table(page, &block->table);
            break;
        case BLOCK_LOG:
            buffer_append_byte(page, '\n');
            append_log(page, block->text);
            break;
        case BLOCK_CHART:
        case BLOCK_PICTURES:
            break;
        }
    }
}
