#include "imaging/prompts.h"

#include <inttypes.h>

#include "base/integer.h"
#include "imaging/cached_encoder.h"
#include "models/t5.h"

enum {
    // A batch has about so many tokens. More would be no faster, and one prompt alone pays for all.
    BATCH_TOKENS = 512,
    LARGEST_BATCH = 8,
    // T5 stores each head's scores of all pairs of them.
    MOST_PROMPT_TOKENS = 4096,
};

// Besides buffers: the parts of CLIPTextModelWithProjection and of a whole T5 that are not run.
static const char *const CLIP_IGNORED[] = {"position_ids", "text_projection.weight", NULL};
static const char *const T5_IGNORED[] = {"decoder.", "lm_head.", NULL};

static const WeightFiles CLIP_FILES = {.ignored_suffixes = CLIP_IGNORED,
                                       .optional_scope = "text_model"};
static const WeightFiles T5_FILES = {.ignored_scopes = T5_IGNORED,
                                     .tied_weight = "shared.weight",
                                     .tied_alias = "encoder.embed_tokens.weight"};

struct Prompts {
    ClipText clip_config;
    CachedEncoder clip;
    CachedEncoder t5;
    Arena arena;
};

// --- The encoders ---

static TextInput describe_input(const char *folder, int64_t vocabulary, int64_t tokens) {
    int64_t batch = min64(divide_up(BATCH_TOKENS, tokens), LARGEST_BATCH);
    return (TextInput){folder, vocabulary, batch, tokens};
}

static void check_width(const char *key, int64_t width, const char *wanted_key, int64_t wanted,
                        Error *error) {
    if (width != wanted) {
        error_record(error, ERROR_INPUT,
                     "\"%s\" is %" PRId64 ", but the transformer's \"%s\" is %" PRId64, key, width,
                     wanted_key, wanted);
    }
}

static const char *path_in(Prompts *prompts, const char *folder, const char *name) {
    return arena_format(&prompts->arena, "%s/%s", folder, name);
}

static bool open_clip(Prompts *prompts, const ModelFacts *facts, DType dtype, Error *error) {
    const char *folder = path_in(prompts, facts->pipeline_folder, "text_encoder");
    json_object *json = frozen_config_open(folder, error);
    ClipText *config = &prompts->clip_config;
    *config = clip_text_read(json, error);
    check_width("hidden_size", config->tower.hidden, "pooled_projection_dim",
                facts->flow.pooled_size, error);
    if (!frozen_config_close(json, folder, error)) {
        return false;
    }
    CachedEncoder *encoder = &prompts->clip;
    *encoder = (CachedEncoder){"CLIP", {folder, .files = CLIP_FILES}};
    encoder->input = describe_input(path_in(prompts, facts->pipeline_folder, "tokenizer"),
                                    config->vocabulary, config->positions);
    encoder->input.clip = config;
    Network network = frozen_network(dtype);
    encoder->frozen.graph = network.graph;
    Value ids = text_input_ids(&encoder->input, network.graph);
    Value positions = text_input_pooled_positions(&encoder->input, network.graph);
    cached_encoder_set_output(encoder, clip_text_pooled(config, &network, ids, positions));
    return true;
}

static bool open_t5(Prompts *prompts, const ModelFacts *facts, int64_t tokens, DType dtype,
                    Error *error) {
    const char *folder = path_in(prompts, facts->pipeline_folder, "text_encoder_2");
    json_object *json = frozen_config_open(folder, error);
    T5 config = t5_read(json, error);
    check_width("d_model", config.hidden, "joint_attention_dim", facts->flow.text_size, error);
    if (!frozen_config_close(json, folder, error)) {
        return false;
    }
    CachedEncoder *encoder = &prompts->t5;
    *encoder = (CachedEncoder){"T5", {folder, .files = T5_FILES}};
    encoder->input = describe_input(path_in(prompts, facts->pipeline_folder, "tokenizer_2"),
                                    config.vocabulary, tokens);
    Network network = frozen_network(dtype);
    encoder->frozen.graph = network.graph;
    Value ids = text_input_ids(&encoder->input, network.graph);
    cached_encoder_set_output(encoder, t5_encode(&config, &network, ids));
    return true;
}

Prompts *prompts_open(const Model *model, int64_t tokens, DType dtype, Error *error) {
    if (tokens < 1 || tokens > MOST_PROMPT_TOKENS) {
        error_record(error, ERROR_INPUT, "max_length: a prompt has 1 to %d tokens, not %" PRId64,
                     MOST_PROMPT_TOKENS, tokens);
        return NULL;
    }
    Prompts *prompts = NEW(Prompts);
    const ModelFacts *facts = model_facts(model);
    if (!open_clip(prompts, facts, dtype, error) ||
        !open_t5(prompts, facts, tokens, dtype, error)) {
        prompts_close(prompts);
        return NULL;
    }
    return prompts;
}

void prompts_close(Prompts *prompts) {
    if (prompts == NULL) {
        return;
    }
    cached_encoder_free(&prompts->clip);
    cached_encoder_free(&prompts->t5);
    arena_free(&prompts->arena);
    free(prompts);
}

void prompts_list_encoders(const Prompts *prompts, FrozenList *list) {
    array_push(list, &prompts->clip.frozen);
    array_push(list, &prompts->t5.frozen);
}

// --- Encoding ---

// Both encoders' files, all prompts and the disk are checked before either encoder is loaded. That
// CLIP sees only a long prompt's start is FLUX's design, and needs no warning.
static bool survey(Prompts *prompts, const char *const *texts, int64_t count, FrozenOptions options,
                   Error *error) {
    int64_t cut = 0;
    int64_t cut_by_clip = 0;
    if (!cached_encoder_survey(&prompts->t5, texts, count, options, &cut, error) ||
        !cached_encoder_survey(&prompts->clip, texts, count, options, &cut_by_clip, error)) {
        return false;
    }
    if (cut > 0) {
        report_message(options.reporter,
                       "warning: %" PRId64 " of %" PRId64 " prompts are cut to max_length, %" PRId64
                       " tokens",
                       cut, count, prompts->t5.input.tokens);
    }
    return true;
}

static bool encode_share(Prompts *prompts, int64_t share, int64_t shares, Comm *comm,
                         FrozenOptions options, Error *error) {
    if (cached_encoder_encode(&prompts->t5, share, shares, options, error)) {
        cached_encoder_encode(&prompts->clip, share, shares, options, error);
    }
    return comm_agree(comm, error);
}

// All ranks may share the cache, or those of each machine, or none. So the work is divided in each
// of those ways in turn, and a later round does what the earlier ones have left.
bool prompts_prepare(Prompts *prompts, const char *const *texts, int64_t count, Comm *comm,
                     FrozenOptions options, Error *error) {
    survey(prompts, texts, count, options, error);
    return comm_agree(comm, error) &&
           encode_share(prompts, comm_rank(comm), comm_size(comm), comm, options, error) &&
           encode_share(prompts, comm_local_rank(comm), comm_local_size(comm), comm, options,
                        error) &&
           encode_share(prompts, 0, 1, comm, options, error);
}

bool prompts_read(const Prompts *prompts, const char *prompt, DType text_type, void *text,
                  float *pooled, Error *error) {
    return cached_encoder_read(&prompts->t5, prompt, text_type, text, error) &&
           cached_encoder_read(&prompts->clip, prompt, DTYPE_F32, pooled, error);
}
