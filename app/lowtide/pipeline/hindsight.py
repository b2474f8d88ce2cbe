"""Gives the demo its past: the trend, and a first email in the archive."""

from lowtide.accounts.models import Organization
from lowtide.fleet.models import Source, SourceKind, Workload
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.reclaim.replay import replayed_tally
from lowtide.reclaim.trend import record, tally_near
from lowtide.reports.models import Subscription
from lowtide.reports.subscriptions import save_subscription, send_now
from lowtide.units import WEEK

WEEKS = 2  # Before that, few of the demo's workloads have the week of history that advice needs.


def request_hindsight(organization: Organization) -> None:
    """Leave it to a worker, so that the demo opens without waiting."""
    sources = Source.of(organization).filter(kind=SourceKind.DEMO)
    queue.request(organization.pk, JobKind.HINDSIGHT, {one.pk: queue.now() for one in sources})


def add_hindsight(source: Source) -> None:
    organization, loaded_at = source.organization, source.newest_sample or 0
    for weeks in range(1, WEEKS + 1):
        at = loaded_at - weeks * WEEK
        if not tally_near(organization, at):
            record(organization, at, replayed_tally(organization, Workload.of(organization), at))
    if not Subscription.of(organization).exists():
        subscription = Subscription(organization=organization, name="Whole fleet")
        save_subscription(subscription, [])
        send_now(subscription)
