"""The simulated workloads of the detection benchmark: each shape, with and without each fault."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lowtide.analysis.finding import FindingKind
from lowtide.simulation.simulator import MONDAY, Change, Scenario
from lowtide.units import DAY, HOUR, WEEK

SHAPES = (
    "steady",
    "daily",
    "weekly",
    "slow warm-up",
    "batch",
    "GC sawtooth",
    "autoscaling",
    "gaps",
)
FAULTS = (FindingKind.AT_CAP, FindingKind.STEP, FindingKind.LEAK, FindingKind.OUTLIER)
DEPLOY_HOURS = (3, 6, 12, 24, 48, 96, None)
LEAK_DEPLOY_HOURS = (60, 96, 168, None)  # With less jitter, so that lives last two days or more.


class Trial(NamedTuple):
    shape: str
    fault: FindingKind | None
    scenario: Scenario
    seed: int


def trials(fault: FindingKind | None, count: int, seed: int) -> Iterator[Trial]:
    for number in range(count):
        random = np.random.default_rng([seed, FAULTS.index(fault) + 1 if fault else 0, number])
        shape = SHAPES[number % len(SHAPES)]
        scenario = _with_fault(_with_shape(_plain(random), shape, random), fault, random)
        yield Trial(shape, fault, scenario, int(random.integers(2**31)))


def _pick(random: np.random.Generator, choices: tuple[Any, ...]) -> Any:
    return choices[random.integers(len(choices))]


def _between(random: np.random.Generator, low: float, high: float) -> float:
    """Evenly on a log scale, so that the hard, small end is well covered."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _plain(random: np.random.Generator) -> Scenario:
    """As in a plain CSV, no start is reported."""
    level = _between(random, 200, 4000)
    return Scenario(
        start=MONDAY + int(random.integers(WEEK // HOUR)) * HOUR,
        replicas=_pick(random, (1, 2, 3, 3, 4, 5)),
        level_mib=level,
        limit_mib=level * 5,
        deploy_hours=_pick(random, DEPLOY_HOURS),
        keeps_names=random.random() < 0.3,
        noise=_between(random, 0.002, 0.02),
        drift=_between(random, 0.002, 0.012),
        life_noise=random.uniform(0.005, 0.025),
        release_noise=random.uniform(0, 0.025),
        cold_share=random.uniform(0.3, 0.8),
        warm_up_minutes=_between(random, 2, 15),
        utc_offset_hours=int(random.integers(-8, 10)),
    )


def _with_shape(plain: Scenario, shape: str, random: np.random.Generator) -> Scenario:
    daily = random.uniform(0.05, 0.25)
    match shape:
        case "daily":
            return replace(plain, daily=daily)
        case "weekly":
            return replace(plain, daily=daily * _pick(random, (0, 1, 1)), weekend=0.25)
        case "slow warm-up":
            minutes = _between(random, 60, 480)
            return replace(plain, warm_up_minutes=minutes, cold_share=random.uniform(0.6, 0.85))
        case "batch":
            hours = _pick(random, (1, 6, 24, 24))
            minutes = hours * 60 * random.uniform(0.03, 0.2)
            size = random.uniform(0.2, 1)
            return replace(plain, batch=size, batch_every_hours=hours, batch_minutes=minutes)
        case "GC sawtooth":
            minutes = _between(random, 3, 40)
            return replace(plain, sawtooth=random.uniform(0.1, 0.5), sawtooth_minutes=minutes)
        case "autoscaling":
            return replace(plain, extra_replicas=int(random.integers(1, 7)), daily=daily / 2)
        case "gaps":
            return replace(plain, gaps=int(random.integers(2, 8)), daily=daily / 2)
    return plain


def _with_fault(
    healthy: Scenario, fault: FindingKind | None, random: np.random.Generator
) -> Scenario:
    day = random.uniform(2, 12)
    match fault:
        case FindingKind.AT_CAP:
            days = _between(random, 12 * HOUR / DAY, 10)
            return replace(healthy, cap_days=(day, day + days), limit_mib=healthy.level_mib * 3)
        case FindingKind.STEP:
            size = _between(random, 0.15, 0.6) * _pick(random, (-1, 1))
            return replace(healthy, change=Change(day, 1 + size, in_place=random.random() < 0.35))
        case FindingKind.LEAK:
            hours = _pick(random, LEAK_DEPLOY_HOURS)
            rate = _pick(random, (0.05, 0.05, 0.1, 0.2, 0.4))
            leaking = replace(healthy, leak_per_day=rate, deploy_hours=hours, deploy_jitter=0.2)
            return replace(leaking, limit_mib=healthy.level_mib * 12)
        case FindingKind.OUTLIER:
            outlier = Change(day, random.uniform(1.6, 2.5))
            hours = _pick(random, (24, 48, 96, None))
            return replace(
                healthy, outlier=outlier, replicas=healthy.replicas + 2, deploy_hours=hours
            )
    return healthy
