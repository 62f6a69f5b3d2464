#include "data/captions.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/integer.h"
#include "base/prefix.h"
#include "data/row_cells.h"
#include "formats/http.h"
#include "formats/parquet/parquet.h"

#define PNG_SIGNATURE "\x89PNG\r\n\x1A\n"

enum {
    DIGESTED_END = 1 << 14 // bytes of a PNG, enough to reach past any text after its pixels
};

typedef struct {
    bool needs_images;
    const DataFile *file;
    Buffer cell;
} Loader;

// Replaces what `cell` held.
static bool read_cell(Buffer *cell, const Row *row, Column column, Error *error) {
    buffer_truncate(cell, 0);
    if (!row_append_text(row, column, cell, error)) {
        return false;
    }
    return (int64_t)strlen(buffer_string(cell)) == cell->size ||
           error_set(error, ERROR_INPUT, "\"%s\": the text holds a zero byte", row->keys[column]);
}

bool caption_choose(json_object *object, const RowOptions *options, Row *row, Column *column,
                    Error *error) {
    static const Column CHOICES[] = {COLUMN_PROMPT, COLUMN_CAPTION, COLUMN_TEXT, COLUMN_COUNT};
    return row_choose(object, options, CHOICES, row, column, error);
}

static bool read_caption(Loader *loader, Problems *problems, Problem *problem, json_object *object,
                         Error *error) {
    Row row;
    Column column;
    if (!caption_choose(object, &problem->source->rows, &row, &column, error) ||
        !read_cell(&loader->cell, &row, column, error)) {
        return false;
    }
    // An image without words teaches the model what to draw for no prompt.
    if (loader->cell.size == 0 && !loader->needs_images) {
        return error_set(error, ERROR_INPUT, "\"%s\": the prompt is empty", row.keys[column]);
    }
    tally_note(&problems->tally, "%s in \"%s\"",
               loader->cell.size > 0 ? "the prompts are" : "some images have an empty caption",
               row.keys[column]);
    problem->caption = arena_string(&problems->arena, buffer_string(&loader->cell));
    return true;
}

// Hugging Face's Image feature is {"bytes": …, "path": …}, whose path counts if it has no bytes.
static bool holds_image_bytes(json_object *value) {
    return json_member(value, "bytes") != NULL || json_member(value, PARQUET_BINARY_KEY) != NULL ||
           (json_object_is_type(value, json_type_string) &&
            has_prefix(json_object_get_string(value), "data:image/"));
}

// The rows of a pipe have no folder, so their paths start at the working one.
static const char *locate(const DataFile *file, const char *name, Arena *arena) {
    const char *slash = strrchr(file->path, '/');
    if (name[0] == '/' || file->is_pipe || slash == NULL) {
        return arena_string(arena, name);
    }
    return arena_format(arena, "%.*s/%s", (int)(slash - file->path), file->path, name);
}

static bool check_png(const char *path, Error *error) {
    char start[sizeof PNG_SIGNATURE] = "";
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0 || pread(file, start, sizeof start - 1, 0) < 0) {
        file_cannot_read(path, error);
    } else if (strcmp(start, PNG_SIGNATURE) != 0) {
        error_record(error, ERROR_INPUT, "%s: this is not a PNG file; convert it to one", path);
    }
    if (file >= 0) {
        close(file);
    }
    return !error_failed(error);
}

static bool read_image_name(Row *row, Buffer *name, Error *error) {
    const char *key = row->keys[COLUMN_IMAGE];
    json_object **value = &row->values[COLUMN_IMAGE];
    if (holds_image_bytes(*value)) {
        return error_set(error, ERROR_INPUT,
                         "\"%s\": images inside a data file are not read; save each as a PNG "
                         "file, and give its path",
                         key);
    }
    if (json_member(*value, "path") != NULL) {
        *value = json_member(*value, "path");
    }
    if (!read_cell(name, row, COLUMN_IMAGE, error)) {
        return false;
    }
    return !http_is_url(buffer_string(name)) ||
           error_set(error, ERROR_INPUT, "\"%s\": images are not downloaded; give a file's path",
                     key);
}

const char *caption_find_image(json_object *object, const RowOptions *options, const DataFile *file,
                               Arena *arena, Error *error) {
    static const Column CHOICES[] = {COLUMN_IMAGE, COLUMN_COUNT};
    Row row;
    Column column;
    Buffer name = {0};
    const char *path = NULL;
    if (row_choose(object, options, CHOICES, &row, &column, error) &&
        read_image_name(&row, &name, error)) {
        path = locate(file, buffer_string(&name), arena);
    }
    buffer_free(&name);
    if (path != NULL && !check_png(path, error)) {
        error_add_context(error, "\"%s\"", row.keys[column]);
        return NULL;
    }
    return path;
}

// The captions in 1.txt are those of 1.png.
static bool find_image_beside(const char *path, Problems *problems, Problem *problem,
                              Error *error) {
    const char *dot = strrchr(path, '.');
    size_t stem = dot != NULL && strchr(dot, '/') == NULL ? (size_t)(dot - path) : strlen(path);
    problem->image = arena_format(&problems->arena, "%.*s.png", (int)stem, path);
    return check_png(problem->image, error) ||
           error_prefix(error, "a plain text file needs an image of the same name");
}

static bool read_image(Loader *loader, Problems *problems, Problem *problem, json_object *object,
                       Error *error) {
    if (loader->file->format == FORMAT_TEXT) {
        return find_image_beside(loader->file->path, problems, problem, error);
    }
    problem->image =
        caption_find_image(object, &problem->source->rows, loader->file, &problems->arena, error);
    return problem->image != NULL;
}

static bool add_row(void *context, Problems *problems, Problem problem, json_object *object,
                    Error *error) {
    Loader *loader = context;
    if (!read_caption(loader, problems, &problem, object, error) ||
        (loader->needs_images && !read_image(loader, problems, &problem, object, error))) {
        return false;
    }
    problems_append(problems, problem, object);
    return true;
}

bool captions_load(Problems *problems, const DataSource *source, bool needs_images, Error *error) {
    if (source->rows.kind != ROW_AUTO) {
        return error_set(error, ERROR_INPUT,
                         "%s: row_kind is for language models; to choose the column of prompts, "
                         "give columns=\"{prompt: NAME}\"",
                         source->name);
    }
    Loader loader = {needs_images};
    for (int64_t index = 0; index < source->files.count && !error_failed(error); index++) {
        loader.file = &source->files.items[index];
        problems_read_file(problems, source, loader.file->path, (ProblemReader){add_row, &loader},
                           error);
    }
    buffer_free(&loader.cell);
    return !error_failed(error);
}

// A PNG ends with a checksum of all its pixels, so its end stands for the whole.
uint64_t captions_digest_images(const Problems *problems, Error *error) {
    uint64_t digest = 0;
    for (int64_t index = 0; index < problems->list.count && !error_failed(error); index++) {
        const char *path = problems->list.items[index].image;
        MappedFile file;
        if (path != NULL && file_map(path, &file, error)) {
            int64_t size = min64(file.size, DIGESTED_END);
            digest = hash_bytes(file.bytes + file.size - size, size, digest + (uint64_t)file.size);
            file_unmap(&file);
        }
    }
    return digest;
}

void captions_add_text(Problems *problems, const char *text) {
    json_object *row = json_object_new_object();
    json_object_object_add(row, "prompt", json_object_new_string(text));
    Problem problem = {.path = "prompt", .caption = arena_string(&problems->arena, text)};
    problems_append(problems, problem, row);
    json_object_put(row);
}
