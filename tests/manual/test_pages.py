"""The manual agrees with itself and with the product."""

import re
from html import unescape
from urllib.parse import urlsplit

import pytest

from lowtide.analysis.detect import detect
from lowtide.analysis.finding import FindingKind
from lowtide.analysis.thresholds import Thresholds
from lowtide.web.help.manual import MARKDOWN, article
from tests.manual import commands
from tests.manual.pictures import DOCS, history_of

TOP = DOCS.parent
PAGES = sorted(DOCS.rglob("*.md"))


def links(page):
    """Each file that a page links to or shows, with the anchor."""
    for address in re.findall(r'<(?:a href|img src)="(.*?)"', MARKDOWN.render(page.read_text())):
        if not (url := urlsplit(unescape(address))).scheme:
            yield (page.parent / url.path).resolve() if url.path else page, url.fragment


def test_every_link_leads_to_a_file_and_a_heading_that_exist():
    broken = [
        f"{page.relative_to(TOP)}: {target.name}#{anchor}"
        for page in [*PAGES, TOP / "README.md", TOP / "CHANGELOG.md"]
        for target, anchor in links(page)
        if not target.exists() or (anchor and f'id="{anchor}"' not in article(str(target)).html)
    ]
    assert broken == []


def test_every_page_is_listed_in_the_contents_or_among_the_findings():
    indexes = [DOCS / "README.md", DOCS / "findings.md"]
    listed = {target for index in indexes for target, _ in links(index)}
    assert set(PAGES) - listed == {DOCS / "README.md"}


@pytest.mark.parametrize("kind", FindingKind)
def test_each_kind_has_a_page_with_a_small_picture_of_a_workload_that_has_it(kind):
    page, picture = (DOCS / f"findings/{kind}.{suffix}" for suffix in ("md", "png"))
    assert article(f"findings/{kind}.md").title == kind.label
    assert (picture, "") in links(page)
    assert picture.stat().st_size < 30_000
    assert kind in {finding.kind for finding in detect(history_of(kind)).findings}


def test_each_threshold_stands_once_with_its_default():
    text = "".join(page.read_text() for page in PAGES if "findings" in str(page.relative_to(DOCS)))
    stated = re.findall(r"^\| `(\w+)` \| (\d+) \|", text, re.MULTILINE)
    assert sorted(stated) == sorted((name, f"{value:g}") for name, value in Thresholds())


def test_the_command_reference_is_up_to_date():
    assert commands.PAGE.read_text() == commands.reference(), f"Run: {commands.REGENERATE}"


def test_troubleshooting_quotes_messages_as_the_product_words_them():
    files = [*(TOP / "app").rglob("*.py"), *(TOP / "frontend/templates").rglob("*.html")]
    # Python joins a string that is split over lines.
    source = re.sub(r'"\n\s*f?"', "", "".join(file.read_text() for file in files))
    quoted = re.findall("“(.*?)”", (DOCS / "troubleshooting.md").read_text())
    assert quoted
    assert [one for one in quoted if any(p.strip() not in source for p in one.split("…"))] == []
