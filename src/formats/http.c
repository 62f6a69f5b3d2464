#include "formats/http.h"

#define CURL_DISABLE_TYPECHECK
#include <ctype.h>
#include <curl/curl.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/environment.h"
#include "base/memory.h"
#include "base/prefix.h"
#include "base/wait.h"

enum {
    CONNECT_SECONDS = 10,
    MAX_ATTEMPTS = 3,
    FIRST_PAUSE_MILLISECONDS = 250, // each is four times the last
    MAX_PAUSE_SECONDS = 10
};

struct HttpClient {
    __typeof__(curl_easy_init) *init;
    __typeof__(curl_easy_cleanup) *cleanup;
    __typeof__(curl_easy_setopt) *set;
    __typeof__(curl_easy_perform) *perform;
    __typeof__(curl_easy_getinfo) *get;
    __typeof__(curl_easy_strerror) *explain;
    __typeof__(curl_version) *version;
    CURL *handle;
    char failure[CURL_ERROR_SIZE];
};

struct HttpHeader {
    const char *name;
    const char *value;
    struct HttpHeader *next;
};

typedef struct {
    Arena *arena;
    const HttpRequest *request;
    HttpResponse response;
} Exchange;

bool http_is_url(const char *text) {
    return has_prefix(text, "http://") || has_prefix(text, "https://");
}

bool http_check_url(const char *url, Error *error) {
    const char *host = strstr(url, "://") + strlen("://");
    return (strcspn(host, "/:?") > 0 && strchr(host, ' ') == NULL) ||
           error_set(error, ERROR_INPUT, "the URL has no host, or has a space");
}

// The library is never unloaded: its TLS library leaves exit handlers behind.
static bool load_library(HttpClient *client) {
    static const char *const NAMES[] = {"libcurl.so.4", "libcurl-gnutls.so.4"};
    void *library = NULL;
    for (int64_t index = 0; library == NULL && index < COUNT_OF(NAMES); index++) {
        library = dlopen(NAMES[index], RTLD_NOW | RTLD_LOCAL);
    }
    if (library == NULL) {
        return false;
    }
    client->init = dlsym(library, "curl_easy_init");
    client->cleanup = dlsym(library, "curl_easy_cleanup");
    client->set = dlsym(library, "curl_easy_setopt");
    client->perform = dlsym(library, "curl_easy_perform");
    client->get = dlsym(library, "curl_easy_getinfo");
    client->explain = dlsym(library, "curl_easy_strerror");
    client->version = dlsym(library, "curl_version");
    bool is_whole = client->init && client->cleanup && client->set && client->perform &&
                    client->get && client->explain && client->version;
    client->handle = is_whole ? client->init() : NULL;
    return client->handle != NULL;
}

static size_t receive_header(const char *bytes, size_t size, size_t count, void *context) {
    Exchange *exchange = context;
    int64_t length = (int64_t)(size * count);
    while (length > 0 && isspace((unsigned char)bytes[length - 1])) {
        length--;
    }
    char *line = arena_copy(exchange->arena, bytes, length);
    char *colon = strchr(line, ':');
    if (has_prefix(line, "HTTP/")) {
        // Drops the headers of a proxy's own answer, which comes first.
        int status = (int)strtol(line + strcspn(line, " "), NULL, 10);
        exchange->response = (HttpResponse){.status = status};
    } else if (colon != NULL) {
        *colon = '\0';
        struct HttpHeader *header = ARENA_NEW(exchange->arena, struct HttpHeader);
        *header = (struct HttpHeader){line, colon + 1 + strspn(colon + 1, " \t"),
                                      exchange->response.headers};
        exchange->response.headers = header;
    }
    return size * count;
}

static size_t receive_body(const char *bytes, size_t size, size_t count, void *context) {
    const Exchange *exchange = context;
    const HttpRequest *request = exchange->request;
    bool is_wanted = request->sink != NULL && exchange->response.status / 100 == 2;
    bool goes_on = !is_wanted || request->sink(request->context, &exchange->response, bytes,
                                               (int64_t)(size * count));
    return goes_on ? size * count : 0;
}

static int note_progress(void *context, curl_off_t to_receive, curl_off_t received,
                         curl_off_t to_send, curl_off_t sent) {
    (void)to_receive;
    (void)received;
    (void)to_send;
    (void)sent;
    const Exchange *exchange = context;
    return stop_was_asked(exchange->request->stop);
}

// libcurl reads none of these variables itself.
static void set_authorities(HttpClient *client) {
    const char *bundle =
        environment_or("SSL_CERT_FILE", environment_or("REQUESTS_CA_BUNDLE",
                                                       environment_or("CURL_CA_BUNDLE", NULL)));
    const char *folder = environment_or("SSL_CERT_DIR", NULL);
    if (bundle != NULL) {
        client->set(client->handle, CURLOPT_CAINFO, bundle);
        client->set(client->handle, CURLOPT_PROXY_CAINFO, bundle);
    }
    if (folder != NULL) {
        client->set(client->handle, CURLOPT_CAPATH, folder);
    }
}

