// A join that does not compile costs only time, so no other test would notice it.
#include <glob.h>

#include "compiler/program.h"
#include "support/cpu_rig.h"
#include "support/quantized_graph.h"
#include "support/scratch.h"

Test(cpu_joining, gives_every_kernel_an_entry_with_or_without_codes) {
    setenv("INGOT_CACHE", scratch_path("cache"), 1);
    CpuRig rig = cpu_rig_open(1);
    Error error = {0};
    Program *program =
        compile(quantized_graph(0, rig.device), &(CompileOptions){rig.device, true}, &error);
    cr_assert_not_null(program, "%s", error.message);
    ARRAY(const char *) sources = {0};
    for (int64_t number = 0; number < program->kernels.count; number++) {
        array_push(&sources, program->kernels.items[number].variants[0].source);
    }
    rig.device->ops->prepare_builds(rig.device, sources.items, sources.count);

    glob_t entries;
    cr_assert_eq(glob(scratch_path("cache/kernels/*"), 0, NULL, &entries), 0);
    cr_expect_eq((int64_t)entries.gl_pathc, sources.count);
    globfree(&entries);
    array_free(&sources);
    program_destroy(program);
    cpu_rig_close(&rig);
}
