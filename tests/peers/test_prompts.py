"""FLUX's text encoders against transformers, and the cache of what they make."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_flux import save_perturbed, write_json
from transformers import AutoTokenizer, CLIPTextModel, T5EncoderModel

LENGTH = 12
PROMPTS = [
    "a red circle",
    "",
    "A photo of a cat, on the dog!",
    "a red circle",
    "green square " * 80,
    *(f"{count} black cats" for count in range(7)),
]


@pytest.fixture
def pipeline(tiny_flux, tmp_path):
    return shutil.copytree(tiny_flux, tmp_path / "pipeline")


class Encoder:
    """Runs encode_prompts on a pipeline, with a cache of prompts of its own."""

    def __init__(self, program, pipeline, folder, device, kernels):
        self.program, self.folder = program, folder
        self.keys = {"model": pipeline, "device": device, "precision": "fp32", "max_length": LENGTH}
        self.cache = folder / "cache"
        self.cache.mkdir()
        kernels.mkdir(exist_ok=True)
        (self.cache / "kernels").symlink_to(kernels)

    def run(self, out="out", prompts=PROMPTS, **keys):
        request = self.folder / f"{out}.json"
        write_json(request, {"prompts": prompts})
        keys = self.keys | keys
        return self.program(request, self.folder / out, env={"INGOT_CACHE": self.cache}, **keys)

    def __call__(self, out="out", prompts=PROMPTS, **keys):
        self.said = self.run(out, prompts, **keys).stdout
        return np.fromfile(self.folder / out, np.float32).reshape(len(prompts), -1)

    def entries(self):
        return {path: path.stat().st_ino for path in self.cache.glob("prompts/*.prompt")}


@pytest.fixture
def encode(tool, pipeline, tmp_path, device):
    return Encoder(tool("encode_prompts"), pipeline, tmp_path, device, tmp_path.parent / "kernels")


@torch.no_grad()
def expected(pipeline, prompts=PROMPTS, length=LENGTH):
    def ids(name, length):
        tokenizer = AutoTokenizer.from_pretrained(pipeline / name)
        options = {"padding": "max_length", "truncation": True, "return_tensors": "pt"}
        return tokenizer(prompts, max_length=length, **options).input_ids

    t5 = T5EncoderModel.from_pretrained(pipeline / "text_encoder_2")
    clip = CLIPTextModel.from_pretrained(pipeline / "text_encoder")
    text = t5(ids("tokenizer_2", length)).last_hidden_state
    return torch.cat([text.flatten(1), clip(ids("tokenizer", 77)).pooler_output], 1).numpy()


def edit_config(folder, **keys):
    path = folder / "config.json"
    write_json(path, json.loads(path.read_text()) | keys)


def test_encoders_match_transformers(encode, pipeline):
    wanted = expected(pipeline)
    np.testing.assert_allclose(encode(), wanted, atol=2e-5)
    assert f"warning: 1 of 12 prompts are cut to max_length, {LENGTH} tokens" in encode.said
    error = encode(precision="bf16") - wanted
    assert 0 < np.linalg.norm(error) < 0.02 * np.linalg.norm(wanted)


def test_relu_exact_gelu_far_positions_and_a_true_end_token(encode, pipeline):
    folder = pipeline / "text_encoder_2"
    edit_config(folder, feed_forward_proj="relu", dense_act_fn="relu", is_gated_act=False)
    torch.manual_seed(0)
    save_perturbed(T5EncoderModel(T5EncoderModel.config_class.from_pretrained(folder)), folder)
    # The start token is not the largest, so that the two rules of pooling differ.
    start = AutoTokenizer.from_pretrained(pipeline / "tokenizer").bos_token_id
    edit_config(pipeline / "text_encoder", hidden_act="gelu", eos_token_id=start)
    np.testing.assert_allclose(encode(max_length=140), expected(pipeline, length=140), atol=2e-5)


def test_published_names_and_shards(encode, pipeline):
    wanted = encode()
    shutil.rmtree(encode.cache / "prompts")
    path = pipeline / "text_encoder/model.safetensors"
    tensors = {name.removeprefix("text_model."): each for name, each in load_file(path).items()}
    path.unlink()
    save_file(tensors, path)
    np.testing.assert_array_equal(encode(), wanted)

    shutil.rmtree(encode.cache / "prompts")
    tensors["embeddings.position_ids"] = torch.arange(77)[None]
    path.unlink()
    save_file({f"text_model.{name}": each for name, each in tensors.items()}, path)
    folder = pipeline / "text_encoder_2"
    tensors = load_file(folder / "model.safetensors")
    alias = {"encoder.embed_tokens.weight": tensors["shared.weight"]}
    shards = {"first.safetensors": tensors, "second.safetensors": alias}
    for file, shard in shards.items():
        save_file(shard, folder / file)
    places = {name: file for file, shard in shards.items() for name in shard}
    write_json(folder / "model.safetensors.index.json", {"weight_map": places})
    (folder / "model.safetensors").unlink()
    np.testing.assert_array_equal(encode(), wanted)


@pytest.mark.host_logic
def test_cache_is_shared_kept_and_mended(encode):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(encode, ["first", "second"])
    np.testing.assert_array_equal(first, second)
    before = encode.entries()
    assert len(before) == 2 * len(set(PROMPTS))
    flipped, cut, misnamed, *whole = sorted(before, key=lambda path: path.stat().st_size)
    flipped.write_bytes(bytes(4) + flipped.read_bytes()[4:])
    cut.write_bytes(cut.read_bytes()[:-1])
    misnamed.write_bytes(whole[0].read_bytes())
    np.testing.assert_array_equal(encode(), first)
    after = encode.entries()
    assert all(after[path] == before[path] for path in whole)


@pytest.mark.host_logic
def test_one_changed_embedding_or_config_key_is_noticed(encode, pipeline):
    before = encode()
    path = pipeline / "text_encoder/model.safetensors"
    tensors = load_file(path)
    table = next(each for name, each in tensors.items() if "token_embedding" in name)
    table[AutoTokenizer.from_pretrained(pipeline / "tokenizer")("red").input_ids[1], 0] += 1
    path.unlink()
    save_file(tensors, path)
    edit_config(pipeline / "text_encoder_2", layer_norm_epsilon=0.1)
    wanted = expected(pipeline)
    assert np.abs(wanted - before).max() > 0.01
    np.testing.assert_allclose(encode(), wanted, atol=2e-5)


@pytest.mark.host_logic
def test_unwritable_cache_still_serves(encode, pipeline):
    (encode.cache / "prompts").touch()
    np.testing.assert_allclose(encode(), expected(pipeline), atol=2e-5)
    assert "the encoded prompts are not kept for later runs" in encode.said


@pytest.mark.host_logic
def test_drawn_weights_need_permission_even_when_cached(encode, pipeline):
    (pipeline / "text_encoder_2/model.safetensors").unlink()
    assert np.isfinite(encode(init="random")).all()
    assert "text_encoder_2 has no weights" in encode.said
    assert "text_encoder_2" in encode.run(expect=2).stderr


@pytest.mark.host_logic
@pytest.mark.parametrize(
    ("part", "keys", "cause"),
    [
        ("text_encoder", {"hidden_act": "relu"}, '"hidden_act": expected "quick_gelu" or "gelu"'),
        ("text_encoder", {"hidden_size": 64}, 'transformer\'s "pooled_projection_dim" is 32'),
        ("text_encoder", {"num_attention_heads": 5}, "5 does not divide"),
        ("text_encoder", {"num_hidden_layers": 1}, "is unused"),
        ("text_encoder", {"eos_token_id": 9999}, "does not end a prompt with"),
        ("text_encoder_2", {"model_type": "umt5"}, '"model_type": expected "t5"'),
        ("text_encoder_2", {"feed_forward_proj": "gated-silu"}, '"feed_forward_proj"'),
        ("text_encoder_2", {"dense_act_fn": "gelu"}, '"dense_act_fn": expected "gelu_new"'),
        ("text_encoder_2", {"d_model": 8}, 'transformer\'s "joint_attention_dim" is 24'),
        ("text_encoder_2", {"relative_attention_max_distance": 8}, "is not above a quarter"),
        ("text_encoder_2", {"vocab_size": 5}, "the config calls for [5, 24]"),
    ],
)
def test_refusals(encode, pipeline, part, keys, cause):
    edit_config(pipeline / part, **keys)
    message = encode.run(expect=2).stderr
    assert cause in message
    assert str(pipeline) in message


@pytest.mark.host_logic
def test_real_shapes_have_their_sizes(tool, pipeline):
    clip = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}
    t5 = {"d_model": 4096, "d_ff": 10240, "d_kv": 64, "num_heads": 64}
    edit_config(pipeline / "text_encoder", vocab_size=49408, num_hidden_layers=12, **clip)
    edit_config(pipeline / "text_encoder_2", vocab_size=32128, num_layers=24, **t5)
    edit_config(pipeline / "transformer", joint_attention_dim=4096, pooled_projection_dim=768)
    keys = {"model": pipeline, "max_length": 512, "precision": "bf16"}
    lines = tool("encode_prompts")(pipeline / "model_index.json", "-", **keys).stdout.splitlines()
    parts = {"text_encoder": CLIPTextModel, "text_encoder_2": T5EncoderModel}
    for line, (name, kind) in zip(lines, parts.items(), strict=True):
        with torch.device("meta"):
            peer = kind(kind.config_class.from_pretrained(pipeline / name))
        weights, workspace = map(int, line.split())
        assert weights == 2 * peer.num_parameters()
        assert workspace < weights / 10
