#include "train/ranks.h"

#include "base/wait.h"

int64_t ranks_follow(Comm *comm, int64_t number) {
    comm_broadcast(comm, 0, &number, sizeof number);
    return number;
}

bool ranks_follow_flag(Comm *comm, bool flag) {
    return ranks_follow(comm, flag) != 0;
}

int64_t ranks_most(Comm *comm, int64_t number) {
    int64_t negated = -number;
    comm_least(comm, &negated, 1);
    return -negated;
}

bool ranks_must_stop(Comm *comm, const atomic_int *stop) {
    return ranks_most(comm, stop_was_asked(stop)) != 0;
}

int64_t ranks_total(Comm *comm, int64_t number) {
    double total = (double)number;
    comm_sum(comm, &total, 1);
    return (int64_t)total;
}

// json-c's own parser takes back all that it writes, such as a path that is not UTF-8.
json_object *ranks_follow_json(Comm *comm, json_object *value) {
    if (comm_size(comm) == 1) {
        return json_object_get(value);
    }
    Buffer text = {0};
    buffer_append_string(&text, json_compact(value));
    comm_broadcast_buffer(comm, 0, &text);
    json_object *first =
        comm_rank(comm) == 0 ? json_object_get(value) : json_tokener_parse(buffer_string(&text));
    buffer_free(&text);
    return first;
}

json_object *ranks_gather_json(Comm *comm, json_object *value) {
    Buffer own = {0};
    Buffer all = {0};
    buffer_append_string(&own, json_compact(value));
    buffer_append_byte(&own, '\0');
    comm_gather(comm, &own, &all, NULL);
    json_object *values = comm_rank(comm) == 0 ? json_object_new_array() : NULL;
    for (int64_t start = 0; values != NULL && start < all.size;) {
        json_object_array_add(values, json_tokener_parse(all.bytes + start));
        start += (int64_t)strlen(all.bytes + start) + 1;
    }
    buffer_free(&own);
    buffer_free(&all);
    return values;
}

bool ranks_take_turns(Job *job, JobStage *stage, Error *error) {
    Comm *comm = job->comm;
    int own_turn = (comm_rank(comm) > 0) + (comm_local_rank(comm) > 0);
    for (int turn = 0; turn < 3; turn++) {
        if (turn == own_turn) {
            stage(job, error);
        }
        // The others would meet the same, such as a mistyped path, so no rank is to be named.
        if (turn == 0 && comm_local_size(comm) == comm_size(comm)) {
            comm_broadcast(comm, 0, error, sizeof *error);
        }
        if (!comm_agree(comm, error)) {
            return false;
        }
    }
    return true;
}

static const char *value_text(json_object *value) {
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value)
                                                        : json_compact(value);
}

static void compare_facts(json_object *own, json_object *first, Error *error) {
    json_object_iter pair;
    json_object_object_foreachC(own, pair) {
        json_object *expected = json_member(first, pair.key);
        if (strcmp(value_text(pair.val), value_text(expected)) != 0) {
            error_record(error, ERROR_INPUT,
                         "%s is not the same as on rank 0, and all ranks need the same recipe, "
                         "model and data: it is %s here, and %s there",
                         pair.key, value_text(pair.val), value_text(expected));
        }
    }
}

bool ranks_check_alike(Comm *comm, json_object *facts, Error *error) {
    if (comm_agree(comm, error)) {
        json_object *first = ranks_follow_json(comm, facts);
        compare_facts(facts, first, error);
        json_object_put(first);
        comm_agree(comm, error);
    }
    json_object_put(facts);
    return !error_failed(error);
}

RankShare rank_share(const Comm *comm, int64_t count) {
    return (RankShare){count * comm_rank(comm) / comm_size(comm),
                       count * (comm_rank(comm) + 1) / comm_size(comm)};
}
