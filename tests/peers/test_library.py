"""libingot as a C programmer gets it: installed, found by pkg-config, and called from outside."""

import ctypes
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import ranks
from conftest import ROOT
from faults import outcome

OK, BAD_INPUT, STOPPED = 0, 2, 4

Listener = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_char_p)


def output_of(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def test_the_example_builds_outside_the_tree_and_learns(build, tmp_path):
    output_of("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    (package,) = tmp_path.glob("prefix/**/ingot.pc")
    found = os.environ | {"PKG_CONFIG_PATH": str(package.parent)}
    flags = output_of("pkg-config", "--cflags", "--libs", "ingot", env=found).split()
    shutil.copy(ROOT / "examples" / "new_model.c", tmp_path)
    output_of("cc", "-std=c11", "-Wall", "-Werror", "new_model.c", *flags, "-lm", cwd=tmp_path)

    loadable = os.environ | {"LD_LIBRARY_PATH": str(package.parent.parent)}
    log = output_of(tmp_path / "a.out", env=loadable)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", log)]
    assert losses[0] > 3 and losses[-1] < 0.05, log


def test_it_exports_the_headers_functions_and_no_others(build):
    header = re.sub("//.*", "", (ROOT / "src" / "api" / "ingot.h").read_text())
    symbols = output_of("nm", "--dynamic", "--defined-only", build / "libingot.so.0")
    exported = set(re.findall(r" [^A ] (\w+)", symbols))
    assert exported == set(re.findall(r"(ingot_\w+)\(", header))


# --- Whole models ---


@pytest.fixture(scope="module")
def library(build):
    loaded = ctypes.CDLL(build / "libingot.so.0")
    loaded.ingot_error.restype = ctypes.c_char_p
    return loaded


def settings(**keys):
    words = [f"{key}={json.dumps(v) if isinstance(v, bool) else v}" for key, v in keys.items()]
    return (ctypes.c_char_p * (len(words) + 1))(*map(str.encode, words))


def listen(heard, goes_on=lambda text: True):
    return Listener(lambda _, text: heard.append(text.decode()) or goes_on(heard[-1]))


def test_a_run_stops_resumes_and_ends_as_the_commands_does(
    library, ingot, tiny_run, tmp_path, capfd
):
    ingot("train", **tiny_run, max_steps=3, output_dir=tmp_path / "command")
    words = settings(**tiny_run, max_steps=3, output_dir=tmp_path / "library")
    lines = []
    stops = listen(lines, lambda line: not line.startswith("step 1/"))
    assert library.ingot_train(words, stops, None) == STOPPED
    assert not (tmp_path / "library" / "model").exists()
    assert library.ingot_train(words, listen(lines), None) == OK
    assert sum(line.startswith("step 1/") for line in lines) == 1
    ours, theirs = (tmp_path / side / "model/model.safetensors" for side in ("library", "command"))
    assert ours.read_bytes() == theirs.read_bytes()
    assert capfd.readouterr() == ("", "")


def test_a_locale_with_a_decimal_comma_changes_nothing(
    build, ingot, tiny_run, tmp_path, comma_locale
):
    keys = tiny_run | {"max_steps": 2, "warmup_steps": 0, "weight_decay": 0.25}
    ingot("train", **keys, output_dir=tmp_path / "command")
    script = """if True:
        import ctypes, locale, sys
        locale.setlocale(locale.LC_NUMERIC, "comma")
        words = (ctypes.c_char_p * len(sys.argv[1:]))(*map(str.encode, sys.argv[2:]))
        sys.exit(ctypes.CDLL(sys.argv[1]).ingot_train(words, None, None))
    """
    words = ranks.settings(keys | {"output_dir": tmp_path / "library"})
    command = [sys.executable, "-c", script, build / "libingot.so.0", *words]
    subprocess.run(command, env=os.environ | comma_locale, check=True)

    assert outcome(tmp_path / "library") == outcome(tmp_path / "command")


def test_it_generates_as_the_command_does(library, ingot, tiny_run, device):
    keys = {"model": tiny_run["model"], "device": device, "max_new_tokens": 12, "temperature": 1}
    model = ctypes.c_void_p()
    assert library.ingot_model_load(settings(**keys), ctypes.byref(model)) == OK
    first, pieces = [], []
    seed = ctypes.c_uint64(7)
    stopped = library.ingot_generate(model, b"Hi", seed, listen(first, lambda _: False), None)
    assert (stopped, len(first)) == (STOPPED, 1)
    assert library.ingot_generate(model, b"Hello", seed, listen(pieces), None) == OK
    library.ingot_model_free(model)
    assert "".join(pieces) == ingot.json("generate", **keys, prompt="Hello", seed=7)[0]["text"]


def test_errors_are_returned_and_not_printed(library, tmp_path, capfd):
    model = ctypes.c_void_p(1)
    assert library.ingot_model_load(settings(model=tmp_path), ctypes.byref(model)) == BAD_INPUT
    assert model.value is None and b"config.json" in library.ingot_error()
    assert library.ingot_train(settings(learning_rat=1), None, None) == BAD_INPUT
    assert b"learning_rate" in library.ingot_error()
    assert library.ingot_train(settings(devices=2), None, None) == BAD_INPUT
    assert b"the library runs on one" in library.ingot_error()
    assert library.ingot_train(None, None, None) == BAD_INPUT
    assert capfd.readouterr() == ("", "")
