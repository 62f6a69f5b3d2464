"""Pre-trains one model in bf16 with two seeds and in each 8-bit recipe, and compares the losses.

The recipes have the first seed's weights and batches. All runs share the device at once. CORPUS is
what dictionary.py makes. OUTPUT gets the held-out losses as losses.json, and as loss.svg.

Prints a line of JSON for each run. The exit code is 1 if a recipe fails, or ends over 1% from bf16.
"""

import argparse
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dictionary import COUNTS_FILE, HELD_OUT_FILE, TOKENIZER_FILES, TRAINING_FILE
from precision_plot import BASELINE, GOAL_PERCENT, OTHER_SEED, Curve, draw_losses, percent_above
from report import core_count, print_json
from sides import INGOT, RunFailed, Runner, key_words, read_metrics, scratch_runner

RECIPES = ["fp8", "fp8_delayed", "fp8_block", "mxfp8", "hif8"]
EVALUATIONS = 10


def shared_keys(runner: Runner, options: argparse.Namespace) -> list[str]:
    model = runner.model_folder(options.shape)
    for name in TOKENIZER_FILES:
        shutil.copy(options.corpus / name, model)
    keys = {
        "task": "pretrain",
        "model": model,
        "init": "random",
        "dataset": options.corpus / TRAINING_FILE,
        "eval_dataset": options.corpus / HELD_OUT_FILE,
        "batch_size": options.batch,
        "micro_batch_size": options.batch,
        "max_length": options.length,
        "max_steps": options.steps,
        "eval_steps": max(1, options.steps // EVALUATIONS),
        "learning_rate": 4e-4,
        "lr_scheduler": "cosine",
        "warmup_steps": options.steps // 10,
        "adam_beta2": 0.95,
        "device": options.device,
        "threads": max(1, core_count() // 4),
        "tune": "false",  # the runs would measure each other
        "save": "false",
    }
    return key_words(keys) + options.keys


def train(runner: Runner, keys: list[str], name: str) -> Curve | None:
    folder = runner.new_folder()
    precision = name if name in RECIPES else "bf16"
    own = [f"precision={precision}", f"seed={1 + (name == OTHER_SEED)}", f"output_dir={folder}"]
    try:
        run = runner.launch([INGOT, "train", *keys, *own])
    except RunFailed as error:  # the other runs are still worth their time
        print(error, file=sys.stderr)
        return None
    lines = read_metrics(folder)
    skipped = sum(line.get("grad_norm", 0) is None for line in lines)
    curve = [(line["step"], line["eval_loss"]) for line in lines if "eval_loss" in line]
    print(f"{name}: {run.seconds:.0f} s, {skipped} steps skipped: {curve}", file=sys.stderr)
    return curve if all(loss is not None for _, loss in curve) else None


def report(curves: dict[str, Curve]) -> bool:
    """Whether each recipe is within the goal."""
    gaps = {name: percent_above(curve, curves[BASELINE])[-1][1] for name, curve in curves.items()}
    for name, curve in curves.items():
        print_json({"run": name, "held_out_loss": curve[-1][1], "percent_above_bf16": gaps[name]})
    return all(abs(gap) <= GOAL_PERCENT for name, gap in gaps.items() if name in RECIPES)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("corpus", type=Path, metavar="CORPUS")
    add("output", type=Path, metavar="OUTPUT")
    add("keys", nargs="*", metavar="KEY=VALUE", help="more recipe keys, for all runs")
    add("--recipes", nargs="*", choices=RECIPES, default=RECIPES)
    add("--shape", default="qwen3-100m", help="a name in shapes.py (default: qwen3-100m)")
    add("--steps", type=int, default=1000, help="(default: 1000)")
    add("--batch", type=int, default=8, help="windows in a step (default: 8)")
    add("--length", type=int, default=512, help="of a window (default: 512)")
    add("--device", default="cuda", help="(default: cuda)")
    add("--at-once", type=int, metavar="N", help="run no more than so many together")
    add("--time-limit", type=int, default=3600, metavar="SECONDS", help="for each run")
    options = parser.parse_args()
    tokens = json.loads((options.corpus / COUNTS_FILE).read_text())[TRAINING_FILE]
    if options.steps * options.batch * options.length > tokens:
        parser.error(f"that is more than one epoch of the corpus's {tokens} tokens")
    return options


def main() -> int:
    options = parse_options()
    names = [BASELINE, OTHER_SEED, *options.recipes]
    options.output.mkdir(parents=True, exist_ok=True)
    with (
        scratch_runner("precision", options.time_limit) as runner,
        ThreadPoolExecutor(options.at_once or len(names)) as pool,
    ):
        keys = shared_keys(runner, options)
        outcomes = list(pool.map(lambda name: train(runner, keys, name), names))
    curves = {name: curve for name, curve in zip(names, outcomes, strict=True) if curve}
    (options.output / "losses.json").write_text(json.dumps(curves))
    for name in (name for name in names if name not in curves):
        print_json({"run": name, "failed": True})
    if BASELINE not in curves:
        return 1
    is_near = report(curves)
    (options.output / "loss.svg").write_text(draw_losses(curves))
    return int(not is_near or len(curves) < len(names))


if __name__ == "__main__":
    sys.exit(main())
