#include "rl/worker.h"

#include <math.h>
#include <poll.h>

#include "base/clock.h"
#include "base/memory.h"

enum {
    MAX_REPLY_BYTES = 16 << 20
};

static bool may_wait(CallLimit limit, double left, const Buffer *reply, Error *error) {
    return check_not_stopped(limit.stop, error) && call_limit_check_time(limit, left, error) &&
           (reply->size <= MAX_REPLY_BYTES ||
            error_set(error, ERROR_RUNTIME, "its reply is over 16 MiB"));
}

static bool exchange(Child *worker, const Buffer *request, CallLimit limit, Buffer *reply,
                     Error *error) {
    double deadline = clock_seconds() + limit.seconds;
    int64_t sent = 0;
    while (reply->size == 0 || reply->bytes[reply->size - 1] != '\n') {
        double left = deadline - clock_seconds();
        if (!may_wait(limit, left, reply, error)) {
            child_kill(worker);
            return false;
        }
        short wanted = sent < request->size ? POLLIN | POLLOUT : POLLIN;
        struct pollfd streams[] = {{worker->channel, wanted}, {worker->output, POLLIN}};
        poll(streams, COUNT_OF(streams), (int)(1000 * fmin(left, SECONDS_TO_HEAR_A_STOP)) + 1);
        if (streams[0].revents & POLLOUT) {
            sent += child_send(worker, request->bytes + sent, request->size - sent);
        }
        child_relay_output(worker);
        if (!child_receive(worker, reply)) {
            return child_await_end(worker, error);
        }
    }
    return true;
}

bool worker_ask(Child *worker, const Buffer *request, CallLimit limit, Buffer *reply,
                Error *error) {
    worker->printed_bytes = 0;
    bool ok = exchange(worker, request, limit, reply, error);
    child_flush_output(worker);
    return ok;
}
