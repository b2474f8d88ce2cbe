"""Bytes per sample, and "30-day peak against limit", beside Prometheus and VictoriaMetrics.

    python -m benchmarks.storage [--only lowtide] [FILE...]

All three hold the same samples: those of the files, or else the working set of 1,000 simulated
containers. Lowtide runs on PostgreSQL.
"""

# mypy: allow-untyped-calls

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psycopg

from benchmarks.scale_fleet import JOBS, WORKLOADS, history_of
from lowtide.sources.files.read import read_files
from lowtide.types import History, Ints, Metric, limits_at
from lowtide.units import HOUR
from tests.support.installation import Installation
from tests.support.programs import listening, running
from tests.support.prometheus import backfilled
from tests.support.services import postgresql

SIMULATED_END = 1_790_000_000 // HOUR * HOUR
QUERY = (
    "max by (workload) (max_over_time(memory_bytes[30d]))"
    " / max by (workload) (last_over_time(limit_bytes[1d]))"
)
RUNS = 9
STORES = ("lowtide", "victoria-metrics", "prometheus")
TABLES = ("chunk", "rollup", "replica", "storedspan", "storedevent", "storedrelease")
Fleet = Callable[[], Iterator[History]]


class Exposition:
    """The fleet as text. Limits are there for the last hour only, so they add next to nothing."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet

    def lines(self, ticks_a_second: int = 1) -> Iterator[str]:
        def text(name: str, times: Ints, values: Ints) -> str:
            pairs = zip(values.tolist(), (times * ticks_a_second).tolist(), strict=True)
            return "".join([f"{name} {value} {at}\n" for value, at in pairs])

        for history in self.fleet():
            spans, end = history.spans_by_replica(), _end(history)
            for one in history.series:
                labels = f'{{workload="{history.key.name}",replica="{one.replica}"}}'
                yield text(f"memory_bytes{labels}", one.times, one.values)
                if len(last := one.times[one.times > end - HOUR]):
                    limits = limits_at(spans.get(one.replica, []), last)
                    yield text(f"limit_bytes{labels}", last, limits)


def simulated() -> Iterator[History]:
    for number in range(WORKLOADS + JOBS):
        history = history_of(number, SIMULATED_END)
        history.series = [one for one in history.series if one.metric is Metric.WORKING_SET]
        yield history


def measure_peer(server: str, fleet: Fleet, end: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name, httpx.Client(trust_env=False, timeout=600) as http:
        with backfilled(Exposition(fleet), server, folder=Path(name)) as url:
            if server != "prometheus":
                http.get(f"{url}/internal/force_merge")
                time.sleep(20)  # The merge goes on after the reply.
            query = {"query": QUERY, "time": end}
            figures = _timed(lambda: http.post(f"{url}/api/v1/query", data=query))
        files = (path for path in Path(name, "data").rglob("*") if path.is_file())
        kept = (path for path in files if not {"cache", "wal", "queries.active"} & set(path.parts))
        return figures | {"bytes": sum(path.stat().st_size for path in kept)}


def measure_lowtide(fleet: Fleet) -> dict[str, Any]:
    with ExitStack() as stack:
        database = stack.enter_context(postgresql())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        lowtide = Installation(folder, DATABASE_URL=database.url)
        os.environ.update(lowtide.environment)
        from lowtide.cli.stored import detect_all, organization_named

        organization = organization_named(None)
        from lowtide.fleet.models import SourceKind
        from lowtide.ingest.intake import receive, source_named

        source = source_named(organization, SourceKind.FILE, "fleet.csv")
        detect_all(organization, [receive(source, [one])[0] for one in fleet()])
        connection = stack.enter_context(psycopg.connect(database.url, autocommit=True))
        connection.execute("VACUUM ANALYZE")

        def size(*tables: str) -> int:
            query = "SELECT sum(pg_total_relation_size(name)) FROM unnest(%s::regclass[]) name"
            return int(connection.execute(query, [list(tables)]).fetchall()[0][0])

        headers = {"Authorization": f"Bearer {lowtide.run('token', 'create').stdout.strip()}"}
        web = [*lowtide.command, "serve", "--only", "web"]
        stack.enter_context(running(web, lambda: listening(lowtide.port)))
        http = stack.enter_context(httpx.Client(trust_env=False, timeout=60, headers=headers))
        return _timed(lambda: http.get(f"{lowtide.url}/api/v1/workloads?limit=2000")) | {
            "bytes": size("store_chunk", "store_replica"),
            "rollup_bytes": size("store_rollup"),
            "span_bytes": size("store_storedspan"),
            "all_bytes": size(*(f"store_{name}" for name in TABLES)),
        }


def _timed(ask: Callable[[], httpx.Response]) -> dict[str, Any]:
    seconds = []
    for _ in range(RUNS):
        began = time.perf_counter()
        reply = ask().raise_for_status()
        seconds.append(time.perf_counter() - began)
    rows = reply.json().get("items") or reply.json()["data"]["result"]
    return {"workloads": len(rows), "median_ms": round(1000 * statistics.median(seconds), 1)}


def _end(history: History) -> int:
    return max(int(one.times[-1]) for one in history.series)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", choices=STORES)
    parser.add_argument("files", nargs="*")
    given = parser.parse_args()
    files = read_files(given.files) if given.files else None
    fleet: Fleet = simulated if files is None else lambda: iter(files)
    sizes = np.array([(sum(len(s.times) for s in one.series), _end(one)) for one in fleet()])
    samples, end = int(sizes[:, 0].sum()), int(sizes[:, 1].max())
    for name in [given.only] if given.only else STORES:
        figures = measure_lowtide(fleet) if name == "lowtide" else measure_peer(name, fleet, end)
        each = {key: round(size / samples, 2) for key, size in figures.items() if "bytes" in key}
        print(json.dumps({"store": name, "samples": samples} | figures | each), flush=True)


if __name__ == "__main__":
    main()
