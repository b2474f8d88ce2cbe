"""The database is SQLite, or with --postgresql a server that is started for the run."""

import gc
import os
import shutil
import signal
import tempfile
from contextlib import ExitStack

import django
import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.support.fixtures", "tests.support.mail"]

# Begun first, so that short tests fill the end and no core waits.
LONG_TESTS = {"end_to_end", "faults", "deploy", "upgrade", "isolation", "backups", "api", "web"}

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--postgresql", action="store_true", help="Run the database tests on it.")


def pytest_configure(config):
    from tests.support.services import postgresql

    # A shell starts background jobs with Ctrl-C ignored, which programs under test would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.set_threshold(20_000)  # At the default, a tenth of the run goes to collecting.
    stack = ExitStack()
    config.add_cleanup(stack.close)
    # A developer's own data and services must never be reached from here.
    for name in list(os.environ):
        if name.endswith(("_SECRET_KEY", "_SITE_URL", "EMAIL_URL")) or name in (
            "DATABASE_URL",
            "REDIS_URL",
        ):
            del os.environ[name]
    if not hasattr(config, "workerinput"):  # One for all workers.
        os.environ["LOWTIDE_TEST_FOLDER"] = stack.enter_context(tempfile.TemporaryDirectory())
    if config.getoption("numprocesses", None):
        return  # Workers would inherit these settings, and then share one database.
    os.environ["LOWTIDE_DATA_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
    os.environ["DJANGO_SETTINGS_MODULE"] = "lowtide.config.settings"
    if not config.pluginmanager.has_plugin("django"):
        return
    if config.option.postgresql:
        os.environ["DATABASE_URL"] = stack.enter_context(postgresql()).url
    django.setup()


def pytest_make_parametrize_id(val, argname):
    """Packed bytes hold the time of packing, and every worker must name a test alike."""
    return argname if isinstance(val, bytes) else None


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: LONG_TESTS.isdisjoint(item.nodeid.split("/")[1:2]))
    if config.option.postgresql:  # The rest do not depend on the database.
        items[:] = [item for item in items if uses_database(item)]


def pytest_collection_finish():
    gc.freeze()  # What is imported stays, and need not be searched again.


def uses_database(item):
    fixtures = {"db", "transactional_db"} & set(item.fixturenames)
    return bool(fixtures or item.get_closest_marker("django_db"))


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    """SQLite in a file, as it really runs, so that threads have connections of their own."""
    from django.conf import settings

    from tests.support.installation import migrated_database

    if settings.EMBEDDED:
        test = settings.DATABASES["default"].setdefault("TEST", {})
        test["NAME"] = str(shutil.copy(migrated_database(), settings.DATA_DIR / "test.sqlite3"))


@pytest.fixture(scope="session")
def django_db_keepdb():
    """Or the migrated copy would be made again. Each run has a folder or a server of its own."""
    return True
