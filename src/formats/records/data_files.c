// From a name that a user gave to the files that it stands for.
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "formats/megatron.h"
#include "formats/records/folders.h"
#include "formats/records/hub_files.h"
#include "formats/records/input.h"

typedef struct {
    Arena *arena;
    const char *name;
    const RecordOptions *options;
    DataFiles *files;
} Search;

static bool read_status(const char *path, struct stat *status, Error *error) {
    return stat(path, status) == 0 || file_cannot_read(path, error);
}

static bool add_pair(const Search *search, const char *prefix, Error *error) {
    for (int64_t index = search->files->count - 1; index >= 0; index--) {
        const DataFile *file = &search->files->items[index];
        if (file->format == FORMAT_MEGATRON && strcmp(file->path, prefix) == 0) {
            return true;
        }
    }
    struct stat index;
    struct stat tokens;
    if (!read_status(arena_format(search->arena, "%s.idx", prefix), &index, error) ||
        !read_status(arena_format(search->arena, "%s.bin", prefix), &tokens, error)) {
        return error_prefix(error, "Megatron's data is a .idx and a .bin of one name");
    }
    array_push(search->files, (DataFile){prefix, FORMAT_MEGATRON, index.st_size + tokens.st_size});
    return true;
}

// A file that exists is what its name means, even beside a pair that has the name as its prefix.
static const char *find_pair(Arena *arena, const char *path) {
    bool may_be_pair = path_format(path) == FORMAT_MEGATRON || !file_exists(path);
    return may_be_pair ? megatron_prefix(arena, path) : NULL;
}

static bool add_file(const Search *search, const char *path, Error *error) {
    const char *prefix = find_pair(search->arena, path);
    if (prefix != NULL) {
        return add_pair(search, prefix, error);
    }
    struct stat status;
    if (!read_status(path, &status, error)) {
        return false;
    }
    if (!S_ISREG(status.st_mode)) {
        array_push(search->files, (DataFile){path, .is_pipe = true});
        return true;
    }
    Input input;
    // What there is to say of the contents is said when they are read.
    if (input_open(&input, path, &(RecordOptions){search->options->format}, error)) {
        array_push(search->files, (DataFile){path, input.format, status.st_size});
    }
    input_close(&input);
    return !error_failed(error);
}

static void report_left_out(const Search *search, const Paths *paths, const char *reason) {
    if (paths->count > 0) {
        report_message(search->options->reporter, "%s: leaving out %s: %s", search->name, reason,
                       paths_describe(search->arena, paths));
    }
}

static void report_mixed_formats(const Search *search, int64_t first) {
    const DataFile *files = search->files->items;
    for (int64_t index = first + 1; index < search->files->count; index++) {
        if (files[index].format != files[first].format) {
            report_message(search->options->reporter,
                           "%s: reading files of several formats, such as %s (%s) and %s (%s)",
                           search->name, files[first].path, data_format_name(files[first].format),
                           files[index].path, data_format_name(files[index].format));
            return;
        }
    }
}

// A file that cannot be read is an error if its name promises rows, and is else left out.
static bool add_listed(const Search *search, const Listing *listing, Error *error) {
    int64_t first = search->files->count;
    Paths unknown = {0};
    int64_t failures = 0;
    Error first_failure = {0};
    for (int64_t index = 0; index < listing->files.count && !error_failed(error); index++) {
        const char *path = listing->files.items[index];
        Error failure = {0};
        if (add_file(search, path, &failure)) {
            continue;
        }
        if (path_format(path) != FORMAT_AUTO) {
            *error = failure;
        }
        first_failure = failures++ == 0 ? failure : first_failure;
        const char *extension = strrchr(path, '.');
        if (extension == NULL || strcasecmp(extension, ".png") != 0) { // rows may name those
            array_push(&unknown, path);
        }
    }
    if (!error_failed(error) && failures == listing->files.count) {
        error_record(error, ERROR_INPUT, "%s: %s data files%s%s", search->name,
                     folder_exists(search->name) ? "holds no" : "matches no",
                     failures > 0 ? "; " : "", first_failure.message);
    }
    report_left_out(search, &listing->left_out, "what is hidden, empty or about the data");
    if (!error_failed(error)) {
        report_left_out(search, &unknown, "files of no known format");
        report_mixed_formats(search, first);
    }
    array_free(&unknown);
    return !error_failed(error);
}

// So that a copy of a whole data set does not train on its test files.
static void drop_other_splits(const Search *search, Paths *files) {
    size_t root_size = strlen(search->name);
    Paths inner = {0};
    Paths dropped = {0};
    for (int64_t index = 0; index < files->count; index++) {
        array_push(&inner, files->items[index] + root_size);
    }
    NamedSplit chosen = paths_choose_split(&inner, search->options->split);
    files->count = 0;
    for (int64_t index = 0; index < inner.count; index++) {
        NamedSplit split = path_split(inner.items[index]);
        bool is_kept = chosen == NAMED_NONE || split == chosen ||
                       (split == NAMED_NONE && chosen == NAMED_TRAIN);
        array_push(is_kept ? files : &dropped, inner.items[index] - root_size);
    }
    report_left_out(search, &dropped, "other splits (a glob takes all)");
    array_free(&inner);
    array_free(&dropped);
}

static bool add_many(const Search *search, Error *error) {
    Listing listing = {search->arena};
    if (folder_exists(search->name)) {
        list_folder(&listing, search->name, error);
        drop_other_splits(search, &listing.files);
    } else if (is_hub_dataset(search->name)) {
        hub_files_fetch(search->arena, search->name, search->options, &listing.files, error);
    } else {
        list_glob(&listing, search->name, error);
    }
    bool ok = !error_failed(error) && add_listed(search, &listing, error);
    array_free(&listing.files);
    array_free(&listing.left_out);
    return ok;
}

bool data_files_find(Arena *arena, const char *name, const RecordOptions *options, DataFiles *files,
                     Error *error) {
    static const RecordOptions DEFAULTS = {0};
    name = path_expand_home(arena, name);
    Search search = {arena, name, options != NULL ? options : &DEFAULTS, files};
    struct stat status;
    if (stat(name, &status) == 0) {
        return S_ISDIR(status.st_mode) ? add_many(&search, error) : add_file(&search, name, error);
    }
    if (find_pair(arena, name) == NULL && (is_glob(name) || is_hub_dataset(name))) {
        return add_many(&search, error);
    }
    if (strstr(name, "://") != NULL) {
        return error_set(error, ERROR_INPUT,
                         "%s: is an address; download the file, or name a data set on the hub as "
                         "hf://datasets/OWNER/NAME",
                         name);
    }
    return add_file(&search, name, error);
}
