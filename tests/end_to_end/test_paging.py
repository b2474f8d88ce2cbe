"""From a configuration file and a real Prometheus to a real Alertmanager, by the workers' jobs."""

import time
import zlib

from lowtide.jobs import queue
from lowtide.pipeline.handlers import run_job
from lowtide.units import DAY, GIB, HOUR, MIB, MINUTE
from tests.support.advised import Clock
from tests.support.alertmanager import alertmanager
from tests.support.configuration import apply
from tests.support.programs import wait_for
from tests.support.prometheus import Metrics, backfilled

FILE = """
sources:
  - name: prod
    kind: prometheus
    url: {env: PROMETHEUS_URL}
    history_days: 3
channels:
  - name: pager
    kind: alertmanager
    address: %s
    team: checkout
"""


def add_release(metrics, name, release, start, end, mib_a_day):
    times = range(start, end, 2 * MINUTE)
    for suffix in ("x2k9p", "m7w4z"):
        pod = {"namespace": "shop", "pod": f"{name}-{release}-{suffix}"}
        labels = pod | {"container": "app"}

        def memory(time, pod=pod):
            noise = zlib.crc32(f"{pod}{time}".encode()) % (8 * MIB)
            return round((300 + mib_a_day * (time - start) / DAY) * MIB) + noise

        metrics.container(labels, times, memory, limit=GIB, started=start, image=f"app:{release}")
        metrics.owner(pod, times, ("ReplicaSet", f"{name}-{release}"))
        metrics.add("kube_pod_labels", pod | {"label_team": "checkout"}, times)
    owner = {"replicaset": f"{name}-{release}", "owner_kind": "Deployment", "owner_name": name}
    metrics.add("kube_replicaset_owner", {"namespace": "shop", **owner}, times)


def work(clock, until):
    """Every job that falls due, with the clock going an hour at a time."""
    while True:
        while job := queue.runnable().order_by("due_at").first():
            run_job(job.pk)
        if clock.now >= until:
            return
        clock.now = min(clock.now + HOUR, until)


def test_a_leak_fires_and_its_fix_resolves_it(organization, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lowtide.config.startup.start_django", lambda: None)
    end = int(time.time())
    fixed_at, metrics = end - 12 * HOUR, Metrics()
    add_release(metrics, "cart", "6d4b75cb6d", fixed_at - 2 * DAY, fixed_at, mib_a_day=280)
    add_release(metrics, "cart", "7f9c8d5b4c", fixed_at, end, mib_a_day=0)
    add_release(metrics, "search", "5c7b9f8d6b", fixed_at - 2 * DAY, end, mib_a_day=0)
    clock = Clock(monkeypatch, fixed_at - 20 * MINUTE)

    with backfilled(metrics) as prometheus, alertmanager() as pager:
        monkeypatch.setenv("PROMETHEUS_URL", prometheus)
        apply(FILE % pager.url)
        work(clock, fixed_at - 5 * MINUTE)

        (alert,) = pager.alerts()
        wanted = {"alertname": "LowtideLeak", "severity": "critical", "team": "checkout"}
        wanted |= {"cluster": "prod", "namespace": "shop", "workload": "cart", "container": "app"}
        assert alert["labels"].items() >= wanted.items()
        assert "MiB a day" in alert["annotations"]["description"]
        wait_for(pager.notified)

        work(clock, end)

        assert pager.alerts() == []
        wait_for(lambda: pager.notified()[-1]["status"] == "resolved")
        assert [(one["status"], one["labels"]) for one in pager.notified()] == [
            ("firing", alert["labels"]),
            ("resolved", alert["labels"]),
        ]
