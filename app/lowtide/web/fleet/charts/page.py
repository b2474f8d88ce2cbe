"""The data for the charts that the Fleet page opens on. Each is fetched after the page."""

from typing import Any

import numpy as np
from django.http import HttpResponse, JsonResponse
from django.urls import path

from lowtide.totals.blocks import COLUMNS, REQUESTED, UNREQUESTED, UNSEEN, USED
from lowtide.totals.queries import known, sums_by_group
from lowtide.types import Floats
from lowtide.units import format_duration
from lowtide.web.common.access import PageRequest, page
from lowtide.web.common.reuse import shared
from lowtide.web.fleet.charts.marks import marks
from lowtide.web.fleet.charts.movers import movers
from lowtide.web.fleet.charts.treemap import treemap
from lowtide.web.fleet.charts.view import chosen_grid, chosen_members, group_of

MOST_GROUPS = 8  # More colours cannot be told apart.


@page()
def series(request: PageRequest) -> HttpResponse:
    return JsonResponse(_series(request), safe=False)


@shared
def _series(request: PageRequest) -> dict[str, Any] | None:
    members, by = chosen_members(request)
    if not members.workloads:
        return None
    grid = chosen_grid(request, members)
    keys = [one.pk if by == "workload" else one.group for one in members.workloads]
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    used, *others = sums_by_group(members, numbers, grid, [USED, REQUESTED, UNREQUESTED, UNSEEN])
    requested, unrequested, unseen = (sums.sum(axis=0) for sums in others)
    now: Floats = np.array([np.bincount(numbers, column) for column in members.now], float)
    peaks = used.max(axis=1, initial=0)
    largest = np.argsort(-peaks, kind="stable")[: np.count_nonzero(peaks)].tolist()
    named = largest if len(largest) <= MOST_GROUPS + 1 else largest[:MOST_GROUPS]
    groups: list[dict[str, Any]] = [
        group_of(request, by, members.workloads[firsts[n]])
        | {"used": known(used[n]), "now": _sizes(now[:, n])}
        for n in named
    ]
    if rest := len(largest) - len(named):
        sizes = {"used": known(used[largest[-rest:]].sum(axis=0))}
        latest = {"now": _sizes(np.delete(now, named, axis=1).sum(axis=1))}
        groups.append({"name": f"{rest:,} others", "url": None} | sizes | latest)
    times = grid.times.tolist()
    start = max(times[0], int(members.since.min())) if times else 0
    end = min(times[-1] + grid.step, members.edge) if times else 0
    return {
        "by": by,
        "start": start,
        "end": end,
        "step": grid.step,
        "length": format_duration(end - start),
        "times": times,
        "groups": groups,
        "requested": known(requested),
        "unrequested": known(unrequested),
        "unseen": known(unseen),
        "now": {
            "at": members.edge,
            **_sizes(now.sum(axis=1)),
            "left_out": sum(not one.retired for one in members.left_out),
        },
        **marks(request, members, start, end),
    }


def _sizes(columns: Floats) -> dict[str, int]:
    return dict(zip(COLUMNS, map(round, columns.tolist()), strict=True))


urlpatterns = [
    path("fleet/series", series, name="fleet-series"),
    path("fleet/treemap", treemap, name="fleet-treemap"),
    path("fleet/movers", movers, name="fleet-movers"),
]
