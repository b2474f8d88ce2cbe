"""What the Fleet table shows of the rows that are on its page."""

from collections import defaultdict
from typing import Any, NamedTuple

from django.db.models import QuerySet

from lowtide.analysis.finding import FindingKind, Severity
from lowtide.changes.rollouts import rollouts_of
from lowtide.findings.models import WORST_FIRST, Finding
from lowtide.types import Metric, WorkloadKey
from lowtide.units import format_bytes, format_size
from lowtide.web.common.access import PageRequest, url_pattern
from lowtide.web.common.tags import ago
from lowtide.web.fleet.rows import HIGH_PERCENT, Row, is_descending

NEAR_LIMIT_PERCENT = 90
HEADINGS = (  # The sort, the words, and whether it is a column of numbers.
    ("name", "Workload", False),
    ("place", "Namespace, cluster", False),
    ("replicas", "Replicas", True),
    ("", "30 days", False),
    ("memory", "Latest", True),
    ("peak", "Peak", True),
    ("request", "Request", True),
    ("limit", "Limit", True),
    ("share", "Of limit", False),
    ("restarts", "Restarts", True),
    ("oom_kills", "OOM kills", True),
    ("attention", "Findings", False),
)
_TONES = (Severity.URGENT, Severity.WARNING, "")

Line = dict[str, Any]  # Ready to print, since a template's filters cost more than all the queries.


class Badge(NamedTuple):
    text: str
    tone: str  # Empty if it needs no attention.
    url: str
    sentence: str = ""
    remark: str = ""  # What follows the row's first badge.


def lines_of(
    request: PageRequest, apps: list[list[Row]], findings: QuerySet[Finding]
) -> list[list[Line]]:
    """For each app, its own line and then its sidecars'. `findings` are those that may be shown."""
    ids = [row["pk"] for rows in apps for row in rows]
    badges = _badges(request, list(findings.filter(workload__in=ids).order_by(*WORST_FIRST)))
    folded, url = [], url_pattern(request, "workload", 1)
    for rows in apps:
        lines = [_line(row, url.format(row["pk"]), badges) for row in rows]
        _fold(lines[0], lines[1:])
        folded.append(lines)
    return folded


def headings(sort: str) -> list[dict[str, Any]]:
    direction = "descending" if is_descending(sort) else "ascending"
    return [
        {
            "by": by,
            "text": text,
            "is_number": is_number,
            "direction": direction if by == sort.removeprefix("-") else "",
            "next": f"-{by}" if by == sort else by,
        }
        for by, text, is_number in HEADINGS
    ]


def _badges(request: PageRequest, findings: list[Finding]) -> dict[int, list[Badge]]:
    rollouts = rollouts_of(findings)
    urls = {name: url_pattern(request, name, 1) for name in ("workload", "rollout", "finding")}
    incident_url = url_pattern(request, "incident", 2)
    by_workload: defaultdict[int, dict[str, Badge]] = defaultdict(dict)
    for finding in findings:
        text, tone, remark = finding.label, finding.severity, finding.sentence
        if finding.kind == FindingKind.KILLS:
            url, remark = incident_url.format(finding.workload_id, finding.end), ago(finding.end)
        elif rollout := rollouts.get(finding.pk):
            url, remark = urls["rollout"].format(rollout.pk), str(rollout)
        else:
            url = urls["finding"].format(finding.pk)
        if finding.muted:
            text, tone, remark = f"{text}, {finding.response}", "", ""
            url = f"{urls['workload'].format(finding.workload_id)}#finding-{finding.pk}"
        badge = Badge(text, tone if tone in _TONES else "", url, finding.sentence, remark)
        by_workload[finding.workload_id].setdefault(text, badge)
    return {pk: list(own.values()) for pk, own in by_workload.items()}


def _line(row: Row, url: str, badges: dict[int, list[Badge]]) -> Line:
    line: Line = row | {"url": url, "label": row["container"] or row["name"]}
    line["badges"] = sorted(badges.get(row["pk"], []), key=_gravity)
    line["remark"] = line["badges"][0].remark if line["badges"] else ""
    if not row["measure"]:
        return line
    share = row["share_percent"]
    if share is not None and share >= NEAR_LIMIT_PERCENT:
        line["remark"] = line["remark"] or row["note"]
    return line | {
        "replicas": str(row["replicas"]),
        "measure": Metric(row["measure"]).label,
        "latest": format_bytes(row["current_bytes"]),
        "peak": format_bytes(row["peak_bytes"]),
        "request": _setting(row["request_bytes"]),
        "limit": _setting(row["limit_bytes"]),
        "share": "" if share is None else f"{share:.0f}",
        "tone": _tone(share or 0),
        "age": ago(row["sampled_at"]) if row["is_old"] else "",
        "restart_count": "" if row["restarts"] is None else f"{row['restarts']:,}",
        "oom_kill_count": "" if row["oom_kills"] is None else f"{row['oom_kills']:,}",
    }


def _fold(app: Line, sidecars: list[Line]) -> None:
    """Add the sidecars' findings to the app's line, under the sidecars' names."""
    app["label"] = WorkloadKey(name=app["name"], container=app["container"]).title
    app["place"] = ", ".join(filter(None, (app["namespace"], app["scope"])))
    app["sidecars"] = len(sidecars)
    for count in ("restarts", "oom_kills"):
        app[f"folded_{count}"] = sum(line[count] or 0 for line in sidecars)
    for line in sidecars:
        own = line["badges"]
        if (line["share_percent"] or 0) >= HIGH_PERCENT and not any(one.tone for one in own):
            own = [*own, Badge(f"{line['share']}% of limit", "", line["url"])]
        app["badges"] += [one._replace(text=f"{line['label']}: {one.text}") for one in own]
    app["badges"].sort(key=_gravity)
    if app["badges"]:
        app["remark"] = app["badges"][0].remark or app["remark"]


def _gravity(badge: Badge) -> int:
    return _TONES.index(badge.tone)


def _tone(share: float) -> str:
    return "urgent" if share >= NEAR_LIMIT_PERCENT else "warning" if share >= HIGH_PERCENT else ""


def _setting(size: int | None) -> str:
    return format_size(size) if size else "unknown" if size is None else "not set"
