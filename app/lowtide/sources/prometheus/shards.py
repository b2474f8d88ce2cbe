"""Cuts a fleet and a window into pieces that are small enough to ask for and to hold."""

import json
import math
import re
import string
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lowtide.sources.base import SourceError
from lowtide.sources.prometheus import google
from lowtide.sources.prometheus.api import Api, TooMuchError
from lowtide.sources.prometheus.dialects import Dialect
from lowtide.sources.prometheus.rows import Row, group
from lowtide.units import MINUTE

# Twice as long as a dead container's series lingers, so that we see which of two came first.
LOOK_BACK = 10 * MINUTE
LOOK_AHEAD = 2 * MINUTE  # kube-state-metrics tells of a kill a scrape or two after it.
RATE_WINDOW = "5m"  # Holds two samples at any common scrape interval.
SHARD_SAMPLES = 500_000  # Of one metric: about 15 MB of JSON.
SHARD_PODS = 2500  # In a poll, each has few samples and about 30 KB of labels and objects.
SHARD_NAMESPACES = 50  # Keeps a query under the 16 KB that VictoriaMetrics takes.
WINDOW = "[...]"  # Stands for a range that is not known yet.
_POD_ENDINGS = string.ascii_lowercase + string.digits

Selector = tuple[str, str]  # A metric, and matchers for its labels.


class ShardSize(NamedTuple):
    samples: int = 0
    pods: int = 0


@dataclass(frozen=True)
class Shard:
    """Some namespaces of one cluster over part of a window, and the ways to query them."""

    api: Api
    cluster: str
    dialects: tuple[Dialect, ...]  # Best first. Their matchers select the cluster.
    namespaces: tuple[str, ...]
    start: int
    end: int
    pod_matcher: str = ""
    pod_endings: str = _POD_ENDINGS
    pods: int = 0  # Before any halving.

    def select(self, metric: str, *matchers: str) -> str:
        namespaces = any_of("namespace", self.namespaces) if self.namespaces else ""
        return selector(metric, *matchers, namespaces, self.pod_matcher)

    def samples(self, metric: str, *matchers: str, scale: int = 1) -> list[Row]:
        ask = partial(self.api.samples, start=self.start - LOOK_BACK, end=self.end, scale=scale)
        return self._ask(self.select(metric, *matchers), ask)

    def minutes(self, query: str) -> list[Row]:
        return self._ask(
            query, partial(self.api.steps, start=self.start, end=self.end, step=MINUTE)
        )

    def instant(self, query: str, at: int) -> list[Row]:
        return self._ask(query, lambda translated: self.api.over(lambda _: translated, at, at))

    def over(self, query: str, start: int, end: int) -> list[Row]:
        """For a query that has WINDOW after its selector."""

        def ask(translated: str) -> list[Row]:
            before, _, after = translated.rpartition(WINDOW)
            return self.api.over(lambda window: before + window + after, start, end)

        return self._ask(query, ask)

    def rate(self, metric: str, *matchers: str) -> str:
        return f"rate({self.select(metric, *matchers)}[{RATE_WINDOW}])"

    def changes(self, metric: str, by: str, *matchers: str, form: str = "{}") -> list[Row]:
        """A slow-moving metric, at the end of each minute in which it appeared or changed.

        `form` is PromQL to put around the value.
        """
        query = form.format(f"max by ({by}) (last_over_time({self.select(metric, *matchers)}[1m]))")
        first, last = self.start - LOOK_BACK, self.end + LOOK_AHEAD + MINUTE
        rows = self._ask(query, partial(self.api.steps, start=first, end=last, step=MINUTE))
        return [_changes(row) for row in rows]

    def ever(self, metric: str, by: str, *matchers: str) -> list[Row]:
        """The series that were there at any time, which is much less work for the server."""
        query = f"max by ({by}) (last_over_time({self.select(metric, *matchers)}{WINDOW}))"
        return self.over(query, self.start - LOOK_BACK, self.end + LOOK_AHEAD)

    def all_pods(self) -> "Shard":
        """For metrics that have no pod label."""
        return replace(self, pod_matcher="")

    def whole_cluster(self) -> "Shard":
        """For metrics of nodes, whose namespace label, if any, is their exporter's."""
        return replace(self, namespaces=(), pod_matcher="")

    @property
    def is_crowded(self) -> bool:
        """Whether the shard has too many pods. Only a single large namespace can cause that."""
        return self.pods * len(self.pod_endings) > 2 * SHARD_PODS * len(_POD_ENDINGS)

    def halves(self) -> list["Shard"]:
        """Split by namespace, then by pod names' last letter. Empty if it cannot be split."""
        if middle := len(self.namespaces) // 2:
            parts = self.namespaces[:middle], self.namespaces[middle:]
            return [replace(self, namespaces=part) for part in parts]
        if middle := len(self.pod_endings) // 2:
            endings = self.pod_endings[:middle], self.pod_endings[middle:]
            return [replace(self, pod_endings=one, pod_matcher=_ending_in(one)) for one in endings]
        return []

    def _ask(self, query: str, ask: Callable[[str], list[Row]]) -> list[Row]:
        """Each container's series from the first dialect that has any."""
        rows: list[Row] = []
        for dialect in self.dialects:
            if (translated := dialect.translate(query)) and (
                found := list(map(dialect.read, ask(translated)))
            ):
                known = set(map(place_of, rows))
                rows += [row for row in found if place_of(row) not in known] if known else found
        return rows


