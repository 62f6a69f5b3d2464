#include "runtime/tuner.h"

#include <inttypes.h>

#include "base/hash.h"
#include "runtime/bench.h"
#include "runtime/seat.h"

// Below these, a launch's fixed cost hides any difference.
#define LEAST_ELEMENTS (INT64_C(1) << 20)
#define LEAST_MULTIPLICATIONS 2e9
// With fewer elements in all of its launches, a kernel cannot repay compiling its other tilings.
#define LEAST_TOTAL_ELEMENTS (INT64_C(1) << 25)

// Steps that are alike share one decision.
typedef struct {
    const char *key;
    Int32Array steps;
    Contest contest; // its first option is the default
    int32_t choice;  // -1 until it is known
} Decision;

typedef struct {
    Launcher *launcher;
    Tuning *tuning;
    const Frame *frame;
    Frame full; // the same with every count at its usual capacity
    const Device *device;
    bool may_measure;
    ARRAY(Decision) decisions;
    Map decision_numbers;
    Arena arena;
} Tuner;

// Adds the step to the decision of that key. Returns the decision if it is new, to be given
// options.
static Decision *join_decision(Tuner *tuner, int32_t step, const char *key) {
    int64_t number = map_get_string(&tuner->decision_numbers, key, tuner->decisions.count);
    bool is_new = number == tuner->decisions.count;
    if (is_new) {
        map_put_string(&tuner->decision_numbers, key, number);
        array_push(&tuner->decisions, (Decision){key, .contest.counts = tuner->frame->counts});
    }
    Decision *decision = &tuner->decisions.items[number];
    array_push(&decision->steps, step);
    return is_new ? decision : NULL;
}

static void add_options(Decision *decision, WayKind kind, int32_t variants) {
    Contest *contest = &decision->contest;
    for (int32_t variant = 0; variant < variants && contest->option_count < MOST_OPTIONS;
         variant++) {
        contest->options[contest->option_count++] = (Way){kind, variant};
    }
}

// --- What there is to decide ---

// `uses` is by kernel.
static void consider_kernel(Tuner *tuner, int32_t step, const int64_t *uses) {
    const Program *program = tuner->launcher->program;
    const Kernel *kernel = &program->kernels.items[program->launches[step].kernel];
    Space space = program->schedule.steps.items[step].space;
    int64_t elements = space.rows * space.columns;
    bool is_large = elements >= LEAST_ELEMENTS &&
                    elements * uses[program->launches[step].kernel] >= LEAST_TOTAL_ELEMENTS;
    if ((!is_large && tuner->tuning->mode != TUNE_SCATTER) || kernel->variant_count == 1) {
        return;
    }
    const char *key = arena_format(&tuner->arena, "kernel %016" PRIx64,
                                   hash_string(kernel->variants[0].source, (uint64_t)space.rows));
    Decision *decision = join_decision(tuner, step, key);
    if (decision != NULL) {
        add_options(decision, WAY_KERNEL, kernel->variant_count);
        decision->contest.counts = tuner->full.counts; // the choice serves every bucket
    }
}

// How many variants of our own matmul are worth the seconds that each takes to compile.
static int32_t own_variants(const OwnMatmul *own, const MatmulCall *matmul) {
    if (own == NULL || !own->supports(matmul, 1)) {
        return 0;
    }
    return matmul->m * matmul->n >= own->least_large ? 1 : own->variants;
}

static const char *operands_key(Arena *arena, const MatmulCall *matmul) {
    const MatmulScaling *scaling = &matmul->scaling;
    if (!dtype_is_code(matmul->dtype)) {
        return dtype_name(matmul->dtype);
    }
    return arena_format(arena, "%s/%d %s/%d by %d%s", dtype_name(matmul->dtype),
                        scaling->a.outer_block, dtype_name(scaling->b_dtype),
                        scaling->b.outer_block, scaling->a.inner_block,
                        scaling->sums_quickly ? " quick" : "");
}

// NULL unless the step is a matmul worth tuning.
static const char *matmul_key(Tuner *tuner, int32_t step, MatmulCall *matmul) {
    if (tuner->launcher->program->schedule.steps.items[step].is_collective) {
        return NULL;
    }
    CoarseCall call = program_coarse_call(tuner->launcher->program, step, tuner->frame);
    if (call.kind != COARSE_MATMUL || tuner->device->matmul_algorithms == 0) {
        return NULL;
    }
    *matmul = call.matmul;
    // Size is judged at capacity, so that all buckets have the same decisions.
    MatmulCall full = program_coarse_call(tuner->launcher->program, step, &tuner->full).matmul;
    double multiplications = (double)full.m * (double)full.n * (double)full.k;
    if (multiplications < LEAST_MULTIPLICATIONS && tuner->tuning->mode != TUNE_SCATTER) {
        return NULL;
    }
    // A choice is a place among the options, so the key says which there are.
    return arena_format(
        &tuner->arena, "matmul %" PRId64 "x%" PRId64 "x%" PRId64 " %c%c %s %s%s own %d", matmul->m,
        matmul->n, matmul->k, matmul->transpose_a ? 'T' : 'N', matmul->transpose_b ? 'T' : 'N',
        operands_key(&tuner->arena, matmul), matmul->accumulate ? "+" : "",
        dtype_name(matmul->result_dtype), own_variants(tuner->device->own_matmul, matmul));
}

static void consider_matmul(Tuner *tuner, int32_t step) {
    MatmulCall matmul;
    const char *key = matmul_key(tuner, step, &matmul);
    Decision *decision = key != NULL ? join_decision(tuner, step, key) : NULL;
    if (decision == NULL) {
        return;
    }
    add_options(decision, WAY_OWN_MATMUL, own_variants(tuner->device->own_matmul, &matmul));
    add_options(decision, WAY_LIBRARY, tuner->device->matmul_algorithms);
}

