#include "device/cpu/emit.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "tile/source.h"

extern const char embedded_cpu_prelude[];
extern const char embedded_base_codecs[];
extern const char embedded_cpu_prelude_codes[];

#define BODY_START "\nINLINE void run_program(const KernelArgument *arguments, i64 program_0) {\n"

void cpu_emit(const TileKernel *kernel, Buffer *source) {
    buffer_append_string(source, embedded_cpu_prelude);
    if (tile_has_codes(kernel)) {
        buffer_append_string(source, embedded_base_codecs);
        buffer_append_string(source, embedded_cpu_prelude_codes);
    }
    buffer_append_string(source, BODY_START);
    for (int32_t parameter = 0; parameter < kernel->parameters.count; parameter++) {
        bool is_integer = kernel->parameters.items[parameter].kind == PARAMETER_INTEGER;
        buffer_append_string(source, "    ");
        tile_print_parameter(kernel, parameter, source);
        buffer_format(source, " = arguments[%d].%s;\n", parameter,
                      is_integer ? "integer" : "pointer");
    }
    tile_print_body(kernel, (TileStyle){0}, source);
    buffer_append_string(source, "}\n");
}

EntryName cpu_entry_name(const char *source) {
    EntryName name;
    snprintf(name.text, sizeof name.text, "tile_kernel_%016" PRIx64, hash_string(source, 0));
    return name;
}

bool cpu_can_join(const char *source) {
    return strstr(source, BODY_START) != NULL;
}

// The longest prelude holds all the others.
void cpu_join(const char *const *sources, int64_t count, Buffer *joined) {
    const char *prelude = "";
    int64_t prelude_size = 0;
    for (int64_t index = 0; index < count; index++) {
        int64_t size = strstr(sources[index], BODY_START) - sources[index];
        if (size > prelude_size) {
            prelude = sources[index];
            prelude_size = size;
        }
    }
    buffer_append_string(joined, "#define SEVERAL_KERNELS\n");
    buffer_append(joined, prelude, prelude_size);
    for (int64_t index = 0; index < count; index++) {
        buffer_format(joined, "\n#define run_program run_program_%" PRId64, index);
        buffer_append_string(joined, strstr(sources[index], BODY_START));
        buffer_format(joined, "DEFINE_ENTRY(%s)\n#undef run_program\n",
                      cpu_entry_name(sources[index]).text);
    }
}
