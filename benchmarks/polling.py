"""What the three collectors' benchmarks share: timing one poll, and judging it."""

import json
import resource
import sys
import time
from typing import Any

from lowtide.sources.base import Access, Collector
from lowtide.types import Metric

CONTAINERS, MAX_SECONDS, MAX_MEGABYTES = 5000, 30, 500


def poll(kind: type[Collector[Any]], options: dict[str, str], end: int) -> dict[str, float]:
    """Run this in a fresh process, so that the peak memory is the collector's."""
    access = Access(private_addresses=True)
    collector = kind("benchmark", kind.options_class.model_validate(options), access)
    began, cpu_began = time.monotonic(), time.process_time()
    batches = collector.collect(end - kind.poll_seconds - kind.late_seconds, end)
    histories = (history for batch in batches for history in batch.histories)
    measured = {replica for one in histories for replica in one.levels(Metric.WORKING_SET)}
    return {
        "containers": len(measured),
        "seconds": round(time.monotonic() - began, 1),
        "cpu_seconds": round(time.process_time() - cpu_began, 1),
        "peak_megabytes": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6),
    }


def report(result: dict[str, Any], *, passed: bool = True) -> None:
    print(json.dumps(result))
    within = result["seconds"] < MAX_SECONDS and result["peak_megabytes"] < MAX_MEGABYTES
    sys.exit(0 if passed and within and result["containers"] == CONTAINERS else 1)
