#include "tools/rpc.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/wait.h"

static const double SECONDS_FOR_A_PING = 2;
static const double SECONDS_TO_SEND_THE_REST = 2;

enum {
    MAX_MESSAGE_BYTES = 64 << 20,
    MILLISECONDS_TO_NOTICE_AN_END = 250,
    METHOD_NOT_FOUND = -32601
};

// On the stack of the thread that asked.
typedef struct {
    int64_t id;
    json_object *reply; // handed over whole, and so only ever used by one thread
    pthread_cond_t changed;
} Request;

struct RpcPeer {
    Child *child;
    pid_t process;
    pthread_t thread;
    int bell;     // wakes the thread
    Buffer inbox; // the thread's alone

    pthread_mutex_t lock; // of the rest
    ARRAY(Request *) waiting;
    int64_t last_id;
    Buffer outbox;
    int64_t sent;     // of the outbox
    double dismissal; // when it was, or 0
    Error end;        // why no more replies can come
};

void rpc_append_text(Buffer *parameters, const char *key, const char *text, int64_t size) {
    bool is_first = parameters->bytes[parameters->size - 1] == '{';
    buffer_format(parameters, "%s\"%s\":", is_first ? "" : ",", key);
    json_append_string(parameters, text, size);
}

// With the lock. False if some is left.
static bool send_outbox(RpcPeer *peer) {
    Buffer *outbox = &peer->outbox;
    if (peer->sent < outbox->size) {
        peer->sent +=
            child_send(peer->child, outbox->bytes + peer->sent, outbox->size - peer->sent);
    }
    if (peer->sent == outbox->size) {
        buffer_truncate(outbox, 0);
        peer->sent = 0;
    }
    return outbox->size == 0;
}

// With the lock. The format gives the message's members. What cannot go now is left to the thread.
PRINTF_LIKE(2) static void post(RpcPeer *peer, const char *format, ...) {
    if (error_failed(&peer->end)) {
        return;
    }
    buffer_append_string(&peer->outbox, "{\"jsonrpc\":\"2.0\",");
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(&peer->outbox, format, arguments);
    va_end(arguments);
    buffer_append_string(&peer->outbox, "}\n");
    if (!send_outbox(peer)) {
        eventfd_write(peer->bell, 1);
    }
}

// With the lock. We declare no capabilities, so a ping is all that a child may ask.
static void answer_request(RpcPeer *peer, const char *method, json_object *id) {
    if (strcmp(method, "ping") == 0) {
        post(peer, "\"id\":%s,\"result\":{}", json_compact(id));
    } else {
        post(peer, "\"id\":%s,\"error\":{\"code\":%d,\"message\":\"Method not found\"}",
             json_compact(id), METHOD_NOT_FOUND);
    }
}

// With the lock. False if nobody waits for it, as after a time-out.
static bool deliver_reply(RpcPeer *peer, int64_t id, json_object *reply) {
    for (int64_t index = 0; index < peer->waiting.count; index++) {
        Request *request = peer->waiting.items[index];
        if (request->id == id && request->reply == NULL) {
            request->reply = reply;
            pthread_cond_signal(&request->changed);
            return true;
        }
    }
    return false;
}

// Takes the message over. False if it is neither a request, a notification nor a reply.
static bool take_message(RpcPeer *peer, json_object *message) {
    const char *method = json_object_get_string(json_member(message, "method"));
    json_object *id = json_member(message, "id");
    bool is_reply = method == NULL && json_object_is_type(id, json_type_int);
    pthread_mutex_lock(&peer->lock);
    if (method != NULL && id != NULL) {
        answer_request(peer, method, id);
    }
    bool is_delivered = is_reply && deliver_reply(peer, json_object_get_int64(id), message);
    pthread_mutex_unlock(&peer->lock);
    if (!is_delivered) {
        json_object_put(message);
    }
    return is_reply || method != NULL;
}

