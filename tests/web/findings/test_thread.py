"""Responses to a finding, and the thread that keeps them."""

import pytest

from lowtide.findings.models import Finding
from lowtide.types import Event, EventKind
from lowtide.units import HOUR
from tests.support.stored import MONDAY, analyzed, flat


@pytest.fixture
def finding(organization):
    analyzed(organization, flat(mib=990, hours=6))
    return Finding.of(organization).get()


def say(client, finding, response, note="", **rest):
    url = f"{finding.get_absolute_url()}respond"
    reply = client.post(url, {"response": response, "note": note, **rest})
    finding.refresh_from_db()
    return reply


def thread(finding):
    return [(one.author.partition("@")[0], one.action, one.text) for one in finding.thread.all()]


def killed(organization, hour):
    kill = Event(MONDAY + hour * HOUR + 1800, EventKind.OOM_KILL, "api-0")
    analyzed(organization, flat(mib=990, start=MONDAY + hour * HOUR, hours=1, events=[kill]))


def test_nobody_erases_or_takes_over_a_note(finding, editor, owner, viewer):
    back = f"{finding.workload.get_absolute_url()}?range=6h&team=shop"
    for _ in range(2):  # A double click.
        assert say(editor, finding, "snoozed", "<b>After the sale", next=back).url == back
    say(owner, finding, "commented", "Agreed")
    say(owner, finding, "commented", " ")
    assert finding.snoozed
    say(owner, finding, "")
    assert not finding.muted
    assert thread(finding) == [
        ("editor", "snoozed", "<b>After the sale"),
        ("owner", "commented", "Agreed"),
        ("owner", "cleared", ""),
    ]
    page = viewer.get("/o/acme/findings/").text
    assert "&lt;b&gt;After the sale" in page
    assert "/thread/" not in page


def test_people_correct_and_remove_their_own_entries(finding, editor, owner, outsider):
    say(owner, finding, "snoozed", "Soon")
    say(editor, finding, "expected", "A cahce")
    theirs, mine = (f"{finding.get_absolute_url()}thread/{one.pk}" for one in finding.thread.all())
    assert editor.post(theirs, {"note": "Never"}).status_code == 403
    assert editor.post(f"{theirs}/delete").status_code == 403
    assert owner.post(mine, {"note": "Never"}).status_code == 403
    assert outsider.post(f"{mine}/delete".replace("acme", "other")).status_code == 404
    assert editor.post(mine, {"note": "x" * 2001}).status_code == 400
    editor.post(mine, {"note": "A cache"})
    finding.refresh_from_db()
    assert (finding.note, finding.thread.last().edited) == ("A cache", True)
    editor.post(f"{mine}/delete")
    finding.refresh_from_db()
    assert (finding.snoozed, finding.note, finding.responder) == (
        True,
        "Soon",
        "owner@acme.example",
    )


def test_a_snooze_ends_when_the_finding_turns_urgent_but_not_if_it_was(
    finding, organization, editor
):
    say(editor, finding, "snoozed", "Soon")
    killed(organization, 6)
    finding.refresh_from_db()
    assert (finding.severity, finding.muted, finding.note) == ("urgent", False, "Soon")
    assert "It turned urgent while snoozed" in editor.get("/o/acme/findings/").text
    say(editor, finding, "snoozed")
    killed(organization, 7)
    finding.refresh_from_db()
    assert finding.snoozed
    assert [action for _, action, _ in thread(finding)] == ["snoozed", "reopened", "snoozed"]


def test_removing_an_entry_brings_back_no_snooze_from_before_it_was_urgent(
    finding, organization, editor
):
    say(editor, finding, "snoozed")
    say(editor, finding, "acknowledged")
    killed(organization, 6)
    editor.post(f"{finding.get_absolute_url()}thread/{finding.thread.last().pk}/delete")
    finding.refresh_from_db()
    assert not finding.muted
