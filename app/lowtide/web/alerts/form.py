"""The form for a channel of any kind. The pages and the configuration file both fill it."""

import re
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from cryptography.fernet import InvalidToken
from django import forms

from lowtide.alerts.channels import channels_of, save_channel
from lowtide.alerts.models import Channel, ChannelKind, Routing
from lowtide.alerts.transports import PAGERDUTY_EU, PAGERDUTY_US, check_address
from lowtide.sources.base import SourceError
from lowtide.sources.guard import parse_url
from lowtide.sources.http import tls_context
from lowtide.web.common.audience import AddressesField, filter_fields

MAX_CHANNELS, MAX_RECIPIENTS, MAX_ALERTMANAGERS = 200, 20, 5
SIGNING_BYTES = range(24, 65)  # As Standard Webhooks lays down.
CREDENTIALS = ("signing_secret", "routing_key", "password", "token")  # A channel has one of them.
# These fields decide where the credentials are sent, or what they give access to.
STEERING = ("address", "username", "tenant", "ca_certificate")
FIELDS: dict[str, tuple[str, ...]] = {
    ChannelKind.SLACK: ("address",),
    ChannelKind.TEAMS: ("address",),
    ChannelKind.EMAIL: ("recipients",),
    ChannelKind.WEBHOOK: ("address", "signing_secret", "renew"),
    ChannelKind.PAGERDUTY: ("routing_key", "address"),
    ChannelKind.ALERTMANAGER: (*STEERING, "password", "token", "forget"),
}
WHERE_FROM: dict[str, str] = {
    ChannelKind.SLACK: "From a Slack app’s Incoming Webhooks page.",
    ChannelKind.TEAMS: "From a workflow that starts “When a Teams webhook request is received”.",
    ChannelKind.WEBHOOK: "It gets signed JSON.",
    ChannelKind.PAGERDUTY: f"For an account in the EU: {PAGERDUTY_EU}",
    ChannelKind.ALERTMANAGER: "With any path prefix. For a highly available set, give each "
    "member, separated by commas, and not their load balancer.",
}


def _text(longest: int, help_text: str = "", **more: Any) -> forms.CharField:
    return forms.CharField(max_length=longest, required=False, help_text=help_text, **more)


def _secret(longest: int, help_text: str = "", **more: Any) -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": "new-password"})
    return _text(longest, help_text, widget=widget, **more)


