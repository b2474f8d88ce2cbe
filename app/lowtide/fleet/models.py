"""What is watched: sources, workloads, and the annotations on them."""

import json
import time
from typing import Any

from django.db import models
from django.db.models.functions import Now
from django.urls import reverse

from lowtide.accounts.encryption import decrypt, encrypt
from lowtide.accounts.models import Configurable, Owned
from lowtide.jobs.models import Job, JobKind
from lowtide.types import WorkloadKey
from lowtide.units import MINUTE

STALE_SECONDS = 15 * MINUTE  # Several missed polls, and more than any source's own delay.


class SourceKind(models.TextChoices):
    """In order of preference, where several see one workload: Prometheus keeps the most."""

    PROMETHEUS = "prometheus"
    KUBERNETES = "kubernetes"
    AZURE = "azure", "Azure Container Apps"
    PUSH = "push", "Agent or API"
    FILE = "file", "Files"
    DEMO = "demo", "Simulated"


POLLED_KINDS = (SourceKind.PROMETHEUS, SourceKind.KUBERNETES, SourceKind.AZURE)
LIVE_KINDS = (*POLLED_KINDS, SourceKind.PUSH)  # These sources may report again, unlike files.


class Source(Configurable):
    name = models.CharField(max_length=100)
    kind = models.CharField(max_length=20, choices=SourceKind)
    encrypted_options = models.TextField(blank=True)
    references = models.JSONField(null=True)  # Where the configuration file found its secrets.
    # Added on the server's command line, so it may use the server's identity, files and network.
    operator = models.BooleanField(default=False)
    # A relay runs its collector and holds its options. The server knows only a digest of them.
    relayed = models.BooleanField(default=False)
    relay_digest = models.CharField(max_length=64, blank=True)
    relay_seen_at = models.BigIntegerField(default=0)
    history_days = models.IntegerField(null=True)  # As asked for. None is its kind's default.
    include = models.TextField(blank=True)
    exclude = models.TextField(blank=True)
    paused = models.BooleanField(default=False)
    deleted = models.BooleanField(default=False)  # The row stays, since samples refer to it.
    created_at = models.DateTimeField(auto_now_add=True)

    revision = models.IntegerField(default=0)  # Counts edits, to discard a scan begun before one.
    # Everything up to `watermark` is stored, except the [start, end] ranges in these two lists.
    watermark = models.BigIntegerField(null=True)
    backlog = models.JSONField(default=list)
    unanswered = models.JSONField(default=list)  # Ranges read while the source was `empty`.
    backfilled_seconds = models.BigIntegerField(default=0)  # Since the backlog was last empty.
    backfill_after = models.BigIntegerField(default=0)  # Later than now while it backs off.
    backfill_error = models.TextField(blank=True)
    newest_sample = models.BigIntegerField(null=True)
    polled_at = models.BigIntegerField(default=0)  # The last good poll.
    poll_after = models.BigIntegerField(default=0)
    empty = models.BooleanField(default=False)  # Its last answer held no samples.
    replicas = models.IntegerField(default=0, db_default=0)  # Decides how a scan is split.
    failures = models.IntegerField(default=0)
    error = models.TextField(blank=True)
    warnings = models.JSONField(default=list)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["organization", "kind", "name"],
                condition=models.Q(deleted=False) & ~models.Q(kind="file"),  # One for each import.
                name="one_source_name",
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def options(self) -> dict[str, Any]:
        return json.loads(decrypt(self.encrypted_options)) if self.encrypted_options else {}

    @options.setter
    def options(self, options: dict[str, Any]) -> None:
        self.encrypted_options = encrypt(json.dumps(options))

    @property
    def polled(self) -> bool:
        return self.kind in POLLED_KINDS

    @property
    def backfill_percent(self) -> int:
        left: int = sum(end - start for start, end in self.backlog)
        return 100 * self.backfilled_seconds // max(self.backfilled_seconds + left, 1)

    @property
    def stale(self) -> bool:
        expected = self.kind in LIVE_KINDS and not self.paused
        newest = self.newest_sample or self.created_at.timestamp()
        return expected and not self.deleted and time.time() - newest > STALE_SECONDS


class ScanPart(Owned):
    """One worker's share of a large source's scan. Deleted when every share has been read."""

    source = models.ForeignKey(Source, models.CASCADE, related_name="+")
    # The fields of ingest.scans.Scan.
    start = models.BigIntegerField()
    end = models.BigIntegerField()
    backfill = models.BooleanField()
    revision = models.IntegerField()
    share = models.JSONField()  # As its collector's `split` gave it.
    result = models.JSONField(null=True)  # An ingest.scans.ScanResult, once it is read.


