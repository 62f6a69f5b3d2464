#include "export/exporter.h"
#include "models/pipeline_write.h"

TensorType exporter_type(const Exporter *exporter) {
    static const TensorType TYPES[] = {
        [RECIPE_EXPORT_TYPE_F32] = TENSOR_F32,
        [RECIPE_EXPORT_TYPE_F16] = TENSOR_F16,
        [RECIPE_EXPORT_TYPE_BF16] = TENSOR_BF16,
        [RECIPE_EXPORT_TYPE_Q8_0] = TENSOR_Q8_0,
    };
    RecipeExportType choice = exporter->recipe->export_type;
    return choice == RECIPE_EXPORT_TYPE_AUTO ? exporter->source.own_type : TYPES[choice];
}

int64_t exporter_size(const Exporter *exporter) {
    int64_t size = 0;
    for (int64_t index = 0; index < exporter->tensors.count; index++) {
        const OutputTensor *tensor = &exporter->tensors.items[index];
        size += tensor_type_size(tensor->type, tensor->weight->stored->count);
    }
    return size;
}

bool exporter_begin(Exporter *exporter, Error *error) {
    *exporter->stop.is_writing = true;
    const Model *model = exporter->source.model;
    Destination *destination = &exporter->destination;
    int64_t carried =
        model_draws_images(model) ? pipeline_carried_bytes(model, destination->path) : 0;
    return destination_begin(destination, exporter_size(exporter) + carried, error);
}

static bool check_keys(const Recipe *recipe, Error *error) {
    if (recipe->model == NULL) {
        return error_set(error, ERROR_INPUT,
                         "model is not set: give a model, a checkpoint or an adapter");
    }
    if (recipe->output_dir == NULL) {
        return error_set(error, ERROR_INPUT, "output_dir is not set: give output_dir=FOLDER");
    }
    return recipe->format == RECIPE_FORMAT_GGUF || recipe->export_type != RECIPE_EXPORT_TYPE_Q8_0 ||
           error_set(error, ERROR_INPUT, "export_type=q8_0 needs format=gguf");
}

static ExportResult describe(const Exporter *exporter, Arena *arena) {
    const char *folder = exporter->destination.name;
    ExportResult result = {
        .path = exporter->file != NULL ? arena_format(arena, "%s/%s", folder, exporter->file)
                                       : arena_string(arena, folder),
        .type = tensor_type_facts(exporter_type(exporter))->name,
        .size = exporter_size(exporter),
    };
    for (int64_t index = 0; index < exporter->tensors.count; index++) {
        result.parameters += exporter->tensors.items[index].weight->stored->count;
    }
    return result;
}

bool export_run(Recipe *recipe, const Reporter *reporter, ExportStop stop, ExportResult *result,
                Error *error) {
    Exporter exporter = {recipe, reporter, stop};
    bool (*write)(Exporter *, Error *) =
        recipe->format == RECIPE_FORMAT_GGUF ? export_gguf : export_hf;
    if (check_keys(recipe, error) &&
        destination_open(&exporter.destination, recipe->output_dir, error) &&
        source_open(&exporter.source, recipe, reporter, error) && write(&exporter, error)) {
        *result = describe(&exporter, &recipe->arena);
    }
    destination_close(&exporter.destination, error);
    source_close(&exporter.source);
    array_free(&exporter.tensors);
    arena_free(&exporter.arena);
    return !error_failed(error);
}
