import pytest
from django.urls import reverse

from lowtide.alerts.models import Channel, Notice
from lowtide.analysis.advice.policy import Policy
from lowtide.findings.models import Finding
from lowtide.findings.thresholds import override_thresholds, thresholds_for
from lowtide.fleet.annotations import annotations_on
from lowtide.fleet.models import Source, SourceKind, Workload
from lowtide.ingest.collectors import delete_source
from lowtide.ingest.override_values import read_values
from lowtide.ingest.overrides import mistakes_in, overrides_of
from lowtide.jobs import queue
from lowtide.pipeline.deletion import purge
from lowtide.reclaim.advice import stored_row
from lowtide.reclaim.replay import replay
from lowtide.sources.overrides import own_annotations
from lowtide.types import Event, EventKind, Level, Profile, Release
from lowtide.units import DAY, HOUR
from tests.ingest.test_intake import is_news
from tests.support import advice
from tests.support.api import Script
from tests.support.overrides import annotated, in_force
from tests.support.stored import MONDAY, analyzed, flat, refreshed, write

CLUSTER = {"kind": SourceKind.KUBERNETES, "name": "cluster"}


def read(said, level=Level.WORKLOAD):
    found, mistakes = read_values(tuple(own_annotations(said).items()), level, "Deployment")
    return {name: one.value for name, one in found.items()}, mistakes


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("lowtide.io/team", " Site  Reliability\n", {"team": "Site Reliability"}),
        ("Lowtide-Policy", "'Tight' ", {"policy": "tight"}),
        ("lowtide.io/cap_percent", "85 %", {"cap_percent": 85}),
        ("lowtide:capPercent", "92.5", {"cap_percent": 92.5}),
        ("LOWTIDE_IO_CAP_MINUTES", "2h", {"cap_minutes": 120}),
        ("lowtide step hours", "90 minutes", {"step_hours": 1.5}),
        ("lowtide.io/thresholds.min-change-mib", "1Gi", {"min_change_mib": 1024}),
        ("lowtide.io/leak-percent-per-day", "5% a day", {"leak_percent_per_day": 5}),
        ("lowtide.io/policy", "", {}),
        ("example.com/team", "other", {}),
        ("lowtide", "true", {}),
    ],
)
def test_annotations_are_read_as_people_type_them(name, text, expected):
    assert read({name: text}) == (expected, [])


@pytest.mark.parametrize(
    ("name", "text", "help_given"),
    [
        ("cap-percent", "0.9", "It should be greater than or equal to 50."),
        ("cap-percent", "nan", "It should be a finite number."),
        ("cap-minutes", "90%", "It should be a valid integer."),
        ("min-change-mib", "999999999Gi", "less than or equal to 65536."),
        ("cap-precent", "80", "Did you mean lowtide.io/cap-percent?"),
        ("xyz", "1", "one of team, policy, cap-percent, "),
        ("team", "a" * 300, "at most 255 characters."),
    ],
)
def test_a_mistake_is_ignored_and_explained(name, text, help_given):
    found, [mistake] = read({f"lowtide.io/{name}": text, "lowtide.io/step-percent": "20"})
    assert found == {"step_percent": 20}
    assert f"lowtide.io/{name} on the Deployment" in mistake
    assert help_given in mistake


@pytest.mark.parametrize(
    "said",
    [
        {"policy": "cautios"},
        {"polcy": "safe"},
        {"risk": "Cautious"},
        {"Policy": "tight", "policy": "balanced"},
    ],
)
def test_a_mistyped_policy_is_the_cautious_one(organization, said):
    history = annotated(flat(hours=1), namespace={"policy": "tight"}, workload=said)
    assert in_force(write(organization, history)) == {"policy": "cautious"}
    assert "counts as the cautious policy" in mistakes_in([history])[0]


def test_a_namespaces_mistake_is_one_warning():
    histories = [annotated(flat(name, hours=1), namespace={"taem": "a"}) for name in "abc"]
    [warning] = mistakes_in(histories)
    assert warning.startswith("shop/a and 2 more: The annotation lowtide.io/taem on the namespace")


def test_the_most_specific_wins_and_any_annotation_wins_over_a_page(organization):
    history = annotated(
        flat(hours=1),
        namespace={"cap-percent": "60", "cap-minutes": "5", "step-percent": "30"},
        workload={"cap-percent": "70", "cap-minutes": "10"},
        pod={"cap-percent": "80", "cap-minutes": "soon"},
    )
    workload = write(organization, history)
    override_thresholds(organization, workload, {"step_percent": 50, "step_hours": 3})
    found = thresholds_for(organization, workload)
    assert (found.cap_percent, found.cap_minutes, found.step_percent) == (80, 10, 30)
    assert found.step_hours == 3


