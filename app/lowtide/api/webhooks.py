"""Alerts from Alertmanager and Azure Monitor, as incidents that close when they resolve."""

import hashlib
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from django.http import HttpResponse
from ninja import Router
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from lowtide.api.access import ApiRequest, BearerToken
from lowtide.api.annotations import LONGEST_TEXT, LONGEST_TITLE, is_link, save_once
from lowtide.api.fields import EXAMPLE_NAME, Time, dated_example
from lowtide.api.lookup import AmbiguousError
from lowtide.api.matching import Matcher, is_own_alert
from lowtide.api.replies import reply
from lowtide.api.scopes import Scope
from lowtide.fleet.annotations import save_annotation
from lowtide.fleet.models import Annotation, AnnotationKind, Workload
from lowtide.jobs import queue
from lowtide.units import InputError, iso, parse_time
from lowtide.web.middleware.audit import unchanged

MAX_ALERTS = 2000
_HEARTBEATS = ("Watchdog", "DeadMansSwitch", "InfoInhibitor")
_UNMATCHED = "It names no watched workload. A node, namespace or cluster alone is not enough."
_RESOURCE_ID = re.compile(r"(?i)/resourcegroups/([^/]+)/providers/[^/]+/[^/]+/([^/]+)")
_TOKEN_IN_URL = {
    "name": "token",
    "in": "query",
    "schema": {"type": "string"},
    "description": "In place of the header: a token whose only scope is `webhooks`.",
}

# Senders do not retry a refusal, so unstorable text is cleaned instead.
Text = Annotated[str, AfterValidator(lambda text: text.replace("\0", ""))]

logger = logging.getLogger(__name__)
router = Router(tags=["Webhooks"])


