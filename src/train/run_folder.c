#include "train/run_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "train/ranks.h"
#include "train/run_model.h"
#include "train/run_place.h"
#include "train/run_record.h"
#include "train/run_stage.h"

#define RUN_FILE "run.json"

enum {
    RUN_FORMAT_VERSION = 1
};

// All that a run writes, but for its checkpoints and its images.
static const char *const OWN_NAMES[] = {
    RUN_FILE,        "model",           RUN_METRICS_FILE, "recipe.yaml",  RUN_STAGE,
    RUN_REPORT_FILE, RUN_EVENTS_FOLDER, RUN_PROFILE_FILE, RUN_TRACE_FILE, RUN_LOADS_FILE,
};

const char *run_folder_entry(RunFolder *folder, const char *name) {
    return arena_format(&folder->arena, "%s/%s", folder->path, name);
}

static const char *checkpoint_path(RunFolder *folder, int64_t step) {
    return checkpoint_store_path(&folder->checkpoints, step, &folder->arena);
}

// The system releases the lock however the process ends, so it is never stale.
static bool lock(RunFolder *folder, Error *error) {
    folder->lock = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->lock < 0) {
        return error_set(error, ERROR_INPUT, "output_dir: %s: cannot open: %s", folder->path,
                         strerror(errno));
    }
    folder->is_locked = true;
    if (flock(folder->lock, LOCK_EX | LOCK_NB) == 0) {
        return true;
    }
    if (errno == EWOULDBLOCK) {
        return error_set(error, ERROR_INPUT, "%s is in use by another run", folder->path);
    }
    report_message(folder->reporter, "%s cannot be locked (%s): start no second run on it",
                   folder->path, strerror(errno));
    return true;
}

static bool refuse_entry(const RunFolder *folder, const char *path, Error *error) {
    return error_set(error, ERROR_INPUT,
                     "%s exists, and is not the work of a run in %s; move it away, or choose "
                     "another output_dir",
                     path, folder->path);
}

static bool check_unused(RunFolder *folder, Error *error) {
    for (int64_t index = 0; index < COUNT_OF(OWN_NAMES); index++) {
        const char *path = run_folder_entry(folder, OWN_NAMES[index]);
        if (path_is_taken(path)) {
            return refuse_entry(folder, path, error);
        }
    }
    const char *samples = run_folder_entry(folder, RUN_SAMPLES_FOLDER);
    return !folder->gets_pictures || !path_is_taken(samples) ||
           refuse_entry(folder, samples, error);
}

// Keeps the record only if the run finished: an unfinished one goes by its checkpoints.
static bool read_run_file(RunFolder *folder, const char *path, Error *error) {
    json_object *run = json_read_file(path, error);
    if (run == NULL) {
        return false;
    }
    json_integer(run, "format_version", 1, RUN_FORMAT_VERSION, error);
    json_object *record = json_mapping(run, "run", error);
    if (json_boolean(run, "finished", error) && run_record_check(record, error)) {
        folder->record = json_object_get(record);
    }
    json_object_put(run);
    return !error_failed(error) ||
           error_prefix(error, "%s is not a run's record that this version can read", path);
}

static int64_t step_before(const CheckpointStore *store, int64_t step) {
    return ranks_follow(store->comm, checkpoint_store_before(store, step));
}

static bool find_checkpoint(RunFolder *folder, Error *error) {
    CheckpointStore *store = &folder->checkpoints;
    int64_t last = step_before(store, INT64_MAX);
    for (int64_t step = last; step > 0; step = step_before(store, step)) {
        Error failure = {0};
        bool is_damaged = false;
        folder->checkpoint =
            checkpoint_open(checkpoint_path(folder, step), store->comm, &is_damaged, &failure);
        if (folder->checkpoint != NULL && checkpoint_position(folder->checkpoint).steps != step) {
            return error_set(error, ERROR_INPUT, "%s holds step %" PRId64 "; give it its name back",
                             checkpoint_path(folder, step),
                             checkpoint_position(folder->checkpoint).steps);
        }
        if (folder->checkpoint != NULL) {
            json_object_put(folder->record);
            folder->record = json_object_get(checkpoint_record(folder->checkpoint));
            store->saved_step = step;
            return true;
        }
        if (!is_damaged) {
            return error_set(error, failure.kind, "%s", failure.message);
        }
        report_message(folder->reporter, "passing over a damaged checkpoint: %s", failure.message);
    }
    return last == 0 || error_set(error, ERROR_INPUT,
                                  "no checkpoint in %s is a whole one of ingot's; to start afresh, "
                                  "remove them or choose another output_dir",
                                  folder->path);
}

// Sets the record and `is_finished` by what lies beside the checkpoints.
static bool inspect(RunFolder *folder, const Recipe *recipe, Error *error) {
    const char *run_path = run_folder_entry(folder, RUN_FILE);
    const char *model_path = run_folder_entry(folder, "model");
    bool is_marked = path_is_taken(run_path);
    bool has_model = path_is_taken(model_path);
    if (is_marked && !read_run_file(folder, run_path, error)) {
        if (!has_model && checkpoint_store_before(&folder->checkpoints, INT64_MAX) > 0) {
            error_add_context(error, "to resume from the checkpoints, move " RUN_FILE " away");
        }
        return false;
    }
    folder->is_finished = folder->record != NULL && (has_model || !recipe->save);
    return folder->is_finished || !has_model || refuse_entry(folder, model_path, error);
}

