// Turns libingot into one whose CPU is the simulated GPU.
#include "support/simulated_gpu.h"

Device *__real_device_open(const DeviceOptions *options, Error *error);
Device *__wrap_device_open(const DeviceOptions *options, Error *error);

Device *__wrap_device_open(const DeviceOptions *options, Error *error) {
    Device *device = __real_device_open(options, error);
    if (device != NULL) {
        device->custom = &SIMULATED_GPU;
    }
    return device;
}
