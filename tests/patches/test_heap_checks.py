"""In doubt about where or how a heap is set, nothing is written."""

from dataclasses import replace

import pytest

from lowtide.analysis.advice.model import HeapFlag
from lowtide.patches.checkout.description import describe
from lowtide.patches.checkout.writer import WriteResult
from lowtide.units import MIB
from tests.patches.test_heaps import GO, NODE, UNSEEN, XMX, deployment, java
from tests.support.patches import contents, cut, lay_out, with_heap, written

JVM = with_heap(cut(), UNSEEN)
NODE_UNSEEN = with_heap(cut(), HeapFlag(None, None, NODE.after))
OPTS = "env:\n- {name: JAVA_OPTS, value: -Xmx3g}\n"
FROM_MAP = "envFrom: [{configMapRef: {name: own}}]"
FROM_SECRET = "envFrom: [{secretRef: {name: own}}]"
SECRET_KEY = "valueFrom: {secretKeyRef: {name: own, key: a}}"
MARKED = "resources: # lowtide: aks-1/shop/cart/app\n  limits: {memory: 4Gi}\n"
HELM = MARKED + "javaOpts: -Xmx3g\n"


def config(data, kind="ConfigMap"):
    return {"own.yaml": {"kind": kind, "metadata": {"name": "own"}, "data": data}}


def script(text):
    return f"command: [sh, -c]\nargs:\n- |\n  {text}"


def why_skipped(folder, target, files):
    """Empty if it was written. A skip changes no file."""
    lay_out(folder, files)
    before, outcome = contents(folder), written(folder, target)
    assert (contents(folder) == before) == bool(outcome.skipped)
    return " ".join(why for _, why in outcome.skipped)


@pytest.mark.parametrize(
    ("target", "lines", "why"),
    [
        (JVM, OPTS + f"- {{name: _JAVA_OPTIONS, {SECRET_KEY}}}", "_JAVA_OPTIONS comes from"),
        (JVM, f"args: [-Xmx3g, $(MORE)]\nenv: [{{name: MORE, {SECRET_KEY}}}]", "MORE comes from"),
        (JVM, OPTS + FROM_SECRET, "Secret own, which cannot be read"),
        (JVM, OPTS + "- {name: JVM_XMS, value: 3g}", "JVM_XMS, which may also size"),
        (JVM, OPTS + "command: [java, -jar, a.jar]", "runs java without JAVA_OPTS"),
        (JVM, OPTS + "args: [-J-Xms3g]", "-Xms3g in its command"),
        (JVM, script("# exec java -Xmx3g\n  exec start"), "not plainly"),
        (with_heap(cut(), XMX), script("exec start # -Xmx3g"), "not plainly"),
        (JVM, script("java -Xmx3g Migrate\n  exec start"), "not plainly"),
        (JVM, "args: [-jar, a.jar, -Xmx3g]", "not plainly"),
        (JVM, "args: [--worker-opts, -Xmx3g]", "not plainly"),
        (JVM, "args: [--conf, worker=-ea -Xmx3g]", "not plainly"),
        (JVM, java("-Dspark.executor.extraJavaOptions=-Xmx3g"), "not plainly"),
        (JVM, java('-Dworker="-ea -Xmx3g"'), "not plainly"),
        (JVM, "env: [{name: MAVEN_OPTS, value: -Xmx3g}]", "not plainly"),
        (JVM, java("-XX:MaxRAMPercentage=75 -XX:MaxRAM=4g"), "-XX:MaxRAM=4g in JAVA_OPTS"),
        (NODE_UNSEEN, f"args: [{NODE.before}, --max-heap-size=3072]", "source does not show"),
        (NODE_UNSEEN, f"args: [{NODE.before}, --max-semi-space-size=64]", "source does not show"),
        (with_heap(cut(), NODE), f"args: [--max-heap-size=3072, {NODE.before}]", "may not fit"),
        (with_heap(cut(), NODE), f"args: [{NODE.before}, --max-semi-space-size=256]", "not fit"),
        # The source showed no heap at all.
        (cut(), "command: [java, -jar, a.jar]", "it is a JVM"),
        (cut(), java("-XX:MaxRAMPercentage=75"), "it is a JVM"),
        (cut(), f"env: [{{name: JAVA_OPTS, {SECRET_KEY}}}]", "it is a JVM"),
        (cut(), "image: eclipse-temurin:21", "it is a JVM"),
        (cut(), java("-Xmx1000m"), "may outgrow"),
        (cut(), java("-Xmx$(HEAP)"), "may outgrow"),
        (cut(), script("# java -Xmx64m\n  exec start"), "not plainly"),
        (cut(), "args: [--max-old-space-size=512, --max-semi-space-size=256]", "may outgrow"),
    ],
)
def test_a_container_that_is_not_plain_is_skipped(tmp_path, target, lines, why):
    assert why in why_skipped(tmp_path, target, {"cart.yaml": deployment(lines)})


