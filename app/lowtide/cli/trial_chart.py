"""A trial's chart, laid out once and written as SVG or PNG."""

from html import escape
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lowtide import charts
from lowtide.diagnosis.trial.results import TrialResult
from lowtide.units import InputError

WIDTH, HEIGHT = 900, 450  # The legend's rows add to the height.
LEFT, TOP, RIGHT, BOTTOM = 80, 44, 24, 54
FONT_SIZE, LEGEND_ROW = 13, 22
ZOOM = 4  # Pillow does not smooth lines, so a PNG is drawn this large and then halved.
INK, GRID = "#333333", "#e3e3e3"
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#7f3c8d", "#666666")


class Line(NamedTuple):
    points: charts.Run
    colour: str
    width: int = 1


class Label(NamedTuple):
    x: float
    y: float  # The text's baseline.
    text: str
    anchor: str = "start"  # As in SVG.


def save_chart(result: TrialResult, path: Path) -> None:
    timelines = {one.name: np.array(one.timeline) for one in result.variants if one.timeline}
    lines, labels = _lay_out(timelines)
    height = round(max(label.y for label in labels)) + 16
    try:
        (_write_png if path.suffix.lower() == ".png" else _write_svg)(path, lines, labels, height)
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}).") from None


def _lay_out(timelines: dict[str, np.ndarray]) -> tuple[list[Line], list[Label]]:
    longest, highest = np.vstack([(0.1, 1024), *timelines.values()]).max(axis=0).tolist()
    right, floor = WIDTH - RIGHT, HEIGHT - BOTTOM
    scale = charts.Scale(0, longest, 1.08 * highest, right - LEFT, floor - TOP, LEFT, TOP)
    lines = []
    labels = [
        Label(LEFT, TOP - 18, "PSS of the process tree"),
        Label((LEFT + right) / 2, floor + 42, "Seconds", "middle"),
    ]
    for y, text in scale.size_ticks(most=9):
        lines.append(Line([(LEFT, y), (right, y)], INK if text == "0" else GRID))
        labels.append(Label(LEFT - 8, y + 4, text, "end"))
    for x, text in scale.number_ticks():
        lines.append(Line([(x, floor), (x, floor + 5)], INK))
        labels.append(Label(x, floor + 20, text, "middle"))
    x, y = LEFT, HEIGHT + 12
    for (name, timeline), colour in zip(timelines.items(), cycle(COLOURS)):
        (points,) = charts.runs(scale.x(timeline[:, 0]), scale.y(timeline[:, 1]))
        room = 52 + 8 * len(name)
        if x > LEFT and x + room > WIDTH:
            x, y = LEFT, y + LEGEND_ROW
        lines += [Line(points, colour, 2), Line([(x, y - 4), (x + 22, y - 4)], colour, 3)]
        labels.append(Label(x + 28, y, name))
        x += room
    return lines, labels


def _write_svg(path: Path, lines: list[Line], labels: list[Label], height: int) -> None:
    parts = [
        '<?xml version="1.0" encoding="utf-8"?>',
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="{FONT_SIZE}" '
        f'fill="{INK}" stroke-linecap="round" stroke-linejoin="round">',
        '<rect width="100%" height="100%" fill="white"/>',
        *(
            f'<path d="{charts.path([points])}" fill="none" stroke="{ink}" stroke-width="{width}"/>'
            for points, ink, width in lines
        ),
        *(
            f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(text)}</text>'
            for x, y, text, anchor in labels
        ),
        "</svg>\n",
    ]
    path.write_text("\n".join(parts), "utf-8", "replace")


def _write_png(path: Path, lines: list[Line], labels: list[Label], height: int) -> None:
    from PIL import Image, ImageDraw, ImageFont  # Slow to import, and seldom wanted.

    font: ImageFont.FreeTypeFont | ImageFont.ImageFont
    try:  # Pillow's own font has few letters beyond English.
        font = ImageFont.truetype("DejaVuSans.ttf", ZOOM * FONT_SIZE)
    except OSError:
        font = ImageFont.load_default(ZOOM * FONT_SIZE)
    image = Image.new("RGB", (ZOOM * WIDTH, ZOOM * height), "white")
    draw = ImageDraw.Draw(image)
    for points, colour, width in lines:
        draw.line([(ZOOM * x, ZOOM * y) for x, y in points], colour, ZOOM * width, joint="curve")
    anchors = {"start": "ls", "middle": "ms", "end": "rs"}
    for x, y, text, anchor in labels:
        draw.text((ZOOM * x, ZOOM * y), text, INK, font, anchors[anchor])
    image.reduce(2).save(path, "PNG")
