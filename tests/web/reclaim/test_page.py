import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from lowtide.analysis.advice.model import Action, Saving
from lowtide.api.models import create_token
from lowtide.reclaim.models import StoredAdvice
from lowtide.reclaim.preferences import preferences_of
from lowtide.units import DAY, GIB, MIB
from lowtide.web.reclaim.page import LISTS
from tests.support.advised import Clock, advised
from tests.support.stored import MONDAY, analyzed, flat

PAGE = "/o/acme/reclaim/"


def test_the_page_the_email_and_the_api_give_the_same_totals(organization, viewer):
    advised(organization, "api", 10.5, team="shop")
    advised(organization, "portal", 3, team="web", saving=Saving.BILL)
    for query, figures in (("", ["13.5 GiB", "$118", "$32.48"]), ("?team=web", ["3.00 GiB"])):
        for path in (PAGE, f"{PAGE}emails/preview"):
            text = viewer.get(path + query).text
            assert all(figure in text for figure in figures)
            assert ("$32.48" in text) == (not query)
    headers = {"Authorization": f"Bearer {create_token(organization, 'test')}"}
    api = viewer.get("/api/v1/reclaim", headers=headers).json()["reclaimable"]
    assert (api["bytes"], api["bill_monthly"], api["capacity_monthly"]) == (
        13.5 * GIB,
        118.26,
        32.48,
    )


def test_every_list_and_export_opens_for_members_only(organization, viewer, outsider):
    assert "No advice yet" in viewer.get(PAGE).text
    advised(organization)
    for path in (*(f"?show={name}&by=source" for name in LISTS), "export.csv", "export.yaml"):
        assert viewer.get(PAGE + path).status_code == 200
        assert outsider.get(PAGE + path).status_code == 404
    assert "nothing to change" in viewer.get(f"{PAGE}export.yaml?only=accepted").text


def test_a_larger_fleet_takes_no_more_queries(organization, viewer):
    counts = []
    for size in (2, 60):
        for number in range(size):
            advised(organization, f"api-{number}", team=f"team-{number}")
        with CaptureQueriesContext(connection) as queries:
            viewer.get(PAGE)
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_the_workload_page_has_reasons_a_patch_and_the_advised_line(
    organization, viewer, monkeypatch
):
    clock = Clock(monkeypatch, MONDAY + 10 * DAY)
    workload = analyzed(organization, flat(hours=240))
    page = viewer.get(workload.get_absolute_url()).text
    for words in ("peaked at 300 MiB", "oldest replica", "kubectl patch deployment/api"):
        assert words in page
    limit = workload.advice.advice.recommended_limit_bytes
    chart = viewer.get(f"{workload.get_absolute_url()}chart").json()
    assert chart["advised"] == [["advised limit 384 MiB", limit]]
    clock.now += 30 * DAY
    assert "kubectl" not in viewer.get(workload.get_absolute_url()).text


def test_a_request_is_in_the_header_and_the_chart(organization, viewer):
    history = flat(hours=240, limit=4 * GIB)
    history.spans = [history.spans[0]._replace(request_bytes=GIB)]
    url = analyzed(organization, history).get_absolute_url()
    assert "<dt>Request</dt><dd>1 GiB</dd>" in viewer.get(url).text
    chart = viewer.get(f"{url}chart").json()
    assert [size for *_, size in chart["requests"]] == [GIB]
    assert chart["advised"] == [["advised request 352 MiB", 352 * MIB]]


def on_screen(client, workload):
    page = client.get(workload.get_absolute_url()).text
    return {"seen": re.search('name="seen" value="([^"]*)"', page)[1]}


