"""Rewards that run elsewhere: users' Python functions, and a server on loopback."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import json_server
import pytest
from scoring import function, rewards, score, write
from tool_rig import SLOW, is_running, wait_until


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("INGOT_PYTHON", sys.executable)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_trls_signature_gets_lists_of_columns(ingot, tmp_path):
    (tmp_path / "neighbour.py").write_text("TEN = 10")
    source = """
        from neighbour import TEN
        def f(prompts, completions, level, trainer_state, **others):
            assert prompts == ["p", [{"role": "user", "content": "q"}]]
            assert completions == ["é\\n\\0", [{"role": "assistant", "content": "b"}]]
            assert others["note"] == [None, {"a": 2**70}] and trainer_state.global_step == 0
            others["log_metric"]("name", 1.0)
            return [TEN * value for value in level]
    """
    chat = [{"role": "user", "content": "q"}]
    rows = [
        {"prompt": "p", "completion": "é\n\0", "level": 0.1},
        {"prompt": chat, "completion": "b", "level": 2, "note": {"a": 2**70}},
    ]
    assert rewards(ingot, tmp_path, rows, function(tmp_path, source)) == [1, 20]


@pytest.mark.parametrize(
    "source",
    [
        """
        def f(data_source, solution_str, ground_truth, extra_info=None):
            return {"score": (solution_str == ground_truth) + extra_info.get(data_source, 0)}
        """,
        """
        import asyncio
        waiting = []
        async def f(data_source, solution_str, ground_truth, extra_info):
            waiting.append(1)
            while len(waiting) < 2:  # ends only if the calls run together
                await asyncio.sleep(0)
            return (solution_str == ground_truth) + extra_info.get(data_source, 0)
        """,
        """
        def f(data_sources, solution_strs, ground_truths, extra_infos):
            rows = zip(data_sources, solution_strs, ground_truths, extra_infos)
            return [(given == truth) + extra.get(source, 0) for source, given, truth, extra in rows]
        """,
    ],
    ids=["plain", "async", "batch"],
)
def test_verls_signatures(ingot, tmp_path, source):
    rows = [
        {"data_source": "s", "reward_model": {"ground_truth": "7"}, "extra_info": {"s": 2}},
        {"question": "?", "answer": "So\n#### 1,000", "completion": "1000"},
    ]
    rows[0]["completion"] = [{"role": "assistant", "content": "7"}]
    assert rewards(ingot, tmp_path, rows, function(tmp_path, source)) == [3, 1]


def test_a_function_that_names_the_prompts_column_gets_it(ingot, tmp_path):
    reward = function(tmp_path, "def f(solution_str, prompt): return len(prompt)")
    (line,) = score(ingot, tmp_path, [{"prompt": "1 + 1?", "completion": "2"}], reward)
    assert line["reward"] == 6


def test_none_passes_a_sample_over_and_nan_fails_it(ingot, tmp_path):
    name = function(tmp_path, "async def f(completions): return [eval(c) for c in completions]")
    completions = ["True", "None", "float('nan')", "float('inf')", "'1'", "1 / 0", "exit(0)", "2"]
    lines = score(ingot, tmp_path, completions, [name, {"name": "regex", "pattern": "."}])
    assert [line["reward"] for line in lines] == [2, 1, None, None, None, None, None, 3]
    assert lines[1]["parts"] == {"f": None, "regex": 1}
    assert f"ZeroDivisionError: division by zero ({tmp_path}/mine.py, line 1)" in lines[5]["error"]
    assert rewards(ingot, tmp_path, ["None"], name) == [None]


def test_a_wrong_count_of_rewards_fails(ingot, tmp_path):
    lines = score(ingot, tmp_path, "ab", function(tmp_path, "def f(completions): return []"))
    assert [line["error"] for line in lines] == ["f: it gave 0 rewards instead of 1"] * 2


# Runs each completion as code. Every process that it starts ends by itself within a minute.
RUNNER = """
    import os, subprocess, sys, time
    def note(pid):
        with open(os.path.dirname(__file__) + "/pids", "a") as pids:
            print(pid, file=pids)
    def child(**options):
        note(subprocess.Popen(["sleep", "60"], **options).pid)
    note(os.getpid())
    note(os.getppid())
    def f(solution_str):
        exec(solution_str)
        return 1
