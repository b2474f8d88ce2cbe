"""Times the weekly email and the Reclaim page for 2,000 workloads, on SQLite.

The demo fleet is analyzed, and its stored results are copied up to that number.
"""

import os
import tempfile
import time
from collections.abc import Callable
from copy import copy
from typing import TYPE_CHECKING

from lowtide.cli.stored import detect_all, organization_named
from lowtide.units import MIB, WEEK

if TYPE_CHECKING:
    from lowtide.accounts.models import Organization

WORKLOADS, TEAMS = 2000, 40
COPY_BYTES = 256 * MIB  # Copies have no samples to chart, so they must not rank first.


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("DATABASE_URL", None)
        os.environ["LOWTIDE_DATA_DIR"] = folder
        organization = organization_named(None)
        _fill(organization)
        _measure(organization)


def _fill(organization: "Organization") -> None:
    from django.db import transaction

    from lowtide.findings.models import Finding
    from lowtide.fleet.models import Alias, Workload
    from lowtide.pipeline.demo import load_demo
    from lowtide.reclaim.models import StoredAdvice
    from lowtide.reclaim.totals import Ledger
    from lowtide.reclaim.trend import TREND_WEEKS, record, tally_of

    now = int(time.time())
    detect_all(organization, load_demo(organization, now))
    originals = list(Workload.of(organization))
    with transaction.atomic():
        for number in range(len(originals), WORKLOADS):
            original = originals[number % len(originals)]
            workload = copy(original)
            workload.pk, workload.name, workload.team = None, f"w{number}", f"t{number % TEAMS}"
            workload.save()
            for model in (Alias, StoredAdvice, Finding):
                for row in model.of(organization).filter(workload=original):
                    vars(row).update(id=None, workload_id=workload.pk, name=workload.name)
                    row.save()
    copies = StoredAdvice.of(organization).exclude(workload__in=originals)
    copies.filter(reclaimable_bytes__gt=COPY_BYTES).update(reclaimable_bytes=COPY_BYTES)
    for weeks in range(1, TREND_WEEKS + 1):
        tally = tally_of(Ledger(organization, Workload.of(organization)))
        record(organization, now - weeks * WEEK, tally)


def _measure(organization: "Organization") -> None:
    from django.test import Client

    from lowtide.accounts.links import local_owner
    from lowtide.reports.message import compose, new_message_id
    from lowtide.reports.models import Subscription
    from lowtide.reports.subscriptions import preview

    client = Client(SERVER_NAME="127.0.0.1")
    client.force_login(local_owner(organization))
    everything = Subscription(organization=organization)
    _time("email", lambda: compose(preview(everything), new_message_id()))
    _time("page", lambda: client.get(f"/o/{organization.slug}/reclaim/").content)
    print(f"The email's HTML is {len(preview(everything).html) // 1000} kB.")


def _time(name: str, make: Callable[[], bytes]) -> None:
    seconds = []
    for _ in range(5):
        start = time.process_time()
        size = len(make())
        seconds.append(time.process_time() - start)
    print(f"{name}: {sorted(seconds)[2]:.3f} CPU seconds (median of 5), {size // 1000} kB")


if __name__ == "__main__":
    main()
