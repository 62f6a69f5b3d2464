#include "data/row_encoder.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "data/pair_rows.h"
#include "data/row_cells.h"
#include "data/row_ids.h"

// Each of the two encoders is made by the first row that needs it.
struct RowEncoder {
    const TextTools *tools;
    RowUse use;
    ChatEncoder *chat;
    Encoder *plain;
    Buffer text;
    Int32Array ids;
    ByteRangeArray ranges;
    TokenArray tokens;
    TokenArray pair; // the tokens of both sides
};

RowEncoder *row_encoder_create(const TextTools *tools, RowUse use) {
    RowEncoder *encoder = NEW(RowEncoder);
    *encoder = (RowEncoder){tools, use};
    return encoder;
}

void row_encoder_free(RowEncoder *encoder) {
    if (encoder != NULL) {
        chat_encoder_free(encoder->chat);
        encoder_free(encoder->plain);
        buffer_free(&encoder->text);
        array_free(&encoder->ids);
        array_free(&encoder->ranges);
        array_free(&encoder->tokens);
        array_free(&encoder->pair);
        free(encoder);
    }
}

static Token *make_room(RowEncoder *encoder, int64_t count) {
    array_reserve(&encoder->tokens, count + 1);
    encoder->tokens.count = count;
    return encoder->tokens.items;
}

static bool encode_chat(RowEncoder *encoder, const Row *row, EncodedRow *encoded, Error *error) {
    const TextTools *tools = encoder->tools;
    if (tools->chat == NULL) {
        return error_set(error, ERROR_INPUT, "%s rows need a chat template: %s",
                         row_kind_title(row->kind), tools->why_no_chat);
    }
    if (encoder->chat == NULL) {
        encoder->chat = chat_encoder_create(tools->chat);
    }
    Row asked = *row;
    if (encoder->use == USE_PROMPT && row->kind == ROW_QUESTION_ANSWER &&
        json_object_is_type(row->values[COLUMN_ANSWER], json_type_array)) {
        asked.values[COLUMN_ANSWER] = NULL; // the right answers, which only rewards read
    }
    ChatRow chat;
    ChatEncoding encoding = {0};
    if (row_to_chat(&asked, &chat, error)) {
        (encoder->use == USE_PROMPT ? chat_encode_unanswered
                                    : chat_encode_row)(encoder->chat, &chat, &encoding, error);
    }
    if (tools->keeps_conversations && !error_failed(error) &&
        chat_append_unanswered(&chat, &encoder->text, error)) {
        encoded->conversation = buffer_string(&encoder->text);
    }
    chat_row_free(&chat);
    Token *tokens = make_room(encoder, encoding.count);
    bool trains_all = encoder->use == USE_PRETRAINING;
    for (int64_t index = 0; index < encoding.count; index++) {
        tokens[index] = token_make(encoding.ids[index], trains_all | encoding.trained[index]);
    }
    encoded->used_template = true;
    encoded->dropped = encoding.dropped;
    return !error_failed(error);
}

static bool tokenize_text(RowEncoder *encoder, bool add_special_tokens, bool wants_ranges,
                          Error *error) {
    if (encoder->tools->tokenizer == NULL) {
        return error_set(error, ERROR_INPUT, "text needs a tokenizer: %s",
                         encoder->tools->why_no_tokenizer);
    }
    if (encoder->plain == NULL) {
        encoder->plain = encoder_create(encoder->tools->tokenizer);
    }
    encoder->ids.count = 0;
    encoder->ranges.count = 0;
    return encoder_encode(encoder->plain, buffer_string(&encoder->text), encoder->text.size,
                          add_special_tokens, &encoder->ids, wants_ranges ? &encoder->ranges : NULL,
                          error);
}

static bool is_blank(const Buffer *text) {
    return (int64_t)strspn(buffer_string(text), " \t\r\n") == text->size;
}

