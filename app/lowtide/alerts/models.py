"""Alert channels, alerts, each channel's notification state, and the log of messages."""

import secrets
import uuid
from base64 import b64encode

from django.db import models

from lowtide.accounts.encryption import decrypt, encrypt
from lowtide.accounts.models import Configurable, Owned
from lowtide.analysis.finding import Severity
from lowtide.changes.models import Rollout
from lowtide.delivery import Outgoing
from lowtide.findings.models import Finding
from lowtide.fleet.models import Workload

REGRESSION = "regression"


class ChannelKind(models.TextChoices):
    SLACK = "slack"
    TEAMS = "teams"
    EMAIL = "email"
    WEBHOOK = "webhook", "Signed webhook"
    ALERTMANAGER = "alertmanager"
    PAGERDUTY = "pagerduty", "PagerDuty"


PAGER_KINDS = (ChannelKind.ALERTMANAGER, ChannelKind.PAGERDUTY)


class Routing(models.TextChoices):
    """The severities that a channel takes. A regression is a warning."""

    URGENT = "urgent"
    NEWS = "urgent+regressions", "Urgent and regressions"
    WARNING = "warning"
    ALL = "all", "Urgent and warning"


class Channel(Configurable):
    name = models.CharField(max_length=100)
    kind = models.CharField(max_length=20, choices=ChannelKind)
    team = models.CharField(max_length=255, blank=True)  # Empty for all, like the environment.
    environment = models.CharField(max_length=255, blank=True)
    recipients = models.JSONField(default=list, blank=True)  # Of an email channel.
    severity = models.CharField(
        max_length=20, choices=Routing, default=Routing.NEWS.value, db_default=Routing.NEWS.value
    )
    encrypted_url = models.TextField(blank=True)  # Whoever knows a webhook's can post there.
    # A signing secret, a routing key, the password of `username`, or else a bearer token.
    encrypted_secret = models.TextField(blank=True)
    username = models.CharField(max_length=255, blank=True, default="", db_default="")
    tenant = models.CharField(max_length=150, blank=True, default="", db_default="")
    ca_certificate = models.TextField(blank=True, default="", db_default="")
    references = models.JSONField(null=True)  # Where the configuration file found its secrets.
    # Set up by the operator, so its address may be a private one.
    operator = models.BooleanField(default=False, db_default=False)
    # A hidden copy of a deleted pager, kept until its resolutions are sent. See channels_of.
    deleted = models.BooleanField(default=False, db_default=False)
    gathered_at = models.BigIntegerField(default=0)  # When it last had a message, or a resend.
    last_error = models.TextField(
        blank=True, default="", db_default=""
    )  # An Alertmanager's, resends included.

    def __str__(self) -> str:
        return self.name

    @property
    def url(self) -> str:
        return decrypt(self.encrypted_url)

    @url.setter
    def url(self, url: str) -> None:
        self.encrypted_url = encrypt(url)

    @property
    def urls(self) -> list[str]:
        """The URL of each member of an Alertmanager cluster."""
        return self.url.split(", ")

    @property
    def secret(self) -> str:
        return decrypt(self.encrypted_secret) if self.encrypted_secret else ""

    @secret.setter
    def secret(self, secret: str) -> None:
        self.encrypted_secret = encrypt(secret) if secret else ""

    @property
    def is_pager(self) -> bool:
        """Whether the receiver tracks which alerts are firing, as a chat does not."""
        return self.kind in PAGER_KINDS

    def renew_secret(self) -> None:
        self.secret = f"whsec_{b64encode(secrets.token_bytes(32)).decode()}"

    def covers(self, workload: Workload) -> bool:
        pairs = (self.team, workload.team), (self.environment, workload.environment)
        return all(own.casefold() in ("", its.casefold()) for own, its in pairs)

    def shares_alertmanager(self, other: "Channel") -> bool:
        """Whether both point at one Alertmanager: the same tenant, and a member in common."""
        return self.tenant == other.tenant and not set(self.urls).isdisjoint(other.urls)

    def takes(self, alert: "Alert") -> bool:
        if alert.workload and not self.covers(alert.workload):
            return False
        if self.severity == Routing.NEWS:
            return alert.severity == Severity.URGENT or alert.is_regression
        return self.severity in (Routing.ALL, alert.severity)

    def lock(self) -> None:
        """Lock the row until the transaction ends, and reload it."""
        rows = Channel.of(self.organization_id)
        self.refresh_from_db(from_queryset=rows.select_for_update(no_key=True))


class Watch(Owned):
    """How many samples a workload had up to a time. More of them later are a backfill."""

    workload = models.OneToOneField(Workload, models.CASCADE, related_name="+")
    until = models.BigIntegerField()
    samples = models.BigIntegerField()


class Alert(Owned):
    """One episode of a problem, however often it flaps. Backfilled problems get an unsent one."""

    # A rollout's alert has no workload, nor has one whose workload was deleted.
    workload = models.ForeignKey(Workload, models.CASCADE, null=True, related_name="+")
    rollout = models.ForeignKey(Rollout, models.SET_NULL, null=True, related_name="+")
    # Its kind, and then ":warning" or, for a regression, ":" and the change's id.
    key = models.CharField(max_length=50)
    finding = models.ForeignKey(Finding, models.SET_NULL, null=True, related_name="+")  # Mutes it.
    label = models.CharField(max_length=100)
    text = models.TextField()
    path = models.TextField()
    last_kill_at = models.BigIntegerField(null=True)
    opened_at = models.BigIntegerField()
    news = models.BooleanField(default=False)
    resolves_at = models.BigIntegerField(null=True)  # Set while the problem is gone.
    resolved = models.BooleanField(default=False)
    # Until this time a live source confirms the problem, so a pager may start paging for it.
    live_until = models.BigIntegerField(default=0, db_default=0)
    pages_until = models.BigIntegerField(null=True)  # Set while the problem is gone or milder.

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["workload", "key", "organization"],
                condition=models.Q(resolved=False),
                name="one_open_alert",
            )
        ]

    @property
    def kind(self) -> str:
        return self.key.partition(":")[0]

    @property
    def is_regression(self) -> bool:
        return self.kind == REGRESSION

    @property
    def severity(self) -> Severity:
        """It never changes: a warning that turns urgent gets a second alert."""
        return Severity.WARNING if self.is_regression or ":" in self.key else Severity.URGENT


class Notice(Owned):
    """One channel's notification of one alert. Once sent (`told`), it awaits the resolution."""

    channel = models.ForeignKey(Channel, models.CASCADE, related_name="+")
    alert = models.ForeignKey(Alert, models.CASCADE, related_name="+")
    told = models.BooleanField(default=False)
    again = models.BooleanField(default=False, db_default=False)  # Resend for a new kill.
    # A regression waits until it is known whether a rollout explains it.
    held = models.BooleanField(default=False, db_default=False)
    folded_into = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    # Stored content, for this channel's part of a rollout or for a deleted workload.
    item = models.JSONField(null=True)
    identity = models.JSONField(null=True)  # The labels and dedup_key sent to a pager.


class Message(Outgoing):
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="messages")
    recipient = models.CharField(max_length=254, blank=True)  # Each address gets its own email.
    key = models.UUIDField(default=uuid.uuid4)  # The same on every attempt.
    title = models.TextField()
    items = models.JSONField(default=list)  # A list of AlertItem. A test has none.
    created_at = models.BigIntegerField()
