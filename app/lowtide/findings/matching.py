"""Stores detected findings, keeping the ids and responses of those that match stored ones."""

from dataclasses import asdict

from django.db import transaction

from lowtide.analysis.finding import DetectedFinding, FindingKind, Severity
from lowtide.findings.models import Finding, Summary
from lowtide.findings.thread import end_snooze_if_urgent
from lowtide.fleet.models import Workload
from lowtide.store.retention import has_raw_samples, samples_have_expired
from lowtide.units import DAY, HOUR, WEEK

SLACK_SECONDS = 6 * HOUR  # Edges move a little as data arrives.
# Near the oldest raw sample, a finding can be cut short or lost because its evidence has expired.
EXPIRING_SECONDS = WEEK


@transaction.atomic
def store_findings(workload: Workload, found: list[DetectedFinding], since: int) -> None:
    """`since` is the time of the oldest sample that detection saw."""
    rows = Finding.of(workload.organization_id).filter(workload=workload)
    oldest = min([since, *(new.start for new in found)])  # Kills outlast the raw samples.
    stored = list(rows.filter(end__gte=oldest - SLACK_SECONDS) | rows.filter(open=True))
    has_expired = workload.first_seen is not None and workload.first_seen < since
    pairs = sorted(
        (not (row.response or row.note), abs(row.start - new.start), row.pk, index)
        for index, new in enumerate(found)
        for row in stored
        if is_same(row, new)
    )
    unmatched, matches = {row.pk: row for row in stored}, {}
    for *_, pk, index in pairs:
        if pk in unmatched and index not in matches:
            matches[index] = unmatched.pop(pk)
    for index, new in enumerate(found):
        fields = asdict(new) | {"replica": new.replica or "", "cause": new.cause or ""}
        fields["withdrawn"] = False
        fields["open"] = fields.pop("ongoing")
        row = matches.get(index)
        if has_expired and _was_judged_before_expiry(workload, new, row):
            continue
        if row is None:
            rows.create(organization_id=workload.organization_id, workload=workload, **fields)
            continue
        if has_expired and row.start < since + DAY:
            if not new.ongoing and not row.open and not row.withdrawn:
                continue  # It was described with all of its evidence; now there is less.
            fields["start"] = min(row.start, new.start)
        if any(getattr(row, name) != value for name, value in fields.items()):
            rows.filter(pk=row.pk).update(**fields)
        if row.snoozed and new.severity is Severity.URGENT:
            end_snooze_if_urgent(row)
    for row in unmatched.values():
        withdrawn = row.withdrawn or not (
            (has_expired and row.start < since + EXPIRING_SECONDS)
            # An old import can lie before days that have expired.
            or samples_have_expired(workload, row.start - EXPIRING_SECONDS, row.end)
        )
        if row.open or row.withdrawn != withdrawn:
            rows.filter(pk=row.pk).update(open=False, withdrawn=withdrawn)


def is_expiring(workload: Workload, at: int) -> bool:
    """Whether the samples at that time, or those just before it, have expired."""
    is_gone = not has_raw_samples(workload, at)  # In the end, its rollups go too.
    return is_gone or samples_have_expired(workload, at - EXPIRING_SECONDS, at)


def _was_judged_before_expiry(
    workload: Workload, new: DetectedFinding, row: Finding | None
) -> bool:
    """Whether an ended finding was already judged on samples that have since expired."""
    if new.ongoing or (row and row.open) or new.kind is FindingKind.KILLS:
        return False
    summaries = Summary.of(workload.organization_id).filter(workload=workload)
    return is_expiring(workload, new.start) and summaries.filter(sampled_at__gt=new.end).exists()


def is_same(row: Finding, new: DetectedFinding) -> bool:
    if (row.kind, row.replica) != (new.kind, new.replica or ""):
        return False
    if new.kind is FindingKind.STEP:
        same_way = ((row.delta_bytes or 0) > 0) == ((new.delta_bytes or 0) > 0)
        return same_way and abs(row.start - new.start) <= SLACK_SECONDS
    return row.start <= new.end + SLACK_SECONDS and new.start <= row.end + SLACK_SECONDS