static void train_ids(RowEncoder *encoder, int64_t start, int64_t end) {
    Token *tokens = make_room(encoder, end - start);
    for (int64_t index = start; index < end; index++) {
        tokens[index - start] = token_make(encoder->ids.items[index], true);
    }
}

// Some tokenizers put a space before a text. So a piece that starts with one is tokenized behind a
// word, whose tokens are then left out.
static bool encode_later_piece(RowEncoder *encoder, const Row *row, Error *error) {
    if (json_object_get_string(row->values[COLUMN_TEXT])[0] == ' ') {
        buffer_append_byte(&encoder->text, 'a');
    }
    if (!tokenize_text(encoder, false, false, error)) {
        return false;
    }
    int64_t start = encoder->ids.count;
    if (!row_append_text(row, COLUMN_TEXT, &encoder->text, error) ||
        !tokenize_text(encoder, false, false, error)) {
        return false;
    }
    train_ids(encoder, start, encoder->ids.count);
    return true;
}

static bool encode_text(RowEncoder *encoder, const Row *row, Piece piece, Error *error) {
    if (piece.continues) {
        return encode_later_piece(encoder, row, error);
    }
    if (!row_append_text(row, COLUMN_TEXT, &encoder->text, error)) {
        return false;
    }
    if (!piece.has_more && is_blank(&encoder->text)) {
        return true;
    }
    if (!tokenize_text(encoder, true, piece.has_more, error)) {
        return false;
    }
    // What the tokenizer adds after a text does not belong in the middle of a document.
    int64_t end = encoder->ids.count;
    while (piece.has_more && end > 0 &&
           encoder->ranges.items[end - 1].start == encoder->text.size) {
        end--;
    }
    train_ids(encoder, 0, end);
    return true;
}

// The two are tokenized as one text, as the prompt's own ids need not begin those of the whole.
static bool encode_completion(RowEncoder *encoder, const Row *row, Error *error) {
    if (!row_append_text(row, COLUMN_PROMPT, &encoder->text, error)) {
        return false;
    }
    int64_t boundary = encoder->text.size;
    if (encoder->use != USE_PROMPT &&
        !row_append_text(row, COLUMN_COMPLETION, &encoder->text, error)) {
        return false;
    }
    if (!tokenize_text(encoder, true, true, error)) {
        return false;
    }
    Token *tokens = make_room(encoder, encoder->ids.count);
    for (int64_t index = 0; index < encoder->ids.count; index++) {
        ByteRange range = encoder->ranges.items[index];
        bool is_prompt = range.end <= boundary && range.start < boundary;
        tokens[index] =
            token_make(encoder->ids.items[index], encoder->use == USE_PRETRAINING || !is_prompt);
    }
    return true;
}

static bool add_end_of_text(RowEncoder *encoder, Error *error) {
    int32_t id = encoder->tools->end_of_text;
    if (id < 0) {
        return error_set(error, ERROR_INPUT,
                         "the model names no EOS token to end this row with; give eos_token=TOKEN");
    }
    TokenArray *tokens = &encoder->tokens;
    if (tokens->count == 0 || array_last(tokens) != token_make(id, true)) {
        array_push(tokens, token_make(id, true));
    }
    return true;
}

static bool check_ids(const RowEncoder *encoder, Error *error) {
    const TextTools *tools = encoder->tools;
    int32_t largest = 0;
    for (int64_t index = 0; index < encoder->tokens.count; index++) {
        int32_t id = token_id(encoder->tokens.items[index]);
        largest = id > largest ? id : largest;
    }
    return largest < tools->vocabulary_size ||
           error_set(error, ERROR_INPUT,
                     "the token \"%s\" has the id %d, but the model's vocabulary size is %" PRId64
                     "; the tokenizer does not fit the model",
                     tokenizer_token(tools->tokenizer, largest), largest, tools->vocabulary_size);
}

// A prompt with no completion beside it is a question, for a model that can be asked one.
static bool is_question(const RowEncoder *encoder, const Row *row) {
    return row->kind == ROW_PROMPT_COMPLETION && row->values[COLUMN_COMPLETION] == NULL &&
           encoder->tools->chat != NULL;
}

