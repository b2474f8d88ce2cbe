"""Weighs what a workload needs against what it has. Requests free memory; limits kill."""

from math import inf

from lowtide.analysis.advice.allocation import Allocation, paid_bytes
from lowtide.analysis.advice.evidence import Evidence
from lowtide.analysis.advice.headroom import Need, needed
from lowtide.analysis.advice.heaps import BURST_FACTOR
from lowtide.analysis.advice.model import Action
from lowtide.analysis.advice.obstacles import NEAR_CAP_SHARE, Obstacle, find_obstacle
from lowtide.analysis.advice.platforms import Catalog
from lowtide.analysis.advice.resizing import Proposal, resize, with_heap
from lowtide.analysis.advice.safety import check
from lowtide.analysis.advice.sizing import RAISE_FACTOR, fit, limit_floors, request_floors
from lowtide.analysis.advice.window import Drop
from lowtide.units import DAY, MIB, format_bytes, format_duration, format_size, iso

WORTHWHILE_SHARE, WORTHWHILE_BYTES = 0.1, 16 * MIB  # A smaller cut is not worth a deploy.
# How long a peak calls for a raise. It bars a cut for longer, so advice does not flip-flop.
PRESSING_SECONDS = 31 * DAY
_HEAP_FOLLOWS_LIMIT = "If its heap is sized from the limit, changing the limit resizes the heap."
_SMALLER_HEAP = (
    "A smaller heap is collected more often, and samples miss brief bursts. Try it on one replica, "
    "and watch CPU and latency."
)
_HEAP_SIZES = Catalog(has_requests=False)


def decide(evidence: Evidence, previous: Allocation, previous_heap: int | None) -> Proposal:
    """`previous` is what was advised last time, which stands while it is near enough."""
    decision = _propose(evidence, previous, previous_heap)
    if decision.action in (Action.CUT, Action.KEEP):
        advised = decision.sizes if decision.action is Action.CUT else evidence.current
        if obstacle := check(evidence, advised):
            return _blocked(obstacle)
    return decision


def _propose(evidence: Evidence, previous: Allocation, previous_heap: int | None) -> Proposal:
    obstacle, usage, heap = find_obstacle(evidence), evidence.usage, evidence.heap
    if obstacle and obstacle.action is not Action.RAISE:
        return _blocked(obstacle)
    if obstacle and obstacle.is_heap:
        return _raise_heap(evidence, previous, obstacle.reason)
    if obstacle:
        return _raise_limit(evidence, previous, obstacle.reason, obstacle.at)
    is_near = _pressing_peak(evidence) >= evidence.limit * NEAR_CAP_SHARE > 0
    if is_near and not (heap.takes_no_more and evidence.peak < evidence.limit):
        if not evidence.is_page_cache:
            reason = "That leaves less than a tenth of its limit to spare."
            return _raise_limit(evidence, previous, reason)
        return _keep(evidence, "It nears the limit, but RSS does not: the rest is probably cache.")
    paid = paid_bytes(evidence.current)
    if paid and usage.usually_exceeds(paid) and not evidence.is_page_cache:
        return _raise_request(evidence, previous)
    if heap.is_managed and not heap.can_be_sized:
        reason = "Only the heap's largest size and its use can show how much of this it needs."
        summary = "Keep its size, unless heap figures show room to spare."
        return Proposal(Action.KEEP, summary, Allocation(), (reason,), (_HEAP_FOLLOWS_LIMIT,))
    need = needed(usage, evidence.peak, evidence.rules.policy.margins)
    if not paid:
        decision = _suggest(evidence, need)
    elif heap.is_managed:
        decision = _cut_with_heap(evidence, need, previous, previous_heap)
    else:
        decision = _cut(evidence, need, previous)
    if drop := evidence.unproven_drop:
        return decision._replace(reasons=(*decision.reasons, _unproven(drop)))
    return decision


def _blocked(obstacle: Obstacle) -> Proposal:
    return Proposal(obstacle.action, obstacle.summary, reasons=(obstacle.reason,))


def _pressing_peak(evidence: Evidence) -> int:
    usage = evidence.usage
    since = usage.end - PRESSING_SECONDS
    earlier = max(evidence.expired_peak_since(since), evidence.month_end_peak)
    return max(usage.peak_between(since, usage.end), earlier)


def _raise_limit(
    evidence: Evidence, previous: Allocation, reason: str, trouble_at: int = 0
) -> Proposal:
    if (drop := evidence.unproven_drop) and drop.settled_at >= trouble_at:
        reasons = reason, _unproven(drop)
        return Proposal(Action.WAIT, "Wait to see if its drop lasts.", reasons=reasons)
    usage, before, request = evidence.usage, evidence.limit, evidence.current.request_bytes
    need = needed(usage, _pressing_peak(evidence), evidence.rules.policy.margins)
    limit = evidence.catalog.round_up(max(need.limit, before * RAISE_FACTOR), previous.limit_bytes)
    if limit <= before:
        summary = "It needs more than its plan offers: use less, or move it to a larger one."
        return Proposal(Action.FIX_FIRST, summary, reasons=(reason,))
    if request == before:
        request = limit
    elif request and usage.usually_exceeds(request) and not evidence.is_page_cache:
        request = _usual_size(evidence, previous, limit)
    may_follow = evidence.heap.is_managed and not evidence.heap.is_fixed
    return resize(
        evidence, Action.RAISE, limit, request, (reason,), (_HEAP_FOLLOWS_LIMIT,) * may_follow
    )


