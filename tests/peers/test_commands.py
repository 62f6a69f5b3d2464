"""The command line: help, results, and what bad input gets."""

import os
import pty
import re
import shutil
import subprocess
from contextlib import suppress

import pytest
import torch
from conftest import ROOT
from runs import mean_loss
from safetensors.torch import load_file, save_file
from tiny_models import chats, edit_json, load_model, make_model, write_rows
from transformers import AutoTokenizer

COMMANDS = ["plan", "train", "eval", "data", "generate", "chat", "serve", "score", "export"]


def test_help_lists_every_command_and_key(ingot):
    assert re.fullmatch(r"ingot \d+\.\d+\.\d+\n", ingot("--version").stdout)
    overview = ingot("--help").stdout
    assert all(f"  {name} " in overview for name in COMMANDS)
    assert overview in ingot(expect=2).stderr
    keys = {
        name: set(re.findall(r"(?m)^  (\w+)=", ingot(name, "--help").stdout)) for name in COMMANDS
    }
    documented = set(re.findall(r"(?m)^\| `(\w+)`", (ROOT / "docs" / "recipes.md").read_text()))
    assert set().union(*keys.values()) == documented
    assert "prompt" in keys["generate"] - keys["train"]
    assert keys["eval"] - keys["train"] == {"reference_model"}
    assert keys["plan"] - keys["train"] == {"card", "devices_per_machine"}


def test_unknown_commands_are_refused(ingot):
    assert "nearest known one is generate" in ingot("genrate", expect=2).stderr


@pytest.mark.host_logic
def test_data_needs_no_weights_and_marks_the_answers(ingot, tiny_run, tmp_path):
    model = shutil.copytree(tiny_run["model"], tmp_path / "model")
    (model / "model.safetensors").unlink()
    keys = dict(model=model, dataset=tiny_run["dataset"])
    tokenizer = AutoTokenizer.from_pretrained(model)
    for row, example in zip(chats(12), ingot.json("data", **keys), strict=True):
        assert example["input_ids"] == tokenizer.apply_chat_template(row["messages"])["input_ids"]
        answers = "".join(turn["content"] + "<|im_end|>" for turn in row["messages"][1::2])
        assert tokenizer.decode([label for label in example["labels"] if label != -100]) == answers
    summary = ingot("data", **keys).stdout
    assert "12 of 12 rows" in summary
    assert "assistant\n⟦There are 0 apples.<|im_end|>⟧\n" in summary


@pytest.mark.parametrize(
    "layout", [dict(batch_size=5), dict(packing=True, max_length=256)], ids=str
)
def test_eval_equals_transformers(ingot, tiny_run, layout):
    examples = ingot.json("data", **tiny_run)
    [result] = ingot.json("eval", **tiny_run | layout, precision="fp32")
    expected = mean_loss(load_model(tiny_run["model"]), examples).item()
    assert result["loss"] == pytest.approx(expected, abs=1e-4)
    assert result["tokens"] == sum(label != -100 for row in examples for label in row["labels"])


def test_generate_prints_the_same_text_in_every_form(ingot, tiny_run):
    keys = dict(model=tiny_run["model"], device=tiny_run["device"], max_new_tokens=30)
    [single] = ingot.json("generate", **keys, prompt="Hello")
    assert len(single["token_ids"]) == len(single["logprobs"])
    streamed = ingot("generate", **keys, prompt="Hello").stdout
    assert streamed.splitlines() == (single["text"] + "\n").splitlines()
    rows = ingot.json("generate", **keys, dataset=tiny_run["dataset"])
    assert [row["row"] for row in rows] == list(range(12))
    printed = ingot("generate", **keys, dataset=tiny_run["dataset"]).stdout
    expected = "".join(f"--- row {row['row']}\n{row['text']}\n" for row in rows)
    assert printed.splitlines() == expected.splitlines()


def test_generate_continues_plain_text_without_a_template(ingot, device, tiny_run, tmp_path):
    model = make_model(tmp_path, chat_template=None)
    keys = dict(model=model, device=device, precision="fp32", temperature=0, max_new_tokens=8)
    prompt = AutoTokenizer.from_pretrained(model)("There are", return_tensors="pt")["input_ids"]
    expected = load_model(model).generate(prompt, max_new_tokens=8, do_sample=False)
    [completion] = ingot.json("generate", **keys, prompt="There are")
    assert completion["token_ids"] == expected[0, prompt.shape[1] :].tolist()
    refusal = ingot("generate", **keys, dataset=tiny_run["dataset"], expect=2).stderr
    assert "chat_template=FILE" in refusal


@pytest.mark.parametrize("name", ["--help", "eval", "data", "generate"])
@pytest.mark.host_logic
def test_a_failed_write_is_an_error(ingot, tiny_run, name):
    words = [f"{key}={value}" for key, value in (tiny_run | {"max_new_tokens": 1}).items()]
    with open("/dev/full", "w") as full:
        command = [ingot.path, name, *(words if name in COMMANDS else [])]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1
    assert "standard output: cannot write" in result.stderr


def on_a_terminal(ingot, *words):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""}
    with subprocess.Popen([ingot.path, *words], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 1 << 16):
                shown += chunk
    os.close(ours)
    return shown.decode()


