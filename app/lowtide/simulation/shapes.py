"""How ordinary services use memory over one life, as a share of their usual level."""

from collections.abc import Callable

import numpy as np

from lowtide.simulation.recorder import Run
from lowtide.types import Floats

Shape = Callable[[Run], Floats]


def steady(run: Run) -> Floats:
    return 0.8 + 0.18 * run.rise(0.6) + 0.035 * run.load + 0.005 * run.noise()


def daily(run: Run) -> Floats:
    """Follows traffic, weekends included."""
    busy = 0.22 * run.load + 0.05 * run.bursts(4)
    return 0.68 + 0.2 * run.rise(0.4) + busy + 0.008 * run.noise()


def slow_warm_up(run: Run) -> Floats:
    """An in-process cache fills over an hour or two."""
    return 0.35 + 0.62 * run.rise(0.7) + 0.05 * run.load + 0.006 * run.noise()


def collected(run: Run) -> Floats:
    """A garbage collector's sawtooth over a level floor."""
    return 0.7 + 0.15 * run.rise(0.3) + 0.2 * run.teeth(2.2) + 0.07 * run.load + 0.006 * run.noise()


def queue_worker(run: Run) -> Floats:
    """Idle but for large messages."""
    return 0.8 + 0.14 * run.rise(1) + 0.04 * run.load + 0.4 * run.bursts(5) + 0.008 * run.noise()


def jvm(run: Run) -> Floats:
    """The heap is touched once and never given back."""
    return 0.55 + 0.43 * run.rise(0.5) + 0.02 * run.rise(5) + 0.0015 * run.noise()


def batch(run: Run) -> Floats:
    return (0.06 + 0.94 * np.minimum(run.hours / 0.4, 1)) * run.rng.normal(1, 0.04)


def slow_leak(run: Run) -> Floats:
    return steady(run) + 0.16 * (run.hours + 1.2 * run.drift(8)) / 24