def _raise_heap(evidence: Evidence, previous: Allocation, reason: str) -> Proposal:
    """Advise a larger heap, and the container to hold it: a higher limit alone would not help."""
    heap, limit, request = evidence.heap, evidence.limit, evidence.current.request_bytes
    size = _HEAP_SIZES.round_up(
        max(heap.largest * RAISE_FACTOR, BURST_FACTOR * heap.collected_peak)
    )
    room = evidence.catalog.round_up(heap.container_for(size), previous.limit_bytes)
    if not heap.largest or room < heap.container_for(size):
        summary = "Give it a larger heap and the memory to hold it, or have it use less."
        return Proposal(Action.FIX_FIRST, summary, reasons=(reason,))
    new_limit = limit and max(limit, room)
    if request:
        request = new_limit if request == limit else max(request, min(room, new_limit or room))
    return with_heap(evidence, resize(evidence, Action.RAISE, new_limit, request, (reason,)), size)


def _raise_request(evidence: Evidence, previous: Allocation) -> Proposal:
    reason = "It usually uses more than it requests, so a full node would evict it first."
    request = _usual_size(evidence, previous, evidence.limit)
    return resize(evidence, Action.RAISE, evidence.limit, request, (reason,))


def _usual_size(evidence: Evidence, previous: Allocation, limit: int) -> int:
    usage = evidence.usage
    size = evidence.catalog.round_up(max(usage.usual_peak, usage.level()), previous.request_bytes)
    return min(size, limit or size)


def cuts_the_limit(evidence: Evidence) -> bool:
    """Whether a cut lowers the limit. It does only where the limit is the amount reserved."""
    if not evidence.catalog.has_requests:
        return True
    is_reserved = evidence.current.request_bytes in (None, evidence.limit)
    return is_reserved and not evidence.rules.requests_only


def _cut_with_heap(
    evidence: Evidence, need: Need, previous: Allocation, previous_heap: int | None
) -> Proposal:
    """Propose a cut, with a smaller heap if that frees more. Pin a heap that follows the limit."""
    heap = evidence.heap
    decision = _cut(evidence, need, previous) if heap.largest else None
    size = heap.needed and _HEAP_SIZES.round_up(heap.needed, previous_heap)
    if size and size < (heap.largest or inf) * (1 - WORTHWHILE_SHARE):
        room = heap.container_for(size)
        pair = _cut(evidence, Need(room, room, need.why), previous, size)
        alone = paid_bytes(decision.sizes) if decision else inf
        if pair.action is Action.CUT and paid_bytes(pair.sizes) < alone * (1 - WORTHWHILE_SHARE):
            pair = pair._replace(reasons=heap.reasons, warnings=(*pair.warnings, _SMALLER_HEAP))
            return with_heap(evidence, pair, size)
    if decision is None:
        return _keep(evidence, "No heap that holds its live data would free enough.")
    is_lower = decision.action is Action.CUT and (decision.sizes.limit_bytes or 0) < evidence.limit
    if is_lower and not heap.is_fixed:
        return with_heap(evidence, decision, heap.largest)
    if heap.largest > evidence.limit > 0:
        warning = f"Its heap may grow to {format_size(heap.largest)}, past its limit. Lower it."
        return decision._replace(warnings=(warning,))
    return decision


def _cut(evidence: Evidence, need: Need, previous: Allocation, heap: int = 0) -> Proposal:
    peak, request = evidence.peak, evidence.current.request_bytes
    reasons: tuple[str, ...] = ()
    if cuts_the_limit(evidence):
        size, warnings = fit(
            evidence, need.limit, limit_floors(evidence, peak, heap), previous.limit_bytes
        )
        limit, request = size, request and size
        reasons = (f"It should have {format_bytes(size - peak)} of headroom, as {need.why}.",)
    elif request:
        size, warnings = fit(
            evidence, need.request, request_floors(evidence, peak, heap), previous.request_bytes
        )
        limit, request = evidence.limit, size
        reasons = ("The request is what a node reserves, so the limit can stay.",) * bool(limit)
    else:
        return _keep(evidence, "Only requests are to be cut, and its request is unknown.")
    before = paid_bytes(evidence.current)
    if before - size < max(before * WORTHWHILE_SHARE, WORTHWHILE_BYTES):
        keep = _keep(evidence, "No safe cut is large enough to be worth a deploy.")
        return keep._replace(warnings=warnings)
    return resize(evidence, Action.CUT, limit, request, reasons, warnings)


def _suggest(evidence: Evidence, need: Need) -> Proposal:
    """Suggest a size for a workload with no known request or limit. No patch is made."""
    if evidence.current.limit_bytes is None:
        size, warnings = fit(evidence, need.limit, limit_floors(evidence, evidence.peak))
        summary = f"Its limit is unknown; {format_size(size)} would be enough."
        return Proposal(Action.KEEP, summary, Allocation(size), warnings=warnings)
    size, warnings = fit(evidence, need.request, request_floors(evidence, evidence.peak))
    summary = f"It has no limit; a request of {format_size(size)} would cover it."
    return Proposal(Action.KEEP, summary, Allocation(None, size), warnings=warnings)


def _keep(evidence: Evidence, reason: str) -> Proposal:
    current = evidence.current
    sizes = current if evidence.catalog.is_paired else current._replace(cpu_millicores=None)
    return Proposal(Action.KEEP, "Keep its size.", sizes, (reason,))


def _unproven(drop: Drop) -> str:
    return (
        f"Memory dropped on {iso(drop.at)[:10]}. Earlier peaks still count until that has held "
        f"for another {format_duration(drop.seconds_to_go)}."
    )
