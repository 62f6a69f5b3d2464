#include "jit/variant.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/integer.h"
#include "base/memory.h"

enum {
    // Each value, the bounds of each, the grid, and two addresses for checks.
    MOST_PARAMETERS = 3 * JIT_MOST_VALUES + 5,
    MOST_WARPS = 32,
    MOST_STAGES = 64,
};

static int32_t count_arguments(const TritonValue *values, int32_t count) {
    int32_t total = 0;
    for (int32_t index = 0; index < count; index++) {
        const TritonValue *value = &values[index];
        total += value->kind == TRITON_TUPLE
                     ? count_arguments(value->items, value->count)
                     : value->kind == TRITON_SCALAR || value->kind == TRITON_POINTER;
    }
    return total;
}

static bool check_options(const JitVariant *variant, Error *error) {
    const char *name = triton_function_name(variant->function);
    int32_t warps = variant->options.warps;
    int32_t stages = variant->options.stages;
    if (warps < 1 || warps > MOST_WARPS || (warps & (warps - 1)) != 0) {
        return error_set(error, ERROR_INPUT,
                         "%s: num_warps is %d, and must be a power of two up to %d", name, warps,
                         MOST_WARPS);
    }
    if (stages < 1 || stages > MOST_STAGES) {
        return error_set(error, ERROR_INPUT, "%s: num_stages is %d, and must be from 1 to %d", name,
                         stages, MOST_STAGES);
    }
    return variant->argument_count <= JIT_MOST_VALUES ||
           error_set(error, ERROR_INPUT, "%s has %d arguments, and may have up to %d", name,
                     variant->argument_count, JIT_MOST_VALUES);
}

CustomOptions jit_options_or_default(CustomOptions options) {
    return (CustomOptions){options.warps != 0 ? options.warps : JIT_DEFAULT_OPTIONS.warps,
                           options.stages != 0 ? options.stages : JIT_DEFAULT_OPTIONS.stages};
}

JitVariant *jit_variant_lower(Device *device, const TritonFunction *function,
                              const TritonSignature *signature, CustomOptions options,
                              Error *error) {
    JitVariant *variant = NEW(JitVariant);
    *variant = (JitVariant){
        .device = device,
        .function = function,
        .options = jit_options_or_default(options),
        .grid_rank = signature->grid_rank,
        .argument_count = count_arguments(signature->arguments, triton_parameter_count(function)),
    };
    if (!check_options(variant, error) ||
        !triton_lower(function, signature, &variant->lowered, error)) {
        free(variant);
        return NULL;
    }
    return variant;
}

bool jit_variant_build(JitVariant *variant, Error *error) {
    if (variant->code != NULL) {
        return true;
    }
    Device *device = variant->device;
    buffer_truncate(&variant->source, 0);
    if (device->custom == NULL) {
        error_record(error, ERROR_INPUT, "%s cannot run users' kernels", device->name);
    } else if (device->custom->emit(device, &variant->lowered.tile, variant->options,
                                    &variant->source, &variant->needs, error)) {
        variant->code = device->custom->build(device, buffer_string(&variant->source), error);
    }
    return variant->code != NULL ||
           error_prefix(error, "%s", triton_function_name(variant->function));
}

JitVariant *jit_variant_compile(Device *device, const TritonFunction *function,
                                const TritonSignature *signature, CustomOptions options,
                                Error *error) {
    JitVariant *variant = jit_variant_lower(device, function, signature, options, error);
    if (variant != NULL && !jit_variant_build(variant, error)) {
        jit_variant_free(variant);
        return NULL;
    }
    return variant;
}

typedef struct {
    JitVariant *const *variants;
    Error *errors;
} Builds;

static int64_t first_place(const Builds *builds, int64_t place) {
    int64_t first = 0;
    while (builds->variants[first] != builds->variants[place]) {
        first++;
    }
    return first;
}

