#include "agent/probe.h"

#include "formats/json.h"
#include "text/chat_literal.h"
#include "text/reasoning.h"

#define QUESTION "{\"role\": \"user\", \"content\": \"Probe question\"}"
#define ANSWER "{\"role\": \"assistant\", \"content\": \"Probe answer\"}"
#define CALL                                                                                       \
    "{\"role\": \"assistant\", \"tool_calls\": [{\"name\": \"probe\", \"arguments\": {\"a\": "     \
    "1}}]}"
#define RESULT "{\"role\": \"tool\", \"name\": \"probe\", \"content\": \"Probe result\"}"

// Of three messages, the last is the reply.
static bool probe_reply(const Chat *chat, const char *conversation, Error *error) {
    LiteralChat probe = {json_tokener_parse(conversation)};
    array_push(&probe.literals, (ChatLiteral){.message = 2});
    LiteralEncoder *encoder = literal_encoder_create(chat);
    Int32Array ids = {0};
    bool ok = literal_encode_replies(encoder, probe, &ids, error);
    array_free(&ids);
    literal_encoder_free(encoder);
    array_free(&probe.literals);
    json_object_put(probe.messages);
    return ok;
}

bool probe_replies(const Chat *chat, Error *error) {
    return probe_reply(chat, "[" QUESTION "," ANSWER "," QUESTION "]", error);
}

// What a model would draw for the assistant's turn, but for the token that ends it.
static void append_turn(const Chat *chat, const ChatEncoding *encoding, Buffer *text) {
    for (int64_t index = 0; index < encoding->count; index++) {
        if (encoding->trained[index] && encoding->ids[index] != chat_end_of_turn(chat)) {
            tokenizer_append_bytes(chat_tokenizer(chat), encoding->ids[index], text);
        }
    }
}

static CallForm form_that_reads(Excerpt turn) {
    CallForm found = CALL_FORM_NONE;
    Arena arena = {0};
    for (CallForm form = CALL_FORM_NONE; form < CALL_FORM_COUNT; form++) {
        ToolCalls calls = calls_parse(form, turn, &arena);
        found = calls.count == 1 && calls.items[0].fault == NULL ? form : found;
    }
    arena_free(&arena);
    return found;
}

static bool read_form(const Chat *chat, const ChatEncoding *encoding, CallForm *form,
                      Error *error) {
    if (encoding->dropped.tools > 0) {
        return error_set(error, ERROR_INPUT, "the chat template does not tell the model of tools");
    }
    Buffer turn = {0};
    append_turn(chat, encoding, &turn);
    *form = form_that_reads(after_reasoning(excerpt_of_buffer(&turn)));
    buffer_free(&turn);
    return *form != CALL_FORM_NONE || error_set(error, ERROR_INPUT,
                                                "the chat template writes calls neither in the "
                                                "Hermes form nor in Llama's, nor in DSML");
}

static bool opens_reasoning(ChatEncoder *encoder) {
    json_object *messages = json_tokener_parse("[" QUESTION "]");
    ChatEncoding prompt = {.text = ""};
    chat_render_prompt(encoder, messages, NULL, &prompt, &(Error){0});
    json_object_put(messages);
    Excerpt text = excerpt_trim((Excerpt){prompt.text, prompt.text_size});
    int64_t tag = excerpt_find_last(text, "<think>");
    return tag >= 0 && tag + excerpt_of("<think>").size == text.size;
}

bool probe_tools(const Chat *chat, CallStyle *style, Error *error) {
    json_object *messages = json_tokener_parse("[" QUESTION "," CALL "]");
    ChatEncoder *encoder = chat_encoder_create(chat);
    style->opens_reasoning = opens_reasoning(encoder);
    ChatEncoding encoding;
    bool ok = chat_encode(encoder, messages, NULL, &encoding, error) &&
              read_form(chat, &encoding, &style->form, error) &&
              probe_reply(chat, "[" QUESTION "," CALL "," RESULT "]", error);
    chat_encoder_free(encoder);
    json_object_put(messages);
    return ok;
}

static bool probe_schema(const Tokenizer *tokenizer, Encoder *encoder, json_object *schema,
                         Error *error) {
    const char *text = json_compact(schema);
    Int32Array ids = {0};
    encoder_encode(encoder, text, (int64_t)strlen(text), false, &ids, NULL, error);
    for (int64_t index = 0; index < ids.count; index++) {
        if (tokenizer_is_special(tokenizer, ids.items[index])) {
            error_record(error, ERROR_INPUT, "tool %s: its schema spells the special token %s",
                         json_string(json_member(schema, "function"), "name", error),
                         tokenizer_token(tokenizer, ids.items[index]));
        }
    }
    array_free(&ids);
    return !error_failed(error);
}

bool probe_schemas(const Tokenizer *tokenizer, json_object *schemas, Error *error) {
    Encoder *encoder = encoder_create(tokenizer);
    for (int64_t index = 0; index < json_count(schemas) && !error_failed(error); index++) {
        probe_schema(tokenizer, encoder, json_item(schemas, index), error);
    }
    encoder_free(encoder);
    return !error_failed(error);
}
