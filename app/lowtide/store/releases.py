"""Turns the releases that sources keep reporting into one timeline, in whatever order they come."""

import json
from dataclasses import asdict

from lowtide.fleet.models import Workload
from lowtide.sources.container_spec import SETTINGS_VERSION
from lowtide.store.models import StoredRelease
from lowtide.store.sql import select
from lowtide.types import Release

_VERSION = "settings_version"  # In a stored spec, beside the fields of Release.


def record_releases(workload: Workload, reports: list[tuple[int, list[Release]]]) -> None:
    """Add (source id, releases seen together) to the workload's timeline."""
    timeline = list(StoredRelease.on(workload).order_by("at", "pk"))
    stored = {row.pk: (row.at, row.latest_at, row.keys, row.spec) for row in timeline}
    for source_id, releases in reports:
        for release in releases:
            spec = {name: value for name, value in asdict(release).items() if value is not None}
            at, keys = spec.pop("at"), {str(source_id): spec.pop("key")}
            if release.settings is not None:
                spec[_VERSION] = SETTINGS_VERSION
            earlier = [row for row in timeline if keys.items() <= row.keys.items() and row.at <= at]
            if len(releases) > 1 and earlier:
                # Beside another release, new replicas of a known one are no rollback yet.
                at = earlier[-1].at
            timeline.append(StoredRelease(at=at, keys=keys, spec=spec))
        timeline = _collapsed(timeline)
    StoredRelease.on(workload).filter(pk__in=stored.keys() - {row.pk for row in timeline}).delete()
    for row in timeline:
        if stored.get(row.pk) != (row.at, row.latest_at, row.keys, row.spec):
            row.organization_id, row.workload_id = workload.organization_id, workload.pk
            row.save()


def read_releases(workload: Workload) -> dict[int, Release]:
    """The timeline, oldest first, keyed by row id."""
    releases = {}
    rows = select(workload, "store_storedrelease", 'id, "at", "keys", spec', 'ORDER BY "at", id')
    for pk, at, keys, text in rows:
        spec = json.loads(text)
        spec.pop(_VERSION, None)
        releases[pk] = Release(key=next(iter(json.loads(keys).values())), at=at, **spec)
    return releases


def read_in_part(workload: Workload) -> set[int]:
    """The ids of releases that were last seen when fewer settings were kept."""
    rows = StoredRelease.on(workload).values_list("pk", "spec")
    return {pk for pk, spec in rows if spec.get(_VERSION) != SETTINGS_VERSION}


def _collapsed(timeline: list[StoredRelease]) -> list[StoredRelease]:
    runs: list[StoredRelease] = []
    latest = [
        StoredRelease(at=row.latest_at, keys=row.keys, spec=row.spec)
        for row in timeline
        if row.latest_at > row.at
    ]
    for row in sorted([*timeline, *latest], key=lambda row: row.at):
        if runs and _same_release(runs[-1], row):
            run = runs[-1]
            run.pk = run.pk or row.pk
            # The earliest values win: a resize in place does not change what was deployed.
            run.keys, run.spec = row.keys | run.keys, row.spec | run.spec
            if _VERSION in row.spec:  # But settings come from the latest versioned report.
                run.spec["settings"] = row.spec["settings"]
        else:
            runs.append(row)
        runs[-1].latest_at = row.at
    return runs


def _same_release(one: StoredRelease, other: StoredRelease) -> bool:
    if shared := one.keys.keys() & other.keys.keys():
        return all(one.keys[source] == other.keys[source] for source in shared)
    if set(one.keys.values()) & set(other.keys.values()):
        return True
    # A source that knows only images uses them as keys, and cannot tell such releases apart.
    image = one.spec.get("image")
    return image == other.spec.get("image") and image in [*one.keys.values(), *other.keys.values()]
