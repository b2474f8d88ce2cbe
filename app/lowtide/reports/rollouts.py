"""A rollout with its worth in money, as its page, the email, the API and its exports give it."""

from collections import Counter
from collections.abc import Mapping, Sequence

from lowtide.analysis.advice.model import Saving
from lowtide.analysis.advice.money import Prices, monthly_worth
from lowtide.changes.progress import MemberProgress, Progress
from lowtide.exports.rollouts import ExportedMember, ExportedRollout
from lowtide.reclaim.models import StoredAdvice
from lowtide.reclaim.preferences import preferences_of
from lowtide.reclaim.wording import money
from lowtide.units import iso

METHODS = {
    "difference": "Grouped because each of these workloads got the same image or setting.",
    "steps": (
        "Grouped because these workloads stepped alike, closer in time than chance gives in this"
        " fleet. Look for what they share, such as a base image or a library. They were chosen for"
        " having moved, so the figure has no interval and overstates what others would see."
    ),
    "hand": "Grouped by hand.",
}
_KINDS = {Saving.BILL: "on the bill", Saving.CAPACITY: "in capacity"}


def describe(
    parts: Sequence[Progress], filters: Mapping[str, str] | None = None
) -> list[ExportedRollout]:
    """`filters` chose the workloads of the parts. An empty value chose those that have none."""
    if not parts:
        return []
    organization = parts[0].rollout.organization_id
    billed = StoredAdvice.of(organization).filter(saving=Saving.BILL)
    prices = preferences_of(organization).prices
    billed_ids = set(billed.values_list("workload", flat=True))
    chosen = [f"{name} {one}" if one else f"no {name}" for name, one in (filters or {}).items()]
    return [_describe(part, prices, billed_ids, " and ".join(chosen)) for part in parts]


def _describe(part: Progress, prices: Prices, billed: set[int], chosen: str) -> ExportedRollout:
    rollout, pooled, entries = part.rollout, part.pooled, part.largest_first
    sizes = Counter[Saving]()
    for one in entries:
        sizes[Saving.BILL if one.workload.pk in billed else Saving.CAPACITY] += part.worth_of(one)
    monthly = {kind: monthly_worth(sizes[kind], kind, prices) for kind in _KINDS}
    grouped_by = "steps" if rollout.by_step else "difference" if rollout.automatic else "hand"
    return ExportedRollout(
        name=rollout.name,
        automatic=rollout.automatic,
        grouped_by=grouped_by,
        dismissed=rollout.dismissed,
        simulated=any(one.workload.simulated for one in entries),
        part=chosen or None,
        start=None if part.start is None else iso(part.start),
        end=None if part.end is None else iso(part.end),
        workloads=[str(one.workload) for one in entries],
        verdict=pooled.verdict,
        label=pooled.label,
        final=pooled.final,
        sentence=part.sentence,
        change_percent=pooled.change_percent,
        interval_percent=pooled.interval_percent,
        verdicts={str(verdict): count for verdict, count in part.tally},
        rolled_back=part.rolled_back,
        worth_bytes=part.worth_bytes or None,
        bill_monthly=monthly[Saving.BILL],
        capacity_monthly=monthly[Saving.CAPACITY],
        currency=prices.currency,
        money=[
            f"{'saves' if value > 0 else 'costs'} {money(abs(value), prices.currency)} a month"
            f" {_KINDS[kind]}"
            for kind, value in monthly.items()
            if value
        ],
        method=METHODS[grouped_by],
        members=[_member(one, part.worth_of(one)) for one in entries],
    )


def _member(entry: MemberProgress, worth_bytes: int) -> ExportedMember:
    workload, estimate = entry.workload, entry.estimate
    low, high = estimate.interval_percent or (None, None)
    return ExportedMember(
        workload=workload.name,
        container=workload.container or None,
        scope=workload.scope,
        namespace=workload.namespace,
        at=iso(entry.member.at),
        title=entry.title,
        verdict=estimate.verdict,
        final=estimate.final,
        change_percent=estimate.change_percent,
        interval_low_percent=low,
        interval_high_percent=high,
        worth_bytes=worth_bytes or None,
        rolled_back=entry.rolled_back,
    )
