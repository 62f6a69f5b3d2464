#include "formats/records/hub_choice.h"

#include <fnmatch.h>
#include <string.h>
#include <strings.h>

#include "base/prefix.h"
#include "formats/yaml_file.h"

#define SHARD_GLOB "-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9]*"

enum {
    MAX_OFFERS = 1000
};

typedef struct {
    Arena *arena;
    const HubQuery *query;
    const Paths *names;
    Paths *chosen;
    Error *error;
} Choice;

static const char *describe_split(const Choice *choice) {
    return choice->query->split == SPLIT_TRAIN ? "train" : "validation or test";
}

static bool is_data(const char *name) {
    return !path_is_auxiliary(name) && path_format(name) != FORMAT_AUTO;
}

// A glob for the file and those that are numbered like it: "data/train-*.parquet".
static const char *generalize(Arena *arena, const char *name) {
    const char *base = basename(name);
    const char *number = base + strcspn(base, "0123456789");
    const char *extension = strrchr(number, '.');
    if (extension == NULL) {
        return name;
    }
    return arena_format(arena, "%.*s*%s", (int)(number - name), name, extension);
}

static bool offer_files(const Choice *choice, const Paths *names, const char *problem) {
    Paths globs = {0};
    for (int64_t index = 0; index < names->count && globs.count < MAX_OFFERS; index++) {
        if (is_data(names->items[index])) {
            paths_add_new(&globs, generalize(choice->arena, names->items[index]));
        }
    }
    if (globs.count == 0) {
        error_record(choice->error, ERROR_INPUT,
                     "%s; it has no JSON, CSV, text or Parquet files, and scripts are not run",
                     problem);
    } else {
        error_record(choice->error, ERROR_INPUT,
                     "%s; name the files as hf://datasets/%s/GLOB, where it has %s", problem,
                     choice->query->repository, paths_describe(choice->arena, &globs));
    }
    array_free(&globs);
    return false;
}

// The same for "a.idx" and "a.bin", and for their prefix.
static const char *strip_pair_extension(Arena *arena, const char *name) {
    bool is_half = path_format(name) == FORMAT_MEGATRON;
    return is_half ? arena_copy(arena, name, strrchr(name, '.') - name) : name;
}

// A name that is given in full is taken whatever it is, and brings the other half of a pair.
static void add_matches(const Choice *choice, const char *pattern, Paths *matches) {
    pattern += has_prefix(pattern, "./") ? 2 : 0;
    const char *prefix = strip_pair_extension(choice->arena, pattern);
    const char *inside = arena_format(choice->arena, "%s/**", pattern);
    for (int64_t index = 0; index < choice->names->count; index++) {
        const char *name = choice->names->items[index];
        const char *stem = strip_pair_extension(choice->arena, name);
        if (strcmp(name, pattern) == 0 || (stem != name && glob_matches(prefix, stem)) ||
            (is_data(name) && (glob_matches(pattern, name) || glob_matches(inside, name)))) {
            array_push(matches, name);
        }
    }
}

