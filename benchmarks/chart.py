#!/usr/bin/env python3
"""Draws the operator benchmark's output as an SVG: one dot per case and thread count.

    build/benchmarks/operator_benchmark | benchmarks/chart.py > docs/ratios.svg
"""

import math
import sys
from statistics import geometric_mean
from xml.sax.saxutils import escape

WIDTH, LEFT, RIGHT, TOP, ROW = 760, 170, 30, 56, 54
TICKS = (0.25, 0.5, 1, 2, 4, 8, 16)
COLOURS = {"fp32": "#0072b2", "bf16": "#d55e00", "fp16": "#009e73"}


def read_ratios(lines):
    """Maps each group to its (label, ratio) pairs."""
    groups = {}
    for line in lines:
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if len(cells) == 8 and cells[2].isdigit() and cells[6]:
            groups.setdefault(cells[1], []).append((cells[0], float(cells[6])))
    return groups


def x_of(ratio):
    share = math.log(ratio / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return round(LEFT + min(max(share, 0), 1) * (WIDTH - LEFT - RIGHT), 1)


def text(x, y, words, anchor="middle", colour="#222"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def draw(groups):
    bottom = TOP + ROW * len(groups)
    yield (f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 30}" '
           'font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="#fff"/>')
    yield text(12, 24, "Fastest peer's time over cannpp's. A bar is the geometric mean.", "start")
    for index, (name, colour) in enumerate(COLOURS.items()):
        yield text(WIDTH - 170 + 55 * index, 24, f"● {name}", "start", colour)
    for tick in TICKS:
        yield f'<path d="M{x_of(tick)} {TOP - 10}V{bottom}" stroke="{"#555" if tick == 1 else "#ddd"}"/>'
        yield text(x_of(tick), bottom + 18, f"{tick}×")

    for index, (group, runs) in enumerate(groups.items()):
        middle = TOP + ROW * index + ROW // 2
        yield text(LEFT - 14, middle + 4, group, "end")
        for number, (label, ratio) in enumerate(runs):
            colour = next(colour for name, colour in COLOURS.items() if name in label)
            yield (f'<circle cx="{x_of(ratio)}" cy="{middle + number * 7 % 25 - 12}" r="3" fill="{colour}" '
                   'fill-opacity=".6"/>')
        mean = geometric_mean(ratio for _, ratio in runs)
        yield f'<path d="M{x_of(mean)} {middle - 17}v34" stroke="#000" stroke-width="2"/>'
        yield text(x_of(mean), middle - 20, f"{mean:.2f}")
    yield "</svg>"


if __name__ == "__main__":
    ratios = read_ratios(sys.stdin)
    if not ratios:
        sys.exit("chart.py: the input has no ratios; was the benchmark built with its peers?")
    print("\n".join(draw(ratios)))
