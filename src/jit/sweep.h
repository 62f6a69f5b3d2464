// The search's one move: tries one size at each power of two, with the others held, and takes the
// fastest that is sound. Sound sizes stay in bounds and touch the most memory; there must be two of
// them, and they must give the same results.
#pragma once

#include "jit/probe.h"
#include "jit/search.h"

typedef struct {
    const JitSearch *search;
    Prober prober;
    CustomOptions given; // by the launch; 0 where it is to be found
    int64_t longest;     // the elements of the largest tensor
    bool has_dot;
    bool was_sound[JIT_MOST_SIZES]; // at its last turn; then only its neighbours are tried
    JitChoice choice;               // so far
    Arena arena;                    // of the proposals
} Searcher;

// The call for a choice, on the prober's copies.
bool searcher_propose(Searcher *searcher, const JitChoice *choice, JitCall *call, Error *error);

// If no size is sound, the choice stays and `doubt` says why. That is no failure: it may change
// with the other sizes.
bool searcher_sweep(Searcher *searcher, int32_t axis, Error *doubt, Error *error);
