#include "formats/pipeline_format.h"

#include "formats/safetensors_format.h"

static const char *const NETWORK_FILES[] = {"config.json", NULL};
static const char *const SCHEDULER_FILES[] = {"scheduler_config.json", NULL};
static const char *const CLIP_FILES[] = {
    "tokenizer.json",          "vocab.json", "merges.txt", "tokenizer_config.json",
    "special_tokens_map.json", NULL,
};
static const char *const T5_FILES[] = {
    "tokenizer.json", "spiece.model", "tokenizer_config.json", "special_tokens_map.json", NULL,
};

const PipelinePart PIPELINE_PARTS[PIPELINE_PART_COUNT] = {
    {PIPELINE_TRANSFORMER, "FluxTransformer2DModel", NULL, NETWORK_FILES,
     SAFETENSORS_DIFFUSERS_PREFIX},
    {"scheduler", "FlowMatchEulerDiscreteScheduler", NULL, SCHEDULER_FILES},
    {"text_encoder", "CLIPTextModel", NULL, NETWORK_FILES, ""},
    {"text_encoder_2", "T5EncoderModel", NULL, NETWORK_FILES, ""},
    {"tokenizer", "CLIPTokenizer", "CLIPTokenizerFast", CLIP_FILES},
    {"tokenizer_2", "T5Tokenizer", "T5TokenizerFast", T5_FILES},
    {"vae", "AutoencoderKL", NULL, NETWORK_FILES, SAFETENSORS_DIFFUSERS_PREFIX},
};
