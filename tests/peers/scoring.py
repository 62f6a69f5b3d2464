"""What the tests of `ingot score` share."""

import json
from textwrap import dedent


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def function(folder, source):
    (folder / "mine.py").write_text(dedent(source))
    return f"{folder}/mine.py:f"


def score(ingot, folder, rows, reward, **keys):
    """The line of each row. A row may be given as its completion alone."""
    rows = [row if isinstance(row, dict) else {"completion": row} for row in rows]
    reward = reward if isinstance(reward, str) else json.dumps(reward)
    return ingot.json("score", dataset=write(folder / "rows.jsonl", rows), reward=reward, **keys)


def rewards(*arguments, **keys):
    return [line["reward"] for line in score(*arguments, **keys)]
