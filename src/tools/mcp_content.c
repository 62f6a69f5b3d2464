#include "tools/mcp_content.h"

#include "tools/rpc.h"

bool mcp_add_schema(json_object *tool, json_object *schemas, Error *error) {
    const char *name = json_string(tool, "name", error);
    const char *description = json_string_or(tool, "description", "", error);
    json_object *parameters = json_mapping(tool, "inputSchema", error);
    if (error_failed(error)) {
        return error_prefix(error, "the tool \"%s\"", name);
    }
    json_object *function = json_object_new_object();
    json_object_object_add(function, "name", json_object_new_string(name));
    json_object_object_add(function, "description", json_object_new_string(description));
    json_object_object_add(function, "parameters", json_object_get(parameters));
    json_object *schema = json_object_new_object();
    json_object_object_add(schema, "type", json_object_new_string("function"));
    json_object_object_add(schema, "function", function);
    json_object_array_add(schemas, schema);
    return true;
}

// The text of a block, or of the resource in it. NULL for an image, a sound or a link.
static json_object *block_text(json_object *block) {
    json_object *resource = json_member(block, "resource");
    json_object *text = json_member(resource != NULL ? resource : block, "text");
    return json_object_is_type(text, json_type_string) ? text : NULL;
}

static void append_placeholder(json_object *block, Buffer *text) {
    Error ignored = {0};
    const char *address = json_string_or(block, "uri", "", &ignored);
    buffer_format(text, "[%s%s%s]", json_string_or(block, "type", "content", &ignored),
                  address[0] != '\0' ? " " : "", address);
}

ToolOutcome mcp_read_result(json_object *result, Buffer *text) {
    json_object *blocks = json_member(result, "content");
    json_object *structured = json_member(result, "structuredContent");
    if (!json_object_is_type(blocks, json_type_array) && structured == NULL) {
        buffer_append_string(text, "the server's result has no list of content");
        return TOOL_FAILED;
    }
    bool has_text = false;
    for (int64_t index = 0; index < json_count(blocks); index++) {
        buffer_append_string(text, index > 0 ? "\n" : "");
        json_object *words = block_text(json_item(blocks, index));
        if (words != NULL) {
            buffer_append(text, json_object_get_string(words), json_object_get_string_len(words));
            has_text = true;
        } else {
            append_placeholder(json_item(blocks, index), text);
        }
    }
    if (structured != NULL && !has_text) { // the text, if there is any, should say the same
        buffer_format(text, "%s%s", text->size > 0 ? "\n" : "", json_compact(structured));
    }
    return json_object_get_boolean(json_member(result, "isError")) ? TOOL_ERRED : TOOL_ANSWERED;
}