def survey(api: Api, selectors: list[Selector], by: str, start: int, end: int) -> list[Row]:
    """How many samples there are by these labels, from the first selector that has any."""

    def count(pods: str, window: str) -> str:
        narrowed = (selector(metric, matchers, pods) for metric, matchers in selectors)
        return " or ".join(f"sum by ({by}) (count_over_time({one}{window}))" for one in narrowed)

    return by_pods(lambda pods: api.over(partial(count, pods), start - LOOK_BACK, end))


def by_pods(ask: Callable[[str], list[Row]], endings: str = _POD_ENDINGS) -> list[Row]:
    """Ask about all pods, or in parts if that is too much. `ask` is given a matcher for each."""
    try:
        return ask("" if endings == _POD_ENDINGS else _ending_in(endings))
    except TooMuchError:
        if not (middle := len(endings) // 2):
            raise
    return by_pods(ask, endings[:middle]) + by_pods(ask, endings[middle:])


def sizes_of(counts: list[Row]) -> dict[str, ShardSize]:
    """By namespace."""
    return {
        name: ShardSize(sum(int(row.values.sum()) for row in rows), len(rows))
        for name, rows in group(counts, lambda row: row.label("namespace")).items()
    }


def plan(
    api: Api,
    cluster: str,
    dialects: tuple[Dialect, ...],
    sizes: dict[str, ShardSize],
    start: int,
    end: int,
) -> Iterator[Shard]:
    """Pack small namespaces together, and cut the window for one that is too big alone."""
    for namespaces, (samples, pods) in _pack(sizes):
        pieces = max(1, math.ceil(samples / SHARD_SAMPLES))
        length = max(LOOK_BACK, math.ceil((end - start + 1) / pieces))
        for first in range(start, end + 1, length):
            last = min(end, first + length - 1)
            yield Shard(api, cluster, dialects, namespaces, first, last, pods=pods)


def _changes(row: Row) -> Row:
    changed = np.ones(len(row.times), dtype=bool)
    changed[1:] = (row.values[1:] != row.values[:-1]) | (row.times[1:] > row.times[:-1] + MINUTE)
    return Row(row.labels, row.times[changed], row.values[changed])


def _pack(sizes: dict[str, ShardSize]) -> Iterator[tuple[tuple[str, ...], ShardSize]]:
    names: list[str] = []
    total = ShardSize()
    for name, size in sorted(sizes.items()):
        both = ShardSize(total.samples + size.samples, total.pods + size.pods)
        is_full = both.samples > SHARD_SAMPLES or both.pods > SHARD_PODS
        if names and (is_full or len(names) == SHARD_NAMESPACES):
            yield tuple(names), total
            names, both = [], size
        names.append(name)
        total = both
    yield tuple(names), total


def selector(metric: str, *matchers: str) -> str:
    return f"{metric}{{{','.join(filter(None, matchers))}}}"


def _ending_in(endings: str) -> str:
    if _POD_ENDINGS[0] not in endings:
        return f'pod=~".*[{endings}]"'
    # One half also takes the series with no pod, or with a name that ends in anything else.
    return f'pod!~".*[{"".join(sorted(set(_POD_ENDINGS) - set(endings)))}]"'


def equals(label: str, value: str) -> str:
    return f"{label}={json.dumps(value, ensure_ascii=False)}"


def in_cluster(api: Api, label: str, name: str) -> str:
    """Matchers for one cluster's series."""
    labels = (api.is_google and google.labels_of(name)) or {label: name}
    return ",".join(equals(*pair) for pair in labels.items())


def any_of(label: str, values: Iterable[str]) -> str:
    escaped = (re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value) for value in values)
    return f"{label}=~{json.dumps('|'.join(escaped), ensure_ascii=False)}"


def place_of(row: Row) -> tuple[str, str, str]:
    return row.label("namespace"), row.label("pod"), row.label("container")


def all_by_pods(api: Api, read: Callable[[str], list[Row]], within: str = "") -> list[Row]:
    """Like `by_pods`, but raises on a partial reply. `within` is a further matcher."""
    rows = by_pods(lambda pods: read(",".join(filter(None, (within, pods)))))
    if api.partial:
        raise SourceError("Prometheus gave only part of its data.", retry=True)
    return rows
