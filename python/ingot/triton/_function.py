"""A Python function's source and globals, as the library's IngotFunction."""

import contextlib
import ctypes
import dis
import inspect
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ingot.triton import _native
from ingot.triton._arguments import FULL, Unusable, is_tensor, pack_function, pack_text
from ingot.triton._native import native
from ingot.triton.errors import CompilationError

_MISSING = object()
_NAMING_ATTRIBUTES = ("__name__", "__qualname__", "__module__", "__doc__")


def _globals_read_by(code: types.CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _globals_read_by(constant)


def _innermost(value: Any) -> Any:
    """A kernel may call a function that autotune or heuristics has wrapped."""
    while hasattr(type(value), "complete") and not isinstance(value, SourceFunction):
        value = value.fn
    return value


class Parsed:
    """One IngotFunction. It is never freed, as other kernels' variants may name it."""

    def __init__(self, function: "SourceFunction"):
        self._fn = function.fn
        self._owners: dict[str, Any] = {}  # modules and objects, by the names they were given
        self._answer: Any = None
        self._resolver = _native.Resolver(self._resolve)
        self.watched = function.find_globals(set())
        self.kernels: dict[_native.Device, ctypes.c_void_p] = {}
        self.handle = ctypes.c_void_p()
        source = _native.Source(
            self._fn.__code__.co_filename.encode(errors="replace"),
            function.src.encode(),
            function.starting_line_number,
            self._resolver,
            None,
            _native.names(function.do_not_specialize),
            _native.names(function.do_not_specialize_on_alignment),
        )
        if native().ingot_function_parse(source, self.handle) != 0:
            raise CompilationError(_native.last_error())
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def _look_up(self, name: str) -> Any:
        owner, _, member = name.rpartition(".")
        if owner:
            value = self._owners[owner] if owner in self._owners else self._look_up(owner)
            return _MISSING if value is _MISSING else getattr(value, member, _MISSING)
        if name in self._fn.__code__.co_freevars and self._fn.__closure__:
            with contextlib.suppress(ValueError):  # it has no value yet
                return self._fn.__closure__[self._fn.__code__.co_freevars.index(name)].cell_contents
        return self._fn.__globals__.get(name, _MISSING)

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

    def _resolve(self, _context: int, name: bytes) -> int | None:
        try:
            value = self._look_up(name.decode())
            if value is _MISSING:
                return None
            packed = self._pack(name.decode(), value)
        except Exception as error:  # it could not pass through the library
            packed = pack_text(_native.UNUSABLE, str(error))
        self._answer = ctypes.create_string_buffer(packed)
        return ctypes.addressof(self._answer)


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
        try:
            lines, self.starting_line_number = inspect.getsourcelines(self.fn)
        except OSError as error:
            raise ValueError(
                f"{self.fn.__name__} must be defined in a file, as its source is compiled"
            ) from error
        self.src = "".join(lines)
        self._parsed: Parsed | None = None

    def _names_of(self, parameters: Sequence[int | str] | None) -> list[str]:
        """Those that it does not have are passed over, as in Triton."""
        wanted = parameters or ()
        return [name for i, name in enumerate(self.arg_names) if name in wanted or i in wanted]

    def find_globals(self, seen: set[int]) -> list[tuple[dict[str, Any], str, Any]]:
        """Those that it and its callees read, but modules: each one's scope, name and value."""
        seen.add(id(self))
        scope = self.fn.__globals__
        found = []
        for name in set(_globals_read_by(self.fn.__code__)) & scope.keys():
            if not isinstance(scope[name], types.ModuleType):
                found.append((scope, name, scope[name]))
            callee = _innermost(scope[name])
            if isinstance(callee, SourceFunction) and id(callee) not in seen:
                found += callee.find_globals(seen)
        return found

    def parsed(self) -> Parsed:
        """It starts afresh once a global that it reads has been given another value."""
        parsed = self._parsed
        if parsed is not None:
            for scope, name, value in parsed.watched:
                if scope.get(name) is not value:
                    break
            else:
                return parsed
        self._parsed = Parsed(self)
        return self._parsed

    def pack_as_argument(self) -> bytes:
        return pack_function(self.parsed().handle.value or 0)


class ConstexprFunction(SourceFunction):
    """Of constants alone, so Python can call it too."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.fn(*arguments, **keywords)
