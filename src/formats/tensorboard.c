#include "formats/tensorboard.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/integer.h"
#include "base/memory.h"
#include "base/prefix.h"
#include "formats/tensorboard_record.h"

// Readers take the files in the order of their names, which have ten digits between these two.
#define NAME_PREFIX "events.out.tfevents."
#define NAME_SUFFIX ".ingot"

enum {
    NAME_DIGITS = 10,
    OPENING_RECORDS = 2, // the version and the start
};

struct EventLog {
    Arena arena;
    const char *folder;
    EventEncoder encoder;
    int64_t next_step; // the one after the last that was added again

    struct dirent **earlier; // the folder's files, in order
    int earlier_count;
    int current;        // the one that is being compared
    FILE *current_file; // NULL until it is opened
    int64_t kept;       // its bytes that have matched

    const char *path; // of the new file, once it is made
    FILE *file;
};

static int is_own_file(const struct dirent *entry) {
    if (!has_prefix(entry->d_name, NAME_PREFIX)) {
        return false;
    }
    const char *digits = entry->d_name + strlen(NAME_PREFIX);
    return strspn(digits, "0123456789") == NAME_DIGITS &&
           strcmp(digits + NAME_DIGITS, NAME_SUFFIX) == 0;
}

EventLog *event_log_open(const char *folder) {
    EventLog *log = NEW(EventLog);
    log->folder = arena_string(&log->arena, folder);
    event_encoder_start(&log->encoder);
    int count = scandir(folder, &log->earlier, is_own_file, alphasort);
    log->earlier_count = count > 0 ? count : 0;
    return log;
}

void event_log_close(EventLog *log) {
    if (log == NULL) {
        return;
    }
    if (log->current_file != NULL) {
        fclose(log->current_file);
    }
    if (log->file != NULL) {
        fclose(log->file);
    }
    for (int index = 0; index < log->earlier_count; index++) {
        free(log->earlier[index]);
    }
    free(log->earlier);
    event_encoder_free(&log->encoder);
    arena_free(&log->arena);
    free(log);
}

static const char *current_path(EventLog *log) {
    return arena_format(&log->arena, "%s/%s", log->folder, log->earlier[log->current]->d_name);
}

// False if the file has no whole opening, and so nothing that a reader could reach.
static bool open_current(EventLog *log) {
    log->kept = 0;
    log->current_file = fopen(current_path(log), "rbe");
    if (log->current_file == NULL) {
        return false;
    }
    for (int record = 0; record < OPENING_RECORDS; record++) {
        if (!event_record_skip(&log->encoder, log->current_file)) {
            return false;
        }
    }
    log->kept = ftello(log->current_file);
    return true;
}

// Cuts the current file after what has matched. It is not removed even if nothing is left, as a
// TensorBoard that is running may be reading it.
static bool leave_current(EventLog *log, Error *error) {
    if (log->current_file != NULL) {
        fclose(log->current_file);
        log->current_file = NULL;
    }
    const char *path = current_path(log);
    log->current++;
    return truncate(path, log->kept) == 0 || file_cannot_write(path, error);
}

// Whether the earlier files go on with the encoded event. Those that do not are left behind, so
// after the first difference none remains. With `may_match` false, none does.
static bool match_earlier(EventLog *log, bool may_match, Error *error) {
    while (log->current < log->earlier_count && !error_failed(error)) {
        bool is_open = log->current_file != NULL || open_current(log);
        if (is_open && may_match && event_record_matches(&log->encoder, log->current_file)) {
            log->kept = ftello(log->current_file);
            return true;
        }
        leave_current(log, error);
    }
    return false;
}

static bool write_record(EventLog *log, Error *error) {
    const Buffer *record = &log->encoder.record;
    return fwrite(record->bytes, (size_t)record->size, 1, log->file) == 1 ||
           file_cannot_write(log->path, error);
}

// The time, unless a name has reached it: the clock may be behind, or the last start a moment ago.
static int64_t next_file_number(const EventLog *log) {
    if (log->earlier_count == 0) {
        return time(NULL);
    }
    const char *last = log->earlier[log->earlier_count - 1]->d_name;
    return max64(time(NULL), strtoll(last + strlen(NAME_PREFIX), NULL, 10) + 1);
}

static bool begin_file(EventLog *log, Error *error) {
    match_earlier(log, false, error);
    if (error_failed(error) || !folder_create(log->folder, error)) {
        return false;
    }
    log->path = arena_format(&log->arena, "%s/" NAME_PREFIX "%0*" PRId64 NAME_SUFFIX, log->folder,
                             NAME_DIGITS, next_file_number(log));
    log->file = fopen(log->path, "wbxe");
    if (log->file == NULL) {
        return file_cannot_write(log->path, error);
    }
    event_encode_version(&log->encoder);
    write_record(log, error);
    event_encode_start(&log->encoder, log->next_step);
    return write_record(log, error) && !error_failed(error);
}

bool event_log_add(EventLog *log, int64_t step, const EventScalar *scalars, int count,
                   Error *error) {
    if (log->file == NULL) {
        event_encode_scalars(&log->encoder, step, scalars, count);
        if (match_earlier(log, true, error)) {
            log->next_step = step + 1;
            return true;
        }
        if (!begin_file(log, error)) {
            return false;
        }
    }
    event_encode_scalars(&log->encoder, step, scalars, count);
    return write_record(log, error);
}

bool event_log_flush(EventLog *log, Error *error) {
    return (log->file != NULL || begin_file(log, error)) &&
           (fflush(log->file) == 0 || file_cannot_write(log->path, error));
}
