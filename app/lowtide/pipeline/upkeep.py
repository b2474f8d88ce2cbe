"""What is done each hour for every organization."""

from lowtide.accounts.models import Organization
from lowtide.alerts.lifecycle import tend_alerts
from lowtide.ingest.retiring import retire_gone
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.pipeline.forgetting import forget_empty
from lowtide.pipeline.retention import apply_retention
from lowtide.reclaim.trend import record_today


def request_upkeep(organization_id: int) -> None:
    queue.request(organization_id, JobKind.UPKEEP, {organization_id: queue.now()}, JobKind.DETECT)


def upkeep(organization: Organization) -> None:
    retire_gone(organization)
    tend_alerts(organization)
    record_today(organization)
    apply_retention(organization, queue.now())
    for _ in forget_empty(organization, queue.now()):
        queue.make_way()
