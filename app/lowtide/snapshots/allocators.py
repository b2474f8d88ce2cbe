"""The allocator that a release asks for, against the one that is really loaded."""

from typing import NamedTuple

from lowtide.diagnosis.libraries import PRELOADED_ALLOCATORS, allocator_of, split_preload
from lowtide.fleet.models import Workload
from lowtide.snapshots.capture import release_key
from lowtide.snapshots.models import Snapshot
from lowtide.store.releases import read_releases
from lowtide.types import Release


class Loaded(NamedTuple):
    allocator: str
    snapshot: Snapshot | None  # The snapshot that shows it, or None if the agent does.
    failed_preload: str | None  # The release's LD_PRELOAD, if that allocator did not load.


def loaded_now(workload: Workload) -> Loaded | None:
    """The loaded allocator, from the agent or else from a snapshot of the newest release."""
    releases = list(read_releases(workload).values())
    newest = releases[-1] if releases else None
    if allocator := workload.profile.get("allocator"):
        return Loaded(allocator, None, _failed_preload(newest, allocator))
    snapshots = Snapshot.of(workload.organization_id).filter(workload=workload)
    recent = snapshots.filter(at__gte=newest.at if newest else 0).exclude(allocator="")
    snapshot = recent.defer("document").order_by("at", "pk").last()
    return loaded_in(snapshot) if snapshot else None


def asked_for(workload: Workload) -> str | None:
    """The allocator that the newest release's LD_PRELOAD names."""
    releases = list(read_releases(workload).values())
    return allocator_of(split_preload(_preload(releases[-1] if releases else None)))


def loaded_in(snapshot: Snapshot) -> Loaded | None:
    if not snapshot.allocator:
        return None
    failed = _failed_preload(_release_of(snapshot), snapshot.allocator)
    return Loaded(snapshot.allocator, snapshot, failed)


def _release_of(snapshot: Snapshot) -> Release | None:
    """The release of the snapshot's replica, or else the newest at the snapshot's time."""
    workload, at = snapshot.workload, snapshot.at
    earlier = [one for one in read_releases(workload).values() if one.at <= at]
    key = release_key(workload, snapshot.replica, at)
    own = [one for one in earlier if one.key == key] or earlier
    return own[-1] if own else None


def _preload(release: Release | None) -> str:
    return (release.settings or {}).get("LD_PRELOAD", "") if release else ""


def _failed_preload(release: Release | None, allocator: str) -> str | None:
    preload = _preload(release)
    asked = allocator_of(split_preload(preload))
    return preload if asked in PRELOADED_ALLOCATORS and asked != allocator else None
