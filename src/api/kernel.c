// A caller's Triton function on a device: compiles it, launches it and tunes it.
#include "api/arguments.h"
#include "api/function.h"
#include "api/program.h"
#include "base/memory.h"
#include "jit/paper.h"
#include "jit/search.h"
#include "jit/tune.h"

struct IngotKernel {
    IngotDevice *device; // NULL on paper
    JitKernel *jit;
    Relay relay;
    pthread_mutex_t *lock; // the device's, or the next
    pthread_mutex_t paper_lock;
};

IngotStatus ingot_kernel_create(IngotDevice *device, const IngotFunction *function,
                                IngotListener *listener, void *context, IngotKernel **kernel) {
    if (kernel != NULL) {
        *kernel = NULL;
    }
    if (function == NULL || kernel == NULL) {
        return status_fail(INGOT_BAD_INPUT, "%s: function or kernel is NULL", __func__);
    }
    Error error = {0};
    Device *target = device != NULL ? device->device : jit_paper_gpu_open(NULL, NULL, &error);
    if (target == NULL) {
        return status_of(&error);
    }
    IngotKernel *made = NEW(IngotKernel);
    *made = (IngotKernel){device,
                          jit_kernel_create(target, function->parsed, function->specializations),
                          .lock = device != NULL ? &device->lock : &made->paper_lock,
                          .paper_lock = PTHREAD_MUTEX_INITIALIZER};
    relay_open(&made->relay, listener, context);
    jit_kernel_set_reporter(made->jit, &made->relay.reporter);
    if (device != NULL) {
        device->holders++;
    }
    *kernel = made;
    return INGOT_OK;
}

void ingot_kernel_free(IngotKernel *kernel) {
    if (kernel == NULL) {
        return;
    }
    Device *paper = kernel->device == NULL ? jit_kernel_device(kernel->jit) : NULL;
    pthread_mutex_lock(kernel->lock);
    jit_kernel_free(kernel->jit);
    pthread_mutex_unlock(kernel->lock);
    device_close(paper);
    ingot_device_free(kernel->device);
    free(kernel);
}

// --- Launches ---

static IngotStatus refuse_to_run(const char *function, const IngotKernel *kernel) {
    bool is_on_paper = kernel != NULL && kernel->device == NULL;
    return status_fail(INGOT_BAD_INPUT, "%s: %s", function,
                       is_on_paper ? "a kernel with no device can only be compiled"
                                   : "an argument is NULL");
}

static bool can_run(const IngotKernel *kernel) {
    return kernel != NULL && kernel->device != NULL;
}

static CallReader reader_for(const IngotKernel *kernel, Arena *texts) {
    return (CallReader){jit_kernel_function(kernel->jit), &kernel->device->where, texts};
}

IngotStatus ingot_kernel_launch(IngotKernel *kernel, const IngotLaunch *launch) {
    if (!can_run(kernel) || launch == NULL) {
        return refuse_to_run(__func__, kernel);
    }
    Error error = {0};
    CallStore store;
    JitCall call;
    if (arguments_read_call(reader_for(kernel, NULL), launch, &store, &call, &error)) {
        pthread_mutex_lock(kernel->lock);
        jit_kernel_launch(kernel->jit, &call, &error);
        pthread_mutex_unlock(kernel->lock);
    }
    return status_of(&error);
}

IngotStatus ingot_kernel_compile(IngotKernel *kernel, const IngotLaunch *launch,
                                 IngotKernelInfo *info) {
    if (kernel == NULL || launch == NULL || info == NULL) {
        return refuse_to_run(__func__, NULL);
    }
    Error error = {0};
    CallStore store;
    JitCall call;
    CallReader reader = {jit_kernel_function(kernel->jit)};
    if (!arguments_read_call(reader, launch, &store, &call, &error)) {
        return status_of(&error);
    }
    pthread_mutex_lock(kernel->lock);
    const JitVariant *variant = jit_kernel_compile(kernel->jit, &call, &error);
    pthread_mutex_unlock(kernel->lock);
    if (variant != NULL) {
        *info = (IngotKernelInfo){buffer_string(&variant->source), variant->needs.threads,
                                  variant->needs.scratch_bytes};
    }
    return status_of(&error);
}

