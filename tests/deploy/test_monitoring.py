"""The ServiceMonitor, the rules, the dashboard and the documented joins, in a real Prometheus."""

import json
import re
import subprocess
import time
from pathlib import Path
from string import Template

import pytest
import yaml

from lowtide.api.models import create_token
from lowtide.findings.models import Summary
from lowtide.fleet.models import Source, SourceKind, Workload
from lowtide.ingest.intake import source_named
from lowtide.units import DAY, GIB, HOUR, MIB
from tests.deploy.test_chart import CHART, RELAY, rendered
from tests.support.advised import advised
from tests.support.programs import program, wait_for
from tests.support.prometheus import exporter
from tests.support.results import found, judged
from tests.support.scraping import query, scrape_job, scraped

RULES = yaml.safe_load((CHART / "files/rules.yaml").read_text())
DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text())
MANUAL = (CHART.parents[2] / "docs/grafana.md").read_text()
MONITORING = {
    "serviceMonitor": {"enabled": True, "labels": {"shard": 1}, "filters": {"scope": "prod"}},
    "rules": {"enabled": True},
    "dashboard": {"enabled": True},
}
KINDS = ("ServiceMonitor", "PrometheusRule", "ConfigMap")
NOW = int(time.time())


@pytest.fixture(scope="module")
def manifests():
    return {one["kind"]: one for one in rendered({"monitoring": MONITORING}, "Service", *KINDS)}


def test_the_rules_fire_and_resolve_as_they_should():
    cases = Path(__file__).with_name("rules_test.yaml")
    done = subprocess.run([program("promtool"), "test", "rules", cases], capture_output=True)
    assert done.returncode == 0, done.stdout.decode() + done.stderr.decode()


def test_the_chart_ships_them_unchanged_and_only_when_asked(manifests):
    assert manifests["PrometheusRule"]["spec"] == RULES
    assert json.loads(manifests["ConfigMap"]["data"]["lowtide.json"]) == DASHBOARD
    assert manifests["ConfigMap"]["metadata"]["labels"]["grafana_dashboard"] == "1"
    monitor, service = manifests["ServiceMonitor"], manifests["Service"]
    assert monitor["metadata"]["labels"]["shard"] == "1"
    selector = monitor["spec"]["selector"]["matchLabels"]
    assert selector.items() <= service["metadata"]["labels"].items()
    (endpoint,), (port,) = monitor["spec"]["endpoints"], service["spec"]["ports"]
    assert (endpoint["port"], endpoint["params"]) == (port["name"], {"scope": ["prod"]})
    assert endpoint["relabelings"][0]["replacement"] == f"lowtide.tools.svc:{port['port']}"
    assert rendered({}, *KINDS) == rendered(RELAY | {"monitoring": MONITORING}, *KINDS) == []


def test_prometheus_scrapes_it_and_every_query_that_we_ship_is_right(
    organization, live_server, manifests
):
    store_fleet(organization)
    address, token = live_server.url.removeprefix("http://"), create_token(organization, "scrape")
    with exporter(kube_state_metrics) as cluster:
        job = as_the_operator_would(manifests["ServiceMonitor"], token, address)
        ksm = {"job_name": "ksm", "static_configs": [{"targets": [cluster]}]}
        with scraped([job, scrape_job(token, address, name="second"), ksm]) as url:
            wait_for(lambda: len(query(url, "up == 1")) >= 3)
            check_targets(url)
            check_joins(url)
            check_rules(url)
            check_dashboard(url)


