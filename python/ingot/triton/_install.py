"""Has `import triton` give this package, to all but PyTorch.

PyTorch's compiler needs Triton's own insides. So it gets the real Triton where there is one, and is
told that there is none elsewhere. One name in `sys.modules` cannot be both, which is why the import
statement itself is replaced.
"""

import builtins
import functools
import importlib.util
import sys
from collections.abc import Mapping, Sequence
from typing import Any

_PASSED_OVER = ("torch", "triton", "functorch")


def _ours(name: str) -> Any:
    module = sys.modules.get(f"ingot.{name}")
    if module is None:
        raise ModuleNotFoundError(f"ingot.triton has no stand-in for {name}", name=name)
    return module


def _is_passed_over(importer: str) -> bool:
    return importer.partition(".")[0] in _PASSED_OVER


def _fill_the_gap() -> None:
    """For importlib's functions, which do not go through the import statement."""
    names = [name for name in sys.modules if f"{name}.".startswith("ingot.triton.")]
    sys.modules.update({name.removeprefix("ingot."): sys.modules[name] for name in names})
    original = importlib.util.find_spec

    def find_spec(name: str, package: str | None = None) -> Any:
        is_hidden = name == "triton" and _is_passed_over(sys._getframe(1).f_globals["__name__"])
        return None if is_hidden else original(name, package)

    importlib.util.find_spec = find_spec


@functools.cache
def install() -> None:
    """Call it before importing the packages whose kernels are to run on ingot."""
    has_real = sys.modules.get("triton") is not None or importlib.util.find_spec("triton")
    if not has_real:
        _fill_the_gap()
    original = builtins.__import__

    def redirect(
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        if level != 0 or name.partition(".")[0] != "triton":
            return original(name, globals, locals, fromlist, level)
        # Triton's C code and pickle give no globals.
        if not _is_passed_over((globals or {}).get("__name__") or "triton"):
            module = _ours(name)
            return module if fromlist else _ours("triton")
        if not has_real and globals:
            raise ModuleNotFoundError("No module named 'triton'", name="triton")
        return original(name, globals, locals, fromlist, level)

    vars(builtins)["__import__"] = redirect
