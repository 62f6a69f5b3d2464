"""FLUX's sampling, flow matching and GRPO, against diffusers and PyTorch."""

import hashlib
import shutil

import numpy as np
import pytest
import ranks
import runs
import torch
from faults import unfinished_copy
from flow_reference import Actions, Flow, clipped_loss, load_pipeline, read_dump
from peft import LoraConfig, get_peft_model
from PIL import Image
from safetensors.torch import load_file, save_file
from tiny_models import write_rows

PROMPTS = ["a red circle", "a photo of a black cat on the green square", "Dog!", "the blue dog"]
SIZE = {"width": 24, "height": 16, "max_length": 12}


@pytest.fixture(scope="module")
def pipeline(tiny_flux):
    return load_pipeline(tiny_flux)


@pytest.fixture(scope="module")
def keys(tiny_flux, device, tmp_path_factory):
    """Each row has a picture, of a size that is not the run's."""
    folder = tmp_path_factory.mktemp("captions")
    generator = np.random.default_rng(0)
    for index in range(len(PROMPTS)):
        pixels = generator.integers(0, 256, (16, 28, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{index}.png")
    rows = [{"prompt": prompt, "image": f"{index}.png"} for index, prompt in enumerate(PROMPTS)]
    return SIZE | {
        "model": tiny_flux,
        "dataset": write_rows(folder / "rows.jsonl", rows),
        "device": device,
        "precision": "fp32",
        "deterministic": True,
        "sampling_steps": 5,
        "shuffle": False,
    }


@pytest.fixture(scope="module")
def grpo(keys):
    return keys | {
        "task": "flow_grpo",
        "reward": "brightness",
        "batch_size": 2,
        "num_generations": 3,
        "time_shift": 3,
        "eta": 0.3,
        "max_steps": 1,
        "max_grad_norm": 0,
    }


def assert_close(ours, theirs, tolerance, what=""):
    assert (ours - theirs).abs().max() <= tolerance * theirs.abs().max(), what


def assert_gradients_match(folder, model, prefix=""):
    """After one update, Adam's first moment is a tenth of the gradient."""
    moments = runs.saved_tensors(folder, 1, "first_moment")
    gradients = {
        name.removeprefix(prefix).replace(".default", ""): parameter.grad
        for name, parameter in model.named_parameters()
        if parameter.requires_grad
    }
    assert moments.keys() == gradients.keys()
    largest = max(gradient.abs().max() for gradient in gradients.values())
    for name, gradient in gradients.items():
        bound = 2e-4 * gradient.abs().max() + 1e-7 * largest
        assert (10 * moments[name] - gradient).abs().max() <= bound, name


# --- generate ---


def test_a_whole_sampling_run_matches_diffusers(ingot, keys, pipeline, tmp_path):
    """With the model's own schedule, and micro-batches of which the last is not full."""
    lines = ingot.json("generate", **keys, micro_batch_size=3, output_dir=tmp_path, dump=tmp_path)
    paths = read_dump(tmp_path, 0)["latents"]
    steps = []
    images = pipeline(
        PROMPTS,
        width=SIZE["width"],
        height=SIZE["height"],
        max_sequence_length=SIZE["max_length"],
        num_inference_steps=5,
        guidance_scale=3.5,
        latents=paths[:, 0].unflatten(1, (-1, 16)),
        callback_on_step_end=lambda *call: steps.append(call[-1]["latents"]) or {},
    ).images

    assert_close(paths[:, 1:], torch.stack(steps, 1).flatten(2), 2e-5)
    assert abs(paths[:, 0].mean()) < 0.1 and abs(paths[:, 0].std() - 1) < 0.1
    assert [(line["row"], line["prompt"]) for line in lines] == list(enumerate(PROMPTS))
    for line, image in zip(lines, images, strict=True):
        difference = np.abs(np.asarray(Image.open(line["image"]), int) - np.asarray(image, int))
        assert difference.max() <= 1 and difference.mean() < 0.02


def test_generate_replaces_no_picture(ingot, keys, tmp_path):
    keys = {key: value for key, value in keys.items() if key != "dataset"}
    (tmp_path / "image-0001.png").write_text("mine")
    result = ingot("generate", **keys, prompt="a cat", num_generations=2, output_dir=tmp_path)

    files = [tmp_path / "image-0000.png", tmp_path / "image-0002.png"]
    assert result.stdout.split() == list(map(str, files))
    assert files[0].read_bytes() != files[1].read_bytes()
    assert (tmp_path / "image-0001.png").read_text() == "mine"


# --- Flow matching ---


@pytest.mark.parametrize("adapts", [False, True])
def test_flow_matching_has_pytorchs_loss_and_gradients(ingot, keys, pipeline, tmp_path, adapts):
    flow = Flow(pipeline, keys, guidance=1.0)
    keys = keys | {"task": "flow_matching", "max_steps": 1, "max_grad_norm": 0}
    if adapts:
        targets = ["to_q", "add_k_proj", "to_out.0", "net.2", "proj_mlp", "norm.linear"]
        config = LoraConfig(r=4, lora_alpha=6, target_modules=targets, init_lora_weights=False)
        flow.model = get_peft_model(flow.model, config)
        flow.model.save_pretrained(tmp_path / "adapter")
        keys |= {"model": tmp_path / "adapter", "adapter_base": keys["model"]}
    run = tmp_path / "run"
    ingot("train", **keys, micro_batch_size=3 if adapts else 4, output_dir=run, dump=tmp_path)
    units = read_dump(tmp_path, 1)
    velocity = flow.velocity(PROMPTS, units["latents"], units["times"])
    loss = torch.nn.functional.mse_loss(velocity, units["targets"])
    loss.backward()

    assert runs.column(run, "loss") == pytest.approx([loss.item()], rel=1e-5)
    assert_gradients_match(run, flow.model, "base_model.model." if adapts else "")
    if not adapts:
        assert_units_lie_between_pictures_and_noise(units, pipeline, keys["dataset"].parent)


@torch.no_grad()
def assert_units_lie_between_pictures_and_noise(units, pipeline, folder):
    pictures = [Image.open(folder / f"{i}.png").crop((2, 0, 26, 16)) for i in range(len(PROMPTS))]
    vae = pipeline.vae
    posterior = vae.encode(pipeline.image_processor.preprocess(pictures)).latent_dist
    start = units["latents"] - units["times"][:, None] * units["targets"]
    latents = pipeline._unpack_latents(start.unflatten(1, (-1, 16)), 16, 24, 2)
    latents = latents / vae.config.scaling_factor + vae.config.shift_factor
    for normal in [(latents - posterior.mean) / posterior.std, start + units["targets"]]:
        assert abs(normal.mean()) < 0.1 and abs(normal.std() - 1) < 0.1


# --- GRPO ---


def prompts_of_paths(keys):
    return [prompt for prompt in PROMPTS for _ in range(keys["num_generations"])]


@torch.no_grad()
def expected_advantages(pipeline, dump, group):
    vae = pipeline.vae
    latents = pipeline._unpack_latents(dump["latents"][:, -1].unflatten(1, (-1, 16)), 16, 24, 2)
    pixels = vae.decode(latents / vae.config.scaling_factor + vae.config.shift_factor).sample
    images = pipeline.image_processor.postprocess(pixels)
    rewards = torch.tensor([np.mean(np.asarray(image) @ [0.299, 0.587, 0.114]) for image in images])
    rewards = rewards.view(-1, group) / 255
    centered = rewards - rewards.mean(1, keepdim=True)
    return rewards.mean().item(), (centered / (rewards.std(1, keepdim=True) + 1e-6)).flatten()


def test_grpo_samples_and_differentiates_as_pytorch_does(ingot, grpo, pipeline, tmp_path):
    run = tmp_path / "run"
    ingot("train", **grpo, advantage_cap=1, micro_batch_size=5, output_dir=run, dump=tmp_path)
    dump = read_dump(tmp_path, 1)
    flow = Flow(pipeline, grpo, guidance=3.5)
    noisy = torch.arange(5).expand(6, 5) < 4
    actions = Actions(dump, prompts_of_paths(grpo), noisy, grpo)
    gaussian = actions.gaussian(flow)
    now = actions.log_probabilities(gaussian)

    assert (dump["log_probabilities"][noisy] - now).abs().max() < 1e-5
    noise = ((actions.taken - gaussian.mean) / gaussian.stddev).detach()
    assert abs(noise.mean()) < 0.03 and abs(noise.std() - 1) < 0.03
    assert abs((noise**4).mean() - 3) < 0.3
    assert (noise.corrcoef() - torch.eye(24)).abs().max() < 0.25
    first = dump["latents"][:, 0].view(2, 3, -1)
    assert (first == first[:, :1]).all() and (first[0] != first[1]).all()

    trained = dump["advantages"].isfinite()
    reward, advantages = expected_advantages(pipeline, dump, 3)
    assert (trained.sum(1) == 2).all() and not trained[:, -1].any()
    assert (trained != trained[0]).any()
    assert advantages.abs().max() > 1
    assert (dump["advantages"].nanmean(1) - advantages.clamp(-1, 1)).abs().max() < 0.02
    assert runs.column(run, "reward") == pytest.approx([reward], abs=1e-4)

    ratios = (now - now.detach()).exp()[trained[noisy]]
    loss, _ = clipped_loss(ratios, dump["advantages"][trained], 1e-4)
    loss.backward()
    assert runs.column(run, "loss") == pytest.approx([loss.item()], abs=1e-6)
    assert runs.column(run, "sampler_gap")[0] < 1e-5
    assert_gradients_match(run, flow.model)


def test_several_updates_clip_and_diverge_as_pytorch_does(ingot, grpo, pipeline, tmp_path):
    """Two batches, each learned from twice."""
    keys = grpo | {"batch_size": 1, "batches_per_rollout": 2, "num_iterations": 2}
    keys |= {"learning_rate": 1e-3, "adam_epsilon": 1e-4, "kl_coefficient": 0.5}
    run = tmp_path / "run"
    ingot("train", **keys, clip_low=2e-3, clip_high=2e-3, output_dir=run, dump=tmp_path)
    dump = read_dump(tmp_path, 1)
    flow, reference = Flow(pipeline, keys, 3.5), Flow(pipeline, keys, 3.5)
    optimizer = torch.optim.Adam(flow.model.parameters(), lr=1e-3, eps=1e-4)
    figures = []
    for batch in [0, 1, 0, 1]:
        chosen = dump["advantages"].isfinite() & (torch.arange(6) // 3 == batch)[:, None]
        actions = Actions(dump, prompts_of_paths(keys), chosen, keys)
        with torch.no_grad():
            first = actions.gaussian(reference)
        gaussian = actions.gaussian(flow)
        ratios = (actions.log_probabilities(gaussian) - actions.log_probabilities(first)).exp()
        loss, clipped = clipped_loss(ratios, dump["advantages"][chosen], 2e-3)
        divergence = torch.distributions.kl_divergence(gaussian, first).mean()
        loss = loss + 0.5 * divergence
        loss.backward()
        norm = torch.nn.utils.get_total_norm([p.grad for p in flow.model.parameters()])
        figures.append([loss.item(), clipped.item(), divergence.item(), norm.item()])
        optimizer.step()
        optimizer.zero_grad()

    line = next(line for line in runs.metrics(run) if "loss" in line)
    ours = [line[key] for key in ["loss", "clip_share", "kl", "grad_norm"]]
    assert 0 < line["clip_share"] < 1
    assert ours == pytest.approx(np.mean(figures, 0).tolist(), rel=2e-3, abs=1e-6)
    weights = runs.saved_tensors(run, 1)
    for name, parameter in flow.model.named_parameters():
        assert (weights[name] - parameter).abs().max() < 2e-5, name


@pytest.fixture(scope="module")
def plain_run(ingot, grpo, tmp_path_factory):
    keys = grpo | {"max_steps": 3, "save_steps": 1, "save_total_limit": 3, "eval_steps": 2}
    keys |= {"learning_rate": 1e-3, "adam_epsilon": 1e-4, "micro_batch_size": 5}
    folder = tmp_path_factory.mktemp("plain_flow") / "run"
    ingot("train", **keys, output_dir=folder)
    return keys, folder


def test_the_report_shows_what_generate_draws_and_eval_scores(ingot, plain_run, tmp_path):
    keys, run = plain_run
    evaluations = [line for line in runs.metrics(run) if "images" in line]
    keys = keys | {"model": run / "model"}
    lines = ingot.json("generate", **keys | {"eta": 0, "num_generations": 1}, output_dir=tmp_path)
    (evaluation,) = ingot.json("eval", **keys)

    assert [line["step"] for line in evaluations] == [0, 2, 3]
    assert [image["prompt"] for image in evaluations[-1]["images"]] == PROMPTS
    for line, image in zip(lines, evaluations[-1]["images"], strict=True):
        ours, shown = (np.asarray(Image.open(f), int) for f in [line["image"], run / image["file"]])
        assert np.abs(ours - shown).max() <= 1
    rewards = [image["reward"] for image in evaluations[-1]["images"]]
    assert evaluation["reward"] == pytest.approx(np.mean(rewards), abs=1e-4)
    assert evaluation["reward_error"] == pytest.approx(np.std(rewards, ddof=1) / 2, abs=1e-4)
    assert evaluations[-1]["eval_reward"] == pytest.approx(np.mean(rewards))


def test_a_resumed_run_equals_the_unbroken_one(ingot, plain_run, tmp_path):
    keys, run = plain_run
    resumed = unfinished_copy(run, tmp_path / "run")
    for step in [2, 3]:
        shutil.rmtree(resumed / f"checkpoint-{step}")
    result = ingot("train", **keys, output_dir=resumed)

    assert "resuming from" in result.stderr
    for key in ["loss", "reward", "eval_reward"]:
        assert runs.column(resumed, key) == runs.column(run, key)
    weights = "model/transformer/diffusion_pytorch_model.safetensors"
    assert (resumed / weights).read_bytes() == (run / weights).read_bytes()


@ranks.needs_mpi
@pytest.mark.host_logic
@pytest.mark.parametrize("layout", ["fsdp=true", "pp=2"])
def test_ranks_learn_what_one_does(ingot, plain_run, tmp_path, layout):
    keys, run = plain_run
    ranks.train(2, ingot, **keys, **ranks.layout(layout), output_dir=tmp_path)

    for key in ["reward", "eval_reward", "grad_norm"]:
        assert runs.column(tmp_path, key) == pytest.approx(runs.column(run, key), rel=5e-3), key
    assert (tmp_path / "samples/step-3/3.png").is_file()


@ranks.needs_mpi
@pytest.mark.host_logic
def test_ranks_warn_once_of_all_cut_prompts(ingot, plain_run, tmp_path):
    rows = [{"prompt": f"{prompt} " * 12} for prompt in PROMPTS]
    keys = plain_run[0] | {"dataset": write_rows(tmp_path / "long.jsonl", rows), "max_steps": 1}
    result = ranks.train(2, ingot, **keys, **ranks.layout("fsdp=true"), output_dir=tmp_path / "run")

    assert result.stderr.count("prompts are cut") == 1
    assert "warning: 6 of 6 prompts are cut" in result.stderr


@pytest.mark.host_logic
def test_a_short_last_rollout_is_not_taken_for_a_skipped_update(ingot, grpo, tmp_path):
    keys = grpo | {"batch_size": 1, "batches_per_rollout": 3, "max_steps": 2}
    assert "skipped" not in ingot("train", **keys, output_dir=tmp_path).stderr


# --- Refusals ---


@pytest.mark.host_logic
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"task": "sft"}, "draws images: give task=flow_matching or task=flow_grpo"),
        ({"width": 22}, "width"),
        ({"eta": 0}, "eta must be at least 0.001"),
        ({"num_generations": 1}, "num_generations must be at least 2"),
        ({"sampling_steps": 1}, "sampling_steps must be at least 2"),
        ({"temperature": 0.7}, "temperature must be left out"),
        ({"reward": "math"}, "math"),
        ({"devices": 2, "tp": 2}, "tp and cp do not split a model that draws images"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(
    ingot, grpo, tmp_path, change, message
):
    result = ingot("train", **grpo | change, output_dir=tmp_path / "run", expect=2)
    assert message in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.host_logic
def test_each_kind_of_model_is_refused_by_the_others_commands(ingot, grpo, tiny_run, tmp_path):
    keys = grpo | {"model": tiny_run["model"], "output_dir": tmp_path}
    assert "is a language model" in ingot("train", **keys, expect=2).stderr
    assert "answers no text" in ingot("chat", model=grpo["model"], expect=2, stdin="").stderr


@pytest.mark.host_logic
def test_a_damaged_picture_is_named_before_the_first_step(ingot, keys, tmp_path):
    whole = keys["dataset"].parent / "0.png"
    (tmp_path / "cut.png").write_bytes(whole.read_bytes()[:200])
    rows = [{"prompt": "a cat", "image": str(whole)}] * 9 + [{"prompt": "a", "image": "cut.png"}]
    keys = keys | {"task": "flow_matching", "dataset": write_rows(tmp_path / "rows.jsonl", rows)}
    result = ingot("train", **keys, output_dir=tmp_path / "run", expect=2)

    assert "rows.jsonl: line 10" in result.stderr and "cut.png" in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.host_logic
def test_a_users_folder_of_samples_is_not_written_into(ingot, grpo, tmp_path):
    (tmp_path / "samples").mkdir()
    result = ingot("train", **grpo, output_dir=tmp_path, expect=2)

    assert "samples exists, and is not the work of a run" in result.stderr
    assert list(tmp_path.rglob("*")) == [tmp_path / "samples"]


@pytest.mark.host_logic
def test_a_run_resumes_on_moved_pictures_but_not_on_changed_ones(ingot, keys, tmp_path):
    keys = keys | {"task": "flow_matching", "max_steps": 1}
    ingot("train", **keys, output_dir=tmp_path / "first")
    moved = shutil.copytree(keys["dataset"].parent, tmp_path / "moved")
    run = unfinished_copy(tmp_path / "first", tmp_path / "run")
    keys |= {"dataset": moved / "rows.jsonl", "output_dir": run}
    picture = (moved / "1.png").read_bytes()
    shutil.copy(moved / "0.png", moved / "1.png")
    assert "the dataset's pictures have changed" in ingot("train", **keys, expect=2).stderr

    (moved / "1.png").write_bytes(picture)
    assert "resuming from" in ingot("train", **keys).stderr


def test_a_vae_that_overflows_gives_no_picture(ingot, keys, tmp_path):
    model = shutil.copytree(keys["model"], tmp_path / "model")
    file = model / "vae/diffusion_pytorch_model.safetensors"
    weights = load_file(file)
    weights["decoder.conv_in.weight"] = torch.full_like(weights["decoder.conv_in.weight"], 3e38)
    save_file(weights, file)
    result = ingot("generate", **keys | {"model": model}, output_dir=tmp_path, expect=1)

    assert "vae: its result is not finite" in result.stderr
    assert not list(tmp_path.glob("*.png"))


@pytest.mark.host_logic
def test_the_plan_counts_all_images_of_a_held_out_prompt(ingot, grpo):
    few, many = (ingot.json("plan", **grpo, eval_generations=count)[0] for count in [1, 4096])
    path_bytes = (grpo["sampling_steps"] + 1) * 24 * 16 * 4
    assert many["host_bytes"] - few["host_bytes"] > 4000 * path_bytes


# --- compare ---


@pytest.mark.host_logic
@pytest.mark.parametrize(
    "task, vary, agreement",
    [
        ("flow_grpo", "reward=brightness,contrast", {"rewards_agree": False, "losses_agree": None}),
        ("flow_matching", "save_total_limit=1,2", {"rewards_agree": None, "losses_agree": True}),
    ],
)
def test_compare_times_the_steps_between_evaluations(
    ingot, keys, grpo, tmp_path, task, vary, agreement
):
    given = (grpo if task == "flow_grpo" else keys) | {"task": task, "max_steps": 2}
    (result,) = ingot.json("compare", "--vary", vary, "--rounds=2", **given, output_dir=tmp_path)

    assert result | agreement == result and result["profile"] != "UNAVAILABLE"
    *_, last = (line for line in runs.metrics(tmp_path / "runs/001-A") if "step_ms" in line)
    speed = 1000 * last["tokens"] / last["step_ms"]
    assert result["runs"][0]["tokens_per_second"] == pytest.approx(speed)
    report = (tmp_path / "report.md").read_text()
    assert f"{last.get('reward', last['loss']):.5f}" in report and "| width |" in report
    digest = hashlib.sha256((keys["model"] / "vae/config.json").read_bytes()).hexdigest()
    assert any("vae/config.json" in row and digest in row for row in report.splitlines())
