"""A large fleet with 30 days at one minute, on real PostgreSQL, Redis and workers.

python -m benchmarks.scale [--clusters N] [--kills]
"""

# mypy: allow-untyped-calls

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tests.support.installation import Installation
from tests.support.services import postgresql, redis


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=10, help="Of 1,000 containers each.")
    parser.add_argument("--kills", action="store_true", help="Poll, with kills, during the round.")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        postgresql(durable=True) as database,
        redis() as broker,
    ):
        urls = {"DATABASE_URL": database.url, "REDIS_URL": broker.url}
        lowtide = Installation(
            Path(folder), OPENBLAS_NUM_THREADS="1", LOWTIDE_ALLOW_PRIVATE_ADDRESSES="true", **urls
        )
        os.environ.update(lowtide.environment)
        _measure(lowtide, options.clusters, options.kills)


def _measure(lowtide: Installation, clusters: int, with_kills: bool) -> None:
    from lowtide.cli.stored import organization_named

    organization = organization_named(None)
    from benchmarks import scale_pages as pages
    from benchmarks import scale_rounds as rounds
    from benchmarks.scale_site import Site

    site = Site(lowtide, organization)

    def report(name: str, step: Callable[..., object], *arguments: Any) -> None:
        began = time.monotonic()
        figures = step(site, *arguments)
        line = {"containers": site.containers, name: figures}
        print(json.dumps(line | {"took": round(time.monotonic() - began)}), flush=True)

    report("load", Site.load)
    report("copy", Site.multiply, clusters)
    report("load the DaemonSet", Site.load_daemon_set)
    if with_kills:
        report("full round, with polls", rounds.kills_during_a_round)
        report("routine round", rounds.routine_round)
        return
    report("full round, plain", rounds.full_round, site.plain)
    report("full round, the rest", rounds.full_round, site.workloads.exclude(pk__in=site.plain))
    report("storing a minute during compaction", rounds.polls)
    report("routine round", rounds.routine_round)
    report("pages during collection", pages.pages)
    report("the Fleet page's parts", pages.fleet_views)
    report("weekly report", pages.weekly_report)


if __name__ == "__main__":
    main()
