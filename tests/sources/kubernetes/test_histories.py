import time

import pytest

from lowtide.types import NO_LIMIT, Metric
from lowtide.units import GIB, HOUR, MIB
from tests.sources.kubernetes.polling import poll, samples
from tests.support.kubernetes import container, owned_by, status, termination


def test_a_pods_node_is_kept(cluster, namespace):
    cluster.add_pod(namespace, "api", container(), nodeName="node-7")
    [history] = poll(cluster, namespace)
    assert [span.node for span in history.spans] == ["node-7"]


def test_a_limit_in_millibytes_is_read_as_bytes(cluster, namespace):
    cluster.add_pod(namespace, "api", container(limit="1.3Gi"))
    [history] = poll(cluster, namespace)
    assert history.spans[0].limit_bytes == history.releases[0].limit_bytes == 1395864372


@pytest.mark.parametrize("limit", [None, "0", "7Ei", "1e120"])
def test_a_limit_that_is_absent_zero_or_absurd_is_no_limit(cluster, namespace, limit):
    cluster.add_pod(namespace, "api", container(limit=limit))
    assert poll(cluster, namespace)[0].spans[0].limit_bytes == NO_LIMIT


def test_native_sidecars_count_but_init_containers_and_pod_totals_do_not(cluster, namespace):
    inits = [container("migrate"), container("mesh", "128Mi", restartPolicy="Always")]
    cluster.add_pod(namespace, "api", initContainers=inits)
    done = status("migrate", ended=termination(10**9, "Completed", 0))
    cluster.set_status(namespace, "api", initContainerStatuses=[done, status("mesh", 10**9)])
    cluster.set_usage(namespace, "api", app=300 * MIB, mesh=120 * MIB, POD=MIB, migrate=MIB)
    found = {
        one.key.container: (
            one.levels(Metric.WORKING_SET)["api"].values[0],
            one.spans[0].limit_bytes,
        )
        for one in poll(cluster, namespace)
    }
    assert found == {"app": (300 * MIB, GIB), "mesh": (120 * MIB, 128 * MIB)}


def test_a_pod_level_limit_caps_containers_but_its_request_is_not_counted_twice(cluster, namespace):
    shared = {"limits": {"memory": "2Gi"}, "requests": {"memory": "1Gi"}}
    cluster.add_pod(
        namespace, "a", container(limit=None), container("log", "64Mi"), resources=shared
    )
    cluster.add_pod(namespace, "b", container("solo", None), resources=shared)
    found = {one.key.container: one.spans[0][3:5] for one in poll(cluster, namespace)}
    assert found == {"app": (2 * GIB, None), "log": (64 * MIB, 64 * MIB), "solo": (2 * GIB, GIB)}


def test_a_resize_counts_once_applied_and_does_not_rewrite_an_earlier_kill(cluster, namespace):
    started = int(time.time()) - HOUR
    cluster.add_pod(namespace, "api")
    resizable = status(started=started, resources={"limits": {"memory": "1Gi"}})
    cluster.set_status(namespace, "api", containerStatuses=[resizable])
    wish = {"name": "app", "resources": {"limits": {"memory": "2Gi"}}}
    cluster.patch(
        f"/api/v1/namespaces/{namespace}/pods/api/resize", {"spec": {"containers": [wish]}}
    )
    for applied in (1, 2):
        resources = {"limits": {"memory": f"{applied}Gi"}}
        now = status(started=started, last=termination(started - 5), resources=resources)
        cluster.set_status(namespace, "api", containerStatuses=[now])
        [span] = poll(cluster, namespace)[0].spans
        assert span.limit_bytes == applied * GIB
        assert span.start > started


def test_a_reading_belongs_to_the_life_in_which_it_was_taken(cluster, namespace):
    killed = int(time.time()) - 30
    cluster.add_pod(namespace, "api")
    restarted = status(started=killed + 10, last=termination(killed))
    cluster.set_status(namespace, "api", containerStatuses=[restarted])
    cluster.set_usage(namespace, "api", killed - 5, app=990 * MIB)
    [history] = poll(cluster, namespace)
    old, new = history.spans_by_replica()["api"]
    assert (old.start, old.end, old.started_at) == (killed - 5, killed, killed - 600)
    assert new.start >= new.started_at == killed + 10
    assert (Metric.WORKING_SET, killed - 5, 990 * MIB) in samples(history)

    cluster.set_usage(namespace, "api", killed + 5, app=990 * MIB)
    assert poll(cluster, namespace)[0].series == []


def test_a_reading_of_zero_is_a_gap(cluster, namespace):
    cluster.add_pod(namespace, "api")
    cluster.set_usage(namespace, "api", app=0)
    assert poll(cluster, namespace)[0].series == []


def test_a_pod_that_never_started_is_left_out(cluster, namespace):
    cluster.add("v1", "Pod", namespace, "pending", spec={"containers": [container()]})
    assert poll(cluster, namespace) == []


