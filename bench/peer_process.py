"""A peer that gets ready beside others, and is then timed alone.

Its script prints a line of JSON when it is ready, waits for a line on standard input, and then
prints its figures.
"""

import json
import subprocess
import sys
import time
from typing import Any

from report import core_count, print_json
from sides import SAMPLING_SECONDS, Runner, Work


class PeerProcess:
    def __init__(self, runner: Runner, work: Work, words: list[Any], label: dict[str, Any]) -> None:
        self.label = label
        folder = runner.new_folder()
        self.output, self.messages = folder / "output", folder / "messages"
        environment = runner.environment(work, None)
        environment.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(max(1, core_count() // 3)))
        with self.output.open("w") as output, self.messages.open("w") as messages:
            self.process = subprocess.Popen(
                [sys.executable, *map(str, words)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=messages,
                env=environment,
                bufsize=0,
            )

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def line(self, index: int, deadline: float) -> dict[str, Any] | None:
        """Waits for a line of its JSON, and prints that, or why there is none."""
        while True:
            status = self.process.poll()
            whole_lines = self.output.read_text().split("\n")[:-1]
            lines = [json.loads(line) for line in whole_lines if line.startswith('{"')]
            if index < len(lines):
                print_json(self.label | lines[index])
                return dict(lines[index])
            if status is not None or time.perf_counter() > deadline:
                break
            time.sleep(SAMPLING_SECONDS)
        self.stop()
        cause = "out of time" if status is None else f"ended with status {status}"
        messages = self.messages.read_text(errors="replace")[-2000:]
        print_json(self.label | {"failed": cause, "messages": messages})
        return None

    def measure(self, time_limit: float, count: int = 1) -> list[dict[str, Any]]:
        """Those of its next `count` lines that have a step's time."""
        if self.process.poll() is not None:
            return []
        assert self.process.stdin is not None
        self.process.stdin.write(b"\n")
        deadline = time.perf_counter() + time_limit
        lines: list[dict[str, Any]] = []
        while len(lines) < count and (figures := self.line(len(lines) + 1, deadline)):
            lines.append(self.label | figures)
        self.stop()
        return [figures for figures in lines if "step_ms" in figures]
