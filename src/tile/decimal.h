// Floats in source code, which have a decimal point. A program that loads the library may have set
// a locale in which printf and strtod use a comma.
#pragma once

#include "base/arena.h"

// As arena_format().
PRINTF_LIKE(2) const char *decimal_format(Arena *arena, const char *format, ...);

// As strtod().
double decimal_read(const char *text, char **end);
