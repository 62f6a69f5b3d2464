// Prompts as a FLUX pipeline's two text encoders see them. Each is encoded once, into a cache on
// the disk, so the encoders have left the device before the transformer comes.
#pragma once

#include "comm/comm.h"
#include "imaging/frozen.h"
#include "models/model.h"

typedef struct Prompts Prompts;

// Reads the encoders' configs, and checks that they give what the model takes. A prompt is cut or
// padded to `tokens` tokens. The model must outlive the result.
Prompts *prompts_open(const Model *model, int64_t tokens, DType dtype, Error *error);
void prompts_close(Prompts *prompts); // NULL is ignored

// Appends the encoders, for planning and checking. They are loaded one at a time.
void prompts_list_encoders(const Prompts *prompts, FrozenList *list);

// Encodes those that the cache lacks. If it has all, no encoder is loaded. Several processes may
// share the cache. All ranks make the call with the same texts, and divide the work.
bool prompts_prepare(Prompts *prompts, const char *const *texts, int64_t count, Comm *comm,
                     FrozenOptions options, Error *error);

// One that has been prepared, in one thread at a time: text [tokens, text size], pooled [pooled
// size]
bool prompts_read(const Prompts *prompts, const char *prompt, DType text_type, void *text,
                  float *pooled, Error *error);
