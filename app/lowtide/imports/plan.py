"""What importing some files would do to what is stored. Nothing is written here."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath

from lowtide.accounts.models import Organization
from lowtide.fleet.models import Alias, Source, SourceKind, Workload
from lowtide.imports.models import details_of, imports_of
from lowtide.ingest.aliases import known_workloads
from lowtide.ingest.intake import MAX_NAME_LENGTH, MOST_AHEAD
from lowtide.jobs import queue
from lowtide.pipeline.deletion import Loss, loss_of
from lowtide.sources.files.elapsed import UNDATED
from lowtide.sources.files.options import FileOptions
from lowtide.sources.files.overlap import are_other_environments, disagree, scoped, spare_scopes
from lowtide.store.reading import Window
from lowtide.types import MEASURES, History, WorkloadKey
from lowtide.units import DAY, HOUR, InputError, iso, plural

NO_SCOPE = "-"


@dataclass(frozen=True, slots=True)
class ImportEffect:
    """What an import would do to one stored workload."""

    is_replaced: bool
    overlaps: list[Source]  # Sources with some of the same replicas at the same time.
    disagrees: list[Source]


@dataclass
class ImportPlan:
    organization: Organization
    files: dict[str, str]  # As in Import.
    options: FileOptions
    histories: list[History]
    scope: str = ""
    replaces: list[Source] = field(default_factory=list)
    effects: dict[WorkloadKey, ImportEffect] = field(default_factory=dict)
    lost: Loss | None = None  # Workloads that are deleted with the replaced imports.
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return ", ".join(PurePath(path).name for path in self.files)

    @cached_property
    def period(self) -> tuple[int, int]:
        starts, ends = zip(*map(period_of, self.histories), strict=True)
        return min(starts), max(ends)

    def effect_on(self, key: WorkloadKey) -> str:
        if not (effect := self.effects.get(key)):
            return "New workload"
        names = ", ".join(one.name for one in effect.overlaps)
        if not names:
            return "Replaces its samples" if effect.is_replaced else "Adds to what is stored"
        differs = any(one in effect.disagrees for one in effect.overlaps)
        return f"{'Differs from' if differs else 'Agrees with'} {names} where they overlap"


def plan_import(
    organization: Organization,
    files: dict[str, str],
    options: FileOptions,
    histories: Sequence[History],
    *,
    scope: str = "",
    replace: int | None = None,
) -> ImportPlan:
    """Without a scope, files that contradict an earlier import are given one of their own."""
    plan = ImportPlan(organization, files, options, list(histories))
    if (newest := plan.period[1]) > queue.now() + MOST_AHEAD:
        raise InputError(f"{iso(newest)} is in the future. Check the clock and --timezone.")
    scope = scope.strip()
    if len(scope) > MAX_NAME_LENGTH or not scope.isprintable():
        raise InputError(f"A scope is one line of up to {MAX_NAME_LENGTH} characters.")
    earlier = {one.pk: one for one in imports_of(organization)}
    if replace is not None and replace not in earlier:
        raise InputError(f"There is no import {replace} to replace.")
    plan.replaces = [
        one for one in earlier.values() if one.pk == replace or _is_repeat_of(plan, one)
    ]
    namesakes = [one for one in earlier.values() if _has_same_path(plan, one)]
    inherited = (one.scope for one in map(details_of, [*plan.replaces, *namesakes]) if one)
    _place(plan, histories, "" if scope == NO_SCOPE else scope or next(inherited, ""), earlier)
    if not scope and (rivals := _rivals(plan, histories)):
        for spare in spare_scopes(next(iter(files))):
            _place(plan, histories, spare, earlier)
            if not _rivals(plan, histories):
                break
        plan.notes.append(
            f"{_titles(rivals)} has a workload of the same name that does not fit this one, so"
            f" this goes under the scope “{plan.scope}”. If it is a correction, import it with"
            f" --replace {rivals[0].pk}. If both are one workload, give --scope {NO_SCOPE}."
        )
    plan.lost = _lost(plan)
    plan.notes += _consequences(plan)
    for twin in (one for one in earlier.values() if _shares_a_file(plan, one)):
        if twin not in plan.replaces:
            said = f"{_titles([twin])} read the same file, and stays."
            plan.notes.append(f"{said} If it was a mistake, import this with --replace {twin.pk}.")
    return plan


def period_of(history: History) -> tuple[int, int]:
    times = [one.times[[0, -1]] for one in history.series if len(one.times)]
    return min(int(first) for first, _ in times), max(int(last) for _, last in times)


def _is_repeat_of(plan: ImportPlan, source: Source) -> bool:
    """Whether an earlier import read these same files, into some of the same workloads."""
    if not ((details := details_of(source)) and _shares_a_file(plan, source)):
        return False
    names = Alias.of(plan.organization).filter(source=source).values_list("name", flat=True)
    if {one.key.name for one in plan.histories}.isdisjoint(names):
        return False
    if set(plan.files.values()).issuperset(details.files.values()):
        return True
    if details.options != plan.options.model_dump(exclude_none=True):
        raise InputError(
            f"{_titles([source])} read one of these files with other options, beside other files."
            " Import all of them again, or delete that import first."
        )
    return False


def _shares_a_file(plan: ImportPlan, source: Source) -> bool:
    details = details_of(source)
    return bool(details and set(plan.files.values()) & set(details.files.values()))


def _is_another_run(plan: ImportPlan, source: Source) -> bool:
    """Runs with no dates all start on one day, so neither continues nor corrects the other."""
    details = details_of(source)
    starts = (details.start if details else 0, period_of(plan.histories[0])[0])
    return all(UNDATED <= start < UNDATED + 30 * DAY for start in starts)


def _is_corrected(plan: ImportPlan, source: Source) -> bool:
    """Whether a file of the same path covers an earlier import's whole period, so corrects it."""
    (start, end), old = plan.period, details_of(source)
    if not old or not _has_same_path(plan, source) or _is_another_run(plan, source):
        return False
    return start <= old.start + HOUR and end >= old.end - HOUR


