#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/random.h"
#include "device/custom.h"
#include "support/cpu_rig.h"
#include "support/custom_trial.h"
#include "support/tile_interpreter.h"

static void run(Device *device, const TileKernel *kernel, const KernelArgument *arguments,
                int64_t programs) {
    CustomLaunch launch = {.programs = programs, .arguments = arguments};
    Error error = {0};
    cr_assert(custom_run(device, kernel, (CustomOptions){0}, launch, &error), "%s", error.message);
}

static TileKernel kernel_of_pointers(int count) {
    TileKernel kernel = tile_custom_create();
    for (int index = 0; index < count; index++) {
        tile_parameter(&kernel, (TileParameter){PARAMETER_INTEGER, DTYPE_I64});
    }
    return kernel;
}

static TileAccess elements_of(TileKernel *kernel, int parameter, DType dtype, TileValue offsets,
                              TileValue mask) {
    TileValue bytes = tile_scale(kernel, tile_cast(kernel, offsets, DTYPE_I64), dtype_size(dtype));
    TileValue start = tile_argument(kernel, DTYPE_I64, parameter);
    return (TileAccess){dtype, tile_binary(kernel, OP_ADD, start, bytes), mask};
}

// --- Random kernels ---

static void check_random_kernels(const char *isa, uint64_t first, uint64_t end) {
    setenv("INGOT_CPU_ISA", isa, 1);
    CpuRig rig = cpu_rig_open(1);
    for (uint64_t seed = first; seed < end; seed++) {
        Error error = {0};
        cr_expect(custom_trial(rig.device, seed, &error), "seed %d: %s", (int)seed, error.message);
    }
    cpu_rig_close(&rig);
}

Test(cpu_custom, random_kernels_match_their_meaning) {
    check_random_kernels("", 0, 6);
}

Test(cpu_custom, random_kernels_match_it_with_avx2) {
    check_random_kernels("avx2", 6, 8);
}

Test(cpu_custom, random_kernels_match_it_with_portable_code) {
    check_random_kernels("portable", 8, 10);
}

// --- Every operation and type ---

enum {
    BLOCK = 32,
    LENGTH = 27, // what the mask leaves of it
    MOST_RESULTS = 512,
    RESULT_BYTES = BLOCK * 8,
};

// A kernel that stores each result in a row of its own.
typedef struct {
    TileKernel *kernel;
    TileValue offsets;
    TileValue mask;
    DType dtypes[MOST_RESULTS];
    TileValue values[MOST_RESULTS];
    int count;
} Table;

static TileAccess store_row(Table *table, DType dtype, TileValue value, TileValue mask) {
    cr_assert_lt(table->count, MOST_RESULTS);
    table->dtypes[table->count] = dtype;
    table->values[table->count] = value;
    int64_t first = table->count++ * (RESULT_BYTES / dtype_size(dtype));
    TileAccess row = elements_of(table->kernel, 1, dtype,
                                 tile_shift(table->kernel, table->offsets, first), mask);
    tile_store_at(table->kernel, row, value);
    return row;
}

static TileAccess add_row(Table *table, DType dtype, TileValue value) {
    return store_row(table, dtype, value, table->mask);
}

// Without the mask it is much quicker to compile.
static void add_result(Table *table, TileValue value) {
    store_row(table, tile_at(table->kernel, value)->dtype, value, 0);
}

static void add_function(Table *table, TileFunction function, TileValue a, TileValue b) {
    add_result(table, tile_function(table->kernel, function, a, b, 0));
}

static void add_arithmetic(Table *table, TileValue a, TileValue b) {
    static const Op OPS[] = {OP_ADD,     OP_SUBTRACT, OP_MULTIPLY, OP_MAXIMUM,
                             OP_MINIMUM, OP_EQUAL,    OP_LESS};
    TileKernel *kernel = table->kernel;
    for (int index = 0; index < COUNT_OF(OPS); index++) {
        add_result(table, tile_binary(kernel, OPS[index], a, b));
    }
    add_result(table, tile_binary(kernel, OP_NEGATE, tile_binary(kernel, OP_ABS, a, 0), 0));
    add_result(table, tile_pointwise(kernel, OP_SELECT, tile_cast(kernel, a, DTYPE_BOOL), a, b));
    add_result(table, tile_reduce(kernel, OP_MAXIMUM, a, TILE_LAST_AXIS));
    add_result(table, tile_reduce(kernel, OP_MINIMUM, a, TILE_LAST_AXIS));
    add_function(table, FUNCTION_LESS_OR_EQUAL, a, b);
    add_function(table, FUNCTION_BITCAST, b, 0);
}

