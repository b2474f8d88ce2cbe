"""What a change of allocator could give back."""

from lowtide.analysis.advice.evidence import Evidence
from lowtide.analysis.advice.model import AllocatorGap
from lowtide.analysis.detectors.retention import warm_and_settled
from lowtide.analysis.finding import Cause, FindingKind
from lowtide.analysis.runtime.settings import newest_settings
from lowtide.analysis.scales import LITTLE
from lowtide.types import Runtime
from lowtide.units import format_bytes


def allocator_gap(evidence: Evidence) -> AllocatorGap | None:
    """Freed memory that the allocator holds: its finding's figure if measured, else an estimate."""
    if evidence.history.profile.has_built_in_allocator:
        return None
    ongoing = [one for one in evidence.detection.findings if one.ongoing]
    found = next((one for one in ongoing if one.cause is Cause.ALLOCATOR), None)
    if found and (gap := found.evidence.get("gap_bytes")):
        sentence = f"A replica's allocator holds an average of {format_bytes(gap)} that is free."
    elif gap := _estimate(evidence):
        sentence = (
            f"Each replica gains {format_bytes(gap)} after its start, and keeps it. A cache would "
            "too: the allocator's statistics or a trial would tell."
        )
    else:
        return None
    return AllocatorGap(gap, round(gap * evidence.usage.average_replicas), bool(found), sentence)


def _estimate(evidence: Evidence) -> int:
    """Estimate the gap from RSS, for runtimes that use the C library's malloc. Otherwise 0."""
    detection, history = evidence.detection, evidence.history
    inside, kinds = detection.inside, {one.kind for one in detection.findings if one.ongoing}
    if not inside or inside.readings.by_malloc or FindingKind.LEAK in kinds:
        return 0
    if any(one.ongoing and one.cause for one in detection.findings):
        return 0
    is_replaced = history.profile.allocator not in (None, "glibc", "musl")
    if is_replaced or "malloc" in newest_settings(history).get("LD_PRELOAD", ""):
        return 0
    if not kinds & {FindingKind.RETENTION, FindingKind.AT_CAP} or not detection.eras.growths:
        return 0
    era = detection.eras.growths[-1]
    warm, settled = warm_and_settled(era)
    if inside.runtime is Runtime.NODE:  # Its heap bypasses malloc, and its buffers are in use.
        gain = inside.rise(era.side, inside.outside - inside.named_outside)
    else:
        gain = (settled - warm) * (inside.runtime in (Runtime.PYTHON, Runtime.RUBY))
    return round(gain) if gain >= max(LITTLE * warm, inside.model.thresholds.min_change) else 0
