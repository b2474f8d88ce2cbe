"""1,000 containers and then 10,000, for 30 days at one minute, on real PostgreSQL and Redis.

python -m benchmarks.scale [--tenth-only | --fleet-page-only]
"""

# mypy: allow-untyped-calls

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tests.support.installation import Installation
from tests.support.services import postgresql, redis


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        postgresql(durable=True) as database,
        redis() as broker,
    ):
        urls = {"DATABASE_URL": database.url, "REDIS_URL": broker.url}
        lowtide = Installation(Path(folder), OPENBLAS_NUM_THREADS="1", **urls)
        os.environ.update(lowtide.environment)
        from lowtide.cli.stored import organization_named

        organization = organization_named(None)
        from benchmarks.scale_steps import RESULT_TABLES, Bench

        bench = Bench(lowtide, organization)

        def report(name: str, step: Callable[[], object]) -> None:
            began = time.monotonic()
            figures = step()
            line = {"containers": bench.containers, name: figures}
            print(json.dumps(line | {"took": round(time.monotonic() - began)}), flush=True)

        report("load", bench.load)
        if "--fleet-page-only" in sys.argv:
            report("full round", bench.full_round)
            report("copy", lambda: bench.multiply(10, RESULT_TABLES))
            report("the Fleet page's parts", bench.fleet_views)
            return
        report("full round, one worker", lambda: bench.full_round(workers=1))
        for copies in (1,) if "--tenth-only" in sys.argv else (1, 10):
            report("copy", lambda copies=copies: bench.multiply(copies))  # type: ignore[misc]
            report("full round", bench.full_round)
            report("storing a minute during compaction", bench.polls)
            report("routine round", bench.routine_round)
            report("pages during collection", bench.pages)
            report("the Fleet page's parts", bench.fleet_views)
            report("weekly report", bench.weekly_report)
        report("chart of 500 replicas", bench.wide_chart)


if __name__ == "__main__":
    main()
