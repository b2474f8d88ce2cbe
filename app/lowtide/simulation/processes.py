"""What goes on inside a service that exports its runtime's metrics. Sizes are in MiB."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lowtide.simulation.recorder import STEP, Run
from lowtide.types import Floats, Metric
from lowtide.units import HOUR

# From a life and its usual live data, to its RSS and runtime metrics. NaN is no reading.
Process = Callable[[Run, float], dict[Metric, Floats]]

_COLLECT_AT = 0.45  # G1 first collects the old generation at this share of the largest heap.
_LEAST_GARBAGE = 0.08  # Above that share, it waits for this much more.
_EXPANSION = 1.25


@dataclass(frozen=True, slots=True)
class Jvm:
    """A generational collector: garbage that outlives the young generation piles up in the old."""

    least_mib: int  # -Xms
    most_mib: int  # -Xmx
    young_mib: int
    promoted_mib_per_hour: float  # At peak traffic.
    leaked_mib_per_day: float = 0
    pretouched: bool = False

    def __call__(self, run: Run, live_mib: float) -> dict[Metric, Floats]:
        live = live_mib * (0.6 + 0.37 * run.rise(0.7) + 0.04 * run.load + 0.008 * run.noise())
        live += self.leaked_mib_per_day * np.cumsum(0.6 + run.load) * STEP / (24 * HOUR)
        old, left = self._old_generation(run, live)
        needed = np.maximum.accumulate(old) + self.young_mib
        expansions = np.ceil(np.log(needed / self.least_mib) / np.log(_EXPANSION)).clip(0)
        committed = np.minimum(self.least_mib * _EXPANSION**expansions, self.most_mib)
        non_heap = 120 + 45 * run.rise(1.5)
        native = 70 + 8 * run.rise(2) + 2 * run.load + 0.5 * run.noise()
        return {
            Metric.RSS: (committed if self.pretouched else needed) + non_heap + native,
            # The young generation fills many times between two readings.
            Metric.HEAP_USED: old + self.young_mib * run.rng.random(len(old)),
            Metric.HEAP_OLD: old,
            Metric.HEAP_LIVE: left,
            Metric.HEAP_COMMITTED: committed,
            Metric.HEAP_MAX: np.full(len(old), float(self.most_mib)),
            Metric.NON_HEAP: non_heap,
        }

    def _old_generation(self, run: Run, live: Floats) -> tuple[Floats, Floats]:
        """The old generation's size, and what its latest collection left."""
        promoted = self.promoted_mib_per_hour * run.load * STEP / HOUR
        promoted -= np.diff(live, prepend=live[:1]).clip(max=0)  # What dies there stays there.
        old, left = live.copy(), np.full(len(live), np.nan)
        garbage, least = 0.0, _LEAST_GARBAGE * self.most_mib
        for index, (alive, more) in enumerate(zip(live.tolist(), promoted.tolist(), strict=True)):
            garbage += more
            if garbage > max(_COLLECT_AT * self.most_mib - alive, least):
                garbage *= run.rng.uniform(0.02, 0.08)  # Regions that are mostly live are skipped.
                left[index:] = alive + garbage
            old[index] += garbage
        return old, left


def glibc(run: Run, live_mib: float) -> dict[Metric, Floats]:
    """glibc keeps what each burst took, ever less often as its arenas fill."""
    used, bursts = _handed_out(run, live_mib)
    before_the_data = 8 * run.rise(16)[:1]
    pinned = before_the_data + np.cumsum(bursts**2 * np.exp(-run.hours / 16))
    free = live_mib * 0.33 * (run.rise(14) + np.tanh(pinned / 4))
    return _with_interpreter(run, used, np.maximum.accumulate(used + free))


def jemalloc(run: Run, live_mib: float) -> dict[Metric, Floats]:
    """The same program as under `glibc`, giving its bursts back."""
    used, bursts = _handed_out(run, live_mib)
    return _with_interpreter(run, used, used + live_mib * (0.09 * run.rise(2) + 0.04 * bursts))


def _handed_out(run: Run, live_mib: float) -> tuple[Floats, Floats]:
    bursts = run.bursts(14)
    busy = 0.08 * run.load + 0.06 * bursts
    return live_mib * (0.76 + 0.2 * run.rise(0.4) + busy + 0.008 * run.noise()), bursts


def _with_interpreter(run: Run, used: Floats, held: Floats) -> dict[Metric, Floats]:
    rss = held + 30 + 6 * run.load + run.noise()
    return {Metric.RSS: rss, Metric.ALLOCATOR_USED: used, Metric.ALLOCATOR_HELD: held}
