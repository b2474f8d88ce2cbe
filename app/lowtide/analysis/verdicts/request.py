"""What to compare, as the command line, the API and the pages ask for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Generic, TypeVar

from lowtide.analysis.model.side import TimeWindow, check_window
from lowtide.analysis.verdicts.variants import Variant
from lowtide.types import History, Span
from lowtide.units import LAST_TIME, InputError, iso

W = TypeVar("W")  # However the caller knows a workload: a name, an id or a row.
SUBJECTS = ("at", "annotation", "variants")
FIELDS = {name: name for name in (*SUBJECTS, "before", "after", "boundaries")}


@dataclass(frozen=True)
class VariantRequest(Generic[W]):
    """Selects part of a workload's history. An empty field does not filter."""

    name: str
    workload: W
    release: str = ""
    replicas: str = ""  # Names or patterns, between commas or spaces.
    start: int | None = None
    end: int | None = None

    @property
    def patterns(self) -> list[str]:
        """A file may give a replica a name with a space in it."""
        parts = [part.strip() for part in self.replicas.split(",") if part.strip()]
        return list(dict.fromkeys([*parts, *" ".join(parts).split()]))

    def fits(self, replica: str) -> bool:
        patterns = self.patterns
        return not patterns or any(fnmatchcase(replica, one) for one in patterns)

    def among(self, spans: list[Span]) -> list[Span]:
        return [x for x in spans if self.release in ("", x.release) and self.fits(x.replica)]

    def part_of(self, history: History) -> Variant:
        if self.release and all(span.release != self.release for span in history.spans):
            raise InputError(f"{self.name}: {history.key.name} has no release “{self.release}”.")
        replicas = None
        if self.patterns:
            names = {one.replica for one in history.series} | {one.replica for one in history.spans}
            replicas = set(filter(self.fits, names))
            if not replicas:
                example = f" One is named {max(names)}." if any(names) else ""
                raise InputError(f"{self.name}: no replica matches “{self.replicas}”.{example}")
        timed = self.start is not None or self.end is not None
        window = (self.start or 0, self.end or LAST_TIME) if timed else None
        return Variant(self.name, history, self.release or None, replicas, window)


@dataclass(frozen=True, kw_only=True)
class ComparisonRequest(Generic[W]):
    """A time, an annotation or variants. Raises InputError for fields that conflict."""

    workload: W
    at: int | None = None
    before: TimeWindow | None = None
    after: TimeWindow | None = None
    boundaries: Sequence[int] = ()
    annotation: int | str | None = None
    variants: Sequence[VariantRequest[W]] = ()
    # For messages: the fields that the caller offers, as its users write them.
    names: Mapping[str, str] = field(default_factory=FIELDS.copy)

    def __post_init__(self) -> None:
        if len(self.subjects) > 1:
            raise InputError(f"{self.subjects[0]} cannot be used with {self.subjects[1]}.")
        if self.at is None and (self.windows or self.boundaries):
            message = "{before}, {after} and {boundaries} go only with {at}."
            raise InputError(message.format_map(self.names))
        for window in self.windows.values():
            check_window(window)
        if len({replace(one, name="") for one in self.variants}) < len(self.variants):
            raise InputError(
                "Two variants are the same. Give each a release, replicas or a window."
            )

    @property
    def subjects(self) -> list[str]:
        given = (self.at is not None, self.annotation, self.variants)
        return [self.names[name] for name, one in zip(SUBJECTS, given, strict=True) if one]

    @property
    def windows(self) -> dict[str, TimeWindow]:
        sides = {"before": self.before, "after": self.after}
        return {side: window for side, window in sides.items() if window}

    def require_subject(self) -> None:
        if not self.subjects:
            *others, last = (self.names[name] for name in SUBJECTS if name in self.names)
            raise InputError(f"Give one of {', '.join(others)} and {last}.")


def check_sampled(at: int, first: int, last: int) -> None:
    if not first <= at <= last:
        span = f"{iso(first)} to {iso(last)}"
        raise InputError(f"{iso(at)} is outside the samples, which run from {span}.")
