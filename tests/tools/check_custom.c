// Holds a device to the interpreter on seeded random custom kernels.
//
//     check_custom cpu|cuda|simulated FIRST_SEED END_SEED
#include <stdio.h>

#include "support/custom_trial.h"
#include "support/simulated_gpu.h"

// One whose blocks are too large for the device does not count.
static void check_seeds(Device *device, uint64_t first, uint64_t end, int *checked, int *failures) {
    for (uint64_t seed = first; seed < end; seed++) {
        Error error = {0};
        custom_trial(device, seed, &error);
        bool is_skipped = error.kind == ERROR_MEMORY;
        *checked += !is_skipped;
        *failures += error_failed(&error) && !is_skipped;
        const char *verdict = is_skipped ? "skip" : error_failed(&error) ? "FAIL" : "ok  ";
        printf("%s seed %d %s\n", verdict, (int)seed, error.message);
        fflush(stdout);
    }
}

int main(int count, char **arguments) {
    if (count != 4) {
        fprintf(stderr, "usage: check_custom cpu|cuda|simulated FIRST_SEED END_SEED\n");
        return ERROR_INPUT;
    }
    DeviceOptions options = {
        .kind = strcmp(arguments[1], "cuda") == 0 ? DEVICE_CUDA : DEVICE_CPU,
        .threads = thread_pool_create(1),
    };
    Error error = {0};
    Device *device = device_open(&options, &error);
    int checked = 0;
    int failures = 0;
    if (device == NULL) {
        fprintf(stderr, "%s\n", error.message);
    } else {
        device->custom = strcmp(arguments[1], "simulated") == 0 ? &SIMULATED_GPU : device->custom;
        check_seeds(device, strtoull(arguments[2], NULL, 10), strtoull(arguments[3], NULL, 10),
                    &checked, &failures);
        printf("%d of %d kernels differ\n", failures, checked);
        device_close(device);
    }
    thread_pool_destroy(options.threads);
    return failures > 0 || checked == 0 ? ERROR_RUNTIME : 0;
}
