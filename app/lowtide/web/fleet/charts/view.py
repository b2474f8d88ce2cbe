"""Reads the fleet charts' grouping and range from the URL, and builds their links."""

from dataclasses import replace
from typing import Any

from django.urls import reverse

from lowtide.fleet.labels import NONE
from lowtide.totals.members import GROUPINGS, SummedWorkload, SummedWorkloads
from lowtide.totals.queries import Grid
from lowtide.units import DAY, WEEK, InputError, iso, parse_time
from lowtide.web.common.access import PageRequest
from lowtide.web.fleet.filters import chosen, chosen_workloads, label

RANGES = {"24h": DAY, "7d": WEEK, "30d": 30 * DAY, "90d": 90 * DAY, "1y": 366 * DAY}
DEFAULT_RANGE = "7d"


def chosen_members(request: PageRequest) -> tuple[SummedWorkloads, str]:
    """Return the workloads and their grouping, by default the first that gives several groups."""
    by, workloads = request.GET.get("by"), chosen_workloads(request)
    if by and by not in (*GROUPINGS, "workload"):
        raise InputError(f"Group by {', '.join(GROUPINGS)} or workload.")
    members = SummedWorkloads.of(request.organization, workloads, by or "team")
    if by or len({one.group for one in members.workloads}) > 1:
        return members, by or "team"
    for by in ("namespace", "cluster"):
        names = [getattr(one, GROUPINGS[by]) for one in members.workloads]
        if len(set(names)) > 1:
            pairs = zip(members.workloads, names, strict=True)
            return replace(members, workloads=[x._replace(group=name) for x, name in pairs]), by
    return members, "workload"


def chosen_grid(request: PageRequest, members: SummedWorkloads) -> Grid:
    if not (seconds := RANGES.get(request.GET.get("range") or DEFAULT_RANGE)):
        raise InputError(f"The range must be one of {', '.join(RANGES)}.")
    return Grid.of(members, given_time(request, "start"), given_time(request, "end"), seconds)


def given_time(request: PageRequest, name: str) -> int | None:
    return parse_time(text) if (text := request.GET.get(name)) else None


def group_of(request: PageRequest, by: str, member: SummedWorkload) -> dict[str, Any]:
    """The name and the link of the group that `member` is in."""
    if by == "workload":
        url = workload_url(request, member.pk)
        return {"name": member.key.title, "place": member.key.place, "url": url}
    name, query = label(by, member.group), chosen(request) | {by: member.group or NONE}
    return {"name": name, "url": reverse("fleet", args=[request.organization.slug], query=query)}


def workload_url(request: PageRequest, pk: int, start: int = 0, end: int = 0) -> str:
    query = {"start": iso(max(start, 0)), "end": iso(end)} if end else {}
    return reverse("workload", args=[request.organization.slug, pk], query=request.filters | query)
