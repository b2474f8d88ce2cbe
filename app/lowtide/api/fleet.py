"""The fleet's used and requested memory over time, from stored totals."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from django.http import HttpResponse
from ninja import Query, Router
from pydantic import Field

from lowtide.api.access import ApiRequest
from lowtide.api.fields import IsoTime, Time
from lowtide.api.lookup import Selection
from lowtide.api.replies import reply
from lowtide.fleet.labels import with_labels
from lowtide.totals.blocks import REQUESTED, UNREQUESTED, UNSEEN, USED
from lowtide.totals.members import SummedWorkloads
from lowtide.totals.queries import Grid, known, sums_by_group
from lowtide.types import Runtime
from lowtide.units import DAY, iso

DEFAULT_RANGE = 30 * DAY

router = Router(tags=["Fleet"])
Sizes = list[int | None]


class FleetQuery(Selection):
    by: Literal["team", "namespace", "cluster", "runtime"] = "team"
    runtime: Runtime | Literal["-"] | None = None
    start: Time | None = Field(None, description="By default, 30 days before `end`.")
    end: Time | None = Field(None, description="Included. By default, the newest sample.")


@dataclass(slots=True)
class FleetGroup:
    """Each list has the mean of each interval, summed over replicas, or null where it has none."""

    name: Annotated[str, Field(description="Empty for the workloads that have none.")]
    used_bytes: Sizes
    requested_bytes: Annotated[
        Sizes,
        Field(description="Of the replicas with a known request. It holds through an outage."),
    ]
    used_without_request_bytes: Annotated[Sizes, Field(description="What the others used.")]
    unseen_bytes: Annotated[
        Sizes, Field(description="What workloads that an outage hides used just before it.")
    ]


@dataclass(slots=True)
class FleetSeries:
    step: Annotated[int, Field(description="In seconds. It follows from the range's length.")]
    times: Annotated[list[IsoTime], Field(description="The start of each interval.")]
    groups: Annotated[list[FleetGroup], Field(description="The one that used most comes first.")]


@router.get("/fleet/series", response=FleetSeries)
def get_fleet_series(request: ApiRequest, query: Query[FleetQuery]) -> HttpResponse:
    """Used and requested memory over time, by team, namespace, cluster or runtime."""
    organization = request.auth.organization
    workloads = with_labels(query.workloads(organization), {"runtime": query.runtime})
    members = SummedWorkloads.of(organization, workloads, query.by)
    grid = Grid.of(members, query.start, query.end, DEFAULT_RANGE)
    names, numbers = np.unique([one.group for one in members.workloads], return_inverse=True)
    sums = sums_by_group(members, numbers, grid, [USED, REQUESTED, UNREQUESTED, UNSEEN])
    groups = [
        FleetGroup(str(names[index]), *map(known, sums[:, index]))
        for index in np.argsort(-sums[0].sum(axis=1), kind="stable")
        if sums[:, index].any()
    ]
    return reply(FleetSeries(grid.step, [iso(time) for time in grid.times.tolist()], groups))
