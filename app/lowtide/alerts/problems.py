"""What is wrong with a workload now, from its stored findings and advice."""

from dataclasses import dataclass, replace

from django.urls import reverse

from lowtide.analysis.finding import FindingKind, Severity
from lowtide.analysis.incidents.model import KillCause
from lowtide.changes.models import live_comparisons
from lowtide.findings.explanations import NEAR_SECONDS
from lowtide.findings.models import URGENCY, Finding
from lowtide.fleet.models import Workload
from lowtide.incidents.incident import Incident, find_incident
from lowtide.jobs import queue
from lowtide.reclaim.advice import stored_advice
from lowtide.types import KILL_KINDS
from lowtide.units import DAY, parse_time, to_datetime


@dataclass(frozen=True, slots=True)
class Problem:
    key: str
    label: str
    text: str
    path: str
    finding: Finding | None
    opens: bool = True  # If False, it opens no alert but keeps an existing one open.
    milder: bool = False  # Less severe than its alert, whose pages then end.
    may_be_news: bool = True
    last_kill_at: int | None = None
    headline: str = ""  # Describes the newest kill.


def problems_of(workload: Workload) -> dict[str, Problem]:
    """Return problems by alert key.

    Of several findings of one kind, the worst unmuted one counts.
    """
    rows = Finding.of(workload.organization_id).filter(workload=workload, withdrawn=False)
    findings = sorted(
        rows.filter(open=True).order_by(-URGENCY, "-end"),
        key=lambda one: (one.severity != Severity.URGENT, one.severity == Severity.INFO, one.muted),
    )
    problems: dict[str, Problem] = {}
    for finding in findings:
        if finding.kind not in problems:
            problems[finding.kind] = _from_finding(workload, finding)
    problems |= _warnings(workload, findings)
    if (kills := problems.get(FindingKind.KILLS)) and (cut := _after_a_cut(workload, kills)):
        problems |= {cut.key: cut, kills.key: replace(kills, may_be_news=False)}
    return problems


def _warnings(workload: Workload, findings: list[Finding]) -> dict[str, Problem]:
    """Return the warning-level problems. Each lasts while its finding is a warning or worse."""
    problems: dict[str, Problem] = {}
    for finding in findings:
        key = f"{finding.kind}:{Severity.WARNING}"
        if (
            key in problems
            or finding.kind == FindingKind.KILLS
            or finding.severity == Severity.INFO
        ):
            continue
        opens = finding.severity == Severity.WARNING and not _is_judged(finding)
        problems[key] = replace(
            _from_finding(workload, finding), key=key, opens=opens, milder=False
        )
    return problems


def _is_judged(finding: Finding) -> bool:
    """Whether a step is at a change. It then alerts as that change's regression, or not at all."""
    near = (finding.start - NEAR_SECONDS, finding.start + NEAR_SECONDS)
    changes = live_comparisons(finding.organization_id).filter(workload=finding.workload_id)
    return finding.kind == FindingKind.STEP and changes.filter(at__range=near).exists()


def _from_finding(workload: Workload, finding: Finding) -> Problem:
    problem = Problem(
        key=finding.kind,
        label=finding.label,
        text=f"{finding.sentence} {finding.next_step}",
        path=reverse("finding", args=[workload.organization.slug, finding.pk]),
        finding=finding,
        opens=finding.severity == Severity.URGENT,
        milder=finding.severity != Severity.URGENT,
        last_kill_at=finding.end if finding.kind == FindingKind.KILLS else None,
    )
    incident = find_incident(workload, finding.end) if problem.last_kill_at else None
    return _about(incident, problem) if incident else problem


def _about(incident: Incident, problem: Problem) -> Problem:
    """Reword the problem to describe the newest kill of its finding."""
    event, why = incident.event, incident.explanation
    moment = to_datetime(event.at)
    when = f"{moment:%H:%M} UTC"
    if event.at // DAY != queue.now() // DAY:
        when += f" on {moment.day} {moment:%b}"
    headline = f"{incident.headline(when)}. " + f"{why.label}. " * (
        why.cause is not KillCause.UNKNOWN
    )
    return replace(
        problem,
        label=event.kind.label if event.kind in KILL_KINDS else "CrashLoopBackOff",
        headline=headline,
        text=f"{headline}{why.evidence} {why.next_step}",
        path=incident.get_absolute_url(),
    )


def _after_a_cut(workload: Workload, kills: Problem) -> Problem | None:
    advice = stored_advice(workload)
    if not (advice and advice.oom_kill_after_cut_at and kills.finding):
        return None
    at = parse_time(advice.oom_kill_after_cut_at)
    if at < kills.finding.start:
        return None
    label, text = "OOMKilled after a cut", kills.headline + advice.warnings[0]
    return replace(kills, key="oom_kill_after_cut", label=label, text=text, last_kill_at=at)
