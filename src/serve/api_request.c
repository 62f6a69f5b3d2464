#include "serve/api_request.h"

#include <inttypes.h>
#include <string.h>

#include "base/random.h"
#include "formats/json.h"

enum {
    MOST_STOP_STRINGS = 16,
    LONGEST_STOP_STRING = 1024, // bytes; the engine scans for it after every token
    TEXT_TOKENS = 16,           // OpenAI's default for /v1/completions
};

typedef struct {
    ApiReader *reader;
    json_object *body;
    ApiRequest *request;
    Request common;     // to all prompts
    int64_t max_tokens; // that the caller asked for, or 0
    Refusal *refusal;
    Error *error; // the refusal's
} Reading;

ApiReader api_reader_create(const ServedModel *model) {
    return (ApiReader){model, encoder_create(model->tokenizer),
                       model->chat != NULL ? chat_encoder_create(model->chat) : NULL};
}

void api_reader_free(ApiReader *reader) {
    encoder_free(reader->text_encoder);
    chat_encoder_free(reader->chat_encoder);
}

// --- Settings ---

static int64_t integer_or(Reading *reading, const char *name, int64_t minimum, int64_t maximum,
                          int64_t fallback) {
    refusal_about(reading->refusal, name);
    return json_integer_or(reading->body, name, minimum, maximum, fallback, reading->error);
}

static bool is_on(Reading *reading, const char *name) {
    refusal_about(reading->refusal, name);
    return json_boolean_or(reading->body, name, false, reading->error);
}

bool api_check_model(const ServedModel *model, const char *name, Refusal *refusal) {
    refusal_about(refusal, "model");
    return strcmp(name, model->name) == 0 ||
           refuse(refusal, STATUS_NOT_FOUND, "model_not_found",
                  "there is no model \"%.200s\": this server has \"%s\"", name, model->name);
}

static void read_model(Reading *reading) {
    const ServedModel *model = reading->reader->model;
    const char *key = refusal_about(reading->refusal, "model");
    api_check_model(model, json_string_or(reading->body, key, model->name, reading->error),
                    reading->refusal);
}

static void read_streaming(Reading *reading) {
    reading->request->streams = is_on(reading, "stream");
    const char *key = refusal_about(reading->refusal, "stream_options");
    json_object *options = json_mapping_or_null(reading->body, key, reading->error);
    reading->request->wants_usage =
        json_boolean_or(options, "include_usage", false, reading->error);
}

static void read_sampling(Reading *reading) {
    Sampling *sampling = &reading->common.sampling;
    const char *key = refusal_about(reading->refusal, "temperature");
    sampling->temperature =
        json_number_or(reading->body, key, sampling->temperature, reading->error);
    if (sampling->temperature < 0) {
        json_mismatch(key, "a number from 0", json_member(reading->body, key), reading->error);
    }
    key = refusal_about(reading->refusal, "top_p");
    sampling->top_p = json_number_or(reading->body, key, sampling->top_p, reading->error);
    if (sampling->top_p < 0 || sampling->top_p > 1) {
        json_mismatch(key, "a number from 0 to 1", json_member(reading->body, key), reading->error);
    }
    // Other servers turn it off with -1.
    int64_t top_k = integer_or(reading, "top_k", -1, INT32_MAX, sampling->top_k);
    sampling->top_k = top_k < 0 ? 0 : top_k;
    if (sampling->top_p == 0) {
        *sampling = (Sampling){sampling->temperature, .top_k = 1, .top_p = 1};
    }
}

static void read_seed(Reading *reading) {
    uint64_t *seed = &reading->common.key.seed;
    *seed = json_member(reading->body, "seed") != NULL
                ? (uint64_t)integer_or(reading, "seed", INT64_MIN, INT64_MAX, 0)
                : random_bits(*seed, reading->reader->unseeded++);
}

