#include "serve/refusal.h"

#include <stdio.h>
#include <string.h>

#include "formats/json.h"

bool refuse(Refusal *refusal, HttpStatus status, const char *code, const char *format, ...) {
    if (error_failed(&refusal->error)) {
        return false;
    }
    refusal->status = status;
    refusal->code = code;
    va_list arguments;
    va_start(arguments, format);
    error_record_list(&refusal->error, ERROR_INPUT, format, arguments);
    va_end(arguments);
    return false;
}

const char *refusal_about(Refusal *refusal, const char *parameter) {
    if (!error_failed(&refusal->error)) {
        snprintf(refusal->parameter, sizeof refusal->parameter, "%s", parameter);
    }
    return parameter;
}

HttpStatus refusal_status(const Refusal *refusal) {
    return refusal->status != 0 ? refusal->status : STATUS_BAD_REQUEST;
}

const char *refusal_type(const Refusal *refusal) {
    HttpStatus status = refusal_status(refusal);
    if (status == STATUS_TOO_MANY_REQUESTS) {
        return "rate_limit_error";
    }
    return status >= STATUS_SERVER_ERROR ? "server_error" : "invalid_request_error";
}

static void append_string_or_null(Buffer *json, const char *text) {
    if (text == NULL || text[0] == '\0') {
        buffer_append_string(json, "null");
    } else {
        json_append_text(json, text);
    }
}

void refusal_format(const Refusal *refusal, Buffer *json) {
    buffer_append_string(json, "{\"error\":{\"message\":");
    append_string_or_null(json, refusal->error.message);
    buffer_format(json, ",\"type\":\"%s\",\"param\":", refusal_type(refusal));
    append_string_or_null(json, refusal->parameter);
    buffer_append_string(json, ",\"code\":");
    append_string_or_null(json, refusal->code);
    buffer_append_string(json, "}}");
}
