"""Every shipped recipe plans at its real size, in the memory that it states, and trains small."""

import json
import math
import re
import subprocess
import sys
from dataclasses import dataclass, field

import pytest
import yaml
from conftest import ROOT
from runs import column, metrics
from tiny_experts import make_expert_model
from tiny_models import chats, write_rows

GIB = 1 << 30
FOLDER = ROOT / "recipes"

# --- Small forms ---

EXCHANGES = [[turn["content"] for turn in row["messages"][:2]] for row in chats(12)]
ROWS = {
    "chats": chats(12),
    "alpaca": [dict(instruction=question, output=answer) for question, answer in EXCHANGES],
    "text": [dict(text=f"{question} {answer}") for question, answer in EXCHANGES],
    "pairs": [dict(question=ask, chosen=answer, rejected="?") for ask, answer in EXCHANGES],
    "problems": [
        dict(question=f"{n} + 1?", answer=n + 1, test_list=["assert True"], word="crane")
        for n in range(8)
    ],
}

PACKED = dict(packing=True, max_length=128, batch_size=2)
SAMPLED = dict(max_new_tokens=4, batch_size=2, max_sampling_rounds=1)
TOOLS = dict(chat_template="recipes/tools.jinja", max_length=512)

# As in test_expert_training.py, so that most kernels are compiled once for both.
MIXTURE = dict(max_length=64, batch_size=4, micro_batch_size=2, precision="fp32")
SAMPLED_MIXTURE = MIXTURE | dict(max_new_tokens=8, num_generations=4, batches_per_rollout=2)
SAMPLED_MIXTURE |= dict(validation_split=0)

# FP8's blocks need multiples of 128. As at full size, kv_a_proj_with_mqa's outputs are none.
IN_BLOCKS = dict(hidden_size=128, moe_intermediate_size=128, q_lora_rank=128, kv_lora_rank=128)
IN_BLOCKS |= dict(qk_nope_head_dim=16, v_head_dim=16, num_attention_heads=8, num_key_value_heads=8)
IN_BLOCKS |= dict(num_hidden_layers=1, first_k_dense_replace=0, n_shared_experts=1)


@dataclass
class SmallForm:
    rows: str = "chats"
    keys: dict = field(default_factory=dict)
    family: str | None = None  # of a mixture of experts; all others train a tiny Qwen3
    extra_losses: tuple = ()
    sizes: dict = field(default_factory=dict)


SMALL_FORMS = {
    "arithmetic-grpo": SmallForm("problems", SAMPLED),
    "arithmetic-scratch-grpo": SmallForm("problems", SAMPLED),
    "arithmetic-scratch-sft": SmallForm(),
    "calculator-grpo": SmallForm("problems", SAMPLED | TOOLS),
    "calculator-sft": SmallForm("chats", TOOLS),
    "deepseek-r1-grpo": SmallForm("problems", SAMPLED_MIXTURE, "deepseek_v3"),
    "deepseek-v3-fp8-pretrain": SmallForm(
        "text", dict(max_length=64, batch_size=4), "deepseek_v3", ("balance", "mtp"), IN_BLOCKS
    ),
    "deepseek-v3.2-32k": SmallForm("text", MIXTURE, "deepseek_v32", ("balance", "indexer")),
    "deepseek-v4-flash-pretrain": SmallForm("text", MIXTURE, "deepseek_v4", ("balance", "indexer")),
    "demo": SmallForm(),
    "demo-offline": SmallForm(),
    "qwen2.5-1.5b-gsm8k-grpo": SmallForm("problems", SAMPLED),
    "qwen2.5-7b-8gpu": SmallForm(),
    "qwen2.5-7b-lora": SmallForm(),
    "qwen2.5-7b-qlora": SmallForm(),
    "qwen3-1.7b-alpaca": SmallForm("alpaca", PACKED),
    "qwen3-1.7b-chat": SmallForm(),
    "qwen3-1.7b-code-agent-grpo": SmallForm("problems", SAMPLED | TOOLS),
    "qwen3-1.7b-code-grpo": SmallForm("problems", SAMPLED),
    "qwen3-1.7b-dpo": SmallForm("pairs", PACKED),
    "qwen3-1.7b-fusion": SmallForm(),
    "qwen3-1.7b-lora": SmallForm(),
    "qwen3-1.7b-math-dapo": SmallForm("problems", SAMPLED),
    "qwen3-1.7b-math-tool-dapo": SmallForm("problems", SAMPLED | TOOLS),
    "qwen3-1.7b-math-tool-sft": SmallForm("chats", TOOLS),
    "qwen3-1.7b-pretrain": SmallForm("text", PACKED),
    "qwen3-1.7b-sft": SmallForm(),
    "qwen3-1.7b-wordle-grpo": SmallForm("problems", SAMPLED),
    "qwen3-30b-a3b-grpo": SmallForm("problems", SAMPLED_MIXTURE, "qwen3_moe"),
    "qwen3-30b-a3b-sft": SmallForm("chats", MIXTURE, "qwen3_moe", ("balance",)),
}
IMAGE_RECIPES = [
    "flux-dev-grpo",
    "flux-dev-grpo-lora",
    "flux-dev-lora",
    "shapes-flow",
    "shapes-grpo",
]


