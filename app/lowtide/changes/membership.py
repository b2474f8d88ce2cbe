"""What a person does to a rollout's members. Regrouping leaves all of it as it is."""

from collections import Counter
from collections.abc import Iterable

from django.db import transaction
from django.db.models import Count, QuerySet

from lowtide.changes.models import Comparison, Member, Origin, Rollout, Switch
from lowtide.changes.rollouts import named_rollout, request_grouping
from lowtide.fleet.models import Annotation
from lowtide.units import InputError


@transaction.atomic
def add_to(rollout: Rollout, comparisons: Iterable[Comparison]) -> None:
    """Add only these comparisons to a rollout, though their annotations may cover more."""
    members, ids = Member.of(rollout.organization_id), []
    for one in comparisons:
        new = {"organization_id": one.organization_id, "workload_id": one.workload_id, "at": one.at}
        ids.append(members.get_or_create(comparison=one, defaults=new | {"rollout": rollout})[0].pk)
    place(members.filter(pk__in=ids), rollout)


@transaction.atomic
def split(rollout: Rollout, members: QuerySet[Member], name: str) -> Rollout:
    """Move members to the named rollout. If that is new, deleting it moves them back."""
    other = named_rollout(rollout.organization_id, name)
    if other == rollout:
        raise InputError("That is this rollout’s own name. Give the new one another.")
    if not other.members.exists():
        other.split_from = rollout
        other.save(update_fields=["split_from"])
    mark_edited(rollout)
    place(members, other)
    return other


@transaction.atomic
def place(members: QuerySet[Member], rollout: Rollout, *, removed: bool = False) -> None:
    annotations = list(members.values_list("comparison__annotation", flat=True))
    members.update(rollout=rollout, removed=removed, origin=Origin.HAND)
    mark_edited(rollout)
    _rename_annotations(Annotation.of(rollout.organization_id).filter(pk__in=annotations))
    request_grouping(rollout.organization_id)


@transaction.atomic
def set_dismissed(rollout: Rollout, dismissed: bool) -> None:
    rollout.dismissed = dismissed
    rollout.save(update_fields=["dismissed"])
    mark_edited(rollout)
    request_grouping(rollout.organization_id)


@transaction.atomic
def delete_rollout(rollout: Rollout) -> None:
    if rollout.automatic:
        raise InputError("An automatic rollout would only be found again. Dismiss it instead.")
    if rollout.split_from:
        place(rollout.members.filter(removed=False), rollout.split_from)
    request_grouping(rollout.organization_id)
    rollout.delete()


def mark_edited(rollout: Rollout) -> None:
    Rollout.of(rollout.organization_id).filter(pk=rollout.pk).update(edited=True, withdrawn=False)


def _rename_annotations(annotations: QuerySet[Annotation]) -> None:
    """Link an annotation to a rollout once all its workloads are members; unlink once none is."""
    for one in annotations.annotate(covered=Count("coverage")):
        members = Member.of(one.organization_id).filter(comparison__annotation=one, removed=False)
        counts = Counter(members.filter(rollout__automatic=False).values_list("rollout", flat=True))
        switches = Switch.of(one.organization_id)
        switches.filter(annotation=one).exclude(rollout__in=counts).delete()
        if list(counts.values()) == [one.covered] and not one.fleet_wide:
            values = {"organization_id": one.organization_id, "rollout_id": next(iter(counts))}
            switches.update_or_create(annotation=one, defaults=values)
