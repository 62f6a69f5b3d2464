#include "device/cuda/cuda.h"

#include "base/integer.h"
#include "base/memory.h"
#include "device/cpu/host.h"
#include "device/cuda/custom_ops.h"
#include "device/cuda/dispatch.h"
#include "device/cuda/emit.h"
#include "device/cuda/fused_attention.h"
#include "device/cuda/gpu.h"
#include "device/cuda/matmul.h"
#include "device/cuda/matmul_codes.h"
#include "device/cuda/own_matmul.h"
#include "device/cuda/side_queues.h"
#include "device/cuda/trace.h"
#include "device/cuda/transfer.h"

// A DeviceKernel is a CUfunction, or for the own matmul a HopperKernel. A DeviceRecording is a
// CUgraphExec.
typedef struct {
    Device base;
    Gpu gpu;
    TransferRing ring;
    CudaMatmul *matmul;
    FusedAttention *fused;
    CudaDispatch dispatch;
    OwnMatmul own_matmul;
    ARRAY(HopperKernel *) own_kernels; // under the modules' lock
    EventArray marks;
    EventArray fences; // to and from a caller's stream
    SideQueues side;
    ARRAY(void *) parameters; // of the launch at hand
    CudaTrace trace;
    bool recording;
} Cuda;

// Any thread may call a device, and a context is current per thread.
static Cuda *enter(Device *device) {
    Cuda *cuda = (Cuda *)device;
    gpu_enter(&cuda->gpu);
    return cuda;
}

static int64_t available_bytes(Device *device) {
    Gpu *gpu = &enter(device)->gpu;
    size_t available = 0;
    size_t total = 0;
    GPU_CALL(gpu, cuMemGetInfo, &available, &total);
    return (int64_t)available;
}

static void *allocate(Device *device, int64_t bytes, Error *error) {
    Gpu *gpu = &enter(device)->gpu;
    void *memory = NULL;
    CUresult result = gpu->driver.cuMemAlloc((CUdeviceptr *)&memory, max64(bytes, 1));
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        error_record(error, ERROR_MEMORY, "%s cannot hold %.2f GiB more: %.2f GiB are free",
                     device->name, (double)bytes / 0x1p30,
                     (double)available_bytes(device) / 0x1p30);
    }
    return driver_check(&gpu->driver, result, "cuMemAlloc", error) ? memory : NULL;
}

static void release(Device *device, void *memory, int64_t bytes) {
    (void)bytes;
    Cuda *cuda = enter(device);
    Gpu *gpu = &cuda->gpu;
    if (side_holds(&cuda->side, memory)) {
        side_release(gpu, &cuda->side, memory);
    } else if (memory != NULL) {
        GPU_CALL(gpu, cuStreamSynchronize, gpu->stream);
        gpu->driver.cuMemFree((CUdeviceptr)memory);
    }
}

static void copy_within_host(Gpu *gpu, void *target, const void *source, int64_t bytes) {
    GPU_CALL(gpu, cuStreamSynchronize, gpu->stream);
    host_copy(gpu->options.threads, target, source, bytes);
}

static void upload(Device *device, void *target, const void *source, int64_t bytes) {
    Cuda *cuda = enter(device);
    if (side_holds(&cuda->side, target)) {
        copy_within_host(&cuda->gpu, target, source, bytes);
    } else {
        transfer_upload(&cuda->gpu, &cuda->ring, target, source, bytes);
    }
}

static void download(Device *device, void *target, const void *source, int64_t bytes) {
    Cuda *cuda = enter(device);
    if (side_holds(&cuda->side, source)) {
        copy_within_host(&cuda->gpu, target, source, bytes);
    } else {
        transfer_download(&cuda->gpu, &cuda->ring, target, source, bytes);
    }
}

// CUPTI's records are matched to steps by their order, which overlapping copies would upset.
static void *allocate_host(Device *device, int64_t bytes, Error *error) {
    Cuda *cuda = enter(device);
    cuda->trace.avoids_cupti = true;
    return side_allocate(&cuda->gpu, &cuda->side, bytes, error);
}

static void send_aside(Device *device, Queue queue, void *target, const void *source,
                       int64_t bytes) {
    Cuda *cuda = enter(device);
    side_send(&cuda->gpu, &cuda->side, queue, target, source, bytes);
}

static void give_signal(Device *device, Queue queue, int64_t number) {
    Cuda *cuda = enter(device);
    side_signal(&cuda->gpu, &cuda->side, queue, number);
}

static void await_signal(Device *device, Queue queue, int64_t number) {
    Cuda *cuda = enter(device);
    side_await(&cuda->gpu, &cuda->side, queue, number);
}

