"""What is done each hour for every organization."""

from lowtide.accounts.models import Organization
from lowtide.alerts.lifecycle import expire_alerts
from lowtide.ingest.retirement import retire_gone
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.pipeline.incremental import analyze_silent_workloads
from lowtide.pipeline.retention.apply import apply_retention
from lowtide.pipeline.retention.empty_workloads import delete_empty_workloads
from lowtide.reclaim.trend import record_today

TURN_SECONDS = 20  # Upkeep then pauses for as long, so that polls and refreshes can run.


class _TurnOverError(Exception):
    pass


def request_upkeep(organization_id: int, wait: int = 0) -> None:
    due = {organization_id: queue.now() + wait}
    queue.request(organization_id, JobKind.UPKEEP, due, JobKind.DETECT)


def upkeep(organization: Organization) -> None:
    """Run upkeep for TURN_SECONDS at most. The first run after midnight has much to delete."""
    for step in (retire_gone, analyze_silent_workloads, expire_alerts, record_today):
        step(organization)
        queue.yield_to_urgent()
    ends_at = queue.now() + TURN_SECONDS

    def stop_when_over(**_: object) -> None:
        if queue.now() >= ends_at:
            raise _TurnOverError

    queue.between_steps.connect(stop_when_over)
    try:
        apply_retention(organization, queue.now())
        delete_empty_workloads(organization, queue.now())
    except _TurnOverError:  # The next turn continues with what is left.
        request_upkeep(organization.pk, TURN_SECONDS)
    finally:
        queue.between_steps.disconnect(stop_when_over)