def _lost(plan: ImportPlan) -> Loss | None:
    """The workloads that replacing would delete, except those imported again in any scope."""
    refilled = {one.key[1:] for one in plan.histories}
    emptied = (one for source in plan.replaces for one in loss_of(source).workloads)
    ids = [one.pk for one in emptied if one.key[1:] not in refilled]
    gone = Workload.of(plan.organization).filter(pk__in=ids)
    return Loss(plan.organization.pk, gone) if ids else None


def _has_same_path(plan: ImportPlan, source: Source) -> bool:
    """Compare absolute paths only: two uploads may each be named memory.csv."""
    details = details_of(source)
    paths = {path for path in plan.files if PurePath(path).is_absolute()}
    return bool(details and not paths.isdisjoint(details.files))


def _place(
    plan: ImportPlan, histories: Sequence[History], scope: str, imports: dict[int, Source]
) -> None:
    plan.scope, plan.histories = scope, scoped(histories, scope)
    ids = known_workloads(plan.organization.pk, {one.key: one for one in plan.histories})
    workloads = Workload.of(plan.organization).in_bulk(ids.values())
    sources = Source.of(plan.organization).in_bulk() | imports
    feeding = defaultdict(set)
    for workload_id, source_id in Alias.of(plan.organization).values_list("workload", "source"):
        feeding[workload_id].add(source_id)
    plan.effects, replaced = {}, {one.pk for one in plan.replaces}
    for history in plan.histories:
        if not (workload := workloads.get(ids.get(history.key, 0))):
            continue
        effect = plan.effects[history.key] = ImportEffect(
            bool(feeding[workload.pk] & replaced), [], []
        )
        if not (staying := sorted(feeding[workload.pk] - replaced)):
            continue
        stored = Window(workload, *period_of(history)).by_source(MEASURES)
        replicas = {one.replica for one in history.series if one.metric in MEASURES}
        for source in (sources[pk] for pk in staying):
            old = stored.get(source.pk, History(history.key))
            if any("" in replicas or one.replica in {"", *replicas} for one in old.series):
                effect.overlaps.append(source)
            is_other = are_other_environments(source.name, plan.name) or (
                source in effect.overlaps and _is_another_run(plan, source)
            )
            if is_other or disagree(old, history):
                effect.disagrees.append(source)


def _rivals(plan: ImportPlan, unscoped: Sequence[History]) -> list[Source]:
    """Earlier imports whose workloads only share a name with these."""
    return list(
        {
            source.pk: source
            for own, placed in zip(unscoped, plan.histories, strict=True)
            if not own.key.scope and (effect := plan.effects.get(placed.key))
            for source in effect.disagrees
            if source.kind == SourceKind.FILE
            and not (source.deleted or _is_corrected(plan, source))
        }.values()
    )


def _consequences(plan: ImportPlan) -> list[str]:
    notes = [f"It replaces {_titles(plan.replaces, 'import')}."] if plan.replaces else []
    if plan.lost:
        notes[0] += f" {plan.lost.sentence}"
    overlaps = {one.pk: one for effect in plan.effects.values() for one in effect.overlaps}
    if files := [one for one in overlaps.values() if one.kind == SourceKind.FILE]:
        notes.append(
            f"Where it overlaps {_titles(files, 'import')}, the new samples are read. The old ones"
            " are kept, and return if this import is deleted."
        )
    if live := [one.name for one in overlaps.values() if one not in files and not one.deleted]:
        notes.append(f"Where it overlaps {', '.join(live)}, that source is read, and not the file.")
    return notes


def _titles(sources: Sequence[Source], word: str = "Import") -> str:
    more = f" and {plural(len(sources) - 1, 'other')}" if sources[1:] else ""
    return f"{word} {sources[0].pk} ({sources[0].name}){more}"
