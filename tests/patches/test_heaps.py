"""A heap and its limit change together, or neither does."""

import json
import re
import shlex
import textwrap
from dataclasses import replace

import pytest
import yaml

from lowtide.analysis.advice.model import HeapFlag
from lowtide.patches.checkout.description import describe
from lowtide.patches.commands import snippets
from lowtide.patches.export import kustomize_export
from lowtide.types import Platform
from tests.support.patches import (
    built,
    contents,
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

XMX = HeapFlag("JAVA_OPTS", "-Xmx3g", "-Xmx512m")
XMS = HeapFlag("JAVA_OPTS", "-Xms3g", "-Xms512m")
UNSEEN = HeapFlag(None, None, "-Xmx512m")
GO = HeapFlag("GOMEMLIMIT", "3GiB", "512MiB", is_whole_value=True)
DOTNET = HeapFlag("DOTNET_GCHeapHardLimit", "C0000000", "20000000", is_whole_value=True)
NODE = HeapFlag("command line", "--max-old-space-size=3072", "--max-old-space-size=512")
SHARES = [
    HeapFlag("JAVA_OPTS", f"-XX:{name}RAMPercentage=75", f"-XX:{name}RAMPercentage=50")
    for name in ("Max", "Initial")
]
DEPLOYMENT = """\
kind: Deployment
metadata: {name: cart}
spec:
  template:
    spec:
      containers:
      - name: other
        env: [{name: JAVA_OPTS, value: -Xmx3g}]
      - name: app
        image: cart
        resources: {requests: {memory: SIZE}, limits: {memory: SIZE}}
"""


def java(options):
    return f"env: [{{name: JAVA_OPTS, value: '{options}'}}]"


def deployment(lines, size="4Gi"):
    return DEPLOYMENT.replace("SIZE", size) + textwrap.indent(lines, " " * 8) + "\n"


def write(folder, text, target):
    """The file afterwards, and why it was skipped. A second run changes nothing."""
    lay_out(folder, {"cart.yaml": text})
    outcome, after = written(folder, target), contents(folder)
    again = written(folder, target)
    assert (contents(folder), len(again.already)) == (after, len(outcome.written))
    return after["cart.yaml"], " ".join(why for _, why in outcome.skipped)


def as_app(target):
    return replace(target, advice=replace(target.advice, platform=Platform.CONSUMPTION))


def app_of(document):
    return template_of(document)["spec"]["containers"][0]


def test_a_flag_among_other_words_gets_no_runnable_half():
    target = with_heap(cut(), XMX, XMS)
    for (only,) in (snippets(target), snippets(as_app(target))):
        assert only.text.splitlines() == [
            "- Set memory request 1Gi",
            "- Set memory limit 1Gi",
            "- Change -Xmx3g to -Xmx512m in JAVA_OPTS",
            "- Change -Xms3g to -Xms512m in JAVA_OPTS",
        ]
    export = kustomize_export([target], [])
    assert (yaml.safe_load(export), "-Xmx512m in JAVA_OPTS" in export) == (None, True)


def test_a_whole_value_is_set_by_the_same_command_as_the_sizes():
    target = with_heap(cut(), GO)
    command, by_hand = snippets(target)
    container = app_of({"kind": "Deployment"} | json.loads(shlex.split(command.text)[-1]))
    assert container["env"] == [{"name": "GOMEMLIMIT", "value": "512MiB"}]
    assert container["resources"]["limits"] == {"memory": "1Gi"}
    assert "Change GOMEMLIMIT from 3GiB to 512MiB" in by_hand.text
    (az,) = snippets(as_app(target))
    assert az.text.endswith("--memory=1.0Gi --set-env-vars GOMEMLIMIT=512MiB")
    assert [one.tool for one in snippets(with_heap(cut(kind="Rollout"), GO))] == ["hand"]


def test_a_flag_that_was_not_seen_comes_with_a_caution_and_is_not_exported():
    assert snippets(with_heap(cut(), UNSEEN))[0].text.endswith("any -Xms that is above that")
    export = kustomize_export([with_heap(cut(), replace(GO, before=None))], [])
    assert export.startswith("# Set by hand")
    assert export.endswith("; set GOMEMLIMIT to 512MiB\n")


def test_a_heap_that_follows_the_limit_needs_only_the_sizes(tmp_path):
    assert snippets(with_heap(cut())) == snippets(cut())
    share = java("-XX:MaxRAMPercentage=75")
    assert write(tmp_path, deployment(share), with_heap(cut())) == (deployment(share, "1Gi"), "")


@pytest.mark.parametrize("flag", [GO, DOTNET])
def test_the_export_sets_both_or_does_not_build(tmp_path, flag):
    document, target = manifest(), with_heap(cut(), flag)
    own = {"resources": ["cart.yaml"], "components": ["memory"]}
    export = kustomize_export([target], [target.key])
    files = {"cart.yaml": document, "kustomization.yaml": own, "memory/kustomization.yaml": export}
    lay_out(tmp_path, files)
    assert kubectl(tmp_path, "kustomize", ".").returncode
    env = [{"name": "KEY", "value": "a"}, {"name": flag.variable, "value": flag.before}]
    app_of(document)["env"] = env
    lay_out(tmp_path, files)
    (made,) = built(tmp_path)
    assert app_of(made)["env"] == [env[0], env[1] | {"value": flag.after}]
    assert sizes_of(made)["app"] == resources("1Gi", "1Gi")


@pytest.mark.parametrize(
    ("flags", "lines", "after"),
    [
        ([XMX, XMS], java("-Xms<3g> -Dkey=a-Xmx3g -Xmx<3g>"), "512m"),
        ([XMX], java("-Xms256m -Xmx1g -Xmx<3g>"), "512m"),
        ([XMX], java("-XX:MaxRAMPercentage=9 -Xmx<3g>"), "512m"),
        ([XMX], "command:\n- sh\n- -c\n- |\n  JAVA_OPTS='-ea\n  -Xmx<3g>' exec run", "512m"),
        (SHARES, java("-XX:InitialRAMPercentage=<75> -XX:MaxRAMPercentage=<75>"), "50"),
        ([NODE], "args: [--max_old_space_size=<3072>, a]", "512"),
        ([GO], "env: [{name: GOMEMLIMIT, value: <3GiB>}]", "512MiB"),
        ([GO], "args: [GOMEMLIMIT=<3GiB> exec app]", "512MiB"),
        ([DOTNET], "env: [{name: DOTNET_GCHeapHardLimit, value: <C0000000>}]", '"20000000"'),
        # The source showed a heap of 3 GiB, and not where it is set.
        ([UNSEEN], "args: [-Xms<3200m>, -Xmx<3200m>]", "512m"),
        ([UNSEEN], "args: [-Xms64m, -XX:MaxHeapSize=<3G>]", "512m"),
        ([UNSEEN], java("-XX:InitialRAMPercentage=<75> -XX:MaxRAMPercentage=<75.0>"), "50.0"),
    ],
)
def test_the_flag_is_written_with_the_sizes(tmp_path, flags, lines, after):
    before = deployment(re.sub("[<>]", "", lines))
    expected = deployment(re.sub("<.*?>", after, lines), "1Gi")
    assert write(tmp_path, before, with_heap(cut(), *flags)) == (expected, "")


@pytest.mark.parametrize(
    ("flags", "lines", "why"),
    [
        ([XMX], "envFrom: [{configMapRef: {name: java}}]", "does not have -Xmx3g"),
        ([XMX], java("-Xmx2g"), "does not have -Xmx3g"),
        ([XMX, XMS], java("-Xmx3g"), "does not have -Xms3g"),
        ([XMX], "args: [java -Xmx3g migrate && java -Xmx3g app]", "more than once"),
        ([XMX], java("-Xmx3g") + "\nargs: [-Xmx2g]", "-Xmx2g, which may override"),
        ([XMX], java("-Xms1g -Xmx3g"), "-Xms1g, which may not fit"),
        ([XMX], java("-Xmn400m -Xmx3g"), "-Xmn400m, which may not fit"),
        ([XMX], "env: [{name: JAVA_OPTS, value: &a -Xmx3g}]\nworkingDir: *a", "alias"),
        ([XMX], 'args: ["-ea\\n-Xmx3g"]', "not plain text"),
        ([GO], "env: [{name: GOMEMLIMIT, valueFrom: {}}]", "does not have GOMEMLIMIT=3GiB"),
        ([UNSEEN], java("-Xmx1g"), "-Xmx1g here, but a heap of 3"),
        ([UNSEEN], java("-Xms$(HEAP) -Xmx3g"), "-Xms$(HEAP), which may not fit"),
        ([UNSEEN, HeapFlag(None, None, "-Xms512m")], java("-Xmx3g"), "-Xms must come down too"),
        ([UNSEEN], "args: [--max-old-space-size=3072]", "does not set it"),
        ([], java("-Xms2g -XX:MaxRAMPercentage=75"), "-Xms2g, so its heap may outgrow"),
    ],
)
def test_where_the_flag_cannot_be_written_neither_are_the_sizes(tmp_path, flags, lines, why):
    text, said = write(tmp_path, deployment(lines), with_heap(cut(), *flags))
    assert text == deployment(lines)
    assert why in said


def test_no_size_goes_below_a_heap_that_only_the_checkout_shows(tmp_path):
    assert "-Xmx3g, so its heap" in write(tmp_path, deployment(java("-Xmx3g")), cut())[1]
    assert write(tmp_path, deployment(java("-Xmx600m")), cut())[1] == ""


def test_a_heap_may_change_alone(tmp_path):
    target = with_heap(cut(request=4, limit=4), XMX)
    assert write(tmp_path, deployment(java("-Xmx3g")), target)[0] == deployment(java("-Xmx512m"))


@pytest.mark.parametrize(
    ("flag", "lines"),
    [
        (XMX, "javaOpts: -ea -Xmx3g"),
        (XMX, "extraEnv:\n- {name: JAVA_OPTS, value: -Xmx3g}"),
        (GO, "env: {GOMEMLIMIT: 3GiB}"),
    ],
)
def test_helm_values_are_searched_beside_the_marker_but_not_in_a_subchart(tmp_path, flag, lines):
    marked = "resources: # lowtide: aks-1/shop/cart/app\n  limits: {memory: 4Gi}\n"
    subchart = f"kafka:\n{textwrap.indent(lines, '  ')}\n"
    target = with_heap(cut(), flag)
    assert write(tmp_path, marked + subchart, target)[0] == marked + subchart
    assert write(tmp_path, marked + subchart + lines, target)[0] == (
        marked.replace("4Gi", "1Gi") + subchart + lines.replace(flag.before, flag.after)
    )


def overlays(folder, *patches):
    """Production gives its own sizes and `patches`, over a base that staging shares."""
    base, own = manifest(), [merging(resources=resources()), *patches]
    app_of(base)["env"] = [{"name": "KEY", "value": "a"}, {"name": "JAVA_OPTS", "value": "-Xmx3g"}]
    entries = [{"path": f"{n}.yaml", "target": {"kind": "Deployment"}} for n in range(len(own))]
    over = {"resources": ["../base"]}
    files = {f"prod/{n}.yaml": patch for n, patch in enumerate(own)} | {
        "base/cart.yaml": base,
        "base/kustomization.yaml": {"resources": ["cart.yaml"]},
        "staging/kustomization.yaml": over | {"namespace": "stage"},
        "prod/kustomization.yaml": over | {"namespace": "shop", "patches": entries},
    }
    lay_out(folder, files)


def merging(**container):
    pod = {"spec": {"containers": [{"name": "app", **container}]}}
    head = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "cart"}}
    return head | {"spec": {"template": pod}}


