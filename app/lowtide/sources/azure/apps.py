"""Container apps, jobs and revisions, as Resource Manager describes them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from lowtide.sources.azure.clients import Clients, RefusedError, reading
from lowtide.sources.azure.options import AzureOptions, split_list
from lowtide.sources.azure.replies import APPS, JOBS, AppId
from lowtide.sources.base import SourceError
from lowtide.sources.container_spec import describe_release
from lowtide.sources.overrides import own_annotations
from lowtide.types import Declared, Level, Platform, Profile, Release, WorkloadKey
from lowtide.units import parse_time, quantity_bytes

APPS_API, SUBSCRIPTIONS_API = "2025-01-01", "2022-12-01"


class Size(NamedTuple):
    """A replica's size: the sum over its containers, since Azure measures them together."""

    limit_bytes: int | None = None
    cpu_millicores: int | None = None


@dataclass(frozen=True)
class App:
    id: AppId
    kind: str
    region: str
    environment_id: str
    profile: Profile
    declared: Declared
    has_ingress: bool
    has_java_metrics: bool
    latest_revision: str
    latest_size: Size
    created_at: int
    settled_at: int | None  # When it was last changed; None if unknown or still under way.


class Revision(NamedTuple):
    release: Release
    size: Size


def discover_apps(clients: Clients, options: AzureOptions) -> tuple[list[App], list[str]]:
    """All apps, and warnings. A temporary failure raises, since keys depend on the full list."""
    named, groups = split_list(options.subscriptions), split_list(options.resource_groups)
    apps: dict[AppId, App] = {}
    refusals, warnings = [], []
    for subscription in named or _list_subscriptions(clients):
        for group in groups or [""]:
            try:
                for resources in (APPS, JOBS):
                    listed = _list(clients, options, subscription, group, resources)
                    apps |= {app.id: app for app in listed}
            except RefusedError as error:
                # A named group is expected in one subscription, not in all.
                if error.retry or (named and not group and resources == APPS):
                    raise
                if resources == APPS:
                    refusals.append((group, error))
                elif error.status != 404:  # A custom role may cover apps alone.
                    warnings.append(str(error))
    found = {app.group for app in apps}
    refused = [error for group, error in refusals if group not in found]
    if refused and not apps:
        raise refused[0]
    warnings += [str(error) for error in refused]
    if not apps:
        warnings.append("No container apps were found. Check where the identity has its role.")
    return [apps[id] for id in sorted(apps)], warnings


def workload_keys(apps: list[App], namespace: str) -> dict[AppId, WorkloadKey]:
    """Of apps with one group and name, the oldest keeps the plain key and so its history."""
    owners: dict[WorkloadKey, AppId] = {}
    for app in sorted(apps, key=lambda app: (app.created_at, app.id)):
        key = app.id.key._replace(namespace=namespace, kind=app.kind)
        owners[key._replace(namespace=app.id.subscription) if key in owners else key] = app.id
    return {id: key for key, id in owners.items()}


def read_revisions(
    clients: Clients, app: App, running: set[str], start: int, end: int
) -> dict[str, Revision]:
    """The revisions that ran or were made in the window, each with its predecessor."""
    with reading(f"the revisions of {app.id.name}"):
        listed = [
            (parse_time(item["properties"]["createdTime"]), item["name"].lower(), item)
            for item in clients.list(f"{app.id.path}/revisions", APPS_API)
        ]
        listed.sort(key=lambda entry: entry[:2])
        wanted = [name in running or start <= at <= end for at, name, _ in listed]
        return {
            name: revision_of(app, name, at, item["properties"].get("template") or {})
            for index, (at, name, item) in enumerate(listed)
            if any(wanted[index : index + 2])
        }


def _list_subscriptions(clients: Clients) -> list[str]:
    with reading("the list of subscriptions"):
        found = [
            item["subscriptionId"]
            for item in clients.list("/subscriptions", SUBSCRIPTIONS_API)
            if item.get("state") not in ("Disabled", "Deleted")
        ]
    if not found:
        message = "The identity can see no subscription. Give it the Monitoring Reader role on one."
        raise SourceError(message, retry=False)
    return found


def _list(
    clients: Clients, options: AzureOptions, subscription: str, group: str, resources: str
) -> Iterator[App]:
    scope = f"/subscriptions/{subscription}" + (f"/resourceGroups/{group}" if group else "")
    with reading(f"the {'jobs' if resources == JOBS else 'container apps'} in {scope}"):
        for item in clients.list(f"{scope}/providers/Microsoft.App/{resources}", APPS_API):
            yield _app(item, options)


