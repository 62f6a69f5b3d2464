#include "base/decimal.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

// For this thread alone. Returns the locale to go back to.
static locale_t enter_c_locale(void) {
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static void leave_c_locale(locale_t outer) {
    freelocale(uselocale(outer));
}

int decimal_print_list(char *text, size_t size, const char *format, va_list arguments) {
    locale_t outer = enter_c_locale();
    int length = vsnprintf(text, size, format, arguments);
    leave_c_locale(outer);
    return length;
}

int decimal_print(char *text, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = decimal_print_list(text, size, format, arguments);
    va_end(arguments);
    return length;
}

double decimal_read(const char *text, char **end) {
    locale_t outer = enter_c_locale();
    double real = strtod(text, end);
    leave_c_locale(outer);
    return real;
}
