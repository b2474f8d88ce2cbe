"""The request counters that are looked for. Another library is one more row."""

from typing import NamedTuple

# What tells one pod or process from another, in each spelling.
TARGET_LABELS = "namespace,pod,kubernetes_namespace,kubernetes_pod_name,job,instance"
# Series that differ in these, or in job or instance, are copies: two scrapes of one pod, or a
# pair of servers. Not `endpoint`, in which many apps put the route.
COPY_LABELS = "service,container,prometheus,prometheus_replica,replica"

_RELAYED = "k8s_cluster_name,k8s_namespace_name,k8s_pod_name,exported_job"
# Probes and scrapes come at a fixed rate, and would make a busy worker's load look steady.
_PROBE_ROUTES = '"/?(actuator.*|metrics|health.*|livez?|readyz?)/?"'


class Counter(NamedTuple):
    metric: str
    matchers: str = ""
    labels: str = _RELAYED  # Further labels that identify the workload.


def _without_probes(metric: str, *route_labels: str) -> Counter:
    return Counter(metric, ",".join(f"{label}!~{_PROBE_ROUTES}" for label in route_labels))


# The caller's proxy reports each request too.
ISTIO = Counter(
    "istio_requests_total",
    'reporter="destination"',
    "destination_workload_namespace,destination_workload",
)
# With no ingress, the labels are the controller's own. A canary's requests carry the name of the
# main service.
INGRESS = Counter(
    "nginx_ingress_controller_requests",
    'ingress!~"-?",canary=~"-?"',
    "exported_namespace,exported_service,controller_pod",
)

# Best first. The mesh sees every protocol, whatever the release; a gRPC server's HTTP port is
# mostly for its operators; and the ingress misses all calls from inside the cluster.
COUNTERS = (
    ISTIO,
    Counter("grpc_server_handled_total", 'grpc_service!~"grpc.(health|reflection).*"'),
    _without_probes("http_server_request_duration_seconds_count", "http_route"),  # OpenTelemetry
    _without_probes("http_server_duration_milliseconds_count", "http_route"),  # Its older name
    _without_probes("http_server_duration_count", "http_route"),  # The same, with no unit
    _without_probes("http_server_requests_seconds_count", "uri"),  # Micrometer
    _without_probes("http_requests_received_total", "endpoint"),  # prometheus-net
    Counter("django_http_requests_before_middlewares_total"),
    Counter("flask_http_request_total"),
    _without_probes("starlette_requests_total", "path"),
    _without_probes("http_requests_total", "handler", "path", "route"),  # promhttp, FastAPI
    _without_probes("http_request_duration_seconds_count", "handler", "path", "route"),
    INGRESS,
)
