"""Times ingot beside PyTorch, each run in a fresh process. docs/benchmarks.md has the method.

  tuned      Qwen3-1.7B, 4 x 1024, against the fastest PyTorch: step time and peak memory
  long       the same at 4 x 4096
  chats      an epoch of GSM8K, 24 rows a step, against eager transformers on padded batches
  compiled   Qwen3-1.7B, 4 x 1024, against torch.compile: step time, and launch to first step
  lora       the same with LoRA on all linear layers, against PEFT under torch.compile
  kernels    generated kernels that take over 1% of that step, against the speed of a copy
  fp8        that step in each FP8 recipe, against ingot's own in bf16
  fp8_tuned  the fastest recipe, with moments in bf16, against the fastest PyTorch in bf16
  gpu        all of the above
  cpu        SmolLM2-135M, 2 x 512, on the CPU against torch.compile
  scaling    the same for ingot alone, on 1 to 16 threads
  masked     the same for ingot alone, with a loss on half of the tokens against nearly all

Prints a line of JSON for each comparison as it ends, and then a table.
"""

import argparse
import json
import statistics
import sys
import traceback
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from card import Card
from materials import Unavailable, copy_tokenizer, find_tokenizer, write_chats
from option_types import positive
from report import (
    Comparison,
    core_count,
    describe_machine,
    print_comparison,
    print_json,
    print_table,
)
from shapes import LORA_RANK
from sides import (
    BYTE_TOKENIZER,
    INGOT,
    OWN_PEER,
    ROOT,
    Run,
    RunFailed,
    Runner,
    Work,
    key_words,
    scratch_runner,
)

GPU_CASES = ["tuned", "long", "chats", "compiled", "lora", "kernels", "fp8", "fp8_tuned"]
FP8_RECIPES = ["fp8", "fp8_delayed", "fp8_block"]
CASES = [*GPU_CASES, "cpu", "scaling", "masked"]
PROFILED_RUN_STEPS = 6  # three to warm up, and three that are traced


