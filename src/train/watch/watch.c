#include "train/watch/watch.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "formats/tensorboard.h"
#include "train/run_folder.h"
#include "train/watch/page.h"
#include "train/watch/series.h"

static const double LEAST_SECONDS_BETWEEN_REPORTS = 2;
static const double MOST_SECONDS_BETWEEN_REPORTS = 600; // for when one write has stalled
static const double REPORTS_SHARE_OF_TIME = 0.005;

struct Watch {
    Arena arena;
    WatchedRun run;
    bool is_live;

    EventLog *events;     // NULL after a failure
    EventScalar *scalars; // room for one of each series

    History history;
    const char *report_path;
    const char *partial_path;
    double next_report_at;
    bool report_has_failed;
};

Watch *watch_open(WatchedRun run) {
    Watch *watch = NEW(Watch);
    Arena *arena = &watch->arena;
    watch->run = run;
    watch->events =
        event_log_open(arena_format(arena, "%s/" RUN_EVENTS_FOLDER, run.recipe->output_dir));
    watch->scalars = ARENA_ARRAY(arena, EventScalar, RUN_SERIES_COUNT);
    history_start(&watch->history);
    watch->report_path = arena_format(arena, "%s/" RUN_REPORT_FILE, run.recipe->output_dir);
    watch->partial_path = arena_format(arena, "%s.partial", watch->report_path);
    return watch;
}

void watch_close(Watch *watch) {
    if (watch == NULL) {
        return;
    }
    event_log_close(watch->events);
    history_free(&watch->history);
    arena_free(&watch->arena);
    free(watch);
}

// A record may be torn, and readers would not get past it. A resumed run fills in what is missing.
static void give_up_events(Watch *watch, const Error *error) {
    report_message(watch->run.reporter, "warning: %s; the run goes on without TensorBoard's events",
                   error->message);
    event_log_close(watch->events);
    watch->events = NULL;
}

static void add_event(Watch *watch, int64_t step, const json_object *line) {
    int count = 0;
    for (int index = 0; index < RUN_SERIES_COUNT; index++) {
        double value = 0;
        if (run_series_read(&RUN_SERIES[index], line, &value)) {
            watch->scalars[count++] = (EventScalar){RUN_SERIES[index].tag, (float)value};
        }
    }
    Error error = {0};
    if (watch->events != NULL &&
        !event_log_add(watch->events, step, watch->scalars, count, &error)) {
        give_up_events(watch, &error);
    }
}

// Unlike file_write(), this does not sync, which could wait behind a checkpoint's gigabytes, and
// has one temporary name, so that kills leave no litter. The folder's lock keeps other writers out.
static bool replace_report(const Watch *watch, const Buffer *page) {
    FILE *file = fopen(watch->partial_path, "we");
    if (file == NULL) {
        return false;
    }
    bool is_written = fwrite(page->bytes, (size_t)page->size, 1, file) == 1;
    return fclose(file) == 0 && is_written && rename(watch->partial_path, watch->report_path) == 0;
}

static void write_report(Watch *watch, RunState state, const char *failure) {
    // Not timed, as the next report will not have to do it again.
    gallery_load(&watch->history.gallery, watch->run.recipe->output_dir);
    double start = clock_seconds();
    Buffer page = {0};
    run_page_render(&watch->run, &watch->history, state, failure, &page);
    if (!replace_report(watch, &page)) {
        if (!watch->report_has_failed) {
            report_message(watch->run.reporter,
                           "warning: %s: cannot write: %s; the report may fall behind the run",
                           watch->report_path, strerror(errno));
        }
        watch->report_has_failed = true;
        unlink(watch->partial_path);
    }
    buffer_free(&page);
    double pause =
        fmax((clock_seconds() - start) / REPORTS_SHARE_OF_TIME, LEAST_SECONDS_BETWEEN_REPORTS);
    watch->next_report_at = start + fmin(pause, MOST_SECONDS_BETWEEN_REPORTS);
}

static void publish(Watch *watch) {
    Error error = {0};
    if (watch->events != NULL && !event_log_flush(watch->events, &error)) {
        give_up_events(watch, &error);
    }
    if (clock_seconds() >= watch->next_report_at) {
        write_report(watch, RUN_LIVE, NULL);
    }
}

void watch_add(Watch *watch, int64_t step, const json_object *line) {
    history_add(&watch->history, step, line);
    add_event(watch, step, line);
    if (watch->is_live) {
        publish(watch);
    }
}

void watch_go_live(Watch *watch) {
    watch->is_live = true;
    publish(watch);
}

void watch_conclude(Watch *watch, RunState state, const char *failure) {
    write_report(watch, state, failure);
}
