"""The table of pods, which is also the charts' legend and picker."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from django.core.paginator import Paginator
from django.template.loader import render_to_string
from django.urls import reverse

from lowtide.changes.canaries import canary_choices, canary_pair
from lowtide.changes.variants import Choice, variants_query
from lowtide.changes.workload_names import WorkloadNames
from lowtide.fleet.models import STALE_SECONDS, Workload
from lowtide.store.reading import Window, newest_time
from lowtide.types import JOB_KINDS, KUBERNETES_KINDS, Metric
from lowtide.web.common.access import PageRequest
from lowtide.web.workload.canary import canary_at
from lowtide.web.workload.drawable import EARLIER
from lowtide.web.workload.pods import Pod, running_at

PAGE_SIZE = 50
KEPT_FOR_SIBLINGS = ("range", "start", "end", "replica")


class Row(NamedTuple):
    pod: Pod
    line: int | None  # Which of the chart's lines it is part of.
    latest: int | None  # At the end of the range.
    running: bool  # At the newest sample, which may be later.
    canary: bool


# Label, whether it first sorts descending (figures do), and sort key.
COLUMNS: dict[str, tuple[str, bool, Callable[[Row], Any]]] = {
    "name": ("Name", False, lambda row: row.pod.name),
    "release": ("Release", False, lambda row: row.pod.version),
    "node": ("Node", False, lambda row: row.pod.node),
    "age": ("Age", True, lambda row: row.pod.age),
    "latest": ("Latest", True, lambda row: row.latest),
    "peak": ("Peak", True, lambda row: row.pod.peak),
    "share": ("Peak of limit", True, lambda row: row.pod.share_percent),
    "exits": ("Restarts and kills", True, lambda row: sum(one.number for one in row.pod.exits)),
    "state": ("State", True, lambda row: (row.running, row.pod.last_seen)),
}


def pod_table(
    request: PageRequest, window: Window, measure: Metric, pods: list[Pod], chart: dict[str, Any]
) -> str:
    workload, picked = window.workload, request.GET.get("replica")
    newest = newest_time(workload) or 0
    moment = min(window.end, newest)
    at_end = running_at(window, measure, moment, len(pods))
    running = at_end if moment == newest else running_at(window, measure, newest, len(pods))
    is_mixed = len({pod.release for pod in pods if pod.name in at_end}) != 1
    canary, pair = canary_at(window, moment, at_end) if is_mixed else None, canary_pair(workload)
    lines = {one["name"]: number for number, lane in enumerate(chart["lines"]) for one in lane}
    rows = [
        Row(
            pod,
            lines.get(pod.name),
            at_end.get(pod.name),
            pod.name in running,
            bool(canary and pod.name in at_end and pod.release == canary.release)
            or bool(pair and pair.canary == workload),
        )
        for pod in sorted(pods, key=lambda pod: pod.name)
    ]
    rows.sort(key=lambda row: _usual_order(row, crowded=chart["crowded"]))
    sort, sought = request.GET.get("sort", ""), request.GET.get("find", "").strip()
    found = _sorted([row for row in rows if _matches(row.pod, sought)], sort)
    page = Paginator(found, PAGE_SIZE).get_page(request.GET.get("page"))
    pinned = [row for row in rows if row.pod.name == picked and row not in page.object_list]
    context = {
        "workload": workload,
        "noun": "pod" if workload.kind in KUBERNETES_KINDS else "replica",
        "total": sum(row.pod.name != EARLIER for row in rows),
        "has_earlier": any(row.pod.name == EARLIER for row in rows),
        "running": sum(row.running for row in rows),
        # A job's newest sample is as likely to be its last.
        "is_old": time.time() - newest > STALE_SECONDS or workload.kind in JOB_KINDS,
        "newest": newest,
        "columns": _columns(rows, sort),
        "page": page,
        "rows": [*pinned, *page],
        "picked": picked,
        "is_missing": picked and all(row.pod.name != picked for row in rows),
        "sought": sought,
        "can_find": sought or len(rows) > PAGE_SIZE // 5,
        "siblings": _siblings(request, workload),
        "canary": canary,
        "pair": pair,
    }
    if canary:
        releases = canary.stable, canary.release
        context["canary_url"] = _variants_url(request, workload, workload, moment, releases)
    if pair:
        context["pair_url"] = _variants_url(request, *pair, moment)
    return render_to_string("workload/pods.html", context, request)


def _usual_order(row: Row, *, crowded: bool) -> tuple[Any, ...]:
    """The default sort key. In a crowded chart, pods with a line go first, as its legend."""
    size_or_time = (row.pod.peak or 0) if row.running else row.pod.last_seen
    has_no_line = crowded and row.line is None
    return not row.canary, has_no_line, not row.running, not row.pod.exits, -size_or_time


def _matches(pod: Pod, sought: str) -> bool:
    words = (pod.name, pod.release, pod.image, pod.node)
    return sought.casefold() in " ".join(filter(None, words)).casefold()


def _sorted(rows: list[Row], sort: str) -> list[Row]:
    """Sort by the named column, descending if it starts with "-". Unknown values come last."""
    if not (column := COLUMNS.get(sort.removeprefix("-"))):
        return rows
    value = column[2]
    known = sorted((row for row in rows if value(row) is not None), key=value, reverse="-" in sort)
    return known + [row for row in rows if value(row) is None]


def _columns(rows: list[Row], sort: str) -> dict[str, dict[str, Any]]:
    """The headers of the columns that have a value in any row."""
    return {
        name: {
            "label": label,
            "order": {name: "ascending", f"-{name}": "descending"}.get(sort),
            "next": name if sort == f"-{name}" or (sort != name and not downwards) else f"-{name}",
        }
        for name, (label, downwards, value) in COLUMNS.items()
        if any(value(row) is not None for row in rows)
    }


def _siblings(request: PageRequest, workload: Workload) -> list[tuple[str, str]]:
    """The pod's other containers, each with a link to this view of it."""
    same = {name: getattr(workload, name) for name in ("scope", "namespace", "kind", "name")}
    others = Workload.of(request.organization).filter(**same).exclude(pk=workload.pk)
    if not workload.retired:
        others = others.filter(retired=False)
    query = {name: request.GET[name] for name in KEPT_FOR_SIBLINGS if request.GET.get(name)}
    slug, query = request.organization.slug, request.filters | query
    return [
        (one.container or one.name, reverse("workload", args=[slug, one.pk], query=query))
        for one in others.order_by("container")[:PAGE_SIZE]
    ]


def _variants_url(
    request: PageRequest,
    stable: Workload,
    canary: Workload,
    moment: int,
    releases: tuple[str, str] = ("", ""),
) -> str:
    wholes = Choice("stable", stable, releases[0]), Choice("canary", canary, releases[1])
    choices = canary_choices(stable, canary, moment, releases) or wholes
    names = WorkloadNames(request.organization) if stable != canary else None
    query = request.filters | variants_query(stable, choices, names)
    return reverse("variants", args=[request.organization.slug, stable.pk], query=query)
