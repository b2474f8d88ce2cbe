"""Store histories from any source as workloads and samples, and queue their refreshes."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from django.db import transaction
from django.db.models import Q

from lowtide.accounts.models import Organization
from lowtide.analysis.model.measures import LARGEST_MACHINE
from lowtide.fleet.models import LIVE_KINDS, Alias, Source, SourceKind, Workload
from lowtide.ingest.aliases import Known, resolve
from lowtide.ingest.overrides import OverrideWriter, set_labelled_team
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.store import fresh
from lowtide.types import ContainerRole, History, Profile
from lowtide.units import HOUR, MINUTE, InputError

MAX_NAME_LENGTH = 255  # Kubernetes names end at 253.
# Analysis ends at the newest sample, so a sample from the future would hide the present.
MOST_AHEAD = HOUR
LATE_SECONDS = HOUR  # A poll reaches this far back. What arrives later than that is backfill.
# Detection is spread out so that it takes about the same share of a core in any fleet.
SECONDS_PER_WORKLOAD = 2
QUICKEST_ROUND, SLOWEST_ROUND = 5 * MINUTE, HOUR
NEW_SHARE = 0.02  # A short history is refreshed as soon as it has grown by this share.
# Profile fields from runtime metrics. Only some batches have them, so the digest omits them.
_RUNTIME_FIELDS: dict[str, Any] = dict.fromkeys(("runtime", "allocator", "may_be_jvm"))


def source_named(organization: Organization, kind: SourceKind, name: str) -> Source:
    """Get or create the source for pushed or imported samples."""
    sources = Source.of(organization)
    return sources.get_or_create(organization=organization, kind=kind, name=name, deleted=False)[0]


def name_fault(history: History) -> str | None:
    """Why the history cannot be stored, if it cannot."""
    if not history.key.name.strip():
        return "A workload has no name."
    replicas = {one.replica for one in history.series} | {span.replica for span in history.spans}
    for name in (*history.key, *replicas):
        if len(name) > MAX_NAME_LENGTH or "\0" in name:
            return f"The name {name[:60]!r} is over {MAX_NAME_LENGTH} characters or holds a NUL."
    return None


@transaction.atomic
def receive(source: Source, histories: Sequence[History], *, backfill: bool = False) -> list[int]:
    """Store all of the histories or none. Returns the id of each one's workload.

    Backfill is old data, so it sets the profile only of a workload that no poll has seen (a CronJob
    between runs or an app that is scaled to zero.
    """
    if fault := next(filter(None, map(name_fault, histories)), None):
        raise InputError(fault)
    known = resolve(source, histories)
    now = queue.now()
    active = Workload.of(source.organization_id).filter(retired=False)
    # Counting further would not lengthen the round.
    fleet_size = (active if backfill else active[: SLOWEST_ROUND // SECONDS_PER_WORKLOAD]).count()
    round_seconds = min(max(fleet_size * SECONDS_PER_WORKLOAD, QUICKEST_ROUND), SLOWEST_ROUND)
    writes, overrides = [], OverrideWriter(source)
    due: dict[int, int] = {}
    changed, killed = set(), set()
    # In one order, or two pushes that name the same workloads would deadlock.
    for history in sorted(histories, key=lambda one: known[one.key].workload_id):
        alias = known[history.key]
        overridden = overrides.write(alias.workload_id, alias.profile, history)
        if runtime := _runtime_changes(history.profile, alias.profile, backfill):
            _add_to_profile(source, alias, runtime)
        is_routine = False
        if backfill:
            due_at = now + max(10, fleet_size // 5)
            if not alias.digest:
                _describe(source, alias, _digest(History(history.key), ""), history.profile)
        elif (digest := _digest(history, alias.digest)) != alias.digest:
            _describe(source, alias, digest, history.profile)
            if digest[:8] == alias.digest[:8]:  # The same events, which are stored already.
                history = replace(history, events=[])
            due_at = now - SLOWEST_ROUND  # A change goes ahead of routine refreshes.
        else:
            history = History(history.key, history.series, history.spans)
            covered = (alias.last_seen or 0) - (alias.first_seen or 0)
            period = max(1, min(round_seconds, int(covered * NEW_SHARE)))
            due_at = now + (alias.workload_id * 7919 - now) % period  # A prime scatters the ids.
            is_routine = not (runtime or overridden) and _only_continues(history, alias)
            if _newly_reaches_cap(history, alias):
                due_at, is_routine = now - SLOWEST_ROUND, False
        if not is_routine or source.kind not in LIVE_KINDS:
            changed.add(alias.workload_id)
        if source.kind in LIVE_KINDS and any(one.at > now - LATE_SECONDS for one in history.events):
            killed.add(alias.workload_id)
            due_at = now - SLOWEST_ROUND
        if overridden and not backfill:
            due_at = now - SLOWEST_ROUND
        writes.append((alias.workload_id, history))
        due[alias.workload_id] = min(due_at, due.get(alias.workload_id, due_at))
    fresh.write(source, writes)
    queue.request(
        source.organization_id, JobKind.DETECT, due, routine=due.keys() - changed, urgent=killed
    )
    _note_newest(source, histories)
    return [known[history.key].workload_id for history in histories]


def _only_continues(history: History, alias: Known) -> bool:
    """Whether all samples are recent. Older ones may change past findings and verdicts."""
    since = (alias.last_seen or math.inf) - LATE_SECONDS
    return all(one.times[0] >= since for one in history.series if len(one.times))


def _newly_reaches_cap(history: History, alias: Known) -> bool:
    if not (cap := alias.cap):
        return False
    own = (one.values for one in history.series if one.metric == alias.measure)
    # Analysis drops an impossible sample, so that would be news at every poll.
    return any(len(values) and cap <= values.item(-1) <= LARGEST_MACHINE for values in own)


def _digest(history: History, previous: str) -> str:
    """Eight hex digits each for events, releases, sizes and profile. Absent parts keep theirs."""
    news = (
        sorted(history.events),
        sorted(repr(replace(release, at=0)) for release in history.releases),
        sorted({repr((span.limit_bytes, span.request_bytes)) for span in history.spans}),
        [replace(history.profile, **_RUNTIME_FIELDS)],
    )
    return "".join(
        hashlib.blake2b(repr(said).encode(), digest_size=4).hexdigest()
        if said
        else previous[8 * position : 8 * position + 8] or "0" * 8
        for position, said in enumerate(news)
    )


def _runtime_changes(profile: Profile, stored: dict[str, Any], backfill: bool) -> dict[str, Any]:
    said = {name: getattr(profile, name) for name in _RUNTIME_FIELDS}
    return {
        name: value
        for name, value in said.items()
        if value not in (None, stored.get(name)) and not (backfill and name in stored)
    }


def _describe(source: Source, alias: Known, digest: str, profile: Profile) -> None:
    fields = asdict(replace(profile, **_RUNTIME_FIELDS))
    said = {name: value for name, value in fields.items() if value is not None}
    own = {"blind_spots": said.pop("blind_spots")} if "blind_spots" in said else {}
    Alias.of(source.organization_id).filter(pk=alias.alias_id).update(digest=digest, **own)
    if said:
        _add_to_profile(source, alias, said)


def _add_to_profile(source: Source, alias: Known, said: dict[str, Any]) -> None:
    rows = Workload.of(source.organization_id).filter(pk=alias.workload_id)
    workload = rows.select_for_update(no_key=True).get()
    is_injected = workload.profile.get("role") == ContainerRole.INJECTED
    # Only a Kubernetes source sees pod templates, so another's guess must not overrule it.
    is_guess = is_injected and source.kind != SourceKind.KUBERNETES
    if is_guess and workload.live_sources().filter(kind=SourceKind.KUBERNETES).exists():
        said.pop("role", None)
    if "team" in said:
        set_labelled_team(workload, said.pop("team")[:MAX_NAME_LENGTH])
    environment = said.pop("environment", workload.environment)[:MAX_NAME_LENGTH]
    rows.update(profile=workload.profile | said, team=workload.team, environment=environment)


def _note_newest(source: Source, histories: Sequence[History]) -> None:
    times = [one.times[-1] for history in histories for one in history.series if len(one.times)]
    if times:
        newest = int(max(times))
        older = Q(newest_sample=None) | Q(newest_sample__lt=newest)
        Source.of(source.organization_id).filter(older, pk=source.pk).update(newest_sample=newest)
