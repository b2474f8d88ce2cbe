"""Sources and workloads that have been quiet for so long that their advice is out of date."""

from lowtide.fleet.models import LIVE_KINDS, Source
from lowtide.types import WorkloadKey
from lowtide.units import DAY, WEEK

SILENT_SECONDS = 3 * DAY  # An outage over a weekend does not move the totals.
OUTDATED_SECONDS, OUTDATED_SECONDS_FOR_JOBS = 2 * WEEK, 5 * WEEK  # A job may run monthly.


def is_outdated(key: WorkloadKey, samples_end: int | None, now: int) -> bool:
    patience = OUTDATED_SECONDS_FOR_JOBS if key.runs_now_and_then else OUTDATED_SECONDS
    return samples_end is not None and now - samples_end > patience


def is_silent(source: Source, now: int) -> bool:
    """Whether a live source has stopped giving samples. One that finished a set period has not."""
    if source.kind not in LIVE_KINDS:
        return False
    answering = source.polled and not (source.failures or source.paused or source.deleted)
    expected_until = min(source.watermark or 0, now) if answering else now
    return expected_until - (source.newest_sample or 0) > SILENT_SECONDS
