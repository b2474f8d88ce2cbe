"""Template tags that show a verdict in a few pixels, on any page."""

from collections.abc import Iterable, Sequence
from typing import Any

from django import template

from lowtide import units
from lowtide.analysis.interval import SMALLEST_EFFECT_PERCENT
from lowtide.analysis.rollouts.pooling import Estimate, Pooled, format_total
from lowtide.analysis.verdicts.result import ComparisonResult, Verdict
from lowtide.changes.models import Comparison
from lowtide.changes.rollouts import named_rollouts
from lowtide.fleet.models import Annotation

register = template.Library()

LIST_REACH_PERCENT = 60.0  # Rows of a list share one scale. Larger changes stop at its edge.
LARGEST_DRAWN_PERCENT = 300
MAX_SUGGESTIONS = 100
Verdicts = dict[tuple[int, int], Comparison]  # By the ids of the annotation and the workload.


def verdicts_on(annotations: Iterable[Annotation], workload_ids: Iterable[int]) -> Verdicts:
    """Load the verdicts that `{% verdict_link %}` reads from the page's `verdicts` context."""
    if not (listed := list(annotations)):
        return {}
    rows = Comparison.of(listed[0].organization_id).filter(
        annotation__in=listed, workload__in=set(workload_ids)
    )
    brief = rows.only("annotation", "workload", "verdict", "final")
    return {(row.annotation_id, row.workload_id): row for row in brief}


@register.inclusion_tag("changes/verdict_link.html", takes_context=True)
def verdict_link(
    context: template.RequestContext, annotation: Annotation, workload_id: int
) -> dict[str, Any]:
    judged = (context.get("verdicts") or {}).get((annotation.pk, workload_id))
    return {
        "request": context["request"],
        "annotation": annotation,
        "workload_id": workload_id,
        "judged": judged if annotation.is_change else None,
    }


@register.inclusion_tag("rollouts/names.html", takes_context=True)
def rollout_names(context: template.RequestContext, id: str = "rollouts") -> dict[str, Any]:
    """A list of suggestions for a field that names a rollout."""
    newest = named_rollouts(context["request"].organization).order_by("-pk")[:MAX_SUGGESTIONS]
    return {"id": id, "names": newest.values_list("name", flat=True)}


@register.filter
def verdict_label(verdict: str) -> str:
    """Label a count of verdicts, which may include both provisional and final ones."""
    return Verdict(verdict).label(final=True)


@register.filter
def signed_percent(percent: float | None) -> str:
    return "–" if percent is None else units.format_percent(percent)


@register.filter
def interval_ends(percents: Sequence[float]) -> str:
    return units.format_interval(*percents)


@register.filter
def worth(saved_bytes: int | None) -> str:
    if not saved_bytes:
        return "–"
    return f"{'saves' if saved_bytes > 0 else 'costs'} {units.format_bytes(abs(saved_bytes))}"


@register.filter
def total_worth(saved_bytes: int | None) -> str:
    """Format a rollout's total saving or cost as its summary sentence does."""
    if not saved_bytes:
        return "–"
    return f"{'saves' if saved_bytes > 0 else 'costs'} {format_total(saved_bytes)}"


@register.filter
def first_sentence(text: str) -> str:
    return "".join(text.partition(". ")[:2]).rstrip()


@register.filter
def later_sentences(text: str) -> str:
    return text.partition(". ")[2]


@register.inclusion_tag("changes/interval.html")
def interval(
    result: ComparisonResult | Estimate | Pooled, among: Sequence[ComparisonResult] = ()
) -> dict[str, Any]:
    """The change and its interval. `among` draws it large, on a scale that fits all of those."""
    if result.change_percent is None or result.interval_percent is None:
        return {}
    least, most, edge = -LIST_REACH_PERCENT, LIST_REACH_PERCENT, 3
    if among:
        shown = [end for one in among for end in one.interval_percent or ()]
        shown += [one.raw_change_percent or 0 for one in among]
        least = min(*shown, -2 * SMALLEST_EFFECT_PERCENT)
        most, edge = min(max(*shown, 2 * SMALLEST_EFFECT_PERCENT), LARGEST_DRAWN_PERCENT), 15
    low, high = result.interval_percent
    values = {"low": low, "high": high, "change": result.change_percent, "zero": 0}
    values |= {"band": -SMALLEST_EFFECT_PERCENT}
    if isinstance(result, ComparisonResult) and result.raw_change_percent is not None:
        values["raw"] = result.raw_change_percent
    shares = {name: min(max((one - least) / (most - least), 0), 1) for name, one in values.items()}
    x = {name: round(edge + (100 - 2 * edge) * share, 1) for name, share in shares.items()}
    return {"result": result, "large": bool(among), "x": x, "band": 2 * (x["zero"] - x["band"])}
