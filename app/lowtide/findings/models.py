"""What detection found, what people said of it, and each workload's row on the fleet page."""

import time

from django.db import models
from django.db.models import Case, Q, When
from django.urls import reverse

from lowtide.accounts.models import Configurable, Organization, Owned
from lowtide.analysis.finding import FindingKind, Severity, label_of
from lowtide.fleet.models import Workload
from lowtide.types import Metric

LONGEST_NOTE = 2000


class Response(models.TextChoices):
    ACKNOWLEDGED = "acknowledged"
    SNOOZED = "snoozed"
    EXPECTED = "expected"


class Action(models.TextChoices):
    COMMENTED = "commented", "commented"
    ACKNOWLEDGED = "acknowledged", "acknowledged it"
    SNOOZED = "snoozed", "snoozed it"
    EXPECTED = "expected", "marked it as expected"
    CLEARED = "cleared", "cleared the response"
    REOPENED = "reopened", "reopened it"  # By Lowtide, when a snoozed finding turns urgent.


class Finding(Owned):
    workload = models.ForeignKey(Workload, models.CASCADE, related_name="findings")
    kind = models.CharField(max_length=20)
    cause = models.CharField(max_length=20, blank=True, db_default="")
    replica = models.CharField(max_length=255, blank=True)
    start = models.BigIntegerField()
    end = models.BigIntegerField()
    delta_bytes = models.BigIntegerField(null=True)
    measure = models.CharField(max_length=20)
    severity = models.CharField(max_length=10)
    sentence = models.TextField()
    next_step = models.TextField()
    evidence = models.JSONField(default=dict)
    open = models.BooleanField()
    # Later data disproved it. The row keeps its id and response, in case it is found again.
    withdrawn = models.BooleanField(default=False)
    detected_at = models.DateTimeField(auto_now_add=True)
    # Set on findings stored by 0.1.0, which promised to keep them.
    never_expires = models.BooleanField(db_default=False)

    # The latest values from the thread. Only findings/thread.py writes them.
    response = models.CharField(max_length=20, choices=Response, blank=True)
    snoozed_until = models.BigIntegerField(null=True)
    note = models.TextField(max_length=LONGEST_NOTE, blank=True)
    responder = models.CharField(max_length=255, blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["organization", "open"]),
            # SQLite uses only a partial index for a bare `WHERE open`.
            models.Index(
                fields=["organization", "severity"], condition=Q(open=True), name="open_findings"
            ),
        ]

    def get_absolute_url(self) -> str:
        return reverse("finding", args=[self.organization.slug, self.pk])

    @property
    def label(self) -> str:
        return label_of(self.kind, self.cause, self.delta_bytes, self.evidence)

    @property
    def snoozed(self) -> bool:
        return self.response == Response.SNOOZED and (self.snoozed_until or 0) > time.time()

    @property
    def muted(self) -> bool:
        return self.snoozed or self.response == Response.EXPECTED


class ThreadEntry(Owned):
    """One response to a finding, or one comment on it."""

    finding = models.ForeignKey(Finding, models.CASCADE, related_name="thread")
    at = models.BigIntegerField(null=True)  # Release 0.1.0 did not keep it.
    author = models.CharField(max_length=255)  # Text, so that it outlives the account or token.
    author_key = models.CharField(max_length=30, blank=True)  # Who may correct it.
    action = models.CharField(max_length=20, choices=Action)
    snoozed_until = models.BigIntegerField(null=True)
    severity = models.CharField(max_length=10)  # The finding's, at that time.
    text = models.TextField(blank=True)
    edited = models.BooleanField(default=False)

    class Meta:
        ordering = ["pk"]

    @property
    def user_id(self) -> int | None:
        kind, _, pk = self.author_key.partition(" ")
        return int(pk) if kind == "user" else None


# A withdrawn finding is shown only for the sake of what a person said.
SHOWN = Q(withdrawn=False) | ~Q(response="") | ~Q(note="")
URGENCY = Case(
    When(severity=Severity.URGENT, kind=FindingKind.KILLS, then=4),
    When(severity=Severity.URGENT, then=3),
    When(severity=Severity.WARNING, then=2),
    default=1,
)
# Open ones by urgency, and then the resolved ones as a timeline.
WORST_FIRST = (Case(When(open=True, then=-URGENCY), default=0), "-start", "pk")


def needs_attention() -> Q:
    """Open, and neither snoozed nor expected."""
    snoozed = Q(response=Response.SNOOZED, snoozed_until__gt=int(time.time()))
    return Q(open=True) & ~snoozed & ~Q(response=Response.EXPECTED)


class ThresholdOverrides(Configurable):
    """Some fields of analysis.thresholds.Thresholds, for a workload or, with none, for all."""

    workload = models.OneToOneField(Workload, models.CASCADE, null=True, related_name="+")
    values = models.JSONField(default=dict)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["organization"], condition=Q(workload=None), name="one_set_of_thresholds"
            )
        ]


class Summary(Owned):
    workload = models.OneToOneField(Workload, models.CASCADE, related_name="summary")
    measure = models.CharField(max_length=20)
    sampled_at = models.BigIntegerField(null=True)  # The newest sample.
    replicas = models.IntegerField()  # Running at the newest sample.
    current_bytes = models.BigIntegerField()  # Of the replica nearest to its limit.
    peak_bytes = models.BigIntegerField()  # In the 30 days to the newest sample.
    limit_bytes = models.BigIntegerField(null=True)  # 0 is no limit, and None is unknown.
    request_bytes = models.BigIntegerField(null=True)  # Likewise.
    runtime = models.CharField(max_length=20, blank=True, db_default="")
    share_percent = models.FloatField(null=True)
    sees_restarts = models.BooleanField(db_default=False)
    app_rank = models.SmallIntegerField(null=True)  # See pods.app_rank.
    sparkline = models.JSONField()  # Peaks of equal intervals, None where there is no sample.
    deploys = models.JSONField()  # Times, reported or inferred.
    note = models.TextField(blank=True)
    document = models.JSONField()  # As `lowtide analyze --json` gives it.
    baseline = models.JSONField(null=True)  # See analysis.baseline.
    # Updated from samples that have not been analyzed yet.
    is_extended = models.BooleanField(db_default=False)

    class Meta:
        indexes = [models.Index(fields=["organization", "sampled_at"], name="summary_by_age")]

    @property
    def measure_label(self) -> str:
        return Metric(self.measure).label


class RestartCount(Owned):
    """Restarts in one hour. Kept for the week up to a workload's newest sample."""

    # With an index of its own, a planner may scan the organization's rows for each workload.
    organization = models.ForeignKey(Organization, models.CASCADE, "+", db_index=False)
    workload = models.ForeignKey(Workload, models.CASCADE, "+", db_index=False)
    hour = models.BigIntegerField()
    restarts = models.IntegerField()
    oom_kills = models.IntegerField()
    unexplained = models.IntegerField()  # Exits that may have been OOM kills.

    class Meta:
        indexes = [models.Index(fields=["workload", "organization", "hour"], name="restart_hours")]
