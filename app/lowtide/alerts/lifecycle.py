"""Opens and resolves alerts. Problems found in backfilled or imported data notify nobody."""

import numpy as np
from django.db import transaction
from django.db.models import Min, QuerySet

from lowtide.accounts.models import Organization
from lowtide.alerts.batching import wake_channels
from lowtide.alerts.channels import channels_of
from lowtide.alerts.models import Alert, Message, Notice, Watch
from lowtide.alerts.problems import Problem, problems_of
from lowtide.alerts.regressions import regressions_of
from lowtide.alerts.wording import item_for
from lowtide.analysis.finding import Severity
from lowtide.changes.rollouts import request_grouping
from lowtide.fleet.models import Alias, SourceKind, Workload
from lowtide.ingest.intake import LATE_SECONDS
from lowtide.jobs import queue
from lowtide.jobs.models import Job, JobKind
from lowtide.types import MEASURES, History
from lowtide.units import DAY, HOUR, MINUTE, WEEK, to_time

LIVE_SECONDS = 2 * HOUR  # Twice the slowest round of detection.
CATCH_UP_SECONDS = DAY  # More data than this at once is a backfill, even if it reaches the present.
FIRST_POLL_SECONDS = 5 * MINUTE  # A kill this soon before its source was added still notifies.
CLEAR_SECONDS = HOUR  # A problem is resolved once it has been gone this long,
FLAPPING_CLEAR_SECONDS = 2 * DAY  # or, if it has come back before, for longer than a daily cycle.
FLAPPING_SECONDS = WEEK
AGAIN_SECONDS = 12 * HOUR  # A kill after this long without one notifies again on an open alert.
HOLD_SECONDS = 2 * HOUR  # The longest that a regression waits for others with the same cause.
KEPT_SECONDS = 90 * DAY


def update_alerts(workload: Workload, history: History) -> None:
    """Open and resolve a workload's alerts.

    Call it once findings, advice and verdicts are stored.
    """
    if workload.simulated:
        return
    now = queue.now()
    is_gone = workload.retired and (workload.last_seen or 0) < now - LIVE_SECONDS
    problems = {}
    if not is_gone:
        problems = problems_of(workload) | {one.key: one for one in regressions_of(workload)}
    alerts = Alert.of(workload.organization_id).filter(workload=workload)
    with transaction.atomic():
        workload.lock()
        is_present = _only_the_present_was_added(workload, history, now)
        is_live = any(one.opens for one in problems.values()) and _is_live(workload, history, now)
        stored = {alert.key: alert for alert in alerts.filter(resolved=False)}
        for key, problem in problems.items():
            if problem.opens or key in stored:
                _hold_open(workload, problem, stored.get(key), is_present, is_live)
        for key in stored.keys() - problems.keys():
            if stored[key].resolves_at is None:
                flaps = alerts.filter(key=key, news=True, resolved=True).filter(
                    resolves_at__gt=stored[key].opened_at - FLAPPING_SECONDS
                )
                wait = FLAPPING_CLEAR_SECONDS if flaps.exists() else CLEAR_SECONDS
                alerts.filter(pk=stored[key].pk).update(
                    resolves_at=now + wait,
                    live_until=0,
                    pages_until=stored[key].pages_until or now + CLEAR_SECONDS,
                )
        if stored or problems:
            resolve_due_alerts(workload.organization_id, alerts)


def expire_alerts(organization: Organization) -> None:
    """Resolve the alerts of workloads that are no longer refreshed, and delete old ones."""
    now, alerts = queue.now(), Alert.of(organization)
    alerts.filter(workload__retired=True, resolves_at=None).update(resolves_at=now)
    # End the pages of workloads with no live source, which would otherwise fire until they retire.
    watched = (
        Alias.of(organization).filter(source__deleted=False).exclude(source__kind=SourceKind.FILE)
    )
    paging = alerts.filter(resolved=False, pages_until=None, workload__isnull=False)
    paging.exclude(workload__in=watched.values("workload")).update(pages_until=now, live_until=0)
    # Grouping normally releases held notices. This is the fallback if it keeps failing.
    overdue = Notice.of(organization).filter(alert__opened_at__lt=now - 2 * HOLD_SECONDS)
    overdue.filter(held=True, folded_into=None, item__isnull=True).update(held=False)
    resolve_due_alerts(organization.pk, alerts)
    if alerts.filter(workload=None, resolved=False).exists():
        request_grouping(organization.pk)
    alerts.filter(resolved=True, resolves_at__lt=now - KEPT_SECONDS).delete()
    Message.of(organization).filter(created_at__lt=now - KEPT_SECONDS).delete()


def release_alerts(organization_id: int, workloads: QuerySet[Workload]) -> None:
    """Detach and resolve the alerts of workloads being deleted, so channels get the resolutions."""
    notices = Notice.of(organization_id).filter(alert__workload__in=workloads)
    ids = set()
    for notice in notices.select_related("alert__workload"):
        notice.alert.resolved = False  # Store the firing text. The resolution is worded when sent.
        notices.filter(pk=notice.pk).update(item=item_for(notice))
        ids.add(notice.alert_id)
    alerts = Alert.of(organization_id).filter(pk__in=ids)
    alerts.update(workload=None, resolved=True, resolves_at=queue.now())
    wake_channels(organization_id, alerts)


