#include "jit/checking.h"

#include <inttypes.h>

#include "base/integer.h"

bool jit_launch_checked(const JitVariant *variant, const JitCall *call, JitBinding *binding,
                        void *record, KernelArgument extra, TritonFault *fault, Error *error) {
    KernelArgument *next = &binding->arguments[binding->argument_count];
    *next++ = (KernelArgument){record};
    for (int32_t index = 0; index < binding->pointer_count; index++) {
        *next++ = (KernelArgument){call->tensors[index].first};
        *next++ = (KernelArgument){call->tensors[index].end};
    }
    *next = extra;

    Device *device = variant->device;
    device->ops->fill_zero(device, record, sizeof *fault);
    if (!jit_variant_launch(variant, binding->arguments, call->grid, (JitStream){0}, error)) {
        return false;
    }
    device->ops->download(device, fault, record, sizeof *fault);
    return device->ops->wait(device, error);
}

// Wraps around, as the kernel's addresses do.
static int64_t bytes_from(const char *start, int64_t address) {
    return (int64_t)((uint64_t)address - (uintptr_t)start);
}

static int32_t nearest_tensor(const JitCall *call, const JitBinding *binding, int64_t address) {
    int32_t nearest = -1;
    int64_t least = INT64_MAX;
    for (int32_t index = 0; index < binding->pointer_count; index++) {
        const JitTensor *tensor = &call->tensors[index];
        int64_t distance =
            max64(~bytes_from(tensor->first, address), bytes_from(tensor->end, address));
        if (distance < least) {
            nearest = index;
            least = distance;
        }
    }
    return nearest;
}

static void describe_element(const JitTensor *tensor, JitPointer pointer, int64_t address,
                             Buffer *text) {
    int64_t size = dtype_size(triton_type_dtype(pointer.type));
    buffer_format(text, "element %" PRId64 " of %s, ", bytes_from(tensor->address, address) / size,
                  pointer.name);
    if (tensor->first == tensor->address) {
        buffer_format(text, "which spans %" PRId64 " elements",
                      (tensor->end - tensor->first) / size);
    } else {
        buffer_format(text, "which spans elements %" PRId64 " to %" PRId64,
                      (tensor->first - tensor->address) / size,
                      (tensor->end - tensor->address) / size - 1);
    }
}

static void describe_access(const TritonSite *site, const JitCall *call, const JitBinding *binding,
                            int64_t address, Buffer *text) {
    buffer_format(text, "%s out of bounds: ", site->what);
    int32_t pointer = site->pointer;
    if (pointer < 0) {
        pointer = nearest_tensor(call, binding, address);
        buffer_format(text, "address 0x%" PRIx64 " is in no tensor%s", (uint64_t)address,
                      pointer >= 0 ? "; from the nearest it is " : "");
    }
    if (pointer >= 0) {
        describe_element(&call->tensors[pointer], binding->pointers[pointer], address, text);
    }
}

void jit_report_fault(const JitVariant *variant, const JitCall *call, const JitBinding *binding,
                      TritonFault fault, Error *error) {
    const TritonSite *site = &variant->lowered.sites.items[fault.site - 1];
    Buffer text = {0};
    if (site->is_assertion) {
        buffer_format(&text, "assertion failed%s%s", site->what[0] != '\0' ? ": " : "", site->what);
    } else {
        describe_access(site, call, binding, fault.address, &text);
    }
    const int64_t *programs = call->grid.programs;
    error_record(error, ERROR_RUNTIME,
                 "%s: %s, in program (%" PRId64 ", %" PRId64 ", %" PRId64 ") of %s\n%s",
                 site->place, text.bytes, fault.program % programs[0],
                 fault.program / programs[0] % programs[1],
                 fault.program / programs[0] / programs[1], triton_function_name(variant->function),
                 site->excerpt);
    buffer_free(&text);
}
