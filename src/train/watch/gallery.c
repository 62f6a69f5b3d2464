#include "train/watch/gallery.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "formats/image.h"

enum {
    SHOWN_COLUMNS = 8,
    THUMBNAIL_SIDE = 128,
};

static void free_column(GalleryColumn *column) {
    json_object_put(column->images);
    for (int row = 0; row < GALLERY_ROWS; row++) {
        buffer_free(&column->thumbnails[row]);
    }
}

void gallery_free(Gallery *gallery) {
    for (int64_t index = 0; index < gallery->count; index++) {
        free_column(&gallery->columns[index]);
    }
}

static void halve(Gallery *gallery) {
    for (int64_t index = 0; index < GALLERY_CAPACITY / 2; index++) {
        free_column(&gallery->columns[2 * index + 1]);
        gallery->columns[index] = gallery->columns[2 * index];
    }
    gallery->count = GALLERY_CAPACITY / 2;
    gallery->halvings++;
}

void gallery_add(Gallery *gallery, int64_t step, const json_object *line) {
    json_object *images = json_member(line, "images");
    if (json_count(images) == 0) {
        return;
    }
    bool keeps_last = (gallery->evaluations - 1) % (INT64_C(1) << gallery->halvings) == 0;
    if (gallery->count > 0 && !keeps_last) {
        free_column(&gallery->columns[--gallery->count]);
    }
    if (gallery->count == GALLERY_CAPACITY) {
        halve(gallery);
    }
    gallery->columns[gallery->count++] = (GalleryColumn){step, json_object_get(images)};
    gallery->evaluations++;
}

static int64_t shown_count(const Gallery *gallery) {
    return min64(gallery->count, SHOWN_COLUMNS);
}

// Evenly spread, from the first column to the last.
static int64_t shown_index(const Gallery *gallery, int64_t place) {
    int64_t gaps = max64(shown_count(gallery) - 1, 1);
    return (place * (gallery->count - 1) + gaps / 2) / gaps;
}

static const char *image_text(const GalleryColumn *column, int64_t row, const char *key) {
    return json_string_or(json_item(column->images, row), key, "", &(Error){0});
}

static void shrink(Image *image) {
    int64_t side = max64(image->width, image->height);
    if (side > THUMBNAIL_SIDE) {
        Image smaller =
            image_cover(image, (int32_t)divide_up((int64_t)image->width * THUMBNAIL_SIDE, side),
                        (int32_t)divide_up((int64_t)image->height * THUMBNAIL_SIDE, side));
        image_free(image);
        *image = smaller;
    }
}

static void load_column(GalleryColumn *column, const char *folder) {
    Arena arena = {0};
    for (int64_t row = 0; row < min64(json_count(column->images), GALLERY_ROWS); row++) {
        const char *path = arena_format(&arena, "%s/%s", folder, image_text(column, row, "file"));
        Image image = {0};
        if (image_read(path, &image, &(Error){0})) {
            shrink(&image);
            image_append_png(&image, &column->thumbnails[row]);
            column->is_small[row] = max64(image.width, image.height) < THUMBNAIL_SIDE;
        }
        image_free(&image);
    }
    column->is_loaded = true;
    arena_free(&arena);
}

void gallery_load(Gallery *gallery, const char *folder) {
    for (int64_t place = 0; place < shown_count(gallery); place++) {
        GalleryColumn *column = &gallery->columns[shown_index(gallery, place)];
        if (!column->is_loaded) {
            load_column(column, folder);
        }
    }
}

static Picture describe(const GalleryColumn *column, int64_t row, Arena *arena) {
    double reward = json_number_or(json_item(column->images, row), "reward", NAN, &(Error){0});
    return (Picture){
        .png = &column->thumbnails[row],
        .is_small = column->is_small[row],
        .label = arena_format(arena, "step %" PRId64, column->step),
        .remark = isnan(reward) ? "" : arena_format(arena, "%.3g", reward),
    };
}

void gallery_draw(const Gallery *gallery, Document *document) {
    if (gallery->count == 0) {
        return;
    }
    const GalleryColumn *last = &gallery->columns[gallery->count - 1];
    bool has_rewards = json_member(json_item(last->images, 0), "reward") != NULL;
    document_add(document, BLOCK_HEADING, "Samples");
    document_add(document, BLOCK_PARAGRAPH,
                 arena_format(&document->arena, "A row's pictures have one prompt and one seed.%s",
                              has_rewards ? " Under each is its reward." : ""));
    for (int64_t row = 0; row < min64(json_count(last->images), GALLERY_ROWS); row++) {
        Block *block = document_add(document, BLOCK_PICTURES, image_text(last, row, "prompt"));
        for (int64_t place = 0; place < shown_count(gallery); place++) {
            const GalleryColumn *column = &gallery->columns[shown_index(gallery, place)];
            if (strcmp(image_text(column, row, "prompt"), block->text) == 0) {
                array_push(&block->pictures, describe(column, row, &document->arena));
            }
        }
    }
}
