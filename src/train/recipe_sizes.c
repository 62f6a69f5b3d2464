// Sizes of memory, from text to bytes and back.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/decimal.h"
#include "base/memory.h"
#include "train/recipe_keys.h"

// Largest first. There is no bare G or M, which some programs read as GB and others as GiB.
static const struct {
    const char *name;
    int64_t bytes;
} UNITS[] = {
    {"TiB", INT64_C(1) << 40}, {"TB", 1000000000000}, {"GiB", 1 << 30},
    {"GB", 1000000000},        {"MiB", 1 << 20},      {"MB", 1000000},
    {"KiB", 1 << 10},          {"kB", 1000},          {"B", 1},
};

// Whoever writes 80, or 81920, does not mean bytes.
static const double LEAST_BARE_SIZE = 1 << 20;
static const double LARGEST_SIZE = 0x1p53;

// 0 if there is no such unit.
static double unit_bytes(const char *name) {
    for (int64_t index = 0; index < COUNT_OF(UNITS); index++) {
        if (strcasecmp(name, UNITS[index].name) == 0) {
            return (double)UNITS[index].bytes;
        }
    }
    return 0;
}

bool recipe_size_parse(const char *text, int64_t *bytes) {
    char *rest = NULL;
    double size = decimal_read(text, &rest);
    if (rest != text + strspn(text, "0123456789.eE+")) {
        return false;
    }
    bool is_bare = *rest == '\0';
    size *= is_bare ? 1 : unit_bytes(rest + (*rest == ' '));
    if (!(size >= (is_bare ? LEAST_BARE_SIZE : 1) && size <= LARGEST_SIZE)) {
        return false;
    }
    *bytes = (int64_t)size;
    return true;
}

void recipe_size_format(int64_t bytes, Buffer *text) {
    int64_t unit = 0;
    while (bytes % UNITS[unit].bytes != 0) {
        unit++;
    }
    buffer_format(text, "%" PRId64 "%s", bytes / UNITS[unit].bytes, UNITS[unit].name);
}
