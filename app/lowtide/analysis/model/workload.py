"""One model of a workload, which findings, verdicts and growth all read.

log memory = life + curve by age + load + seasonality
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from lowtide.analysis.model.bins import Bins, bin_lives
from lowtide.analysis.model.indexed import Indexed, indexed
from lowtide.analysis.model.lives import Life, deploy_times, sampling_interval, split_lives
from lowtide.analysis.model.load import Load, fit_load
from lowtide.analysis.model.measures import shown_measure
from lowtide.analysis.model.present import skew
from lowtide.analysis.model.seasonality import Seasonality, fit_seasonality
from lowtide.analysis.robust import Flags
from lowtide.analysis.scales import WARM_UP
from lowtide.analysis.thresholds import Thresholds
from lowtide.types import MEASURES, Floats, History, Ints, Metric
from lowtide.units import HOUR


@dataclass(frozen=True, eq=False)
class Model:
    history: Indexed
    measure: Metric
    thresholds: Thresholds
    lives: list[Life]  # In order of start, and never empty.
    interval: int
    bins: Bins
    load: Load | None
    seasonality: Seasonality
    # For each bin:
    age: Ints  # Older than by the clock where growth follows traffic, and traffic was high.
    work_age: Ints  # The same, by CPU where traffic is not known.
    level: Floats  # Log memory at the usual load and hour.
    aging: Floats  # What its age usually adds to that.
    limit_is_heap: bool = False  # The lives' limits are their largest heap.

    @cached_property
    def begins(self) -> int:
        return int(self.bins.start.min())

    @cached_property
    def ends(self) -> int:
        return int(self.bins.end.max())

    @cached_property
    def skew(self) -> int:
        """How far a replica's fast clock puts `ends` past the present."""
        history = self.history
        measure = self.measure if self.measure in MEASURES else shown_measure(history)
        return skew(history.samples(measure or self.measure), history.key.kind, history.read_at)

    @cached_property
    def deploys(self) -> list[int]:
        return deploy_times(self.lives)

    @cached_property
    def births(self) -> Ints:
        return np.array([life.start for life in self.lives])

    @cached_property
    def deaths(self) -> Ints:
        return np.array([life.end for life in self.lives])

    @cached_property
    def latest_death(self) -> Ints:
        """For each life, the last end among it and those that started before it."""
        return np.maximum.accumulate(self.deaths)

    @cached_property
    def replicas(self) -> set[str]:
        return {life.replica for life in self.lives}

    @cached_property
    def totals(self) -> dict[tuple[Metric | None, bool], Floats]:
        """What `Side.totals` has worked out so far, and NaN for the rest."""
        return defaultdict(partial(np.full, (2, len(self.lives)), np.nan))

    @cached_property
    def sizes(self) -> Floats:
        """`level` in bytes."""
        return np.exp(self.level)

    @cached_property
    def releases(self) -> Ints:
        return np.array([life.release for life in self.lives])

    @cached_property
    def is_newest(self) -> Flags:
        """For each life, whether it is of the newest release."""
        return np.asarray(self.releases == self.releases.max())

    @cached_property
    def ends_at_cap(self) -> Flags:
        """For each life, whether its last reading is at the cap."""
        is_at_cap = self.thresholds.is_at_cap
        return np.array([is_at_cap(life.values.item(-1), life.limit) for life in self.lives])

    @cached_property
    def release_keys(self) -> dict[int, str]:
        """What the source calls each release, where it says."""
        return {life.release: life.release_key for life in self.lives if life.release_key}

    def with_sizes(self, sizes: Floats) -> "Model":
        """A model of one part of memory, with the same bins. Unknown sizes become one byte."""
        sizes = np.fmax(sizes, 1)
        return replace(self, bins=replace(self.bins, mean=sizes), level=np.log(sizes), load=None)

    @property
    def hold(self) -> float:
        """How long a new level must last. Data of under a day asks for less."""
        return min(self.thresholds.step_hours * HOUR, max(WARM_UP, (self.ends - self.begins) / 4))


def fit_model(
    history: History, measure: Metric, thresholds: Thresholds, mark: int | None = None
) -> Model | None:
    """None if there are no samples. `mark` is a known change, where a restart is likely."""
    history = indexed(history)
    lives = split_lives(history, measure, mark)
    return fit_lives(history, measure, thresholds, lives) if lives else None


def fit_lives(
    history: History, measure: Metric, thresholds: Thresholds, lives: list[Life]
) -> Model:
    history, interval = indexed(history), max(sampling_interval(lives), 1)
    bins = bin_lives(lives, interval)
    logs, ages, load = np.log(bins.mean), bins.age, fit_load(history, lives, bins)
    work = load.work_ages(bins) if load else ages
    if load and load.is_traffic:
        logs, ages = logs - load.slope * load.logs, work
    seasonality, aging = fit_seasonality(bins, ages, logs)
    level = logs - seasonality.at(bins.time)
    return Model(
        history,
        measure,
        thresholds,
        lives,
        interval,
        bins,
        load,
        seasonality,
        ages,
        work,
        level,
        aging,
    )
