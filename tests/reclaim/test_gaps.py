"""Where an allocator change would pay, and the way from a row to a rollout."""

import html
import re

from django.db import connection
from django.test.utils import CaptureQueriesContext

from lowtide.analysis.advice.model import AllocatorGap, Saving
from lowtide.api.models import create_token
from lowtide.changes.expected_workloads import expected
from lowtide.changes.models import Rollout
from lowtide.fleet.models import Workload
from lowtide.reclaim.preferences import save_preferences
from lowtide.reclaim.totals import totals
from lowtide.reports.past import report_until
from lowtide.reports.week import Week
from lowtide.units import GIB, WEEK
from tests.support.advised import Clock, advised, decided
from tests.support.stored import MONDAY

PAGE = "/o/acme/reclaim/"


def with_gap(organization, name, gib, measured=True, **more):
    gap = AllocatorGap(int(gib * GIB / 2), int(gib * GIB), measured, "It holds <some>.")
    return advised(organization, name, 1, allocator_gap=gap, **more)


def listed(client, organization, query=""):
    headers = {"Authorization": f"Bearer {create_token(organization, f'test{query}')}"}
    return client.get(f"/api/v1/reclaim/allocator-gaps{query}", headers=headers).json()["items"]


def test_one_ranking_on_the_page_in_the_email_and_in_the_api(organization, viewer, monkeypatch):
    Clock(monkeypatch, MONDAY)
    with_gap(organization, "parser", 3, team="search")
    with_gap(organization, "portal", 1, measured=False, saving=Saving.BILL)
    decided(with_gap(organization, "mailer", 2), "declined")
    with_gap(organization, "tiny", 0.01)
    with_gap(organization, "vendor", 9)
    save_preferences(organization, {"exclusions": "vendor"})
    items = listed(viewer, organization)
    assert [(x["workload"], x["measured"], x["monthly"]) for x in items] == [
        ("portal", False, 39.42),
        ("parser", True, 9.28),
        ("mailer", True, 6.19),
    ]
    report = report_until(Week(organization, MONDAY - WEEK, MONDAY))
    pages = [viewer.get(PAGE + path).text for path in ("", "allocators")]
    for text in (*pages, report.html, report.text):
        section = re.split("(?i)where an allocator change would pay", text)[1]
        assert "5 GiB in 2 workloads, and an estimated 1 GiB in 1 workload" in section
        assert re.findall(r"\$[\d.]+", section)[:3] == ["$39.42", "$9.28", "$6.19"]
        assert ("<some>" in section) == (text is report.text)
        assert f"/workloads/{items[0]['workload_id']}/#remedies" in section
    assert totals(organization, Workload.of(organization)).reclaimable.bytes == 3 * GIB
    assert [x["workload"] for x in listed(viewer, organization, "?team=search")] == ["parser"]
    assert "portal" not in viewer.get(f"{PAGE}allocators?team=search").text


def test_more_gaps_take_no_more_queries(organization, viewer):
    counts = []
    for size in (2, 8):
        for number in range(size):
            with_gap(organization, f"api-{number}", 1)
        with CaptureQueriesContext(connection) as queries:
            text = viewer.get(PAGE).text
        counts.append(len(queries))
    assert (counts[0], "See all 8" in text) == (counts[1], True)


def test_a_row_leads_to_its_trial_and_to_a_rollout(organization, editor, viewer):
    odd, other = with_gap(organization, "a[1],b", 2), with_gap(organization, "parser", 1)
    with_gap(organization, "a1", 0)
    assert "lowtide trial" in viewer.get(odd.get_absolute_url()).text.split('id="allocator"')[1]
    assert "rollouts/new" not in viewer.get(PAGE).text
    links = re.findall(r'href="([^"]*rollouts/new[^"]*)"', editor.get(PAGE).text)
    both, first, second = map(html.unescape, links)

    def plan(link, name):
        targets = editor.get(link).context["form"].initial["targets"]
        page = editor.post(link, {"name": name, "targets": targets}, follow=True)
        rollout = Rollout.of(organization).get(name__iexact=name)
        assert "2 GiB<small>measured" in page.text
        return expected(rollout, Workload.of(organization).order_by("pk")).waiting

    assert plan(both, "mimalloc") == [odd.pk, other.pk]
    assert plan(first, "jemalloc") == [odd.pk]
    assert plan(second, "JEMALLOC") == [odd.pk, other.pk]
    assert editor.get(f"{first}x&workload={10**30}").context["form"].initial["targets"] == ""
