"""What each kill was found to be, and where a team looks next."""

from django.db import models

from lowtide.accounts.models import Configurable, Owned
from lowtide.fleet.models import Workload


class ExplainedKill(Owned):
    """A kill's explanation. It is kept as long as the event, so it outlives the raw samples."""

    workload = models.ForeignKey(Workload, models.CASCADE, related_name="+", db_index=False)
    at = models.BigIntegerField()
    replica = models.CharField(max_length=255)
    # The kill's kind, taking other kills on its node into account.
    label = models.CharField(max_length=100)
    document = models.JSONField()  # Its Facts and its Explanation.

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["workload", "at", "replica", "organization"], name="one_explanation"
            )
        ]


class LinkTemplate(Configurable):
    team = models.CharField(max_length=255, blank=True)  # Empty for all.
    label = models.CharField(max_length=50)
    url = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["organization", "team", "label"], name="one_link")
        ]

    def __str__(self) -> str:
        return self.label
