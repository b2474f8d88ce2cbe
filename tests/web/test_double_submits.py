import pickle
import re
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from types import SimpleNamespace

import pytest
from django.core.cache import caches
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test import Client

from lowtide.accounts.models import Organization
from lowtide.alerts.models import Channel
from lowtide.api.models import Token
from lowtide.fleet.annotations import annotations_of
from lowtide.reports.models import Subscription
from lowtide.web.middleware import double_submits
from lowtide.web.settings import organization as organization_pages
from tests.support.accounts import PASSWORD, audit_log, link_in, who

TOKENS, RENAME = "/o/acme/settings/tokens", "/o/acme/settings/organization"
NEW_TOKEN = {"name": "ci", "scopes": "read"}


@pytest.fixture(autouse=True)
def _writes_count_as_committed(monkeypatch):
    """The test's own transaction never commits."""
    monkeypatch.setattr("django.db.transaction.on_commit", lambda call, **_: call())


def open_form(client, path):
    """Returns what sends that page's form."""
    client.handler.enforce_csrf_checks = True
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', client.get(path).text)[1]

    def send(fields, by=client, **options):
        return by.post(path, {"csrfmiddlewaretoken": token, **fields}, **options)

    return send


def with_cookies_of(client):
    other = Client(enforce_csrf_checks=True)
    other.cookies = deepcopy(client.cookies)
    return other


def secret_in(reply):
    return re.search(r'id="secret">([^<]+)', reply.text)[1]


@pytest.mark.parametrize(
    ("path", "fields", "rows"),
    [
        (
            "/o/acme/annotations/new",
            {"kind": "note", "start": "2026-04-21T17:00", "fleet_wide": "on"},
            annotations_of,
        ),
        (TOKENS, NEW_TOKEN, Token.of),
        (
            "/organizations/new",
            {"name": "Beta"},
            lambda _: Organization.objects.filter(name="Beta"),
        ),
        (
            "/o/acme/settings/alerts/new?kind=email",
            {"name": "New", "recipients": "sre@example.com"},
            Channel.of,
        ),
        (
            "/o/acme/reclaim/emails/subscriptions/new",
            {"name": "New", "weekday": "0", "hour": "9", "zone": "UTC"},
            Subscription.of,
        ),
    ],
    ids=["annotation", "token", "organization", "channel", "subscription"],
)
def test_a_double_click_makes_one_and_a_fresh_form_another(organization, owner, path, fields, rows):
    send = open_form(owner, path)
    first = send(fields)
    logged = audit_log(organization)
    second = send(fields)
    assert (second.get("Location"), second.text) == (first.get("Location"), first.text)
    assert (rows(organization).count(), audit_log(organization)) == (1, logged)
    open_form(owner, path)(fields)
    assert rows(organization).count() == 2


def test_joining_with_a_double_click_signs_in_with_the_old_cookies_or_the_new(owner):
    invited = owner.post(
        "/o/acme/settings/members/", {"email": "new@example.com", "role": "viewer"}
    )
    link, newcomer = link_in(invited.text), Client()
    send, before = open_form(newcomer, link), with_cookies_of(newcomer)
    for client in (newcomer, before, newcomer):
        assert send({"password": PASSWORD}, by=client).url == "/o/acme/"
        assert who(client) == "new@example.com"
    assert newcomer.get(link).url == "/o/acme/"
    assert "This invitation was accepted" in owner.get(link).text


def test_a_reloaded_secret_is_stored_sealed_and_shown_to_nobody_else(owner, editor, settings):
    send = open_form(owner, TOKENS)
    secret = secret_in(send(NEW_TOKEN))
    files = (settings.DATA_DIR / "submissions").iterdir()
    stored = b"".join(zlib.decompress(after_expiry(file)) for file in files)
    assert len(stored) > 5000
    assert secret.encode() not in stored
    editor.cookies["csrftoken"] = owner.cookies["csrftoken"].value
    assert send(NEW_TOKEN, by=editor).status_code == 403
    assert secret_in(send(NEW_TOKEN)) == secret
    before = with_cookies_of(owner)
    owner.logout()
    assert send(NEW_TOKEN, by=before).url.startswith("/accounts/login/")


def after_expiry(path):
    with path.open("rb") as file:
        pickle.load(file)
        return file.read()


def test_a_reload_after_work_in_another_tab_makes_nothing(organization, owner):
    send = open_form(owner, TOKENS)
    send(NEW_TOKEN)
    open_form(owner, RENAME)({"name": "Beta"})
    assert "already sent" in send(NEW_TOKEN).text
    assert Token.of(organization).count() == 1


def test_a_form_that_is_corrected_or_edited_is_sent_again(organization, owner):
    send = open_form(owner, TOKENS)
    for name in ("", "ci", "agent", "ci"):
        send(NEW_TOKEN | {"name": name})
    assert [one.name for one in Token.of(organization).order_by("pk")] == ["ci", "agent", "ci"]


def test_an_old_page_can_switch_something_back(organization, owner):
    send = open_form(owner, RENAME)
    send({"name": "Beta"})
    open_form(owner, RENAME)({"name": "Acme"})
    send({"name": "Beta"})
    assert Organization.objects.get().name == "Beta"


def test_a_preview_pressed_twice_runs_twice(organization, owner):
    send = open_form(owner, TOKENS)
    for _ in range(2):
        send(NEW_TOKEN, headers={"X-Requested-With": "fetch"})
    assert Token.of(organization).count() == 2


def test_an_upload_is_told_from_another_by_its_content(organization, owner):
    send = open_form(owner, TOKENS)
    for content in (b"one", b"one", b"two"):
        send(NEW_TOKEN | {"file": SimpleUploadedFile("a.csv", content)})
    assert Token.of(organization).count() == 2


def test_what_is_remembered_expires(owner, settings, monkeypatch):
    open_form(owner, TOKENS)(NEW_TOKEN)
    later = time.time() + settings.SESSION_COOKIE_AGE + 1
    monkeypatch.setattr("time.time", lambda: later)
    caches["submissions"].set("next", 1, 0)
    assert len(list((settings.DATA_DIR / "submissions").iterdir())) == 1


@pytest.mark.parametrize("patient", [True, False])
def test_a_click_that_overlaps_the_first_waits_for_its_reply(owner, monkeypatch, patient):
    send = open_form(owner, "/organizations/new")
    create, waiting, second = organization_pages.create_organization, threading.Event(), []
    monkeypatch.setattr(double_submits, "WAIT_SECONDS", 50 * patient)
    monkeypatch.setattr(
        double_submits,
        "time",
        SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: waiting.set()),
    )

    def create_slowly(*arguments):
        second.append(pool.submit(click_again))
        assert waiting.wait(60)
        return create(*arguments)

    def click_again():
        try:
            return send({"name": "Beta"}, by=with_cookies_of(owner))
        finally:
            waiting.set()
            connection.close()

    monkeypatch.setattr(organization_pages, "create_organization", create_slowly)
    with ThreadPoolExecutor(1) as pool:
        assert send({"name": "Beta"}).url == "/o/beta/"
    reply = second[0].result()
    assert reply.url == "/o/beta/" if patient else "still working" in reply.text
    assert Organization.objects.filter(name="Beta").count() == 1
