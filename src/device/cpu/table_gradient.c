// Rows are taken in rounds. First each row writes its shares, and then each task adds those of its
// own part of the table. A round's size changes no sum's order.
#include "device/cpu/table_gradient.h"

enum {
    THREAD_SHARE_FLOATS = 1 << 18, // a round has as many rows as fit, and one for each thread
    NEIGHBOURS = 16,               // rows of the table that belong to one task
};

typedef struct {
    const ListedBackward *backward;
    int64_t most_rows; // of a round
    char *workspaces;
    Matrix shares; // [most_rows, length, size]
    Matrix sums;   // [table_rows, size]
    int64_t first_row;
    int64_t end_row;
} Round;

static Round take_round(const ListedBackward *backward, Scratch *scratch) {
    const Lookers *lookers = backward->lookers;
    int64_t threads = backward->engine->threads;
    int64_t row_floats = backward->lists.length * lookers->size;
    int64_t thread_rows = divide_up(THREAD_SHARE_FLOATS, max64(row_floats, 1));
    Round round = {backward, min64(threads * thread_rows, lookers->rows)};
    round.workspaces = scratch_take(scratch, threads, backward->workspace_bytes);
    char *shares = scratch_take(scratch, round.most_rows * row_floats, sizeof(float));
    round.shares = (Matrix){shares, lookers->size, DTYPE_F32};
    round.sums = matrix_of_rows(backward->table_gradient, DTYPE_F32);
    if (lookers->dtype != DTYPE_F32) {
        round.sums.data = scratch_take(scratch, lookers->table_rows * lookers->size, sizeof(float));
        round.sums.stride = lookers->size;
    }
    return round;
}

static Matrix row_shares(const Round *round, int64_t row) {
    return matrix_at(round->shares, (row - round->first_row) * round->backward->lists.length, 0);
}

static void write_shares(void *context, int64_t task, int thread) {
    const Round *round = context;
    const ListedBackward *backward = round->backward;
    int64_t row = round->first_row + task;
    Scratch workspace = {round->workspaces, thread * backward->workspace_bytes};
    backward->run_row(backward->engine, backward->call, row, &workspace, row_shares(round, row));
}

static void add_shares(void *context, int64_t task, int thread) {
    (void)thread;
    const Round *round = context;
    const ListedBackward *backward = round->backward;
    const CpuEngine *engine = backward->engine;
    Lists lists = backward->lists;
    int64_t end_row = min64(round->end_row, lookers_live_rows(backward->lookers));
    for (int64_t row = round->first_row; row < end_row; row++) {
        Matrix share = row_shares(round, row);
        for (int64_t place = 0; place < lists.length; place++) {
            int32_t entry = lists.entries[row * lists.length + place];
            if (entry < 0) {
                continue;
            }
            if (entry / NEIGHBOURS % engine->threads == task) {
                engine->simd->convert(matrix_at(round->sums, entry, 0), share, 1,
                                      backward->lookers->size, true);
            }
            share = matrix_at(share, 1, 0);
        }
    }
}

static Range table_part(const ListedBackward *backward, int64_t task) {
    return range_share(backward->lookers->table_rows, 1, backward->engine->threads, task);
}

static void clear_sums(void *context, int64_t task, int thread) {
    (void)thread;
    const Round *round = context;
    Range part = table_part(round->backward, task);
    matrix_clear(matrix_at(round->sums, part.first, 0), part.count, round->backward->lookers->size);
}

static void store_sums(void *context, int64_t task, int thread) {
    (void)thread;
    const Round *round = context;
    const ListedBackward *backward = round->backward;
    Range part = table_part(backward, task);
    Matrix gradient = matrix_of_rows(backward->table_gradient, backward->lookers->dtype);
    backward->engine->simd->convert(matrix_at(gradient, part.first, 0),
                                    matrix_at(round->sums, part.first, 0), part.count,
                                    backward->lookers->size, false);
}

int64_t listed_backward_scratch_bytes(const ListedBackward *backward) {
    Scratch measured = {.only_measures = true};
    take_round(backward, &measured);
    return measured.used;
}

void listed_backward_run(const ListedBackward *backward, void *scratch) {
    const CpuEngine *engine = backward->engine;
    const Lookers *lookers = backward->lookers;
    Round round = take_round(backward, &(Scratch){scratch});
    cpu_engine_run(engine, engine->threads, clear_sums, &round);
    for (; round.first_row < lookers->rows; round.first_row = round.end_row) {
        round.end_row = min64(round.first_row + round.most_rows, lookers->rows);
        cpu_engine_run_products(engine, round.end_row - round.first_row, write_shares, &round);
        cpu_engine_run(engine, engine->threads, add_shares, &round);
    }
    if (lookers->dtype != DTYPE_F32) {
        cpu_engine_run(engine, engine->threads, store_sums, &round);
    }
}
