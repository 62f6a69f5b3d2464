"""Times a LoRA step of FLUX.1-dev's shape at 512 x 512, beside diffusers and PEFT at their fastest.

1, 2   flow matching on that many images at once: forward, backward, clipping and AdamW
grpo   ingot alone: a whole step of flow_grpo, and its planned memory against the measured
"""

import argparse
import json
import os
import statistics
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from card import Card
from flux_shapes import FLUX_DEV, TINY_FLUX, changed, write_shapes
from memory import Measurement, MemoryRunner
from memory_tables import Combination
from option_types import positive, setting
from peer_process import PeerProcess
from report import Comparison, describe_machine, print_json, print_table
from shapes import LORA_RANK
from sides import INGOT, ROOT, RunFailed, Runner, Work, read_metrics, recipe_keys, scratch_runner

PEER = ROOT / "bench" / "torch_flux.py"
CASES = ["1", "2", "grpo"]


class Bench:
    def __init__(self, runner: Runner, options: argparse.Namespace) -> None:
        self.runner = runner
        self.options = options
        self.pixels, self.tokens = (64, 8) if options.smoke else (512, 512)

    def work(self, case: str) -> Work:
        options = self.options
        batch = 1 if case == "grpo" else int(case)
        warmup, steps = (0, 1) if case == "grpo" else (options.warmup, options.steps)
        shape, device = ("tiny-flux", "cpu") if options.smoke else ("flux.1-dev", "cuda")
        threads = 1 if options.smoke else None
        return Work(shape, batch, self.tokens, warmup, steps, device, threads, LORA_RANK)

    def write_recipe(self, case: str, folder: Path) -> Path:
        configs = TINY_FLUX if self.options.smoke else FLUX_DEV
        keys = recipe_keys(self.work(case)) | {"width": self.pixels, "height": self.pixels}
        if case == "grpo":
            keys |= {"task": "flow_grpo", "dataset": folder / "prompts.txt"}
            keys |= {"reward": "brightness", "num_generations": 4}
        else:
            configs = changed(configs, text_encoder_2={"num_layers": 1})  # it is not timed
            keys |= {"task": "flow_matching", "dataset": folder / "images" / "metadata.jsonl"}
            keys |= {"micro_batch_size": case, "recompute": "none"}
        write_shapes(folder, configs)
        (folder / "prompts.txt").write_text("a red circle\n")
        keys |= {"model": folder / "pipeline", "output_dir": folder / "out"} | dict(
            self.options.key
        )
        lines = [f"{key}: {value}\n" for key, value in keys.items() if value is not None]
        (folder / "recipe.yaml").write_text("".join(lines))
        return folder / "recipe.yaml"

    def start_peer(self, case: str, mode: str) -> PeerProcess:
        work = self.work(case)
        words: list[Any] = [PEER, mode, f"--batch={case}", *["--tiny"] * self.options.smoke]
        words += [f"--pixels={self.pixels}", f"--tokens={self.tokens}"]
        words += [f"--warmup={work.warmup}", f"--steps={work.steps}"]
        return PeerProcess(self.runner, work, words, {"case": case, "side": mode})

    def time_peers(self, cases: list[str]) -> dict[str, list[dict[str, Any]]]:
        """The figures of each variant that gave any. All compile at once, and are timed alone."""
        timed: dict[str, list[dict[str, Any]]] = {case: [] for case in cases}
        with ExitStack() as stack:
            peers = []
            for case in cases:
                for mode in self.options.modes:
                    peers.append(self.start_peer(case, mode))
                    stack.callback(peers[-1].stop)
            deadline = time.perf_counter() + self.options.compile_limit
            for peer in peers:
                peer.line(0, deadline)
            for peer in peers:
                variants = 1 if self.options.smoke else 2
                timed[peer.label["case"]] += peer.measure(self.options.time_limit, variants)
        return timed

    def run_ingot(self, case: str) -> tuple[Measurement, list[dict[str, Any]]]:
        """Also returns the steps' metrics."""
        recipe = self.write_recipe(case, self.runner.new_folder())
        environment = self.runner.environment(self.work(case), self.options.cache or "ingot")
        plan = self.runner.launch([INGOT, "plan", recipe, "--json"], environment).output
        run = self.runner.launch([INGOT, "train", recipe], environment)
        out = recipe.parent / "out"
        steps = [line for line in read_metrics(out) if "grad_norm" in line]
        if not all(step["grad_norm"] for step in steps):
            raise RunFailed("a step's gradient was zero, or not finite")
        resolved = (out / "recipe.yaml").read_text()
        return Measurement(Combination(case, "", {}), json.loads(plan), run, resolved), steps

    def time_ingot(self, case: str, peers: list[dict[str, Any]]) -> Comparison | None:
        label = {"case": case, "side": "ingot"}
        try:
            memory, steps = self.run_ingot(case)
        except RunFailed as error:
            print_json(label | {"failed": str(error)})
            return None
        work = self.work(case)
        times = [step["step_ms" if case == "grpo" else "update_ms"] for step in steps]
        title = f"{work.shape}, {'flow_grpo' if case == 'grpo' else f'batch of {case}'}"
        row = Comparison(title, "median step", "ms", statistics.median(times[work.warmup :]))
        if peers:
            best = min(peers, key=lambda figures: figures["step_ms"])
            row.peer, row.against = best["step_ms"], f"diffusers, {best['variant']}"
        figures = {"step_ms": row.ingot, "each_step_ms": times, "ratio": row.ratio()}
        figures |= {"planned_gib": memory.plan["peak_bytes"] / 2**30}
        figures |= {"peak_gib": memory.peak_bytes() / 2**30, "memory_faults": memory.faults()}
        figures |= {"settings": memory.plan["settings"], "last_step": steps[-1]}
        print_json(label | figures | {"seconds": memory.run.seconds})
        return row

    def compare(self) -> bool:
        """Returns whether every side gave a figure."""
        cases, side = self.options.cases or CASES, self.options.side
        peers = self.time_peers([case for case in cases if case != "grpo" and side != "ingot"])
        if side == "peer":
            return all(peers.values())
        table = [self.time_ingot(case, peers.get(case, [])) for case in cases]
        print_table([row for row in table if row])
        return all(peers.values()) and all(table)


