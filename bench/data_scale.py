"""Measures how ingot's data path scales: peak memory by corpus size, and tokenizing speed.

Corpora are random runs of the lines of the given text files, written to a temporary folder.
docs/benchmarks.md has the method.
"""

import argparse
import json
import os
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

BUILD = Path(os.environ.get("INGOT_BUILD", Path(__file__).resolve().parents[1] / "build"))
TASKS = {"text": "pretrain", "chats": "sft"}
TEXTS_PER_BATCH = 1000
# A model so small that its own memory hides nothing.
TINY = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "head_dim": 8,
}
TRAINING = ["init=random", "device=cpu", "save=false", "batch_size=1", "max_steps=50"]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mebibytes: float = 0


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls in a child, since a program's peak memory starts at that of the one that starts it."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def write_corpus(path: Path, kind: str, megabytes: int, sources: list[Path]) -> None:
    lines = [line for source in sources for line in source.read_text("utf-8").splitlines(True)]
    chance = random.Random(0)

    def passage(most_lines: int) -> str:
        start = chance.randrange(len(lines))
        return "".join(lines[start : start + chance.randint(2, most_lines)])

    def row() -> dict[str, Any]:
        if kind == "text":
            return {"text": passage(200)}
        roles = ["user", "assistant"] * chance.randint(1, 2)
        return {"messages": [{"role": role, "content": passage(20)} for role in roles]}

    with path.open("wb") as file:
        while file.tell() < megabytes * 10**6:
            file.write(json.dumps(row(), ensure_ascii=False).encode() + b"\n")


def write_model(source: Path, folder: Path) -> None:
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors*"))
    config = json.loads((folder / "config.json").read_text()) | TINY
    (folder / "config.json").write_text(json.dumps(config))


def run_ingot(command: str, words: list[str], folder: Path) -> Cost:
    log = folder / "log"
    streams = [
        (os.POSIX_SPAWN_OPEN, 1, log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600),
        (os.POSIX_SPAWN_DUP2, 1, 2),
    ]
    environment = os.environ | {"INGOT_CACHE": str(folder / "cache")}
    began = time.perf_counter()
    child = os.posix_spawn(
        BUILD / "ingot", ["ingot", command, *words], environment, file_actions=streams
    )
    _, status, usage = os.wait4(child, 0)
    if status != 0:
        sys.exit(log.read_text())
    seconds = time.perf_counter() - began
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def run_tokenizers(model: Path, corpus: Path, threads: int) -> Cost:
    """Times encode_batch alone: the rows are read, and chats rendered, beforehand."""
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    from jinja2 import Environment
    from tokenizers import Tokenizer

    rows = [json.loads(line) for line in corpus.read_bytes().splitlines()]
    config = json.loads((model / "tokenizer_config.json").read_text())
    source = config.get("chat_template") or (model / "chat_template.jinja").read_text()
    template = Environment(trim_blocks=True, lstrip_blocks=True).from_string(source)
    texts = [row["text"] if "text" in row else template.render(row) for row in rows]
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    began, cpu_began = time.perf_counter(), time.process_time()
    for start in range(0, len(texts), TEXTS_PER_BATCH):
        tokenizer.encode_batch(texts[start : start + TEXTS_PER_BATCH])
    return Cost(time.perf_counter() - began, time.process_time() - cpu_began)


def prepare(kind: str, megabytes: int, options: argparse.Namespace, folder: Path) -> list[str]:
    """Writes the corpus, empties the token cache, and returns the keys that name them."""
    shutil.rmtree(folder / "cache" / "tokens", ignore_errors=True)
    apart(write_corpus, folder / "corpus.jsonl", kind, megabytes, options.text)
    keys = {
        "task": TASKS[kind],
        "model": folder / "model",
        "dataset": folder / "corpus.jsonl",
        "threads": options.threads,
    }
    return [f"{key}={value}" for key, value in keys.items()]


def measure_speed(kind: str, options: argparse.Namespace, folder: Path) -> None:
    megabytes = options.speed_megabytes
    ours = run_ingot("data", prepare(kind, megabytes, options, folder), folder)
    theirs = apart(run_tokenizers, folder / "model", folder / "corpus.jsonl", options.threads)
    for clock in ["seconds", "cpu_seconds"]:
        our_time, their_time = getattr(ours, clock), getattr(theirs, clock)
        print(
            f"{kind}, {megabytes} MB, {clock}: ingot {our_time:.2f}, tokenizers {their_time:.2f}, "
            f"ratio {their_time / our_time:.1f}",
            flush=True,
        )


def measure_memory(kind: str, megabytes: int, options: argparse.Namespace, folder: Path) -> None:
    keys = [*prepare(kind, megabytes, options, folder), "max_length=512", "validation_split=4"]
    tokenizing = run_ingot("data", keys, folder)
    training = run_ingot("train", [*keys, *TRAINING, f"output_dir={folder / 'out'}"], folder)
    shutil.rmtree(folder / "out")
    print(
        f"{kind}, {megabytes} MB, peak MiB: tokenizing {tokenizing.peak_mebibytes:.0f} "
        f"({tokenizing.cpu_seconds:.1f} s of CPU), training {training.peak_mebibytes:.0f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["memory", "speed"])
    parser.add_argument("model", type=Path, help="a folder with a config, tokenizer and template")
    parser.add_argument("text", type=Path, nargs="+", help="files of plain text")
    parser.add_argument("--kinds", choices=TASKS, nargs="+", default=list(TASKS))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--megabytes", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--speed-megabytes", type=int, default=30)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_model(options.model, folder / "model")
        for kind in options.kinds:
            if options.what == "speed":
                measure_speed(kind, options, folder)
            else:
                for megabytes in options.megabytes:
                    measure_memory(kind, megabytes, options, folder)


if __name__ == "__main__":
    main()
