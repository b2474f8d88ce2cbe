"""Stores what grouping finds, so that ids and people's choices survive the next time."""

from collections import Counter
from statistics import fmean

from django.db import transaction
from django.db.models import Q
from django.utils.text import Truncator

from lowtide.analysis.interval import SMALLEST_EFFECT_PERCENT
from lowtide.analysis.rollouts.grouping import ChangeGroup, WorkloadChange, group_changes
from lowtide.analysis.rollouts.pooling import CALLED, pool
from lowtide.analysis.rollouts.scan import FEWEST
from lowtide.analysis.verdicts.result import Verdict
from lowtide.changes.history import FleetHistory
from lowtide.changes.models import Comparison, Member, Origin, Rollout
from lowtide.changes.progress import estimates_of
from lowtide.changes.rollouts import LONGEST_NAME, follow_switches
from lowtide.findings.matching import SLACK_SECONDS


def regroup(organization_id: int) -> None:
    comparisons = Comparison.of(organization_id)
    follow_switches(comparisons)
    history = FleetHistory(organization_id)

    def decide_together(changes: list[WorkloadChange]) -> bool:
        if all(one.verdict == Verdict.NO_CHANGE for one in changes):
            return False
        own = comparisons.filter(pk__in=[one.comparison for one in changes])
        # Most are everyday deploys, whose wide rows need not be read.
        sizes = [one for one in own.values_list("change_percent", flat=True) if one is not None]
        is_large = bool(sizes) and abs(fmean(sizes)) >= SMALLEST_EFFECT_PERCENT / 2
        return is_large and pool(list(estimates_of(own).values())).verdict in CALLED

    groups = group_changes(history.changes, history.activity, decide_together)
    with transaction.atomic():
        _Store(organization_id, history).save(groups)


class _Store:
    def __init__(self, organization_id: int, history: FleetHistory) -> None:
        self._organization, self._history = organization_id, history
        self._rollouts = Rollout.of(organization_id).select_for_update(no_key=True).in_bulk()
        self._rows = Member.of(organization_id)
        recent = self._rows.filter(Q(at__gte=history.since) | Q(comparison__at__gte=history.since))
        self._members = list(recent.select_for_update(of=["self"]))
        # Leave alone the rollouts that began before the history read: too little was seen to judge.
        old = self._rows.filter(at__lt=history.since).values_list("rollout", flat=True)
        self._kept = {*old.distinct(), *(pk for pk, one in self._rollouts.items() if one.edited)}
        self._member_at = self._match_members()
        self._pinned = {
            change
            for one in self._members
            if one.origin != Origin.AUTOMATIC
            for change in history.near(one.workload_id, one.at)
        }

    def save(self, groups: list[ChangeGroup]) -> None:
        found: dict[int, set[WorkloadChange]] = {}
        for group in sorted(groups, key=lambda one: -len(one.changes)):
            if rollout := self._save_group(group, taken=set(found)):
                found[rollout.pk] = set(group.changes) - self._pinned
        stay = {
            one.pk
            for change, one in self._member_at.items()
            if change in found.get(one.rollout_id, ())
        }
        gone = [
            one.pk
            for one in self._members
            if one.origin == Origin.AUTOMATIC and one.pk not in stay
            if one.rollout_id in found and one.rollout_id not in self._kept
        ]
        self._rows.filter(pk__in=gone).delete()
        automatic = Rollout.of(self._organization).filter(automatic=True)
        automatic.filter(withdrawn=False).exclude(pk__in={*found, *self._kept}).update(
            withdrawn=True
        )
        automatic.filter(members=None, withdrawn=True).delete()

    def _match_members(self) -> dict[WorkloadChange, Member]:
        """A step may move a little, or gain or lose an annotation, and is still the same member."""
        history, matched = self._history, dict[WorkloadChange, Member]()
        by_comparison = {one.comparison: one for one in history.changes if one.comparison}
        for member in sorted(self._members, key=lambda one: one.comparison_id not in by_comparison):
            change = by_comparison.get(member.comparison_id or 0)
            if not change and member.origin != Origin.SWITCH:
                near = history.near(member.workload_id, member.at, SLACK_SECONDS)
                free = [one for one in near if one.finding and one not in matched]
                change = next((one for one in free if one.finding == member.step_id), None)
                change = change or (free[0] if free and not member.comparison_id else None)
            if change:
                matched[change] = member
                now = (change.at, change.comparison, change.finding)
                if (member.at, member.comparison_id, member.step_id) != now:
                    member.at, member.comparison_id, member.step_id = now
                    member.save(update_fields=["at", "comparison", "step"])
        return matched

    def _save_group(self, group: ChangeGroup, taken: set[int]) -> Rollout | None:
        rollout = self._stored_as(group, taken)
        free = [one for one in group.changes if self._is_free(one, rollout)]
        is_kept = rollout is not None and rollout.pk in self._kept
        if not is_kept and len({one.workload for one in free}) < FEWEST:
            return None
        rollout = rollout or Rollout(organization_id=self._organization, automatic=True)
        name = rollout.name if rollout.renamed else Truncator(group.name).chars(LONGEST_NAME)
        now = (name[:LONGEST_NAME], group.key, False)
        if (rollout.name, rollout.key, rollout.withdrawn) != now:
            rollout.name, rollout.key, rollout.withdrawn = now
            rollout.save()
        new = []
        for change in free:
            if (member := self._member_at.get(change)) is None:
                new.append(_member(rollout, change))
            elif member.rollout_id != rollout.pk:
                member.rollout = rollout
                member.save(update_fields=["rollout"])
        self._rows.bulk_create(new, 500, ignore_conflicts=True)
        return rollout

    def _stored_as(self, group: ChangeGroup, taken: set[int]) -> Rollout | None:
        """The automatic rollout that has, or had, most of the group's changes."""
        votes = Counter[int]()
        for change in group.changes:
            if member := self._member_at.get(change):
                own = self._rollouts[member.rollout_id]
                votes[own.pk if own.automatic else own.split_from_id or 0] += 1
        free = [pk for pk in votes if pk and pk not in taken and self._rollouts[pk].automatic]
        return self._rollouts[min(free, key=lambda pk: (-votes[pk], pk))] if free else None

    def _is_free(self, change: WorkloadChange, rollout: Rollout | None) -> bool:
        member = self._member_at.get(change)
        if member and member.rollout_id in self._kept:
            return rollout is not None and member.rollout_id == rollout.pk
        return change not in self._pinned


def _member(rollout: Rollout, change: WorkloadChange) -> Member:
    return Member(
        organization_id=rollout.organization_id,
        rollout=rollout,
        workload_id=change.workload,
        at=change.at,
        comparison_id=change.comparison,
        step_id=change.finding,
        origin=Origin.AUTOMATIC,
    )
