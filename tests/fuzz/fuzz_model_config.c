// An input is a config.json. One with zero bytes is a pipeline: they part its transformer's config,
// its scheduler's and its index.
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "formats/pipeline_format.h"
#include "models/folder.h"
#include "models/model_parts.h"
#include "models/pipeline.h"
#include "models/rope_config.h"
#include "support/fuzz.h"
#include "support/scratch.h"

static Model *load(const char *bytes, int64_t size, Error *error) {
    fuzz_file("config.json", bytes, size);
    return model_load(scratch_path("."), error);
}

// Whatever is accepted can be built.
static void require_graph(const Model *model) {
    Graph *graph = graph_create();
    Shape tokens = graph_token_axis(graph, (TokenAxis){.name = "tokens", .capacity = 2});
    Value ids = graph_input(graph, "ids", DTYPE_I32, tokens);
    Network network = {.graph = graph, .dtype = DTYPE_BF16, .positions = ids, .longest = 2};
    network.spans = graph_input(graph, "spans", DTYPE_I32, SHAPE(1, 2));
    Value logits = model_logits(model, &network, ids, ids);
    FUZZ_REQUIRE(!error_failed(&graph->error));
    FUZZ_REQUIRE(graph_size(graph, logits, 1) == model->facts.vocabulary_size);
    graph_destroy(graph);
}

// The rotary settings are finite, and an export's are read back the same.
static void check_rope(Model *model) {
    rope_config_write_both_forms(model->config_file, model->facts.longest);
    const char *text = json_object_to_json_string(model->config_file);
    Model *copy = load(text, (int64_t)strlen(text), &(Error){0});
    FUZZ_REQUIRE(copy != NULL);
    Rope rope = model->config->rope;
    FUZZ_REQUIRE(isfinite(rope.magnitude) && rope.magnitude == copy->config->rope.magnitude);
    for (int64_t pair = 0; pair < model->config->head_size / 2; pair++) {
        FUZZ_REQUIRE(isfinite(rope.frequencies[pair]));
        FUZZ_REQUIRE(rope.frequencies[pair] == copy->config->rope.frequencies[pair]);
    }
    model_free(copy);
}

static void write_pipeline(const char *bytes, const char *end) {
    static const char *const NAMES[] = {"flux/transformer/config.json",
                                        "flux/" PIPELINE_SCHEDULER_CONFIG,
                                        "flux/" PIPELINE_INDEX_NAME};
    FUZZ_REQUIRE(folder_create(scratch_path("flux/transformer"), &(Error){0}));
    FUZZ_REQUIRE(folder_create(scratch_path("flux/scheduler"), &(Error){0}));
    for (int64_t index = 0; index < COUNT_OF(NAMES); index++) {
        int64_t size = (int64_t)strnlen(bytes, (size_t)(end - bytes));
        fuzz_file(NAMES[index], bytes, size);
        bytes += size + (bytes + size < end);
    }
}

static void run_pipeline(const char *bytes, int64_t size) {
    write_pipeline(bytes, bytes + size);
    Error error = {0};
    Model *model = model_load(scratch_path("flux"), &error);
    FUZZ_REQUIRE_OUTCOME(model != NULL, &error);
    if (model == NULL) {
        FUZZ_REQUIRE(strstr(error.message, ".json") != NULL);
        return;
    }
    double shift = pipeline_time_shift(model, 4096);
    FUZZ_REQUIRE(isfinite(shift) && shift > 0);
    if (model->facts.layers <= 4) {
        Graph *graph = model_graph(model);
        FUZZ_REQUIRE(!error_failed(&graph->error));
        graph_destroy(graph);
    }
    model_free(model);
}

