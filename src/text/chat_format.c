// Renders a conversation, and finds the bytes of it that are trained.
#include "text/chat_format.h"

#include "base/integer.h"
#include "text/jinja/strings.h"

static void collect_turns(const ChatFormat *format, ChatRendering *rendering) {
    JinjaSpanArray *turns = &rendering->turns;
    turns->count = 0;
    for (int64_t i = 0; i < rendering->conversation.messages.size; i++) {
        array_push(turns, (JinjaSpan){0});
    }
    JinjaValue text = chat_rendering_text(rendering);
    for (int64_t i = 0; i < rendering->trace.visits.count; i++) {
        JinjaSpan visit = rendering->trace.visits.items[i];
        if (jinja_strip_left(jinja_substring(text, visit.start, visit.end), jinja_none()).size >
            0) {
            JinjaSpan *turn = &turns->items[visit.item];
            *turn = (JinjaSpan){visit.start, visit.end, turn->item + 1};
        }
    }
    if (format->closes_after_loop) {
        array_last(turns).end = text.size;
    }
}

bool chat_format_render(const ChatFormat *format, bool add_generation_prompt, Arena *scratch,
                        ChatRendering *rendering, Error *error) {
    JinjaValue tokens = format->special_tokens;
    JinjaValue variables = jinja_dict(scratch, tokens.size + 4);
    for (int64_t i = 0; i < tokens.size; i++) {
        jinja_append_pair(&variables, tokens.items[2 * i], tokens.items[2 * i + 1]);
    }
    jinja_append_pair(&variables, jinja_string("messages"), rendering->conversation.messages);
    jinja_append_pair(&variables, jinja_string("tools"), rendering->conversation.tools);
    jinja_append_pair(&variables, jinja_string("documents"), jinja_none());
    jinja_append_pair(&variables, jinja_string("add_generation_prompt"),
                      jinja_boolean(add_generation_prompt));

    rendering->trace.watched = rendering->conversation.messages;
    buffer_truncate(&rendering->text, 0);
    JinjaInput input = {.variables = variables, .date = format->date, .trace = &rendering->trace};
    if (!jinja_render(format->template, &input, &rendering->text, error)) {
        return false;
    }
    collect_turns(format, rendering);
    return true;
}

void chat_rendering_free(ChatRendering *rendering) {
    buffer_free(&rendering->text);
    jinja_trace_free(&rendering->trace);
    array_free(&rendering->turns);
}

// The size of the longest known header that the turn starts with, or -1.
static int64_t header_size(const ChatFormat *format, JinjaValue turn, bool after_tool) {
    int64_t size = -1;
    for (int i = 0; i < format->header_count; i++) {
        const ChatHeader *header = &format->headers[i];
        bool applies = header->text.size > 0 || header->after_tool == after_tool;
        if (applies && jinja_starts_with(turn, header->text)) {
            size = max64(size, header->text.size);
        }
    }
    return size;
}

static const ChatEnding *longest_ending(const ChatFormat *format, JinjaValue turn) {
    const ChatEnding *longest = NULL;
    for (int i = 0; i < format->ending_count; i++) {
        const ChatEnding *ending = &format->endings[i];
        bool longer = longest == NULL || ending->text.size > longest->text.size;
        if (longer && jinja_ends_with(turn, ending->text)) {
            longest = ending;
        }
    }
    return longest;
}

// Narrows an assistant's turn to what is trained. Returns NULL, or why that cannot be done.
static const char *narrow_turn(const ChatFormat *format, const ChatRendering *rendering,
                               int64_t index, JinjaSpan *span) {
    JinjaSpan whole = rendering->turns.items[index];
    if (whole.item != 1) {
        return whole.item == 0 ? "does not write it in a loop over the messages"
                               : "writes it in several places";
    }
    JinjaValue message = rendering->conversation.messages.items[index];
    bool has_calls = jinja_field(message, "tool_calls").size > 0;
    if (format->merges_questions || (format->merges_results && has_calls)) {
        return "writes it together with other messages";
    }
    JinjaValue turn = jinja_substring(chat_rendering_text(rendering), whole.start, whole.end);
    bool after_tool =
        index > 0 && conversation_role_is(&rendering->conversation, index - 1, "tool");
    int64_t header = header_size(format, turn, after_tool);
    if (header < 0) {
        return "does not start it with its usual header";
    }
    const ChatEnding *ending = longest_ending(format, jinja_substring(turn, header, turn.size));
    if (ending == NULL) {
        return "does not end it in its usual way";
    }
    *span = (JinjaSpan){whole.start + header, whole.end - ending->text.size + ending->trained_size,
                        index};
    return NULL;
}

static bool take_generations(const ChatFormat *format, const JinjaTrace *trace,
                             JinjaSpanArray *trained, Error *error) {
    if (trace->lost_generation) {
        return error_set(error, ERROR_INPUT,
                         "%s: a `generation` tag inside a macro, `set` or `filter` block marks no "
                         "place in the text; put it around the place that prints the result",
                         format->name);
    }
    array_append(trained, trace->generations.items, trace->generations.count);
    return true;
}

static int compare_starts(const void *a, const void *b) {
    int64_t first = ((const JinjaSpan *)a)->start;
    int64_t second = ((const JinjaSpan *)b)->start;
    return (first > second) - (first < second);
}

bool chat_format_find_trained(const ChatFormat *format, const ChatRendering *rendering,
                              JinjaSpanArray *trained, Error *error) {
    trained->count = 0;
    if (jinja_has_generation_tags(format->template)) {
        return take_generations(format, &rendering->trace, trained, error);
    }
    for (int64_t i = 0; i < rendering->turns.count; i++) {
        if (!conversation_role_is(&rendering->conversation, i, "assistant")) {
            continue;
        }
        JinjaSpan span = {0};
        const char *obstacle = narrow_turn(format, rendering, i, &span);
        if (obstacle != NULL) {
            return error_set(error, ERROR_INPUT,
                             "messages[%lld]: cannot tell which tokens of this turn to train, as "
                             "the template (%s) %s; mark them with {%% generation %%} tags in a "
                             "copy of the template, and name that with chat_template=FILE",
                             (long long)i, format->name, obstacle);
        }
        array_push(trained, span);
    }
    if (trained->count > 1) {
        qsort(trained->items, (size_t)trained->count, sizeof *trained->items, compare_starts);
    }
    return true;
}
