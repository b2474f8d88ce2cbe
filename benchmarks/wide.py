"""Peak memory and CPU time of all that reads or writes one very wide workload.

    python -m benchmarks.wide [--replicas 2000] [--days 30] [STEP...]

A DaemonSet at 15 seconds, on SQLite. Its first hour is written and compacted as any other, and
stands for every hour. Each step runs in a process of its own, Django and all.
"""

# mypy: allow-untyped-calls

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from benchmarks.scale_shapes import DAEMON_SET_REPLICAS, daemon_set
from lowtide.cli.stored import organization_named
from lowtide.types import History
from lowtide.units import DAY, HOUR, KIB, MINUTE

RANGES = ("1h", "6h", "24h", "7d", "30d", "1y")
SERIES = ("", "?step=3600", "?step=86400", "?replica={name}", "?replica={name}&step=300")


class Wide:
    def __init__(self, replicas: int, days: int, end: int) -> None:
        self.organization = organization_named(None)
        from lowtide.fleet.models import SourceKind
        from lowtide.ingest.intake import source_named

        self.replicas, self.start, self.end = replicas, end - days * DAY, end
        self.source = source_named(self.organization, SourceKind.PROMETHEUS, "metrics")

    def steps(self) -> dict[str, Callable[[], object]]:
        from lowtide.pipeline.deletion import delete_workloads
        from lowtide.pipeline.refresh import refresh
        from lowtide.store.compaction import compact
        from lowtide.store.deletion import delete_samples
        from lowtide.store.reading import Window

        return {
            "load": self.load,
            "poll": lambda: self.poll(self.end, self.end + HOUR),
            "compact": lambda: compact(self.workload),
            "history": lambda: Window(self.workload).history(),
            "refresh": lambda: refresh(self.workload),
            "poll-again": lambda: self.poll(self.end + HOUR, self.end + HOUR + 2 * MINUTE),
            "page": lambda: self.get("{page}"),
            "days": lambda: self.get("{page}days"),
            **{f"chart-{n}": lambda n=n: self.get(f"{{page}}chart?range={n}") for n in RANGES},  # type: ignore[misc]
            "api-series": lambda: [self.get(f"{{api}}/series{query}") for query in SERIES],
            "api-workload": lambda: self.get("{api}"),
            "delete-source": lambda: delete_samples(self.workload, self.source.pk + 1),
            "delete": lambda: delete_workloads(self.organization.pk, [self.workload.pk]),
        }

    @property
    def workload(self) -> Any:
        from lowtide.fleet.models import Workload

        return Workload.of(self.organization).get()

    def poll(self, start: int, end: int) -> None:
        from lowtide.ingest.intake import receive

        for first in range(start, end, 5 * MINUTE):
            for history in daemon_set(first, min(first + 5 * MINUTE, end), self.replicas):
                receive(self.source, [self._same_pods(history)])

    def load(self) -> None:
        from lowtide.store.buckets import Buckets
        from lowtide.store.compaction import compact
        from lowtide.store.models import Chunk, Replica, Rollup, StoredSpan
        from lowtide.store.samples import Samples

        self.poll(self.start - 1, self.start + HOUR - 1)
        compact(workload := self.workload)
        days = range(self.start // DAY, self.end // DAY)
        for row in list(Chunk.on(workload)):
            copy = _copier(Samples.unpack(row.packed)[0])
            first, last = row.first, row.last
            for hour in range(1, 24 * len(days)):
                row.day, row.packed = days[hour // 24], copy(hour * HOUR)
                row.first, row.last = (at + hour % 24 * HOUR for at in (first, last))
                row.save(force_insert=True)
        for rollup in list(Rollup.on(workload)):
            one = Buckets.unpack(rollup.packed)
            hours = [replace(one, times=one.times + n * HOUR) for n in range(24)]
            whole = Buckets.join(hours).every(HOUR)
            for number, rollup.day in enumerate(days):
                rollup.packed = replace(whole, times=whole.times + number * DAY).pack()
                rollup.save()
        Replica.on(workload).update(last_seen=self.end - 1)
        StoredSpan.on(workload).update(end=self.end - 1)

    def get(self, path: str) -> int:
        from django.test import Client

        from lowtide.accounts.links import local_owner
        from lowtide.api.models import create_token

        workload, client = self.workload, Client(HTTP_HOST="localhost")
        client.force_login(local_owner(self.organization))
        client.cookies["zone"] = "Asia/Kolkata"  # Whose midnight is not on the hour.
        token = create_token(self.organization, f"benchmark {time.time()}")
        url = path.format(
            page=workload.get_absolute_url(),
            api=f"/api/v1/workloads/{workload.pk}",
            name="node-agent-7",
        )
        status = client.get(url, headers={"Authorization": f"Bearer {token}"}).status_code
        assert status in (200, 422), (url, status)  # The API refuses too many points.
        return status

    def _same_pods(self, history: History) -> History:
        """The same pods and release in every poll."""

        def name(replica: str) -> str:
            return f"node-agent-{replica.rpartition('-')[2]}"

        history.series = [replace(one, replica=name(one.replica)) for one in history.series]
        history.spans = [
            one._replace(replica=name(one.replica), started_at=self.start - DAY)
            for one in history.spans
        ]
        history.releases = [replace(one, at=self.start - DAY) for one in history.releases]
        return history


def _copier(samples: Any) -> Callable[[int], bytes]:
    """Packs the samples as they are, but later. Only their times are encoded again."""
    from lowtide.store import codec, columns

    header, lengths = [codec.pack_list(samples.keys), None], columns.counts(samples.lengths)
    gaps = columns.counts(samples.times[1:] - samples.times[:-1])
    values, first = columns.readings(samples.values), int(samples.times[0])
    return lambda later: codec.pack(header, [lengths, [columns.DELTA, first + later, gaps], values])


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--replicas", type=int, default=DAEMON_SET_REPLICAS)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--end", type=int, help="Run the steps here, on LOWTIDE_DATA_DIR.")
    parser.add_argument("steps", nargs="*")
    given = parser.parse_args()
    if given.end:
        steps = Wide(given.replicas, given.days, given.end).steps()
        for name in given.steps:
            began = time.process_time()
            steps[name]()
            seconds = round(time.process_time() - began, 1)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // KIB
            print(json.dumps({"step": name, "cpu_seconds": seconds, "peak_mib": peak}), flush=True)
        return
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("DATABASE_URL", None)
        os.environ["LOWTIDE_DATA_DIR"] = folder
        end = (int(time.time()) - 2 * HOUR) // DAY * DAY
        sizes = [f"--replicas={given.replicas}", f"--days={given.days}", f"--end={end}"]
        every = Wide(given.replicas, given.days, end).steps()
        for name in ["load", *given.steps] if given.steps else every:
            subprocess.run([sys.executable, "-m", "benchmarks.wide", *sizes, name], check=True)


if __name__ == "__main__":
    main()
