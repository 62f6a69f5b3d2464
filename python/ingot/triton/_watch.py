"""Tells whether the values that a function was compiled with are still those that it would read."""

import numbers
from collections.abc import Callable
from typing import Any

from ingot.triton._types import constexpr


def _snapshot(value: Any) -> Any:
    """Only what holds a list is copied, so all else is known again by its identity."""
    if isinstance(value, list):
        return list(map(_snapshot, value))
    if isinstance(value, constexpr):
        inner = _snapshot(value.value)
        return value if inner is value.value else constexpr(inner)
    if isinstance(value, tuple) and any(_snapshot(item) is not item for item in value):
        return tuple(map(_snapshot, value))
    return value


def _is_same(value: Any, kept: Any) -> bool:
    if value is kept:
        return True
    if isinstance(value, tuple | list) and isinstance(kept, tuple | list):
        return len(value) == len(kept) and all(map(_is_same, value, kept))
    if type(value) is not type(kept):
        return False
    if isinstance(value, constexpr):
        return _is_same(value.value, kept.value)
    # == would take -0.0 for 0.0, and no NaN for itself.
    return isinstance(value, numbers.Number | str) and repr(value) == repr(kept)


class Watch:
    """One thread may add to it while another looks, so nothing iterates over a dict or a set."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._readings: list[tuple[Callable[[], Any], Any]] = []
        self._callees: list[Watch] = []

    def add(self, name: str, read: Callable[[], Any], value: Any) -> None:
        if name not in self._names:
            self._names.add(name)
            self._readings.append((read, _snapshot(value)))

    def add_callee(self, callee: "Watch") -> None:
        if callee not in self._callees:
            self._callees.append(callee)

    def has_changed(self) -> bool:
        watches = [self]  # grows by the callees, which may call one another
        for watch in watches:
            for read, kept in watch._readings:
                if (value := read()) is not kept and not _is_same(value, kept):
                    return True
            if watch._callees:
                watches += [callee for callee in watch._callees if callee not in watches]
        return False
