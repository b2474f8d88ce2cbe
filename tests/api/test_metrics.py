import gzip
import subprocess
import time
from dataclasses import replace

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from prometheus_client.parser import text_string_to_metric_families

from lowtide.analysis.advice.model import Action
from lowtide.fleet.models import Source, SourceKind, Workload
from lowtide.ingest.intake import source_named
from lowtide.reclaim.models import StoredPreferences
from lowtide.types import WorkloadKey
from lowtide.units import DAY, GIB, HOUR, MIB, iso, parse_time
from tests.support.advised import advised, decided
from tests.support.api import Script
from tests.support.changes import day, deployed
from tests.support.fleet import container
from tests.support.programs import program
from tests.support.results import found, judged
from tests.support.stored import analyzed, series, write


def scrape(api, **filters):
    families = text_string_to_metric_families(api.get("metrics", **filters))
    samples = [sample for family in families for sample in family.samples]
    assert len({(one.name, *one.labels.items()) for one in samples}) == len(samples)
    return samples


def values(samples, name, *by):
    """By these labels, or else by the workload's name."""
    chosen = [one for one in samples if one.name == f"lowtide_{name}"]
    by_labels = {" ".join(one.labels[x] for x in by or ["workload"]): one.value for one in chosen}
    assert len(by_labels) == len(chosen)
    return by_labels


def leaking():
    history = container("leaky", "app", hours=72, start=int(time.time()) - 3 * DAY)
    (old,) = history.series
    climb = 300 * MIB + (old.times - old.times[0]) * 150 * MIB // DAY
    return replace(history, series=[series(old.replica, old.times, climb)])


