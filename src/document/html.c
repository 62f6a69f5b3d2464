#include "document/html.h"

#include <string.h>

#include "base/base64.h"

// A class `cN` sets the colour N of a Series.
static const char STYLE[] =
    ":root{color-scheme:light dark;--page:#f6f7f9;--card:#fff;--ink:#1c2430;--soft:#5d6878;"
    "--line:#e2e6ec;--good:#14794a;--bad:#c0362c;--neutral:#5d6878;--live:#2f72d6}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#12161c;--card:#1b212a;--ink:#e6eaf0;"
    "--soft:#9aa6b6;--line:#2e3744;--good:#4cc38a;--bad:#f0776c;--neutral:#9aa6b6;"
    "--live:#5b9bf5}}\n"
    "body{margin:0;background:var(--page);color:var(--ink);font:15px/1.6 system-ui,'Segoe UI',"
    "'PingFang SC','Microsoft YaHei','Noto Sans CJK SC',sans-serif}\n"
    "main{max-width:960px;margin:auto;padding:36px 20px 64px;display:grid;gap:12px;"
    "grid-template-columns:repeat(2,minmax(0,1fr))}main>*{grid-column:1/-1}\n"
    "@media(min-width:760px){.small{grid-column:auto}}\n"
    "h1{font-size:26px;line-height:1.3;margin:0 0 8px}h2{font-size:19px;margin:24px 0 0}\n"
    "h1,p{overflow-wrap:anywhere}p{margin:0}\n"
    ".verdict,.figures>div,.table,figure,pre{background:var(--card);border:1px solid var(--line);"
    "border-radius:10px;margin:0}\n"
    ".verdict{display:flex;flex-wrap:wrap;align-items:center;gap:4px 20px;padding:16px 20px;"
    "border-left:6px solid var(--tone);font-size:17px}\n"
    ".verdict b{color:var(--tone);font-size:26px;letter-spacing:.03em}\n"
    ".good{--tone:var(--good)}.bad{--tone:var(--bad)}.neutral{--tone:var(--neutral)}"
    ".live{--tone:var(--live)}\n"
    ".verdict p{flex:1 1 260px}\n"
    ".figures{display:flex;flex-wrap:wrap;gap:12px}\n"
    ".figures>div{flex:1 1 max(21%,140px);box-sizing:border-box;padding:12px 16px}\n"
    ".figures b{display:block;font-size:21px}\n"
    ".figures span,.legend,th{color:var(--soft);font-size:13px}\n"
    ".table,figure,pre{overflow-x:auto}\n"
    "table{width:100%;border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:6px 14px;text-align:left;vertical-align:top}\n"
    "td{border-top:1px solid var(--line)}.long{overflow-wrap:anywhere}\n"
    ".figure{text-align:right;width:21%}td.figure{white-space:nowrap}\n"
    ".digest,pre{font:12px/1.8 ui-monospace,Menlo,Consolas,monospace}\n"
    "pre{padding:12px 16px;white-space:pre-wrap;overflow-wrap:anywhere}\n"
    "figure{padding:12px 16px}figcaption{font-weight:600;font-size:14px}\n"
    ".legend span{margin-right:18px}.legend i{display:inline-block;width:10px;height:10px;"
    "margin-right:6px;border-radius:3px;background:currentColor}\n"
    ".pictures{display:grid;grid-template-columns:repeat(8,minmax(64px,1fr));gap:8px;"
    "margin-top:6px;text-align:center;color:var(--soft);font-size:12px}\n"
    ".pictures img,.pictures b,.pictures i{display:block;width:100%}"
    ".pixels{image-rendering:pixelated}\n"
    ".plot{padding:0 14px 0 56px}svg{overflow:visible}.plot>svg{display:block;width:100%}\n"
    "svg text{fill:var(--soft);font-size:12px}.small .minor{display:none}\n"
    "@media(max-width:600px){main{padding:20px 12px}h1{font-size:21px}.minor{display:none}"
    "th,td{padding:6px 8px}}\n"
    "svg circle,svg rect{fill:currentColor}.grid{stroke:var(--line)}.zero{stroke:var(--soft)}\n"
    ".stroke{fill:none;stroke:currentColor;stroke-width:2;stroke-linejoin:round;"
    "stroke-linecap:round;vector-effect:non-scaling-stroke}\n"
    ".dashed{stroke-dasharray:6 8}.faint{opacity:.45;stroke-width:1}.band{color:#8894a433}\n"
    ".marks{stroke-width:1;stroke-dasharray:3 3}\n"
    ".c0{color:#e08a2e}.c1{color:var(--live)}.c2{color:#23968a}.c3{color:#c4569b}"
    ".c4{color:#7c66d0}.c5{color:#aab3c0}.c6{color:var(--bad)}\n";

// Were any text to pass for markup, it could still run nothing and fetch nothing.
static const char POLICY[] = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

enum {
    LONG_CELL = 40 // bytes; such a cell may be broken inside a word
};

static const char *escape_html(const char *text, int64_t place) {
    static const char MARKS[] = "<>&\"'";
    static const char *const ENTITIES[] = {"&lt;", "&gt;", "&amp;", "&quot;", "&#39;"};
    const char *mark = strchr(MARKS, text[place]);
    return mark != NULL ? ENTITIES[mark - MARKS] : NULL;
}

void html_append(Buffer *page, const char *before, const char *text, const char *after) {
    buffer_append_string(page, before);
    document_append_text(page, text, escape_html);
    buffer_append_string(page, after);
}

