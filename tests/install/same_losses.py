"""same_losses.py TOLERANCE RUN RUN holds two runs' losses to each other, step by step."""

import json
import sys
from pathlib import Path


def losses(run):
    rows = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
    return [row["loss"] for row in rows if "loss" in row]


first, second = map(losses, sys.argv[2:])
worst = max(abs(a - b) / abs(b) for a, b in zip(first, second, strict=True))
print(f"{len(first)} losses, from {first[0]:.4f} to {first[-1]:.4f}, differ by at most {worst:.1e}")
sys.exit(not worst <= float(sys.argv[1]))
