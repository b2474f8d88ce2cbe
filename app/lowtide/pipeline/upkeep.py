"""What is done each hour for every organization."""

from lowtide.accounts.models import Organization
from lowtide.alerts.lifecycle import tend_alerts
from lowtide.ingest.retiring import retire_gone
from lowtide.jobs import queue
from lowtide.pipeline.retention import apply_retention
from lowtide.reclaim.trend import record_today


def upkeep(organization: Organization) -> None:
    retire_gone(organization)
    tend_alerts(organization)
    record_today(organization)
    apply_retention(organization, queue.now())
