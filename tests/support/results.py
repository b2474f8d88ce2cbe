"""Findings and verdicts that are stored directly, with no analysis."""

from lowtide.changes.models import Comparison
from lowtide.findings.models import Finding
from tests.support.changes import annotated


def found(workload, kind, severity="warning", **rest):
    rest = {"start": 0, "end": 0, "measure": "working_set", "open": True} | rest
    Finding(
        organization=workload.organization, workload=workload, kind=kind, severity=severity, **rest
    ).save()


def judged(workload, verdict, at, percent=None, kind="deploy", **annotation):
    return Comparison.of(workload.organization).create(
        organization=workload.organization,
        workload=workload,
        annotation=annotated(workload, kind, at, **annotation),
        at=at,
        decided_at=at,
        verdict=verdict,
        change_percent=percent,
        result={},
    )
