"""The parts from which the table of client libraries is written."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from lowtide.types import Floats, Metric, Runtime

# Which sample of a step to use. A setting may be scraped rarely, and holds until it changes.
Take = Literal["last", "lowest", "highest", "setting"]


@dataclass(frozen=True)
class Term:
    """Some series of one exported metric, as one number for each process."""

    name: str
    where: tuple[tuple[str, str], ...] = ()  # Labels, and patterns for their whole values.
    unless: tuple[tuple[str, str], ...] = ()
    parts: tuple[str, ...] = ()  # Series that differ in these labels add up. Others are copies.
    take: Take = "last"

    def only(self, **patterns: str) -> "Term":
        return replace(self, where=(*self.where, *patterns.items()))

    def without(self, **patterns: str) -> "Term":
        return replace(self, unless=(*self.unless, *patterns.items()))

    def over(self, *parts: str) -> "Term":
        return replace(self, parts=parts)

    @property
    def lowest(self) -> "Term":
        return replace(self, take="lowest")

    def matches(self, labels: Mapping[str, str]) -> bool:
        def fits(label: str, pattern: str) -> bool:
            return bool(re.fullmatch(pattern, labels.get(label, ""), re.IGNORECASE))

        return all(fits(*one) for one in self.where) and not any(fits(*one) for one in self.unless)


@dataclass(frozen=True)
class Figure:
    """One way to work out one of our metrics. What is missing is NaN, going in and coming out."""

    metric: Metric
    terms: tuple[Term, ...]
    formula: Callable[..., Floats]


def figure(
    metric: Metric, *terms: Term, formula: Callable[..., Floats] = lambda one: one
) -> Figure:
    """Garbage comes and goes between collections, so the floor of the used heap is what counts."""
    if metric in (Metric.HEAP_USED, Metric.HEAP_OLD):
        terms = tuple(term.lowest for term in terms)
    if metric is Metric.HEAP_PEAK:
        terms = tuple(replace(term, take="highest") for term in terms)
    return Figure(metric, terms, formula)


class Library:
    """A client library's metrics. Of two figures for one metric, the first with a value wins."""

    def __init__(
        self,
        name: str,
        runtime: Runtime | None,
        *figures: Figure,
        signs: Sequence[Term] = (),
        relayed: bool = False,
        program: str = "",
        allocator: str | None = None,
    ) -> None:
        self.name, self.runtime, self.figures = name, runtime, figures
        self.signs = signs  # These show the runtime, whether or not there is a figure.
        self.relayed = relayed  # An exporter or a collector may serve it for another process.
        self.program = program  # Matches the name or image of the container that it describes.
        self.allocator = allocator  # The allocator that these metrics imply.
        self.terms = list(dict.fromkeys([*(x for one in figures for x in one.terms), *signs]))
        self.markers = [*self.terms[:1], *signs]  # Other terms are read only if one exists.
