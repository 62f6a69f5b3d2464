// encode_prompts PROMPTS.json OUT model=PIPELINE max_length=N [key=value …]: for each text in the
// list `prompts`, writes T5's states and then CLIP's pooled vector, in fp32. The keys are a
// recipe's. With `-` for OUT, it prints the bytes that each encoder would take on the device.
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "compiler/program.h"
#include "formats/json.h"
#include "imaging/prompts.h"
#include "train/recipe.h"

static void print_message(void *context, const char *text) {
    (void)context;
    puts(text);
}

static void print_sizes(const Prompts *prompts, Device *device, Error *error) {
    FrozenList list = {0};
    prompts_list_encoders(prompts, &list);
    for (int64_t index = 0; index < list.count; index++) {
        Program *program = frozen_outline(list.items[index], device, error);
        if (program == NULL) {
            break;
        }
        const Graph *graph = program_graph(program);
        int64_t weights = 0;
        for (int64_t number = 0; number < graph->bindings.count; number++) {
            const Binding *binding = &graph->bindings.items[number];
            weights += binding_is_parameter(binding) ? binding_bytes(binding) : 0;
        }
        printf("%" PRId64 " %" PRId64 "\n", weights, program->memory.workspace_bytes);
        program_destroy(program);
    }
    array_free(&list);
}

static void encode(Prompts *prompts, json_object *list, FrozenOptions options, int64_t text_size,
                   int64_t pooled_size, const char *path, Error *error) {
    int64_t count = json_count(list);
    const char **texts = NEW_ARRAY(const char *, count);
    for (int64_t index = 0; index < count; index++) {
        texts[index] = json_object_get_string(json_item(list, index));
    }
    int64_t size = text_size + pooled_size;
    bool is_prepared = prompts_prepare(prompts, texts, count, NULL, options, error);
    float *rows = is_prepared ? NEW_ARRAY(float, size *count) : NULL;
    for (int64_t index = 0; is_prepared && index < count; index++) {
        float *row = rows + index * size;
        prompts_read(prompts, texts[index], DTYPE_F32, row, row + text_size, error);
    }
    if (!error_failed(error)) {
        file_write(path, rows, count * size * (int64_t)sizeof(float), error);
    }
    free(rows);
    free(texts);
}

static void run(const Recipe *recipe, const Model *model, json_object *list, const char *path,
                Error *error) {
    ThreadPool *threads = thread_pool_create(0);
    DeviceKind kind = recipe->device == RECIPE_DEVICE_CUDA ? DEVICE_CUDA : DEVICE_CPU;
    DType dtype = recipe->precision == RECIPE_PRECISION_FP32 ? DTYPE_F32 : DTYPE_BF16;
    Device *device = device_open(&(DeviceOptions){.kind = kind, .threads = threads}, error);
    if (device != NULL) {
        Prompts *prompts = prompts_open(model, recipe->max_length, dtype, error);
        FlowFacts sizes = model_facts(model)->flow;
        Reporter reporter = {print_message};
        FrozenOptions options = {device, recipe->init == RECIPE_INIT_RANDOM, &reporter};
        if (prompts != NULL && strcmp(path, "-") == 0) {
            print_sizes(prompts, device, error);
        } else if (prompts != NULL) {
            encode(prompts, list, options, recipe->max_length * sizes.text_size, sizes.pooled_size,
                   path, error);
        }
        prompts_close(prompts);
        device_close(device);
    }
    thread_pool_destroy(threads);
}

int main(int count, char **words) {
    if (count < 4) {
        return ERROR_INPUT;
    }
    Error error = {0};
    Recipe recipe = {0};
    json_object *request = json_read_file(words[1], &error);
    bool is_parsed = recipe_parse(&recipe, count - 3, (const char *const *)words + 3, &error);
    Model *model = is_parsed ? model_load(recipe.model, &error) : NULL;
    if (model != NULL) {
        run(&recipe, model, json_member(request, "prompts"), words[2], &error);
    }
    model_free(model);
    json_object_put(request);
    recipe_free(&recipe);
    fputs(error.message, stderr);
    return error.kind;
}
