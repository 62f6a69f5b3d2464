// What the runtime needs of a machine. A back end's own struct begins with a Device.
//
// Work is queued, and runs in order. A call that queues returns nothing: the device keeps its first
// failure, skips further work, and reports it from `wait`. Only `build` may be called from
// several threads at once.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/reporter.h"
#include "base/threads.h"
#include "device/coarse.h"
#include "tile/tile.h"

typedef struct Device Device;
typedef struct DeviceKernel DeviceKernel; // loaded code; lives as long as its device
typedef struct DeviceRecording DeviceRecording;
typedef struct OwnMatmul OwnMatmul; // see own_matmul.h
typedef struct CustomOps CustomOps; // see custom.h

typedef union {
    void *pointer;
    int64_t integer;
} KernelArgument;

typedef struct {
    DeviceKernel *kernel;
    int64_t programs; // may be 0; a GPU counts thread blocks
    int32_t threads;  // in each
    int32_t argument_count;
    const KernelArgument *arguments;
} KernelLaunch;

// Seconds from the start of a traced run.
typedef struct {
    double start;
    double end;
    int32_t launches; // 0 if the step queued nothing, and then start == end
} Interval;

// Work on different queues may overlap. Calls that name no queue use the first.
typedef enum {
    QUEUE_STEPS,
    QUEUE_TO_DEVICE,
    QUEUE_TO_HOST,
    QUEUE_COLLECTIVES,
} Queue;

enum {
    STAMP_OF_RUN = -1 // the start of the last traced run
};

typedef struct {
    // Memory is 256-byte aligned, with arbitrary contents. Lack of it is ERROR_MEMORY.
    void *(*allocate)(Device *device, int64_t bytes, Error *error);
    void (*release)(Device *device, void *memory, int64_t bytes);
    int64_t (*available_bytes)(Device *device);

    // `upload` has read the host's bytes, and `download` has written them, on return.
    void (*upload)(Device *device, void *target, const void *source, int64_t bytes);
    void (*download)(Device *device, void *target, const void *source, int64_t bytes);
    void (*copy)(Device *device, void *target, const void *source, int64_t bytes); // within it
    void (*fill_zero)(Device *device, void *target, int64_t bytes);

    // Zeroed memory of the host, which kernels, `upload` and `download` can use as the device's,
    // though slowly. `release` takes it back. `send` copies between the two kinds of memory.
    void *(*allocate_host)(Device *device, int64_t bytes, Error *error);
    void (*send)(Device *device, Queue queue, void *target, const void *source, int64_t bytes);
    // `await` holds a queue until another has passed its latest `signal` of that number.
    void (*signal)(Device *device, Queue queue, int64_t number);
    void (*await)(Device *device, Queue queue, int64_t number);

    // Appends a tile kernel's source for this device.
    void (*emit)(const TileKernel *kernel, Buffer *source);
    // Compiles an emitter's source, which defines the function `tile_kernel`, or finds it in the
    // disk cache.
    DeviceKernel *(*build)(Device *device, const char *source, Error *error);
    // May be NULL. Makes the builds of these sources, which follow, quicker.
    void (*prepare_builds)(Device *device, const char *const *sources, int64_t count);
    void (*launch)(Device *device, const KernelLaunch *launch);

    // Enough scratch for this call, and for the same with fewer rows or sequences. The pointers
    // are not valid yet, though each is NULL or aligned as it will be.
    int64_t (*scratch_bytes)(Device *device, const CoarseCall *call);
    // Does the slow set-up of a call, such as library plans, which a recording cannot hold.
    // Every call is prepared before its first run. It writes none of the call's operands.
    void (*prepare)(Device *device, const CoarseCall *call);
    void (*run)(Device *device, const CoarseCall *call);

    // Between `record_begin` and `record_end`, `launch`, `run`, `mark` and the calls that name a
    // queue are recorded and not executed. The first queue must end up waiting for the others. All
    // four are NULL on a device that gains nothing by it.
    void (*record_begin)(Device *device);
    DeviceRecording *(*record_end)(Device *device); // NULL after a failure
    void (*replay)(Device *device, DeviceRecording *recording);
    void (*discard)(Device *device, DeviceRecording *recording);

    // Notes the time at which the queue gets here, in a numbered slot; slots are made on demand.
    void (*mark)(Device *device, int64_t slot);
    double (*seconds_between)(Device *device, int64_t first_slot, int64_t last_slot); // after wait

    // A traced run is: `trace_begin`; the steps, each after its `trace_step`, queued directly or
    // recorded and replayed once; `trace_end`, which waits and says when each step's work ran.
    // A GPU may lose a run's times, and then gives all zeros; it does so only once.
    void (*trace_begin)(Device *device, int64_t steps);
    void (*trace_step)(Device *device, int64_t step);
    void (*trace_end)(Device *device, Interval *intervals);
    // A stamp is a mark on any queue, outside recordings. The first of two is the earlier one.
    void (*stamp)(Device *device, Queue queue, int64_t number);
    double (*seconds_between_stamps)(Device *device, int64_t first, int64_t last); // waits for them

    // Work queued between these two takes its place in a stream of the caller's: it follows what is
    // there, and comes before what is put there later. `leave_stream` reports a failure so far, and
    // does not wait. Both are NULL on a device whose work is done when a call returns.
    bool (*join_stream)(Device *device, void *stream, Error *error);
    bool (*leave_stream)(Device *device, void *stream, Error *error);

    bool (*wait)(Device *device, Error *error);
    void (*close)(Device *device);
} DeviceOps;

