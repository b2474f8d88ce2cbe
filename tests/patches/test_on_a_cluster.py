"""Every form of the advice, applied to a real kube-apiserver by the real kubectl and Helm."""

import json
import shlex
import subprocess
import uuid

import pytest
import yaml

from lowtide.analysis.advice.model import HeapFlag
from lowtide.patches.commands import snippets
from lowtide.patches.export import kustomize_export
from lowtide.patches.target import KINDS
from lowtide.types import ContainerRole
from tests.support.kubernetes import ADMIN_TOKEN, running_cluster
from tests.support.patches import (
    cut,
    kubectl,
    lay_out,
    manifest,
    resources,
    sizes_of,
    template_of,
    with_heap,
    written,
)
from tests.support.programs import program, wait_for

SIDECAR = {"name": "mesh", "image": "envoy", "restartPolicy": "Always", "resources": resources()}
ONLY_LIMITS = {"sizes": resources(None)}
# A manifest, its advice, and what that container then has.
CASES = {kind: ({"kind": kind}, {"kind": kind}, resources("1Gi", "1Gi")) for kind in KINDS} | {
    "request alone": ({}, {"limit": 4}, resources("1Gi")),
    "native sidecar": (
        {"initContainers": [SIDECAR]},
        {"container": "mesh", "role": ContainerRole.NATIVE_SIDECAR},
        resources("1Gi", "1Gi"),
    ),
    "Rollout with only limits": ({"kind": "Rollout", **ONLY_LIMITS}, {"kind": "Rollout"}, None),
    "its request alone": (
        {"kind": "Rollout", **ONLY_LIMITS},
        {"kind": "Rollout", "limit": 4},
        None,
    ),
}


@pytest.fixture(scope="module")
def cluster():
    with running_cluster() as running:
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1alpha1", "served": True, "storage": True}
        spec = {
            "group": "argoproj.io",
            "scope": "Namespaced",
            "names": {"kind": "Rollout", "plural": "rollouts"},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        }
        definition = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
        running.add(*definition, "", "rollouts.argoproj.io", spec=spec)
        wait_for(lambda: running.admin.get("/apis/argoproj.io/v1alpha1/rollouts").is_success)
        yield running


