"""The text of a Python function, as the library is to read it."""

import ast
import inspect
import itertools
import re
from typing import Any

DEFAULT_PREFIX = "_default_of_"


def read_source(fn: Any) -> tuple[str, int]:
    """Its text, and the number of its first line."""
    try:
        lines, number = inspect.getsourcelines(fn)
    except OSError as error:
        raise ValueError(
            f"{fn.__name__} must be defined in a file or a notebook, as its source is compiled"
        ) from error
    text = "".join(lines)
    found = re.search(r"^\s*def\s+(\w+)", text, re.MULTILINE)
    if found is None or found[1] != fn.__code__.co_name:
        raise ValueError(
            f"{fn.__code__.co_filename}:{fn.__code__.co_firstlineno}: `def {fn.__name__}` is not "
            "there. It is a lambda, or the file has been edited since it was imported"
        )
    return text, number


def name_defaults(text: str) -> bytes:
    """Each default that reads a name becomes DEFAULT_PREFIX and its parameter's name.

    Python worked it out at the `def`, from names that may since have changed or gone.
    """
    head = b"if 1:\n" if text[:1].isspace() else b""
    source = head + text.encode()
    starts = [0, *itertools.accumulate(map(len, source.splitlines(keepends=True)))]
    given = next(node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.arguments))
    parameters = [*given.posonlyargs, *given.args, *given.kwonlyargs]
    defaults: list[Any] = [*given.defaults, *given.kw_defaults]
    for parameter, default in zip(parameters[::-1], defaults[::-1], strict=False):
        if default is not None and any(isinstance(node, ast.Name) for node in ast.walk(default)):
            start = starts[default.lineno - 1] + default.col_offset
            end = starts[default.end_lineno - 1] + default.end_col_offset
            name = DEFAULT_PREFIX + parameter.arg + "\n" * (default.end_lineno - default.lineno)
            source = source[:start] + name.encode() + source[end:]
    return source.removeprefix(head)
