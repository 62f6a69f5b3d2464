#include "jit/binding.h"

#include <inttypes.h>

#include "jit/variant.h"
#include "triton/type.h"

typedef struct {
    const JitCall *call;
    const JitParameter *parameter;
    JitBinding *binding;
    Error *error;
} Binder;

static TritonValue as_constant(const TritonValue *scalar) {
    if (triton_type_is_float(scalar->type)) {
        return (TritonValue){TRITON_REAL, .real = scalar->real};
    }
    return (TritonValue){scalar->type == TRITON_I1 ? TRITON_BOOL : TRITON_INTEGER,
                         scalar->type == TRITON_U64 ? TRITON_U64 : TRITON_I64,
                         .integer = scalar->integer};
}

static bool holds(TritonType type, const TritonValue *scalar) {
    int64_t integer = scalar->integer;
    if (scalar->type == TRITON_U64 && integer < 0) {
        return type == TRITON_U64;
    }
    int32_t bits = triton_type_info(type)->bits;
    if (!triton_type_info(type)->is_signed) {
        return integer >= 0 && (bits == 64 || integer >> bits == 0);
    }
    int64_t sign = integer >> (bits - 1);
    return sign == 0 || sign == -1;
}

static TritonType natural_type(const TritonValue *scalar) {
    if (triton_type_is_float(scalar->type) || scalar->type == TRITON_I1) {
        return scalar->type == TRITON_I1 ? TRITON_I1 : TRITON_FP32;
    }
    if (scalar->type == TRITON_U64 && scalar->integer < 0) {
        return TRITON_U64;
    }
    return scalar->integer == (int32_t)scalar->integer ? TRITON_I32 : TRITON_I64;
}

static void add_argument(JitBinding *binding, KernelArgument argument) {
    binding->arguments[binding->argument_count++] = argument;
}

static bool bind_scalar(const Binder *binder, const TritonValue *given, TritonValue *value) {
    const TritonParameter *parameter = &binder->parameter->parameter;
    Specialization specialization = binder->parameter->specialization;
    TritonType type = parameter->has_type ? parameter->type : natural_type(given);
    bool is_one = type == TRITON_I32 && given->integer == 1 && !parameter->has_type &&
                  specialization != SPECIALIZE_NOTHING;
    if (parameter->is_constexpr || is_one) {
        *value = as_constant(given);
        return true;
    }
    *value = (TritonValue){TRITON_SCALAR, type};
    if (triton_type_is_float(type)) {
        double whole =
            given->type == TRITON_U64 ? (double)(uint64_t)given->integer : (double)given->integer;
        add_argument(binder->binding,
                     jit_real_argument(triton_type_is_float(given->type) ? given->real : whole));
        return true;
    }
    if (parameter->has_type && (triton_type_is_float(given->type) || !holds(type, given))) {
        return error_set(binder->error, ERROR_INPUT,
                         "%s is annotated as %s, which cannot hold its argument", parameter->name,
                         triton_type_name(type));
    }
    value->is_multiple_of_16 = specialization == SPECIALIZE_FULLY && type != TRITON_I1 &&
                               given->integer % JIT_ALIGNMENT == 0;
    add_argument(binder->binding, (KernelArgument){.integer = given->integer});
    return true;
}

static bool bind_pointer(const Binder *binder, const TritonValue *given, TritonValue *value) {
    const TritonParameter *parameter = &binder->parameter->parameter;
    JitBinding *binding = binder->binding;
    if (parameter->is_constexpr || parameter->has_type) {
        return error_set(binder->error, ERROR_INPUT,
                         "%s is annotated as %s, and was given a tensor", parameter->name,
                         parameter->is_constexpr ? "constexpr" : triton_type_name(parameter->type));
    }
    char *address = binder->call->tensors[binding->pointer_count].address;
    int64_t size = dtype_size(triton_type_dtype(given->type));
    if (((uintptr_t)address & (uintptr_t)(size - 1)) != 0) {
        return error_set(binder->error, ERROR_INPUT,
                         "%s is not aligned to the %" PRId64 " bytes of its elements",
                         parameter->name, size);
    }
    *value = (TritonValue){TRITON_POINTER, given->type,
                           binder->parameter->specialization == SPECIALIZE_FULLY &&
                               (uintptr_t)address % JIT_ALIGNMENT == 0};
    binding->pointers[binding->pointer_count++] = (JitPointer){parameter->name, given->type};
    add_argument(binding, (KernelArgument){address});
    return true;
}

static TritonValue *take_values(JitBinding *binding, int32_t count, Error *error) {
    if (count > JIT_MOST_VALUES - binding->value_count) {
        error_record(error, ERROR_INPUT, "its arguments hold more than %d values", JIT_MOST_VALUES);
        return NULL;
    }
    binding->value_count += count;
    return &binding->values[binding->value_count - count];
}

static bool bind_value(const Binder *binder, const TritonValue *given, TritonValue *value) {
    if (given->kind == TRITON_SCALAR) {
        return bind_scalar(binder, given, value);
    }
    if (given->kind == TRITON_POINTER) {
        return bind_pointer(binder, given, value);
    }
    *value = *given;
    if (given->kind != TRITON_TUPLE) {
        return true;
    }
    TritonValue *items = take_values(binder->binding, given->count, binder->error);
    value->items = items;
    bool ok = items != NULL;
    for (int32_t index = 0; ok && index < given->count; index++) {
        ok = bind_value(binder, &given->items[index], &items[index]);
    }
    return ok;
}

bool jit_bind(const JitParameter *parameters, int32_t count, const JitCall *call,
              JitBinding *binding, Error *error) {
    const int64_t *programs = call->grid.programs;
    int32_t grid_rank = programs[2] != 1 ? 3 : programs[1] != 1 ? 2 : 1;
    binding->signature = (TritonSignature){binding->values, grid_rank, call->checks_bounds};
    binding->value_count = 0;
    binding->argument_count = 0;
    binding->pointer_count = 0;
    bool ok = take_values(binding, count, error) != NULL;
    for (int32_t index = 0; ok && index < count; index++) {
        Binder binder = {call, &parameters[index], binding, error};
        ok = bind_value(&binder, &call->arguments[index], &binding->values[index]);
    }
    return ok;
}

// All that tells values of its kind and type apart, but for a text.
static int64_t payload_of(const TritonValue *value) {
    switch (value->kind) {
    case TRITON_BOOL:
    case TRITON_INTEGER:
        return value->integer;
    case TRITON_REAL:
        return jit_real_argument(value->real).integer;
    case TRITON_FUNCTION:
        return (int64_t)(intptr_t)value->function;
    case TRITON_TUPLE:
        return value->count;
    default:
        return value->is_multiple_of_16;
    }
}

void jit_binding_append_key(const JitBinding *binding, Buffer *key) {
    int32_t head[] = {binding->signature.grid_rank, binding->signature.checks_bounds};
    buffer_append(key, head, sizeof head);
    for (int32_t index = 0; index < binding->value_count; index++) {
        const TritonValue *value = &binding->values[index];
        int64_t words[] = {value->kind * TRITON_TYPE_COUNT + value->type, payload_of(value)};
        buffer_append(key, words, sizeof words);
        if (value->kind == TRITON_STRING || value->kind == TRITON_IMPORTED) {
            buffer_append(key, value->text, (int64_t)strlen(value->text) + 1);
        }
    }
}
