"""Testing a source's connection, while a person waits."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from lowtide.fleet.models import Source
from lowtide.ingest import rules
from lowtide.ingest.collectors import collector_for
from lowtide.jobs import queue
from lowtide.sources.base import CollectedBatch, SourceError
from lowtide.sources.timeout import call_with_timeout
from lowtide.types import MEASURES, WorkloadKey
from lowtide.units import MINUTE, plural

PREVIEW_SECONDS = 10 * MINUTE
PATIENCE_SECONDS: float = 15  # Under 20 s with GRACE_SECONDS and a command's start-up.
GRACE_SECONDS: float = 1  # For the collector to say what it was waiting for.


@dataclass
class Preview:
    replicas: dict[WorkloadKey, set[str]] = field(default_factory=dict)
    excluded: set[WorkloadKey] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    error: str = ""
    gave_up: bool = False  # The source may only be slow, and a poll waits longer.

    def add(self, batch: CollectedBatch, admitted: Callable[[WorkloadKey], bool]) -> None:
        self.warnings += batch.warnings
        for history in batch.histories:
            if not admitted(history.key):
                self.excluded.add(history.key)
            elif names := {one.replica for one in history.series if one.metric in MEASURES}:
                self.replicas.setdefault(history.key, set()).update(names)


def preview(source: Source) -> Preview:
    """What the source sees now. Nothing is stored."""
    found, now = Preview(), queue.now()
    deadline = time.monotonic() + PATIENCE_SECONDS
    admitted = rules.admits(source.include, source.exclude)
    try:
        collector = collector_for(source)
        # Requests and plugins end at the deadline. `call_with_timeout` covers the other calls.
        collector.access = replace(collector.access, deadline=deadline)
        batches = collector.collect(now - PREVIEW_SECONDS, now)
        while batch := call_with_timeout(
            deadline + GRACE_SECONDS - time.monotonic(), lambda: next(batches, None)
        ):
            found.add(batch, admitted)
    except (SourceError, TimeoutError) as error:
        found.error, found.gave_up = str(error), time.monotonic() >= deadline
    if found.gave_up and found.replicas:
        found.error = ""
        found.warnings.append("The test stopped early, so there may be more workloads.")
    elif found.gave_up:
        cause = found.error or "Check the address, any firewall on the way, and the sign-in."
        found.error = f"The test gave up after {PATIENCE_SECONDS:g} seconds. {cause}"
    elif not (found.error or found.replicas):
        found.warnings.insert(0, _nothing_found(found))
    return found


def _nothing_found(found: Preview) -> str:
    if found.excluded:
        return (
            f"It found {plural(len(found.excluded), 'workload')}, but the rules leave none. "
            "Check what to include and exclude."
        )
    return (
        f"It answered, but has no workloads in the last {PREVIEW_SECONDS // MINUTE} minutes. "
        "Check that it is the right one, and that something is running and measured."
    )
