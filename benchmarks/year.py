"""A year through the real intake, jobs, upkeep, email and alerts, on a moved clock.

    python -m benchmarks.year [--days 365] [--step 1] [--no-twin]

It prints the rows and bytes of every table by month, and each result that retention changed.
Retention is set as on a server, by LOWTIDE_RAW_DAYS and the like.
"""

import argparse
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import pairwise, takewhile
from pathlib import Path
from unittest import mock

if __name__ == "__main__":  # Before any model is imported.
    from lowtide.config.startup import start_django

    folder = tempfile.TemporaryDirectory()
    for name in ("DATABASE_URL", "REDIS_URL", "LOWTIDE_SITE_URL", "EMAIL_URL"):
        os.environ.pop(name, None)
    os.environ["LOWTIDE_DATA_DIR"] = folder.name
    start_django()

from django.apps import apps
from django.conf import settings
from django.db import connection
from django.test import override_settings

from benchmarks.year_fleet import OLD_IMPORT, SERVICES, START, Shape, at, previews
from benchmarks.year_results import Difference, Results, differences, results_of
from lowtide.accounts.models import Organization, Owned
from lowtide.alerts.models import Channel, ChannelKind, Routing
from lowtide.findings.models import Action, Finding
from lowtide.findings.thread import Author, add_entry
from lowtide.fleet.models import SourceKind, Workload
from lowtide.ingest.intake import receive, source_named
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.pipeline.handlers import run_job
from lowtide.pipeline.upkeep import upkeep
from lowtide.reports.models import Subscription
from lowtide.reports.subscriptions import save_subscription
from lowtide.units import DAY, MINUTE, to_datetime

MONTH = 30
Sizes = dict[str, tuple[int, int]]  # Rows and bytes, by table.
NOTHING_EXPIRES = {"RAW_DAYS": 10_000, "ROLLUP_DAYS": 10_000, "HISTORY_DAYS": None}


class Run:
    """One organization's year."""

    def __init__(self, slug: str, shapes: list[Shape]) -> None:
        self.slug, self.shapes, self.now = slug, shapes, START
        self.results: dict[int, Results] = {}
        self.sizes: dict[int, Sizes] = {}
        self.unprompted: dict[int, list[Difference]] = {}  # Changes with no new sample.

    def live(self, days: int, step: int) -> "Run":
        with self._moved_clock():
            self._set_up()
            for first, last in pairwise([*range(0, days, step), days]):
                self._collect(first, last)
                self._acknowledge_leaks()
                self.results[last] = before = results_of(self.organization)
                upkeep(self.organization)
                is_month_end = last // MONTH > first // MONTH or last == days
                self._analyze_again(everything=is_month_end)
                self.unprompted[last] = [
                    one
                    for one in differences(results_of(self.organization), before)
                    if not self._is_deletion(one)
                ]
                if is_month_end:
                    self.sizes[last] = table_sizes()
        return self

    @contextmanager
    def _moved_clock(self) -> Iterator[None]:
        mail = {"EMAIL_BACKEND": "django.core.mail.backends.dummy.EmailBackend"}
        with (
            mock.patch("time.time", self._time),
            mock.patch("django.utils.timezone.now", self._moment),
            override_settings(SMTP_CONFIGURED=True, **mail),
        ):
            yield

    def _time(self) -> int:
        return self.now

    def _moment(self) -> datetime:
        return to_datetime(self.now)

    def _set_up(self) -> None:
        self.organization = Organization.objects.create(name=self.slug, slug=self.slug)
        own = {"organization": self.organization, "name": "SRE"}
        addresses = ["sre@example.com"]
        Channel(**own, kind=ChannelKind.EMAIL, severity=Routing.ALL, recipients=addresses).save()
        save_subscription(Subscription(**own), addresses)
        self.source = source_named(self.organization, SourceKind.PUSH, "Agents")
        if OLD_IMPORT in self.shapes:
            files = source_named(self.organization, SourceKind.FILE, "Last year")
            receive(files, [OLD_IMPORT.history(OLD_IMPORT.deploys[0], 0)])

    def _collect(self, first: int, last: int) -> None:
        self.now = at(last) - MINUTE
        histories = [shape.history(first, last) for shape in self.shapes]
        receive(self.source, [one for one in histories if one.series])
        for _ in range(3):  # Analysis, then grouping, and then what they have to send.
            self.now += 6 * MINUTE
            self._work()

    def _work(self) -> None:
        while job := queue.runnable().filter(organization=self.organization).order_by("pk").first():
            run_job(job.pk)

    def _acknowledge_leaks(self) -> None:
        for finding in Finding.of(self.organization).filter(kind="leak", open=True, response=""):
            add_entry(finding, Author("sre", "user 1"), Action.ACKNOWLEDGED, "On the backlog.")

    def _analyze_again(self, *, everything: bool) -> None:
        """As saving a setting does. A silent workload gets it each week while it expires."""
        workloads = Workload.of(self.organization)
        if not everything:
            is_due = (self.now - START) // DAY % 7 == 0
            silent = self.now - 40 * DAY, self.now - 2 * DAY
            workloads = workloads.filter(last_seen__range=silent) if is_due else workloads.none()
        due = dict.fromkeys(workloads.values_list("pk", flat=True), self.now)
        queue.request(self.organization.pk, JobKind.DETECT, due)
        self._work()

    def _is_deletion(self, change: Difference) -> bool:
        """Upkeep ends a gone workload's alerts and later deletes it, and old history if asked."""
        if settings.HISTORY_DAYS and change.subject.what.startswith(("verdict", "regression")):
            return change.value is None
        if settings.HISTORY_DAYS and change.subject.what.endswith("findings"):
            left, all_ = change.value or "", change.expected or ""
            return all_.endswith(left) and "open" not in all_.removesuffix(left)
        own = Workload.of(self.organization).filter(name=change.subject.workload).first()
        is_alert = change.subject.what.endswith("alert")
        return change.value is None and (not own or (own.retired and is_alert))


