// Filters on strings, numbers and any single value.
#include <errno.h>
#include <math.h>

#include "base/decimal.h"
#include "text/jinja/builtins.h"
#include "text/jinja/strings.h"

static JinjaValue filter_default(Renderer *renderer, const JinjaCall *call) {
    (void)renderer;
    bool lacking = call->subject.kind == JINJA_UNDEFINED ||
                   (jinja_flag_argument(call, 1) && !jinja_truth(call->subject));
    if (!lacking) {
        return call->subject;
    }
    return call->arguments[0] ? *call->arguments[0] : jinja_string("");
}

static JinjaValue filter_string(Renderer *renderer, const JinjaCall *call) {
    return jinja_text(renderer, call->subject);
}

static JinjaValue filter_safe(Renderer *renderer, const JinjaCall *call) {
    JinjaValue text = jinja_text(renderer, call->subject);
    text.markup = true;
    return text;
}

static JinjaValue filter_escape(Renderer *renderer, const JinjaCall *call) {
    return jinja_escape(renderer, call->subject);
}

static JinjaValue filter_format(Renderer *renderer, const JinjaCall *call) {
    if (call->keywords.size > 0) {
        return jinja_fail(renderer, "`format` with named arguments is not supported");
    }
    JinjaValue pattern = jinja_text(renderer, call->subject);
    return jinja_arithmetic(renderer, OPERATION_MODULO, pattern, call->positional);
}

static JinjaValue filter_indent(Renderer *renderer, const JinjaCall *call) {
    if (call->subject.kind != JINJA_STRING) {
        return jinja_refuse(renderer, "indent", call->subject);
    }
    JinjaValue indent = call->arguments[0] ? *call->arguments[0] : jinja_integer(4);
    if (indent.kind != JINJA_STRING) {
        indent = jinja_arithmetic(renderer, OPERATION_MULTIPLY, jinja_string(" "), indent);
    }
    // With one more line break, a break at the end of the text gives a last, empty line.
    JinjaValue lines =
        jinja_arithmetic(renderer, OPERATION_JOIN, call->subject, jinja_string("\n"));
    Buffer text = {0};
    for (int64_t at = 0; at < lines.size && !jinja_failed(renderer);) {
        bool first = at == 0;
        JinjaValue line = jinja_next_line(lines, &at);
        buffer_append_string(&text, first ? "" : "\n");
        if (first ? jinja_flag_argument(call, 1) : line.size > 0 || jinja_flag_argument(call, 2)) {
            jinja_print(renderer, indent, &text);
        }
        jinja_print(renderer, line, &text);
    }
    JinjaValue indented = jinja_finish(renderer, &text);
    indented.markup = call->subject.markup;
    return indented;
}

// A number, or the number that a string spells; or else none.
static JinjaValue to_number(Renderer *renderer, JinjaValue value) {
    if (value.kind == JINJA_UNDEFINED) {
        return jinja_refuse(renderer, "make a number of", value);
    }
    if (value.kind != JINJA_STRING) {
        return jinja_is_number(value) ? value : jinja_none();
    }
    JinjaValue text = jinja_strip(value, jinja_none());
    char *digits = jinja_allocate(renderer, text.size + 1, 1);
    memcpy(digits, text.bytes, (size_t)text.size);
    if (text.size == 0 || strpbrk(digits, "xX(") != NULL) { // C reads these, and Python does not
        return jinja_none();
    }
    char *end;
    errno = 0;
    int64_t integer = strtoll(digits, &end, 10);
    if (end == digits + text.size && errno == 0) {
        return jinja_integer(integer);
    }
    double real = decimal_read(digits, &end);
    if (end > digits && *end == '_') {
        return jinja_fail(renderer, "reading a number with `_` in it is not supported");
    }
    return end == digits + text.size ? jinja_float(real) : jinja_none();
}

static JinjaValue filter_int(Renderer *renderer, const JinjaCall *call) {
    JinjaValue number = to_number(renderer, call->subject);
    if (jinja_is_integer(number)) {
        return jinja_integer(number.integer);
    }
    if (number.kind != JINJA_FLOAT || isnan(number.real)) {
        return call->arguments[0] ? *call->arguments[0] : jinja_integer(0);
    }
    if (fabs(number.real) >= 0x1p63) {
        return jinja_fail(renderer, "integers beyond 64 bits are not supported");
    }
    return jinja_integer((int64_t)number.real);
}

static JinjaValue filter_float(Renderer *renderer, const JinjaCall *call) {
    JinjaValue number = to_number(renderer, call->subject);
    if (jinja_is_number(number)) {
        return jinja_float(jinja_real(number));
    }
    return call->arguments[0] ? *call->arguments[0] : jinja_float(0);
}

static JinjaValue filter_abs(Renderer *renderer, const JinjaCall *call) {
    if (!jinja_is_number(call->subject)) {
        return jinja_refuse(renderer, "take the absolute value of", call->subject);
    }
    JinjaValue sign = jinja_integer(signbit(jinja_real(call->subject)) ? -1 : 1);
    return jinja_arithmetic(renderer, OPERATION_MULTIPLY, sign, call->subject);
}

const JinjaBuiltin jinja_scalar_filters[] = {
    {"abs", filter_abs},
    {"capitalize", jinja_run_case, .variant = JINJA_CAPITALIZE},
    {"d", filter_default, {"default_value", "boolean"}},
    {"default", filter_default, {"default_value", "boolean"}},
    {"e", filter_escape},
    {"escape", filter_escape},
    {"float", filter_float, {"default"}},
    {"format", filter_format, .variadic = true},
    {"indent", filter_indent, {"width", "first", "blank"}},
    {"int", filter_int, {"default"}},
    {"lower", jinja_run_case, .variant = JINJA_LOWER},
    {"replace", jinja_run_replace, {"old", "new", "count"}, .required = 2},
    {"safe", filter_safe},
    {"string", filter_string},
    {"title", jinja_run_case, .variant = JINJA_TITLE_FILTER},
    {"tojson", jinja_run_tojson, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"trim", jinja_run_strip, {"chars"}, .variant = JINJA_BOTH_SIDES},
    {"upper", jinja_run_case, .variant = JINJA_UPPER},
    {0},
};