// `line` ends with a zero byte.
static void take_line(RpcPeer *peer, const char *line, int64_t size) {
    json_object *message = NULL;
    if (!json_parse(line, size, 1, &message, &(Error){0})) {
        // JavaScript cuts strings inside a surrogate pair. json-c makes U+FFFD of the half.
        message = json_tokener_parse(line);
    }
    if (!take_message(peer, message) && line[strspn(line, " \t\r")] != '\0') {
        report_message(peer->child->reporter, "%s: %.1000s", peer->child->name, line);
    }
}

// The inbox has no line break before `searched`.
static void take_lines(RpcPeer *peer, int64_t searched) {
    Buffer *inbox = &peer->inbox;
    int64_t start = 0;
    for (int64_t end = searched; end < inbox->size; end++) {
        if (inbox->bytes[end] == '\n') {
            inbox->bytes[end] = '\0';
            take_line(peer, inbox->bytes + start, end - start);
            start = end + 1;
        }
    }
    if (start > 0) {
        memmove(inbox->bytes, inbox->bytes + start, (size_t)(inbox->size - start));
        buffer_truncate(inbox, inbox->size - start);
    }
}

// Waits for something to do, and does it. False once the child has ended, or must be ended.
static bool serve_streams(RpcPeer *peer, bool has_more_to_send, Error *error) {
    Child *child = peer->child;
    struct pollfd streams[] = {
        {child->channel, has_more_to_send ? POLLIN | POLLOUT : POLLIN},
        {child->output, POLLIN},
        {peer->bell, POLLIN},
    };
    if (poll(streams, COUNT_OF(streams), MILLISECONDS_TO_NOTICE_AN_END) == 0) {
        return !process_ends_within(child->process, 0); // its children may hold the socket open
    }
    if (streams[2].revents != 0) {
        eventfd_read(peer->bell, &(eventfd_t){0});
    }
    if (streams[1].revents != 0) {
        child_relay_output(child);
    }
    int64_t searched = peer->inbox.size;
    bool is_open = child_receive(child, &peer->inbox);
    take_lines(peer, searched);
    return is_open && (peer->inbox.size <= MAX_MESSAGE_BYTES ||
                       error_set(error, ERROR_RUNTIME, "it sent a message of over 64 MiB"));
}

static void *attend(void *context) {
    RpcPeer *peer = context;
    Error end = {0};
    for (int64_t last_id = 0;;) {
        pthread_mutex_lock(&peer->lock);
        bool has_sent_all = send_outbox(peer);
        double dismissal = peer->dismissal;
        if (last_id != peer->last_id) { // each request may print anew
            last_id = peer->last_id;
            peer->child->printed_bytes = 0;
        }
        pthread_mutex_unlock(&peer->lock);
        bool is_over = dismissal > 0 &&
                       (has_sent_all || clock_seconds() > dismissal + SECONDS_TO_SEND_THE_REST);
        if (is_over || !serve_streams(peer, !has_sent_all, &end)) {
            break;
        }
    }
    child_flush_output(peer->child);
    child_await_end(peer->child, &end);
    child_flush_output(peer->child);

    pthread_mutex_lock(&peer->lock);
    peer->end = end;
    for (int64_t index = 0; index < peer->waiting.count; index++) {
        pthread_cond_signal(&peer->waiting.items[index]->changed);
    }
    pthread_mutex_unlock(&peer->lock);
    return NULL;
}

static void free_peer(RpcPeer *peer) {
    child_free(peer->child);
    if (peer->bell >= 0) {
        close(peer->bell);
    }
    pthread_mutex_destroy(&peer->lock);
    array_free(&peer->waiting);
    buffer_free(&peer->inbox);
    buffer_free(&peer->outbox);
    free(peer);
}

RpcPeer *rpc_open(Child *child, Error *error) {
    RpcPeer *peer = NEW(RpcPeer);
    peer->child = child;
    pthread_mutex_init(&peer->lock, NULL);
    peer->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int reason = peer->bell < 0 ? errno : pthread_create(&peer->thread, NULL, attend, peer);
    if (reason != 0) {
        error_record(error, ERROR_RUNTIME, "cannot start a thread: %s", strerror(reason));
        free_peer(peer);
        return NULL;
    }
    return peer;
}

void rpc_dismiss(RpcPeer *peer) {
    pthread_mutex_lock(&peer->lock);
    peer->dismissal = clock_seconds();
    eventfd_write(peer->bell, 1);
    pthread_mutex_unlock(&peer->lock);
}

