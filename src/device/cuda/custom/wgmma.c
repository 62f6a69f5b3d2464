#include "device/cuda/custom/wgmma.h"

#include <inttypes.h>

// PTX wants every register of the sums named.
static void list_sums(Buffer *text, int sums) {
    for (int index = 0; index < sums; index++) {
        buffer_format(text, "%s\"+f\"(sums[%d])", index ? ", " : "", index);
    }
}

// See custom_dots.cuh. One statement for all of them compiles sooner than a loop.
static void define_pin(Buffer *text, int sums) {
    buffer_format(text, "INLINE void pin(f32 (&sums)[%d]) {\n    asm volatile(\"\" : ", sums);
    list_sums(text, sums);
    buffer_append_string(text, ");\n}\n");
}

static void define(Buffer *text, WgmmaForm form, const char *name) {
    const char *type = dtype_name(form.format);
    int sums = form.columns / 2;
    buffer_format(text,
                  "template <int TRANSPOSES_A, int TRANSPOSES_B>\n"
                  "INLINE void %s(f32 (&sums)[%d], %s a, u64 b) {\n"
                  "    asm volatile(\"wgmma.mma_async.sync.aligned.m64n%dk16.f32.%s.%s {",
                  name, sums, form.has_first_in_registers ? "Words" : "u64", form.columns, type,
                  type);
    for (int index = 0; index < sums; index++) {
        buffer_format(text, "%s%%%d", index ? ", " : "", index);
    }
    if (form.has_first_in_registers) {
        buffer_format(text, "}, {%%%d, %%%d, %%%d, %%%d}, %%%d, 1, 1, 1, %%%d;\"\n", sums, sums + 1,
                      sums + 2, sums + 3, sums + 4, sums + 6);
    } else {
        buffer_format(text, "}, %%%d, %%%d, 1, 1, 1, %%%d, %%%d;\"\n", sums, sums + 1, sums + 2,
                      sums + 3);
    }
    buffer_append_string(text, "        : ");
    list_sums(text, sums);
    buffer_format(text, "\n        : %s, \"l\"(b), \"n\"(TRANSPOSES_A), \"n\"(TRANSPOSES_B));\n}\n",
                  form.has_first_in_registers ? "\"r\"(a.x), \"r\"(a.y), \"r\"(a.z), \"r\"(a.w)"
                                              : "\"l\"(a)");
}

static bool is_new(Writer *writer, const char *definition) {
    bool is_defined = map_get_string(&writer->defined, definition, false);
    map_put_string(&writer->defined, definition, true);
    return !is_defined;
}

const char *wgmma_function(Writer *writer, WgmmaForm form) {
    const char *name = WORDS(writer, "wgmma_%s", dtype_name(form.format));
    if (is_new(writer, WORDS(writer, "pin %d", form.columns))) {
        define_pin(&writer->instructions, form.columns / 2);
    }
    if (is_new(writer,
               WORDS(writer, "%s %d %d", name, form.columns, form.has_first_in_registers))) {
        define(&writer->instructions, form, name);
    }
    return WORDS(writer, "%s<%d, %d>", name, form.is_transposed[0], form.is_transposed[1]);
}

const char *wgmma_describe(Writer *writer, const SharedTile *tile, Spread spread) {
    int32_t row_elements = tile->row_bytes / (int32_t)dtype_size(tile->format);
    uint64_t next_panel =
        (uint64_t)shared_offset(tile, place_along(tile->minor_axis, row_elements));
    uint64_t next_8_rows = 8 * (uint64_t)tile->row_bytes;
    uint64_t swizzle = tile->row_bytes == 128 ? 1 : tile->row_bytes == 64 ? 2 : 3;
    uint64_t fields =
        swizzle << 62 | next_8_rows / VECTOR_BYTES << 32 | next_panel / VECTOR_BYTES << 16;
    return write_variable(writer, "u64", "%#" PRIx64 "ull | chunk_number(%s + %s)", fields,
                          tile->base, shared_thread_offset(writer, tile, spread));
}
