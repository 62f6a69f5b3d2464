#include "flow/units.h"

#include "base/random.h"
#include "rl/parcel.h"
#include "train/job_images.h"

const Condition *conditions_read(const Job *job, const Problem *const *problems, int64_t count,
                                 Arena *arena, Error *error) {
    ImageSizes sizes = job_image_sizes(job);
    Condition *conditions = ARENA_ARRAY(arena, Condition, count);
    for (int64_t index = 0; index < count && !error_failed(error); index++) {
        char *text = ARENA_ARRAY(arena, char, sizes.text *dtype_size(job_dtype(job)));
        float *pooled = ARENA_ARRAY(arena, float, sizes.pooled);
        prompts_read(job->prompts, problems[index]->caption, job_dtype(job), text, pooled, error);
        conditions[index] = (Condition){text, pooled};
    }
    return comm_agree(job->comm, error) ? conditions : NULL;
}

typedef struct {
    const Job *job;
    FlowUnit *units;
    Buffer results; // this rank's, for all to have
} Lot;

static void append_unit(const Job *job, const FlowUnit *unit, Buffer *parts) {
    ImageSizes sizes = job_image_sizes(job);
    float guidance = (float)job->recipe->guidance;
    int32_t key = (int32_t)(unit->noise_key >> 33);
    const float *target = unit->target != NULL ? unit->target : unit->latents;
    PARCEL_PUT_ARRAY(&parts[IMAGE_LATENTS], unit->latents, sizes.latents);
    parcel_put(&parts[IMAGE_TEXT], unit->condition->text, sizes.text * dtype_size(job_dtype(job)));
    PARCEL_PUT_ARRAY(&parts[IMAGE_POOLED], unit->condition->pooled, sizes.pooled);
    PARCEL_PUT(&parts[IMAGE_TIME], unit->time);
    PARCEL_PUT(&parts[IMAGE_GUIDANCE], guidance);
    PARCEL_PUT_ARRAY(&parts[IMAGE_TARGET], target, sizes.latents);
    PARCEL_PUT(&parts[IMAGE_MOVE], unit->move);
    PARCEL_PUT(&parts[IMAGE_NOISE_KEY], key);
    PARCEL_PUT(&parts[IMAGE_SAMPLED], unit->sampled);
}

static void fill(void *context, UnitList units, Batch *batch) {
    const Lot *lot = context;
    batch->size = batch_size_times(job_image_sizes(lot->job).unit, units.count);
    for (ImagePart part = 0; part < IMAGE_PARTS; part++) {
        buffer_truncate(&batch->images[part], 0);
    }
    for (int64_t index = 0; index < units.count; index++) {
        append_unit(lot->job, &lot->units[units.items[index]], batch->images);
    }
}

static void take(void *context, UnitList units, const Batch *batch) {
    Lot *lot = context;
    int64_t size = job_image_sizes(lot->job).latents;
    const float *found = (const float *)batch->images[IMAGE_LOG_PROBABILITY].bytes;
    const float *next = (const float *)batch->images[IMAGE_NEXT].bytes;
    for (int64_t index = 0; batch->images[IMAGE_LOG_PROBABILITY].size > 0 && index < units.count;
         index++) {
        PARCEL_PUT(&lot->results, units.items[index]);
        PARCEL_PUT(&lot->results, found[index]);
        if (lot->units[units.items[index]].next != NULL) {
            PARCEL_PUT_ARRAY(&lot->results, next + index * size, size);
        }
    }
}

static void share_results(Lot *lot) {
    int64_t bytes = job_image_sizes(lot->job).latents * (int64_t)sizeof(float);
    Parcel all = parcel_gather(lot->job->comm, &lot->results);
    while (parcel_has_more(&all)) {
        int64_t number = 0;
        PARCEL_TAKE(&all, number);
        FlowUnit *unit = &lot->units[number];
        PARCEL_TAKE(&all, unit->log_probability);
        if (unit->next != NULL) {
            memcpy(unit->next, parcel_take(&all, bytes), bytes);
        }
    }
    buffer_free(&all.bytes);
}

bool flow_units_run(MicroBatches *micro, FlowUnit *units, int64_t count, LossSums *sums,
                    Error *error) {
    Lot lot = {micro->job, units};
    BatchSize *sizes = NEW_ARRAY(BatchSize, count);
    for (int64_t index = 0; index < count; index++) {
        sizes[index] = job_image_sizes(micro->job).unit;
    }
    UnitSource source = {count, sizes, .fill = fill, .take = take, .context = &lot};
    LossScales scales = {.term = (float)(1 / (double)count)};
    if (micro_batches_run(micro, &source, scales, sums, error)) {
        share_results(&lot);
    }
    buffer_free(&lot.results);
    free(sizes);
    return !error_failed(error);
}

void flow_draw_noise(const Job *job, uint64_t key, float *noise) {
    int64_t size = job_image_sizes(job).latents;
    for (int64_t index = 0; index < size; index++) {
        noise[index] = random_normal(key, (uint64_t)index);
    }
}

float *flow_allocate_latents(const Job *job, int64_t count, Arena *arena) {
    return ARENA_ARRAY(arena, float, count *job_image_sizes(job).latents);
}
