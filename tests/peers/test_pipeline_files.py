"""Opening, saving and exporting FLUX pipelines and their LoRA, against diffusers and PEFT."""

import copy
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
import torch
from diffusers import FluxPipeline, FluxTransformer2DModel
from faults import unfinished_copy
from mock_hub import REPOSITORY, MockHub
from peft import LoraConfig, PeftModel, get_peft_model
from peft.utils import get_peft_model_state_dict
from PIL import Image
from runs import saved_tensors
from safetensors.torch import load_file, save_file
from tiny_models import write_rows

WEIGHTS = "transformer/diffusion_pytorch_model.safetensors"
LORA = "pytorch_lora_weights.safetensors"
SCHEDULER = "scheduler/scheduler_config.json"


def files_of(folder):
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def frozen_files(folder):
    return {
        name: body
        for name, body in files_of(folder).items()
        if not name.startswith(("transformer/", "model_index"))
    }


def edit(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


@pytest.fixture(scope="module")
def transformer(tiny_flux):
    return FluxTransformer2DModel.from_pretrained(tiny_flux / "transformer")


@pytest.fixture
def pipeline_copy(tiny_flux, tmp_path):
    return shutil.copytree(tiny_flux, tmp_path / "pipeline")


@pytest.fixture
def export(ingot, tmp_path):
    def run(model, **keys):
        ingot("export", model=model, output_dir=tmp_path / "exported", **keys)
        return tmp_path / "exported"

    return run


@pytest.fixture
def refusal(ingot, tmp_path):
    def run(model, **keys):
        return ingot("export", model=model, output_dir=tmp_path / "none", expect=2, **keys).stderr

    return run


@pytest.fixture
def hub_env(tiny_flux, tmp_path):
    """The environment in which REPOSITORY is the tiny pipeline."""
    with MockHub(files_of(tiny_flux)) as hub:
        yield {
            "HF_ENDPOINT": hub.url,
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }


def fused_by_diffusers(transformer, folder):
    """The transformer's weights, with the folder's LoRA as a pipeline loads it."""
    parts = ["scheduler", "vae", "text_encoder", "tokenizer", "text_encoder_2", "tokenizer_2"]
    pipeline = FluxPipeline(transformer=copy.deepcopy(transformer), **dict.fromkeys(parts))
    pipeline.load_lora_weights(folder)
    pipeline.fuse_lora()
    pipeline.unload_lora_weights()
    return pipeline.transformer.state_dict()


def assert_merged(folder, expected, transformer):
    assert any(not expected[name].equal(own) for name, own in transformer.state_dict().items())
    torch.testing.assert_close(load_file(folder / WEIGHTS), dict(expected), rtol=0, atol=1e-6)


def adapt(transformer, **options):
    torch.manual_seed(0)
    config = LoraConfig(**{"r": 4, "lora_alpha": 6, "init_lora_weights": False} | options)
    return get_peft_model(copy.deepcopy(transformer), config)


def save_for_diffusers(adapted, folder, with_metadata=True):
    layers = get_peft_model_state_dict(adapted)
    metadata = adapted.peft_config["default"].to_dict() if with_metadata else None
    FluxPipeline.save_lora_weights(
        folder,
        {name.removeprefix("base_model.model."): tensor for name, tensor in layers.items()},
        transformer_lora_adapter_metadata=metadata,
    )
    return folder


# --- Whole pipelines ---


def test_diffusers_loads_an_export(export, pipeline_copy, transformer):
    edit(pipeline_copy / "model_index.json", image_encoder=["transformers", "CLIPVisionModel"])
    (pipeline_copy / "flux1-dev.safetensors").write_bytes(b"the same in another layout")
    folder = export(pipeline_copy)
    loaded = FluxPipeline.from_pretrained(folder)
    torch.testing.assert_close(
        loaded.transformer.state_dict(), transformer.state_dict(), rtol=0, atol=0
    )
    (pipeline_copy / "flux1-dev.safetensors").unlink()
    assert frozen_files(folder) == frozen_files(pipeline_copy)
    for name in frozen_files(folder):
        assert (folder / name).samefile(pipeline_copy / name) == name.endswith(".safetensors")


def test_weights_are_copied_to_another_file_system(ingot, tiny_flux):
    if not os.access("/dev/shm", os.W_OK) or os.stat("/dev/shm").st_dev == tiny_flux.stat().st_dev:
        pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        ingot("export", model=tiny_flux, output_dir=f"{other}/model")
        assert frozen_files(Path(other, "model")) == frozen_files(tiny_flux)


def test_shards_are_read(export, pipeline_copy, transformer):
    shutil.rmtree(pipeline_copy / "transformer")
    transformer.save_pretrained(pipeline_copy / "transformer", max_shard_size="100KB")
    expected = {name: own.bfloat16() for name, own in transformer.state_dict().items()}
    exported = load_file(export(pipeline_copy, export_type="bf16") / WEIGHTS)
    torch.testing.assert_close(exported, expected, rtol=0, atol=0)


def test_diffusers_reads_our_shards(tool, tiny_flux, transformer, tmp_path):
    shutil.copy(tiny_flux / "transformer/config.json", tmp_path)
    tool("copy_weights")(tiny_flux / "transformer", tmp_path, 100_000, "diffusion_pytorch_")
    assert len(list(tmp_path.glob("diffusion_pytorch_model-0000?-of-0000?.safetensors"))) > 1
    loaded = FluxTransformer2DModel.from_pretrained(tmp_path)
    torch.testing.assert_close(loaded.state_dict(), transformer.state_dict(), rtol=0, atol=0)


def test_a_pipeline_from_the_hub_outlives_the_cache(export, tiny_flux, hub_env):
    folder = export(REPOSITORY, env=hub_env)
    shutil.rmtree(hub_env["HF_HUB_CACHE"])
    assert frozen_files(folder) == frozen_files(tiny_flux)


def test_a_part_without_weights_is_warned_of(ingot, pipeline_copy, tmp_path):
    (pipeline_copy / "text_encoder_2/model.safetensors").unlink()
    result = ingot("export", model=pipeline_copy, output_dir=tmp_path / "out")
    assert "the new pipeline's text_encoder_2 has none either" in result.stderr


@pytest.mark.parametrize(
    ("name", "key", "value", "cause"),
    [
        ("model_index.json", "_class_name", "FluxFillPipeline", '"FluxFillPipeline" is not'),
        ("model_index.json", "vae", ["diffusers", "AutoencoderTiny"], '"AutoencoderTiny" is not'),
        ("model_index.json", "text_encoder_2", [None, None], "the name of a class"),
        ("transformer/config.json", "_class_name", "SD3Transformer2DModel", "is not supported"),
        (SCHEDULER, "use_karras_sigmas", True, "is not supported"),
        (SCHEDULER, "shift_terminal", 0.02, "is not supported"),
        (SCHEDULER, "time_shift_type", "linear", '"exponential"'),
        (SCHEDULER, "num_train_timesteps", 500, "1000"),
        (SCHEDULER, "max_image_seq_len", 256, "must be above"),
    ],
)
def test_what_would_draw_otherwise_is_refused(refusal, pipeline_copy, name, key, value, cause):
    edit(pipeline_copy / name, **{key: value})
    message = refusal(pipeline_copy)
    assert f'{name}: "{key}"' in message and cause in message


def test_what_is_no_pipeline_is_answered_with_what_to_give(refusal, tiny_flux):
    assert "the folder with model_index.json" in refusal(tiny_flux / "transformer")
    assert "diffusers' layout" in refusal(tiny_flux / WEIGHTS)
    assert "no GGUF for a model that draws images" in refusal(tiny_flux, format="gguf")
    assert "eos_token is for language models" in refusal(tiny_flux, eos_token="</s>")


# --- Adapters from elsewhere ---


@pytest.mark.parametrize(
    "options",
    [
        {"target_modules": "all-linear", "use_rslora": True},
        {"target_modules": ["to_out.0", "ff.net.0.proj", "norm1.linear", "proj_mlp", "proj_out"]},
        {
            "target_modules": ["to_q"],
            "layers_to_transform": [1],
            "layers_pattern": "single_transformer_blocks",
        },
    ],
)
def test_an_adapter_is_merged_as_peft_does(export, tiny_flux, transformer, tmp_path, options):
    adapted = adapt(transformer, **options)
    adapted.save_pretrained(tmp_path / "adapter")
    folder = export(tmp_path / "adapter", adapter_base=tiny_flux)
    assert_merged(folder, adapted.merge_and_unload().state_dict(), transformer)


@pytest.mark.parametrize("with_metadata", [True, False])
def test_a_lora_is_merged_as_diffusers_does(
    export, tiny_flux, transformer, tmp_path, with_metadata
):
    adapted = adapt(transformer, target_modules=".*to_[qk]|proj_out", rank_pattern={"to_k": 2})
    lora = save_for_diffusers(adapted, tmp_path / "lora", with_metadata)
    folder = export(lora, adapter_base=tiny_flux)
    assert_merged(folder, fused_by_diffusers(transformer, lora), transformer)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("text_encoder.q_proj.lora_A.weight", "adapts a text encoder"),
        ("lora_unet_double_blocks_0_img_attn_qkv.lora_down.weight", "fuse_lora()"),
        ("transformer.proj_out.alpha", "fuse_lora()"),
        ("transformer.x_embedder.lora_A.weight", "has no lora_B"),
    ],
)
def test_other_kinds_of_lora_are_refused(refusal, tiny_flux, tmp_path, name, cause):
    tensors = {
        "transformer.proj_out.lora_A.weight": torch.ones(2, 32),
        "transformer.proj_out.lora_B.weight": torch.ones(16, 2),
        name: torch.ones(2, 16),
    }
    save_file(tensors, tmp_path / LORA)
    message = refusal(tmp_path, adapter_base=tiny_flux)
    assert f"{LORA}: tensor {name}" in message and cause in message


