"""A resource's metrics, as `az monitor metrics list` prints them."""

import re
from dataclasses import replace
from typing import Any

from lowtide.sources.azure.replies import WORKING_SET, AppMetrics, parse_metrics
from lowtide.sources.files.errors import MAX_SIZE_BYTES, quote
from lowtide.sources.files.labels import clean_name, read_tags, words
from lowtide.sources.files.parsed_file import Draft
from lowtide.types import History, Metric, Release, Series, Span, Stat, WorkloadKey
from lowtide.units import InputError

FORMAT = "Azure Monitor JSON"

_OTHER_RESOURCE = re.compile(
    r"/resourcegroups/([^/]+)/providers/(?!microsoft\.app/containerapps/)[^/]+/[^/]+/([^/]+)"
)


def recognises(node: dict[str, Any]) -> bool:
    metrics = node.get("value")
    return "timeseries" in node or (
        isinstance(metrics, list)
        and any(isinstance(metric, dict) and "timeseries" in metric for metric in metrics)
    )


def read(node: dict[str, Any], _name: str, draft: Draft) -> None:
    reply = {"value": [node]} if "timeseries" in node else node  # As `--query value` leaves it.
    of_apps = []
    for metric in reply["value"]:
        if resource := _OTHER_RESOURCE.search(metric["id"].lower()):
            _read_other(metric, {"scope": resource[1], "workload": resource[2]}, draft)
        else:
            of_apps.append(metric)
    for app, metrics in parse_metrics(reply | {"value": of_apps}).items():
        if code := metrics.failures.get(WORKING_SET):
            raise InputError(f"Azure gave {code!r} for {app.name}'s memory. Run the query again.")
        memory = [one for one in metrics.series if one.metric is Metric.WORKING_SET]
        if any(one.values.max() >= MAX_SIZE_BYTES for one in memory):
            raise InputError(f"{app.name} has a value that is no size of memory. Export it again.")
        if not memory:
            draft.notes.append(f"{app.name} has no average or maximum of {WORKING_SET} here.")
        elif not any(one.replica for one in memory):
            draft.notes.append(
                f"{app.name} is not split by replica, so restarts and outliers are blurred. "
                "Export it with --dimension podName."
            )
        if metrics.series:
            history = _history(app.key, metrics)
            draft.histories.append(history)
            draft.rows += sum(len(one.times) for one in history.levels(Metric.WORKING_SET).values())


def _read_other(metric: dict[str, Any], names: dict[str, str], draft: Draft) -> None:
    """Read a memory metric of another kind of resource, such as App Service."""
    name = metric["name"]["value"]
    label = read_tags({"__name__": name})
    if label.not_memory or metric.get("unit") != "Bytes" or "memory" not in words(name):
        draft.left_out.append(quote(name))
        return
    if (code := metric.get("errorCode") or "Success") != "Success":
        raise InputError(f"Azure gave {quote(code)} for {quote(name)}. Run the query again.")
    draft.sizes.mark = "point"
    for one in metric["timeseries"]:
        split = {by["name"]["value"].lower(): by["value"] for by in one.get("metadatavalues") or []}
        own = {"container": split.pop("containername", ""), "replica": "/".join(split.values())}
        label = replace(label, names={role: clean_name(it) for role, it in (names | own).items()})
        times = draft.times.read([point["timeStamp"] for point in one["data"]])
        draft.rows += len(times)
        for aggregation, stat in (("average", Stat.MEAN), ("maximum", Stat.MAX)):
            cells = [point.get(aggregation) or "" for point in one["data"]]
            if any(cells):
                sizes = draft.sizes.read(list(map(str, cells)), "B")
                draft.samples.add(replace(label, stat=stat), times, sizes)


def _history(key: WorkloadKey, metrics: AppMetrics) -> History:
    history = History(key)
    for one in metrics.series:
        history.series.append(
            Series(clean_name(one.replica), one.metric, one.times, one.values, one.stat)
        )
    starts: dict[str, int] = {}
    for replica, one in history.levels(Metric.WORKING_SET).items():
        if replica and (revision := clean_name(metrics.revisions.get(replica, ""))):
            start, end = int(one.times[0]), int(one.times[-1])
            history.spans.append(Span(replica, start, end, release=revision))
            starts[revision] = min(start, starts.get(revision, start))
    history.releases = [Release(revision, start) for revision, start in starts.items()]
    return history
