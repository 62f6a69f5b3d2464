#include "formats/hub_client.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/excerpt.h"
#include "base/integer.h"
#include "base/prefix.h"
#include "base/sha256.h"

enum {
    MAX_REDIRECTS = 10,
    MAX_WAIT_SECONDS = 60,
    MAX_ANSWER_SIZE = 256 << 20,
    MAX_LISTING_PAGES = 10000,
    COMMIT_DIGITS = 40
};

static bool is_hexadecimal(const char *text, size_t digits) {
    return text != NULL && strlen(text) == digits && strspn(text, "0123456789abcdef") == digits;
}

bool hub_is_commit(const char *text) {
    return is_hexadecimal(text, COMMIT_DIGITS);
}

bool hub_is_sha256(const char *text) {
    return is_hexadecimal(text, SHA256_DIGITS);
}

static void append_escaped(Buffer *url, const char *text, const char *kept) {
    for (; *text != '\0'; text++) {
        bool is_plain = isalnum((unsigned char)*text) || strchr(kept, *text) != NULL;
        buffer_format(url, is_plain ? "%c" : "%%%02X", (unsigned char)*text);
    }
}

const char *hub_client_page(const HubClient *client) {
    return arena_format(client->arena, "%s/%s%s", client->endpoint,
                        client->is_dataset ? "datasets/" : "", client->repository);
}

static const char *file_url(HubClient *client, const char *revision, const char *name) {
    Buffer url = {0};
    buffer_format(&url, "%s/resolve/", hub_client_page(client));
    append_escaped(&url, revision, "-._");
    buffer_append_byte(&url, '/');
    append_escaped(&url, name, "-._/");
    return excerpt_keep(client->arena, &url).bytes;
}

// Whether `url` has the scheme, host and port of `endpoint`.
static bool has_same_origin(const char *endpoint, const char *url) {
    size_t scheme_size = strcspn(endpoint, "/") + 2;
    size_t size = scheme_size + strcspn(endpoint + scheme_size, "/");
    return strncmp(endpoint, url, size) == 0 && url[size] == '/';
}

static bool may_follow(const char *from, const char *to) {
    return has_prefix(to, "https://") || (has_prefix(to, "http://") && has_prefix(from, "http://"));
}

HttpResponse hub_client_send(HubClient *client, HttpRequest request, const char **commit) {
    request.token = client->token;
    for (int hop = 0; hop < MAX_REDIRECTS; hop++) {
        HttpResponse response = http_send(client->http, client->arena, &request);
        if (commit != NULL && *commit == NULL) {
            *commit = http_header(&response, "X-Repo-Commit");
        }
        bool is_described = request.sink == NULL && http_header(&response, "X-Linked-Size");
        if (response.location == NULL || is_described) {
            return response;
        }
        if (!may_follow(request.url, response.location)) {
            return (HttpResponse){.failure = "redirected to an address that is not https"};
        }
        request.url = response.location;
        request.token = has_same_origin(client->endpoint, request.url) ? request.token : NULL;
    }
    return (HttpResponse){.failure = "too many redirects"};
}

bool hub_client_wait_to_retry(HubClient *client, const HubFile *file, const HttpResponse *response,
                              int failures, Error *error) {
    const char *cause = response->failure != NULL
                            ? response->failure
                            : arena_format(client->arena, "HTTP status %d", response->status);
    if (!response->is_transient || failures >= client->tries) {
        return error_set(error, ERROR_RUNTIME, "cannot fetch %s from %s: %s", file->name,
                         client->endpoint, cause);
    }
    int64_t asked = min64(http_header_number(response, "Retry-After"), MAX_WAIT_SECONDS);
    int64_t milliseconds = asked >= 0 ? 1000 * asked : INT64_C(250) << failures;
    report_message(client->reporter, "%s: %s; trying again in %g s", file->name, cause,
                   (double)milliseconds / 1000);
    nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000}, NULL);
    return true;
}

// Without its weakness mark and quotes. NULL if it would not do as a file name.
static const char *read_etag(Arena *arena, const HttpResponse *response) {
    const char *header = http_header(response, "X-Linked-Etag");
    header = header != NULL ? header : http_header(response, "ETag");
    if (header == NULL) {
        return NULL;
    }
    header += has_prefix(header, "W/") ? 2 : 0;
    header += header[0] == '"';
    const char *etag = arena_copy(arena, header, (int64_t)strcspn(header, "\""));
    return etag[0] != '\0' && etag[0] != '.' && strchr(etag, '/') == NULL ? etag : NULL;
}

static bool receive_answer(void *context, const HttpResponse *response, const char *bytes,
                           int64_t size) {
    (void)response;
    Buffer *body = context;
    buffer_append(body, bytes, size);
    return body->size <= MAX_ANSWER_SIZE;
}