void rpc_close(RpcPeer *peer) {
    if (peer != NULL) {
        rpc_dismiss(peer);
        pthread_join(peer->thread, NULL);
        free_peer(peer);
    }
}

bool rpc_has_ended(RpcPeer *peer) {
    pthread_mutex_lock(&peer->lock);
    bool has_ended = error_failed(&peer->end);
    pthread_mutex_unlock(&peer->lock);
    return has_ended;
}

pid_t rpc_process(const RpcPeer *peer) {
    return peer->process;
}

void rpc_note_process(RpcPeer *peer, pid_t process) {
    peer->process = process;
}

// With the lock. RPC_ANSWERED here stands for any reply.
static RpcOutcome await_reply(RpcPeer *peer, Request *request, CallLimit limit, Error *error) {
    double deadline = clock_seconds() + limit.seconds;
    while (request->reply == NULL) {
        double left = deadline - clock_seconds();
        if (!check_not_stopped(limit.stop, error)) {
            return RPC_STOPPED;
        }
        if (error_failed(&peer->end)) {
            error_record(error, ERROR_RUNTIME, "%s", peer->end.message);
            return RPC_BROKEN;
        }
        if (!call_limit_check_time(limit, left, error)) {
            return RPC_TIMED_OUT;
        }
        wait_for_signal(&request->changed, &peer->lock, fmin(left, SECONDS_TO_HEAR_A_STOP));
    }
    return RPC_ANSWERED;
}

// With the lock.
static void stop_waiting(RpcPeer *peer, const Request *request) {
    int64_t index = 0;
    while (peer->waiting.items[index] != request) {
        index++;
    }
    peer->waiting.items[index] = array_last(&peer->waiting);
    peer->waiting.count--;
}

// Takes the reply over.
static RpcOutcome read_reply(json_object *reply, json_object **result, Error *error) {
    json_object *refusal = json_member(reply, "error");
    if (refusal != NULL) {
        json_object *message = json_member(refusal, "message");
        error_record(error, ERROR_RUNTIME, "%s",
                     json_object_get_string(message != NULL ? message : refusal));
    } else {
        *result = json_object_get(json_member(reply, "result"));
    }
    json_object_put(reply);
    return refusal != NULL ? RPC_REFUSED : RPC_ANSWERED;
}

RpcOutcome rpc_ask(RpcPeer *peer, const char *method, const char *parameters, CallLimit limit,
                   json_object **result, Error *error) {
    *result = NULL;
    Request request = {0};
    pthread_cond_init(&request.changed, NULL);
    pthread_mutex_lock(&peer->lock);
    request.id = ++peer->last_id;
    array_push(&peer->waiting, &request);
    post(peer, "\"id\":%" PRId64 ",\"method\":\"%s\",\"params\":%s", request.id, method,
         parameters);
    RpcOutcome outcome = await_reply(peer, &request, limit, error);
    stop_waiting(peer, &request);
    if (outcome != RPC_ANSWERED && strcmp(method, "initialize") != 0) { // MCP forbids that one
        post(peer, "\"method\":\"notifications/cancelled\",\"params\":{\"requestId\":%" PRId64 "}",
             request.id);
    }
    pthread_mutex_unlock(&peer->lock);
    pthread_cond_destroy(&request.changed);
    return outcome == RPC_ANSWERED ? read_reply(request.reply, result, error) : outcome;
}

void rpc_notify(RpcPeer *peer, const char *method, const char *parameters) {
    pthread_mutex_lock(&peer->lock);
    post(peer, "\"method\":\"%s\",\"params\":%s", method, parameters);
    pthread_mutex_unlock(&peer->lock);
}

bool rpc_is_responsive(RpcPeer *peer, const atomic_int *stop) {
    json_object *result = NULL;
    CallLimit limit = {SECONDS_FOR_A_PING, stop};
    RpcOutcome outcome = rpc_ask(peer, "ping", "{}", limit, &result, &(Error){0});
    json_object_put(result);
    return outcome == RPC_ANSWERED || outcome == RPC_REFUSED;
}
