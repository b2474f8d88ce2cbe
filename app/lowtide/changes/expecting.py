"""Which workloads a rollout could still reach, and which have gone back."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.db.models import QuerySet

from lowtide.analysis.rollouts.differences import IMAGE, UNSET, Image
from lowtide.changes.differences import OTHER_SETTINGS, is_sidecar
from lowtide.changes.models import Difference, Member, Rollout, Setup
from lowtide.changes.rollouts import members_of
from lowtide.fleet.annotations import annotations_of
from lowtide.fleet.models import CHANGE_KINDS, AnnotationKind, Coverage, Workload
from lowtide.ingest.rules import compiled, paths_of, patterns
from lowtide.jobs import queue
from lowtide.types import BUILT_IN, Runtime, WorkloadKey

_ALLOCATOR = re.compile(r"(je|tc|mi|sn)malloc", re.IGNORECASE)
_MALLOC = re.compile(r"malloc|allocator|arena|LD_PRELOAD|GLIBC_TUNABLES", re.IGNORECASE)


class _Candidate(NamedTuple):
    pk: int
    key: WorkloadKey
    retired: bool
    sidecar: str  # Its container's name, if it is one.
    runtime: str
    allocator: str
    setup: dict[str, str]


@dataclass(slots=True)
class Expected:
    waiting: list[int] = field(default_factory=list)  # Ids, in the order of `workloads`.
    left_out: Counter[str] = field(default_factory=Counter)  # By why they cannot switch.
    unmatched: list[str] = field(default_factory=list)  # Patterns that fit no workload at all.


class SharedChange:
    """The image or setting that a rollout's members changed, if they share one."""

    def __init__(self, rollout: Rollout) -> None:
        members = members_of(rollout.organization_id).filter(rollout=rollout)
        rows = Difference.of(rollout.organization_id).filter(comparison__member__in=members)
        found = list(
            rows.values_list(
                "key", "subject", "old", "new", "comparison__workload__name", "comparison__workload"
            )
        )
        key = rollout.key
        if not rollout.automatic:
            apps = Counter(key for key, _ in {(row[0], row[4]) for row in found})
            images = {row[0] for row in found if row[1] == IMAGE}
            # One app's new tag is not what a person's rollout is about.
            ranked = [pair for pair in apps.most_common() if pair[0] not in images or pair[1] > 1]
            names = set(members.values_list("workload__name", flat=True))
            key = ranked[0][0] if ranked and 2 * ranked[0][1] > len(names) else ""
        own = [row for row in found if row[0] == key]
        self.subject: str = own[0][1] if own else ""
        self.workloads = {row[5] for row in own}
        self._olds = {self._plain(row[2]) for row in own}
        self._news = {self._plain(row[3]) for row in own}

    def is_old(self, setup: dict[str, str]) -> bool:
        return self._value(setup) in self._olds - self._news

    def is_new(self, setup: dict[str, str]) -> bool:
        return self._value(setup) in self._news

    def _value(self, setup: dict[str, str]) -> str | None:
        value = setup.get(self.subject, setup.get(OTHER_SETTINGS))
        return value and self._plain(value)

    def _plain(self, value: str) -> str:
        if self.subject != IMAGE or value == UNSET:
            return value
        image = Image.parse(value)
        return f"{image.name}:{image.tag or image.digest}"


def rolled_back(rollout: Rollout) -> set[int]:
    """The ids of the workloads that again have what they had before it."""
    shared = SharedChange(rollout)
    setups = Setup.of(rollout.organization_id).filter(workload__in=shared.workloads)
    return {pk for pk, values in setups.values_list("workload", "values") if shared.is_old(values)}


def expected(rollout: Rollout, workloads: QuerySet[Workload]) -> Expected:
    """The running workloads that it is meant for, that could switch, and that have not."""
    organization, result = rollout.organization_id, Expected()
    fleet = _candidates(Workload.of(organization))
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
    if made.filter(fleet_wide=True).exists() or (rollout.by_step and not targets):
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
        self._rollout, self._shared = rollout, SharedChange(rollout)
        self._sidecars = {one.sidecar for one in switched}
        self._runtimes = {one.runtime for one in switched}
        subject = self._shared.subject
        # A heap's flags are marked as an allocator change too.
        self._is_malloc = bool(_MALLOC.search(f"{subject} {rollout}")) or (
            is_marked and not subject
        )
        named = _ALLOCATOR.search(rollout.name)
        self._allocator = named[0].lower() if named and not rollout.automatic else None

    def applies_to(self, one: _Candidate) -> bool:
        """Whether it has what the others changed. Those that do not are not worth a mention."""
        if self._shared.subject == IMAGE or (self._rollout.automatic and self._shared.subject):
            return self._shared.is_old(one.setup)
        return not self._rollout.key

    def obstacle(self, one: _Candidate) -> str | None:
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


def _candidates(workloads: QuerySet[Workload]) -> dict[int, _Candidate]:
    rows: Any = workloads.values_list(
        *("pk", "retired", "profile", "summary__runtime", "setup__values"), *WorkloadKey._fields
    )
    found = {}
    for pk, retired, profile, runtime, setup, *parts in rows:
        key = WorkloadKey(*parts)
        sidecar = key.container * is_sidecar(key.container, profile.get("role"))
        runtime, allocator = runtime or profile.get("runtime") or "", profile.get("allocator") or ""
        found[pk] = _Candidate(pk, key, retired, sidecar, runtime, allocator, setup or {})
    return found
