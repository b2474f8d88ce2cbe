"""What a smaller request frees on a Kubernetes node."""

import math

from lowtide.analysis.advice.model import Action, Advice
from lowtide.fleet.models import Workload
from lowtide.reclaim.models import StoredAdvice
from lowtide.types import Platform
from lowtide.units import format_bytes, plural


def node_fit(workload: Workload, advice: Advice, node_bytes: int) -> str | None:
    """Say how a cut changes the pods that fit on a node. A pod's other containers count too."""
    today = advice.reserved_bytes
    advised = advice.advised_reserved_bytes or today
    if advice.platform is not Platform.KUBERNETES or advice.action is not Action.CUT:
        return None
    if advised >= today:
        return None
    if workload.kind == "DaemonSet":
        return f"It frees {format_bytes(today - advised)} on each node that it runs on."
    others = _sidecar_bytes(workload)
    before, after = node_bytes // (today + others), node_bytes // (advised + others)
    if not before:  # Its nodes must be larger than the setting says.
        return None
    holds = f"By memory alone, a node of {format_bytes(node_bytes)} holds {plural(after, 'pod')}"
    holds += " with their other containers" if others else ""
    if after == before:
        return f"{holds}, as it does now."
    pods = round(advice.average_replicas)
    filled, would_fill = math.ceil(pods / before), math.ceil(pods / after)
    fewer = f" Its {pods:,} pods would fill {plural(would_fill, 'node')}, not {filled:,}."
    return f"{holds}, up from {before:,}.{fewer if would_fill < filled else ''}"


def _sidecar_bytes(workload: Workload) -> int:
    pod = {name: getattr(workload, name) for name in ("scope", "namespace", "kind", "name")}
    others = Workload.of(workload.organization_id).filter(**pod, retired=False)
    rows = StoredAdvice.of(workload.organization_id).filter(
        workload__in=others.exclude(pk=workload.pk)
    )
    return sum(rows.values_list("reserved_bytes", flat=True))  # SQLite's SUM can overflow.
