"""Where alerts go, what is alerting, who has been told, and the log of messages."""

import secrets
import uuid
from base64 import b64encode

from django.db import models

from lowtide.accounts.encryption import decrypt, encrypt
from lowtide.accounts.models import Configurable, Owned
from lowtide.changes.models import Rollout
from lowtide.findings.models import Finding
from lowtide.fleet.models import Workload


class ChannelKind(models.TextChoices):
    SLACK = "slack"
    TEAMS = "teams"
    EMAIL = "email"
    WEBHOOK = "webhook", "Signed webhook"


class Channel(Configurable):
    name = models.CharField(max_length=100)
    kind = models.CharField(max_length=20, choices=ChannelKind)
    team = models.CharField(max_length=255, blank=True)  # Empty for all, like the environment.
    environment = models.CharField(max_length=255, blank=True)
    recipients = models.JSONField(default=list, blank=True)  # Of an email channel.
    encrypted_url = models.TextField(blank=True)  # Whoever knows it can post there.
    encrypted_secret = models.TextField(blank=True)
    references = models.JSONField(null=True)  # Where the configuration file found its secrets.
    gathered_at = models.BigIntegerField(default=0)  # When its last message was put together.

    def __str__(self) -> str:
        return self.name

    @property
    def url(self) -> str:
        return decrypt(self.encrypted_url)

    @url.setter
    def url(self, url: str) -> None:
        self.encrypted_url = encrypt(url)

    @property
    def secret(self) -> str:
        return decrypt(self.encrypted_secret)

    def renew_secret(self) -> None:
        self.encrypted_secret = encrypt(f"whsec_{b64encode(secrets.token_bytes(32)).decode()}")


class Watch(Owned):
    """How many samples a workload had up to a time. More of them later are a backfill."""

    workload = models.OneToOneField(Workload, models.CASCADE, related_name="+")
    until = models.BigIntegerField()
    samples = models.BigIntegerField()


class Alert(Owned):
    """One episode of one trouble, however often it comes and goes. History has one too, unsent."""

    # A rollout's alert has no workload.
    workload = models.ForeignKey(Workload, models.CASCADE, null=True, related_name="+")
    rollout = models.ForeignKey(Rollout, models.SET_NULL, null=True, related_name="+")
    key = models.CharField(max_length=50)  # Its kind, and for a regression ":" and the change's id.
    finding = models.ForeignKey(Finding, models.SET_NULL, null=True, related_name="+")  # Mutes it.
    label = models.CharField(max_length=100)
    text = models.TextField()
    path = models.TextField()
    last_kill_at = models.BigIntegerField(null=True)
    opened_at = models.BigIntegerField()
    news = models.BooleanField(default=False)
    resolves_at = models.BigIntegerField(null=True)  # Set while the trouble is gone.
    resolved = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["workload", "key", "organization"],
                condition=models.Q(resolved=False),
                name="one_open_alert",
            )
        ]


class Notice(Owned):
    """An alert that a channel is yet to hear of or, once `told`, to hear the end of."""

    channel = models.ForeignKey(Channel, models.CASCADE, related_name="+")
    alert = models.ForeignKey(Alert, models.CASCADE, related_name="+")
    told = models.BooleanField(default=False)
    # A regression waits until it is known whether a rollout explains it.
    held = models.BooleanField(default=False, db_default=False)
    folded_into = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    item = models.JSONField(null=True)  # Of a rollout: what is said of this channel's part of it.


class Outcome(models.TextChoices):
    WAITING = "waiting"
    SENT = "sent"
    FAILED = "failed"


class Message(Owned):
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="messages")
    recipient = models.CharField(max_length=254, blank=True)  # Each address gets its own email.
    key = models.UUIDField(default=uuid.uuid4)  # The same on every attempt.
    title = models.TextField()
    items = models.JSONField(default=list)  # Of alerts.wording.Item. A test has none.
    created_at = models.BigIntegerField()
    outcome = models.CharField(max_length=20, choices=Outcome, default=Outcome.WAITING)
    attempts = models.IntegerField(default=0)
    due_at = models.BigIntegerField()
    error = models.TextField(blank=True)
