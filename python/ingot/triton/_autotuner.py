"""@triton.autotune and @triton.heuristics."""

import ctypes
import functools
import math
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from ingot.triton import _native
from ingot.triton._arguments import is_tensor, place_of
from ingot.triton._compiled import CompiledKernel
from ingot.triton._jit import Grid, KernelInterface
from ingot.triton._native import Launch, native
from ingot.triton._search import Searcher
from ingot.triton._tuning import Config, Errand
from ingot.triton.errors import AutotunerError
from ingot.triton.tools import TensorDescriptor


class _Wrapper(KernelInterface):
    def __init__(self, fn: KernelInterface):
        if not isinstance(fn, KernelInterface):
            raise TypeError(f"{fn!r} needs @triton.jit below its other decorators")
        self.fn = fn
        self.arg_names = fn.arg_names
        self.base_fn = fn.function.fn
        self.__name__ = self.base_fn.__name__

    def _named(self, arguments: tuple[Any, ...]) -> dict[str, Any]:
        return dict(zip(self.arg_names, arguments, strict=False))


class Heuristics(_Wrapper):
    def __init__(self, fn: KernelInterface, values: Mapping[str, Callable[[dict[str, Any]], Any]]):
        super().__init__(fn)
        self.values = values
        self._searcher = Searcher(self)

    def _add_values(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        keywords = dict(keywords)
        for name, compute in self.values.items():
            keywords[name] = compute(self._named(arguments) | keywords)
        return keywords

    def complete(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        return self.fn.complete(arguments, self._add_values(arguments, keywords))

    def unset(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> list[str]:
        return [name for name in self.fn.unset(arguments, keywords) if name not in self.values]

    def launch(
        self, grid: Grid, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> CompiledKernel:
        if self.unset(arguments, keywords):
            return self._searcher.launch(grid, arguments, keywords)
        return self.fn.launch(grid, arguments, self._add_values(arguments, keywords))

    def warmup(self, *arguments: Any, grid: Grid, **keywords: Any) -> Any:
        return self.fn.warmup(*arguments, grid=grid, **self._add_values(arguments, keywords))


class Autotuner(_Wrapper):
    """`cache` has the choice for each key, and `best_config` that of the last launch."""

    def __init__(
        self,
        fn: KernelInterface,
        configs: Sequence[Config],
        key: Sequence[str],
        prune_configs_by: Mapping[str, Any] | None = None,
        pre_hook: Callable[..., Any] | None = None,
        post_hook: Callable[..., Any] | None = None,
    ):
        super().__init__(fn)
        self.configs = list(configs)
        self.keys = list(key)
        # With Configs a stray name costs only speed, and Triton lets it pass.
        if not self.configs and (unknown := set(self.keys) - set(self.arg_names)):
            raise ValueError(f"{self.__name__}: the key {min(unknown)} is not a parameter")
        self.pre_hook = pre_hook
        self.post_hook = post_hook
        self.cache: dict[Hashable, Config] = {}
        self.best_config: Config | None = None
        self.configs_timings: dict[Config, float] = {}  # of the last tuning, in milliseconds
        self._pruning = prune_configs_by or {}
        self._searcher = Searcher(fn, self.keys)

    def complete(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        raise AutotunerError(f"{self.__name__} cannot be tuned inside another tuning")

    def unset(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> list[str]:
        return []

    def _merge(self, config: Config, keywords: dict[str, Any]) -> dict[str, Any]:
        chosen = config.all_kwargs()
        if not chosen.keys().isdisjoint(keywords):
            both = min(chosen.keys() & keywords)
            raise ValueError(f"{self.__name__}: both the launch and a Config give {both}")
        return keywords | chosen

    def prune_configs(self, named: dict[str, Any], keywords: dict[str, Any]) -> list[Config]:
        configs = self.configs
        if prune := self._pruning.get("early_config_prune"):
            configs = list(prune(configs, named, **keywords))
        if model := self._pruning.get("perf_model"):
            kept = self._pruning.get("top_k", 1.0)
            kept = max(int(kept * len(self.configs)), 1) if isinstance(kept, float) else kept
            configs = sorted(configs, key=lambda c: model(**named, **self._merge(c, keywords)))
            configs = configs[:kept]
        if not configs:
            raise AutotunerError(f"{self.__name__}: pruning has left no Config")
        return configs

    def _make_hook(self, errand: Errand, configs: list[Config], named: dict[str, Any]) -> Any:
        if not (self.pre_hook or self.post_hook or any(config.pre_hook for config in configs)):
            return _native.Hook()

        def around(number: int, is_before: bool) -> None:
            config = configs[number]
            everything = named | config.all_kwargs()
            for hook in (config.pre_hook, self.pre_hook) if is_before else ():
                if hook:
                    hook(everything)
            if self.post_hook and not is_before:
                self.post_hook(everything, exception=None)

        return _native.Hook(errand.guard(around))

    def _describe(
        self, config: Config, grid: Grid, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[_native.Device, Launch]:
        keywords = self._merge(config, keywords)
        named = self._named(arguments) | keywords
        # A hook is where a descriptor gets its block's shape.
        if config.pre_hook and any(isinstance(x, TensorDescriptor) for x in named.values()):
            config.pre_hook(named)
        return self.function.describe(grid, arguments, self.fn.complete(arguments, keywords))

    def _tune(
        self, key: Hashable, grid: Grid, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Config:
        configs = self.prune_configs(self._named(arguments), keywords)
        if len(configs) == 1:
            return configs[0]
        described = [self._describe(config, grid, arguments, keywords) for config in configs]
        device = described[0][0]
        launches = (Launch * len(configs))(*(launch for _, launch in described))
        named = self._named(arguments) | keywords
        errand = Errand(f"timing {len(configs)} configurations of {self.__name__}")
        fastest, seconds = ctypes.c_int32(), (ctypes.c_double * len(configs))()
        hook = self._make_hook(errand, configs, named)
        contest = _native.Contest(launches, len(configs), repr(key).encode(), hook, None, seconds)
        kernel = self.function.kernel_on(device)
        errand.run(device, native().ingot_kernel_tune, kernel, contest, fastest)

        best = configs[fastest.value]
        if not math.isnan(seconds[0]):
            self.configs_timings = {c: 1e3 * s for c, s in zip(configs, seconds, strict=True)}
            if self.pre_hook:
                self.pre_hook(named | best.all_kwargs(), reset_only=True)
        return best

    def _choose(self, grid: Grid, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Config:
        if len(self.configs) == 1:
            return self.configs[0]
        named = self._named(arguments) | keywords
        key = (
            *[named[name] for name in self.keys if name in named],
            *[value.dtype for value in named.values() if is_tensor(type(value))],
            place_of(named.values()),
        )
        config = self.cache.get(key)
        if config is None:
            config = self.cache[key] = self._tune(key, grid, arguments, keywords)
            if os.environ.get("TRITON_PRINT_AUTOTUNING") == "1":
                print(f"{self.__name__} at {key[:-1]} takes {config}")
        return config

    def launch(
        self, grid: Grid, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> CompiledKernel:
        if not self.configs:
            compiled = self._searcher.launch(grid, arguments, keywords)
            self.best_config = self._searcher.last_choice
            return compiled
        config = self.best_config = self._choose(grid, arguments, keywords)
        keywords = self._merge(config, keywords)
        if config.pre_hook:
            config.pre_hook(self._named(arguments) | keywords)
        return self.fn.launch(grid, arguments, keywords)

    def warmup(self, *arguments: Any, grid: Grid, **keywords: Any) -> list[Any]:
        return [
            self.fn.warmup(*arguments, grid=grid, **self._merge(config, keywords))
            for config in self.prune_configs(self._named(arguments), keywords)
        ]


def autotune(
    configs: Sequence[Config] | None = None,
    key: Sequence[str] = (),
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., Any] | None = None,
    post_hook: Callable[..., Any] | None = None,
    warmup: int | None = None,
    rep: int | None = None,
    use_cuda_graph: bool = False,
    do_bench: Any = None,
    cache_results: bool = True,
) -> Callable[[KernelInterface], Autotuner]:
    """With no `configs`, block sizes are searched for.

    All that a kernel writes is put back after each trial, so `reset_to_zero` and `restore_value`
    have nothing left to do. The library does the timing and always caches, so the last five change
    nothing.
    """
    return lambda fn: Autotuner(fn, configs or [], key, prune_configs_by, pre_hook, post_hook)


def heuristics(
    values: Mapping[str, Callable[[dict[str, Any]], Any]],
) -> Callable[[KernelInterface], Heuristics]:
    """Each value is computed from the launch's arguments, by name."""
    return functools.partial(Heuristics, values=values)
