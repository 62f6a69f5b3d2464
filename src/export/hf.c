#include "export/exporter.h"
#include "models/save.h"

static bool append(void *writer, const void *bytes, int64_t size, Error *error) {
    return safetensors_writer_append(writer, bytes, size, error);
}

static SafetensorsLayout list_tensors(Exporter *exporter, ExportOptions *options) {
    const Source *source = &exporter->source;
    Arena *arena = &exporter->arena;
    SavedTensorArray tensors = model_saved_tensors(source->model, source->further, options, arena);
    for (int64_t index = 0; index < tensors.count; index++) {
        const SavedTensor *saved = &tensors.items[index];
        SourceWeight *weight = NULL;
        if (saved->carried != NULL) {
            weight = ARENA_NEW(arena, SourceWeight);
            *weight = (SourceWeight){saved->entry.name, saved->carried};
        } else {
            weight = source_find_weight(source, saved->weight);
        }
        array_push(&exporter->tensors, (OutputTensor){weight, tensor_type_of(saved->entry.dtype)});
    }
    SafetensorsLayout layout = saved_tensors_layout(tensors, arena);
    array_free(&tensors);
    return layout;
}

static bool write_weights(Exporter *exporter, SafetensorsLayout layout, Error *error) {
    WeightPlace place =
        model_weight_place(exporter->source.model, exporter->destination.stage, &exporter->arena);
    layout.file_prefix = place.file_prefix;
    SafetensorsWriter *writer =
        safetensors_writer_open_folder(place.folder, &layout, SAFETENSORS_SHARD_SIZE, error);
    if (writer == NULL) {
        return false;
    }
    exporter_stream(exporter, append, writer, error);
    return safetensors_writer_close(writer, NULL, error);
}

bool export_hf(Exporter *exporter, Error *error) {
    Source *source = &exporter->source;
    if (!source_open_weights(source, error)) {
        return false;
    }
    ExportOptions options = {
        .dtype = tensor_type_facts(exporter_type(exporter))->dtype,
        .end_of_turn = source->stop_id,
        .unties_head = source->unties_head,
        .reporter = exporter->reporter,
    };
    if (source->chat != NULL) {
        options.chat_template = chat_template_source(source->chat);
        options.tool_template = chat_tool_template_source(source->chat);
    }
    SafetensorsLayout layout = list_tensors(exporter, &options);
    return exporter_begin(exporter, error) &&
           model_export(source->model, exporter->destination.stage, &options, error) &&
           write_weights(exporter, layout, error);
}
