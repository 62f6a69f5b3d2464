#include "jit/sweep.h"

#include <inttypes.h>

#include "base/integer.h"
#include "base/memory.h"
#include "jit/tune.h"

enum {
    MOST_RUNGS = 19, // the last has a size of 2^18
    TOP_OF_ONE_SIZE = 4096,
    TOP_OF_SEVERAL = 256,
    TIMED_OF_ONE_SIZE = 6,
    LEAST_OF_A_DOT = 16,
    LARGE_BLOCK = 1 << 15, // beyond it, blocks are slow to compile and tried only at need
    ELEMENTS_FOR_A_WARP = 2048,
    MOST_WARPS = 16,
};

// Rung i has the size 2^i.
typedef struct {
    Searcher *searcher;
    int32_t axis;
    int32_t count;
    JitChoice choices[MOST_RUNGS];
    JitCall calls[MOST_RUNGS];
    JitVariant *probes[MOST_RUNGS];
    Error failures[MOST_RUNGS]; // to compile, or to stay in bounds
    bool has_run[MOST_RUNGS];
    Footprint footprints[MOST_RUNGS];
} Ladder;

bool searcher_propose(Searcher *searcher, const JitChoice *choice, JitCall *call, Error *error) {
    const JitSearch *search = searcher->search;
    if (!search->propose(search->context, choice->sizes, &searcher->arena, call, error)) {
        return false;
    }
    if (call->tensor_count != searcher->prober.tensor_count) {
        return error_set(error, ERROR_INPUT, "a launch's tensors change with its block sizes");
    }
    *call = prober_redirect(&searcher->prober, *call);
    call->options = choice->options;
    return true;
}

static int64_t largest_block(const JitVariant *variant) {
    const TileKernel *tile = &variant->lowered.tile;
    int64_t largest = 1;
    for (TileValue value = 1; value < tile->instructions.count; value++) {
        largest = max64(largest, tile_shape_size(tile_at(tile, value)->shape));
    }
    return largest;
}

// A large block would not fit the registers of few warps.
static void add_warps(Ladder *ladder, int32_t rung) {
    JitVariant *probe = ladder->probes[rung];
    if (ladder->searcher->given.warps == 0 && probe->device->kind == DEVICE_CUDA) {
        int64_t needed = min64(largest_block(probe) / ELEMENTS_FOR_A_WARP, MOST_WARPS);
        probe->options.warps = (int32_t)max64(probe->options.warps, needed);
        ladder->calls[rung].options = probe->options;
        ladder->choices[rung].options = probe->options;
    }
}

static bool add_rung(Ladder *ladder, Error *error) {
    Searcher *searcher = ladder->searcher;
    int32_t rung = ladder->count++;
    ladder->choices[rung] = searcher->choice;
    ladder->choices[rung].sizes[ladder->axis] = (int64_t)1 << rung;
    if (!searcher_propose(searcher, &ladder->choices[rung], &ladder->calls[rung], error)) {
        return false;
    }
    ladder->probes[rung] =
        prober_lower(&searcher->prober, &ladder->calls[rung], &ladder->failures[rung]);
    if (ladder->probes[rung] != NULL) {
        add_warps(ladder, rung);
    }
    return true;
}

// Those that are worth compiling before any other. Size 1, which divides every length, shows what
// the others may leave out.
static bool is_likely(const Ladder *ladder, int32_t rung) {
    const Searcher *searcher = ladder->searcher;
    int64_t size = (int64_t)1 << rung;
    int64_t present = searcher->choice.sizes[ladder->axis];
    if (searcher->was_sound[ladder->axis]) {
        return size >= present / 2 && size <= 2 * present;
    }
    if (searcher->search->count == 1) {
        return rung == 0 || rung >= ladder->count - TIMED_OF_ONE_SIZE;
    }
    return rung == 0 || !searcher->has_dot || size >= LEAST_OF_A_DOT;
}

// Runs those that have not run yet.
static bool run_rungs(Ladder *ladder, bool only_likely, Error *error) {
    JitVariant *waiting[MOST_RUNGS] = {0};
    for (int32_t rung = 0; rung < ladder->count; rung++) {
        if (!ladder->has_run[rung] && (!only_likely || is_likely(ladder, rung))) {
            waiting[rung] = ladder->probes[rung];
            ladder->has_run[rung] = true;
        }
    }
    jit_variants_build(waiting, ladder->count, ladder->failures);
    for (int32_t rung = 0; rung < ladder->count; rung++) {
        if (waiting[rung] != NULL && !error_failed(&ladder->failures[rung]) &&
            !prober_run(&ladder->searcher->prober, waiting[rung], &ladder->calls[rung],
                        &ladder->footprints[rung], &ladder->failures[rung], error)) {
            return false;
        }
    }
    return true;
}

static bool wants_next_rung(const Ladder *ladder) {
    const Searcher *searcher = ladder->searcher;
    int32_t count = ladder->count;
    int64_t size = (int64_t)1 << count;
    int64_t present = searcher->choice.sizes[ladder->axis];
    int64_t top = searcher->search->count == 1 ? TOP_OF_ONE_SIZE : TOP_OF_SEVERAL;
    if (count < 2 || count == MOST_RUNGS || size > max64(top, 2 * present)) {
        return count < 2;
    }
    const JitVariant *last = ladder->probes[count - 1];
    if (last == NULL || ladder->probes[count - 2] == NULL) {
        return true;
    }
    return size <= 2 * power_of_two_above(searcher->longest) &&
           (size <= present || largest_block(last) < LARGE_BLOCK);
}

