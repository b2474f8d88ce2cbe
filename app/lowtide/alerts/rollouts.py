"""Folds the regressions of a rollout's members into one alert, and releases other held notices."""

from collections import defaultdict

from django.db import transaction
from django.db.models import Q

from lowtide.alerts.channels import channels_of
from lowtide.alerts.lifecycle import CLEAR_SECONDS, HOLD_SECONDS, is_watched, resolve_due_alerts
from lowtide.alerts.models import REGRESSION, Alert, Channel, Notice, Watch
from lowtide.alerts.wording import rollout_item
from lowtide.analysis.finding import FindingKind
from lowtide.analysis.interval import SMALLEST_EFFECT_PERCENT
from lowtide.analysis.rollouts.scan import FEWEST
from lowtide.analysis.verdicts.result import Verdict
from lowtide.changes.models import Comparison, Rollout, live_comparisons
from lowtide.changes.progress import MemberProgress, Progress, progress
from lowtide.changes.rollouts import ACTIVE, members_of, request_grouping
from lowtide.findings.explanations import NEAR_SECONDS
from lowtide.findings.models import Finding
from lowtide.ingest.intake import LATE_SECONDS
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.units import DAY, MINUTE, to_time

NEWS_SECONDS = 3 * DAY  # A pooled verdict reached this long after the change notifies nobody.
AGAIN_SECONDS = 5 * MINUTE


@transaction.atomic
def update_rollout_alerts(organization_id: int) -> None:
    """Update the alerts of rollouts. Call it once the organization's changes have been grouped."""
    now, alerts = queue.now(), Alert.of(organization_id)
    # Before the members are read, so that each one's verdict is there.
    notices = Notice.of(organization_id).filter(held=True, alert__workload__isnull=False)
    held = {one.pk: one for one in notices.select_related("alert")}
    regressions = _regressions(organization_id)
    stored = {one.rollout_id: one for one in alerts.filter(workload=None, resolved=False)}
    members = members_of(organization_id).filter(ACTIVE, workload__simulated=False)
    recent = members.filter(
        Q(at__gte=now - NEWS_SECONDS) | Q(rollout__in=[pk for pk in stored if pk])
    )
    with_news = members.filter(workload__in={one.alert.workload_id for one in held.values()})
    rollouts = Rollout.of(organization_id).filter(
        Q(pk__in=recent.values("rollout")) | Q(pk__in=with_news.values("rollout"))
    )
    is_waiting, wrong = False, []
    for whole in progress(rollouts.select_related("organization", "split_from")):
        own = _RolloutAlert(whole, regressions)
        if own.is_wrong():
            wrong.append(whole.rollout)
            is_waiting |= own.keep_open(stored.get(whole.rollout.pk), held)
    over = alerts.filter(workload=None, resolves_at=None).exclude(rollout__in=wrong)
    over.filter(rollout__dismissed=False).update(resolves_at=now + CLEAR_SECONDS)
    over.update(resolves_at=now)
    times = {one.pk: at for own in regressions.values() for at, one in own}
    for notice in held.values():
        waits = _may_be_shared(notice.alert, times.get(notice.alert_id))
        notices.filter(pk=notice.pk).update(held=waits, folded_into=None)
        is_waiting |= waits
    resolve_due_alerts(organization_id, alerts)
    if is_waiting or alerts.filter(workload=None, resolved=False, resolves_at__gt=now).exists():
        request_grouping(organization_id, AGAIN_SECONDS)


def _regressions(organization_id: int) -> dict[int, list[tuple[int, Alert]]]:
    """Return each workload's open regression alerts, with the time of the change."""
    rows = Alert.of(organization_id).filter(key__startswith=f"{REGRESSION}:", resolved=False)
    alerts = {(one.workload_id, one.key): one for one in rows.select_related("finding")}
    judged = Comparison.of(organization_id).filter(
        annotation__in={key.partition(":")[2] for _, key in alerts}
    )
    found = defaultdict(list)
    for workload, annotation, at in judged.values_list("workload", "annotation", "at"):
        if alert := alerts.get((workload, f"{REGRESSION}:{annotation}")):
            found[workload].append((at, alert))
    return found


def _may_be_shared(alert: Alert, at: int | None) -> bool:
    """Whether enough other changes near it are rising, or unjudged, to make a rollout yet."""
    if at is None or queue.now() >= alert.opened_at + HOLD_SECONDS:
        return False
    organization = alert.organization_id
    near = live_comparisons(organization).filter(at__range=(at - DAY, min(at + DAY, queue.now())))
    rising = Q(change_percent=None) | Q(change_percent__gte=SMALLEST_EFFECT_PERCENT)
    undecided = near.filter(rising, verdict=Verdict.TOO_EARLY, final=False)
    behind = queue.runnable().filter(organization=organization, kind=JobKind.DETECT)
    waiting = {
        *undecided.values_list("workload", flat=True),
        *behind.values_list("subject_id", flat=True),
    }
    waiting.discard(alert.workload_id or 0)
    regressed = near.filter(verdict=Verdict.REGRESSED).values_list("workload", flat=True)
    return bool(waiting) and len(waiting.union(regressed)) >= FEWEST


