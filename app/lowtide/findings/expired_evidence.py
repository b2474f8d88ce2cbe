"""Adds to a detection what stored findings know of samples that have expired.

An open finding ends when samples show that it has, and not when those that showed it are gone.
"""

from dataclasses import replace

import numpy as np

from lowtide.analysis.advice.window import OLD_ENOUGH
from lowtide.analysis.detect import Detection
from lowtide.analysis.detectors.at_cap import LONGEST_DIP, plateau_sentence
from lowtide.analysis.detectors.kills import find_kills, kill_events
from lowtide.analysis.detectors.leak import describe_climb
from lowtide.analysis.finding import Cause, DetectedFinding, FindingKind, Severity
from lowtide.analysis.model.workload import Model
from lowtide.analysis.scales import MOST, NEARLY_ALL, PASSING, SETTLED
from lowtide.analysis.thresholds import Thresholds
from lowtide.findings.matching import is_expiring, is_same
from lowtide.findings.models import Finding
from lowtide.fleet.models import Workload
from lowtide.types import History, Metric
from lowtide.units import DAY, WEEK, format_time


def with_expired_evidence(
    workload: Workload, history: History, detection: Detection, thresholds: Thresholds
) -> Detection:
    rows = Finding.of(workload.organization_id).filter(workload=workload, withdrawn=False)
    findings = _with_kills_as_before(workload, history, detection, thresholds)
    for row in rows.filter(open=True).exclude(kind=FindingKind.KILLS):
        if not is_expiring(workload, row.evidence.get("dropped_at", row.start)):
            continue
        if same := [one for one in findings if is_same(row, one) or _resumes(row, one)]:
            findings[findings.index(same[-1])] = _from_its_start(
                row, same[-1], detection.checked(history)
            )
        elif kept := _continued(row, detection):
            findings.append(kept)
    return replace(detection, findings=sorted(findings, key=lambda one: one.start))


def _with_kills_as_before(
    workload: Workload, history: History, detection: Detection, thresholds: Thresholds
) -> list[DetectedFinding]:
    """Regroup kills with the stored steps down, since events outlast the samples of a fix."""
    kills = [one for one in detection.findings if one.kind is FindingKind.KILLS]
    if not kills or not is_expiring(workload, kills[0].start):
        return list(detection.findings)
    model = detection.timeline.model if detection.timeline else None
    stored = Finding.of(workload.organization_id).filter(
        workload=workload, kind=FindingKind.STEP, withdrawn=False, delta_bytes__lt=0
    )
    fixes = [at for at in stored.values_list("start", flat=True) if is_expiring(workload, at)]
    others = [one for one in detection.findings if one.kind is not FindingKind.KILLS]
    steps = (one for one in others if one.kind is FindingKind.STEP)
    fixes += [one.start for one in steps if one.evidence["equal_age_bytes"] < 0]
    ends = model.ends if model else max(workload.last_seen or 0, kills[-1].end)
    return others + find_kills(
        history.events, thresholds, kills[0].measure, ends, fixes, history.spans
    )


def _resumes(row: Finding, new: DetectedFinding) -> bool:
    """Whether `new` continues the stored finding after a gap in the data."""
    is_alike = (row.kind, row.replica) == (new.kind, new.replica or "")
    return is_alike and new.ongoing and new.kind is not FindingKind.STEP


def _from_its_start(row: Finding, new: DetectedFinding, history: History) -> DetectedFinding:
    if new.kind is FindingKind.AT_CAP and new.start > row.start:
        return _whole_plateau(row, new, history)
    if new.start <= row.start + DAY:
        return new
    sentence = f"{new.sentence} It was first seen on {format_time(row.start)}."
    return replace(new, start=row.start, sentence=sentence)


