"""What a source cannot show of its workloads, and what to add so that it can."""

from collections import Counter

from lowtide.fleet.models import Alias, Source, SourceKind
from lowtide.types import BlindSpot
from lowtide.units import plural

_EXPLANATIONS: dict[tuple[str, str], str] = {
    (SourceKind.PROMETHEUS, BlindSpot.KILLS): (
        "It cannot show OOM kills of {}, so no cut is advised. Collect and keep "
        "kube_pod_container_status_restarts_total (kube_pod_init_container_status_restarts_total "
        "for sidecars) and, for Jobs, kube_pod_status_phase or kube_job_status_failed."
    ),
    (SourceKind.PROMETHEUS, BlindSpot.KILL_REASONS): (
        "It cannot show why containers of {} end, so any restart or failed run bars a cut. Keep "
        "kube_pod_container_status_terminated_reason, "
        "kube_pod_container_status_last_terminated_reason and "
        "kube_pod_container_status_last_terminated_exitcode."
    ),
    (SourceKind.PROMETHEUS, BlindSpot.WORKER_KILLS): (
        "It cannot show a worker being OOM-killed inside the containers of {}. Keep "
        "container_oom_events_total."
    ),
    (SourceKind.PROMETHEUS, BlindSpot.AUTOSCALERS): (
        "An autoscaler with an unknown target may scale {}, so no cut is advised. Keep "
        "kube_horizontalpodautoscaler_info and kube_horizontalpodautoscaler_spec_target_metric."
    ),
    (SourceKind.KUBERNETES, BlindSpot.AUTOSCALERS): (
        "An unseen autoscaler may scale {}, so no cut is advised. Let the role list "
        "horizontalpodautoscalers."
    ),
    (SourceKind.AZURE, BlindSpot.KILL_REASONS): (
        "It cannot show why replicas of {} restart, so any restart bars a cut. Give it the Log "
        "Analytics workspace that holds ContainerAppSystemLogs."
    ),
}


def explain_blind_spots(source: Source) -> list[str]:
    aliases = Alias.of(source.organization_id).filter(source=source, workload__retired=False)
    claims = aliases.values_list("blind_spots", flat=True)
    counts = Counter(spot for spots in claims for spot in spots or ())
    return [
        text.format(plural(counts[spot], "workload"))
        for (kind, spot), text in _EXPLANATIONS.items()
        if kind == source.kind and counts[spot]
    ]