def resolve_due_alerts(organization_id: int, alerts: QuerySet[Alert]) -> None:
    alerts.filter(resolved=False, resolves_at__lte=queue.now()).update(resolved=True)
    wake_channels(organization_id, alerts)


def _hold_open(
    workload: Workload, problem: Problem, alert: Alert | None, is_present: bool, is_live: bool
) -> None:
    is_new = alert is None
    alert = alert or Alert(
        organization_id=workload.organization_id,
        workload=workload,
        key=problem.key,
        opened_at=queue.now(),
    )
    # A kill has its own time, so a recent one notifies even during a backfill.
    is_fresh, since = is_new and is_present, queue.now()
    is_told, is_recent = alert.news, True
    if killed_at := problem.last_kill_at:
        is_told &= killed_at - (alert.last_kill_at or 0) < AGAIN_SECONDS
        is_recent = killed_at > _kill_stored_at(workload) - LATE_SECONDS
        is_fresh = is_recent and killed_at > (alert.last_kill_at or 0)
        since = killed_at + FIRST_POLL_SECONDS
    breaks = is_fresh and problem.may_be_news and not is_told and is_watched(workload, since)
    alert.label, alert.text, alert.path = problem.label, problem.text, problem.path
    alert.finding, alert.last_kill_at, alert.resolves_at = problem.finding, killed_at, None
    alert.news |= breaks
    # Pagers also get problems that a backfill revealed and that still go on, but no old kills.
    is_current = is_recent or alert.news
    pages = breaks or (is_live and is_current and problem.opens and problem.may_be_news)
    alert.live_until = queue.now() + LIVE_SECONDS if pages and not alert.is_regression else 0
    alert.pages_until = (
        (alert.pages_until or queue.now() + CLEAR_SECONDS) if problem.milder else None
    )
    alert.save()
    if breaks:
        _add_notices(workload, alert)


def _kill_stored_at(workload: Workload) -> int:
    """When the kill was stored, so that a delayed refresh does not make it look old."""
    job = Job.of(workload.organization_id).filter(kind=JobKind.DETECT, subject_id=workload.pk)
    return job.values_list("urgent_since", flat=True).first() or queue.now()


def _add_notices(workload: Workload, alert: Alert) -> None:
    organization_id = workload.organization_id
    notices = Notice.of(organization_id).filter(alert__workload=workload, alert__resolved=False)
    channels = [one for one in channels_of(organization_id) if one.takes(alert)]
    own = notices.filter(alert=alert)
    own.filter(told=False).exclude(channel__in=channels).delete()
    own.filter(channel__in=channels).update(again=True)
    if alert.severity == Severity.WARNING:  # Skip channels already notified of it as urgent.
        own |= notices.filter(alert__key=alert.kind, told=True)
    known = set(own.values_list("channel", flat=True))
    held = alert.is_regression and Workload.of(organization_id)[1:].exists()
    for channel in channels:
        # Pagers create their own notices for live alerts, except for regressions.
        if channel.pk not in known and (alert.is_regression or not channel.is_pager):
            Notice(organization_id=organization_id, channel=channel, alert=alert, held=held).save()


def is_watched(workload: Workload, since: int) -> bool:
    """Whether the workload has had a live source, not just files, since that time."""
    added = workload.live_sources().aggregate(at=Min("created_at"))["at"]
    return added is not None and to_time(added) <= since


def _is_live(workload: Workload, history: History, now: int) -> bool:
    """Whether a live source has recent samples of the workload."""
    since = now - LIVE_SECONDS
    measured = (one.times for one in history.series if one.metric in MEASURES)
    is_running = any(len(times) and times[-1] > since for times in measured)
    return is_running and workload.live_sources().filter(newest_sample__gt=since).exists()


def _only_the_present_was_added(workload: Workload, history: History, now: int) -> bool:
    """Whether only live samples, and no backfill, arrived since the last call.

    Updates the Watch.
    """
    times = [one.times for one in history.series if one.metric in MEASURES and len(one.times)]

    def samples_until(moment: int) -> int:
        return sum(int(np.searchsorted(own, moment, side="right")) for own in times)

    watches = Watch.of(workload.organization_id).filter(workload=workload)
    last = watches.first()
    newest = max((int(own[-1]) for own in times), default=0)
    look = {"until": newest - LATE_SECONDS, "samples": samples_until(newest - LATE_SECONDS)}
    if last is None:
        watches.create(organization_id=workload.organization_id, workload=workload, **look)
        return False
    watches.update(**look)
    is_live = now - newest < LIVE_SECONDS and now - last.until < CATCH_UP_SECONDS
    return is_live and samples_until(last.until) <= last.samples
