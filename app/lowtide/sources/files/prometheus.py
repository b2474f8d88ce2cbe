"""A series from Prometheus's query API, or from VictoriaMetrics's export."""

from dataclasses import replace
from typing import Any

import numpy as np

from lowtide.sources.files.errors import quote
from lowtide.sources.files.labels import Bound, is_no_container, read_heading, read_tags
from lowtide.sources.files.parsed_file import Draft
from lowtide.sources.files.runtimes import is_of_a_runtime
from lowtide.sources.prometheus.rows import LARGEST_VALUE
from lowtide.sources.runtimes.reports import TERMS, ExportedSeries

FORMAT = "Prometheus JSON"


def recognises(node: dict[str, Any]) -> bool:
    return isinstance(node.get("metric"), dict) or (
        isinstance(node.get("values"), list)
        and any(isinstance(one, list) for one in node["values"][:1])
    )


def read(node: dict[str, Any], name: str, draft: Draft) -> None:
    """`name` is the key that the series was filed under, which may say what it is or whose."""
    tags = {
        tag: str(value) for tag, value in (node.get("metric") or {}).items() if value is not None
    }
    if draft.reads_runtimes and is_of_a_runtime(metric := tags.get("__name__", name)):
        _read_runtime(metric, tags, _points(node), draft)
        return
    label, filed_under = read_tags(tags), read_heading(name)
    if label.names:
        filed_under = replace(filed_under, names={})
    label = label.within(filed_under)
    if label.not_memory:
        if not is_no_container(tags):
            draft.left_out.append(quote(tags.get("resource") or tags.get("__name__") or name))
        return
    points = _points(node)
    draft.sizes.mark = "point"
    what = "limits" if label.quantity is Bound.LIMIT else "values"
    times = draft.times.read([str(time) for time, _ in points])
    sizes = draft.sizes.read([str(value) for _, value in points], label.unit, what)
    draft.samples.add(label, times, sizes)
    draft.rows += len(points)


def _points(node: dict[str, Any]) -> list[Any]:
    if "timestamps" in node:
        return list(zip(node["timestamps"], node["values"], strict=True))
    return list(node["values"]) if "values" in node else [node["value"]]


def _read_runtime(metric: str, tags: dict[str, str], points: list[Any], draft: Draft) -> None:
    draft.set_aside.add(metric)
    if metric.lower() not in TERMS:
        draft.left_out.append(quote(metric))
        return
    times = draft.times.read([str(time) for time, _ in points])
    values = np.array([value for _, value in points], np.float64)
    if (usable := (values >= 0) & (values < np.inf)).any():
        sizes = np.minimum(values[usable], LARGEST_VALUE).round().astype(np.int64)
        draft.exported.append(ExportedSeries(metric, tags, times[usable], sizes))
    draft.rows += len(points)