// Files of one group are parts of one thing: they have one format, lie in one folder (or under one
// that is named for their split), and if they are numbered shards, have one stem.
static const char *find_group(Arena *arena, const char *name) {
    size_t size = 0;
    for (const char *slash = strchr(name, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        if (path_split(arena_copy(arena, name, slash - name)) != NAMED_NONE) {
            return arena_format(arena, "%.*s %d", (int)size, name, path_format(name));
        }
        size = (size_t)(slash + 1 - name);
    }
    for (const char *dash = strchr(name + size, '-'); dash != NULL; dash = strchr(dash + 1, '-')) {
        size = fnmatch(SHARD_GLOB, dash, 0) == 0 ? (size_t)(dash - name) : size;
    }
    return arena_format(arena, "%.*s %d", (int)size, name, path_format(name));
}

// The files named for the split. If none is named for training, those named for no split are meant.
static bool choose_by_names(const Choice *choice, const char *folder) {
    Paths data = {0};
    add_matches(choice, folder, &data);
    int64_t count = 0;
    for (int64_t index = 0; index < data.count; index++) {
        data.items[count] = data.items[index];
        count += fnmatch("*.md", data.items[index], 0) != 0;
    }
    data.count = count;
    NamedSplit split = paths_choose_split(&data, choice->query->split);
    bool has_split = split != NAMED_NONE || choice->query->split == SPLIT_TRAIN;
    for (int64_t index = 0; has_split && index < data.count; index++) {
        if (path_split(data.items[index]) == split) {
            array_push(choice->chosen, data.items[index]);
        }
    }
    array_free(&data);
    return choice->chosen->count > 0 ||
           offer_files(choice, choice->names,
                       arena_format(choice->arena, "no file is named for a %s split",
                                    describe_split(choice)));
}

static bool require_one_group(const Choice *choice) {
    const Paths *chosen = choice->chosen;
    const char *group = find_group(choice->arena, chosen->items[0]);
    for (int64_t index = 1; index < chosen->count; index++) {
        if (strcmp(find_group(choice->arena, chosen->items[index]), group) != 0) {
            return offer_files(choice, chosen, "several sets of files could be meant");
        }
    }
    return true;
}

// Only the lines of the key `configs` in the card's YAML head are parsed, since nothing else in it
// should stop a run. Returns a mapping, or NULL.
static json_object *parse_card(Arena *arena, const char *card, Error *error) {
    const char *head_end = has_prefix(card, "---") ? strstr(card, "\n---") : NULL;
    const char *start = strstr(card, "\nconfigs:");
    if (head_end == NULL || start == NULL || start > head_end) {
        return NULL;
    }
    const char *end = strchr(start + 1, '\n');
    while (end < head_end && strchr(" -#]\r\n", end[1]) != NULL) {
        end = strchr(end + 1, '\n');
    }
    json_object *head = NULL;
    if (!yaml_parse(arena_copy(arena, start, end - start), &head, error)) {
        error_add_context(error, "the configs in README.md");
    }
    return head;
}

static const char *read_text(const json_object *object, const char *key) {
    return json_string_or(object, key, "", &(Error){0});
}

static json_object *choose_config(const Choice *choice, json_object *configs) {
    const char *wanted = choice->query->config;
    json_object *found = NULL;
    Paths names = {0};
    for (int64_t index = 0; index < json_count(configs); index++) {
        json_object *config = json_item(configs, index);
        const char *name = read_text(config, "config_name");
        bool is_marked = strcasecmp(read_text(config, "default"), "true") == 0;
        bool is_default =
            is_marked || json_count(configs) == 1 || (!found && strcmp(name, "default") == 0);
        found = (wanted != NULL ? strcmp(name, wanted) == 0 : is_default) ? config : found;
        array_push(&names, name);
    }
    if (found == NULL) {
        error_record(choice->error, ERROR_INPUT, "%s; name one as %s:CONFIG, among %s",
                     wanted != NULL ? "there is no such config" : "it has several configs",
                     choice->query->repository, paths_describe(choice->arena, &names));
    }
    array_free(&names);
    return found;
}

// `paths` is a glob or a list of them.
static bool add_card_paths(const Choice *choice, const char *folder, json_object *paths) {
    bool is_list = json_object_is_type(paths, json_type_array);
    for (int64_t index = 0; index < (is_list ? json_count(paths) : 1); index++) {
        const char *path = json_object_get_string(is_list ? json_item(paths, index) : paths);
        const char *pattern = arena_format(choice->arena, "%s%s", folder, path ? path : "");
        int64_t before = choice->chosen->count;
        add_matches(choice, pattern, choice->chosen);
        if (choice->chosen->count == before) {
            return offer_files(
                choice, choice->names,
                arena_format(choice->arena, "no data file matches README.md's \"%s\"", pattern));
        }
    }
    return choice->chosen->count > 0 || offer_files(choice, choice->names, "the config is empty");
}

// `files` is a list of {split, path}, or else the paths of the train split. A split is taken only
// by its plain name, since one such as "train_sft" has rivals.
static json_object *find_split_paths(DataSplit wanted, json_object *files) {
    if (!json_object_is_type(json_item(files, 0), json_type_object)) {
        return wanted == SPLIT_TRAIN ? files : NULL;
    }
    json_object *paths[NAMED_SPLIT_COUNT] = {NULL};
    for (int64_t index = json_count(files) - 1; index >= 0; index--) {
        const char *split = read_text(json_item(files, index), "split");
        bool is_plain = split[strspn(split, "abcdefghijklmnopqrstuvwxyz")] == '\0';
        paths[is_plain ? path_split(split) : NAMED_NONE] =
            json_member(json_item(files, index), "path");
    }
    if (wanted == SPLIT_TRAIN) {
        return paths[NAMED_TRAIN];
    }
    return paths[NAMED_VALIDATION] != NULL ? paths[NAMED_VALIDATION] : paths[NAMED_TEST];
}

static bool choose_in_config(const Choice *choice, json_object *config) {
    const char *folder = read_text(config, "data_dir");
    bool needs_slash = folder[0] != '\0' && folder[strlen(folder) - 1] != '/';
    folder = arena_format(choice->arena, "%s%s", folder, needs_slash ? "/" : "");
    json_object *files = json_member(config, "data_files");
    if (files == NULL) {
        return choose_by_names(choice, arena_format(choice->arena, "%s**", folder)) &&
               require_one_group(choice);
    }
    json_object *paths = find_split_paths(choice->query->split, files);
    if (paths == NULL) {
        return offer_files(
            choice, choice->names,
            arena_format(choice->arena, "it has no %s split", describe_split(choice)));
    }
    return add_card_paths(choice, folder, paths);
}

// Old cards list configs by name alone, for a script to resolve.
static bool choose_by_card(const Choice *choice, const char *card) {
    json_object *head = parse_card(choice->arena, card, choice->error);
    json_object *configs = json_member(head, "configs");
    if (json_object_is_type(json_item(configs, 0), json_type_object)) {
        json_object *config = choose_config(choice, configs);
        if (config != NULL) {
            choose_in_config(choice, config);
        }
    } else if (choice->query->config != NULL) {
        offer_files(choice, choice->names, "its README.md declares no configs");
    } else if (!error_failed(choice->error)) {
        choose_in_config(choice, NULL);
    }
    json_object_put(head);
    return !error_failed(choice->error);
}

static bool has_folder(const Choice *choice, const char *folder) {
    size_t size = strlen(folder);
    for (int64_t index = 0; index < choice->names->count; index++) {
        const char *name = choice->names->items[index];
        if (strncmp(name, folder, size) == 0 && name[size] == '/') {
            return true;
        }
    }
    return false;
}

bool hub_choose_files(Arena *arena, const HubQuery *query, const Paths *names, const char *card,
                      Paths *chosen, Error *error) {
    Choice choice = {arena, query, names, chosen, error};
    if (query->pattern == NULL) {
        return choose_by_card(&choice, card);
    }
    add_matches(&choice, query->pattern, chosen);
    // A folder gives the wanted split if it has one, as a local folder does.
    if (has_folder(&choice, query->pattern) &&
        paths_choose_split(chosen, query->split) != NAMED_NONE) {
        chosen->count = 0;
        return choose_by_names(&choice, query->pattern);
    }
    return chosen->count > 0 || offer_files(&choice, names, "no data file matches");
}
