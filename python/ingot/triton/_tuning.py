"""What autotune and the search for block sizes share."""

import contextlib
import ctypes
import dataclasses
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from ingot._library import NO_MEMORY
from ingot.triton import _native
from ingot.triton._native import error_of, on_device

_QUIET_SECONDS = 3.0


@dataclasses.dataclass(eq=False)
class Config:
    """Values for some constexprs. `pre_hook` is given all arguments by name before each launch."""

    kwargs: dict[str, Any]
    num_warps: int | None = 4
    num_stages: int | None = 3
    num_ctas: int | None = 1
    maxnreg: int | None = None
    pre_hook: Callable[[dict[str, Any]], Any] | None = None

    def all_kwargs(self) -> dict[str, Any]:
        keywords = dict(self.kwargs)
        for name in ("num_warps", "num_ctas", "num_stages", "maxnreg"):
            if (value := getattr(self, name)) is not None:
                keywords[name] = value
        return keywords

    def _identity(self) -> tuple[Any, ...]:
        return (*self.all_kwargs().items(), self.pre_hook)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __str__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in self.all_kwargs().items())


class Errand:
    """A long call of the library that calls back into Python, where anything may be raised."""

    def __init__(self, task: str):
        self._task = task
        self._raised: BaseException | None = None

    def guard(self, callback: Callable[..., Any]) -> Callable[..., bool]:
        def guarded(_context: ctypes.c_void_p, *arguments: Any) -> bool:
            try:
                callback(*arguments)
            except BaseException as error:
                self._raised = error
            return self._raised is None

        return guarded

    @contextlib.contextmanager
    def _announced(self) -> Iterator[None]:
        notice = f"ingot: {self._task}; the choice will be kept on disk"
        timer = threading.Timer(_QUIET_SECONDS, lambda: print(notice, file=sys.stderr))
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    @contextlib.contextmanager
    def _interruptible(self) -> Iterator[None]:
        """Python would raise a Ctrl-C on entering a callback, before its guard, and lose it."""
        is_main = threading.current_thread() is threading.main_thread()
        handler = signal.getsignal(signal.SIGINT)
        if not (is_main and callable(handler)):
            yield
            return
        guarded = self.guard(handler)
        signal.signal(signal.SIGINT, lambda *arguments: guarded(None, *arguments))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, handler)

    def run(self, device: _native.Device, function: Callable[..., int], *arguments: Any) -> None:
        with on_device(device), self._announced(), self._interruptible():
            status = function(*arguments)
            if status == NO_MEMORY and device.gpu is not None:
                sys.modules["torch"].cuda.empty_cache()  # which may hold all of the GPU's memory
                status = function(*arguments)
        if self._raised is not None:
            raise self._raised
        if status != 0:
            raise error_of(status)
