"""Keeps a small database as this release makes it, for every later release to read.

    .venv/bin/python -m tests.upgrade.release make

writes releases/VERSION/. Once that version is out, its folder must never change.
"""

import gzip
import hashlib
import json
import os
import re
import sys
import tempfile
from html import unescape
from importlib.metadata import version
from pathlib import Path

RELEASES = Path(__file__).parent / "releases"
SECRET_KEY = "this-key-guards-only-the-test-databases-and-is-no-secret"


def make():
    with tempfile.TemporaryDirectory() as data:
        for name in ("DATABASE_URL", "REDIS_URL", "LOWTIDE_SITE_URL", "EMAIL_URL"):
            os.environ.pop(name, None)
        os.environ.update(LOWTIDE_DATA_DIR=data, LOWTIDE_SECRET_KEY=SECRET_KEY)
        _start()
        from django.apps import apps
        from django.db import connection
        from model_bakery import baker

        from lowtide.accounts.models import Organization
        from lowtide.backups.dump import write_backup
        from lowtide.backups.layout import tables
        from tests.support.populated import populate

        populate(Organization.objects.create(name="Acme", slug="acme"))
        for model in tables(apps).values():
            if not model._base_manager.exists():
                baker.make(model)
        folder, copy = RELEASES / version("lowtide"), Path(data, "copy")
        folder.mkdir(parents=True, exist_ok=True)
        connection.cursor().execute("VACUUM INTO %s", [str(copy)])
        (folder / "lowtide.sqlite3.gz").write_bytes(gzip.compress(copy.read_bytes()))
        with (folder / "backup.gz").open("wb") as file:
            write_backup(file)
        (folder / "facts.json").write_text(json.dumps(_facts(), indent=1) + "\n")


def read():
    """Prints the facts of the database that the environment names, then opens all of its pages."""
    _start()
    from lowtide.accounts.models import Organization
    from lowtide.fleet.models import Workload
    from tests.support.stored import refreshed

    seen = {"facts": _facts()}
    organization = Organization.objects.get(slug="acme")
    seen["pages"] = _open_pages(organization)
    for workload in Workload.of(organization):
        refreshed(workload)
    print(json.dumps(seen))


def digests():
    _start()
    from tests.support.populated import contents

    print(json.dumps(contents()))


def _start():
    from lowtide.config.startup import start_django

    start_django()


def _facts():
    """What must mean the same after any migration."""
    from lowtide.changes.models import Comparison
    from lowtide.findings.models import Finding
    from lowtide.fleet.models import Annotation, Source, Workload
    from lowtide.store.reading import Window
    from lowtide.types import Metric
    from lowtide.units import HOUR
    from tests.support.populated import contents

    def digest(workload):
        window = Window(workload)
        history, hourly = window.history(), window.buckets(Metric.WORKING_SET, HOUR)
        samples = [(one.replica, one.times.tolist(), one.values.tolist()) for one in history.series]
        limits = [(one.replica, one.start, one.end, one.limit_bytes) for one in history.spans]
        events = [(one.at, one.kind, one.replica) for one in history.events]
        releases = [(one.key, one.at) for one in history.releases]
        stored = [samples, hourly.high.tolist(), limits, events, releases]
        return hashlib.sha256(json.dumps(stored).encode()).hexdigest()

    return {
        "rows": {label: count for label, (count, _) in contents().items()},
        "histories": {str(one): digest(one) for one in Workload.unscoped.all()},
        "credentials": {one.name: one.options for one in Source.unscoped.all()},
        "findings": {one.pk: [one.kind, one.start, one.note] for one in Finding.unscoped.all()},
        "annotations": {one.pk: [one.title, one.text] for one in Annotation.unscoped.all()},
        "verdicts": {one.pk: one.details.verdict for one in Comparison.unscoped.all()},
    }


def _open_pages(organization):
    """The status of each page that links lead to."""
    from django.test import Client

    from lowtide.accounts.links import local_owner

    client = Client(headers={"Host": "localhost"})
    client.force_login(local_owner(organization))
    statuses, waiting = {}, {"/o/acme/"}
    while waiting:
        path = waiting.pop()
        response = client.get(path, follow=True)
        statuses[path] = response.status_code
        if response["Content-Type"].startswith("text/html"):
            links = re.findall(r'href="(/o/acme/[^"?#]*)', response.text)
            waiting |= set(map(unescape, links)) - statuses.keys()
    return statuses


if __name__ == "__main__":
    {"make": make, "read": read, "digests": digests}[sys.argv[1]]()
