#include "formats/hub_download.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/integer.h"
#include "base/prefix.h"
#include "base/sha256.h"

typedef struct {
    HubClient *client;
    const HubFile *file;
    const char *path; // of the incomplete file
    int descriptor;
    int64_t size;     // bytes so far
    bool has_started; // whether the current response has given bytes
    double reported_at;
    Error *error;
} Download;

static bool cannot_write(const Download *download) {
    return file_cannot_write(download->path, download->error);
}

static bool start_over(Download *download) {
    download->size = 0;
    return ftruncate(download->descriptor, 0) == 0 || cannot_write(download);
}

// A server may ignore a request for a range, and send the whole file.
static bool start_body(Download *download, const HttpResponse *response) {
    download->has_started = true;
    if (response->status != 206) {
        return start_over(download);
    }
    const char *range = http_header(response, "Content-Range");
    const char *wanted =
        arena_format(download->client->arena, "bytes %" PRId64 "-", download->size);
    return (range != NULL && has_prefix(range, wanted)) ||
           error_set(download->error, ERROR_RUNTIME, "%s: the hub sent the wrong part of the file",
                     download->file->name);
}

static void show_progress(Download *download) {
    const HubFile *file = download->file;
    if (download->size == file->size || clock_seconds() > download->reported_at + 0.1) {
        double unit = file->size < 1000000 ? 1e3 : 1e6;
        download->reported_at = clock_seconds();
        report_progress(download->client->reporter, download->size, file->size,
                        "downloading %s: %.1f of %.1f %s", file->name,
                        (double)download->size / unit, (double)file->size / unit,
                        unit == 1e6 ? "MB" : "kB");
    }
}

static bool receive(void *context, const HttpResponse *response, const char *bytes, int64_t size) {
    Download *download = context;
    if (!download->has_started && !start_body(download, response)) {
        return false;
    }
    if (download->size + size > download->file->size) {
        error_record(download->error, ERROR_RUNTIME, "%s: the hub sent more than the file's size",
                     download->file->name);
        start_over(download);
        return false;
    }
    // Writing by offset keeps the file right even where two processes could not lock it.
    for (int64_t done = 0; done < size;) {
        ssize_t written =
            pwrite(download->descriptor, bytes + done, (size_t)(size - done), download->size);
        if (written < 0 && errno != EINTR) {
            return cannot_write(download);
        }
        done += max64(written, 0);
        download->size += max64(written, 0);
    }
    show_progress(download);
    return true;
}

// Failures are counted since the furthest byte, so a long download outlives any number of cuts.
static bool receive_all(Download *download) {
    const HubFile *file = download->file;
    int64_t furthest = download->size;
    int failures = 0;
    while (download->size < file->size) {
        download->has_started = false;
        HttpRequest request = {file->url, NULL, download->size, receive, download};
        HttpResponse response = hub_client_send(download->client, request, NULL);
        if (error_failed(download->error) || download->size == file->size) {
            break;
        }
        if (response.failure == NULL && response.status / 100 == 2) {
            response = (HttpResponse){.failure = "the file ended early", .is_transient = true};
        }
        failures = download->size > furthest ? 1 : failures + 1;
        furthest = max64(furthest, download->size);
        if (!hub_client_wait_to_retry(download->client, file, &response, failures,
                                      download->error)) {
            break;
        }
    }
    return !error_failed(download->error);
}

// The ETag of a large file is its SHA-256. Other files have none to check.
static bool has_right_hash(const Download *download) {
    const char *etag = download->file->etag;
    return !hub_is_sha256(etag) ||
           strcmp(sha256_of_descriptor(download->descriptor).text, etag) == 0;
}

// A second pass starts from nothing, in case an earlier run left a damaged part.
static bool receive_checked(Download *download) {
    download->size = lseek(download->descriptor, 0, SEEK_END);
    if (download->size > download->file->size && !start_over(download)) {
        return false;
    }
    for (int pass = 0; pass < 2; pass++) {
        if (!receive_all(download)) {
            return false;
        }
        if (has_right_hash(download)) {
            return fsync(download->descriptor) == 0 || cannot_write(download);
        }
        start_over(download);
    }
    return error_set(download->error, ERROR_RUNTIME,
                     "%s: twice, the download did not have the SHA-256 that %s gave for it",
                     download->file->name, download->client->endpoint);
}

bool hub_download(HubClient *client, const HubFile *file, const char *path, Error *error) {
    Download download = {client, file, arena_format(client->arena, "%s.incomplete", path),
                         .error = error};
    download.descriptor = open(download.path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (download.descriptor < 0) {
        return cannot_write(&download);
    }
    bool ok = receive_checked(&download);
    close(download.descriptor);
    return ok && (rename(download.path, path) == 0 || file_exists(path) || cannot_write(&download));
}