static bool inspect_for_all(RunFolder *folder, const Job *job, Error *error) {
    if (comm_rank(job->comm) == 0 && folder_exists(folder->path) && lock(folder, error)) {
        inspect(folder, job->recipe, error);
    }
    if (!comm_agree(job->comm, error)) {
        return false;
    }
    folder->is_finished = ranks_follow_flag(job->comm, folder->is_finished);
    json_object *record = ranks_follow_json(job->comm, folder->record);
    json_object_put(folder->record);
    folder->record = record;
    return true;
}

static bool find_start(RunFolder *folder, Comm *comm, Error *error) {
    if (find_checkpoint(folder, error) && folder->is_locked && folder->checkpoint == NULL &&
        !path_is_taken(run_folder_entry(folder, RUN_FILE))) {
        check_unused(folder, error);
    }
    return comm_agree(comm, error);
}

// A shell's completion adds one, which messages would show doubled.
static const char *without_last_slashes(Arena *arena, const char *path) {
    int64_t size = (int64_t)strlen(path);
    while (size > 1 && path[size - 1] == '/') {
        size--;
    }
    return arena_copy(arena, path, size);
}

bool run_folder_open(RunFolder *folder, const Job *job, Error *error) {
    const Recipe *recipe = job->recipe;
    *folder = (RunFolder){.gets_pictures = recipe_is_flow(recipe), .reporter = job->reporter};
    if (recipe->output_dir == NULL) {
        error_record(error, ERROR_INPUT, "output_dir is not set: give output_dir=FOLDER");
    }
    if (!comm_agree(job->comm, error) || recipe->output_dir == NULL) {
        return false;
    }
    folder->path = without_last_slashes(&folder->arena, recipe->output_dir);
    folder->checkpoints = (CheckpointStore){folder->path, recipe->save_total_limit, 0, job->comm};
    if (!inspect_for_all(folder, job, error)) {
        return false;
    }
    return folder->is_finished || (run_place_check(folder->path, job->comm, error) &&
                                   find_start(folder, job->comm, error));
}

void run_folder_close_checkpoint(RunFolder *folder) {
    checkpoint_close(folder->checkpoint);
    folder->checkpoint = NULL;
}

void run_folder_close(RunFolder *folder) {
    run_folder_close_checkpoint(folder);
    json_object_put(folder->record);
    if (folder->is_locked) {
        close(folder->lock);
    }
    arena_free(&folder->arena);
    *folder = (RunFolder){0};
}

static bool write_run_file(RunFolder *folder, bool finished, Error *error) {
    json_object *run = json_object_new_object();
    json_object_object_add(run, "format_version", json_object_new_int(RUN_FORMAT_VERSION));
    json_object_object_add(run, "finished", json_object_new_boolean(finished));
    json_object_object_add(run, "run", json_object_get(folder->record));
    bool ok = json_write_file(run_folder_entry(folder, RUN_FILE), run, error) &&
              folder_sync(folder->path, error);
    json_object_put(run);
    return ok;
}

// Such as "run.json.812-5040.partial", which a FileWriter leaves if it is killed.
static bool is_own_temporary(RunFolder *folder, const char *name) {
    for (int64_t index = 0; index < COUNT_OF(OWN_NAMES); index++) {
        const char *pattern =
            arena_format(&folder->arena, "%s.[0-9]*-[0-9]*.partial", OWN_NAMES[index]);
        if (fnmatch(pattern, name, 0) == 0) {
            return true;
        }
    }
    return false;
}

bool run_folder_tidy(RunFolder *folder, const Recipe *recipe, Error *error) {
    DIR *listing = folder->is_locked ? opendir(folder->path) : NULL;
    if (listing == NULL) {
        return true;
    }
    for (struct dirent *entry = readdir(listing); entry != NULL; entry = readdir(listing)) {
        if (strcmp(entry->d_name, RUN_STAGE) == 0 || is_own_temporary(folder, entry->d_name)) {
            path_remove(run_folder_entry(folder, entry->d_name), error);
        }
    }
    closedir(listing);
    // The kill may have come between the last checkpoint's rename and its sync.
    return !error_failed(error) && folder_sync(folder->path, error) &&
           (!recipe->save || checkpoint_store_prune(&folder->checkpoints, error));
}

bool run_folder_begin(RunFolder *folder, const Recipe *recipe, json_object *record, Error *error) {
    json_object_put(folder->record);
    folder->record = record;
    // Another run may have made the folder since this one looked.
    if (!folder->is_locked && !(folder_create(folder->path, error) && lock(folder, error) &&
                                check_unused(folder, error))) {
        return false;
    }
    return write_run_file(folder, false, error) &&
           recipe_write(recipe, run_folder_entry(folder, "recipe.yaml"), error);
}

bool run_folder_finish(RunFolder *folder, const Job *job, int64_t step, Error *error) {
    if (!job->recipe->save) {
        return write_run_file(folder, true, error);
    }
    // The mark comes before the rename, so that model/ in an unfinished run is never the run's own.
    const char *stage = run_folder_entry(folder, RUN_STAGE);
    if (run_model_write(job, checkpoint_path(folder, step), stage, error)) {
        write_run_file(folder, true, error);
    }
    return run_stage_publish(folder->path, run_folder_entry(folder, "model"), error);
}