class Payload(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class AlertmanagerAlert(Payload):
    status: Literal["firing", "resolved"]
    labels: dict[Text, Text]
    annotations: dict[Text, Text] | None = None
    starts_at: Time
    ends_at: str | None = None  # In the year 1 while it fires.
    generator_url: Text | None = Field(None, alias="generatorURL")


def _example_group(now: int) -> dict[str, Any]:
    labels = {"alertname": "HighMemory", "deployment": EXAMPLE_NAME}
    return {
        "version": "4",
        "alerts": [{"status": "firing", "labels": labels, "startsAt": iso(now)}],
    }


class AlertmanagerGroup(Payload):
    model_config = dated_example(_example_group)

    alerts: list[AlertmanagerAlert] = Field(max_length=MAX_ALERTS, fail_fast=True)


class AzureEssentials(Payload):
    alert_id: Text
    alert_rule: Text | None = None
    monitor_condition: Literal["Fired", "Resolved"]
    fired_date_time: Time
    resolved_date_time: str | None = None
    description: Text | None = None
    targets: list[Text] | None = Field(None, alias="alertTargetIDs", max_length=MAX_ALERTS)
    configuration_items: list[Text] | None = Field(None, max_length=MAX_ALERTS)
    investigation_link: Text | None = None


class AzureContext(Payload):
    labels: dict[Text, Text] | None = None  # Of an alert from managed Prometheus.


class AzureData(Payload):
    essentials: AzureEssentials
    alert_context: AzureContext | None = None


def _example_azure_alert(now: int) -> dict[str, Any]:
    apps = "/subscriptions/0/resourcegroups/shop/providers/microsoft.app/containerapps"
    essentials = {
        "alertId": "/subscriptions/0/providers/Microsoft.AlertsManagement/alerts/1",
        "alertRule": "High memory",
        "monitorCondition": "Fired",
        "firedDateTime": iso(now),
        "alertTargetIDs": [f"{apps}/{EXAMPLE_NAME}"],
    }
    return {"schemaId": "azureMonitorCommonAlertSchema", "data": {"essentials": essentials}}


class AzureAlert(Payload):
    """The common alert schema, which must be turned on in the action group."""

    model_config = dated_example(_example_azure_alert)

    data: AzureData


@dataclass(slots=True)
class IgnoredAlert:
    index: Annotated[int, Field(description="Its place among the alerts that were sent, from 0.")]
    name: str
    reason: str


@dataclass(slots=True)
class Incidents:
    """Ignoring an alert is a success, or its sender would send the whole group again and again."""

    annotations: Annotated[list[int], Field(description="The incident of each other alert.")]
    ignored: list[IgnoredAlert]


class Incoming(NamedTuple):
    name: str
    incident: Annotation
    match: Callable[[], list[Workload]]


class NoIncidentError(Exception):
    """An alert that makes no incident. The message says why."""


@router.post("/webhooks/alertmanager", response=Incidents, auth=BearerToken(Scope.WEBHOOKS))
def receive_alertmanager(request: ApiRequest, body: AlertmanagerGroup) -> HttpResponse:
    """Each alert is one incident on the workload that its labels name, or else is ignored."""
    matcher, incoming = Matcher(request.auth.organization), []
    for alert in body.alerts:
        said, name = alert.annotations or {}, alert.labels.get("alertname", "Alert")
        labels = ", ".join(f"{label}={value}" for label, value in sorted(alert.labels.items()))
        incident = Annotation(
            author="Alertmanager",
            key=_key("alertmanager", sorted(alert.labels.items()), alert.starts_at),
            start=alert.starts_at,
            end=_end(alert.ends_at) if alert.status == "resolved" else None,
            title=": ".join(filter(None, [name, said.get("summary")])),
            text="\n".join(filter(None, [said.get("description"), labels])),
            link=alert.generator_url or "",
        )
        incoming.append(Incoming(name, incident, partial(matcher.by_labels, alert.labels)))
    return _receive(request, incoming)


@router.post(
    "/webhooks/azure-monitor",
    response=Incidents,
    auth=BearerToken(Scope.WEBHOOKS, in_url=True),
    openapi_extra={"parameters": [_TOKEN_IN_URL]},
)
def receive_azure_monitor(request: ApiRequest, body: AzureAlert) -> HttpResponse:
    """The alert is one incident, on the apps that it targets. With none, it is ignored."""
    alert = body.data.essentials
    incident = Annotation(
        author="Azure Monitor",
        key=_key("azure-monitor", alert.alert_id.lower()),
        start=alert.fired_date_time,
        end=_end(alert.resolved_date_time) if alert.monitor_condition == "Resolved" else None,
        title=alert.alert_rule or "Alert",
        text=alert.description or "",
        link=alert.investigation_link or "",
    )
    targets = partial(_azure_targets, Matcher(request.auth.organization), body.data)
    labels = (body.data.alert_context and body.data.alert_context.labels) or {}
    return _receive(request, [Incoming(labels.get("alertname", incident.title), incident, targets)])


def _azure_targets(matcher: Matcher, data: AzureData) -> list[Workload]:
    if data.alert_context and data.alert_context.labels:
        return matcher.by_labels(data.alert_context.labels)
    # A log alert targets its workspace, and lists the resources that logged as items.
    items = data.essentials.configuration_items or []
    resources = filter(None, map(_RESOURCE_ID.search, [*(data.essentials.targets or []), *items]))
    apps = {(resource[1].lower(), resource[2].lower()) for resource in resources}
    found = [
        workload
        for group, name in apps
        for workload in matcher.by_names([f"{group}/-/{name}"], {})
        or matcher.by_names([f"-/-/{name}"], {})  # From a file that names no resource group.
    ]
    placed = {name for _, name in apps}
    return found + matcher.by_names([item for item in items if item.lower() not in placed], {})


def _receive(request: ApiRequest, alerts: list[Incoming]) -> HttpResponse:
    result = Incidents([], [])
    for index, alert in enumerate(alerts):
        try:
            result.annotations.append(_record(request, alert.incident, partial(_covered, alert)))
        except NoIncidentError as error:
            result.ignored.append(IgnoredAlert(index, alert.name[:LONGEST_TITLE], str(error)))
    if not result.annotations:
        unchanged()
    # Alertmanager shows nobody the body of a success.
    if missed := [one for one in result.ignored if not _always_ignored(one.name)]:
        first, slug = missed[0], request.auth.organization.slug
        more = f" (and {len(missed) - 1} more)" * (len(missed) > 1)
        logger.warning("Ignored the alert %r%s for %s. %s", first.name, more, slug, first.reason)
    return reply(result)


def _always_ignored(name: str) -> str:
    """Return why an alert of this name is always ignored, or ""."""
    if is_own_alert(name):
        return "It is Lowtide's own."
    return "It fires when nothing is wrong." if name in _HEARTBEATS else ""


def _covered(alert: Incoming) -> list[Workload]:
    if reason := _always_ignored(alert.name):
        raise NoIncidentError(reason)
    try:
        workloads = alert.match()
    except AmbiguousError as error:
        raise NoIncidentError(error.message) from None
    if not workloads:
        raise NoIncidentError(_UNMATCHED)
    return workloads


def _record(request: ApiRequest, incident: Annotation, match: Callable[[], list[Workload]]) -> int:
    """Repeats change nothing, and a late "firing" does not open a resolved incident again."""
    incident.organization, incident.kind = request.auth.organization, AnnotationKind.INCIDENT
    incident.end = incident.end and max(incident.end, incident.start)
    stored = Annotation.of(incident.organization).filter(automatic=False, key=incident.key).first()
    if not stored:
        workloads = match()
        incident.title, incident.text = incident.title[:LONGEST_TITLE], incident.text[:LONGEST_TEXT]
        incident.link = incident.link if is_link(incident.link) else ""
        stored = save_once(incident, workloads)
    if incident.end and stored.end is None:
        stored.end = max(incident.end, stored.start)
        save_annotation(stored)
    return stored.pk


def _end(text: str | None) -> int:
    """Azure gives a time only for some kinds of alert."""
    try:
        return parse_time(text or "")
    except InputError:
        return queue.now()


def _key(sender: str, *identity: Any) -> str:
    return f"{sender}:{hashlib.sha256(repr(identity).encode()).hexdigest()[:32]}"
