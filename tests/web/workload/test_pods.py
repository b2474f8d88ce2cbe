import re
from dataclasses import replace
from html import unescape

import pytest

from lowtide.store.models import Chunk
from lowtide.types import Event, EventKind, History, Profile, Release, Runtime, Span, WorkloadKey
from lowtide.units import DAY, GIB, HOUR, MIB, MINUTE
from tests.support.stored import MONDAY, analyzed, flat, series, write

END = MONDAY + DAY
KEY = WorkloadKey("prod", "shop", "Deployment", "api", "app")


def running(*pods, key=KEY, **rest):
    """From (name, release, start, end, MiB)."""
    history = History(key, **rest)
    for name, release, start, end, mib in pods:
        history.series.append(series(name, range(start, end + 1, 300), mib * MIB))
        history.spans.append(Span(name, start, end, GIB, GIB, None, start, release, f"n-{name}"))
    for release in {pod[1] for pod in pods}:
        at = min(pod[2] for pod in pods if pod[1] == release)
        history.releases.append(Release(release, at, f"example.com/api:{release}"))
    return history


def on(release, count, start, end=END):
    return [(f"{release}-{n}", release, start, end, 300) for n in range(count)]


def chart(client, workload, query=""):
    return client.get(f"{workload.get_absolute_url()}chart?{query}").json()


def rows(data):
    found = re.findall(r"<tr data-pod.*?</tr>", data["pods"], re.S)
    return [" ".join(re.sub("<.*?>", " ", row).split()) for row in found]


def names(data):
    return [row.split()[0] for row in rows(data)]


def link(data, text):
    return unescape(re.search(f'href="([^"]+)">{text}', data["pods"])[1])


def test_a_row_has_the_pods_figures_and_running_ones_come_first(organization, viewer):
    old, new = ("old", "v1", MONDAY, END - 5 * HOUR, 700), ("new", "v2", END - 5 * HOUR, END, 256)
    kills = [Event(MONDAY + n * HOUR, EventKind.OOM_KILL, "old") for n in (2, 3)]
    history = running(old, new, events=kills)
    history.series[1].values[-3] = 512 * MIB
    workload = analyzed(organization, history)
    assert rows(chart(viewer, workload)) == [
        "new api:v2 n-new 5 hours 256 MiB 512 MiB 50% – Last seen 7 Apr, 00:00",
        "old api:v1 n-old 16 hours – 700 MiB 68% OOMKilled ×2 Gone 6 Apr, 19:00",
    ]
    assert rows(chart(viewer, workload, f"start={MONDAY}&end={MONDAY + HOUR}")) == [
        "old api:v1 n-old 1 hour 700 MiB 700 MiB 68% – Gone since then"
    ]
    Chunk.on(workload).delete()
    assert rows(chart(viewer, workload))[0].endswith("512 MiB 50% – Last seen 7 Apr, 00:00")


def test_a_peak_is_held_against_the_limit_of_its_time(organization, viewer):
    write(organization, flat(mib=1536, limit=2 * GIB))
    workload = analyzed(organization, flat(mib=512, start=END))
    assert "1.5 GiB 75%" in rows(chart(viewer, workload))[0]


def test_thousands_of_pods_are_paged_sorted_and_searched_and_the_picked_one_stays(
    organization, viewer
):
    starts = enumerate(range(MONDAY, MONDAY + 1200 * 600, 600))
    runs = [(f"run-{n}", "v1", start, start + 300, 100 + n % 900) for n, start in starts]
    workload = write(organization, running(*runs, key=KEY._replace(kind="CronJob")))
    data = chart(viewer, workload, "range=30d&sort=-peak&page=2&replica=run-3")
    assert names(data) == ["run-3", *(f"run-{n}" for n in range(849, 799, -1))]
    assert "1,200 in this range" in data["pods"]
    assert not chart(viewer, workload, "range=6h")["crowded"]
    found = chart(viewer, workload, "range=30d&find=N-RUN-119&sort=name&page=x")
    assert names(found) == ["run-119", *(f"run-119{n}" for n in range(10))]


def test_each_swatch_is_its_pods_line(organization, viewer):
    pods = [(f"pod-{n}", "v1", END - HOUR, END, 100 + n) for n in range(20)]
    data = chart(viewer, analyzed(organization, running(*pods)))
    swatches = re.findall(r'data-line="(\d+)"></span>([\w-]+)', data["pods"])
    assert [data["lines"][int(line)][0]["name"] for line, _ in swatches] == names(data)[:5]


def test_a_pod_that_died_before_any_sample_is_listed_as_text(organization, viewer):
    crash = Event(MONDAY + HOUR, EventKind.CRASH, "<b>", "exit code 1")
    data = chart(viewer, analyzed(organization, flat(events=[crash])), "replica=<i>")
    assert rows(data)[1] == "&lt;b&gt; – – – Crashed Gone 6 Apr, 01:00"
    assert "&lt;i&gt; has no samples in this range" in data["pods"]


