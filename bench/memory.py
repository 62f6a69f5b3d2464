"""Holds `ingot plan` to the memory that `ingot train` then takes, as measured from outside.

  cpu   the process's peak resident set: the plan is never under, and over by at most 10%
  ranks the same for the fullest of several CPU ranks, in each layout
  gpu   the rise of the card's used memory: never under, and over by at most 3% or 512 MiB;
        and the plan's host memory is never under the peak resident set

Prints a row for each combination of memory_tables.py as it ends. Figures are in MiB.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from card import Card
from materials import Unavailable, copy_tokenizer, find_tokenizer, write_chats
from memory_tables import TABLES, Combination
from option_types import positive
from shapes import Shape
from sides import INGOT, ROOT, Run, RunFailed, Runner, Work, key_words

MIB = 2**20
SHARED_DATA = Path(os.environ.get("INGOT_SHARED_DATA", ROOT.parent / "shared/data"))
SIZE_SETTINGS = ["micro_batch_size", "head_chunks", "offload"]
ROW = "| {:<22} | {:>8} | {:>8} | {:>7} | {:>6} | {:>9} | {:>8} | {:>7} | {}"


def read_of_process(process_id: int, name: str) -> str:
    """Empty once the process has ended."""
    try:
        return Path(f"/proc/{process_id}/{name}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def children(process_id: int) -> list[int]:
    return list(map(int, read_of_process(process_id, f"task/{process_id}/children").split()))


def ranks_of(process_id: int) -> list[int]:
    """The processes that `devices` has had mpirun start, if any."""
    launchers = [
        child for child in children(process_id) if read_of_process(child, "comm") == "mpirun\n"
    ]
    return [rank for launcher in launchers for rank in children(launcher)]


def peak_resident_bytes(process_id: int) -> int:
    """0 once the process has ended. Where the kernel keeps no peak, the size at present."""
    status = read_of_process(process_id, "status")
    sizes = re.findall(r"^Vm(?:HWM|RSS):\s*(\d+) kB", status, re.MULTILINE)
    return 1024 * max(map(int, sizes), default=0)


class MemoryRunner(Runner):
    """Gives each run `resident_bytes`, of its fullest process, and looks at the card more often."""

    sampling_seconds = 0.002

    def sample(self, process: subprocess.Popen[str], run: Run) -> None:
        super().sample(process, run)
        sizes = map(peak_resident_bytes, [process.pid, *ranks_of(process.pid)])
        run.figures["resident_bytes"] = max(run.figures.get("resident_bytes", 0), *sizes)


@dataclass
class Measurement:
    combination: Combination
    plan: dict[str, Any]
    run: Run
    resolved_recipe: str

    def resident_bytes(self) -> int:
        return int(self.run.figures.get("resident_bytes", 0))

    def peak_bytes(self) -> int:
        is_cpu = self.plan["device"] == "cpu"
        return self.resident_bytes() if is_cpu else round(self.run.card_gib * 2**30)

    def faults(self) -> list[str]:
        peak = self.peak_bytes()
        allowed = 0.1 * peak if self.plan["device"] == "cpu" else max(0.03 * peak, 512 * MIB)
        excess = self.plan["peak_bytes"] - peak
        lines = self.resolved_recipe.splitlines()
        agrees = all(f"{key}: {self.plan['settings'][key]}" in lines for key in SIZE_SETTINGS)
        faults = {
            "UNDER": excess < 0,
            "OVER": excess > allowed and not self.combination.hides_data,
            "HOST UNDER": self.plan["device"] != "cpu"
            and self.plan["host_bytes"] < self.resident_bytes(),
            "OTHER SETTINGS": not agrees,
        }
        return [name for name, is_found in faults.items() if is_found]

    def row(self) -> str:
        planned, peak = self.plan["peak_bytes"], self.peak_bytes()
        sizes = [planned, peak, planned - peak, self.plan["host_bytes"], self.resident_bytes()]
        cells = [f"{size / MIB:.1f}" for size in sizes]
        cells.insert(3, f"{planned / max(peak, 1) - 1:.1%}")
        verdict = ", ".join(self.faults()) or "ok"
        return ROW.format(self.combination.name, *cells, f"{self.run.seconds:.1f}", verdict)


def write_pairs(problems: Path, pairs: Path) -> None:
    """Each problem's own answer is preferred to the one before."""
    rows = [json.loads(line) for line in problems.read_bytes().splitlines()]
    with pairs.open("w") as output:
        for other, row in zip(rows, rows[1:], strict=False):
            pair = {"prompt": row["question"], "chosen": row["answer"], "rejected": other["answer"]}
            print(json.dumps(pair), file=output)


def keep_first_step(folder: Path, steps: int) -> None:
    shutil.rmtree(folder / "model")
    for step in range(2, steps + 1):
        shutil.rmtree(folder / f"checkpoint-{step}")
    record = folder / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"finished": False}))