// The last option leaves the two steps apart, in the ways chosen for each.
static void consider_epilogue(Tuner *tuner, int32_t step) {
    const OwnMatmulSpec *spec = &tuner->launcher->program->launches[step + 1].as_epilogue;
    const OwnMatmul *own = tuner->device->own_matmul;
    MatmulCall matmul;
    const char *key = spec->epilogue != NULL ? matmul_key(tuner, step, &matmul) : NULL;
    if (key == NULL || !own->supports(&matmul, spec->parts)) {
        return;
    }
    key = arena_format(&tuner->arena, "%s then %016" PRIx64, key,
                       hash_string(spec->epilogue, spec->store_product));
    Decision *decision = join_decision(tuner, step, key);
    if (decision != NULL) {
        add_options(decision, WAY_EPILOGUE, own_variants(own, &matmul));
        add_options(decision, WAY_LIBRARY, 1);
        decision->contest.spans_two_steps = true;
    }
}

static int64_t *count_kernel_uses(const Program *program, Arena *arena) {
    int64_t *uses = ARENA_ARRAY(arena, int64_t, program->kernels.count);
    for (int32_t step = 0; step < program->schedule.steps.count; step++) {
        if (!program->schedule.steps.items[step].is_coarse) {
            uses[program->launches[step].kernel]++;
        }
    }
    return uses;
}

// Epilogues come last, as they compete with the winners of the others.
static void find_decisions(Tuner *tuner) {
    Launcher *launcher = tuner->launcher;
    const Schedule *schedule = &launcher->program->schedule;
    const int64_t *uses = count_kernel_uses(launcher->program, &tuner->arena);
    for (int32_t step = 0; step < schedule->steps.count; step++) {
        if (launcher->ways[step].kind == WAY_CUSTOM) {
            continue;
        }
        if (schedule->steps.items[step].is_coarse) {
            launcher->ways[step] = launcher_way(launcher, step, WAY_LIBRARY, 0);
            consider_matmul(tuner, step);
        } else if (launcher->program->memory.streams[step].count == 0) {
            consider_kernel(tuner, step, uses);
        }
    }
    for (int32_t step = 0; step + 1 < schedule->steps.count; step++) {
        consider_epilogue(tuner, step);
    }
}

// --- Deciding ---

// Looks the choice up, and requests its code, or that of all options if they must be measured.
static bool look_up(Tuner *tuner, Decision *decision) {
    Contest *contest = &decision->contest;
    bool has_default = tuner->tuning->mode == TUNE_NEVER;
    decision->choice =
        has_default ? 0 : tuning_find(tuner->tuning, decision->key, contest->option_count);
    if (decision->choice < 0 && !tuner->may_measure) {
        decision->choice = 0;
    }
    for (int32_t option = 0; option < contest->option_count; option++) {
        Way *way = &contest->options[option];
        if (decision->choice < 0 || decision->choice == option) {
            *way = launcher_way(tuner->launcher, decision->steps.items[0], way->kind, way->variant);
        }
    }
    return decision->choice >= 0;
}

static void decide(Tuner *tuner, Decision *decision, const Bench *bench, Error *error) {
    Way *ways = tuner->launcher->ways;
    Contest *contest = &decision->contest;
    if (contest->spans_two_steps) {
        contest->options[contest->option_count - 1] = ways[decision->steps.items[0]];
    }
    if (decision->choice < 0) {
        decision->choice = bench_run(bench, contest, &decision->steps, error);
        if (!error_failed(error)) {
            tuning_record(tuner->tuning, decision->key, decision->choice);
        }
    }
    for (int64_t index = 0; index < decision->steps.count; index++) {
        ways[decision->steps.items[index]] = contest->options[decision->choice];
    }
}

static void free_tuner(Tuner *tuner) {
    for (int64_t index = 0; index < tuner->decisions.count; index++) {
        array_free(&tuner->decisions.items[index].steps);
    }
    array_free(&tuner->decisions);
    map_free(&tuner->decision_numbers);
    arena_free(&tuner->arena);
}

static const int64_t *usual_capacities(const Program *program, Arena *arena) {
    int64_t *counts = ARENA_ARRAY(arena, int64_t, program->graph->token_axes.count);
    for (int32_t axis = 1; axis < program->graph->token_axes.count; axis++) {
        counts[axis] = seat_usual_capacity(program, axis);
    }
    return counts;
}

bool tuner_choose(Launcher *launcher, Tuning *tuning, const Frame *frame, Workspace workspace,
                  bool may_measure, Error *error) {
    Tuner tuner = {launcher, tuning, frame, *frame, launcher->cache->device, may_measure};
    tuner.full.counts = usual_capacities(launcher->program, &tuner.arena);
    find_decisions(&tuner);
    bool all_known = true;
    for (int64_t index = 0; index < tuner.decisions.count; index++) {
        all_known &= look_up(&tuner, &tuner.decisions.items[index]);
    }
    Bench bench = {0};
    if (all_known) {
        code_cache_build(launcher->cache, error);
    } else {
        bench_open(&bench, launcher, frame, workspace, error);
    }
    for (int64_t index = 0; index < tuner.decisions.count && !error_failed(error); index++) {
        decide(&tuner, &tuner.decisions.items[index], &bench, error);
    }
    bench_close(&bench);
    tuning_save(tuning);
    free_tuner(&tuner);
    return !error_failed(error);
}
