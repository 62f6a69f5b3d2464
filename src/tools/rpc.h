// JSON-RPC 2.0 with a child process, a message a line, with MCP's ping and cancellation.
//
// A thread of the peer's own reads the replies and what the child prints, so any threads may ask at
// once. Parameters are the text of a JSON object on one line: json-c's values cannot be shared.
#pragma once

#include "formats/json.h"
#include "tools/call_limit.h"
#include "tools/child.h"

typedef struct RpcPeer RpcPeer;

// Takes the child over, even on failure.
RpcPeer *rpc_open(Child *child, Error *error);

// Ends the child, and waits for that. No request may be under way. NULL is ignored.
void rpc_close(RpcPeer *peer);

// Has the child ended, once it has been sent all that is due to it. This does not wait.
void rpc_dismiss(RpcPeer *peer);

// Whether no more replies can come.
bool rpc_has_ended(RpcPeer *peer);

// The process that replies, which may be a child of the child. It is 0 until it is noted, and that
// must come before the peer is shared.
pid_t rpc_process(const RpcPeer *peer);
void rpc_note_process(RpcPeer *peer, pid_t process);

typedef enum {
    RPC_ANSWERED,
    RPC_REFUSED, // the reply is an error, whose message is recorded
    RPC_TIMED_OUT,
    RPC_STOPPED,
    RPC_BROKEN, // the child has ended
} RpcOutcome;

// The caller releases `result`, which is NULL unless it is answered. Otherwise there is an error.
RpcOutcome rpc_ask(RpcPeer *peer, const char *method, const char *parameters, CallLimit limit,
                   json_object **result, Error *error);

// Neither waits nor gets a reply.
void rpc_notify(RpcPeer *peer, const char *method, const char *parameters);

// Whether it replies to a ping within two seconds.
bool rpc_is_responsive(RpcPeer *peer, const atomic_int *stop);

// Appends `"key":"text"` to the members of an object, with a comma if one is due.
void rpc_append_text(Buffer *parameters, const char *key, const char *text, int64_t size);
