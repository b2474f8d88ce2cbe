import re
import time

import numpy as np
import pytest

from lowtide.findings.models import Finding
from lowtide.fleet.annotations import annotations_on
from lowtide.jobs.models import Job
from lowtide.store.models import Chunk
from lowtide.types import Event, EventKind, Metric, Release
from lowtide.units import DAY, GIB, HOUR, MIB
from tests.support.changes import annotated
from tests.support.stored import MONDAY, analyzed, flat, series, write


def chart(client, workload, query=""):
    return client.get(f"{workload.get_absolute_url()}chart?{query}").json()


def values(data):
    return [value for lane in data["lines"] for replica in lane for value in replica["values"]]


@pytest.mark.parametrize("query", ["", "range=7d", "range=1y", "range=24h"])
def test_a_one_sample_spike_survives_at_any_range(organization, viewer, query):
    history = flat(hours=30 * 24)
    history.series[0].values[-100] = 999 * MIB
    drawn = values(chart(viewer, analyzed(organization, history), query))
    assert max(drawn) == 999 * MIB
    assert len(drawn) <= 801


def test_a_gap_is_not_bridged(organization, viewer):
    write(organization, flat(hours=2))
    workload = analyzed(organization, flat(start=MONDAY + 3 * HOUR, hours=2))
    ((replica,),) = chart(viewer, workload)["lines"]
    assert [replica["times"][index] for index in replica["breaks"]] == [MONDAY + 3 * HOUR]


def test_measures_are_offered_and_never_mixed(organization, viewer):
    history = flat(mib=900)
    history.series.append(series("api-0", history.series[0].times, 200 * MIB, Metric.RSS))
    workload = analyzed(organization, history)
    assert set(values(chart(viewer, workload))) == {900 * MIB}
    rss = chart(viewer, workload, "measure=rss")
    assert (rss["measure"], set(values(rss)), len(rss["measures"])) == ("RSS", {200 * MIB}, 2)


def test_many_replicas_become_a_band_that_keeps_the_largest_and_the_chosen(organization, viewer):
    history = flat(hours=2)
    times = history.series[0].times
    history.series = [series(f"pod-{n}", times, (100 + n) * MIB) for n in range(40)]
    data = chart(viewer, analyzed(organization, history), "replica=pod-3")
    drawn = {replica["name"] for lane in data["lines"] for replica in lane}
    assert data["crowded"]
    assert drawn == {"pod-3", *(f"pod-{n}" for n in range(35, 40))}
    assert (data["band"]["low"]["values"][0], data["band"]["high"]["values"][0]) == (
        100 * MIB,
        139 * MIB,
    )


def test_each_limit_is_drawn_for_its_own_time(organization, viewer):
    write(organization, flat(limit=2 * GIB))
    workload = analyzed(organization, flat(start=MONDAY + DAY, replica="new"))
    assert [(start, size) for start, _, size in chart(viewer, workload)["limits"]] == [
        (MONDAY, 2 * GIB),
        (MONDAY + DAY, GIB),
    ]


def test_rollups_are_drawn_where_raw_samples_have_expired(organization, viewer):
    workload = analyzed(organization, flat())
    Chunk.on(workload).delete()
    assert values(chart(viewer, workload, "range=6h")) == [300 * MIB] * 7


@pytest.mark.parametrize("query", ["range=1h", "range=6h", "range=24h", ""])
def test_the_band_spans_replicas_that_are_scraped_seconds_apart(organization, viewer, query):
    history = flat(hours=7)
    times = np.arange(MONDAY, MONDAY + 7 * HOUR, 60)
    history.series = [series(f"pod-{n}", times + 7 * n, (n + 1) * 100 * MIB) for n in range(3)]
    band = chart(viewer, analyzed(organization, history), query)["band"]
    assert (set(band["low"]["values"]), set(band["high"]["values"])) == ({100 * MIB}, {300 * MIB})
    assert band["low"]["breaks"] == band["high"]["breaks"] == []


def test_the_band_lets_go_of_a_replica_that_ended(organization, viewer):
    write(organization, flat(mib=900, hours=1, replica="short"))
    high = chart(viewer, analyzed(organization, flat(hours=2)))["band"]["high"]
    assert high["values"] == [900 * MIB] * 12 + [300 * MIB] * 12


def test_an_annotation_after_the_newest_sample_is_shown(organization, viewer):
    workload = analyzed(organization, flat())
    annotated(workload, "note", MONDAY + DAY + 600, "Just now")
    annotated(workload, "note", MONDAY + 9 * DAY, "Planned")
    data = chart(viewer, workload, "range=1h")
    assert [one["title"] for one in data["annotations"]] == ["Just now"]
    assert data["end"] > MONDAY + DAY + 600
    assert data["tables"].count("after the newest sample") == 2
    assert "Planned" not in chart(viewer, workload, f"end={MONDAY + HOUR}")["tables"]


