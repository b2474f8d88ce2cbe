"""One pod's reading from metrics.k8s.io, as `kubectl get --raw` or `get podmetrics` prints it."""

from typing import Any

import numpy as np

from lowtide.sources.files.errors import MAX_SIZE_BYTES, quote
from lowtide.sources.files.labels import Label, clean_name
from lowtide.sources.files.parsed_file import Draft
from lowtide.types import Metric
from lowtide.units import InputError, quantity_bytes

FORMAT = "Kubernetes pod metrics"


def recognises(node: dict[str, Any]) -> bool:
    return "containers" in node and "metadata" in node


def read(node: dict[str, Any], _name: str, draft: Draft) -> None:
    times = draft.times.read([str(node["timestamp"])])
    for container in node["containers"] or []:
        names = {
            "pod": clean_name(node["metadata"]["name"]),
            "namespace": clean_name(node["metadata"].get("namespace", "")),
            "container": clean_name(container["name"]),
        }
        quantity = container["usage"]["memory"]
        size = quantity_bytes(str(quantity))
        if not 0 <= size < MAX_SIZE_BYTES:
            raise InputError(f"{quote(quantity)} is not a size of memory. Export it again.")
        draft.samples.add(Label(names, Metric.WORKING_SET), times, np.array([size], np.float64))
        draft.rows += 1