HttpClient *http_client_create(int stall_seconds, Error *error) {
    HttpClient *client = NEW(HttpClient);
    if (!load_library(client)) {
        error_record(error, ERROR_RUNTIME,
                     "HTTP needs libcurl, which cannot be loaded (apt-get install curl)");
        free(client);
        return NULL;
    }
    client->set(client->handle, CURLOPT_USERAGENT, "ingot/" INGOT_VERSION);
    client->set(client->handle, CURLOPT_ERRORBUFFER, client->failure);
    client->set(client->handle, CURLOPT_HEADERFUNCTION, receive_header);
    client->set(client->handle, CURLOPT_WRITEFUNCTION, receive_body);
    client->set(client->handle, CURLOPT_XFERINFOFUNCTION, note_progress);
    client->set(client->handle, CURLOPT_BUFFERSIZE, 512 * 1024L);
    client->set(client->handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    client->set(client->handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    client->set(client->handle, CURLOPT_LOW_SPEED_TIME, (long)stall_seconds);
    set_authorities(client);
    return client;
}

const char *http_library_version(const HttpClient *client) {
    return client->version();
}

void http_client_destroy(HttpClient *client) {
    if (client != NULL) {
        client->cleanup(client->handle);
        free(client);
    }
}

static bool may_pass(CURLcode code, int status) {
    switch (code) {
    case CURLE_OK:
        return status == 408 || status == 429 || status >= 500;
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_WRITE_ERROR:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return false;
    default:
        return true;
    }
}

// libcurl reads the other proxy variables itself. It skips this one, which Python does not.
static const char *upper_case_proxy(const char *url) {
    bool applies = has_prefix(url, "http:") && getenv("http_proxy") == NULL;
    return applies ? environment_or("HTTP_PROXY", NULL) : NULL;
}

static struct curl_slist *add_header(Arena *arena, struct curl_slist *others, const char *line) {
    struct curl_slist *header = ARENA_NEW(arena, struct curl_slist);
    *header = (struct curl_slist){arena_string(arena, line), others};
    return header;
}

static struct curl_slist *request_headers(Arena *arena, const HttpRequest *request) {
    struct curl_slist *headers = add_header(arena, NULL, "Accept-Encoding: identity");
    if (request->token != NULL) {
        const char *line = arena_format(arena, "Authorization: Bearer %s", request->token);
        headers = add_header(arena, headers, line);
    }
    if (request->json != NULL) {
        headers = add_header(arena, headers, "Content-Type: application/json");
        // Otherwise a large body waits a second for a go-ahead that simple servers never give.
        headers = add_header(arena, headers, "Expect:");
    }
    return headers;
}

HttpResponse http_send(HttpClient *client, Arena *arena, const HttpRequest *request) {
    Exchange exchange = {arena, request};
    char *range = request->offset > 0 ? arena_format(arena, "%" PRId64 "-", request->offset) : NULL;
    client->set(client->handle, CURLOPT_URL, request->url);
    client->set(client->handle, CURLOPT_PROXY, upper_case_proxy(request->url));
    client->set(client->handle, request->sink != NULL ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
    if (request->json != NULL) {
        client->set(client->handle, CURLOPT_POSTFIELDS, request->json);
    }
    client->set(client->handle, CURLOPT_RANGE, range);
    client->set(client->handle, CURLOPT_HTTPHEADER, request_headers(arena, request));
    client->set(client->handle, CURLOPT_TIMEOUT_MS, (long)ceil(1000 * request->seconds));
    client->set(client->handle, CURLOPT_HEADERDATA, &exchange);
    client->set(client->handle, CURLOPT_WRITEDATA, &exchange);
    client->set(client->handle, CURLOPT_XFERINFODATA, &exchange);
    client->set(client->handle, CURLOPT_NOPROGRESS, (long)(request->stop == NULL));
    client->failure[0] = '\0';
    CURLcode code = client->perform(client->handle);

    HttpResponse response = exchange.response;
    char *location = NULL;
    client->get(client->handle, CURLINFO_REDIRECT_URL, &location);
    response.is_transient = may_pass(code, response.status);
    if (code != CURLE_OK) {
        const char *failure = client->failure[0] != '\0' ? client->failure : client->explain(code);
        response.failure = arena_string(arena, failure);
    } else if (location != NULL) {
        response.location = arena_string(arena, location);
    }
    return response;
}

static bool collect(void *context, const HttpResponse *response, const char *bytes, int64_t size) {
    (void)response;
    HttpReply *reply = context;
    buffer_append(&reply->body, bytes, size);
    return reply->body.size <= reply->max_size;
}

// False if there was a stop meanwhile.
static bool pause_before_retry(const HttpRequest *request, const HttpResponse *response,
                               int attempt) {
    int64_t asked = http_header_number(response, "Retry-After");
    double seconds = asked > 0 ? fmin((double)asked, MAX_PAUSE_SECONDS)
                               : 1e-3 * (FIRST_PAUSE_MILLISECONDS << 2 * (attempt - 1));
    double end = clock_seconds() + seconds;
    while (!stop_was_asked(request->stop) && clock_seconds() < end) {
        usleep(10000);
    }
    return !stop_was_asked(request->stop);
}

HttpResponse http_send_with_retries(HttpClient *client, Arena *arena, HttpRequest request,
                                    HttpReply *reply) {
    request.sink = collect;
    request.context = reply;
    for (int attempt = 1;; attempt++) {
        buffer_truncate(&reply->body, 0);
        HttpResponse response = http_send(client, arena, &request);
        if (reply->body.size > reply->max_size) {
            response.failure =
                arena_format(arena, "its reply is over %" PRId64 " MiB", reply->max_size >> 20);
            return response;
        }
        bool may_retry = response.is_transient ||
                         (reply->asks_for_retry != NULL && reply->asks_for_retry(&reply->body));
        if (!may_retry || attempt == MAX_ATTEMPTS ||
            !pause_before_retry(&request, &response, attempt)) {
            return response;
        }
    }
}

const char *http_header(const HttpResponse *response, const char *name) {
    for (const struct HttpHeader *header = response->headers; header; header = header->next) {
        if (strcasecmp(header->name, name) == 0) {
            return header->value;
        }
    }
    return NULL;
}

int64_t http_header_number(const HttpResponse *response, const char *name) {
    const char *value = http_header(response, name);
    return value != NULL && isdigit((unsigned char)value[0]) ? strtoll(value, NULL, 10) : -1;
}
