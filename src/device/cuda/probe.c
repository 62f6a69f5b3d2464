#include "device/cuda/probe.h"

#include <dlfcn.h>
#include <stdio.h>

#include "base/integer.h"
#include "device/cuda/activity.h"
#include "device/cuda/cudnn_builder.h"
#include "device/cuda/matmul.h"

#define DRIVER_REMEDY                                                                              \
    "see whether nvidia-smi lists a GPU and CUDA_VISIBLE_DEVICES allows it; start a container "    \
    "with --gpus all, and reboot after an update of the driver"

// Names the file that holds `function`, since a host often has several copies of a library.
PRINTF_LIKE(3)
static void describe(ProbedVersion *version, const void *function, const char *format, ...) {
    char number[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(number, sizeof number, format, arguments);
    va_end(arguments);
    Dl_info file;
    snprintf(version->text, sizeof version->text, "%s, from %s", number,
             dladdr(function, &file) ? file.dli_fname : "an unknown file");
}

// For the libraries that give a version as major * 10000 + minor * 100 + patch.
static void describe_packed(ProbedVersion *version, const void *function, size_t packed) {
    describe(version, function, "%zu.%zu.%zu", packed / 10000, packed / 100 % 100, packed % 100);
}

// The newest CUDA that the driver runs, or that ingot does if there is no usable driver.
static int newest_major(void) {
    Driver driver = {0};
    bool has_driver = driver_load(&driver, &(Error){0});
    return has_driver ? (int)min64(driver.major, CUDA_NEWEST_MAJOR) : CUDA_NEWEST_MAJOR;
}

static bool load_from_toolkit(const char *stem, const char *name, void *function, Error *error) {
    const char *const names[] = {name, NULL};
    Library library = {stem, newest_major(), CUDA_OLDEST_MAJOR, CUDA_TOOLKIT_REMEDY, names};
    return library_load(&library, function, error);
}

static void probe_driver(ProbedVersion *version, Error *error) {
    Driver driver = {0};
    if (driver_load(&driver, error)) {
        int number = 0;
        driver.cuDriverGetVersion(&number);
        describe(version, (const void *)driver.cuInit, "for CUDA %d.%d", number / 1000,
                 number % 1000 / 10);
    }
}

static void probe_nvrtc(int capability, ProbedVersion *version, Error *error) {
    CudaTarget target = {(int)max64(capability, GPU_OLDEST_CAPABILITY), newest_major()};
    cuda_compiler_close(cuda_compiler_open(target, NULL, error));
    int (*get_version)(int *, int *) = NULL;
    if (!error_failed(error) &&
        load_from_toolkit("libnvrtc.so", "nvrtcVersion", &get_version, error)) {
        int major = 0;
        int minor = 0;
        get_version(&major, &minor);
        describe(version, (const void *)get_version, "%d.%d", major, minor);
    }
}

static void probe_cublaslt(ProbedVersion *version, Error *error) {
    Gpu gpu = {.driver.major = newest_major()};
    cuda_matmul_close(cuda_matmul_open(&gpu, error));
    size_t (*get_version)(void) = NULL;
    if (!error_failed(error) &&
        load_from_toolkit("libcublasLt.so", "cublasLtGetVersion", &get_version, error)) {
        describe_packed(version, (const void *)get_version, get_version());
    }
}

static void probe_cudnn(ProbedVersion *version, Error *error) {
#ifdef HAVE_CUDNN
    Cudnn cudnn;
    if (cudnn_load(&cudnn, newest_major(), error)) {
        describe_packed(version, (const void *)cudnn.cudnnGetVersion, cudnn.cudnnGetVersion());
    }
#else
    (void)version;
    error_record(error, ERROR_RUNTIME,
                 "ingot was built without cuDNN: install the headers of cuDNN 9, and build again");
#endif
}

static void probe_cupti(ProbedVersion *version, Error *error) {
    int (*get_version)(uint32_t *) = NULL;
    free(cupti_open(&(Driver){.major = newest_major()}, error));
    if (!error_failed(error) &&
        load_from_toolkit("libcupti.so", "cuptiGetVersion", &get_version, error)) {
        uint32_t number = 0;
        get_version(&number);
        describe(version, (const void *)get_version, "interface %u", number);
    }
}

static void probe_nccl(ProbedVersion *version, Error *error) {
    static const char *const NAMES[] = {"ncclGetVersion", NULL};
    static const Library NCCL = {
        "libnccl.so", 2, 2, "install NCCL 2, or activate a Python environment that has it", NAMES};
    int (*get_version)(int *) = NULL;
    if (library_load(&NCCL, &get_version, error)) {
        int number = 0;
        get_version(&number);
        // Before 2.9, the major version counted thousands.
        int packed = number < 10000 ? number / 1000 * 10000 + number % 1000 : number;
        describe_packed(version, (const void *)get_version, (size_t)packed);
    }
}

bool cuda_probe_library(ProbedLibrary library, int capability, ProbedVersion *version,
                        Error *error) {
    switch (library) {
    case PROBE_DRIVER:
        probe_driver(version, error);
        break;
    case PROBE_NVRTC:
        probe_nvrtc(capability, version, error);
        break;
    case PROBE_CUBLASLT:
        probe_cublaslt(version, error);
        break;
    case PROBE_CUDNN:
        probe_cudnn(version, error);
        break;
    case PROBE_CUPTI:
        probe_cupti(version, error);
        break;
    case PROBE_NCCL:
        probe_nccl(version, error);
        break;
    }
    return !error_failed(error);
}

static void probe_gpu(Gpu *gpu, int index, ProbedGpu *probed) {
    int major = 0;
    int minor = 0;
    size_t bytes = 0;
    if (!GPU_CALL(gpu, cuDeviceGet, &gpu->device, index)) {
        return;
    }
    CUdevice device = gpu->device;
    GPU_CALL(gpu, cuDeviceGetName, probed->name, sizeof probed->name, device);
    GPU_CALL(gpu, cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
             device);
    GPU_CALL(gpu, cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
             device);
    GPU_CALL(gpu, cuDeviceGetAttribute, &probed->processors,
             CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
    GPU_CALL(gpu, cuDeviceTotalMem, &bytes, device);
    probed->capability = 10 * major + minor;
    probed->is_supported = probed->capability >= GPU_OLDEST_CAPABILITY;
    probed->memory_bytes = (int64_t)bytes;
}

int cuda_probe_gpus(ProbedGpu *gpus, int capacity, Error *error) {
    Gpu gpu = {0};
    if (!driver_load(&gpu.driver, error)) {
        return 0;
    }
    int count = 0;
    GPU_CALL(&gpu, cuInit, 0);
    GPU_CALL(&gpu, cuDeviceGetCount, &count);
    count = (int)min64(count, capacity);
    for (int index = 0; index < count; index++) {
        probe_gpu(&gpu, index, &gpus[index]);
    }
    if (count == 0 || error_failed(&gpu.failure)) {
        error_record(error, ERROR_RUNTIME, "%s: " DRIVER_REMEDY,
                     error_failed(&gpu.failure) ? gpu.failure.message : "the driver shows no GPU");
        return 0;
    }
    return count;
}
