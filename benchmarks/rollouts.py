"""False groups and recall of grouping by steps, on simulated lists of deploys and steps.

python -m benchmarks.rollouts [FIRST_SEED [FLEETS]]
"""

import sys
from dataclasses import dataclass

import numpy as np

from lowtide.analysis.rollouts.scan import Activity, Step, find_clusters
from lowtide.units import DAY, HOUR, MIB


@dataclass(frozen=True)
class Fleet:
    workloads: int = 400
    days: int = 30
    deploys_a_day: float = 150
    step_share: float = 0.03  # Of deploys.
    in_place_a_day: float = 1
    trains: bool = False  # Deploys go out on Tuesdays and Thursdays, within two hours.
    deploys_known: bool = True


@dataclass(frozen=True)
class Cause:
    apps: int
    seconds: int
    in_bytes: bool = False


FLEETS = {
    "150 deploys a day, 3% step": Fleet(),
    "400 deploys a day, 5% step": Fleet(deploys_a_day=400, step_share=0.05),
    "Release trains twice a week": Fleet(trains=True),
    "No deploys known": Fleet(deploys_known=False),
    "20 workloads, 5 deploys a day": Fleet(20, deploys_a_day=5, in_place_a_day=0.05),
}
CAUSES = {
    "4 in an hour": Cause(4, HOUR),
    "6 in an hour": Cause(6, HOUR),
    "10 in a day, alike in bytes": Cause(10, DAY, in_bytes=True),
    "15 in 3 days": Cause(15, 3 * DAY),
    "60 in 10 days, alike in bytes": Cause(60, 10 * DAY, in_bytes=True),
}


def simulate(fleet: Fleet, cause: Cause | None, seed: int) -> tuple[list[Step], Activity]:
    """The planted steps come last."""
    random = np.random.default_rng(seed)
    levels = random.lognormal(np.log(400 * MIB), 0.8, fleet.workloads)
    days = [day for day in range(fleet.days) if day % 7 in ((1, 3) if fleet.trains else range(5))]
    busy = random.gamma(4, size=len(days))  # Some days are several times as busy as others.

    def moments(count: int) -> list[int]:
        hours = random.uniform(10, 12, count) if fleet.trains else random.normal(13, 2.5, count)
        chosen = random.choice(days, count, p=busy / busy.sum())
        return [int(at) for at in chosen * DAY + np.clip(hours, 0, 24) * HOUR]

    def step(at: int, app: int, change: float, at_deploy: bool) -> Step:
        size = levels[app] * np.expm1(change)
        return Step(at, change, size, str(app), at_deploy and fleet.deploys_known, int(app))

    deploys, steps = moments(round(fleet.deploys_a_day * fleet.days)), []
    chances = [(at, True) for at in deploys if random.random() < fleet.step_share]
    chances += [(at, False) for at in moments(random.poisson(fleet.in_place_a_day * fleet.days))]
    for at, at_deploy in chances:
        change = (0.05 + random.lognormal(np.log(0.1), 0.9)) * random.choice([1, 1, -1])
        steps.append(step(at, int(random.integers(fleet.workloads)), change, at_deploy))
    if cause:
        start = int(random.choice(days[: len(days) // 2])) * DAY + 10 * HOUR
        relative, size = random.uniform(0.1, 0.5), random.uniform(60, 200) * MIB
        for app in random.choice(fleet.workloads, min(cause.apps, fleet.workloads), replace=False):
            deploys.append(start + int(random.integers(cause.seconds)))
            change = np.log1p(size / levels[app]) if cause.in_bytes else relative
            steps.append(step(deploys[-1], app, change * random.lognormal(0, 0.12), True))
    spans = [(0, fleet.days * DAY)] * fleet.workloads
    return steps, Activity(deploys if fleet.deploys_known else [], spans)


def false_groups(fleet: Fleet, seeds: range) -> int:
    return sum(len(find_clusters(*simulate(fleet, None, seed))) for seed in seeds)


def recall(fleet: Fleet, cause: Cause, seeds: range) -> tuple[float, float]:
    """The share of causes with most of their steps in one group, and those groups' purity."""
    purities = []
    for seed in seeds:
        steps, activity = simulate(fleet, cause, seed)
        planted = set(range(len(steps))[-min(cause.apps, fleet.workloads) :])
        for cluster in find_clusters(steps, activity):
            if 2 * (own := len(planted.intersection(cluster))) > len(planted):
                purities.append(own / len(cluster))
    return len(purities) / len(seeds), float(np.mean(purities or [0]))


def main(first: int = 1000, count: int = 100) -> None:
    seeds = range(first, first + count)
    print(f"| Fleet | False groups in {count} | {' | '.join(CAUSES)} |")
    print(f"|---|{'--:|' * (1 + len(CAUSES))}")
    for name, fleet in FLEETS.items():
        found = (recall(fleet, cause, seeds[: count // 2]) for cause in CAUSES.values())
        cells = [f"{share:.0%} ({purity:.0%})" if share else "0%" for share, purity in found]
        print(f"| {name} | {false_groups(fleet, seeds)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
