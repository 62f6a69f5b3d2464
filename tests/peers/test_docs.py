"""The manual's links lead somewhere, and its keys and recipes are ones that ingot takes."""

import re
import subprocess
import sys

import pytest
from conftest import ROOT

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SPAN = re.compile(r"`([^`\n]+)`")

# The manual writes these as `name=value` too, but for other programs or for `ingot kernel`.
OTHER_NAMES = {
    *("key", "name", "sep", "apparmor", "seccomp", "systempaths"),
    *("blocksize", "experts_implementation", "retain_graph", "use_cache", "write_page_checksum"),
    *("bias", "debug", "n", "out_dtype", "stride", "target", "total", "x"),
}


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them: a heading that is repeated gets -1, -2 and so on."""
    found = set()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        text = re.sub(r"\]\(.*?\)", "", heading)
        first = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
        names = (f"{first}-{count}" if count else first for count in range(len(found) + 1))
        found.add(next(name for name in names if name not in found))
    return found


def links(page):
    """Each local link's file, and its anchor or an empty string."""
    for target in re.findall(r"\]\(([^)\s]+)\)", SPAN.sub("", prose(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield ((page.parent / path).resolve() if path else page), anchor


@pytest.fixture(scope="module")
def keys(tool):
    return set(re.findall(r"^\| `(\w+)`", tool("echo_recipe")("--reference").stdout, re.MULTILINE))


def test_links_have_targets():
    broken = [
        f"{page.name}: {path.name}#{anchor}"
        for page in PAGES
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_links_every_page():
    assert set(PAGES) - {path for path, _ in links(README)} == {README}


def test_shipped_files_that_are_named_exist():
    pattern = r"(?<![\w/])(?:bench|examples|recipes|scripts|src|tests)/[\w./*-]*\.[a-z]+\b"
    missing = {
        name
        for page in PAGES
        for name in re.findall(pattern, page.read_text())
        if not any(ROOT.glob(name))
    }
    assert missing == {"src/models/olmo.c", "tests/fuzz/fuzz_NAME.c"}  # which the reader writes


def settings(page):
    """The names before `=` in the page's inline code, and in its commands that take a recipe."""
    text = page.read_text().replace("\\\n", " ")
    commands = re.findall(r"\bingot (?!kernel)[a-z]+ ([^`#\n]*)", text)
    for words in SPAN.findall(prose(page)) + commands:
        if "(" not in words and not words.startswith("ingot kernel"):
            yield from re.findall(r"(?:^| )([a-z][a-z0-9_]*)=", words)


def test_keys_that_are_named_exist(keys):
    known = keys | OTHER_NAMES
    assert {
        f"{p.name}: {name}" for p in PAGES for name in settings(p) if name not in known
    } == set()


def test_recipes_in_pages_are_taken(tool, tmp_path):
    blocks = [block for page in PAGES for block in BLOCK.findall(page.read_text())]
    recipes = [
        text for kind, text in blocks if kind == "yaml" and not re.match("# (?!ingot)", text)
    ]
    assert recipes
    for text in recipes:
        (tmp_path / "recipe.yaml").write_text(text)
        tool("echo_recipe")(tmp_path / "recipe.yaml")


@pytest.mark.parametrize("trainer", ["trl", "llama-factory", "verl", "megatron"])
def test_other_trainers_keys_are_answered_as_their_pages_say(tool, keys, trainer):
    section = prose(ROOT / "docs" / f"from-{trainer}.md").split("## Keys")[1].split("## ")[0]
    rows = re.findall(r"^\| (`.*?) \| (.*?) \|", section, re.MULTILINE)
    assert rows
    for theirs, ours in rows:
        ours = set(SPAN.findall(ours))
        assert ours <= keys
        for name in set(SPAN.findall(theirs)) - ours:
            message = tool("echo_recipe")(f"{name}=1", expect=2).stderr
            answer = re.search(r"(?:key for that is|write settings as) (\w+)", message)
            assert answer and answer[1] in ours, message


def test_the_chart_shows_the_readmes_table():
    command = [sys.executable, "-B", ROOT / "bench" / "speed_chart.py"]
    chart = subprocess.run(command, capture_output=True, check=True).stdout
    assert chart == (ROOT / "docs" / "speed.svg").read_bytes()
