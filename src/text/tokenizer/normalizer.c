#include "text/tokenizer/normalizer.h"

#include "text/tokenizer/component.h"

static bool read_form(Normalizer *normalizer, const char *type, Error *error) {
    bool compose = strcmp(type, "NFC") == 0 || strcmp(type, "NFKC") == 0;
    if (!compose && strcmp(type, "NFD") != 0 && strcmp(type, "NFKD") != 0) {
        return component_refuse(
            type, "NFC, NFD, NFKC, NFKD, Precompiled, Lowercase, Strip, Prepend, Replace, Sequence",
            error);
    }
    if (normalizer_substitutes(normalizer)) {
        return component_refuse_after(type, "Prepend or Replace", error);
    }
    if (normalizer->edit_count > 0) {
        return component_refuse_after(type, EDIT_NAMES, error);
    }
    normalizer->has_form = true;
    normalizer->form.compatibility |= type[2] == 'K';
    normalizer->form.compose = compose;
    return true;
}

static bool read_prepend(Substitution *substitution, json_object *component, Error *error) {
    if (substitution->prefix.size > 0) {
        return component_refuse_after("Prepend", "Prepend", error);
    }
    substitution->prefix = component_character(component, "prepend", error);
    return !error_failed(error);
}

static bool read_replace(Substitution *substitution, json_object *component, Error *error) {
    if (substitution->from.size > 0) {
        return component_refuse_after("Replace", "Replace", error);
    }
    component_read_replace(component, substitution, error);
    // It also acts on what an earlier step has prepended.
    if (character_starts(substitution->from, substitution->prefix.bytes,
                         substitution->prefix.size)) {
        substitution->prefix = substitution->to;
    }
    return !error_failed(error);
}

static bool read_edit(Normalizer *normalizer, const char *type, json_object *component,
                      Error *error) {
    if (normalizer_substitutes(normalizer)) {
        return component_refuse_after(type, "Prepend or Replace", error);
    }
    if (normalizer->edit_count == NORMALIZER_MOST_EDITS) {
        return error_set(error, ERROR_INPUT, "more than %d of " EDIT_NAMES " are not supported",
                         NORMALIZER_MOST_EDITS);
    }
    Edit *edit = &normalizer->edits[normalizer->edit_count++];
    edit->kind = edit_kind(type, component);
    return edit_read(edit, component, error);
}

static bool read_step(void *context, const char *type, json_object *component, Error *error) {
    Normalizer *normalizer = context;
    if (edit_kind(type, component) != EDIT_NONE) {
        return read_edit(normalizer, type, component, error);
    }
    if (strcmp(type, "Prepend") == 0) {
        return read_prepend(&normalizer->substitution, component, error);
    }
    if (strcmp(type, "Replace") == 0) {
        return read_replace(&normalizer->substitution, component, error);
    }
    return read_form(normalizer, type, error);
}

bool normalizer_read(Normalizer *normalizer, json_object *root, Error *error) {
    if (!component_read_all(root, "normalizer", "normalizers", read_step, normalizer, error)) {
        return false;
    }
    if (normalizer->has_form) {
        normal_form_prepare(&normalizer->form);
    }
    return true;
}

void normalizer_free(Normalizer *normalizer) {
    normal_form_free(&normalizer->form);
    for (int index = 0; index < normalizer->edit_count; index++) {
        edit_free(&normalizer->edits[index]);
    }
}

bool normalizer_apply(const Normalizer *normalizer, const char *source, int64_t size,
                      Normalized *normalized, Error *error) {
    normal_form_apply(&normalizer->form, source, size, &normalized->cluster, &normalized->formed);
    const Rewritten *latest = &normalized->formed;
    normalized->edit_count = normalizer->edit_count;
    for (int index = 0; index < normalizer->edit_count; index++) {
        const Edit *edit = &normalizer->edits[index];
        if (edit->pattern != NULL && normalized->matcher == NULL) {
            normalized->matcher = matcher_create();
        }
        if (!edit_apply(edit, normalized->matcher, latest->text, latest->size,
                        &normalized->edited[index], error)) {
            return false;
        }
        latest = &normalized->edited[index];
    }
    substitution_apply(&normalizer->substitution, latest->text, latest->size, &normalized->result);
    return true;
}

void normalized_trace(const Normalized *normalized, ByteRange *ranges, int64_t count) {
    rewritten_trace(&normalized->result, ranges, count);
    for (int index = normalized->edit_count - 1; index >= 0; index--) {
        rewritten_trace(&normalized->edited[index], ranges, count);
    }
    rewritten_trace(&normalized->formed, ranges, count);
}

void normalized_free(Normalized *normalized) {
    rewritten_free(&normalized->formed);
    for (int index = 0; index < NORMALIZER_MOST_EDITS; index++) {
        rewritten_free(&normalized->edited[index]);
    }
    rewritten_free(&normalized->result);
    cluster_free(&normalized->cluster);
    matcher_free(normalized->matcher);
}
