"""A cgroup's memory.stat, version 1 or 2, as it is or as Docker's API prints it."""

import re
from collections.abc import Iterator

from lowtide.diagnosis.model import Snapshot

NO_LIMIT_BYTES = 2**60  # Version 1 writes "no limit" as a number near 2**63.
_FIGURE = re.compile(r"""\n[ \t"]*+([a-z_]{3,40}+)[ \t":]++(\d{1,20})[ \t,]*+$""", re.MULTILINE)


def read_memory_stat(text: str) -> Iterator[Snapshot]:
    figures = {name: int(value) for name, value in _FIGURE.findall(text)}
    # In version 1, only the totals count the cgroups below this one.
    figures |= {n.removeprefix("total_"): v for n, v in figures.items() if n.startswith("total_")}
    if figures.keys() >= {"anon", "file"}:
        form, anonymous, cache = "cgroup_v2", figures["anon"], figures["file"]
    elif figures.keys() >= {"rss", "cache"}:
        form, anonymous, cache = "cgroup_v1", figures["rss"], figures["cache"]
    else:
        return
    shared = min(cache, figures.get("shmem", 0))  # Counted as cache, but it cannot be dropped.
    slab = figures.get("slab_reclaimable", 0)
    figures.setdefault("slab", slab + figures.get("slab_unreclaimable", 0))
    parts = ("kernel_stack", "pagetables", "percpu", "slab")
    kernel = figures.get("kernel", sum(figures.get(part, 0) for part in parts))
    regions = {
        "other_anonymous": anonymous,
        "files": cache - shared,
        "shared": shared,
        "reclaimable_slab": slab,
        "kernel": max(0, kernel - slab) + figures.get("sock", 0),
    }
    # A capture adds version 2's memory.max as `memory_max`.
    limit = figures.get("hierarchical_memory_limit", figures.get("memory_max", 0))
    yield Snapshot(
        format=form,
        rss_bytes=anonymous,
        anonymous_bytes=anonymous,
        swap_bytes=figures.get("swap"),
        limit_bytes=limit if 0 < limit < NO_LIMIT_BYTES else None,
        regions={name: size for name, size in regions.items() if size},
    )