static void copy(Device *device, void *target, const void *source, int64_t bytes) {
    Gpu *gpu = &enter(device)->gpu;
    GPU_CALL(gpu, cuMemcpyDtoDAsync, (CUdeviceptr)target, (CUdeviceptr)source, bytes, gpu->stream);
}

static void fill_zero(Device *device, void *target, int64_t bytes) {
    Gpu *gpu = &enter(device)->gpu;
    if (bytes > 0) {
        GPU_CALL(gpu, cuMemsetD8Async, (CUdeviceptr)target, 0, bytes, gpu->stream);
    }
}

static DeviceKernel *build(Device *device, const char *source, Error *error) {
    Gpu *gpu = &enter(device)->gpu;
    return (DeviceKernel *)gpu_build_kernel(gpu, CUDA_GENERATED, source, error);
}

static void launch(Device *device, const KernelLaunch *request) {
    Cuda *cuda = enter(device);
    array_reserve(&cuda->parameters, request->argument_count + 1);
    for (int32_t i = 0; i < request->argument_count; i++) {
        cuda->parameters.items[i] = (void *)&request->arguments[i];
    }
    gpu_launch_function(&cuda->gpu, (CUfunction)request->kernel,
                        (GpuGrid){request->programs, request->threads, .starts_early = true},
                        cuda->parameters.items);
    cuda_trace_note_work(&cuda->trace);
}

static DeviceKernel *build_own_matmul(Device *device, const OwnMatmulSpec *spec, Error *error) {
    Cuda *cuda = enter(device);
    HopperOptions options = cuda_own_matmul_options(spec);
    HopperKernel *kernel = NEW(HopperKernel);
    if (!hopper_matmul_build(&cuda->gpu, &options, NULL, spec->epilogue, kernel, error)) {
        free(kernel);
        return NULL;
    }
    pthread_mutex_lock(&cuda->gpu.modules_lock);
    array_push(&cuda->own_kernels, kernel);
    pthread_mutex_unlock(&cuda->gpu.modules_lock);
    return (DeviceKernel *)kernel;
}

static void run_own_matmul(Device *device, DeviceKernel *code, const MatmulCall *call,
                           const KernelArgument *arguments) {
    Cuda *cuda = enter(device);
    hopper_matmul_run(&cuda->gpu, (const HopperKernel *)code, call, arguments);
    cuda_trace_note_work(&cuda->trace);
}

static int64_t scratch_bytes(Device *device, const CoarseCall *call) {
    return cuda_dispatch_scratch_bytes(&enter(device)->dispatch, call);
}

static void prepare(Device *device, const CoarseCall *call) {
    Cuda *cuda = enter(device);
    if (!error_failed(&cuda->gpu.failure)) {
        cuda_dispatch_prepare(&cuda->dispatch, call);
    }
}

static void run(Device *device, const CoarseCall *call) {
    Cuda *cuda = enter(device);
    if (!error_failed(&cuda->gpu.failure)) {
        cuda_dispatch_run(&cuda->dispatch, call);
        cuda_trace_note_work(&cuda->trace);
    }
}

static void record_begin(Device *device) {
    Cuda *cuda = enter(device);
    Gpu *gpu = &cuda->gpu;
    fused_attention_settle(cuda->fused);
    cuda->recording =
        GPU_CALL(gpu, cuStreamBeginCapture, gpu->stream, CU_STREAM_CAPTURE_MODE_RELAXED);
}

static DeviceRecording *record_end(Device *device) {
    Cuda *cuda = enter(device);
    Gpu *gpu = &cuda->gpu;
    if (!cuda->recording) {
        return NULL;
    }
    cuda->recording = false;
    cuda_trace_end_steps(&cuda->trace, gpu);
    // The capture must end even after a failure, or the stream stays unusable.
    CUgraph graph = NULL;
    driver_check(&gpu->driver, gpu->driver.cuStreamEndCapture(gpu->stream, &graph),
                 "cuStreamEndCapture", &gpu->failure);
    CUgraphExec executable = NULL;
    bool made = GPU_CALL(gpu, cuGraphInstantiateWithFlags, &executable, graph, 0);
    if (graph != NULL) {
        gpu->driver.cuGraphDestroy(graph);
    }
    return made ? (DeviceRecording *)executable : NULL;
}

static void replay(Device *device, DeviceRecording *recording) {
    Gpu *gpu = &enter(device)->gpu;
    GPU_CALL(gpu, cuGraphLaunch, (CUgraphExec)recording, gpu->stream);
}

static void discard(Device *device, DeviceRecording *recording) {
    if (recording != NULL) {
        enter(device)->gpu.driver.cuGraphExecDestroy((CUgraphExec)recording);
    }
}

static CUevent mark_event(Cuda *cuda, int64_t slot) {
    return gpu_event(&cuda->gpu, &cuda->marks, slot, CU_EVENT_DEFAULT);
}