static const char *cell_class(const Table *table, int64_t index) {
    int64_t column = index % table->columns;
    if (table_holds_figures(table, column)) {
        return " class=\"figure\"";
    }
    if (table->ends_in_digests && column == table->columns - 1 && index > column) {
        return " class=\"digest\"";
    }
    return strlen(table->cells.items[index]) > LONG_CELL ? " class=\"long\"" : "";
}

static void append_table(Buffer *page, const Table *table) {
    buffer_append_string(page, "<div class=\"table\"><table>\n");
    for (int64_t index = 0; index < table->cells.count; index++) {
        int64_t column = index % table->columns;
        const char *tag = index < table->columns ? "th" : "td";
        buffer_format(page, "%s<%s%s>", column == 0 ? "<tr>" : "", tag, cell_class(table, index));
        html_append(page, "", table->cells.items[index], "");
        buffer_format(page, "</%s>%s", tag, column == table->columns - 1 ? "</tr>\n" : "");
    }
    buffer_append_string(page, "</table></div>\n");
}

static void append_figures(Buffer *page, const Table *table) {
    buffer_append_string(page, "<div class=\"figures\">\n");
    for (int64_t row = table->columns; row < table->cells.count; row += table->columns) {
        html_append(page, "<div><span>", table->cells.items[row], "</span>");
        html_append(page, "<b>", table->cells.items[row + 1], "</b>");
        html_append(page, "<span>", table->cells.items[row + 2], "</span></div>\n");
    }
    buffer_append_string(page, "</div>\n");
}

static void append_chart(Buffer *page, const Chart *chart, const char *caption) {
    buffer_format(page, "<figure%s>", chart->is_small ? " class=\"small\"" : "");
    html_append(page, "<figcaption>", caption, "</figcaption>\n<div class=\"legend\">");
    for (int64_t index = 0; index < chart->series.count; index++) {
        const Series *series = &chart->series.items[index];
        if (series->label != NULL) {
            buffer_format(page, "<span><i class=\"c%d%s\"></i>", series->colour,
                          series->stroke == STROKE_FAINT ? " faint" : "");
            html_append(page, "", series->label, "</span>");
        }
    }
    if (chart->band_label != NULL) {
        html_append(page, "<span><i class=\"band\"></i>", chart->band_label, "</span>");
    }
    buffer_append_string(page, "</div>\n<div class=\"plot\">");
    svg_append_chart(page, chart, caption);
    buffer_append_string(page, "</div></figure>\n");
}

static void append_picture(Buffer *page, const Picture *picture) {
    html_append(page, "<div>", picture->label, "");
    if (picture->png->size == 0) {
        buffer_append_string(page, "<i>missing</i>");
    } else {
        buffer_format(page, "<img alt=\"\"%s src=\"data:image/png;base64,",
                      picture->is_small ? " class=\"pixels\"" : "");
        base64_append(page, picture->png->bytes, picture->png->size);
        buffer_append_string(page, "\"/>");
    }
    html_append(page, "<b>", picture->remark, "</b></div>\n");
}

static void append_pictures(Buffer *page, const Block *block) {
    html_append(page, "<figure><figcaption>", block->text,
                "</figcaption>\n<div class=\"pictures\">\n");
    for (int64_t index = 0; index < block->pictures.count; index++) {
        append_picture(page, &block->pictures.items[index]);
    }
    buffer_append_string(page, "</div></figure>\n");
}

static void append_block(Buffer *page, const Block *block) {
    static const char *const TONES[] = {"neutral", "good", "bad", "live"};
    switch (block->kind) {
    case BLOCK_HEADING:
        html_append(page, "<h2>", block->text, "</h2>\n");
        break;
    case BLOCK_PARAGRAPH:
        html_append(page, "<p>", block->text, "</p>\n");
        break;
    case BLOCK_VERDICT:
        buffer_format(page, "<div class=\"verdict %s\">", TONES[block->tone]);
        html_append(page, "<b>", block->label, "</b>");
        html_append(page, "<p>", block->text, "</p></div>\n");
        break;
    case BLOCK_FIGURES:
        append_figures(page, &block->table);
        break;
    case BLOCK_TABLE:
        append_table(page, &block->table);
        break;
    case BLOCK_CHART:
        append_chart(page, &block->chart, block->text);
        break;
    case BLOCK_PICTURES:
        append_pictures(page, block);
        break;
    case BLOCK_LOG:
        html_append(page, "<pre>", block->text, "</pre>\n");
        break;
    }
}

void document_render_html(const Document *document, Buffer *page) {
    buffer_format(page,
                  "<!DOCTYPE html>\n<html lang=\"%s\">\n<head>\n<meta charset=\"utf-8\"/>\n"
                  "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\"/>\n",
                  document->language == LANGUAGE_CHINESE ? "zh-Hans" : "en");
    buffer_format(page, "<meta http-equiv=\"Content-Security-Policy\" content=\"%s\"/>\n", POLICY);
    if (document->refresh_seconds > 0) {
        buffer_format(page, "<meta http-equiv=\"refresh\" content=\"%d\"/>\n",
                      document->refresh_seconds);
    }
    html_append(page, "<title>", document->title, "</title>\n");
    buffer_format(page, "<style>\n%s</style>\n</head>\n<body><main>\n", STYLE);
    html_append(page, "<h1>", document->title, "</h1>\n");
    for (int64_t index = 0; index < document->blocks.count; index++) {
        append_block(page, document->blocks.items[index]);
    }
    buffer_append_string(page, "</main></body>\n</html>\n");
}
