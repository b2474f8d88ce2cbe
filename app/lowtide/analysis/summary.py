"""One workload as the plain JSON that `analyze` and `findings` print."""

from collections.abc import Collection
from typing import Any

import msgspec
import numpy as np

from lowtide.analysis.advice.allocation import current_allocation
from lowtide.analysis.advice.model import Advice
from lowtide.analysis.detect import Detection
from lowtide.analysis.detectors.leak import outlook
from lowtide.analysis.eras import seconds_to_limit
from lowtide.analysis.finding import Cause, DetectedFinding, FindingKind
from lowtide.analysis.growth import Growth
from lowtide.analysis.model.measures import shown_measure
from lowtide.analysis.model.present import find_present
from lowtide.analysis.model.samples import MetricSamples
from lowtide.analysis.runtime.identity import runtime_of
from lowtide.analysis.scales import MOST_OF_A_DAY
from lowtide.analysis.surge import surge_sentence
from lowtide.types import History, Metric, Series
from lowtide.units import DAY, HOUR, format_bytes, format_duration, format_rate, iso

Summary = dict[str, Any]
TREND_POINTS = 24  # Enough for a sparkline.


def summarize(history: History, detection: Detection, advice: Advice | None) -> Summary:
    checked, newest = detection.checked(history), detection.growth.newest
    measure = shown_measure(checked)
    levels = checked.samples(measure) if measure else MetricSamples()
    peaks = checked.samples(measure, peaks=True) if measure else MetricSamples()
    start, end = (int(levels.starts.min()), int(levels.ends.max())) if levels else (None, None)
    skew = detection.timeline.model.skew if detection.timeline else 0
    running = find_present(levels, history.key.kind)[1] if levels else []
    return {
        "name": history.key.name,
        "scope": history.key.scope or None,
        "namespace": history.key.namespace or None,
        "kind": history.key.kind or None,
        "container": history.key.container or None,
        "runtime": (runtime := runtime_of(history)) and runtime.value,
        "measure": measure and measure.value,
        "replicas": len(levels),
        "running_replicas": len(running),
        "samples": int(levels.counts.sum()),
        "start": None if start is None else iso(start),
        "end": None if end is None else iso(end),
        "peak_bytes": int(peaks.peaks.max()) if peaks else None,
        "limit_bytes": current_allocation(history.spans, skew).limit_bytes or None,
        "trend_bytes": [] if start is None or end is None else trend(peaks, start, end),
        "findings": [_finding(finding) for finding in detection.findings],
        "growth_bytes_per_day": round(newest.now.rate) if newest else None,
        "growth": _growth(newest, detection) if newest else None,
        "note": detection.note,
        "recommended_limit_bytes": advice and advice.recommended_limit_bytes,
        "reclaimable_bytes": advice and advice.reclaimable_bytes,
        "advice": msgspec.to_builtins(advice),
    }


def _growth(growth: Growth, detection: Detection) -> dict[str, Any]:
    side, trend = growth.side, growth.now
    watched, left = side.end - side.start + side.model.interval, seconds_to_limit(side, trend)
    has_teeth = any(one.kind is FindingKind.SAWTOOTH and one.ongoing for one in detection.findings)
    is_usual = trend.interval[0] > 0 and (has_teeth or detection.growth.is_warming_up)
    is_bounded = any(
        one.kind is FindingKind.RETENTION and one.cause is Cause.HEAP and one.ongoing
        for one in detection.findings
    )
    surge = surge_sentence(detection.timeline.model, growth) if detection.timeline else None
    left = None if is_usual or is_bounded or surge else left
    is_short = side.oldest - side.ages.min() < MOST_OF_A_DAY
    low, high = (
        format_bytes(rate * (HOUR / DAY if is_short else 1), signed=True) for rate in trend.interval
    )
    sentence = f"{format_rate(trend.rate, is_short, signed=True)} ({low} to {high})"
    sentence += " in live data" * (side.model.measure is Metric.HEAP_LIVE)
    sentence += " outside the heap" * (
        side.model.measure is not Metric.HEAP_LIVE and detection.leaking is not None
    )
    sentence += f" on the newest release, seen for {format_duration(watched)}"
    sentence += "." if left is None else f"; at that rate {outlook(side.model, left)}."
    if surge:
        sentence = f"{surge} That is far more than its longer trend explains: {sentence}"
    elif is_usual:
        sentence += " Earlier replicas climbed like this, and then stopped."
    elif is_short and trend.is_steady:
        sentence += " It climbs steadily. A day's run would tell a leak from warm-up, which slows."
    elif trend.interval[0] > 0 and not trend.is_steady:
        sentence += " The climb is slowing, or uneven."
    return {
        "interval_bytes_per_day": [round(rate) for rate in trend.interval],
        "seconds_to_limit": None if left is None else round(left),
        "watched_seconds": watched,
        "steady": trend.is_steady,
        "sudden_rise": bool(surge),
        "sentence": sentence,
    }


def _finding(finding: DetectedFinding) -> dict[str, Any]:
    return {
        "kind": finding.kind.value,
        "cause": finding.cause and finding.cause.value,
        "label": finding.label,
        "start": iso(finding.start),
        "end": iso(finding.end),
        "replica": finding.replica,
        "delta_bytes": finding.delta_bytes,
        "measure": finding.measure.value,
        "severity": finding.severity.value,
        "ongoing": finding.ongoing,
        "sentence": finding.sentence,
        "next_step": finding.next_step,
    }


def trend(
    replicas: Collection[Series], start: int, end: int, points: int = TREND_POINTS
) -> list[int | None]:
    """The peak of any replica in equal parts of the window, and None where there is no sample."""
    series = replicas if isinstance(replicas, MetricSamples) else MetricSamples(replicas)
    count = min(points, int(series.counts.sum()))
    peaks = np.full(count, -1)
    for one in series.batches:
        firsts = one.groups(parts := (one.times - start) * count // (end - start + 1))
        np.maximum.at(peaks, parts[firsts], np.maximum.reduceat(one.values, firsts))
    return [peak if peak >= 0 else None for peak in peaks.tolist()]