static void mark(Device *device, int64_t slot) {
    Cuda *cuda = enter(device);
    CUevent event = mark_event(cuda, slot);
    // In a capture, a plain record only orders streams; an external one becomes a node.
    unsigned flags = cuda->recording ? CU_EVENT_RECORD_EXTERNAL : CU_EVENT_RECORD_DEFAULT;
    GPU_CALL(&cuda->gpu, cuEventRecordWithFlags, event, cuda->gpu.stream, flags);
}

static double seconds_between(Device *device, int64_t first_slot, int64_t last_slot) {
    Cuda *cuda = enter(device);
    CUevent first = mark_event(cuda, first_slot);
    CUevent last = mark_event(cuda, last_slot);
    float milliseconds = 0;
    GPU_CALL(&cuda->gpu, cuEventElapsedTime, &milliseconds, first, last);
    return milliseconds * 1e-3;
}

static void trace_begin(Device *device, int64_t steps) {
    Cuda *cuda = enter(device);
    cuda_trace_begin(&cuda->trace, &cuda->gpu, steps);
}

static void trace_step(Device *device, int64_t step) {
    Cuda *cuda = enter(device);
    cuda_trace_step(&cuda->trace, &cuda->gpu, step);
}

static void trace_end(Device *device, Interval *intervals) {
    Cuda *cuda = enter(device);
    cuda_trace_end(&cuda->trace, &cuda->gpu, intervals);
}

static void stamp(Device *device, Queue queue, int64_t number) {
    Cuda *cuda = enter(device);
    cuda_trace_stamp(&cuda->trace, &cuda->gpu, side_stream(&cuda->gpu, &cuda->side, queue), number);
}

static double seconds_between_stamps(Device *device, int64_t first, int64_t last) {
    Cuda *cuda = enter(device);
    return cuda_trace_seconds_between(&cuda->trace, &cuda->gpu, first, last);
}

static bool report_failure(const Cuda *cuda, Error *error) {
    const Error *failure = &cuda->gpu.failure;
    return !error_failed(failure) ||
           error_set(error, failure->kind, "%s: %s", cuda->base.name, failure->message);
}

static bool order_streams(Cuda *cuda, CUstream first, CUstream second, Error *error) {
    Gpu *gpu = &cuda->gpu;
    CUevent fence = gpu_event(gpu, &cuda->fences, first == gpu->stream, CU_EVENT_DISABLE_TIMING);
    return report_failure(cuda, error) &&
           GPU_TRY(gpu, error, cuEventRecordWithFlags, fence, first, 0) &&
           GPU_TRY(gpu, error, cuStreamWaitEvent, second, fence, 0);
}

// A graph would replay uploads from pinned memory that has since been used again.
static bool join_stream(Device *device, void *stream, Error *error) {
    Cuda *cuda = enter(device);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (GPU_TRY(&cuda->gpu, error, cuStreamGetCaptureInfo_v2, stream, &status, NULL, NULL, NULL,
                NULL) &&
        status != CU_STREAM_CAPTURE_STATUS_NONE) {
        return error_set(error, ERROR_INPUT, "ingot's work cannot be captured in a CUDA graph");
    }
    return order_streams(cuda, stream, cuda->gpu.stream, error);
}

static bool leave_stream(Device *device, void *stream, Error *error) {
    Cuda *cuda = enter(device);
    return order_streams(cuda, cuda->gpu.stream, stream, error);
}

static bool wait_for_queue(Device *device, Error *error) {
    Cuda *cuda = enter(device);
    GPU_CALL(&cuda->gpu, cuStreamSynchronize, cuda->gpu.stream);
    return report_failure(cuda, error);
}

static void close_device(Device *device) {
    Cuda *cuda = (Cuda *)device;
    Gpu *gpu = &cuda->gpu;
    if (gpu->stream != NULL) {
        gpu_enter(gpu);
        gpu->driver.cuStreamSynchronize(gpu->stream);
    }
    gpu_free_events(gpu, &cuda->marks);
    gpu_free_events(gpu, &cuda->fences);
    side_close(gpu, &cuda->side);
    cuda_trace_close(&cuda->trace, gpu);
    fused_attention_close(cuda->fused);
    cuda_matmul_close(cuda->matmul);
    transfer_close(gpu, &cuda->ring);
    gpu_close(gpu);
    for (int64_t i = 0; i < cuda->own_kernels.count; i++) {
        free(cuda->own_kernels.items[i]);
    }
    array_free(&cuda->own_kernels);
    array_free(&cuda->parameters);
    free(cuda);
}

