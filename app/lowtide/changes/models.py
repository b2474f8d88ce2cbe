"""Verdicts on annotations, the rollouts that group them, and links that share them."""

import secrets
from dataclasses import asdict
from functools import cached_property
from typing import Any, cast

from django.conf import settings
from django.db import models
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.urls import reverse

from lowtide.accounts.models import Organization, Owned
from lowtide.analysis.verdicts.result import ComparisonResult, Verdict, load_comparison
from lowtide.findings.models import Finding
from lowtide.fleet.models import CHANGE_KINDS, Annotation, AnnotationKind, Coverage, Workload

EVENTFUL_VERDICTS = (Verdict.IMPROVED, Verdict.REGRESSED, Verdict.RELAPSED)
# What is never folded away: all but the routine deploys that moved nothing.
EVENTFUL = Q(verdict__in=EVENTFUL_VERDICTS) | ~Q(annotation__kind=AnnotationKind.DEPLOY)


class Comparison(Owned):
    """Before against after, for one annotation on one workload. It outlives the raw samples."""

    workload = models.ForeignKey(Workload, models.CASCADE, related_name="comparisons")
    annotation = models.ForeignKey(Annotation, models.CASCADE, related_name="comparisons")
    at = models.BigIntegerField()
    verdict = models.CharField(max_length=20)
    # The wall-clock time when samples or an edit last changed the verdict.
    decided_at = models.BigIntegerField()
    change_percent = models.FloatField(null=True)
    cpu_change_percent = models.FloatField(null=True)
    worth_bytes = models.BigIntegerField(null=True)  # Saved across replicas; below zero, it costs.
    final = models.BooleanField(default=False)
    sentence = models.TextField()
    windows = models.JSONField(default=dict)  # "before" and "after", if set by hand: [start, end].
    basis = models.JSONField(default=dict)  # The fields of changes.basis.Basis.
    result = models.JSONField()  # As `lowtide compare --json` gives it.

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["annotation", "workload", "organization"], name="one_comparison"
            )
        ]
        # Lists are counted and ordered from this alone, without reading the wide rows.
        indexes = [models.Index(fields=["organization", "at", "verdict", "annotation", "workload"])]

    def get_absolute_url(self) -> str:
        ids = [self.annotation_id, self.workload_id]
        return reverse("comparison", args=[self.organization.slug, *ids])

    @property
    def rollout(self) -> "Rollout | None":
        member = getattr(self, "member", None)
        if member and not (member.removed or member.rollout.dismissed or member.rollout.withdrawn):
            return cast(Rollout, member.rollout)
        return None

    @property
    def verdict_label(self) -> str:
        return Verdict(self.verdict).label(final=self.final)

    @cached_property
    def details(self) -> ComparisonResult:
        return load_comparison(self.result)

    @property
    def document(self) -> dict[str, Any]:
        """The result as served and exported, with the fields that older stored results lack."""
        return asdict(self.details) | {
            "container": self.workload.container or None,
            "set_by_hand": [side for side in ("before", "after") if side in self.windows],
            "simulated": self.workload.simulated,
        }


def standing_comparisons(organization: Organization | int) -> QuerySet[Comparison]:
    """Comparisons whose annotation, of any kind, still exists and still covers the workload."""
    covering = Coverage.of(organization).filter(
        annotation=OuterRef("annotation"), workload=OuterRef("workload")
    )
    return Comparison.of(organization).filter(
        Q(annotation__fleet_wide=True) | Exists(covering), annotation__deleted=False
    )


def live_comparisons(organization: Organization | int) -> QuerySet[Comparison]:
    """The verdicts on deploys, config changes and allocator changes."""
    return standing_comparisons(organization).filter(annotation__kind__in=CHANGE_KINDS)


class Difference(Owned):
    """One thing that a change altered: the image, or a setting."""

    comparison = models.ForeignKey(Comparison, models.CASCADE, related_name="differences")
    key = models.CharField(max_length=32)  # Equal for the same change to another workload.
    subject = models.TextField()
    old = models.TextField()
    new = models.TextField()


class Setup(Owned):
    """A workload's image and settings today, by the subjects of its differences."""

    workload = models.OneToOneField(Workload, models.CASCADE, related_name="setup")
    values = models.JSONField()


class Rollout(Owned):
    """One change made to many workloads, each at its own time."""

    name = models.CharField(max_length=100)
    # Patterns of the workloads that it is meant for. With none, it is meant for all.
    targets = models.TextField(max_length=10_000, blank=True)
    automatic = models.BooleanField(default=False, db_default=False)
    # Of the difference that its members share. Empty where they share only a step.
    key = models.CharField(max_length=32, blank=True, db_default="")
    # Later data disproved the group. The row keeps its id, in case the group is found again.
    withdrawn = models.BooleanField(default=False, db_default=False)
    dismissed = models.BooleanField(default=False, db_default=False)
    renamed = models.BooleanField(default=False, db_default=False)
    # A person has worked on it, so regrouping neither withdraws it nor takes its members.
    edited = models.BooleanField(default=False, db_default=False)
    split_from = models.ForeignKey("self", models.SET_NULL, null=True, related_name="splits")

    # Of its first and last members. Only `rollouts_between` sets them.
    start: int
    end: int

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["organization", "name"],
                condition=Q(automatic=False),
                name="one_name_by_hand",
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("rollout", args=[self.organization.slug, self.pk])

    @property
    def by_step(self) -> bool:
        return self.automatic and not self.key


class Switch(Owned):
    """An annotation's part in a rollout."""

    rollout = models.ForeignKey(Rollout, models.CASCADE, related_name="switches")
    annotation = models.OneToOneField(Annotation, models.CASCADE, related_name="switch")


class Origin(models.TextChoices):
    AUTOMATIC = "automatic"
    SWITCH = "switch"  # Its annotation has the rollout's name.
    HAND = "hand"


class Member(Owned):
    """One workload's change in a rollout: a verdict, a step that has no annotation, or both."""

    rollout = models.ForeignKey(Rollout, models.CASCADE, related_name="members")
    workload = models.ForeignKey(Workload, models.CASCADE, related_name="+")
    at = models.BigIntegerField()
    comparison = models.OneToOneField(Comparison, models.SET_NULL, null=True, related_name="member")
    step = models.ForeignKey(Finding, models.SET_NULL, null=True, related_name="+")
    origin = models.CharField(max_length=20, choices=Origin)
    removed = models.BooleanField(default=False)  # By a person. The row keeps it from returning.


def new_share_token() -> str:
    return secrets.token_urlsafe(24)


class Share(Owned):
    """A read-only link: to a comparison or a rollout as it goes on, or to variants as they were."""

    token = models.CharField(max_length=64, unique=True, default=new_share_token)
    comparison = models.OneToOneField(Comparison, models.CASCADE, null=True, related_name="share")
    rollout = models.OneToOneField(Rollout, models.CASCADE, null=True, related_name="share")
    variants_query = models.TextField(blank=True)
    snapshot = models.JSONField(default=dict)  # Of variants: the fields of their report.
    author = models.CharField(max_length=255)
    created_at = models.DateTimeField(auto_now_add=True)

    @property
    def url(self) -> str:
        return f"{settings.SITE_URL}{reverse('shared', args=[self.token])}"
