import email
import re
from email.policy import default

import numpy as np
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from lowtide.analysis.advice.model import Action
from lowtide.changes.models import Comparison
from lowtide.findings.models import Finding
from lowtide.fleet.annotations import save_annotation
from lowtide.fleet.models import Annotation, SourceKind
from lowtide.ingest.intake import source_named
from lowtide.reports import past
from lowtide.reports.message import compose, new_message_id
from lowtide.reports.past import report_until
from lowtide.reports.week import Week
from lowtide.types import Event, EventKind, Span
from lowtide.units import DAY, GIB, MIB, WEEK, iso
from tests.support.advised import Clock, advised, decided
from tests.support.stored import MONDAY, analyzed, flat, series


def report(organization, end=MONDAY, **filters):
    return report_until(Week(organization, end - WEEK, end, filters=filters))


def section(text, title):
    return text.partition(f"\n{title}\n")[2].partition("\n\n")[0]


def judged(workload, title, at, verdict, **results):
    own = {"organization": workload.organization}
    annotation = Annotation(**own, kind="allocator", title=title, start=at)
    save_annotation(annotation, [workload])
    change = {"workload": workload, "annotation": annotation, "at": at, "decided_at": at}
    Comparison(**own, **change | {"result": {}} | results, verdict=verdict).save()


def test_the_message_has_text_html_attached_charts_and_a_csv(organization):
    analyzed(organization, flat(hours=240))
    raw = compose(report(organization, MONDAY + 10 * DAY), new_message_id())
    assert raw.isascii()
    assert max(map(len, raw.split(b"\r\n"))) <= 78
    message = email.message_from_bytes(raw, policy=default)
    assert re.match(r"Acme: 0\.6\d GiB reclaimable, \$\d", message["Subject"])
    parts = {part.get_content_type(): part for part in message.walk()}
    assert list(parts) == [
        *("multipart/mixed", "multipart/alternative", "text/plain"),
        *("multipart/related", "text/html", "image/png", "text/csv"),
    ]
    html = parts["text/html"].get_content()
    assert re.findall(r'src="([^"]*)', html) == [f"cid:{parts['image/png']['Content-ID'][1:-1]}"]
    assert not re.search(r"<script|<style|<link|url\(", html)
    assert parts["image/png"].get_content().startswith(b"\x89PNG")
    assert "Cut the request and limit from 1 GiB" in parts["text/plain"].get_content()


def test_names_stay_text(organization):
    organization.name = "Zürich\r\nBcc: x@example.com"
    advised(organization, "<img src=x> & co")
    built = report(organization)
    assert "<img src=x>" not in built.html
    assert "<img src=x> & co" in built.text
    message = email.message_from_bytes(compose(built, new_message_id()), policy=default)
    assert message["Bcc"] is None
    assert message["Subject"].startswith("Zürich Bcc")


def test_a_teams_email_names_only_its_workloads(organization, other_organization):
    advised(organization, "ours", 2, team="shop")
    advised(organization, "neighbours", 4, team="search")
    advised(other_organization, "strangers", 8, team="shop")
    built = report(organization, team="shop")
    assert built.subject.startswith("Acme / shop: 2.00 GiB")
    assert not re.search("neighbours|strangers", built.html + built.text + built.csv.decode())


def test_trouble_and_advice_follow_the_week(organization):
    history = flat(hours=30 * 24)
    times = history.series[0].times
    history.series = [series("api-0", times, np.where(times < MONDAY + 20 * DAY, 300, 1000) * MIB)]
    analyzed(organization, history)
    before, during = (report(organization, MONDAY + day * DAY) for day in (15, 25))
    assert section(before.text, "AT ITS CAP OR LEAKING") == "Nothing was."
    assert "1. Cut 1 workload" in before.text
    assert "api (prod / shop): At its cap." in section(during.text, "AT ITS CAP OR LEAKING")
    assert during.subject == "Acme: 0 GiB reclaimable, 1 workload to fix"
    assert "no longer advised" in during.text
    assert "No workload had samples" in report(organization, MONDAY - DAY).text
    assert "The newest sample is from 5 May 2026" in report(organization, MONDAY + 60 * DAY).text


def test_a_fleet_too_large_to_replay_says_so(organization, monkeypatch):
    analyzed(organization, flat(hours=20 * 24))
    monkeypatch.setattr(past, "MOST_REPLAYED_SAMPLES", past.SAMPLES_PER_WORKLOAD + 5000)
    text = report(organization, MONDAY + 10 * DAY).text
    assert "1 workload rest on later samples" in text
    assert "no figure from last week" in text


def test_the_email_says_why_there_is_nothing_to_reclaim(organization):
    analyzed(organization, flat("unlimited", hours=240, limit=None))
    analyzed(organization, flat("young", start=MONDAY + 9 * DAY))
    text = report(organization, MONDAY + 10 * DAY).text
    assert "Not counted: 1 workload waiting for more data" in text
    assert "1 workload with no known limit or request." in text


def test_an_expected_finding_is_left_out(organization):
    analyzed(organization, flat(mib=1000))
    assert "to fix" in report(organization, MONDAY + DAY).subject
    Finding.of(organization).update(response="expected")
    assert "to fix" not in report(organization, MONDAY + DAY).subject


def test_a_change_of_the_total_is_labelled_so(organization):
    fewer = {"change_percent": -20, "result": {"per_replica_percent": 60}}
    judged(advised(organization), "Two pods", MONDAY, "improved", **fewer)
    assert "Improved −20% in total. After" in report(organization, MONDAY + 6 * DAY).text


