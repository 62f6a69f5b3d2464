// What `ingot kernel` prints, for people and as JSON.
#include <inttypes.h>
#include <math.h>

#include "base/excerpt.h"
#include "base/size_text.h"
#include "cli/kernel_trial.h"
#include "formats/json.h"
#include "tile/print.h"

static void append_string(Buffer *text, const char *key, const char *value) {
    buffer_format(text, "\"%s\": ", key);
    json_append_text(text, value);
}

static void append_number(Buffer *text, const char *key, double value) {
    buffer_format(text, ", \"%s\": ", key);
    json_append_number(text, value);
}

// --- The list ---

static void append_parameters(const TritonFunction *function, bool as_json, Buffer *text) {
    for (int32_t index = 0; index < triton_parameter_count(function); index++) {
        TritonParameter parameter = triton_parameter(function, index);
        buffer_append_string(text, index > 0 ? ", " : "");
        if (as_json) {
            buffer_append_byte(text, '{');
            append_string(text, "name", parameter.name);
            buffer_format(text, ", \"constexpr\": %s, \"optional\": %s}",
                          parameter.is_constexpr ? "true" : "false",
                          parameter.has_default ? "true" : "false");
        } else {
            buffer_format(text, "%s%s%s", parameter.name,
                          parameter.is_constexpr ? ": constexpr" : "",
                          parameter.has_default ? " = …" : "");
        }
    }
}

static void list_as_json(const char *name, const TritonEntry *entry, int32_t configs,
                         const Error *refusal, Buffer *text) {
    buffer_append_byte(text, '{');
    append_string(text, "kernel", name);
    if (entry != NULL) {
        buffer_format(text, ", \"line\": %d, \"parameters\": [", triton_entry_place(entry).line);
        append_parameters(triton_entry_function(entry), true, text);
        buffer_format(text, "], \"configs\": %d", configs);
    }
    if (error_failed(refusal)) {
        buffer_append_string(text, ", ");
        append_string(text, "error", refusal->message);
    }
    buffer_append_string(text, "}\n");
}

static void list_as_text(const char *name, const TritonEntry *entry, int32_t configs,
                         const Error *refusal, Buffer *text) {
    buffer_append_string(text, name);
    if (entry != NULL) {
        buffer_append_byte(text, '(');
        append_parameters(triton_entry_function(entry), false, text);
        buffer_format(text, ")\n    line %d", triton_entry_place(entry).line);
    }
    if (configs > 0) {
        buffer_format(text, "; tuned over %d configuration%s", configs, configs > 1 ? "s" : "");
    }
    if (error_failed(refusal)) {
        Excerpt cause = excerpt_until(excerpt_of(refusal->message), "\n");
        buffer_format(text, "\n    %.*s", (int)cause.size, cause.bytes);
    }
    buffer_append_byte(text, '\n');
}

void kernel_print_list(TritonModule *module, bool as_json, Buffer *text) {
    int32_t count = 0;
    const char *const *names = triton_module_names(module, &count);
    for (int32_t index = 0; index < count; index++) {
        Error refusal = {0};
        TritonConfigs configs = {0};
        const TritonEntry *entry = triton_module_find(module, names[index], &refusal);
        if (entry != NULL) {
            triton_entry_configs(entry, &configs, &refusal);
        }
        (as_json ? list_as_json : list_as_text)(names[index], entry, configs.count, &refusal, text);
    }
}

// --- Settings ---

static void append_value(const TritonValue *value, bool as_json, Buffer *text) {
    const char *name = value->kind == TRITON_TYPE       ? triton_type_name(value->type)
                       : value->kind == TRITON_FUNCTION ? triton_function_name(value->function)
                       : value->text != NULL            ? value->text
                                                        : "…";
    if (value->kind == TRITON_TUPLE) {
        buffer_append_byte(text, '[');
        for (int32_t index = 0; index < value->count; index++) {
            buffer_append_string(text, index > 0 ? "," : "");
            append_value(&value->items[index], as_json, text);
        }
        buffer_append_byte(text, ']');
    } else if (value->kind == TRITON_INTEGER) {
        buffer_format(text, value->type == TRITON_U64 ? "%" PRIu64 : "%" PRId64, value->integer);
    } else if (value->kind == TRITON_REAL && (as_json || isfinite(value->real))) {
        json_append_number(text, value->real);
    } else if (value->kind == TRITON_REAL) {
        buffer_format(text, "%g", value->real);
    } else if (value->kind == TRITON_BOOL) {
        buffer_append_string(text, value->integer ? "true" : "false");
    } else if (value->kind == TRITON_NONE) {
        buffer_append_string(text, as_json ? "null" : "None");
    } else if (as_json) {
        json_append_text(text, name);
    } else {
        buffer_append_string(text, name);
    }
}

