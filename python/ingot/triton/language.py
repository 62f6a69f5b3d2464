"""Stands in for `triton.language`. docs/triton-language.md lists what kernels may use of it.

The compiler knows the functions by their names, so here each is only a name.
"""

import functools
import sys
import types
from typing import Any

from ingot.triton._types import Builtin, constexpr, dtype, pointer_type

__all__ = ["constexpr", "dtype", "pointer_type"]
__path__: list[str] = []  # so that modules can be imported from it

int1, int8, int16, int32, int64 = (dtype(f"int{bits}") for bits in (1, 8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (dtype(f"uint{bits}") for bits in (8, 16, 32, 64))
float16, float32, float64 = (dtype(f"fp{bits}") for bits in (16, 32, 64))
bfloat16, float8e4nv, float8e5 = dtype("bf16"), dtype("fp8e4nv"), dtype("fp8e5")


@functools.cache
def _member(module: str, name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return Builtin(f"{module.removeprefix('ingot.')}.{name}")


def __getattr__(name: str) -> Any:
    return _member(__name__, name)


def _add_module(path: str) -> types.ModuleType:
    module = types.ModuleType(f"{__name__}.{path}")
    vars(module).update(__path__=[], __getattr__=functools.partial(_member, module.__name__))
    parent, _, name = module.__name__.rpartition(".")
    setattr(sys.modules[parent], name, module)
    sys.modules[module.__name__] = module
    return module


for _path in ("math", "extra", "extra.libdevice", "extra.cuda", "extra.cuda.libdevice"):
    _add_module(_path)
core = standard = random = sys.modules[__name__]
sys.modules.update({f"{__name__}.{_path}": core for _path in ("core", "standard", "random")})
