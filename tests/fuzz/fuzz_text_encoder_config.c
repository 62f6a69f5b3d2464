// An input is the config.json of a T5 or a CLIP, which is read as each.
#include "models/clip.h"
#include "models/t5.h"
#include "support/fuzz.h"

// More are only slower.
enum {
    MOST_BUILT_LAYERS = 4
};

static Network start_network(void) {
    return (Network){graph_create(), DTYPE_BF16, .freezes_model = true};
}

// Whatever is accepted can be built.
static void require_built(Graph *graph) {
    FUZZ_REQUIRE(!error_failed(&graph->error));
    graph_destroy(graph);
}

static void try_t5(const json_object *json) {
    Error error = {0};
    T5 config = t5_read(json, &error);
    if (!error_failed(&error) && config.layers <= MOST_BUILT_LAYERS) {
        Network network = start_network();
        t5_encode(&config, &network, graph_input(network.graph, "ids", DTYPE_I32, SHAPE(2, 12)));
        require_built(network.graph);
    }
}

static void try_clip(const json_object *json) {
    Error error = {0};
    Clip config = clip_read(json, &error);
    if (error_failed(&error) || config.text.tower.layers > MOST_BUILT_LAYERS ||
        config.vision.tower.layers > MOST_BUILT_LAYERS) {
        return;
    }
    Network network = start_network();
    Graph *graph = network.graph;
    Value ids = graph_input(graph, "ids", DTYPE_I32, SHAPE(2, config.text.positions));
    Value positions = graph_input(graph, "positions", DTYPE_I32, SHAPE(2));
    Shape patches = shape_with_rows(SHAPE(2), clip_patches_shape(&config.vision));
    clip_similarity(&config, &network, ids, positions,
                    graph_input(graph, "patches", DTYPE_F32, patches));
    require_built(graph);
}

static void run(const char *bytes, int64_t size) {
    json_object *json = NULL;
    if (json_parse(bytes, size, 1, &json, &(Error){0}) &&
        json_object_is_type(json, json_type_object)) {
        try_t5(json);
        try_clip(json);
    }
    json_object_put(json);
}

static void add_seeds(FuzzSeeds *seeds) {
    fuzz_add_text(seeds, "{\"model_type\":\"t5\",\"num_layers\":1,\"d_model\":8,\"d_kv\":3,"
                         "\"num_heads\":2,\"relative_attention_num_buckets\":9,"
                         "\"relative_attention_max_distance\":10,"
                         "\"feed_forward_proj\":\"gated-gelu\"}");
    fuzz_add_text(seeds, "{\"model_type\":\"clip\",\"projection_dim\":8,\"text_config\":{"
                         "\"num_hidden_layers\":1,\"max_position_embeddings\":9,\"hidden_act\":"
                         "\"gelu\"},\"vision_config\":{\"num_hidden_layers\":1,\"hidden_size\":8,"
                         "\"num_attention_heads\":2,\"image_size\":30,\"patch_size\":7}}");
}

static const char *const WORDS[] = {"null", "false", "1048576", "4096", "_dict", NULL};

FUZZ_TARGET(text_encoder_config, .run = run, .add_seeds = add_seeds, .words = WORDS)
