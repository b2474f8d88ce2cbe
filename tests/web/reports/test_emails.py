import pytest

from lowtide.jobs import queue
from lowtide.pipeline.retention.apply import apply_retention
from lowtide.reports.models import Recipient, Report, Subscription
from tests.support.advised import advised

EMAILS = "/o/acme/reclaim/emails/"
FORM = {"name": "Managers", "weekday": 0, "hour": 8, "zone": "Europe/Berlin"}


def add(client, **form):
    return client.post(f"{EMAILS}subscriptions/new", FORM | form)


def test_recipients_are_read_as_people_paste_them(organization, editor):
    pasted = '"Ops, Night" <Ops@Example.com>; b@example.com c@example.com,\r\n\r\nB@example.com'
    add(editor, addresses=f"{pasted}\nd@bücher.example")
    assert [one.address for one in Recipient.of(organization).order_by("pk")] == [
        *("ops@example.com", "b@example.com", "c@example.com", "d@xn--bcher-kva.example")
    ]


@pytest.mark.parametrize(
    "form",
    [
        {"addresses": "a@example.com, nobody"},
        {"addresses": "Ops <"},
        {"addresses": " ".join(f"{number}@example.com" for number in range(201))},
        {"zone": "Mars/Olympus"},
        {"hour": 24},
        {"team": "unknown"},
    ],
)
def test_a_bad_subscription_is_explained_and_not_saved(organization, editor, form):
    assert "errorlist" in add(editor, **form).text
    assert not Subscription.of(organization).exists()


def test_the_archive_outlives_a_subscription(organization, editor, viewer, outsider):
    advised(organization, team="shop")
    assert add(viewer).status_code == 403
    add(editor, team="shop", addresses="a@example.com")
    url = f"{EMAILS}subscriptions/{Subscription.of(organization).get().pk}/"
    assert "a@example.com" in editor.get(url).text
    assert "data:image/png" in viewer.get(f"{url}preview").text
    assert viewer.post(f"{url}send").status_code == 403
    assert "in the archive only" in editor.post(f"{url}send", follow=True).text
    archived = f"{EMAILS}{Report.of(organization).get().pk}"
    for path in (url, f"{url}preview", archived):
        assert outsider.get(path.replace("acme", "other")).status_code == 404
    editor.post(f"{url}delete")
    assert not Subscription.of(organization).exists()
    page = viewer.get(archived)
    assert "2.00 GiB reclaimable" in page.text
    assert page["Content-Security-Policy"].startswith("default-src 'none'")
    assert viewer.get(f"{archived}?format=eml").content.startswith(b"Subject: Acme / shop")


def test_an_archived_email_stays_with_the_team_that_it_was_about(organization, editor):
    for team in ("shop", "search"):
        advised(organization, team, team=team)
    add(editor, team="shop")
    url = f"{EMAILS}subscriptions/{Subscription.of(organization).get().pk}/"
    editor.post(f"{url}send")
    editor.post(url, FORM | {"team": "search"})
    pages = (editor.get(f"{EMAILS}?team={team}") for team in ("shop", "search"))
    assert [len(page.context["page"]) for page in pages] == [1, 0]


def test_an_unsubscribe_link_outlives_its_subscription(organization, editor, client):
    add(editor, addresses="a@example.com")
    link = Recipient.of(organization).get().unsubscribe_url
    editor.post(f"{EMAILS}subscriptions/{Subscription.of(organization).get().pk}/delete")
    for page in (client.get(link), client.post(link), client.post(link, {"again": "yes"})):
        assert (page.status_code, "no longer sent" in page.text) == (200, True)
    apply_retention(organization, queue.now())  # No email with that link is in the archive.
    assert not Recipient.of(organization).exists()
    assert "no longer sent" in client.get(link).text
