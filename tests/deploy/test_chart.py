import re
import subprocess
from pathlib import Path

import pytest
import yaml

from lowtide.cli.relay import command
from tests.support.kubernetes import MANIFESTS, running_cluster
from tests.support.programs import program

CHART = Path(__file__).parents[2] / "deploy/helm/lowtide"
EVERY_OPTION = {
    "siteUrl": "https://lowtide.example.com:8443",
    "image": {"tag": "1.0", "pullSecrets": [{"name": "registry"}]},
    "env": {"LOWTIDE_MAX_WORKLOADS": 1_000_000, "FLAG": True, "FROM": 'A, "B": <a@example.com>'},
    "ingress": {"enabled": True, "className": "nginx", "tlsSecretName": "tls"},
    "rbac": {"readRss": True},
    "podLabels": {"azure.workload.identity/use": True},
    "podAnnotations": {"a": "b"},
    "serviceAccountAnnotations": {"azure.workload.identity/client-id": "id"},
    "nodeSelector": {"pool": "tools"},
    "tolerations": [{"operator": "Exists"}],
    "allowedHosts": ["a.example", "b.example"],
    "extraEnvFrom": [{"secretRef": {"name": "tokens"}}],
    "extraVolumes": [{"name": "tokens", "secret": {"secretName": "tokens"}}],
    "extraVolumeMounts": [{"name": "tokens", "mountPath": "/tokens"}],
    "podSecurityContext": {"runAsUser": 1000680000, "fsGroup": 1000680000},
    "securityContext": {"readOnlyRootFilesystem": False},
}
CONFIG = {
    "sources": [{"name": "on", "url": "http://p/{{ x }}", "token": {"env": "TOKEN"}}],
    "size": 2_000_000_000,
}
CONFIGURED = EVERY_OPTION | {"config": CONFIG, "organization": 2026}
RELAY = {"siteUrl": "https://lowtide.example.com", "relay": {"enabled": True, "name": "prod"}}


