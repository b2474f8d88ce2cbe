"""`lowtide demo`, installed from a wheel outside the checkout, in a browser."""

import os
import re
import signal
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from tests.support.browser import serious_accessibility_faults, watched_page
from tests.support.installation import Installation

CHECKOUT = Path(__file__).parents[2]
RULES_OF_LOOKS = ["color-contrast", "link-in-text-block", "scrollable-region-focusable"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The wheel of a copy without symlinks or a bundle, beside this environment's libraries."""
    folder = tmp_path_factory.mktemp("wheel")
    listed = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listed, cwd=CHECKOUT, text=True).split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "source" / name).write_bytes((CHECKOUT / name).read_bytes())
    subprocess.run(
        [sys.executable, "-m", "uv", "build", "-q", "--wheel"], cwd=folder / "source", check=True
    )
    with zipfile.ZipFile(next(folder.glob("source/dist/*.whl"))) as wheel:
        assert not [name for name in wheel.namelist() if "node_modules" in name]
        wheel.extractall(folder / "site")
    path = os.pathsep.join([str(folder / "site"), sysconfig.get_path("purelib")])
    (folder / "data").mkdir()  # So that the wheel has to migrate it.
    return Installation(folder, PYTHONPATH=path)


@pytest.fixture(scope="module")
def state(installed, browser):
    """Signed in by the printed link. Ctrl-C must then leave nothing, and a second run keep all."""
    with installed.serving("demo") as link:
        with watched_page(browser) as page:
            page.goto(link)
            signed_in = page.context.storage_state()
        with watched_page(browser) as page:
            page.goto(link)
            expect(page.locator("main")).to_contain_text("That link is used")
        first_run = installed.findings()["public-api"]
        children = psutil.Process(installed.process.pid).children(recursive=True)
        installed.process.send_signal(signal.SIGINT)
        assert installed.process.wait(30) == 0
        left = psutil.wait_procs(children, 5)[1]
        assert [child for child in left if child.status() != psutil.STATUS_ZOMBIE] == []
    with installed.serving("demo"):
        assert installed.findings()["public-api"] == first_run
        yield signed_in


@pytest.fixture
def page(installed, browser, state):
    with watched_page(browser, storage_state=state, base_url=installed.url) as page:
        page.goto("/")
        yield page


def open_workload(page, name):
    page.get_by_role("searchbox").fill(name)
    page.keyboard.press("Enter")
    page.get_by_role("link", name=name).first.click()
    expect(page.locator("[data-caption]")).to_contain_text("Peak")


def drag(page, start, end):
    box = page.locator("#charts canvas:visible").first.bounding_box()
    page.mouse.move(box["x"] + start, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + end, box["y"] + 100, steps=3)
    page.mouse.up()


def test_the_first_case_has_one_plateau_of_15_days_and_its_step(page):
    open_workload(page, "public-api")
    plateaus = page.locator(".finding").filter(has=page.get_by_text("At cap", exact=True))
    expect(plateaus.filter(has_text="1 GiB limit for 15 days")).to_have_count(1)
    expect(page.locator(".finding").filter(has_text="Explained by config change")).to_have_count(1)
    expect(page.get_by_role("heading", level=1)).to_contain_text("Simulated")


def test_every_view_of_the_chart_has_an_address(page):
    open_workload(page, "search-api")
    caption = page.locator("[data-caption]")
    drag(page, 400, 440)
    expect(page).to_have_url(re.compile("start=.*end="))
    page.get_by_role("button", name="RSS").click()
    expect(caption).to_contain_text(re.compile(r"Peak RSS per replica in each \d+ min"))
    page.reload()
    expect(caption).to_contain_text(re.compile(r"Peak RSS per replica in each \d+ min"))
    page.go_back()
    page.go_back()
    expect(caption).to_contain_text("Peak working set per replica in each 1 h")


def test_dragging_marks_an_incident_which_can_be_edited_and_deleted(page):
    open_workload(page, "catalog")
    page.get_by_role("button", name="Drag to annotate").click()
    drag(page, 500, 560)
    page.get_by_role("dialog").get_by_label("Title").fill("<i>Slow</i> checkout")
    page.get_by_role("button", name="Save").click()
    row = page.get_by_role("row").filter(has_text="<i>Slow</i> checkout")
    expect(row).to_contain_text(re.compile("to .*Incident", re.S))
    workload = page.url
    row.get_by_role("link", name="Edit").click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page).to_have_url(workload)
    expect(page.get_by_role("heading", name="Annotations in view")).to_be_visible()
    expect(row).to_have_count(0)


def test_no_page_has_an_error_a_serious_accessibility_fault_or_a_sideways_scroll(
    installed, browser, state
):
    """Follows links from the fleet page, and looks at one page of each kind."""
    waiting, seen, faults = [f"{installed.url}/o/demo/"], set(), {}
    with watched_page(browser, storage_state=state) as page:
        while waiting:
            url = waiting.pop(0)
            kind = re.sub(r"/\d+|(?<=remedies)/[^/]+", "/N", re.split("[?#]", url)[0])
            if kind in seen or not url.startswith(installed.url):
                continue
            seen.add(kind)
            reply = page.request.get(url, max_retries=1)  # The server closes idle connections.
            assert reply.ok, url
            if (
                "html" not in reply.headers["content-type"]
                or "content-disposition" in reply.headers
            ):
                continue
            # Only what the theme or the width can change is checked a second time.
            for scheme, width, rules in (("light", 1360, None), ("dark", 390, RULES_OF_LOOKS)):
                page.emulate_media(color_scheme=scheme)
                page.set_viewport_size({"width": width, "height": 800})
                if not rules:
                    page.goto(url)
                expect(page.locator("[aria-busy=true]")).to_have_count(0)
                if found := serious_accessibility_faults(page, rules):
                    faults[kind, scheme] = found
                if page.evaluate("document.documentElement.scrollWidth") > width:
                    faults[kind, scheme] = "scrolls sideways"
            waiting += page.eval_on_selector_all("a[href]", "links => links.map(a => a.href)")
    assert faults == {}
    assert len(seen) > 20
