// What a run's ranks settle between them. comm.h's rules hold: all of them make each call.
#pragma once

#include <stdatomic.h>

#include "formats/json.h"
#include "train/job.h"

// Rank 0's flag, or its number.
bool ranks_follow_flag(Comm *comm, bool flag);
int64_t ranks_follow(Comm *comm, int64_t number);

int64_t ranks_most(Comm *comm, int64_t number);
int64_t ranks_total(Comm *comm, int64_t number);

// Whether any rank's `*stop` is not 0. A signal reaches ranks at different moments, or only one.
bool ranks_must_stop(Comm *comm, const atomic_int *stop);

// Rank 0's value, which may be NULL. The caller owns the result.
json_object *ranks_follow_json(Comm *comm, json_object *value);

// On rank 0 an array of every rank's value, which the caller owns; elsewhere NULL.
json_object *ranks_gather_json(Comm *comm, json_object *value);

// For work that fills a cache: rank 0 does it, then the first rank of each other machine, which may
// not share that cache, and then the rest. They agree on the outcome.
typedef bool JobStage(Job *job, Error *error);
bool ranks_take_turns(Job *job, JobStage *stage, Error *error);

// Refuses ranks whose `facts` are not rank 0's. It takes them: a mapping from what a message calls
// each to its value. An `error` that is set on any rank comes first.
bool ranks_check_alike(Comm *comm, json_object *facts, Error *error);

// Of `count` things, those that this rank works on.
typedef struct {
    int64_t first;
    int64_t end;
} RankShare;

RankShare rank_share(const Comm *comm, int64_t count);
