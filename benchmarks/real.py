"""Findings and verdicts on real traces, and on real noise with known faults added.

Run as `python -m benchmarks.real DATA`, with the folder that holds lab/ and real/.
See docs/benchmarks/real.md.
"""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

import click
import numpy as np

from lowtide.analysis.detect import detect
from lowtide.analysis.finding import DetectedFinding, FindingKind
from lowtide.analysis.verdicts.change import compare_change
from lowtide.analysis.verdicts.result import Verdict
from lowtide.sources.files.read import read_files
from lowtide.types import Floats, History, Metric, Series, WorkloadKey
from lowtide.units import DAY, HOUR, MIB, MINUTE, format_duration, parse_time

WINDOWS = [hours * HOUR for hours in (1, 2, 3, 4, 6, 9, 12, 18, 21, 23, 24, 36, 48, 168)]
CALLED = (Verdict.IMPROVED, Verdict.REGRESSED, Verdict.RELAPSED)
TRAIN_TICKET_RESTART = parse_time("2023-01-30T11:39:00Z")
# MiB a day, from the data's README. For two, it gives a total or no figure.
REAL_LEAKS = {
    "gpt-neo-125m_10s": 145,
    "gpt-neo-125m_1s": 150,
    "opt-125m_5s": 130,
    "pythia-160m_5s": 125,
    "appln2": 490 / 61 * 24,
    "lodestar": None,
}
HARMLESS = (FindingKind.RETENTION, FindingKind.SAWTOOTH)


def read(path: Path) -> dict[str, History]:
    return {one.key.title: one for one in read_files([path])}


def rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def leaks(history: History) -> list[DetectedFinding]:
    return [one for one in detect(history).findings if one.kind is FindingKind.LEAK]


def share(found: Iterable[bool]) -> str:
    flags = list(found)
    return f"{sum(flags)} of {len(flags)}"


def bare_restarts(data: Path) -> Iterator[tuple[History, int, int]]:
    """Each with its time, and the time at which a real change follows, if one does."""
    lab = read(data / "lab/traces.csv.gz")
    for row in rows(data / "lab/truth.csv"):
        history, changed = lab[row["workload"]], int(row["change_time"])
        is_placebo = row["change"] == "glibc->glibc"
        yield history, int(row["earlier_restart_time"]), changed + is_placebo * 365 * DAY
        if is_placebo:
            yield history, changed, changed + 365 * DAY


def under_one_name(history: History) -> History:
    """One replica of each release, as a file with no replica names would hold them."""
    lives = {life.release: life for life in detect(history).lives}.values()
    times, first = np.unique(np.concatenate([one.times for one in lives]), return_index=True)
    values = np.concatenate([one.values for one in lives])[first]
    return History(history.key, [Series("", Metric.MEMORY, times, values)])


def lab_verdicts(data: Path) -> None:
    restarts = list(bare_restarts(data))
    unnamed = [(under_one_name(history), *times) for history, *times in restarts]
    print("| exported, each side | bare restarts called | the same, with no replica names |")
    for window in WINDOWS:
        cells = (
            share(
                compare_change(one.between(at - window, min(at + window, until - 1)), at).verdict
                in CALLED
                for one, at, until in cases
            )
            for cases in (restarts, unnamed)
        )
        print(f"| {format_duration(window)} | {' | '.join(cells)} |")
    lab = read(data / "lab/traces.csv.gz")
    print("| change | true | verdict | with six-hour windows set by hand |")
    for row in rows(data / "lab/truth.csv"):
        history, at = lab[row["workload"]], int(row["change_time"])
        windows = (at - 6 * HOUR, at - 1), (at, at + 6 * HOUR)
        results = (
            compare_change(history, at),
            compare_change(history, at, before=windows[0], after=windows[1]),
        )
        cells = (f"{one.verdict} {one.change_percent}" for one in results)
        print(f"| {row['workload']} | {row['equal_age_change_pct']} | {' | '.join(cells)} |")


