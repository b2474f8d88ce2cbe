"""The plain types that sources, the store and analysis pass to each other.

Times are whole UTC seconds and sizes are bytes. What is unknown is None, never zero.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

JOB_KINDS = ("CronJob", "Job")
# Other kinds restart their containers, which end for good only when told to.
ENDING_KINDS = (*JOB_KINDS, "Pod")
SCALABLE_KINDS = ("Deployment", "StatefulSet", "ReplicaSet", "Rollout")
KUBERNETES_KINDS = (*SCALABLE_KINDS, *JOB_KINDS, "DaemonSet", "Pod")
BUILT_IN = "built-in "  # Before the name of an allocator that no preload can replace.
NO_LIMIT = 0  # Known to have no limit (or no request), as opposed to None, which is unknown.


class Metric(StrEnum):
    WORKING_SET = "working_set"
    RSS = "rss"
    PSS = "pss"
    MEMORY = "memory"  # From a file that does not say which measure it holds.
    CACHE = "cache"
    CPU = "cpu"  # Millionths of a core.
    THROTTLING = "throttling"  # Throttled CPU periods per thousand.
    REQUESTS = "requests"  # Requests per thousand seconds, for the whole workload.
    LATENCY = "latency"  # Microseconds, for the whole workload.
    # What a runtime says of itself, summed over a replica's processes.
    HEAP_USED = "heap_used"  # Live objects and garbage.
    # The peak of HEAP_USED, where it is kept apart. A JVM has touched this much.
    HEAP_PEAK = "heap_peak"
    HEAP_OLD = "heap_old"  # The part of the used heap in the old generation.
    HEAP_LIVE = "heap_live"  # What the latest collection of the old generation left.
    HEAP_COMMITTED = "heap_committed"  # Taken from the kernel and not given back.
    HEAP_MAX = "heap_max"  # What the heap may grow to.
    HEAP_OLD_MAX = "heap_old_max"  # The old generation's maximum, where it has its own.
    NON_HEAP = "non_heap"  # Committed for classes, compiled code and the runtime's own tables.
    BUFFERS = "buffers"  # Off-heap memory that objects hold: direct buffers, Node's external.
    THREADS = "threads"  # A count. In Go, of goroutines.
    ALLOCATOR_USED = "allocator_used"  # Handed out by malloc and not freed.
    ALLOCATOR_HELD = "allocator_held"  # Taken from the kernel by malloc and not given back.

    @property
    def label(self) -> str:
        return self.name if self.name in ("RSS", "PSS", "CPU") else self.value.replace("_", " ")


MEASURES = (Metric.WORKING_SET, Metric.RSS, Metric.PSS, Metric.MEMORY, Metric.CACHE)
# The kernel holds the working set against the limit, so it drives caps and advice. Beside RSS, a
# plain "memory" column is the container's whole usage.
CAP_MEASURES = (Metric.WORKING_SET, Metric.MEMORY, Metric.PSS, Metric.RSS)
# Page cache comes and goes, so leaks and verdicts prefer a measure without it.
GROWTH_MEASURES = (Metric.PSS, Metric.RSS, Metric.WORKING_SET, Metric.MEMORY)
RUNTIME_METRICS = (
    Metric.HEAP_USED,
    Metric.HEAP_PEAK,
    Metric.HEAP_OLD,
    Metric.HEAP_LIVE,
    Metric.HEAP_COMMITTED,
    Metric.HEAP_MAX,
    Metric.HEAP_OLD_MAX,
    Metric.NON_HEAP,
    Metric.BUFFERS,
    Metric.THREADS,
    Metric.ALLOCATOR_USED,
    Metric.ALLOCATOR_HELD,
)


class Runtime(StrEnum):
    JVM = "jvm"
    GO = "go"
    NODE = "node"
    DOTNET = "dotnet"
    PYTHON = "python"
    RUBY = "ruby"

    @property
    def label(self) -> str:
        return {"jvm": "JVM", "node": "Node.js", "dotnet": ".NET"}.get(self, self.capitalize())


class Stat(StrEnum):
    """Whether a value is one reading, or sums up the interval around its time."""

    POINT = "point"
    MEAN = "mean"
    MAX = "max"


class WorkloadKey(NamedTuple):
    scope: str = ""  # A cluster or a resource group, never a source.
    namespace: str = ""
    kind: str = ""  # Deployment, StatefulSet, CronJob, ContainerApp, Host, Process, ...
    name: str = ""
    container: str = ""

    @property
    def place(self) -> str:
        return " / ".join(filter(None, (self.scope, self.namespace)))

    @property
    def runs_now_and_then(self) -> bool:
        """Kubernetes runs a Job once. Container Apps, which has no namespaces, runs it often."""
        return self.kind == "CronJob" or (self.kind == "Job" and not self.namespace)

    @property
    def title(self) -> str:
        return self.name if self.container in ("", self.name) else f"{self.name}/{self.container}"


@dataclass(frozen=True, slots=True)
class Series:
    """One replica's samples of one metric, with strictly rising times."""

    replica: str  # Empty for traffic and latency, and for a file with no replica names.
    metric: Metric
    times: Ints
    values: Ints
    stat: Stat = Stat.POINT