def test_every_recipe_is_tested_here():
    shipped = {str(path.relative_to(FOLDER).with_suffix("")) for path in FOLDER.rglob("*.yaml")}
    assert shipped == {*SMALL_FORMS, *IMAGE_RECIPES}


@pytest.mark.host_logic
@pytest.mark.parametrize("name", SMALL_FORMS)
def test_a_recipes_small_form_trains(ingot, tiny_run, tmp_path, monkeypatch, name):
    monkeypatch.chdir(ROOT)
    form = SMALL_FORMS[name]
    keys = tiny_run | dict(devices=1, max_steps=2, save=False) | form.keys
    keys["dataset"] = write_rows(tmp_path / "rows.jsonl", ROWS[form.rows])
    if form.family is not None:
        keys["model"] = make_expert_model(tmp_path / "model", form.family, **form.sizes)
    ingot("train", FOLDER / f"{name}.yaml", **keys, output_dir=tmp_path / "out")

    first, second = (line for line in metrics(tmp_path / "out") if "loss" in line)
    extra_losses = {key.removesuffix("_loss") for key in first if key.endswith("_loss")}
    assert extra_losses == set(form.extra_losses)
    # Dynamic sampling leaves nothing to learn from a model that solves no problem.
    if second.get("kept_groups") != 0:
        assert math.isfinite(second["loss"])
        assert math.isfinite(second["grad_norm"])


# --- Real sizes ---

TINY_RECIPES = ["demo-offline", "arithmetic-scratch-sft", "arithmetic-scratch-grpo"]
CPU_RECIPES = ["demo", "arithmetic-grpo", "calculator-sft", "calculator-grpo", *TINY_RECIPES]


def assert_states_its_memory(ingot, name, **keys):
    """Each part of its line has a figure, which is rounded up and may lag behind a saving."""
    recipe = FOLDER / f"{name}.yaml"
    [line] = re.findall(r"(?m)^# Memory: (.+)\.$", recipe.read_text())
    form = r"([\d.]+) GiB (?:at most|on the CPU|with (.+))"
    for part in line.split("; "):
        stated, words = re.fullmatch(form, part).groups()
        changes = dict(word.split("=") for word in (words or "").split())
        planned = ingot.json("plan", recipe, **keys | changes)[0]["peak_bytes"] / GIB
        assert planned <= float(stated) <= 1.03 * planned + 0.1


@pytest.mark.parametrize("name", [name for name in SMALL_FORMS if name not in CPU_RECIPES])
def test_a_recipe_states_the_memory_that_it_needs_on_a_gpu(ingot, bench, tmp_path, name):
    configs = {model: shape.config() for model, shape in bench("shapes").SHAPES.items()}
    configs |= bench("expert_shapes").WHOLE_MODELS
    [config] = [config for model, config in configs.items() if name.startswith(f"{model}-")]
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_states_its_memory(ingot, name, model=tmp_path, device_memory="1000GiB")