def test_every_figure_is_the_one_that_the_api_gives_and_promtool_finds_no_fault(api, organization):
    analyzed(organization, leaking())
    analyzed(
        organization, container("roomy", mib=100, hours=360, start=int(time.time()) - 15 * DAY)
    )
    analyzed(organization, deployed([300] * 3 + [400] * 2, "heavier"))
    samples = scrape(api)

    def known(items, field, name="name"):
        return {one[name]: one[field] for one in items if one[field] is not None}

    workloads, advice = api.items("workloads"), api.items("advice")
    for field in ("growth_bytes_per_day", "limit_bytes"):
        assert values(samples, f"workload_{field}") == known(workloads, field)
    growth = values(samples, "workload_growth_bytes_per_day")
    assert growth["leaky"] == pytest.approx(150 * MIB, rel=0.02)
    (left,) = (x["growth"]["seconds_to_limit"] for x in workloads if x["name"] == "leaky")
    assert left == pytest.approx((1024 - 750) / 150 * DAY, rel=0.05)
    assert values(samples, "workload_time_to_limit_seconds") == {"leaky": left}
    for field in ("recommended_request_bytes", "recommended_limit_bytes", "reclaimable_bytes"):
        assert values(samples, f"workload_{field}") == known(advice, field)
    total = sum(values(samples, "workload_reclaimable_bytes").values())
    assert total == api.get("reclaim")["reclaimable"]["bytes"] > 0
    findings = values(samples, "workload_finding", "workload_id", "kind", "severity")
    assert findings == {
        f"{one['workload_id']} {one['kind']} {one['severity']}": 1
        for one in api.items("findings", needs_attention=True)
    }
    assert values(samples, "workload_finding", "workload", "kind")["leaky leak"] == 1
    latest = api.items("comparisons")[0]
    assert values(samples, "workload_verdict", "verdict") == {latest["verdict"]: 1}
    assert values(samples, "workload_verdict_timestamp_seconds") == {"heavier": day(4)}
    assert values(samples, "workload_newest_sample_timestamp_seconds") == {
        one["name"]: parse_time(one["last_seen"]) for one in workloads
    }
    assert values(samples, "workload_info", "url") == {one["url"]: 1 for one in workloads}

    check = [program("promtool"), "check", "metrics"]
    done = subprocess.run(check, input=api.get("metrics"), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_workload_that_awaits_analysis_has_no_figures(api, organization):
    write(organization, container())
    names = {one.name for one in scrape(api) if "workload" in one.labels}
    assert names == {"lowtide_workload_info"}


def test_only_advice_that_reclaim_counts_gives_sizes(api, organization):
    advised(organization, "open", recommended_heap_bytes=700 * MIB)
    advised(organization, "excluded")
    StoredPreferences(organization=organization, values={"exclusions": "excluded"}).save()
    decided(advised(organization, "accepted", 3), "accepted")
    decided(advised(organization, "declined"), "declined", reason="It is bursty.")
    advised(organization, "outdated", based_on_end=iso(int(time.time()) - 30 * DAY))
    advised(organization, "silent", source=source_named(organization, SourceKind.PUSH, "agent"))
    Workload.of(organization).filter(pk=advised(organization, "retired").pk).update(retired=True)
    unknown = dict.fromkeys(("recommended_request_bytes", "reclaimable_bytes"))
    advised(organization, "new", action=Action.WAIT, recommended_limit_bytes=None, **unknown)
    samples = scrape(api)
    statuses = ("open", "excluded", "accepted", "declined", "outdated", "silent")
    assert set(values(samples, "workload_advice", "workload", "action", "status")) == {
        "new wait open",
        *(f"{status} cut {status}" for status in statuses),
    }
    assert values(samples, "workload_reclaimable_bytes") == {"open": 2 * GIB, "accepted": 3 * GIB}
    assert values(samples, "workload_recommended_request_bytes") == {"open": GIB, "accepted": GIB}
    assert values(samples, "workload_recommended_heap_bytes") == {"open": 700 * MIB}
    assert "retired" not in values(samples, "workload_info")


def test_findings_of_one_kind_are_counted_and_muted_ones_are_kept_apart(api, organization):
    workload, now = advised(organization), int(time.time())
    found(workload, "outlier", replica="a")
    found(workload, "outlier", replica="b", response="acknowledged")
    found(workload, "outlier", replica="c", response="expected")
    found(workload, "leak", response="snoozed", snoozed_until=now + HOUR)
    found(workload, "at_cap", response="snoozed", snoozed_until=now - HOUR)
    found(workload, "kills", open=False)
    samples = scrape(api)
    assert values(samples, "workload_finding", "kind") == {"outlier": 2, "at_cap": 1}
    assert values(samples, "workload_muted_finding", "kind") == {"outlier": 1, "leak": 1}


def test_the_latest_verdict_is_that_of_a_change_that_still_stands(api, organization):
    workload, other = advised(organization), advised(organization, "other")
    judged(workload, "improved", day(1), -20)
    judged(workload, "regressed", day(2), 12.5)
    judged(workload, "no_change", day(3), kind="note")
    judged(workload, "no_change", day(4), deleted=True)
    judged(workload, "no_change", day(5)).annotation.coverage.update(workload=other)
    judged(workload, "too_early", int(time.time()) + DAY)
    judged(other, "too_early", day(0))
    samples = scrape(api)
    verdicts = values(samples, "workload_verdict", "workload", "verdict")
    assert verdicts == {"api regressed": 1, "other too_early": 1}
    assert values(samples, "workload_verdict_change_ratio") == {"api": 0.125}
    assert values(samples, "workload_verdict_timestamp_seconds")["api"] == day(2)


def test_namesakes_have_series_of_their_own_and_odd_names_stay_text(api, organization):
    odd = 'a"} 1\nlowtide_x{b="\\n é'
    keys = {
        WorkloadKey("prod", "shop", "Deployment", "api", "app"): "deployment",
        WorkloadKey("test", "shop", "Deployment", "api", "app"): "deployment",
        WorkloadKey("prod", "shop", "deployment", "api", "app"): "deployment",
        WorkloadKey("prod", "shop", "StatefulSet", "api", "app"): "statefulset",
        WorkloadKey("prod", "shop", "CronJob", "api", "app"): "CronJob",
        WorkloadKey("group", "", "ContainerApp", "api"): "ContainerApp",
        WorkloadKey(name="api"): "",
        WorkloadKey(odd, odd, odd, odd, odd): odd,
    }
    for key in keys:
        Workload(organization=organization, **key._asdict()).save()
    names = ("cluster", "namespace", "workload_type", "workload", "container")
    served = [one.labels for one in scrape(api) if "workload" in one.labels]
    assert sorted(tuple(one[name] for name in names) for one in served) == sorted(
        key._replace(kind=kind) for key, kind in keys.items()
    )


def test_it_tells_live_results_from_stale_ones_and_from_history(api, organization):
    write(organization, container("live"))
    write(organization, container("late", hours=2), name="down")
    write(organization, container("file"), SourceKind.FILE, "soak.csv")
    write(organization, container("left"), name="deleted")
    write(organization, container("rests"), name="paused")
    demo = write(organization, container("demo"), SourceKind.DEMO, "demo")
    Workload.of(organization).filter(pk=demo.pk).update(simulated=True)
    sources = Source.of(organization)
    sources.filter(name="down").update(failures=3)
    sources.filter(name="deleted").update(deleted=True)
    sources.filter(name="paused").update(paused=True)
    samples = scrape(api)
    assert values(samples, "source_stale", "source") == {"metrics": 0, "down": 1}
    assert values(samples, "source_failures", "source") == {"metrics": 0, "down": 3}
    assert set(values(samples, "workload_info", "workload", "origin")) == {
        *("live live", "late live", "rests live"),
        *("file history", "left history", "demo simulated"),
    }


def test_a_token_gets_its_own_organization_and_may_narrow_it(api, organization, other_organization):
    for name in ("a", "b"):
        found(advised(organization, name, team=name), "leak")
    assert values(scrape(api, team="a"), "workload_finding") == {"a": 1}
    (only,) = scrape(Script(other_organization, "read"))
    assert (only.name, only.labels["organization"]) == ("lowtide_organization_info", "other")
    assert "scope read" in Script(organization, "delete").get("metrics", 403)


def test_a_scrape_writes_nothing_and_makes_as_many_queries_for_any_fleet(api, organization):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            reply = api.client.get("/api/v1/metrics", headers={"Accept-Encoding": "gzip"})
        made = [one["sql"].split()[0] for one in captured]
        assert gzip.decompress(reply.content).decode() == api.get("metrics")
        return made

    api.get("metrics")  # Notes that the token is in use.
    for number in range(3):
        workload = advised(organization, f"api-{number}")
        found(workload, "leak")
        judged(workload, "improved", day(1), -20)
        judged(workload, "regressed", day(2), 20, deleted=True)
        assert queries() == ["SELECT"] * 14
