#include "rl/rewards.h"

#include <inttypes.h>

#include "base/memory.h"
#include "formats/http.h"
#include "rl/rewards/kind.h"
#include "train/recipe_keys.h"

static Score score_environment(Reward *reward, const RewardSample *sample, Arena *arena) {
    (void)reward;
    (void)arena;
    return sample->environment_reward != NULL ? (Score){*sample->environment_reward}
                                              : score_failure("there is no environment");
}

static const RewardKind REWARD_ENVIRONMENT = {.name = "environment", .score = score_environment};

static const RewardKind *const BUILT_IN[] = {
    &REWARD_MATH,         &REWARD_FORMAT,      &REWARD_EXACT_MATCH,     &REWARD_REGEX,
    &REWARD_CODE,         &REWARD_ENVIRONMENT, &REWARD_BRIGHTNESS,      &REWARD_CONTRAST,
    &REWARD_COLORFULNESS, &REWARD_SHARPNESS,   &REWARD_COMPRESSIBILITY, &REWARD_COLOR,
    &REWARD_PREFERENCE,
};

typedef struct {
    const RewardKind *kind;
    Reward reward;
} Part;

struct Rewards {
    Part *parts;
    int64_t count;
    Arena arena;
};

static const RewardKind *find_kind(const char *name, Error *error) {
    if (http_is_url(name)) {
        return &REWARD_ENDPOINT;
    }
    if (strstr(name, ".py:") != NULL) {
        return &REWARD_PYTHON;
    }
    for (int64_t index = 0; index < COUNT_OF(BUILT_IN); index++) {
        if (strcmp(name, BUILT_IN[index]->name) == 0) {
            return BUILT_IN[index];
        }
    }
    error_record(error, ERROR_INPUT, "expected %s", recipe_key_find("reward")->help);
    return NULL;
}

const char *reward_file(Arena *arena, const RecipeReward *entry) {
    const char *name = entry->name;
    bool is_function = find_kind(name, &(Error){0}) == &REWARD_PYTHON;
    return is_function ? arena_copy(arena, name, strrchr(name, ':') - name) : NULL;
}

static bool check_option(const RewardKind *kind, const char *option, bool is_given, Error *error) {
    return !is_given || recipe_word_index(kind->options, option) >= 0 ||
           error_set(error, ERROR_INPUT, "it does not take the option %s", option);
}

static bool check_options(const RewardKind *kind, const RecipeReward *entry, Error *error) {
    return check_option(kind, "lenient", entry->lenient, error) &&
           check_option(kind, "all_or_nothing", entry->all_or_nothing, error) &&
           check_option(kind, "color", entry->color != NULL, error) &&
           check_option(kind, "style", entry->style != NULL, error) &&
           check_option(kind, "pattern", entry->pattern != NULL, error) &&
           check_option(kind, "model", entry->model != NULL, error) &&
           check_option(kind, "tokenizer", entry->tokenizer != NULL, error) &&
           check_option(kind, "cosine", entry->cosine, error) &&
           check_option(kind, "timeout", entry->timeout > 0, error);
}

static bool is_label_taken(const Rewards *rewards, const char *label) {
    for (int64_t part = 0; part < rewards->count; part++) {
        if (strcmp(label, rewards_label(rewards, part)) == 0) {
            return true;
        }
    }
    return false;
}

static const char *new_label(Rewards *rewards, const RewardKind *kind, const RecipeReward *entry) {
    const char *usual = kind == &REWARD_PYTHON ? strrchr(entry->name, ':') + 1 : kind->name;
    const char *stem = entry->label != NULL ? entry->label : usual;
    const char *label = stem;
    for (int64_t number = 2; is_label_taken(rewards, label); number++) {
        label = arena_format(&rewards->arena, "%s_%" PRId64, stem, number);
    }
    return label;
}

static bool add_part(Rewards *rewards, Reward reward, Error *error) {
    const RecipeReward *entry = reward.entry;
    const RewardKind *kind = find_kind(entry->name, error);
    if (kind == NULL || !check_options(kind, entry, error)) {
        return false;
    }
    Part *part = &rewards->parts[rewards->count];
    reward.label = new_label(rewards, kind, entry);
    *part = (Part){kind, reward};
    rewards->count++;
    return kind->open == NULL || kind->open(&part->reward, error);
}

