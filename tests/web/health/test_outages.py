"""A database that is really locked, full or away."""

import errno
import logging
import resource
import threading
from contextlib import contextmanager

import pytest
from click.testing import CliRunner
from django.db import connection, transaction
from django.test import Client

from lowtide.accounts.models import Organization
from lowtide.cli import stored
from lowtide.cli.main import main
from lowtide.config.logs import JsonFormatter, PlainFormatter
from lowtide.config.outages import AWAY, FULL, LOCKED, limit_lock_waits, outage
from lowtide.fleet.models import Workload
from lowtide.web.middleware import outages
from tests.support.api import Script, batch
from tests.support.programs import free_port
from tests.support.stored import flat

pytestmark = pytest.mark.django_db(transaction=True)


@contextmanager
def locked():
    held, done = threading.Event(), threading.Event()

    def hold():
        with transaction.atomic():  # On SQLite, that is the lock.
            if connection.vendor == "postgresql":
                connection.cursor().execute(
                    "LOCK accounts_organization, fleet_source IN EXCLUSIVE MODE"
                )
            held.set()
            done.wait()
        connection.close()

    (thread := threading.Thread(target=hold)).start()
    held.wait()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def full():
    """No file of this process can grow."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def away():
    """The database's folder is gone, or nothing listens on its port."""
    before = dict(connection.settings_dict)
    connection.close()
    connection.settings_dict.update(NAME=f"{before['NAME']}-gone/database", PORT=free_port())
    try:
        yield
    finally:
        connection.settings_dict.update(before)


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(outages, "LOCK_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(stored, "LOCK_WAIT_SECONDS", 0.01)
    yield
    limit_lock_waits(60)


@pytest.mark.parametrize(
    ("trouble", "reason", "ready"), [(locked, LOCKED, 200), (full, FULL, 503), (away, AWAY, 503)]
)
def test_the_api_pages_and_commands_say_what_is_wrong_until_it_is_over(
    organization, owner, trouble, reason, ready
):
    if (trouble, connection.vendor) == (full, "postgresql"):
        pytest.skip("This process's limit is not the server's.")
    script, body = Script(organization), batch(flat(hours=1))
    owner.raise_request_exception = False
    with trouble():
        pushed = script.client.post("/api/v1/samples", body, "application/json")
        page = owner.post("/o/acme/settings/organization", {"name": "New"})
        command = CliRunner().invoke(main, ["token", "create"], catch_exceptions=False)
        probe = Client().get("/readyz")
    for reply in (pushed, page):
        assert (reply.status_code, reply["Retry-After"]) == (503, "15")
    assert pushed.json() == {"error": {"code": "unavailable", "message": reason}}
    assert reason in page.text
    assert (command.exit_code, command.stdout) == (1, "")
    assert command.stderr.startswith(f"Error: {reason}")
    assert (probe.status_code, probe.text.strip()) == (ready, "ok" if ready == 200 else reason)
    assert (Organization.objects.get().name, Workload.of(organization).count()) == ("Acme", 0)
    assert Client().get("/readyz").status_code == 200
    assert script.send("samples", body)["samples"]


@pytest.mark.parametrize("formatter", [PlainFormatter, JsonFormatter])
def test_the_log_gives_an_outage_one_line(formatter):
    error = OSError(errno.ENOSPC, "No space left on device")
    record = logging.makeLogRecord({"msg": "It failed\nhere", "exc_info": (OSError, error, None)})
    line = formatter([]).format(record)
    assert (f"It failed. {FULL}" in line, "OSError" in line) == (True, False)


def test_a_mistake_in_a_query_is_no_outage():
    with pytest.raises(Exception, match="no_such_table") as raised:
        connection.cursor().execute("SELECT * FROM no_such_table")
    assert outage(raised.value) is None
