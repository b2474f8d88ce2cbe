import shlex
from dataclasses import replace

import pytest
import yaml

from lowtide.analysis.advice.model import Setting, SettingChange
from lowtide.patches.commands import snippets
from lowtide.patches.export import kustomize_export
from lowtide.types import ContainerRole, Platform
from lowtide.units import GIB
from tests.support.patches import cut


def app(platform=Platform.CONSUMPTION, **more):
    target = cut(
        "portal", None, (4, 1), scope="rg", namespace="", kind="ContainerApp", container=""
    )
    changes = (SettingChange(Setting.LIMIT, 4 * GIB, GIB), SettingChange(Setting.CPU, 2000, 500))
    advice = replace(target.advice, platform=platform, changes=changes)
    return replace(target, advice=advice, subscription="1234", **more)


def test_a_container_app_gets_cpu_and_memory_together_in_its_subscription():
    assert [one.text for one in snippets(app())] == [
        "az containerapp update --name=portal --resource-group=rg --subscription=1234 "
        "--cpu=0.5 --memory=1.0Gi"
    ]
    assert kustomize_export([app()], []) == (
        '# Set by hand: "rg/ContainerApp/portal" to memory limit 1Gi, cpu 0.5\n'
    )


@pytest.mark.parametrize("target", [app(containers=("web", "otel")), app(platform=None)])
def test_no_split_or_plan_is_invented_and_an_app_gets_no_helm_values(target):
    assert snippets(target) == []


def test_a_job_cannot_be_patched_and_its_lines_give_only_the_value_that_changes():
    job = cut(request=(2, 0.5), limit=4, kind="Job")
    (values,) = snippets(job)
    assert yaml.safe_load(values.text) == {"resources": {"requests": {"memory": "512Mi"}}}
    assert kustomize_export([job], []).endswith(" to memory request 512Mi\n")


def test_advice_with_no_changes_has_nothing_to_apply():
    keep = cut(request=4, limit=4)
    assert (snippets(keep), kustomize_export([keep], [])) == ([], "")


def test_istios_annotation_is_left_to_a_person_since_it_drops_the_other_defaults():
    proxy = cut(request=(0.125, 0.0625), limit=1, container="istio-proxy")
    (snippet,) = snippets(proxy)
    for text in (snippet.text, kustomize_export([proxy], [])):
        assert "sidecar.istio.io/proxyMemory: 64Mi" in text
        assert "containers" not in text
    assert (
        snippets(replace(proxy, role=ContainerRole.ORDINARY))[0].tool == "kubectl"
    )  # As in a gateway.


def test_odd_names_stay_text():
    name = "it's $(odd)\nkind: x"
    target = cut(name, scope=name, namespace=name, container=name)
    words = shlex.split(snippets(target)[0].text)
    assert words[2:5] == [f"deployment/{name}", f"--context={name}", f"--namespace={name}"]
    assert f"--name={name}" in shlex.split(snippets(replace(app(), key=target.key))[0].text)
    odd_kind = replace(target, key=target.key._replace(kind=name))
    (component,) = yaml.safe_load_all(kustomize_export([target, odd_kind], []))
    assert component["replacements"][0]["targets"][0]["select"]["name"] == name
