"""How often verdicts are right, beside plain before and after means, and how long they take."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean, median

import click
import numpy as np

from lowtide.analysis.interval import SMALLEST_EFFECT_PERCENT
from lowtide.analysis.verdicts.change import ChangeJudge, compare_change
from lowtide.analysis.verdicts.result import ComparisonResult, Verdict
from lowtide.simulation.simulator import Change, Scenario, simulate
from lowtide.types import History
from lowtide.units import HOUR, MINUTE, format_duration

PLAIN = Scenario(interval=5 * MINUTE)
SHAPES = {
    "quiet": PLAIN,
    "daily and weekly": replace(PLAIN, daily=0.12, weekend=0.12, utc_offset_hours=-5),
    "retention": replace(PLAIN, cold_share=0.45, warm_up_minutes=600, daily=0.04),
    "leak": replace(PLAIN, leak_per_day=0.15, daily=0.04),
    "sawtooth and batch": replace(PLAIN, sawtooth=0.25, sawtooth_minutes=95, batch=0.3),
    "autoscaled, with gaps": replace(PLAIN, extra_replicas=3, daily=0.08, gaps=2),
    "one noisy replica": replace(PLAIN, replicas=1, noise=0.03, drift=0.02, leak_per_day=0.03),
    "names kept": replace(PLAIN, keeps_names=True, cold_share=0.5, warm_up_minutes=120),
}
PACES = {"days apart": 72, "ten a day": 2.4}  # Hours between deploys.
RELEASE_NOISES = (0, 0.03)
HORIZONS = (6 * HOUR, 24 * HOUR, 72 * HOUR, 168 * HOUR)
REAL_CHANGES = (-15, 15, -20, 20, -30, 30, -45, 50)  # Percent.
UNCALLED = (Verdict.NO_CHANGE, Verdict.TOO_EARLY)
CLOCK_ERROR = 4 * MINUTE  # The time given for a change is off by up to this.


@dataclass(frozen=True, slots=True)
class Trial:
    shape: str
    pace: str
    noise: float
    horizon: int
    truth: float
    result: ComparisonResult
    plain_percent: float
    neighbours: list[Verdict]  # Of the routine deploys just before and after a real change.

    @property
    def is_right(self) -> bool:
        return self.result.verdict is (Verdict.REGRESSED if self.truth > 0 else Verdict.IMPROVED)

    @property
    def is_called(self) -> bool:
        return self.result.verdict not in UNCALLED

    @property
    def interval(self) -> list[float]:
        return self.result.interval_percent or [np.inf, np.inf]

    @property
    def error(self) -> float:
        change = self.result.change_percent
        return np.inf if change is None else abs(change - self.truth)


def run_trials(seeds: Iterable[int]) -> Iterator[Trial]:
    cells = list(product(SHAPES, PACES, RELEASE_NOISES, (False, True)))
    for seed, (cell, (shape, pace, noise, is_real)) in product(seeds, enumerate(cells)):
        random = np.random.default_rng([seed, cell])
        truth = REAL_CHANGES[(seed + cell // 8) % len(REAL_CHANGES)] if is_real else 0
        # Days apart, that leaves three or four earlier releases, the first of unknown age.
        day = random.uniform(8.5, 10.5) if PACES[pace] > 24 else random.uniform(3, 5)
        scenario = replace(
            SHAPES[shape],
            start=PLAIN.start + int(random.integers(168)) * HOUR,
            days=day + 7,
            deploy_hours=PACES[pace],
            release_noise=noise,
            change=Change(day, 1 + truth / 100),
        )
        history, deploys, at, _ = simulate(scenario, int(random.integers(2**32)))
        assert at is not None
        told = at + int(random.integers(-CLOCK_ERROR, CLOCK_ERROR))
        for horizon in HORIZONS:
            judge = ChangeJudge(history.between(0, at + horizon))
            beside = deploys[deploys.index(at) - 1 :][:3:2] if is_real else []
            others = [judge.compare(other).verdict for other in beside if other < at + horizon]
            plain = _mean(history, at, at + horizon) / _mean(history, at - horizon, at)
            yield Trial(
                shape, pace, noise, horizon, truth, judge.compare(told), 100 * (plain - 1), others
            )


def _mean(history: History, start: int, end: int) -> float:
    values = [series.values for series in history.between(start, end).series]
    return float(np.concatenate(values).mean()) if values else np.nan


def _share(trials: list[Trial], holds: Callable[[Trial], bool]) -> str:
    return f"{100 * fmean(map(holds, trials)):.1f}%" if trials else "-"


def _row(label: str, trials: list[Trial]) -> list[str]:
    bare, real = [t for t in trials if not t.truth], [t for t in trials if t.truth]
    smallest = SMALLEST_EFFECT_PERCENT
    quiet = [t for t in bare if t.shape == "quiet"]
    return [
        label,
        _share(bare, lambda t: t.is_called),
        _share(bare, lambda t: abs(t.plain_percent) >= smallest),
        _share(quiet, lambda t: t.result.verdict is Verdict.NO_CHANGE),
        _share(real, lambda t: t.is_right),
        _share(real, lambda t: t.plain_percent * np.sign(t.truth) >= smallest),
        f"{median(t.error for t in real):.1f}",
        f"{np.nanmedian([abs(t.plain_percent - t.truth) for t in real]):.1f}",
        _share(trials, lambda t: t.interval[0] <= t.truth <= t.interval[1]),
        f"{np.nanmedian([t.interval[1] - t.interval[0] for t in trials]):.1f}",
    ]


def print_table(title: str, trials: list[Trial], label: Callable[[Trial], str]) -> None:
    header = [title, "False calls", "plain", "Quiet: no change", "Right", "plain"]
    header += ["Error", "plain", "Holds truth", "Width"]
    labels = dict.fromkeys(map(label, trials))
    rows = [_row(name, [t for t in trials if label(t) == name]) for name in labels]
    for row in [header, ["---", *["--:"] * 9], *rows]:
        print(f"| {' | '.join(row)} |")
    print()


def print_speed() -> None:
    for pace, hours in PACES.items():
        scenario = Scenario(days=30, replicas=5, daily=0.1, deploy_hours=hours)
        history, deploys, _, _ = simulate(scenario)
        middle = deploys[len(deploys) // 2]
        one = min(_cpu_ms(compare_change, history, middle) for _ in range(5))
        judge = ChangeJudge(history)
        each = fmean(_cpu_ms(judge.compare, at) for at in deploys)
        print(f"Deploys {pace}: {one:.0f} ms of CPU for one change, {each:.1f} ms for each more.")


def _cpu_ms(work: Callable[..., object], *arguments: object) -> float:
    began = time.process_time()
    work(*arguments)
    return 1000 * (time.process_time() - began)


def _setting(trial: Trial) -> str:
    return f"{trial.pace}, {trial.noise:.0%} noise"


@click.command(help=__doc__)
@click.option("--seeds", default=16, show_default=True, help="Each makes 64 workloads.")
@click.option("--first-seed", default=200, show_default=True, help="Tuning used those below 40.")
def main(seeds: int, first_seed: int) -> None:
    trials = list(run_trials(range(first_seed, first_seed + seeds)))
    print_table("All", trials, lambda _: f"{len(trials):,} verdicts")
    print_table("Deploys", trials, _setting)
    print_table("After", trials, lambda t: f"{_setting(t)}, {format_duration(t.horizon)}")
    print_table("Workload", trials, lambda t: t.shape)
    called = fmean(verdict not in UNCALLED for trial in trials for verdict in trial.neighbours)
    print(f"Routine deploys next to a real change: {called:.1%} false calls.")
    smallest = [t for t in trials if abs(t.truth) == 15 and t.horizon == 24 * HOUR and t.noise]
    right = _share(smallest, lambda t: t.is_right)
    print(f"Changes of just 15%, with noise, at 24 hours: {right} right.")
    print_speed()


if __name__ == "__main__":
    main()
