// mcp:COMMAND, a server of the Model Context Protocol on its standard input and output.
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/prefix.h"
#include "tools/keeper.h"
#include "tools/mcp_content.h"
#include "tools/shell_words.h"
#include "tools/tool_kind.h"

#define PREFIX "mcp:"
#define CLIENT "{\"name\":\"ingot\",\"version\":\"" INGOT_VERSION "\"}"
#define HANDSHAKE_VERSION "2025-11-25"
#define STATELESS_VERSION "2026-07-28"

// The revisions that begin with a handshake. What is used here is the same in all of them.
static const char *const VERSIONS[] = {HANDSHAKE_VERSION, "2025-06-18", "2025-03-26", "2024-11-05"};
static const char GREETING[] =
    "{\"protocolVersion\":\"" HANDSHAKE_VERSION "\",\"capabilities\":{},\"clientInfo\":" CLIENT "}";

// The later revision has none, and says the same in each request.
static const char METADATA[] =
    "\"_meta\":{\"io.modelcontextprotocol/protocolVersion\":\"" STATELESS_VERSION "\","
    "\"io.modelcontextprotocol/clientCapabilities\":{},"
    "\"io.modelcontextprotocol/clientInfo\":" CLIENT "}";

enum {
    MAX_PAGES = 1000
};

typedef struct {
    Arena arena;
    const char **words;
    const char *label; // goes before what it prints
    const Reporter *reporter;
    Keeper *keeper;
    atomic_bool is_stateless;
} McpServer;

static bool accepts(const char *entry) {
    return has_prefix(entry, PREFIX);
}

// `parameters` is an object that is still open, or empty. This closes it and frees it.
static RpcOutcome ask(McpServer *server, RpcPeer *peer, const char *method, Buffer *parameters,
                      CallLimit limit, json_object **result, Error *error) {
    bool has_members = parameters->size > 0;
    buffer_append_string(parameters, has_members ? "" : "{");
    if (server->is_stateless) {
        buffer_format(parameters, "%s%s", has_members ? "," : "", METADATA);
    }
    buffer_append_byte(parameters, '}');
    RpcOutcome outcome = rpc_ask(peer, method, parameters->bytes, limit, result, error);
    buffer_free(parameters);
    return outcome;
}

static bool check_version(json_object *greeting, Error *error) {
    const char *version = json_string(greeting, "protocolVersion", error);
    for (int64_t index = 0; index < COUNT_OF(VERSIONS); index++) {
        if (strcmp(version, VERSIONS[index]) == 0) {
            return true;
        }
    }
    return error_set(error, ERROR_INPUT, "it speaks MCP of %s, and ingot that of %s to %s", version,
                     VERSIONS[COUNT_OF(VERSIONS) - 1], STATELESS_VERSION);
}

// A server refuses a request of a revision that it does not speak.
static bool accepts_stateless(McpServer *server, RpcPeer *peer, CallLimit limit) {
    json_object *result = NULL;
    RpcOutcome outcome =
        ask(server, peer, "server/discover", &(Buffer){0}, limit, &result, &(Error){0});
    json_object_put(result);
    return outcome == RPC_ANSWERED;
}

// The handshake is tried first, since an older server may die of, or ignore, any other opening.
static bool greet(McpServer *server, RpcPeer *peer, CallLimit limit, Error *error) {
    json_object *greeting = NULL;
    Error cause = {0};
    RpcOutcome outcome = rpc_ask(peer, "initialize", GREETING, limit, &greeting, &cause);
    server->is_stateless = outcome == RPC_REFUSED;
    bool is_ready = outcome == RPC_ANSWERED && check_version(greeting, &cause);
    json_object_put(greeting);
    if (is_ready) {
        rpc_notify(peer, "notifications/initialized", "{}");
    }
    return is_ready || (server->is_stateless && accepts_stateless(server, peer, limit)) ||
           error_set(error, cause.kind, "initialize: %s", cause.message);
}

