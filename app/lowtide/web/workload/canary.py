"""Detects a canary: a new release on a few replicas, kept running beside the stable one."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from lowtide.analysis.model.releases import ROLLOUT_PAUSE
from lowtide.store.reading import Window
from lowtide.types import JOB_KINDS, Ints, Span
from lowtide.units import DAY, HOUR

LOOK_BACK = 7 * DAY
LONGEST_PACE = 2 * HOUR  # Between two replicas of a slow rolling deploy. Longer is a pause.


class Canary(NamedTuple):
    release: str
    stable: str
    replicas: int
    of: int


def canary_at(window: Window, moment: int, running: Collection[str]) -> Canary | None:
    """`running` names the replicas that were running at that moment."""
    if window.workload.kind in JOB_KINDS:
        return None
    since = max(moment - LOOK_BACK, 0)
    spans = sorted(window.at(since, moment).spans(), key=lambda span: span.start)
    newest = {span.replica: span.release for span in spans if span.replica in running}
    counts = Counter(release for release in newest.values() if release)
    if len(counts) < 2:
        return None
    made = {span.release: span.start for span in reversed(spans)}
    made |= {one.key: one.at for one in reversed(window.releases())}
    stable, new = counts.most_common(1)[0][0], max(counts, key=lambda release: made[release])
    if counts[new] >= counts[stable]:
        return None
    own, others = _runs(spans, new, since), _runs(spans, stable, since)
    starts = sorted(own[name][0] for name, release in newest.items() if release == new)
    pace = min(np.diff(starts).max(initial=0), LONGEST_PACE)
    if moment - starts[-1] <= max(ROLLOUT_PAUSE, 2 * pace):
        return None  # A rolling deploy may still be under way.
    times = [start for start, _ in own.values() if start >= starts[0]]
    if np.any(_running(own.values(), times) > _running(others.values(), times)):
        return None  # The release once had most replicas, so these are left from a rollback.
    return Canary(new, stable, counts[new], len(running))


def _runs(spans: list[Span], release: str, since: int) -> dict[str, tuple[int, int]]:
    """When each replica was first and last seen on the release, through any restarts."""
    runs: dict[str, tuple[int, int]] = {}
    for span in spans:
        if span.release == release:
            start = runs[span.replica][0] if span.replica in runs else span.started_at or span.start
            runs[span.replica] = (max(start, since), span.end)
    return runs


def _running(runs: Collection[tuple[int, int]], times: list[int]) -> Ints:
    starts, ends = np.sort(list(runs), axis=0).T
    return np.asarray(starts.searchsorted(times, side="right") - ends.searchsorted(times))
