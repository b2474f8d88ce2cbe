"""From new sizes to the changes that they amount to, and the sentence that says so."""

from typing import NamedTuple

from lowtide.analysis.advice.allocation import Allocation
from lowtide.analysis.advice.evidence import Evidence
from lowtide.analysis.advice.heap_flags import flags_for
from lowtide.analysis.advice.model import Action, HeapFlag, Setting, SettingChange
from lowtide.analysis.advice.platforms import PAIR_BYTES, PAIR_MILLICORES
from lowtide.units import capitalized, format_size


class Proposal(NamedTuple):
    action: Action
    summary: str
    sizes: Allocation = Allocation()
    reasons: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    changes: tuple[SettingChange, ...] = ()
    heap: int | None = None
    heap_flags: tuple[HeapFlag, ...] = ()


def resize(
    evidence: Evidence,
    action: Action,
    limit: int,
    request: int | None,
    reasons: tuple[str, ...],
    warnings: tuple[str, ...] = (),
) -> Proposal:
    """The sentence and the patches are both made from the changes, so they cannot differ."""
    current, catalog = evidence.current, evidence.catalog
    changes = []
    if catalog.has_requests and request and request != current.request_bytes:
        changes.append(SettingChange(Setting.REQUEST, current.request_bytes, request))
    if limit != evidence.limit:
        changes.append(SettingChange(Setting.LIMIT, current.limit_bytes, limit))
    summary = f"{action.capitalize()} {_in_words(changes)}"
    cpu = None
    if catalog.is_paired and evidence.history.profile.platform:
        cpu = limit // PAIR_BYTES * PAIR_MILLICORES
        changes.append(SettingChange(Setting.CPU, current.cpu_millicores, cpu))
        summary += f", with {cpu / 1000:g} vCPU"
    sizes = Allocation(limit, request, cpu)
    return Proposal(action, f"{summary}.", sizes, reasons, warnings, tuple(changes))


def _in_words(changes: list[SettingChange]) -> str:
    moves = [f"from {format_size(one.before or 0)} to {format_size(one.after)}" for one in changes]
    if len(moves) == 2 and moves[0] == moves[1]:
        return f"the request and limit {moves[0]}"
    return ", and ".join(f"the {x.setting} {move}" for x, move in zip(changes, moves, strict=True))


def with_heap(evidence: Evidence, decision: Proposal, heap: int) -> Proposal:
    """Add a heap change, and its flags, to a proposal for the container."""
    before = evidence.heap.largest
    flags = flags_for(evidence.heap, heap, decision.sizes.limit_bytes or 0)
    if heap == before:
        move = f"hold its heap at {format_size(heap)}"
    elif before:
        verb = "raise" if heap > before else "lower"
        move = f"{verb} its heap from {format_size(before)} to {format_size(heap)}"
    else:
        move = f"cap its heap at {format_size(heap)}"
    words = " ".join(f"{one.variable}=" * one.is_whole_value + one.after for one in flags)
    move += f" ({words})" if words else ""
    summary = f"{decision.summary[:-1]}, and {move}." if decision.changes else ""
    return decision._replace(
        summary=summary or f"{capitalized(move)}.",
        changes=(*decision.changes, SettingChange(Setting.HEAP, before or None, heap)),
        heap=heap,
        heap_flags=flags,
    )