def test_advice_is_accepted_declined_and_opened_again(organization, editor, viewer, outsider):
    workload = advised(organization)
    url, seen = f"{workload.get_absolute_url()}advice", on_screen(editor, workload)
    accept = seen | {"decision": "accepted", "ticket": "https://tickets.example.com/7"}
    assert [one.post(url, accept).status_code for one in (viewer, outsider)] == [403, 404]
    assert outsider.post(url.replace("acme", "other"), accept).status_code == 404
    assert accept["ticket"] in editor.post(url, accept, follow=True).text
    assert "name: api" in editor.get(f"{PAGE}export.yaml?only=accepted").text
    editor.post(url, seen | {"decision": "declined", "reason": "Launch <soon>"})
    assert "2.00 GiB" not in editor.get(PAGE).text
    assert "Launch &lt;soon&gt;" in editor.get(f"{PAGE}?show=aside").text
    editor.post(url, seen)
    assert "2.00 GiB" in editor.get(PAGE).text


def test_a_page_left_open_cannot_decline_the_advice_that_replaced_its_own(organization, editor):
    workload = advised(organization)
    decline = on_screen(editor, workload) | {"decision": "declined", "reason": "Launch"}
    advised(organization, action=Action.RAISE, summary="Raise it.")
    page = editor.post(f"{workload.get_absolute_url()}advice", decline, follow=True).text
    assert "Nothing was saved. The advice has changed since that page was drawn: Raise it." in page
    assert StoredAdvice.of(organization).get().decision == ""


def test_snoozing_keeps_the_ticket(organization, editor):
    workload, ticket = advised(organization), "https://tickets.example.com/7"
    url, seen = f"{workload.get_absolute_url()}advice", on_screen(editor, workload)
    editor.post(url, seen | {"decision": "accepted", "ticket": ticket})
    page = editor.post(url, seen | {"decision": "snoozed", "days": 7}, follow=True).text
    assert f'<a href="{ticket}"' in page
    assert "Snoozed" in page


def test_exclusions_are_previewed_before_they_are_saved(organization, editor):
    for name in ("api", "<b>db"):
        advised(organization, name)
    form = {"exclusions": "prod / shop\nshop/api\nshop api", "preview": ""}
    page = editor.post("/o/acme/settings/reclaim", form)
    assert [(one.pattern, len(one.workloads)) for one in page.context["matches"]] == [
        *(("prod/shop", 2), ("shop/api", 1), ("shop api", 0))
    ]
    assert "prod / shop / &lt;b&gt;db" in page.text
    assert preferences_of(organization).exclusions == ""


@pytest.mark.parametrize(
    "form",
    [
        {"decision": "declined", "reason": " "},
        {"decision": "accepted", "ticket": "javascript:alert(1)"},
        {"decision": "snoozed", "days": "9999"},
    ],
)
def test_a_bad_decision_is_explained_and_not_saved(organization, editor, form):
    workload = advised(organization)
    url, seen = f"{workload.get_absolute_url()}advice", on_screen(editor, workload)
    assert "Nothing was saved" in editor.post(url, seen | form, follow=True).text
    assert StoredAdvice.of(organization).get().decision == ""


def test_prices_are_settings(organization, editor):
    advised(organization)
    url = "/o/acme/settings/reclaim"
    for bad in ({"capacity_gib_hour": "-1"}, {"currency": "euros"}, {"policy": "reckless"}):
        assert "errorlist" in editor.post(url, bad).text
    editor.post(url, {"policy": "tight", "currency": "CHF", "capacity_gib_hour": "0.1"})
    assert preferences_of(organization).policy == "tight"
    assert "146 CHF" in editor.get(PAGE).text


def test_price_fields_are_not_styled_as_table_numbers(editor):
    assert 'class="field number"' not in editor.get("/o/acme/settings/reclaim").text


def test_warnings_are_written_out_and_a_shared_one_only_once(organization, viewer):
    advised(organization, "api", warnings=("No month end.", "It has an autoscaler."))
    advised(organization, "web", warnings=("No month end.",))
    page = viewer.get(PAGE).text
    assert page.count("No month end.") == 1
    assert 'class="caution">It has an autoscaler.<' in page
