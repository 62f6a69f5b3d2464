#include "jit/search.h"

#include "base/hash.h"
#include "base/integer.h"
#include "base/memory.h"
#include "device/tuning.h"
#include "jit/sweep.h"
#include "jit/tune.h"
#include "tile/custom.h"
#include "tile/footprint.h"

enum {
    FIRST_SIZE = 32,
    MOST_ROUNDS = 2,
    // A choice is kept as one number, with these digits.
    SIZE_BITS = 5,
    OPTION_BITS = 3,
    CHOICE_BITS = JIT_MOST_SIZES * SIZE_BITS + 2 * OPTION_BITS,
};

// --- What is known before any run ---

static uint64_t hash_integers(const TritonValue *values, int32_t count, uint64_t hash) {
    for (int32_t index = 0; index < count; index++) {
        const TritonValue *value = &values[index];
        if (value->kind == TRITON_TUPLE) {
            hash = hash_integers(value->items, value->count, hash);
        } else if (value->kind == TRITON_SCALAR && value->type != TRITON_FP64) {
            hash = hash_bytes(&value->integer, sizeof value->integer, hash);
        }
    }
    return hash;
}

static uint64_t hash_call(const JitCall *call, const JitVariant *variant, uint64_t hash) {
    for (int32_t index = 0; index < call->tensor_count; index++) {
        const JitTensor *tensor = &call->tensors[index];
        int64_t span[] = {tensor->address - tensor->first, tensor->end - tensor->address};
        hash = hash_bytes(span, sizeof span, hash);
    }
    hash = hash_integers(call->arguments, triton_parameter_count(variant->function), hash);
    hash = hash_bytes(&call->options, sizeof call->options, hash);
    return jit_variant_hash(variant, hash_bytes(&call->grid, sizeof call->grid, hash));
}

static int64_t total_elements(const JitVariant *variant) {
    const TileKernel *tile = &variant->lowered.tile;
    int64_t total = 0;
    for (TileValue value = 1; value < tile->instructions.count; value++) {
        int64_t size = tile_shape_size(tile_at(tile, value)->shape);
        total += size > 1 ? size : 0;
    }
    return total;
}

// Gives NULL, and no error, for sizes that the function refuses.
static const JitVariant *lower_choice(JitKernel *kernel, Searcher *searcher,
                                      const JitChoice *choice, JitCall *call, Error *refusal,
                                      Error *error) {
    const JitSearch *search = searcher->search;
    if (!search->propose(search->context, choice->sizes, &searcher->arena, call, error)) {
        return NULL;
    }
    call->checks_bounds = false;
    return jit_kernel_lower(kernel, call, refusal);
}

// A flag that a launch forgot must not be taken for a size.
static bool check_sizes(JitKernel *kernel, Searcher *searcher, const JitVariant *first,
                        Error *error) {
    const JitSearch *search = searcher->search;
    for (int32_t axis = 0; axis < search->count; axis++) {
        JitChoice doubled = searcher->choice;
        doubled.sizes[axis] *= 2;
        JitCall call;
        const JitVariant *other =
            lower_choice(kernel, searcher, &doubled, &call, &(Error){0}, error);
        if (other != NULL && total_elements(other) == total_elements(first)) {
            error_record(error, ERROR_INPUT, "%s: %s has no argument, and is not a block's size",
                         triton_function_name(first->function), search->names[axis]);
        }
    }
    if (search->count > 0 && tile_masks_depend_on_memory(&first->lowered.tile)) {
        error_record(error, ERROR_INPUT,
                     "%s needs an argument for %s: a mask depends on loaded values, so a size that "
                     "suits this launch may not suit the next",
                     triton_function_name(first->function), search->names[0]);
    }
    return !error_failed(error);
}

