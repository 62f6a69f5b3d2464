"""The parser of Python source, against Python's own."""

import json
import random

import pytest
from python_trees import ROOT, differences

SAMPLE = '''\
"""Every form, once."""
from __future__ import annotations
import a.b as c, d
from ...e.f import (g as h, i,)
from . import *

n = 0, 00, 1_0, 0x_fF, 0o17, 0b1, 1., .5e-3, 1_0.0_1E+1_0, 1e999, 09.5, 2j, 18446744073709551615
s = 'a' "b\\n\\x41\\u00e9\\U0001F600\\101\\q" r'\\'' """c
'd' \\
""", b'e', Rb"f", f'{x!r:>{w}} {{' "g", u'', 18446744073709551616
größe, µ = -a ** -b * +c @ ~d // e % f / g - h << i >> j & k ^ l | m, 1if a else 2
x = y = not a < b <= c is not d not in e != f or g and h == i > j >= k is l in m
x.y[1:2, ::3, ..., None, a:=1][*b]: int = lambda a, /, b=1, *c, d, e=2, **f: (yield)
[a, *b], (c,) = (), (a), (a,), [], {}, {a}, {a: b, **c}, {*a, b}, True, False
x **= f(a, *b, c=1, *d, **e)(g for g in h if i if j for k, l in m)
x = [a for a in b], {a for a in b}, {a: b for a in c}, (a := 1), [a async for a in b]

@a.b(c)
@d
def f(a: int, b: "x" = 1, *, c=2) -> None:  # a comment
\tglobal x; pass;
\tif a: return
\telif b: return a, *b
\telse:
\t\tassert a, \\
  b

  # a comment that is not in line
\tfor a, in b, c:
\t\tbreak
\telse: del a, b[0]
\twhile a := b: continue
\traise a from b

class A(B, c=1):
    async def f(self):
        async with a as b: await c
    try: yield from a
    except (A, B) as c: pass
    except: pass
    else: pass
    finally: pass
\f
with a as (b, c), d: pass
with (a as b, c,): pass
with (a, b) as c: pass
match = match(a)
match a, b:
    case [1, {"a": b}] if c: x = 1
    case _:
        x = 2
'''


def write_all(folder, sources):
    paths = [folder / f"{number}.py" for number in range(len(sources))]
    for path, source in zip(paths, sources, strict=True):
        path.write_bytes(source if isinstance(source, bytes) else source.encode())
    return paths


@pytest.fixture
def parse(tool, tmp_path):
    """Gives a tree, or a refusal without the file's name."""

    def parse(source):
        [path] = write_all(tmp_path, [source])
        tree = json.loads(tool("echo_python")(path).stdout)
        return tree.removeprefix(f"{path}:") if isinstance(tree, str) else tree

    return parse


def test_trees_are_pythons(tool, parse, tmp_path):
    assert isinstance(parse(SAMPLE), list)
    forms = [SAMPLE, "\ufeff" + SAMPLE.replace("\n", "\r\n"), SAMPLE.replace("\n", "\r")]
    paths = write_all(tmp_path, [*forms, SAMPLE.rstrip(), "", "#"])
    paths += sorted((ROOT / "python").rglob("*.py")) + sorted((ROOT / "examples").rglob("*.py"))
    assert differences(tool("echo_python").path, paths) == {}


def test_edited_source_is_read_or_refused_as_python_does(tool, tmp_path):
    rng = random.Random(0)
    seed = (
        "def f(a, b=1):\n    for i in g(a, c=0x1f):\n        if a < -b ** 2.5e1 or not i:\n"
        "            a[:, i], b = (a.b // 10, 'c\\n') if b else [i for i in a]\n    b += 1\n"
    )
    pieces = ["", *"()[]{},:;.=*-+<~@#'\"\\ \t\n_0e", " if ", " not ", " in ", " lambda:"]
    sources = []
    for _ in range(1500):
        place = rng.randrange(1, len(seed))
        sources.append(seed[:place] + rng.choice(pieces) + seed[place + rng.randrange(3) :])
    assert differences(tool("echo_python").path, write_all(tmp_path, sources)) == {}


@pytest.mark.parametrize(
    "source",
    [
        "    def f():\n        '''a\nb'''\n# c\n        return 1\n",
        "type A[T] = list[T]\ndef f[T: int](a): pass\nclass B[T]: pass\n",
        "f\"{a[\"b\"]:'^{c}} {f'{d}'} {e # f\n}\"\nt'{a}'\n",
    ],
)
def test_indented_text_and_later_pythons_are_taken(parse, source):
    assert isinstance(parse(source), list)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\né = (1 2)\n", "2:8: expected `,` or `)`, found `2`\né = (1 2)\n       ^"),
        (
            "if a:\n\t城 = $\n",
            "2:6: this character, U+0024, has no meaning in Python\n\t城 = $\n\t     ^",
        ),
        ("f(a,\n  b\n", "1:2: this bracket is never closed\nf(a,\n ^"),
        ("a = 'b\n", "1:5: this string is never closed"),
        ("if a:\n    b\n  c\n", "3:3: this indentation matches no outer block's"),
        ("if a:\n\tb\n        c\n", "3:9: the indentation mixes tabs and spaces"),
        ("def f():\n", "1:9: expected an indented block, found the end of the text"),
        ("f() = 1\n", "1:1: a call cannot be assigned to"),
        ("f(a=1, a=2)\n", "1:8: `a` is given twice"),
        (
            b"a\n# \xe9\x1b\n",
            "2:3: this byte is not valid; Python source must be text in UTF-8\n# ??\n",
        ),
        ("a = 1".encode("utf-16-le"), "1:2: here is a zero byte"),
    ],
)
def test_refusals_point_at_the_fault(parse, source, message):
    assert parse(source).startswith(message)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: "(" * n + "a" + ")" * n,
        lambda n: "a" + " + a" * n,
        lambda n: "a" + " ** a" * n,
        lambda n: "a" + ".b" * n,
        lambda n: "-" * n + "a",
        lambda n: "not " * n + "a",
        lambda n: "a if b else " * n + "c",
        lambda n: "lambda a=" * (n // 2) + "a" + ": a" * (n // 2),
        lambda n: "if a: b\n" + "elif a: b\n" * (n // 2),
        lambda n: "".join(" " * i + "if a:\n" for i in range(min(n // 2, 999))) + " " * 999 + "b",
    ],
)
def test_nesting_is_limited(parse, make):
    assert isinstance(parse(make(120)), list)
    refusal = parse(make(100_000))
    assert "nested deeper than the limit of 200 levels" in refusal
    assert len(refusal) < 2000
