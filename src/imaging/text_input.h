// The way from prompts to the inputs of a frozen text encoder.
#pragma once

#include "imaging/frozen.h"
#include "models/clip.h"
#include "text/fixed_length.h"

// Set the first five fields and zero the rest. A zeroed TextInput can be freed.
typedef struct {
    const char *tokenizer_folder; // borrowed, like `clip`
    int64_t vocabulary;           // the encoder's
    int64_t batch;
    int64_t tokens;
    const ClipText *clip; // NULL for an encoder that pools no position

    FixedTokenizer *tokenizer;
    int32_t *ids;              // [batch, tokens]
    int32_t *pooled_positions; // [batch]
} TextInput;

// Declare the graph's inputs. The second is CLIP's alone.
Value text_input_ids(const TextInput *input, Graph *graph);
Value text_input_pooled_positions(const TextInput *input, Graph *graph);

// Reads the tokenizer.
bool text_input_open(TextInput *input, Error *error);
void text_input_free(TextInput *input);

// Puts a prompt at a place in the batch. The others keep what they held. `fit` may be NULL.
bool text_input_set(const TextInput *input, int64_t place, const char *prompt, FixedFit *fit,
                    Error *error);
void text_input_write(const TextInput *input, Executable *executable);
