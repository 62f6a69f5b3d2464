// The updates of each target row are chained in order, and the task that holds the first of them
// applies them all.
#include <string.h>

#include "device/cpu/coarse_calls.h"

enum {
    NONE = -1,
    TASK_ELEMENTS = 1 << 15,
    SUM_COLUMNS = 1024,
};

typedef struct {
    const CpuEngine *engine;
    const ScatterCall *call;
    int64_t rows; // live ones
    int64_t task_rows;
    int64_t slots;
    int32_t *first; // [slots], a hash table of each target row's first update
    int32_t *next;  // [rows], the next update of the same target row
} Scatter;

static void take_chains(Scatter *scatter, Scratch *scratch) {
    scatter->slots = power_of_two_above(2 * scatter->rows);
    scatter->first = SCRATCH_ARRAY(scratch, int32_t, scatter->slots);
    scatter->next = SCRATCH_ARRAY(scratch, int32_t, scatter->rows);
}

// The table's entry for the row that `update` goes to; NULL if that is outside the target.
static int32_t *find_chain(const Scatter *scatter, int64_t update) {
    const int32_t *indices = scatter->call->indices;
    int32_t index = indices[update];
    if (index < 0 || index >= scatter->call->target_rows) {
        return NULL;
    }
    for (uint64_t slot = (uint64_t)index * 0x9E3779B97F4A7C15U >> 32;; slot++) {
        int32_t *entry = &scatter->first[slot & (scatter->slots - 1)];
        if (*entry == NONE || indices[*entry] == index) {
            return entry;
        }
    }
}

static void add_chain(const Scatter *scatter, Matrix target, int64_t first) {
    const ScatterCall *call = scatter->call;
    const Simd *simd = scatter->engine->simd;
    Matrix updates = matrix_of_rows(call->updates, call->dtype);
    alignas(CACHE_LINE) float values[SUM_COLUMNS];
    Matrix sum = {(char *)values, SUM_COLUMNS, DTYPE_F32};
    for (int64_t column = 0; column < call->columns; column += SUM_COLUMNS) {
        int64_t count = min64(call->columns - column, SUM_COLUMNS);
        simd->convert(sum, matrix_at(target, 0, column), 1, count, false);
        for (int64_t update = first; update != NONE; update = scatter->next[update]) {
            simd->convert(sum, matrix_at(updates, update, column), 1, count, true);
        }
        simd->convert(matrix_at(target, 0, column), sum, 1, count, false);
    }
}

static void copy_last(const Scatter *scatter, Matrix target, int64_t update) {
    const ScatterCall *call = scatter->call;
    while (scatter->next[update] != NONE) {
        update = scatter->next[update];
    }
    Matrix source = matrix_at(matrix_of_rows(call->updates, call->dtype), update, 0);
    memcpy(target.data, source.data, (size_t)(call->columns * element_size(call->dtype)));
}

static void apply_chains(void *context, int64_t task, int thread) {
    (void)thread;
    const Scatter *scatter = context;
    const ScatterCall *call = scatter->call;
    int64_t end = min64((task + 1) * scatter->task_rows, scatter->rows);
    for (int64_t update = task * scatter->task_rows; update < end; update++) {
        const int32_t *first = find_chain(scatter, update);
        if (first == NULL || *first != update) {
            continue;
        }
        Matrix row = matrix_at(matrix_of_rows(call->target, call->dtype), call->indices[update], 0);
        if (call->add) {
            add_chain(scatter, row, update);
        } else {
            copy_last(scatter, row, update);
        }
    }
}

int64_t cpu_scatter_scratch_bytes(const ScatterCall *call) {
    Scratch measured = {.only_measures = true};
    take_chains(&(Scatter){.rows = call->rows}, &measured);
    return measured.used;
}

void cpu_scatter(const CpuEngine *engine, const ScatterCall *call, void *scratch) {
    int64_t rows = count_live_rows(call->live_rows, call->rows);
    if (rows <= 0 || call->columns == 0) {
        return;
    }
    Scatter scatter = {engine, call, rows, divide_up(TASK_ELEMENTS, call->columns)};
    take_chains(&scatter, &(Scratch){scratch});
    for (int64_t slot = 0; slot < scatter.slots; slot++) {
        scatter.first[slot] = NONE;
    }
    for (int64_t update = rows - 1; update >= 0; update--) {
        int32_t *first = find_chain(&scatter, update);
        if (first != NULL) {
            scatter.next[update] = *first;
            *first = (int32_t)update;
        }
    }
    cpu_engine_run(engine, divide_up(rows, scatter.task_rows), apply_chains, &scatter);
}