def operation(verb, path, value):
    return [{"op": verb, "path": f"/spec/template/spec/containers/0/{path}", "value": value}]


@pytest.mark.parametrize(
    "patches",
    [
        [merging(env=[{"name": "JAVA_OPTS", "value": "-ea -Xmx3g"}])],
        [operation("replace", "env/1/value", "-ea -Xmx3g")],
        [operation("replace", "env/1", {"name": "JAVA_OPTS", "value": "-ea -Xmx3g"})],
        [merging(env=[{"name": "NEW"}]), operation("add", "env/2/value", "-ea -Xmx3g")],
    ],
)
def test_the_overlay_that_has_the_last_word_on_the_flag_is_edited(tmp_path, patches):
    overlays(tmp_path, *patches)
    base = contents(tmp_path / "base")
    assert written(tmp_path, with_heap(cut(), XMX)).skipped == []
    (made,) = built(tmp_path, "prod")
    assert {"name": "JAVA_OPTS", "value": "-ea -Xmx512m"} in app_of(made)["env"]
    assert sizes_of(made)["app"] == resources("1Gi", "1Gi")
    assert contents(tmp_path / "base") == base


def test_a_flag_in_a_shared_base_keeps_the_overlays_sizes_as_they_are(tmp_path):
    overlays(tmp_path)
    before, outcome = contents(tmp_path), written(tmp_path, with_heap(cut(), XMX))
    assert contents(tmp_path) == before
    assert outcome.skipped[0][1].startswith("its heap is set in base/cart.yaml, which is shared")
    assert "-Xmx3g to -Xmx512m" in describe(outcome, []).replace("\\", "")


def test_the_pull_request_names_the_flags_that_were_really_edited(tmp_path):
    lay_out(tmp_path, {"cart.yaml": deployment("args: [-Xms3g, -Xmx3g]")})
    text = describe(written(tmp_path, with_heap(cut(), UNSEEN)), []).replace("\\", "")
    assert "-Xmx3g to -Xmx512m on the command line, and change -Xms3g to -Xms512m" in text
