"""What is wrong with a workload now, from its stored findings and advice."""

from dataclasses import dataclass, replace

from django.urls import reverse

from lowtide.analysis.finding import FindingKind, Severity
from lowtide.analysis.incidents.model import Cause
from lowtide.findings.models import URGENCY, Finding
from lowtide.fleet.models import Workload
from lowtide.incidents.incident import Incident, find_incident
from lowtide.jobs import queue
from lowtide.reclaim.advising import stored_advice
from lowtide.types import KILL_KINDS
from lowtide.units import DAY, parse_time, to_datetime


@dataclass(frozen=True, slots=True)
class Trouble:
    key: str
    label: str
    text: str
    path: str
    finding: Finding | None
    urgent: bool = True  # One that is not keeps an alert open, but opens none.
    may_be_news: bool = True
    last_kill_at: int | None = None
    headline: str = ""  # Of its newest kill, with its kind.


def troubles_of(workload: Workload) -> dict[str, Trouble]:
    """By key. Of several findings of one kind, the gravest that nobody has muted."""
    findings = Finding.of(workload.organization_id).filter(workload=workload, withdrawn=False)
    wanted = findings.filter(open=True).order_by(-URGENCY, "-end")
    troubles: dict[str, Trouble] = {}
    for finding in sorted(wanted, key=lambda one: (one.severity != Severity.URGENT, one.muted)):
        if finding.kind not in troubles:
            troubles[finding.kind] = _from_finding(workload, finding)
    if (kills := troubles.get(FindingKind.KILLS)) and (cut := _after_a_cut(workload, kills)):
        troubles |= {cut.key: cut, kills.key: replace(kills, may_be_news=False)}
    return troubles


def _from_finding(workload: Workload, finding: Finding) -> Trouble:
    trouble = Trouble(
        key=finding.kind,
        label=finding.label,
        text=f"{finding.sentence} {finding.next_step}",
        path=reverse("finding", args=[workload.organization.slug, finding.pk]),
        finding=finding,
        urgent=finding.severity == Severity.URGENT,
        last_kill_at=finding.end if finding.kind == FindingKind.KILLS else None,
    )
    incident = find_incident(workload, finding.end) if trouble.last_kill_at else None
    return _about(incident, trouble) if incident else trouble


def _about(incident: Incident, trouble: Trouble) -> Trouble:
    """It tells of the newest kill, whatever else its finding holds."""
    event, why = incident.event, incident.explanation
    moment = to_datetime(event.at)
    when = f"{moment:%H:%M} UTC"
    if event.at // DAY != queue.now() // DAY:
        when += f" on {moment.day} {moment:%b}"
    headline = f"{incident.headline(when)}. " + f"{why.label}. " * (why.cause is not Cause.UNKNOWN)
    return replace(
        trouble,
        label=event.kind.label if event.kind in KILL_KINDS else "CrashLoopBackOff",
        headline=headline,
        text=f"{headline}{why.evidence} {why.next_step}",
        path=incident.get_absolute_url(),
    )


def _after_a_cut(workload: Workload, kills: Trouble) -> Trouble | None:
    advice = stored_advice(workload)
    if not (advice and advice.oom_kill_after_cut_at and kills.finding):
        return None
    at = parse_time(advice.oom_kill_after_cut_at)
    if at < kills.finding.start:
        return None
    label, text = "OOMKilled after a cut", kills.headline + advice.warnings[0]
    return replace(kills, key="oom_kill_after_cut", label=label, text=text, last_kill_at=at)
