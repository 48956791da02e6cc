#!/usr/bin/env python3
"""Draws the ratios that `scripts/bench --json` saved, as an SVG bar chart on standard output."""

import argparse
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from report import AT_FLOOR, FAILED, MET, MISSED, Report, number_text

# Middle tones on no background, which can be read on a light page and on a dark one.
INK = "#7b828c"
COLOURS = {MET: "#3585d6", AT_FLOOR: "#2a9688", MISSED: "#d4660c"}
WIDTH, LEFT, RIGHT, LINE = 820, 200, 660, 18
# A longer bar is cut at the axis's end, so that it does not squeeze the rest.
LEAST, MOST = 1 / 32, 32


@dataclass
class Bar:
    name: str
    ratio: float
    target: float | None
    verdict: str


def groups_of(report: Report) -> list[tuple[str, list[Bar]]]:
    device = report.machine["default device"]
    model = report.machine.get(device, device).partition(",")[0]
    groups = []
    for table in report.tables:
        bars = [
            Bar(
                str(row["workload"]),
                ratio,
                target if isinstance(target := row.get("target"), int | float) else None,
                str(row.get("verdict", "")),
            )
            for row in (table.rows if table.is_charted else [])
            # A rival that failed might have been the best.
            if isinstance(ratio := row.get("ratio"), int | float) and FAILED not in row.values()
        ]
        if bars:
            groups.append((f"{table.title} ({model})", bars))
    return groups


class Chart:
    """Bars start at a ratio of 1, so a loss is as long as a win by the same factor."""

    def __init__(self, groups: list[tuple[str, list[Bar]]]) -> None:
        values = [
            value for _, bars in groups for bar in bars for value in (bar.ratio, bar.target or 1)
        ]
        self.low = math.floor(math.log2(max(min(*values, 0.5), LEAST)))
        self.high = math.ceil(math.log2(min(max(*values, 2), MOST)))
        self.svg = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
        title = "Weft's time over the best rival's"
        self.add("title", title)
        self.add("text", title, x=0, y=16, font_size=15, font_weight="bold")
        self.add("text", "← faster", x=self.x(1) - 8, y=38, text_anchor="end")
        self.add("text", "slower →", x=self.x(1) + 8, y=38)
        self.mark(RIGHT + 20, 34)
        self.add("text", "target", x=RIGHT + 30, y=38)
        y = 44
        for heading, bars in groups:
            y = self.group(heading, bars, y)
        frame = {"width": str(WIDTH), "height": str(y), "viewBox": f"0 0 {WIDTH} {y}"}
        self.svg.attrib |= {**frame, "fill": INK, "font-family": "sans-serif", "font-size": "12"}

    def x(self, ratio: float) -> float:
        power = min(max(math.log2(max(ratio, LEAST)), self.low), self.high)
        return LEFT + (RIGHT - LEFT) * (power - self.low) / (self.high - self.low)

    def add(self, tag: str, text: str = "", **attributes: str | float) -> None:
        element = ElementTree.SubElement(self.svg, tag)
        for name, value in attributes.items():
            element.set(name.replace("_", "-"), value if isinstance(value, str) else f"{value:.5g}")
        element.text = "".join(c if c.isprintable() else " " for c in text)

    def mark(self, x: float, y: float) -> None:
        """Draws a dark mark with a light outline, which is visible on any bar and page."""
        self.add("rect", x=x - 1.5, y=y - 7, width=3, height=14, fill="#24292f", stroke="#d0d7de")

    def bar(self, bar: Bar, y: float) -> None:
        colour = COLOURS.get(bar.verdict, INK)
        start, end = sorted((self.x(1), self.x(bar.ratio)))
        self.add("text", bar.name, x=LEFT - 16, y=y + 4, text_anchor="end")
        self.add("rect", x=start, y=y - 5, width=max(end - start, 1), height=10, fill=colour)
        if not LEAST <= bar.ratio <= MOST:
            tip = -9 if bar.ratio < 1 else 9
            self.add("path", d=f"M{self.x(bar.ratio):g} {y - 7:g}l{tip} 7l{-tip} 7z", fill=colour)
        if bar.target and LEAST <= bar.target <= MOST:
            self.mark(self.x(bar.target), y)
        ratio = number_text(bar.ratio)
        self.add("text", ratio, x=RIGHT + 50, y=y + 4, text_anchor="end", fill=colour)
        shows_target = bar.target and bar.verdict != AT_FLOOR
        verdict = f"{bar.verdict} {bar.target:g}" if shows_target else bar.verdict or "no target"
        self.add("text", verdict, x=RIGHT + 60, y=y + 4, fill=colour)

    def group(self, heading: str, bars: list[Bar], y: int) -> int:
        """Returns the y coordinate at which the next group may start."""
        self.add("text", heading, x=0, y=y + 14, font_size=13, font_weight="bold")
        top, bottom = y + 22, y + 22 + LINE * len(bars)
        for power in range(self.low, self.high + 1):
            x, strength = self.x(2.0**power), 1 if power == 0 else 0.25
            self.add("line", x1=x, x2=x, y1=top, y2=bottom, stroke=INK, stroke_opacity=strength)
            label = f"1/{2**-power}" if power < 0 else str(2**power)
            self.add("text", label, x=x, y=bottom + 13, text_anchor="middle", font_size=11)
        for number, bar in enumerate(bars):
            self.bar(bar, top + LINE * (number + 0.5))
        return bottom + 24


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.json")
    groups = []
    for path in parser.parse_args().files:
        try:
            groups += groups_of(Report.load(path))
        except (OSError, ValueError, KeyError, TypeError) as error:
            sys.exit(f"{path} is not a file that scripts/bench --json saved: {error}")
    if not groups:
        sys.exit("The files hold no ratio.")
    svg = Chart(groups).svg
    ElementTree.indent(svg)
    sys.stdout.buffer.write(ElementTree.tostring(svg) + b"\n")


if __name__ == "__main__":
    main()
