"""Lives reduced to bins of age, so that analysis costs little whatever the sampling interval."""

from dataclasses import dataclass

import numpy as np

from lowtide.analysis.model.lives import Life
from lowtide.analysis.model.releases import ROLLOUT_PAUSE
from lowtide.analysis.model.samples import SeriesBatch, batches
from lowtide.analysis.robust import Flags, group_medians, median
from lowtide.types import Floats, Ints
from lowtide.units import DAY, HOUR, LAST_TIME, MINUTE

WIDEST_BIN = 15 * MINUTE  # Spans most collector cycles, and still shows a warm-up.
MOST_SLOTS = 20_000  # Over the whole window.
MOST_BINS = 350_000  # About 35 MiB. A month of 120 replicas has so many.
MOST_COHORTS = 200  # For one release of short jobs.


@dataclass(frozen=True, slots=True)
class Bins:
    """An entry for each bin that holds samples, life after life."""

    width: int
    firsts: Ints  # Life i has the bins from firsts[i] up to firsts[i + 1].
    life: Ints
    cohort: Ints  # Lives that began together: a release or, where jobs come and go, part of one.
    start: Ints  # The times of its first sample, its last, and half way between.
    end: Ints
    time: Ints
    age: Ints
    dated: Flags  # Whether the age is known, and not just a lower bound.
    slot: Ints  # Bins with one slot were measured at about the same time.
    resident: Flags  # False for a short life beside a long one, such as an autoscaler adds.
    mean: Floats

    def of(self, life: int) -> slice:
        return slice(self.firsts[life], self.firsts[life + 1])

    def smoothed(self, values: Floats) -> Floats:
        """Means over about an hour of each life, so that an hourly job is in all of them alike."""
        count = max(1, HOUR // max(self.width, WIDEST_BIN))
        smooth, sums = values.copy(), np.append(0, values.cumsum())
        if (windows := len(values) - count + 1) > 0:
            is_one_life = self.life[:windows] == self.life[count - 1 :]
            means = (sums[count:] - sums[:windows]) / count
            np.copyto(smooth[count // 2 :][:windows], means, where=is_one_life)
        return smooth

    def across_replicas(self, values: Floats, kept: Flags | None = None) -> tuple[Ints, Floats]:
        """The time of each slot that has data, and its resident replicas' median value."""
        kept = self.resident if kept is None else kept
        slot = self.slot[kept]
        counts = np.bincount(slot)
        present = counts > 0
        times = np.bincount(slot, self.time[kept])[present] // counts[present]
        medians = group_medians(slot, values[kept], len(counts))
        return times.astype(np.int64), medians[present]


def bin_lives(lives: list[Life], interval: int) -> Bins:
    begins = min(life.first_seen for life in lives)
    births, deaths = np.array([life.start for life in lives]), np.array([one.end for one in lives])
    span, lengths = deaths.max() - begins, deaths - births
    seen = interval * sum(len(life.times) for life in lives)
    wanted = min(WIDEST_BIN, span / 100, median(lengths) / 8)
    width = interval * max(1, round(max(wanted, span / MOST_SLOTS, seen / MOST_BINS) / interval))
    parts = zip(*(_bin(batch, births, width) for batch in batches(lives)), strict=True)
    life, start, end, mean = map(np.concatenate, parts)
    time = (start + end) // 2
    slot = (time - begins) // width
    longest = np.zeros(slot.max() + 1, dtype=np.int64)
    np.maximum.at(longest, slot, lengths[life])
    return Bins(
        width=width,
        firsts=np.append(0, np.bincount(life).cumsum()),
        life=life,
        cohort=_cohorts(np.array([one.release for one in lives]), births, deaths)[life],
        start=start,
        end=end,
        time=time,
        age=time - births[life],
        dated=np.array([one.started_at is not None for one in lives])[life],
        slot=slot,
        resident=lengths[life] >= np.minimum(longest[slot] // 3, DAY),
        mean=mean,
    )


def _bin(batch: SeriesBatch, births: Ints, width: int) -> tuple[Ints, Ints, Ints, Floats]:
    firsts = batch.groups((batch.times - batch.each(births)) // width)
    stops = np.append(firsts[1:], len(batch.times))
    means = np.add.reduceat(batch.values.astype(np.float64), firsts) / (stops - firsts)
    return batch.owners(firsts), batch.times[firsts], batch.times[stops - 1], means


def _cohorts(releases: Ints, births: Ints, deaths: Ints) -> Ints:
    """Number the cohorts. A release begins a new one whenever most of the last one has ended."""
    keys = releases * (MOST_COHORTS + 1)
    last_birth, first_death = (
        np.zeros(releases.max() + 1, int),
        np.full(releases.max() + 1, LAST_TIME),
    )
    np.maximum.at(last_birth, releases, births)
    np.minimum.at(first_death, releases, deaths)
    for release in np.flatnonzero(last_birth > first_death):
        own, first = np.flatnonzero(releases == release), 0
        starts, ends = births[own], deaths[own]
        while first < len(own):
            keys[own[first:]] += first > 0
            stop = starts.searchsorted(min(starts[first] + ROLLOUT_PAUSE, ends[first]), "right")
            most_ended = np.sort(ends[first:stop])[(stop - first) * 2 // 3]
            earliest = starts[first] + (starts[-1] - starts[0]) // MOST_COHORTS
            first = int(starts.searchsorted(max(most_ended, earliest), "right"))
    return np.unique(keys, return_inverse=True)[1]
