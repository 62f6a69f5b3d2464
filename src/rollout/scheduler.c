#include "rollout/scheduler.h"

#include <string.h>

void scheduler_open(Scheduler *scheduler, PassLimits limits) {
    *scheduler = (Scheduler){limits, page_pool_create(limits.pages)};
    TAILQ_INIT(&scheduler->waiting);
}

void scheduler_close(Scheduler *scheduler) {
    page_pool_free(&scheduler->pool);
    array_free(&scheduler->running);
    array_free(&scheduler->seated);
}

// --- Who runs ---

static bool hold(Scheduler *scheduler, Strand *strand) {
    return page_pool_take(&scheduler->pool, &strand->pages, strand->tokens.count);
}

static void release(Scheduler *scheduler, Strand *strand) {
    page_pool_give_back(&scheduler->pool, &strand->pages);
    strand->cached = 0;
}

static int64_t missing_pages(const Strand *strand) {
    return pages_for(strand->tokens.count) - strand->pages.count;
}

static void start_running(Scheduler *scheduler, Sequence *sequence) {
    hold(scheduler, &sequence->prefix->strand);
    hold(scheduler, &sequence->own);
    sequence->prefix->running++;
    sequence->is_running = true;
    array_push(&scheduler->running, sequence);
}

static void stop_running(Scheduler *scheduler, Sequence *sequence) {
    Sequence **running = scheduler->running.items;
    int64_t place = --scheduler->running.count;
    while (running[place] != sequence) {
        place--;
    }
    memmove(running + place, running + place + 1,
            (size_t)(scheduler->running.count - place) * sizeof *running);
    release(scheduler, &sequence->own);
    sequence->prefix->running--;
    sequence->is_running = false;
}

void scheduler_add(Scheduler *scheduler, Sequence *sequence) {
    sequence->prefix->sequences++;
    TAILQ_INSERT_TAIL(&scheduler->waiting, sequence, queue);
}

void scheduler_remove(Scheduler *scheduler, Sequence *sequence) {
    if (sequence->is_running) {
        stop_running(scheduler, sequence);
    } else {
        TAILQ_REMOVE(&scheduler->waiting, sequence, queue);
    }
    if (--sequence->prefix->sequences == 0) {
        release(scheduler, &sequence->prefix->strand);
    }
}

// Only the prefix of the first to wait can have pages and no running sequence. It goes first.
static void evict_youngest(Scheduler *scheduler) {
    Sequence *next = TAILQ_FIRST(&scheduler->waiting);
    if (next != NULL && next->prefix->running == 0 && next->prefix->strand.pages.count > 0) {
        release(scheduler, &next->prefix->strand);
        return;
    }
    Sequence *youngest = array_last(&scheduler->running);
    stop_running(scheduler, youngest);
    TAILQ_INSERT_HEAD(&scheduler->waiting, youngest, queue);
    scheduler->preemptions++;
}

// It must leave each running sequence a page to grow into, or it would soon be evicted.
static bool can_start(const Scheduler *scheduler, const Sequence *sequence) {
    int64_t needed = missing_pages(&sequence->prefix->strand) + missing_pages(&sequence->own);
    return scheduler->seated.count < scheduler->limits.sequences &&
           needed + scheduler->running.count <= scheduler->pool.free_pages.count;
}

static void offer_seat(Scheduler *scheduler, Sequence *sequence) {
    sequence->draft.count = 0;
    if (!sequence->is_paused && scheduler->seated.count < scheduler->limits.sequences) {
        array_push(&scheduler->seated, sequence);
    }
}

void scheduler_arrange(Scheduler *scheduler) {
    scheduler->seated.count = 0;
    for (int64_t place = 0; place < scheduler->running.count; place++) {
        Sequence *sequence = scheduler->running.items[place];
        while (sequence->is_running && !hold(scheduler, &sequence->own)) {
            evict_youngest(scheduler);
        }
        if (sequence->is_running) {
            offer_seat(scheduler, sequence);
        }
    }
    for (Sequence *next = TAILQ_FIRST(&scheduler->waiting);
         next != NULL && can_start(scheduler, next); next = TAILQ_FIRST(&scheduler->waiting)) {
        TAILQ_REMOVE(&scheduler->waiting, next, queue);
        start_running(scheduler, next);
        offer_seat(scheduler, next);
    }
}

int64_t scheduler_room(const Scheduler *scheduler) {
    if (!TAILQ_EMPTY(&scheduler->waiting)) {
        return 0;
    }
    int64_t running = scheduler->running.count;
    int64_t spare_pages = scheduler->pool.free_pages.count - running;
    int64_t by_pages = spare_pages / most_pages_for(scheduler->limits.longest);
    return min64(scheduler->limits.sequences - running, max64(by_pages, running == 0));
}

