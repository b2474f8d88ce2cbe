"""A workload's small chart for the email, as a PNG: mail clients drop SVG."""

import io

import numpy as np

from lowtide import charts
from lowtide.analysis.advice.model import Advice
from lowtide.fleet.models import Workload
from lowtide.store.reading import Window
from lowtide.types import Metric
from lowtide.units import HOUR, WEEK, parse_time

SECONDS, STEP = 2 * WEEK, 2 * HOUR
WIDTH, HEIGHT = 560, 224  # Four times the size shown. Halving it smooths the lines.
MARGIN, STROKE, DASH = 10, 5, 16
PEAKS, FILL, TODAY, ADVISED = "#0b6385", "#cfe3ec", "#b3320b", "#008a66"


def sparkline(workload: Workload, advice: Advice) -> bytes:
    """Two weeks of peaks from zero, under what is reserved today and what is advised."""
    from PIL import Image, ImageDraw  # Imported late, to save memory in other processes.

    end = parse_time(advice.based_on_end or "0")
    peaks = Window(workload, end - SECONDS, end).pooled(advice.measure or Metric.MEMORY, STEP)
    today = advice.reserved_bytes
    largest = max(today, int(peaks.high.max(initial=1)))
    scale = charts.Scale(end - SECONDS, end, largest, WIDTH, HEIGHT - 2 * MARGIN, top=MARGIN)
    floor = HEIGHT - MARGIN
    image = Image.new("RGB", (WIDTH, HEIGHT), "white")
    draw = ImageDraw.Draw(image)
    for run in charts.runs(scale.x(peaks.times), scale.y(peaks.high), np.diff(peaks.times) > STEP):
        line = [(x + dx, y) for x, y in run for dx in (0, STROKE / 2)]
        draw.polygon([(line[0][0], floor), *line, (line[-1][0], floor)], FILL)
        draw.line(line, PEAKS, STROKE, joint="curve")
    for x in range(0, WIDTH, 2 * DASH):
        draw.line([(x, scale.y(today)), (x + DASH, scale.y(today))], TODAY, STROKE)
    advised = scale.y(advice.advised_reserved_bytes)
    draw.line([(0, advised), (WIDTH, advised)], ADVISED, STROKE)
    png = io.BytesIO()
    image.reduce(2).save(png, "PNG", optimize=True)
    return png.getvalue()
