"""Gathers the evidence that remedies are chosen by: findings, advice and snapshots."""

from lowtide.analysis.advice.model import Advice, Setting
from lowtide.analysis.finding import Cause, FindingKind
from lowtide.diagnosis.model import CauseKind, Diagnosis
from lowtide.diagnosis.remedies import ContainerApp, allocator_in, setting
from lowtide.findings.models import Finding
from lowtide.fleet.models import Workload
from lowtide.snapshots.allocators import Loaded, asked_for
from lowtide.snapshots.models import Snapshot
from lowtide.sources.container_spec import COMMAND_LINE
from lowtide.types import Runtime
from lowtide.units import format_bytes

_LARGE_HEAP = (CauseKind.V8_HEAP, CauseKind.SPARE_HEAP)
# These overrule a gap that is only estimated.
_NOT_MALLOC = {Cause.HEAP, Cause.THREADS, Cause.CACHE, CauseKind.V8_HEAP, CauseKind.LIVE_GROWTH}


def kinds_to_remedy(
    findings: list[Finding],
    diagnosis: Diagnosis | None,
    loaded: Loaded | None,
    advice: Advice | None,
) -> list[str]:
    """The kinds of evidence, as remedies.toml names them, the best supported first."""
    found = [f"{one.kind}:{one.cause}" if one.cause else one.kind for one in findings]
    causes = diagnosis.causes if diagnosis else []
    if any(finding.cause for finding in findings):  # Days of metrics outweigh one moment's guess.
        causes = [cause for cause in causes if cause.confidence == "likely"]
    if f"{FindingKind.LEAK}:{Cause.HEAP}" in found:  # A smaller heap would only fill sooner.
        causes = [cause for cause in causes if cause.kind not in _LARGE_HEAP]
    named = [cause.kind for cause in causes]
    failed = CauseKind.PRELOAD_FAILED in named or (loaded and loaded.failed_preload)
    # A failed preload comes first: the remedy is already chosen, and only has to load.
    kinds: list[str] = [CauseKind.PRELOAD_FAILED] if failed else []
    kinds += [kind for kind in found if ":" in kind]
    # Live data and fragmentation both fill arenas and climb, so a possible cause follows a leak.
    kinds += (sure := [cause.kind for cause in causes if cause.confidence == "likely"])
    kinds += [kind for kind in found if kind == FindingKind.LEAK]
    kinds += named
    if advice and advice.heap_flags:
        kinds.append("heap_advice")
    if gap := advice.allocator_gap if advice else None:
        if gap.measured:
            kinds.append(f"{FindingKind.RETENTION}:{Cause.ALLOCATOR}")
        elif _NOT_MALLOC.isdisjoint([*(finding.cause for finding in findings), *sure]):
            kinds.append("allocator_gap")
    return [*kinds, *found]


def runtime_in_snapshots(workload: Workload) -> Runtime | None:
    """The runtime that the newest snapshot shows."""
    snapshots = Snapshot.of(workload.organization_id).filter(workload=workload)
    seen = snapshots.order_by("at", "pk").values_list("document__runtime", flat=True).last()
    return next((runtime for runtime in Runtime if runtime == seen), None)


def runtime_and_allocator(
    workload: Workload, diagnosis: Diagnosis | None, loaded: Loaded | None
) -> tuple[str | None, str | None]:
    """The best known runtime and allocator. The newest snapshot counts, however old it is."""
    snapshots = Snapshot.of(workload.organization_id).filter(workload=workload)
    newest = snapshots.order_by("at", "pk").last()
    seen = list(filter(None, [diagnosis, newest.diagnosis if newest else None]))
    summary = getattr(workload, "summary", None)
    runtimes = [summary.document.get("runtime") if summary else None]
    runtimes += [*(one.runtime for one in seen), workload.profile.get("runtime")]
    allocators = [loaded.allocator if loaded else None]
    allocators += [allocator_in(one) for one in seen if not one.allocator]
    allocators.append(asked_for(workload))
    return next(filter(None, runtimes), None), next(filter(None, allocators), None)


def advised_heap(advice: Advice | None, platform: str | None, app: ContainerApp | None) -> str:
    """The advice's own flags as a snippet, so that the remedy gives no second figure."""
    if not (advice and advice.heap_flags):
        return ""
    lines = [
        f"# Set the {change.setting} to {format_bytes(change.after)} in the same deploy."
        for change in advice.changes
        if change.setting in (Setting.LIMIT, Setting.REQUEST)
    ]
    for flag in advice.heap_flags:
        if flag.is_whole_value and flag.variable:
            lines.append(setting({flag.variable: flag.after}, platform, app))
            continue
        places = {None: "In the runtime's options", COMMAND_LINE: "On the command line"}
        place = places.get(flag.variable, f"In {flag.variable}")
        lines += [f"# {place}, in place of {flag.before}" if flag.before else f"# {place}"]
        lines.append(flag.after)
    return "\n".join(lines)