class Keyed(Owned):
    scope = models.CharField(max_length=255, blank=True)
    namespace = models.CharField(max_length=255, blank=True)
    kind = models.CharField(max_length=255, blank=True)
    name = models.CharField(max_length=255)
    container = models.CharField(max_length=255, blank=True)

    class Meta:
        abstract = True

    @property
    def key(self) -> WorkloadKey:
        return WorkloadKey(self.scope, self.namespace, self.kind, self.name, self.container)


class Workload(Keyed):
    team = models.CharField(max_length=255, blank=True)
    environment = models.CharField(max_length=255, blank=True)
    profile = models.JSONField(default=dict)  # The other fields of types.Profile.
    preferred_source = models.ForeignKey(Source, models.SET_NULL, null=True, related_name="+")
    simulated = models.BooleanField(default=False)
    retired = models.BooleanField(default=False)
    created_at = models.DateTimeField(db_default=Now())
    # The times of the oldest and newest compacted samples.
    first_seen = models.BigIntegerField(null=True)
    last_seen = models.BigIntegerField(null=True)

    class Meta:
        indexes = [models.Index(fields=["organization", "name"], name="workloads_by_name")]
        constraints = [
            models.UniqueConstraint(
                fields=["organization", *WorkloadKey._fields], name="one_workload"
            )
        ]

    def __str__(self) -> str:
        return self.key.title

    def get_absolute_url(self) -> str:
        return reverse("workload", args=[self.organization.slug, self.pk])

    def live_sources(self) -> models.QuerySet[Source]:
        """The sources that may report this workload again, unlike files."""
        sources = Source.of(self.organization_id).filter(aliases__workload=self, deleted=False)
        return sources.filter(kind__in=LIVE_KINDS).distinct()

    def failed_refreshes(self) -> int:
        """The number of consecutive refreshes that have failed."""
        job = Job.of(self.organization_id).filter(kind=JobKind.DETECT, subject_id=self.pk)
        return job.values_list("failures", flat=True).first() or 0

    def lock(self) -> None:
        """Lock the row until the transaction ends, without blocking writers of samples."""
        locked = Workload.of(self.organization_id).select_for_update(no_key=True)
        self.refresh_from_db(fields=["first_seen", "last_seen"], from_queryset=locked)

    @property
    def place(self) -> str:
        return self.key.place


class Alias(Keyed):
    """A workload under the key by which one source knows it."""

    source = models.ForeignKey(Source, models.CASCADE, related_name="aliases")
    workload = models.ForeignKey(Workload, models.CASCADE, related_name="aliases")
    # Hash of the last events, releases, sizes and profile. A change triggers a refresh at once.
    digest = models.CharField(max_length=32, blank=True)
    blind_spots = models.JSONField(null=True)  # As in types.Profile, for this source alone.

    class Meta:
        indexes = [models.Index(fields=["organization", "source", "name"], name="aliases_by_name")]
        constraints = [
            models.UniqueConstraint(
                fields=["organization", "source", *WorkloadKey._fields], name="one_alias"
            )
        ]


class AnnotationKind(models.TextChoices):
    DEPLOY = "deploy"
    ALLOCATOR = "allocator", "Allocator change"
    CONFIG = "config", "Config change"
    INCIDENT = "incident"
    NOTE = "note"


CHANGE_KINDS = (AnnotationKind.DEPLOY, AnnotationKind.ALLOCATOR, AnnotationKind.CONFIG)


class Annotation(Owned):
    kind = models.CharField(max_length=20, choices=AnnotationKind)
    start = models.BigIntegerField()
    end = models.BigIntegerField(null=True, blank=True)
    title = models.CharField(max_length=300, blank=True)
    text = models.TextField(max_length=10_000, blank=True)
    link = models.URLField(max_length=2000, blank=True)
    author = models.CharField(max_length=255, blank=True)
    fleet_wide = models.BooleanField(default=False)
    workloads: "models.ManyToManyField[Workload, Coverage]" = models.ManyToManyField(
        Workload, "annotations", through="Coverage"
    )
    key = models.CharField(max_length=300, blank=True)  # Given by a source, or through the API.
    automatic = models.BooleanField(default=False)
    # Set by a user. Later collection never overwrites or restores such an annotation.
    edited = models.BooleanField(default=False)
    deleted = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)
    never_expires = models.BooleanField(db_default=False)  # 0.1.0 kept annotations for ever.

    class Meta:
        indexes = [models.Index(fields=["organization", "fleet_wide", "start"])]
        constraints = [
            models.UniqueConstraint(
                fields=["organization", "automatic", "key"],
                condition=~models.Q(key=""),
                name="one_annotation_key",
            )
        ]

    def __str__(self) -> str:
        return self.title or self.get_kind_display()

    @property
    def is_change(self) -> bool:
        return self.kind in CHANGE_KINDS


class Coverage(Owned):
    annotation = models.ForeignKey(Annotation, models.CASCADE, related_name="coverage")
    workload = models.ForeignKey(Workload, models.CASCADE, related_name="+")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["annotation", "workload", "organization"], name="one_coverage"
            )
        ]