static void read_length(Reading *reading) {
    const ServedModel *model = reading->reader->model;
    int64_t older = integer_or(reading, "max_tokens", 1, INT32_MAX, 0);
    reading->max_tokens = integer_or(reading, "max_completion_tokens", 1, INT32_MAX, older);
    if (older != 0 && older != reading->max_tokens) {
        error_record(reading->error, ERROR_INPUT,
                     "\"max_tokens\" and \"max_completion_tokens\" differ: give one of them");
    }
    if (reading->max_tokens != 0) {
        reading->common.max_new_tokens = reading->max_tokens;
    } else if (!model->has_token_limit) {
        bool is_chat = reading->request->endpoint == ENDPOINT_CHAT;
        reading->common.max_new_tokens = is_chat ? model->longest : TEXT_TOKENS;
    }
}

// The engine reports only the drawn token, which is known to be the likeliest if it is greedy.
static void read_logprobs(Reading *reading) {
    ApiRequest *request = reading->request;
    bool is_chat = request->endpoint == ENDPOINT_CHAT;
    request->wants_logprobs =
        is_chat ? is_on(reading, "logprobs") : json_member(reading->body, "logprobs") != NULL;
    const char *key = is_chat ? "top_logprobs" : "logprobs";
    int64_t likeliest = integer_or(reading, key, 0, INT32_MAX, 0);
    request->wants_likeliest = likeliest > 0;
    if (likeliest > (reading->common.sampling.temperature == 0 ? 1 : 0)) {
        refuse(reading->refusal, STATUS_BAD_REQUEST, "unsupported_parameter",
               "\"%s\": only the drawn tokens have log-probabilities in this version; give 0, or 1 "
               "at temperature 0",
               key);
    } else if (request->wants_likeliest && !request->wants_logprobs) {
        error_record(reading->error, ERROR_INPUT, "\"top_logprobs\" needs \"logprobs\": true");
    }
}

static const char *read_stop_string(Reading *reading, json_object *value) {
    int size = json_object_get_string_len(value); // 0 for other types
    if (size < 1 || size > LONGEST_STOP_STRING ||
        strlen(json_object_get_string(value)) != (size_t)size) {
        json_mismatch("stop", "strings of 1 to 1024 bytes, without \\u0000", value, reading->error);
        return "";
    }
    return arena_string(&reading->request->arena, json_object_get_string(value));
}

static void read_stop_strings(Reading *reading) {
    json_object *stop = json_member(reading->body, refusal_about(reading->refusal, "stop"));
    if (stop == NULL) {
        return;
    }
    bool is_list = json_object_is_type(stop, json_type_array);
    int64_t count = is_list ? json_count(stop) : 1;
    if (count > MOST_STOP_STRINGS) {
        error_record(reading->error, ERROR_INPUT, "\"stop\" may have at most %d strings",
                     MOST_STOP_STRINGS);
        return;
    }
    const char **strings = ARENA_ARRAY(&reading->request->arena, const char *, count);
    for (int64_t index = 0; index < count; index++) {
        strings[index] = read_stop_string(reading, is_list ? json_item(stop, index) : stop);
    }
    reading->common.stop_strings = (StopStrings){strings, count};
}

static bool read_settings(Reading *reading) {
    read_model(reading);
    read_streaming(reading);
    read_sampling(reading);
    read_seed(reading);
    read_length(reading);
    read_logprobs(reading);
    read_stop_strings(reading);
    reading->common.samples = integer_or(reading, "n", 1, API_MOST_CHOICES, 1);
    reading->common.decoder.continues = reading->request->endpoint == ENDPOINT_TEXT;
    return !error_failed(reading->error);
}

// --- Prompts ---

static bool check_context(const Reading *reading, int64_t prompt_tokens) {
    int64_t longest = reading->reader->model->longest;
    int64_t wanted = reading->max_tokens != 0 ? reading->max_tokens : 1;
    return prompt_tokens + wanted <= longest ||
           refuse(reading->refusal, STATUS_BAD_REQUEST, "context_length_exceeded",
                  "the maximum context length is %" PRId64 " tokens, and the prompt has %" PRId64
                  ", with %" PRId64 " more for the completion; ask for less, or start the server "
                  "with a larger max_length",
                  longest, prompt_tokens, wanted);
}