static void append_setting(const char *name, const TritonValue *value, bool as_json, Buffer *text) {
    buffer_format(text, as_json ? "%s\"%s\": " : "%s%s=",
                  text->size == 0 ? ""
                  : as_json       ? ", "
                                  : " ",
                  name);
    append_value(value, as_json, text);
}

// The constants, and on a GPU the options: as words that the command takes, or as an object.
static void append_settings(const KernelTrial *trial, const Candidate *candidate,
                            CustomOptions options, bool as_json, Buffer *text) {
    const TritonEntry *entry = trial->words->entry;
    const TritonFunction *function = triton_entry_function(entry);
    Buffer settings = {0};
    for (int32_t index = 0; index < triton_parameter_count(function); index++) {
        TritonParameter parameter = triton_parameter(function, index);
        if (parameter.is_constexpr || trial->given.values[index] == NULL) {
            append_setting(parameter.name, &candidate->arguments.values[index], as_json, &settings);
        }
    }
    const char *const names[] = {"num_warps", "num_stages"};
    const int32_t numbers[] = {options.warps, options.stages};
    for (int index = 0; index < 2 && trial->device->kind == DEVICE_CUDA; index++) {
        if (triton_entry_parameter(entry, names[index]) < 0) {
            TritonValue number = {TRITON_INTEGER, TRITON_I64, .integer = numbers[index]};
            append_setting(names[index], &number, as_json, &settings);
        }
    }
    buffer_format(text, as_json ? "\"settings\": {%s}" : "%s",
                  as_json || settings.size > 0 ? buffer_string(&settings) : "none");
    buffer_free(&settings);
}

// --- A trial ---

static int64_t tensor_bytes(const KernelTrial *trial) {
    int64_t bytes = 0;
    for (int64_t index = 0; index < trial->memory.count; index++) {
        bytes += trial->memory.items[index].end - trial->memory.items[index].first;
    }
    return bytes;
}

static void run_as_json(const KernelTrial *trial, Buffer *text) {
    const int64_t *grid = trial->chosen.call.grid.programs;
    buffer_format(text, ", \"grid\": [%" PRId64 ", %" PRId64 ", %" PRId64 "], \"checked\": %s",
                  grid[0], grid[1], grid[2], trial->checks_bounds ? "true" : "false");
    append_number(text, "time_ms", 1e3 * trial->seconds);
    buffer_format(text, ", \"tensor_bytes\": %" PRId64 ", \"tuned\": [", tensor_bytes(trial));
    for (int64_t index = 0; index < trial->tuned.count; index++) {
        const Candidate *candidate = &trial->tuned.items[index];
        buffer_append_string(text, index > 0 ? ", {" : "{");
        append_settings(trial, candidate, candidate->call.options, true, text);
        append_number(text, "time_ms", 1e3 * candidate->seconds);
        buffer_append_byte(text, '}');
    }
    buffer_append_string(text, "], \"written\": {");
    const char *separator = "";
    for (int64_t index = 0; index < trial->tensors.count; index++) {
        const TrialTensor *tensor = &trial->tensors.items[index];
        if (tensor->is_written) {
            buffer_format(text, "%s\"%s\": {\"not_finite\": %" PRId64, separator,
                          tensor->word->name, tensor->summary.not_finite);
            append_number(text, "mean", tensor->summary.mean);
            append_number(text, "min", tensor->summary.least);
            append_number(text, "max", tensor->summary.most);
            buffer_append_byte(text, '}');
            separator = ", ";
        }
    }
    buffer_append_byte(text, '}');
}

