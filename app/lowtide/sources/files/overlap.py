"""Tells two files of one workload from files of two workloads that share a name."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from lowtide.types import MEASURES, History, Series

# How far two exports may differ: by rounding at the same times, and by more between them.
SAME_SAMPLE_SHARE, NEARBY_SAMPLE_SHARE = 0.01, 0.05
FEWEST_SAMPLES = (
    3  # Exports that meet share an edge, where an average is of less than its interval.
)
_ENVIRONMENTS = {
    **dict.fromkeys(("prod", "production", "prd"), "prod"),
    **dict.fromkeys(("staging", "stg"), "staging"),
    **dict.fromkeys(("dev", "development"), "dev"),
    **{name: name for name in ("qa", "uat", "preprod", "sandbox")},
}


def environment_in(file_name: str) -> str | None:
    words = re.findall("[a-z]+", PurePath(file_name).name.lower().replace("pre-prod", "preprod"))
    found = {_ENVIRONMENTS[word] for word in words if word in _ENVIRONMENTS}
    return found.pop() if len(found) == 1 else None


def are_other_environments(one_file: str, other_file: str) -> bool:
    return len({environment_in(one_file), environment_in(other_file)} - {None}) == 2


def disagree(old: History, new: History) -> bool:
    """Whether two histories contradict each other, and so cannot be of one workload."""
    if len({old.profile.environment, new.profile.environment} - {None}) == 2:
        return True
    compared = differing = total = 0
    for metric in MEASURES:
        before, after = old.levels(metric), new.levels(metric)
        for name, series in after.items():
            total += len(series.times)
            # An unnamed replica stands for all of them.
            rival = before.get(name) or before.get("") or (None if name else _longest(before))
            if rival:
                differs = _differs(rival, series)
                compared, differing = compared + len(differs), differing + int(differs.sum())
    return compared >= min(FEWEST_SAMPLES, total) and 2 * differing > compared


def spare_scopes(file_name: str) -> Iterator[str]:
    """Names under which a file's workloads can be kept apart, the most natural first."""
    stem = PurePath(file_name.removesuffix(".gz")).stem.strip()[:200] or "file"
    yield from dict.fromkeys(filter(None, (environment_in(file_name), stem)))
    yield from (f"{stem}-{number}" for number in count(2))


def scoped(histories: Sequence[History], scope: str) -> list[History]:
    """Put the histories under `scope`, except those whose file names a cluster."""
    return [replace(one, key=one.key._replace(scope=one.key.scope or scope)) for one in histories]


def _longest(levels: dict[str, Series]) -> Series | None:
    return max(levels.values(), key=lambda one: len(one.times), default=None)


def _differs(old: Series, new: Series) -> NDArray[np.bool_]:
    """For each new sample within the old series' range, whether it differs too much."""
    after = old.times.searchsorted(new.times).clip(max=len(old.times) - 1)
    same_time = old.times[after] == new.times
    interval = np.median(np.diff(old.times)) if len(old.times) > 1 else 0
    among = same_time | (
        (old.times[0] < new.times)
        & (new.times < old.times[after])
        & (old.times[after] - old.times[after - 1] <= 2 * interval)
    )
    expected = np.interp(new.times, old.times, old.values)
    allowed = np.where(same_time, SAME_SAMPLE_SHARE, NEARBY_SAMPLE_SHARE) * expected
    return np.asarray((np.abs(new.values - expected) > allowed)[among])
