"""Runs every detector on one workload."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lowtide.analysis.detectors.at_cap import CapContext, find_plateaus, is_full_of_cache
from lowtide.analysis.detectors.kills import find_kills, kill_events
from lowtide.analysis.detectors.leak import FIX_THE_LEAK, find_leaks
from lowtide.analysis.detectors.outlier import find_outliers
from lowtide.analysis.detectors.relapse import find_relapses
from lowtide.analysis.detectors.retention import find_retention
from lowtide.analysis.detectors.sawtooth import find_sawtooth
from lowtide.analysis.detectors.step import Step, describe_steps, find_steps
from lowtide.analysis.eras import Eras, measure_eras
from lowtide.analysis.finding import DetectedFinding, FindingKind, Severity
from lowtide.analysis.growth import measure_growth
from lowtide.analysis.model.indexed import Indexed
from lowtide.analysis.model.lives import Life, split_lives
from lowtide.analysis.model.measures import best_measure, cache_free_levels, without_impossible
from lowtide.analysis.model.workload import Model, fit_model
from lowtide.analysis.runtime.causes import Explained, explain, heap_fills_limit
from lowtide.analysis.runtime.exits import with_heap_exits
from lowtide.analysis.runtime.inside import Inside
from lowtide.analysis.runtime.wording import uncollected
from lowtide.analysis.scales import MOST_OF_A_DAY, WARM_UP
from lowtide.analysis.sides import Timeline
from lowtide.analysis.thresholds import DEFAULTS, Thresholds
from lowtide.types import CAP_MEASURES, GROWTH_MEASURES, OUT_OF_MEMORY, History, Metric
from lowtide.units import format_duration


@dataclass(frozen=True, slots=True)
class Detection:
    findings: list[DetectedFinding]  # Oldest first.
    timeline: Timeline | None  # In the measure that growth is judged by. None without samples.
    eras: Eras
    note: str | None  # What the data could not show.
    inside: Inside | None = None
    leaking: Eras | None = None  # Of the part of the process that leaks now, if one does.
    parts: Sequence[Eras] = ()  # Of live data, and of what is outside the heap.
    source: History | None = None  # The history that was passed to `detect`.

    def checked(self, history: History) -> Indexed:
        """The history as analysis reads it, with all that detection has already worked out."""
        if self.timeline and history is self.source:
            return self.timeline.model.history
        return with_heap_exits(without_impossible(history))

    @property
    def growth(self) -> Eras:
        """Where the workload's one growth rate comes from."""
        return self.leaking or self.eras

    @property
    def lives(self) -> list[Life]:
        return self.timeline.model.lives if self.timeline else []

    @property
    def deploys(self) -> list[int]:
        return self.timeline.model.deploys if self.timeline else []


def detect(
    history: History,
    thresholds: Thresholds = DEFAULTS,
    boundaries: Iterable[int] = (),
    mark: int | None = None,
) -> Detection:
    """`boundaries` are the times of allocator and config changes. For `mark`, see `fit_model`."""
    source, boundaries = history, list(boundaries)
    history = with_heap_exits(without_impossible(source))
    measure = best_measure(history, GROWTH_MEASURES) or Metric.MEMORY
    model = fit_model(history, measure, thresholds, mark)
    if model is None:
        newest = max((event.at for event in history.events), default=0)
        kills = find_kills(history.events, thresholds, measure, newest, fixes=[])
        return Detection(kills, None, Eras([], None), "There are no memory samples.")
    timeline = Timeline(model, boundaries)
    eras = measure_eras(timeline)
    findings, inside, explained = [], Inside(model), Explained([], None, [])
    if _has_enough(model):
        outliers = find_outliers(model, eras)
        eras = _apart_from(outliers, timeline, eras) if outliers else eras
        leaks = find_leaks(model, eras)
        retained = _apart_from_leaks(find_retention(model, eras), leaks)
        explained = explain(inside, eras, leaks + retained, boundaries)
        findings = outliers + explained.findings + _level_findings(timeline, eras, leaks)
    findings += _limit_findings(model, findings)
    note = _note(model, findings)
    if heap_fills_limit(inside, findings):
        findings = [one for one in findings if not (one.kind is FindingKind.AT_CAP and one.ongoing)]
        note = "It is near its limit, but its heap is at its maximum and nothing else grows."
    has_leak = any(one.kind is FindingKind.LEAK and one.ongoing for one in findings)
    if has_leak:
        findings = list(map(_beside_a_leak, findings))
    elif rate := inside.collections.uncollected_rate:
        note = uncollected(rate)
    findings.sort(key=lambda finding: (finding.start, finding.kind, finding.end, finding.sentence))
    return Detection(
        findings, timeline, eras, note, inside, explained.leaking, explained.parts, source
    )


