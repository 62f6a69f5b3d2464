"""A Python function's source and globals, as the library's IngotFunction."""

import ctypes
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ingot._library import last_error, string_array
from ingot.triton import _native
from ingot.triton._arguments import (
    FULL,
    Unusable,
    is_tensor,
    lasting_address,
    pack_function,
    pack_text,
)
from ingot.triton._native import native
from ingot.triton._source import DEFAULT_PREFIX, name_defaults, read_source
from ingot.triton._types import unwrap
from ingot.triton._watch import Watch
from ingot.triton.errors import CompilationError

_MISSING = object()
_NAMING_ATTRIBUTES = ("__name__", "__qualname__", "__module__", "__doc__")


def _innermost(value: Any) -> Any:
    """A kernel may call a function that autotune or heuristics has wrapped."""
    while hasattr(type(value), "complete") and not isinstance(value, SourceFunction):
        value = value.fn
    return value


def _functions_in(value: Any) -> Iterator["SourceFunction"]:
    value = _innermost(unwrap(value))
    if isinstance(value, SourceFunction):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _functions_in(item)


def _contents_of(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # it has no value yet
        return _MISSING


class Parsed:
    """One IngotFunction. It is never freed, as other kernels' variants may name it."""

    def __init__(self, function: "SourceFunction"):
        self._fn = function.fn
        self._defaults = {
            DEFAULT_PREFIX + name: parameter.default
            for name, parameter in function.signature.parameters.items()
            if parameter.default is not parameter.empty
        }
        self._owners: dict[str, Any] = {}  # modules and objects, by the names they were given
        self._resolver = _native.Resolver(self._resolve)
        self.watch = Watch()
        self.kernels: dict[_native.Device, ctypes.c_void_p] = {}
        self.handle = ctypes.c_void_p()
        source = _native.Source(
            self._fn.__code__.co_filename.encode(errors="replace"),
            name_defaults(function.src) if self._defaults else function.src.encode(),
            function.starting_line_number,
            self._resolver,
            None,
            string_array(function.do_not_specialize),
            string_array(function.do_not_specialize_on_alignment),
        )
        if native().ingot_function_parse(source, self.handle) != 0:
            raise CompilationError(last_error())
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def _reader_of(self, name: str) -> Callable[[], Any]:
        """What gives the name's present value, or _MISSING."""
        owner, _, member = name.rpartition(".")
        if owner:
            value = self._owners[owner] if owner in self._owners else self._reader_of(owner)()
            return functools.partial(getattr, value, member, _MISSING)
        if name in self._fn.__code__.co_freevars:
            cell = self._fn.__closure__[self._fn.__code__.co_freevars.index(name)]
            return functools.partial(_contents_of, cell)
        scope = self._defaults if name in self._defaults else self._fn.__globals__
        return functools.partial(scope.get, name, _MISSING)

    def _pack(self, name: str, value: Any) -> bytes:
        if isinstance(value, types.ModuleType):
            name = value.__name__.removeprefix("ingot.")
        elif isinstance(value, types.FunctionType | types.BuiltinFunctionType):
            module = (value.__module__ or "").removeprefix("ingot.")
            if module not in ("triton", "math", "builtins"):
                raise Unusable("a kernel can call only functions that have @triton.jit")
            name = f"{module}.{value.__name__}"
        elif isinstance(value, type) and value.__module__.startswith("ingot.triton"):
            name = f"triton.language.{value.__name__}"
        else:
            try:
                return FULL.pack(_innermost(value))
            except Unusable:
                if is_tensor(type(value)) or not hasattr(value, "__dict__"):
                    raise
        self._owners[name] = value
        return pack_text(_native.IMPORTED, name)

    def _answer(self, name: str) -> bytes | None:
        read = self._reader_of(name)
        value = read()
        if value is _MISSING:
            return None
        self.watch.add(name, read, value)
        for callee in _functions_in(value):
            self.watch.add_callee(callee.parsed().watch)
        return self._pack(name, value)

    def _resolve(self, _context: int, name: bytes, answer: Any) -> None:
        try:
            packed = self._answer(name.decode())
        except Exception as error:  # it could not pass through the library
            packed = pack_text(_native.UNUSABLE, str(error))
        answer[0] = None if packed is None else lasting_address(packed)


class SourceFunction:
    """A function that kernels can call, or take as an argument."""

    def __init__(
        self,
        fn: Callable[..., Any],
        do_not_specialize: Sequence[int | str] | None = None,
        do_not_specialize_on_alignment: Sequence[int | str] | None = None,
    ):
        vars(self).update({name: getattr(fn, name) for name in _NAMING_ATTRIBUTES})
        self.fn: Any = inspect.unwrap(fn)
        self.signature = inspect.signature(self.fn)
        self.arg_names = list(self.signature.parameters)
        self.do_not_specialize = self._names_of(do_not_specialize)
        self.do_not_specialize_on_alignment = self._names_of(do_not_specialize_on_alignment)
        self.src, self.starting_line_number = read_source(self.fn)
        self._parsed: Parsed | None = None

    def _names_of(self, parameters: Sequence[int | str] | None) -> list[str]:
        """Those that it does not have are passed over, as in Triton."""
        wanted = parameters or ()
        return [name for i, name in enumerate(self.arg_names) if name in wanted or i in wanted]

    def parsed(self) -> Parsed:
        """It starts afresh once something that it was compiled with has another value."""
        if self._parsed is None or self._parsed.watch.has_changed():
            self._parsed = Parsed(self)
        return self._parsed

    def pack_as_argument(self) -> bytes:
        return pack_function(self.parsed().handle.value or 0)


class ConstexprFunction(SourceFunction):
    """Of constants alone, so Python can call it too."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.fn(*arguments, **keywords)
