"""Draws the README's table of speeds as SVG, on standard output."""

import html
import re
from dataclasses import dataclass
from pathlib import Path

from precision_plot import line, text

README = Path(__file__).resolve().parents[1] / "README.md"
WIDTH, LABELS, UNIT = 880, 470, 90  # in pixels; a ratio of 1 is a unit
TOP, ROW, BAR = 30, 38, 20
BLUE, GREY = "#0072b2", "#666666"


@dataclass
class Bar:
    work: str
    peer: str
    ratio: float


def read_bars(page: str) -> list[Bar]:
    """The rows of three cells that end in a ratio."""
    rows = re.findall(r"(?m)^\| (.+?) \| (.+?) \| (\d+\.\d+) \|$", page.replace("`", ""))
    return [Bar(html.escape(work), html.escape(peer), float(ratio)) for work, peer, ratio in rows]


def draw_bar(bar: Bar, top: int) -> list[str]:
    length = UNIT * bar.ratio
    return [
        text(LABELS - 10, top + 9, bar.work, "end"),
        text(LABELS - 10, top + 23, f'<tspan fill="{GREY}">against {bar.peer}</tspan>', "end"),
        f'<rect x="{LABELS}" y="{top + 2}" width="{length:.1f}" height="{BAR}" fill="{BLUE}"/>',
        text(LABELS + length + 6, top + 16, f"{bar.ratio:.2f}×", "start"),
    ]


def draw(bars: list[Bar]) -> str:
    height = TOP + ROW * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
        'font-family="sans-serif" font-size="12">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        text(LABELS + UNIT, TOP - 14, "as fast as the peer"),
    ]
    for index, bar in enumerate(bars):
        parts += draw_bar(bar, TOP + ROW * index)
    level: list[tuple[float, float]] = [(LABELS + UNIT, TOP - 8), (LABELS + UNIT, height - 8)]
    return "\n".join([*parts, line(level, "black", is_dashed=True), "</svg>"])


if __name__ == "__main__":
    print(draw(read_bars(README.read_text())))
