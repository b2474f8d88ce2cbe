"""One read of a source, by a worker or by a relay. No Django here."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from lowtide.sources.base import Collector, SourceError
from lowtide.types import History
from lowtide.units import InputError

logger = logging.getLogger(__name__)

MAX_WARNINGS = 20


@dataclass(frozen=True)
class Scan:
    """A poll of the present, or a slice of the backlog."""

    start: int
    end: int
    backfill: bool = False
    revision: int = 0  # Of the source's settings.


@dataclass
class ScanResult:
    found: bool = False  # Any sample that the rules admit.
    excluded: bool = False  # Any workload that the rules exclude.
    warnings: list[str] = field(default_factory=list)
    error: str = ""
    retry: bool = False
    retry_after: int = 0
    replicas: int = 0

    def fail(self, error: SourceError) -> "ScanResult":
        self.error, self.retry, self.retry_after = str(error), error.retry, error.retry_after or 0
        return self


def merged(results: list[ScanResult]) -> ScanResult:
    """Combine the results of a scan's parts. Any error fails it; the longest wait applies."""
    warnings = dict.fromkeys(text for one in results for text in one.warnings)
    return replace(
        max(results, key=lambda one: (bool(one.error), one.retry_after, one.retry)),
        found=any(one.found for one in results),
        excluded=any(one.excluded for one in results),
        warnings=list(warnings)[:MAX_WARNINGS],
        replicas=sum(one.replicas for one in results),
    )


def run_scan(
    collector: Collector[Any],
    scan: Scan,
    admitted: Callable[..., bool],
    store: Callable[[list[History]], list[str]],
    passing: type[Exception],
) -> ScanResult:
    """Give each batch to `store`, which returns warnings. Only `passing` errors propagate."""
    result, warnings = ScanResult(), []
    replicas: set[int] = set()
    with noting_failure(result, passing):
        for batch in collector.collect(scan.start, scan.end):
            wanted = [one for one in batch.histories if admitted(one.key)]
            result.found |= any(len(series.times) for one in wanted for series in one.series)
            result.excluded |= len(wanted) < len(batch.histories)
            replicas.update(
                hash((one.key, x.replica)) for one in batch.histories for x in one.spans
            )
            warnings += [*batch.warnings, *store(wanted)]
    result.warnings, result.replicas = list(dict.fromkeys(warnings))[:MAX_WARNINGS], len(replicas)
    return result


@contextmanager
def noting_failure(result: ScanResult, passing: type[Exception]) -> Iterator[None]:
    try:
        yield
    except passing:
        raise
    except SourceError as error:
        result.fail(error)
    except InputError as error:
        result.fail(SourceError(str(error), retry=False))
    except Exception as error:
        logger.exception("A collector failed")
        why = f"Lowtide failed on this source ({type(error).__name__}); its log has the details."
        result.fail(SourceError(why, retry=True))
