// Megatron's indexed data: token ids in PREFIX.bin, and where each document lies in PREFIX.idx.
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/file.h"

// A pair of mapped files. Any number of threads may read it.
typedef struct Megatron Megatron;

// The prefix of the pair that `path` names, as its prefix or as one of its two files. NULL unless
// one of the two files exists; for a path that ends in .bin, unless the .idx exists.
const char *megatron_prefix(Arena *arena, const char *path);

// Checks the whole index, so every document lies within the tokens. Errors name the file.
Megatron *megatron_open(const char *prefix, Error *error);

// The same for bytes that outlive the result.
Megatron *megatron_open_bytes(const char *prefix, MappedFile index, MappedFile tokens,
                              Error *error);

void megatron_close(Megatron *megatron); // NULL is ignored

int64_t megatron_document_count(const Megatron *megatron);
int64_t megatron_token_count(const Megatron *megatron);

// Documents follow one another without gaps: each ends where the next starts, and `document` may be
// the count, which gives the token count. A document that was split into sentences is whole again.
// It may be empty, and has an end-of-text token only if its writer added one.
int64_t megatron_document_start(const Megatron *megatron, int64_t document);

// Copies the tokens [start, start + count), which must exist, into `ids`. An id outside
// [0, vocabulary_size) is an error that names its document.
bool megatron_read(const Megatron *megatron, int64_t start, int64_t count, int32_t vocabulary_size,
                   int32_t *ids, Error *error);

// Mapped pages count as resident once they are read. This hands them back; reading may go on.
void megatron_release_pages(const Megatron *megatron);
