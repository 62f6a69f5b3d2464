// Every atomic is a loop that swaps in its result, unless another thread got there first.
#include "device/cpu/custom/host_calls.h"
#include "tile/custom.h"

// An element of memory, in its first bytes, or a lane.
typedef union {
    uint16_t half;
    int32_t narrow;
    int64_t wide;
    float single;
    double real;
} Word;

static int64_t integer_of(Word word, DType dtype) {
    return dtype == DTYPE_I32 ? word.narrow : word.wide;
}

// Sign extension keeps the unsigned order too.
static int64_t combine_integers(TileAtomic atomic, int64_t old, int64_t value, int64_t expected) {
    switch (atomic) {
    case ATOMIC_ADD:
        return (int64_t)((uint64_t)old + (uint64_t)value);
    case ATOMIC_MAXIMUM:
        return old > value ? old : value;
    case ATOMIC_MINIMUM:
        return old < value ? old : value;
    case ATOMIC_MAXIMUM_UNSIGNED:
        return (uint64_t)old > (uint64_t)value ? old : value;
    case ATOMIC_MINIMUM_UNSIGNED:
        return (uint64_t)old < (uint64_t)value ? old : value;
    case ATOMIC_AND:
        return old & value;
    case ATOMIC_OR:
        return old | value;
    case ATOMIC_XOR:
        return old ^ value;
    case ATOMIC_EXCHANGE:
        return value;
    default:
        return old == expected ? value : old;
    }
}

static Word widen(Word element, DType dtype) {
    if (dtype == DTYPE_F16) {
        return (Word){.single = f16_to_float(element.half)};
    }
    return dtype == DTYPE_BF16 ? (Word){.single = bf16_to_float(element.half)} : element;
}

static Word combine(const AtomicCall *call, Word old, Word value, Word expected) {
    DType dtype = call->dtype;
    switch (dtype) {
    case DTYPE_F16:
        return (Word){.half = f16_from_float(old.single + value.single)};
    case DTYPE_BF16:
        return (Word){.half = bf16_from_float(old.single + value.single)};
    case DTYPE_F32:
        return (Word){.single = old.single + value.single};
    case DTYPE_F64:
        return (Word){.real = old.real + value.real};
    default: {
        int64_t result = combine_integers(call->atomic, integer_of(old, dtype),
                                          integer_of(value, dtype), integer_of(expected, dtype));
        return dtype == DTYPE_I32 ? (Word){.narrow = (int32_t)result} : (Word){.wide = result};
    }
    }
}

// `field` is that of a Word which is as large as the memory's elements.
#define UPDATE(field)                                                                              \
    do {                                                                                           \
        __typeof__(old.field) *element = address;                                                  \
        old.field = __atomic_load_n(element, __ATOMIC_RELAXED);                                    \
        while (!__atomic_compare_exchange_n(                                                       \
            element, &old.field, combine(call, widen(old, call->dtype), value, expected).field,    \
            true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {                                           \
        }                                                                                          \
    } while (0)

static Word update(const AtomicCall *call, void *address, int64_t size, Word value, Word expected) {
    Word old = {.wide = 0};
    if (size == 2) {
        UPDATE(half);
    } else if (size == 4) {
        UPDATE(narrow);
    } else {
        UPDATE(wide);
    }
    return widen(old, call->dtype);
}

static Word read_lane(const void *lanes, int lane, bool is_wide) {
    Word word = {.wide = 0};
    if (is_wide) {
        memcpy(&word.wide, (const int64_t *)lanes + lane, sizeof word.wide);
    } else {
        memcpy(&word.narrow, (const int32_t *)lanes + lane, sizeof word.narrow);
    }
    return word;
}

static void write_lane(void *lanes, int lane, bool is_wide, Word word) {
    if (is_wide) {
        memcpy((int64_t *)lanes + lane, &word.wide, sizeof word.wide);
    } else {
        memcpy((int32_t *)lanes + lane, &word.narrow, sizeof word.narrow);
    }
}

static void *address_of(const AtomicCall *call, int lane) {
    void *address = NULL;
    memcpy(&address, call->addresses + lane, sizeof address);
    return address;
}

static bool is_on(const AtomicCall *call, int lane) {
    return read_lane(call->mask, lane, false).narrow != 0;
}

// Gradients are summed in rows of floats, of which one swap can take two.
static bool starts_float_pair(const AtomicCall *call, int lane) {
    return call->dtype == DTYPE_F32 && lane + 1 < call->count && is_on(call, lane) &&
           is_on(call, lane + 1) && (uintptr_t)address_of(call, lane) % sizeof(Word) == 0 &&
           address_of(call, lane + 1) == (float *)address_of(call, lane) + 1;
}

static void add_float_pair(const AtomicCall *call, int lane) {
    typedef float Pair __attribute__((vector_size(sizeof(int64_t))));
    int64_t *element = address_of(call, lane);
    Pair values;
    memcpy(&values, (float *)call->values + lane, sizeof values);
    int64_t old = __atomic_load_n(element, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(element, &old, (int64_t)((Pair)old + values), true,
                                        __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {
    }
    memcpy((float *)call->values + lane, &old, sizeof old);
}

void cpu_atomic(const AtomicCall *call) {
    int64_t size = dtype_size(call->dtype);
    bool is_wide = size == sizeof(Word);
    for (int lane = 0; lane < call->count; lane++) {
        if (starts_float_pair(call, lane)) {
            add_float_pair(call, lane++);
            continue;
        }
        Word old = {.wide = 0};
        if (is_on(call, lane)) {
            old = update(call, address_of(call, lane), size, read_lane(call->values, lane, is_wide),
                         read_lane(call->expected, lane, is_wide));
        }
        write_lane(call->values, lane, is_wide, old);
    }
}