static const DeviceOps CUDA_OPS = {
    .allocate = allocate,
    .release = release,
    .available_bytes = available_bytes,
    .upload = upload,
    .download = download,
    .copy = copy,
    .fill_zero = fill_zero,
    .allocate_host = allocate_host,
    .send = send_aside,
    .signal = give_signal,
    .await = await_signal,
    .emit = cuda_emit,
    .build = build,
    .launch = launch,
    .scratch_bytes = scratch_bytes,
    .prepare = prepare,
    .run = run,
    .record_begin = record_begin,
    .record_end = record_end,
    .replay = replay,
    .discard = discard,
    .mark = mark,
    .seconds_between = seconds_between,
    .trace_begin = trace_begin,
    .trace_step = trace_step,
    .trace_end = trace_end,
    .stamp = stamp,
    .seconds_between_stamps = seconds_between_stamps,
    .join_stream = join_stream,
    .leave_stream = leave_stream,
    .wait = wait_for_queue,
    .close = close_device,
};

typedef struct {
    Cuda *cuda;
    Error error;
} LibraryLoad;

static void *load_libraries(void *context) {
    LibraryLoad *load = context;
    Gpu *gpu = &load->cuda->gpu;
    CudaTarget target = {gpu->capability, gpu->driver.major};
    gpu->compiler = cuda_compiler_open(target, gpu->options.reporter, &load->error);
    load->cuda->matmul = cuda_matmul_open(gpu, &load->error);
    return NULL;
}

// Making the context and loading the libraries are both slow, so they overlap.
static bool start(Cuda *cuda, Error *error) {
    LibraryLoad load = {cuda};
    pthread_t loader;
    bool threaded = pthread_create(&loader, NULL, load_libraries, &load) == 0;
    bool started = gpu_start(&cuda->gpu, error) && transfer_open(&cuda->gpu, &cuda->ring, error);
    if (threaded) {
        pthread_join(loader, NULL);
    } else {
        load_libraries(&load);
    }
    return error_failed(&load.error) ? error_set(error, load.error.kind, "%s", load.error.message)
                                     : started;
}

static void describe_abilities(Cuda *cuda) {
    Device *device = &cuda->base;
    device->matmul_algorithms = CUDA_MATMUL_ALGORITHMS;
    cuda_codes_describe(&cuda->gpu, cuda->matmul, device);
    if (cuda->gpu.capability == HOPPER_CAPABILITY) {
        cuda->own_matmul = cuda_own_matmul();
        cuda->own_matmul.build = build_own_matmul;
        cuda->own_matmul.run = run_own_matmul;
        device->own_matmul = &cuda->own_matmul;
        device->cluster_blocks = HOPPER_CLUSTER_BLOCKS;
    }
}

bool cuda_is_present(void) {
    Driver driver = {0};
    if (!driver_load(&driver, &(Error){0})) {
        return driver.cuInit != NULL; // too old
    }
    CUresult result = driver.cuInit(0);
    return result != CUDA_ERROR_NO_DEVICE && result != CUDA_ERROR_STUB_LIBRARY;
}

int64_t cuda_total_bytes(void) {
    Gpu gpu;
    Error error = {0};
    size_t bytes = 0;
    if (gpu_open(&gpu, &(DeviceOptions){0}, &error)) {
        GPU_TRY(&gpu, &error, cuDeviceTotalMem, &bytes, gpu.device);
    }
    gpu_close(&gpu);
    return (int64_t)bytes;
}

Device *cuda_open(const DeviceOptions *options, Error *error) {
    Cuda *cuda = NEW(Cuda);
    Gpu *gpu = &cuda->gpu;
    Device *device = &cuda->base;
    if (!gpu_open(gpu, options, error) ||
        !GPU_TRY(gpu, error, cuDeviceGetName, device->name, sizeof device->name, gpu->device) ||
        !start(cuda, error)) {
        close_device(device);
        return NULL;
    }
    cuda->fused = fused_attention_open(gpu);
    cuda->dispatch = (CudaDispatch){device, gpu, cuda->matmul, cuda->fused};
    describe_abilities(cuda);
    device->ops = &CUDA_OPS;
    device->custom = &CUDA_CUSTOM_OPS;
    device->kind = DEVICE_CUDA;
    device->processors = gpu->processors;
    device->lanes = WARP_LANES;
    device->threads = options->threads;
    return device;
}

Gpu *cuda_gpu(Device *device) {
    return &enter(device)->gpu;
}

void cuda_note_work(Device *device) {
    cuda_trace_note_work(&((Cuda *)device)->trace);
}

// Runs with another library's work are not recorded, so CUPTI would only slow their launches.
CUstream cuda_stream(Device *device, Queue queue) {
    Cuda *cuda = enter(device);
    cuda->trace.avoids_cupti = true;
    return side_stream(&cuda->gpu, &cuda->side, queue);
}