class ChannelForm(forms.Form):
    """A field that is left out takes its default, but a secret keeps what is stored."""

    name = forms.CharField(max_length=100)
    recipients = AddressesField(MAX_RECIPIENTS, required=True)
    routing_key = _secret(200, "The integration key of a service’s Events API v2 integration.")
    address = _secret(2000, label="Webhook address")
    signing_secret = _secret(200, "Without one, Lowtide makes one and shows it once.")
    renew = forms.BooleanField(label="Replace the signing secret", required=False)
    severity = forms.ChoiceField(
        choices=Routing.choices,
        required=False,
        help_text="Urgent: kills, and a leak, cap or outlier that is close to one. "
        "Warning: regressions, a slow leak and the like.",
    )
    team = _text(255)
    environment = _text(255)
    username = _text(255, "For basic authentication.")
    password = _secret(2000)
    token = _secret(10_000, label="Bearer token")
    forget = forms.BooleanField(label="Forget the stored credentials", required=False)
    tenant = _text(150, "For Mimir or Cortex. It is sent as X-Scope-OrgID.")
    ca_certificate = _text(
        100_000,
        "PEM text, if a private authority issued its certificate.",
        label="CA certificate",
        widget=forms.Textarea({"rows": 2, "spellcheck": "false"}),
    )

    def __init__(
        self, data: Mapping[str, Any] | None = None, *, instance: Channel, operator: bool = False
    ) -> None:
        """An operator may name private addresses, and a team that no workload has yet."""
        if data is not None:
            data = {
                name: "\n".join(map(str, value)) if isinstance(value, list) else value
                for name, value in data.items()
            }
        super().__init__(data)
        self.instance, self.operator, self.made_secret = instance, operator, False
        wanted = {"name", "severity", "team", "environment", *FIELDS[instance.kind]}
        if not instance.encrypted_secret:
            wanted -= {"renew", "forget"}
        self.fields = {name: field for name, field in self.fields.items() if name in wanted}
        if not operator:
            self.fields.update(filter_fields(instance))
        self.fields["severity"].initial = (
            Routing.URGENT.value if instance.is_pager else Routing.NEWS.value
        )
        if instance.is_pager:
            is_pagerduty = instance.kind == ChannelKind.PAGERDUTY
            self.fields["address"] = _text(2000, initial=PAGERDUTY_US if is_pagerduty else None)
        self._stored = self._read() if instance.pk else {}
        self.initial = {
            name: one for name, one in self._stored.items() if not self._is_secret(name)
        }
        for name, field in self.fields.items():
            is_kept = self._is_secret(name) and self._stored.get(name)
            if is_kept:
                field.widget.attrs["placeholder"] = "Stored. Leave empty to keep it."
            if name in ("address", "routing_key"):
                field.required = not (is_kept or field.initial)
        if "address" in self.fields:
            self.fields["address"].help_text = WHERE_FROM[instance.kind]

    def stored(self) -> dict[str, Any]:
        """Each field's saved value, as `cleaned_data` would have it. Empty for a new channel."""
        return dict(self._stored)

    def save(self) -> Channel:
        channel, values = self.instance, self.cleaned_data
        channel.operator = self._is_operators()
        for name, value in values.items():
            if hasattr(channel, name):
                setattr(channel, name, value)
        if "address" in values:
            channel.url = values["address"]
        channel.secret = next(filter(None, map(values.get, CREDENTIALS)), "")
        if channel.kind == ChannelKind.WEBHOOK and not channel.encrypted_secret:
            channel.renew_secret()
            self.made_secret = True
        save_channel(channel)
        self._stored = self._read()
        return channel

    def clean_severity(self) -> str:
        return str(self.cleaned_data["severity"] or self.fields["severity"].initial)

    def clean_address(self) -> str:
        address: str = self.cleaned_data["address"]
        if not self.instance.is_pager:
            return address or self._stored["address"]
        addresses = re.findall(r"[^\s,]+", address or PAGERDUTY_US)
        if self.instance.kind == ChannelKind.PAGERDUTY and len(addresses) != 1:
            raise forms.ValidationError("Give one address.")
        if not 0 < len(addresses) <= MAX_ALERTMANAGERS:
            raise forms.ValidationError(f"Give 1 to {MAX_ALERTMANAGERS} addresses.")
        return ", ".join(dict.fromkeys(map(self._pager_address, addresses)))

    def clean_routing_key(self) -> str:
        return self._matching(
            "routing_key",
            r"[A-Za-z0-9]{32}",
            "It has 32 letters and digits. A REST API key will not do.",
        )

    def clean_signing_secret(self) -> str:
        secret: str = self.cleaned_data["signing_secret"]
        with suppress(ValueError):
            key = b64decode(secret.removeprefix("whsec_"), validate=True)
            if not secret or len(key) in SIGNING_BYTES:
                return secret
        raise forms.ValidationError("Give whsec_ and then 24 to 64 random bytes in base64.")

    def clean_username(self) -> str:
        return self._matching("username", r"[^:]+", "It cannot hold a colon.")

    def clean_token(self) -> str:
        self.cleaned_data["token"] = re.sub(r"(?i)^bearer\s+", "", self.cleaned_data["token"])
        return self._matching("token", r"[!-~]+", "It must be plain ASCII, on one line.")

    def clean_tenant(self) -> str:
        return self._matching("tenant", r"[!-~]+", "It must be plain ASCII, with no spaces.")

    def clean_ca_certificate(self) -> str:
        pem: str = self.cleaned_data["ca_certificate"].replace("\r\n", "\n")
        try:
            if pem:
                tls_context(pem)
        except SourceError as error:
            raise forms.ValidationError(str(error)) from None
        return pem

    def clean(self) -> None:
        channel = self.instance
        if not channel.pk and channels_of(channel.organization_id).count() >= MAX_CHANNELS:
            self.add_error(None, f"An organization can have {MAX_CHANNELS} channels.")
        if self.errors:
            return
        self._check_credentials()
        if "address" in self.fields and (self.operator or self._is_steered()):
            address = self.cleaned_data["address"]
            try:
                for one in address.split(", ") if channel.is_pager else [address]:
                    check_address(one, operator=self.operator)
            except SourceError as error:
                self.add_error("address", str(error))

    def _check_credentials(self) -> None:
        values = self.cleaned_data
        kept = next((name for name in CREDENTIALS if self._stored.get(name)), None)
        if kept and not any(map(values.get, (*CREDENTIALS, "renew", "forget"))):
            if self.instance.is_pager and self._is_steered():
                # Otherwise anyone who may edit a channel could send its credentials to themselves.
                self.add_error(kept, "Where it is sent has changed, so enter this again.")
                return
            values[kept] = self._stored[kept]
        if values.get("token") and (values["username"] or values["password"]):
            self.add_error("token", "Give a token or a username and password, not both.")
        elif bool(values.get("username")) != bool(values.get("password")):
            missing = "password" if values["username"] else "username"
            self.add_error(missing, "Give both a username and a password, or neither.")

    def _is_steered(self) -> bool:
        return any(self.cleaned_data.get(name) != self._stored.get(name) for name in STEERING)

    def _is_operators(self) -> bool:
        return self.operator or (self.instance.operator and not self._is_steered())

    def _is_secret(self, name: str) -> bool:
        return isinstance(self.fields[name].widget, forms.PasswordInput)

    def _matching(self, name: str, pattern: str, complaint: str) -> str:
        value: str = self.cleaned_data[name]
        if value and not re.fullmatch(pattern, value):
            raise forms.ValidationError(complaint)
        return value

    def _pager_address(self, address: str) -> str:
        try:
            url = parse_url(address)
        except SourceError as error:
            raise forms.ValidationError(str(error)) from None
        if url.userinfo or url.query:
            raise forms.ValidationError(
                "This is shown again, so leave out any password or query. "
                "Credentials have their own fields."
            )
        base = address.partition("#")[0].rstrip("/?")
        if self.instance.kind == ChannelKind.ALERTMANAGER:
            return re.sub(r"/api/v[12](/alerts)?$", "", base)
        return base if url.path.strip("/") else f"{base}/v2/enqueue"

    def _read(self) -> dict[str, Any]:
        channel = Channel.of(self.instance.organization_id).get(pk=self.instance.pk)
        values = {name: getattr(channel, name, "") for name in self.fields}
        values |= {name: False for name in ("renew", "forget") if name in values}
        with suppress(InvalidToken):  # Secrets that cannot be decrypted are asked for again.
            if "address" in values:
                values["address"] = channel.url
        with suppress(InvalidToken):
            unused = "token" if channel.username else "password"
            values |= {x: channel.secret for x in CREDENTIALS if x in values and x != unused}
        return values
