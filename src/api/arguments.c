#include "api/arguments.h"

#include "api/function.h"
#include "api/status.h"

typedef struct {
    CallReader options;
    const IngotArgument *next;
    int64_t left;
    CallStore *store;
    int32_t value_count;
    int32_t tensor_count;
    bool is_global; // so numbers are constants, and there are no pointers
    Error *error;
} Reader;

static bool refuse(const Reader *reader, const char *cause) {
    return error_set(reader->error, ERROR_INPUT, "%s", cause);
}

static bool read_type(const Reader *reader, const char *name, TritonType *type) {
    return (name != NULL && triton_type_find(name, type)) ||
           error_set(reader->error, ERROR_INPUT, "there is no type %s", name ? name : "NULL");
}

static bool read_text(const Reader *reader, const char *text, TritonValue *value) {
    if (text == NULL) {
        return refuse(reader, "its text is NULL");
    }
    Arena *texts = reader->options.texts;
    value->text = texts != NULL ? arena_string(texts, text) : text;
    return true;
}

static bool check_place(const Reader *reader, DLDevice place) {
    const DLDevice *wanted = reader->options.device;
    if (wanted == NULL ||
        (place.device_type == wanted->device_type && place.device_id == wanted->device_id)) {
        return true;
    }
    Arena arena = {0};
    error_record(reader->error, ERROR_INPUT, "it is on %s, and the launch is on %s",
                 dlpack_device_text(&arena, place), dlpack_device_text(&arena, *wanted));
    arena_free(&arena);
    return false;
}

static bool read_pointer(Reader *reader, const IngotArgument *argument, TritonValue *value) {
    if (reader->is_global) {
        return refuse(reader, "a tensor must be given as an argument");
    }
    if (argument->first > 0 || argument->end < 0) {
        return refuse(reader, "`first` may not be above 0, nor `end` below");
    }
    char *data = argument->data;
    reader->store->tensors[reader->tensor_count++] =
        data == NULL ? (JitTensor){0}
                     : (JitTensor){data, data + argument->first, data + argument->end,
                                   argument->is_constant};
    value->kind = TRITON_POINTER;
    return check_place(reader, argument->device) && read_type(reader, argument->text, &value->type);
}

static TritonValue number_of(const IngotArgument *argument) {
    if (argument->kind == INGOT_REAL) {
        return (TritonValue){TRITON_REAL, .real = argument->real};
    }
    if (argument->kind == INGOT_BOOL) {
        return (TritonValue){TRITON_BOOL, .integer = argument->integer != 0};
    }
    bool is_unsigned = argument->kind == INGOT_UNSIGNED && argument->integer < 0;
    return (TritonValue){TRITON_INTEGER, is_unsigned ? TRITON_U64 : TRITON_I64,
                         .integer = argument->integer};
}

static TritonValue *take_values(Reader *reader, int64_t count) {
    if (count < 0 || count > JIT_MOST_VALUES - reader->value_count) {
        error_record(reader->error, ERROR_INPUT, "there may be up to %d values in all",
                     JIT_MOST_VALUES);
        return NULL;
    }
    reader->value_count += (int32_t)count;
    return reader->is_global ? ARENA_ARRAY(reader->options.texts, TritonValue, count)
                             : &reader->store->values[reader->value_count - count];
}

static bool read_value(Reader *reader, TritonValue *value);

static bool read_tuple(Reader *reader, int64_t count, TritonValue *value) {
    TritonValue *items = take_values(reader, count);
    *value = (TritonValue){TRITON_TUPLE, .items = items, .count = (int32_t)count};
    bool ok = items != NULL;
    for (int64_t index = 0; ok && index < count; index++) {
        ok = read_value(reader, &items[index]);
    }
    return ok;
}

static bool read_value(Reader *reader, TritonValue *value) {
    if (reader->left-- <= 0) {
        return refuse(reader, "the arguments end before it");
    }
    const IngotArgument *argument = reader->next++;
    *value = (TritonValue){TRITON_NONE};
    switch (argument->kind) {
    case INGOT_NONE:
        return true;
    case INGOT_BOOL:
    case INGOT_INTEGER:
    case INGOT_UNSIGNED:
    case INGOT_REAL:
        *value = number_of(argument);
        *value = argument->is_constant || reader->is_global ? *value : jit_scalar(*value);
        return true;
    case INGOT_STRING:
    case INGOT_IMPORTED:
        value->kind = argument->kind == INGOT_STRING ? TRITON_STRING : TRITON_IMPORTED;
        return read_text(reader, argument->text, value);
    case INGOT_TYPE:
        value->kind = TRITON_TYPE;
        return read_type(reader, argument->text, &value->type);
    case INGOT_FUNCTION:
        value->kind = TRITON_FUNCTION;
        value->function = argument->function != NULL ? argument->function->parsed : NULL;
        return value->function != NULL || refuse(reader, "its function is NULL");
    case INGOT_TUPLE:
        return read_tuple(reader, argument->integer, value);
    case INGOT_POINTER:
        return read_pointer(reader, argument, value);
    case INGOT_UNUSABLE:
        return refuse(reader, argument->text != NULL ? argument->text : "it cannot be used");
    }
    return error_set(reader->error, ERROR_INPUT, "%d is no IngotKind", argument->kind);
}

static bool read_arguments(Reader *reader) {
    const TritonFunction *function = reader->options.function;
    int32_t count = triton_parameter_count(function);
    TritonValue *values = take_values(reader, count);
    for (int32_t index = 0; values != NULL && index < count; index++) {
        if (!read_value(reader, &values[index])) {
            return error_prefix(reader->error, "%s", triton_parameter(function, index).name);
        }
    }
    return values != NULL &&
           (reader->left == 0 || error_set(reader->error, ERROR_INPUT,
                                           "it has %d parameters, and more arguments", count));
}

bool arguments_read_call(CallReader options, const IngotLaunch *launch, CallStore *store,
                         JitCall *call, Error *error) {
    Reader reader = {options, launch->arguments,
                     launch->arguments != NULL ? launch->argument_count : 0, store, .error = error};
    if (!read_arguments(&reader)) {
        return error_prefix(error, "%s", triton_function_name(options.function));
    }
    *call = (JitCall){
        .arguments = store->values,
        .tensors = store->tensors,
        .tensor_count = reader.tensor_count,
        .grid = {{launch->grid[0], launch->grid[1], launch->grid[2]}},
        .options = {launch->warps, launch->stages},
        .checks_bounds = launch->checks_bounds,
        .stream = {true, launch->stream},
    };
    return true;
}

bool arguments_read_constant(const IngotArgument *argument, Arena *arena, TritonValue *value,
                             Error *error) {
    Reader reader = {{.texts = arena}, argument, INT64_MAX, .is_global = true, .error = error};
    return read_value(&reader, value);
}
