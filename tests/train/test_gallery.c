#include <criterion/criterion.h>
#include <string.h>

#include "formats/image.h"
#include "support/scratch.h"
#include "train/watch/gallery.h"

static void add(Gallery *gallery, int64_t step, const char *text) {
    json_object *line = NULL;
    cr_assert(json_parse(text, (int64_t)strlen(text), 1, &line, &(Error){0}));
    gallery_add(gallery, step, line);
    json_object_put(line);
}

static int64_t step_at(const Block *row, int64_t column) {
    return strtoll(row->pictures.items[column].label + strlen("step "), NULL, 10);
}

Test(gallery, shows_the_first_the_last_and_others_evenly_between) {
    Gallery gallery = {0};
    for (int64_t last = 0; last < 300; last++) {
        add(&gallery, last, "{\"images\": [{\"prompt\": \"a cat\", \"file\": \"a.png\"}]}");
        add(&gallery, last, "{\"loss\": 1}");
        Document document = {0};
        gallery_draw(&gallery, &document);
        const Block *row = array_last(&document.blocks);
        int64_t gaps = row->pictures.count - 1;
        cr_assert_eq(gaps, last < 7 ? last : 7);
        cr_assert(step_at(row, 0) == 0 && step_at(row, gaps) == last);
        for (int64_t column = 1; column <= gaps; column++) {
            cr_assert_gt(step_at(row, column), step_at(row, column - 1));
            cr_assert_leq(llabs(step_at(row, column) - last * column / gaps), 1 + last / 12);
        }
        document_free(&document);
    }
    gallery_free(&gallery);
}

static void write_black(const char *name, int32_t width, int32_t height) {
    Image image = image_create(width, height);
    cr_assert(image_write(&image, scratch_path(name), &(Error){0}));
    image_free(&image);
}

Test(gallery, the_page_holds_its_own_small_copies) {
    write_black("large.png", 512, 256);
    write_black("small.png", 16, 16);
    Gallery gallery = {0};
    add(&gallery, 5,
        "{\"images\": [{\"prompt\": \"<b>\", \"file\": \"large.png\", \"reward\": 0.25},"
        "{\"prompt\": \"b\", \"file\": \"small.png\"}, {\"prompt\": \"c\", \"file\": "
        "\"no.png\"}]}");
    gallery_load(&gallery, scratch_path(""));
    Document document = {.title = ""};
    gallery_draw(&gallery, &document);
    Buffer page = {0};
    document_render_html(&document, &page);
    // In base64, PNG's signature and the start of its header; then 128 × 64, or 16 × 16.
#define SOURCE "src=\"data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAA"
    cr_assert_not_null(strstr(page.bytes, "step 5<img alt=\"\" " SOURCE "AIAAAABA"));
    cr_assert_not_null(strstr(page.bytes, "class=\"pixels\" " SOURCE "ABAAAAAQ"));
    cr_assert_not_null(strstr(page.bytes, "<figcaption>&lt;b&gt;</figcaption>"));
    cr_assert_not_null(strstr(page.bytes, "<b>0.25</b>"));
    cr_assert_not_null(strstr(page.bytes, "<i>missing</i>"));
    buffer_free(&page);
    document_free(&document);
    gallery_free(&gallery);
}
