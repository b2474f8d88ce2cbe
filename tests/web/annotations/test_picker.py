"""Choosing an annotation's workloads, in a fleet that is too large to list."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from lowtide.fleet.annotations import annotations_of, save_annotation, workloads_under
from lowtide.fleet.models import Annotation, Workload
from tests.support.browser import launch, serious_accessibility_faults, watched_page
from tests.support.fleet import many_workloads
from tests.support.stored import MONDAY, analyzed, flat

NEW = "/o/acme/annotations/new"
NOTE = {"kind": "note", "start": "2026-04-06T12:00"}


@pytest.fixture
def fleet(organization):
    return many_workloads(organization, 600)


def offered(response):
    return re.findall(r'name="covers" value="\d+"( checked)?> (\S+)', response.text)


def covered(organization):
    annotation = annotations_of(organization).get()
    return sorted(workloads_under(annotation).values_list("name", flat=True))


def test_only_the_best_matches_are_listed(fleet, editor, outsider):
    assert offered(editor.get(NEW)) == []
    found = editor.get("/o/acme/annotations/workloads?q=service-5")
    assert [name for _, name in offered(found)][:2] == ["service-5", "service-50"]
    assert len(offered(found)) == 20
    assert "The first 20 matches" in found.text
    assert offered(outsider.get("/o/other/annotations/workloads?q=service")) == []


def test_a_workload_is_found_by_its_pod(organization, editor):
    analyzed(organization, flat("api", replica="api-5d8f7c9b6-x2k4p", hours=2))
    assert offered(editor.get("/o/acme/annotations/workloads?q=api-5d8f7c9b6-x2k4p")) == [
        ("", "api")
    ]


def test_finding_without_scripts_keeps_what_was_typed_and_saves_nothing(
    fleet, organization, editor
):
    asked = NOTE | {"title": "Half done", "covers": fleet[7].pk, "q": "service-599", "find": ""}
    for form in (asked, asked | {"start": ""}):
        response = editor.post(NEW, form)
        assert offered(response) == [(" checked", "service-7"), ("", "service-599")]
        assert "Half done" in response.text
        assert "errorlist" not in response.text
    assert not annotations_of(organization).exists()


def test_an_annotation_on_more_workloads_than_a_form_holds_can_be_edited(
    fleet, organization, editor
):
    annotation = Annotation(organization=organization, kind="note", start=MONDAY)
    save_annotation(annotation, fleet[1:])
    url = f"/o/acme/annotations/{annotation.pk}/"
    assert offered(page := editor.get(url)) == []
    assert "The 599 workloads that it covers now" in page.text
    editor.post(url, NOTE | {"keep": "on", "covers": fleet[0].pk})
    assert len(covered(organization)) == 600
    editor.post(url, NOTE | {"covers": fleet[0].pk})
    assert offered(editor.get(url)) == [(" checked", "service-0")]


def test_in_a_browser_by_keyboard_and_without_scripts(live_server, fleet, organization, editor):
    url, session = live_server.url.replace("localhost", "127.0.0.1"), editor.cookies["sessionid"]
    cookies = [{"name": session.key, "value": session.value, "url": url}]
    with sync_playwright() as driver:
        browser = launch(driver)
        with watched_page(browser, timezone_id="UTC") as page:
            page.context.add_cookies(cookies)
            page.goto(url + NEW)
            expect(page.get_by_role("button", name="Find")).to_have_count(0)
            page.get_by_label("Find workloads").fill("service-12")
            page.keyboard.press("Enter")
            expect(page.get_by_label("Find workloads")).to_be_empty()
            page.keyboard.type("service-12")
            expect(page.locator("[data-found] li")).to_have_count(10)  # But for the ticked one.
            for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp", "Space"):
                page.keyboard.press(key)
            assert serious_accessibility_faults(page, ["label", "list", "listitem"]) == []
            page.get_by_label("Find workloads").fill("nothing")
            expect(page.get_by_role("status")).to_have_text("No workload matches.")
            with page.expect_navigation():
                page.get_by_label("Title").press("Enter")

            page.get_by_label("Namespace", exact=True).fill("preview-59")
            expect(page.locator("datalist option")).to_have_count(11)
            page.keyboard.press("Enter")
            expect(page.locator("#workloads tbody th a")).to_have_text(["service-59"])
        with watched_page(browser, java_script_enabled=False) as page:
            page.context.add_cookies(cookies)
            page.goto(url + NEW)
            page.get_by_label("Find workloads").fill("service-599")
            page.keyboard.press("Enter")
            page.get_by_label("service-599").check()
            with page.expect_request("**/workloads/*/"):
                page.get_by_role("button", name="Save").click()
    saved = annotations_of(organization).order_by("pk")
    names = [{one.name for one in Workload.of(organization).filter(annotations=x)} for x in saved]
    assert names == [{"service-12", "service-121"}, {"service-599"}]