class Bench:
    def __init__(self, options: argparse.Namespace, runner: Runner) -> None:
        self.options = options
        self.runner = runner
        self.tokenizer: Path | None = None
        self.device = "cuda" if options.table == "gpu" else "cpu"

    def dataset(self, kind: str) -> Path | str:
        if kind == "random":
            return kind
        if not self.options.gsm8k.is_file():
            raise Unavailable(f"--gsm8k: {self.options.gsm8k} is absent")
        path = self.runner.scratch / f"{kind}.jsonl"
        if not path.exists() and kind == "pairs":
            write_pairs(self.options.gsm8k, path)
        elif not path.exists():
            write_chats(self.options.gsm8k, path, None)
        return path

    def model_keys(self, combination: Combination) -> dict[str, Any]:
        if not isinstance(combination.model, Shape):
            return {"model": combination.model}
        folder = self.runner.new_folder()
        (folder / "config.json").write_text(json.dumps(combination.model.config()))
        if combination.data != "random":
            self.tokenizer = self.tokenizer or find_tokenizer(self.options.tokenizer)
            copy_tokenizer(self.tokenizer, folder)
        return {"model": folder, "init": "random"}

    def recipe_keys(self, combination: Combination) -> dict[str, Any]:
        keys = {
            "dataset": self.dataset(combination.data),
            "device": self.device,
            "threads": self.options.threads if self.device == "cpu" else None,
            "max_steps": 2 if self.device == "cpu" else 3,
            "lr_scheduler": "constant",
            "warmup_steps": 0,
            "save": "false",
            "output_dir": self.runner.new_folder(),
        }
        return keys | self.model_keys(combination) | combination.keys

    def ingot(self, command: list[str], keys: dict[str, Any], is_cold: bool) -> Run:
        words = key_words(keys)
        work = Work("", 0, 0, 0, 0, self.device)
        cache = None if is_cold else str(self.options.cache or "shared")
        return self.runner.launch([INGOT, *command, *words], self.runner.environment(work, cache))

    def measure(self, combination: Combination) -> Measurement:
        keys = self.recipe_keys(combination)
        if combination.resumes:
            self.ingot(["train"], keys, False)
            keep_first_step(keys["output_dir"], keys["max_steps"])
        planned_keys = keys | ({"dataset": "absent.jsonl"} if combination.hides_data else {})
        plan = json.loads(self.ingot(["plan", "--json"], planned_keys, False).output)
        run = self.ingot(["train"], keys, combination.is_cold)
        resolved_recipe = (keys["output_dir"] / "recipe.yaml").read_text()
        shutil.rmtree(keys["output_dir"])
        return Measurement(combination, plan, run, resolved_recipe)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("table", choices=TABLES)
    add("names", nargs="*", metavar="NAME", help="such as muon or 'wide*'; by default, all")
    add("--threads", type=positive, default=2, help="on the CPU (default: 2)")
    add("--gsm8k", type=Path, default=SHARED_DATA / "gsm8k/train.jsonl", metavar="FILE")
    add("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct", metavar="FOLDER_OR_HUB_ID")
    add("--cache", type=os.path.abspath, metavar="FOLDER", help="keeps kernels for the next time")
    add("--time-limit", type=positive, default=600, metavar="SECONDS", help="for each process")
    options = parser.parse_intermixed_args()
    for name in options.names:
        if not any(fnmatch(combination.name, name) for combination in TABLES[options.table]):
            parser.error(f"there is no combination {name}")
    if not INGOT.is_file():
        parser.error(f"{INGOT} is absent")
    return options


def run_table(bench: Bench, combinations: list[Combination]) -> int:
    """Returns how many are within their bounds."""
    titles = ["Planned", "Measured", "Over", "", "Host plan", "Resident", "Seconds", "Verdict"]
    print(ROW.format("Combination", *titles))
    passed = 0
    for combination in combinations:
        try:
            measurement = bench.measure(combination)
        except (Unavailable, RunFailed) as error:  # the others are still worth their time
            print(f"| {combination.name:<22} | FAILED: {error}", flush=True)
            continue
        print(measurement.row(), flush=True)
        passed += not measurement.faults()
    return passed


def main() -> int:
    options = parse_options()
    try:
        card = Card() if options.table == "gpu" else None
    except OSError as error:
        sys.exit(f"there is no NVIDIA GPU: {error}")
    combinations = [
        combination
        for combination in TABLES[options.table]
        if any(fnmatch(combination.name, name) for name in options.names or ["*"])
    ]
    with tempfile.TemporaryDirectory(prefix="ingot-memory-") as scratch:
        runner = MemoryRunner(Path(scratch), card, options.time_limit)
        passed = run_table(Bench(options, runner), combinations)
    print(f"{passed} of {len(combinations)} are within their bounds")
    return int(passed < len(combinations))


if __name__ == "__main__":
    sys.exit(main())