class Site:
    """A namespace, and a kubeconfig in which only the cluster's own name leads to it."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder, self.namespace = cluster, folder, f"n{uuid.uuid4().hex[:8]}"
        cluster.add_namespace(self.namespace)
        server = {"server": cluster.url, "certificate-authority": str(folder / ".kube/ca.pem")}
        config = {
            "clusters": [{"name": "c", "cluster": server}],
            "users": [{"name": "u", "user": {"token": ADMIN_TOKEN}}],
            "contexts": [{"name": "aks-1", "context": {"cluster": "c", "user": "u"}}],
        }
        lay_out(folder, {".kube/config": config, ".kube/ca.pem": cluster.ca_certificate})

    def run(self, *words, **options):
        done = kubectl(self.folder, "--context=aks-1", f"-n={self.namespace}", *words, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def fleet(self):
        """Every case under a name of its own, running."""
        targets = []
        for number, (shape, advice, _) in enumerate(CASES.values()):
            self.cluster.create(manifest(name=f"w{number}", namespace=self.namespace, **shape))
            targets.append(cut(f"w{number}", namespace=self.namespace, **advice))
        return targets

    def live(self):
        listed = json.loads(self.run("get", ",".join(KINDS), "--output=json"))["items"]
        return {one["metadata"]["name"]: one for one in listed}

    def check(self, targets):
        live = self.live()
        for target, (*_, expected) in zip(targets, CASES.values(), strict=True):
            sizes = sizes_of(live[target.key.name])
            own = sizes.pop(target.key.container)
            if expected is None:  # With no request, it follows the limit.
                assert own.get("requests", own["limits"]) == {"memory": "1Gi"}
                assert own["limits"] == target.resources.get("limits", {"memory": "4Gi"})
            else:
                assert own == expected
            assert sizes.pop("app-proxy") == resources("1Gi", "2Gi")
            assert sizes in ({}, {"app": resources()})


@pytest.fixture
def site(cluster, tmp_path):
    return Site(cluster, tmp_path)


def repository(site, **kustomization):
    documents = [manifest(name=f"w{n}", **case[0]) for n, case in enumerate(CASES.values())]
    own = {"resources": ["all.yaml"], "namespace": site.namespace, **kustomization}
    text = "---\n".join(yaml.dump(json.loads(json.dumps(one))) for one in documents)
    lay_out(site.folder, {"repo/all.yaml": text, "repo/kustomization.yaml": own})
    return site.folder / "repo"


def test_kubectl_patch(site):
    targets = site.fleet()
    for target in targets:
        commands = [one.text for one in snippets(target) if one.text.startswith("kubectl")]
        assert all("--context=aks-1" in command for command in commands)
        codes = [kubectl(site.folder, *shlex.split(text)[1:]).returncode for text in commands]
        assert codes.count(0) == 1  # Of a Rollout's two, the other refuses.
    site.check(targets)


def test_one_patch_sets_the_heap_and_the_sizes(site):
    document = manifest(namespace=site.namespace)
    env = [{"name": "KEY", "value": "a"}, {"name": "GOMEMLIMIT", "value": "3GiB"}]
    template_of(document)["spec"]["containers"][0]["env"] = env
    site.cluster.create(document)
    flag = HeapFlag("GOMEMLIMIT", "3GiB", "512MiB", is_whole_value=True)
    command = snippets(with_heap(cut(namespace=site.namespace), flag))[0].text
    assert kubectl(site.folder, *shlex.split(command)[1:]).returncode == 0
    app = template_of(site.live()["cart"])["spec"]["containers"][0]
    assert app["env"] == [env[0], env[1] | {"value": "512MiB"}]
    assert app["resources"] == resources("1Gi", "1Gi")


def test_the_export(site):
    targets = site.fleet()
    folder = repository(site, components=["memory"])
    export = kustomize_export(targets, [one.key for one in targets])
    lay_out(folder, {"memory/kustomization.yaml": export})
    site.run("apply", "--kustomize", folder)
    site.check(targets)


def test_a_checkout_that_was_written(site):
    targets, folder = site.fleet(), repository(site)
    assert len(written(folder, *targets).written) == len(CASES)
    site.run("apply", "--kustomize", folder)
    site.check(targets)


@pytest.mark.parametrize("kind", ["Deployment", "Rollout"])
@pytest.mark.parametrize("form", ["kubectl", "export"])
def test_an_injected_sidecar_gets_its_meshs_annotation(site, kind, form):
    document = manifest(kind, namespace=site.namespace)
    site.cluster.create(document)
    target = cut(kind=kind, limit=4, namespace=site.namespace, container="linkerd-proxy")
    if form == "kubectl":
        site.run(*shlex.split(snippets(target)[0].text)[1:])
    else:
        own = {"resources": ["a.yaml"], "components": ["m"]}
        files = {"a.yaml": document, "m/kustomization.yaml": kustomize_export([target], [])}
        lay_out(site.folder / "repo", files | {"kustomization.yaml": own})
        site.run("apply", "--kustomize", "repo")
    live = site.live()["cart"]
    annotations = template_of(live)["metadata"]["annotations"]
    assert annotations == {"config.linkerd.io/proxy-memory-request": "1Gi"}
    assert sizes_of(live) == sizes_of(document)


@pytest.mark.parametrize("form", ["snippet", "marker"])
def test_helm_values(site, form):
    target = cut(limit=4, namespace=site.namespace)
    template = json.dumps(manifest(sizes="HERE")).replace(
        '"HERE"', "{{ toJson .Values.resources }}"
    )
    values = f"resources: # lowtide: {target.marker}\n  {json.dumps(resources())}\n"
    chart = {"Chart.yaml": {"apiVersion": "v2", "name": "cart", "version": "1.0.0"}}
    chart |= {"values.yaml": values, "templates/deployment.yaml": template}
    lay_out(site.folder / "chart", chart)
    lay_out(site.folder, {"advice.yaml": snippets(target)[-1].text if form == "snippet" else ""})
    if form == "marker":
        written(site.folder / "chart", target)
    command = [program("helm"), "template", "chart", "--values=advice.yaml"]
    rendered = subprocess.check_output(command, cwd=site.folder, text=True)
    site.run("apply", "--filename=-", input=rendered)
    assert sizes_of(site.live()["cart"])["app"] == resources("1Gi")