static bool encode_body(RowEncoder *encoder, const Row *row, Piece piece, EncodedRow *encoded,
                        Error *error) {
    if (row_is_chat(row) || is_question(encoder, row)) {
        return encode_chat(encoder, row, encoded, error);
    }
    if (encoder->tools->keeps_conversations) {
        return error_set(
            error, ERROR_INPUT,
            "tools and environments need messages or a question, and this is a row of %s",
            row_kind_title(row->kind));
    }
    if (json_count(row->values[COLUMN_TOOLS]) > 0) {
        return error_set(error, ERROR_INPUT, "\"tools\" goes with messages, not with plain text");
    }
    if (row->kind == ROW_PROMPT_COMPLETION) {
        return encode_completion(encoder, row, error);
    }
    if (row->kind == ROW_TEXT) {
        return encode_text(encoder, row, piece, error);
    }
    IdRules rules = {encoder->use, encoder->tools->vocabulary_size};
    return row_read_ids(row, rules, &encoder->tokens, error);
}

// A chat ends with its template's token, and ids are trained on as they come, but a document needs
// an end whatever it was made from.
static bool needs_end_of_text(const RowEncoder *encoder, const Row *row, Piece piece,
                              const EncodedRow *encoded) {
    bool is_empty = encoder->tokens.count == 0 && !piece.continues;
    if (encoder->use == USE_PROMPT || piece.has_more || is_empty) {
        return false;
    }
    return encoder->use == USE_PRETRAINING ||
           (!encoded->used_template && row->kind != ROW_INPUT_IDS);
}

static bool encode_sequence(RowEncoder *encoder, const Row *row, Piece piece, EncodedRow *encoded,
                            Error *error) {
    *encoded = (EncodedRow){.has_empty_answer = row_has_empty_answer(row)};
    buffer_truncate(&encoder->text, 0);
    encoder->tokens.count = 0;
    if (!encode_body(encoder, row, piece, encoded, error) ||
        (needs_end_of_text(encoder, row, piece, encoded) && !add_end_of_text(encoder, error)) ||
        !check_ids(encoder, error)) {
        return false;
    }
    encoded->tokens = encoder->tokens.items;
    encoded->count = encoder->tokens.count;
    return true;
}

static bool encode_sides(RowEncoder *encoder, const PairRows *pair, EncodedRow *encoded,
                         Error *error) {
    encoder->pair.count = 0;
    for (PairSide side = 0; side < PAIR_SIDES; side++) {
        EncodedRow own;
        if (!encode_sequence(encoder, &pair->sides[side], (Piece){0}, &own, error)) {
            return false;
        }
        if (own.count == 0) {
            return error_set(error, ERROR_INPUT, "\"%s\" has no tokens, even with its prompt",
                             pair->sides[side].keys[COLUMN_COMPLETION]);
        }
        encoded->chosen_count = encoder->pair.count;
        encoded->used_template = own.used_template;
        chat_dropped_add(&encoded->dropped, &own.dropped);
        array_append(&encoder->pair, own.tokens, own.count);
    }
    encoded->has_implicit_prompt = pair->is_implicit;
    encoded->tokens = encoder->pair.items;
    encoded->count = encoder->pair.count;
    return !pair->is_text || pair_rows_align(pair, &encoder->pair, encoded->chosen_count, error);
}

bool row_encode(RowEncoder *encoder, const Row *row, Piece piece, EncodedRow *encoded,
                Error *error) {
    if (encoder->use != USE_PREFERENCE) {
        return encode_sequence(encoder, row, piece, encoded, error);
    }
    *encoded = (EncodedRow){.has_empty_answer = row_has_empty_answer(row)};
    PairRows pair;
    bool ok = pair_rows_split(row, &pair, error) && encode_sides(encoder, &pair, encoded, error);
    pair_rows_free(&pair);
    return ok;
}