def _whole_plateau(row: Finding, new: DetectedFinding, history: History) -> DetectedFinding:
    """Add back the time at the cap, and the kills, from before the oldest raw sample."""
    old, now = row.evidence, new.evidence
    unstored = min(max(new.end - row.end, 0) / max(new.end - new.start, 1), 1)
    seconds = old.get("seconds_at_cap", row.end - row.start) + unstored * now["seconds_at_cap"]
    # Events outlast raw samples, so the earlier kills can be counted again.
    until = min(row.end + LONGEST_DIP, new.start - 1)
    earlier = sum(row.start <= kill.at <= until for kill in kill_events(history.events))
    evidence = now | {
        "seconds_at_cap": min(round(seconds), new.end - row.start),
        "kills": max(earlier + now["kills"], old.get("kills", 0)),
        "suspected_kills": max(now["suspected_kills"], old.get("suspected_kills", 0)),
    }
    sentence = plateau_sentence(evidence, new.end - row.start)
    new = replace(new, start=row.start, sentence=sentence, evidence=evidence)
    if row.severity == Severity.URGENT:  # For its early kills.
        return replace(new, severity=Severity.URGENT, next_step=row.next_step)
    return new


def _continued(row: Finding, detection: Detection) -> DetectedFinding | None:
    """Keep open a finding that was not detected again. None if the samples show it has ended."""
    old = _as_detected(row)
    if detection.timeline is None:
        return old
    model = detection.timeline.model
    seen_since = len(np.unique(model.bins.slot[model.bins.time > row.end])) * model.bins.width
    if seen_since < PASSING < model.ends - row.end:
        return old  # It is just back from a silence.
    if row.kind == FindingKind.LEAK:
        return _leak_now(old, detection, model)
    if row.kind == FindingKind.RELAPSE or _lacks_first_hours(row, detection):
        recent = np.exp(model.level[model.bins.time > model.ends - PASSING])
        line = row.evidence.get("line")
        if line and np.quantile(recent, NEARLY_ALL) >= line[-1][1] - (row.delta_bytes or 0) / 2:
            return replace(old, end=model.ends)
    return None


def _lacks_first_hours(row: Finding, detection: Detection) -> bool:
    """Whether a retention finding went undetected only because the first hours have expired."""
    is_leaking = any(one.kind is FindingKind.LEAK and one.ongoing for one in detection.findings)
    is_old = all(era.ages[0] > SETTLED for era in detection.eras.growths)
    is_inferred = row.kind == FindingKind.RETENTION and row.cause != Cause.ALLOCATOR
    return is_inferred and is_old and not is_leaking


def _leak_now(old: DetectedFinding, detection: Detection, model: Model) -> DetectedFinding | None:
    """Recheck a stored leak by its rate: as a share of today's level it is too slow to detect."""
    rate = old.evidence.get("confirmed_bytes_per_day", old.evidence["bytes_per_day"])
    eras = [era for one in (detection.eras, *detection.parts) for era in one.growths[-1:]]
    alike = [era for era in eras if era.side.model.measure is old.measure]
    if not (era := max(alike, key=lambda one: one.now.rate, default=None)):
        return None
    now, is_long = era.now, era.now.length >= OLD_ENOUGH
    if now.interval[1] < MOST * rate or (is_long and now.rate < rate / 2):
        return None
    # The thresholds, as they would apply to all of the climb.
    length = max(min(model.ends - old.start, int(np.max(model.deaths - model.births))), 1)
    began_at = now.last - rate * min(now.oldest, length) / DAY
    slowest = began_at * model.thresholds.leak_percent_per_day / 100 * min(1, WEEK / length)
    if rate < slowest or rate * length / DAY < model.thresholds.min_change:
        return None
    if not is_long:
        return replace(old, end=model.ends)
    new = describe_climb(era)
    evidence = old.evidence | new.evidence | {"confirmed_bytes_per_day": rate}
    if old.cause:  # A part's own limit is not the container's.
        evidence["limit_bytes"] = model.lives[-1].limit or None
    return replace(
        new,
        start=old.start,
        end=model.ends,
        sentence=f"{new.sentence} It was first seen on {format_time(old.start)}.",
        next_step=old.next_step if new.severity is old.severity else new.next_step,
        evidence=evidence,
        cause=old.cause,
    )


def _as_detected(row: Finding) -> DetectedFinding:
    return DetectedFinding(
        kind=FindingKind(row.kind),
        start=row.start,
        end=row.end,
        replica=row.replica or None,
        delta_bytes=row.delta_bytes,
        measure=Metric(row.measure),
        severity=Severity(row.severity),
        ongoing=True,
        sentence=row.sentence,
        next_step=row.next_step,
        evidence=row.evidence,
        cause=Cause(row.cause) if row.cause else None,
    )
