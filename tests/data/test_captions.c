#include <criterion/criterion.h>
#include <string.h>

#include "base/memory.h"
#include "data/captions.h"
#include "support/scratch.h"

// Each test runs in a process of its own.
static struct {
    DataFile file;
    DataSource source;
    Problems problems;
    Error error;
} fixture;

static void set_up(void) {
    fixture.source = (DataSource){"rows", {&fixture.file, 1}, {.document = DOCUMENT_LINE}};
    scratch_file("a.png", "\x89PNG\r\n\x1A\n and the rest");
    scratch_file("b.png", "\xFF\xD8\xFF, as a JPEG starts");
}

static void tear_down(void) {
    problems_free(&fixture.problems);
}

TestSuite(captions, .init = set_up, .fini = tear_down);

static bool load(const char *name, const char *rows, bool needs_images) {
    problems_free(&fixture.problems);
    fixture.problems = (Problems){0};
    fixture.error = (Error){0};
    fixture.file.path = scratch_file(name, rows);
    return captions_load(&fixture.problems, &fixture.source, needs_images, &fixture.error);
}

static const Problem *last(void) {
    return &array_last(&fixture.problems.list);
}

Test(captions, are_found_under_each_name) {
    static const char *const FILES[][2] = {
        {"a.txt", "a dog\r\n\r\na cat, asleep\r\n"},
        {"a.jsonl", "{\"text\": \"no\", \"caption\": \"no\", \"prompt\": \"a cat, asleep\"}"},
        {"a.jsonl", "{\"text\": \"no\", \"caption\": \"a cat, asleep\", \"prompt\": null}"},
        {"a.csv", "Text,image\n\"a cat, asleep\",absent.png\n"},
    };
    for (int64_t index = 0; index < COUNT_OF(FILES); index++) {
        cr_assert(load(FILES[index][0], FILES[index][1], false), "%s", fixture.error.message);
        cr_assert_str_eq(last()->caption, "a cat, asleep");
        cr_assert_null(last()->image);
    }
    cr_assert_str_eq(last()->row, "{\"Text\":\"a cat, asleep\",\"image\":\"absent.png\"}");
    captions_add_text(&fixture.problems, "a bird");
    cr_assert_str_eq(last()->caption, "a bird");
    cr_assert_str_eq(last()->row, "{\"prompt\":\"a bird\"}");
}

Test(captions, a_named_column_wins_and_changes_the_digest) {
    const char *row = "{\"prompt\": \"a cat\", \"long\": \"a grey cat\"}";
    cr_assert(load("a.jsonl", row, false));
    uint64_t digest = problems_statistics(&fixture.problems).digest;
    fixture.source.rows.columns.names[COLUMN_CAPTION] = "long";
    cr_assert(load("a.jsonl", row, false));
    cr_assert_str_eq(last()->caption, "a grey cat");
    cr_assert_neq(problems_statistics(&fixture.problems).digest, digest);
    cr_assert(!load("a.jsonl", "{\"prompt\": \"a cat\"}", false));
    cr_assert_not_null(strstr(fixture.error.message, "line 1: the row has no \"long\""));
}

Test(captions, images_lie_beside_their_file) {
    static const char *const FILES[][2] = {
        {"metadata.csv", "file_name,text\na.png,a cat\n"},
        {"a.jsonl", "{\"image\": \"a.png\", \"caption\": \"\"}"},
        {"a.jsonl", "{\"image\": {\"bytes\": null, \"path\": \"a.png\"}, \"text\": \"a cat\"}"},
    };
    for (int64_t index = 0; index < COUNT_OF(FILES); index++) {
        cr_assert(load(FILES[index][0], FILES[index][1], true), "%s", fixture.error.message);
        cr_assert_str_eq(last()->image, scratch_path("a.png"));
    }
}

Test(captions, a_text_file_is_about_the_image_of_its_name) {
    fixture.file.format = FORMAT_TEXT;
    cr_assert(load("a.txt", "a cat\n", true), "%s", fixture.error.message);
    cr_assert_str_eq(last()->image, scratch_path("a.png"));
    cr_assert(!load("c.txt", "a cat\n", true));
    cr_assert_not_null(strstr(fixture.error.message, "c.png: cannot read"));
}

Test(captions, bad_rows_are_named_or_skipped) {
    static const char *const ROWS[][2] = {
        {"{\"image\": \"a.png\"}", "the row has no \"prompt\""},
        {"{\"text\": \"a\", \"image\": \"\"}", "the row has no \"image\""},
        {"{\"text\": [\"a\"], \"image\": \"a.png\"}", "\"text\": expected text"},
        {"{\"text\": \"a\", \"image\": \"a.png\\u0000\"}", "zero byte"},
        {"{\"text\": \"a\", \"image\": \"c.png\"}", "c.png: cannot read: No such file"},
        {"{\"text\": \"a\", \"image\": \".\"}", "cannot read: Is a directory"},
        {"{\"text\": \"a\", \"image\": \"b.png\"}", "b.png: this is not a PNG"},
        {"{\"text\": \"a\", \"image\": {\"bytes\": \"AA\", \"path\": \"a.png\"}}", "inside a data"},
        {"{\"text\": \"a\", \"image\": \"https://example.com/a.png\"}", "not downloaded"},
    };
    Buffer rows = {0};
    for (int64_t index = 0; index < COUNT_OF(ROWS); index++) {
        buffer_truncate(&rows, 0);
        buffer_format(&rows, "{\"text\": \"a\", \"image\": \"a.png\"}\n%s\n", ROWS[index][0]);
        fixture.source.skips_bad_rows = false;
        cr_assert(!load("a.jsonl", rows.bytes, true));
        const char *message = fixture.error.message;
        cr_assert(strstr(message, "a.jsonl: line 2: ") && strstr(message, ROWS[index][1]), "%s",
                  message);
        fixture.source.skips_bad_rows = true;
        cr_assert(load("a.jsonl", rows.bytes, true));
        cr_assert(fixture.problems.list.count == 1 && fixture.problems.tally.bad == 1);
    }
    buffer_free(&rows);
    fixture.source.skips_bad_rows = false;
    cr_assert(!load("a.jsonl", "{\"prompt\": \"\"}", false));
    cr_assert_not_null(strstr(fixture.error.message, "the prompt is empty"));
}
