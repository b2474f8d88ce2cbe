"""Keeps a workload's totals in step with its samples. Only blocks that changed are written."""

from dataclasses import replace
from operator import is_

import numpy as np
from django.db import transaction
from django.db.models import Q
from numpy.typing import NDArray

from lowtide.analysis.advice.model import Advice
from lowtide.analysis.advice.usage import Usage
from lowtide.analysis.model.indexed import indexed
from lowtide.analysis.model.lives import SHORTEST_GAP
from lowtide.analysis.model.measures import LARGEST_MACHINE, best_measure, without_impossible
from lowtide.analysis.model.present import up_to_present
from lowtide.analysis.model.samples import MetricSamples, joined
from lowtide.fleet.models import Workload
from lowtide.store.buckets import Buckets
from lowtide.store.reading import Window, daily_peaks
from lowtide.totals.blocks import (
    COLUMNS,
    FINEST,
    FINEST_KEPT,
    LENGTH,
    STEPS,
    Means,
    Packed,
    block_starts,
)
from lowtide.totals.models import Block, Latest
from lowtide.totals.readings import Readings, of_rollups, of_samples
from lowtide.totals.sums import NO_GAPS, add_up, mean_between, outages
from lowtide.types import CAP_MEASURES, JOB_KINDS, History, Ints, Metric
from lowtide.units import DAY, HOUR, LAST_TIME, storable

LONGEST = 1000 * DAY  # So that one sample dated 1970 costs nothing.
MOST_ROLLUP_ROWS = 1_000_000  # Replicas times hours, the latest. More would not fit in memory.
Blocks = dict[tuple[int, int], Packed]  # By step and start.


def store_totals(workload: Workload, history: History, advice: Advice | None) -> None:
    """Days whose raw samples have expired keep their totals, or get them from their rollups.

    The caller holds the workload's lock.
    """
    history = without_impossible(history)
    measure = best_measure(history, CAP_MEASURES) or _expired_measure(workload)
    series = _levels(history, measure) if measure else MetricSamples()
    days = _rollup_days(workload, [measure] if measure else [])
    if not measure or not (series or len(days)):
        return delete_totals(workload)
    latest = Latest.of(workload.organization_id).filter(workload=workload).first()
    raw, interval = of_samples(history, series) if series else (None, None)
    first_samples = _first_of_each_day(series)
    expired = np.setdiff1d(days, first_samples - first_samples % DAY)
    parts = [raw] if raw else []
    if len(expired) and not latest:
        parts += _from_rollups(workload, history, measure, expired, interval)
    if not parts:
        return expire_totals(workload)

    readings = _both(parts)
    since, until = int(readings.start.min()), int(readings.end.max())
    if latest and len(expired):
        since = min(since, max(latest.since, int(expired[0])))
        until = max(until, min(latest.until, int(expired[-1]) + DAY))
    since = max(since, until - LONGEST)
    gaps, is_job = outages(readings), workload.kind in JOB_KINDS
    if len(gaps[0]) and (is_job or (series and Usage("", measure, series).is_intermittent)):
        gaps = NO_GAPS  # Nothing ran then.
    stored = _stored(workload) if latest else {}
    hourly = add_up(readings, gaps, Means.empty(HOUR, since, until))
    if latest and len(expired):
        _keep_stored(hourly, stored, _is_settled(hourly.times, expired, first_samples))
    recent = add_up(readings, gaps, Means.empty(FINEST, max(since, until - FINEST_KEPT), until))
    _write(workload, stored, recent, hourly)
    latest = latest or Latest(organization_id=workload.organization_id, workload=workload)
    latest.since, latest.until = since, until
    _save_latest(latest, readings, interval or HOUR, is_job, advice)
    return None


def extend_totals(
    workload: Workload, recent: History, measure: Metric, start: int, advice: Advice | None
) -> bool:
    """Work out again only the hours from `start`. The caller holds the workload's lock.

    `recent` reaches some hours further back. After an outage it may not be enough: then False.
    """
    latest = Latest.of(workload.organization_id).filter(workload=workload).first()
    if not (latest and (series := _levels(recent, measure))):
        return False
    start, is_job = start - start % HOUR, workload.kind in JOB_KINDS
    readings, interval = of_samples(recent, series)
    if not is_job and (readings.start.min() > start - HOUR or len(outages(readings)[0])):
        return False
    until = latest.until = int(readings.end.max())
    since = max(latest.since, block_starts(STEPS[-1], start, until)[0])
    stored = _stored(workload, Q(start__gte=since - since % (STEPS[-1] * LENGTH)) | Q(step=FINEST))
    finest = Means.empty(FINEST, max(latest.since, until - FINEST_KEPT), until)
    hourly = Means.empty(HOUR, since, until)
    for means in (finest, hourly):
        _keep_stored(add_up(readings, NO_GAPS, means), stored, means.times < start)
    _write(workload, stored, finest, hourly)
    _save_latest(latest, readings, interval, is_job, advice)
    return True


