// BPE over bytes or over characters, or Unigram, read from a Hugging Face tokenizer.json, with the
// ids of the `tokenizers` library. A Tokenizer never changes once loaded, so threads share it. Each
// thread encodes with its own Encoder, which holds the scratch memory and a cache of words.
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "base/buffer.h"
#include "base/error.h"

typedef struct Tokenizer Tokenizer;

// A broken file, or a component that is not supported, is ERROR_INPUT. The file's `truncation`
// and `padding` are not applied, as in transformers.
Tokenizer *tokenizer_load(const char *path, Error *error);
void tokenizer_free(Tokenizer *tokenizer);

// One more than the largest id, added tokens included. A model's embedding may have more rows.
int32_t tokenizer_size(const Tokenizer *tokenizer);

// The id of a token as tokenizer.json spells it ("<|im_end|>", "Ġthe"), or -1.
int32_t tokenizer_token_id(const Tokenizer *tokenizer, const char *token);

// The reverse, owned by the tokenizer; NULL for an id that it lacks.
const char *tokenizer_token(const Tokenizer *tokenizer, int32_t id);

// Whether `id` is an added token that is marked special.
bool tokenizer_is_special(const Tokenizer *tokenizer, int32_t id);

// Whether `id` is any added token.
bool tokenizer_is_added(const Tokenizer *tokenizer, int32_t id);

// Whether it is spelled like <0x0A>.
bool tokenizer_is_fallback_byte(const Tokenizer *tokenizer, int32_t id);

// The bytes [start, end) of a text.
typedef struct {
    int64_t start;
    int64_t end;
} ByteRange;

typedef ARRAY(ByteRange) ByteRangeArray;

typedef struct Encoder Encoder;

// The tokenizer must outlive the encoder. Never NULL.
Encoder *encoder_create(const Tokenizer *tokenizer);
void encoder_free(Encoder *encoder);

// Appends the ids of `text` to `ids`. Added tokens that the text spells are always recognised;
// `add_special_tokens` says whether the post-processor puts its own (such as BOS) around them.
//
// Unless `ranges` is NULL, it gets one entry per id: the bytes of `text`, as given and before any
// normalization, that the token came from. Starts and ends never decrease. A range is exact where
// normalization changed nothing, so it may hold part of a character; elsewhere it widens to the
// characters that changed together. A "▁" that is put before a text shares the range of the text's
// first character. An added token's range includes the white space it strips, and the
// post-processor's tokens have empty ranges at the two ends.
//
// Text that is not UTF-8 is ERROR_INPUT. On failure the arrays keep their old counts.
bool encoder_encode(Encoder *encoder, const char *text, int64_t size, bool add_special_tokens,
                    Int32Array *ids, ByteRangeArray *ranges, Error *error);

// The same with no tokens around it, and with no added token recognised in those ranges of it.
bool encoder_encode_with_literals(Encoder *encoder, const char *text, int64_t size,
                                  ByteRangeArray literals, Int32Array *ids, Error *error);

// Appends the text of `ids`, with U+FFFD for bytes that are not UTF-8. Ids that the tokenizer
// lacks give no text.
void tokenizer_decode(const Tokenizer *tokenizer, const int32_t *ids, int64_t count,
                      bool skip_special_tokens, Buffer *text);

// Appends the bytes that a token stands for in the middle of a text. They may be part of a
// character.
void tokenizer_append_bytes(const Tokenizer *tokenizer, int32_t id, Buffer *bytes);

// Decodes a token at a time, holding back the bytes of an unfinished character, so that the pieces
// are whole UTF-8. They add up to tokenizer_decode's text, but for a run of tokens such as <0x0A>
// that is not UTF-8: they keep its characters before the fault. Set the first three fields and zero
// the rest; there is nothing to free.
typedef struct {
    const Tokenizer *tokenizer;
    bool skip_special_tokens;
    bool continues; // the tokens follow earlier text, so a leading space is not dropped

    uint8_t held[4];
    int held_count;
    bool is_in_run; // of tokens such as <0x0A>
    bool run_is_broken;
    bool is_past_first; // token
    int64_t stripped;
} Decoder;

void decoder_push(Decoder *decoder, int32_t id, Buffer *text);

// Ends the text: a character that is still unfinished becomes U+FFFD.
void decoder_finish(Decoder *decoder, Buffer *text);

// Pushes all of a text's tokens and ends it, with tokenizer_decode's result for broken runs.
void decoder_decode(Decoder *decoder, const int32_t *ids, int64_t count, Buffer *text);
