"""Kubernetes containers: cAdvisor's samples, joined with kube-state-metrics where it is there."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from lowtide.sources.prometheus import cadvisor, copies, evictions, kills, resets
from lowtide.sources.prometheus.autoscalers import Autoscalers
from lowtide.sources.prometheus.failures import Failures
from lowtide.sources.prometheus.nodes import Nodes
from lowtide.sources.prometheus.options import PrometheusOptions
from lowtide.sources.prometheus.owners import Owners
from lowtide.sources.prometheus.replicas import (
    SCRAPE_SKEW,
    Changes,
    Replica,
    distinct,
    labelled,
    limits,
    points,
    value_at,
)
from lowtide.sources.prometheus.rows import Row, group, group_usage
from lowtide.sources.prometheus.shards import LOOK_AHEAD, LOOK_BACK, Shard, place_of
from lowtide.sources.sidecars import container_role
from lowtide.types import (
    ENDING_KINDS,
    JOB_KINDS,
    NO_LIMIT,
    BlindSpot,
    Event,
    Metric,
    Profile,
    WorkloadKey,
)
from lowtide.units import MINUTE, plural

LINGER = LOOK_BACK // 2  # How long cAdvisor may go on reporting a container that has ended.

Place = tuple[str, str, str]  # Namespace, pod and container; no container for a pod's own facts.
_BY = "namespace, pod, container"
_BY_SCRAPE = ", ".join(["id", "image", *copies.SCRAPE_LABELS])
_NAMESAKES = (
    "Some pods of one name run in two places at once, and only one of each pair is read. If this "
    "server holds several clusters, set the cluster label to the one that tells them apart."
)
_WHOLE = "ceil({})"  # As Kubernetes rounds a size such as 1.3Gi.


class Pods:
    """All that one shard holds about its pods."""

    def __init__(self, shard: Shard, scope: str, options: PrometheusOptions) -> None:
        self._shard, self._scope = shard, scope
        self._usage = group_usage(cadvisor.read_usage(shard, _BY, cadvisor.IN_PODS), place_of)
        self._sampled = {place: _sampled(usage) for place, usage in self._usage.items()}
        self._pod_began: dict[tuple[str, str], int] = {}
        self._owners = Owners(shard, options, self._usage)
        self._cgroup_limits = self._read(cadvisor.LIMIT, "id", cadvisor.IN_PODS)
        self._cgroup_starts = self._read(cadvisor.START, _BY_SCRAPE, cadvisor.IN_PODS)
        self._oom_counters = self._read(cadvisor.OOM_KILLS, "id", cadvisor.IN_PODS)
        self._created = group(  # Any container label on these is the exporter's own.
            shard.changes("kube_pod_created", "namespace, pod, uid")
            or shard.changes("kube_pod_start_time", "namespace, pod, uid"),
            place_of,
        )
        self._started = self._read("kube_pod_container_state_started")
        self._init = self._read("kube_pod_init_container_info", "restart_policy, image, image_spec")
        self._info = self._read("kube_pod_container_info", "image, image_spec") | self._init
        self._limits = self._read_all("resource_limits", "uid", 'resource="memory"', form=_WHOLE)
        self._requests = self._read_all(
            "resource_requests", "uid", 'resource="memory"', form=_WHOLE
        )
        self._cpu = self._read_all("resource_requests", "uid", 'resource="cpu"', form="1e3 * {}")
        self._restarts = self._read_all("status_restarts_total")
        self._last_reason = self._read_all("status_last_terminated_reason", "reason")
        self._last_exit_code = self._read("kube_pod_container_status_last_terminated_exitcode")
        self._last_ended_at = self._read("kube_pod_container_status_last_terminated_timestamp")
        self._final_reason = self._read("kube_pod_container_status_terminated_reason", "reason")
        self._lacks_reasons = not self._last_reason and any(map(distinct, self._restarts.values()))
        # A container can be killed before cAdvisor ever sees it.
        self._places = sorted({*self._usage, *self._last_reason, *self._final_reason})
        self._containers = Counter(place[:2] for place in {*self._places, *self._restarts})
        self._described_pods = {place[:2] for place in self._restarts}
        self._autoscalers = Autoscalers(shard.all_pods(), self._owners.scalable(self._containers))
        has_jobs = any(self._owners.of(pod).kind in ENDING_KINDS for pod in self._containers)
        self._failures = Failures(shard if has_jobs else None)
        self._nodes = Nodes(shard, self._usage)
        self._evictions = evictions.Evictions(shard)
        for place, sampled in self._sampled.items():
            if sampled and place not in self._init:
                began = self._pod_began.get(place[:2], sampled[0])
                self._pod_began[place[:2]] = min(began, sampled[0])

    def replicas(self) -> Iterator[Replica]:
        unmatched = set()
        for place in self._places:
            if place in self._init and not self._is_sidecar(place):
                continue
            if self._owners.lacks(place[:2]):
                if self._pod_began.get(place[:2], 0) > time.time() - LOOK_AHEAD:
                    continue  # The next poll will have its owner, and reads these minutes again.
                unmatched.add("/".join(place[:2]))
            if _runs_twice(self._usage.get(place, {})):
                self._shard.api.warnings.append(_NAMESAKES)
            yield self._replica(place)
        if unmatched:
            self._shard.api.warnings.append(
                f"kube-state-metrics gives no owner for {plural(len(unmatched), 'pod')}, such as "
                f"{min(unmatched)}, so the name was used. Check that it covers every namespace."
            )

    def _replica(self, place: Place) -> Replica:
        namespace, pod, container = place
        owner = self._owners.of((namespace, pod))
        key = WorkloadKey(self._scope, namespace, owner.kind, owner.name, container)
        created = distinct(self._created.get((namespace, pod, ""), ()))
        return Replica(
            key,
            pod,
            self._profile(place, key),
            self._settled_usage(place),
            has_runtime_labels=True,
            starts=self._starts(place, created),
            limits=self._limit(place),
            requests=self._declared(self._requests, place),
            cpu_millicores=self._declared(self._cpu, place),
            images=labelled(self._info.get(place, ()), "image_spec", "image"),
            releases=[(0, owner.release)] if owner.release else self._owners.revisions(place[:2]),
            released_at=min(created, default=None) if owner.release else None,
            nodes=self._nodes.of(place[:2]),
            created_at=max(created, default=None),
            events=self._with_evictions(
                place, self._events(place, max(created, default=None), owner.kind)
            ),
        )

    def _profile(self, place: Place, key: WorkloadKey) -> Profile:
        # Keep-lists drop what is said of init containers, which leaves a sidecar undescribed.
        is_undescribed = place[:2] in self._described_pods and place not in self._restarts
        is_init, is_alone = place in self._init or is_undescribed, self._containers[place[:2]] == 1
        targets = self._autoscalers.memory_targets(key)
        blind = self._unseen_kills(place, key.kind) | {BlindSpot.AUTOSCALERS: targets is None}
        profile = replace(
            self._owners.profile(key, place[1]),
            role=container_role(key, is_init=is_init, is_alone=is_alone),
            shares_pod=not is_alone,
            blind_spots=tuple(spot for spot, applies in blind.items() if applies),
        )
        if targets is None or not (self._restarts or self._limits or self._autoscalers.exist):
            return profile
        percent, size = targets.get("utilization", 0), targets.get("average", 0)
        return replace(profile, autoscaler_percent=percent, autoscaler_bytes=size)

    def _unseen_kills(self, place: Place, kind: str) -> dict[BlindSpot, bool]:
        """Which kills cannot be seen, judged by the series that exist even without a kill."""
        has_counter = place in self._oom_counters
        if kind in JOB_KINDS:  # Their containers end for good, and are never counted as restarted.
            has_reasons = bool(self._final_reason)
            has_ends = has_reasons or self._failures.are_reported
        else:
            has_reasons = place in self._restarts or place in self._last_reason
            rows = (row for rows in self._usage.get(place, {}).values() for row in rows)
            has_starts = place in self._cgroup_starts or any("id" in row.labels for row in rows)
            has_ends = has_reasons or (has_starts and has_counter)
        return {
            BlindSpot.KILLS: not has_ends,
            BlindSpot.KILL_REASONS: not has_reasons or self._lacks_reasons,
            BlindSpot.WORKER_KILLS: not self._oom_counters,
        }

    def _settled_usage(self, place: Place) -> dict[Metric, list[Row]]:
        """Just after a restart, cAdvisor may still report only the container that died."""
        usage = self._usage.get(place, {})
        started = max(distinct(self._started.get(place, ())), default=0)
        if started < time.time() - LOOK_AHEAD:
            return usage
        return {
            metric: [
                row.between(0, started - 1)
                if "id" in row.labels and row.times[0] < started - SCRAPE_SKEW
                else row
                for row in rows
            ]
            for metric, rows in usage.items()
        }

    def _starts(self, place: Place, created: list[int]) -> list[int]:
        reported = self._started.get(place) or copies.best(self._cgroup_starts.get(place, []))
        if starts := distinct(reported):
            return starts
        restarts = self._restarts.get(place, [])
        first_life = created if restarts and points(restarts)[0][1] == 0 else []
        if any("id" in row.labels for rows in self._usage.get(place, {}).values() for row in rows):
            return first_life  # Each later life shows as a new id, which times it better.
        if place in self._cpu_counters:
            return first_life + resets.resets(copies.best(self._cpu_counters[place]))
        return first_life + [seen - MINUTE + 1 for seen in kills.rises(restarts)]

    @cached_property
    def _cpu_counters(self) -> dict[Place, list[Row]]:
        return group(resets.read_counters(self._shard, f'{cadvisor.IN_PODS},id=""'), place_of)

    def _limit(self, place: Place) -> Changes[int]:
        """The cgroup's is rounded to pages, but is there when the limit is on the whole pod."""
        if place not in self._limits and place in self._cgroup_limits:
            return limits(self._cgroup_limits[place])
        return self._declared(self._limits, place)

    def _declared(self, resources: dict[Place, list[Row]], place: Place) -> Changes[int]:
        """A pod that kube-state-metrics knows, with no series for a resource, has none set."""
        rows = resources.get(place, [])
        uids = {row.label("uid") for row in rows}
        if "" in uids or not (self._limits or self._requests):
            return points(rows)
        unset = (row for row in self._info.get(place, ()) if row.label("uid") not in uids)
        return sorted(points(rows) + [(int(row.times[0]), NO_LIMIT) for row in unset])

    def _events(self, place: Place, created_at: int | None, kind: str) -> list[Event]:
        pod, counters = place[1], self._oom_counters.get(place, [])
        job = self._owners.job_of(place[:2])
        failed_at = self._failures.times(*place[:2], job) if kind in ENDING_KINDS else []
        reported = self._restarts, self._last_reason, self._final_reason
        if not failed_at and not any(place in one for one in reported):
            return kills.counted_kills(counters, pod)
        may_end = kind in ENDING_KINDS or place not in self._restarts
        status = kills.ContainerChanges(
            self._restarts.get(place, []),
            self._last_reason.get(place, []),
            self._last_exit_code.get(place, []),
            self._last_ended_at.get(place, []),
            self._final_reason.get(place, []) if may_end else [],
            failed_at,
            created_at,
            self._sampled.get(place),
        )
        terminated = kills.terminations(status, pod)
        return terminated + kills.worker_kills(counters, pod, terminated)

    def _with_evictions(self, place: Place, events: list[Event]) -> list[Event]:
        pod, nodes = place[:2], self._nodes.of(place[:2])
        events = [self._evictions.with_pressure(one, value_at(nodes, one.at)) for one in events]
        for at in self._evictions.times(pod):
            usages = [
                evictions.LastUsage(
                    other[2], used, value_at(points(self._requests.get(other, ())), at) or 0
                )
                for other in self._places
                if other[:2] == pod and (other not in self._init or self._is_sidecar(other))
                if (used := evictions.last_use(self._usage.get(other, {}), at))
            ]
            if usages:
                events = kills.apart_from_eviction(events, at)
            if evictions.to_blame(usages) == place[2]:
                events += filter(None, [self._evictions.event(at, pod[1], value_at(nodes, at))])
        return events

    def _is_sidecar(self, place: Place) -> bool:
        """Old kube-state-metrics gives no restart policy, but a sidecar outlasts start-up."""
        if any(row.label("restart_policy").lower() == "always" for row in self._init[place]):
            return True
        sampled, began = self._sampled.get(place), self._pod_began.get(place[:2])
        return bool(sampled and began and sampled[1] > began + LINGER + MINUTE)

    def _read(
        self, metric: str, labels: str = "uid", *matchers: str, form: str = "{}"
    ) -> dict[Place, list[Row]]:
        by = ", ".join(dict.fromkeys([_BY, "uid", labels]))
        return group(self._shard.changes(metric, by, *matchers, form=form), place_of)

    def _read_all(
        self, suffix: str, labels: str = "uid", *matchers: str, form: str = "{}"
    ) -> dict[Place, list[Row]]:
        """Sidecars are init containers, whose metrics have names of their own."""
        rows = self._read(f"kube_pod_container_{suffix}", labels, *matchers, form=form)
        if self._init:
            rows |= self._read(f"kube_pod_init_container_{suffix}", labels, *matchers, form=form)
        return rows


def _runs_twice(usage: dict[Metric, list[Row]]) -> bool:
    rows = copies.best(usage.get(Metric.WORKING_SET) or usage.get(Metric.RSS, []))
    return any(
        one.label("id") != other.label("id")
        and min(one.times[-1], other.times[-1]) - other.times[0] > LOOK_BACK
        for one, other in pairwise(sorted(rows, key=lambda row: row.times[0]))
    )


def _sampled(usage: dict[Metric, list[Row]]) -> tuple[int, int] | None:
    rows = [row for metric in cadvisor.MEMORY for row in usage.get(metric, ())]
    if not rows:
        return None
    return min(int(row.times[0]) for row in rows), max(int(row.times[-1]) for row in rows)
