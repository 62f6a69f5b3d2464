#include "jit/probe.h"

#include <math.h>

#include "base/hash.h"
#include "base/integer.h"
#include "base/memory.h"
#include "base/random.h"
#include "jit/checking.h"
#include "tile/footprint.h"

enum {
    ALIGNMENT = 256,
    PIECE_BYTES = 4 << 20, // that pass through the host at a time
};

static Device *device_of(const Prober *prober) {
    return jit_kernel_device(prober->timer.kernel);
}

static DType dtype_of(const Prober *prober, int32_t tensor) {
    return triton_type_dtype(prober->pointers[tensor].type);
}

static bool holds_reals(DType dtype) {
    return dtype_is_float(dtype) || dtype_is_code(dtype);
}

// --- The copies ---

// The span of all tensors that overlap this one, at any remove. They share one copy.
static JitTensor cluster_of(const JitCall *call, JitTensor span) {
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (int32_t index = 0; index < call->tensor_count; index++) {
            const JitTensor *other = &call->tensors[index];
            if (other->first < span.end && other->end > span.first &&
                (other->first < span.first || other->end > span.end)) {
                span.first = other->first < span.first ? other->first : span.first;
                span.end = other->end > span.end ? other->end : span.end;
                has_grown = true;
            }
        }
    }
    return span;
}

// Where each tensor's first byte goes, with its alignment kept. Returns the bytes that all take.
static int64_t place_copies(const JitCall *call, int64_t *places) {
    int64_t total = 0;
    for (int32_t index = 0; index < call->tensor_count; index++) {
        const JitTensor *tensor = &call->tensors[index];
        JitTensor cluster = cluster_of(call, *tensor);
        int32_t leader = 0;
        while (leader < index && (call->tensors[leader].first < cluster.first ||
                                  call->tensors[leader].first >= cluster.end)) {
            leader++;
        }
        if (leader < index) {
            places[index] = places[leader] + (tensor->first - call->tensors[leader].first);
            continue;
        }
        int64_t start = total + (int64_t)((uintptr_t)cluster.first % ALIGNMENT);
        places[index] = start + (tensor->first - cluster.first);
        total = round_up(start + (cluster.end - cluster.first), ALIGNMENT) + ALIGNMENT;
    }
    return total;
}

// A user's zeros or ones would hide a difference. These are positive, for logarithms and roots.
static void fill_at_random(const Prober *prober, int32_t number) {
    const JitTensor *tensor = &prober->tensors[number];
    DType dtype = dtype_of(prober, number);
    int64_t size = dtype_size(dtype);
    // A period that no block divides.
    int64_t bytes = min64(tensor->end - tensor->first, PIECE_BYTES - 8);
    char *piece = NEW_ARRAY(char, bytes);
    for (int64_t index = 0; index < bytes / size; index++) {
        dtype_store(dtype, piece, index, 0.125 + random_uniform((uint64_t)number, (uint64_t)index));
    }
    Device *device = device_of(prober);
    for (char *target = tensor->first; target < tensor->end;
         target += min64(bytes, tensor->end - target)) {
        device->ops->upload(device, target, piece, min64(bytes, tensor->end - target));
    }
    free(piece);
}

static void make_copies(Prober *prober, const JitCall *call, const int64_t *places) {
    Device *device = device_of(prober);
    for (int32_t index = 0; index < call->tensor_count; index++) {
        const JitTensor *tensor = &call->tensors[index];
        char *first = prober->memory + places[index];
        prober->tensors[index] = (JitTensor){first + (tensor->address - tensor->first), first,
                                             first + (tensor->end - tensor->first)};
        if (holds_reals(dtype_of(prober, index))) {
            fill_at_random(prober, index);
        }
    }
    // Last, as they may be indices that share their memory with floats.
    for (int32_t index = 0; index < call->tensor_count; index++) {
        const JitTensor *tensor = &call->tensors[index];
        if (!holds_reals(dtype_of(prober, index)) && tensor->end > tensor->first) {
            device->ops->copy(device, prober->tensors[index].first, tensor->first,
                              tensor->end - tensor->first);
        }
    }
}

bool prober_open(Prober *prober, JitKernel *kernel, const JitCall *call, Error *error) {
    int32_t count = call->tensor_count;
    *prober = (Prober){.timer = {kernel, call->stream},
                       .tensors = NEW_ARRAY(JitTensor, count),
                       .tensor_count = count,
                       .pointers = NEW_ARRAY(JitPointer, count)};
    JitBinding binding;
    if (!jit_kernel_bind(kernel, call, &binding, error) || !jit_timer_open(&prober->timer, error)) {
        return false;
    }
    memcpy(prober->pointers, binding.pointers, (size_t)count * sizeof(JitPointer));
    int64_t places[JIT_MOST_VALUES];
    prober->bytes = place_copies(call, places) + ALIGNMENT;
    Device *device = device_of(prober);
    prober->memory = device->ops->allocate(device, 2 * prober->bytes, error);
    if (prober->memory == NULL) {
        return error_prefix(error, "the search for block sizes needs copies of the tensors");
    }
    make_copies(prober, call, places);
    return true;
}

bool prober_close(Prober *prober, Error *error) {
    jit_timer_close(&prober->timer, error);
    Device *device = device_of(prober);
    if (prober->memory != NULL) {
        device->ops->release(device, prober->memory, 2 * prober->bytes);
    }
    for (int64_t index = 0; index < prober->variants.count; index++) {
        jit_variant_free(prober->variants.items[index]);
    }
    array_free(&prober->variants);
    free(prober->tensors);
    free(prober->pointers);
    return !error_failed(error);
}