def _save_latest(
    latest: Latest, readings: Readings, interval: int, is_job: bool, advice: Advice | None
) -> None:
    # A job may have only just started, or ended, so its last moment says little.
    end = int(readings.end.max())
    *sizes, replicas = mean_between(readings, end - (HOUR if is_job else 1), end)
    reserved = advice.reserved_bytes * (advice.average_replicas or replicas) if advice else 0
    latest.used, latest.requested, latest.unrequested = map(storable, sizes)
    latest.replicas, latest.reserved = replicas, storable(reserved)
    latest.interval = min(interval, LONGEST)
    latest.save()


@transaction.atomic
def expire_totals(workload: Workload) -> None:
    """Totals last as long as the rollups of their days."""
    workload.lock()
    if not len(days := _rollup_days(workload, list(CAP_MEASURES))):
        delete_totals(workload)
        return
    first, blocks = int(days[0]), Block.of(workload.organization_id).filter(workload=workload)
    for step in STEPS:
        blocks.filter(step=step, start__lte=first - step * LENGTH).delete()
    Latest.of(workload.organization_id).filter(workload=workload, since__lt=first).update(
        since=first
    )


def delete_totals(workload: Workload) -> None:
    Block.of(workload.organization_id).filter(workload=workload).delete()
    Latest.of(workload.organization_id).filter(workload=workload).delete()


def _levels(history: History, measure: Metric) -> MetricSamples:
    found = indexed(history).samples(measure).without_zeros()
    if not found:
        return found
    present = up_to_present(found, history.key.kind, history.read_at)
    return found if all(map(is_, found, present)) else MetricSamples(present)


def _expired_measure(workload: Workload) -> Metric | None:
    kept = Window(workload).metrics()
    return next((measure for measure in CAP_MEASURES if measure in kept), None)


def _rollup_days(workload: Workload, measures: list[Metric]) -> Ints:
    days = [day for one in measures for day, peak in daily_peaks(workload, one, LAST_TIME) if peak]
    return np.unique(np.array(days, np.int64))


def _first_of_each_day(series: MetricSamples) -> Ints:
    times = np.sort(joined(one.times[one.groups(one.times // DAY)] for one in series.batches))
    firsts: Ints = times[np.diff(times // DAY, prepend=-1) != 0]
    return firsts


def _is_settled(hours: Ints, expired: Ints, first_samples: Ints) -> NDArray[np.bool_]:
    """Flag the hours to keep as stored: expired days, and those their last samples reach."""
    last_expired = np.append(-1, expired)[expired.searchsorted(hours, side="right")]
    last_raw = np.append(-1, first_samples)[first_samples.searchsorted(hours - SHORTEST_GAP)]
    return np.asarray(last_expired > last_raw)


def _from_rollups(
    workload: Workload, history: History, measure: Metric, days: Ints, interval: int | None
) -> list[Readings]:
    parts: list[Buckets] = []
    for part in Window(workload, int(days[0]), int(days[-1]) + DAY - 1).slices(measure, HOUR):
        is_possible = (part.total > 0) & (part.high <= LARGEST_MACHINE)
        parts.append(part.where(np.isin(part.times - part.times % DAY, days) & is_possible))
        if sum(map(len, parts)) > MOST_ROLLUP_ROWS:
            break
    hourly = Buckets.join(parts).every(HOUR)
    return [of_rollups(history, hourly, interval)] if len(hourly.times) else []


def _both(parts: list[Readings]) -> Readings:
    if len(parts) == 1:
        return parts[0]
    raw, old = parts
    old = old._replace(replica=old.replica + raw.replica.max() + 1)
    return Readings(*map(np.concatenate, zip(raw, old, strict=True)))


def _keep_stored(means: Means, stored: Blocks, kept: NDArray[np.bool_]) -> None:
    earlier = replace(means, values=np.zeros_like(means.values))
    earlier.fill((start, packed) for (step, start), packed in stored.items() if step == means.step)
    means.values[:, kept] = earlier.values[:, kept]


def _stored(workload: Workload, *only: Q) -> Blocks:
    blocks = Block.of(workload.organization_id).filter(*only, workload=workload)
    rows = blocks.values_list("step", "start", *COLUMNS)
    return {(step, start): tuple(map(bytes, packed)) for step, start, *packed in rows}


def _write(workload: Workload, stored: Blocks, finest: Means, hourly: Means) -> None:
    tiers = [finest, hourly, *(hourly.every(step) for step in STEPS[2:])]
    wanted = {(one.step, start): packed for one in tiers for start, packed in one.blocks()}
    own = {"organization_id": workload.organization_id, "workload_id": workload.pk}
    blocks = Block.of(workload.organization_id)
    for step, start in stored.keys() - wanted.keys():
        blocks.filter(workload=workload, step=step, start=start).delete()
    changed = [
        Block(**own, step=step, start=start, **dict(zip(COLUMNS, packed, strict=True)))
        for (step, start), packed in wanted.items()
        if stored.get((step, start)) != packed
    ]
    key = ["organization", "step", "start", "workload"]
    blocks.bulk_create(
        changed, 100, update_conflicts=True, unique_fields=key, update_fields=COLUMNS
    )
