#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "api/ingot.h"

enum {
    COUNT = 2,
};

static const char SOURCE[] = "def scale(x_ptr, how, BLOCK: tl.constexpr):\n"
                             "    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)\n"
                             "    x = tl.load(x_ptr + at, mask=at < how[0])\n"
                             "    tl.store(x_ptr + at, x * how[1], mask=at < how[0])\n";

typedef struct {
    IngotFunction *function;
    IngotKernel *kernel;
    float x[COUNT];
    IngotArgument arguments[5];
} Rig;

static void rig_open(Rig *rig) {
    *rig = (Rig){
        .x = {1, 2},
        .arguments = {{INGOT_POINTER, .text = "fp32", .device = {kDLCPU, 0}, .data = rig->x,
                       .end = sizeof rig->x},
                      {INGOT_TUPLE, .integer = 2},
                      {INGOT_INTEGER, .integer = COUNT},
                      {INGOT_REAL, .real = 3},
                      {INGOT_INTEGER, .integer = 4}},
    };
    IngotDevice *device = NULL;
    cr_assert_eq(ingot_device_open((DLDevice){kDLCPU, 0}, 2, NULL, NULL, &device), INGOT_OK);
    cr_assert_eq(ingot_function_parse(&(IngotSource){"scale.py", SOURCE, 1}, &rig->function),
                 INGOT_OK);
    cr_assert_eq(ingot_kernel_create(device, rig->function, NULL, NULL, &rig->kernel), INGOT_OK);
    ingot_device_free(device);
}

static void rig_close(Rig *rig) {
    ingot_kernel_free(rig->kernel);
    ingot_function_free(rig->function);
}

static bool propose(void *context, const int64_t *sizes, IngotLaunch *launch) {
    Rig *rig = context;
    rig->arguments[4].integer = sizes[0];
    *launch = (IngotLaunch){rig->arguments, 5, {(COUNT + sizes[0] - 1) / sizes[0], 1, 1}};
    return true;
}

static bool stop_after_a_launch(void *context, int32_t candidate, bool is_before) {
    (void)context;
    (void)candidate;
    return is_before;
}

Test(api_kernels, only_the_launch_changes_memory) {
    Rig rig;
    rig_open(&rig);
    IngotChoice choice;
    cr_assert_eq(
        ingot_kernel_search(rig.kernel, (const char *[]){"BLOCK", NULL}, propose, &rig, &choice),
        INGOT_OK, "%s", ingot_error());
    IngotLaunch launches[2];
    propose(&rig, choice.sizes, &launches[0]);
    launches[1] = launches[0];

    double seconds[2];
    int32_t fastest = -1;
    IngotContest contest = {launches, 2, .seconds = seconds};
    cr_assert_eq(ingot_kernel_tune(rig.kernel, &contest, &fastest), INGOT_OK);
    cr_expect(isfinite(seconds[1 - fastest]) && seconds[fastest] <= seconds[1 - fastest]);
    contest.hook = stop_after_a_launch;
    cr_expect_eq(ingot_kernel_tune(rig.kernel, &contest, &fastest), INGOT_STOPPED);

    cr_assert_eq(ingot_kernel_launch(rig.kernel, launches), INGOT_OK);
    cr_expect(rig.x[0] == 3 && rig.x[1] == 6);
    rig_close(&rig);
}

Test(api_kernels, bad_arguments_are_refused_by_name) {
    static const struct {
        int32_t place;
        IngotArgument argument;
        const char *words;
    } CASES[] = {
        {0, {0}, "scale: x_ptr: 0 is no IngotKind"},
        {0, {INGOT_POINTER, .text = "float", .device = {kDLCPU, 0}}, "there is no type float"},
        {0, {INGOT_POINTER, .text = "fp32", .device = {kDLCUDA, 1}}, "it is on cuda:1"},
        {1, {INGOT_TUPLE, .integer = 3}, "BLOCK: the arguments end before it"},
        {1, {INGOT_TUPLE, .integer = 1}, "3 parameters, and more arguments"},
        {1, {INGOT_TUPLE, .integer = -1}, "how: there may be up to 256 values"},
        {4, {INGOT_FUNCTION}, "BLOCK: its function is NULL"},
        {4, {INGOT_POINTER, .text = "i8", .device = {kDLCPU, 0}}, "and was given a tensor"},
        {4, {INGOT_INTEGER, .integer = 3}, "scale.py:2:"},
    };
    Rig rig;
    rig_open(&rig);
    for (size_t index = 0; index < sizeof CASES / sizeof *CASES; index++) {
        IngotArgument arguments[5];
        memcpy(arguments, rig.arguments, sizeof arguments);
        arguments[CASES[index].place] = CASES[index].argument;
        cr_expect_eq(ingot_kernel_launch(rig.kernel, &(IngotLaunch){arguments, 5, {1, 1, 1}}),
                     INGOT_BAD_INPUT);
        cr_expect_not_null(strstr(ingot_error(), CASES[index].words), "%s", ingot_error());
    }
    cr_expect_eq(ingot_kernel_launch(rig.kernel, NULL), INGOT_BAD_INPUT);
    rig_close(&rig);
}
