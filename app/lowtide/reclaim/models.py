"""Each workload's advice, what people decided about it, and what it added up to in the past."""

from functools import cached_property

import msgspec
from django.db import models

from lowtide.accounts.models import Owned
from lowtide.analysis.advice.model import Advice
from lowtide.changes.models import Comparison
from lowtide.fleet.models import Workload


class Decision(models.TextChoices):
    ACCEPTED = "accepted"
    SNOOZED = "snoozed"
    DECLINED = "declined"


class StoredAdvice(Owned):
    workload = models.OneToOneField(Workload, models.CASCADE, related_name="advice")
    document = models.JSONField()  # An analysis.advice.model.Advice.

    # Copied from the document, to rank and total by.
    action = models.CharField(max_length=20)
    saving = models.CharField(max_length=20)
    reserved_bytes = models.BigIntegerField()  # By one replica; 0 where it is unknown.
    advised_sizes = models.CharField(max_length=50, default="")
    reclaimable_bytes = models.BigIntegerField()
    possible_after_fix_bytes = models.BigIntegerField()
    reclaimed_bytes = models.BigIntegerField()
    oom_kill_after_cut_at = models.BigIntegerField(null=True)
    samples_end = models.BigIntegerField(null=True)
    allocator_gap_bytes = models.BigIntegerField(default=0)  # Across replicas.
    allocator_gap_measured = models.BooleanField(default=False)

    backtest = models.JSONField(null=True)  # An analysis.advice.track_record.Backtest.

    decision = models.CharField(max_length=20, choices=Decision, blank=True)
    # The advice that was decided on. Declining a cut says nothing of a later raise or size.
    decided_action = models.CharField(max_length=20, blank=True)
    decided_reserved_bytes = models.BigIntegerField(default=0)
    decided_sizes = models.CharField(max_length=50, blank=True, default="")
    decided_at = models.BigIntegerField(null=True)
    decider = models.CharField(max_length=255, blank=True)
    ticket = models.URLField(max_length=2000, blank=True)
    reason = models.TextField(max_length=2000, blank=True)
    snoozed_until = models.BigIntegerField(null=True)

    @cached_property
    def advice(self) -> Advice:
        return msgspec.convert(self.document, Advice)


class Prediction(Owned):
    """The allocator's gap just before a change of allocator. It outlives the raw samples."""

    comparison = models.OneToOneField(Comparison, models.CASCADE, related_name="prediction")
    at = models.BigIntegerField()  # Where the change was marked when this was worked out.
    samples = models.BigIntegerField()  # The number of samples that the prediction rests on.
    total_bytes = models.BigIntegerField()  # Across replicas; 0 where there was no gap.
    measured = models.BooleanField()


class StoredPreferences(Owned):
    """Some fields of reclaim.preferences.Preferences."""

    values = models.JSONField(default=dict)
    managed = models.JSONField(null=True)  # The names of those that the configuration file holds.

    class Meta:
        constraints = [models.UniqueConstraint("organization", name="one_set_of_preferences")]


class Tally(Owned):
    """What counted towards the totals at one time, for the trend and the change in a week."""

    at = models.BigIntegerField()
    entries = models.JSONField()  # Rows of reclaim.trend.Entry: what was reclaimable.
    sums = models.JSONField(default=list)  # Rows of team, environment, reclaimable, reclaimed.
    replayed = models.BooleanField(default=False)  # Worked out later, from the samples up to `at`.

    class Meta:
        constraints = [models.UniqueConstraint("organization", "at", name="one_tally")]