// The first sizes at which the function can be lowered, all alike.
static const JitVariant *find_start(JitKernel *kernel, Searcher *searcher, JitCall *call,
                                    Error *error) {
    static const int64_t STARTS[] = {FIRST_SIZE, 256, 4096, 4};
    Error refusal = {0};
    for (int64_t start = 0; start < COUNT_OF(STARTS) && !error_failed(error); start++) {
        for (int32_t axis = 0; axis < searcher->search->count; axis++) {
            searcher->choice.sizes[axis] = STARTS[start];
        }
        Error own = {0};
        const JitVariant *variant =
            lower_choice(kernel, searcher, &searcher->choice, call, &own, error);
        if (variant != NULL) {
            return variant;
        }
        refusal = start == 0 ? own : refusal;
    }
    error_record(error, refusal.kind, "%s", refusal.message);
    return NULL;
}

// --- The search ---

static bool sweep_options(Searcher *searcher, Error *error) {
    static const int32_t WARPS[] = {1, 2, 4, 8, 16};
    static const int32_t STAGES[] = {2, 3, 4};
    JitCall call;
    if (!searcher_propose(searcher, &searcher->choice, &call, error)) {
        return false;
    }
    bool varies_warps = searcher->given.warps == 0;
    bool varies_stages = searcher->given.stages == 0 && searcher->has_dot;
    JitCall calls[COUNT_OF(WARPS) * COUNT_OF(STAGES)];
    int32_t count = 0;
    for (int64_t warps = 0; warps < (varies_warps ? COUNT_OF(WARPS) : 1); warps++) {
        for (int64_t stages = 0; stages < (varies_stages ? COUNT_OF(STAGES) : 1); stages++) {
            calls[count] = call;
            calls[count++].options =
                (CustomOptions){varies_warps ? WARPS[warps] : call.options.warps,
                                varies_stages ? STAGES[stages] : call.options.stages};
        }
    }
    if (count > 1) {
        report_message(searcher->search->reporter, "timing %d choices of warps and stages", count);
    }
    int32_t winner = count > 1 ? jit_race(&searcher->prober.timer, calls, count, NULL, error) : 0;
    if (winner >= 0) {
        searcher->choice.options = calls[winner].options;
    }
    return winner >= 0;
}

// Sizes take turns, until each has been found sound beside the others' last values. After
// MOST_ROUNDS, it is enough that each was sound at its last turn.
static bool sweep_sizes(Searcher *searcher, Error *error) {
    int32_t count = searcher->search->count;
    Error doubt = {0};
    int32_t settled = 0;
    for (int32_t turn = 0; turn < MOST_ROUNDS * count && settled < count; turn++) {
        int32_t axis = turn % count;
        int64_t before = searcher->choice.sizes[axis];
        report_message(searcher->search->reporter, "searching for %s%s",
                       searcher->search->names[axis], turn < count ? "" : " again");
        Error own = {0};
        if (!searcher_sweep(searcher, axis, &own, error)) {
            return false;
        }
        settled = error_failed(&own) ? 0 : searcher->choice.sizes[axis] != before ? 1 : settled + 1;
        if (error_failed(&own) && (turn >= count || count == 1)) {
            doubt = own;
            break;
        }
    }
    return !error_failed(&doubt) ||
           error_set(error, ERROR_INPUT, "%s needs its block sizes given, as %s",
                     triton_function_name(jit_kernel_function(searcher->prober.timer.kernel)),
                     doubt.message);
}

static int64_t longest_tensor(const Prober *prober) {
    int64_t longest = 1;
    for (int32_t index = 0; index < prober->tensor_count; index++) {
        const JitTensor *tensor = &prober->tensors[index];
        int64_t size = dtype_size(triton_type_dtype(prober->pointers[index].type));
        longest = max64(longest, (tensor->end - tensor->first) / size);
    }
    return longest;
}

static bool run_search(JitKernel *kernel, Searcher *searcher, const JitCall *call,
                       const JitVariant *first, Error *error) {
    if (prober_open(&searcher->prober, kernel, call, error)) {
        searcher->longest = longest_tensor(&searcher->prober);
        searcher->has_dot = tile_contains(&first->lowered.tile, TILE_DOT);
        if (sweep_sizes(searcher, error) && first->device->kind == DEVICE_CUDA) {
            sweep_options(searcher, error);
        }
    }
    return prober_close(&searcher->prober, error);
}

