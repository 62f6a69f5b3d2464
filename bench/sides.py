"""Runs one side of a comparison, ingot or a PyTorch peer, in a fresh process, and watches it."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from card import Card
from expert_shapes import FAMILIES
from shapes import LEARNING_RATE, SHAPES, WEIGHT_DECAY

ROOT = Path(__file__).resolve().parents[1]
INGOT = Path(os.environ.get("INGOT_BUILD", ROOT / "build")).resolve() / "ingot"
OWN_PEER = ROOT / "bench" / "torch_peer.py"
BYTE_TOKENIZER = ROOT / "recipes/demo/tiny-model"
CACHES = ["INGOT_CACHE", "CUDA_CACHE_PATH", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"]
SAMPLING_SECONDS = 0.05


class RunFailed(Exception):
    pass


@dataclass(frozen=True)
class Work:
    """Steps on `batch` rows of `length` random tokens."""

    shape: str
    batch: int
    length: int
    warmup: int
    steps: int
    device: str
    threads: int | None = None
    lora_rank: int = 0
    precision: str | None = None  # these two are ingot's alone
    optimizer_state: str | None = None

    def __str__(self) -> str:
        place = self.device if self.threads is None else f"{self.threads} CPU threads"
        method = f", LoRA of rank {self.lora_rank}" if self.lora_rank else ""
        method += f", {self.precision}" if self.precision else ""
        method += f", moments in {self.optimizer_state}" if self.optimizer_state else ""
        return f"{self.shape}{method}, {self.batch} x {self.length}, {place}"


@dataclass
class Run:
    output: str = ""
    messages: list[str] = field(default_factory=list)
    seconds: float = 0
    first_step_seconds: float | None = None  # from the launch to the line "step 1/..."
    card_gib: float = 0  # the most that the card's memory rose
    figures: dict[str, Any] = field(default_factory=dict)  # step_ms, and what else it reports


def read_messages(stream: IO[str], launch: float, run: Run) -> None:
    for line in stream:
        run.messages.append(line)
        if run.first_step_seconds is None and line.startswith("step 1/"):
            run.first_step_seconds = time.perf_counter() - launch


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def key_words(keys: dict[str, Any]) -> list[str]:
    """For ingot's command line. A key that is None keeps its default."""
    return [f"{key}={value}" for key, value in keys.items() if value is not None]


def recipe_keys(work: Work) -> dict[str, Any]:
    """All but the folders. One that is None keeps ingot's default."""
    return {
        "init": "random",
        "dataset": "random",
        "batch_size": work.batch,
        "max_length": work.length,
        "max_steps": work.warmup + work.steps,
        "learning_rate": LEARNING_RATE,
        "weight_decay": WEIGHT_DECAY,
        "lr_scheduler": "constant",
        "warmup_steps": 0,
        "lora_rank": work.lora_rank,
        "precision": work.precision,
        "optimizer_state": work.optimizer_state,
        "device": work.device,
        "threads": work.threads,
        "save": "false",
    }


class Runner:
    """Keeps all that the runs write, their compiled kernels too, below `scratch`."""

    sampling_seconds = SAMPLING_SECONDS

    def __init__(self, scratch: Path, card: Card | None, time_limit: float) -> None:
        self.scratch = scratch
        self.card = card
        self.idle_gib = card.used_gib() if card else 0
        self.time_limit = time_limit

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def model_folder(self, shape: str) -> Path:
        folder = self.new_folder()
        config = FAMILIES[shape].config if shape in FAMILIES else SHAPES[shape].config()
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    def environment(self, work: Work, cache: str | None) -> dict[str, str]:
        """Runs that give the same `cache` share compiled kernels. With None, all are cold."""
        caches = self.scratch / cache if cache else self.new_folder()
        environment = os.environ | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}  # as NVML counts
        for name in CACHES:
            (caches / name).mkdir(parents=True, exist_ok=True)
            environment[name] = str(caches / name)
        if work.device == "cpu":
            environment["CUDA_VISIBLE_DEVICES"] = ""
        if work.threads is not None:
            environment["OMP_NUM_THREADS"] = environment["MKL_NUM_THREADS"] = str(work.threads)
        return environment

    def sample(self, process: subprocess.Popen[str], run: Run) -> None:
        """Is called again and again while the process runs."""
        if self.card is not None:
            run.card_gib = max(run.card_gib, self.card.used_gib() - self.idle_gib)

    def wait(self, process: subprocess.Popen[str], launch: float, run: Run) -> None:
        try:
            while process.poll() is None and time.perf_counter() < launch + self.time_limit:
                self.sample(process, run)
                time.sleep(self.sampling_seconds)
        finally:
            process.kill()
        run.seconds = time.perf_counter() - launch

    def launch(self, words: list[Any], environment: dict[str, str] | None = None) -> Run:
        command = [str(word) for word in words]
        run = Run()
        with tempfile.TemporaryFile("w+") as output, ThreadPoolExecutor(1) as reader:
            launch = time.perf_counter()
            with subprocess.Popen(
                command, stdout=output, stderr=subprocess.PIPE, env=environment, errors="replace"
            ) as process:
                assert process.stderr is not None
                reading = reader.submit(read_messages, process.stderr, launch, run)
                self.wait(process, launch, run)
                reading.result()
            output.seek(0)
            run.output = output.read()
        if process.returncode != 0:
            ending = f"ended with status {process.returncode} after {run.seconds:.0f} s"
            raise RunFailed(f"{' '.join(command)} {ending}:\n{''.join(run.messages[-25:])}")
        return run

    def ingot(self, work: Work, cache: str | None = None, **changes: Any) -> Run:
        """`changes` are recipe keys. One that is None keeps ingot's default."""
        folders = {"model": self.model_folder(work.shape), "output_dir": self.new_folder()}
        keys = recipe_keys(work) | folders | changes
        run = self.launch([INGOT, "train", *key_words(keys)], self.environment(work, cache))

        steps = read_metrics(Path(str(keys["output_dir"])))
        if any(step["grad_norm"] is None for step in steps):
            raise RunFailed(f"{work}: ingot skipped a step, as its gradient was not finite")
        times = [step["step_ms"] for step in steps]
        run.figures = {
            "step_ms": statistics.median(times[work.warmup :]),
            "each_step_ms": times,
            "tokens": sum(step["tokens"] for step in steps),
            "steps": steps,
        }
        return run

    def peer(
        self, script: Path, mode: str, work: Work, cache: str | None = None, **more: Any
    ) -> Run:
        options = {"shape": work.shape, "batch": work.batch, "seq": work.length}
        options |= {"warmup": work.warmup, "steps": work.steps} | more
        words = [f"--{name}={value}" for name, value in options.items()]
        return self.script([script, mode, *words], work, cache)

    def script(self, words: list[Any], work: Work, cache: str | None) -> Run:
        """Runs a Python program, whose last line of output has its figures as JSON."""
        run = self.launch([sys.executable, *words], self.environment(work, cache))
        run.figures = json.loads(run.output.splitlines()[-1])
        if (run.figures["device"] == "cpu") != (work.device == "cpu"):
            raise RunFailed(f"{work}: {words[0]} ran on {run.figures['device']} instead")
        return run


@contextmanager
def scratch_runner(name: str, time_limit: float, card: Card | None = None) -> Iterator[Runner]:
    """A runner in a temporary folder. A run that fails ends the program, with its message."""
    with tempfile.TemporaryDirectory(
        prefix=f"ingot-{name}-", ignore_cleanup_errors=True
    ) as scratch:
        try:
            yield Runner(Path(scratch), card, time_limit)
        except RunFailed as error:
            sys.exit(str(error))
