"""Who gets the weekly email and when, the archive of those made, and how each delivery went."""

import calendar
import secrets

from django.conf import settings
from django.db import models
from django.urls import reverse

from lowtide.accounts.models import Configurable, Owned
from lowtide.delivery import Outcome, Outgoing


class Subscription(Configurable):
    name = models.CharField(max_length=100)
    weekday = models.IntegerField("day", choices=list(enumerate(calendar.day_name)), default=0)
    hour = models.IntegerField(choices=[(hour, f"{hour:02}:00") for hour in range(24)], default=8)
    zone = models.CharField("time zone", max_length=64, default="UTC")
    team = models.CharField(max_length=255, blank=True)
    environment = models.CharField(max_length=255, blank=True)

    reported_until = models.BigIntegerField(null=True)  # Where the next week starts.
    due_at = models.BigIntegerField()

    def __str__(self) -> str:
        return self.name

    @property
    def filters(self) -> dict[str, str]:
        chosen = {"team": self.team, "environment": self.environment}
        return {name: value for name, value in chosen.items() if value}


def new_token() -> str:
    return secrets.token_urlsafe(24)


class Recipient(Owned):
    """An address that was subscribed.

    The row outlives its place on the list, so that adding it again does not undo an unsubscribe,
    and outlives the subscription, so that links in old emails work.
    """

    subscription = models.ForeignKey(
        Subscription, models.SET_NULL, null=True, related_name="recipients"
    )
    address = models.EmailField()
    token = models.CharField(max_length=64, unique=True, default=new_token)
    listed = models.BooleanField(default=True)
    unsubscribed = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["subscription", "address", "organization"], name="one_recipient"
            )
        ]

    @property
    def unsubscribe_url(self) -> str:
        return f"{settings.SITE_URL}{reverse('unsubscribe', args=[self.token])}"


class Report(Owned):
    """One week's email as it was made, before each recipient's own link is added."""

    subscription = models.ForeignKey(Subscription, models.SET_NULL, null=True, related_name="+")
    name = models.CharField(max_length=100)
    # The team that it covered, kept even if the subscription changes.
    team = models.CharField(max_length=255, blank=True, default="")
    environment = models.CharField(max_length=255, blank=True, default="")
    start = models.BigIntegerField()
    end = models.BigIntegerField()
    subject = models.TextField()
    html = models.TextField()
    text = models.TextField()
    charts = models.JSONField()  # Base64 of each PNG, by its Content-ID.
    csv = models.BinaryField()

    class Meta:
        indexes = [models.Index(fields=["organization", "end"])]

    @property
    def sent(self) -> int:
        return sum(one.outcome == Outcome.SENT for one in self.deliveries.all())


class Delivery(Outgoing):
    report = models.ForeignKey(Report, models.CASCADE, related_name="deliveries")
    recipient = models.ForeignKey(Recipient, models.SET_NULL, null=True, related_name="+")
    address = models.EmailField()  # For the archive, which outlives a subscription.
    message_id = models.CharField(max_length=400)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["report", "recipient", "organization"], name="one_weekly_delivery"
            )
        ]