// --- Runs ---

JitCall prober_redirect(const Prober *prober, JitCall call) {
    call.tensors = prober->tensors;
    call.checks_bounds = false;
    return call;
}

JitVariant *prober_lower(Prober *prober, const JitCall *call, Error *error) {
    JitKernel *kernel = prober->timer.kernel;
    JitBinding binding;
    if (!jit_kernel_bind(kernel, call, &binding, error)) {
        return NULL;
    }
    binding.signature.checks_bounds = true;
    JitVariant *variant = jit_variant_lower(device_of(prober), jit_kernel_function(kernel),
                                            &binding.signature, call->options, error);
    if (variant != NULL) {
        TileKernel marking = tile_with_footprint(&variant->lowered.tile);
        tile_kernel_free(&variant->lowered.tile);
        variant->lowered.tile = marking;
        array_push(&prober->variants, variant);
    }
    return variant;
}

static Footprint read_footprint(const Prober *prober) {
    Device *device = device_of(prober);
    const char *shadow = prober->memory + prober->bytes;
    int64_t total = prober->bytes - ALIGNMENT;
    Footprint footprint = {0};
    unsigned char *piece = NEW_ARRAY(unsigned char, min64(total, PIECE_BYTES));
    for (int64_t done = 0; done < total; done += PIECE_BYTES) {
        int64_t bytes = min64(total - done, PIECE_BYTES);
        device->ops->download(device, piece, shadow + done, bytes);
        footprint.hash = hash_bytes(piece, bytes, footprint.hash);
        int32_t marked = 0;
        for (int64_t index = 0; index < bytes; index++) {
            marked += piece[index] != 0;
        }
        footprint.bytes += marked;
    }
    free(piece);
    return footprint;
}

bool prober_run(Prober *prober, const JitVariant *variant, const JitCall *call,
                Footprint *footprint, Error *fault, Error *error) {
    Device *device = device_of(prober);
    char *shadow = prober->memory + prober->bytes;
    JitBinding binding;
    if (!jit_kernel_bind(prober->timer.kernel, call, &binding, error) ||
        !jit_timer_save(&prober->timer, call, variant, error)) {
        return false;
    }
    jit_timer_restore(&prober->timer);
    device->ops->fill_zero(device, shadow, prober->bytes);
    TritonFault found = {0};
    if (!jit_launch_checked(variant, call, &binding, shadow - ALIGNMENT,
                            (KernelArgument){.integer = prober->bytes}, &found, error)) {
        return false;
    }
    if (found.site != 0) {
        jit_report_fault(variant, call, &binding, found, fault);
    } else if (footprint != NULL) {
        *footprint = read_footprint(prober);
    }
    return true;
}

// --- Results ---

static int64_t written_bytes(const Prober *prober, const JitVariant *variant, int32_t number) {
    const JitTensor *tensor = &prober->tensors[number];
    return jit_variant_writes(variant, number) ? tensor->end - tensor->first : 0;
}

void prober_keep(const Prober *prober, const JitVariant *variant, Buffer *results) {
    Device *device = device_of(prober);
    for (int32_t index = 0; index < prober->tensor_count; index++) {
        int64_t bytes = written_bytes(prober, variant, index);
        if (bytes > 0) {
            device->ops->download(device, buffer_extend(results, bytes),
                                  prober->tensors[index].first, bytes);
        }
    }
}

// As a share of the largest magnitude.
static double tolerance_of(DType dtype) {
    switch (dtype) {
    case DTYPE_F64:
        return 1e-10;
    case DTYPE_F32:
        return 1e-3;
    case DTYPE_F16:
        return 0x1p-8;
    case DTYPE_BF16:
        return 0x1p-6;
    default:
        return 0x1p-2;
    }
}

static bool are_close(DType dtype, const char *expected, const char *actual, int64_t bytes) {
    if (memcmp(expected, actual, (size_t)bytes) == 0) {
        return true;
    }
    if (!holds_reals(dtype)) {
        return false;
    }
    double largest = 0;
    double distance = 0;
    for (int64_t index = 0; index < bytes / dtype_size(dtype); index++) {
        double a = dtype_load(dtype, expected, index);
        double b = dtype_load(dtype, actual, index);
        if (isfinite(a) && isfinite(b)) {
            largest = fabs(a) > largest ? fabs(a) : largest;
            distance = fabs(a - b) > distance ? fabs(a - b) : distance;
        } else if (a != b && !(isnan(a) && isnan(b))) {
            return false;
        }
    }
    return distance <= tolerance_of(dtype) * largest;
}

const char *prober_compare(const Prober *prober, const JitVariant *variant, const Buffer *results) {
    Buffer own = {0};
    prober_keep(prober, variant, &own);
    const char *name = NULL;
    int64_t start = 0;
    for (int32_t index = 0; index < prober->tensor_count && name == NULL; index++) {
        int64_t bytes = written_bytes(prober, variant, index);
        if (bytes > 0 &&
            !are_close(dtype_of(prober, index), results->bytes + start, own.bytes + start, bytes)) {
            name = prober->pointers[index].name;
        }
        start += bytes;
    }
    buffer_free(&own);
    return name;
}
