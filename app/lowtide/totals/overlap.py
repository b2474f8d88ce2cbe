"""Finds the processes whose memory is also measured as that of a container."""

from collections import defaultdict
from collections.abc import Mapping

from django.db.models import F

from lowtide.accounts.models import Organization
from lowtide.ingest.intake import SLOWEST_ROUND
from lowtide.sources.pod_names import guess_owner
from lowtide.store.replicas import replicas_seen_since
from lowtide.types import WorkloadKey
from lowtide.units import HOUR

NAMES_AT_ONCE = 5000
LAG_SECONDS = 3 * SLOWEST_ROUND  # One workload's replicas may be stored later than another's.


def processes_in_containers(
    organization: Organization,
    processes: Mapping[int, WorkloadKey],
    containers: Mapping[int, WorkloadKey],
) -> set[int]:
    """Return the ids of those with at least half of their newest replicas in `containers`."""
    if not (processes and containers):
        return set()
    replicas = replicas_seen_since(organization, 0).values_list("workload", "name", "last_seen")
    newest = replicas.filter(last_seen__gte=F("workload__last_seen") - HOUR)
    # A process's replica is POD, HOST:PORT or HOST, each perhaps followed by /PID.
    running = [
        (pk, name.partition("/")[0].partition(":")[0], at)
        for pk, name, at in newest.filter(workload__kind="Process")
        if pk in processes
    ]
    hosts = sorted({host for _, host, _ in running})
    found = list(newest.filter(workload__kind="Container"))
    for first in range(0, len(hosts), NAMES_AT_ONCE):
        found += replicas.filter(name__in=hosts[first : first + NAMES_AT_ONCE])
    by_host = defaultdict(list)
    for pk, name, at in found:
        if key := containers.get(pk):
            # Docker's replica is NAME@INSTANCE, and is reached by that name or by its service's.
            for host in {name.partition("@")[0], key.name} if key.kind == "Container" else {name}:
                by_host[host].append((key, at))
    inside = defaultdict(list)
    for pk, host, at in running:
        alive = (key for key, last_seen in by_host[host] if last_seen >= at - LAG_SECONDS)
        inside[pk].append(any(_is_same_place(processes[pk], key, host) for key in alive))
    return {pk for pk, flags in inside.items() if 2 * sum(flags) >= len(flags)}


def _is_same_place(process: WorkloadKey, container: WorkloadKey, host: str) -> bool:
    if process.namespace not in ("", container.namespace):
        return False
    if process.container not in ("", container.container):
        return False
    # A random pod name is proof enough. Any cluster or rack may have a "db-1".
    return process.scope == container.scope or guess_owner(host).kind not in ("StatefulSet", "Pod")
