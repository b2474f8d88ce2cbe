"""Each workload's memory summed over its replicas. docs/fleet-charts.md says how it is counted.

Nothing is summed across workloads here, so a new team or a deletion needs no recount.
"""

from django.db import models

from lowtide.accounts.models import Organization, Owned
from lowtide.fleet.models import Workload


class Block(Owned):
    """The means of consecutive intervals, packed by totals.blocks."""

    pk = models.CompositePrimaryKey("organization", "step", "start", "workload")
    organization = models.ForeignKey(Organization, models.CASCADE, "+", db_index=False)
    workload = models.ForeignKey(Workload, models.CASCADE, "+", db_index=False)
    step = models.IntegerField()
    start = models.BigIntegerField()

    used = models.BinaryField()
    requested = models.BinaryField()
    unrequested = models.BinaryField()  # The use of replicas with no known request.
    replicas = models.BinaryField()
    unseen = models.BinaryField()  # During an outage, the use just before it.

    class Meta:
        indexes = [models.Index(fields=["workload", "organization"])]


class Latest(Owned):
    """How far a workload's blocks reach, and its totals at their end."""

    workload = models.OneToOneField(Workload, models.CASCADE, related_name="latest_totals")
    since = models.BigIntegerField()
    until = models.BigIntegerField()
    interval = models.IntegerField()  # Between its newest samples.

    used = models.BigIntegerField()
    requested = models.BigIntegerField()
    unrequested = models.BigIntegerField()
    replicas = models.FloatField()
    # Today's size times the week's average replicas, as in the advice. 0 is unknown.
    reserved = models.BigIntegerField()
