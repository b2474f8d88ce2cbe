"""One poll of 5,000 containers, which must take under 30 s and 500 MB.

A real Prometheus holds cAdvisor's and kube-state-metrics' series, scraped every 30 s, and a fresh
process collects them. Then the same again with every container exporting a runtime's metrics, which
may cost half as much again in time and in stored bytes.
"""

# mypy: allow-untyped-calls

import json
import multiprocessing
import random
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

from benchmarks.polling import CONTAINERS, poll, report
from lowtide.sources.prometheus.collector import PrometheusCollector
from lowtide.sources.prometheus.shards import LOOK_BACK
from lowtide.store.buckets import Buckets
from lowtide.store.samples import Samples
from lowtide.types import Metric
from lowtide.units import DAY, GIB, HOUR, MIB
from tests.sources.runtimes.expositions import NODE, golang, micrometer
from tests.support.prometheus import Metrics, backfilled
from tests.support.recordings import collect_whole

REPLICAS, NAMESPACES = 5, 40
REPLICA_SETS_KEPT = 11  # A Deployment keeps ten old ones by default.
ROUNDS = 3
MOST_RATIO = 1.5
PAGE = 4096

END = 1_760_004_000
START = END - PrometheusCollector.late_seconds - PrometheusCollector.poll_seconds
TIMES = range(START - LOOK_BACK, END + 1, 30)
LIBRARIES = (micrometer(), golang(), NODE)  # A third of the workloads each.


def moving(rng: random.Random, size: int, grain: int) -> Callable[[int], int]:
    """Anew at every scrape, by up to 2%."""
    return lambda _: round(size * rng.uniform(0.98, 1.02) / grain) * grain


def add_pod(metrics: Metrics, number: int, times: range, *, exports: bool) -> None:
    workload = number // REPLICAS
    name, namespace = f"service{workload}", f"team-{workload % NAMESPACES}"
    pod = {"namespace": namespace, "pod": f"{name}-0-{number:05}", "uid": f"{number:036}"}
    labels = {**pod, "container": "app"}
    rng = random.Random(number)
    memory = moving(rng, 500 * MIB, PAGE)
    seen = metrics.container(labels, times, memory, limit=GIB, started=END - DAY)
    metrics.add("container_memory_rss", seen, times, moving(rng, 450 * MIB, PAGE))
    for gauge in ("memory_cache", "oom_events_total"):
        metrics.add(f"container_{gauge}", seen, times, number * PAGE)
    for counter in ("usage_seconds", "cfs_periods", "cfs_throttled_periods"):
        metrics.add(f"container_cpu_{counter}_total", seen, times, lambda at: at - times[0])
    target = {**labels, "job": name, "instance": f"10.0.{number // 250}.{number % 250}:8080"}
    for metric, own, value in LIBRARIES[workload % len(LIBRARIES)] if exports else ():
        is_fixed = value < MIB or "max" in metric or "limit" in metric
        grain = PAGE if "committed" in metric or "sys" in metric else 8
        metrics.add(metric, target | own, times, value if is_fixed else moving(rng, value, grain))
    metrics.owner(pod, times, ("ReplicaSet", f"{name}-0"))
    metrics.add("kube_pod_created", pod, times, END - DAY)
    metrics.add("kube_pod_labels", {**pod, "label_team": namespace}, times)
    metrics.add("kube_pod_container_info", {**labels, "image": "app:1"}, times)
    metrics.add("kube_pod_container_state_started", labels, times, END - DAY)
    metrics.add("kube_pod_container_status_restarts_total", labels, times, 0)
    metrics.resource(labels, times, "limits", GIB)
    metrics.resource(labels, times, "requests", GIB)
    metrics.resource(labels, times, "requests", 0.25, "cpu")
    for revision in range(number % REPLICAS, REPLICA_SETS_KEPT, REPLICAS):
        replica_set = {"namespace": namespace, "replicaset": f"{name}-{revision}"}
        owner = {"owner_kind": "Deployment", "owner_name": name}
        metrics.add("kube_replicaset_owner", replica_set | owner, times)


def fleet(containers: int, times: range, *, exports: bool) -> Metrics:
    metrics = Metrics()
    for number in range(containers):
        add_pod(metrics, number, times, exports=exports)
    print(f"Filling Prometheus with {len(metrics.series):,} series.", file=sys.stderr)
    return metrics


def stored_bytes(*, exports: bool) -> int:
    """A day of one container, in chunks and rollups."""
    containers, times = REPLICAS * len(LIBRARIES), range(END - DAY, END, 30)
    with backfilled(fleet(containers, times, exports=exports)) as url:
        histories = collect_whole(url, times[0], times[-1]).values()
    total = 0
    for history in histories:
        for metric in Metric:
            if series := [one for one in history.series if one.metric is metric]:
                samples = Samples.merge([Samples.of(series)])
                total += len(samples.pack()) + len(Buckets.of_samples(samples).every(HOUR).pack())
    return total // containers


def timed(url: str) -> dict[str, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(poll, PrometheusCollector, {"url": url}, END).result()


def main() -> None:
    with (
        backfilled(fleet(CONTAINERS, TIMES, exports=False)) as plain,
        backfilled(fleet(CONTAINERS, TIMES, exports=True)) as exporting,
    ):
        rounds = [(timed(plain), timed(exporting)) for _ in range(ROUNDS)]
    before, after = (
        min(runs, key=lambda run: run["seconds"]) for runs in zip(*rounds, strict=True)
    )
    before["stored_bytes_a_day"] = stored_bytes(exports=False)
    after["stored_bytes_a_day"] = stored_bytes(exports=True)
    ratios = {name: after[name] / before[name] for name in ("seconds", "stored_bytes_a_day")}
    print(json.dumps({"without_runtime_metrics": before, "ratios": ratios}))
    report(after, passed=max(ratios.values()) <= MOST_RATIO)


if __name__ == "__main__":
    main()
