#include "formats/hub_access.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/environment.h"
#include "base/file.h"
#include "base/integer.h"

enum {
    TRIES = 5,
    MAX_STALL_SECONDS = 3600
};

static bool is_switched_on(const char *value) {
    return strcmp(value, "1") == 0 || strcasecmp(value, "true") == 0 ||
           strcasecmp(value, "yes") == 0 || strcasecmp(value, "on") == 0;
}

bool hub_is_offline(void) {
    return is_switched_on(
        environment_or("HF_HUB_OFFLINE", environment_or("TRANSFORMERS_OFFLINE", "")));
}

// The path that a variable holds, or else `name` in the folder `parent`; NULL if there is neither.
static const char *configured_path(Arena *arena, const char *variable, const char *parent,
                                   const char *name) {
    const char *path = environment_or(variable, NULL);
    if (path == NULL) {
        return parent != NULL ? arena_format(arena, "%s/%s", parent, name) : NULL;
    }
    return path_expand_home(arena, path);
}

static const char *read_token(Arena *arena, const char *home) {
    Buffer contents = {0};
    Error ignored = {0};
    const char *path = configured_path(arena, "HF_TOKEN_PATH", home, "token");
    if (path != NULL) {
        file_read(path, &contents, &ignored);
    }
    const char *text = environment_or(
        "HF_TOKEN", environment_or("HUGGING_FACE_HUB_TOKEN", buffer_string(&contents)));
    text += strspn(text, " \t\r\n");
    const char *token = arena_copy(arena, text, (int64_t)strcspn(text, " \t\r\n"));
    buffer_free(&contents);
    bool is_disabled = is_switched_on(environment_or("HF_HUB_DISABLE_IMPLICIT_TOKEN", ""));
    return token[0] == '\0' || is_disabled ? NULL : token;
}

bool hub_read_environment(HubClient *client, HubCache *cache, Error *error) {
    Arena *arena = client->arena;
    const char *caches =
        configured_path(arena, "XDG_CACHE_HOME", environment_or("HOME", NULL), ".cache");
    const char *home = configured_path(arena, "HF_HOME", caches, "huggingface");
    const char *variable =
        environment_or("HF_HUB_CACHE", NULL) ? "HF_HUB_CACHE" : "HUGGINGFACE_HUB_CACHE";
    const char *root = configured_path(arena, variable, home, "hub");
    if (root == NULL) {
        return error_set(error, ERROR_INPUT, "there is no folder for downloads: set HF_HOME");
    }
    char *endpoint = arena_string(arena, environment_or("HF_ENDPOINT", "https://huggingface.co"));
    for (size_t size = strlen(endpoint); size > 0 && endpoint[size - 1] == '/'; size--) {
        endpoint[size - 1] = '\0';
    }
    if (!http_is_url(endpoint)) {
        return error_set(error, ERROR_INPUT, "HF_ENDPOINT must start with https:// or http://");
    }
    *cache = hub_cache_open(arena, root, client->repository, client->is_dataset);
    client->endpoint = endpoint;
    client->token = read_token(arena, home);
    return true;
}

bool hub_connect(HubClient *client, bool is_cached, Error *error) {
    int64_t stall = strtol(environment_or("HF_HUB_DOWNLOAD_TIMEOUT", "30"), NULL, 10);
    client->http = http_client_create((int)min64(max64(stall, 1), MAX_STALL_SECONDS), error);
    client->tries = is_cached ? 1 : TRIES;
    return client->http != NULL;
}

void hub_confirm(HubClient *client) {
    client->is_found = true;
    client->tries = TRIES;
}

bool hub_is_name(const char *text, int max_parts) {
    int parts = 0;
    bool starts_part = true;
    for (const char *cursor = text; *cursor != '\0'; cursor++) {
        bool is_word = isalnum((unsigned char)*cursor) || *cursor == '_';
        if (!is_word && (starts_part || strchr("-.+/", *cursor) == NULL)) {
            return false;
        }
        parts += starts_part;
        starts_part = *cursor == '/';
    }
    return !starts_part && parts <= max_parts;
}

bool hub_refuse(const HubClient *client, const char *revision, const HubFile *file, Error *error) {
    const char *kind = client->is_dataset ? "data set" : "model";
    const char *remedy = client->token != NULL
                             ? "check that your token (HF_TOKEN) is valid and may read it"
                             : "set HF_TOKEN to a token that may read it";
    if (strcmp(file->reason, "GatedRepo") == 0) {
        return error_set(error, ERROR_INPUT, "the %s is gated: ask for access at %s, and %s", kind,
                         hub_client_page(client), remedy);
    }
    if (strcmp(file->reason, "RevisionNotFound") == 0) {
        return error_set(error, ERROR_INPUT, "the %s has no revision \"%s\"", kind, revision);
    }
    if (strcmp(file->reason, "EntryNotFound") == 0 || client->is_found) {
        return error_set(error, ERROR_INPUT, "the %s at %s has no %s (HTTP status %d)", kind,
                         client->endpoint, file->name, file->status);
    }
    return error_set(error, ERROR_INPUT,
                     "%s has no such %s (HTTP status %d): check the spelling; if the %s is "
                     "private or gated, %s",
                     client->endpoint, kind, file->status, kind, remedy);
}
