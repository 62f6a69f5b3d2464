"""What `make install` leaves. tests/install/check.sh has the slow checks, in fresh systems."""

import os
import re
import subprocess

import pytest
from conftest import ROOT, Program
from test_docs import links


def place(*words, stage):
    command = [ROOT / "packaging" / "place.sh", *words]
    subprocess.run(command, check=True, env=os.environ | {"DESTDIR": str(stage)})


def test_it_works_where_it_is_moved_to_and_can_be_removed(build, tmp_path, monkeypatch):
    stage = tmp_path / "stage"
    place("install", "/opt/ingot", build, stage=stage)
    prefix = stage / "opt" / "ingot"
    ingot = Program(prefix / "bin" / "ingot")
    monkeypatch.chdir(tmp_path)

    assert len(ingot.json("data", prefix / "share/ingot/recipes/demo-offline.yaml")) == 48
    page = (prefix / "share/man/man1/ingot.1").read_text()
    keys = re.findall(r"^  (\w+)=", ingot("train", "--help").stdout, re.MULTILINE)
    assert keys and [key for key in keys if f"\n.B {key}\n" not in page] == []
    manual = (prefix / "share/doc/ingot").rglob("*.md")
    targets = {path for page in manual for path, _ in links(page)}
    assert prefix / "include/ingot.h" in targets
    assert [path for path in targets if not path.exists()] == []

    place("uninstall", "/opt/ingot", stage=stage)
    assert [path for path in stage.rglob("*") if not path.is_dir()] == []


@pytest.mark.parametrize(
    ("line", "expected"),
    [("tr", "train"), ("train learning_r", "learning_rate="), ("train optimizer=m", "muon")],
)
def test_bash_completes(build, line, expected):
    script = """
        source "$1"
        COMP_LINE="ingot $2" COMP_WORDS=(ingot $2)
        COMP_POINT=${#COMP_LINE} COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _ingot ingot "${2##*[ =]}"
        echo "${COMPREPLY[@]}"
    """
    assert Program("bash")("-c", script, "-", build / "ingot.bash", line).stdout == f"{expected}\n"
