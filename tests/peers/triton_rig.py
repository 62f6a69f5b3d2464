"""For the tests of ingot.triton itself: the checkout's package, and programs that run on it."""

import os
import subprocess
import sys
import textwrap

from triton_twins import ROOT

# isort: split
import ingot.triton as triton
import ingot.triton.language as tl

__all__ = ["add", "run_script", "tl", "triton"]


@triton.jit
def add(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < n
    total = tl.load(x_ptr + offsets, mask=inside) + tl.load(y_ptr + offsets, mask=inside)
    tl.store(out_ptr + offsets, total, mask=inside)


def run_script(path, source, *before, **environment):
    """Runs it in a Python of its own, with these words before its path. Gives what it prints."""
    path.write_text(textwrap.dedent(source))
    folders = [str(ROOT / "python"), *filter(None, [os.environ.get("PYTHONPATH")])]
    # See conftest.py for both.
    dropped = ("TRITON_INTERPRET", "PYTHONDONTWRITEBYTECODE")
    inherited = {name: value for name, value in os.environ.items() if name not in dropped}
    result = subprocess.run(
        [sys.executable, *before, path],
        env=inherited | environment | {"PYTHONPATH": os.pathsep.join(folders)},
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