@pytest.mark.usefixtures("unsanitized")
@pytest.mark.parametrize("name", CPU_RECIPES)
def test_a_recipe_states_the_memory_that_it_needs_on_the_cpu(ingot, request, tmp_path, name):
    demo = FOLDER / "demo"
    model = demo / "tiny-model" if name in TINY_RECIPES else request.getfixturevalue("real_model")
    keys = dict(model=model, dataset=demo / "chats.jsonl", device="cpu", threads=2)
    if "demo" not in name:
        script = name.split("-")[0]
        part = dict(arithmetic="solved", calculator="traces")[script] if "sft" in name else "train"
        keys["dataset"] = tmp_path / "train.jsonl"
        keys["dataset"].write_bytes(subprocess.check_output([ROOT / f"scripts/{script}.sh", part]))
    if name.startswith("calculator"):
        keys["chat_template"] = FOLDER / "tools.jinja"
    assert_states_its_memory(ingot, name, **keys)


# --- Images ---

CLIP = dict(architectures=["CLIPModel"], model_type="clip")
TINY_TOWER = dict(hidden_size=32, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
TINY_CLIP = CLIP | dict(projection_dim=32, text_config=TINY_TOWER | dict(eos_token_id=2))
TINY_CLIP |= dict(vision_config=TINY_TOWER | dict(patch_size=8, image_size=16))
# ViT-H/14, of which PickScore was tuned.
TEXT_TOWER = dict(
    hidden_size=1024, intermediate_size=4096, num_hidden_layers=24, num_attention_heads=16
)
VISION_TOWER = dict(
    hidden_size=1280, intermediate_size=5120, num_hidden_layers=32, num_attention_heads=16
)
PICK_SCORE = CLIP | dict(projection_dim=1024, text_config=TEXT_TOWER | dict(hidden_act="gelu"))
PICK_SCORE |= dict(
    vision_config=VISION_TOWER | dict(hidden_act="gelu", patch_size=14, image_size=224)
)


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """The shapes recipes' own pipeline and data."""
    folder = tmp_path_factory.mktemp("shapes")
    prepare = [sys.executable, "-B", FOLDER / "shapes" / "prepare.py", folder, "--images=72"]
    subprocess.run(prepare, check=True)
    return folder


def image_keys(name, shapes, clip, folder):
    """The local pipeline and data, and in place of a preference model, one with no weights."""
    keys = dict(model=shapes / "pipeline", init="random", dataset=shapes / "images/metadata.jsonl")
    if name == "shapes-grpo":
        keys |= dict(dataset=shapes / "train.txt", eval_dataset=shapes / "test.txt")
    if name.startswith("flux-dev-grpo"):
        (folder / "config.json").write_text(json.dumps(clip))
        tokenizer = keys["model"] / "tokenizer"
        keys["reward"] = f"[{{name: preference, model: {folder}, tokenizer: {tokenizer}}}]"
    return keys


@pytest.mark.parametrize("name", IMAGE_RECIPES)
def test_an_image_recipes_small_form_trains(ingot, shapes, tmp_path, name):
    keys = image_keys(name, shapes, TINY_CLIP, tmp_path) | dict(device="cpu", devices=1)
    keys |= dict(width=16, height=16, max_length=4, batch_size=2, sampling_steps=3, max_steps=2)
    if "grpo" in name:
        keys |= dict(num_generations=2, micro_batch_size=1, eval_generations=1)
    if name.startswith("flux-dev-grpo"):
        keys |= dict(validation_split=2)
    ingot("train", FOLDER / f"{name}.yaml", **keys, save=False, output_dir=tmp_path / "out")
    first, second = column(tmp_path / "out", "grad_norm")
    assert first > 0
    assert math.isfinite(second)
    if "reward" in keys:
        resolved = yaml.safe_load((tmp_path / "out" / "recipe.yaml").read_text())
        assert resolved["reward"] == yaml.safe_load(keys["reward"])


@pytest.mark.usefixtures("unsanitized")
@pytest.mark.parametrize("name", IMAGE_RECIPES)
def test_an_image_recipe_states_the_memory_that_it_needs(ingot, bench, shapes, tmp_path, name):
    if name.startswith("shapes"):
        keys = image_keys(name, shapes, None, tmp_path) | dict(device="cpu", threads=2)
    else:
        bench("flux_shapes").write_shapes(tmp_path, bench("flux_shapes").FLUX_DEV)
        keys = image_keys(name, tmp_path, PICK_SCORE, tmp_path) | dict(device_memory="1000GiB")
        del keys["dataset"]
    assert_states_its_memory(ingot, name, **keys)