typedef enum {
    DEVICE_AUTO,
    DEVICE_CPU,
    DEVICE_CUDA,
} DeviceKind;

// How the time of a product with a large matrix of weights grows with its rows, while those are
// few.
typedef struct {
    double doubling_rows; // so many double the time of one that has next to none
    int64_t cheap_rows;   // past these it jumps, as the device changes to other kernels
} RowCost;

struct Device {
    const DeviceOps *ops;
    DeviceKind kind;
    char name[128];      // for people: "NVIDIA H100 80GB HBM3"
    int32_t processors;  // threads of the CPU's pool, or the GPU's multiprocessors
    int32_t lanes;       // floats in one of the CPU's vectors
    ThreadPool *threads; // the host's, on every device; borrowed

    double thread_bf16_flops; // about what one of the CPU's threads does in large products
    double thread_fp32_flops;
    RowCost row_cost; // the CPU's, in bf16

    bool multiplies_fp8;        // on tensor cores; all other products of codes are emulated in bf16
    bool multiplies_fp8_blocks; // the same with a scale for each 128

    int32_t cluster_blocks;      // how many thread blocks can act as one program, if more than one
    int32_t matmul_algorithms;   // how many a MatmulCall can choose among, if more than one
    const OwnMatmul *own_matmul; // or NULL
    const CustomOps *custom;
};

// Whether tensor cores take FP8 with a scale for each `block` codes, or with one for all if it is
// 0.
static inline bool device_multiplies_fp8(const Device *device, int32_t block) {
    return block == 0 ? device->multiplies_fp8 : block == 128 && device->multiplies_fp8_blocks;
}

// Whether tensor cores take a grouped product's codes, which only our own kernel gives them.
static inline bool device_multiplies_grouped_codes(const Device *device,
                                                   const MatmulCall *product) {
    return device->own_matmul != NULL && product->dtype != DTYPE_HIF8 &&
           device_multiplies_fp8(device, product->scaling.a.inner_block);
}

typedef struct {
    DeviceKind kind;
    bool deterministic;
    bool is_guest; // in another's process, whose heap it leaves alone and whose GPU is `local_rank`
    int32_t local_rank;       // picks among the visible GPUs, round and round
    ThreadPool *threads;      // must outlive the device
    const Reporter *reporter; // told of slower paths taken; must outlive the device
} DeviceOptions;

// DEVICE_AUTO takes a GPU if one works, and says why if it passes one over. DEVICE_CUDA never
// falls back.
Device *device_open(const DeviceOptions *options, Error *error);
void device_close(Device *device);

// All the memory of the GPU that device_open() would take, or 0 if there is none.
int64_t device_gpu_bytes(void);
