"""Fixtures for the tests that hold ingot to transformers, tokenizers and PyTorch."""

import gc
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

# PyTorch's threads spin while they wait, which is many times slower on a busy machine.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# The peers are installed without bytecode, and would be compiled again in every session.
sys.dont_write_bytecode = False
# Triton reads this when it is imported, which PyTorch may do at any time.
if os.environ.get("INGOT_TEST_DEVICE", "cpu") == "cpu":
    os.environ.setdefault("TRITON_INTERPRET", "1")

ROOT = Path(__file__).resolve().parents[2]
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def pytest_addoption(parser):
    parser.addoption(
        "--device-tests",
        action="store_true",
        help="run only the tests whose outcome depends on the device, without the real model's",
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spares the garbage collector the objects that importing the peers makes, which all stay."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def depends_on_the_device(test):
    return (
        "device" in test.fixturenames
        and "real_model" not in test.fixturenames
        and test.get_closest_marker("host_logic") is None
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--device-tests"):
        config.hook.pytest_deselected(items=[t for t in items if not depends_on_the_device(t)])
        items[:] = filter(depends_on_the_device, items)


class Program:
    """A built executable. Keyword arguments become `key=value` words."""

    def __init__(self, path):
        self.path = path

    def __call__(self, *words, expect=0, stdin=None, env=None, **keys):
        settings = [
            f"{key}={str(value).lower() if isinstance(value, bool) else value}"
            for key, value in keys.items()
        ]
        result = subprocess.run(
            [self.path, *map(str, words), *settings],
            input=stdin,
            env=os.environ | (env or {}),
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        assert result.returncode == expect, result.stderr
        return result

    def json(self, *words, **keys):
        """The lines of standard output under `--json`, parsed."""
        lines = self(*words, "--json", **keys).stdout.split("\n")
        return [json.loads(line) for line in lines if line]


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """Keeps the tests' kernels and tokens out of the user's cache. Workers share the folder."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent
    os.environ.setdefault("INGOT_CACHE", str(folder / "cache"))


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("INGOT_BUILD", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def ingot(build):
    return Program(build / "ingot")


@pytest.fixture(scope="session")
def tool(build):
    """Finds a program of tests/tools by name."""
    return lambda name: Program(build / "tests" / name)


@pytest.fixture
def bench(monkeypatch):
    """Imports a module of bench/ by name."""
    monkeypatch.syspath_prepend(ROOT / "bench")
    return importlib.import_module


@pytest.fixture
def unsanitized(ingot):
    if b"san_init" in ingot.path.read_bytes():
        pytest.skip("a sanitizer's memory is no part of the plan")


@pytest.fixture(scope="session")
def device():
    """Where ingot computes. The GPU checks set INGOT_TEST_DEVICE=cuda."""
    return os.environ.get("INGOT_TEST_DEVICE", "cpu")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("INGOT_SHARED_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent; INGOT_SHARED_DATA may name another folder")
    return folder


@pytest.fixture(scope="session")
def real_model(device):
    if device != "cpu":
        pytest.skip("the real model is checked on the CPU")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(REAL_MODEL, allow_patterns=["*.json", "model.safetensors"]))
    except OSError as error:
        pytest.skip(f"{REAL_MODEL} cannot be fetched: {error}")


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory, device):
    """The keys of a quick run: a tiny model, and twelve chats that make three steps an epoch."""
    from tiny_models import chats, make_model, write_rows

    folder = tmp_path_factory.mktemp("tiny_run")
    return {
        "model": make_model(folder / "model", "qwen3"),
        "dataset": write_rows(folder / "chats.jsonl", chats(12)),
        "packing": False,
        "learning_rate": 1e-3,
        "device": device,
        "deterministic": True,
    }


@pytest.fixture(scope="session")
def tiny_flux(tmp_path_factory):
    """The folder of a tiny FLUX pipeline. Tests copy it before they change it."""
    from tiny_flux import write_pipeline

    return write_pipeline(tmp_path_factory.mktemp("tiny_flux"))


@pytest.fixture
def comma_locale(tmp_path):
    """The environment in which a locale named "comma" writes decimals with one."""
    (tmp_path / "characters").write_text("CHARMAP\n<U002C> \\x2c\nEND CHARMAP\n")
    (tmp_path / "rules").write_text(
        'LC_NUMERIC\ndecimal_point "<U002C>"\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    # It complains of all that is left out, and writes the locale anyway.
    command = ["localedef", "--force", "-f", "./characters", "-i", "./rules", "./comma"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    return {"LOCPATH": str(tmp_path)}


@pytest.fixture
def probe(tmp_path, device):
    """Holds the body of one Triton kernel to real Triton."""
    import torch
    from triton_probe import Probe

    torch.manual_seed(0)
    return Probe(tmp_path, device)
