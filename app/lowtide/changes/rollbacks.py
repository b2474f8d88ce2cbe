"""Which members of a rollout have since gone back."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from lowtide.analysis.finding import FindingKind
from lowtide.analysis.rollouts.pooling import CALLED, log_change
from lowtide.changes.models import Difference, Member, Rollout, Setup, live_comparisons
from lowtide.changes.shared_change import SharedChange, shared_changes
from lowtide.findings.explanations import NEAR_SECONDS
from lowtide.findings.models import Finding
from lowtide.units import LAST_TIME

LIKE_SIZE = 1.6  # A step that takes another back is within this factor of it, in log memory.


def rolled_back(
    rollouts: Sequence[Rollout], percents: Mapping[Member, float | None], until: int | None
) -> set[Member]:
    """The members that were rolled back. `percents` maps each member to its change."""
    if not percents:
        return set()
    organization, shared = rollouts[0].organization_id, shared_changes(rollouts)
    known = {
        one: shared[one.rollout_id]
        for one in percents
        if one.workload_id in shared[one.rollout_id].workloads
    }
    others = {one: percent for one, percent in percents.items() if percent and one not in known}
    return {
        *_with_the_old_value(organization, known, until),
        *_stepped_back(organization, others, until or LAST_TIME),
    }


def _with_the_old_value(
    organization: int, shared: Mapping[Member, SharedChange], until: int | None
) -> list[Member]:
    ids = {one.workload_id for one in shared}
    setups = dict(Setup.of(organization).filter(workload__in=ids).values_list("workload", "values"))
    if until is not None:  # Today's setups, with the later changes taken back.
        later = Difference.of(organization).filter(
            comparison__workload__in=setups, comparison__at__gt=until
        )
        for pk, subject, old in later.order_by("-comparison__at").values_list(
            "comparison__workload", "subject", "old"
        ):
            setups[pk][subject] = old
    return [one for one, change in shared.items() if change.is_old(setups.get(one.workload_id, {}))]


def _stepped_back(
    organization: int, percents: Mapping[Member, float], until: int
) -> Iterator[Member]:
    """With no known image or setting: members whose next move was as large, the other way."""
    ids = {one.workload_id for one in percents}
    times = (min((one.at for one in percents), default=0), until)
    steps = Finding.of(organization).filter(
        workload__in=ids, kind=FindingKind.STEP, withdrawn=False, start__range=times
    )
    called = live_comparisons(organization).filter(
        workload__in=ids, verdict__in=CALLED, at__range=times
    )
    moves: defaultdict[int, list[tuple[int, float]]] = defaultdict(list)
    for pk, at, percent in (
        *steps.values_list("workload", "start", "evidence__equal_age_percent"),
        *called.values_list("workload", "at", "change_percent"),
    ):
        moves[pk] += [(at, percent)] if percent else []
    for member, percent in percents.items():
        later = [move for move in moves[member.workload_id] if move[0] > member.at + NEAR_SECONDS]
        if later and 1 / LIKE_SIZE <= -log_change(min(later)[1]) / log_change(percent) <= LIKE_SIZE:
            yield member
