#include "doctor/doctor.h"

#include "cli/command.h"
#include "formats/json.h"

static const char *json_truth(bool value) {
    return value ? "true" : "false";
}

static void append_member(Buffer *text, const char *key, const char *value) {
    buffer_format(text, ", \"%s\": ", key);
    if (value[0] == '\0') {
        buffer_append_string(text, "null");
    } else {
        json_append_text(text, value);
    }
}

static void format_json(const Diagnosis *diagnosis, Buffer *text) {
    buffer_format(text, "{\"cpu\": %s, \"cuda\": %s, \"findings\": [",
                  json_truth(diagnosis_allows(diagnosis, RECIPE_DEVICE_CPU)),
                  json_truth(diagnosis_allows(diagnosis, RECIPE_DEVICE_CUDA)));
    for (int64_t index = 0; index < diagnosis->count; index++) {
        const Finding *finding = &diagnosis->findings[index];
        buffer_format(text, "%s{\"name\": \"%s\"", index > 0 ? ", " : "", finding->name);
        append_member(text, "status", finding_level_name(finding->level));
        append_member(text, "found", finding->found);
        append_member(text, "cost", finding->cost);
        append_member(text, "fix", finding->fix);
        buffer_append_byte(text, '}');
    }
    buffer_append_string(text, "]}\n");
}

static void format_text(const Diagnosis *diagnosis, Buffer *text) {
    static const char *const SUMMARIES[] = {
        [CONCERNS_NEITHER] = "ingot can train here on the GPU and on the CPU.",
        [CONCERNS_CPU] = "ingot can train here on the GPU, but not on the CPU.",
        [CONCERNS_GPU] = "ingot can train here on the CPU, but not on a GPU.",
        [CONCERNS_BOTH] = "ingot cannot train here.",
    };
    for (int64_t index = 0; index < diagnosis->count; index++) {
        const Finding *finding = &diagnosis->findings[index];
        buffer_format(text, "%-8s %-9s %s\n", finding_level_name(finding->level), finding->name,
                      finding->found);
        if (finding->level != FINDING_OK) {
            buffer_format(text, "%19scost: %s\n%19sfix:  %s\n", "", finding->cost, "",
                          finding->fix);
        }
    }
    buffer_format(text, "\n%s\n", SUMMARIES[diagnosis->unusable]);
}

static bool run(const Invocation *invocation, Error *error) {
    RecipeDevice device = invocation->recipe->device;
    Diagnosis *diagnosis = doctor_examine(device, invocation->recipe->output_dir, error);
    if (diagnosis == NULL) {
        return false;
    }
    Buffer text = {0};
    (invocation->json ? format_json : format_text)(diagnosis, &text);
    if (terminal_print(&text, error) && !diagnosis_allows(diagnosis, device)) {
        error_record(error, ERROR_RUNTIME, "this machine cannot train on %s: see the errors above",
                     diagnosis_device(diagnosis, device) == CONCERNS_GPU ? "a GPU" : "the CPU");
    }
    buffer_free(&text);
    free(diagnosis);
    return !error_failed(error);
}

const Command COMMAND_DOCTOR = {
    .name = "doctor",
    .summary = "Check the machine, changing nothing",
    .usage = "[--json]",
    .details = "Checks the CPU, the compiler, memory, disks, the GPUs and the libraries, and says\n"
               "what each fault costs and how to fix it. Exits with 1 if `device` cannot be used.",
    .keys = "device output_dir",
    .takes_ranks = true,
    .run = run,
};