static void build_one(void *context, int64_t task, int thread) {
    (void)thread;
    const Builds *builds = context;
    if (builds->variants[task] != NULL && first_place(builds, task) == task) {
        jit_variant_build(builds->variants[task], &builds->errors[task]);
    }
}

void jit_variants_build(JitVariant *const *variants, int64_t count, Error *errors) {
    Builds builds = {variants, errors};
    int64_t some = 0;
    while (some < count && variants[some] == NULL) {
        some++;
    }
    if (some < count) {
        thread_pool_run(variants[some]->device->threads, count, build_one, &builds);
    }
    for (int64_t place = some; place < count; place++) {
        if (variants[place] != NULL && first_place(&builds, place) != place) {
            errors[place] = errors[first_place(&builds, place)];
        }
    }
}

void jit_variant_free(JitVariant *variant) {
    if (variant != NULL) {
        triton_kernel_free(&variant->lowered);
        buffer_free(&variant->source);
        free(variant);
    }
}

void jit_variant_tell_printed(const JitVariant *variant, const Reporter *reporter) {
    const char *text = buffer_string(&variant->lowered.printed);
    while (text[0] != '\0') {
        int length = (int)strcspn(text, "\n");
        report_message(reporter, "%.*s", length, text);
        text += length + (text[length] == '\n');
    }
}

uint64_t jit_variant_hash(const JitVariant *variant, uint64_t seed) {
    const TileKernel *tile = &variant->lowered.tile;
    return hash_bytes(tile->instructions.items,
                      tile->instructions.count * (int64_t)sizeof(TileInstruction),
                      hash_bytes(&variant->options, sizeof variant->options, seed));
}

KernelArgument jit_real_argument(double real) {
    KernelArgument argument;
    memcpy(&argument.integer, &real, sizeof real);
    return argument;
}

// Or -1 if the variant cannot take the grid.
static int64_t count_programs(const JitVariant *variant, JitGrid grid) {
    int64_t total = 1;
    for (int axis = 0; axis < 3; axis++) {
        int64_t programs = grid.programs[axis];
        if (programs < 0 || programs > (axis < variant->grid_rank ? INT32_MAX : 1)) {
            return -1;
        }
        total = min64(total * programs, INT32_MAX + 1L);
    }
    return total <= INT32_MAX ? total : -1;
}

bool jit_variant_launch(const JitVariant *variant, const KernelArgument *arguments, JitGrid grid,
                        JitStream stream, Error *error) {
    int64_t programs = count_programs(variant, grid);
    if (programs < 0) {
        return error_set(error, ERROR_INPUT,
                         "%s: the grid is (%" PRId64 ", %" PRId64 ", %" PRId64
                         "), and must have from 0 to 2^31 - 1 programs",
                         triton_function_name(variant->function), grid.programs[0],
                         grid.programs[1], grid.programs[2]);
    }
    KernelArgument parameters[MOST_PARAMETERS];
    int32_t count = (int32_t)variant->lowered.tile.parameters.count;
    for (int32_t index = 0; index < count; index++) {
        int32_t axis = index - variant->argument_count;
        parameters[index] = axis < 0   ? arguments[index]
                            : axis < 3 ? (KernelArgument){.integer = grid.programs[axis]}
                                       : arguments[index - 3];
    }
    CustomLaunch launch = {variant->code, variant->needs,    programs,     count,
                           parameters,    stream.is_callers, stream.handle};
    return variant->device->custom->launch(variant->device, &launch, error);
}

bool jit_join_stream(Device *device, JitStream stream, Error *error) {
    return !stream.is_callers || device->ops->join_stream == NULL ||
           device->ops->join_stream(device, stream.handle, error);
}

bool jit_leave_stream(Device *device, JitStream stream, Error *error) {
    return !stream.is_callers || device->ops->leave_stream == NULL ||
           device->ops->leave_stream(device, stream.handle, error);
}
