import csv
import io
import re

import pytest
from django.utils.html import strip_tags

from lowtide.analysis.verdicts.result import Verdict
from lowtide.changes.models import Comparison, Share
from lowtide.changes.progress import estimates_of
from lowtide.fleet.annotations import annotations_on
from lowtide.fleet.models import Workload
from lowtide.store.models import Chunk
from lowtide.units import HOUR, format_percent, iso
from tests.support.changes import FIXED_ON_DAY_4, annotated, comparison_at, day, deployed
from tests.support.stored import analyzed, flat, refreshed


@pytest.fixture
def api(organization):
    return analyzed(organization, deployed(FIXED_ON_DAY_4))


@pytest.fixture
def url(api):
    return comparison_at(api, day(4)).get_absolute_url()


def test_the_page_leads_with_the_sentence_and_owns_up_to_what_was_not_checked(api, url, viewer):
    annotated(api, "incident", day(2), "Checkout timed out")
    page = viewer.get(url)
    assert page.text.index("Improved") < page.text.index("at equal age") < page.text.index("By age")
    rows = dict(page.context["rows"])
    assert (rows["Incidents"], rows["Latency"]) == (["1", "0"], ["not checked"] * 2)
    marks = page.context["drawing"]["calendar"]["annotations"]
    assert "Checkout timed out" in [mark["title"] for mark in marks if not mark["folded"]]


@pytest.mark.parametrize("at", [day(-400), day(0), day(2.5), day(8), day(900)])
def test_any_annotation_at_any_time_has_a_page(api, viewer, at):
    note = annotated(api, "note", at)
    assert viewer.get(f"/o/acme/changes/{note.pk}/{api.pk}/").status_code == 200


def test_an_outsider_sees_nothing(url, outsider):
    assert outsider.get(url).status_code == 404
    assert outsider.get(url.replace("acme", "other")).status_code == 404


def test_the_page_outlives_the_raw_samples(api, url, viewer):
    Chunk.on(api).delete()
    refreshed(api)
    page = viewer.get(url)
    assert "Improved" in page.text
    assert page.context["drawing"]["calendar"]["lines"]


def test_only_the_window_that_was_changed_is_set_by_hand(api, url, editor, viewer):
    shown = {name: iso(time) for name, time in editor.get(url).context["form"].initial.items()}
    changed = shown | {"before_start": iso(day(3))}
    assert viewer.post(url, changed).status_code == 403
    assert editor.post(url, changed).status_code == 302
    assert list(comparison_at(api, day(4)).windows) == ["before"]
    editor.post(url, shown | {"reset": ""})
    assert comparison_at(api, day(4)).windows == {}


@pytest.mark.parametrize(
    ("start", "end", "reason"),
    [
        (3, 2, "must end after"),
        (-9, -8, "no raw samples"),
        (2, None, "both ends"),
        (5, 6, "lies after"),
    ],
)
def test_a_bad_window_is_refused_and_loses_nothing(api, url, editor, start, end, reason):
    typed = {"before_start": iso(day(start)), "before_end": iso(day(end)) if end else ""}
    assert reason in editor.post(url, typed).text
    assert comparison_at(api, day(4)).verdict == "improved"


def test_exports_carry_the_verdict_and_the_incidents(api, url, viewer):
    annotated(api, "incident", day(2))
    markdown = viewer.get(url, {"export": "md"}).text
    assert "**Improved.**" in markdown
    assert markdown.endswith("|\n| Incidents | 1 | 0 |\n")
    rows = csv.DictReader(io.StringIO(viewer.get(url, {"export": "csv"}).text))
    values = {(row["side"], row["figure"]): row["value"] for row in rows}
    assert (values["", "verdict"], values["Before", "incidents"]) == ("improved", "1")


def test_a_deploy_seen_only_in_the_samples_is_one_click_from_a_verdict(organization, editor):
    api = analyzed(organization, deployed(FIXED_ON_DAY_4, reported=False))
    chart = f"/o/acme/workloads/{api.pk}/chart"
    assert f'value="{day(4)}"' in editor.get(chart).json()["tables"]
    for _ in range(2):
        page = editor.post(f"/o/acme/workloads/{api.pk}/compare", {"at": day(4)}, follow=True)
    assert "Improved" in page.text
    assert annotations_on(api).count() == 1
    assert f'name="at" value="{day(4)}"' not in editor.get(chart).json()["tables"]