"""


def survivors(folder):
    return [pid for pid in (folder / "pids").read_text().split() if Path("/proc", pid).exists()]


def test_a_worker_that_hangs_is_replaced_and_leaves_nothing(ingot, tmp_path):
    codes = [
        "child(start_new_session=True); time.sleep(60)",
        "for _ in range(10**8): print('x' * 1000)",
    ]
    lines = score(ingot, tmp_path, codes, {"name": function(tmp_path, RUNNER), "timeout": 0.5})
    assert all(line["reward"] is None and "timeout of 0.5 s" in line["error"] for line in lines)
    assert len((tmp_path / "pids").read_text().split()) >= 4  # each worker notes two
    assert survivors(tmp_path) == []


def test_a_worker_that_dies_is_replaced_and_leaves_nothing(ingot, tmp_path):
    cases = [
        ("""print('{"rewards": [5]}'); os.write(1, b"\\xff\\n"); os.system("echo 7")""", 1),
        ("assert sys.stdin.read() == ''", 1),
        ("child(); os._exit(3)", None),
        ("os.fork() or (note(os.getpid()), time.sleep(60)); os.kill(os.getpid(), 9)", None),
        ("os.fork()", 1),
        ("child(); child(start_new_session=True) #" + "x" * 1_000_000, 1),
    ]
    reward = {"name": function(tmp_path, RUNNER), "timeout": 50}
    lines = score(ingot, tmp_path, [code for code, _ in cases], reward)
    assert [line["reward"] for line in lines] == [value for _, value in cases]
    causes = ["exit code 3", "signal 9"]
    assert all(cause in line["error"] for cause, line in zip(causes, lines[2:4], strict=True))
    assert survivors(tmp_path) == []


def test_one_worker_serves_every_batch_and_its_prints_are_shown(ingot, tmp_path):
    path = write(tmp_path / "rows.jsonl", [{"completion": "print('hello')"}] * 200)
    result = ingot("score", dataset=path, reward=function(tmp_path, RUNNER))
    assert result.stderr.count("f: hello\n") == 200 and "hello" not in result.stdout
    assert len((tmp_path / "pids").read_text().split()) == 2


def test_a_busy_worker_ends_when_ingot_is_killed(ingot, tmp_path):
    path = write(tmp_path / "rows.jsonl", [{"completion": "child(); time.sleep(60)"}])
    pids = tmp_path / "pids"
    words = [ingot.path, "score", f"dataset={path}", f"reward={function(tmp_path, RUNNER)}"]
    with subprocess.Popen(words) as process:
        wait_until(lambda: pids.exists() and len(pids.read_text().split()) == 3)
        process.kill()
    wait_until(lambda: not any(map(is_running, pids.read_text().split())))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "mine.py: no such file"),
        ("def g(completions): pass", 'no function "f"; it has g'),
        ("def f(:", "SyntaxError"),
        ("import os; os._exit(4)", "exit code 4"),
        ("def f(text): pass", "expected TRL's signature"),
        ("def f(completions, level): pass", 'line 1: reward f: the function takes "level"'),
        ("def f(solution_str, ground_truth): pass", "the row has no answer"),
    ],
)
def test_a_function_that_can_never_work_is_refused(ingot, tmp_path, source, message):
    name = function(tmp_path, source) if source else f"{tmp_path}/mine.py:f"
    path = write(tmp_path / "rows.jsonl", [{"completion": "a"}])
    result = ingot("score", dataset=path, reward=name, expect=2)
    assert message in result.stderr and result.stdout == ""


def test_a_missing_python_is_named(ingot, tmp_path):
    keys = dict(dataset=os.devnull, reward=function(tmp_path, ""), expect=2)
    result = ingot("score", env={"INGOT_PYTHON": str(tmp_path / "absent")}, **keys)
    assert "INGOT_PYTHON" in result.stderr


@pytest.fixture
def server():
    with json_server.serving("/score") as server:
        server.url += server.route
        yield server


def test_an_endpoint_gets_batches_and_is_retried(ingot, tmp_path, server):
    replies = [(503, ""), (None, ""), (200, {"rewards": [0.5, None, {"error": "why"}, "1"]})]
    server.answer = lambda request: replies.pop(0)
    rows = [{"question": "q", "answer": 2, "completion": text} for text in "abcd"]
    lines = score(ingot, tmp_path, rows, server.url, env={"INGOT_REWARD_TOKEN": "word"})
    assert [line["reward"] for line in lines] == [0.5, None, None, None]
    assert lines[2]["error"] == "http: why"
    headers, request = server.requests[-1]
    assert headers["Authorization"] == "Bearer word"
    assert headers["Content-Type"] == "application/json"
    expected = dict(prompt="q", completion="a", text="a", completion_ids=None, answer=2)
    assert request["samples"][0] == expected | {"row": rows[0]}


def test_a_sample_that_an_endpoint_rejects_fails_alone(ingot, tmp_path, server):
    def answer(request):
        texts = [sample["text"] for sample in request["samples"]]
        return (422, "") if "b" in texts else (200, {"rewards": [1]})

    server.answer = answer
    assert rewards(ingot, tmp_path, "abc", server.url) == [1, None, 1]


@pytest.mark.parametrize(
    ("reply", "requests", "cause"),
    [((404, ""), 1, "status 404"), ((200, [1, 1]), 3, 'no list named "rewards"')],
)
def test_a_broken_endpoint_gives_null(ingot, tmp_path, server, reply, requests, cause):
    server.answer = lambda request: reply
    lines = score(ingot, tmp_path, "ab", server.url)
    assert all(line["reward"] is None and cause in line["error"] for line in lines)
    assert len(server.requests) == requests


# On a busy machine, a short timeout can pass before its request is sent.
@pytest.mark.parametrize(("timeout", "least"), [(0.2, 0), pytest.param(5, 3, marks=SLOW)])
def test_an_endpoint_that_never_answers_gives_null(ingot, tmp_path, server, timeout, least):
    released = threading.Event()
    server.answer = lambda request: (released.wait(120) and None, "")
    lines = score(ingot, tmp_path, "ab", {"name": server.url, "timeout": timeout})
    released.set()
    assert all(line["reward"] is None and "timed out" in line["error"] for line in lines)
    assert least <= len(server.requests) <= 3
