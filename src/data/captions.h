// Rows for a model that draws images: problems with a `caption`, and no tokens.
#pragma once

#include "data/problems.h"

// Appends the source's rows, which it must outlive. With `needs_images`, each also gets the path of
// a file that starts as a PNG does; the rest of that file is not read.
bool captions_load(Problems *problems, const DataSource *source, bool needs_images, Error *error);

// Of their pictures' files, in order, for which problems_statistics() has only the names.
uint64_t captions_digest_images(const Problems *problems, Error *error);

// Appends one, whose row is {"prompt": text}.
void captions_add_text(Problems *problems, const char *text);

// --- One row ---

// The column that holds its caption. Lacking one is ERROR_INPUT.
bool caption_choose(json_object *object, const RowOptions *options, Row *row, Column *column,
                    Error *error);

// The path of the PNG file that it names, in `arena`.
const char *caption_find_image(json_object *object, const RowOptions *options, const DataFile *file,
                               Arena *arena, Error *error);
