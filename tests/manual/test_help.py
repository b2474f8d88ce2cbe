"""The manual as the site serves it."""

import re

import pytest

from lowtide.fleet.models import SourceKind
from lowtide.ingest.intake import receive, source_named
from lowtide.pipeline.handlers import detect_now
from lowtide.web.help.manual import article, file_names
from tests.manual.pictures import DOCS, history_of

HELP = "/o/acme/help/"


def test_a_finding_links_to_its_page_wherever_it_is_shown(organization, viewer):
    source = source_named(organization, SourceKind.DEMO, "Simulated")
    (pk,) = receive(source, [history_of("outlier")])
    list(detect_now(organization, {pk}))
    listed = viewer.get("/o/acme/findings/").text
    chart, diagnosis = (
        viewer.get(re.search(f'href="([^"]*)">{text}', listed)[1], follow=True).text
        for text in ("Show on the chart", "Diagnose and remedy")
    )
    link = f'<a href="{HELP}findings/outlier.md">What this means</a>'
    # The chart's page has it in the banner and in the list.
    assert [page.count(link) for page in (listed, chart, diagnosis)] == [1, 2, 1]
    assert '<h1 id="outlier">Outlier</h1>' in viewer.get(f"{HELP}findings/outlier.md").text


def test_help_opens_on_the_contents_and_serves_pictures(viewer):
    assert f'href="{HELP}">Help' in viewer.get("/o/acme/").text
    assert 'href="tutorial.md"' in viewer.get(HELP).text
    picture = viewer.get(f"{HELP}findings/leak.png")
    assert picture["Content-Type"] == "image/png"
    assert picture.content == (DOCS / "findings/leak.png").read_bytes()


@pytest.mark.parametrize("name", ["missing.md", "findings", "../README.md", "%2e%2e/README.md"])
def test_nothing_but_the_manual_is_served(viewer, name):
    assert viewer.get(HELP + name).status_code == 404


def test_a_link_to_a_file_that_is_not_installed_gives_its_path():
    html = article("deployment.md").html
    assert "(deploy/helm/lowtide/values.yaml in Lowtide’s source)" in html
    assert 'href="../deploy' not in html


def test_no_page_has_a_style_that_the_browser_would_refuse():
    pages = [name for name in file_names() if name.endswith(".md")]
    assert [name for name in pages if re.search("<[^>]* style=", article(name).html)] == []


def test_a_cell_carries_its_heading_for_a_narrow_screen():
    html = article("findings/relapse.md").html
    assert re.findall('data-label="([^"]*)"', html) == ["Threshold", "Default", "Sets"]