@pytest.mark.host_logic
def test_control_characters_do_not_reach_the_terminal(ingot, tiny_run, tmp_path):
    rows = chats(1)
    rows[0]["messages"][1]["content"] = "a\x1b[2Jb\x9b2J\x07"
    words = ["data", f"model={tiny_run['model']}", f"dataset={tmp_path / 'rows.jsonl'}"]
    write_rows(tmp_path / "rows.jsonl", rows)
    assert "\x1b[32ma\\u001b[2Jb\\u009b2J\\u0007<|im_end|>\x1b[0m" in on_a_terminal(ingot, *words)
    rows[0]["messages"][1]["role"] = "a\x1b[2Jb\x9b2J\x07"
    write_rows(tmp_path / "rows.jsonl", rows)
    # On a busy machine a line of status appears first, and is erased.
    refusal = on_a_terminal(ingot, *words).replace("\r\x1b[K", "")
    assert "role" in refusal
    assert not re.search("[\x1b\x9b\x07]", refusal)


def break_config(**changes):
    return lambda folder: edit_json(folder / "config.json", **changes)


def break_tensors(changes):
    def change(folder):
        tensors = load_file(folder / "model.safetensors") | changes
        kept = {name: tensor for name, tensor in tensors.items() if tensor is not None}
        save_file(kept, folder / "model.safetensors")

    return change


def break_template(template):
    return lambda folder: edit_json(folder / "tokenizer_config.json", chat_template=template)


def cut(name):
    return lambda folder: os.truncate(folder / name, (folder / name).stat().st_size // 2)


def add_row(name, line):
    return lambda folder: (folder / name).write_text((folder / name).read_text() + line)


NORM = "model.norm.weight"
BAD_FILES = {
    "config cut short": (cut("config.json"), ["config.json", "line"]),
    "architecture": (break_config(model_type="mamba"), ["config.json", "mamba"]),
    "config value": (break_config(hidden_size="wide"), ["config.json", "hidden_size"]),
    "weights cut short": (cut("model.safetensors"), ["model.safetensors"]),
    "tensor missing": (break_tensors({NORM: None}), [NORM]),
    "tensor unused": (break_tensors({"extra.weight": torch.ones(2)}), ["extra.weight"]),
    "tensor misshapen": (break_tensors({NORM: torch.ones(3)}), [NORM, "[3]"]),
    "tensor not finite": (break_tensors({NORM: torch.full([128], torch.nan)}), [NORM]),
    "tokenizer cut short": (cut("tokenizer.json"), ["tokenizer.json", "line"]),
    "tokenizer component": (
        lambda folder: edit_json(folder / "tokenizer.json", normalizer={"type": "BertNormalizer"}),
        ["tokenizer.json", "BertNormalizer"],
    ),
    "template missing": (break_template(None), ["chat_template=FILE"]),
    "template broken": (break_template("{% for %}"), ["tokenizer_config.json", ":1:8"]),
    "row not JSON": (add_row("train.jsonl", '{"messages": ['), ["train.jsonl", "line 13"]),
    "row's role": (
        add_row("train.jsonl", '{"messages": [{"role": "asistant", "content": "Hi"}]}'),
        ["train.jsonl", "line 13", "asistant"],
    ),
    "held-out row": (add_row("eval.jsonl", '{"words": "Hi"}'), ["eval.jsonl", "line 13"]),
}


@pytest.mark.parametrize("fault", BAD_FILES)
@pytest.mark.host_logic
def test_bad_files_are_refused_before_anything_is_written(ingot, tiny_run, tmp_path, fault):
    folder = shutil.copytree(tiny_run["model"], tmp_path / "input")
    data = {
        "dataset": shutil.copy(tiny_run["dataset"], folder / "train.jsonl"),
        "eval_dataset": shutil.copy(tiny_run["dataset"], folder / "eval.jsonl"),
    }
    damage, parts = BAD_FILES[fault]
    damage(folder)
    keys = tiny_run | data | dict(model=folder, output_dir=tmp_path / "out")
    message = ingot("train", **keys, expect=2).stderr
    assert all(part in message for part in parts), message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"lerning_rate": 1}, "learning_rate"),
        ({"batch_size": 0}, "batch_size"),
        ({"use_dora": True}, "use_dora is not supported"),
        ({"ep": 8}, "ep=8 splits experts, and the model has none"),
        ({"max_length": 4}, "max_length"),
        ({"model": "null"}, "model is not set"),
        ({"model": "./absent"}, "./absent: no such folder"),
        ({"dataset": "null"}, "dataset is not set"),
        ({"dataset": "absent.jsonl"}, "absent.jsonl: cannot read"),
        ({"validation_split": 12}, "would leave none of the 12 rows"),
        ({"validation_split": 1.5}, "neither a share below 1 nor a count"),
        ({"validation_split": 2, "eval_dataset": "random"}, "not both"),
        ({"document_masking": False}, "needs task=pretrain"),
        ({"eos_token": "<stop>"}, 'the tokenizer has no token "<stop>"'),
        ({"chat_template": "absent.jinja"}, "absent.jinja: cannot read"),
        ({"output_dir": "null"}, "output_dir is not set"),
        ({"output_dir": f"{__file__}/out"}, "is a file"),
    ],
)
@pytest.mark.host_logic
def test_bad_keys_are_refused_before_anything_is_written(ingot, tiny_run, tmp_path, change, part):
    keys = tiny_run | {"output_dir": tmp_path / "out"} | change
    assert part in ingot("train", **keys, expect=2).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.host_logic
def test_a_runs_folders_are_not_taken_for_its_model(ingot, tiny_run, tmp_path):
    ingot("train", **tiny_run, max_steps=1, output_dir=tmp_path)
    advice = {
        tmp_path: "its folder model/ has",
        tmp_path / "checkpoint-1": "is a checkpoint",
    }
    for folder, part in advice.items():
        assert part in ingot("generate", model=folder, prompt="Hello", expect=2).stderr
    (tmp_path / "model").rename(tmp_path / "elsewhere")
    for folder in [tmp_path, tmp_path / "model"]:
        assert "has not finished" in ingot("generate", model=folder, prompt="Hi", expect=2).stderr