// --- Tuning ---

// What stands between the tuner and a caller's hook or proposer.
typedef struct {
    const IngotKernel *kernel;
    IngotHook *hook;
    IngotProposer *proposer;
    void *context;
    bool has_stopped;
} Caller;

static bool stop(Caller *caller, Error *error) {
    caller->has_stopped = true;
    return error_set(error, ERROR_RUNTIME, "the caller stopped the tuning");
}

static IngotStatus status_after(const Caller *caller, const Error *error) {
    return caller->has_stopped ? status_fail(INGOT_STOPPED, "%s", error->message)
                               : status_of(error);
}

// All that the call points to is in the arena.
static bool copy_call(const IngotKernel *kernel, const IngotLaunch *launch, Arena *arena,
                      JitCall *call, Error *error) {
    return arguments_read_call(reader_for(kernel, arena), launch, ARENA_NEW(arena, CallStore), call,
                               error);
}

static bool call_hook(void *context, int32_t candidate, bool is_before, Error *error) {
    Caller *caller = context;
    return caller->hook(caller->context, candidate, is_before) || stop(caller, error);
}

IngotStatus ingot_kernel_tune(IngotKernel *kernel, const IngotContest *contest, int32_t *fastest) {
    if (!can_run(kernel) || contest == NULL || contest->candidates == NULL || fastest == NULL) {
        return refuse_to_run(__func__, kernel);
    }
    if (contest->count < 1) {
        return status_fail(INGOT_BAD_INPUT, "%s: there are no candidates", __func__);
    }
    Error error = {0};
    Arena arena = {0};
    JitCall *calls = ARENA_ARRAY(&arena, JitCall, contest->count);
    for (int32_t index = 0; index < contest->count && !error_failed(&error); index++) {
        copy_call(kernel, &contest->candidates[index], &arena, &calls[index], &error);
    }
    Caller caller = {kernel, contest->hook, .context = contest->context};
    if (!error_failed(&error)) {
        JitContest wanted = {calls,        contest->count,
                             contest->key, contest->hook ? call_hook : NULL,
                             &caller,      contest->seconds};
        pthread_mutex_lock(kernel->lock);
        *fastest = jit_tune(kernel->jit, &wanted, &error);
        pthread_mutex_unlock(kernel->lock);
    }
    arena_free(&arena);
    return status_after(&caller, &error);
}

static bool propose(void *context, const int64_t *sizes, Arena *arena, JitCall *call,
                    Error *error) {
    Caller *caller = context;
    IngotLaunch launch = {0};
    return caller->proposer(caller->context, sizes, &launch)
               ? copy_call(caller->kernel, &launch, arena, call, error)
               : stop(caller, error);
}

IngotStatus ingot_kernel_search(IngotKernel *kernel, const char *const *names,
                                IngotProposer *proposer, void *context, IngotChoice *choice) {
    if (!can_run(kernel) || names == NULL || proposer == NULL || choice == NULL) {
        return refuse_to_run(__func__, kernel);
    }
    Caller caller = {kernel, .proposer = proposer, .context = context};
    JitSearch search = {names, 0, propose, &caller};
    while (names[search.count] != NULL) {
        search.count++;
    }
    Error error = {0};
    JitChoice found = {0};
    pthread_mutex_lock(kernel->lock);
    jit_search(kernel->jit, &search, &found, &error);
    pthread_mutex_unlock(kernel->lock);
    *choice = (IngotChoice){.warps = found.options.warps, .stages = found.options.stages};
    _Static_assert(sizeof choice->sizes == sizeof found.sizes, "the header says how many");
    memcpy(choice->sizes, found.sizes, sizeof found.sizes);
    return status_after(&caller, &error);
}