// Those that touch the most memory, from the smallest up. Returns how many.
static int32_t list_sound(const Ladder *ladder, int32_t *rungs) {
    int32_t count = 0;
    int64_t most = 1;
    for (int32_t rung = 0; rung < ladder->count; rung++) {
        int64_t bytes = ladder->footprints[rung].bytes;
        count = bytes > most ? 0 : count;
        most = max64(most, bytes);
        if (bytes == most) {
            rungs[count++] = rung;
        }
    }
    return count;
}

// Goes on upward for as long as each size touches more than the last, as one below a row's does.
// The unlikely rungs run only if there are still too few.
static bool climb(Ladder *ladder, Error *error) {
    bool ok = true;
    while (ok && wants_next_rung(ladder)) {
        ok = add_rung(ladder, error);
    }
    ok = ok && run_rungs(ladder, true, error);
    int32_t rungs[MOST_RUNGS];
    while (ok && ladder->count < MOST_RUNGS && list_sound(ladder, rungs) == 1 &&
           rungs[0] == ladder->count - 1) {
        ok = add_rung(ladder, error) && run_rungs(ladder, true, error);
    }
    return ok && (list_sound(ladder, rungs) >= 2 || run_rungs(ladder, false, error));
}

static const char *name_of(const Ladder *ladder) {
    return ladder->searcher->search->names[ladder->axis];
}

static void explain_lack(const Ladder *ladder, const int32_t *rungs, int32_t count, Error *doubt) {
    const char *name = name_of(ladder);
    if (count == 1) {
        error_record(doubt, ERROR_INPUT,
                     "its result depends on %s: no other size stays in bounds and touches as much "
                     "memory as %" PRId64,
                     name, (int64_t)1 << rungs[0]);
        return;
    }
    for (int32_t rung = ladder->count - 1; rung >= 0; rung--) {
        int64_t size = ladder->choices[rung].sizes[ladder->axis];
        if (error_failed(&ladder->failures[rung]) &&
            size <= ladder->searcher->choice.sizes[ladder->axis]) {
            error_record(doubt, ERROR_INPUT, "no size for %s works. With %" PRId64 ": %s", name,
                         size, ladder->failures[rung].message);
        }
    }
    error_record(doubt, ERROR_INPUT, "it touches no memory with any %s that works", name);
}

// Runs each again, and holds it to the first.
static bool compare_results(Ladder *ladder, const int32_t *rungs, int32_t count, Error *doubt,
                            Error *error) {
    Prober *prober = &ladder->searcher->prober;
    const JitVariant *first = ladder->probes[rungs[0]];
    Buffer expected = {0};
    for (int32_t index = 0; index < count && !error_failed(doubt); index++) {
        int32_t rung = rungs[index];
        if (!prober_run(prober, ladder->probes[rung], &ladder->calls[rung], NULL, doubt, error)) {
            break;
        }
        if (index == 0) {
            prober_keep(prober, first, &expected);
            continue;
        }
        const char *differing = ladder->footprints[rung].hash != ladder->footprints[rungs[0]].hash
                                    ? "the memory that it touches"
                                    : prober_compare(prober, first, &expected);
        if (differing != NULL) {
            error_record(doubt, ERROR_INPUT,
                         "its result depends on %s: %s differs between %" PRId64 " and %" PRId64,
                         name_of(ladder), differing, (int64_t)1 << rungs[0], (int64_t)1 << rung);
        }
    }
    buffer_free(&expected);
    return !error_failed(error);
}

static bool take_fastest(Ladder *ladder, const int32_t *rungs, int32_t count, Error *error) {
    JitCall calls[MOST_RUNGS];
    for (int32_t index = 0; index < count; index++) {
        calls[index] = ladder->calls[rungs[index]];
    }
    int32_t winner = jit_race(&ladder->searcher->prober.timer, calls, count, NULL, error);
    if (winner >= 0) {
        ladder->searcher->choice = ladder->choices[rungs[winner]];
    }
    return winner >= 0;
}

static bool choose(Ladder *ladder, Error *doubt, Error *error) {
    int32_t sound[MOST_RUNGS];
    int32_t count = list_sound(ladder, sound);
    if (count < 2) {
        explain_lack(ladder, sound, count, doubt);
        return true;
    }
    bool is_alone = ladder->searcher->search->count == 1;
    bool skips_one = count > 2 && sound[0] == 0 && sound[1] > 1; // it ran only to be compared with
    int32_t timed = (int32_t)min64(count - skips_one, is_alone ? TIMED_OF_ONE_SIZE : MOST_RUNGS);
    const int32_t *rungs = &sound[count - timed];
    return compare_results(ladder, rungs, timed, doubt, error) &&
           (error_failed(doubt) || take_fastest(ladder, rungs, timed, error));
}

bool searcher_sweep(Searcher *searcher, int32_t axis, Error *doubt, Error *error) {
    Ladder *ladder = NEW(Ladder);
    ladder->searcher = searcher;
    ladder->axis = axis;
    bool ok = climb(ladder, error) && choose(ladder, doubt, error);
    searcher->was_sound[axis] = !error_failed(doubt);
    free(ladder);
    return ok;
}