def test_verdicts_and_incidents_follow_the_week(organization):
    workload = advised(organization)
    judged(
        workload, "jemalloc", MONDAY, "regressed", decided_at=MONDAY + 8 * DAY, change_percent=17
    )
    incident = {"kind": "incident", "title": "Checkout was down", "start": MONDAY}
    save_annotation(Annotation(organization=organization, **incident), [workload])
    texts = [report(organization, MONDAY + day * DAY).text for day in (-1, 6, 13, 20)]
    assert ["Regressed +17%. After “jemalloc”" in text for text in texts] == [
        False,
        True,
        True,
        False,
    ]
    assert ["Checkout was down" in text for text in texts] == [False, True, False, False]
    assert "Review 1 change" in texts[1]


def test_an_oom_kill_after_a_cut_comes_first_everywhere(organization, viewer, monkeypatch):
    Clock(monkeypatch, MONDAY + 10 * DAY)
    history = flat(hours=240, events=[Event(MONDAY + 9 * DAY, EventKind.OOM_KILL, "api-0")])
    cut, end = MONDAY + 8 * DAY, history.spans[0].end
    history.spans = [Span("api-0", MONDAY, cut - 1, 4 * GIB), Span("api-0", cut, end, GIB)]
    workload = analyzed(organization, history)
    built = report(organization, end)
    assert built.subject.endswith("1 OOMKilled after a cut")
    assert "1. Undo 1 cut" in built.text
    assert "OOMKilled on 15 Apr" in section(built.text, "THIS WEEK’S INCIDENTS")
    for url in ("/o/acme/reclaim/", workload.get_absolute_url()):
        assert re.search('role="alert">.*OOMKilled after its limit was cut', viewer.get(url).text)


def test_a_silent_source_is_named_and_not_counted(organization):
    source = source_named(organization, SourceKind.PROMETHEUS, "metrics")
    source.newest_sample, source.failures, source.error = MONDAY - 5 * DAY, 9, "Token refused."
    source.save()
    advised(organization, source=source)
    built = report(organization)
    assert built.subject == "Acme: 0 GiB reclaimable"
    assert "No samples since 1 Apr" in section(built.text, "SOURCES THAT WENT SILENT")
    assert "Token refused." in built.html


def test_a_larger_fleet_takes_no_more_queries(organization):
    counts = []
    for size in (6, 40):
        for number in range(size):
            advised(organization, f"api-{number}")
        with CaptureQueriesContext(connection) as queries:
            report(organization, MONDAY + WEEK)
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_each_step_says_which_teams_to_ask(organization):
    advised(organization, "roomy", team="search")
    full = analyzed(organization, flat("full", mib=1000))
    full.team = "checkout"
    full.save()
    steps = section(report(organization, MONDAY + DAY).text, "WHAT TO DO THIS WEEK")
    assert re.findall(r"(\w+) 1 workload.* Ask (\w+)", steps) == [
        ("Fix", "checkout"),
        ("Raise", "checkout"),
        ("Cut", "search"),
    ]
    assert "Ask" not in report(organization, MONDAY + DAY, team="checkout").text


def test_a_relapse_that_a_later_change_mended_needs_no_review(organization):
    workload = advised(organization)
    judged(workload, "Fewer workers", MONDAY, "relapsed")
    judged(workload, "jemalloc", MONDAY + 2 * DAY, "improved")
    before, after = (report(organization, MONDAY + day * DAY).text for day in (1, 3))
    assert "Review 1 change" in before
    assert "Review" not in after
    assert "Relapsed, and improved since." in after


def test_a_cut_that_rests_on_old_samples_says_so(organization):
    advised(organization, "stale", based_on_end=iso(MONDAY - 9 * DAY), warnings=("No month end.",))
    advised(organization, "fresh", warnings=("No month end.",))
    text = report(organization).text
    assert re.findall(r"Its samples end on (.*)\.", text) == ["2026-03-28"]
    assert re.findall(r".*No month end\.", text) == ["For each of these: No month end."]


def test_an_old_export_does_not_head_this_weeks_email(organization):
    advised(organization, "ancient", 500, based_on_end="2013-08-31T00:00:00Z")
    advised(organization, "fresh")
    built = report(organization)
    assert built.subject.startswith("Acme: 2.00 GiB reclaimable")
    assert "ancient" not in built.text
    assert "1 workload whose samples ended over two weeks ago" in built.text


@pytest.mark.parametrize(("action", "step"), [(Action.RAISE, "Raise"), (Action.FIX_FIRST, "Fix")])
def test_advice_with_no_finding_still_needs_doing(organization, action, step):
    advised(organization, action=action, reclaimable_bytes=None)
    built = report(organization)
    assert f"1. {step} 1 workload" in built.text
    assert "Nothing needs doing" not in built.text + built.html


def test_small_cuts_and_declined_ones_are_not_called_unsafe(organization):
    workloads = [advised(organization, f"api-{number}", 1 / 32) for number in range(8)]
    small = report(organization)
    assert "1. Cut 8 workloads to free 0.25 GiB" in small.text
    assert "Cuts of under 64 MiB, in 8 workloads, would free 0.25 GiB." in small.html
    for workload in workloads:
        decided(workload, "declined")
    declined = report(organization)
    assert "No cut is open: 8 set aside" in declined.text
    assert "safe" not in small.html + small.text + declined.html + declined.text


def test_a_workload_with_two_regressions_is_named_once(organization):
    workload = advised(organization)
    for day in (0, 1):
        judged(workload, f"v{day}", MONDAY + day * DAY, "regressed")
    assert "did not last: api.\n" in report(organization, MONDAY + 2 * DAY).text