@pytest.mark.parametrize(
    ("target", "lines"),
    [
        (JVM, OPTS + f"- {{name: PASSWORD, {SECRET_KEY}}}\nargs: [-Dkey=$(PASSWORD)]"),
        (JVM, OPTS + "- {name: HEAP_DUMPS, value: '3'}\n- {name: JAVA_VERSION, value: '21'}"),
        (JVM, OPTS + script("exec java $JAVA_OPTS -jar a.jar")),
        (JVM, java('-Xmx3g -XX:OnOutOfMemoryError="kill -9 %p" -XX:HeapDumpPath=/tmp')),
        (JVM, "command: [java, -Xmx3g, -jar, a.jar, -c, a b]"),
        (JVM, script("# Don't wait.\n  cd /app && exec java \\\n  -Xmx3g -jar a.jar 2>&1")),
        (JVM, script('export JAVA_OPTS="$JAVA_OPTS -Xmx3g"\n  exec start')),
        (with_heap(cut(), GO), "env: [{name: GOMEMLIMIT, value: 3GiB}]\n" + FROM_SECRET),
        (with_heap(cut(), NODE), f"args: [{NODE.before}, --max-semi-space-size=64]"),
        (cut(), "command: [gunicorn, app]\n" + FROM_SECRET),
        (cut(), "env: [{name: GOMEMLIMIT, valueFrom: {resourceFieldRef: {resource: a}}}]"),
        (cut(request=(4, 8), limit=(4, 8)), "command: [java, -jar, a.jar]\n" + FROM_SECRET),
    ],
)
def test_an_ordinary_container_is_written(tmp_path, target, lines):
    assert why_skipped(tmp_path, target, {"cart.yaml": deployment(lines)}) == ""


def generated(**own):
    made = {"resources": ["cart.yaml"], "configMapGenerator": [{"name": "own", "envs": ["a.env"]}]}
    return {"kustomization.yaml": made | own, "a.env": "PORT=80\n"}


PATCH = "- {op: add, path: /data/_JAVA_OPTIONS, value: -Xmx3g}\n"
PATCHES = [{"target": {"kind": "ConfigMap", "name": "own"}, "patch": PATCH}]


