"""A real Prometheus scrapes /api/v1/metrics at 10,000 containers, each a workload of its own.

python -m benchmarks.metrics [--sqlite] [--workloads N]

One workload is analyzed, and its rows are copied. Every copy has advice, a fifth have an open
finding, and for 30 days a tenth have a verdict a day, and the rest one a week.
"""

# mypy: allow-untyped-calls

import argparse
import json
import os
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import httpx

from lowtide.units import DAY
from tests.support.installation import Installation
from tests.support.programs import wait_for
from tests.support.scraping import query, scrape_job, scraped
from tests.support.services import postgresql

SCRAPES, INTERVAL = 3, "6s"
FIRST_ID = 1000  # Of the copies.


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--sqlite", action="store_true")
    parser.add_argument("--workloads", type=int, default=10_000)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "data").mkdir(mode=0o700)
        urls = {} if options.sqlite else {"DATABASE_URL": stack.enter_context(postgresql()).url}
        lowtide = Installation(folder, **urls)
        os.environ.update(lowtide.environment)
        from lowtide.cli.stored import organization_named

        organization = organization_named(None)
        from lowtide.api.metrics import exposition
        from lowtide.api.models import create_token
        from lowtide.fleet.models import Workload

        verdicts = load(organization, options.workloads)
        began = time.process_time()
        size = len(exposition(organization, Workload.of(organization)))
        cpu = time.process_time() - began
        stack.enter_context(lowtide.web_server())
        job = scrape_job(create_token(organization, "Prometheus"), f"127.0.0.1:{lowtide.port}")
        url = stack.enter_context(scraped([job | {"scrape_interval": INTERVAL}]))
        wait_for(lambda: query(url, f"count_over_time(up[10m]) > {SCRAPES}"))
        (target,) = httpx.get(f"{url}/api/v1/targets", trust_env=False).json()["data"][
            "activeTargets"
        ]
        assert not query(url, "min_over_time(up[10m]) == 0"), target["lastError"] or "One failed."
        ((_, series),) = query(url, "scrape_samples_scraped")
        ((_, durations),) = query(url, "scrape_duration_seconds[10m]")
        first, *later = (round(one, 2) for one in durations)
        figures = {"workloads": options.workloads, "verdicts": verdicts, "series": int(series)}
        seconds = {"first": first, "median": statistics.median(later), "slowest": max(later)}
        costs = {"megabytes": round(size / 1e6, 1), "cpu_seconds": round(cpu, 2)}
        print(json.dumps(figures | costs | {"scrape_duration_seconds": seconds}))


def load(organization: Any, count: int) -> int:
    """Returns the number of verdicts."""
    from django.db import connection

    from lowtide.changes.models import Comparison
    from lowtide.findings.models import Finding
    from lowtide.fleet.models import Coverage, Source
    from tests.support.changes import day, deployed
    from tests.support.stored import analyzed

    count -= 1  # Beside the first.
    first, now = analyzed(organization, deployed([300] * 7 + [400] * 2)), int(time.time())
    Source.of(organization).update(newest_sample=now)
    verdict, finding = first.comparisons.latest("at"), Finding.of(organization).get(start=day(7))
    own, team = f"{FIRST_ID} + n", "'team-' || (n / 100)"
    names = {"name": "'service-' || n", "container": "'app'", "namespace": team}
    copy(first, count, id=own, team=team, **names)
    copy(first.aliases.get(), count, workload_id=own, **names)
    copy(first.summary, count, workload_id=own)
    copy(first.advice, count, workload_id=own, samples_end=now)
    copy(finding, count, workload_id=own, open=f"n < {count // 5}")
    annotation_id = FIRST_ID
    for days in range(30):
        deploys, at = count // 10 if days % 7 else count, f"{now - days * DAY} - n"
        pair = {"workload_id": own, "annotation_id": f"{annotation_id} + n"}
        copy(verdict.annotation, deploys, id=pair["annotation_id"], start=at, key="''")
        copy(Coverage.of(organization).earliest("pk"), deploys, **pair)
        copy(verdict, deploys, at=at, **pair)
        annotation_id += deploys
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE" if connection.vendor == "sqlite" else "VACUUM ANALYZE")
    return Comparison.of(organization).count()


def copy(row: Any, count: int, **changes: object) -> None:
    """Each change is SQL, in which n numbers the copies."""
    from django.db import connection

    kept = [field.column for field in row._meta.concrete_fields if not field.primary_key]
    values, table = {name: f'"{name}"' for name in kept} | changes, row._meta.db_table
    names, last = ", ".join(f'"{name}"' for name in values), count - 1
    with connection.cursor() as cursor:
        cursor.execute(
            f"WITH RECURSIVE ns(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM ns WHERE n < {last})"
            f" INSERT INTO {table} ({names}) SELECT {', '.join(map(str, values.values()))}"
            f" FROM ns, {table} WHERE id = {row.pk}"
        )


if __name__ == "__main__":
    main()
