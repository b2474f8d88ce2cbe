"""Draws processes with their runtime's metrics. Ages are in days and sizes in MiB."""

from dataclasses import replace

import numpy as np

from lowtide.analysis.advice.advise import advise
from lowtide.analysis.detect import detect
from lowtide.types import (
    History,
    Metric,
    Platform,
    Profile,
    Release,
    Runtime,
    Series,
    Span,
    WorkloadKey,
)
from lowtide.units import MIB
from tests.analysis.drawing import day

STEP = 300


def level(value, ages):
    return value(ages) if callable(value) else np.full(len(ages), float(value))


def jvm(live=200, *, xmx=1024, pretouch=False, garbage=600, native=0, buffers=10, threads=40):
    """G1 with a fixed heap: `garbage` is promoted a day, and collected at 45% of the heap."""

    def draw(ages, random):
        alive, old, dead = level(live, ages), np.empty(len(ages)), 0.0
        for index, size in enumerate(alive):
            dead += garbage * STEP / 86400
            if size + dead > max(0.45 * xmx, size + 0.03 * xmx):
                dead = random.uniform(0, 0.03) * size
            old[index] = size + dead
        used = old + random.uniform(0, 0.15 * xmx, len(ages))
        touched = xmx if pretouch else np.minimum(np.maximum.accumulate(old) + 0.15 * xmx, xmx)
        return {
            Metric.RSS: touched + 150 + level(native, ages) + level(buffers, ages),
            Metric.HEAP_USED: used,
            Metric.HEAP_OLD: old,
            Metric.HEAP_COMMITTED: xmx,
            Metric.HEAP_MAX: xmx,
            Metric.NON_HEAP: 100,
            Metric.BUFFERS: level(buffers, ages),
            Metric.THREADS: level(threads, ages) / MIB,
        }

    return Runtime.JVM, draw


def go(live=100, *, goroutines=50, native=0, memory_limit=None):
    def draw(ages, random):
        alive = level(live, ages) * random.normal(1, 0.02, len(ages))
        committed = 2 * np.maximum.accumulate(alive)
        return {
            Metric.RSS: committed + 20 + level(native, ages),
            Metric.HEAP_USED: alive * random.uniform(1, 2, len(ages)),
            Metric.HEAP_LIVE: alive,
            Metric.HEAP_COMMITTED: committed,
            Metric.NON_HEAP: 10,
            Metric.THREADS: level(goroutines, ages) / MIB,
            **({Metric.HEAP_MAX: memory_limit} if memory_limit else {}),
        }

    return Runtime.GO, draw


def node(live=100, *, native=0):
    def draw(ages, random):
        old = level(live, ages) * (1 + 0.3 * (ages * 12 % 1)) * random.normal(1, 0.01, len(ages))
        committed = np.maximum.accumulate(old) + 32
        return {
            Metric.RSS: committed + 40 + level(native, ages),
            Metric.HEAP_USED: old + 8,
            Metric.HEAP_OLD: old,
            Metric.HEAP_COMMITTED: committed,
        }

    return Runtime.NODE, draw


def python(used=200, *, gap=10, mapped=30):
    def draw(ages, random):
        in_use = level(used, ages) * random.normal(1, 0.005, len(ages))
        held = level(used, ages) + level(gap, ages)
        rss = held + level(mapped, ages)
        return {Metric.RSS: rss, Metric.ALLOCATOR_USED: in_use, Metric.ALLOCATOR_HELD: held}

    return Runtime.PYTHON, draw


def run(*programs, days=5, limit=4096, settings=None, seed=0, image=None):
    """A release of two replicas for each program, or two releases of the only one."""
    programs = programs if len(programs) > 1 else programs * 2
    history = History(
        WorkloadKey(kind="Deployment", name="api"),
        profile=Profile(platform=Platform.KUBERNETES, runtime=programs[0][0]),
    )
    random = np.random.default_rng(seed)
    for number, (_, draw) in enumerate(programs):
        times = np.arange(day(number * days), day((number + 1) * days), STEP)
        start, end, key = int(times[0]), int(times[-1]), f"v{number}"
        history.releases.append(Release(key, start, image=image, settings=settings))
        for name in (f"api-{number}-a", f"api-{number}-b"):
            for metric, mib in draw((times - start) / 86400, random).items():
                noise = random.normal(1, 0.002 * (metric is Metric.RSS), len(times))
                values = np.round(mib * noise * MIB).astype(np.int64)
                history.series.append(Series(name, metric, times, values))
            sizes = limit * MIB, limit * MIB
            history.spans.append(Span(name, start, end, *sizes, started_at=start, release=key))
    return history


def without(history, *metrics):
    return replace(history, series=[one for one in history.series if one.metric not in metrics])


def causes(history):
    return [(one.kind, one.cause) for one in detect(history).findings if one.kind != "step"]


def advice_for(history):
    return advise(history, detect(history))


def settles(start, gain, days=0.5):
    return lambda age: start + gain * (1 - np.exp(-age / days))


def climbs(start, rate):
    return lambda age: start + rate * age
