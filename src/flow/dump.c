#include "flow/dump.h"

#include <inttypes.h>

#include "base/file.h"
#include "rl/parcel.h"
#include "train/job_images.h"

// Frees `contents`.
static bool write_tensors(const Job *job, int64_t number, SafetensorsLayout layout,
                          Buffer *contents, Error *error) {
    const char *folder = job->recipe->dump;
    Buffer path = {0};
    buffer_format(&path, "%s/flow-%" PRId64 ".safetensors", folder, number);
    bool writes = comm_rank(job->comm) == 0 && folder_create(folder, error);
    SafetensorsWriter *writer = writes ? safetensors_writer_open(path.bytes, &layout, error) : NULL;
    if (writer != NULL) {
        safetensors_writer_append(writer, contents->bytes, contents->size, error);
        safetensors_writer_close(writer, NULL, error);
    }
    buffer_free(&path);
    buffer_free(contents);
    return comm_agree(job->comm, error);
}

bool dump_paths(const Job *job, int64_t number, const Path *paths, int64_t count,
                const float *advantages, Error *error) {
    if (job->recipe->dump == NULL) {
        return true;
    }
    int64_t steps = job->recipe->sampling_steps;
    int64_t size = job_image_sizes(job).latents;
    const SafetensorsEntry entries[] = {
        {"latents", DTYPE_F32, 3, {count, steps + 1, size}},
        {"log_probabilities", DTYPE_F32, 2, {count, steps}},
        {"advantages", DTYPE_F32, 2, {count, steps}},
    };
    Buffer contents = {0};
    for (int64_t index = 0; index < count; index++) {
        PARCEL_PUT_ARRAY(&contents, paths[index].latents, (steps + 1) * size);
    }
    for (int64_t index = 0; index < count; index++) {
        PARCEL_PUT_ARRAY(&contents, paths[index].log_probabilities, steps);
    }
    PARCEL_PUT_ARRAY(&contents, advantages, advantages != NULL ? count * steps : 0);
    SafetensorsLayout layout = {entries, COUNT_OF(entries) - (advantages == NULL)};
    return write_tensors(job, number, layout, &contents, error);
}

bool dump_units(const Job *job, int64_t number, const FlowUnit *units, int64_t count,
                Error *error) {
    if (job->recipe->dump == NULL) {
        return true;
    }
    int64_t size = job_image_sizes(job).latents;
    const SafetensorsEntry entries[] = {
        {"latents", DTYPE_F32, 2, {count, size}},
        {"targets", DTYPE_F32, 2, {count, size}},
        {"times", DTYPE_F32, 1, {count}},
    };
    Buffer contents = {0};
    for (int64_t index = 0; index < count; index++) {
        PARCEL_PUT_ARRAY(&contents, units[index].latents, size);
    }
    for (int64_t index = 0; index < count; index++) {
        PARCEL_PUT_ARRAY(&contents, units[index].target, size);
    }
    for (int64_t index = 0; index < count; index++) {
        PARCEL_PUT(&contents, units[index].time);
    }
    return write_tensors(job, number, (SafetensorsLayout){entries, COUNT_OF(entries)}, &contents,
                         error);
}