static void add_integers(Table *table, DType dtype, TileValue x, TileValue y) {
    TileKernel *kernel = table->kernel;
    TileValue a = tile_scale(kernel, tile_cast(kernel, y, dtype), 0x12345679);
    TileValue count = tile_binary(kernel, OP_AND, a, tile_integer(kernel, dtype, 31));
    TileValue b = tile_shift(kernel, tile_scale(kernel, count, 4), -61);
    add_arithmetic(table, a, b);
    for (TileFunction function = 0; function < FUNCTION_LESS_OR_EQUAL; function++) {
        bool is_shift = function >= FUNCTION_SHIFT_LEFT && function < FUNCTION_QUOTIENT;
        add_function(table, function, a, is_shift ? count : b);
    }
    add_function(table, FUNCTION_REMAINDER, a, tile_integer(kernel, dtype, 7));
    add_result(table, tile_cast(kernel, a, tile_at(kernel, x)->dtype));
    TileAccess row = add_row(table, dtype, count);
    add_result(table, tile_atomic(kernel, ATOMIC_COMPARE_EXCHANGE, row, a, count, false));
}

static void add_reals(Table *table, TileValue a, TileValue b) {
    TileKernel *kernel = table->kernel;
    add_arithmetic(table, a, b);
    for (Op op = OP_EXP; op <= OP_SIGMOID; op++) {
        add_result(table, tile_binary(kernel, op, a, 0));
    }
    add_result(table, tile_binary(kernel, OP_DIVIDE, a, b));
    add_result(table, tile_function(kernel, FUNCTION_FMA, a, b, b));
    for (TileFunction function = FUNCTION_DIVIDE_EXACTLY; function < FUNCTION_COUNT; function++) {
        bool takes_two = function == FUNCTION_DIVIDE_EXACTLY || function == FUNCTION_FMOD ||
                         function == FUNCTION_POW || function == FUNCTION_ATAN2;
        if (function != FUNCTION_FMA) {
            add_function(table, function, a, takes_two ? b : 0);
        }
    }
    TileAccess row = add_row(table, tile_at(kernel, a)->dtype, a);
    add_result(table, tile_atomic(kernel, ATOMIC_ADD, row, b, 0, true));
}

static void add_narrow_types(Table *table, TileValue x, TileValue y) {
    static const DType FORMATS[] = {DTYPE_F16, DTYPE_BF16, DTYPE_E4M3, DTYPE_E5M2};
    static const DType INTEGERS[] = {DTYPE_I8, DTYPE_I16};
    TileKernel *kernel = table->kernel;
    for (int index = 0; index < COUNT_OF(FORMATS); index++) {
        DType format = FORMATS[index];
        TileAccess row = add_row(table, format, tile_round_to(kernel, x, format));
        add_result(table, tile_load_at(kernel, row));
        TileValue codes = tile_encode(kernel, y, format);
        add_result(table, codes);
        add_result(table, tile_decode(kernel, codes, format));
        if (!dtype_is_code(format)) {
            TileValue addend = tile_round_to(kernel, y, format);
            add_result(table, tile_atomic(kernel, ATOMIC_ADD, row, addend, 0, true));
        }
    }
    for (int index = 0; index < COUNT_OF(INTEGERS); index++) {
        TileValue bits = tile_function(kernel, FUNCTION_BITCAST, y, 0, 0);
        add_result(table, tile_load_at(kernel, add_row(table, INTEGERS[index], bits)));
    }
    TileAccess bools = add_row(table, DTYPE_BOOL, tile_binary(kernel, OP_LESS, x, y));
    add_result(table, tile_load_at(kernel, bools));
}

static void add_everything(Table *table, int32_t extent) {
    TileKernel *kernel = table->kernel;
    table->offsets = tile_range(kernel, DTYPE_I32, TILE_LAST_AXIS, extent);
    table->mask =
        tile_binary(kernel, OP_LESS, table->offsets, tile_integer(kernel, DTYPE_I32, LENGTH));
    TileValue further = tile_shift(kernel, table->offsets, BLOCK);
    TileValue x = tile_load_at(kernel, elements_of(kernel, 0, DTYPE_F32, table->offsets, 0));
    TileValue y = tile_load_at(kernel, elements_of(kernel, 0, DTYPE_F32, further, 0));
    TileValue wide = tile_cast(kernel, x, DTYPE_F64);
    add_reals(table, x, y);
    add_reals(table, wide, tile_cast(kernel, y, DTYPE_F64));
    add_integers(table, DTYPE_I32, x, y);
    add_integers(table, DTYPE_I64, wide, y);
    add_narrow_types(table, x, y);
}

static void compare_row(const Table *table, int row, const char *got, const char *expected) {
    DType dtype = table->dtypes[row];
    double tolerance = dtype == DTYPE_F32 ? 1e-6 : dtype == DTYPE_F64 ? 1e-15 : 0;
    for (int index = 0; index < BLOCK; index++) {
        double a = dtype_load(dtype, got, index);
        double b = dtype_load(dtype, expected, index);
        int64_t size = dtype_size(dtype);
        bool is_same = memcmp(got + index * size, expected + index * size, (size_t)size) == 0;
        bool is_close = tolerance > 0 && isfinite(b) && fabs(a - b) <= tolerance * fabs(b) + 2e-38;
        cr_expect(is_same || is_close || (isnan(a) && isnan(b)), "value %d, element %d: %g, not %g",
                  table->values[row], index, a, b);
    }
}