def fleet(days: int) -> list[Shape]:
    return [*SERVICES, OLD_IMPORT, *takewhile(lambda one: one.deploys[0] < days, previews())]


def twin_of(run: Run, days: int, step: int) -> Run:
    with override_settings(**NOTHING_EXPIRES):
        return Run("twin", run.shapes).live(days, step)


def table_sizes() -> Sizes:
    """Bytes are of the rows and their indexes, on SQLite."""
    stored: dict[str, int] = {}
    if connection.vendor == "sqlite":
        query = "SELECT tbl_name, sum(payload) FROM dbstat JOIN sqlite_master USING (name)"
        stored = dict(connection.cursor().execute(f"{query} GROUP BY 1").fetchall())
    models = (model for model in apps.get_models() if issubclass(model, Owned))
    sizes = {
        one._meta.db_table: (one.unscoped.count(), stored.get(one._meta.db_table, 0))
        for one in models
    }
    sizes["all tables"] = sum(one[0] for one in sizes.values()), sum(stored.values())
    for file in sorted(Path(settings.DATA_DIR).glob("lowtide.sqlite3*")):
        sizes[file.name] = 0, file.stat().st_size
    return sizes


def print_sizes(run: Run) -> None:
    for column, (title, unit) in enumerate([("Rows", 1), ("KiB", 1024)]):
        print(f"\n{title + ' on day':28}", *(f"{day:6}" for day in run.sizes))
        for table in run.sizes[max(run.sizes)]:
            values = [sizes.get(table, (0, 0))[column] // unit for sizes in run.sizes.values()]
            if any(values):
                print(f"{table:28}", *(f"{value:6}" for value in values))


def print_differences(title: str, by_day: dict[int, list[Difference]]) -> int:
    days = defaultdict(list)
    for day, found in by_day.items():
        for one in found:
            days[one].append(day)
    print(f"\n{title}: {len(days)}")
    for (subject, value, expected), own in sorted(days.items(), key=lambda one: one[0].subject):
        when = f"days {own[0]} to {own[-1]} ({len(own)})"
        print(f"  {subject.workload}, {subject.what}, {when}: {value}, against {expected}")
    return len(days)


def against(run: Run, twin: Run) -> dict[int, list[Difference]]:
    return {day: list(differences(own, twin.results[day])) for day, own in run.results.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--step", type=int, default=1, help="days between two polls")
    parser.add_argument("--no-twin", action="store_true", help="skip the run with no retention")
    options = parser.parse_args()
    run = Run("year", fleet(options.days)).live(options.days, options.step)
    print_sizes(run)
    changed = print_differences("Changed by an expiry, with no new sample", run.unprompted)
    if not options.no_twin:
        twin = twin_of(run, options.days, options.step)
        print_differences("Not as with nothing expired", against(run, twin))
    return bool(changed)


if __name__ == "__main__":
    sys.exit(main())
