"""Map the pod, process or service that received requests to a measured workload."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from lowtide.sources.pod_names import guess_owner
from lowtide.sources.prometheus.replicas import Replica
from lowtide.sources.prometheus.rows import Key, Row
from lowtide.types import JOB_KINDS, WorkloadKey

Place = tuple[str, str, str]  # A scope, a namespace and a name in it.
# Keys with no container. There are several where two jobs scrape one pod's process.
Workloads = frozenset[WorkloadKey]
NONE: Workloads = frozenset()

# Newer kube-state-metrics names a service's pods. Older gives their addresses, hence the third.
ENDPOINT_METRICS = ("kube_endpointslice_endpoints", "kube_endpoint_address", "kube_pod_info")
ENDPOINT_LABELS = "namespace,endpointslice,targetref_name,endpoint,ip,pod,pod_ip"


def whole(key: WorkloadKey) -> WorkloadKey:
    return key._replace(container="")


class Recipients:
    def __init__(self) -> None:
        self.scopes: set[str] = set()
        self._replicas: dict[Place, Workloads] = {}
        self._siblings: dict[tuple[str, ...], Workloads] = {}
        self._named: dict[Place, Workloads] = {}

    def __len__(self) -> int:
        return len(self._replicas)

    def note(self, replicas: Iterable[Replica]) -> Iterator[Replica]:
        """Index the replicas while yielding them, even those that ended just before the window."""
        for replica in replicas:
            if replica.rows and replica.key.kind != "Host":
                key, name = whole(replica.key), replica.name.partition("/")[0]  # Not the pid.
                self.scopes.add(key.scope)
                _add(self._replicas, (*key[:2], name), key)
                _add(self._named, (*key[:2], key.name), key)
                if key.kind not in ("Pod", "Job"):
                    _add(self._siblings, (*key[:2], *guess_owner(name)[:2]), key)
            yield replica

    def of_pod(self, scope: str, namespace: str, pod: str) -> Workloads:
        """A pod's workloads. An unmeasured pod is matched by the owner that its name suggests."""
        if known := self._replicas.get((scope, namespace, pod)):
            return known
        return _sole(self._siblings.get((scope, namespace, *guess_owner(pod)[:2]), NONE))

    def of_job(self, scope: str, namespace: str, job: str) -> Workloads:
        named = self._named.get((scope, namespace, job), NONE)
        return frozenset(key for key in named if key.kind == "Process")

    def of_name(self, scope: str, namespace: str, name: str) -> Workloads:
        return _sole(self._named.get((scope, namespace, name), NONE))

    def behind(self, rows: Iterable[tuple[str, Row]]) -> dict[Place, dict[int, set[Workloads]]]:
        """The workloads behind each service in each minute, from endpoint and pod series."""
        members: list[tuple[Place, str, set[int]]] = []
        addresses: list[tuple[Place, str, set[int]]] = []
        holders: dict[Place, list[tuple[str, set[int]]]] = defaultdict(list)
        for scope, row in rows:
            where, times = (scope, row.label("namespace")), set(row.times.tolist())
            if named := re.fullmatch(r"(.+)-[a-z0-9]{5}", row.label("endpointslice")):
                members.append(((*where, named[1]), row.label("targetref_name"), times))
            elif row.label("ip"):
                addresses.append(((*where, row.label("endpoint")), row.label("ip"), times))
            else:
                holders[*where, row.label("pod_ip")].append((row.label("pod"), times))
        for service, ip, times in addresses:
            members += [(service, pod, times & held) for pod, held in holders[*service[:2], ip]]
        services: dict[Place, dict[int, set[Workloads]]] = defaultdict(lambda: defaultdict(set))
        for service, pod, times in members:
            workloads = self.of_pod(*service[:2], pod)
            # A pod that has run to its end goes on naming an address that another now has.
            if any(key.kind not in JOB_KINDS for key in workloads):
                for time in times:
                    services[service][time].add(workloads)
        return services


def _add(index: dict[Key, Workloads], place: Key, key: WorkloadKey) -> None:
    index[place] = index.get(place, NONE) | {key}


def _sole(workloads: Workloads) -> Workloads:
    return workloads if len(workloads) == 1 else NONE
