"""The entries of the Findings page. The steps that one rollout explains are one entry."""

from dataclasses import dataclass, field

from django.db.models import QuerySet

from lowtide.analysis.finding import FindingKind
from lowtide.changes.models import Rollout
from lowtide.changes.rollouts import rollouts_of
from lowtide.findings.models import WORST_FIRST, Finding

NAMED = 8  # The most workloads that a rollout's entry names.
_STEPS_AT_ONCE = 5000  # Well within what a database takes as parameters.


@dataclass(slots=True)
class Entry:
    rollout: Rollout | None
    ids: list[int] = field(default_factory=list)  # Of its findings, the worst first.

    @property
    def unnamed(self) -> int:
        return max(len(self.ids) - NAMED, 0)


def entries_of(findings: QuerySet[Finding], rollout_id: str = "") -> list[Entry]:
    """List entries, worst first. With `rollout_id`, list only that rollout's steps, ungrouped."""
    steps = list(findings.filter(kind=FindingKind.STEP).only("organization", "workload", "kind"))
    rollouts: dict[int, Rollout] = {}
    for first in range(0, len(steps), _STEPS_AT_ONCE):
        rollouts |= rollouts_of(steps[first : first + _STEPS_AT_ONCE])
    entries: dict[Rollout | int, Entry] = {}
    for pk in findings.order_by(*WORST_FIRST).values_list("pk", flat=True):
        rollout = rollouts.get(pk)
        if not rollout_id:
            entries.setdefault(rollout or pk, Entry(rollout)).ids.append(pk)
        elif rollout and str(rollout.pk) == rollout_id:
            entries[pk] = Entry(rollout, [pk])
    return list(entries.values())
