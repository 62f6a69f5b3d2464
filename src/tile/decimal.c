#include "tile/decimal.h"

#include <locale.h>
#include <stdlib.h>

#include "base/buffer.h"

// For this thread alone. Returns the locale to go back to.
static locale_t enter_c_locale(void) {
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static void leave_c_locale(locale_t outer) {
    freelocale(uselocale(outer));
}

const char *decimal_format(Arena *arena, const char *format, ...) {
    Buffer text = {0};
    locale_t outer = enter_c_locale();
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(&text, format, arguments);
    va_end(arguments);
    leave_c_locale(outer);
    const char *kept = arena_copy(arena, text.bytes, text.size);
    buffer_free(&text);
    return kept;
}

double decimal_read(const char *text, char **end) {
    locale_t outer = enter_c_locale();
    double real = strtod(text, end);
    leave_c_locale(outer);
    return real;
}