static void trial_as_json(const KernelTrial *trial, const char *code, Buffer *text) {
    const JitVariant *variant = trial->variant;
    buffer_append_byte(text, '{');
    append_string(text, "kernel", triton_function_name(variant->function));
    buffer_append_string(text, ", ");
    append_string(text, "device", trial->device->name);
    buffer_append_string(text, ", ");
    append_settings(trial, &trial->chosen, variant->options, true, text);
    if (code != NULL) {
        buffer_append_string(text, ", ");
        append_string(text, trial->goal == GOAL_IR ? "ir" : "source", code);
    } else {
        append_number(text, "compile_ms", 1e3 * trial->compile_seconds);
        buffer_format(text, ", \"scratch_bytes\": %" PRId64, variant->needs.scratch_bytes);
    }
    if (trial->goal == GOAL_RUN) {
        run_as_json(trial, text);
    }
    buffer_append_string(text, "}\n");
}

static void append_time(double seconds, int width, Buffer *text) {
    if (isinf(seconds)) {
        buffer_format(text, "%*s", width + 3, "unfit");
    } else {
        bool is_short = seconds < 1e-3;
        buffer_format(text, "%*.*f %s", width, is_short ? 1 : 2, seconds * (is_short ? 1e6 : 1e3),
                      is_short ? "µs" : "ms");
    }
}

static void run_as_text(const KernelTrial *trial, Buffer *text) {
    const int64_t *grid = trial->chosen.call.grid.programs;
    buffer_format(text, "grid:     %" PRId64, grid[0]);
    for (int32_t axis = 1; axis < trial->variant->grid_rank; axis++) {
        buffer_format(text, " × %" PRId64, grid[axis]);
    }
    buffer_format(text, "\nbounds:   %s\ntime:     ",
                  trial->checks_bounds ? "no access is outside its tensor" : "not checked");
    append_time(trial->seconds, 0, text);
    buffer_format(text, ", or %.1f GB/s if its %s of tensors are read or written once\n",
                  1e-9 * (double)tensor_bytes(trial) / trial->seconds,
                  size_text(tensor_bytes(trial)).text);
    for (int64_t index = 0; index < trial->tensors.count; index++) {
        const TrialTensor *tensor = &trial->tensors.items[index];
        if (!tensor->is_written) {
            continue;
        }
        TensorSummary summary = tensor->summary;
        buffer_format(text, "written:  %s has mean %.6g, from %.6g to %.6g", tensor->word->name,
                      summary.mean, summary.least, summary.most);
        if (summary.not_finite > 0) {
            buffer_format(text, ", and %" PRId64 " elements that are not finite",
                          summary.not_finite);
        }
        buffer_append_byte(text, '\n');
    }
}

static void trial_as_text(const KernelTrial *trial, Buffer *text) {
    const JitVariant *variant = trial->variant;
    buffer_format(text, "%s on %s\n", triton_function_name(variant->function), trial->device->name);
    for (int64_t index = 0; index < trial->tuned.count; index++) {
        const Candidate *candidate = &trial->tuned.items[index];
        buffer_append_string(text, index == 0 ? "tuned:   " : "         ");
        append_time(candidate->seconds, 8, text);
        buffer_append_string(text, "  ");
        append_settings(trial, candidate, candidate->call.options, false, text);
        buffer_append_byte(text, '\n');
    }
    buffer_append_string(text, "settings: ");
    append_settings(trial, &trial->chosen, variant->options, false, text);
    buffer_format(text, "\nprogram:  %s of %s\n", size_text(variant->needs.scratch_bytes).text,
                  trial->device->kind == DEVICE_CUDA ? "shared memory" : "scratch memory");
    if (!isnan(trial->compile_seconds)) {
        buffer_append_string(text, "compiled: in ");
        append_time(trial->compile_seconds, 0, text);
        buffer_append_byte(text, '\n');
    }
    if (trial->goal == GOAL_RUN) {
        run_as_text(trial, text);
    }
}

void kernel_print_trial(const KernelTrial *trial, bool as_json, Buffer *text) {
    Buffer ir = {0};
    const char *code = trial->goal == GOAL_SOURCE ? buffer_string(&trial->variant->source) : NULL;
    if (trial->goal == GOAL_IR) {
        tile_print(&trial->variant->lowered.tile, &ir);
        code = buffer_string(&ir);
    }
    if (as_json) {
        trial_as_json(trial, code, text);
    } else if (code != NULL) {
        buffer_append_string(text, code);
    } else {
        trial_as_text(trial, text);
    }
    buffer_free(&ir);
}
