#include "models/adapter_config.h"

#include <ctype.h>
#include <math.h>

#include "models/transformer.h"

// --- What is refused ---

// Keys that are read here, or that mean nothing once an adapter is trained. Any other is one of
// PEFT's variants of LoRA, today's or a later one, and must be switched off.
static const char *const PLAIN_KEYS[] = {
    "alpha_pattern",
    "astra_config",
    "auto_mapping",
    "base_model_name_or_path",
    "bias",
    "corda_config",
    "ensure_weight_tying",
    "eva_config",
    "exclude_modules",
    "fan_in_fan_out",
    "inference_mode",
    "init_lora_weights",
    "layers_pattern",
    "layers_to_transform",
    "loftq_config",
    "lora_alpha",
    "lora_dropout",
    "lora_ga_config",
    "megatron_core",
    "merge_weights",
    "peft_type",
    "peft_version",
    "qalora_group_size",
    "r",
    "rank_pattern",
    "revision",
    "runtime_config",
    "target_modules",
    "task_type",
    "use_rslora",
    NULL,
};

// The other ways to start, such as PiSSA, OLoRA and LoftQ, also change the base's weights.
static const char *const PLAIN_STARTS[] = {"gaussian", "eva", "orthogonal", NULL};

static bool is_among(const char *word, const char *const *words) {
    while (*words != NULL && strcmp(*words, word) != 0) {
        words++;
    }
    return *words != NULL;
}

static bool is_switched_off(json_object *value) {
    switch (json_object_get_type(value)) {
    case json_type_array:
        return json_count(value) == 0;
    case json_type_object:
        return json_object_object_length(value) == 0;
    default:
        return !json_object_get_boolean(value);
    }
}

static void require_word(const json_object *file, const char *key, const char *expected,
                         Error *error) {
    const char *word = json_string_or(file, key, expected, error);
    if (strcmp(word, expected) != 0) {
        error_record(error, ERROR_INPUT, "\"%s\": \"%s\" is not supported, only \"%s\"", key, word,
                     expected);
    }
}

static void refuse_variants(json_object *file, Error *error) {
    json_string(file, "peft_type", error);
    require_word(file, "peft_type", "LORA", error);
    require_word(file, "task_type", "CAUSAL_LM", error);
    require_word(file, "bias", "none", error);
    json_object *start = json_member(file, "init_lora_weights");
    if (json_object_is_type(start, json_type_string) &&
        !is_among(json_object_get_string(start), PLAIN_STARTS)) {
        error_record(error, ERROR_INPUT,
                     "\"init_lora_weights\": \"%s\" is not supported, as it may change the base's "
                     "weights; PEFT's path_initial_model_for_weight_conversion saves plain LoRA",
                     json_object_get_string(start));
    }
    json_object_iter pair;
    json_object_object_foreachC(file, pair) {
        if (!is_among(pair.key, PLAIN_KEYS) && !is_switched_off(pair.val)) {
            error_record(error, ERROR_INPUT,
                         "\"%s\" is not supported, only plain LoRA on linear layers; PEFT's "
                         "merge_and_unload() makes a whole model of most other adapters",
                         pair.key);
        }
    }
}

// --- Reading ---

// Some keys take one value or a list of them.
static int64_t count_values(const json_object *values) {
    return json_object_is_type(values, json_type_array) ? json_count(values) : values != NULL;
}

static json_object *value_at(json_object *values, int64_t index) {
    return json_object_is_type(values, json_type_array) ? json_item(values, index) : values;
}

static void check_values(const json_object *file, const char *key, json_type type,
                         const char *expected, Error *error) {
    json_object *values = json_member(file, key);
    for (int64_t index = 0; index < count_values(values); index++) {
        if (!json_object_is_type(value_at(values, index), type)) {
            json_mismatch(key, expected, value_at(values, index), error);
        }
    }
}

static ModulePattern *compile(const char *key, const char *source, Error *error) {
    if (error_failed(error)) {
        return NULL;
    }
    ModulePattern *pattern = module_pattern_compile(source, error);
    if (pattern == NULL) {
        error_add_context(error, "\"%s\"", key);
    }
    return pattern;
}

static ModuleChoice read_choice(const json_object *file, const char *key, Error *error) {
    check_values(file, key, json_type_string, "a pattern or a list of names", error);
    json_object *value = json_member(file, key);
    if (json_object_is_type(value, json_type_string)) {
        return (ModuleChoice){.pattern = compile(key, json_object_get_string(value), error)};
    }
    ModuleChoice choice = {0};
    for (int64_t index = 0; index < json_count(value) && !error_failed(error); index++) {
        map_put_string(&choice.names, json_object_get_string(json_item(value, index)), true);
    }
    return choice;
}

// The pattern is for the end of a name.
static void add_rule(ModuleRules *rules, const char *key, const char *pattern, double value,
                     Error *error) {
    Buffer source = {0};
    buffer_format(&source, "(.*\\.)?(%s)", pattern);
    array_push(rules, (ModuleRule){compile(key, source.bytes, error), value});
    buffer_free(&source);
}

static void read_layer_lists(const json_object *file, ModuleRules *lists, Error *error) {
    static const char KEY[] = "layers_pattern";
    check_values(file, KEY, json_type_string, "names", error);
    json_object *names = json_member(file, KEY);
    for (int64_t index = 0; index < count_values(names) && !error_failed(error); index++) {
        if (json_object_get_string_len(value_at(names, index)) > 0) {
            add_rule(lists, KEY, json_object_get_string(value_at(names, index)), 1, error);
        }
    }
}