def _beside_a_leak(finding: DetectedFinding) -> DetectedFinding:
    """Replace a next step that adds memory with "fix the leak", to agree with the advice."""
    is_out_of_room = finding.kind is FindingKind.AT_CAP or any(
        finding.evidence.get(kind) for kind in OUT_OF_MEMORY
    )
    if finding.kind is FindingKind.SAWTOOTH:
        is_out_of_room = finding.severity is not Severity.INFO
    is_due = is_out_of_room and finding.ongoing
    return replace(finding, next_step=FIX_THE_LEAK) if is_due else finding


def _apart_from(outliers: list[DetectedFinding], timeline: Timeline, eras: Eras) -> Eras:
    """Measure growth without the outliers. An outlier that leaks by itself still gives the rate."""
    model = timeline.model
    names = np.array([life.replica for life in model.lives])
    apart, is_sick = np.zeros(len(model.level), dtype=bool), np.zeros(len(names), dtype=bool)
    for one in outliers:
        is_it, times = names == one.replica, model.bins.time
        apart |= is_it[model.bins.life] & (one.start <= times) & (times <= one.end)
        is_sick |= is_it & one.ongoing
    others = measure_eras(timeline, ~apart)
    sick = eras.newest and measure_growth(eras.newest.side.of_lives(is_sick))
    if others.newest is None:
        return replace(others, newest=eras.newest)
    is_leaking = sick and sick.now.is_steady and sick.now.rate > others.newest.now.interval[1]
    return replace(others, newest=sick) if is_leaking else others


def _has_enough(model: Model) -> bool:
    return model.ends - model.begins + model.interval >= 2 * WARM_UP and len(model.level) >= 8


def _level_findings(
    timeline: Timeline, eras: Eras, leaks: list[DetectedFinding]
) -> list[DetectedFinding]:
    model = timeline.model
    steps = [step for step in find_steps(timeline) if not _is_only_growth(step, leaks, eras)]
    return [
        *describe_steps(model, steps),
        *find_relapses(timeline, steps),
        *_apart_from_leaks(find_sawtooth(model), leaks),
    ]


def _apart_from_leaks(
    harmless: list[DetectedFinding], leaks: list[DetectedFinding]
) -> list[DetectedFinding]:
    return [one for one in harmless if not any(_mostly_within(one, leak) for leak in leaks)]


def _limit_findings(model: Model, others: list[DetectedFinding]) -> list[DetectedFinding]:
    """Kills and plateaus, in the measure that the kernel holds against the limit."""
    history = model.history
    measure = best_measure(history, CAP_MEASURES) or model.measure
    lives = _lives_near_limit(model, measure)
    steps = (one for one in others if one.kind is FindingKind.STEP)
    fixes = [step.start for step in steps if step.evidence["equal_age_bytes"] < 0]
    kills = find_kills(history.events, model.thresholds, measure, model.ends, fixes, history.spans)
    leaks = [one for one in others if one.kind is FindingKind.LEAK]
    if not lives:
        return kills
    rss = cache_free_levels(history, measure)
    context = CapContext(rss, kill_events(history.events), model.deploys, fixes, leaks)
    plateaus = find_plateaus(lives, measure, model.thresholds, context)
    return kills + [
        replace(one, severity=Severity.URGENT)
        if any(_mostly_within(one, leak) for leak in leaks)
        else one
        for one in plateaus
    ]


def _lives_near_limit(model: Model, measure: Metric) -> list[Life]:
    """The lives in `measure`. Empty if none reaches its cap, which saves splitting them."""
    history = model.history
    limit = min(filter(None, history.limits), default=0)
    peak = history.samples(measure, peaks=True).peaks.max()
    if not model.thresholds.is_at_cap(peak, limit):
        return []
    return model.lives if measure is model.measure else split_lives(history, measure)


def _is_only_growth(step: Step, leaks: list[DetectedFinding], eras: Eras) -> bool:
    """Whether a step is only a change of growth rate: the release starts at the old level."""
    sides, effect = step
    leaks_on = any(leak.start - WARM_UP <= sides.cut.at < leak.end - WARM_UP for leak in leaks)
    times = sides.cut.at - WARM_UP, sides.cut.at + WARM_UP
    near = [era for era in eras.growths if era.side.start <= times[1] and era.side.end >= times[0]]
    grows_on = len(near) > 1 and all(era.goes_on for era in near)
    return (leaks_on or grows_on) and effect.earliest / effect.change < 1 / 2


def _mostly_within(finding: DetectedFinding, other: DetectedFinding) -> bool:
    shared = min(finding.end, other.end) - max(finding.start, other.start)
    return 2 * shared > finding.end - finding.start


def _note(model: Model, findings: list[DetectedFinding]) -> str | None:
    if is_full_of_cache(model.history, model.thresholds):
        return "Its working set is near the limit, but RSS is not: the rest is probably page cache."
    if not _has_enough(model):
        span = format_duration(model.ends - model.begins)
        return f"Too little data ({span}) to tell a step or a leak from warm-up."
    longest = max(life.end - life.first_seen for life in model.lives)
    if longest >= MOST_OF_A_DAY or any(one.kind is FindingKind.LEAK for one in findings):
        return None
    return f"No replica was seen for over {format_duration(longest)}: too short for a slow leak."
