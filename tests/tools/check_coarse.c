// Runs the checks of the coarse calls on one device, and prints a line for each.
//
//     check_coarse cpu|cuda [--deterministic] [PATTERN...]
//     check_coarse cpu|cuda [--deterministic] --times [TOKENS [PATTERN...]]
//
// A pattern, such as 'attention*/bf16/*', chooses cases by name. With --deterministic, each case
// runs twice and must give the same bits. --times checks nothing, and times the products of a
// training step in each precision, and on a GPU the calls for experts, for lists of keys and for
// DeepSeek-V3's attention. There the patterns choose from `products`, `experts`, `listed` and
// `attention`.
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "support/coarse_checks.h"
#include "support/coarse_times.h"

static void print_message(void *context, const char *text) {
    (void)context;
    printf("note: %s\n", text);
}

static bool is_chosen(const char *name, char **patterns, int count) {
    for (int i = 0; i < count; i++) {
        if (fnmatch(patterns[i], name, 0) == 0) {
            return true;
        }
    }
    return count == 0;
}

static bool run_case(Device *device, int64_t index, const char *name, bool deterministic) {
    Error error = {0};
    CoarseOutcome first;
    CoarseOutcome second;
    double start = clock_seconds();
    if (coarse_check_run(device, index, &first, &error) && deterministic &&
        coarse_check_run(device, index, &second, &error) && first.digest != second.digest) {
        error_record(&error, ERROR_RUNTIME, "a second run gave other bits");
    }
    printf("%-4s %-46s %5.2f of tolerance %6.2f s  %s\n", error_failed(&error) ? "FAIL" : "ok",
           name, first.worst, clock_seconds() - start, error.message);
    fflush(stdout);
    return !error_failed(&error);
}

static bool run_cases(Device *device, bool deterministic, char **patterns, int count) {
    Arena arena = {0};
    int passed = 0;
    int failed = 0;
    for (int64_t i = 0; i < coarse_check_count(); i++) {
        const char *name = coarse_check_name(i, &arena);
        if (is_chosen(name, patterns, count)) {
            bool ok = run_case(device, i, name, deterministic);
            passed += ok;
            failed += !ok;
        }
    }
    printf("%s: %d passed, %d failed\n", device->name, passed, failed);
    arena_free(&arena);
    return failed == 0 && passed > 0;
}

static bool print_times(Device *device, char **arguments, int count) {
    Error error = {0};
    int64_t tokens = count > 0 ? strtol(arguments[0], NULL, 10) : 4096;
    int patterns = count > 0 ? count - 1 : 0;
    if (tokens <= 0 || tokens % 128 != 0) {
        error_record(&error, ERROR_INPUT, "TOKENS must be a multiple of 128");
    }
    if (!error_failed(&error) && is_chosen("products", arguments + 1, patterns)) {
        coarse_times_print(device, tokens, &error);
    }
    if (!error_failed(&error) && device->kind == DEVICE_CUDA &&
        is_chosen("experts", arguments + 1, patterns)) {
        coarse_times_print_experts(device, &error);
    }
    if (!error_failed(&error) && device->kind == DEVICE_CUDA &&
        is_chosen("listed", arguments + 1, patterns)) {
        coarse_times_print_listed(device, tokens, &error);
    }
    if (!error_failed(&error) && device->kind == DEVICE_CUDA &&
        is_chosen("attention", arguments + 1, patterns)) {
        coarse_times_print_attention(device, tokens, &error);
    }
    if (error_failed(&error)) {
        fprintf(stderr, "%s\n", error.message);
    }
    return !error_failed(&error);
}

int main(int count, char **arguments) {
    if (count < 2 || (strcmp(arguments[1], "cpu") != 0 && strcmp(arguments[1], "cuda") != 0)) {
        fprintf(stderr,
                "usage: check_coarse cpu|cuda [--deterministic] [PATTERN...]\n"
                "       check_coarse cpu|cuda [--deterministic] --times [TOKENS [PATTERN...]]\n");
        return ERROR_INPUT;
    }
    DeviceOptions options = {
        .kind = strcmp(arguments[1], "cpu") == 0 ? DEVICE_CPU : DEVICE_CUDA,
        .deterministic = count > 2 && strcmp(arguments[2], "--deterministic") == 0,
        .threads = thread_pool_create(0),
        .reporter = &(Reporter){.message = print_message},
    };
    Error error = {0};
    Device *device = device_open(&options, &error);
    if (device == NULL) {
        fprintf(stderr, "%s\n", error.message);
        thread_pool_destroy(options.threads);
        return (int)error.kind;
    }
    int next = options.deterministic ? 3 : 2;
    bool succeeded = count > next && strcmp(arguments[next], "--times") == 0
                         ? print_times(device, arguments + next + 1, count - next - 1)
                         : run_cases(device, options.deterministic, arguments + next, count - next);
    device_close(device);
    thread_pool_destroy(options.threads);
    return !succeeded;
}
