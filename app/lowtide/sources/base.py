"""What every collector offers. Retries, watermarks and bookkeeping are the caller's job."""

import math
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from lowtide.types import History
from lowtide.units import MINUTE


class SourceError(Exception):
    """A failure, in words that say what to fix. It never holds a credential."""

    def __init__(self, message: str, *, retry: bool, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.retry = retry
        self.retry_after = retry_after


@dataclass(frozen=True)
class Access:
    """What a source may use. The defaults are those of one added by a tenant."""

    operator: bool = False  # The server's own identity, files and credential plugins.
    private_addresses: bool = False
    deadline: float = math.inf  # By time.monotonic(). Set while a person waits.

    def seconds(self, at_most: float) -> float:
        """How long the next step may take."""
        return max(min(at_most, self.deadline - time.monotonic()), 0)


class OperatorOnly:
    """Marks an option, as `Annotated[..., OperatorOnly]`, that the browser never offers."""


class Multiline:
    """Marks an option that is pasted in the browser, and read from a file on the command line."""


class Advanced:
    """Marks an option that the form folds away."""


class SourceOptions(BaseModel):
    """A source's options, from which its form and its command-line flags are made.

    Fields are flat: str, SecretStr, bool, int or a Literal of strings, each with a title and a
    description. An empty string means not set.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, str_strip_whitespace=True, hide_input_in_errors=True
    )


def split_list(text: str) -> list[str]:
    """The distinct items of an option that is a list, as people type it."""
    return list(dict.fromkeys(re.findall(r"[^\s,;]+", text)))


def packed(sizes: Mapping[str, int], count: int) -> list[list[str]]:
    """The names in order, in up to `count` groups of about equal size."""
    groups: dict[int, list[str]] = {}
    total, before = sum(sizes.values()) or 1, 0
    for name, size in sorted(sizes.items()):
        groups.setdefault(int((before + size / 2) * count / (total + 1)), []).append(name)
        before += size
    return list(groups.values())


@dataclass
class CollectedBatch:
    """Part of a window. A workload may come in several batches."""

    histories: list[History] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # Shown on the source's page.


Options = TypeVar("Options", bound=SourceOptions)


class Collector(ABC, Generic[Options]):
    options_class: ClassVar[type[SourceOptions]]
    history_seconds: ClassVar[int]  # How far back to fill by default; 0 if it keeps no history.
    late_seconds: ClassVar[int]  # How far behind the watermark each poll reads again.
    poll_seconds: ClassVar[int] = MINUTE

    def __init__(self, name: str, options: Options, access: Access) -> None:
        self.name = name  # The scope of workloads whose cluster is not named otherwise.
        self.options = options
        self.access = access
        self.share: Any = None  # A share from `split`, as JSON. If set, only it is read.

    def split(self, start: int, end: int, count: int) -> list[Any]:
        """About `count` shares of a window that workers can read apart, or none if they cannot."""
        return []

    @abstractmethod
    def collect(self, start: int, end: int) -> Iterator[CollectedBatch]:
        """Yield all that the source has from `start` to `end`, in batches of bounded size.

        Overlapping windows give equal samples and events at equal times. If part of the window
        could not be read, yield the rest and then raise SourceError: the caller keeps what it
        got, and asks for the window again.
        """
