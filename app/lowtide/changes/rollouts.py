"""Named rollouts: which annotations belong to one, and which workloads have yet to switch."""

import glob
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from django.db import transaction
from django.db.models import QuerySet

from lowtide.accounts.models import Organization
from lowtide.changes.models import Rollout, Switch, live_comparisons
from lowtide.fleet.annotations import annotations_of
from lowtide.fleet.models import CHANGE_KINDS, Annotation, Coverage, Workload
from lowtide.ingest.rules import admits, patterns
from lowtide.types import WorkloadKey
from lowtide.units import InputError

LONGEST_NAME = 100


@dataclass(slots=True)
class Progress:
    """A workload that switched more than once counts by its latest switch."""

    verdicts: Counter[str] = field(default_factory=Counter)
    worth_bytes: int = 0
    latest: int | None = None

    @property
    def switched(self) -> int:
        return self.verdicts.total()

    @property
    def tally(self) -> list[tuple[str, int]]:
        return self.verdicts.most_common()


@transaction.atomic
def set_rollout(annotations: Iterable[Annotation], name: str) -> None:
    """Put saved annotations in the rollout of that name, made if new. No name takes them out."""
    name = " ".join(name.replace("\0", "").split())
    if len(name) > LONGEST_NAME:
        raise InputError(f"A rollout's name can have up to {LONGEST_NAME} characters.")
    if not (chosen := list(annotations)):
        return
    organization_id = chosen[0].organization_id
    own = Annotation.of(organization_id).filter(pk__in=[one.pk for one in chosen])
    Switch.of(organization_id).filter(annotation__in=own).delete()
    if not name:
        return
    rollout, _ = Rollout.of(organization_id).get_or_create(
        name__iexact=name, defaults={"organization_id": organization_id, "name": name}
    )
    Switch.of(organization_id).bulk_create(
        Switch(organization_id=organization_id, annotation_id=pk, rollout=rollout)
        for pk in own.values_list("pk", flat=True)
    )
    own.filter(automatic=True).update(edited=True)  # So that collecting cannot merge it away.


def pattern_for(key: WorkloadKey) -> str:
    """One for a rollout's targets. A comma would part it in two."""
    parts = (key.scope, key.namespace, key.name, key.container)
    return glob.escape("/".join(filter(None, parts))).replace(",", "?")


@transaction.atomic
def plan_rollout(organization: Organization, name: str, targets: str) -> Rollout:
    """A new rollout, or the one of that name with these targets too."""
    rollouts = Rollout.of(organization).select_for_update()
    values = {"organization": organization, "name": name, "targets": targets}
    rollout, is_new = rollouts.get_or_create(name__iexact=name, defaults=values)
    if not is_new and rollout.targets:  # With none, it is already meant for all.
        rollout.targets = "\n".join(patterns(f"{rollout.targets}\n{targets}"))
        rollout.save()
    return rollout


def rollout_name(annotation: Annotation) -> str:
    switches = Switch.of(annotation.organization_id).filter(annotation=annotation.pk)
    return switches.values_list("rollout__name", flat=True).first() or ""


def progress(rollouts: list[Rollout], workloads: QuerySet[Workload]) -> list[Progress]:
    if not rollouts:
        return []
    judged = live_comparisons(rollouts[0].organization_id).filter(
        annotation__switch__rollout__in=rollouts, workload__in=workloads, at__lte=time.time()
    )
    rows = judged.order_by("at").values_list(
        "annotation__switch__rollout", "workload", "at", "verdict", "worth_bytes"
    )
    totals = {rollout.pk: Progress() for rollout in rollouts}
    for rollout_id, _, at, verdict, worth in {row[:2]: row for row in rows}.values():
        total = totals[rollout_id]
        total.verdicts[verdict] += 1
        total.worth_bytes += worth or 0
        total.latest = max(total.latest or 0, at)
    return list(totals.values())


def not_switched(rollout: Rollout, workloads: QuerySet[Workload]) -> list[int]:
    """The ids of the running workloads that it is meant for and has not reached, in their order."""
    made = annotations_of(rollout.organization_id).filter(
        switch__rollout=rollout, kind__in=CHANGE_KINDS, start__lte=time.time()
    )
    if made.filter(fleet_wide=True).exists():
        return []
    covered = Coverage.of(rollout.organization_id).filter(annotation__in=made)
    waiting = workloads.filter(retired=False).exclude(pk__in=covered.values("workload"))
    is_target = admits(rollout.targets, "")
    rows = waiting.values_list("pk", *WorkloadKey._fields)
    return [pk for pk, *key in rows if is_target(WorkloadKey(*key))]