class Cases:
    """A method for each case. They share their runs, so that nothing is measured twice."""

    def __init__(self, options: argparse.Namespace, runner: Runner) -> None:
        self.options = options
        self.runner = runner
        self.peers: list[Path] = options.peer or [OWN_PEER]
        self.ingot_runs: dict[Work, Run] = {}
        self.peer_modes: set[str] = set()  # that have run on the GPU

    def adjusted(self, work: Work) -> Work:
        if self.options.smoke:
            work = replace(work, shape="tiny", length=work.length // 32, warmup=1, steps=2)
        warmup = work.warmup if self.options.warmup is None else self.options.warmup
        return replace(work, warmup=warmup, steps=self.options.steps or work.steps)

    def gpu_work(self, length: int = 1024, warmup: int = 10, steps: int = 20) -> Work:
        if self.runner.card is None and not self.options.smoke:
            raise Unavailable("there is no NVIDIA GPU")
        device = "cuda" if self.runner.card else "cpu"
        return self.adjusted(Work("qwen3-1.7b", 4, length, warmup, steps, device))

    def cpu_work(self, threads: int) -> Work:
        return self.adjusted(Work("smollm2-135m", 2, 512, 2, 5, "cpu", threads))

    def ingot(self, work: Work) -> Run:
        """With its libraries in the file cache, and no kernel cached but of its twin in bf16."""
        if work not in self.ingot_runs:
            plain = replace(work, precision=None, optimizer_state=None)
            if all(earlier.device != work.device for earlier in self.ingot_runs):
                self.runner.ingot(replace(plain, shape="tiny", length=64, warmup=0, steps=1))
            self.ingot_runs[work] = self.runner.ingot(work, cache=f"ingot {plain}")
        return self.ingot_runs[work]

    def peer(self, script: Path, mode: str, work: Work) -> Run:
        # Only `compiled` has its start timed, so the runs of `tuned` may share their kernels.
        run = self.runner.peer(script, mode, work, cache="tuned" if mode == "tuned" else None)
        if work.threads is None:
            self.peer_modes.add(mode)
        return run

    def warm_peer_files(self, work: Work) -> None:
        """Loads what earlier cases have not: `tuned` used the compiler, `padded` transformers."""
        if not {"tuned", "padded"} <= self.peer_modes:
            mode = "eager" if "tuned" in self.peer_modes else "compiled"
            self.peer(OWN_PEER, mode, replace(work, shape="tiny", length=64, warmup=0, steps=1))

    def compare_steps(self, work: Work, theirs: Run, against: str) -> Iterator[Comparison]:
        ours = self.ingot(work)
        step_ms = ours.figures["step_ms"]
        details = {"warmup": work.warmup, "steps": work.steps}
        details["ingot_tokens_per_s"] = round(1000 * work.batch * work.length / step_ms)
        yield Comparison(
            str(work), "median step", "ms", step_ms, theirs.figures["step_ms"], against, details
        )
        if work.device == "cuda":
            measure = "peak memory on the card"
            yield Comparison(str(work), measure, "GiB", ours.card_gib, theirs.card_gib, against)
            tensors_gib = theirs.figures["peak_gib"]
            against += ", its tensors alone"
            yield Comparison(str(work), measure, "GiB", ours.card_gib, tensors_gib, against)

    def against_peers(self, work: Work, mode: str) -> Iterator[Comparison]:
        self.ingot(work)
        for script in self.peers:
            theirs = self.peer(script, mode, work)
            yield from self.compare_steps(work, theirs, f"{script.name} {mode}")

    def tuned(self) -> Iterator[Comparison]:
        return self.against_peers(self.gpu_work(), "tuned")

    def long(self) -> Iterator[Comparison]:
        return self.against_peers(self.gpu_work(4096, warmup=4, steps=10), "tuned")

    def cpu(self) -> Iterator[Comparison]:
        return self.against_peers(self.cpu_work(self.options.threads), "compiled")

    def compiled(self) -> Iterator[Comparison]:
        work = self.gpu_work()
        our_start = self.ingot(work).first_step_seconds
        assert our_start is not None
        self.warm_peer_files(work)
        for script in self.peers:
            theirs = self.peer(script, "compiled", work)
            against = f"{script.name} compiled"
            yield from self.compare_steps(work, theirs, against)
            their_start = theirs.first_step_seconds
            if their_start is None:
                their_start = theirs.figures["first_step_s"]
                against += ", by its own clock"
            measure = "launch to end of first step"
            yield Comparison(str(work), measure, "s", our_start, their_start, against)

    def lora(self) -> Iterator[Comparison]:
        work = replace(self.gpu_work(), lora_rank=LORA_RANK)
        theirs = self.peer(OWN_PEER, "lora", work)
        return self.compare_steps(work, theirs, f"{OWN_PEER.name} lora")

    def fp8_works(self) -> list[Work]:
        work = (
            replace(self.gpu_work(), shape="tiny-blocks") if self.options.smoke else self.gpu_work()
        )
        return [replace(work, precision=recipe) for recipe in self.options.recipes]

    def fp8(self) -> Iterator[Comparison]:
        for work in self.fp8_works():
            plain, ours = self.ingot(replace(work, precision=None)), self.ingot(work)
            against = "ingot in bf16"
            times = ours.figures["step_ms"], plain.figures["step_ms"]
            losses = {"loss": ours.figures["steps"][-1]["loss"]}
            losses["bf16_loss"] = plain.figures["steps"][-1]["loss"]
            yield Comparison(str(work), "median step", "ms", *times, against, losses)
            if work.device == "cuda":
                measure = "peak memory on the card"
                yield Comparison(str(work), measure, "GiB", ours.card_gib, plain.card_gib, against)

    def fp8_tuned(self) -> Iterator[Comparison]:
        works = self.fp8_works()
        if len(works) > 1:
            works.sort(key=lambda work: self.ingot(work).figures["step_ms"])
        return self.against_peers(replace(works[0], optimizer_state="bf16"), "tuned")

    def scaling(self) -> Iterator[Comparison]:
        alone = self.ingot(self.cpu_work(1)).figures["step_ms"]
        for threads in (count for count in (1, 2, 4, 8, 16) if count <= core_count()):
            work = self.cpu_work(threads)
            step_ms = self.ingot(work).figures["step_ms"]
            yield Comparison(str(work), "median step", "ms", step_ms, alone, "ingot on 1 thread")

    def masked(self) -> Iterator[Comparison]:
        """The two kinds of batch take turns in one run, so that the machine's drift hits both."""
        work = self.adjusted(replace(self.cpu_work(self.options.threads), steps=12))
        folder = self.runner.model_folder(work.shape)
        copy_tokenizer(BYTE_TOKENIZER, folder)
        chats = folder / "chats.jsonl"
        with chats.open("w") as output:
            for asked in [work.length // 2] * work.batch + [1] * work.batch:
                turns = [("user", "q" * asked), ("assistant", "a" * work.length)]  # cut to length
                messages = [{"role": role, "content": text} for role, text in turns]
                print(json.dumps({"messages": messages}), file=output)
        run = self.runner.ingot(work, model=folder, dataset=chats, shuffle="false")
        timed = list(enumerate(run.figures["each_step_ms"]))[work.warmup :]
        half, full = (
            statistics.median(ms for step, ms in timed if step % 2 == turn) for turn in (0, 1)
        )
        yield Comparison(str(work), "median step, half masked", "ms", half, full, "ingot, unmasked")

    def prepare_chats(self, shape: str) -> tuple[dict[str, Path], Path]:
        """ingot's keys for the chats, and a file of the tokens and labels that it makes of them."""
        if not self.options.gsm8k.is_file():
            raise Unavailable(f"--gsm8k: {self.options.gsm8k} is absent")
        folder = self.runner.model_folder(shape)
        copy_tokenizer(find_tokenizer(self.options.tokenizer), folder)
        keys = {"model": folder, "dataset": folder / "chats.jsonl"}
        write_chats(self.options.gsm8k, keys["dataset"], 5 if self.options.smoke else None)
        examples = folder / "examples.jsonl"
        examples.write_text(self.runner.launch([INGOT, "data", "--json", *key_words(keys)]).output)
        return keys, examples

    def chats(self) -> Iterator[Comparison]:
        work = replace(self.gpu_work(), batch=2 if self.options.smoke else 24, warmup=0)
        keys, examples = self.prepare_chats(work.shape)
        epoch = {"packing": "false", "shuffle": "false", "max_length": None, "max_steps": None}
        ours = self.runner.ingot(work, None, **keys, **epoch)
        our_times = ours.figures["each_step_ms"]
        count = min(self.options.chat_steps or len(our_times), len(our_times))
        theirs = self.runner.peer(OWN_PEER, "padded", replace(work, steps=count), examples=examples)
        self.peer_modes.add("padded")
        their_times = theirs.figures["each_step_ms"]
        assert len(their_times) == count

        label = f"{work.shape}, GSM8K, {work.batch} rows a step, {work.device}"
        against = f"{OWN_PEER.name} padded"
        span = f"all {count}" if count == len(our_times) else f"first {count} of {len(our_times)}"
        details = {
            "ingot_epoch_s": sum(our_times) / 1000,
            "ingot_epoch_tokens": ours.figures["tokens"],
            "ingot_process_s": ours.seconds,
            "peer_process_s": theirs.seconds,
            "peer_split_steps": theirs.figures["split_steps"],
        }
        both = our_times[:count], their_times
        our_total, their_total = (sum(times) / 1000 for times in both)
        yield Comparison(label, f"{span} steps", "s", our_total, their_total, against, details)
        our_median, their_median = map(statistics.median, both)
        yield Comparison(label, f"median of {span}", "ms", our_median, their_median, against)

    def kernels(self) -> Iterator[Comparison]:
        work = self.gpu_work()
        folder = self.runner.new_folder()
        profiled = replace(work, warmup=0, steps=PROFILED_RUN_STEPS)
        self.runner.ingot(profiled, f"ingot {work}", profile="true", output_dir=folder)
        profile = json.loads((folder / "profile.json").read_text())
        copy_rate = profile["copy_bytes_per_second"] / 1e9
        for kernel in profile["kernels"]:
            if kernel["generated"] and kernel["share"] > 0.01:
                measure = f"{kernel['share']:.1%}: {kernel['layer']} {kernel['phase']}"
                rate = kernel["bytes_per_second"] / 1e9
                details = {key: kernel[key] for key in ("name", "calls", "ms")}
                yield Comparison(str(work), measure, "GB/s", rate, copy_rate, "a copy", details)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="by default, all that this machine can run")
    add("--threads", type=positive, default=2, help="for the case `cpu` (default: 2)")
    add("--warmup", type=positive, help="untimed steps, instead of each case's own number")
    add("--steps", type=positive, help="timed steps, likewise")
    add("--recipes", nargs="+", choices=FP8_RECIPES, default=FP8_RECIPES, help="for the FP8 cases")
    add("--chat-steps", type=positive, metavar="N", help="compare the first N steps of chats only")
    add("--gsm8k", type=Path, default=ROOT.parent / "shared/data/gsm8k/train.jsonl", metavar="FILE")
    add("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct", metavar="FOLDER_OR_HUB_ID")
    add(
        "--peer",
        type=Path,
        action="append",
        metavar="SCRIPT",
        help="a peer to run instead of torch_peer.py, with the same command line; may be repeated",
    )
    add("--time-limit", type=positive, default=600, metavar="SECONDS", help="for each process")
    add("--smoke", action="store_true", help="try the cases on a tiny model, even with no GPU")
    options = parser.parse_args()
    for name in set(options.cases) - {*CASES, "gpu"}:
        parser.error(f"there is no case {name}")
    for path in [INGOT, *(options.peer or [])]:
        if not path.is_file():
            parser.error(f"{path} is absent")
    return options


def main() -> int:
    options = parse_options()
    named = set(options.cases) | set(GPU_CASES if "gpu" in options.cases else [])
    card = Card.find()
    print_json({"machine": describe_machine(card)})

    comparisons = []
    has_failed = False
    with scratch_runner("speed", options.time_limit, card) as runner:
        cases = Cases(options, runner)
        for name in (name for name in CASES if name in named or not named):
            try:
                for comparison in getattr(cases, name)():
                    print_comparison(name, comparison)
                    comparisons.append(comparison)
            except Unavailable as reason:
                print_json({"case": name, "skipped": str(reason)})
                has_failed |= name in named
            except Exception as error:  # the other cases are still worth their time
                print_json({"case": name, "failed": str(error).partition("\n")[0]})
                traceback.print_exception(error, limit=0 if isinstance(error, RunFailed) else None)
                has_failed = True
    print_table(comparisons)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
