"""Each replica's readings by interval, coarse enough to fit in memory however many there are."""

from lowtide.store.buckets import Buckets
from lowtide.store.reading import Window
from lowtide.types import Metric
from lowtide.units import HOUR

STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)  # Each divides an hour.
MAX_ROWS = 750_000  # Replicas times intervals.
MAX_NAMES = 60_000  # Six weeks of a job a minute.
EARLIER = "(all earlier replicas)"


def drawable(window: Window, metric: Metric, step: int) -> tuple[Buckets, int]:
    """Return the buckets and their step, which is a multiple of the one asked for."""
    parts: list[Buckets] = []
    names: set[str] = set()
    for part in window.slices(metric, step):
        own = part.pooled(part.times, EARLIER) if len(names) >= MAX_NAMES else part
        names.update(own.names)
        parts.append(own.every(step))
        while sum(map(len, parts)) > MAX_ROWS and step < window.end - window.start:
            step = next((n for n in (*STEPS, HOUR) if n > step and n % step == 0), 2 * step)
            parts = [Buckets.join([one.every(step) for one in parts]).every(step)]
    return Buckets.join(parts[::-1]).every(step).trimmed(), step
