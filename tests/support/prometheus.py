"""A real Prometheus or VictoriaMetrics on loopback, backfilled or scraping live."""

import json
import subprocess
import tempfile
import threading
import zlib
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from lowtide.units import GIB, HOUR, MIB, MINUTE
from tests.support.programs import free_port, listening, program, running

SERVERS = ("prometheus", "victoria-metrics")
WORKING_SET = "container_memory_working_set_bytes"


class Metrics:
    """Series to put in a server. A value is a number, or a function of the time."""

    def __init__(self):
        self.series = []

    def add(self, metric, labels, times, value=1):
        pairs = ",".join(f"{name}={json.dumps(text)}" for name, text in labels.items())
        value_at = value if callable(value) else lambda time: value
        self.series.append((f"{metric}{{{pairs}}}", times, value_at))

    def container(self, labels, times, memory, *, limit=None, started=None, image="app:1"):
        """One life, as cAdvisor sees it. `labels` are the namespace, pod and container."""
        name = f"{zlib.crc32(repr((labels, started or times[0])).encode()):064x}"
        labels = {"job": "kubelet", "id": f"/kubepods/{name}", "name": name, **labels}
        labels["image"] = image
        self.add(WORKING_SET, labels, times, memory)
        if limit is not None:
            self.add("container_spec_memory_limit_bytes", labels, times, limit)
        if started is not None:
            self.add("container_start_time_seconds", labels, times, started)
        return labels

    def owner(self, labels, times, *chain):
        """A pod's owner, and that one's owner, each as a kind and a name."""
        scope = {name: labels[name] for name in ("cluster", "namespace") if name in labels}
        metric, owned = "kube_pod_owner", {"pod": labels["pod"]}
        for kind, name in chain:
            self.add(metric, {**scope, **owned, "owner_kind": kind, "owner_name": name}, times)
            metric = f"kube_{kind.lower()}_owner"
            owned = {"job_name" if kind == "Job" else kind.lower(): name}

    def resource(self, labels, times, which, value, resource="memory"):
        metric = f"kube_pod_container_resource_{which}"
        self.add(metric, {**labels, "resource": resource}, times, value)

    def lines(self, ticks_a_second=1):
        for series, times, value_at in self.series:
            yield from (f"{series} {value_at(time)} {time * ticks_a_second}\n" for time in times)


@dataclass(frozen=True)
class Rollout:
    """shop/cart: two replicas climb to a 1 GiB limit, one is killed, and a deploy mends it."""

    metrics: Metrics
    start: int
    killed_at: int
    deployed_at: int
    end: int
    killed_pod: str = "cart-7c9d8b6f54-x2k9p"
    old_release: str = "7c9d8b6f54"
    new_release: str = "5d4f8b7c96"


def rollout_with_oom_kill(end, *, hours=12, interval=MINUTE):
    """cAdvisor and kube-state-metrics up to `end`, with the deploy half way through."""
    start = end - hours * HOUR
    deployed_at = start + hours * HOUR // 2
    rollout = Rollout(Metrics(), start, deployed_at - HOUR + 17, deployed_at, end)
    for release, image, top, first, last in (
        (rollout.old_release, "shop/cart:1.4.0", 1000 * MIB, start, deployed_at),
        (rollout.new_release, "shop/cart:1.5.0", 420 * MIB, deployed_at, end),
    ):
        times = range(first + 5, last + 1, interval)
        for suffix in ("x2k9p", "m7w4z"):
            pod = {"namespace": "shop", "pod": f"cart-{release}-{suffix}"}
            killed_at = rollout.killed_at if pod["pod"] == rollout.killed_pod else None
            _add_pod(rollout.metrics, pod, times, image, top, killed_at)
        replicaset = {"namespace": "shop", "replicaset": f"cart-{release}"}
        owner = {"owner_kind": "Deployment", "owner_name": "cart"}
        rollout.metrics.add("kube_replicaset_owner", {**replicaset, **owner}, times)
    return rollout


