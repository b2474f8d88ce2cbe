"""The text of alerts, for every kind of channel."""

from typing import NotRequired, TypedDict, cast
from urllib.parse import urlencode

from django.conf import settings
from django.utils.text import Truncator

from lowtide.alerts.models import REGRESSION, Alert, Channel, Notice
from lowtide.analysis.finding import Severity
from lowtide.changes.models import Rollout
from lowtide.changes.progress import Progress
from lowtide.fleet.models import Workload
from lowtide.types import WorkloadKey
from lowtide.units import iso, plural

MAX_TITLE, MAX_TEXT = 150, 600  # Characters. The first is the limit of a header in Slack.
NAMED_IN_TITLE = 3
MAX_WORKLOADS = 100  # Of a rollout, in a webhook's body.


class AlertItem(TypedDict):
    """One alert, as it is logged and as a webhook gets it."""

    id: int
    status: str  # "firing" or "resolved".
    kind: str
    severity: str
    title: str
    text: str
    url: str
    opened_at: str
    workload: dict[str, str | int]
    rollout: NotRequired[dict[str, str | int]]
    workloads: NotRequired[list[dict[str, str | int]]]
    labels: NotRequired[dict[str, str]]  # Only items for pagers have these two.
    dedup_key: NotRequired[str]


def item_for(notice: Notice) -> AlertItem:
    alert, workload = notice.alert, notice.alert.workload
    item: AlertItem
    if workload:
        title = f"{alert.label}: {workload}" + (f" ({workload.place})" if workload.place else "")
        if alert.severity == Severity.WARNING and not alert.is_regression:
            title = f"Warning. {title}"
        item = _item(alert, title, alert.text, workload)
        reason = "The workload is gone." if workload.retired else ""
    else:
        # An item stored before an upgrade may have no severity.
        item = cast(AlertItem, {"severity": alert.severity.value, **(notice.item or {})})
        is_rollout = alert.key == REGRESSION
        reason = _ungrouped(alert.rollout) if is_rollout else "The workload was deleted."
    return as_resolved(item, reason) if alert.resolved else item


def as_resolved(item: AlertItem, reason: str) -> AlertItem:
    return {
        **item,
        "status": "resolved",
        "title": _line(f"Resolved. {item['title']}", MAX_TITLE),
        "text": _line(reason or f"It was: {item['text']}", MAX_TEXT),
    }


def rollout_item(alert: Alert, part: Progress, channel: Channel) -> AlertItem:
    """Describe the channel's part of a rollout. The item's `workload` is the one that grew most."""
    entries = sorted(part.entries, key=lambda one: (part.worth_of(one), str(one.workload)))
    grown = [str(one.workload) for one in entries if part.worth_of(one) < 0]
    text = part.sentence + f" Most in {', '.join(grown[:NAMED_IN_TITLE])}." * bool(grown)
    item = _item(alert, part.sentence.removesuffix("."), text, entries[0].workload)
    filters = {"team": channel.team, "environment": channel.environment}
    if query := urlencode({name: value for name, value in filters.items() if value}):
        item["url"] += f"?{query}"
    item["rollout"] = {"id": part.rollout.pk, "name": part.rollout.name, "switched": part.switched}
    item["workloads"] = [_described(one.workload) for one in entries[:MAX_WORKLOADS]]
    return item


def _ungrouped(rollout: Rollout | None) -> str:
    if rollout and not (rollout.dismissed or rollout.withdrawn):
        return ""
    is_by_hand = not rollout or rollout.dismissed
    why = "Someone dismissed it." if is_by_hand else "With more data, it is not one rollout."
    return f"{why} Its regressions may still stand: see Changes."


def _item(alert: Alert, title: str, text: str, workload: Workload) -> AlertItem:
    return AlertItem(
        id=alert.pk,
        status="firing",
        kind=alert.kind,
        severity=alert.severity.value,
        title=_line(title, MAX_TITLE),
        text=_line(text, MAX_TEXT),
        url=settings.SITE_URL + alert.path,
        opened_at=iso(alert.opened_at),
        workload=_described(workload),
    )


def _described(workload: Workload) -> dict[str, str | int]:
    names = ("id", *WorkloadKey._fields, "team", "environment")
    return {name: getattr(workload, name) for name in names}


def title_of(items: list[AlertItem]) -> str:
    if len(items) == 1:
        return items[0]["title"]
    firing = sum(item["status"] == "firing" for item in items)
    resolved = len(items) - firing
    counts = f"{plural(firing, 'memory alert')}, {resolved:,} resolved"
    if not (firing and resolved):
        counts = plural(len(items), "memory alert") + (" resolved" if resolved else "")
    names = list(
        dict.fromkeys(str(item.get("rollout", item["workload"])["name"]) for item in items)
    )
    more = f" and {len(names) - NAMED_IN_TITLE:,} more" if len(names) > NAMED_IN_TITLE else ""
    return _line(f"{counts}: {', '.join(names[:NAMED_IN_TITLE])}{more}", MAX_TITLE)


def _line(text: str, length: int) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return Truncator(printable).chars(length)[:length]  # It does not count combining marks.
