#include "runtime/courier.h"

#include "base/integer.h"
#include "runtime/signals.h"

static Device *device_of(const Courier *courier) {
    return courier->launcher->cache->device;
}

// --- Activations ---

static void start_copy(const Courier *courier, int64_t number) {
    const Program *program = courier->launcher->program;
    Device *device = device_of(courier);
    SideCopy copy = program->memory.side_copies.items[number];
    const Storage *storage = &program->memory.storages.items[copy.storage];
    int64_t row_bytes = storage->bytes / program->capacities[storage->token_axis];
    int64_t bytes = storage->is_column_major
                        ? storage->bytes
                        : row_bytes * courier->frame->counts[storage->token_axis];
    char *near = courier->frame->storages[copy.storage];
    char *far = courier->host + copy.host_offset;
    Queue queue = copy.is_to_host ? QUEUE_TO_HOST : QUEUE_TO_DEVICE;
    queue_follow(device, queue, QUEUE_STEPS);
    device->ops->send(device, queue, copy.is_to_host ? far : near, copy.is_to_host ? near : far,
                      bytes);
    device->ops->signal(device, queue, SIGNAL_COPIED + number);
}

static void attend_to_copies(const Courier *courier, int32_t step) {
    const MemoryLayout *memory = &courier->launcher->program->memory;
    Device *device = device_of(courier);
    for (int64_t number = 0; number < memory->side_copies.count; number++) {
        if (memory->side_copies.items[number].start == step) {
            start_copy(courier, number);
        }
    }
    for (int64_t number = 0; number < memory->side_copies.count; number++) {
        if (memory->side_copies.items[number].due == step) {
            device->ops->await(device, QUEUE_STEPS, SIGNAL_COPIED + number);
        }
    }
}

// --- State ---

// Moves a slice's rows between the host and a slot.
static void send_slice(const Courier *courier, const Stream *stream, const Frame *slice, char *slot,
                       Queue queue) {
    Device *device = device_of(courier);
    for (const StreamPart *part = stream->parts; part < stream->parts + stream->count; part++) {
        char *far = courier->frame->storages[part->storage] + slice->first_row * part->row_bytes;
        int64_t bytes = (slice->end_row - slice->first_row) * part->row_bytes;
        if (queue == QUEUE_TO_DEVICE && part->is_read) {
            device->ops->send(device, queue, slot + part->offset, far, bytes);
        } else if (queue == QUEUE_TO_HOST && part->is_written) {
            device->ops->send(device, queue, far, slot + part->offset, bytes);
        }
    }
}

// `storages` are those of `slice`. The kernel gets the address that each tensor would have if all
// of it lay around the slot.
static void stream_slice(Courier *courier, int32_t step, const Frame *slice, char **storages) {
    const MemoryLayout *memory = &courier->launcher->program->memory;
    const Stream *stream = &memory->streams[step];
    Device *device = device_of(courier);
    int64_t turn = courier->slices % STREAM_SLOTS;
    char *slot = storages[memory->slots] + turn * memory->slot_bytes;
    for (const StreamPart *part = stream->parts; part < stream->parts + stream->count; part++) {
        storages[part->storage] = slot + part->offset - slice->first_row * part->row_bytes;
    }
    if (courier->slices == 0) {
        // Until here, others use the slots' memory.
        queue_follow(device, QUEUE_TO_DEVICE, QUEUE_STEPS);
    } else if (courier->slices >= STREAM_SLOTS) {
        device->ops->await(device, QUEUE_TO_DEVICE, SIGNAL_SLOT_FREE + turn);
    }
    send_slice(courier, stream, slice, slot, QUEUE_TO_DEVICE);
    queue_follow(device, QUEUE_STEPS, QUEUE_TO_DEVICE);
    launcher_queue(courier->launcher, step, courier->launcher->ways[step], slice);
    queue_follow(device, QUEUE_TO_HOST, QUEUE_STEPS);
    send_slice(courier, stream, slice, slot, QUEUE_TO_HOST);
    device->ops->signal(device, QUEUE_TO_HOST, SIGNAL_SLOT_FREE + turn);
    courier->slices++;
}

static void stream_step(Courier *courier, int32_t step) {
    const Program *program = courier->launcher->program;
    int64_t rows = program->schedule.steps.items[step].space.rows;
    char **storages = NEW_ARRAY(char *, program->memory.storages.count);
    memcpy(storages, courier->frame->storages,
           (size_t)program->memory.storages.count * sizeof *storages);
    Frame slice = *courier->frame;
    slice.storages = storages;
    for (slice.first_row = 0; slice.first_row < rows; slice.first_row = slice.end_row) {
        slice.end_row = min64(slice.first_row + program->memory.streams[step].slice_rows, rows);
        stream_slice(courier, step, &slice, storages);
    }
    free(storages);
}

int32_t courier_queue(Courier *courier, int32_t step) {
    const Launcher *launcher = courier->launcher;
    attend_to_copies(courier, step);
    exchanger_attend(courier->exchanger, step, courier->frame);
    if (launcher->program->schedule.steps.items[step].is_collective) {
        exchanger_queue(courier->exchanger, step, courier->frame);
        return 1;
    }
    if (launcher->program->memory.streams[step].count == 0) {
        return launcher_queue(launcher, step, launcher->ways[step], courier->frame);
    }
    stream_step(courier, step);
    return 1;
}

void courier_finish(const Courier *courier) {
    exchanger_finish(courier->exchanger);
    if (courier->slices > 0) {
        queue_follow(device_of(courier), QUEUE_STEPS, QUEUE_TO_HOST);
    }
}
