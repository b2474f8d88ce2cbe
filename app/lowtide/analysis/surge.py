"""A rise in the newest samples, too recent to move a growth rate that is fitted to days."""

import numpy as np

from lowtide.analysis.growth import Growth
from lowtide.analysis.model.workload import Model
from lowtide.analysis.scales import LITTLE, SETTLED
from lowtide.units import DAY, WEEK, format_bytes, format_size, format_time


def surge_sentence(model: Model, growth: Growth) -> str | None:
    """Say so if the largest replica is a step above both the week before and the rate's reach."""
    side, present = growth.side, model.ends - model.skew
    running = np.flatnonzero(model.deaths >= present - 2 * model.interval).tolist()
    life = max((model.lives[number] for number in running), key=lambda one: one.values.item(-1))
    window = int(min(SETTLED, LITTLE * (side.end - side.start)))
    start, level = life.end - window, life.values.item(-1)
    samples = model.history.samples(model.measure)
    usual = samples.peak_between(max(side.start, start - WEEK), start)
    explained = usual + max(growth.now.interval[1], 0) * window / DAY
    if not usual or level - explained < model.thresholds.smallest_step(usual):
        return None
    first = int(life.times.searchsorted(start))
    calm = first + np.flatnonzero(life.values[first:] <= usual)
    since, before = (calm[-1], life.values.item(calm[-1])) if len(calm) else (first, usual)
    sentence = (
        f"Memory is up {format_bytes(level - before)} since {format_time(life.times.item(since))},"
        f" to {format_bytes(level)}"
    )
    if life.limit:
        sentence += f", {level / life.limit:.0%} of its {format_size(life.limit)} limit"
    return f"{sentence}."
