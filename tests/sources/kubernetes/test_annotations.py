import time

import pytest

from lowtide.fleet.models import Source, Workload
from lowtide.types import Level
from lowtide.units import HOUR
from tests.sources.kubernetes.polling import attempt, poll
from tests.sources.kubernetes.test_api import page, poll_stub
from tests.support.kubernetes import container, owned_by
from tests.support.overrides import in_force
from tests.support.programs import wait_for
from tests.support.relay import Link

RBAC = "rbac.authorization.k8s.io/v1"
TEMPLATE = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container()]}}


def annotate(cluster, path, **said):
    names = {f"lowtide.io/{name}": value for name, value in said.items()}
    cluster.patch(path, {"metadata": {"annotations": names | {"password": "hunter2"}}})


def token_for(cluster, namespace, name):
    """Of an account that may list, in one namespace, all but the workloads' own objects."""
    groups = ["", "metrics.k8s.io", "apps", "batch", "autoscaling"]
    usual = ["pods", "events", "replicasets", "jobs", "horizontalpodautoscalers"]
    rule = {"apiGroups": groups, "resources": usual, "verbs": ["list"]}
    cluster.add("v1", "ServiceAccount", namespace, name)
    cluster.add(RBAC, "Role", namespace, name, rules=[rule])
    subjects, role = [{"kind": "ServiceAccount", "name": name}], {"kind": "Role", "name": name}
    cluster.add(RBAC, "RoleBinding", namespace, name, roleRef=role, subjects=subjects)
    options = {"token": cluster.token_of(namespace, name), "namespaces": namespace}
    wait_for(lambda: attempt(**cluster.options(**options))[1] is None, seconds=10)
    return options


@pytest.fixture
def namespace(cluster, namespace):
    """Other tests poll the whole cluster, and expect no annotation in it."""
    yield namespace
    annotate(cluster, f"/api/v1/namespaces/{namespace}", team=None)
    cluster.admin.delete(f"/api/v1/namespaces/{namespace}/pods")
    jobs = f"/apis/batch/v1/namespaces/{namespace}/jobs"
    cluster.admin.delete(jobs, params={"propagationPolicy": "Background"})


@pytest.fixture
def deployment(cluster, namespace):
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": TEMPLATE}
    cluster.add("apps/v1", "Deployment", namespace, "api", spec=spec)
    cluster.add_replica_set(namespace, "api-old", "Deployment/api")
    cluster.add_pod(namespace, "old-1", owner="ReplicaSet/api-old", labels={"team": "web"})
    return f"/apis/apps/v1/namespaces/{namespace}/deployments/api"


def test_a_deployments_annotation_is_set_kept_and_removed_through_a_relay(
    cluster, namespace, deployment, organization, monkeypatch, tmp_path
):
    link = Link(organization)
    monkeypatch.setattr("lowtide.cli.relay.Server", link.server)
    (tmp_path / "ca").write_text(cluster.ca_certificate)
    cluster.set_usage(namespace, "old-1", app=2**28)
    allowed = {"token": cluster.token, "namespaces": namespace}
    older = token_for(cluster, namespace, "older")

    def relay(token, namespaces):
        flags = ["--url", cluster.url, "--token", token, "--ca-certificate", tmp_path / "ca"]
        said = link.run(
            "kubernetes", "--name", "prod", *flags, "--namespaces", namespaces, "--once"
        )
        workload = Workload.of(organization).get()
        return workload.team, in_force(workload), "may not list deployments.apps" in said

    assert relay(**older) == ("web", {}, False)
    annotate(cluster, deployment, team="payments", policy="tight")
    annotate(cluster, f"/api/v1/namespaces/{namespace}/pods/old-1", policy="cautious")
    expected = {"team": "payments", "policy": "cautious"}
    assert relay(**allowed) == ("payments", expected, False)
    assert relay(**older) == ("payments", expected, True)
    annotate(cluster, deployment, team=None, taem="payments")
    assert relay(**allowed) == ("web", {"policy": "cautious"}, False)
    assert Source.of(organization).get().warnings[0].endswith("Did you mean lowtide.io/team?")


def test_old_pods_have_no_say_during_a_rollout(cluster, namespace, deployment):
    pods, sets = (
        f"/api/v1/namespaces/{namespace}/pods",
        deployment.replace("deployments", "replicasets"),
    )
    annotate(cluster, f"/api/v1/namespaces/{namespace}", team="shop")
    cluster.add_replica_set(namespace, "api-new", "Deployment/api")
    cluster.add_pod(namespace, "new-1", owner="ReplicaSet/api-new", started=int(time.time()) - 600)
    cluster.add_pod(namespace, "old-2", owner="ReplicaSet/api-old", started=int(time.time()))
    for pod in ("old-1", "old-2"):
        annotate(cluster, f"{pods}/{pod}", policy="tight")

    def levels():
        [history] = attempt(**cluster.options(namespaces=namespace))[0].histories
        assert "hunter2" not in repr(history)
        return history.declared.levels

    assert (levels()[Level.NAMESPACE], levels()[Level.POD]) == ({"lowtide.io/team": "shop"}, {})
    cluster.delete_pod(namespace, "old-1")
    revision = {"metadata": {"annotations": {"deployment.kubernetes.io/revision": "2"}}}
    cluster.patch(f"{sets}-new", revision)
    assert levels()[Level.POD] == {}
    cluster.set_status(namespace, "new-1", phase="Failed")
    assert levels()[Level.POD] == {"lowtide.io/policy": "tight"}


def test_a_cron_job_has_its_own_its_newest_jobs_and_that_jobs_pods(cluster, namespace):
    job = {"template": {"spec": {"containers": [container()], "restartPolicy": "Never"}}}
    spec = {"schedule": "0 * * * *", "jobTemplate": {"spec": job}}
    said = {"annotations": {"lowtide.io/team": "data"}}
    cluster.add("batch/v1", "CronJob", namespace, "report", said, spec=spec)
    for run, policy in [(2, "tight"), (1, "cautious")]:
        said = {"annotations": {"lowtide.io/policy": policy}} | owned_by("CronJob/report")
        cluster.add("batch/v1", "Job", namespace, f"run-{run}", said, spec=job)
        started = int(time.time()) - run * HOUR
        cluster.add_pod(namespace, f"run-{run}", owner=f"Job/run-{run}", started=started)
    annotate(cluster, f"/api/v1/namespaces/{namespace}/pods/run-2", team="old")
    [history] = poll(cluster, namespace, namespaces=namespace)
    assert history.declared.levels == {
        Level.NAMESPACE: {},
        Level.WORKLOAD: {"lowtide.io/team": "data"},
        Level.JOB: {"lowtide.io/policy": "cautious"},
        Level.POD: {},
    }


def test_a_list_of_workloads_that_fails_is_only_a_warning():
    status, pods = page("db-0")
    pods["items"][0]["metadata"] |= owned_by("StatefulSet/db")
    replies = {"/api/v1/pods": [(status, pods)], "/apis/apps/v1/statefulsets": [(500, {})]}
    whole, error = poll_stub(replies)
    assert error is None
    assert whole.warnings[0].startswith("Annotations on StatefulSets are not read.")
    assert Level.WORKLOAD not in whole.histories[0].declared.levels
