// The pictures that a run's evaluations drew, as the report shows them: a row for each prompt, and
// a column for each of a few steps.
#pragma once

#include "document/document.h"
#include "formats/json.h"

enum {
    GALLERY_ROWS = 8,
    GALLERY_CAPACITY = 32,
};

// One evaluation's.
typedef struct {
    int64_t step;
    json_object *images; // as in metrics.jsonl
    bool is_loaded;
    Buffer thumbnails[GALLERY_ROWS]; // PNG files; empty for one that could not be read
    bool is_small[GALLERY_ROWS];
} GalleryColumn;

// It keeps one evaluation in every 2^halvings, and the last. A zeroed Gallery is empty.
typedef struct {
    GalleryColumn columns[GALLERY_CAPACITY];
    int64_t count;
    int64_t evaluations;
    int halvings;
} Gallery;

// Takes the line's `images`, if it has any. No file is read yet.
void gallery_add(Gallery *gallery, int64_t step, const json_object *line);
void gallery_free(Gallery *gallery);

// Reads the pictures that are to be shown, from the run's folder, each only once.
void gallery_load(Gallery *gallery, const char *folder);

// The document borrows from the gallery.
void gallery_draw(const Gallery *gallery, Document *document);