def test_the_workload_page_unfolds_and_links_the_deploy_that_mattered(api, url, viewer):
    chart = viewer.get(f"/o/acme/workloads/{api.pk}/chart").json()
    assert [mark["start"] for mark in chart["annotations"] if not mark["folded"]] == [day(4)]
    badge = f'<a class="badge improved" href="{url}">'
    assert badge in chart["tables"]
    assert badge in viewer.get(api.get_absolute_url()).text  # On the step that it explains.


def test_incidents_are_not_checked_where_nothing_records_them(organization, viewer):
    plain = analyzed(organization, flat())
    note = annotated(plain, "config", day(0) + 12 * HOUR)
    rows = viewer.get(f"/o/acme/changes/{note.pk}/{plain.pk}/").context["rows"]
    assert ("Incidents", ["not checked"] * 2) in rows


def test_deleting_from_the_comparison_leads_back_to_the_list(api, url, editor):
    pk = comparison_at(api, day(4)).annotation_id
    page = editor.post(f"/o/acme/annotations/{pk}/delete", {"next": url}, follow=True)
    assert page.redirect_chain[-1][0] == "/o/acme/changes/"


def test_a_side_that_grew_while_the_page_was_open_stays_automatic(organization, editor):
    whole = deployed(FIXED_ON_DAY_4)
    api = analyzed(organization, whole.between(0, day(6)))
    url = comparison_at(api, day(4)).get_absolute_url()
    shown = {name: iso(time) for name, time in editor.get(url).context["form"].initial.items()}
    hidden = {f"initial-{name}": time for name, time in shown.items()}
    analyzed(organization, whole)
    editor.post(url, shown | hidden | {"before_start": iso(day(3))})
    assert list(comparison_at(api, day(4)).windows) == ["before"]


def test_the_page_has_one_figure_and_the_raw_change(api, url, viewer):
    result, text = comparison_at(api, day(4)).details, strip_tags(viewer.get(url).text)
    expected = {format_percent(result.change_percent), format_percent(result.raw_change_percent)}
    assert set(re.findall(r"[−+]\d+%", text)) == expected
    assert not re.search(r"\b(life|lives)\b", text)


def test_a_verdict_with_no_figure_reads_well_on_its_page_and_in_the_list(organization, viewer):
    history = deployed([600, 400]).between(day(0.9), day(1.1))
    history.spans = [span._replace(started_at=None) for span in history.spans]
    url = comparison_at(analyzed(organization, history), day(1)).get_absolute_url()
    assert "No age was seen on both sides" in viewer.get(url).text
    assert "% raw</small>" in viewer.get("/o/acme/changes/?all=1").text
    assert "None" not in viewer.get(url, {"export": "md"}).text


def test_shared_links_and_their_exports_say_simulated_and_set_by_hand(api, url, editor, client):
    Workload.of(api.organization).update(simulated=True)
    editor.post(url, {"before_start": iso(day(2)), "before_end": iso(day(4))})
    editor.post(url + "share")
    editor.post(f"/o/acme/workloads/{api.pk}/variants?a-release=v3&b-release=v4")
    change, variants = Share.of(api.organization).order_by("pk")
    for query in ({}, {"export": "md"}, {"export": "csv"}):
        assert "set by hand" in client.get(change.url, query).text
        for share in (change, variants):
            assert "simulated" in client.get(share.url, query).text.lower()


def test_the_heading_does_not_repeat_a_name_that_the_image_shares(api, url, viewer):
    deploy = comparison_at(api, day(4)).annotation
    deploy.title = f"{api.name} v2 → v3"
    deploy.save()
    assert viewer.get(url).context["report"].title == f"{api}: v2 → v3"


def test_an_early_fall_of_all_memory_can_be_pooled(api):
    early = Comparison.of(api.organization_id).filter(pk=comparison_at(api, day(4)).pk)
    early.update(verdict=Verdict.TOO_EARLY, change_percent=-100)
    (estimate,) = estimates_of(early).values()
    assert estimate.change_percent == -100
