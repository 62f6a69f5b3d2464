#include "formats/records/input.h"

#include <string.h>

#include "base/integer.h"
#include "base/memory.h"
#include "formats/records/csv_layout.h"
#include "formats/records/file_names.h"

enum {
    HEAD_SIZE = 4096
};

typedef struct {
    int64_t offset;
    const char *magic;
    const char *refusal;
} Foreign;

#define REPACK " is not supported; unpack it, or use gzip or zstd"
#define CONVERT " is not supported; save the data as Parquet or JSONL"

static const Foreign FOREIGN[] = {
    {0, "PK\x03\x04",
     "a zip archive or Excel workbook is not supported; unpack it, or save as CSV"},
    {0, "\xD0\xCF\x11\xE0", "an Excel or Word file is not supported; save it as CSV or text"},
    {4, "1AY&SY", "bzip2" REPACK},
    {0, "\xFD\x37zXZ", "xz" REPACK},
    {0, "\x04\x22\x4D\x18", "lz4" REPACK},
    {0, "7z\xBC\xAF", "7z" REPACK},
    {0, "\x1F\x8B", "the file is compressed twice; unpack it once"},
    {0, "\x28\xB5\x2F\xFD", "the file is compressed twice; unpack it once"},
    {0, "ARROW1", "Arrow" CONVERT},
    {0, "\xFF\xFF\xFF\xFF", "Arrow" CONVERT},
    {0, "\x93NUMPY", "NumPy's format" CONVERT},
    {0, "SQLite format 3", "SQLite" CONVERT},
    {0, "%PDF-", "PDF is not supported; save its text"},
    {0, "MMIDIDX", "a Megatron index holds no rows; it is read unpacked, beside its .bin"},
    {0, "version https://git-lfs", "this is a Git LFS pointer, not the data; run `git lfs pull`"},
};

static bool has_magic(Excerpt head, int64_t offset, const char *magic) {
    return offset <= head.size && excerpt_starts_with(excerpt_from(head, offset), magic);
}

static bool refuse_foreign(Excerpt head, Error *error) {
    for (int64_t index = 0; index < COUNT_OF(FOREIGN); index++) {
        if (has_magic(head, FOREIGN[index].offset, FOREIGN[index].magic)) {
            return error_set(error, ERROR_INPUT, "%s", FOREIGN[index].refusal);
        }
    }
    bool is_tar = has_magic(head, 257, "ustar") && head.bytes[256] == '\0';
    return !is_tar || error_set(error, ERROR_INPUT, "a tar archive is not supported; unpack it");
}

// Text may start with these letters too, but goes on in text.
static bool is_parquet(Excerpt head) {
    bool is_marked = excerpt_starts_with(head, "PAR1") || excerpt_starts_with(head, "PARE");
    if (!is_marked || head.size == 4) {
        return is_marked;
    }
    return head.bytes[4] == '\x15' || memchr(head.bytes, '\0', (size_t)head.size) != NULL;
}

static int64_t skip_space(TextStream *text, int64_t offset) {
    return text_find_other(text, offset, " \t\n", HEAD_SIZE);
}

// Whether the text starts as an object with a key does, alone or in an array.
static bool is_json(TextStream *text) {
    int64_t offset = skip_space(text, 0);
    if (text_has(text, offset, "[")) {
        offset = skip_space(text, offset + 1);
    }
    return text_has(text, offset, "{") && text_has(text, skip_space(text, offset + 1), "\"");
}

// What a failed download leaves under the name of the data.
static bool is_web_page(TextStream *text) {
    int64_t offset = skip_space(text, 0);
    return text_has(text, offset, "<!DOCTYPE html") || text_has(text, offset, "<!doctype html") ||
           text_has(text, offset, "<html");
}

// Returns `format`, and says so if the file's name promised plain text.
static DataFormat overrule_name(TextStream *text, DataFormat named, DataFormat format) {
    if (named == FORMAT_TEXT) {
        report_message(text->reporter,
                       "%s: reading it as %s; data_format=text reads it as plain text", text->path,
                       format == FORMAT_JSON ? "JSON" : "a table");
    }
    return format;
}

static DataFormat detect_text_format(TextStream *text, DataFormat chosen, Error *error) {
    DataFormat named = chosen != FORMAT_AUTO ? chosen : path_format(text->path);
    if ((named == FORMAT_JSON || chosen == FORMAT_AUTO) && is_json(text)) {
        return overrule_name(text, named, FORMAT_JSON);
    }
    Excerpt head = text_view(text, HEAD_SIZE);
    bool is_named_text = named == FORMAT_JSON || named == FORMAT_CSV || named == FORMAT_TEXT;
    if (named == FORMAT_MEGATRON) {
        error_record(error, ERROR_INPUT, "Megatron's data is a .idx and a .bin of one name");
    } else if (!is_named_text && memchr(head.bytes, '\0', (size_t)head.size) != NULL) {
        error_record(error, ERROR_INPUT,
                     "this is a binary file, and does not start as Parquet does");
    } else if (named != FORMAT_TEXT && is_web_page(text)) {
        error_record(error, ERROR_INPUT, "this is a web page, not the data; download it again");
    } else if (named == FORMAT_JSON || named == FORMAT_CSV || chosen == FORMAT_TEXT) {
        return named;
    } else if (csv_layout_detect(text).is_evident) {
        return overrule_name(text, named, FORMAT_CSV);
    } else if (named == FORMAT_PARQUET) {
        error_record(error, ERROR_INPUT, "the file does not start as Parquet does");
    } else if (named != FORMAT_TEXT && text_peek(text, skip_space(text, 0)) >= 0) {
        error_record(error, ERROR_INPUT,
                     "neither its name nor its start tells the format; end the name in .jsonl, "
                     ".csv or .txt, or set data_format to json, csv or text");
    }
    return FORMAT_TEXT;
}

static bool detect_format(Input *input, DataFormat chosen, Error *error) {
    Excerpt head = byte_stream_peek(input->bytes, HEAD_SIZE, error);
    head.size = min64(head.size, HEAD_SIZE);
    if (error_failed(error) || !refuse_foreign(head, error)) {
        return false;
    }
    if (is_parquet(head)) {
        input->format = FORMAT_PARQUET;
        return true;
    }
    text_open(&input->text, input->bytes, head);
    input->format = detect_text_format(&input->text, chosen, error);
    if (error_failed(error) && error_failed(&input->text.failure)) {
        *error = input->text.failure;
    }
    return !error_failed(error);
}

bool input_open(Input *input, const char *path, const RecordOptions *options, Error *error) {
    *input = (Input){.text = {.path = path, .reporter = options->reporter}};
    input->bytes = byte_stream_open(path, error);
    return (input->bytes != NULL && detect_format(input, options->format, error)) ||
           error_prefix(error, "%s", path);
}

void input_close(Input *input) {
    text_close(&input->text);
    byte_stream_close(input->bytes);
}