// Tries until the hub answers, and sets the file's status and reason. Without a `body`, it is HEAD.
static bool ask(HubClient *client, HubFile *file, Buffer *body, HttpResponse *response,
                Error *error) {
    HttpRequest request = {file->url, .sink = body != NULL ? receive_answer : NULL, body};
    for (int failures = 1;; failures++) {
        *response = hub_client_send(client, request, &file->commit);
        if (response->failure == NULL && !response->is_transient) {
            break;
        }
        if (!hub_client_wait_to_retry(client, file, response, failures, error)) {
            return false;
        }
        if (body != NULL) {
            buffer_truncate(body, 0);
        }
    }
    const char *reason = http_header(response, "X-Error-Code");
    file->status = response->status < 400 ? 200 : response->status;
    file->reason = reason != NULL ? reason : "";
    return true;
}

bool hub_client_describe(HubClient *client, const char *revision, const char *name, HubFile *file,
                         Error *error) {
    *file = (HubFile){.name = name, .url = file_url(client, revision, name)};
    HttpResponse response;
    if (!ask(client, file, NULL, &response, error)) {
        return false;
    }
    int64_t linked_size = http_header_number(&response, "X-Linked-Size");
    file->etag = read_etag(client->arena, &response);
    file->size = linked_size >= 0 ? linked_size : http_header_number(&response, "Content-Length");
    if (file->status == 200 && (!hub_is_commit(file->commit) || !file->etag || file->size < 0)) {
        return error_set(error, ERROR_RUNTIME,
                         "%s did not answer as a model hub does (no commit, ETag or size for %s); "
                         "check HF_ENDPOINT and any proxy",
                         client->endpoint, name);
    }
    return true;
}

// `value` is NULL if the hub refuses, or answers with something other than JSON.
static bool ask_json(HubClient *client, const char *url, HubFile *answer, HttpResponse *response,
                     json_object **value, Error *error) {
    *answer = (HubFile){.name = "the list of files", .url = url};
    Buffer body = {0};
    bool ok = ask(client, answer, &body, response, error);
    json_parse(buffer_string(&body), ok ? body.size : 0, 1, value, &(Error){0});
    buffer_free(&body);
    return ok;
}

static bool refuse_answer(const HubClient *client, Error *error) {
    return error_set(error, ERROR_RUNTIME,
                     "%s did not answer as a hub does (no commit or list of files); check "
                     "HF_ENDPOINT and any proxy",
                     client->endpoint);
}

static const char *api_url(HubClient *client, const char *service, const char *revision) {
    Buffer url = {0};
    buffer_format(&url, "%s/api/datasets/%s/%s/", client->endpoint, client->repository, service);
    append_escaped(&url, revision, "-._");
    return excerpt_keep(client->arena, &url).bytes;
}

bool hub_client_find_commit(HubClient *client, const char *revision, HubFile *answer,
                            Error *error) {
    HttpResponse response;
    json_object *facts = NULL;
    bool ok =
        ask_json(client, api_url(client, "revision", revision), answer, &response, &facts, error);
    answer->commit = arena_string(client->arena, json_string(facts, "sha", &(Error){0}));
    json_object_put(facts);
    return ok &&
           (answer->status != 200 || hub_is_commit(answer->commit) || refuse_answer(client, error));
}

// The query of the link to the next page, or NULL. The link's host is not used: a mirror may name
// the hub behind it, and the token is not for that.
static const char *find_next_query(Arena *arena, const HttpResponse *response) {
    const char *links = http_header(response, "Link");
    const char *mark = links != NULL ? strstr(links, "rel=\"next\"") : NULL;
    const char *query = mark != NULL ? memrchr(links, '?', (size_t)(mark - links)) : NULL;
    return query != NULL ? arena_copy(arena, query, (int64_t)strcspn(query, ">")) : NULL;
}

static bool add_names(json_object *entries, json_object *names) {
    Error failure = {0};
    for (int64_t index = 0; index < json_count(entries); index++) {
        json_object *entry = json_item(entries, index);
        if (strcmp(json_string(entry, "type", &failure), "file") == 0) {
            const char *name = json_string(entry, "path", &failure);
            json_object_array_add(names, json_object_new_string(name));
        }
    }
    return json_object_is_type(entries, json_type_array) && !error_failed(&failure);
}

bool hub_client_list(HubClient *client, const char *commit, json_object *names, HubFile *answer,
                     Error *error) {
    const char *tree = api_url(client, "tree", commit);
    const char *query = "?recursive=true";
    for (int page = 0; query != NULL && page < MAX_LISTING_PAGES; page++) {
        HttpResponse response;
        json_object *entries = NULL;
        const char *url = arena_format(client->arena, "%s%s", tree, query);
        bool ok =
            ask_json(client, url, answer, &response, &entries, error) &&
            (answer->status != 200 || add_names(entries, names) || refuse_answer(client, error));
        json_object_put(entries);
        if (!ok || answer->status != 200) {
            return ok;
        }
        query = find_next_query(client->arena, &response);
    }
    return query == NULL || error_set(error, ERROR_RUNTIME, "the list of files has over %d pages",
                                      MAX_LISTING_PAGES);
}
