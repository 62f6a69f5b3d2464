"""python -m ingot.triton SCRIPT.py [ARGUMENTS], or -m MODULE: runs it after install()."""

import os
import runpy
import sys

from ingot.triton import install


def main(words: list[str]) -> None:
    is_module = words[:1] == ["-m"]
    sys.argv = words[1:] if is_module else words
    if not sys.argv or sys.argv[0].startswith("-"):
        print("usage: python -m ingot.triton (SCRIPT.py | -m MODULE) [ARGUMENTS]", file=sys.stderr)
        sys.exit(2)
    install()
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1:])
