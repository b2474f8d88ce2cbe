import time

from lowtide.sources.kubernetes import api
from lowtide.sources.kubernetes.collector import KubernetesCollector
from lowtide.sources.kubernetes.options import KubernetesOptions
from lowtide.types import EventKind, Metric, WorkloadKey
from lowtide.units import GIB, HOUR, MIB
from tests.sources.kubernetes.polling import TENANT, attempt, poll, samples
from tests.support.kubernetes import AllocatorRollout, status, termination
from tests.support.programs import free_port, wait_for
from tests.support.scripted import in_parts


def test_a_rollout_with_an_allocator_change_and_an_oom_kill(cluster):
    scenario = AllocatorRollout(cluster)
    scenario.start()
    [before] = poll(cluster, "shop")
    scenario.oom_kill()
    [killed] = poll(cluster, "shop")
    scenario.roll_out()
    [after] = poll(cluster, "shop")

    assert before.key == after.key == WorkloadKey("prod", "shop", "Deployment", "api", "app")
    assert (before.profile.team, before.profile.environment) == ("payments", "production")
    assert samples(before) == {
        (Metric.WORKING_SET, scenario.now - 600, 980 * MIB),
        (Metric.CPU, scenario.now - 600, 12346),
    }
    assert {(span.limit_bytes, span.started_at, span.release) for span in before.spans} == {
        (GIB, scenario.now - 6 * HOUR, scenario.OLD)
    }
    assert before.events == after.events == []
    assert [event[:3] for event in killed.events] == [
        (scenario.killed_at, EventKind.OOM_KILL, scenario.killed_pod)
    ]
    [old], [new] = before.releases, after.releases
    assert (old.settings, old.workers) == ({}, 4)
    assert (new.key, new.at) == (scenario.NEW, scenario.rolled_out_at)
    assert new.settings == {"LD_PRELOAD": scenario.JEMALLOC}
    assert "hunter2" not in repr([before, after])


def test_the_shipped_role_can_neither_read_secrets_nor_reach_nodes_nor_write(cluster):
    reader = {"Authorization": f"Bearer {cluster.token}"}
    for method, path in [
        ("GET", "secrets"),
        ("GET", "configmaps"),
        ("GET", "nodes/a/proxy/stats/summary"),
        ("DELETE", "namespaces/default/pods/a"),
    ]:
        assert cluster.admin.request(method, f"/api/v1/{path}", headers=reader).status_code == 403


def test_every_page_is_read(cluster, namespace, monkeypatch):
    monkeypatch.setattr(api, "PAGE_SIZE", 2)
    for number in range(5):
        cluster.add_pod(namespace, f"db-{number}", owner="StatefulSet/db")
    [history] = poll(cluster, namespace, namespaces=namespace, cluster="west")
    assert [span.replica for span in history.spans] == [f"db-{number}" for number in range(5)]
    assert history.key.scope == "west"


def test_kills_arrive_while_metrics_server_is_down(cluster, namespace, monkeypatch):
    now = int(time.time())
    cluster.add_pod(namespace, "api")
    cluster.set_status(
        namespace, "api", containerStatuses=[status(started=now, last=termination(now))]
    )
    monkeypatch.setattr(cluster, "metrics_up", False)
    whole, error = attempt(**cluster.options(namespaces=namespace))
    assert [event.kind for event in whole.histories[0].events] == [EventKind.OOM_KILL]
    assert "metrics-server" in str(error)
    assert error.retry


def test_a_role_for_the_pods_of_one_namespace_is_enough_and_is_told_what_it_lacks(
    cluster, namespace
):
    rbac = "rbac.authorization.k8s.io/v1"
    rule = {"apiGroups": ["", "metrics.k8s.io"], "resources": ["pods"], "verbs": ["list"]}
    cluster.add("v1", "ServiceAccount", namespace, "narrow")
    cluster.add(rbac, "Role", namespace, "narrow", rules=[rule])
    subjects = [{"kind": "ServiceAccount", "name": "narrow"}]
    role = {"kind": "Role", "name": "narrow"}
    cluster.add(rbac, "RoleBinding", namespace, "narrow", roleRef=role, subjects=subjects)
    cluster.add_pod(namespace, "a", owner="ReplicaSet/web-5d", labels={"pod-template-hash": "5d"})
    options = cluster.options(token=cluster.token_of(namespace, "narrow"))
    wait_for(lambda: attempt(**options, namespaces=namespace)[0].histories, seconds=10)

    whole, error = attempt(**options | {"namespaces": f"default, {namespace}"})
    assert [history.key[2:4] for history in whole.histories] == [("Deployment", "web")]
    assert "may not list pods in default" in str(error)
    assert len(whole.warnings) == 4
    assert any("autoscalers" in warning for warning in whole.warnings)
    assert whole.histories[0].profile.blind_spots == ("autoscalers",)
    assert "may not list pods across the cluster" in str(attempt(**options)[1])


def test_rss_needs_only_nodes_stats_and_its_absence_costs_nothing_else(cluster, namespace):
    now = int(time.time())
    cluster.add_pod(namespace, "indexer")
    cluster.set_usage(namespace, "indexer", now, rss={"app": 350 * MIB}, app=900 * MIB)
    options = cluster.options(namespaces=namespace, rss=True, kubelet_port=cluster.stub_port)

    for port, fix in [(cluster.stub_port, "rbac-rss.yaml"), (free_port(), "firewall")]:
        whole, error = attempt(**options | {"kubelet_port": port})
        assert error is None
        assert fix in whole.warnings[0]
        assert (Metric.WORKING_SET, now, 900 * MIB) in samples(whole.histories[0])

    cluster.apply("rbac-rss.yaml")
    wait_for(lambda: not attempt(**options)[0].warnings, seconds=10)
    assert (Metric.RSS, now, 350 * MIB) in samples(attempt(**options)[0].histories[0])


def test_a_poll_in_parts_reads_each_namespace_once(cluster, namespace):
    cluster.add_pod(namespace, "db-0", owner="StatefulSet/db")
    collector = KubernetesCollector("prod", KubernetesOptions(**cluster.options()), TENANT)
    batches = list(in_parts(collector, 0, 1, 3))
    whole, _ = attempt(**cluster.options())
    keys = sorted(one.key for batch in batches for one in batch.histories)
    assert keys == sorted(one.key for one in whole.histories) != []
    assert [text for batch in batches for text in batch.warnings] == []
