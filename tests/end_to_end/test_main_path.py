"""Real processes, Prometheus, PostgreSQL, Redis, Celery and Chromium, used as an SRE would."""

import re
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect

from lowtide.units import MIB
from tests.support.browser import serious_accessibility_faults, watched_page
from tests.support.installation import Installation
from tests.support.programs import free_port, listening, running, wait_for
from tests.support.prometheus import exporter, scraping
from tests.support.services import postgresql, redis

LIMIT_MIB = 330


def service(port, mebibytes):
    command = [sys.executable, Path(__file__).with_name("service.py"), port, mebibytes]
    return running(command, lambda: listening(port))


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def test_from_prometheus_to_a_finding_an_annotation_and_a_verdict(stack, tmp_path, browser):
    ports = [free_port() for _ in range(4)]
    old_release = stack.enter_context(ExitStack())
    for port in ports[:2]:
        old_release.enter_context(service(port, 295))
    limit = 'process_memory_limit_bytes{job="shop-api",instance="127.0.0.1:%d"} %d\n'
    limits = "".join(limit % (port, LIMIT_MIB * MIB) for port in ports)
    jobs = {
        "shop-api": [f"127.0.0.1:{port}" for port in ports],
        "limits": [stack.enter_context(exporter(lambda: limits))],
    }
    prometheus = stack.enter_context(scraping(jobs))
    began = time.time()
    lowtide = Installation(
        tmp_path,
        DATABASE_URL=stack.enter_context(postgresql()).url,
        REDIS_URL=stack.enter_context(redis()).url,
        LOWTIDE_ALLOW_PRIVATE_ADDRESSES="true",
    )
    link = stack.enter_context(lowtide.serving())
    page = stack.enter_context(watched_page(browser, timezone_id="Europe/Berlin"))
    page.goto(link)

    # So that the test need not wait an hour for a plateau.
    page.get_by_role("link", name="Settings").click()
    page.get_by_label("At cap for at least").fill("1")
    page.get_by_role("button", name="Save").click()

    page.get_by_role("link", name="Fleet").click()
    page.get_by_role("link", name="Add Prometheus").click()
    page.get_by_label("Name", exact=True).fill("metrics")
    page.locator("[name=url]").fill(f"http://127.0.0.1:{free_port()}")
    page.get_by_role("button", name="Test connection").click()
    expect(page.locator("#preview .error")).to_be_visible()
    page.locator("[name=url]").fill(prometheus)
    page.get_by_text("More options").click()
    page.locator("[name=memory_query]").fill("process_resident_memory_bytes")
    page.locator("[name=limit_query]").fill("process_memory_limit_bytes")
    page.locator("[name=workload_label]").fill("job")
    page.locator("[name=replica_label]").fill("instance")
    page.locator("[name=measure]").select_option("rss")
    time.sleep(max(0, began + 15 - time.time()))
    page.get_by_role("button", name="Test connection").click()
    expect(page.locator("#preview")).to_contain_text("shop-api")
    page.get_by_role("button", name="Add source").click()
    source_url = page.url
    expect(page.locator("#state")).to_contain_text("Collecting")

    time.sleep(max(0, began + 80 - time.time()))
    old_release.close()
    deployed_at = time.time()
    for port in ports[2:]:
        stack.enter_context(service(port, 100))

    def collected_until(moment):
        page.goto(source_url)
        page.get_by_role("button", name="Poll now").click()
        time.sleep(5)
        page.get_by_role("link", name="Fleet").click()
        page.get_by_role("link", name="shop-api").click()
        chart = page.request.get(f"{page.url}chart").json()
        analyzed = "At cap" in page.locator("#findings").inner_text()
        return chart if chart["end"] >= moment and analyzed else None

    running_at = time.time()
    chart = wait_for(lambda: collected_until(running_at + 30), 150)
    page.reload()
    expect(page.locator("#findings")).to_contain_text(re.compile(r"At 9\d% of its 330 MiB limit"))
    expect(page.locator("[data-caption]")).to_contain_text("Peak RSS")
    expect(page.locator("[data-caption]")).to_contain_text("Europe/Berlin")
    assert serious_accessibility_faults(page) == []

    page.goto(f"{page.url}?start={chart['start']}&end={chart['end']}")  # Polls go on meanwhile.
    expect(page.locator("[data-caption]")).to_contain_text("Peak RSS")
    canvas = page.locator("[data-calendar]")
    share = (deployed_at - chart["start"]) / (chart["end"] - chart["start"])
    canvas.click(position={"x": 72 + share * (canvas.bounding_box()["width"] - 80), "y": 150})
    page.get_by_role("dialog").get_by_label("Title").fill("Halve the cache")
    page.get_by_role("button", name="Save").click()
    row = page.get_by_role("row").filter(has_text="Halve the cache")
    row.locator("a[href*='/changes/']").click()

    lead = page.locator("main").inner_text()
    assert re.search(r"−(5[5-9]|6[0-5])% raw|raw change is −(5[5-9]|6[0-5])%", lead), lead
    expect(page.locator(".chart canvas:visible")).to_have_count(2)
    assert serious_accessibility_faults(page) == []
