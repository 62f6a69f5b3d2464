#include "serve/api_logprobs.h"

#include <inttypes.h>

#include "base/utf8.h"
#include "formats/json.h"

static int64_t count_of(DrawnTokens drawn) {
    return drawn.choice->tokens.count - (drawn.choice->ending == ENDING_STOP_ID);
}

// The caller frees them.
static Buffer bytes_at(DrawnTokens drawn, int64_t index) {
    Buffer bytes = {0};
    tokenizer_append_bytes(drawn.tokenizer, drawn.choice->tokens.items[index], &bytes);
    return bytes;
}

static void append_token(DrawnTokens drawn, int64_t index, Buffer *json) {
    Buffer bytes = bytes_at(drawn, index);
    json_append_string(json, buffer_string(&bytes), bytes.size);
    buffer_free(&bytes);
}

static void append_logprob(DrawnTokens drawn, int64_t index, Buffer *json) {
    json_append_number(json, drawn.choice->log_probabilities.items[index]);
}

static void append_list(DrawnTokens drawn, void (*append_item)(DrawnTokens, int64_t, Buffer *),
                        Buffer *json) {
    buffer_append_byte(json, '[');
    for (int64_t index = 0; index < count_of(drawn); index++) {
        buffer_append_string(json, index > 0 ? "," : "");
        append_item(drawn, index, json);
    }
    buffer_append_byte(json, ']');
}

// --- Chats ---

// All but the closing brace.
static void open_entry(DrawnTokens drawn, int64_t index, Buffer *json) {
    buffer_append_string(json, "{\"token\":");
    append_token(drawn, index, json);
    buffer_append_string(json, ",\"logprob\":");
    append_logprob(drawn, index, json);
    buffer_append_string(json, ",\"bytes\":[");
    Buffer bytes = bytes_at(drawn, index);
    for (int64_t place = 0; place < bytes.size; place++) {
        buffer_format(json, "%s%d", place > 0 ? "," : "", (uint8_t)bytes.bytes[place]);
    }
    buffer_free(&bytes);
    buffer_append_byte(json, ']');
}

static void append_entry(DrawnTokens drawn, int64_t index, Buffer *json) {
    open_entry(drawn, index, json);
    buffer_append_string(json, ",\"top_logprobs\":[");
    if (drawn.are_likeliest) {
        open_entry(drawn, index, json);
        buffer_append_byte(json, '}');
    }
    buffer_append_string(json, "]}");
}

void api_chat_logprobs(DrawnTokens drawn, Buffer *json) {
    buffer_append_string(json, "{\"refusal\":null,\"content\":");
    append_list(drawn, append_entry, json);
    buffer_append_byte(json, '}');
}

// --- Plain text ---

// OpenAI lists the drawn token here even if no top token is asked for.
static void append_top(DrawnTokens drawn, int64_t index, Buffer *json) {
    buffer_append_byte(json, '{');
    append_token(drawn, index, json);
    buffer_append_byte(json, ':');
    append_logprob(drawn, index, json);
    buffer_append_byte(json, '}');
}

// Those that start in the token.
static int64_t count_characters(DrawnTokens drawn, int64_t index) {
    Buffer bytes = bytes_at(drawn, index);
    int64_t count = 0;
    for (int64_t place = 0; place < bytes.size; place++) {
        count += !utf8_continues(bytes.bytes[place]);
    }
    buffer_free(&bytes);
    return count;
}

void api_text_logprobs(DrawnTokens drawn, int64_t *characters, Buffer *json) {
    buffer_append_string(json, "{\"tokens\":");
    append_list(drawn, append_token, json);
    buffer_append_string(json, ",\"token_logprobs\":");
    append_list(drawn, append_logprob, json);
    buffer_append_string(json, ",\"top_logprobs\":");
    append_list(drawn, append_top, json);
    buffer_append_string(json, ",\"text_offset\":[");
    for (int64_t index = 0; index < count_of(drawn); index++) {
        buffer_format(json, "%s%" PRId64, index > 0 ? "," : "", *characters);
        *characters += count_characters(drawn, index);
    }
    buffer_append_string(json, "]}");
}
