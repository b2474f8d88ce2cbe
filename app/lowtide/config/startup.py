"""Brings Django up for a command, with the database migrated."""

import fcntl
import gc
import os

import django
from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

_MIGRATION_LOCK = 0x6C6F7774696465  # "lowtide"; any number that others do not use.


def start_django() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "lowtide.config.settings"
    # Imported objects are never freed, so collecting garbage here only slows the start.
    gc.disable()
    django.setup()
    gc.freeze()
    gc.enable()
    with (settings.DATA_DIR / "migration-lock").open("w") as lock:
        # Several commands, or machines, may start at once.
        fcntl.flock(lock, fcntl.LOCK_EX)
        executor = MigrationExecutor(connection)
        if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
            return
        if connection.vendor == "postgresql":
            connection.cursor().execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
        if not executor.recorder.applied_migrations():
            _create_tables(executor)
        call_command("migrate", verbosity=0, skip_checks=True)
        connection.close()


def _create_tables(executor: MigrationExecutor) -> None:
    """Create the current schema directly: replaying migrations on an empty database is slow."""
    executor.recorder.ensure_schema()
    with connection.schema_editor() as editor:  # One transaction.
        for model in apps.get_models():
            editor.create_model(model)
        for app, name in executor.loader.graph.nodes:
            executor.recorder.record_applied(app, name)
