"""The reward `preference` against transformers' CLIPModel and its image processor."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from mock_hub import REPOSITORY, MockHub
from PIL import Image
from safetensors.torch import load_file, save_file
from scoring import write
from tiny_flux import save_perturbed, write_clip_tokenizer, write_json
from transformers import AutoTokenizer, CLIPConfig, CLIPImageProcessorPil, CLIPModel

SIDE = 28
SIZES = [(28, 28), (64, 64), (75, 40), (33, 90), (16, 20), (29, 28)]
PROMPTS = ["a red circle", "", "A photo of a cat!", "green square " * 80, "the dog", "the dog"]
OTHER_COLOURS = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.3, 0.5]}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("preference")
    torch.manual_seed(0)
    tower = {"num_hidden_layers": 2, "num_attention_heads": 2, "hidden_act": "gelu"}
    text = {"hidden_size": 32, "intermediate_size": 40, "bos_token_id": 0, "eos_token_id": 2}
    vision = {"hidden_size": 48, "intermediate_size": 56, "image_size": SIDE, "patch_size": 7}
    config = CLIPConfig(
        text_config=tower | text | {"vocab_size": write_clip_tokenizer(folder)},
        vision_config=tower | vision,
        projection_dim=24,
    )
    save_perturbed(CLIPModel(config), folder)
    return folder


@pytest.fixture
def model(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    random = np.random.default_rng(0)
    for index, (width, height) in enumerate(SIZES):
        pixels = random.integers(0, 256, (height, width, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"{index}.png")
    pairs = [{"prompt": prompt, "image": f"{index}.png"} for index, prompt in enumerate(PROMPTS)]
    return write(folder / "rows.jsonl", pairs)


def processor(**colours):
    return CLIPImageProcessorPil(size={"shortest_edge": SIDE}, crop_size=SIDE, **colours)


@torch.no_grad()
def expected(folder, rows, **colours):
    """The scaled scores, and the cosines."""
    images = [Image.open(rows.parent / f"{index}.png") for index in range(len(SIZES))]
    options = {"padding": True, "truncation": True, "max_length": 77, "return_tensors": "pt"}
    result = CLIPModel.from_pretrained(folder)(
        **AutoTokenizer.from_pretrained(folder)(PROMPTS, **options),
        **processor(**colours)(images, return_tensors="pt"),
    )
    return result.logits_per_image.diag(), (result.text_embeds * result.image_embeds).sum(1)


@pytest.fixture
def score(ingot, rows, device):
    def run(model, precision="fp32", env=None, **options):
        reward = json.dumps({"name": "preference", "model": str(model)} | options)
        keys = {"dataset": rows, "reward": reward, "device": device, "precision": precision}
        return [line["reward"] for line in ingot.json("score", env=env, **keys)]

    return run


def test_scores_match_transformers(score, model, rows):
    scaled, cosines = expected(model, rows)
    np.testing.assert_allclose(score(model), scaled, atol=3e-5)
    np.testing.assert_allclose(score(model, cosine=True), cosines, atol=2e-6)
    np.testing.assert_allclose(score(model, "bf16", cosine=True), cosines, atol=0.02)


@pytest.mark.host_logic
def test_processors_settings_and_a_tokenizer_elsewhere(score, model, original, rows):
    scaled, _ = expected(model, rows, **OTHER_COLOURS)
    settings = json.loads(processor(**OTHER_COLOURS).to_json_string())
    write_json(model / "processor_config.json", {"image_processor": settings})
    (model / "vocab.json").unlink()
    np.testing.assert_allclose(score(model, tokenizer=str(original)), scaled, atol=3e-5)


@pytest.mark.host_logic
def test_a_hub_model_comes_with_its_processor(score, model, rows, tmp_path):
    scaled, _ = expected(model, rows, **OTHER_COLOURS)
    write_json(
        model / "preprocessor_config.json", {"size": SIDE, "crop_size": SIDE} | OTHER_COLOURS
    )
    with MockHub({path.name: path.read_bytes() for path in model.iterdir()}) as hub:
        env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": tmp_path / "hub", "NO_PROXY": "127.0.0.1"}
        np.testing.assert_allclose(score(REPOSITORY, env=env), scaled, atol=3e-5)


def with_open_clips_names(tensors):
    for name in [name for name in tensors if ".q_proj." in name]:
        thirds = [tensors.pop(name.replace("q_proj", f"{letter}_proj")) for letter in "qkv"]
        tensors[name.replace("q_proj.", "in_proj_")] = torch.cat(thirds)
    for name in ["text_projection.weight", "visual_projection.weight"]:
        tensors[name] = tensors[name].T.contiguous()
    for ours, theirs in {
        r"text_model\.|embeddings\.": "",
        "vision_model": "visual",
        "encoder.layers": "transformer.resblocks",
        "position_embedding.weight": "positional_embedding",
        "patch_embedding": "conv1",
        "pre_layrnorm": "ln_pre",
        "post_layernorm": "ln_post",
        "final_layer_norm": "ln_final",
        "layer_norm": "ln_",
        "self_attn": "attn",
        "fc1": "c_fc",
        "fc2": "c_proj",
        "visual_projection.weight": "visual.proj",
        "text_projection.weight": "text_projection",
    }.items():
        tensors = {re.sub(ours, theirs, name): each for name, each in tensors.items()}
    return tensors


@pytest.mark.host_logic
def test_open_clips_names(score, model, original):
    tensors = with_open_clips_names(load_file(original / "model.safetensors"))
    assert "visual.transformer.resblocks.1.attn.in_proj_weight" in tensors
    save_file(tensors, model / "model.safetensors")
    assert score(model) == score(original)


@pytest.mark.host_logic
@pytest.mark.parametrize(
    ("file", "keys", "cause"),
    [
        ("config.json", {"model_type": "siglip"}, '"model_type": expected "clip"'),
        ("config.json", {"vision_config": {"patch_size": 300}}, '"vision_config": "image_size"'),
        ("config.json", {"projection_dim": 8}, "but the config calls for [8, 32]"),
        ("preprocessor_config.json", {"resample": 2}, '"resample": only 3, bicubic'),
        ("preprocessor_config.json", {"size": 32}, '"size": 32 is not supported'),
        ("preprocessor_config.json", {"do_center_crop": False}, '"do_center_crop": false'),
        ("preprocessor_config.json", {"image_std": [1, 0, 1]}, '"image_std": expected three'),
        ("tokenizer_config.json", None, "the option tokenizer"),
        ("model.safetensors", None, "model.safetensors"),
    ],
)
def test_refusals(ingot, model, rows, device, file, keys, cause):
    path = model / file
    if keys is None:
        path.unlink()
    else:
        write_json(path, (json.loads(path.read_text()) if path.exists() else {}) | keys)
    reward = json.dumps({"name": "preference", "model": str(model)})
    message = ingot("score", dataset=rows, reward=reward, device=device, expect=2).stderr
    assert cause in message
    assert str(model) in message