@pytest.mark.parametrize(
    ("cookie", "zone"),
    [("Asia%2FCalcutta", "Asia/Calcutta"), ("../nowhere", "UTC"), ("localtime", "UTC")],
)
def test_any_time_zone_can_be_chosen(viewer, cookie, zone):
    viewer.cookies["zone"] = cookie
    text = viewer.get("/o/acme/findings/").text
    assert f'data-zone="{zone}"' in text
    assert all(f"<option>{one}</option>" in text for one in ("Asia/Kolkata", "Europe/Oslo", "UTC"))


@pytest.mark.parametrize(
    ("state", "word"),
    [
        ({"open": False}, "Resolved"),
        ({"open": False, "withdrawn": True}, "Withdrawn"),
        ({"response": "snoozed", "snoozed_until": 2**32 - 1}, "Snoozed until"),
        ({"response": "expected"}, "Expected"),
    ],
)
def test_a_banner_is_loud_only_while_its_finding_needs_someone(organization, viewer, state, word):
    workload = analyzed(organization, flat(mib=990))
    finding = Finding.of(organization).get()
    url = f"{workload.get_absolute_url()}?finding={finding.pk}"
    assert f'class="notice {finding.severity}"' in viewer.get(url).text
    Finding.of(organization).update(**state)
    assert re.search(rf'class="notice past">\s*<span[^>]*>{word}', viewer.get(url).text)


def test_old_figures_show_their_age(organization, viewer):
    old = analyzed(organization, flat())
    new = analyzed(organization, flat("cart", start=int(time.time()) - DAY))
    assert "As of" in viewer.get(old.get_absolute_url()).text
    assert "As of" not in viewer.get(new.get_absolute_url()).text


@pytest.mark.parametrize("query", ["start=soon", "start=2027-01-01", "start=1&end=4000000000"])
def test_a_bad_range_is_explained(organization, viewer, query):
    workload = analyzed(organization, flat())
    response = viewer.get(f"{workload.get_absolute_url()}chart?{query}")
    assert response.status_code == 400
    assert "is not a time" in response.text or "A range must" in response.text


def test_a_kill_opens_on_that_replicas_last_hour_with_its_reason_and_the_last_change(
    organization, viewer
):
    kill = Event(MONDAY + 20 * HOUR, EventKind.OOM_KILL, "api-0", "OOMKilled, exit 137")
    releases = [Release("a", MONDAY, "api:1"), Release("b", MONDAY + HOUR, "api:2")]
    analyzed(organization, flat(events=[kill], releases=releases))
    target = viewer.get(Finding.of(organization).get(kind="kills").get_absolute_url()).url
    assert "start=2026-04-06T19%3A00%3A00Z" in target
    assert "replica=api-0" in target
    text = viewer.get(target).text
    assert "OOMKilled, exit 137" in text
    assert f"incidents/{kill.at}/?replica=api-0" in text
    assert re.search("The last change before it was “.*2”, at .*6 Apr, 01:00", text)


def test_one_click_explains_a_step(organization, editor, viewer):
    write(organization, flat(hours=72))
    workload = analyzed(organization, flat(mib=600, start=MONDAY + 3 * DAY, hours=72))
    step = Finding.of(organization).get(kind="step")
    assert "Unexplained" in editor.get("/o/acme/findings/?state=all").text
    assert viewer.post(f"{step.get_absolute_url()}annotate").status_code == 403
    for _ in range(2):
        page = editor.post(f"{step.get_absolute_url()}annotate", follow=True)
    assert annotations_on(workload).get().start == step.start
    assert "Unexplained" not in page.text


def test_snoozing_moves_a_finding_to_its_own_list(organization, editor):
    analyzed(organization, flat(mib=990))
    url = Finding.of(organization).get().get_absolute_url()
    editor.post(f"{url}respond", {"response": "snoozed", "days": 7, "note": "<b>After the sale"})
    assert editor.get("/o/acme/findings/").context["findings"] == []
    assert "&lt;b&gt;After the sale" in editor.get("/o/acme/findings/?state=muted").text


def test_thresholds_are_checked_and_stored(organization, editor):
    url = f"{analyzed(organization, flat()).get_absolute_url()}settings"
    assert "less than or equal to 100" in editor.post(url, {"cap_percent": 400}).text
    editor.post(url, {"cap_percent": 80})
    assert editor.get(url).context["form"].initial == {"cap_percent": 80}


def test_a_workload_says_so_while_its_analysis_keeps_failing(organization, viewer):
    workload = write(organization, flat(hours=1))
    assert "analysis has failed" not in viewer.get(workload.get_absolute_url()).text
    Job.of(organization).update(failures=3)
    assert "analysis has failed 3 times in a row" in viewer.get(workload.get_absolute_url()).text