static RpcPeer *start_server(void *context, const atomic_int *stop, Error *error) {
    McpServer *server = context;
    Child *child = child_start_command(server->words, server->label, server->reporter, error);
    RpcPeer *peer = child != NULL ? rpc_open(child, error) : NULL;
    if (peer != NULL && !greet(server, peer, (CallLimit){SECONDS_TO_LOAD, stop}, error)) {
        rpc_close(peer);
        return NULL;
    }
    return peer;
}

static void close_server(void *source) {
    McpServer *server = source;
    keeper_free(server->keeper);
    arena_free(&server->arena);
    free(server);
}

static void *open_server(const char *entry, const ToolboxOptions *options, Error *error) {
    McpServer *server = NEW(McpServer);
    server->words = shell_words_split(&server->arena, entry + strlen(PREFIX), error);
    if (server->words == NULL) {
        close_server(server);
        return NULL;
    }
    server->label = arena_format(&server->arena, PREFIX "%s", basename(server->words[0]));
    server->reporter = options->reporter;
    server->keeper = keeper_create(start_server, server);
    return server;
}

// Replaces `parameters` with those of the next page. False after the last, and on failure.
static bool read_page(McpServer *server, RpcPeer *peer, Buffer *parameters, json_object *schemas,
                      Error *error) {
    json_object *page = NULL;
    ask(server, peer, "tools/list", parameters, (CallLimit){SECONDS_TO_LOAD}, &page, error);
    json_object *tools = json_array(page, "tools", error);
    for (int64_t index = 0; index < json_count(tools) && !error_failed(error); index++) {
        mcp_add_schema(json_item(tools, index), schemas, error);
    }
    bool has_more = json_string_or(page, "nextCursor", "", error)[0] != '\0';
    if (has_more) {
        buffer_format(parameters, "{\"cursor\":%s", json_compact(json_member(page, "nextCursor")));
    }
    json_object_put(page);
    return has_more && !error_failed(error);
}

static bool list_tools(McpServer *server, RpcPeer *peer, json_object *schemas, Error *error) {
    int64_t count_before = json_count(schemas);
    Buffer parameters = {0};
    for (int pages = 1; read_page(server, peer, &parameters, schemas, error); pages++) {
        if (pages == MAX_PAGES) {
            error_record(error, ERROR_INPUT, "the list has over %d pages", MAX_PAGES);
            break;
        }
    }
    buffer_free(&parameters);
    if (json_count(schemas) == count_before) {
        error_record(error, ERROR_INPUT, "the server has no tools");
    }
    return !error_failed(error) || error_prefix(error, "tools/list");
}

static bool describe(void *source, const char *entry, json_object *schemas, Error *error) {
    (void)entry;
    McpServer *server = source;
    RpcPeer *peer = keeper_borrow(server->keeper, NULL, error);
    if (peer != NULL) {
        list_tools(server, peer, schemas, error);
        keeper_return(server->keeper, peer);
    }
    if (error_failed(error)) {
        error->kind = ERROR_INPUT;
    }
    return !error_failed(error);
}

static ToolOutcome call_server(void *source, const ToolRequest *call, Buffer *text) {
    McpServer *server = source;
    Error error = {0};
    RpcPeer *peer = keeper_borrow(server->keeper, call->limit.stop, &error);
    if (peer == NULL) {
        return tool_call_explain(RPC_BROKEN, &error, text);
    }
    Buffer parameters = {0};
    tool_call_begin_parameters(call, &parameters);
    json_object *result = NULL;
    RpcOutcome outcome = ask(server, peer, "tools/call", &parameters, call->limit, &result, &error);
    if (outcome == RPC_TIMED_OUT && !rpc_is_responsive(peer, call->limit.stop)) {
        keeper_retire(server->keeper, peer);
    }
    keeper_return(server->keeper, peer);
    ToolOutcome verdict = outcome == RPC_ANSWERED ? mcp_read_result(result, text)
                                                  : tool_call_explain(outcome, &error, text);
    json_object_put(result);
    return verdict;
}

const ToolKind TOOL_MCP = {
    .accepts = accepts,
    .open = open_server,
    .close = close_server,
    .describe = describe,
    .call = call_server,
};