def real_traces(data: Path) -> None:
    growing, services = read(data / "real/growth.csv.gz"), read(data / "real/services.csv.gz")
    print("| trace | MiB a day | found | other findings | deploys |")
    for name, rate in REAL_LEAKS.items():
        found = detect(growing[name])
        rates = [round(one.evidence["bytes_per_day"] / MIB) for one in leaks(growing[name])]
        others = [str(one.kind) for one in found.findings if one.kind is not FindingKind.LEAK]
        print(f"| {name} | {rate and round(rate)} | {rates} | {others} | {len(found.deploys)} |")
    print("Healthy services with a leak:", share(bool(leaks(one)) for one in services.values()))
    restarted = (one for name, one in services.items() if name.startswith("ts-"))
    called = (compare_change(one, TRAIN_TICKET_RESTART).verdict in CALLED for one in restarted)
    print("TrainTicket restarts called:", share(called))


def healthy_runs(data: Path, length: int) -> Iterator[tuple[int, Floats]]:
    """The interval and values of unbroken stretches of real containers, none overlapping."""
    files = ("real/services.csv.gz", "fleet/openshift-kruize.csv.gz")
    for series in (x for file in files for one in read(data / file).values() for x in one.series):
        interval = int(np.median(np.diff(series.times)))
        breaks = np.flatnonzero(np.diff(series.times) > max(10 * MINUTE, 2 * interval)) + 1
        count = length // interval
        for part in np.split(series.values.astype(np.float64), breaks):
            for first in range(0, min(len(part), 4 * count) - count + 1, count):
                if count >= 16 and np.median(part) >= 100 * MIB and part.min() > 0:
                    yield interval, part[first : first + count]


def drawn(interval: int, *lives: Floats) -> History:
    """Lives that follow each other, each under a new name."""
    history, start = History(WorkloadKey(name="drawn")), parse_time("2026-04-07T00:00:00Z")
    for number, values in enumerate(lives):
        times = start + interval * np.arange(len(values))
        history.series.append(Series(f"pod-{number}", Metric.RSS, times, values.astype(np.int64)))
        start = int(times[-1]) + interval
    return history


def added_faults(data: Path) -> None:
    print("| real noise | added | found |")
    for length, rates in {
        4 * HOUR: (70, 150, 350),
        12 * HOUR: (30, 70),
        2 * DAY: (4, 8, 14),
    }.items():
        healthy = list(healthy_runs(data, length))
        for percent in (0, *rates):
            found = []
            for interval, values in healthy:
                rate = percent / 100 * np.median(values)
                added = rate * np.arange(len(values)) * interval / DAY
                found.append(bool(leaks(drawn(interval, values + added))))
            label = f"a leak of {percent}% a day" if percent else "nothing"
            print(f"| {format_duration(length)} | {label} | leak: {share(found)} |")
    for length, factor in product((12 * HOUR, 2 * DAY), (1, 0.6, 0.8, 1.2, 1.5)):
        steps, verdicts = [], Counter[bool]()
        for interval, values in healthy_runs(data, length):
            old, new = np.array_split(values, 2)
            history = drawn(interval, np.append(old, factor * new))
            steps.append(any(one.kind is FindingKind.STEP for one in detect(history).findings))
            # Each half becomes a life with a cold start, and the second has the change.
            cold = 1 - 0.5 * np.exp(-np.arange(len(new)) * interval / (20 * MINUTE))
            history = drawn(interval, old[: len(new)] * cold, factor * new * cold)
            verdict = compare_change(history, int(history.series[1].times[0])).verdict
            right = Verdict.REGRESSED if factor > 1 else Verdict.IMPROVED
            verdicts[verdict in CALLED if factor == 1 else verdict is right] += 1
        label = f"| {format_duration(length)} | {factor - 1:+.0%}"
        print(f"{label} in place | step: {share(steps)} |")
        print(f"{label} at a restart | called: {verdicts[True]} of {verdicts.total()} |")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    for part in (lab_verdicts, real_traces, added_faults):
        part(data)
        print(flush=True)


if __name__ == "__main__":
    main()
