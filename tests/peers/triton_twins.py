"""Loads one file of kernels twice, on ingot.triton and on Triton, by changing its import lines.

Triton compiles for the GPU, or interprets if TRITON_INTERPRET=1 was set before it was imported.
"""

import functools
import importlib
import os
import re
import sys
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("INGOT_BUILD", ROOT / "build")).resolve()
EXAMPLES = ROOT / "examples" / "triton"
OURS, THEIRS = "ingot.triton", "triton"

os.environ.setdefault("INGOT_LIBRARY", str(BUILD / "libingot.so.0"))
sys.path.insert(0, str(ROOT / "python"))


def is_interpreted() -> bool:
    return os.environ.get("TRITON_INTERPRET") == "1"


def with_imports_of(package: str, source: str) -> str:
    source = re.sub(r"(?m)^import triton$", "import triton as triton", source)
    return re.sub(r"(?m)^( *(?:import|from)) (?:ingot\.)?triton\b", rf"\1 {package}", source)


@functools.cache
def load(path: Path, package: str) -> ModuleType:
    """Both packages read a kernel's text from the file itself, whose lines stay where they are."""
    if package == THEIRS and is_interpreted():
        importlib.import_module("triton_interpreter").mend()
    module = ModuleType(f"{path.stem}_on_{package}".replace(".", "_"))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(with_imports_of(package, path.read_text()), path, "exec"), vars(module))
    return module


def twins(path: Path) -> tuple[ModuleType, ModuleType]:
    """For tests: ours, then Triton's."""
    if is_interpreted():
        importlib.import_module("triton_interpreter").patch_the_language_once()
    return load(path, OURS), load(path, THEIRS)
