from django.db import models

from lowtide.accounts.models import Owned


class JobKind(models.TextChoices):
    COLLECT = "collect"  # Of a source.
    PART = "part"  # Of a large source's poll or slice.
    DETECT = "detect"  # Of a workload.
    PURGE = "purge"  # Of a source's samples.
    GROUP = "group"  # Of an organization's changes, into rollouts.
    UPKEEP = "housekeeping"  # Of an organization, each hour.
    REPORT = "report"  # Of a subscription.
    DELIVER = "deliver"  # Of a report.
    ALERT = "alert"  # Of a channel.
    HINDSIGHT = "hindsight"  # Of the demo's source.


class Job(Owned):
    """Work that is wanted or under way. The broker only carries the ids of these rows."""

    kind = models.CharField(max_length=20)
    subject_id = models.BigIntegerField()
    queue = models.CharField(max_length=20)
    # Cleared by a claim, so a time on a running job means that it was asked for again.
    due_at = models.BigIntegerField(null=True)
    sent_at = models.BigIntegerField(default=0)
    lease = models.UUIDField(null=True)
    leased_until = models.BigIntegerField(default=0)  # Kept without a lease if the worker died.
    failures = models.IntegerField(default=0)
    # True if only new samples have requested the job since its last run.
    routine = models.BooleanField(default=False, db_default=False)
    urgent = models.BooleanField(default=False, db_default=False)  # Cleared by a claim.
    urgent_since = models.BigIntegerField(null=True)  # Cleared by a run that succeeds.

    class Meta:
        indexes = [
            models.Index(
                fields=["urgent", "kind", "queue", "organization", "due_at"],
                condition=models.Q(lease=None),
                name="jobs_waiting",
            ),
            models.Index(fields=["due_at"], condition=models.Q(urgent=True), name="jobs_urgent"),
            models.Index(fields=["sent_at"], name="jobs_sent"),
            models.Index(
                fields=["leased_until"], condition=models.Q(lease__isnull=False), name="jobs_leased"
            ),
        ]
        constraints = [
            models.UniqueConstraint(fields=["kind", "subject_id", "organization"], name="one_job")
        ]
