"""All that a comparison's page, its exports and its shared link show."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from lowtide.analysis.effect import Method
from lowtide.analysis.verdicts.result import ComparisonResult, SideSummary
from lowtide.analysis.verdicts.sentences import basis
from lowtide.changes.models import Comparison
from lowtide.exports.comparison import figure_rows, load_exported, sides_of
from lowtide.exports.csv import to_csv
from lowtide.exports.markdown import to_markdown
from lowtide.fleet.annotations import annotations_on, overlapping
from lowtide.fleet.models import Annotation, AnnotationKind, Workload
from lowtide.markup import escape_markdown
from lowtide.store.reading import Window, newest_time
from lowtide.units import DAY, HOUR, InputError, parse_time
from lowtide.web.workload.charts import memory_chart
from lowtide.web.workload.page import MAX_ANNOTATIONS, MAX_RANGE_DAYS
from lowtide.web.workload.stack import stack_chart

MARGIN = 0.08  # Of the range, on each side: room to drag a window wider.
AFTER_RELAPSE = 3 * DAY  # The chart runs on this long, to show where memory ended up.


@dataclass(frozen=True, slots=True)
class ChangeReport:
    """Plain JSON throughout, so that a shared link can keep it."""

    title: str
    results: list[dict[str, Any]]  # Each against the same first side.
    incidents: list[int | None]  # For each side; None where nothing would have recorded one.
    calendar: dict[str, Any] | None

    def context(self) -> dict[str, Any]:
        results = load_exported(self._documents)
        sides = sides_of(results)
        by_age = len(results) == 1 and results[0].method is Method.EQUAL_AGE
        drawing = {
            "calendar": self.calendar,
            "sides": [{"name": side.name, **asdict(side.overlay)} for side in sides],
            "checked": results[0].ages_checked_seconds if by_age else None,
            "limit": sides[-1].figures.limit_bytes,
            "file": self._file_name,
        }
        return {
            "report": self,
            "results": [(one, basis(one)) for one in results],
            "simulated": any(one.simulated for one in results),
            "outcomes": results,
            "measure": results[0].measure.label if results[0].measure else "",
            "sides": [(side, *side_window(side)) for side in sides],
            "rows": list(figure_rows(results)),
            "has_overlay": any(side.overlay.age_seconds for side in sides),
            "drawing": drawing,
        }

    def export(self, form: str) -> HttpResponse:
        if form not in ("md", "csv"):
            raise InputError("A comparison is exported as md or csv.")
        if form == "md":
            title = escape_markdown(self.title)
            text, kind = f"# {title}\n\n{to_markdown(self._documents)}", "markdown"
        else:
            text, kind = to_csv(self._documents), "csv"
        response = HttpResponse(text, content_type=f"text/{kind}; charset=utf-8")
        name = content_disposition_header(True, f"{self._file_name}.{form}")
        response["Content-Disposition"] = name or "attachment"
        return response

    @property
    def _file_name(self) -> str:
        return slugify(self.title)[:80] or "comparison"

    @property
    def _documents(self) -> list[dict[str, Any]]:
        first, *others = self.incidents
        pairs = zip(self.results, others, strict=True)
        return [result | {"incidents": [first, own]} for result, own in pairs]


def change_report(comparison: Comparison, *, shared: bool = False) -> ChangeReport:
    """Build the report. A `shared` one hides other annotations and times outside the comparison."""
    workload, annotation, result = comparison.workload, comparison.annotation, comparison.details
    sides = sides_of([result])
    moments = [comparison.at - HOUR, comparison.at + HOUR]
    if result.relapsed_at:
        moments.append(parse_time(result.relapsed_at) + (0 if shared else AFTER_RELAPSE))
    # A deploy is named after its image, and that is often named after the workload.
    change = str(annotation).removeprefix(f"{workload.name} " * annotation.automatic)
    return ChangeReport(
        f"{workload}: {change}",
        [comparison.document],
        [count_incidents(workload, side, annotation) for side in sides],
        calendar(workload, result, sides, moments, annotation, shared=shared),
    )


def side_window(side: SideSummary) -> tuple[int, int] | tuple[None, None]:
    return (
        (parse_time(side.start), parse_time(side.end)) if side.start and side.end else (None, None)
    )


def count_incidents(
    workload: Workload, side: SideSummary, besides: Annotation | None = None
) -> int | None:
    start, end = side_window(side)
    incidents = annotations_on(workload).filter(kind=AnnotationKind.INCIDENT)
    if start is None or (side.figures.kills_per_day is None and not incidents.exists()):
        return None
    others = incidents.exclude(pk=besides.pk) if besides else incidents
    return others.filter(start__range=(start, end)).count()


def calendar(
    workload: Workload,
    result: ComparisonResult,
    shaded: Sequence[SideSummary],
    moments: Iterable[int] = (),
    subject: Annotation | None = None,
    *,
    shared: bool = False,
) -> dict[str, Any] | None:
    """The chart over the sides and `moments`. Where raw samples have expired, it reads rollups."""
    windows = [side_window(side) for side in (*shaded, result.before, result.after)]
    times = [*moments, *(time for edges in windows for time in edges if time is not None)]
    if not (result.measure and times):
        return None
    margin = 0 if shared else round(MARGIN * (max(times) - min(times)))
    start = max(min(times) - margin, workload.first_seen or 0)
    end = min(max(times) + margin, newest_time(workload) or 0, start + MAX_RANGE_DAYS * DAY)
    if end <= start:
        return None
    summary = getattr(workload, "summary", None)
    replicas = summary.replicas if summary else 1
    window = Window(workload, start, end)
    chart, _ = memory_chart(window, result.measure, replicas)
    chart["stack"] = stack_chart(window, chart["step"])
    chart["limits"] = [[max(a, start), min(b, end), size] for a, b, size in chart["limits"]]
    chart["findings"] = [
        {"id": n, "kind": "side", "label": side.name, "severity": "after" if n % 2 else "before"}
        | {"start": first, "end": last, "line": None}
        for n, (side, (first, last)) in enumerate(zip(shaded, windows, strict=False))
        if first is not None
    ]
    others = overlapping(annotations_on(workload), start, end)
    if subject:
        others = others.exclude(pk=subject.pk)
    if shared or not subject:
        others = others.filter(kind=AnnotationKind.INCIDENT)
    marks = [_mark(one, named=not shared) for one in others.reverse()[:MAX_ANNOTATIONS]]
    chart["annotations"] = [_mark(subject) | {"folded": False}, *marks] if subject else marks
    if result.relapsed_at:
        relapse = {"start": parse_time(result.relapsed_at), "end": None, "folded": False}
        chart["annotations"].append(relapse | {"kind": "warning", "title": "Relapse"})
    return chart


def _mark(annotation: Annotation, *, named: bool = True) -> dict[str, Any]:
    kill = annotation.kind == AnnotationKind.INCIDENT and annotation.automatic
    return {
        "kind": annotation.kind,
        "start": annotation.start,
        "end": None if annotation.is_change else annotation.end,  # The sides are shaded instead.
        "title": str(annotation) if named else annotation.get_kind_display(),
        "folded": annotation.kind == AnnotationKind.DEPLOY or (kill and not annotation.edited),
    }
