"""Which workloads a rollout could still reach."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.db.models import QuerySet

from lowtide.analysis.rollouts.differences import IMAGE
from lowtide.changes.differences import is_sidecar
from lowtide.changes.models import Member, Rollout
from lowtide.changes.rollouts import members_of
from lowtide.changes.shared_change import shared_changes
from lowtide.findings.pods import app_first, app_rank
from lowtide.fleet.annotations import annotations_of
from lowtide.fleet.models import CHANGE_KINDS, AnnotationKind, Coverage, Workload
from lowtide.ingest.retirement import gone_ids
from lowtide.ingest.rules import compiled, paths_of, patterns
from lowtide.jobs import queue
from lowtide.types import BUILT_IN, Runtime, WorkloadKey

_ALLOCATOR = re.compile(r"(je|tc|mi|sn)malloc", re.IGNORECASE)
_MALLOC = re.compile(r"malloc|allocator|arena|LD_PRELOAD|GLIBC_TUNABLES", re.IGNORECASE)


class _Candidate(NamedTuple):
    pk: int
    key: WorkloadKey
    retired: bool
    is_gone: bool  # Its samples have ended, whether or not it has retired yet.
    sidecar: str  # Its container's name, if it is one.
    runtime: str
    allocator: str
    setup: dict[str, str]


@dataclass(slots=True)
class Expected:
    waiting: list[int] = field(default_factory=list)  # Ids, in the order of `workloads`.
    left_out: Counter[str] = field(default_factory=Counter)  # By why they cannot switch.
    unmatched: list[str] = field(default_factory=list)  # Patterns that fit no workload at all.
    is_unknown: bool = False  # The shared change does not show which other workloads it will reach.


def expected(rollout: Rollout, workloads: QuerySet[Workload]) -> Expected:
    """The running workloads that the rollout targets, that could switch, and that have not."""
    organization, result = rollout.organization_id, Expected()
    fleet = _candidates(organization)
    targets = patterns(rollout.targets)
    paths = {pk: paths_of(one.key, "") for pk, one in fleet.items()} if targets else {}
    meant = set[int]()
    for target in targets:
        matches = compiled([target]).match
        fitting = {pk for pk, own in paths.items() if any(map(matches, own))}
        meant |= fitting
        result.unmatched += [] if fitting else [target]
    made = annotations_of(organization).filter(
        switch__rollout=rollout, kind__in=CHANGE_KINDS, start__lte=queue.now()
    )
    if made.filter(fleet_wide=True).exists():
        return result
    members = members_of(organization).filter(rollout=rollout)
    switched = set(members.values_list("workload", flat=True))
    covered = Coverage.of(organization).filter(annotation__in=made)
    switched.update(covered.values_list("workload", flat=True))
    # Whoever was taken out or split off has made the change all the same.
    parted = Member.of(organization).filter(rollout=rollout, removed=True)
    parted |= Member.of(organization).filter(rollout__split_from=rollout)
    done = switched | set(parted.values_list("workload", flat=True))
    is_marked = members.filter(comparison__annotation__kind=AnnotationKind.ALLOCATOR).exists()
    rules = _Rules(rollout, [fleet[pk] for pk in switched if pk in fleet], is_marked)
    result.is_unknown = not targets and (rollout.by_step or rules.is_size_of_apps)
    if result.is_unknown:
        return result
    for pk in workloads.values_list("pk", flat=True):
        one = fleet.get(pk)
        if not one or one.retired or pk in done or (targets and pk not in meant):
            continue
        if reason := rules.obstacle(one):
            result.left_out[reason] += 1
        elif rules.applies_to(one):
            result.waiting.append(pk)
    return result


class _Rules:
    def __init__(self, rollout: Rollout, switched: list[_Candidate], is_marked: bool) -> None:
        self._rollout, self._shared = rollout, shared_changes([rollout])[rollout.pk]
        self._sidecars = {one.sidecar for one in switched}
        self._runtimes = {one.runtime for one in switched}
        # Other apps have the same round size by coincidence.
        self.is_size_of_apps = self._shared.is_size and not any(self._sidecars)
        subject = self._shared.subject
        # A heap's flags are marked as an allocator change too.
        self._is_malloc = bool(_MALLOC.search(f"{subject} {rollout}")) or (
            is_marked and not subject
        )
        named = _ALLOCATOR.search(rollout.name)
        self._allocator = named[0].lower() if named and not rollout.automatic else None

    def applies_to(self, one: _Candidate) -> bool:
        """Whether a workload has the old value that the members changed. Others are not listed."""
        if self._shared.subject == IMAGE or (self._rollout.automatic and self._shared.subject):
            return self._shared.is_old(one.setup)
        return not self._rollout.key

    def obstacle(self, one: _Candidate) -> str | None:
        if self.applies_to(one) and one.is_gone:
            return "whose samples have ended"
        if not self.applies_to(one) or self._shared.subject == IMAGE:
            return None
        loaded = f"{one.allocator} {one.setup.get('LD_PRELOAD', '')}".lower()
        if self._shared.is_new(one.setup) or (self._allocator and self._allocator in loaded):
            return "already on it"
        if self._is_malloc and one.runtime == Runtime.GO and Runtime.GO not in self._runtimes:
            return "written in Go, which has its own allocator"
        if self._is_malloc and one.allocator.startswith(BUILT_IN):
            return "with a built-in allocator"
        if one.sidecar not in (self._sidecars or {""}) and (self._sidecars or self._is_malloc):
            return "in a sidecar" if one.sidecar else "not in that sidecar"
        is_for_a_runtime = bool(
            re.match(r"GO|DOTNET|COMPlus|NODE|PYTHON|.*_OPT", self._shared.subject)
        )
        if is_for_a_runtime and one.runtime not in self._runtimes:
            return "on another runtime"
        return None


def _candidates(organization: int) -> dict[int, _Candidate]:
    rows: Any = Workload.of(organization).values_list(
        *("pk", "retired", "profile", "summary__runtime", "summary__peak_bytes"),
        *("setup__values", *WorkloadKey._fields),
    )
    gone, found, pods = gone_ids(organization, with_files=True), {}, defaultdict(list)
    for pk, retired, profile, runtime, size, setup, *parts in rows:
        key, role = WorkloadKey(*parts), profile.get("role")
        runtime, allocator = runtime or profile.get("runtime") or "", profile.get("allocator") or ""
        found[pk] = _Candidate(
            pk, key, retired, pk in gone, key.container, runtime, allocator, setup or {}
        )
        if not is_sidecar(key.container, role):
            rank = app_rank(key.name, key.container, role)
            order = app_first(rank, retired or pk in gone, size, key.container)
            pods[key._replace(container="")].append((*order, pk))
    for *_, pk in map(min, pods.values()):
        found[pk] = found[pk]._replace(sidecar="")
    return found