static void read_rules(const json_object *file, const char *key, ModuleRules *rules, Error *error) {
    json_object *mapping = json_mapping_or_null(file, key, error);
    if (mapping == NULL) {
        return;
    }
    json_object_iter pair;
    json_object_object_foreachC(mapping, pair) {
        double value = json_object_get_double(pair.val);
        bool is_number = json_object_is_type(pair.val, json_type_int) ||
                         json_object_is_type(pair.val, json_type_double);
        if (!is_number || !isfinite(value)) {
            json_mismatch(key, "a number for each pattern", pair.val, error);
        }
        add_rule(rules, key, pair.key, value, error);
    }
}

// The fallbacks are PEFT's.
bool adapter_config_take(AdapterConfig *config, json_object *file, Error *error) {
    *config = (AdapterConfig){.file = file};
    refuse_variants(file, error);
    const char *base = json_string_or(file, "base_model_name_or_path", "", error);
    config->base = base[0] != '\0' ? base : NULL;
    config->base_revision = json_string_or(file, "revision", NULL, error);
    config->rank = json_integer_or(file, "r", 1, MOST_FEATURES, 8, error);
    config->alpha = json_number_or(file, "lora_alpha", 8, error);
    config->dropout = config_fraction(file, "lora_dropout", 0, error);
    config->is_rank_stabilized = json_boolean_or(file, "use_rslora", false, error);
    config->ties_adapters = json_boolean_or(file, "ensure_weight_tying", false, error);

    json_object *targets = json_member(file, "target_modules");
    if (targets == NULL) {
        error_record(error, ERROR_INPUT, "\"target_modules\" is missing");
    }
    config->targets_all_linear = json_object_is_type(targets, json_type_string) &&
                                 strcasecmp(json_object_get_string(targets), ALL_LINEAR) == 0;
    config->targets = read_choice(file, "target_modules", error);
    config->excluded = read_choice(file, "exclude_modules", error);
    check_values(file, "layers_to_transform", json_type_int, "numbers of layers", error);
    read_layer_lists(file, &config->layer_lists, error);
    read_rules(file, "rank_pattern", &config->ranks, error);
    read_rules(file, "alpha_pattern", &config->alphas, error);
    return !error_failed(error);
}

static void free_rules(ModuleRules *rules) {
    for (int64_t index = 0; index < rules->count; index++) {
        module_pattern_free(rules->items[index].pattern);
    }
    array_free(rules);
}

void adapter_config_free(AdapterConfig *config) {
    module_pattern_free(config->targets.pattern);
    module_pattern_free(config->excluded.pattern);
    map_free(&config->targets.names);
    map_free(&config->excluded.names);
    free_rules(&config->ranks);
    free_rules(&config->alphas);
    free_rules(&config->layer_lists);
    json_object_put(config->file);
}

// --- One module ---

static bool is_chosen(const ModuleChoice *choice, const char *module) {
    for (const char *end = module; *end != '\0'; end++) {
        if ((end == module || end[-1] == '.') && map_get_string(&choice->names, end, false)) {
            return true;
        }
    }
    return choice->pattern != NULL && module_pattern_matches(choice->pattern, module);
}

static double ruled_value(const ModuleRules *rules, const char *module, double fallback) {
    for (int64_t index = 0; index < rules->count; index++) {
        if (module_pattern_matches(rules->items[index].pattern, module)) {
            return rules->items[index].value;
        }
    }
    return fallback;
}

static bool is_chosen_list(const AdapterConfig *config, const char *module, const char *end) {
    Arena arena = {0};
    const ModuleRules *lists = &config->layer_lists;
    bool is_named = ruled_value(lists, arena_copy(&arena, module, end - module), 0) > 0;
    arena_free(&arena);
    return is_named || lists->count == 0;
}

// The number in a name such as "model.layers.3.mlp.up_proj"; -1 if it has none in a chosen list.
static int64_t layer_of(const AdapterConfig *config, const char *module) {
    for (const char *dot = strchr(module, '.'); dot != NULL; dot = strchr(dot + 1, '.')) {
        if (isdigit((unsigned char)dot[1]) && is_chosen_list(config, module, dot)) {
            return strtol(dot + 1, NULL, 10);
        }
    }
    return -1;
}

static bool is_in_chosen_layer(const AdapterConfig *config, const char *module) {
    json_object *layers = json_member(config->file, "layers_to_transform");
    int64_t layer = layer_of(config, module);
    for (int64_t index = 0; layer >= 0 && index < count_values(layers); index++) {
        if (json_object_get_int64(value_at(layers, index)) == layer) {
            return true;
        }
    }
    return count_values(layers) == 0;
}

static bool targets_name(const AdapterConfig *config, const char *module) {
    bool is_target = config->targets_all_linear ? strcmp(module, HEAD_MODULE) != 0
                                                : is_chosen(&config->targets, module);
    return is_target && (map_get_string(&config->targets.names, module, false) ||
                         is_in_chosen_layer(config, module));
}

bool adapter_config_targets(const AdapterConfig *config, const char *module) {
    Arena arena = {0};
    const char *all = module_of_all_experts(module, &arena);
    bool is_target = targets_name(config, module) || (all != NULL && targets_name(config, all));
    arena_free(&arena);
    return is_target && !is_chosen(&config->excluded, module);
}

LoraLayer adapter_config_layer(const AdapterConfig *config, const char *module) {
    double rank = ruled_value(&config->ranks, module, (double)config->rank);
    double alpha = ruled_value(&config->alphas, module, config->alpha);
    rank = fmin(fmax(rank, 1), MOST_FEATURES);
    double divisor = config->is_rank_stabilized ? sqrt(rank) : rank;
    return (LoraLayer){module, (int64_t)rank, alpha / divisor};
}
