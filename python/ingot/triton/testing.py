"""Stands in for `triton.testing`."""

import dataclasses
import functools
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

_FLUSH_BYTES = 256 << 20  # more than any GPU's L2 cache
_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "median": statistics.median,
    "all": list,
}


def _time_on_cpu(fn: Callable[[], Any], prepare: Callable[[], None], count: int) -> list[float]:
    times = []
    for _ in range(count):
        prepare()
        start = time.perf_counter()
        fn()
        times.append(1e3 * (time.perf_counter() - start))
    return times


def _time_on_gpu(fn: Callable[[], Any], prepare: Callable[[], None], count: int) -> list[float]:
    torch = sys.modules["torch"]
    flush = torch.empty(_FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
    pairs = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
    for start, end in pairs:
        prepare()
        flush.zero_()
        start.record()
        fn()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) for start, end in pairs]


def _quantile(ordered: list[float], share: float) -> float:
    if not 0 <= share <= 1:
        raise ValueError(f"the quantile {share} is not from 0 to 1")
    below, rest = divmod(share * (len(ordered) - 1), 1)
    above = min(int(below) + 1, len(ordered) - 1)
    return ordered[int(below)] * (1 - rest) + ordered[above] * rest


def do_bench(
    fn: Callable[[], Any],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """The milliseconds that `fn` takes, over about `rep` of them, after `warmup` of them.

    Once PyTorch has used a GPU, calls are timed there, each with a cold L2 cache.
    """
    if return_mode not in _SUMMARIES:
        raise ValueError(f"return_mode is {return_mode!r}, and must be one of {list(_SUMMARIES)}")
    tensors = list(grad_to_none) if grad_to_none is not None else []

    def prepare() -> None:
        for tensor in tensors:
            tensor.grad = None

    fn()
    is_on_gpu = "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()
    measure = _time_on_gpu if is_on_gpu else _time_on_cpu
    measure(fn, prepare, 1)
    start = time.perf_counter()
    measure(fn, prepare, 5)
    each = 1e3 * (time.perf_counter() - start) / 5
    measure(fn, prepare, int(warmup / each))
    times = measure(fn, prepare, max(int(rep / each), 1))
    if quantiles is None:
        return _SUMMARIES[return_mode](times)
    results = [_quantile(sorted(times), share) for share in quantiles]
    return results[0] if len(results) == 1 else results


@dataclasses.dataclass
class Benchmark:
    """A table: a row for each of `x_vals`, and a column for each value of the argument `line_arg`.

    Nothing is drawn, so the fields after `args` are not used.
    """

    x_names: Sequence[str]
    x_vals: Sequence[Any]
    line_arg: str
    line_vals: Sequence[Any]
    line_names: Sequence[str]
    plot_name: str
    args: dict[str, Any]
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: Any = None


class Report:
    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | Sequence[Benchmark]):
        self.fn = fn
        self.benchmarks = [benchmarks] if isinstance(benchmarks, Benchmark) else benchmarks

    def _row(self, table: Benchmark, x: Any, keywords: dict[str, Any]) -> list[str]:
        values = x if isinstance(x, tuple | list) else [x] * len(table.x_names)
        given = dict(zip(table.x_names, values, strict=True)) | table.args | keywords
        results = [self.fn(**given, **{table.line_arg: line}) for line in table.line_vals]
        middles = [result[0] if isinstance(result, tuple | list) else result for result in results]
        return [*map(str, values), *(f"{middle:.6g}" for middle in middles)]

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str = "",
        **keywords: Any,
    ) -> None:
        """Prints each table, whatever the first three say."""
        for table in self.benchmarks:
            rows = [[*table.x_names, *table.line_names]]
            rows += [self._row(table, x, keywords) for x in table.x_vals]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            print(f"{table.plot_name}:")
            for row in rows:
                print("  ".join(map(str.rjust, row, widths)))


def perf_report(benchmarks: Benchmark | Sequence[Benchmark]) -> Callable[..., Report]:
    return functools.partial(Report, benchmarks=benchmarks)
