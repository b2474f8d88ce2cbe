"""Each import is a source of its own, so that its samples can be told apart and taken back."""

from django.db import models
from django.db.models import Count, Min, QuerySet

from lowtide.accounts.models import Organization, Owned
from lowtide.fleet.models import Source, SourceKind


class Import(Owned):
    """An import's details. Files stored by release 0.1.0 are one source with no such row."""

    source = models.OneToOneField(Source, models.CASCADE, related_name="imported")
    files = models.JSONField()  # The SHA-256 of each, by its path or the name of its upload.
    options = models.JSONField()  # The fields of FileOptions that were set.
    scope = models.CharField(max_length=255, blank=True)
    author = models.CharField(max_length=255)
    samples = models.BigIntegerField()  # The number of memory samples.
    start = models.BigIntegerField()
    end = models.BigIntegerField()


def imports_of(organization: Organization | int) -> QuerySet[Source]:
    files = Source.of(organization).filter(kind=SourceKind.FILE, deleted=False)
    counted = files.annotate(
        workload_count=Count("aliases__workload", distinct=True), first_name=Min("aliases__name")
    )
    return counted.select_related("imported").order_by("-pk")


def details_of(source: Source) -> Import | None:
    return getattr(source, "imported", None)