def known_case(word: str) -> str:
    return word if word == "grpo" else str(positive(word))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("cases", nargs="*", type=known_case, metavar="CASE", help="by default, all")
    add("--side", choices=["ingot", "peer"], help="by default, both")
    modes = ["eager", "compiled", "autotuned"]
    add("--modes", nargs="+", choices=modes, default=["compiled"], help="the peer's")
    add("--warmup", type=positive, default=2, help="untimed steps (default: 2)")
    add("--steps", type=positive, default=5, help="timed steps (default: 5)")
    add("--key", type=setting, action="append", default=[], metavar="KEY=VALUE", help="for ingot")
    add("--cache", type=os.path.abspath, metavar="FOLDER", help="keeps ingot's kernels")
    seconds: dict[str, Any] = {"type": positive, "metavar": "SECONDS"}
    add(
        "--compile-limit", default=300, help="for a process that compiles (default: 300)", **seconds
    )
    add("--time-limit", default=90, help="for a peer that has compiled (default: 90)", **seconds)
    add("--write", type=Path, metavar="FOLDER", help="only write ingot's pipelines and recipes")
    add("--smoke", action="store_true", help="try a tiny model on the CPU")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    card = None if options.smoke else Card.find()
    if card is None and not (options.smoke or options.write):
        sys.exit("there is no NVIDIA GPU; --smoke needs none")
    with scratch_runner("flux", options.compile_limit) as plain:
        bench = Bench(MemoryRunner(plain.scratch, card, plain.time_limit), options)
        if options.write:
            for case in options.cases or CASES:
                print(bench.write_recipe(case, options.write.resolve() / case))
            return 0
        if options.side != "peer":  # a peer needs no build
            print_json({"machine": describe_machine(card)})
        return int(not bench.compare())


if __name__ == "__main__":
    sys.exit(main())
