"""Variants of stored workloads: reading them, and the sets that are worth offering."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from string import ascii_lowercase
from typing import Any
from urllib.parse import urlencode

from django.urls import reverse

from lowtide.accounts.models import Organization
from lowtide.analysis.model.releases import ROLLOUT_PAUSE
from lowtide.analysis.verdicts.request import VariantRequest
from lowtide.analysis.verdicts.variants import compare_variants, compare_young
from lowtide.analysis.verdicts.young import OLDEST_YOUNG, RECENT, Young
from lowtide.changes.workload_names import WorkloadNames
from lowtide.findings.thresholds import thresholds_for
from lowtide.fleet.annotations import annotations_on
from lowtide.fleet.models import CHANGE_KINDS, Workload
from lowtide.store.merging import merge_series
from lowtide.store.reading import Window
from lowtide.store.replicas import newest_releases, started_between
from lowtide.types import GROWTH_MEASURES, History, Metric, Span
from lowtide.units import DAY, LAST_TIME, iso

MAX_VARIANTS = 6  # As many as the chart has colours for.
MAX_OFFERED_RELEASES = 30
MAX_NAMED_REPLICAS = 5  # A change that restarted more was not a trial on a few.
TRIAL_GAP = 2 * DAY  # Changes further apart than this are not one series of trials.
MAX_START_DAYS = 3  # The baseline's first hours are read for its deploy, and so many later days.


Choice = VariantRequest[Workload]


def compare_choices(choices: Sequence[Choice]) -> list[dict[str, Any]]:
    """Compare each later choice with the first, as JSON. The first one's thresholds apply."""
    histories = {one: Window(one).history() for one in {choice.workload for choice in choices}}
    baseline = choices[0].workload
    results = compare_variants(
        [choice.part_of(histories[choice.workload]) for choice in choices],
        thresholds_for(baseline.organization_id, baseline),
        compare_young_choice(*choices) if len(choices) == 2 else None,
    )
    return [
        asdict(result) | {"simulated": baseline.simulated or choice.workload.simulated}
        for result, choice in zip(results, choices[1:], strict=True)
    ]


def compare_young_choice(baseline: Choice, young: Choice) -> Young | None:
    """Estimate a young variant, reading only the days that it needs: a rollout is waiting."""
    since, until = young.start or 0, young.end or LAST_TIME
    spans = {one: Window(one, 0, until).spans() for one in {baseline.workload, young.workload}}
    own = [span for span in young.among(spans[young.workload]) if span.end >= since]
    if baseline.start or not own:
        return None
    start, end = max(min(map(began, own)), since), min(max(span.end for span in own), until)
    if end - start >= OLDEST_YOUNG:
        return None
    starts = {
        began(span)
        for span in baseline.among(spans[baseline.workload])
        if span.start - began(span) < end - start
    }
    days = sorted({at // DAY for at in starts if at < end - RECENT})
    periods = [(end - RECENT, end)]
    for day in sorted({*days[:1], *days[-MAX_START_DAYS:]}):
        that_day = [at for at in starts if at // DAY == day]
        # What ran just before shows that a start was one, where no source reports it.
        periods.append((min(that_day) - ROLLOUT_PAUSE, min(max(that_day) + end - start, end)))
    wanted = {young.workload: periods[:1]} | {baseline.workload: periods}
    histories = {one: _excerpt(one, parts, spans[one]) for one, parts in wanted.items()}
    return compare_young(
        baseline.part_of(histories[baseline.workload]),
        young.part_of(histories[young.workload]),
        thresholds_for(baseline.workload.organization_id, baseline.workload),
    )


def variants_query(
    workload: Workload, choices: Sequence[Choice], names: WorkloadNames | None = None
) -> dict[str, object]:
    """The query string of the workload's variants page. `names` spells any other workload."""
    query: dict[str, object] = {}
    for letter, choice in zip(ascii_lowercase, choices, strict=False):
        fields = {
            "name": choice.name,
            "workload": names and choice.workload != workload and names.path(choice.workload.pk),
            "release": choice.release,
            "replicas": choice.replicas,
            "start": choice.start and iso(choice.start),
            "end": choice.end and iso(choice.end),
        }
        query |= {f"{letter}-{name}": value for name, value in fields.items() if value}
    return query


def variants_path(
    organization: Organization,
    workload: Workload,
    choices: Sequence[Choice],
    names: WorkloadNames | None = None,
) -> str:
    path = reverse("variants", args=[organization.slug, workload.pk])
    return f"{path}?{urlencode(variants_query(workload, choices, names), safe=':/')}"


def began(span: Span) -> int:
    return span.start if span.started_at is None else span.started_at


def recent_releases(workload: Workload) -> list[tuple[str, int]]:
    return newest_releases(workload, MAX_OFFERED_RELEASES)


def trials(workload: Workload) -> list[Choice]:
    """The latest run of changes that each lasted a while, led by the time before them."""
    changes = annotations_on(workload).filter(kind__in=CHANGE_KINDS, end__isnull=False)
    tried: list[Choice] = []
    for one in changes.reverse()[: MAX_VARIANTS - 1]:
        if tried and (tried[0].start or 0) - (one.end or 0) > TRIAL_GAP:
            break
        replicas = _restarted(workload, one.start)
        # Where the next trial starts as this one ends, that sample is already the next one's.
        end = one.end - 1 if tried and one.end and one.end == tried[0].start else one.end
        tried.insert(0, Choice(str(one)[:100], workload, "", replicas, one.start, end))
    if len(tried) < 2:
        return []
    start, end = tried[0].start or 0, tried[0].end or 0
    return [replace(tried[0], name="Before", start=max(2 * start - end, 0), end=start - 1), *tried]


def _excerpt(workload: Workload, periods: list[tuple[int, int]], spans: list[Span]) -> History:
    metrics = (*GROWTH_MEASURES, Metric.CPU, Metric.REQUESTS)
    parts = [Window(workload, max(start, 0), end).history(metrics) for start, end in periods]
    series = merge_series(one for part in [*parts[1:], parts[0]] for one in part.series)
    return replace(parts[0], series=series, spans=spans)


def _restarted(workload: Workload, at: int) -> str:
    names = sorted(started_between(workload, at - ROLLOUT_PAUSE, at + ROLLOUT_PAUSE))
    return ", ".join(names) if len(names) <= MAX_NAMED_REPLICAS else ""
