// A counting sort, on one thread: it is far quicker than the products that follow it.
#include <string.h>

#include "device/cpu/coarse_calls.h"

static int64_t group_of(const SortCall *call, int64_t row) {
    return max64(0, min64(call->keys[row], call->groups - 1));
}

void cpu_sort(const SortCall *call) {
    int64_t live = count_live_rows(call->live_rows, call->rows);
    int32_t *offsets = call->offsets;
    memset(offsets, 0, (size_t)(call->groups + 1) * sizeof *offsets);
    for (int64_t row = 0; row < live; row++) {
        offsets[group_of(call, row)]++;
    }
    for (int64_t group = 0; group < call->groups; group++) {
        offsets[group + 1] += offsets[group];
    }
    // Each offset is now its group's end, and falls to its start as the group fills from the back.
    for (int64_t row = live - 1; row >= 0; row--) {
        int32_t place = --offsets[group_of(call, row)];
        call->places[row] = place;
        call->sources[place] = (int32_t)row;
    }
    for (int64_t row = live; row < call->rows; row++) {
        call->places[row] = 0;
        call->sources[row] = 0;
    }
}
