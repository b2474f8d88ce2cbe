"""Measures findings against known truth.

Run as `python -m benchmarks.detection [accuracy] [speed] [peers]`.
See docs/benchmarks/detection.md.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import click

from benchmarks.detection_workloads import FAULTS, SHAPES, Trial, trials
from lowtide.analysis.detect import detect
from lowtide.analysis.finding import DetectedFinding, FindingKind
from lowtide.simulation.simulator import Scenario, Simulation, simulate
from lowtide.units import DAY, HOUR, MINUTE

TUNING_SEED, REPORT_SEED = 1, 200  # The detectors were developed on seeds below 100.
PLACEMENT = 30 * MINUTE
TIMED = Scenario(deploy_hours=48, daily=0.15, weekend=0.25, limit_mib=1024)


class Score(NamedTuple):
    hits: int
    reported: int
    true: int

    @property
    def f1(self) -> float:
        return 2 * self.hits / (self.reported + self.true)

    def row(self, name: str) -> str:
        precision, recall = self.hits / max(1, self.reported), self.hits / self.true
        return f"| {name} | {precision:.1%} | {recall:.1%} | {self.f1:.3f} |"


def is_placed(at: int, simulation: Simulation) -> bool:
    """Near the change or, if that fell in a gap, near the first sample after it."""
    if (truth := simulation.changed_at) is None:
        return False
    later = (one.times[one.times >= truth] for one in simulation.history.series)
    seen = min(int(times[0]) for times in later if len(times))
    return min(abs(at - truth), abs(at - seen)) <= PLACEMENT


def is_the_fault(finding: DetectedFinding, trial: Trial, simulation: Simulation) -> bool:
    scenario = trial.scenario
    if finding.kind is not trial.fault:
        return False
    if scenario.change:
        right_way = (finding.delta_bytes or 0) * (scenario.change.factor - 1) > 0
        return right_way and is_placed(finding.start, simulation)
    if scenario.cap_days:
        first, last = (scenario.start + day * DAY for day in scenario.cap_days)
        return finding.start < last and finding.end > first
    return not scenario.outlier or finding.replica in simulation.outliers


def accuracy(count: int) -> None:
    """Recall and false findings, at three sampling intervals."""
    print(f"| interval | {' | '.join(FAULTS)} | healthy, with any finding |")
    for interval in (MINUTE, 5 * MINUTE, 15 * MINUTE):
        cells: list[str] = []
        wrong: Counter[str] = Counter()
        for fault in (*FAULTS, None):
            flagged, total = 0, count if fault else 2 * count
            for trial in trials(fault, total, REPORT_SEED):
                simulation = simulate(replace(trial.scenario, interval=interval), trial.seed)
                findings = detect(simulation.history).findings
                right = [one for one in findings if is_the_fault(one, trial, simulation)]
                flagged += bool(right if fault else findings)
                if fault is not FindingKind.AT_CAP:  # Rising to the cap is a step as well.
                    others = {one.kind for one in findings if one not in right}
                    wrong.update(f"{kind} on {fault or trial.shape}" for kind in others)
            cells.append(f"{flagged / total:.1%} ({flagged}/{total})")
        print(f"| {interval // MINUTE} min | {' | '.join(cells)} |")
        print(f"  Other findings, by workload: {dict(wrong)}", flush=True)


def cpu_milliseconds(job: Callable[[], object], repeats: int = 5) -> float:
    spent = []
    for _ in range(repeats):
        began = time.process_time()
        job()
        spent.append(time.process_time() - began)
    return 1000 * min(spent)


def speed() -> None:
    scenarios = {
        "14 days, 3 replicas": TIMED,
        "the same, every 6 seconds": replace(TIMED, interval=6),
        "the same, for 140 days": replace(TIMED, days=140),
        "the same, with 30 replicas": replace(TIMED, replicas=30),
        "30 days, 5 replicas": replace(TIMED, days=30, replicas=5),
        "30 days, 500 replicas": replace(TIMED, days=30, replicas=500, deploy_hours=None),
        "30 days, 7,000 one-hour replicas": replace(TIMED, days=30, replicas=10, deploy_hours=1.03),
    }
    print("| workload | samples | CPU ms |")
    for name, scenario in scenarios.items():
        history = simulate(scenario).history
        samples = sum(len(one.times) for one in history.series)
        spent = cpu_milliseconds(partial(detect, history), 3 if samples > 10**7 else 5)
        print(f"| {name} | {samples:,} | {spent:.0f} |", flush=True)


def step_simulations(count: int, seed: int) -> list[Simulation]:
    """As many healthy workloads as ones with a step."""
    chosen = (*trials(None, count, seed), *trials(FindingKind.STEP, count, seed))
    return [simulate(trial.scenario, trial.seed) for trial in chosen]


def score(steps: Iterable[list[int]], simulations: list[Simulation]) -> Score:
    pairs = list(zip(steps, simulations, strict=True))
    return Score(
        hits=sum(any(is_placed(at, one) for at in found) for found, one in pairs),
        reported=sum(len(found) for found, _ in pairs),
        true=sum(one.changed_at is not None for one in simulations),
    )


def peers(count: int) -> None:
    """Each peer is tuned on one set of workloads, and all three are scored on another."""
    from benchmarks.detection_peers import PEERS, SIEVES, Setting, chart_line, settings, sieve

    def scores(setting: Setting, simulations: list[Simulation]) -> dict[tuple[int, float], Score]:
        lines = [chart_line(one.history, setting.resolution) for one in simulations]
        found = [(*line, setting.search(line[1], setting.resolution)) for line in lines]
        return {how: score((sieve(*one, *how) for one in found), simulations) for how in SIEVES}

    tuning = step_simulations(6 * len(SHAPES), TUNING_SEED)
    reported, timed = step_simulations(count, REPORT_SEED), simulate(TIMED).history
    steps = (
        [found.start for found in detect(one.history).findings if found.kind is FindingKind.STEP]
        for one in reported
    )
    print("| | precision | recall | F1 | CPU ms, 1-minute samples | CPU ms, tuned bins | tuning |")
    spent = cpu_milliseconds(partial(detect, timed))
    print(f"{score(steps, reported).row('Lowtide')} {spent:.0f} | | |", flush=True)
    for peer, plain_search in PEERS.items():
        tried = {
            (setting, how): one.f1
            for setting in settings(peer)
            for how, one in scores(setting, tuning).items()
        }
        best, how = max(tried, key=lambda key: tried[key])
        raw, binned = (
            cpu_milliseconds(partial(search, chart_line(timed, width)[1], width))
            for search, width in ((plain_search, MINUTE), (best.search, best.resolution))
        )
        label = f"{best.label}; sieve of {how[1]:.1%} over {how[0] // HOUR} hours"
        print(f"{scores(best, reported)[how].row(peer)} {raw:.0f} | {binned:.0f} | {label} |")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(["accuracy", "speed", "peers"]))
@click.option("--count", default=200, show_default=True, help="Workloads with each fault.")
def main(parts: tuple[str, ...], count: int) -> None:
    """Run the named parts, or all three. `peers` needs the `bench` extra."""
    jobs: dict[str, Callable[[], None]] = {
        "accuracy": partial(accuracy, count),
        "speed": speed,
        "peers": partial(peers, count),
    }
    for part in parts or jobs:
        jobs[part]()


if __name__ == "__main__":
    main()
