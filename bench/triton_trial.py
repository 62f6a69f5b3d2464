"""One case of triton_speed.py on both sides, in a process that has compiled nothing yet."""

import importlib
import math
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from unittest import mock

import torch
from report import Comparison
from torch import Tensor
from triton_cases import CASES, Call, Side, Sizes
from triton_twins import OURS, THEIRS

GPU_ROUNDS, GPU_ROUND_MILLISECONDS, MOST_GPU_CALLS = 3, 40, 11
CPU_ROUNDS, CPU_ROUND_SECONDS = 5, 0.1
CACHE_BYTES = 256 << 20  # five times an H100's L2
HEAD_START_CYCLES = 1_000_000  # for the host, so that no kernel waits for its launch


@dataclass
class Launches:
    """The launches that a call made, and the host's time in them."""

    calls: list[Callable[[], Any]] = field(default_factory=list)
    seconds: float = 0

    def __call__(self) -> None:
        for call in self.calls:
            call()


@contextmanager
def recording(package: str) -> Iterator[Launches]:
    kind = type(Side(package, "cpu", torch.float32).example("add").add_kernel)
    with_grid = kind.__getitem__
    launches = Launches()

    def launch(kernel: Any, grid: Any, /, *arguments: Any, **keywords: Any) -> None:
        launches.calls.append(lambda: with_grid(kernel, grid)(*arguments, **keywords))
        start = time.perf_counter()
        launches.calls[-1]()
        launches.seconds += time.perf_counter() - start

    with mock.patch.object(kind, "__getitem__", lambda kernel, grid: partial(launch, kernel, grid)):
        yield launches


def host_milliseconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def cpu_milliseconds(call: Callable[[], Any]) -> float:
    time.sleep(CPU_ROUND_SECONDS / 2)  # until the other side's threads have stopped spinning
    times: list[float] = []
    while sum(times) < CPU_ROUND_SECONDS * 1e3:
        times.append(host_milliseconds(call))
    return statistics.median(times)


def calls_in_a_round(milliseconds: float) -> int:
    return min(math.ceil(GPU_ROUND_MILLISECONDS / milliseconds), MOST_GPU_CALLS)


def gpu_milliseconds(call: Callable[[], Any]) -> float:
    return between_events(call, calls_in_a_round(between_events(call, 1)))


def between_events(call: Callable[[], Any], count: int) -> float:
    filler = torch.empty(CACHE_BYTES, dtype=torch.uint8, device="cuda")
    spans = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
    for start, end in spans:
        torch.cuda._sleep(HEAD_START_CYCLES)
        filler.zero_()
        start.record()
        call()
        end.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in spans)


def in_turns(calls: dict[Any, Any], timer: Callable[[Any], float], rounds: int) -> dict[Any, float]:
    """Each call's median round."""
    times = [{name: timer(call) for name, call in calls.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in times) for name in calls}


def as_list(results: Any) -> list[Tensor]:
    return [results] if isinstance(results, Tensor) else list(results)


def check_agreement(ours: Any, theirs: Any, dtype: torch.dtype) -> float:
    """The greatest relative distance, in the L2 norm."""
    pairs = zip(as_list(ours), as_list(theirs), strict=True)
    distances = [((a.float() - b.float()).norm() / b.float().norm()).item() for a, b in pairs]
    tolerance = max(torch.finfo(dtype).eps, 1e-5)
    if not all(distance <= tolerance for distance in distances):
        raise ValueError(f"the sides' results are {distances} apart, and {tolerance} is allowed")
    return max(distances)


class Trial(ABC):
    def __init__(self, name: str, device: str, dtype: torch.dtype, sizes: Sizes) -> None:
        self.device = device
        self.dtype = dtype
        self.title = f"{name}, {' x '.join(map(str, sizes))}, {str(dtype).removeprefix('torch.')}"
        sides = [Side(package, device, dtype) for package in (OURS, THEIRS)]
        self.start_up = {side.package: self.start(side) for side in sides}
        self.works = {side.package: CASES[name].make(side, *sizes) for side in sides}

    def start(self, side: Side) -> float:
        """The seconds of a process's first launch, of a kernel that no case has."""
        x = torch.empty(16, dtype=torch.int32, device=self.device)
        with recording(side.package) as launches:
            side.example("add").add(x, x)
        return launches.seconds

    @abstractmethod
    def prepare(self) -> list[Comparison]:
        """Compiles, and checks that the sides agree. Other cases may be running."""

    @abstractmethod
    def measure(self) -> list[Comparison]:
        """Has the machine to itself."""