class Span(NamedTuple):
    """What was true of a replica from `start` to `end`, both included.

    It is taken to hold until the replica's next span. A resize or a restart begins a new one.
    """

    replica: str
    start: int
    end: int
    limit_bytes: int | None = None
    request_bytes: int | None = None
    cpu_millicores: int | None = None  # CPU requested, or allocated on Container Apps.
    started_at: int | None = None  # The start of this life, where the source reports it.
    release: str | None = None  # The key of a Release.
    node: str | None = None


class EventKind(StrEnum):
    OOM_KILL = "oom_kill"  # Confirmed by the kernel or the kubelet.
    HEAP_FULL = "heap_full"  # A runtime's own out-of-memory exit, which sources call a crash.
    PROBE_KILL = "probe_kill"
    KILL = "kill"  # Exit 137 with no confirmed cause.
    EVICTION = "eviction"  # For memory pressure or, unless its detail says so, for no known reason.
    CRASH = "crash"  # Exited with an error.
    RESTART = "restart"  # No cause known.

    @property
    def label(self) -> str:
        return {
            "oom_kill": "OOMKilled",
            "heap_full": "Out of heap",
            "probe_kill": "Failed probe",
            "kill": "Killed (exit 137)",
            "eviction": "Evicted",
            "crash": "Crashed",
            "restart": "Restarted",
        }[self]


OUT_OF_MEMORY = (EventKind.OOM_KILL, EventKind.HEAP_FULL)
KILL_KINDS = (*OUT_OF_MEMORY, EventKind.EVICTION, EventKind.PROBE_KILL, EventKind.KILL)
LOW_ON_MEMORY = "The node was low on memory"  # The detail of an eviction whose reason is known.
# The detail of an OOM kill that the container may survive.
PROCESS_KILLED = "The kernel killed a process"


class Event(NamedTuple):
    """Something that ended a process. Kind, replica and time identify it across polls."""

    at: int
    kind: EventKind
    replica: str
    detail: str = ""

    @property
    def exit_code(self) -> int | None:
        """The exit code, which sources that know it put in the detail."""
        match = re.search(r"\bcode (-?\d{1,10})\b", self.detail)
        return int(match[1]) if match else None

    @property
    def may_be_oom_kill(self) -> bool:
        """Whether this may be an unconfirmed OOM kill: no reason or exit code rules that out."""
        if self.kind is EventKind.CRASH:
            # Code 3 is a JVM's out-of-memory exit, and the runtime may be unknown.
            return self.exit_code in (None, 3)
        return self.kind is EventKind.KILL or (self.kind is EventKind.RESTART and not self.detail)


@dataclass(frozen=True, slots=True)
class Release:
    """What one deploy started: a pod template, a revision or an image."""

    key: str
    at: int  # When its oldest known replica, or the revision, was made.
    image: str | None = None
    command_digest: str | None = None  # Only a digest, since arguments can hold secrets.
    workers: int | None = None
    limit_bytes: int | None = None
    request_bytes: int | None = None
    settings: Mapping[str, str] | None = None  # Only the variables that tune memory.


class Platform(StrEnum):
    KUBERNETES = "kubernetes"
    CONSUMPTION = "consumption"  # Container Apps, billed by allocation.
    DEDICATED = "dedicated"  # Container Apps, billed by node.
    HOST = "host"


class ContainerRole(StrEnum):
    """Where a container is declared, which decides how it can be patched."""

    ORDINARY = "ordinary"
    NATIVE_SIDECAR = "native_sidecar"  # Under initContainers.
    INJECTED = "injected"  # By an admission webhook, so not in the manifest at all.


class BlindSpot(StrEnum):
    """What a polled source cannot show of a workload."""

    KILLS = "kills"  # It cannot show that a container ended.
    KILL_REASONS = "kill_reasons"  # It shows that a container ended, but not why.
    WORKER_KILLS = "worker_kills"  # An OOM kill that the container survives.
    AUTOSCALERS = "autoscalers"  # An autoscaler may exist, with an unknown target.


