#include <criterion/criterion.h>

#include "base/memory.h"
#include "base/random.h"
#include "device/cpu/custom/host_calls.h"
#include "device/cpu/engine.h"
#include "tile/custom.h"

enum {
    BATCH = 2,
    MOST_ELEMENTS = BATCH * 128 * 128,
};

typedef enum {
    ORDER_ROWS,
    ORDER_COLUMNS,
    ORDER_BATCHES, // the batch runs fastest
    ORDER_COUNT,
} Order;

static DotFactor factor_in(Order order, const char *data, int64_t rows, int64_t columns) {
    const DotFactor FACTORS[] = {
        [ORDER_ROWS] = {data, {rows * columns, columns, 1}},
        [ORDER_COLUMNS] = {data, {rows * columns, 1, rows}},
        [ORDER_BATCHES] = {data, {1, BATCH * columns, BATCH}},
    };
    return FACTORS[order];
}

static double element(DType dtype, DotFactor factor, int64_t batch, int64_t row, int64_t column) {
    const long long *strides = factor.strides;
    return dtype_load(dtype, factor.data,
                      batch * strides[0] + row * strides[1] + column * strides[2]);
}

// The numbers are small integers, so every sum is exact. The sums start from 0.
static void check_twice_the_product(const CpuEngine *engine, DotCall call) {
    call.sums = NEW_ARRAY(char, BATCH *call.m *call.n *dtype_size(call.dtype));
    call.room = aligned_alloc(CACHE_LINE, (size_t)cpu_dot_room(call.m, call.k));
    cpu_dot(engine, &call);
    cpu_dot(engine, &call);
    int64_t wrong = 0;
    for (int64_t at = 0; at < BATCH * call.m * call.n; at++) {
        int64_t batch = at / (call.m * call.n);
        double sum = 0;
        for (int64_t term = 0; term < call.k; term++) {
            sum += element(call.dtype, call.a, batch, at / call.n % call.m, term) *
                   element(call.dtype, call.b, batch, term, at % call.n);
        }
        wrong += dtype_load(call.dtype, call.sums, at) != 2 * sum;
    }
    cr_expect_eq(wrong, 0, "%s: %lld x %lld x %lld in precision %d", isa_name(engine->isa), call.m,
                 call.k, call.n, call.precision);
    free(call.sums);
    free(call.room);
}

// A task, in which the matrix units are ready.
static void check_cases(void *engine, int64_t task, int thread) {
    static const DotCall CASES[] = {
        {.m = 64, .k = 64, .n = 128, .precision = PRECISION_BF16},
        {.m = 2, .k = 32, .n = 64, .precision = PRECISION_BF16},
        {.m = 32, .k = 64, .n = 128},
        {.m = 16, .k = 16, .n = 32},
        {.m = 4, .k = 8, .n = 16},
        {.m = 1, .k = 1, .n = 2},
        {.m = 4, .k = 8, .n = 2, .dtype = DTYPE_F64},
    };
    (void)task;
    (void)thread;
    for (int index = 0; index < COUNT_OF(CASES); index++) {
        DotCall call = CASES[index];
        int64_t size = dtype_size(call.dtype);
        char *numbers = NEW_ARRAY(char, (MOST_ELEMENTS + 1) * size);
        for (int64_t at = 0; at <= MOST_ELEMENTS; at++) {
            dtype_store(call.dtype, numbers, at, (double)random_below(1, at, 15) - 7);
        }
        call.batch = BATCH;
        for (Order order = 0; order < ORDER_COUNT; order++) {
            call.a = factor_in(order, numbers, call.m, call.k);
            call.b = factor_in(order, numbers + size, call.k, call.n);
            check_twice_the_product(engine, call);
        }
        free(numbers);
    }
}

Test(cpu_custom_dot, is_exact_for_factors_in_any_order) {
    Isa best = ISA_PORTABLE;
    Error error = {0};
    cr_assert(isa_detect(&best, &error), "%s", error.message);
    ThreadPool *pool = thread_pool_create(1);
    for (Isa isa = best + 1; isa-- > 0;) {
        CpuEngine engine = cpu_engine_create(isa, pool, NULL);
        cpu_engine_run_products(&engine, 1, check_cases, &engine);
    }
    thread_pool_destroy(pool);
}
