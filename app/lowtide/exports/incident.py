"""An incident as a timeline for a post-mortem, in Markdown or JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lowtide.analysis.incidents.explain import exit_words
from lowtide.analysis.incidents.model import Explanation, Facts, KillCause
from lowtide.markup import escape_markdown
from lowtide.types import Event, WorkloadKey
from lowtide.units import format_bytes, format_duration, format_setting, iso

_BEGINNINGS = {
    KillCause.SLOW_CLIMB: "Memory began to climb",
    KillCause.FAST_RISE: "Memory began to rise",
    KillCause.AT_CAP: "Memory reached its cap",
}


class TimelineEntry(NamedTuple):
    at: int
    kind: str
    text: str


@dataclass(frozen=True)
class IncidentReport:
    workload: WorkloadKey
    simulated: bool
    url: str
    headline: str
    facts: Facts
    explanation: Explanation
    others: Sequence[Event]  # The workload's other kills: earlier ones, and those of its burst.
    neighbours: Sequence[tuple[str, Event]]  # With the name of each one's workload.
    changes: Sequence[tuple[int, str]]
    links: Sequence[tuple[str, str]]


def timeline(report: IncidentReport) -> list[TimelineEntry]:
    facts, why, event = report.facts, report.explanation, report.facts.event
    entries = [TimelineEntry(at, "change", text) for at, text in report.changes]
    entries += [TimelineEntry(one.at, "kill", _describe_event(one)) for one in report.others]
    if facts.started_at is not None:
        place = f" on {facts.node}" if facts.node else ""
        entries.append(
            TimelineEntry(facts.started_at, "start", f"{event.replica or 'It'} started{place}")
        )
    if why.since is not None:
        entries.append(TimelineEntry(why.since, "onset", _BEGINNINGS[why.cause]))
    measure = facts.measure.label if facts.measure else ""
    entries += [
        TimelineEntry(at, "reading", f"Reading: {format_bytes(size)} of {measure}")
        for at, size in facts.readings[-3:]
    ]
    entries.append(TimelineEntry(event.at, "incident", _describe_event(event)))
    entries += [
        TimelineEntry(one.at, "neighbour", f"On the same node, {name}: {_describe_event(one)}")
        for name, one in report.neighbours
    ]
    return sorted(entries, key=lambda entry: entry.at)


def incident_json(report: IncidentReport) -> dict[str, Any]:
    facts, why, event = report.facts, report.explanation, report.facts.event
    return {
        "workload": report.workload._asdict(),
        "simulated": report.simulated,
        "url": report.url,
        "headline": report.headline,
        "at": iso(event.at),
        "event": event.kind,
        "replica": event.replica or None,
        "node": facts.node,
        "age_seconds": facts.age,
        "exit_code": event.exit_code,
        "limit_bytes": facts.limit_bytes,
        "request_bytes": facts.request_bytes,
        "cause": None if why.cause is KillCause.UNKNOWN else why.cause,
        "certain": why.is_certain and why.cause is not KillCause.UNKNOWN,
        "evidence": why.evidence,
        "next_step": why.next_step,
        "measure": facts.measure,
        "readings": [{"at": iso(at), "bytes": size} for at, size in facts.readings],
        "siblings": [
            {"replica": one.replica, "node": one.node, "bytes": one.reading.bytes}
            for one in facts.siblings
        ],
        "timeline": [one._asdict() | {"at": iso(one.at)} for one in timeline(report)],
        "links": [{"label": label, "url": url} for label, url in report.links],
    }


def incident_markdown(report: IncidentReport) -> str:
    return "\n\n".join(_blocks(report)) + "\n"


def _blocks(report: IncidentReport) -> Iterator[str]:
    facts, why, event = report.facts, report.explanation, report.facts.event
    yield f"## {escape_markdown(report.headline)}{' (simulated)' * report.simulated}"
    lead = "" if why.cause is KillCause.UNKNOWN else f"**{why.label}.** "
    yield lead + escape_markdown(why.evidence)
    yield f"**Next step.** {why.next_step}"
    siblings = (f"{one.replica} at {format_bytes(one.reading.bytes)}" for one in facts.siblings)
    known = {
        "Where": report.workload.place,
        "Pod": event.replica,
        "Node": facts.node,
        "Age": None if facts.age is None else format_duration(facts.age),
        "Exit code": None if event.exit_code is None else exit_words(event.exit_code),
        "Limit": _size(facts.limit_bytes),
        "Request": _size(facts.request_bytes),
        "Largest siblings": ", ".join(siblings),
    }
    yield "\n".join(f"- {name}: {escape_markdown(text)}" for name, text in known.items() if text)
    rows = ["| Time (UTC) | What happened |", "| --- | --- |"]
    for at, kind, text in timeline(report):
        bold = "**" * (kind == "incident")
        rows.append(f"| {iso(at)[:-1].replace('T', ' ')} | {bold}{escape_markdown(text)}{bold} |")
    yield "\n".join(rows)
    links = [("In Lowtide", report.url), *report.links]
    yield " · ".join(f"[{escape_markdown(label)}](<{url}>)" for label, url in links)


def _describe_event(event: Event) -> str:
    has_code = event.exit_code is not None and "exit" not in event.kind.label
    code = f" (exit code {event.exit_code})" if has_code else ""
    return f"{event.kind.label}{code}" + (f": {event.replica}" if event.replica else "")


def _size(size: int | None) -> str | None:
    return None if size is None else format_setting(size)
