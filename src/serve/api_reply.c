#include "serve/api_reply.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "base/memory.h"
#include "formats/json.h"
#include "serve/api_logprobs.h"

ApiReply api_reply_create(const ServedModel *model, const ApiRequest *request, uint64_t id) {
    ApiReply reply = {model, request, id, time(NULL)};
    reply.characters = NEW_ARRAY(int64_t, api_request_choices(request));
    for (int64_t index = 0; index < request->prompts.count; index++) {
        reply.prompt_tokens += request->prompts.items[index].prompt.count;
    }
    return reply;
}

void api_reply_free(ApiReply *reply) {
    free(reply->characters);
}

static bool is_chat(const ApiReply *reply) {
    return reply->request->endpoint == ENDPOINT_CHAT;
}

// Up to the first of the choices.
static void open_object(const ApiReply *reply, Buffer *json) {
    const char *chat_object = reply->request->streams ? "chat.completion.chunk" : "chat.completion";
    buffer_format(json, "{\"id\":\"%s-%016" PRIx64 "\",\"object\":\"%s\",\"created\":%" PRId64,
                  is_chat(reply) ? "chatcmpl" : "cmpl", reply->id,
                  is_chat(reply) ? chat_object : "text_completion", reply->date);
    buffer_append_string(json, ",\"model\":");
    json_append_text(json, reply->model->name);
    buffer_append_string(json, ",\"choices\":[");
}

static void close_with_usage(const ApiReply *reply, Buffer *json) {
    buffer_format(json,
                  "],\"usage\":{\"prompt_tokens\":%" PRId64 ",\"completion_tokens\":%" PRId64
                  ",\"total_tokens\":%" PRId64 "}}",
                  reply->prompt_tokens, reply->completion_tokens,
                  reply->prompt_tokens + reply->completion_tokens);
}

static void append_text(const ApiReply *reply, const Buffer *text, Buffer *json) {
    const char *chat_start =
        reply->request->streams
            ? "\"delta\":{\"content\":"
            : "\"message\":{\"role\":\"assistant\",\"refusal\":null,\"content\":";
    buffer_append_string(json, is_chat(reply) ? chat_start : "\"text\":");
    json_append_string(json, buffer_string(text), text->size);
    buffer_append_string(json, is_chat(reply) ? "}" : "");
}

static void append_logprobs(ApiReply *reply, int64_t index, const Choice *choice, Buffer *json) {
    DrawnTokens drawn = {reply->model->tokenizer, choice, reply->request->wants_likeliest};
    if (!reply->request->wants_logprobs) {
        buffer_append_string(json, "null");
    } else if (is_chat(reply)) {
        api_chat_logprobs(drawn, json);
    } else {
        api_text_logprobs(drawn, &reply->characters[index], json);
    }
}

static void append_choice(ApiReply *reply, int64_t index, const Choice *choice, Buffer *json) {
    buffer_format(json, "{\"index\":%" PRId64 ",", index);
    append_text(reply, &choice->text, json);
    buffer_append_string(json, ",\"logprobs\":");
    append_logprobs(reply, index, choice, json);
    if (choice->ending == ENDING_NONE) {
        buffer_append_string(json, ",\"finish_reason\":null}");
    } else {
        buffer_format(json, ",\"finish_reason\":\"%s\"}", finish_reason(choice->ending));
    }
}

void api_reply_whole(ApiReply *reply, const Choice *choices, Buffer *json) {
    open_object(reply, json);
    for (int64_t index = 0; index < api_request_choices(reply->request); index++) {
        buffer_append_string(json, index > 0 ? "," : "");
        append_choice(reply, index, &choices[index], json);
        reply->completion_tokens += choices[index].tokens.count;
    }
    close_with_usage(reply, json);
}

// --- Streams ---

static void open_chunk(const ApiReply *reply, Buffer *events) {
    buffer_append_string(events, "data: ");
    open_object(reply, events);
}

static void close_chunk(const ApiReply *reply, Buffer *events) {
    buffer_append_string(events, reply->request->wants_usage ? "],\"usage\":null}\n\n" : "]}\n\n");
}

void api_reply_start_stream(const ApiReply *reply, Buffer *events) {
    for (int64_t index = 0; is_chat(reply) && index < api_request_choices(reply->request);
         index++) {
        open_chunk(reply, events);
        buffer_format(events,
                      "{\"index\":%" PRId64 ",\"delta\":{\"role\":\"assistant\",\"content\":\"\"},"
                      "\"logprobs\":null,\"finish_reason\":null}",
                      index);
        close_chunk(reply, events);
    }
}

void api_reply_continue_stream(ApiReply *reply, const Choice *choices, Buffer *events) {
    for (int64_t index = 0; index < api_request_choices(reply->request); index++) {
        const Choice *choice = &choices[index];
        reply->completion_tokens += choice->tokens.count;
        if (choice->text.size > 0 || choice->ending != ENDING_NONE ||
            (reply->request->wants_logprobs && choice->tokens.count > 0)) {
            open_chunk(reply, events);
            append_choice(reply, index, choice, events);
            close_chunk(reply, events);
        }
    }
}

void api_reply_end_stream(const ApiReply *reply, Buffer *events) {
    if (reply->request->wants_usage) {
        open_chunk(reply, events);
        close_with_usage(reply, events);
        buffer_append_string(events, "\n\n");
    }
    buffer_append_string(events, "data: [DONE]\n\n");
}

void api_reply_break_stream(const Refusal *refusal, Buffer *events) {
    buffer_append_string(events, "data: ");
    refusal_format(refusal, events);
    buffer_append_string(events, "\n\n");
}

void api_describe_model(const ServedModel *model, Buffer *json) {
    buffer_append_string(json, "{\"id\":");
    json_append_text(json, model->name);
    buffer_format(json,
                  ",\"object\":\"model\",\"created\":%" PRId64
                  ",\"owned_by\":\"ingot\",\"max_model_len\":%" PRId64 "}",
                  model->date, model->longest);
}
