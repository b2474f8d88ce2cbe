"""Finding rollouts and their members, and naming one by its annotations."""

import glob
import time
from collections.abc import Iterable

from django.db import transaction
from django.db.models import Exists, F, Max, Min, OuterRef, Q, QuerySet

from lowtide.accounts.models import Organization
from lowtide.analysis.finding import FindingKind
from lowtide.changes.models import Comparison, Member, Origin, Rollout, Switch, live_comparisons
from lowtide.findings.models import Finding
from lowtide.fleet.models import Annotation, Workload
from lowtide.ingest.rules import patterns
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.types import WorkloadKey
from lowtide.units import InputError

LONGEST_NAME = 100
ACTIVE = Q(rollout__dismissed=False, rollout__withdrawn=False)  # For members.
# Filters comparisons to those that are reported through a rollout.
IN_A_ROLLOUT = Q(
    member__removed=False, member__rollout__dismissed=False, member__rollout__withdrawn=False
)


def members_of(organization: Organization | int) -> QuerySet[Member]:
    """Members that nobody removed, and whose change has happened and still stands."""
    is_judged = Exists(live_comparisons(organization).filter(pk=OuterRef("comparison")))
    return Member.of(organization).filter(
        is_judged | Q(comparison=None, step__withdrawn=False), removed=False, at__lte=time.time()
    )


def listed_rollouts(
    organization: Organization | int, workloads: QuerySet[Workload] | None = None
) -> QuerySet[Rollout]:
    """Rollouts, latest first, including dismissed ones.

    Planned ones ignore the `workloads` filter.
    """
    rollouts = Rollout.of(organization).filter(withdrawn=False)
    members = members_of(organization).filter(rollout=OuterRef("pk"))
    own = members if workloads is None else members.filter(workload__in=workloads.values("pk"))
    rollouts = rollouts.filter(Exists(own) | (Q(automatic=False) & ~Exists(members)))
    rollouts = rollouts.select_related("organization", "split_from")
    latest = Max("members__at", filter=Q(members__removed=False, members__at__lte=time.time()))
    return rollouts.alias(latest=latest).order_by(F("latest").desc(nulls_first=True), "-pk")


def rollouts_between(
    organization: Organization | int, start: int, end: int, workloads: QuerySet[Workload]
) -> list[Rollout]:
    """Rollouts in a period, oldest first, with `start` and `end` set from `workloads`' members."""
    members = members_of(organization).filter(ACTIVE, workload__in=workloads.values("pk"))
    times = members.values_list("rollout").annotate(first=Min("at"), last=Max("at"))
    spans = {pk: span for pk, *span in times.filter(first__lte=end, last__gte=start)}
    rollouts = list(Rollout.of(organization).filter(pk__in=spans).select_related("organization"))
    for rollout in rollouts:
        rollout.start, rollout.end = spans[rollout.pk]
    return sorted(rollouts, key=lambda one: (one.start, one.pk))


def rollouts_of(findings: Iterable[Finding]) -> dict[int, Rollout]:
    """The rollout that explains each step, by finding id."""
    if not (steps := [one for one in findings if one.kind == FindingKind.STEP]):
        return {}
    members = members_of(steps[0].organization_id).filter(ACTIVE, step__in=steps)
    rows = members.select_related("rollout__organization")
    return {one.step_id: one.rollout for one in rows if one.step_id}


def request_grouping(organization_id: int, wait: int = 0) -> None:
    # On detection's queue, so that workers that were given a list of queues take it too.
    due = {organization_id: queue.now() + wait}
    queue.request(organization_id, JobKind.GROUP, due, JobKind.DETECT)


def named_rollout(organization_id: int, name: str) -> Rollout:
    """Get or create the rollout that a person gave this name."""
    name = " ".join(name.replace("\0", "").split())
    if not 0 < len(name) <= LONGEST_NAME:
        raise InputError(f"A rollout needs a name, of up to {LONGEST_NAME} characters.")
    rollouts = named_rollouts(organization_id)
    return (
        rollouts.filter(name__iexact=name).first()
        or (rollouts.get_or_create(organization_id=organization_id, name=name)[0])
    )


def named_rollouts(organization: Organization | int) -> QuerySet[Rollout]:
    return Rollout.of(organization).filter(Q(automatic=False) | Q(renamed=True))


@transaction.atomic
def set_rollout(annotations: Iterable[Annotation], name: str) -> None:
    """Put saved annotations in the rollout of that name, made if new. No name takes them out."""
    if not (chosen := list(annotations)):
        return
    organization_id = chosen[0].organization_id
    rollout = named_rollout(organization_id, name) if name.replace("\0", "").strip() else None
    own = Annotation.of(organization_id).filter(pk__in=[one.pk for one in chosen])
    # Saving a form again must not undo what was done on the rollout's page.
    moving = own.exclude(switch__rollout=rollout) if rollout else own.exclude(switch=None)
    if not (ids := list(moving.values_list("pk", flat=True))):
        return
    Switch.of(organization_id).filter(annotation__in=ids).delete()
    Member.of(organization_id).filter(comparison__annotation__in=ids).delete()
    if rollout:
        Switch.of(organization_id).bulk_create(
            Switch(organization_id=organization_id, annotation_id=pk, rollout=rollout) for pk in ids
        )
        own.filter(automatic=True).update(edited=True)  # So that collecting cannot merge it away.
        follow_switches(Comparison.of(organization_id).filter(annotation__in=ids))
    request_grouping(organization_id)


def follow_switches(comparisons: QuerySet[Comparison]) -> None:
    """Add comparisons to the rollout that their annotation names, unless a person placed them."""
    named = comparisons.filter(annotation__switch__isnull=False)
    has_moved = Q(member__origin=Origin.SWITCH) & ~Q(member__at=F("at"))
    due = named.filter(Q(member=None) | Q(member__origin=Origin.AUTOMATIC) | has_moved)
    fields = ("organization_id", "workload_id", "at")
    rows = due.values(*fields, comparison_id=F("pk"), rollout_id=F("annotation__switch__rollout"))
    if new := [Member(**row, origin=Origin.SWITCH) for row in rows]:
        Member.of(new[0].organization_id).bulk_create(
            new,
            500,
            update_conflicts=True,
            unique_fields=["comparison"],
            update_fields=["rollout", "origin", "at"],
        )


def pattern_for(key: WorkloadKey) -> str:
    """A target pattern that matches this workload. A comma would split it, so it becomes `?`."""
    parts = (key.scope, key.namespace, key.name, key.container)
    return glob.escape("/".join(filter(None, parts))).replace(",", "?")


@transaction.atomic
def plan_rollout(organization: Organization, name: str, targets: str) -> Rollout:
    """A new rollout, or the one of that name with these targets too."""
    rollouts = named_rollouts(organization).select_for_update()
    values = {"organization": organization, "name": name, "targets": targets}
    rollout, is_new = rollouts.get_or_create(name__iexact=name, defaults=values)
    if not is_new and rollout.targets:  # With none, it is already meant for all.
        rollout.targets = "\n".join(patterns(f"{rollout.targets}\n{targets}"))
        rollout.save()
    return rollout


def rollout_name(annotation: Annotation) -> str:
    switches = Switch.of(annotation.organization_id).filter(annotation=annotation.pk)
    return switches.values_list("rollout__name", flat=True).first() or ""
