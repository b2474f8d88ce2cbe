"""Each kind of channel, against a loopback receiver or a real SMTP server."""

import json

import pytest

from lowtide.alerts.batching import send_test
from lowtide.alerts.models import Message
from lowtide.alerts.payloads import signature_headers
from lowtide.alerts.sending import send_alerts
from lowtide.units import DAY, HOUR, MINUTE
from tests.support.alerts import TOKEN
from tests.support.programs import free_port

MARKUP = "<!channel> *b* [x](http://x.example) & =?utf-8?q?=0A?=\r\nBcc: x@example.com"


def log():
    return list(Message.unscoped.order_by("pk").values_list("outcome", "error"))


def texts(node):
    """(type, text) of everything that is shown."""
    if isinstance(node, dict):
        if isinstance(node.get("text"), str):
            yield node.get("type"), node["text"]
        node = list(node.values())
    for child in node if isinstance(node, list) else []:
        yield from texts(child)


def test_the_signature_is_that_of_the_standard_webhooks_example():
    secret, message_id = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek"
    headers = signature_headers(secret, message_id, 1614265330, b'{"test": 2432232314}')
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_a_webhook_is_signed_and_retried_under_one_id_when_it_is_asked_to(fleet, receiver):
    channel = fleet.channel()
    receiver.replies += [(503, {}, ""), (429, {"Retry-After": 600}, "")]
    fleet.run(killed=True)
    fleet.wait(MINUTE)
    fleet.wait(9 * MINUTE)
    assert (len(receiver.requests), log()) == (2, [("waiting", "The receiver answered 429.")])
    fleet.wait(MINUTE)
    send_alerts(channel)
    assert (fleet.heard, log()) == ([["firing kills"]], [("sent", "")])
    (message_id,) = {headers["webhook-id"] for headers, _ in receiver.requests}
    headers, body = receiver.requests[-1]
    expected = signature_headers(channel.secret, message_id, fleet.clock.now, body)
    assert {name: headers[name] for name in expected} == expected


def test_a_later_message_does_not_pass_one_that_is_waiting(fleet, receiver):
    fleet.channel()
    receiver.replies.append((503, {"Retry-After": HOUR}, ""))
    for name in "ab":
        fleet.run(0.25, name=name, killed=True)
    assert receiver.accepted == []
    fleet.wait(HOUR)
    assert [one["data"]["alerts"][0]["workload"]["name"] for one in receiver.accepted] == ["a", "b"]


def test_a_receiver_that_stays_down_is_given_up_and_its_address_is_not_told(fleet, caplog):
    channel = fleet.channel()
    channel.url = f"http://127.0.0.1:{free_port()}/{TOKEN}"
    channel.save()
    fleet.run(killed=True)
    fleet.wait(DAY)
    ((outcome, error),) = log()
    assert (outcome, error.split(".")[0]) == ("failed", "Could not connect to the receiver")
    assert TOKEN not in caplog.text


def test_the_guard_is_asked_again_at_each_sending(fleet, receiver, settings):
    fleet.channel()
    settings.ALLOW_PRIVATE_ADDRESSES = False
    fleet.run(killed=True)
    assert receiver.requests == []
    assert "The receiver is a private address" in log()[0][1]


def test_a_changed_secret_key_is_explained(fleet, settings):
    fleet.channel()
    settings.SECRET_KEY = "another"
    fleet.run(killed=True)
    assert "Enter this channel's address again" in log()[0][1]


def test_an_archived_slack_channel_is_not_tried_again(fleet, receiver):
    fleet.channel("slack")
    receiver.replies.append((410, {}, "channel_is_archived"))
    fleet.run(killed=True)
    fleet.wait(HOUR)
    assert (len(receiver.requests), log()[0][0]) == (1, "failed")
    assert "410 (channel_is_archived)" in log()[0][1]


def test_a_name_stays_text_in_slack(fleet, receiver):
    fleet.channel("slack")
    fleet.run(name=MARKUP, killed=True)
    (payload,) = receiver.accepted
    assert "&lt;!channel&gt;" in payload["text"]
    assert payload["mrkdwn"] is False
    assert {kind for kind, text in texts(payload["blocks"]) if "<!channel>" in text} == {
        "link",
        "text",
    }


def test_a_name_stays_text_in_teams(fleet, receiver):
    fleet.channel("teams")
    fleet.run(name=MARKUP, killed=True)
    (attachment,) = receiver.accepted[0]["attachments"]
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert {kind for kind, text in texts(attachment) if "[x](" in text} == {"TextRun"}


def test_a_storm_of_long_names_fits_slack_and_teams(fleet, receiver):
    fleet.channel("slack"), fleet.channel("teams")
    for number in range(14):
        fleet.report(f"{number}{'🐘' * 250}", killed=True)
    fleet.wait(MINUTE)
    slack, teams = sorted(receiver.accepted, key=lambda payload: "attachments" in payload)
    assert len(slack["blocks"][0]["text"]["text"]) <= 150
    assert ("link", "And 4 more") in texts(slack)
    assert 15_000 < len(json.dumps(teams)) < 28_000


def test_each_address_gets_one_email_whatever_happens_to_the_others(fleet, smtp):
    fleet.channel("email", recipients=["busy@example.com", "gone@example.com", "ok@example.com"])
    smtp.replies |= {"busy@example.com": "450 Later", "gone@example.com": "550 No", "QUIT": ""}
    fleet.run(name=MARKUP, killed=True)
    assert [outcome for outcome, _ in log()] == ["waiting", "failed", "sent"]
    assert log()[1][1].endswith("550 No")
    smtp.replies.clear()
    fleet.wait(HOUR)
    assert smtp.addresses == ["busy@example.com", "ok@example.com"]
    _, email = smtp.messages[0]
    assert email["Subject"].startswith("[Lowtide] OOMKilled: <!channel> *b*")
    assert "\n" not in email["Subject"]
    assert (email["Bcc"], email.get_content_type()) == (None, "text/plain")
    assert "OOMKilled at" in email.get_content()


def test_a_mail_server_that_is_down_is_waited_for_once_for_all_addresses(fleet, smtp):
    fleet.channel("email", recipients=["a@example.com", "b@example.com"])
    smtp.controller.stop()
    fleet.run(killed=True)
    assert [(outcome, bool(error)) for outcome, error in log()] == [("waiting", True)] * 2
    assert Message.unscoped.get(recipient="b@example.com").attempts == 0
    smtp.start()
    fleet.wait(HOUR)
    assert smtp.addresses == ["a@example.com", "b@example.com"]


def test_with_no_mail_server_the_log_says_so(fleet):
    fleet.channel("email", recipients=["ops@example.com"])
    fleet.run(killed=True)
    assert log() == [("failed", "No mail server is set. Set EMAIL_URL on the server.")]


@pytest.mark.parametrize("kind", ["slack", "teams", "webhook"])
def test_a_test_goes_at_once(fleet, receiver, kind):
    send_test(fleet.channel(kind))
    fleet.wait(0)
    assert "A test from Lowtide" in json.dumps(receiver.accepted)