@dataclass(frozen=True, slots=True)
class Profile:
    """What a source knows of a workload today. None leaves what is stored as it is."""

    platform: Platform | None = None
    team: str | None = None
    environment: str | None = None
    # An autoscaler's memory target, as a share of the request or per replica; 0 for none.
    autoscaler_percent: int | None = None
    autoscaler_bytes: int | None = None
    containers: tuple[str, ...] | None = None  # Those measured together, with no known split.
    allocator: str | None = None  # The allocator really loaded, as the agent or its metrics show.
    runtime: Runtime | None = None  # As its own metrics or the agent show it.
    may_be_jvm: bool | None = None  # Its pod has a JVM's metrics, and whose they are is unclear.
    role: ContainerRole | None = None
    shares_pod: bool | None = None  # With other containers.
    subscription: str | None = None  # On Azure.
    consumption_only: bool | None = None  # Its environment has no workload profiles.
    # Files and pushed samples make no claim, and are taken at face value.
    blind_spots: tuple[BlindSpot, ...] | None = None

    @property
    def has_built_in_allocator(self) -> bool:
        return (self.allocator or "").startswith(BUILT_IN)


class Level(StrEnum):
    """Where annotations or tags are written. A later one wins over an earlier."""

    NAMESPACE = "namespace"
    WORKLOAD = "workload"
    JOB = "job"  # A CronJob's newest.
    POD = "pod"
    TAGS = "tags"


class Declared(NamedTuple):
    """Lowtide's annotations or tags, as typed. A level that could not be read is left out."""

    levels: dict[Level, dict[str, str]]
    at: int | None = None  # When they were in effect. None is now.


@dataclass(slots=True)
class History:
    """One workload over a window: what sources yield, the store keeps and analysis reads.

    It has at most one series for each replica, metric and stat, and a replica's spans do not
    overlap. The lists are in no particular order.
    """

    key: WorkloadKey
    series: list[Series] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    releases: list[Release] = field(default_factory=list)
    profile: Profile = Profile()
    declared: Declared | None = None  # Set by sources, and not when read from the store.
    read_at: int | None = None  # By the server's clock, which shows whose clock is fast.

    @property
    def newest_release(self) -> Release | None:
        return max(self.releases, key=lambda release: release.at, default=None)

    def has_any(self, metrics: Collection[Metric]) -> bool:
        return any(one.metric in metrics and len(one.times) for one in self.series)

    def levels(self, metric: Metric) -> dict[str, Series]:
        """Each replica's means, or its readings where there are none."""
        return self._by_replica(metric, (Stat.MEAN, Stat.POINT, Stat.MAX))

    def peaks(self, metric: Metric) -> dict[str, Series]:
        """Each replica's maxima, or its readings where there are none."""
        return self._by_replica(metric, (Stat.MAX, Stat.POINT, Stat.MEAN))

    def spans_by_replica(self) -> dict[str, list[Span]]:
        """Each replica's spans, oldest first."""
        grouped: dict[str, list[Span]] = {}
        for span in sorted(self.spans, key=lambda span: span.start):
            grouped.setdefault(span.replica, []).append(span)
        return grouped

    def between(self, start: int, end: int) -> "History":
        """The part from `start` to `end`, both included."""
        series = []
        for one in self.series:
            if not len(one.times) or (began := one.times.item(0)) > end:
                continue
            if start <= began and one.times.item(-1) <= end:
                series.append(one)
                continue
            first, last = one.times.searchsorted((start, end + 1))
            if first < last:
                times, values = one.times[first:last], one.values[first:last]
                series.append(Series(one.replica, one.metric, times, values, one.stat))
        return History(
            self.key,
            series,
            [span for span in self.spans if span.start <= end],
            [event for event in self.events if start <= event.at <= end],
            [release for release in self.releases if release.at <= end],
            self.profile,
            read_at=self.read_at,
        )

    def _by_replica(self, metric: Metric, stats: tuple[Stat, ...]) -> dict[str, Series]:
        chosen: dict[str, Series] = {}
        candidates = (one for one in self.series if one.metric is metric and len(one.times))
        for one in sorted(candidates, key=lambda one: (one.replica, stats.index(one.stat))):
            better = chosen.setdefault(one.replica, one)
            if better is not one and not np.array_equal(better.times, one.times):
                # Two sources took turns, or one stat is missing for a while.
                times, first = np.unique(np.append(better.times, one.times), return_index=True)
                values = np.append(better.values, one.values)[first]
                chosen[one.replica] = Series(one.replica, metric, times, values, better.stat)
        return chosen


def image_name(image: str) -> str:
    """An image's name without its registry, folders, tag or digest."""
    return re.split("[:@]", image.rpartition("/")[2])[0]


def limits_at(spans: list[Span], times: Ints) -> Ints:
    """One replica's limit at each time, given its spans in order; 0 where none is known."""
    limits = np.array([0, *(span.limit_bytes or 0 for span in spans)], dtype=np.int64)
    return limits[np.searchsorted([span.start for span in spans], times, side="right")]


def tidy(times: Ints, values: Ints) -> tuple[Ints, Ints]:
    """Sort samples by time, and keep the larger of two at one time."""
    if np.all(times[1:] > times[:-1]):
        return times, values
    order = np.lexsort((values, times))
    last = order[np.append(np.diff(times[order]) != 0, True)]
    return times[last], values[last]