Rewards *rewards_open(const Recipe *recipe, SandboxOptions sandbox, const Reporter *reporter,
                      Error *error) {
    RecipeRewards list = recipe->reward;
    if (list.count == 0) {
        error_record(error, ERROR_INPUT, "reward is not set: give %s",
                     recipe_key_find("reward")->help);
        return NULL;
    }
    Rewards *rewards = NEW(Rewards);
    rewards->parts = ARENA_ARRAY(&rewards->arena, Part, list.count);
    DType dtype = recipe->precision == RECIPE_PRECISION_FP32 ? DTYPE_F32 : DTYPE_BF16;
    for (int64_t index = 0; index < list.count; index++) {
        Reward reward = {&list.items[index], .reporter = reporter, .sandbox = sandbox,
                         .dtype = dtype};
        if (!add_part(rewards, reward, error)) {
            error_add_context(error, "reward %s", list.items[index].name);
            rewards_close(rewards);
            return NULL;
        }
    }
    return rewards;
}

bool rewards_check_medium(const Rewards *rewards, bool of_images, Error *error) {
    for (int64_t index = 0; index < rewards->count; index++) {
        const Part *part = &rewards->parts[index];
        if (part->kind->medium == (of_images ? SCORES_TEXT : SCORES_IMAGES)) {
            return error_set(error, ERROR_INPUT, "reward %s: it scores %s", part->reward.label,
                             of_images ? "text, and not images" : "images, and not text");
        }
    }
    return true;
}

void rewards_list_frozen(const Rewards *rewards, FrozenList *list) {
    for (int64_t index = 0; index < rewards->count; index++) {
        const Part *part = &rewards->parts[index];
        if (part->kind->frozen != NULL) {
            part->kind->frozen(&part->reward, list);
        }
    }
}

bool rewards_load(Rewards *rewards, FrozenOptions options, Error *error) {
    for (int64_t index = 0; index < rewards->count; index++) {
        Part *part = &rewards->parts[index];
        if (part->kind->load != NULL && !part->kind->load(&part->reward, options, error)) {
            return error_prefix(error, "reward %s", part->reward.label);
        }
    }
    return true;
}

void rewards_close(Rewards *rewards) {
    if (rewards == NULL) {
        return;
    }
    for (int64_t index = 0; index < rewards->count; index++) {
        Part *part = &rewards->parts[index];
        if (part->kind->close != NULL) {
            part->kind->close(&part->reward);
        }
    }
    arena_free(&rewards->arena);
    free(rewards);
}

int64_t rewards_count(const Rewards *rewards) {
    return rewards->count;
}

const char *rewards_label(const Rewards *rewards, int64_t part) {
    return rewards->parts[part].reward.label;
}

bool rewards_check(const Rewards *rewards, const RewardSample *sample, Error *error) {
    for (int64_t index = 0; index < rewards->count; index++) {
        const Part *part = &rewards->parts[index];
        if (part->kind->check != NULL && !part->kind->check(&part->reward, sample, error)) {
            return error_prefix(error, "reward %s", part->reward.label);
        }
    }
    return true;
}

static void score_part(Part *part, const SampleBatch *batch, Arena *arena, Score *scores) {
    if (part->kind->score_batch != NULL) {
        part->kind->score_batch(&part->reward, batch, arena, scores);
        return;
    }
    for (int64_t index = 0; index < batch->count; index++) {
        scores[index] = part->kind->score(&part->reward, &batch->samples[index], arena);
    }
}

static Score weighted_sum(const Rewards *rewards, const Score *scores, Arena *arena) {
    double sum = 0;
    bool has_value = false;
    for (int64_t index = 0; index < rewards->count; index++) {
        const Reward *reward = &rewards->parts[index].reward;
        if (scores[index].failure != NULL) {
            return score_failure(
                arena_format(arena, "%s: %s", reward->label, scores[index].failure));
        }
        if (!isnan(scores[index].value)) {
            sum += reward->entry->weight * scores[index].value;
            has_value = true;
        }
    }
    if (!has_value) {
        return score_failure("every reward passed it over, with None or null");
    }
    return isfinite(sum) ? (Score){sum} : score_failure("the weighted sum overflows");
}

RewardVerdict *rewards_score(Rewards *rewards, const SampleBatch *batch, Arena *arena) {
    RewardVerdict *verdicts = ARENA_ARRAY(arena, RewardVerdict, batch->count);
    for (int64_t index = 0; index < batch->count; index++) {
        verdicts[index].parts = ARENA_ARRAY(arena, Score, rewards->count);
    }
    Score *scores = ARENA_ARRAY(arena, Score, batch->count);
    for (int64_t part = 0; part < rewards->count && batch->count > 0; part++) {
        score_part(&rewards->parts[part], batch, arena, scores);
        for (int64_t index = 0; index < batch->count; index++) {
            verdicts[index].parts[part] = scores[index];
        }
    }
    for (int64_t index = 0; index < batch->count; index++) {
        verdicts[index].total = weighted_sum(rewards, verdicts[index].parts, arena);
    }
    return verdicts;
}
