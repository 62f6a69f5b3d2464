"""Times the readers of data files on one thread, and Parquet's beside pyarrow's.

The files repeat the rows of a JSONL file, such as GSM8K's. It needs GNU time, and ingot's test
programs. Prints a line of JSON for each format: the least CPU time of three runs, and peak memory.
"""

import argparse
import csv
import io
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]
from report import print_json
from sides import INGOT

TOOLS = INGOT.parent / "tests"
RUNS = 3

Row = dict[str, str]


def as_csv(rows: list[Row]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(row.values() for row in rows)
    return text.getvalue()


def text_files(rows: list[Row], copies: int) -> Iterator[tuple[str, list[str]]]:
    """Each file's name, and its pieces."""
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    for name in ["rows.jsonl", "rows.jsonl.zst", "rows.jsonl.gz", "one-document.txt"]:
        yield name, [lines] * copies
    items = json.dumps(rows)[1:-1]
    yield "one-array.json", ["[" + items, *["," + items] * (copies - 1), "]"]
    yield "rows.csv", [",".join(rows[0]) + "\n", *[as_csv(rows)] * copies]


def write_pieces(file: Path, pieces: list[str]) -> None:
    with pa.output_stream(file) as output:  # which compresses by the name's ending
        for piece in pieces:
            output.write(piece.encode())


def write_parquet(file: Path, rows: list[Row], copies: int, codec: str) -> None:
    """In one row group, and with no dictionary, which would hold each repeated text once."""
    table = pa.concat_tables([pa.Table.from_pylist(rows)] * copies)
    pq.write_table(table, file, len(table), compression=codec, use_dictionary=False)


def time_once(command: list[str | Path]) -> tuple[float, float]:
    """CPU seconds and peak megabytes. A child of Python would start at its peak memory."""
    timed = ["time", "--format=%U %S %M", *command]
    report = subprocess.run(timed, capture_output=True, check=True, text=True).stderr
    user, system, kibibytes = map(float, report.split()[-3:])
    return user + system, kibibytes * 1024 / 1e6


def time_ingot(command: list[str | Path]) -> dict[str, float]:
    seconds, megabytes = min(time_once(command) for _ in range(RUNS))
    return {"cpu_seconds": seconds, "peak_megabytes": megabytes}


def time_pyarrow(file: Path) -> float:
    start = time.process_time()
    for _ in pq.ParquetFile(file).iter_batches(1024, use_threads=False):
        pass
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path, help="a JSONL file whose rows hold only strings")
    parser.add_argument("--megabytes", type=int, default=1000, help="of JSONL (default: 1000)")
    options = parser.parse_args()
    rows = [json.loads(line) for line in options.rows.read_bytes().splitlines()]
    copies = max(1, round(options.megabytes * 1e6 / options.rows.stat().st_size))

    with tempfile.TemporaryDirectory() as folder:
        for name, pieces in text_files(rows, copies):
            file = Path(folder) / name
            write_pieces(file, pieces)
            print_json({"file": name} | time_ingot([TOOLS / "read_records", file, "count"]))
            file.unlink()
        for codec in ["snappy", "zstd"]:
            file = Path(folder) / f"{codec}.parquet"
            write_parquet(file, rows, copies, codec)
            ours = time_ingot([TOOLS / "echo_parquet", "--count", file])
            theirs = min(time_pyarrow(file) for _ in range(RUNS))
            print_json({"file": file.name, "pyarrow_cpu_seconds": theirs} | ours)
            file.unlink()


if __name__ == "__main__":
    main()