static bool add_prompt(Reading *reading, const int32_t *ids, int64_t count) {
    const ServedModel *model = reading->reader->model;
    Request request = reading->common;
    request.prompt = (Tokens){ids, count};
    request.key.step = reading->request->prompts.count;
    if (!check_context(reading, count) ||
        !request_check(&request, model->facts, model->longest, reading->error)) {
        return false;
    }
    request.prompt = tokens_copy(&reading->request->arena, request.prompt);
    array_push(&reading->request->prompts, request);
    return true;
}

static bool read_messages(Reading *reading) {
    const char *key = refusal_about(reading->refusal, "messages");
    json_object *messages = json_array(reading->body, key, reading->error);
    ChatEncoding encoding;
    return messages != NULL && served_model_check_chat(reading->reader->model, reading->error) &&
           chat_encode_prompt(reading->reader->chat_encoder, messages, NULL, &encoding,
                              reading->error) &&
           add_prompt(reading, encoding.ids, encoding.count);
}

static bool read_ids(json_object *list, Int32Array *ids, Error *error) {
    for (int64_t index = 0; index < json_count(list); index++) {
        json_object *item = json_item(list, index);
        int64_t id = json_object_is_type(item, json_type_int) ? json_object_get_int64(item) : -1;
        if (id < 0 || id > INT32_MAX) {
            return json_mismatch("prompt", "a token's id", item, error);
        }
        array_push(ids, (int32_t)id);
    }
    return true;
}

static bool read_prompt(Reading *reading, json_object *prompt) {
    Int32Array ids = {0};
    if (json_object_is_type(prompt, json_type_string)) {
        encoder_encode(reading->reader->text_encoder, json_object_get_string(prompt),
                       json_object_get_string_len(prompt), true, &ids, NULL, reading->error);
    } else if (json_object_is_type(prompt, json_type_array)) {
        read_ids(prompt, &ids, reading->error);
    } else {
        json_mismatch("prompt", "a string or an array of token ids", prompt, reading->error);
    }
    bool ok = !error_failed(reading->error) && add_prompt(reading, ids.items, ids.count);
    array_free(&ids);
    return ok;
}

static bool read_prompts(Reading *reading) {
    json_object *prompts = json_member(reading->body, refusal_about(reading->refusal, "prompt"));
    int64_t count = json_count(prompts);
    if (count == 0 || json_object_is_type(json_item(prompts, 0), json_type_int)) {
        return read_prompt(reading, prompts);
    }
    if (count * reading->common.samples > API_MOST_CHOICES) {
        return error_set(reading->error, ERROR_INPUT,
                         "the prompts times \"n\" are %" PRId64 " choices, and the most is %d",
                         count * reading->common.samples, API_MOST_CHOICES);
    }
    for (int64_t index = 0; index < count; index++) {
        if (!read_prompt(reading, json_item(prompts, index))) {
            return error_prefix(reading->error, "prompt[%" PRId64 "]", index);
        }
    }
    return true;
}

// --- The body ---

static bool read_body(Reading *reading) {
    Endpoint endpoint = reading->request->endpoint;
    if (!json_object_is_type(reading->body, json_type_object)) {
        return json_mismatch(NULL, "an object as the body", reading->body, reading->error);
    }
    return api_check_parameters(reading->body, endpoint, reading->refusal) &&
           read_settings(reading) &&
           (endpoint == ENDPOINT_CHAT ? read_messages(reading) : read_prompts(reading));
}

bool api_request_read(ApiReader *reader, Endpoint endpoint, const char *body, int64_t size,
                      ApiRequest *request, Refusal *refusal) {
    *request = (ApiRequest){endpoint};
    Reading reading = {reader, .request = request, .common = reader->model->defaults,
                       .refusal = refusal, .error = &refusal->error};
    bool ok = json_parse(body, size, 1, &reading.body, reading.error) && read_body(&reading);
    json_object_put(reading.body);
    if (ok) {
        refusal_about(refusal, "");
    }
    return ok;
}

void api_request_free(ApiRequest *request) {
    array_free(&request->prompts);
    arena_free(&request->arena);
}