def test_a_change_is_looked_at_at_once_and_is_no_deploy(organization):
    def poll(**said):
        return annotated(flat(mib=850, hours=6, releases=[Release("a", MONDAY)]), workload=said)

    workload = analyzed(organization, poll(), **CLUSTER)
    shown = Finding.of(organization).filter(withdrawn=False).values_list("kind", flat=True)
    for said, kinds in [({"cap-percent": "80%"}, ["at_cap"]), ({}, [])]:
        write(organization, poll(**said), **CLUSTER)
        assert is_news(organization)
        refreshed(workload)
        assert list(shown.all()) == kinds
        write(organization, poll(**said), **CLUSTER)
        assert not is_news(organization)
    assert not annotations_on(workload).exists()


def test_the_labels_team_returns_when_the_annotation_goes(organization):
    def team(label, **said):
        history = annotated(flat(hours=1, profile=Profile(team=label)), pod=said)
        return write(organization, history).team

    assert team("web", team="payments") == "payments"
    assert team("shop", team="payments") == "payments"
    assert team("shop") == "shop"
    assert team("web") == "web"


def test_an_alert_goes_to_the_annotations_team(organization):
    for team in ("web", "payments"):
        Channel(organization=organization, name=team, kind="webhook", team=team).save()
    kill = Event(queue.now(), EventKind.OOM_KILL, "api-0")
    history = flat(start=kill.at - HOUR, hours=1, events=[kill], profile=Profile(team="web"))
    analyzed(organization, annotated(history, workload={"team": "payments"}))
    assert set(Notice.of(organization).values_list("channel__team", flat=True)) == {"payments"}


def test_what_cannot_see_an_annotation_does_not_undo_it(organization):
    said = {"team": "payments", "policy": "tight"}
    workload = write(organization, annotated(flat(hours=1), workload=said), **CLUSTER)
    labelled = Profile(team="web")
    write(organization, annotated(flat(hours=1), pod={}), **CLUSTER)  # A list that failed.
    write(organization, flat(hours=1, profile=labelled), kind=SourceKind.FILE)
    write(organization, flat(hours=1, profile=labelled))
    Source.of(organization).filter(**CLUSTER).update(paused=True)
    write(organization, annotated(flat(hours=1), workload={}))  # Not on its allowlist.
    assert (in_force(workload), workload.team) == (said, "payments")


def test_the_past_does_not_undo_the_present(organization):
    def read_day(ago, **said):
        start = MONDAY - ago * DAY
        history = annotated(flat(start=start, hours=1), start + HOUR, workload=said)
        return in_force(write(organization, history))

    assert read_day(1) == read_day(2, policy="tight") == {}
    assert read_day(0, team="web") == read_day(1) == {"team": "web"}


def test_the_cluster_wins_over_prometheus_until_its_source_is_deleted(organization):
    def poll(team, **source):
        said = {"team": team} if team else {}
        return write(organization, annotated(flat(hours=1), workload=said), **source).team

    assert [poll("old"), poll("new", **CLUSTER), poll("old")] == ["old", "new", "new"]
    delete_source(Source.of(organization).get(**CLUSTER))
    assert [poll("newer"), poll(None)] == ["newer", ""]


def test_a_source_that_is_deleted_with_its_samples_takes_its_overrides_along(organization):
    workload = write(organization, annotated(flat(hours=1), pod={"team": "a"}), **CLUSTER)
    write(organization, flat(hours=1))
    delete_source(source := Source.of(organization).get(**CLUSTER))
    assert write(organization, flat(hours=1)).team == "a"
    purge(source)
    assert write(organization, flat(hours=1)).team == ""
    assert in_force(workload) == {}


def test_text_that_no_database_holds_is_replaced(organization):
    workload = write(organization, annotated(flat(hours=1), pod={"team": "a\0b", "x\0": "1"}))
    assert workload.team == "a�b"
    assert len(overrides_of(workload).mistakes) == 1


def test_advice_its_backtest_a_replay_the_api_and_the_pages_follow_the_policy(organization, viewer):
    history = advice.workload(2750, days=10, limit=8192, request=6144, profile=advice.KUBERNETES)
    tight = advice.advice_for(history, Policy.TIGHT)
    assert tight.recommended_request_bytes < advice.advice_for(history).recommended_request_bytes
    workload = analyzed(organization, annotated(history, namespace={"policy": "tight"}))
    write(organization, flat(hours=1))

    row = stored_row(workload)
    assert row.advice.recommended_request_bytes == tight.recommended_request_bytes
    assert "tight" in row.backtest["basis"]
    replayed = replay(Workload.of(organization).filter(pk=workload.pk), advice.day(8))
    assert replayed.advice[workload.pk].policy == "tight"
    assert [one["policy"] for one in Script(organization).items("workloads")] == [
        "tight",
        "balanced",
    ]
    page = viewer.get(workload.get_absolute_url()).text
    assert "tight policy</a> of the annotation lowtide.io/policy on the namespace" in page
    assert "except for 1 workload whose" in viewer.get(reverse("reclaim", args=["acme"])).text