def _regressed(part: Progress) -> bool:
    return part.pooled.verdict is Verdict.REGRESSED


class _RolloutAlert:
    def __init__(self, whole: Progress, regressions: dict[int, list[tuple[int, Alert]]]) -> None:
        self._whole, self._organization = whole, whole.rollout.organization_id
        self._alerts = {
            entry.workload.pk: alert
            for entry in whole.entries
            for at, alert in regressions.get(entry.workload.pk, ())
            if abs(at - entry.member.at) <= NEAR_SECONDS
        }
        steps = Finding.of(self._organization).filter(
            pk__in=[one.member.step_id for one in whole.entries if one.member.step_id]
        )
        self._muted = {one.workload_id for one in steps.defer("evidence") if one.muted}

    def is_wrong(self) -> bool:
        if any(one.resolves_at is None for one in self._alerts.values()):
            return True
        whole = self._whole
        return _regressed(whole) and 2 * len(self._undone()) < whole.switched

    def keep_open(self, alert: Alert | None, held: dict[int, Notice]) -> bool:
        """Takes its members' notices out of `held`. Returns whether a channel is still waiting."""
        rollout = self._whole.rollout
        alert = alert or Alert(
            organization_id=self._organization,
            rollout=rollout,
            key=REGRESSION,
            opened_at=queue.now(),
        )
        alert.label, alert.text, alert.resolves_at = "Rollout", self._whole.sentence, None
        alert.path, ids = rollout.get_absolute_url(), {one.pk for one in self._alerts.values()}
        own = [held.pop(pk) for pk, one in list(held.items()) if one.alert_id in ids]
        # Members with their own alert were already notified, folded in, or treated as backfill.
        is_news = (
            not (alert.news or self._alerts or rollout.split_from) and self._has_just_happened()
        )
        alert.news |= is_news or bool(own)
        alert.save()
        notices, is_waiting = Notice.of(self._organization), False
        existing = {one.channel_id: one for one in notices.filter(alert=alert)}
        for channel in channels_of(self._organization):
            if not channel.takes(alert):
                continue
            part, notice = self._part(channel), existing.get(channel.pk)
            folded = notices.filter(pk__in=[one.pk for one in own if one.channel_id == channel.pk])
            if notice and notice.told:
                folded.delete()
                if channel.is_pager:
                    notices.filter(pk=notice.pk).update(held=self._is_muted(part))
            elif part.entries and (folded.exists() or ((notice or is_news) and _regressed(part))):
                waits = not self._is_ready(part, alert)
                values = {"held": waits or self._is_muted(part)}
                notice, _ = notices.update_or_create(
                    organization_id=self._organization,
                    channel=channel,
                    alert=alert,
                    defaults=values | {"item": rollout_item(alert, part, channel)},
                )
                folded.update(folded_into=notice)
                is_waiting |= waits
            elif notice:
                notices.filter(pk=notice.pk, told=False).delete()
        return is_waiting

    def _part(self, channel: Channel) -> Progress:
        entries = [one for one in self._whole.entries if channel.covers(one.workload)]
        return Progress(self._whole.rollout, entries)

    def _is_ready(self, part: Progress, alert: Alert) -> bool:
        """Whether each undecided member was analyzed since the alert opened, or time is up."""
        undecided = [
            one.workload
            for one in part.entries
            if one.estimate.verdict is Verdict.TOO_EARLY and not one.estimate.final
        ]
        # A Watch is left an hour behind the newest sample that was analyzed.
        looked_at = alert.opened_at - LATE_SECONDS - AGAIN_SECONDS
        behind = Watch.of(self._organization).filter(workload__in=undecided, until__lt=looked_at)
        return queue.now() >= alert.opened_at + LATE_SECONDS or not behind.exists()

    def _is_muted(self, part: Progress) -> bool:
        worse = {x.workload.pk for x in part.entries if x.estimate.verdict is Verdict.REGRESSED}
        return bool(worse) and worse <= self._muted

    def _has_just_happened(self) -> bool:
        """Whether a member just changed under a live source, not in an import or backfill."""
        recent = [x for x in self._whole.entries if x.member.at >= queue.now() - NEWS_SECONDS]
        return any(map(self._was_seen_live, recent))

    def _was_seen_live(self, entry: MemberProgress) -> bool:
        comparison = entry.member.comparison
        marked_at = to_time(comparison.annotation.created_at) if comparison else entry.member.at
        return marked_at - entry.member.at <= DAY and is_watched(entry.workload, entry.member.at)

    def _undone(self) -> set[int]:
        """The workloads that were rolled back, have fallen again since, or are gone."""
        since = {one.workload.pk: one.member.at for one in self._whole.entries}
        steps = Finding.of(self._organization).filter(kind=FindingKind.STEP, withdrawn=False)
        falls = [
            *steps.filter(workload__in=since, delta_bytes__lt=0).values_list("workload", "start"),
            *live_comparisons(self._organization)
            .filter(workload__in=since, verdict=Verdict.IMPROVED)
            .values_list("workload", "at"),
        ]
        gone = {x.workload.pk for x in self._whole.entries if x.workload.retired or x.rolled_back}
        fallen = {pk for pk, at in falls if at > since[pk]}
        return gone | fallen
