// `preference`: what a tuned CLIP, such as PickScore or HPS, makes of an image and its prompt.
#include "imaging/preference.h"

#include "base/integer.h"
#include "formats/hub.h"
#include "rl/rewards/kind.h"

typedef struct {
    Preference model;
    Arena folders;
} Judge;

static bool open_preference(Reward *reward, Error *error) {
    const RecipeReward *entry = reward->entry;
    if (entry->model == NULL) {
        return error_set(error, ERROR_INPUT,
                         "it needs a model, as in reward=\"{name: preference, model: FOLDER}\"");
    }
    Judge *judge = NEW(Judge);
    reward->state = judge;
    Arena *arena = &judge->folders;
    const char *folder =
        hub_resolve(arena, entry->model, HUB_WITH_PROCESSOR, reward->reporter, error);
    const char *tokenizer = folder;
    if (folder != NULL && entry->tokenizer != NULL) {
        tokenizer =
            hub_resolve(arena, entry->tokenizer, HUB_WITHOUT_WEIGHTS, reward->reporter, error);
    }
    return tokenizer != NULL &&
           preference_open(&judge->model, folder, tokenizer, reward->dtype, error);
}

static void close_preference(Reward *reward) {
    Judge *judge = reward->state;
    if (judge != NULL) {
        preference_free(&judge->model);
        arena_free(&judge->folders);
        free(judge);
    }
}

static Preference *model_of(const Reward *reward) {
    return &((Judge *)reward->state)->model;
}

static void list_preference(const Reward *reward, FrozenList *list) {
    array_push(list, &model_of(reward)->frozen);
}

static bool load_preference(Reward *reward, FrozenOptions options, Error *error) {
    return preference_load(model_of(reward), options, error);
}

static bool check_prompt(const Reward *reward, const RewardSample *sample, Error *error) {
    (void)reward;
    return json_object_is_type(sample->prompt, json_type_string) ||
           error_set(error, ERROR_INPUT, "the row needs a prompt that is text");
}

// Scores as many as one run of the model takes.
static void score_few(Reward *reward, const RewardSample *samples, int64_t count, Arena *arena,
                      Score *scores) {
    Preference *model = model_of(reward);
    Error failures[PREFERENCE_BATCH] = {0};
    for (int64_t place = 0; place < count; place++) {
        const RewardSample *sample = &samples[place];
        if (check_prompt(reward, sample, &failures[place])) {
            preference_set(model, place, json_object_get_string(sample->prompt), sample->image,
                           &failures[place]);
        }
    }
    float cosines[PREFERENCE_BATCH] = {0};
    Error error = {0};
    preference_run(model, cosines, &error);
    double scale = reward->entry->cosine ? 1 : model->scale;
    for (int64_t place = 0; place < count; place++) {
        Error *failure = error_failed(&error) ? &error : &failures[place];
        if (!isfinite(cosines[place])) {
            error_record(failure, ERROR_RUNTIME, "the model's score is not finite");
        }
        scores[place] = error_failed(failure) ? score_failure(arena_string(arena, failure->message))
                                              : (Score){scale * cosines[place]};
    }
}

static void score_preference(Reward *reward, const SampleBatch *batch, Arena *arena,
                             Score *scores) {
    for (int64_t first = 0; first < batch->count; first += PREFERENCE_BATCH) {
        int64_t count = min64(PREFERENCE_BATCH, batch->count - first);
        score_few(reward, batch->samples + first, count, arena, scores + first);
    }
}

const RewardKind REWARD_PREFERENCE = {
    .name = "preference",
    .options = "model tokenizer cosine",
    .medium = SCORES_IMAGES,
    .open = open_preference,
    .close = close_preference,
    .frozen = list_preference,
    .load = load_preference,
    .check = check_prompt,
    .score_batch = score_preference,
};
