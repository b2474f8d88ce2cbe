"""Splits a replica's resident memory into layers that add up to it. NaN is unknown."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lowtide.types import Floats, Metric
from lowtide.units import capitalized
from lowtide.web.workload.replica_samples import Live


class Layer(NamedTuple):
    name: str  # Selects the layer's style in the chart.
    label: str
    values: Floats


def split_layers(
    readings: Mapping[Metric, Floats], live_data: Live, base: Metric, cap: Metric
) -> list[Layer]:
    """Return the layers from the bottom up, leaving out empty ones.

    All but the cache add up to `base`. `cap` is the measure that counts against the limit.
    """
    unknown = np.full(len(live_data.values), np.nan)

    def read(metric: Metric) -> Floats:
        return readings.get(metric, unknown)

    resident, has_heap = read(base), not live_data.by_malloc
    live = np.minimum(live_data.values, resident)  # The rest of it is in swap.
    heap = read(Metric.HEAP_COMMITTED if Metric.HEAP_COMMITTED in readings else Metric.HEAP_USED)
    heap = heap if has_heap else unknown
    # Committed pages are not resident until they are touched, so the heap gets only what is left.
    outside = _known(read(Metric.NON_HEAP)) + _known(read(Metric.BUFFERS))
    spare = np.maximum(np.minimum(heap, resident - outside) - _known(live), 0)
    left = resident - _known(live) - _known(spare)
    free = np.clip(read(Metric.ALLOCATOR_HELD) - read(Metric.ALLOCATOR_USED), 0, left)
    left = left - _known(free)
    is_split = ~np.isnan(heap if has_heap else free + live)

    native = "Native" if has_heap else "Other"
    if base is not Metric.RSS and base is cap:
        native += " and active cache"
    is_whole = np.isnan(live).all() and not is_split.any()
    whole = capitalized(base.label) if is_whole else "Not broken down"
    has_garbage = live_data.has_garbage & has_heap
    # Other measures include part of the cache.
    cache = read(Metric.CACHE) if base is Metric.RSS else unknown
    beyond = np.where(np.isnan(cache), np.maximum(read(cap) - resident, 0), np.nan)
    layers = [
        Layer("live", "Live heap" if has_heap else "In use", np.where(has_garbage, np.nan, live)),
        Layer("uncollected", "Live heap and garbage", np.where(has_garbage, live, np.nan)),
        Layer("heap", "Rest of the heap", np.where(np.isnan(live), np.nan, spare)),
        Layer("whole-heap", "Heap, live part unknown", np.where(np.isnan(live), spare, np.nan)),
        Layer("free", "Held but free", free),
        Layer("native", native, np.where(is_split, left, np.nan)),
        Layer("whole", whole, np.where(is_split, np.nan, left)),
        Layer("cache", "Page cache", cache + 0 * resident),
        Layer("beyond", "Active cache and kernel", beyond),
    ]
    return [layer for layer in layers if np.any(layer.values > 0)]


def _known(values: Floats) -> Floats:
    return np.nan_to_num(values)
