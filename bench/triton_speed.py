"""Times ingot.triton on the same source as Triton, its interpreter, or beside PyTorch.

Each case has its own process and empty caches. For the GPU all of them compile at once, and then
they take the card in turns. docs/benchmarks.md has the method.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from multiprocessing.connection import Connection, wait
from pathlib import Path

import torch
from card import Card
from report import Comparison, describe_machine, print_comparison, print_json, print_table
from sides import CACHES
from triton_cases import CASES, liger_folder
from triton_trial import CpuTrial, GpuTrial, Trial

# How long a GPU case may take to compile, and then to be timed. Other runs get ten times as long.
PREPARE_SECONDS, MEASURE_SECONDS = 35, 5


def make_trial(name: str, options: argparse.Namespace) -> Trial:
    case = CASES[name]
    if options.machine == "cpu":
        assert case.cpu is not None
        return CpuTrial(name, "cpu", torch.float32, case.smoke if options.smoke else case.cpu)
    if options.smoke:
        return GpuTrial(name, "cpu", torch.float32, case.smoke)
    return GpuTrial(name, "cuda", case.gpu_dtype, case.gpu)


def serve(name: str, options: argparse.Namespace, scratch: Path, parent: Connection) -> None:
    """Answers twice, with comparisons or with a failure's text."""
    for variable in CACHES:
        (scratch / name / variable).mkdir(parents=True)
        os.environ[variable] = str(scratch / name / variable)
    try:
        trial = make_trial(name, options)
        parent.send(trial.prepare())
        parent.recv()
        parent.send(trial.measure())
        parent.recv()  # its memory is not freed while another case is timed
    except Exception:
        parent.send(traceback.format_exc(limit=-6))


class Worker:
    def __init__(self, name: str, options: argparse.Namespace, scratch: Path) -> None:
        self.name = name
        self.failed = False
        self.pipe, far_end = multiprocessing.Pipe()
        # A fork spares each the import of PyTorch. This process never touches CUDA.
        self.process = multiprocessing.get_context("fork").Process(
            target=serve, args=(name, options, scratch, far_end), daemon=True
        )
        self.process.start()
        far_end.close()

    def end(self) -> None:
        self.process.kill()
        self.process.join(MEASURE_SECONDS)

    def fail(self, reason: str) -> None:
        print(f"{self.name} failed: {reason}", file=sys.stderr, flush=True)
        self.failed = True
        self.end()

    def receive(self) -> list[Comparison]:
        try:
            answer = self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            answer = f"its process ended with status {self.process.exitcode}"
        if isinstance(answer, str):
            self.fail(answer)
            return []
        for comparison in answer:
            print_comparison(self.name, comparison)
        return answer


def collect(workers: list[Worker], seconds: float) -> list[Comparison]:
    """Takes one answer from each, and ends those that are late."""
    deadline = time.monotonic() + seconds
    waiting = list(workers)
    comparisons = []
    while waiting and (ready := wait([w.pipe for w in waiting], deadline - time.monotonic())):
        for worker in [worker for worker in waiting if worker.pipe in ready]:
            comparisons += worker.receive()
            waiting.remove(worker)
    for worker in waiting:
        worker.fail(f"no answer within {seconds:.0f} s")
    return comparisons


def run_together(workers: list[Worker], patience: float) -> list[Comparison]:
    try:
        comparisons = collect(workers, patience * PREPARE_SECONDS)
        for worker in workers:
            if not worker.failed:
                worker.pipe.send("measure")
                comparisons += collect([worker], patience * MEASURE_SECONDS)
        return comparisons
    finally:
        for worker in workers:
            worker.process.kill()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("machine", choices=["gpu", "cpu"])
    parser.add_argument("cases", nargs="*", help=f"by default all of: {', '.join(CASES)}")
    parser.add_argument("--smoke", action="store_true", help="tiny sizes, and no GPU")
    parser.add_argument("--threads", type=int, help="the cores that `cpu` may use; by default all")
    parser.add_argument("--patience", type=float, help="multiplies the time limits")
    options = parser.parse_intermixed_args()
    possible = [
        name
        for name, case in CASES.items()
        if (case.cpu or options.machine == "gpu") and (liger_folder() or "liger" not in name)
    ]
    if impossible := [name for name in options.cases if name not in possible]:
        parser.error(f"cannot run {', '.join(impossible)}; the cases are {', '.join(possible)}")
    options.cases = list(dict.fromkeys(options.cases or possible))
    return options


def main() -> int:
    options = parse_options()
    on_gpu = options.machine == "gpu" and not options.smoke
    card = Card.find() if on_gpu else None
    if on_gpu and card is None:
        sys.exit("There is no GPU. With --smoke, the same steps run on the CPU.")
    os.environ["TRITON_INTERPRET"] = "0" if on_gpu else "1"
    if options.threads:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    torch.set_num_threads(1 if options.machine == "gpu" else len(os.sched_getaffinity(0)))
    print_json(describe_machine(card))

    groups = [options.cases] if options.machine == "gpu" else [[name] for name in options.cases]
    comparisons, failures = [], []
    with tempfile.TemporaryDirectory(prefix="ingot-triton-", ignore_cleanup_errors=True) as scratch:
        for names in groups:
            workers = [Worker(name, options, Path(scratch)) for name in names]
            comparisons += run_together(workers, options.patience or (1 if on_gpu else 10))
            failures += [worker.name for worker in workers if worker.failed]
    print_table(sorted(comparisons, key=lambda row: (row.measure, row.against)))
    if failures:
        print(f"Failed: {', '.join(failures)}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
