#include "jit/timer.h"

#include <math.h>

#include "base/clock.h"

enum {
    FLUSH_BYTES = 256 << 20,
    FEWEST_LAUNCHES = 5,
    MOST_LAUNCHES = 200,
};

#define SLOW_SECONDS 0.5

bool jit_timer_open(JitTimer *timer, Error *error) {
    Device *device = jit_kernel_device(timer->kernel);
    if (!jit_join_stream(device, timer->stream, error)) {
        timer->stream = (JitStream){0};
        return false;
    }
    if (device->kind == DEVICE_CUDA) {
        timer->flush = device->ops->allocate(device, FLUSH_BYTES, error);
        return timer->flush != NULL || error_prefix(error, "timing a kernel");
    }
    return true;
}

static int64_t bytes_of(const JitTensor *tensor) {
    return tensor->end - tensor->first;
}

static bool is_saved(const JitTimer *timer, const JitTensor *tensor) {
    for (int64_t index = 0; index < timer->saved.count; index++) {
        const JitTensor *saved = &timer->saved.items[index].tensor;
        if (saved->first == tensor->first && saved->end == tensor->end) {
            return true;
        }
    }
    return bytes_of(tensor) == 0;
}

bool jit_timer_save(JitTimer *timer, const JitCall *call, const JitVariant *variant, Error *error) {
    Device *device = jit_kernel_device(timer->kernel);
    for (int32_t index = 0; index < call->tensor_count; index++) {
        const JitTensor *tensor = &call->tensors[index];
        if (!jit_variant_writes(variant, index) || tensor->is_read_only ||
            is_saved(timer, tensor)) {
            continue;
        }
        void *copy = device->ops->allocate(device, bytes_of(tensor), error);
        if (copy == NULL) {
            return error_prefix(error, "timing %s needs a copy of what it writes",
                                triton_function_name(variant->function));
        }
        jit_timer_restore(timer); // it may overlap one that has been written since
        device->ops->copy(device, copy, tensor->first, bytes_of(tensor));
        array_push(&timer->saved, (SavedTensor){*tensor, copy});
    }
    return true;
}

void jit_timer_restore(const JitTimer *timer) {
    Device *device = jit_kernel_device(timer->kernel);
    for (int64_t index = 0; index < timer->saved.count; index++) {
        const SavedTensor *saved = &timer->saved.items[index];
        device->ops->copy(device, saved->tensor.first, saved->copy, bytes_of(&saved->tensor));
    }
}

bool jit_timer_close(JitTimer *timer, Error *error) {
    Device *device = jit_kernel_device(timer->kernel);
    jit_timer_restore(timer);
    device->ops->wait(device, error);
    for (int64_t index = 0; index < timer->saved.count; index++) {
        const SavedTensor *saved = &timer->saved.items[index];
        device->ops->release(device, saved->copy, bytes_of(&saved->tensor));
    }
    if (timer->flush != NULL) {
        device->ops->release(device, timer->flush, FLUSH_BYTES);
    }
    array_free(&timer->saved);
    return !error_failed(error);
}

// The stream is joined even if the hook fails, as restoring must follow its work.
static bool call_hook(const JitTimer *timer, int32_t candidate, bool is_before, Error *error) {
    if (timer->hook == NULL) {
        return true;
    }
    Device *device = jit_kernel_device(timer->kernel);
    if (!jit_leave_stream(device, timer->stream, error)) {
        return false;
    }
    bool ok = timer->hook(timer->context, candidate, is_before, error);
    return jit_join_stream(device, timer->stream, error) && ok;
}

// Its time lies between the marks 2 × turn and the next.
static bool launch_once(const JitTimer *timer, const JitCall *call, int32_t candidate, int64_t turn,
                        Error *error) {
    Device *device = jit_kernel_device(timer->kernel);
    jit_timer_restore(timer);
    if (!call_hook(timer, candidate, true, error)) {
        return false;
    }
    if (timer->flush != NULL) {
        device->ops->fill_zero(device, timer->flush, FLUSH_BYTES);
    }
    device->ops->mark(device, 2 * turn);
    bool ok = jit_kernel_launch(timer->kernel, call, error);
    device->ops->mark(device, 2 * turn + 1);
    return ok && call_hook(timer, candidate, false, error);
}

static int compare_times(const void *a, const void *b) {
    double first = *(const double *)a;
    double second = *(const double *)b;
    return (first > second) - (first < second);
}

static double median_time(Device *device, int64_t launches) {
    double times[MOST_LAUNCHES];
    for (int64_t turn = 0; turn < launches; turn++) {
        times[turn] = device->ops->seconds_between(device, 2 * turn, 2 * turn + 1);
    }
    qsort(times, (size_t)launches, sizeof *times, compare_times);
    return times[(launches - 1) / 2];
}

// On a busy machine any one launch may be held up, so only slow ones go alone.
static int64_t count_launches(double seconds_each, double budget) {
    double fewest = fmin(1 + SLOW_SECONDS / seconds_each, FEWEST_LAUNCHES);
    return (int64_t)fmin(fmax(budget / seconds_each, fewest), MOST_LAUNCHES);
}

bool jit_timer_measure(JitTimer *timer, const JitCall *call, int32_t candidate, double budget,
                       double *seconds, Error *error) {
    Device *device = jit_kernel_device(timer->kernel);
    JitCall first = *call;
    first.stream = (JitStream){0};
    JitCall timed = first;
    timed.checks_bounds = false;
    const JitVariant *variant = jit_kernel_compile(timer->kernel, &timed, error);
    if (variant == NULL || !jit_timer_save(timer, call, variant, error) ||
        !launch_once(timer, &first, candidate, 0, error) || !device->ops->wait(device, error)) {
        return false;
    }
    // The second launch, which is warm, says how many more fit.
    double start = clock_seconds();
    bool ok = launch_once(timer, &timed, candidate, 0, error) && device->ops->wait(device, error);
    int64_t launches = count_launches(clock_seconds() - start, budget);
    for (int64_t turn = 1; ok && turn < launches; turn++) {
        ok = launch_once(timer, &timed, candidate, turn, error);
    }
    if (!ok || !device->ops->wait(device, error)) {
        return false;
    }
    *seconds = median_time(device, launches);
    return true;
}
