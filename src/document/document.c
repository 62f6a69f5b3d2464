#include "document/document.h"

#include <string.h>
#include <utf8proc.h>

#include "base/memory.h"
#include "base/size_text.h"
#include "base/unicode_control.h"
#include "base/utf8.h"

Block *document_add(Document *document, BlockKind kind, const char *text) {
    Block *block = ARENA_NEW(&document->arena, Block);
    block->kind = kind;
    block->text = text;
    array_push(&document->blocks, block);
    return block;
}

void document_free(Document *document) {
    for (int64_t index = 0; index < document->blocks.count; index++) {
        array_free(&document->blocks.items[index]->table.cells);
        array_free(&document->blocks.items[index]->chart.series);
        array_free(&document->blocks.items[index]->pictures);
    }
    array_free(&document->blocks);
    arena_free(&document->arena);
}

const char *document_bytes(Document *document, double bytes) {
    return arena_string(&document->arena, size_text((int64_t)bytes).text);
}

void table_add_cells(Table *table, const char *const *cells) {
    for (; *cells != NULL; cells++) {
        array_push(&table->cells, *cells);
    }
    if (table->columns == 0) {
        table->columns = table->cells.count;
    }
}

Chart *document_add_chart(Document *document, ChartKind kind, const char *caption,
                          const char *x_label) {
    Chart *chart = &document_add(document, BLOCK_CHART, caption)->chart;
    chart->kind = kind;
    chart->x_label = x_label;
    return chart;
}

Series *chart_add_series(Document *document, Chart *chart, const char *label, int colour,
                         int64_t count) {
    Series series = {label, colour, count, ARENA_ARRAY(&document->arena, double, count),
                     ARENA_ARRAY(&document->arena, double, count)};
    array_push(&chart->series, series);
    return &array_last(&chart->series);
}

void document_append_text(Buffer *page, const char *text, Escape escape) {
    int64_t size = (int64_t)strlen(text);
    for (int64_t place = 0; place < size;) {
        int32_t code = 0;
        int64_t length = utf8proc_iterate((const uint8_t *)text + place, size - place, &code);
        const char *instead = NULL;
        if (length < 1 || unicode_is_control(code)) {
            instead = UTF8_REPLACEMENT;
        } else if (length == 1 && escape != NULL) {
            instead = escape(text, place);
        }
        if (instead != NULL) {
            buffer_append_string(page, instead);
        } else {
            buffer_append(page, text + place, length);
        }
        place += length < 1 ? 1 : length;
    }
}
