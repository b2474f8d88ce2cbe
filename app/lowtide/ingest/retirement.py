"""Retire workloads that are no longer reported, unless their source is simply down."""

from collections import defaultdict

from lowtide.accounts.models import Organization
from lowtide.fleet.models import LIVE_KINDS, Alias, Workload
from lowtide.jobs import queue
from lowtide.types import WorkloadKey
from lowtide.units import DAY

GONE_SECONDS = 3 * DAY  # Outlasts a weekend scaled to zero.
GONE_SECONDS_FOR_JOBS = 35 * DAY  # Outlasts a monthly schedule.


def retire_gone(organization: Organization) -> None:
    gone, workloads = gone_ids(organization), Workload.of(organization).exclude(last_seen=None)
    for pk, retired in workloads.values_list("pk", "retired"):
        if (pk in gone) != retired:
            workloads.filter(pk=pk).update(retired=not retired)


def gone_ids(organization: Organization | int, *, with_files: bool = False) -> set[int]:
    """The workloads missing for a long time from every source, while it reported others."""
    now = queue.now()
    reported_until: defaultdict[int, list[int]] = defaultdict(list)
    aliases = Alias.of(organization)
    if not with_files:
        aliases = aliases.filter(source__kind__in=LIVE_KINDS)
    rows = aliases.values_list("workload", "source__newest_sample", "source__deleted")
    for workload_id, newest_sample, deleted in rows:
        reported_until[workload_id].append(now if deleted else newest_sample or 0)
    workloads = Workload.of(organization).exclude(last_seen=None)
    return {
        pk
        for pk, last_seen, *key in workloads.values_list("pk", "last_seen", *WorkloadKey._fields)
        if min(reported_until.get(pk, [0])) - (last_seen or 0)
        > (GONE_SECONDS_FOR_JOBS if WorkloadKey(*key).runs_now_and_then else GONE_SECONDS)
    }
