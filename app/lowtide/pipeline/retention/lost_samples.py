"""A workload that has stopped reporting keeps its results while its samples expire."""

from lowtide.fleet.models import Workload
from lowtide.jobs import queue
from lowtide.reclaim.models import StoredAdvice
from lowtide.store.retention import last_written_day
from lowtide.types import History
from lowtide.units import DAY, HOUR, parse_time


def has_only_lost_samples(workload: Workload, history: History, stored: StoredAdvice) -> bool:
    """Whether another analysis would see less than the last did, and nothing new."""
    now, start, end = queue.now(), stored.advice.based_on_start, stored.samples_end
    if not (start and end) or (workload.last_seen or 0) > end + HOUR:
        return False
    if any(event.at > now - DAY for event in history.events):
        return False
    own = (one.times[0] for one in history.series if one.metric is stored.advice.measure)
    is_whole = any(first <= parse_time(start) for first in own)
    return not is_whole and last_written_day(workload) < now // DAY - 1
