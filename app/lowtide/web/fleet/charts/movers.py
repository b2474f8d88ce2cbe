"""What grew and shrank over a range of the fleet's chart, as a piece of the page."""

from collections.abc import Callable
from typing import Any

import numpy as np
from django.http import HttpResponse
from django.shortcuts import render

from lowtide.totals.movers import Mover, Parts, movement
from lowtide.units import KIB, InputError, format_bytes
from lowtide.web.common.access import PageRequest, page
from lowtide.web.fleet.charts.view import chosen_grid, chosen_members, given_time, workload_url

MOST_MOVERS = 5  # Each way.
WORDS = {  # For a gain, and for a loss.
    "replicas": ("more replicas", "fewer replicas"),
    "size": ("larger replicas", "smaller replicas"),
    "new": ("new workloads", ""),
    "gone": ("", "workloads gone"),
}


@page()
def movers(request: PageRequest) -> HttpResponse:
    """Between the chart's intervals that hold `from` and `to`, by default its first and last."""
    members, _ = chosen_members(request)
    grid = chosen_grid(request, members)
    if len(grid.times) < 2:
        raise InputError("There is too little in this range to compare.")
    given = (given_time(request, "from") or 0, given_time(request, "to") or grid.times[-1])
    first, last = np.sort(np.maximum(grid.times.searchsorted(given, side="right") - 1, 0))
    first = min(first, len(grid.times) - 2)
    before, after = grid.times[[first, max(last, first + 1)]].tolist()
    moved = movement(members, grid.step, before, after, MOST_MOVERS)
    shown = [*moved.grew, *reversed(moved.shrank)]
    widest = max((sum(map(abs, one.parts)) for one in shown), default=1)
    margin = (after - before) // 4 + grid.step
    rows = [
        _row(one, widest)
        | {"url": workload_url(request, one.workload.pk, before - margin, after + margin)}
        for one in shown
    ]
    context = {
        "moved": moved,
        "change": format_bytes(round(moved.parts.total), signed=True),
        "parts": _in_words(moved.parts).items(),
        "rows": rows,
        "before": before,
        "after": after,
        "step": grid.step,
    }
    return render(request, "fleet/movers.html", context)


def _row(mover: Mover, widest: float) -> dict[str, Any]:
    # Each part's left and width, from -100 to 100: gains go right of 0, and losses left.
    bars, ends = [], {True: 0.0, False: 0.0}
    for name, size in mover.parts._asdict().items():
        if width := 100 * size / widest:
            start = ends[width > 0]
            ends[width > 0] += width
            bars.append((name, f"{min(start, start + width):.1f}", f"{abs(width):.1f}"))
    replicas = _arrow(mover.replicas, lambda count: f"{round(count, 1 if count > 1 else 2):g}")
    return {
        "key": mover.workload.key,
        "replicas": "new" if mover.parts.new else "gone" if mover.parts.gone else replicas,
        "each": _arrow(tuple(filter(None, mover.replica_bytes)), format_bytes),
        "change": format_bytes(mover.parts.total, signed=True),
        "split": ", ".join(_in_words(mover.parts).values()),
        "bars": bars,
    }


def _in_words(parts: Parts) -> dict[str, str]:
    return {
        name: f"{format_bytes(size, signed=True)} {WORDS[name][size < 0]}"
        for name, size in parts._asdict().items()
        if abs(size) >= max(KIB, sum(map(abs, parts)) / 10_000)
    }


def _arrow(values: tuple[float, ...], written: Callable[[float], str]) -> str:
    return " → ".join(dict.fromkeys(map(written, values)))