static void check_everything(const char *isa, int32_t extent) {
    float inputs[2 * BLOCK] = {0.7F,  NAN,   INFINITY, -INFINITY, 0, 2.5F,
                               -1.5F, 65520, 1e-6F,    -90,       1};
    for (int index = 11; index < COUNT_OF(inputs); index++) {
        inputs[index] = random_normal(1, index) * (index < BLOCK ? 1.0F : 9.0F);
    }
    TileKernel kernel = kernel_of_pointers(2);
    Table table = {&kernel};
    add_everything(&table, extent);
    char *got = NEW_ARRAY(char, MOST_RESULTS *RESULT_BYTES);
    char *expected = NEW_ARRAY(char, MOST_RESULTS *RESULT_BYTES);
    setenv("INGOT_CPU_ISA", isa, 1);
    CpuRig rig = cpu_rig_open(1);
    run(rig.device, &kernel, (KernelArgument[]){{inputs}, {got}}, 1);
    tile_interpret(&kernel, (KernelArgument[]){{inputs}, {expected}}, 1);
    for (int row = 0; row < table.count; row++) {
        compare_row(&table, row, got + row * RESULT_BYTES, expected + row * RESULT_BYTES);
    }
    cpu_rig_close(&rig);
    tile_kernel_free(&kernel);
    free(got);
    free(expected);
}

Test(cpu_custom, has_every_operation_on_scalars) {
    check_everything("", 1);
}

Test(cpu_custom, has_every_operation_on_blocks) {
    check_everything("", BLOCK);
}

Test(cpu_custom, has_every_operation_in_portable_code) {
    check_everything("portable", BLOCK);
}

// --- What the interpreter cannot show ---

// Divides the least i32 by `zero` and by -1, and stores some result after the lock.
static void add_bad_divisions(TileKernel *kernel, TileValue zero) {
    TileValue least = tile_shift(kernel, zero, INT32_MIN);
    TileValue sum = zero;
    for (int index = 0; index < 8; index++) {
        TileValue divisor = tile_shift(kernel, zero, -(index % 2));
        TileValue result = tile_function(kernel, FUNCTION_QUOTIENT + index / 2, least, divisor, 0);
        sum = tile_binary(kernel, OP_ADD, sum, result);
    }
    tile_store_at(kernel, elements_of(kernel, 0, DTYPE_I32, tile_integer(kernel, DTYPE_I32, 1), 0),
                  tile_reduce(kernel, OP_ADD, sum, TILE_LAST_AXIS));
}

// The array ends where the memory does. Each program adds to it, under a lock.
Test(cpu_custom, programs_share_a_lock_and_nothing_traps) {
    enum {
        PROGRAMS = 3000
    };
    TileKernel built = kernel_of_pointers(2);
    TileKernel *kernel = &built;
    TileValue zero = tile_integer(kernel, DTYPE_I32, 0);
    TileValue one = tile_integer(kernel, DTYPE_I32, 1);
    TileAccess lock = elements_of(kernel, 0, DTYPE_I32, zero, 0);
    tile_loop(kernel);
    TileValue holder = tile_atomic(kernel, ATOMIC_COMPARE_EXCHANGE, lock, one, zero, false);
    tile_break(kernel, tile_binary(kernel, OP_EQUAL, holder, zero));
    tile_end(kernel);
    TileValue range = tile_range(kernel, DTYPE_I32, TILE_LAST_AXIS, 1024);
    TileValue mask = tile_binary(kernel, OP_LESS, range, tile_integer(kernel, DTYPE_I32, LENGTH));
    TileAccess counts = elements_of(kernel, 1, DTYPE_I32, range, mask);
    TileValue old = tile_load_at(kernel, counts);
    tile_store_at(kernel, counts, tile_shift(kernel, old, 1));
    TileValue hidden_zero = tile_shift(kernel, tile_load_at(kernel, lock), -1);
    add_bad_divisions(kernel, hidden_zero);
    add_bad_divisions(kernel, tile_binary(kernel, OP_MULTIPLY, hidden_zero, old));
    tile_atomic(kernel, ATOMIC_EXCHANGE, lock, zero, 0, false);

    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_eq(mprotect(pages + page, page, PROT_NONE), 0);
    int32_t *totals = (int32_t *)(pages + page) - LENGTH;
    CpuRig rig = cpu_rig_open(3);
    run(rig.device, kernel, (KernelArgument[]){{pages}, {totals}}, PROGRAMS);
    for (int index = 0; index < LENGTH; index++) {
        cr_expect_eq(totals[index], PROGRAMS);
    }
    cpu_rig_close(&rig);
    munmap(pages, 2 * page);
    tile_kernel_free(kernel);
}
