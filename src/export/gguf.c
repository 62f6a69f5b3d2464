#include <inttypes.h>

#include "export/gguf_parts.h"
#include "models/outline.h"

#define FILE_NAME "model.gguf"

// llama.cpp computes with vectors in f32 alone. It takes any mix of types among matrices.
static TensorType choose_type(const OutputTensor *tensor, GgufLayout layout, TensorType wanted) {
    if (tensor->weight->stored->rank == 1 || layout == GGUF_ALWAYS_F32) {
        return TENSOR_F32;
    }
    bool has_whole_blocks = output_columns(tensor) % tensor_type_facts(wanted)->block_count == 0;
    return has_whole_blocks ? wanted : TENSOR_F16;
}

static bool declare_tensor(GgufExport *export, const SourceWeight *weight, Error *error) {
    Exporter *exporter = export->exporter;
    GgufLayout layout;
    const char *name = gguf_family_tensor(export->family, weight->name, &exporter->arena, &layout);
    if (name == NULL) {
        return error_set(error, ERROR_INPUT, "%s: llama.cpp's %s has no place for the tensor %s",
                         weight->stored->path, export->family->architecture, weight->name);
    }
    int64_t head_size = model_config(exporter->source.model)->head_size;
    OutputTensor tensor = {
        .weight = weight,
        .is_transposed = layout == GGUF_TRANSPOSED && weight->stored->rank == 2,
        .interleaved_rows = layout == GGUF_INTERLEAVED ? head_size : 0,
    };
    tensor.type = choose_type(&tensor, layout, exporter_type(exporter));
    array_push(&exporter->tensors, tensor);
    const int64_t shape[] = {output_rows(&tensor), output_columns(&tensor)};
    gguf_add_tensor(export->writer, name, tensor.type, shape, weight->stored->rank);
    return true;
}

static void report_unquantized(const Exporter *exporter) {
    const OutputTensor *first = NULL;
    int64_t count = 0;
    for (int64_t index = 0; index < exporter->tensors.count; index++) {
        const OutputTensor *tensor = &exporter->tensors.items[index];
        if (tensor->type == TENSOR_F16 && exporter_type(exporter) != TENSOR_F16 && count++ == 0) {
            first = tensor;
        }
    }
    if (first != NULL) {
        report_message(exporter->reporter,
                       "matrices whose rows are not whole blocks of 32 are written in f16: %" PRId64
                       ", such as %s with rows of %" PRId64,
                       count, first->weight->name, output_columns(first));
    }
}

static bool append(void *writer, const void *bytes, int64_t size, Error *error) {
    return gguf_append(writer, bytes, size, error);
}

static bool write_tensors(GgufExport *export, Error *error) {
    Exporter *exporter = export->exporter;
    const Source *source = &exporter->source;
    int64_t divisors = 0;
    if (export->frequency_divisors != NULL) {
        divisors = model_config(source->model)->head_size / 2;
        gguf_add_tensor(export->writer, "rope_freqs.weight", TENSOR_F32, &divisors, 1);
    }
    for (int64_t index = 0; index < source->weights.count; index++) {
        if (!declare_tensor(export, &source->weights.items[index], error)) {
            return false;
        }
    }
    report_unquantized(exporter);
    gguf_add_file_type(export->writer, exporter_type(exporter));
    const char *path = arena_format(&exporter->arena, "%s/" FILE_NAME, exporter->destination.stage);
    return exporter_begin(exporter, error) && gguf_begin(export->writer, path, error) &&
           gguf_append(export->writer, export->frequency_divisors,
                       tensor_type_size(TENSOR_F32, divisors), error) &&
           exporter_stream(exporter, append, export->writer, error);
}

bool export_gguf(Exporter *exporter, Error *error) {
    const ModelFacts *facts = model_facts(exporter->source.model);
    if (facts->pipeline_folder != NULL) {
        return error_set(error, ERROR_INPUT,
                         "%s: ingot writes no GGUF for a model that draws images; format=hf writes "
                         "a diffusers pipeline",
                         facts->pipeline_folder);
    }
    GgufExport export = {exporter, gguf_family_find(facts->family)};
    if (export.family == NULL) {
        return error_set(error, ERROR_INPUT,
                         "%s/config.json: ingot writes no GGUF for \"%s\"; format=hf writes a "
                         "folder, which llama.cpp's converter may take",
                         facts->base_folder, facts->family);
    }
    exporter->file = FILE_NAME;
    export.writer = gguf_create(export.family->architecture);
    if (gguf_describe_model(&export, error) && gguf_describe_tokenizer(&export, error) &&
        source_open_weights(&exporter->source, error)) {
        write_tensors(&export, error);
    }
    return gguf_close(export.writer, error);
}
