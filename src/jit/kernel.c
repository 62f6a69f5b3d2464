#include "jit/kernel.h"

#include "base/memory.h"
#include "jit/checking.h"

struct JitKernel {
    Device *device;
    const TritonFunction *function;
    JitParameter *parameters;
    int32_t parameter_count;
    const Reporter *reporter;
    ARRAY(JitVariant *) variants;
    Map numbers;  // of the variants, by options and signature
    Buffer key;   // kept, so that a launch allocates nothing
    void *record; // the device's TritonFault, once one is needed
};

JitKernel *jit_kernel_create(Device *device, const TritonFunction *function,
                             const Specialization *specializations) {
    int32_t count = triton_parameter_count(function);
    JitKernel *kernel = NEW(JitKernel);
    *kernel = (JitKernel){device, function, NEW_ARRAY(JitParameter, count), count};
    for (int32_t index = 0; index < count; index++) {
        kernel->parameters[index] =
            (JitParameter){triton_parameter(function, index),
                           specializations != NULL ? specializations[index] : SPECIALIZE_FULLY};
    }
    return kernel;
}

void jit_kernel_free(JitKernel *kernel) {
    if (kernel == NULL) {
        return;
    }
    for (int64_t index = 0; index < kernel->variants.count; index++) {
        jit_variant_free(kernel->variants.items[index]);
    }
    if (kernel->record != NULL) {
        kernel->device->ops->release(kernel->device, kernel->record, sizeof(TritonFault));
    }
    array_free(&kernel->variants);
    map_free(&kernel->numbers);
    buffer_free(&kernel->key);
    free(kernel->parameters);
    free(kernel);
}

void jit_kernel_set_reporter(JitKernel *kernel, const Reporter *reporter) {
    kernel->reporter = reporter;
}

Device *jit_kernel_device(const JitKernel *kernel) {
    return kernel->device;
}

const TritonFunction *jit_kernel_function(const JitKernel *kernel) {
    return kernel->function;
}

bool jit_kernel_bind(const JitKernel *kernel, const JitCall *call, JitBinding *binding,
                     Error *error) {
    return jit_bind(kernel->parameters, kernel->parameter_count, call, binding, error) ||
           error_prefix(error, "%s", triton_function_name(kernel->function));
}

static JitVariant *find_variant(JitKernel *kernel, const JitCall *call, JitBinding *binding,
                                Error *error) {
    if (!jit_kernel_bind(kernel, call, binding, error)) {
        return NULL;
    }
    CustomOptions options = jit_options_or_default(call->options);
    Buffer *key = &kernel->key;
    buffer_truncate(key, 0);
    buffer_append(key, &options, sizeof options);
    jit_binding_append_key(binding, key);
    int64_t number = map_get(&kernel->numbers, key->bytes, key->size, -1);
    if (number >= 0) {
        return kernel->variants.items[number];
    }
    JitVariant *variant =
        jit_variant_lower(kernel->device, kernel->function, &binding->signature, options, error);
    if (variant != NULL) {
        map_put(&kernel->numbers, key->bytes, key->size, kernel->variants.count);
        array_push(&kernel->variants, variant);
        jit_variant_tell_printed(variant, kernel->reporter);
    }
    return variant;
}

JitVariant *jit_kernel_lower(JitKernel *kernel, const JitCall *call, Error *error) {
    JitBinding binding;
    return find_variant(kernel, call, &binding, error);
}

JitVariant *jit_kernel_compile(JitKernel *kernel, const JitCall *call, Error *error) {
    JitVariant *variant = jit_kernel_lower(kernel, call, error);
    return variant != NULL && jit_variant_build(variant, error) ? variant : NULL;
}

// The call's built variant, if the call's tensors can be used so.
static JitVariant *prepare_launch(JitKernel *kernel, const JitCall *call, JitBinding *binding,
                                  Error *error) {
    JitVariant *variant = find_variant(kernel, call, binding, error);
    if (variant == NULL || !jit_variant_build(variant, error)) {
        return NULL;
    }
    for (int32_t index = 0; index < binding->pointer_count; index++) {
        if (call->tensors[index].is_read_only && jit_variant_writes(variant, index)) {
            error_record(error, ERROR_INPUT, "%s: %s is read-only, and the kernel may write to it",
                         triton_function_name(kernel->function), binding->pointers[index].name);
            return NULL;
        }
    }
    return variant;
}

static bool launch_checked(JitKernel *kernel, const JitVariant *variant, const JitCall *call,
                           JitBinding *binding, Error *error) {
    Device *device = kernel->device;
    if (kernel->record == NULL) {
        kernel->record = device->ops->allocate(device, sizeof(TritonFault), error);
    }
    TritonFault fault = {0};
    // It ends by waiting, so it need not leave the stream.
    if (kernel->record == NULL || !jit_join_stream(device, call->stream, error) ||
        !jit_launch_checked(variant, call, binding, kernel->record, (KernelArgument){0}, &fault,
                            error)) {
        return false;
    }
    if (fault.site != 0) {
        jit_report_fault(variant, call, binding, fault, error);
    }
    return fault.site == 0;
}

bool jit_kernel_launch(JitKernel *kernel, const JitCall *call, Error *error) {
    JitBinding binding;
    const JitVariant *variant = prepare_launch(kernel, call, &binding, error);
    if (variant == NULL) {
        return false;
    }
    return call->checks_bounds
               ? launch_checked(kernel, variant, call, &binding, error)
               : jit_variant_launch(variant, binding.arguments, call->grid, call->stream, error);
}
