#include "text/tokenizer/postprocessor.h"

#include <inttypes.h>
#include <string.h>

#include "text/tokenizer/component.h"

typedef struct {
    Postprocessor *postprocessor;
    const Vocabulary *vocabulary;
    bool has_text; // the place of the text has been read
} TemplateReader;

static bool read_id(TemplateReader *reader, const char *name, json_object *id, Error *error) {
    if (!json_object_is_type(id, json_type_int) ||
        vocabulary_token(reader->vocabulary, json_object_get_int(id)) == NULL) {
        return json_mismatch(name, "the id of a token", id, error);
    }
    Postprocessor *postprocessor = reader->postprocessor;
    Int32Array *side = reader->has_text ? &postprocessor->after : &postprocessor->before;
    array_push(side, json_object_get_int(id));
    return true;
}

static bool read_special(TemplateReader *reader, json_object *specials, const char *name,
                         Error *error) {
    json_object *ids = json_array(json_mapping(specials, name, error), "ids", error);
    for (int64_t index = 0; index < json_count(ids); index++) {
        if (!read_id(reader, name, json_item(ids, index), error)) {
            return false;
        }
    }
    return !error_failed(error);
}

static bool read_piece(TemplateReader *reader, json_object *piece, json_object *specials,
                       Error *error) {
    json_object *text = json_member(piece, "Sequence");
    if (text == NULL) {
        const char *name = json_string(json_mapping(piece, "SpecialToken", error), "id", error);
        return !error_failed(error) && (read_special(reader, specials, name, error) ||
                                        error_prefix(error, "special_tokens"));
    }
    if (reader->has_text || strcmp(json_string(text, "id", error), "A") != 0) {
        return error_set(error, ERROR_INPUT, "only one sequence, \"A\", is supported");
    }
    reader->has_text = true;
    return true;
}

// Its two tokens are pairs of a name and an id.
static bool read_roberta(TemplateReader *reader, json_object *component, Error *error) {
    if (reader->has_text) {
        return component_refuse_after("RobertaProcessing", "another that adds tokens", error);
    }
    bool ok = read_id(reader, "cls", json_item(json_array(component, "cls", error), 1), error);
    reader->has_text = true;
    return ok && read_id(reader, "sep", json_item(json_array(component, "sep", error), 1), error);
}

static bool read_processor(void *context, const char *type, json_object *component, Error *error) {
    TemplateReader *reader = context;
    if (strcmp(type, "ByteLevel") == 0) {
        return true; // it only trims offsets
    }
    if (strcmp(type, "RobertaProcessing") == 0) {
        return read_roberta(reader, component, error);
    }
    if (strcmp(type, "TemplateProcessing") != 0) {
        return component_refuse(type, "ByteLevel, RobertaProcessing, TemplateProcessing, Sequence",
                                error);
    }
    json_object *specials = json_mapping_or_null(component, "special_tokens", error);
    json_object *pieces = json_array(component, "single", error);
    for (int64_t index = 0; index < json_count(pieces) && !error_failed(error); index++) {
        if (!read_piece(reader, json_item(pieces, index), specials, error)) {
            return error_prefix(error, "single[%" PRId64 "]", index);
        }
    }
    return !error_failed(error) &&
           (reader->has_text || error_set(error, ERROR_INPUT, "single: leaves out the text"));
}

bool postprocessor_read(Postprocessor *postprocessor, json_object *root,
                        const Vocabulary *vocabulary, Error *error) {
    TemplateReader reader = {postprocessor, vocabulary};
    return component_read_all(root, "post_processor", "processors", read_processor, &reader, error);
}

void postprocessor_free(Postprocessor *postprocessor) {
    array_free(&postprocessor->before);
    array_free(&postprocessor->after);
}
