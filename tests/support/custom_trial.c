#include "support/custom_trial.h"

#include "base/memory.h"
#include "base/random.h"
#include "support/random_tile_kernel.h"
#include "support/tile_interpreter.h"
#include "tile/simplify.h"

enum {
    ELEMENTS = RANDOM_KERNEL_ARRAYS * RANDOM_KERNEL_LENGTH,
    BYTES = ELEMENTS * sizeof(int32_t),
    STATEMENTS = 24,
};

bool custom_run(Device *device, const TileKernel *kernel, CustomOptions options,
                CustomLaunch launch, Error *error) {
    const CustomOps *ops = device->custom;
    TileKernel simplified = tile_simplify(kernel);
    Buffer source = {0};
    launch.argument_count = (int32_t)kernel->parameters.count;
    if (ops->emit(device, &simplified, options, &source, &launch.needs, error)) {
        launch.kernel = ops->build(device, buffer_string(&source), error);
    }
    buffer_free(&source);
    tile_kernel_free(&simplified);
    return launch.kernel != NULL && ops->launch(device, &launch, error);
}

static void fill_arguments(KernelArgument *arguments, int32_t *memory, uint64_t seed) {
    for (int array = 0; array < RANDOM_KERNEL_ARRAYS; array++) {
        arguments[array].pointer = memory + array * RANDOM_KERNEL_LENGTH;
    }
    arguments[RANDOM_KERNEL_ARRAYS].integer = 5 + random_below(seed, ELEMENTS, 50);
}

static bool run_on_device(Device *device, const TileKernel *kernel, uint64_t seed,
                          int32_t *elements, Error *error) {
    int32_t *memory = device->ops->allocate(device, BYTES, error);
    if (memory == NULL) {
        return false;
    }
    KernelArgument arguments[RANDOM_KERNEL_ARRAYS + 1];
    fill_arguments(arguments, memory, seed);
    device->ops->upload(device, memory, elements, BYTES);
    CustomOptions options = {.warps = 1 << random_below(seed, ELEMENTS + 1, 5), .stages = 3};
    custom_run(device, kernel, options, (CustomLaunch){.programs = 1, .arguments = arguments},
               error);
    device->ops->download(device, elements, memory, BYTES);
    device->ops->release(device, memory, BYTES);
    return device->ops->wait(device, error) && !error_failed(error);
}

bool custom_trial(Device *device, uint64_t seed, Error *error) {
    TileKernel kernel = random_tile_kernel(seed, STATEMENTS);
    for (int array = 0; array < RANDOM_KERNEL_ARRAYS; array++) {
        kernel.parameters.items[array].alignment = seed % 4 == 0 ? 4 : 16;
    }
    int32_t *got = NEW_ARRAY(int32_t, 2 * ELEMENTS);
    int32_t *expected = got + ELEMENTS;
    for (int64_t index = 0; index < ELEMENTS; index++) {
        got[index] = expected[index] = (int32_t)random_below(seed, index, 2000) - 1000;
    }
    KernelArgument arguments[RANDOM_KERNEL_ARRAYS + 1];
    fill_arguments(arguments, expected, seed);
    tile_interpret(&kernel, arguments, 1);
    bool agrees = run_on_device(device, &kernel, seed, got, error);
    for (int index = 0; index < ELEMENTS && agrees; index++) {
        agrees = got[index] == expected[index] ||
                 error_set(error, ERROR_RUNTIME, "element %d is %d, and not %d", index, got[index],
                           expected[index]);
    }
    free(got);
    tile_kernel_free(&kernel);
    return agrees;
}