# --- What a run writes ---


@pytest.fixture(scope="module")
def keys(tiny_flux, tmp_path_factory):
    folder = tmp_path_factory.mktemp("captions")
    Image.new("RGB", (24, 16), "red").save(folder / "red.png")
    return {
        "task": "flow_matching",
        "model": tiny_flux,
        "dataset": write_rows(folder / "rows.jsonl", [{"prompt": "red", "image": "red.png"}] * 4),
        "width": 24,
        "height": 16,
        "max_length": 12,
        "device": "cpu",
        "precision": "fp32",
        "deterministic": True,
        "learning_rate": 1e-2,
        "max_steps": 2,
        "save_steps": 1,
    }


@pytest.fixture(scope="module")
def full_run(ingot, keys, tmp_path_factory):
    folder = tmp_path_factory.mktemp("full_run")
    ingot("train", **keys, output_dir=folder)
    return folder


def test_a_run_writes_a_pipeline_as_its_checkpoint_does(export, full_run, tiny_flux, transformer):
    loaded = FluxPipeline.from_pretrained(full_run / "model").transformer.state_dict()
    torch.testing.assert_close(dict(loaded), saved_tensors(full_run, 2), rtol=0, atol=0)
    assert not loaded["proj_out.weight"].equal(transformer.proj_out.weight)
    assert frozen_files(full_run / "model") == frozen_files(tiny_flux)
    assert files_of(export(full_run / "checkpoint-2")) == files_of(full_run / "model")


