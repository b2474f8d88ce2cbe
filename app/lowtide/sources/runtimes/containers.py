"""Which container of a pod a runtime's metrics are of. The scrape's label is only evidence."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lowtide.sources.runtimes.reports import RuntimeReport
from lowtide.types import Metric, Runtime, image_name

# These serve the metrics of the container behind them, and none of these names of their own.
_MESH_PROXY = re.compile(r"istio-proxy|kuma-sidecar|consul-dataplane")
# So do these, unless one is a pod's only container, such as an ingress controller.
_PROXY = re.compile(r"envoy(-.*)?|.*(rbac|oauth2?)-proxy.*|nginx|haproxy")
_NO_RUNTIME = re.compile(r"linkerd-proxy|fluent-?bit|vector|pgbouncer")
_EXPORTER = re.compile(r"exporter|^metrics$|^jmx")
# Written in Go, as nearly all exporters are. The first few pass on what others send them.
_GO_SIDECAR = re.compile(
    r"otc-container|otel-?col|opentelemetry-collector|pushgateway|grafana-agent|^alloy|telegraf"
    r"|daprd|vault-agent|cloud-?sql-proxy|config(map)?-reload|queue-proxy|thanos-sidecar|promtail"
    r"|filebeat|git-sync|jaeger-agent|azwi-proxy|gcsfuse"
)
_IN_USE = (Metric.HEAP_USED, Metric.ALLOCATOR_USED)
_UNTOUCHED = 1.5  # What is in use can exceed what is resident, by pages that were never written.


class Container(NamedTuple):
    name: str
    image: str = ""
    peak_bytes: float = np.inf

    def is_like(self, pattern: re.Pattern[str] | str) -> bool:
        return any(re.search(pattern, text) for text in (self.name, image_name(self.image)))


def possible_owners(report: RuntimeReport, label: str, pod: Sequence[Container]) -> list[Container]:
    """The containers that the report may belong to; none if the process is not measured here."""
    library = report.library
    named = next((one for one in pod if one.name == label), None)
    if library.program:
        found = [x for x in pod if x.is_like(library.program) and not x.is_like(_EXPORTER)]
        if found or library.relayed or (label and not named):
            return [named] if named in found and named else found
    if named and not _passes_on(named, report, alone=len(pod) == 1):
        return [named]
    if label and not named and not _passes_on(Container(label), report, alone=False):
        return [one for one in pod if not one.name]  # A query may have summed up the pod.
    if len(pod) == 1:
        return [one for one in pod if not _passes_on(one, report, alone=True)]
    found = [one for one in pod if _could_run(one, report)]
    if len(found) > 1:
        in_use = (np.fmin.reduce(report.figures[x]) for x in _IN_USE if x in report.figures)
        least = max(in_use, default=0)
        return [one for one in found if not one.peak_bytes * _UNTOUCHED < least] or found
    return found


def _passes_on(container: Container, report: RuntimeReport, *, alone: bool) -> bool:
    library = report.library
    if container.is_like(_GO_SIDECAR):
        return library.relayed or library.runtime is not Runtime.GO
    if container.is_like(_EXPORTER):
        return library.relayed
    is_itself = alone and library.runtime in (Runtime.GO, None)
    name = container.name
    return bool(_MESH_PROXY.fullmatch(name) or (_PROXY.fullmatch(name) and not is_itself))


def _could_run(container: Container, report: RuntimeReport) -> bool:
    if _passes_on(container, report, alone=False) or _NO_RUNTIME.fullmatch(container.name):
        return False
    if container.is_like(_EXPORTER):
        return report.library.runtime is (Runtime.JVM if container.is_like("jmx") else Runtime.GO)
    return True