def _app(item: Any, options: AzureOptions) -> App:
    properties, stamps = item["properties"], item.get("systemData") or {}
    template = properties.get("template") or {}
    configuration = properties.get("configuration") or {}
    java = (configuration.get("runtime") or {}).get("java") or {}
    changed = properties.get("provisioningState") == "Succeeded" and stamps.get("lastModifiedAt")
    id = AppId.parse(item["id"])
    tags = {name: str(value) for name, value in (item.get("tags") or {}).items() if value}
    environment = properties.get("environmentId") or properties.get("managedEnvironmentId") or ""
    job_kind = "CronJob" if configuration.get("triggerType") == "Schedule" else "Job"
    return App(
        id=id,
        kind=job_kind if id.is_job else id.key.kind,
        region=re.sub(r"[^a-z0-9]", "", item["location"].lower()),  # "East US" becomes a host name.
        environment_id=environment.lower(),
        profile=_profile(item, template, options),
        declared=Declared({Level.TAGS: own_annotations(tags)}),
        has_ingress=bool(configuration.get("ingress")),
        has_java_metrics=bool(java.get("enableMetrics")),
        latest_revision=(properties.get("latestRevisionName") or "").lower(),
        latest_size=_size(template),
        created_at=parse_time(stamps.get("createdAt") or "0"),
        settled_at=parse_time(changed) if changed else None,
    )


def _profile(item: Any, template: Any, options: AzureOptions) -> Profile:
    tags = {name.lower(): value for name, value in (item.get("tags") or {}).items() if value}
    plan = (item["properties"].get("workloadProfileName") or "").lower()
    names = tuple(container["name"] for container in template.get("containers") or [])
    return Profile(
        platform=Platform.CONSUMPTION if plan in ("", "consumption") else Platform.DEDICATED,
        team=_first_tag(tags, options.team_tags),
        environment=_first_tag(tags, options.environment_tags),
        autoscaler_percent=_memory_target(template, "utilization"),
        autoscaler_bytes=_memory_target(template, "averagevalue"),
        containers=names if len(names) > 1 else (),
        subscription=AppId.parse(item["id"]).subscription,
        consumption_only=not plan,
    )


def _first_tag(tags: dict[str, str], names: str) -> str | None:
    wanted = (name.strip() for name in names.lower().split(","))  # A tag's name may hold spaces.
    return next((tags[name] for name in wanted if name in tags), None)


def _memory_target(template: Any, kind: str) -> int:
    """The lowest target among KEDA memory rules of one kind, since that one scales first."""
    targets = []
    for rule in (template.get("scale") or {}).get("rules") or []:
        custom = rule.get("custom") or {}
        metadata = custom.get("metadata") or {}
        rule_kind = metadata.get("type") or metadata.get("metricType") or "utilization"
        if (custom.get("type") or "").lower() == "memory" and rule_kind.lower() == kind:
            targets.append(_quantity(metadata.get("value")))
    return min(filter(None, targets), default=0)


def _size(template: Any) -> Size:
    resources = [container.get("resources") or {} for container in template.get("containers") or []]
    memory = [_quantity(one.get("memory")) for one in resources]
    cpu = [round((one.get("cpu") or 0) * 1000) for one in resources]
    return Size(*(sum(parts) if parts and all(parts) else None for parts in (memory, cpu)))


def _quantity(text: object) -> int:
    """0 for what cannot be read, so that one app's typing error does not stop a fleet."""
    try:
        return quantity_bytes(str(text))
    except ValueError:
        return 0


def revision_of(app: App, name: str, at: int, template: Any) -> Revision:
    """Describe a revision by its main container: the one named after the app, or the first."""
    containers = template.get("containers") or [{}]
    main = next((one for one in containers if one.get("name") == app.id.name), containers[0])
    size = _size(template)
    release = describe_release(
        name,
        at,
        image=main.get("image"),
        command=[*(main.get("command") or []), *(main.get("args") or [])],
        environment={
            variable["name"]: None if variable.get("secretRef") else variable.get("value") or ""
            for variable in main.get("env") or []
        },
        limit_bytes=size.limit_bytes,
        request_bytes=size.limit_bytes,
    )
    return Revision(release, size)
