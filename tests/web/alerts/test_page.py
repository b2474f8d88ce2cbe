import pytest

from lowtide.alerts.models import Channel, Message
from tests.support.accounts import audit_log
from tests.support.alerts import TOKEN

PAGE = "/o/acme/settings/alerts/"


def add(client, kind, **fields):
    return client.post(f"{PAGE}new?kind={kind}", {"name": "On call", **fields})


def test_a_webhooks_secret_is_shown_once_and_its_address_never(editor, fleet, receiver):
    saved = add(editor, "webhook", address=receiver.url)
    channel = Channel.unscoped.get()
    secret = channel.secret
    assert secret in saved.text
    assert audit_log(channel.organization)[-1][1] == "Added the alert channel “On call”"
    for _ in range(2):
        editor.post(f"{PAGE}{channel.pk}/test")
    fleet.wait(0)
    assert len(receiver.accepted) == 1
    faulty = editor.post(f"{PAGE}{channel.pk}/", {"name": "", "address": receiver.url})
    later = editor.get(PAGE).text + editor.get(f"{PAGE}{channel.pk}/").text + faulty.text
    assert "A test from Lowtide" in later
    for text in (later, repr(Channel.unscoped.values().get())):
        assert TOKEN not in text
        assert secret not in text
    assert TOKEN not in saved.text


def test_an_edit_keeps_the_address_and_the_secret_unless_asked(editor, fleet, receiver):
    before = fleet.channel()
    editor.post(f"{PAGE}{before.pk}/", {"name": "Renamed"})
    after = Channel.unscoped.get()
    assert (after.name, after.url, after.secret) == ("Renamed", receiver.url, before.secret)
    editor.post(f"{PAGE}{before.pk}/", {"name": "Renamed", "renew": "on"})
    assert Channel.unscoped.get().secret != before.secret


@pytest.mark.parametrize(
    ("scheme", "reason"),
    [("https", "is a private address"), ("http", "must start with https"), ("ftp", "must look")],
)
def test_an_address_that_the_guard_refuses_is_not_saved(editor, receiver, settings, scheme, reason):
    settings.ALLOW_PRIVATE_ADDRESSES = False
    assert reason in add(editor, "slack", address=receiver.url.replace("http", scheme)).text
    assert not Channel.unscoped.exists()


def test_recipients_are_read_as_people_type_them(editor):
    assert "“ops” is not an email address" in add(editor, "email", recipients="ops").text
    assert "is required" in add(editor, "email", recipients=" ; ").text
    typed = 'A@example.com; "Ops, EU" <b@münchen.example>,\r\n\r\na@example.com'
    add(editor, "email", recipients=typed)
    channel = Channel.unscoped.get()
    assert channel.recipients == ["a@example.com", "b@xn--mnchen-3ya.example"]
    assert "a@example.com\nb@xn--" in editor.get(f"{PAGE}{channel.pk}/").text
    assert "No mail server is set" in editor.get(PAGE).text


def test_the_page_says_why_a_channel_is_failing(viewer, fleet, receiver):
    fleet.channel("slack")
    receiver.replies.append((404, {}, "channel_not_found"))
    fleet.run(killed=True)
    assert "Failing</span> The receiver answered 404 (channel_not_found)" in viewer.get(PAGE).text


def test_only_the_organizations_editors_change_a_channel(editor, viewer, outsider, fleet):
    pk = fleet.channel().pk
    for action in ("", "test", "delete"):
        assert viewer.post(f"{PAGE}{pk}/{action}").status_code == 403
        assert outsider.post(f"/o/other/settings/alerts/{pk}/{action}").status_code == 404
    assert not Message.unscoped.exists()
    editor.post(f"{PAGE}{pk}/delete")
    assert not Channel.unscoped.exists()
