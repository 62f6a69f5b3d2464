#include "tools/toolbox.h"

#include <string.h>

#include "base/array.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "tools/tool_kind.h"

// A server's command may end as a function's entry does, so it is tried first.
static const ToolKind *const KINDS[] = {&TOOL_CODE_INTERPRETER, &TOOL_MCP, &TOOL_FUNCTION};

typedef struct {
    const ToolKind *kind;
    void *state;
} Source;

typedef struct {
    const char *name; // the schema's. Calls read these bytes, and touch no json-c value
    const char *entry;
    Source source;
} Tool;

struct Toolbox {
    ARRAY(Source) sources;
    ARRAY(Tool) tools;
    json_object *schemas; // one for each tool
};

static const Tool *find_tool(const Toolbox *toolbox, const char *name) {
    for (int64_t index = 0; index < toolbox->tools.count; index++) {
        if (strcmp(toolbox->tools.items[index].name, name) == 0) {
            return &toolbox->tools.items[index];
        }
    }
    return NULL;
}

static const ToolKind *find_kind(const char *entry, Error *error) {
    for (int64_t index = 0; index < COUNT_OF(KINDS); index++) {
        if (KINDS[index]->accepts(entry)) {
            return KINDS[index];
        }
    }
    error_record(error, ERROR_INPUT, "expected code_interpreter, FILE.py:function or mcp:COMMAND");
    return NULL;
}

// Its state is NULL on failure.
static Source find_or_open_source(Toolbox *toolbox, const char *entry,
                                  const ToolboxOptions *options, Error *error) {
    const ToolKind *kind = find_kind(entry, error);
    if (kind == NULL) {
        return (Source){0};
    }
    for (int64_t index = 0; kind->also_serves != NULL && index < toolbox->sources.count; index++) {
        Source source = toolbox->sources.items[index];
        if (source.kind == kind && kind->also_serves(source.state, entry)) {
            return source;
        }
    }
    Source source = {kind, kind->open(entry, options, error)};
    if (source.state != NULL) {
        array_push(&toolbox->sources, source);
    }
    return source;
}

static bool add_entry(Toolbox *toolbox, const char *entry, const ToolboxOptions *options,
                      Error *error) {
    Source source = find_or_open_source(toolbox, entry, options, error);
    if (source.state == NULL ||
        !source.kind->describe(source.state, entry, toolbox->schemas, error)) {
        return false;
    }
    while (toolbox->tools.count < json_count(toolbox->schemas)) {
        json_object *schema = json_item(toolbox->schemas, toolbox->tools.count);
        const char *name = json_string(json_member(schema, "function"), "name", error);
        const Tool *namesake = find_tool(toolbox, name);
        if (namesake != NULL) {
            return error_set(error, ERROR_INPUT, "%s has a tool named \"%s\" too", namesake->entry,
                             name);
        }
        array_push(&toolbox->tools, (Tool){name, entry, source});
    }
    return !error_failed(error);
}

Toolbox *toolbox_open(ToolboxOptions options, Error *error) {
    Toolbox *toolbox = NEW(Toolbox);
    toolbox->schemas = json_object_new_array();
    for (int64_t index = 0; index < options.count; index++) {
        if (!add_entry(toolbox, options.entries[index], &options, error)) {
            error_add_context(error, "tool %s", options.entries[index]);
            toolbox_close(toolbox);
            return NULL;
        }
    }
    return toolbox;
}

void toolbox_close(Toolbox *toolbox) {
    if (toolbox == NULL) {
        return;
    }
    for (int64_t index = 0; index < toolbox->sources.count; index++) {
        Source source = toolbox->sources.items[index];
        source.kind->close(source.state);
    }
    array_free(&toolbox->sources);
    array_free(&toolbox->tools);
    json_object_put(toolbox->schemas);
    free(toolbox);
}

json_object *toolbox_schemas(const Toolbox *toolbox) {
    return toolbox->schemas;
}

static ToolOutcome refuse_name(const Toolbox *toolbox, const char *name, Buffer *text) {
    buffer_format(text, "Error: unknown tool \"%.60s\"; %s", name,
                  toolbox->tools.count > 0 ? "the tools are " : "there are none");
    for (int64_t index = 0; index < toolbox->tools.count; index++) {
        buffer_format(text, "%s%s", index > 0 ? ", " : "", toolbox->tools.items[index].name);
    }
    return TOOL_ERRED;
}

static ToolOutcome call_tool(const Tool *tool, const char *arguments, CallLimit limit,
                             Buffer *text) {
    ToolRequest call = {.name = tool->name, .limit = limit};
    Error error = {0};
    ToolOutcome outcome = TOOL_ERRED;
    if (!json_parse(arguments, (int64_t)strlen(arguments), 1, &call.arguments, &error)) {
        buffer_format(text, "Error: arguments: %s", error.message);
    } else if (!json_object_is_type(call.arguments, json_type_object)) {
        buffer_append_string(text, "Error: the arguments must be a JSON object");
    } else {
        outcome = tool->source.kind->call(tool->source.state, &call, text);
    }
    json_object_put(call.arguments);
    return outcome;
}

ToolOutcome toolbox_call(Toolbox *toolbox, const char *name, const char *arguments, CallLimit limit,
                         Buffer *text) {
    const Tool *tool = find_tool(toolbox, name);
    Buffer said = {0};
    ToolOutcome outcome =
        tool != NULL ? call_tool(tool, arguments, limit, &said) : refuse_name(toolbox, name, &said);
    if (outcome == TOOL_FAILED) {
        buffer_format(text, "tool %s: ", name);
    }
    utf8_append_cleaned(text, buffer_string(&said), said.size);
    buffer_free(&said);
    return outcome;
}
