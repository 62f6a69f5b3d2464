// Talking to the hub about one repository: which files it has, and what each is.
#pragma once

#include "base/reporter.h"
#include "formats/http.h"
#include "formats/json.h"

typedef struct {
    Arena *arena;
    const Reporter *reporter;
    const char *endpoint;   // without a closing slash
    const char *token;      // or NULL
    const char *repository; // owner/name
    bool is_dataset;
    bool is_found; // whether the hub has shown that it has the repository
    HttpClient *http;
    int tries; // in a row without progress, before a failure that may pass is final
} HubClient;

typedef struct {
    const char *name;
    const char *url;
    int status;         // 200 if the file exists; else the hub's 4xx
    const char *reason; // the hub's X-Error-Code, such as "GatedRepo", or ""
    const char *commit; // 40 hexadecimal digits; can be NULL only if the file does not exist
    const char *etag;   // names the content, and is safe as a file name
    int64_t size;
} HubFile;

// Asks about a file. A refusal by the hub is an answer, not an error.
bool hub_client_describe(HubClient *client, const char *revision, const char *name, HubFile *file,
                         Error *error);

// Asks which commit a data set's revision names. As above, but only `status`, `reason` and `commit`
// of the answer are of use.
bool hub_client_find_commit(HubClient *client, const char *revision, HubFile *answer, Error *error);

// Appends to the array `names` those of all the files in a data set's commit, unchecked.
bool hub_client_list(HubClient *client, const char *commit, json_object *names, HubFile *answer,
                     Error *error);

// The address of the repository's web page.
const char *hub_client_page(const HubClient *client);

// Follows redirects. A HEAD request stops at one that describes the file itself, as the hub's
// redirect to its storage does. `commit`, unless NULL, receives the first one that is named.
HttpResponse hub_client_send(HubClient *client, HttpRequest request, const char **commit);

// After a failed exchange: waits and returns true if another try is due, or records the error.
bool hub_client_wait_to_retry(HubClient *client, const HubFile *file, const HttpResponse *response,
                              int failures, Error *error);

bool hub_is_commit(const char *text);
bool hub_is_sha256(const char *text);