@pytest.mark.parametrize(
    ("owner", "labels", "workload"),
    [
        (None, {}, ("Pod", "p")),
        ("Node/worker", {}, ("Pod", "p")),
        ("StatefulSet/db", {"controller-revision-hash": "db-77"}, ("StatefulSet", "db")),
        ("DaemonSet/logs", {"controller-revision-hash": "88"}, ("DaemonSet", "logs")),
        ("ReplicaSet/listed", {"rollouts-pod-template-hash": "99"}, ("Rollout", "checkout")),
        ("ReplicaSet/gone-7c9", {"pod-template-hash": "7c9"}, ("Deployment", "gone")),
        ("ReplicaSet/gone-7c9", {"rollouts-pod-template-hash": "7c9"}, ("Rollout", "gone")),
        ("ReplicaSet/by-hand", {}, ("ReplicaSet", "by-hand")),
        ("Job/nightly-29712345", {}, ("CronJob", "nightly")),
        ("Job/migrate-12", {}, ("Job", "migrate-12")),
        ("CloneSet/game", {}, ("CloneSet", "game")),
    ],
)
def test_a_pod_belongs_to_the_owner_that_outlives_it(cluster, namespace, owner, labels, workload):
    cluster.add_replica_set(namespace, "listed", "Rollout/checkout")
    cluster.add_pod(namespace, "p", owner=owner, labels=labels)
    [history] = poll(cluster, namespace)
    assert history.key[2:4] == workload
    if labels:
        assert [history.releases[0].key] == list(labels.values())


def test_a_cronjobs_next_run_is_not_a_deploy_but_its_next_image_is(cluster, namespace):
    template = {"spec": {"containers": [container()], "restartPolicy": "Never"}}
    for day, image in [(1, "app:1"), (2, "app:1"), (3, "app:2")]:
        job = f"run-{day}"
        cluster.add(
            "batch/v1",
            "Job",
            namespace,
            job,
            owned_by("CronJob/nightly"),
            spec={"template": template},
        )
        cluster.add_pod(
            namespace, job, container(image=image), owner=f"Job/{job}", started=10**9 + day
        )
    [history] = poll(cluster, namespace)
    assert history.key[2:4] == ("CronJob", "nightly")
    assert [(one.image, one.at - 10**9) for one in history.releases] == [("app:1", 1), ("app:2", 3)]


def test_a_setting_from_a_secret_is_not_read(cluster, namespace):
    secret = {"name": "MALLOC_CONF", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
    cluster.add_pod(namespace, "api", container(args=["-Xmx1g"]) | {"env": [secret]})
    settings = poll(cluster, namespace)[0].releases[0].settings
    assert settings == {"MALLOC_CONF": "(not read)", "command line": "-Xmx1g"}


def test_memory_targets_of_autoscalers_reach_the_containers_that_they_watch(cluster, namespace):
    def share(name, percent):
        target = {"type": "Utilization", "averageUtilization": percent}
        return {"type": "Resource", "resource": {"name": name, "target": target}}

    size = {
        "name": "memory",
        "container": "app",
        "target": {"type": "AverageValue", "averageValue": "600Mi"},
    }
    metrics = [
        share("cpu", 50),
        share("memory", 70),
        {"type": "ContainerResource", "containerResource": size},
    ]
    scaled = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db"}
    spec = {"scaleTargetRef": scaled, "maxReplicas": 9, "metrics": metrics}
    cluster.add("autoscaling/v2", "HorizontalPodAutoscaler", namespace, "db", spec=spec)
    cluster.add_pod(namespace, "db-0", container(), container("log"), owner="StatefulSet/db")
    cluster.add_pod(namespace, "other", container("other"))
    found = {
        one.key.container: (one.profile.autoscaler_percent, one.profile.autoscaler_bytes)
        for one in poll(cluster, namespace)
    }
    assert found == {"app": (70, 600 * MIB), "log": (70, 0), "other": (0, 0)}


def test_a_pods_labels_win_over_its_namespaces(cluster):
    cluster.add_namespace("labelled", team="platform", env="staging")
    cluster.add_pod("labelled", "api", labels={"owner": "search", "squad": "red"})
    profile = poll(cluster, "labelled")[0].profile
    assert (profile.team, profile.environment) == ("search", "staging")
    assert poll(cluster, "labelled", team_labels="squad")[0].profile.team == "red"


def test_a_containers_role_says_where_it_is_declared(cluster, namespace):
    mesh, proxy = container("mesh", restartPolicy="Always"), container("istio-proxy")
    cluster.add_pod(namespace, "api", container(), proxy, initContainers=[mesh])
    cluster.set_status(
        namespace, "api", initContainerStatuses=[status("mesh", int(time.time()) - HOUR)]
    )
    cluster.add_pod(namespace, "gateway", proxy)
    roles = {one.key.title: one.profile.role for one in poll(cluster, namespace)}
    assert roles == {
        "api/app": "ordinary",
        "api/istio-proxy": "injected",
        "api/mesh": "native_sidecar",
        "gateway/istio-proxy": "ordinary",
    }
