import re
import struct
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from lowtide.units import MIB, iso
from tests.support.browser import serious_accessibility_faults, watched_page
from tests.support.changes import FIXED_ON_DAY_4, deployed
from tests.support.installation import Installation

LEGEND = [re.compile(text) for text in (r"RSS \d", "Page cache 60 MiB", r"Peak working set \d")]
# The text on the chart of replicas as it was last painted, each with its left and right edge.
NOTE_AXIS_LABELS = """() => {
  const pen = document.querySelector("[data-calendar]").getContext("2d");
  const { fillText, clearRect } = pen;
  window.labels = [];
  pen.clearRect = (...area) => { labels = []; clearRect.apply(pen, area); };
  pen.fillText = (text, ...rest) => {
    const [middle, half] = [pen.getTransform().e, pen.measureText(text).width / 2];
    labels.push([text, middle - half, middle + half]);
    fillText.call(pen, text, ...rest);
  };
}"""


@pytest.fixture
def installation(tmp_path):
    rows = [
        f"{iso(time)},api,{one.replica},{value},{value - 30 * MIB},{60 * MIB}"
        for one in deployed(FIXED_ON_DAY_4).series
        for time, value in zip(one.times.tolist(), one.values, strict=True)
    ]
    header = "timestamp,workload,replica,working_set_bytes,rss_bytes,cache_bytes"
    (tmp_path / "api.csv").write_text("\n".join([header, *rows]))
    installation = Installation(tmp_path, LOWTIDE_WORKER_PROCESSES="1", LOWTIDE_WEB_PROCESSES="1")
    installation.run("import", "api.csv")
    return installation


def use_the_workload_page(page):
    """Pick a pod by keyboard, zoom, and annotate, which must all leave the view as it was."""
    address = page.url
    page.locator("[data-pod] button").first.press("ArrowDown")
    page.keyboard.press("Enter")
    chosen = page.locator("[data-pod]:has([aria-pressed=true]:focus)").get_attribute("data-pod")
    expect(page.locator(".stack .caption")).to_contain_text(f"Layers of {chosen},")
    assert serious_accessibility_faults(page) == []

    page.set_viewport_size({"width": 360, "height": 800})
    page.evaluate(NOTE_AXIS_LABELS)
    page.get_by_role("button", name="1h").click()
    page.wait_for_function("() => labels.some(([text]) => /^\\d\\d:/.test(text))")
    labels = page.evaluate("labels")
    times = sorted({(left, right) for text, left, right in labels if ":" in text})
    assert len(times) > 1
    assert all(one[1] < other[0] for one, other in pairwise(times))
    assert any(" Apr" in text for text, _, _ in labels)
    page.set_viewport_size({"width": 1360, "height": 900})

    view = page.url
    assert view.endswith(f"?replica={chosen}&range=1h")
    page.get_by_role("button", name="Annotate", exact=True).click()
    page.get_by_role("dialog").get_by_label("Kind").select_option("note")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved “Note”")).to_be_visible()
    assert page.url == view
    page.goto(f"{address}?start=2026-04-06&end=2028-04-06")
    expect(page.locator("[data-pod]").first).to_be_visible()
    page.get_by_role("button", name="Annotate", exact=True).click()
    expect(page.get_by_role("dialog").get_by_label("From")).to_have_value(re.compile("^2026-04"))
    page.goto(address)


def test_from_a_file_to_a_verdict_a_picture_and_a_shared_link(installation, browser):
    with installation.serving() as link, watched_page(browser, timezone_id="UTC") as page:
        page.goto(link)
        page.get_by_role("link", name="api", exact=True).click()
        expect(page.locator(".stack li")).to_have_text(LEGEND)
        expect(page.get_by_role("img", name="Page cache: from 60 MiB to 60 MiB")).to_be_visible()
        use_the_workload_page(page)

        page.get_by_role("row", name="10 Apr").get_by_role("button", name="compare").click()
        expect(page.get_by_role("heading", name="Improved")).to_be_visible()
        expect(page.locator(".by-age li")).to_have_text(["Before", "After"], timeout=30_000)
        assert serious_accessibility_faults(page) == []

        box = page.locator(".stack .chart").bounding_box()
        page.mouse.move(box["x"] + 0.1 * box["width"], box["y"] + 100)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 100)  # Past the change.
        page.mouse.up()
        page.get_by_role("button", name="Judge again").click()
        expect(page.get_by_text("The before window was set by hand.")).to_be_visible()

        page.get_by_text("Adjust the windows").click()
        page.get_by_role("button", name="Back to automatic").click()
        expect(page.get_by_text("set by hand")).to_have_count(0)
        page.get_by_text("Adjust the windows").click()
        page.get_by_label("After, until").fill("2026-04-12T10:30")
        page.get_by_role("button", name="Judge again").click()
        expect(page.get_by_text("The after window was set by hand.")).to_be_visible()

        page.get_by_role("button", name="Share a link").click()
        with watched_page(browser) as stranger:
            stranger.goto(page.locator("#shared-url").inner_text())
            expect(stranger.locator(".by-age li")).to_have_count(2, timeout=30_000)
            expect(stranger.locator(".stack li")).to_have_text(LEGEND)
            stranger.get_by_text("Export").click()
            with stranger.expect_download() as saved:
                stranger.get_by_role("button", name="PNG").click()
            picture = saved.value.path().read_bytes()
    width, height = struct.unpack(">II", picture[16:24])
    assert picture.startswith(b"\x89PNG")
    assert height > width / 2  # Words alone would be a strip.
