#include "tools/tool_kind.h"

#include <string.h>

void tool_call_begin_parameters(const ToolRequest *call, Buffer *parameters) {
    buffer_append_byte(parameters, '{');
    rpc_append_text(parameters, "name", call->name, (int64_t)strlen(call->name));
    buffer_format(parameters, ",\"arguments\":%s", json_compact(call->arguments));
}

ToolOutcome tool_call_explain(RpcOutcome outcome, const Error *error, Buffer *text) {
    buffer_format(text, "%s%s", outcome == RPC_TIMED_OUT ? "Error: " : "", error->message);
    return outcome == RPC_REFUSED || outcome == RPC_TIMED_OUT ? TOOL_ERRED : TOOL_FAILED;
}
