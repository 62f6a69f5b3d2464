// Bytes that are not UTF-8 are replaced as the library does. In a byte-level vocabulary, as Unicode
// recommends, the longest start of a character that cannot go on becomes one U+FFFD, and so does
// each stray byte. With byte fallback, a run of byte tokens that has a fault becomes one for each
// byte.
#include "text/tokenizer.h"

#include "base/utf8.h"
#include "text/tokenizer/stages.h"
#include "text/tokenizer/unicode.h"

// The size of the character that `lead` starts, or 0 if it starts none.
static int character_size(uint8_t lead) {
    if (lead < 0xC2) {
        return lead < 0x80;
    }
    return lead > 0xF4 ? 0 : 2 + (lead >= 0xE0) + (lead >= 0xF0);
}

static bool continues_character(const Decoder *decoder, uint8_t byte) {
    // The second byte rules out overlong forms, surrogates and what lies past U+10FFFF.
    uint8_t lead = decoder->held_count == 1 ? decoder->held[0] : 0;
    uint8_t least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    uint8_t most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    return byte >= least && byte <= most;
}

// Appends one character, unless it is stripped from the text's start.
static void emit(Decoder *decoder, const char *bytes, int64_t size, Buffer *text) {
    const Decoding *decoding = &decoder->tokenizer->decoding;
    if (!decoder->continues && decoder->stripped < decoding->strip_count &&
        character_starts(decoding->stripped, bytes, size)) {
        decoder->stripped++;
        return;
    }
    decoder->stripped = decoding->strip_count;
    buffer_append(text, bytes, size);
}

static void emit_substituted(Decoder *decoder, const char *bytes, int64_t size, Buffer *text) {
    const Decoding *decoding = &decoder->tokenizer->decoding;
    if (!character_starts(decoding->spaces.from, bytes, size)) {
        emit(decoder, bytes, size, text);
    } else if (!decoding->drops_first_marks || decoder->continues || decoder->is_past_first) {
        emit(decoder, decoding->spaces.to.bytes, decoding->spaces.to.size, text);
    }
}

static void replace_held_bytes(Decoder *decoder, Buffer *text) {
    if (decoder->held_count == 0) {
        return;
    }
    decoder->run_is_broken = decoder->tokenizer->decoding.byte_fallback;
    for (int left = decoder->run_is_broken ? decoder->held_count : 1; left > 0; left--) {
        emit(decoder, UTF8_REPLACEMENT, sizeof UTF8_REPLACEMENT - 1, text);
    }
    decoder->held_count = 0;
}

static void push_byte(Decoder *decoder, uint8_t byte, Buffer *text) {
    if (!continues_character(decoder, byte)) {
        replace_held_bytes(decoder, text);
    }
    decoder->held[decoder->held_count++] = byte;
    int size = character_size(decoder->held[0]);
    if (size == 0 || decoder->run_is_broken) {
        replace_held_bytes(decoder, text);
    } else if (size == decoder->held_count) {
        bool substitutes = decoder->tokenizer->decoding.substitutes_bytes;
        (substitutes ? emit_substituted : emit)(decoder, (const char *)decoder->held, size, text);
        decoder->held_count = 0;
    }
}

// NULL for one that gives no text.
static const Token *visible_token(const Decoder *decoder, int32_t id) {
    const Token *token = vocabulary_token(&decoder->tokenizer->vocabulary, id);
    return token != NULL && token->special && decoder->skip_special_tokens ? NULL : token;
}

// The byte that the token stands in for, or -1.
static int fallback_byte(const Decoder *decoder, const Token *token) {
    return decoder->tokenizer->decoding.byte_fallback ? token_fallback_byte(token) : -1;
}

// A run of byte tokens counts as one token.
static void end_run(Decoder *decoder, Buffer *text) {
    replace_held_bytes(decoder, text);
    decoder->is_past_first |= decoder->is_in_run;
    decoder->is_in_run = false;
    decoder->run_is_broken = false;
}

static void push_characters(Decoder *decoder, const Token *token, Buffer *text) {
    end_run(decoder, text);
    for (int64_t start = 0, end = 0; start < token->size; start = end) {
        unicode_next(token->bytes, &end);
        emit_substituted(decoder, token->bytes + start, end - start, text);
    }
    decoder->is_past_first = true;
}

void decoder_push(Decoder *decoder, int32_t id, Buffer *text) {
    const Token *token = visible_token(decoder, id);
    if (token == NULL) {
        return;
    }
    if (decoder->tokenizer->vocabulary.is_byte_level) {
        for (int64_t index = 0; index < token->size; index++) {
            push_byte(decoder, (uint8_t)token->bytes[index], text);
        }
    } else if (fallback_byte(decoder, token) >= 0) {
        decoder->is_in_run = true;
        push_byte(decoder, (uint8_t)fallback_byte(decoder, token), text);
    } else {
        push_characters(decoder, token, text);
    }
}

void decoder_finish(Decoder *decoder, Buffer *text) {
    end_run(decoder, text);
}

// Whether the byte tokens with which `ids` start are not UTF-8. `bytes` is scratch.
static bool starts_broken_run(const Decoder *decoder, const int32_t *ids, int64_t count,
                              Buffer *bytes) {
    buffer_truncate(bytes, 0);
    for (int64_t index = 0; index < count; index++) {
        const Token *token = visible_token(decoder, ids[index]);
        if (token != NULL && fallback_byte(decoder, token) >= 0) {
            buffer_append_byte(bytes, (char)fallback_byte(decoder, token));
        } else if (token != NULL || index == 0) {
            break;
        }
    }
    return utf8_valid_size(buffer_string(bytes), bytes->size) < bytes->size;
}

void decoder_decode(Decoder *decoder, const int32_t *ids, int64_t count, Buffer *text) {
    Buffer scratch = {0};
    for (int64_t index = 0; index < count; index++) {
        if (!decoder->is_in_run) {
            decoder->run_is_broken =
                starts_broken_run(decoder, ids + index, count - index, &scratch);
        }
        decoder_push(decoder, ids[index], text);
    }
    decoder_finish(decoder, text);
    buffer_free(&scratch);
}

void tokenizer_decode(const Tokenizer *tokenizer, const int32_t *ids, int64_t count,
                      bool skip_special_tokens, Buffer *text) {
    decoder_decode(&(Decoder){tokenizer, skip_special_tokens}, ids, count, text);
}

void tokenizer_append_bytes(const Tokenizer *tokenizer, int32_t id, Buffer *bytes) {
    Decoder decoder = {tokenizer, .continues = true};
    const Token *token = visible_token(&decoder, id);
    if (token == NULL) {
        return;
    }
    if (tokenizer->vocabulary.is_byte_level) {
        buffer_append(bytes, token->bytes, token->size);
    } else if (fallback_byte(&decoder, token) >= 0) {
        buffer_append_byte(bytes, (char)fallback_byte(&decoder, token));
    } else {
        push_characters(&decoder, token, bytes);
    }
}
