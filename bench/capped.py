"""Trains large models on a GPU under a `device_memory` cap, with every memory setting on auto.

Prints a line of JSON for each run: what was planned, and what NVML and the clock then showed.
With names, runs only those.
"""

import argparse
import json
import sys
from typing import Any

from card import Card
from report import describe_machine, print_json
from shapes import LORA_RANK
from sides import INGOT, RunFailed, Runner, Work, key_words, scratch_runner

TIME_LIMIT_SECONDS = 400


def gpu_work(shape: str, batch: int = 4, length: int = 1024, lora_rank: int = 0) -> Work:
    return Work(shape, batch, length, warmup=1, steps=3, device="cuda", lora_rank=lora_rank)


# The work, the cap in GiB, and further keys.
RUNS: dict[str, tuple[Work, int, dict[str, Any]]] = {
    "1.7b-full": (gpu_work("qwen3-1.7b"), 16, {}),
    "1.7b-long": (gpu_work("qwen3-1.7b", 1, 32768), 40, {}),
    "7b-lora": (gpu_work("qwen2.5-7b", lora_rank=LORA_RANK), 20, {}),
    "7b-qlora": (gpu_work("qwen2.5-7b", lora_rank=LORA_RANK), 10, {"quantize": "nf4"}),
    "7b-full": (gpu_work("qwen2.5-7b"), 40, {}),
}


def plan(runner: Runner, work: Work, keys: dict[str, Any]) -> dict[str, Any]:
    keys = keys | {
        "model": runner.model_folder(work.shape),
        "dataset": "random",
        "batch_size": work.batch,
        "max_length": work.length,
        "lora_rank": work.lora_rank,
        "save": "false",
    }
    words = key_words(keys)
    result: dict[str, Any] = json.loads(runner.launch([INGOT, "plan", "--json", *words]).output)
    return result


def measure(runner: Runner, name: str) -> bool:
    """Returns whether the run stayed under its cap."""
    work, cap_gib, keys = RUNS[name]
    keys = keys | {"device_memory": f"{cap_gib}GiB"}
    planned = plan(runner, work, keys)
    run = runner.ingot(work, "capped", **keys)
    print_json(
        {
            "run": name,
            "cap_gib": cap_gib,
            "planned_gib": planned["peak_bytes"] / 2**30,
            "measured_gib": run.card_gib,
            "estimated_ms": planned["step_ms"],
            "step_ms": run.figures["step_ms"],
            "tokens_per_s": round(1000 * work.batch * work.length / run.figures["step_ms"]),
            "first_step_s": run.first_step_seconds,
            "host_gib": planned["host_bytes"] / 2**30,
            "settings": planned["settings"],
            "recomputed": planned["reasons"]["recompute"],
        }
    )
    return run.card_gib <= cap_gib


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(RUNS))
    names = parser.parse_args().names or list(RUNS)
    for name in set(names) - set(RUNS):
        parser.error(f"there is no run {name}")
    card = Card()
    print_json({"machine": describe_machine(card)})
    has_failed = False
    with scratch_runner("capped", TIME_LIMIT_SECONDS, card) as runner:
        for name in names:
            try:
                has_failed |= not measure(runner, name)
            except RunFailed as error:
                print_json({"run": name, "failed": str(error)})
                has_failed = True
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