def test_a_run_resumes_only_with_its_frozen_parts(ingot, keys, full_run, pipeline_copy, tmp_path):
    keys = keys | {"model": pipeline_copy}
    run = unfinished_copy(full_run, tmp_path / "run")
    ingot("train", **keys, output_dir=run)
    assert files_of(run / "model") == files_of(full_run / "model")

    edit(pipeline_copy / SCHEDULER, max_shift=2)
    vae = pipeline_copy / "vae/diffusion_pytorch_model.safetensors"
    save_file({name: 2 * tensor for name, tensor in load_file(vae).items()}, vae)
    message = ingot("train", **keys, output_dir=run, expect=2).stderr
    assert "scheduler has changed; the pipeline's vae has changed" in message


def test_a_drawn_transformer_is_not_downloaded(ingot, keys, hub_env, tiny_flux, tmp_path):
    keys = keys | {"model": REPOSITORY, "init": "random"}
    ingot("train", **keys, output_dir=tmp_path / "run", env=hub_env)
    assert not list(Path(hub_env["HF_HUB_CACHE"]).rglob("transformer/*.safetensors"))
    assert frozen_files(tmp_path / "run/model") == frozen_files(tiny_flux)


@pytest.mark.filterwarnings("error:.*(inconsistency|missing adapter keys)")
@pytest.mark.parametrize(("targets", "count"), [({}, 34), ({"lora_targets": "^proj_out"}, 1)])
def test_all_three_load_a_runs_adapter(ingot, export, keys, transformer, tmp_path, targets, count):
    run = tmp_path / "run"
    ingot("train", **keys, **targets, lora_rank=4, lora_alpha=10, output_dir=run)
    expected = copy.deepcopy(transformer.state_dict())
    trained = saved_tensors(run, 2)
    assert len(trained) == 2 * count
    for name in filter(lambda name: "lora_B" in name, trained):
        product = trained[name] @ trained[name.replace("lora_B", "lora_A")]
        expected[name.replace("lora_B.", "")] += 10 / 4 * product

    by_peft = PeftModel.from_pretrained(copy.deepcopy(transformer), run / "model")
    for weights in [
        by_peft.merge_and_unload().state_dict(),
        fused_by_diffusers(transformer, run / "model"),
    ]:
        torch.testing.assert_close(weights, expected, rtol=0, atol=1e-6)
    alone = shutil.copytree(run / "model", tmp_path / "alone", ignore=shutil.ignore_patterns("ad*"))
    for source in [run / "model", run / "checkpoint-2", alone]:
        folder = export(source)
        assert_merged(folder, expected, transformer)
        shutil.rmtree(folder)
