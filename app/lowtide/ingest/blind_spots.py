"""What a source can and cannot show of its workloads, and what to add so that it can."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

from lowtide.fleet.models import Source, SourceKind
from lowtide.store.coverage import Delivered, delivered, oom_killed_kinds
from lowtide.types import KUBERNETES_KINDS, SCALABLE_KINDS, BlindSpot


class Signal(StrEnum):
    RESTARTS = "Restarts"
    KILLS = "OOM kills"
    WORKER_KILLS = "OOM kills of workers"
    LIMITS = "Limits"
    REQUESTS = "Memory requests"
    AUTOSCALERS = "Autoscalers"
    HEAPS = "Heaps"
    TRAFFIC = "Traffic"


@dataclass
class SignalCoverage:
    signal: Signal
    seen: int = 0  # Workloads.
    total: int = 0  # Workloads to which the signal applies.
    remedies: list[str] = field(default_factory=list)


_ADD_PROMETHEUS = "Add a Prometheus source for the same cluster, which reads {}."
_HEAPS = "Scrape the app's client library, such as Micrometer, client_golang or prom-client."
_TRAFFIC = "Scrape a request counter of the app, Istio or ingress-nginx, or set a traffic query."
_NO_RESTARTS = "With restarts unseen, no cut is advised."
_NO_REASONS = "With its cause unknown, any restart bars a cut."
_NO_TARGET = "No cut is advised for what an autoscaler with an unknown target may scale."

# By the kind of source or, for Prometheus outside pods, of workload.
_REMEDIES: dict[str, dict[Signal, str]] = {
    SourceKind.PROMETHEUS: {
        Signal.RESTARTS: "Keep kube_pod_container_status_restarts_total "
        "(kube_pod_init_container_status_restarts_total for sidecars) and, for Jobs, "
        "kube_pod_status_phase or kube_job_status_failed. With OpenTelemetry, add the k8s_cluster "
        f"receiver. {_NO_RESTARTS}",
        Signal.KILLS: "Keep kube_pod_container_status_terminated_reason, "
        "kube_pod_container_status_last_terminated_reason and "
        "kube_pod_container_status_last_terminated_exitcode. With OpenTelemetry, enable "
        f"k8s.container.status.last_terminated_reason. {_NO_REASONS}",
        Signal.WORKER_KILLS: "Keep cAdvisor's container_oom_events_total.",
        Signal.LIMITS: "Keep kube_pod_container_resource_limits or k8s.container.memory_limit. "
        "With a memory query, set a limit query.",
        Signal.REQUESTS: "Keep kube_pod_container_resource_requests or "
        "k8s.container.memory_request.",
        Signal.AUTOSCALERS: "Keep kube_horizontalpodautoscaler_info and "
        f"kube_horizontalpodautoscaler_spec_target_metric, from kube-state-metrics. {_NO_TARGET}",
        Signal.HEAPS: _HEAPS,
        Signal.TRAFFIC: _TRAFFIC,
    },
    "Container": {
        Signal.RESTARTS: f"For Docker, keep container_cpu_usage_seconds_total. {_NO_RESTARTS}",
        Signal.KILLS: "Under Docker, cAdvisor cannot say why a container ended.",
        Signal.LIMITS: "For Docker, keep container_spec_memory_limit_bytes.",
        Signal.HEAPS: _HEAPS,
        Signal.TRAFFIC: "For Docker, set a traffic query.",
    },
    "Process": {
        Signal.RESTARTS: "For processes, keep process_start_time_seconds.",
        Signal.KILLS: "A process cannot report its own kill. Scrape cAdvisor too.",
        Signal.LIMITS: "A process does not report its limit. Scrape cAdvisor too, or set a memory "
        "query and a limit query.",
        Signal.HEAPS: _HEAPS,
        Signal.TRAFFIC: _TRAFFIC,
    },
    "Host": {
        Signal.RESTARTS: "For hosts, keep node_boot_time_seconds.",
        Signal.LIMITS: "For hosts, keep node_memory_MemTotal_bytes.",
    },
    SourceKind.KUBERNETES: {
        Signal.RESTARTS: "Let the role list pods.",
        Signal.KILLS: "Let the role list pods.",
        Signal.LIMITS: "Let the role list pods.",
        Signal.REQUESTS: "Set a request on each container: its share of a pod's is unknown.",
        Signal.AUTOSCALERS: f"Let the role list horizontalpodautoscalers. {_NO_TARGET}",
        Signal.HEAPS: _ADD_PROMETHEUS.format("the app's runtime metrics"),
        Signal.TRAFFIC: _ADD_PROMETHEUS.format("request counters"),
    },
    SourceKind.AZURE: {
        Signal.RESTARTS: "Give it the Monitoring Reader role.",
        Signal.KILLS: "Give it the Log Analytics Reader role and, if the environment logs through "
        "diagnostic settings, the Log Analytics workspace that holds ContainerAppSystemLogs. "
        + _NO_REASONS,
        Signal.LIMITS: "Azure no longer lists the revision that ran. Raise maxInactiveRevisions.",
        Signal.AUTOSCALERS: "Give it the Reader role.",
        Signal.HEAPS: "Turn on Java metrics, with --enable-java-metrics. Azure has none for other "
        "runtimes.",
        Signal.TRAFFIC: "Turn on HTTP ingress. Azure counts no other requests.",
    },
    SourceKind.PUSH: {
        Signal.RESTARTS: "Send each replica's started_at.",
        Signal.KILLS: "None has been sent. Send each in its replica's exits, as OOMKilled.",
        Signal.LIMITS: "Send each replica's limit_bytes, or 0 for none.",
        Signal.REQUESTS: "Send each replica's request_bytes, or 0 for none.",
        Signal.AUTOSCALERS: "They cannot be pushed. Add a Kubernetes or Prometheus source.",
        Signal.HEAPS: "Send the series heap_used, heap_live, heap_committed and heap_max.",
        Signal.TRAFFIC: "Send the series requests.",
    },
}


def explain_blind_spots(source: Source) -> list[SignalCoverage]:
    """A row for each signal that applies to any workload that the source has delivered."""
    if source.kind not in _REMEDIES:
        return []
    alike, killed = Counter(delivered(source)), oom_killed_kinds(source)
    rows = {signal: SignalCoverage(signal) for signal in Signal}
    for one, count in alike.most_common():
        is_outside = source.kind == SourceKind.PROMETHEUS and one.kind not in KUBERNETES_KINDS
        remedies = _REMEDIES.get(one.kind, {}) if is_outside else _REMEDIES[source.kind]
        for signal, is_seen in _visibility(source, one, killed).items():
            if remedy := remedies.get(signal):
                row = rows[signal]
                row.total += count
                row.seen += count * is_seen
                if not is_seen and remedy not in row.remedies:
                    row.remedies.append(remedy)
    return [row for row in rows.values() if row.total]


def _visibility(source: Source, one: Delivered, killed: set[str]) -> dict[Signal, bool]:
    """Which signals are visible. Collectors declare their blind spots; pushes are inferred."""

    def claims(spot: BlindSpot) -> bool:
        return one.blind_spots is not None and spot not in one.blind_spots

    is_silent = one.blind_spots is None
    has_reasons = claims(BlindSpot.KILL_REASONS) and one.kind != "Container"
    visible = {
        Signal.RESTARTS: one.starts if is_silent else claims(BlindSpot.KILLS),
        Signal.KILLS: one.kind in killed if is_silent else has_reasons,
        Signal.WORKER_KILLS: claims(BlindSpot.WORKER_KILLS),
        Signal.LIMITS: one.limits,
        Signal.REQUESTS: one.requests,
        Signal.HEAPS: one.heaps,
        Signal.TRAFFIC: one.traffic,
    }
    if one.kind in SCALABLE_KINDS or source.kind == SourceKind.AZURE:
        # With no kube-state-metrics, which would give requests too, no autoscaler shows at all.
        could_show = one.requests or source.kind != SourceKind.PROMETHEUS
        visible[Signal.AUTOSCALERS] = claims(BlindSpot.AUTOSCALERS) and could_show
    return visible
