"""Writes what shapes-flow.yaml and shapes-grpo.yaml need into a folder.

pipeline/               a tiny FLUX pipeline, whose transformer has no weights yet
images/metadata.jsonl   pictures of one coloured shape each, with captions
train.txt, test.txt     prompts; each colour has one shape that is in test.txt alone
"""

import argparse
import json
import math
import random
import struct
import zlib
from collections.abc import Callable
from pathlib import Path

from tiny_pipeline import write_pipeline

SIDE = 16
SAMPLES = 3  # along each side of a pixel, for smooth edges
COLOURS = {
    "red": (255, 0, 0),
    "green": (0, 255, 0),
    "blue": (0, 64, 255),
    "yellow": (255, 255, 0),
    "cyan": (0, 255, 255),
    "pink": (255, 0, 255),
    "orange": (255, 128, 0),
    "white": (255, 255, 255),
}
# Whether a point is inside, in radii from the centre. y points down.
SHAPES: dict[str, Callable[[float, float], bool]] = {
    "circle": lambda x, y: math.hypot(x, y) < 1,
    "square": lambda x, y: max(abs(x), abs(y)) < 0.9,
    "triangle": lambda x, y: 2 * abs(x) - 1 < y < 1,
}
RADII = 3.5, 6.5
SHADES = 0.4, 1.0


def draw(shape: str, colour: str, chance: random.Random) -> list[bytes]:
    """Rows of red, green and blue, on black."""
    radius, shade = chance.uniform(*RADII), chance.uniform(*SHADES)

    def points_by_pixel() -> list[list[float]]:
        centre = chance.uniform(radius + 1, SIDE - radius - 1)
        offsets = [(sample + 0.5) / SAMPLES - centre for sample in range(SAMPLES)]
        return [[(pixel + offset) / radius for offset in offsets] for pixel in range(SIDE)]

    def pixel(xs: list[float], ys: list[float]) -> bytes:
        if abs(xs[0]) > 1.2 or abs(ys[0]) > 1.2:
            return bytes(3)
        covered = sum(SHAPES[shape](x, y) for x in xs for y in ys) / SAMPLES**2
        return bytes(round(level * shade * covered) for level in COLOURS[colour])

    columns, rows = points_by_pixel(), points_by_pixel()
    return [b"".join(pixel(xs, ys) for xs in columns) for ys in rows]


def encode_png(rows: list[bytes]) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", len(rows[0]) // 3, len(rows), 8, 2, 0, 0, 0)  # 8-bit RGB
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))  # each row unfiltered
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + pixels) + chunk(b"IEND")


def caption(shape: str, colour: str) -> str:
    return f"{'an' if colour[0] in 'aeiou' else 'a'} {colour} {shape}"


def write_images(folder: Path, count: int, chance: random.Random) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "metadata.jsonl").open("w") as metadata:
        for index in range(count):
            shape, colour = chance.choice(list(SHAPES)), chance.choice(list(COLOURS))
            name = f"{index:05}.png"
            (folder / name).write_bytes(encode_png(draw(shape, colour, chance)))
            print(json.dumps({"file_name": name, "text": caption(shape, colour)}), file=metadata)


def write_prompts(folder: Path) -> None:
    lines: dict[str, list[str]] = {"train": [], "test": []}
    for colour_index, colour in enumerate(COLOURS):
        for shape_index, shape in enumerate(SHAPES):
            part = "test" if shape_index == colour_index % len(SHAPES) else "train"
            lines[part].append(caption(shape, colour) + "\n")
    for part, prompts in lines.items():
        (folder / f"{part}.txt").write_text("".join(prompts))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=4000, help="how many (default: 4000)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    write_pipeline(options.folder / "pipeline", ["a", "an", *COLOURS, *SHAPES], chance)
    write_images(options.folder / "images", options.images, chance)
    write_prompts(options.folder)


if __name__ == "__main__":
    main()