def store_fleet(organization):
    source = source_named(organization, SourceKind.PUSH, "agent")
    source_named(organization, SourceKind.PUSH, "quiet")
    Source.of(organization).update(newest_sample=NOW - HOUR)
    Source.of(organization).filter(name="agent").update(newest_sample=int(time.time()))

    def stored(name, gib, team, left=None, advice=(), **key):
        workload = advised(organization, name, gib, team=team, source=source, **dict(advice))
        Workload.of(organization).filter(pk=workload.pk).update(**key)
        sizes = dict.fromkeys(("current_bytes", "peak_bytes", "limit_bytes"), (gib + 1) * GIB)
        Summary.of(organization).create(
            organization=organization,
            workload=workload,
            **sizes | {"replicas": 1, "request_bytes": 2 * GIB, "sparkline": [], "deploys": []},
            sampled_at=NOW,
            document={"growth_bytes_per_day": gib * MIB, "growth": {"seconds_to_limit": left}},
        )
        return workload

    api = stored("api", 2, "checkout", DAY, {"recommended_heap_bytes": 700 * MIB})
    found(api, "leak", "urgent")
    found(api, "step")
    found(api, "retention", "info")
    judged(api, "regressed", NOW - HOUR, 25)
    judged(stored("db", 3, "data", 90 * DAY, kind="StatefulSet"), "no_change", NOW - HOUR, 1)
    azure = stored("azure", 4, "", scope="group", namespace="", kind="ContainerApp", container="")
    found(azure, "leak")


def kube_state_metrics():
    """In two clusters and in none, each with a Deployment and a StatefulSet named api."""
    lines = []
    for cluster, count in (("prod", 3), ("test", 5), ("", 7)):
        place = f'cluster="{cluster}",namespace="shop"'
        lines.append(f'kube_deployment_spec_replicas{{{place},deployment="api"}} {count}')
        for pod, kind in (("api-5d4f8b7c96-x2k9p", "deployment"), ("api-0", "statefulset")):
            own, owner = f'{place},pod="{pod}"', f'workload="api",workload_type="{kind}"'
            lines.append(f"namespace_workload_pod:kube_pod_owner:relabel{{{own},{owner}}} 1")
            lines += [
                f'kube_pod_container_status_restarts_total{{{own},container="{name}"}} {count}'
                for name in ("api", "istio-proxy")
            ]
    return "\n".join(lines) + "\n"


def as_the_operator_would(monitor, token, service_address):
    """The job for two web pods. Only the Service's address is replaced."""
    (endpoint,) = monitor["spec"]["endpoints"]
    steps = json.dumps(endpoint["relabelings"]).replace("lowtide.tools.svc:80", service_address)
    own = {"namespace": "tools", "container": "web"}
    return scrape_job(token) | {
        "metrics_path": endpoint["path"],
        "honor_labels": endpoint["honorLabels"],
        "relabel_configs": json.loads(steps.replace("targetLabel", "target_label")),
        "static_configs": [
            {"targets": [service_address], "labels": own | {"pod": pod}} for pod in ("a", "b")
        ],
    }


def table(url, expression, *by):
    rows = query(url, expression)
    by_labels = {" ".join(labels.get(name, "-") for name in by): value for labels, value in rows}
    assert len(by_labels) == len(rows), expression
    return by_labels


def check_targets(url):
    """Two pods are one target, whose own labels replace no workload's and fill no empty one."""
    reclaimable = 'lowtide_workload_reclaimable_bytes{job="lowtide"}'
    assert table(url, reclaimable, "namespace", "workload", "container", "pod") == {
        "shop api api -": 2 * GIB,
        "shop db db -": 3 * GIB,
        "- azure - -": 4 * GIB,
    }


def check_joins(url):
    """They are written for one target, as the ServiceMonitor gives."""
    restarts, requests, without_cluster = (
        re.sub(r"(lowtide_\w+\{)", r'\1job="lowtide", ', one)
        for one in re.findall(r"```promql\n(.*?)```", MANUAL, re.DOTALL)
    )
    by = "cluster", "pod", "container"
    assert table(url, restarts, *by) == {"prod api-5d4f8b7c96-x2k9p api": 3}
    assert table(url, requests, "cluster", "workload") == {"prod api": 3 * GIB}
    assert table(url, without_cluster, *by) == {"- api-5d4f8b7c96-x2k9p api": 7}


