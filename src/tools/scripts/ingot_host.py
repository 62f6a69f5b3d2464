"""What the scripts that run a user's Python share. It is embedded in ingot.

The process forks first. The child runs the user's code. The parent runs none, and so can always
end the child and whatever that has started: when the child dies, at SIGTERM, or if ingot is gone.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import importlib.util
import inspect
import json
import os
import select
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

CHANNEL = 3
PR_SET_CHILD_SUBREAPER = 36
AWAITED_SIGNALS = {signal.SIGCHLD, signal.SIGTERM}

Json = dict[str, Any]


class Refusal(Exception):
    """A fault that needs no traceback."""


def summarize(error: BaseException) -> str:
    text = str(error)
    if not isinstance(error, Refusal):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return text[:1000].encode(errors="replace").decode()


def describe(error: BaseException) -> str:
    """The exception, and the last line of the user's code that it passed."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename[0] != "<"]
    own = [frame for frame in frames if frame.filename.startswith(sys.path[0] + os.sep)]
    place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    return summarize(error) + place


def load_file(path: str) -> ModuleType:
    if not os.path.isfile(path):
        raise Refusal(f"{path}: no such file")
    path = os.path.abspath(path)
    sys.argv = [path]
    sys.path[:] = [os.path.dirname(path), *sys.path, os.getcwd()]
    stem = os.path.splitext(os.path.basename(path))[0]
    spec = importlib.util.spec_from_file_location(f"ingot_user_{stem.replace('.', '_')}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def refuse_name(module: ModuleType, name: str, kind: str, test: Callable[[Any], bool]) -> Refusal:
    names = [key for key, value in vars(module).items() if test(value)]
    return Refusal(f'the file has no {kind} "{name}"; it has {", ".join(names) or "none"}')


def find_function(module: ModuleType, name: str) -> Callable[..., Any]:
    function = getattr(module, name, None)
    if not callable(function):
        raise refuse_name(module, name, "function", inspect.isfunction)
    return function


class Parameters:
    """Those of a function that can be given by name."""

    def __init__(self, signature: inspect.Signature) -> None:
        parameters = signature.parameters.values()
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        self.names = {p.name for p in named}
        self.required = [p.name for p in named if p.default is p.empty]
        self.takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)

    def select(self, offered: Json) -> Json:
        return {name: v for name, v in offered.items() if self.takes_any or name in self.names}


def parse(line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError:  # int() refuses over 4,300 digits
        from decimal import Decimal

        return json.loads(line, parse_int=lambda digits: int(Decimal(digits)))


class Channel:
    """The socket to ingot, which carries lines of JSON. Any thread may send."""

    def __init__(self) -> None:
        # Far from the numbers that code may take for its own, and closed in the programs it runs.
        self.descriptor = fcntl.fcntl(CHANNEL, fcntl.F_DUPFD_CLOEXEC, 100)
        os.close(CHANNEL)
        self.owner = os.getpid()
        self.lock = threading.Lock()

    def __iter__(self) -> Iterator[Any]:
        with open(self.descriptor, "rb", closefd=False) as lines:
            yield from map(parse, lines)

    def send(self, line: bytes) -> None:
        if os.getpid() != self.owner:  # the user's code forked, and both returned
            os._exit(0)
        rest = memoryview(line + b"\n")
        with self.lock:
            while rest:
                rest = rest[os.write(self.descriptor, rest) :]


def children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def await_end(worker: int) -> int:
    """Reaps orphans until the worker ends or must be ended, and returns its exit code."""
    hangup = select.poll()
    hangup.register(CHANNEL, 0)
    while not hangup.poll(0):
        received = signal.sigtimedwait(AWAITED_SIGNALS, 0.25)
        if received is not None and received.si_signo == signal.SIGTERM:
            break
        while (ended := os.waitpid(-1, os.WNOHANG))[0] != 0:
            if ended[0] == worker:
                return os.waitstatus_to_exitcode(ended[1])
    return -signal.SIGKILL


def supervise(worker: int, clean_up: Callable[[], None]) -> None:
    code = await_end(worker)
    # The children of each process that is killed become ours, even those in other sessions.
    while remaining := children():
        for child in remaining:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    clean_up()
    if code < 0:
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        os.kill(os.getpid(), -code)
    os._exit(code)


def start_supervised(clean_up: Callable[[], None] = lambda: None) -> Channel:
    """Returns in the child alone. The parent calls `clean_up` however the child has ended."""
    sys.dont_write_bytecode = True
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED_SIGNALS)
    worker = os.fork()
    if worker != 0:
        supervise(worker, clean_up)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    return Channel()
