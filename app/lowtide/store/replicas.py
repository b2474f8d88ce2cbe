"""Finds a workload by the name of a current or past replica or release."""

from typing import NamedTuple

from django.db.models import Max, Min, Q, QuerySet

from lowtide.accounts.models import Organization
from lowtide.fleet.models import Workload
from lowtide.store.fresh import MAX_WEIGHT
from lowtide.store.models import Fresh, Replica, StoredSpan
from lowtide.store.samples import Samples
from lowtide.types import KUBERNETES_KINDS, History

SAME_START_SECONDS = 5  # cAdvisor and the kubelet note one container's start a little apart.
# No other cluster has a pod of the same name. Two hosts may well each have a shop-web-1.
_RANDOMLY_NAMED = {*KUBERNETES_KINDS, "ContainerApp"} - {"StatefulSet", "Pod"}
MAX_SIGHTINGS = 200
MAX_FRESH_WRITES = 300  # Each is unpacked, and a new replica is in the newest.


class Sighting(NamedTuple):
    workload_id: int
    start: int
    end: int
    name: str  # As it is stored.


def find_replica(
    organization: Organization, name: str, among: QuerySet[Workload], *, any_case: bool = False
) -> list[Sighting]:
    """Where a replica, or else a release, of this name ran; the latest first.

    Only the name as given and in lower case can use the index, so `any_case` is slow.
    """
    names = {name, name.lower()}
    replicas = Replica.of(organization).filter(
        Q(name__iexact=name) if any_case else Q(name__in=names), workload__in=among
    )
    columns = ("workload", "first_seen", "last_seen", "name")
    rows = replicas.order_by("-last_seen").values_list(*columns)
    if found := [Sighting(*row) for row in rows[:MAX_SIGHTINGS]]:
        return found
    # A revision's name is its release key. A ReplicaSet's is its owner's name, and then the key.
    owner, _, key = name.lower().rpartition("-")
    is_named = Q(release__in=names) | Q(release=key, workload__name=owner)
    spans = StoredSpan.of(organization).filter(is_named, workload__in=among)
    runs = spans.values_list("workload").annotate(first=Min("start"), last=Max("end"))
    latest = runs.order_by("-last")[:MAX_SIGHTINGS]
    return [Sighting(pk, first, last, name.lower()) for pk, first, last in latest]


def find_new_replica(
    organization: Organization, name: str, among: QuerySet[Workload]
) -> list[Sighting]:
    """Search fresh rows for a replica that is not indexed yet. Slow, so keep `among` small."""
    writes = Fresh.of(organization).filter(workload__in=among).order_by("-pk")
    found: dict[int, Sighting] = {}
    weight = 0
    newest = writes.values_list("workload", "weight", "packed")[:MAX_FRESH_WRITES]
    for pk, own_weight, packed in newest.iterator(10):
        if weight > MAX_WEIGHT:
            break
        weight += own_weight
        for one in Samples.unpack(packed)[0].series():
            if one.replica.lower() == name.lower():
                times = [int(one.times[0]), int(one.times[-1])]
                times += [found[pk].start, found[pk].end] if pk in found else []
                found[pk] = Sighting(pk, min(times), max(times), one.replica)
    return list(found.values())


def shares_a_replica(workload: Workload, history: History) -> bool:
    """Whether the history shows a process that is stored for the workload."""
    starts = {span.replica: span.started_at for span in history.spans}
    names = sorted({one.replica for one in history.series if one.replica})[:500]
    for name in Replica.on(workload).filter(name__in=names).values_list("name", flat=True):
        if workload.kind in _RANDOMLY_NAMED:
            return True
        if (start := starts.get(name)) is not None:
            around = (start - SAME_START_SECONDS, start + SAME_START_SECONDS)
            if StoredSpan.on(workload).filter(replica=name, started_at__range=around).exists():
                return True
    return False


def newest_releases(workload: Workload, most: int) -> list[tuple[str, int]]:
    """The key and start time of the latest releases, the newest first."""
    spans = StoredSpan.on(workload).exclude(release=None).values("release")
    runs = spans.annotate(first=Min("start"), last=Max("end")).order_by("-last", "-first")
    return [(str(run["release"]), run["first"]) for run in runs[:most]]


def started_between(workload: Workload, start: int, end: int) -> set[str]:
    spans = StoredSpan.on(workload).filter(end__gte=start, started_at__range=(start, end))
    return set(spans.values_list("replica", flat=True))


def replicas_seen_since(organization: Organization, start: int) -> QuerySet[Replica]:
    return Replica.of(organization).filter(last_seen__gte=start)
