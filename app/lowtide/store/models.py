"""The store's tables. Nothing outside the store reads them; docs/storage.md has the layout."""

from typing import ClassVar, Self

from django.db import models, transaction

from lowtide.accounts.models import Organization, Owned
from lowtide.fleet.models import Source, Workload
from lowtide.store.buckets import Buckets
from lowtide.store.samples import Samples
from lowtide.units import DAY, HOUR


class WorkloadRow(Owned):
    # Each table has one index that starts with the workload; Django's own would only add bytes.
    organization = models.ForeignKey(Organization, models.CASCADE, "+", db_index=False)
    workload = models.ForeignKey(Workload, models.CASCADE, "+", db_index=False)

    class Meta:
        abstract = True

    @classmethod
    def on(cls, workload: Workload) -> models.QuerySet[Self]:
        return cls.of(workload.organization_id).filter(workload=workload)


class SourceRow(WorkloadRow):
    source = models.ForeignKey(Source, models.CASCADE, "+", db_index=False)

    class Meta:
        abstract = True


class Fresh(SourceRow):
    """One write, as it came, until it is compacted. A higher id is a later write."""

    start = models.BigIntegerField()
    end = models.BigIntegerField()
    packed = models.BinaryField()
    weight = models.IntegerField(db_default=0)  # Its memory once unpacked, counted in samples.

    class Meta:
        indexes = [models.Index(fields=["workload", "organization"])]


class DayRow(SourceRow):
    """One metric of all of a workload's replicas, from one source, for one UTC day."""

    day = models.IntegerField()  # Since the epoch.
    written_day = models.IntegerField()  # Retention counts from here, so old imports last too.
    metric = models.CharField(max_length=20)
    packed = models.BinaryField()

    class Meta:
        abstract = True


class Chunks(models.QuerySet["Chunk"]):
    @transaction.atomic
    def delete(self) -> tuple[int, dict[str, int]]:
        """Delete the chunks, after filling in any empty rollups that depend on them."""
        key = ("organization", "workload", "day", "metric", "source")
        empty = Rollup.unscoped.filter(packed=b"", **{name: models.OuterRef(name) for name in key})
        for *own, packed in self.filter(models.Exists(empty)).values_list(*key, "packed"):
            hourly = Buckets.of_samples(Samples.unpack(packed)[0]).every(HOUR)
            Rollup.unscoped.filter(**dict(zip(key, own, strict=True))).update(packed=hourly.pack())
        return super().delete()


class Chunk(DayRow):
    """A day with very many samples has several, each from its `first` second to the next one's."""

    # This column order gives the index the least padding.
    pk = models.CompositePrimaryKey("workload", "day", "first", "metric", "source")
    samples = models.IntegerField(default=0)
    first = models.IntegerField(db_default=0)  # In seconds of the day.
    last = models.IntegerField(db_default=DAY - 1)  # No sample is later.

    unscoped: ClassVar[models.Manager[Self]] = Chunks.as_manager()


class Rollup(DayRow):
    """`packed` is empty for as long as the day's samples are all in one small chunk."""

    pk = models.CompositePrimaryKey("workload", "day", "metric", "source", "organization")
    peak = models.BigIntegerField()


class Replica(WorkloadRow):
    name = models.CharField(max_length=255)
    first_seen = models.BigIntegerField()
    last_seen = models.BigIntegerField()

    class Meta:
        indexes = [models.Index(fields=["organization", "name"])]
        constraints = [
            models.UniqueConstraint(fields=["workload", "name", "organization"], name="one_replica")
        ]


class StoredSpan(SourceRow):
    replica = models.CharField(max_length=255)
    start = models.BigIntegerField()
    end = models.BigIntegerField()
    limit_bytes = models.BigIntegerField(null=True)
    request_bytes = models.BigIntegerField(null=True)
    cpu_millicores = models.BigIntegerField(null=True)
    started_at = models.BigIntegerField(null=True)
    release = models.TextField(null=True)  # noqa: DJ001  None is unknown, as in Span.
    node = models.TextField(null=True)  # noqa: DJ001

    class Meta:
        indexes = [
            models.Index(fields=["workload", "end", "organization"]),
            models.Index(fields=["organization", "release"]),
        ]


class StoredEvent(SourceRow):
    pk = models.CompositePrimaryKey("workload", "at", "replica", "kind", "source", "organization")
    at = models.BigIntegerField()
    kind = models.CharField(max_length=20)
    replica = models.CharField(max_length=255)
    detail = models.TextField()

    class Meta:
        indexes = [models.Index(fields=["organization", "at"], name="events_by_time")]


class StoredRelease(WorkloadRow):
    """One rollout. A rollback is another row with the same key."""

    at = models.BigIntegerField()
    # The latest start reported for it: a rollback, if backfill finds another release in between.
    latest_at = models.BigIntegerField(default=0)
    keys = models.JSONField(default=dict)  # By source id, since sources may name it differently.
    spec = models.JSONField(default=dict)  # The other fields of types.Release, where known.

    class Meta:
        indexes = [models.Index(fields=["workload", "at", "organization"])]
