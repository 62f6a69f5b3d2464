// DeepSeek-V4's weights, and what its published files call them.
#include "models/file_layout.h"

#define LAYER(weight, ...)                                                                         \
    { "model.layers.#." weight, "layers.#." __VA_ARGS__ }
#define ATTENTION(weight, ...) LAYER("self_attn." weight, "attn." __VA_ARGS__)
#define COMPRESSOR(weight, ...) ATTENTION("compressor." weight, "compressor." __VA_ARGS__)
#define INDEXER(weight, ...) ATTENTION("compressor.indexer." weight, "indexer." __VA_ARGS__)
#define MLP(weight, ...) LAYER("mlp." weight, "ffn." __VA_ARGS__)

const TensorName DEEPSEEK_V4_NAMES[] = {
    MLP("experts.#.gate_proj.weight", "experts.#.w1.weight"),
    MLP("experts.#.down_proj.weight", "experts.#.w2.weight"),
    MLP("experts.#.up_proj.weight", "experts.#.w3.weight"),
    MLP("shared_experts.gate_proj.weight", "shared_experts.w1.weight"),
    MLP("shared_experts.down_proj.weight", "shared_experts.w2.weight"),
    MLP("shared_experts.up_proj.weight", "shared_experts.w3.weight"),
    MLP("experts.gate_up_proj", "experts.gate_up_proj"),
    MLP("experts.down_proj", "experts.down_proj"),
    MLP("gate.weight", "gate.weight"),
    MLP("gate.e_score_correction_bias", "gate.bias"),
    MLP("gate.tid2eid", "gate.tid2eid"),

    ATTENTION("sinks", "attn_sink"),
    ATTENTION("q_a_proj.weight", "wq_a.weight"),
    ATTENTION("q_a_norm.weight", "q_norm.weight"),
    ATTENTION("q_b_proj.weight", "wq_b.weight"),
    ATTENTION("kv_proj.weight", "wkv.weight"),
    ATTENTION("kv_norm.weight", "kv_norm.weight"),
    ATTENTION("kv_norm.weight", "norm.weight"), // as transformers saves it
    ATTENTION("o_a_proj.weight", "wo_a.weight"),
    ATTENTION("o_b_proj.weight", "wo_b.weight"),

    COMPRESSOR("position_bias", "ape", .is_widened = true),
    COMPRESSOR("kv_proj.weight", "wkv.weight"),
    COMPRESSOR("gate_proj.weight", "wgate.weight"),
    COMPRESSOR("kv_norm.weight", "norm.weight"),

    INDEXER("position_bias", "compressor.ape", .is_widened = true),
    INDEXER("kv_proj.weight", "compressor.wkv.weight"),
    INDEXER("gate_proj.weight", "compressor.wgate.weight"),
    INDEXER("kv_norm.weight", "compressor.norm.weight"),
    INDEXER("q_b_proj.weight", "wq_b.weight"),
    INDEXER("scorer.weights_proj.weight", "weights_proj.weight"),

    LAYER("input_layernorm.weight", "attn_norm.weight"),
    LAYER("post_attention_layernorm.weight", "ffn_norm.weight"),
    LAYER("attn_hc.fn", "hc_attn_fn", .is_widened = true),
    LAYER("attn_hc.base", "hc_attn_base"),
    LAYER("attn_hc.scale", "hc_attn_scale"),
    LAYER("ffn_hc.fn", "hc_ffn_fn", .is_widened = true),
    LAYER("ffn_hc.base", "hc_ffn_base"),
    LAYER("ffn_hc.scale", "hc_ffn_scale"),

    {"model.embed_tokens.weight", "embed.weight"},
    {"model.hc_head.hc_fn", "hc_head_fn", .is_widened = true},
    {"model.hc_head.hc_base", "hc_head_base"},
    {"model.hc_head.hc_scale", "hc_head_scale"},
    {"model.norm.weight", "norm.weight"},
    {"lm_head.weight", "head.weight"},
    {NULL},
};