@pytest.mark.parametrize(
    ("target", "lines", "files", "is_written"),
    [
        (JVM, OPTS + FROM_MAP, config({"PORT": "80"}), True),
        (JVM, OPTS + FROM_MAP, config({"_JAVA_OPTIONS": "-Xms3g -Xmx3g"}), False),
        (JVM, OPTS + FROM_MAP, config({"HEAP_SIZE": "3g"}), False),
        (JVM, OPTS + FROM_MAP, generated(), True),
        (JVM, OPTS + FROM_MAP, generated() | {"a.env": "JAVA_TOOL_OPTIONS=-Xms3g"}, False),
        (JVM, OPTS + FROM_MAP, generated(patches=PATCHES), False),
        (JVM, OPTS + FROM_SECRET, config({"PASSWORD": "YQ=="}, "Secret"), True),
        (JVM, OPTS + FROM_SECRET, config({"_JAVA_OPTIONS": "LVhteDNn"}, "Secret"), False),
        (cut(), FROM_MAP, config({"JAVA_OPTS": "-Xmx3g"}), False),
        (cut(), FROM_MAP, config({"NODE_OPTIONS": NODE.before}), False),
    ],
)
def test_what_env_from_brings_is_read(tmp_path, target, lines, files, is_written):
    why = why_skipped(tmp_path, target, files | {"cart.yaml": deployment(lines)})
    assert (why == "") == is_written


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"values.yaml": MARKED + "heapSize: 3g\nmigrationJavaOpts: -Xmx3g"}, "migrationJavaOpts"),
        ({"values.yaml": HELM + "heapSize: 3g"}, "heapSize, which may also"),
        ({"values.yaml": MARKED + "jvm: {xms: 3g, opts: -Xmx3g}"}, "jvm.xms, which may also"),
        ({"values.yaml": HELM + f"env: {{_JAVA_OPTIONS: {{{SECRET_KEY}}}}}"}, "comes from"),
        ({"prod/values.yaml": HELM, "values.yaml": "javaOpts: -Xmx1g"}, ""),
        ({"values.yaml": HELM + FROM_SECRET}, "Secret own"),
        ({"values.yaml": HELM, "values-prod.yaml": "javaOpts: -Xmx3g"}, "values-prod.yaml also"),
        ({"chart/values.yaml": HELM, "prod/cart.yaml": "heapSize: 3g"}, "prod/cart.yaml also"),
        ({"prod.yaml": HELM, "values.yaml": "env: {JDK_JAVA_OPTIONS: -Xms3g}"}, "values.yaml also"),
        ({"values.yaml": MARKED + "jvm: {opts: -Xmx3g}"}, ""),
        ({"values.yaml": HELM, "values-prod.yaml": "worker: {javaOpts: -Xmx3g}"}, ""),
        ({"prod.yaml": HELM, "values.yaml": "javaOpts: -Xmx1g"}, ""),
        ({"prod.yaml": HELM, "dev.yaml": "javaOpts: -Xmx1g"}, ""),
        ({"cart/values.yaml": HELM, "orders/values.yaml": "javaOpts: -Xmx3g"}, ""),
        ({"cart.yaml": HELM, "orders.yaml": HELM.replace("lowtide:", "")}, ""),
    ],
)
def test_helm_values_are_written_only_where_one_plain_key_sets_the_heap(tmp_path, files, why):
    said = why_skipped(tmp_path, replace(JVM, environment="prod"), files)
    assert why in said if why else said == ""


def test_a_jvm_in_a_charts_defaults_gets_no_cut_in_another_file(tmp_path):
    files = {"prod.yaml": MARKED, "values.yaml": "javaOpts: -XX:MaxRAMPercentage=75"}
    assert "it is a JVM" in why_skipped(tmp_path, cut(), files)


def test_a_jvm_is_cut_where_its_known_heap_fits(tmp_path):
    target = replace(cut(), advice=replace(cut().advice, current_heap_bytes=512 * MIB))
    files = {"cart.yaml": deployment("command: [java, -jar, a.jar]")}
    assert why_skipped(tmp_path, target, files) == ""


@pytest.mark.parametrize(
    ("count", "warned", "named"), [(33, 33, 33), (100, 100, 100), (400, 1, 400), (3000, 0, 300)]
)
def test_a_long_description_names_every_change_with_heaps_first(count, warned, named):
    more = {"warnings": ("Try it on one replica. " * 8,), "reasons": ("It peaked low. " * 40,)}
    targets = [with_heap(cut(f"app{n}"), *[XMX] * (n % 2)) for n in range(count)]
    targets = [replace(one, advice=replace(one.advice, **more)) for one in targets]
    skipped = [(one, "it is shared") for one in targets]
    text = describe(WriteResult([(one, []) for one in targets], targets, skipped, targets), [])
    changes = text.partition("## Skipped")[0].split("### ")[1:]
    assert len(text) <= 65_536
    assert len(changes) >= named
    assert text.count("**Warning:**") >= warned
    assert all("-Xmx512m" in one for one in changes[: count // 2])
    assert "it is shared" in text