class GpuTrial(Trial):
    """Times the kernels alone, by repeating the launches that the host function made."""

    def prepare(self) -> list[Comparison]:
        self.launches: dict[tuple[str, str], Launches] = {}
        self.distance = 0.0
        for config in self.works[OURS].calls:
            results = []
            for package, work in self.works.items():
                with recording(package) as self.launches[package, config]:
                    results.append(work.calls[config]())
            self.distance = max(self.distance, check_agreement(results[0], results[1], self.dtype))

        cold = dict.fromkeys(self.works, 0.0)
        for (package, _), launches in self.launches.items():
            cold[package] += launches.seconds * 1e3
        details = {
            "kernels": sum(len(launches.calls) for launches in self.launches.values()) // 2,
            "with_start_up_ms": {name: cold[name] + self.start_up[name] * 1e3 for name in cold},
        }
        return [self.compare("first launches", "ms", cold, details)]

    def measure(self) -> list[Comparison]:
        timer = gpu_milliseconds if self.device == "cuda" else host_milliseconds
        times = in_turns(self.launches, timer, GPU_ROUNDS)
        best = {
            package: min(((package, config) for config in work.calls), key=times.__getitem__)
            for package, work in self.works.items()
        }
        details: dict[str, Any] = {"distance": f"{self.distance:.1e}"}
        for unit, amount in self.works[OURS].rates.items():
            details[unit] = {package: amount / times[key] * 1e3 for package, key in best.items()}
        if len(times) > len(best):
            details["each_us"] = {": ".join(key): value * 1e3 for key, value in times.items()}
        on_gpu = {package: times[key] * 1e3 for package, key in best.items()}
        on_host = {
            package: self.launch_microseconds(self.launches[key], calls_in_a_round(times[key]))
            for package, key in best.items()
        }
        return [
            self.compare("GPU time", "us", on_gpu, details),
            self.compare("host's time for a launch", "us", on_host, {}),
        ]

    def launch_microseconds(self, launches: Launches, count: int) -> float:
        """Few enough launches that the queue never fills."""
        times = [host_milliseconds(launches) for _ in range(GPU_ROUNDS * count)]
        if self.device == "cuda":
            torch.cuda.synchronize()
        return statistics.median(times) * 1e3 / len(launches.calls)

    def compare(
        self, measure: str, unit: str, figures: dict[str, float], details: dict[str, Any]
    ) -> Comparison:
        against = f"Triton {importlib.import_module(THEIRS).__version__}"
        return Comparison(
            self.title, measure, unit, figures[OURS], figures[THEIRS], against, details
        )


class CpuTrial(Trial):
    """Times whole host functions, so each side allocates its results from PyTorch."""

    def prepare(self) -> list[Comparison]:
        self.interpreted: dict[str, float] = {}
        for config, call in self.works[THEIRS].calls.items():
            start = time.perf_counter()
            expected = call()
            self.interpreted[config] = (time.perf_counter() - start) * 1e3
            check_agreement(self.works[OURS].calls[config](), expected, self.dtype)
        return []

    def measure(self) -> list[Comparison]:
        work = self.works[OURS]
        calls: dict[str, Call] = work.calls | ({"PyTorch": work.pytorch} if work.pytorch else {})
        times = in_turns(calls, cpu_milliseconds, CPU_ROUNDS)
        ours = min(times[config] for config in work.calls)
        peers = {"Triton's interpreter": min(self.interpreted.values())}
        if work.pytorch:
            peers["PyTorch"] = times["PyTorch"]
        details = {unit: amount / ours * 1e3 for unit, amount in work.rates.items()}
        return [
            Comparison(self.title, "time", "ms", ours, theirs, against, details)
            for against, theirs in peers.items()
        ]
