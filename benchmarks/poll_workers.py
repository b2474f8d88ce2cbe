"""One poll of a large Prometheus, stored in PostgreSQL by one worker and then by two.

python -m benchmarks.poll_workers [CONTAINERS]
"""

# mypy: allow-untyped-calls

import json
import os
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from benchmarks.poll_prometheus import END, START, TIMES, fleet
from tests.support.installation import Installation
from tests.support.programs import running, wait_for
from tests.support.prometheus import backfilled
from tests.support.services import postgresql, redis


def timed_poll(lowtide: Installation, workers: int, containers: int) -> dict[str, float]:
    from lowtide.fleet.models import ScanPart, Source
    from lowtide.ingest.polling import begin_scan
    from lowtide.ingest.scans import Scan
    from lowtide.jobs.models import Job

    Job.unscoped.all().delete()
    ScanPart.unscoped.all().delete()
    Source.unscoped.update(replicas=containers, watermark=END - 60)
    with ExitStack() as stack:
        started = [
            stack.enter_context(
                running([*lowtide.command, "serve", "--only", process], env=lowtide.environment)
            )
            for process in ["worker"] * workers + ["scheduler"]
        ]
        parents = [psutil.Process(one.pid) for one in started[:workers]]
        wait_for(lambda: all(one.children() for one in parents))
        time.sleep(5)  # Starting up is no part of a poll.
        began, largest = time.monotonic(), 0
        begin_scan(Source.unscoped.get(), Scan(START, END))
        parts = ScanPart.unscoped.filter(end=END)
        count = parts.count()
        while parts.exists():
            with suppress(psutil.NoSuchProcess):  # One that grew too large is replaced.
                sizes = [child.memory_info().rss for one in parents for child in one.children()]
                largest = max([largest, *sizes])
            time.sleep(0.2)
        seconds = time.monotonic() - began
    assert Source.unscoped.get().newest_sample == END
    figures = {"parts": count, "seconds": round(seconds, 1), "worker_mb": round(largest / 1e6)}
    return {"containers": containers, "workers": workers, **figures}


def main() -> None:
    containers = int(sys.argv[1]) if sys.argv[1:] else 10_000
    with (
        tempfile.TemporaryDirectory() as folder,
        postgresql(durable=True) as database,
        redis() as broker,
        backfilled(fleet(containers, TIMES, exports=False)) as url,
    ):
        lowtide = Installation(
            Path(folder),
            DATABASE_URL=database.url,
            REDIS_URL=broker.url,
            LOWTIDE_WORKER_PROCESSES="1",
            LOWTIDE_WORKER_QUEUES="dispatch,collect",
        )
        os.environ.update(lowtide.environment)
        from lowtide.cli.stored import organization_named

        organization = organization_named(None)
        from lowtide.fleet.models import Source

        source = Source(organization=organization, kind="prometheus", name="prod", operator=True)
        source.options = {"url": url}
        source.save()
        timed_poll(lowtide, 2, containers)  # The first also makes the workloads.
        for workers in (1, 2):
            print(json.dumps(timed_poll(lowtide, workers, containers)), flush=True)


if __name__ == "__main__":
    main()
