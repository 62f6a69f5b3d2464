// Numbers as text, with a decimal point. A program that loads the library may have set a locale in
// which printf and strtod use a comma. buffer_format() and arena_format() are built on these.
#pragma once

#include <stdarg.h>
#include <stddef.h>

#include "base/error.h"

// As snprintf(), vsnprintf() and strtod().
PRINTF_LIKE(3) int decimal_print(char *text, size_t size, const char *format, ...);
int decimal_print_list(char *text, size_t size, const char *format, va_list arguments);
double decimal_read(const char *text, char **end);
