"""Gives every change a verdict, and keeps it up to date."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property

import msgspec

from lowtide.analysis.detect import Detection, detect
from lowtide.analysis.model.side import TimeWindow, check_window
from lowtide.analysis.sides import LONGEST_SIDE
from lowtide.analysis.thresholds import Thresholds
from lowtide.analysis.verdicts.change import ChangeJudge
from lowtide.analysis.verdicts.result import ComparisonResult, Verdict
from lowtide.changes.basis import METHOD_VERSION, Basis, ComparisonInputs, SampleTimes
from lowtide.changes.models import EVENTFUL_VERDICTS, Comparison
from lowtide.findings.thresholds import thresholds_for
from lowtide.fleet.annotations import annotations_on
from lowtide.fleet.models import Annotation, AnnotationKind, Workload
from lowtide.store.reading import Window
from lowtide.store.retention import samples_have_expired
from lowtide.types import History
from lowtide.units import DAY, HOUR, InputError, storable

BOUNDARY_KINDS = (AnnotationKind.ALLOCATOR, AnnotationKind.CONFIG)
ROUTINE_GROWTH = 0.05  # A deploy that moved nothing is judged again on this much more time.
SAME_CHANGE_SECONDS = HOUR  # An annotation moved by less has only had its time corrected.
# All but the windows, which a person may be setting while a job judges.
_JUDGED_FIELDS = (
    *("at", "verdict", "decided_at", "change_percent", "cpu_change_percent", "worth_bytes"),
    *("final", "sentence", "basis", "result"),
)

Windows = Mapping[str, Sequence[int]]  # "before", "after" or both, each with its start and end.


def judge_now(
    annotation: Annotation, workload: Workload, windows: dict[str, TimeWindow] | None = None
) -> Comparison:
    """Judge an annotation of any kind on the newest samples.

    `windows` sets "before", "after" or both by hand from now on; an empty one undoes that.
    """
    judge = WorkloadJudge(workload, Window(workload).history())
    rows = Comparison.of(workload.organization_id).filter(annotation=annotation, workload=workload)
    stored = rows.first()
    if windows is not None:
        if stored and judge.has_expired(stored):
            raise InputError(
                "The raw samples behind this verdict have expired, so it stays as it is."
            )
        for side, window in windows.items():
            if not judge.times.count(*check_window(window)):
                raise InputError(f"There are no raw samples in the {side} window.")
    judged = judge.judge(annotation, stored, windows)
    _save(workload, [judged], with_windows=not stored or judged.windows != stored.windows)
    return rows.get()


def comparison_for(annotation: Annotation, workload: Workload) -> Comparison:
    """The stored comparison, unless there is none yet or an edit has outdated it."""
    rows = Comparison.of(workload.organization_id)
    stored = rows.filter(annotation=annotation, workload=workload).first()
    if stored:
        thresholds = thresholds_for(workload.organization_id, workload)
        boundaries = _boundaries(annotations_on(workload).filter(kind__in=BOUNDARY_KINDS))
        asked = _question(annotation, stored.windows, boundaries, thresholds)
        if Basis.load(stored.basis).question == asked:
            return stored
    return judge_now(annotation, workload)


class WorkloadJudge:
    """One workload's samples under its stored thresholds and boundaries, modelled on first use."""

    def __init__(
        self, workload: Workload, history: History, more_boundaries: Iterable[int] = ()
    ) -> None:
        self._workload, self._history = workload, history
        self._annotations = list(annotations_on(workload))
        self._boundaries = [*_boundaries(self._annotations), *more_boundaries]
        self.last_change = max((one.start for one in self._annotations if one.is_change), default=0)
        self.thresholds = thresholds_for(workload.organization_id, workload)

    @cached_property
    def times(self) -> SampleTimes:
        return SampleTimes(self._history)

    @cached_property
    def detection(self) -> Detection:
        """Findings come from here too, so that a step and its verdict read one estimate."""
        return detect(self._history, self.thresholds, self._boundaries)

    def compare(self, at: int, windows: Windows, kind: str = "") -> ComparisonResult:
        sides = {side: (start, end) for side, (start, end) in windows.items()}
        judge = ChangeJudge(
            self._history,
            boundaries=self._boundaries,
            thresholds=self.thresholds,
            detection=self.detection,
        )
        return judge.compare(
            at,
            before=sides.get("before"),
            after=sides.get("after"),
            allocator_change=kind == AnnotationKind.ALLOCATOR,
        )

    def judge_changes(self) -> None:
        """Judge what is new or still open, and any incident or note that someone has compared."""
        workload = self._workload
        rows = Comparison.of(workload.organization_id).filter(workload=workload)
        by_annotation = {one.annotation_id: one for one in rows.defer("result")}
        judged = []
        for annotation in self._annotations:
            if self._is_due(annotation, stored := by_annotation.get(annotation.pk)):
                row = self.judge(annotation, stored)
                if stored and row.windows != stored.windows:
                    _save(workload, [row], with_windows=True)
                else:
                    judged.append(row)
        _save(workload, judged)

    def judge(
        self, annotation: Annotation, stored: Comparison | None, windows: Windows | None = None
    ) -> Comparison:
        if windows is None:
            windows = self._standing_windows(annotation, stored)
        result = self.compare(annotation.start, windows, annotation.kind)
        question = self._question(annotation, windows)
        basis = self.times.basis(question, result)
        if stored and self._would_lose_evidence(stored, question.at, result):
            question = self._question(annotation, stored.windows)
            result, basis = stored.details, replace(Basis.load(stored.basis), question=question)
        decided_at = int(time.time())
        # A verdict changed only by new thresholds or a new method triggers no alert or email.
        if stored and (
            stored.verdict == result.verdict
            or not Basis.load(stored.basis).question.has_same_rules(question)
        ):
            decided_at = stored.decided_at
        return Comparison(
            organization_id=self._workload.organization_id,
            workload=self._workload,
            annotation=annotation,
            at=question.at,
            verdict=result.verdict,
            decided_at=decided_at,
            change_percent=result.change_percent,
            cpu_change_percent=result.cpu_change_percent,
            worth_bytes=result.worth_bytes and storable(result.worth_bytes),
            final=result.final,
            sentence=result.sentence,
            windows=question.windows,
            basis=asdict(basis),
            result=msgspec.to_builtins(result),
        )

    def _question(self, annotation: Annotation, windows: Windows) -> ComparisonInputs:
        return _question(annotation, windows, self._boundaries, self.thresholds)

    def _is_due(self, annotation: Annotation, stored: Comparison | None) -> bool:
        times = self.times
        if stored is None:
            was_running = times.oldest <= annotation.start <= times.newest + DAY
            return annotation.is_change and (was_running or not annotation.fleet_wide)
        basis = Basis.load(stored.basis)
        asked = self._question(annotation, stored.windows)
        if basis.question != asked or times.were_backfilled(basis) or times.were_corrected(basis):
            return True
        if stored.final:
            return False
        if annotation.kind != AnnotationKind.DEPLOY or stored.verdict in EVENTFUL_VERDICTS:
            return True
        return times.newest - basis.newest > ROUTINE_GROWTH * max(basis.newest - stored.at, 0)

    def _standing_windows(self, annotation: Annotation, stored: Comparison | None) -> Windows:
        """The hand-set windows that still apply: none if the annotation has moved."""
        windows = {}
        if stored and stored.at == annotation.start:
            for side, window in stored.windows.items():
                with suppress(InputError):
                    self.compare(stored.at, {side: window})
                    windows[side] = window
        return windows

    def has_expired(self, stored: Comparison) -> bool:
        """A thinned history may have fewer samples than before, though none has expired."""
        basis = Basis.load(stored.basis)
        return self.times.have_expired(basis) and (
            self.times.oldest > basis.start + DAY
            or samples_have_expired(self._workload, basis.start, basis.end)
        )

    def _would_lose_evidence(self, stored: Comparison, at: int, result: ComparisonResult) -> bool:
        moved = abs(at - stored.at) > SAME_CHANGE_SECONDS
        if moved or not self.has_expired(stored):
            return False
        # New samples may still settle an open verdict, or show its relapse. They may not undo one.
        if self.times.newest <= Basis.load(stored.basis).newest:
            return True
        if stored.verdict == Verdict.TOO_EARLY:
            return stored.final or result.change_percent is None
        return stored.final or result.verdict is not Verdict.RELAPSED


def _boundaries(annotations: Iterable[Annotation]) -> list[int]:
    return [one.start for one in annotations if one.kind in BOUNDARY_KINDS]


def _question(
    annotation: Annotation, windows: Windows, boundaries: list[int], thresholds: Thresholds
) -> ComparisonInputs:
    return ComparisonInputs(
        annotation.start,
        annotation.kind,
        {side: list(window) for side, window in windows.items()},
        [at for at in boundaries if abs(at - annotation.start) <= LONGEST_SIDE],
        thresholds.model_dump(exclude_defaults=True),
        METHOD_VERSION,
    )


def _save(workload: Workload, judged: list[Comparison], *, with_windows: bool = False) -> None:
    Comparison.of(workload.organization_id).bulk_create(
        judged,
        batch_size=50,
        update_conflicts=True,
        unique_fields=["annotation", "workload", "organization"],
        update_fields=[*_JUDGED_FIELDS, *["windows"] * with_windows],
    )
