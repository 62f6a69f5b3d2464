"""Times a whole GRPO step beside one made of transformers' `generate` and a compiled update.

  ingot     task=grpo
  stock     torch_grpo.py with transformers' own attention
  grouped   the same with an attention that spares `generate` a copy of its cache at each token

Each side runs in a fresh process, and gets a line of JSON as it ends. A table follows.
docs/benchmarks.md has the method.
"""

import argparse
import json
import math
import shutil
import statistics
import sys
import traceback
from dataclasses import asdict, replace
from typing import Any

from card import Card
from grpo_work import GrpoWork
from option_types import positive, setting
from report import Comparison, describe_machine, print_json, print_table
from sides import BYTE_TOKENIZER, INGOT, ROOT, Run, RunFailed, Runner, Work, scratch_runner

SIDES = ["ingot", "stock", "grouped"]
PEER = ROOT / "bench" / "torch_grpo.py"
SMOKE = GrpoWork("tiny", prompts=2, samples=4, prompt=8, new=8, steps=2)


class Sides:
    def __init__(self, work: GrpoWork, options: argparse.Namespace, runner: Runner) -> None:
        self.work = work
        self.options = options
        self.runner = runner
        device = "cuda" if runner.card else "cpu"
        length = work.prompt + work.new
        self.training = Work(work.shape, work.prompts, length, work.warmup, work.steps, device)

    def ingot(self) -> Run:
        """The model has no stop id and no chat template, so nothing ends a completion early."""
        work = self.work
        folder = self.runner.model_folder(work.shape)
        shutil.copy(BYTE_TOKENIZER / "tokenizer.json", folder)
        with (folder / "prompts.jsonl").open("w") as output:
            for step in range(work.warmup + work.steps):
                for prompt in work.prompts_of_step(step):
                    print(json.dumps({"input_ids": prompt}), file=output)
        keys = {
            "task": "grpo",
            "model": folder,
            "dataset": folder / "prompts.jsonl",
            "shuffle": "false",
            "reward": f"{ROOT}/bench/grpo_work.py:reward",
            "num_generations": work.samples,
            "max_new_tokens": work.new,
            "speculate": "none",  # drafts from random weights say nothing about a real model's
        }
        return self.runner.ingot(self.training, None, **keys | dict(self.options.key))

    def peer(self, mode: str) -> Run:
        options = asdict(self.work) | {"micro-batch": self.options.micro_batch}
        words = [f"--{name}={value}" for name, value in options.items()]
        # The modes have the same update, so they share its kernels.
        return self.runner.script([PEER, mode, *words], self.training, cache="peer")

    def measure(self, side: str) -> dict[str, Any]:
        run = self.ingot() if side == "ingot" else self.peer(side)
        steps = run.figures["steps"]
        timed = steps[self.work.warmup :]
        return {
            "side": side,
            "step_ms": statistics.median(step["step_ms"] for step in timed),
            "rollout_ms": statistics.median(step["rollout_ms"] for step in timed),
            "update_ms": statistics.median(step["step_ms"] - step["rollout_ms"] for step in timed),
            "each_step_ms": [round(step["step_ms"], 1) for step in steps],
            "grad_norm": timed[-1]["grad_norm"],
            "card_gib": run.card_gib,
            "process_s": run.seconds,
            "faults": sorted({fault for step in timed for fault in faults_of(step, self.work)}),
        }


def faults_of(step: dict[str, Any], work: GrpoWork) -> list[str]:
    """Why a timed step is not the work that was asked for."""
    checks = {
        "not all tokens were sampled": step["completion_tokens"] != work.completions * work.new,
        "a group's rewards were equal": step["no_variance_share"] > 0,
        "the gradient was 0 or not finite": not 0 < step["grad_norm"] < math.inf,
        "a timed step compiled: raise --warmup": step.get("compiled_graphs", 0) > 0,
        "generate ran without its CUDA graph": step.get("unrecorded_graphs", 0) > 0,
    }
    return [fault for fault, is_found in checks.items() if is_found]


def comparisons(work: GrpoWork, ours: dict[str, Any], theirs: dict[str, Any]) -> list[Comparison]:
    measures = {"step_ms": "median step", "rollout_ms": "its sampling", "update_ms": "its update"}
    against = f"{PEER.name} {theirs['side']}"
    return [
        Comparison(str(work), measure, "ms", ours[key], theirs[key], against)
        for key, measure in measures.items()
    ]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("sides", nargs="*", metavar="SIDE", help="by default, all three")
    add("--warmup", type=positive, help="untimed steps (default: 1)")
    add("--steps", type=positive, help="timed steps (default: 3)")
    add("--micro-batch", type=positive, default=8, help="the peer's, in completions (default: 8)")
    add("--key", type=setting, action="append", default=[], metavar="KEY=VALUE", help="for ingot")
    add("--time-limit", type=positive, default=600, metavar="SECONDS", help="for each process")
    add("--smoke", action="store_true", help="try a tiny model, even with no GPU")
    options = parser.parse_args()
    for name in set(options.sides) - set(SIDES):
        parser.error(f"there is no side {name}")
    if not INGOT.is_file():
        parser.error(f"{INGOT} is absent")
    return options


def main() -> int:
    options = parse_options()
    card = Card.find()
    if card is None and not options.smoke:
        print("there is no NVIDIA GPU; --smoke needs none", file=sys.stderr)
        return 1
    work = SMOKE if options.smoke else GrpoWork()
    work = replace(work, warmup=options.warmup or work.warmup, steps=options.steps or work.steps)
    print_json({"machine": describe_machine(card), "work": str(work)})

    names = [name for name in SIDES if name in options.sides or not options.sides]
    sound: dict[str, dict[str, Any]] = {}
    table = []
    with scratch_runner("grpo", options.time_limit, card) as runner:
        sides = Sides(work, options, runner)
        for name in names:
            try:
                line = sides.measure(name)
            except Exception as error:  # the other sides are still worth their time
                print_json({"side": name, "failed": str(error).partition("\n")[0]})
                traceback.print_exception(error, limit=0 if isinstance(error, RunFailed) else None)
                continue
            if not line["faults"]:
                sound[name] = line
            if name != "ingot" and {"ingot", name} <= sound.keys():
                line["ratio"] = line["step_ms"] / sound["ingot"]["step_ms"]
                table += comparisons(work, sound["ingot"], line)
            print_json(line)
    if table:
        print_table(table)
    return int(len(sound) < len(names))


if __name__ == "__main__":
    sys.exit(main())
