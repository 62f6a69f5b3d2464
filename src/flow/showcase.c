#include "flow/showcase.h"

#include <inttypes.h>
#include <math.h>

#include "base/file.h"
#include "formats/json.h"
#include "train/job_images.h"
#include "train/run_folder.h"

static void append_entry(Showcase *showcase, const char *prompt, const char *file, double reward) {
    Buffer *json = &showcase->entries;
    buffer_append_string(json, json->size > 0 ? ", {\"prompt\": " : "{\"prompt\": ");
    json_append_text(json, prompt);
    buffer_format(json, ", \"file\": \"%s\"", file);
    if (isfinite(reward)) {
        buffer_append_string(json, ", \"reward\": ");
        json_append_number(json, reward);
    }
    buffer_append_byte(json, '}');
}

// A picture that cannot be written is not worth the run.
static void write_image(Showcase *showcase, const Image *image, const char *prompt, double reward) {
    const char *run = showcase->job->recipe->output_dir;
    Arena arena = {0};
    const char *folder = arena_format(&arena, RUN_SAMPLES_FOLDER "/step-%" PRId64, showcase->step);
    const char *file = arena_format(&arena, "%s/%" PRId64 ".png", folder, showcase->count);
    Error error = {0};
    if (folder_create(arena_format(&arena, "%s/%s", run, folder), &error) &&
        image_write(image, arena_format(&arena, "%s/%s", run, file), &error)) {
        append_entry(showcase, prompt, file, reward);
    } else {
        report_message(showcase->job->reporter, "warning: %s", error.message);
    }
    arena_free(&arena);
}

bool showcase_add(Showcase *showcase, const Path *path, double reward, Error *error) {
    Job *job = showcase->job;
    if (showcase->count == SHOWN_PROMPTS || !job->is_run) {
        return true;
    }
    Image image = {0};
    if (comm_rank(job->comm) == 0 && path_decode(job, path, &image, error)) {
        write_image(showcase, &image, path->problem->caption, reward);
    }
    image_free(&image);
    showcase->count++;
    return comm_agree(job->comm, error);
}

void showcase_close(Showcase *showcase, Figures *figures) {
    if (showcase->entries.size > 0) {
        buffer_format(&figures->members, ", \"images\": [%s]", showcase->entries.bytes);
    }
    buffer_free(&showcase->entries);
}