def _add_pod(metrics, pod, times, image, top, killed_at):
    born, labels = times[0] - 5, {**pod, "container": "app"}
    starts = [born, killed_at + 10] if killed_at else [born]
    for started, ended in zip(starts, [killed_at or times[-1], times[-1]], strict=False):
        life = [time for time in times if started <= time <= ended]
        _add_life(metrics, labels, life, started, image, top)
    metrics.owner(pod, times, ("ReplicaSet", pod["pod"].rpartition("-")[0]))
    metrics.add("kube_pod_created", pod, times, born)
    metrics.add("kube_pod_labels", {**pod, "label_team": "checkout", "label_env": "prod"}, times)
    metrics.add("kube_pod_container_info", {**labels, "image": image}, times)
    metrics.resource(labels, times, "limits", GIB)
    metrics.resource(labels, times, "requests", GIB)
    metrics.resource(labels, times, "requests", 0.25, "cpu")
    status = "kube_pod_container_status"
    metrics.add(
        f"{status}_restarts_total", labels, times, lambda t: sum(t >= s for s in starts[1:])
    )
    if killed_at:
        after = [time for time in times if time >= starts[1]]
        metrics.add(f"{status}_last_terminated_reason", {**labels, "reason": "OOMKilled"}, after)
        metrics.add(f"{status}_last_terminated_exitcode", labels, after, 137)
        metrics.add(f"{status}_last_terminated_timestamp", labels, after, killed_at)


def _add_life(metrics, labels, times, started, image, top):
    def memory(time):
        warmth = 1 - 0.5 ** ((time - started) / (10 * MINUTE))
        noise = zlib.crc32(f"{labels}{time}".encode()) % (8 * MIB)
        return round(200 * MIB + (top - 200 * MIB) * warmth) + noise

    seen = metrics.container(labels, times, memory, limit=GIB, started=started, image=image)
    metrics.add("container_memory_rss", seen, times, lambda time: memory(time) - 20 * MIB)
    metrics.add("container_memory_cache", seen, times, 30 * MIB)
    for counter, rate in (
        ("usage_seconds", 0.2),
        ("cfs_periods", 10),
        ("cfs_throttled_periods", 1),
    ):
        metric = f"container_cpu_{counter}_total"
        metrics.add(metric, seen, times, lambda time, rate=rate: rate * (time - started))


@contextmanager
def backfilled(metrics, server="prometheus", flags=(), folder=None):
    """The URL of a server that holds these metrics."""
    with tempfile.TemporaryDirectory() as name:
        folder = folder or Path(name)
        if server == "prometheus":
            with (folder / "metrics").open("w") as file:
                file.writelines(metrics.lines())
                file.write("# EOF\n")
            command = "tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=5000h"
            paths = folder / "metrics", folder / "data"
            subprocess.run([program("promtool"), *command, *paths], check=True, capture_output=True)
        with serving(server, folder, [], flags) as url:
            if server != "prometheus":
                body = (line.encode() for line in metrics.lines(1000))
                httpx.post(f"{url}/api/v1/import/prometheus", content=body, **_DIRECT)
                httpx.get(f"{url}/internal/force_flush", **_DIRECT)
            yield url


@contextmanager
def scraping(jobs, server="prometheus", flags=()):
    """The URL of a server that scrapes each job's host:port targets every second.

    Prometheus takes about five seconds to begin.
    """
    configs = [
        {"job_name": job, "honor_labels": True, "static_configs": [{"targets": list(targets)}]}
        for job, targets in jobs.items()
    ]
    with tempfile.TemporaryDirectory() as name, serving(server, Path(name), configs, flags) as url:
        yield url


@contextmanager
def exporter(text):
    """The host:port of a target that answers each scrape with `text()`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(text().encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


_DIRECT = {"trust_env": False, "verify": False, "timeout": 120}


@contextmanager
def serving(server, folder, scrape_configs, flags):
    port, config = free_port(), folder / "config.yml"
    config.write_text(
        json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": scrape_configs})
    )
    own_flags = {
        "prometheus": [
            f"--config.file={config}",
            f"--storage.tsdb.path={folder / 'data'}",
            "--storage.tsdb.retention.time=50y",
            f"--web.listen-address=127.0.0.1:{port}",
        ],
        "victoria-metrics": [
            f"-promscrape.config={config}",
            f"-storageDataPath={folder / 'data'}",
            "-retentionPeriod=50y",
            "-search.disableCache",
            f"-httpListenAddr=127.0.0.1:{port}",
        ],
    }[server]
    url = f"http://127.0.0.1:{port}"

    def ready():
        with suppress(httpx.TransportError):
            return listening(port) and httpx.get(f"{url}/-/ready", **_DIRECT).status_code != 503

    with running([program(server), *own_flags, *flags], ready):
        yield url
