#include "formats/records/file_names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/prefix.h"

enum {
    MAX_DESCRIBED = 12
};

static int compare_paths(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

void paths_sort(Paths *paths) {
    if (paths->count > 1) {
        qsort(paths->items, (size_t)paths->count, sizeof *paths->items, compare_paths);
    }
}

void paths_add_new(Paths *paths, const char *path) {
    for (int64_t index = paths->count - 1; index >= 0; index--) {
        if (strcmp(paths->items[index], path) == 0) {
            return;
        }
    }
    array_push(paths, path);
}

const char *paths_describe(Arena *arena, const Paths *paths) {
    const char *text = "";
    for (int64_t index = 0; index < paths->count && index < MAX_DESCRIBED; index++) {
        text = arena_format(arena, "%s%s%s", text, index > 0 ? ", " : "", paths->items[index]);
    }
    int more = (int)(paths->count - MAX_DESCRIBED);
    return more > 0 ? arena_format(arena, "%s and %d more", text, more) : text;
}

// Whether the first `size` bytes of `text` are one of the `words`, which spaces part, in any case.
static bool is_among(const char *text, size_t size, const char *words) {
    while (*words != '\0') {
        size_t word_size = strcspn(words, " ");
        if (word_size == size && strncasecmp(text, words, size) == 0) {
            return true;
        }
        words += word_size + (words[word_size] == ' ');
    }
    return false;
}

DataFormat path_format(const char *path) {
    static const char *const EXTENSIONS[] = {
        [FORMAT_JSON] = ".jsonl .json .ndjson .jsonlines",
        [FORMAT_CSV] = ".csv .tsv .tab",
        [FORMAT_TEXT] = ".txt .text .md",
        [FORMAT_PARQUET] = ".parquet .pq",
        [FORMAT_MEGATRON] = ".idx .bin",
    };
    const char *end = path + strlen(path);
    const char *dot = strrchr(path, '.');
    if (dot != NULL && is_among(dot, (size_t)(end - dot), ".gz .gzip .zst .zstd")) {
        end = dot;
        dot = memrchr(path, '.', (size_t)(end - path));
    }
    for (DataFormat format = FORMAT_JSON; dot != NULL && format < COUNT_OF(EXTENSIONS); format++) {
        if (is_among(dot, (size_t)(end - dot), EXTENSIONS[format])) {
            return format;
        }
    }
    return FORMAT_AUTO;
}

bool path_is_auxiliary(const char *path) {
    static const char STEMS[] = "readme license licence copying notice changelog citation "
                                "dataset_info dataset_infos dataset_dict croissant requirements";
    const char *name = path;
    // Spark's _SUCCESS, a Mac's __MACOSX and Office's ~$ files are hidden in their own ways.
    while (name[0] != '.' && name[0] != '_' && !has_prefix(name, "~$")) {
        const char *slash = strchr(name, '/');
        if (slash == NULL) {
            return is_among(name, strcspn(name, "."), STEMS) ||
                   strncasecmp(name, "readme", strlen("readme")) == 0;
        }
        name = slash + 1;
    }
    return true;
}

bool is_glob(const char *pattern) {
    return strpbrk(pattern, "*?[") != NULL;
}

static const char *next_part(const char *path) {
    const char *slash = strchr(path, '/');
    return slash != NULL ? slash + 1 : path + strlen(path);
}

static bool first_parts_match(const char *pattern, const char *path) {
    char pattern_part[NAME_MAX + 1];
    char name[NAME_MAX + 1];
    snprintf(pattern_part, sizeof pattern_part, "%.*s", (int)strcspn(pattern, "/"), pattern);
    snprintf(name, sizeof name, "%.*s", (int)strcspn(path, "/"), path);
    return fnmatch(pattern_part, name, FNM_NOESCAPE) == 0;
}

// After a mismatch only the last `**` need take more, so that no pattern takes exponential time.
bool glob_matches(const char *pattern, const char *path) {
    const char *after_stars = NULL;
    const char *untaken = NULL;
    while (*path != '\0') {
        if (is_among(pattern, strcspn(pattern, "/"), "**")) {
            pattern = next_part(pattern);
            after_stars = pattern;
            untaken = path;
        } else if (*pattern != '\0' && first_parts_match(pattern, path)) {
            pattern = next_part(pattern);
            path = next_part(path);
        } else if (after_stars != NULL) {
            untaken = next_part(untaken);
            pattern = after_stars;
            path = untaken;
        } else {
            return false;
        }
    }
    return *pattern == '\0';
}

NamedSplit path_split(const char *path) {
    static const char *const WORDS[] = {
        [NAMED_TRAIN] = "train training",
        [NAMED_VALIDATION] = "validation valid val dev",
        [NAMED_TEST] = "test testing eval evaluation",
    };
    while (*path != '\0') {
        size_t size = 0;
        while (isalpha((unsigned char)path[size])) {
            size++;
        }
        for (NamedSplit split = NAMED_TRAIN; split < NAMED_SPLIT_COUNT; split++) {
            if (is_among(path, size, WORDS[split])) {
                return split;
            }
        }
        path += size > 0 ? size : 1;
    }
    return NAMED_NONE;
}

NamedSplit paths_choose_split(const Paths *paths, DataSplit wanted) {
    bool has[NAMED_SPLIT_COUNT] = {false};
    for (int64_t index = 0; index < paths->count; index++) {
        has[path_split(paths->items[index])] = true;
    }
    NamedSplit evaluation = has[NAMED_VALIDATION] ? NAMED_VALIDATION : NAMED_TEST;
    NamedSplit split = wanted == SPLIT_TRAIN ? NAMED_TRAIN : evaluation;
    return has[split] ? split : NAMED_NONE;
}
