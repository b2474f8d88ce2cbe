"""The channel form, as the configuration file and the pages fill it."""

import socket

import pytest

from lowtide.accounts.rotation import reencrypt
from lowtide.alerts.batching import send_test
from lowtide.alerts.models import Channel
from lowtide.web.alerts import form as module
from lowtide.web.alerts.form import ChannelForm
from tests.support.alerts import ROUTING_KEY

PAGE = "/o/acme/settings/alerts/"
INSIDE = "http://alertmanager.monitoring:9093"


@pytest.fixture
def filled(organization, monkeypatch):
    """As the file does it, when no name can be looked up."""

    def fill(kind, instance=None, operator=True, **data):
        channel = instance or Channel(organization=organization, kind=kind)
        form = ChannelForm({"name": "On call", **data}, instance=channel, operator=operator)
        with monkeypatch.context() as patch:
            patch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("A lookup"))
            form.is_valid()
        return form

    return fill


def test_what_is_left_out_takes_its_default_but_a_secret_is_kept(filled):
    address = "https://events.eu.pagerduty.com"
    given = {"address": address, "routing_key": ROUTING_KEY, "severity": "all", "team": "new"}
    channel = filled("pagerduty", **given).save()
    form = filled("pagerduty", channel, address=address)
    before = {"name": "On call", "environment": "", **given, "address": f"{address}/v2/enqueue"}
    assert form.stored() == before
    form.save()
    assert form.stored() == form.cleaned_data == before | {"severity": "urgent", "team": ""}


def test_a_webhook_may_bring_its_own_signing_secret(filled):
    secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
    form = filled("webhook", address=INSIDE, signing_secret=secret)
    assert (form.save().secret, form.made_secret) == (secret, False)
    assert form.instance.severity == "urgent+regressions"


@pytest.mark.parametrize(
    ("kind", "data", "field"),
    [
        ("pagerduty", {}, "routing_key"),
        ("pagerduty", {"routing_key": "u+RestApiKey"}, "routing_key"),
        ("webhook", {"address": INSIDE, "signing_secret": "whsec_c2hvcnQ="}, "signing_secret"),
        ("webhook", {"address": INSIDE, "signing_secret": "é"}, "signing_secret"),
        ("email", {"recipients": ["a@example.com"], "severity": "critical"}, "severity"),
        ("alertmanager", {"address": "alertmanager:9093"}, "address"),
        ("alertmanager", {"address": "http://me:secret@alertmanager"}, "address"),
        ("alertmanager", {"address": [f"http://am-{n}" for n in range(6)]}, "address"),
        ("alertmanager", {"address": INSIDE, "username": "me"}, "password"),
        ("alertmanager", {"address": INSIDE, "username": "me", "token": "t"}, "token"),
        ("alertmanager", {"address": INSIDE, "tenant": "a\nb"}, "tenant"),
        ("alertmanager", {"address": INSIDE, "ca_certificate": "no"}, "ca_certificate"),
    ],
)
def test_a_mistake_is_reported_on_its_field(filled, kind, data, field):
    assert list(filled(kind, **data).errors) == [field]


def test_the_limit_on_channels_leaves_edits_alone(filled, monkeypatch):
    monkeypatch.setattr(module, "MAX_CHANNELS", 1)
    channel = filled("slack", address=INSIDE).save()
    assert filled("slack", channel).is_valid()
    assert "can have 1 channels" in filled("slack", address=INSIDE).non_field_errors()[0]


def test_only_the_operators_own_address_may_be_private(fleet, receiver, editor, settings):
    settings.ALLOW_PRIVATE_ADDRESSES = False
    channel = fleet.pager("alertmanager", token="s3cr3t")
    path, fields = f"{PAGE}{channel.pk}/", {"name": "Renamed", "address": receiver.origin}
    shown = editor.get(path).text
    assert (receiver.origin in shown, "s3cr3t" in shown) == (True, False)
    assert editor.post(path, fields).status_code == 302
    send_test(channel)
    fleet.wait(0)
    assert receiver.requests[0][0]["Authorization"] == "Bearer s3cr3t"

    fields["address"] += "/elsewhere"
    refusal = editor.post(path, fields).text
    assert "enter this again" in refusal
    assert "must start with https" in refusal
    settings.ALLOW_PRIVATE_ADDRESSES = True
    editor.post(path, fields | {"forget": "on"})
    channel = Channel.unscoped.get()
    assert (channel.url, channel.secret, channel.operator) == (fields["address"], "", False)


def test_a_routing_key_moves_to_a_new_secret_key(filled, settings):
    filled("pagerduty", routing_key=ROUTING_KEY).save()
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "new", [settings.SECRET_KEY]
    reencrypt()
    settings.SECRET_KEY_FALLBACKS = []
    assert Channel.unscoped.get().secret == ROUTING_KEY
