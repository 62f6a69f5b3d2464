"""The autoencoder of a pipeline, against diffusers."""

import json
import shutil

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL, FluxPipeline
from diffusers.image_processor import VaeImageProcessor
from PIL import Image
from tiny_flux import save_perturbed


@torch.no_grad()
def both_ways(run, pipeline, width, height, folder):
    """The largest error of the latents, and each decoded byte's distance from the exact value."""
    vae = AutoencoderKL.from_pretrained(pipeline / "vae")
    channels = vae.config.latent_channels
    reduction = 2 ** (len(vae.config.block_out_channels) - 1)
    shape = (1, channels, height // reduction, width // reduction)
    torch.manual_seed(1)
    noise = torch.randn(shape)
    picture = Image.fromarray(torch.randint(256, (height, width, 3), dtype=torch.uint8).numpy())
    picture.save(folder / "picture.png")
    FluxPipeline._pack_latents(noise, *shape).numpy().tofile(folder / "noise")
    run(pipeline, width, height, folder)

    processor = VaeImageProcessor(vae_scale_factor=reduction)
    scaling, shift = vae.config.scaling_factor, vae.config.shift_factor
    moments = vae.encode(processor.preprocess(picture)).latent_dist
    latents = (moments.mean + moments.std * noise - shift) * scaling
    latents = FluxPipeline._pack_latents(latents, *shape).numpy().ravel()
    pixels = processor.postprocess(vae.decode(noise / scaling + shift).sample, "np")[0]
    assert pixels.std() > 0.1
    return (
        np.abs(np.fromfile(folder / "encoded", np.float32) - latents).max(),
        np.abs(np.asarray(Image.open(folder / "decoded.png")) - 255 * pixels),
    )


@pytest.fixture
def runner(tool, device):
    def for_precision(precision):
        return lambda *words, **keys: tool("run_autoencoder")(device, precision, *words, **keys)

    return for_precision


def test_both_halves_match_diffusers(runner, tiny_flux, tmp_path):
    latents, pixels = both_ways(runner("fp32"), tiny_flux, 20, 12, tmp_path)
    assert latents < 1e-5
    assert pixels.max() < 0.505


def test_a_wide_one_with_quant_convolutions_and_no_attention_in_bf16(runner, tmp_path):
    torch.manual_seed(0)
    vae = AutoencoderKL(
        block_out_channels=[66],
        norm_num_groups=2,
        latent_channels=3,
        mid_block_add_attention=False,
        shift_factor=-0.2,
    )
    save_perturbed(vae, tmp_path / "vae")
    latents, pixels = both_ways(runner("bf16"), tmp_path, 6, 10, tmp_path)
    assert latents < 0.01
    assert pixels.mean() < 1


@pytest.mark.host_logic
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"_class_name": "AutoencoderTiny"}, '"_class_name"'),
        ({"act_fn": "relu"}, '"act_fn"'),
        ({"in_channels": 4}, '"in_channels"'),
        ({"latents_mean": [0, 0, 0, 0]}, '"latents_mean" is not supported'),
        ({"scaling_factor": 0}, '"scaling_factor"'),
        ({"block_out_channels": [8, 18]}, '18 is no multiple of "norm_num_groups"'),
        ({"block_out_channels": []}, "expected 1 to 8 sizes"),
        ({"up_block_types": ["UpDecoderBlock2D"]}, '"up_block_types": lists 1'),
        ({"down_block_types": ["AttnDownEncoderBlock2D"] * 2}, "expected DownEncoderBlock2D"),
        ({"mid_block_add_attention": False}, "is unused"),
        ({"use_quant_conv": True}, "quant_conv.weight"),
    ],
)
def test_other_configs_are_refused(runner, tiny_flux, tmp_path, change, message):
    path = shutil.copytree(tiny_flux / "vae", tmp_path / "vae") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert message in runner("fp32")(tmp_path, 20, 12, tmp_path, expect=2).stderr


@pytest.mark.host_logic
def test_a_size_must_be_whole_patches(runner, tiny_flux, tmp_path):
    refusal = runner("fp32")(tiny_flux, 20, 14, tmp_path, expect=2)
    assert "height=14 is no multiple of 4" in refusal.stderr
