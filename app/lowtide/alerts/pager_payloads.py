"""An alert as Alertmanager's API v2 and PagerDuty's Events API v2 take it."""

import time
from typing import Any

from lowtide.alerts.models import Channel, Message, Notice
from lowtide.alerts.payloads import alerts_page
from lowtide.alerts.wording import AlertItem, item_for
from lowtide.analysis.finding import Severity
from lowtide.units import MINUTE, iso, parse_time

VALID_SECONDS = 30 * MINUTE  # Outlasts an upgrade of Lowtide. After it, Alertmanager ends an alert.
TEST_VALID_SECONDS = 5 * MINUTE  # Outlasts a route's group_wait.
MAX_SUMMARY = 1024
_SEVERITIES = {Severity.URGENT: "critical", Severity.WARNING: "warning"}
_WORKLOAD_LABELS = {  # Named as in /api/v1/metrics.
    "workload": "name",
    "workload_id": "id",
    "container": "container",
    "namespace": "namespace",
    "cluster": "scope",
    "team": "team",
    "environment": "environment",
}


def labels_of(notice: Notice) -> dict[str, str]:
    """Build an alert's labels. A rollout gets only those that all its workloads share."""
    alert, item = notice.alert, item_for(notice)
    labels = {
        "alertname": "Lowtide" + alert.kind.title().replace("_", "").replace("Oom", "OOM"),
        "severity": _SEVERITIES[alert.severity],
        "kind": alert.kind,
        "organization": notice.organization.slug,
    }
    for label, field in _WORKLOAD_LABELS.items():
        values = {str(one[field]) for one in item.get("workloads", [item["workload"]])}
        labels[label] = values.pop() if len(values) == 1 else ""
    if "rollout" in item:
        labels["rollout"] = str(item["rollout"]["id"])
    elif alert.is_regression:
        labels["change"] = alert.key.partition(":")[2]
    return {name: value for name, value in labels.items() if value}


def test_item(channel: Channel, message: Message) -> AlertItem:
    labels = {
        "alertname": "LowtideTest",
        "severity": "info",
        "kind": "test",
        "organization": message.organization.slug,
        "team": channel.team,
        "environment": channel.environment,
    }
    return AlertItem(
        id=0,
        status="firing",
        kind="test",
        severity=Severity.INFO,
        title=message.title,
        text="Nothing needs doing. It ends by itself.",
        url=alerts_page(message),
        opened_at=iso(message.created_at),
        workload={"name": "Lowtide"},
        dedup_key=f"lowtide-{message.key.hex}",
        labels={name: value for name, value in labels.items() if value},
    )


def alertmanager_alert(item: AlertItem) -> dict[str, Any]:
    now = int(time.time())
    valid = TEST_VALID_SECONDS if item["kind"] == "test" else VALID_SECONDS
    return {
        "labels": item["labels"],
        "annotations": {"summary": item["title"], "description": item["text"]},
        "startsAt": iso(min(parse_time(item["opened_at"]), now)),  # It must not be after endsAt.
        "endsAt": iso(now + valid if item["status"] == "firing" else now),
        "generatorURL": item["url"],
    }


def pagerduty_event(item: AlertItem, routing_key: str) -> dict[str, Any]:
    event = {"routing_key": routing_key, "dedup_key": item["dedup_key"]}
    if item["status"] == "resolved":
        return event | {"event_action": "resolve"}
    labels = item["labels"]
    place = [labels[name] for name in ("cluster", "namespace", "workload") if name in labels]
    summary = f"{item['title']}. {item['text']}".encode()[:MAX_SUMMARY].decode(errors="ignore")
    payload = {
        "summary": summary,
        "source": "/".join(place) or "Lowtide",
        "severity": labels["severity"],
        "timestamp": item["opened_at"],
        "component": labels.get("container"),
        "group": labels.get("team"),
        "class": item["kind"],
        "custom_details": labels | {"description": item["text"]},
    }
    return {
        **event,
        "event_action": "trigger",
        "payload": {name: value for name, value in payload.items() if value},
        "client": "Lowtide",
        "client_url": item["url"],
        "links": [{"href": item["url"], "text": "Open in Lowtide"}],
    }