def helm(*arguments, values):
    line = [program("helm"), *arguments, CHART, "--namespace=tools", "--values=-"]
    done = subprocess.run(line, input=yaml.dump(values), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def rendered(values, *kinds, arguments=("lowtide",)):
    manifests = yaml.safe_load_all(helm("template", *arguments, values=values))
    return [one for one in manifests if one and (not kinds or one["kind"] in kinds)]


@pytest.fixture(scope="module")
def cluster():
    with running_cluster() as cluster:
        cluster.add_namespace("tools", **{"pod-security.kubernetes.io/enforce": "restricted"})
        yield cluster


@pytest.mark.parametrize("values", [{}, CONFIGURED, {"rbac": {"readCluster": False}}, RELAY])
def test_the_api_server_takes_it_and_its_pods_meet_the_restricted_standard(cluster, values):
    helm("lint", "--strict", values=values)
    for manifest in rendered(values):
        cluster.create(manifest, dryRun="All")
        if manifest["kind"] in ("Deployment", "Job"):
            pod = {"apiVersion": "v1", "kind": "Pod", **manifest["spec"]["template"]}
            pod["metadata"] |= {"name": "pod", "namespace": "tools"}
            cluster.create(pod, dryRun="All")


def test_it_grants_what_the_plain_manifests_do_and_no_more():
    def plain_rules(name):
        manifests = yaml.safe_load_all((MANIFESTS / name).read_text())
        return next(one["rules"] for one in manifests if one["kind"] == "ClusterRole")

    def chart_rules(**rbac):
        return [rule for one in rendered({"rbac": rbac}, "ClusterRole") for rule in one["rules"]]

    assert chart_rules() == plain_rules("rbac.yaml")
    assert chart_rules(readRss=True) == plain_rules("rbac.yaml") + plain_rules("rbac-rss.yaml")
    assert chart_rules(readCluster=False) == []


def test_settings_reach_every_process_and_the_job_as_they_were_written():
    pods = [one["spec"]["template"]["spec"] for one in rendered(CONFIGURED, "Deployment", "Job")]
    assert len(pods) == 4
    for pod in pods:
        (container,) = pod["containers"]
        given = {one["name"]: one.get("value") for one in container["env"]}
        wanted = EVERY_OPTION["env"] | {"LOWTIDE_MAX_WORKLOADS": "1000000", "FLAG": "true"}
        assert given.items() >= wanted.items()
        assert given["LOWTIDE_SERVICE_NAME"] == "lowtide.tools"
        assert given["LOWTIDE_ALLOWED_HOSTS"] == "a.example,b.example"
        assert [one["secretRef"]["name"] for one in container["envFrom"]] == ["lowtide", "tokens"]
        assert container["volumeMounts"][-1:] == EVERY_OPTION["extraVolumeMounts"]
        assert pod["securityContext"].items() >= EVERY_OPTION["podSecurityContext"].items()
        assert container["securityContext"]["readOnlyRootFilesystem"] is False


def test_by_default_openshift_is_left_to_choose_the_user_and_groups():
    text = helm("template", "lowtide", values={"config": CONFIG})
    assert "runAsNonRoot" in text
    assert not re.search("runAsUser|runAsGroup|fsGroup|supplementalGroups|seLinuxOptions", text)


def test_a_job_applies_the_configuration_and_gives_up_only_on_a_mistake_in_it():
    assert rendered({}, "ConfigMap", "Job") == []
    file, job = rendered(CONFIGURED, "ConfigMap", "Job")
    assert yaml.safe_load(file["data"]["lowtide.yaml"]) == CONFIG
    assert "annotations" not in job["metadata"]
    pod = job["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    command = " ".join(container["args"])
    assert command == "config apply /config/lowtide.yaml --org 2026 --create-org"
    assert {"name": "config", "mountPath": "/config", "readOnly": True} in container["volumeMounts"]
    assert {"name": "config", "configMap": {"name": file["metadata"]["name"]}} in pod["volumes"]
    (rule,) = job["spec"]["podFailurePolicy"]["rules"]
    assert (rule["action"], rule["onExitCodes"]["values"]) == ("FailJob", [2])


def test_a_file_arrives_unchanged_so_that_a_mistakes_line_is_right(tmp_path):
    text = "  # Ours, {{ é }} <&>\n\nsources:\n\t- 'a': \"b\"\n---\n"
    (tmp_path / "lowtide.yaml").write_text(text)
    arguments = ["lowtide", f"--set-file=config={tmp_path}/lowtide.yaml"]
    file, job = rendered({}, "ConfigMap", "Job", arguments=arguments)
    assert file["data"] == {"lowtide.yaml": text}
    assert job["spec"]["template"]["spec"]["containers"][0]["args"][-1] == "/config/lowtide.yaml"


def test_a_job_cannot_be_edited_so_each_change_names_another(cluster):
    changes = [{}, {}, {"config": {"sources": []}}, {"image": {"tag": "2"}}]
    jobs = [rendered({"config": CONFIG} | one, "Job", arguments=["a" * 53])[0] for one in changes]
    first, same, *others = (job["metadata"]["name"] for job in jobs)
    assert re.fullmatch("a{45}-config-1-[0-9a-f]{8}", first)
    assert (same, len({first, *others})) == (first, 3)
    cluster.create(jobs[0], dryRun="All")


def test_only_web_pods_get_traffic():
    (service,) = rendered({}, "Service")
    pods = [one["spec"]["template"] for one in rendered({}, "Deployment")]
    selector = service["spec"]["selector"].items()
    chosen = [pod for pod in pods if selector <= pod["metadata"]["labels"].items()]
    assert [pod["spec"]["containers"][0]["args"][:3] for pod in chosen] == [
        ["serve", "--only", "web"]
    ]


@pytest.mark.parametrize(
    ("relay", "roles", "flags"),
    [
        ({}, ["ClusterRole", "ClusterRoleBinding"], {"in_cluster": True, "rss": True}),
        (
            {"kind": "prometheus", "args": ["--url", "http://prometheus", "--history-days", 7]},
            [],
            {"url": "http://prometheus", "history_days": 7},
        ),
    ],
)
def test_a_relay_is_installed_alone_with_its_token_and_flags_that_it_takes(relay, roles, flags):
    manifests = rendered(EVERY_OPTION | {"relay": RELAY["relay"] | relay})
    assert [one["kind"] for one in manifests] == ["ServiceAccount", *roles, "Deployment"]
    pod = manifests[-1]["spec"]["template"]["spec"]
    assert pod["automountServiceAccountToken"] == bool(roles)
    (container,) = pod["containers"]
    given = {one["name"]: one.get("value") or one["valueFrom"] for one in container["env"]}
    assert given.keys() - EVERY_OPTION["env"].keys() == {"LOWTIDE_URL", "LOWTIDE_TOKEN"}
    assert given["LOWTIDE_URL"] == EVERY_OPTION["siteUrl"]
    assert given["LOWTIDE_TOKEN"] == {"secretKeyRef": {"name": "lowtide", "key": "LOWTIDE_TOKEN"}}
    _, kind, *arguments = container["args"]
    parsed = command.commands[kind].make_context(kind, arguments).params
    assert parsed.items() >= (flags | {"name": "prod"}).items()