def test_a_sidecar_is_linked_in_the_same_view(organization, other_organization, viewer):
    app = analyzed(organization, running(*on("v1", 1, MONDAY)))
    proxy = write(organization, replace(flat(), key=KEY._replace(container="proxy")))
    write(organization, replace(flat(), key=KEY._replace(container="far", namespace="other")))
    write(other_organization, replace(flat(), key=KEY._replace(container="far")))
    data = chart(viewer, app, "range=6h&replica=v1-0&team=a&finding=3")
    assert link(data, "proxy") == f"{proxy.get_absolute_url()}?team=a&range=6h&replica=v1-0"
    assert ">far<" not in data["pods"]


SLOW_ROLL = [(f"v2-{n}", "v2", END - (n + 1) * 45 * MINUTE, END, 300) for n in range(2)]
NOT_CANARIES = {
    "a rolling deploy": on("v1", 4, MONDAY) + on("v2", 1, END - 10 * MINUTE),
    "a slow rolling deploy": on("v1", 4, MONDAY) + SLOW_ROLL,
    "a stuck old pod": on("v1", 1, MONDAY) + on("v2", 4, END - 9 * HOUR),
    "half and half": on("v1", 1, MONDAY) + on("v2", 1, END - 9 * HOUR),
    "a pod left by a rollback": [
        ("first", "v1", MONDAY, MONDAY + HOUR, 300),
        ("left", "v2", MONDAY + HOUR, END, 300),
        *on("v2", 3, MONDAY + HOUR, MONDAY + 5 * HOUR),
        *on("v1", 4, MONDAY + 5 * HOUR),
    ],
}


@pytest.mark.parametrize("case", NOT_CANARIES)
def test_two_releases_side_by_side_are_not_always_a_canary(organization, viewer, case):
    data = chart(viewer, analyzed(organization, running(*NOT_CANARIES[case])))
    assert "Canary" not in data["pods"]


def test_a_canary_is_named_through_its_restarts_and_can_be_compared(organization, viewer):
    history = running(*on("v1", 4, MONDAY), *on("v2", 1, END - 9 * HOUR))
    restart, whole = END - 5 * MINUTE, history.spans.pop()
    history.spans += [
        whole._replace(end=restart - 1),
        whole._replace(start=restart, started_at=restart),
    ]
    data = chart(viewer, analyzed(organization, history))
    assert [row.split()[0] for row in rows(data) if "Canary" in row] == ["v2-0"]
    report = viewer.get(link(data, "Compare it")).context["report"]
    assert report.title == "api/app: canary against stable"


@pytest.mark.parametrize(("stable", "canary"), [("api-primary", "api"), ("api", "api-canary")])
def test_a_canary_may_be_a_workload_of_its_own(organization, viewer, stable, canary):
    stable, canary = (analyzed(organization, flat(name, hours=2)) for name in (stable, canary))
    own, other = chart(viewer, canary), chart(viewer, stable)
    assert "Canary" in rows(own)[0]
    assert "Canary" not in rows(other)[0]
    assert link(own, "Compare the two") == link(other, "Compare the two")
    report = viewer.get(link(own, "Compare the two")).context["report"]
    assert report.title == f"{stable}: canary against stable"


def test_kills_and_crashes_are_marked_in_the_fields_words_and_lead_to_their_incidents(
    organization, viewer
):
    events = [
        Event(MONDAY + HOUR, EventKind.OOM_KILL, "api-0"),
        Event(MONDAY + 3 * HOUR, EventKind.CRASH, "api-0", "Error, exit code 3"),
        *(Event(MONDAY + 5 * HOUR + n, EventKind.CRASH, "api-0", "exit code 1") for n in range(9)),
    ]
    workload = write(organization, flat(events=events, profile=Profile(runtime=Runtime.JVM)))
    data = chart(viewer, workload, "team=a")
    marks = [(one["label"], one["count"]) for one in data["kills"]]
    assert marks == [("OOMKilled", 1), ("Out of heap", 1), ("Crashed", 9)]
    incident = f"{workload.get_absolute_url()}incidents/{MONDAY + HOUR}/?team=a&replica=api-0"
    assert data["kills"][0]["url"] == link(data, "OOMKilled") == incident


def test_an_exit_resets_the_age_and_one_after_the_last_sample_is_shown(organization, viewer):
    exits = [Event(at, EventKind.OOM_KILL, "v1-0") for at in (END - 3 * HOUR, END + 10)]
    data = chart(viewer, analyzed(organization, running(*on("v1", 1, MONDAY), events=exits)))
    assert "3 hours" in rows(data)[0]
    assert "OOMKilled ×2" in rows(data)[0]
