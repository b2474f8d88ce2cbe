"""How often the canary check passes, fails or cannot tell, on simulated and real canaries.

Run as `python -m benchmarks.canaries [DATA]`, with the folder that holds real/.
See docs/benchmarks/verdicts.md.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from benchmarks.real import TRAIN_TICKET_RESTART, read
from lowtide.analysis.thresholds import DEFAULTS
from lowtide.analysis.verdicts.canary import CanaryResult, Rule, judge_memory
from lowtide.analysis.verdicts.variants import Variant, compare_young
from lowtide.types import Floats, History, Ints, Metric, Series, Span, WorkloadKey
from lowtide.units import DAY, HOUR, MIB, MINUTE

NOW = 1775433600
SHOWN, ASKED = (15, 30, 60), range(10, 61, 5)  # Minutes.
Fault = Callable[[Ints], Floats | float]  # What memory is multiplied by, at each age.
CASES: dict[str, tuple[Fault, float]] = {  # With the canary's share of a stable pod's traffic.
    "No change": (lambda age: 1, 1),
    "+10%": (lambda age: 1.1, 1),
    "+30%": (lambda age: 1.3, 1),
    "+40%": (lambda age: 1.4, 1),
    "Leak of 50% an hour": (lambda age: 1 + 0.5 * age / HOUR, 1),
    "Leak of 10% an hour": (lambda age: 1 + 0.1 * age / HOUR, 1),
    "Climb of 5% a minute, from minute 17": (
        lambda age: 1 + 0.05 * np.maximum(age / MINUTE - 17, 0),
        1,
    ),
    "No change, on 60% of the load": (lambda age: 1, 0.6),
    "+20%, on 60% of the load": (lambda age: 1.2, 0.6),
}


def simulated(seed: int, fault: Fault, share: float) -> tuple[History, int]:
    """Three to eight pods that are days old, and one or two canary pods with their start."""
    random = np.random.default_rng(seed)
    start = NOW + int(random.integers(DAY))
    deployed = start - int(random.uniform(1, 6) * DAY)
    cold, warm_up = random.uniform(0.1, 0.4), random.uniform(1, 15) * MINUTE
    creep, by_load, swing = random.uniform(0, (0.05, 0.2, 0.5))
    noise, history = random.uniform(0.005, 0.03), History(WorkloadKey(name="api"))
    sides = (
        ("stable", deployed, random.integers(3, 9), 1.0),
        ("canary", start, random.integers(1, 3), share),
    )
    for release, began, pods, traffic in sides:
        level = 400 * MIB * random.lognormal(0, 0.015)
        for pod in range(pods):
            born = began + int(random.integers(MINUTE)) * (pod > 0)
            times = np.arange(born + int(random.integers(1, MINUTE)), start + HOUR + MINUTE, MINUTE)
            age, count = times - born, len(times)
            load = (
                traffic * random.lognormal(0, 0.05) * (1 + swing * np.sin(times / DAY * 2 * np.pi))
            )
            memory = 1 - cold * np.exp(-age / warm_up / random.lognormal(0, 0.15))
            memory *= (1 + creep * age / DAY) * (1 + by_load * (load - 1))
            memory *= level * random.lognormal(0, 0.015) * random.lognormal(0, noise, count)
            memory *= fault(age) if release == "canary" else 1
            cpu = 200_000 * (0.1 + load + 3 * np.exp(-age / 90)) * random.lognormal(0, 0.1, count)
            _add(history, f"{release}-{pod}", release, born, times, memory, cpu)
    return history, start


def real(data: Path, fault: Fault) -> Iterator[tuple[History, int]]:
    """One pod of a template as the canary of another. They are laid side by side, from the same
    age of their first samples, which stands in for their start. There is no CPU."""
    for one in read(data / "real/services.csv.gz").values():
        series = sorted(one.series, key=lambda series: series.times[0])
        if len(series) != 2 or not series[0].times[0] < TRAIN_TICKET_RESTART < series[1].times[0]:
            continue
        for pair in (series, series[::-1]):
            history = History(one.key)
            for release, began, own in zip(
                ("stable", "canary"), (NOW - HOUR, NOW), pair, strict=True
            ):
                age = own.times - own.times[0]
                memory = own.values * (fault(age) if release == "canary" else 1)
                _add(history, release, release, began, began + age, memory)
            yield history, NOW


def _add(
    history: History,
    name: str,
    release: str,
    born: int,
    times: Ints,
    memory: Floats,
    cpu: Floats | None = None,
) -> None:
    history.spans.append(
        Span(name, int(times[0]), int(times[-1]), started_at=born, release=release)
    )
    for metric, values in ((Metric.WORKING_SET, memory), (Metric.CPU, cpu)):
        if values is not None:
            history.series.append(Series(name, metric, times, values.astype(np.int64)))


def ask(history: History, start: int, minutes: int, rule: Rule) -> CanaryResult:
    seen = history.between(0, start + minutes * MINUTE + 30)
    young = compare_young(Variant("stable", seen, "stable"), Variant("canary", seen, "canary"))
    return judge_memory(young, minutes * MINUTE, rule, DEFAULTS).result


def row(name: str, canaries: list[tuple[History, int]], rule: Rule) -> str:
    """At each of the times shown, and then as a rollout ends: on the first answer that decides."""
    counts: list[Counter[CanaryResult]] = [Counter() for _ in range(len(SHOWN) + 1)]
    for history, start in canaries:
        for column, minutes in enumerate(SHOWN):
            early = replace(rule, min_minutes=min(minutes, rule.min_minutes))
            counts[column][ask(history, start, minutes, early)] += 1
        answers = (ask(history, start, minutes, rule) for minutes in ASKED)
        decided = (one for one in answers if one is not CanaryResult.INCONCLUSIVE)
        counts[-1][next(decided, CanaryResult.INCONCLUSIVE)] += 1
    order = (CanaryResult.PASS, CanaryResult.FAIL, CanaryResult.INCONCLUSIVE)
    cells = (" / ".join(f"{100 * x[one] / x.total():.0f}" for one in order) for x in counts)
    return f"| {name} | {' | '.join(cells)} |"


@click.command()
@click.argument("data", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--seeds", default=60, help="Simulated canaries for each case.")
@click.option("--first-seed", default=2000)
def main(data: Path | None, seeds: int, first_seed: int) -> None:
    head = f"{' | '.join(f'{one} minutes' for one in SHOWN)} | Rollout |\n| --- |{' --: |' * 4}"
    print(f"| {seeds} simulated | {head}")
    for name, case in CASES.items():
        canaries = [simulated(first_seed + seed, *case) for seed in range(seeds)]
        print(row(name, canaries, Rule()), flush=True)
    for number, (name, (fault, _)) in enumerate(list(CASES.items())[:5] if data else ()):
        canaries = list(real(data or Path(), fault))
        if not number:
            print(f"\n| {len(canaries)} real | {head}")
        print(row(name, canaries, Rule(assume_equal_load=True)), flush=True)


if __name__ == "__main__":
    main()
