"""Chromium, with pages that fail a test on a console error or a request to another host."""

from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.support.programs import program

expect.set_options(timeout=90_000)
AXE = Path(__file__).parents[2] / "frontend/node_modules/axe-core/axe.min.js"


def launch(playwright):
    return playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-gpu"])


@contextmanager
def watched_page(browser, **options):
    context = browser.new_context(**{"viewport": {"width": 1360, "height": 900}, **options})
    context.set_default_timeout(90_000)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("request", lambda sent: _is_local(sent.url) or faults.append(sent.url))
    try:
        yield page
        assert faults == []
    finally:
        context.close()


def serious_accessibility_faults(page, rules=None):
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    # Describing every element that passes would take most of the time.
    options = {"resultTypes": ["violations"]} | ({"runOnly": rules} if rules else {})
    violations = page.evaluate("async (options) => (await axe.run(options)).violations", options)
    return [
        (one["id"], [node["html"][:120] for node in one["nodes"][:3]])
        for one in violations
        if one["impact"] in ("serious", "critical")
    ]


def _is_local(url):
    return urlsplit(url).hostname in ("127.0.0.1", None)
