"""Counts how many of liger-kernel's Triton kernels ingot compiles, for the CPU and for an H100.

It needs no GPU. docs/triton.md says what is counted.
"""

import argparse
import ast
import importlib
import os
import re
import sys
import textwrap
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from sides import ROOT
from triton_liger_calls import CALLS

sys.path.append(str(ROOT / "tests" / "peers"))
from triton_rig import tl, triton  # noqa: E402

TARGETS = ("cpu", "h100")
PORT = "liger_kernel.ops.backends._ascend.ops"

INDICES = re.compile(r"idx|ids|index|indices|target|label|offset|count|mask|^y_ptr", re.I)
REALS = re.compile(r"eps|scale|beta|alpha|temperature|multiplier|softcap|smoothing", re.I)


@dataclass
class Entry:
    """A function with @triton.jit."""

    module: str
    node: ast.FunctionDef
    is_called: bool  # by another
    is_launched: bool = False  # by its op; otherwise its signature is guessed
    refusals: dict[str, str] = field(default_factory=dict)  # by target

    @property
    def name(self) -> str:
        return f"{self.module.rpartition('.')[2]}.{self.node.name}"


def jit_functions(path: Path) -> list[ast.FunctionDef]:
    return [
        node
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.FunctionDef)
        and any(
            ast.unparse(decorator).startswith("triton.jit") for decorator in node.decorator_list
        )
    ]


def find_functions(package: Path) -> dict[tuple[str, str], Entry]:
    """From the source, so that a module that cannot be imported counts too."""
    found = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts): jit_functions(path)
        for path in sorted(package.rglob("*.py"))
    }
    inside = (part for nodes in found.values() for node in nodes for part in ast.walk(node))
    calls = [part for part in inside if isinstance(part, ast.Call)]
    helpers = {ast.unparse(named) for call in calls for named in (call.func, *call.args)}
    helpers |= {ast.unparse(keyword.value) for call in calls for keyword in call.keywords}
    return {
        (module, node.name): Entry(module, node, node.name in helpers)
        for module, nodes in found.items()
        for node in nodes
    }


def compile_both(entry: Entry, function: Any, grid: Any, arguments: Any, keywords: Any) -> None:
    for target in TARGETS:
        try:
            function.warmup(*arguments, grid=grid, target=target, **keywords)
        except (triton.TritonError, TypeError, ValueError) as error:
            entry.refusals.setdefault(target, str(error))


def run_ops(kernels: dict[tuple[str, str], Entry], modules: dict[str, Any]) -> None:
    """Each launch is compiled for both targets, and runs on the CPU, as later ones may need it."""
    launch = triton.JITFunction.launch

    def counted(function: Any, grid: Any, arguments: Any, keywords: Any) -> None:
        entry = kernels[function.fn.__module__, function.fn.__name__]
        entry.is_launched = True
        compile_both(entry, function, grid, arguments, keywords)
        if "cpu" not in entry.refusals:
            launch(function, grid, arguments, keywords)

    def first_config(tuner: Any, _grid: Any, arguments: Any, keywords: Any) -> Any:
        return tuner.prune_configs(dict(zip(tuner.arg_names, arguments, strict=False)), keywords)[0]

    with (
        mock.patch.object(triton.JITFunction, "launch", counted),
        mock.patch.object(triton.runtime.Autotuner, "_choose", first_config),
    ):
        for name, module in modules.items():
            for call in CALLS.get(name.rpartition(".")[2], []):
                try:
                    call(module)
                except Exception as error:
                    print(f"{name} stopped: {first_line(repr(error))}", file=sys.stderr)


# --- Kernels that no op launches here ---


def bases_of(address: ast.expr, sums: dict[str, ast.expr]) -> Iterator[str]:
    """The names that stand first in the sum, and in those that gave them their values."""
    while isinstance(address, ast.BinOp | ast.Subscript):
        address = address.left if isinstance(address, ast.BinOp) else address.value
    if isinstance(address, ast.Name):
        yield address.id
        if address.id in sums:
            yield from bases_of(
                sums[address.id], {k: v for k, v in sums.items() if k != address.id}
            )