static void run(const char *bytes, int64_t size) {
    if (size > 0 && memchr(bytes, 0, (size_t)size) != NULL) {
        run_pipeline(bytes, size);
        return;
    }
    Error error = {0};
    Model *model = load(bytes, size, &error);
    FUZZ_REQUIRE_OUTCOME(model != NULL, &error);
    if (model == NULL) {
        FUZZ_REQUIRE(strstr(error.message, "config.json") != NULL);
        return;
    }
    // More layers are only slower.
    if (model->facts.layers <= 4) {
        require_graph(model);
    }
    if (model->facts.position_limit == 0) {
        check_rope(model);
    }
    model_free(model);
}

static void add_pipeline_seed(FuzzSeeds *seeds, const char *scheduler) {
    fuzz_add_text(seeds,
                  "{'num_layers':1,'num_single_layers':1,'attention_head_dim':8,'num_attention_"
                  "heads':2,'axes_dims_rope':[2,2,4],'in_channels':16,'guidance_embeds':true}");
    Buffer *seed = &array_last(seeds);
    buffer_append_byte(seed, 0);
    buffer_append_string(seed, scheduler);
    buffer_append_byte(seed, 0);
    for (int index = 0; index < PIPELINE_PART_COUNT; index++) {
        const PipelinePart *part = &PIPELINE_PARTS[index];
        buffer_format(seed, "%c'%s':['','%s']", index > 0 ? ',' : '{', part->name, part->class);
    }
    buffer_append_string(seed, ",'_class_name':'" PIPELINE_CLASS "'}");
}

static void double_quotes(Buffer *seed) {
    for (int64_t index = 0; index < seed->size; index++) {
        if (seed->bytes[index] == '\'') {
            seed->bytes[index] = '"';
        }
    }
}

static void add_seeds(FuzzSeeds *seeds) {
    static const char *const KEYS[] = {
        "'gpt2','n_embd':48,'n_head':4,'n_inner':9,'n_positions':64,'attn_pdrop':0.1,"
        "'activation_function':'gelu_new','architectures':['GPT2LMHeadModel']",
        "'mistral','sliding_window':9,'head_dim':16,'eos_token_id':[1,2],'pad_token_id':-1,"
        "'rope_theta':1e6,'rope_scaling':{'type':'linear','factor':2.0}",
        "'llama','hidden_size':64,'num_attention_heads':4,'mlp_bias':true,'rope_scaling':"
        "{'rope_type':'llama3','factor':8,'low_freq_factor':1,'high_freq_factor':4}",
        "'qwen2','use_sliding_window':true,'layer_types':['full_attention','sliding_attention'],"
        "'vocab_size':300,'num_key_value_heads':2,'tie_word_embeddings':true,'rms_norm_eps':1e-5",
        "'qwen3','max_position_embeddings':128,'rope_parameters':{'rope_type':'yarn','rope_theta':"
        "1e4,"
        "'factor':4,'original_max_position_embeddings':32,'beta_fast':32,'mscale':1,'mscale_all_"
        "dim':1}",
    };
    for (int64_t index = 0; index < COUNT_OF(KEYS); index++) {
        fuzz_add_text(seeds, "{'num_hidden_layers':2,'model_type':");
        buffer_format(&array_last(seeds), "%s}", KEYS[index]);
    }
    add_pipeline_seed(seeds, "{'shift':3.0,'num_train_timesteps':1000,'shift_terminal':null}");
    add_pipeline_seed(seeds, "{'use_dynamic_shifting':true,'base_shift':0.5,'max_shift':1.15,'base_"
                             "image_seq_len':256,'max_image_seq_len':4096}");
    for (int64_t index = 0; index < seeds->count; index++) {
        double_quotes(&seeds->items[index]);
    }
}

static const char *const WORDS[] = {
    "null",
    "false",
    "e-45",
    "e38",
    "e300",
    "1048576",
    "2147483647",
    "\"attention_factor\":1,",
    "\"truncate\":false,",
    "\"beta_slow\":1,",
    "\"partial_rotary_factor\":1,",
    "\"rope_parameters\":{},",
    NULL,
};

FUZZ_TARGET(model_config, .run = run, .add_seeds = add_seeds, .words = WORDS)
