import pytest
from click.testing import CliRunner
from django.urls import reverse

from lowtide.alerts.models import Channel
from lowtide.cli.main import main
from lowtide.fleet.models import Source
from lowtide.incidents.models import LinkTemplate
from lowtide.reclaim.preferences import preferences_of
from lowtide.reports.models import Subscription
from tests.configuration.test_applying import EXAMPLE
from tests.support.configuration import apply, export

MARK = "Managed by the configuration file"


def address(name, *arguments):
    return reverse(name, args=["acme", *arguments])


def test_each_page_marks_what_the_file_manages_until_it_lets_go(viewer):
    pages = {"sources": 1, "alerts": 3, "emails": 1, "links": 1, "thresholds": 9}
    pages["reclaim-settings"] = 6
    apply(EXAMPLE)
    assert {name: viewer.get(address(name)).text.count(MARK) for name in pages} == pages
    apply("{}")
    assert not any(MARK in viewer.get(address(name)).text for name in pages)


@pytest.mark.parametrize(
    ("model", "edit", "delete"),
    [
        (Source, "source-edit", "source-delete"),
        (Channel, "channel", "channel-delete"),
        (Subscription, "subscription", "subscription-delete"),
        (LinkTemplate, "link", "link-delete"),
    ],
)
def test_a_page_neither_edits_nor_deletes_it(owner, organization, model, edit, delete):
    apply(EXAMPLE)
    before, pk = export(), model.of(organization).first().pk
    for name in (edit, delete):
        reply = owner.post(address(name, pk), {"name": "x", "delete": "both"})
        assert reply.status_code == 400
        assert "The configuration file manages" in reply.text
    assert export() == before


def test_nor_does_the_source_command():
    apply(EXAMPLE)
    for words in ("add prometheus --name prod --url http://127.0.0.1:1", "delete prod --yes"):
        result = CliRunner().invoke(main, ["source", *words.split()])
        assert (result.exit_code, "file manages prod" in result.output) == (2, True)


def test_a_page_changes_only_the_settings_that_the_file_leaves(editor, organization):
    apply("policy: cautious\nthresholds: {cap_percent: 85}\nrequests_only: true")
    editor.post(address("thresholds"), {"cap_percent": 99, "cap_minutes": 5})
    editor.post(address("reclaim-settings"), {"policy": "tight", "currency": "CHF"})

    assert apply("policy: cautious\nthresholds: {cap_percent: 85}\nrequests_only: true") == (
        "No changes.\n"
    )
    assert preferences_of(organization).currency == "CHF"
