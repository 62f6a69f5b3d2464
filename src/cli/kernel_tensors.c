#include "cli/kernel_tensors.h"

#include <math.h>

#include "base/integer.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/size_text.h"

// Tensors pass through the host in pieces of so many elements.
enum {
    PIECE = 1 << 18
};

static double element_at(const TensorRequest *request, uint64_t key, int64_t index) {
    switch (request->fill) {
    case FILL_NORMAL:
        return random_normal(key, (uint64_t)index);
    case FILL_ARANGE:
        return (double)index;
    case FILL_BELOW:
        return request->number * random_uniform(key, (uint64_t)index);
    default:
        return request->number;
    }
}

static bool is_unsigned(TritonType type) {
    return type >= TRITON_U8 && type <= TRITON_U64;
}

// An integer is truncated, and wraps around.
static void store(TritonType type, char *elements, int64_t index, double value) {
    DType dtype = triton_type_dtype(type);
    if (type >= TRITON_FP8E4NV) {
        dtype_store(dtype, elements, index, value);
        return;
    }
    int64_t whole = fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN;
    whole = type == TRITON_I1 ? whole != 0 : whole;
    memcpy(elements + index * dtype_size(dtype), &whole, (size_t)dtype_size(dtype));
}

static double load(TritonType type, const char *elements, int64_t index) {
    DType dtype = triton_type_dtype(type);
    double value = dtype_load(dtype, elements, index);
    return is_unsigned(type) && value < 0 ? value + ldexp(1, 8 * (int)dtype_size(dtype)) : value;
}

bool kernel_tensor_create(Device *device, const TensorRequest *request, uint64_t key,
                          JitTensor *tensor, Error *error) {
    int64_t size = dtype_size(triton_type_dtype(request->type));
    int64_t bytes = request->count * size;
    int64_t available = device->ops->available_bytes(device);
    if (bytes > available) {
        return error_set(error, ERROR_MEMORY, "it takes %s, and %s is free", size_text(bytes).text,
                         size_text(available).text);
    }
    char *address = device->ops->allocate(device, bytes, error);
    if (address == NULL) {
        return false;
    }
    *tensor = (JitTensor){address, address, address + bytes};
    char *piece = memory_allocate(PIECE, (size_t)size);
    for (int64_t start = 0; start < request->count; start += PIECE) {
        int64_t count = min64(PIECE, request->count - start);
        for (int64_t index = 0; index < count; index++) {
            store(request->type, piece, index, element_at(request, key, start + index));
        }
        device->ops->upload(device, address + start * size, piece, count * size);
    }
    free(piece);
    return true;
}

void kernel_tensor_free(Device *device, JitTensor *tensor) {
    if (tensor->address != NULL) {
        device->ops->release(device, tensor->address, tensor->end - tensor->address);
    }
    *tensor = (JitTensor){0};
}

TensorSummary kernel_tensor_summarize(Device *device, const TensorRequest *request,
                                      const JitTensor *tensor) {
    int64_t size = dtype_size(triton_type_dtype(request->type));
    char *piece = memory_allocate(PIECE, (size_t)size);
    TensorSummary summary = {.least = NAN, .most = NAN};
    double sum = 0;
    for (int64_t start = 0; start < request->count; start += PIECE) {
        int64_t count = min64(PIECE, request->count - start);
        device->ops->download(device, piece, tensor->address + start * size, count * size);
        for (int64_t index = 0; index < count; index++) {
            double value = load(request->type, piece, index);
            if (isfinite(value)) {
                sum += value;
                summary.least = fmin(summary.least, value);
                summary.most = fmax(summary.most, value);
            } else {
                summary.not_finite++;
            }
        }
    }
    free(piece);
    int64_t finite = request->count - summary.not_finite;
    summary.mean = finite > 0 ? sum / (double)finite : NAN;
    return summary;
}
