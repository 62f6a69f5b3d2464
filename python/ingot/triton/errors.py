"""Stands in for `triton.errors`, `triton.runtime.errors` and `triton.compiler.errors`."""

from ingot._library import IngotError


class TritonError(IngotError):
    pass


class CompilationError(TritonError):
    """The source is refused. The message has the file, the line and a caret."""


class CompileTimeAssertionFailure(CompilationError):
    """A tl.static_assert has failed."""


class OutOfResources(TritonError):
    """The device cannot hold a kernel's blocks, or the copies that tuning needs."""


class AutotunerError(TritonError):
    pass
