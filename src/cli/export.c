#include "export/export.h"

#include <inttypes.h>

#include "base/size_text.h"
#include "cli/command.h"
#include "cli/stop.h"
#include "formats/json.h"

static bool print_result(const ExportResult *result, bool json, Error *error) {
    Buffer text = {0};
    if (json) {
        buffer_append_string(&text, "{\"path\": ");
        json_append_text(&text, result->path);
        buffer_format(&text,
                      ", \"type\": \"%s\", \"parameters\": %" PRId64 ", \"bytes\": %" PRId64 "}\n",
                      result->type, result->parameters, result->size);
    } else {
        buffer_format(&text, "wrote %s: %" PRId64 " parameters in %s, %s\n", result->path,
                      result->parameters, result->type, size_text(result->size).text);
    }
    bool ok = terminal_print(&text, error);
    buffer_free(&text);
    return ok;
}

static bool run(const Invocation *invocation, Error *error) {
    StopListener listener;
    if (!stop_listener_open(&listener, error)) {
        return false;
    }
    ExportStop stop = {&listener.is_deferred, &listener.signal};
    ExportResult result;
    bool ok = export_run(invocation->recipe, invocation->reporter, stop, &result, error);
    stop_listener_close(&listener);
    if (!ok && listener.signal != 0) {
        stop_by_signal(listener.signal);
    }
    return ok && print_result(&result, invocation->json, error);
}

const Command COMMAND_EXPORT = {
    .name = "export",
    .summary = "Write a merged Hugging Face folder, or GGUF",
    .usage = "model=MODEL output_dir=FOLDER",
    .details =
        "Writes a model, a run's checkpoint, or an adapter merged into its base, to a new or\n"
        "empty FOLDER: in Hugging Face's layout, or with format=gguf as FOLDER/model.gguf.\n"
        "With --json: one line with path, type, parameters and bytes.",
    .keys = MODEL_KEYS " output_dir format export_type chat_template eos_token max_length "
                       "threads",
    .run = run,
};