Sequence *scheduler_most_dispensable(const Scheduler *scheduler) {
    Sequence *first = TAILQ_FIRST(&scheduler->waiting);
    return first == NULL && scheduler->running.count > 0 ? array_last(&scheduler->running) : first;
}

void scheduler_forget(Scheduler *scheduler) {
    for (int64_t place = 0; place < scheduler->running.count; place++) {
        scheduler->running.items[place]->own.cached = 0;
        scheduler->running.items[place]->prefix->strand.cached = 0;
    }
    if (!TAILQ_EMPTY(&scheduler->waiting)) {
        TAILQ_FIRST(&scheduler->waiting)->prefix->strand.cached = 0;
    }
}

// --- The pass ---

// Appends the sequence's pages to the pass's table, and returns the row there of its first token.
static int64_t add_pages(ForwardPass *pass, const Sequence *sequence) {
    const Strand *shared = &sequence->prefix->strand;
    array_append(&pass->pages, shared->pages.items, shared->pages.count);
    int64_t start = pass->pages.count * PAGE_TOKENS - shared->tokens.count;
    array_append(&pass->pages, sequence->own.pages.items, sequence->own.pages.count);
    return start;
}

static int32_t token_at(const Sequence *sequence, int64_t position) {
    const Int32Array *shared = &sequence->prefix->strand.tokens;
    if (position < shared->count) {
        return shared->items[position];
    }
    int64_t length = sequence_length(sequence);
    return position < length ? sequence->own.tokens.items[position - shared->count]
                             : sequence->draft.items[position - length];
}

// The positions from `first` to `end` - 1. A pass stores all its keys before it attends, so the
// samples of a prompt can follow the one that computes it in the same pass.
static void add_span(ForwardPass *pass, Sequence *sequence, int64_t first, int64_t end) {
    int64_t start = add_pages(pass, sequence);
    int64_t length = sequence_length(sequence);
    array_push(&pass->spans, (Span){(int32_t)pass->tokens.count, (int32_t)(end - first)});
    array_push(&pass->cache_spans, (Span){(int32_t)start, (int32_t)end});
    sequence->first_row = end >= length ? pass->rows.count : -1;
    for (int64_t position = first; position < end; position++) {
        if (position >= length - 1) {
            array_push(&pass->rows, (int32_t)pass->tokens.count);
        }
        int32_t row = (int32_t)(start + position);
        array_push(&pass->tokens, token_at(sequence, position));
        array_push(&pass->positions, (int32_t)position);
        array_push(&pass->slots,
                   pass->pages.items[row / PAGE_TOKENS] * PAGE_TOKENS + row % PAGE_TOKENS);
    }
    Strand *shared = &sequence->prefix->strand;
    shared->cached = min64(end, shared->tokens.count);
    sequence->own.cached = min64(end, length) - shared->cached;
}

// A draft takes only pages that are free, and leaves a row for each of the `later` sequences.
static void fit_draft(Scheduler *scheduler, const ForwardPass *pass, Sequence *sequence,
                      int64_t uncached, int64_t later) {
    PassLimits limits = scheduler->limits;
    Strand *own = &sequence->own;
    int64_t room =
        min64(limits.rows - pass->rows.count - 1, limits.tokens - pass->tokens.count - uncached);
    room = min64(room - later, limits.longest - sequence_length(sequence));
    int64_t pages = own->pages.count + scheduler->pool.free_pages.count;
    room = min64(room, pages * PAGE_TOKENS - own->tokens.count);
    sequence->draft.count = max64(min64(sequence->draft.count, room), 0);
    page_pool_take(&scheduler->pool, &own->pages, own->tokens.count + sequence->draft.count);
}

void scheduler_fill(Scheduler *scheduler, ForwardPass *pass) {
    forward_pass_clear(pass);
    for (int64_t place = 0; place < scheduler->seated.count; place++) {
        Sequence *sequence = scheduler->seated.items[place];
        int64_t first = sequence->prefix->strand.cached + sequence->own.cached;
        int64_t uncached = sequence_length(sequence) - first;
        fit_draft(scheduler, pass, sequence, uncached, scheduler->seated.count - place - 1);
        int64_t count =
            min64(uncached + sequence->draft.count, scheduler->limits.tokens - pass->tokens.count);
        sequence->first_row = -1;
        sequence->confirmed = 0;
        if (count > 0) {
            add_span(pass, sequence, first, first + count);
        }
    }
}

bool sequence_extend(Sequence *sequence, int32_t token) {
    array_push(&sequence->own.tokens, token);
    bool was_guessed = sequence->confirmed < sequence->draft.count &&
                       sequence->draft.items[sequence->confirmed] == token;
    sequence->confirmed += was_guessed;
    sequence->own.cached += was_guessed;
    return was_guessed;
}
