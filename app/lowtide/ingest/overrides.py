"""The team, policy and thresholds that a workload's annotations or tags set.

Each source's latest values are kept by level, so a source that cannot see a level erases nothing.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import msgspec
from django.db.models import Q

from lowtide.fleet.models import POLLED_KINDS, Source, SourceKind, Workload
from lowtide.ingest.override_values import TEAM, Override, read_values
from lowtide.jobs import queue
from lowtide.sources.overrides import own_annotations
from lowtide.store.reading import newest_time
from lowtide.types import Declared, History, Level
from lowtide.units import MINUTE

KEY = "overrides"  # In a workload's stored profile.
POLICY_COLUMN = f"profile__{KEY}__settings__policy__value"
OUTDATED_SECONDS = 15 * MINUTE  # Older than the newest sample by more than any clock skew.
MOST_WARNINGS = 5  # For a batch, so that a source's other warnings keep their room.


class Claim(msgspec.Struct):
    at: int
    said: dict[str, str]


class Overrides(msgspec.Struct):
    settings: dict[str, Override] = {}
    mistakes: list[str] = []
    labelled_team: str = ""  # The team from labels, restored when the override is removed.
    claims: dict[int, dict[Level, Claim]] = {}  # By source.


def overrides_of(workload: Workload) -> Overrides:
    return _load(workload.profile)


def set_labelled_team(workload: Workload, team: str) -> None:
    overrides = overrides_of(workload)
    if TEAM in overrides.settings:
        overrides.labelled_team = team
        _dump(workload, overrides)
    else:
        workload.team = team


def mistakes_in(histories: Iterable[History]) -> list[str]:
    """Warnings about invalid overrides. A mistake that many workloads share is listed once."""
    names: dict[str, set[str]] = {}
    for history in histories:
        key = history.key
        for level, said in history.declared.levels.items() if history.declared else ():
            for mistake in read_values(tuple(own_annotations(said).items()), level, key.kind)[1]:
                names.setdefault(mistake, set()).add(f"{key.namespace or key.scope}/{key.name}")
    return [
        min(same) + f" and {len(same) - 1:,} more" * (len(same) > 1) + f": {mistake}"
        for mistake, same in list(names.items())[:MOST_WARNINGS]
    ]


class OverrideWriter:
    """Stores what one batch of a source declares."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def write(self, workload_id: int, profile: dict[str, Any], history: History) -> bool:
        """Whether a setting changed. `profile` is as it was read, with no lock."""
        declared = history.declared or Declared({})  # Another source may have been deleted.
        if KEY not in profile and not any(declared.levels.values()):
            return False
        stored = _load(profile)
        if self._merged(stored, declared, history.key.kind) == stored:
            return False
        rows = Workload.of(self._source.organization_id).select_for_update(no_key=True)
        workload = rows.get(pk=workload_id)
        newest = min(newest_time(workload) or 0, queue.now())
        if declared.at is not None and declared.at < newest - OUTDATED_SECONDS:
            return False
        old = overrides_of(workload)
        new = self._merged(old, declared, history.key.kind)
        labelled = old.labelled_team if TEAM in old.settings else workload.team
        new.labelled_team = labelled
        workload.team = str(new.settings[TEAM].value) if TEAM in new.settings else labelled
        _dump(workload, new)
        workload.save(update_fields=["team", "profile"])
        return new.settings != old.settings

    def _merged(self, stored: Overrides, declared: Declared, kind: str) -> Overrides:
        own = dict(stored.claims.get(self._source.pk, {}))
        at = queue.now() if declared.at is None else min(declared.at, queue.now())
        for level, raw in declared.levels.items():
            said, last = own_annotations(raw), own.get(level)
            if not (said or last) and self._source.kind == SourceKind.PROMETHEUS:
                continue  # kube-state-metrics' allowlist may be hiding the annotations.
            if not last or (last.said != said and last.at <= at):
                own[level] = Claim(at, said)
        known = stored.claims | {self._source.pk: own}
        claims = {pk: known[pk] for pk in self._ranking if known.get(pk)}
        return Overrides(*_in_force(claims, kind), stored.labelled_team, claims)

    @cached_property
    def _ranking(self) -> list[int]:
        """Source ids by precedence, leaving out sources that were deleted with their samples."""
        sources = Source.of(self._source.organization_id).filter(
            Q(deleted=False) | Q(newest_sample__isnull=False), kind__in=POLLED_KINDS
        )
        ranks = [
            (deleted, paused, kind == SourceKind.PROMETHEUS, -pk if deleted else pk, pk)
            for pk, kind, deleted, paused in sources.values_list("pk", "kind", "deleted", "paused")
        ]
        return [rank[-1] for rank in sorted(ranks)]


def _in_force(
    claims: Mapping[int, Mapping[Level, Claim]], kind: str
) -> tuple[dict[str, Override], list[str]]:
    settings: dict[str, Override] = {}
    mistakes: list[str] = []
    for level in Level:
        if claim := next((own[level] for own in claims.values() if level in own), None):
            found, wrong = read_values(tuple(sorted(claim.said.items())), level, kind)
            settings |= found
            mistakes += wrong
    return settings, mistakes


def _load(profile: dict[str, Any]) -> Overrides:
    return msgspec.convert(profile.get(KEY, {}), Overrides, str_keys=True)


def _dump(workload: Workload, overrides: Overrides) -> None:
    workload.profile[KEY] = msgspec.to_builtins(overrides, str_keys=True)