def check_rules(url):
    """promtool's cases are on written series, so they would not notice a metric's new name."""
    assert {
        rule["alert"]: [
            labels.get("workload") or labels["source"] for labels, _ in query(url, rule["expr"])
        ]
        for group in RULES["groups"]
        for rule in group["rules"]
    } == {
        "LowtideUrgentFinding": ["api"],
        "LowtideLeak": ["azure"],
        "LowtideRegression": ["api"],
        "LowtideSourceStale": ["quiet"],
        "LowtideResultsStale": [],
        "LowtideMetricsAbsent": [],
    }
    served = set(table(url, 'group by (__name__) ({__name__=~"lowtide_.+"})', "__name__"))
    used = set(re.findall(r"lowtide_\w+", str(RULES)))
    assert used - served == {"lowtide_workload_muted_finding"}


def check_dashboard(url):
    chosen = {"organization": "acme", "cluster": ".*", "namespace": ".*", "team": ".*"}

    def shown(**narrowed):
        """Each panel's queries, with their results by the labels that tell rows apart."""
        panels = {}
        for panel in DASHBOARD["panels"]:
            queries = [Template(x["expr"]).substitute(chosen | narrowed) for x in panel["targets"]]
            by = re.findall(r"\w+", panel["targets"][0].get("legendFormat", ""))
            if panel["type"] == "table":
                by = ["workload", "kind"] if panel["title"] == "Open findings" else ["workload"]
                check_columns(panel, [labels for one in queries for labels, _ in query(url, one)])
            results = [table(url, one, *by) for one in queries]
            panels[panel["title"]] = results[0].get("") if panel["type"] == "stat" else results
        return panels

    def sizes(**gib):
        return {name: size * GIB for name, size in gib.items()}

    whole = shown()
    assert 0 <= whole.pop("Age of results") <= time.time() - NOW
    assert whole == {
        "Urgent": 1,
        "Leaking": 2,
        "Regressed": 1,
        "Reclaimable": 9 * GIB,
        "Stale sources": 1,
        "Open findings": [{"api leak": 1, "api step": 1, "azure leak": 1}],
        "Reaching the limit within 30 days": [{"api": DAY}, {"api": 2 * MIB}, sizes(api=3)],
        "Cuts and raises": [
            sizes(api=2, db=3, azure=4),
            sizes(api=2, db=2, azure=2),
            sizes(api=1, db=1, azure=1),
            sizes(api=3, db=4, azure=5),
            sizes(api=1, db=1, azure=1),
            {"api": 700 * MIB},
        ],
        "Latest changes that moved memory": [{"api": (NOW - HOUR) * 1000}, {"api": 0.25}],
        "Findings by kind": [{"leak": 2, "step": 1}],
        "Reclaimable by team": [sizes(checkout=2, data=3) | {"-": 4 * GIB}],
    }
    team = shown(team="data")
    assert (team["Urgent"], team["Reclaimable"], team["Open findings"]) == (0, 3 * GIB, [{}])
    assert shown(namespace="unknown")["Urgent"] is None  # No data is not an all-clear.

    offered = {}
    for variable in DASHBOARD["templating"]["list"][1:]:
        asked = Template(variable["query"]).substitute(chosen)
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", asked).groups()
        offered[variable["name"]] = set(table(url, f"group by ({label}) ({series})", label)) - {"-"}
    assert offered.pop("lowtide").pop().endswith("/o/acme/")
    assert offered == {
        "organization": {"acme"},
        "cluster": {"prod", "group"},
        "namespace": {"shop"},
        "team": {"checkout", "data"},
    }


def check_columns(panel, rows):
    """Grafana merges rows whose labels are equal, and shows each label that is not hidden."""
    columns = panel["transformations"][-1]["options"]
    for labels in rows:
        assert labels.keys() <= {*columns["renameByName"], *columns["excludeByName"]}
        assert labels["url"].endswith(f"/o/acme/workloads/{labels['workload_id']}/")
    if len(panel["targets"]) > 1:
        assert len({str(labels) for labels in rows}) == len({one["url"] for one in rows})