def pointers_of(node: ast.FunctionDef) -> set[str]:
    parts = list(ast.walk(node))
    sums = {ast.unparse(p.targets[0]): p.value for p in parts if isinstance(p, ast.Assign)}
    accesses = re.compile(r"tl\.(load|store|atomic_\w+|make_block_ptr)")
    calls = [p for p in parts if isinstance(p, ast.Call) and accesses.match(ast.unparse(p.func))]
    addresses = [(call.args or [call.keywords[0].value])[0] for call in calls]
    return {name for address in addresses for name in bases_of(address, sums)}


def guess_arguments(entry: Entry, function: Any) -> dict[str, Any]:
    pointers = pointers_of(entry.node)
    guesses: dict[str, Any] = {}
    for name, parameter in function.signature.parameters.items():
        if parameter.default is not parameter.empty:
            continue
        if name in pointers or name.lower().endswith("ptr"):
            guesses[name] = torch.int32 if INDICES.search(name) else torch.float32
        elif "dtype" in name.lower():
            guesses[name] = tl.float32
        else:
            guesses[name] = 0.5 if REALS.search(name) else 32
    return guesses


def first_line(text: str) -> str:
    return textwrap.shorten(re.sub(r"\S*/liger_kernel/ops/", "", text.partition("\n")[0]), 200)


def import_all(names: list[str]) -> tuple[dict[str, Any], dict[str, str]]:
    """The modules, and why each of the others cannot be imported."""
    modules, failures = {}, {}
    for name in names:
        try:
            modules[name] = importlib.import_module(name)
        except ImportError as error:
            failures[name] = str(error)
    return modules, failures


def print_group(title: str, entries: list[Entry]) -> None:
    if not entries:
        return
    print(f"\n{title}")
    print(f"| Signature | Kernels | {' | '.join(f'Compile for {t}' for t in TARGETS)} |")
    print("|---|--:|--:|--:|")
    for label, is_launched in (("From a launch", True), ("Guessed", False)):
        some = [entry for entry in entries if entry.is_launched == is_launched]
        counts = [sum(target not in entry.refusals for entry in some) for target in TARGETS]
        print(f"| {label} | {len(some)} | {' | '.join(map(str, counts))} |")
    for entry in entries:
        for reason in dict.fromkeys(entry.refusals.values()):
            targets = [target for target, its in entry.refusals.items() if its == reason]
            note = "" if entry.is_launched else ", guessed"
            print(f"- {entry.name} ({', '.join(targets)}{note}): {first_line(reason)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="?", default="", help="a pattern for modules' full names")
    pattern = parser.parse_args().modules
    torch.manual_seed(0)
    triton.install()
    package = Path(importlib.import_module("liger_kernel.ops").__path__[0]).parent

    # The port's package imports all of its modules, of which some need its own fork of Triton.
    sys.modules[PORT] = types.ModuleType(PORT)
    sys.modules[PORT].__path__ = [str(package.parent.joinpath(*PORT.split(".")))]
    os.environ.setdefault("ASCEND_UB_CAPACITY_BITS", str(192 << 13))

    functions = find_functions(package)
    chosen = [entry for entry in functions.values() if re.search(pattern, entry.module)]
    names = [entry.module for entry in chosen]
    hosts = [name.removesuffix("_kernels") for name in names]
    modules, failures = import_all(list(dict.fromkeys(names + hosts)))
    run_ops(functions, modules)
    kernels = [entry for entry in chosen if entry.is_launched or not entry.is_called]
    for entry in kernels:
        if entry.module in failures:
            entry.refusals = dict.fromkeys(TARGETS, failures[entry.module])
        elif not entry.is_launched:
            function = getattr(modules[entry.module], entry.node.name).function
            compile_both(entry, function, (2,), (), guess_arguments(entry, function))

    ported = [entry for entry in kernels if entry.module.startswith(PORT)]
    print_group("Its own kernels", [entry for entry in kernels if entry not in ported])
    print_group("Its port to Ascend", ported)


if __name__ == "__main__":
    main()