// --- The cache ---

static int32_t encode_choice(const JitChoice *choice, int32_t count) {
    int32_t number = 0;
    for (int32_t axis = count - 1; axis >= 0; axis--) {
        number = number << SIZE_BITS | __builtin_ctzll((uint64_t)choice->sizes[axis]);
    }
    number = number << OPTION_BITS | __builtin_ctz((unsigned)choice->options.warps);
    return number << OPTION_BITS | choice->options.stages % (1 << OPTION_BITS);
}

static void decode_choice(int32_t number, Searcher *searcher) {
    JitChoice *choice = &searcher->choice;
    int32_t stages = number % (1 << OPTION_BITS);
    choice->options.stages = searcher->given.stages != 0 ? searcher->given.stages : stages;
    number >>= OPTION_BITS;
    choice->options.warps = 1 << number % (1 << OPTION_BITS);
    number >>= OPTION_BITS;
    for (int32_t axis = 0; axis < searcher->search->count; axis++) {
        choice->sizes[axis] = (int64_t)1 << number % (1 << SIZE_BITS);
        number >>= SIZE_BITS;
    }
}

static bool make_key(Searcher *searcher, const JitCall *call, const JitVariant *first,
                     HashText *key, Error *error) {
    const JitSearch *search = searcher->search;
    uint64_t hash = hash_string("triton.search", 0);
    for (int32_t axis = 0; axis < search->count; axis++) {
        hash = hash_string(search->names[axis], hash);
    }
    // A fixed grid, and one that follows the sizes, may agree at the first sizes.
    int64_t ones[JIT_MOST_SIZES] = {1, 1, 1, 1};
    JitCall least;
    if (!search->propose(search->context, ones, &searcher->arena, &least, error)) {
        return false;
    }
    hash = hash_bytes(&least.grid, sizeof least.grid, hash);
    *key = hash_text(hash_call(call, first, hash));
    return true;
}

static bool recall_or_search(JitKernel *kernel, Searcher *searcher, const JitCall *call,
                             const JitVariant *first, Error *error) {
    const JitSearch *search = searcher->search;
    HashText key;
    if (!make_key(searcher, call, first, &key, error)) {
        return false;
    }
    Tuning cache = tuning_create(first->device, search->skips_cache ? TUNE_NEVER : TUNE_MEASURE, 0);
    int32_t number = tuning_find(&cache, key.text, 1 << CHOICE_BITS);
    if (number >= 0) {
        decode_choice(number, searcher);
    } else if (run_search(kernel, searcher, call, first, error)) {
        tuning_record(&cache, key.text, encode_choice(&searcher->choice, search->count));
        tuning_save(&cache);
    }
    tuning_free(&cache);
    return !error_failed(error);
}

bool jit_search(JitKernel *kernel, const JitSearch *search, JitChoice *choice, Error *error) {
    if (search->count > JIT_MOST_SIZES) {
        return error_set(error, ERROR_INPUT,
                         "%s has no argument for %s and %d more, and up to %d sizes can be found",
                         triton_function_name(jit_kernel_function(kernel)), search->names[0],
                         search->count - 1, JIT_MOST_SIZES);
    }
    Searcher searcher = {search};
    JitCall call;
    const JitVariant *first = find_start(kernel, &searcher, &call, error);
    bool ok = first != NULL && check_sizes(kernel, &searcher, first, error);
    if (ok) {
        searcher.given = call.options;
        searcher.choice.options = first->options;
        bool has_choice = search->count > 0 || first->device->kind == DEVICE_CUDA;
        ok = !has_choice || recall_or_search(kernel, &searcher, &call, first, error);
    }
    *choice = searcher.choice;
    arena_free(&searcher.arena);
    return ok;
}
