"""A new database is made from the models and an old one by the migrations, so they must agree."""

from django.core.management import call_command
from django.db import connection, migrations
from django.db.migrations.executor import MigrationExecutor


def test_the_migrations_lead_to_todays_models(db):
    call_command("makemigrations", check=True, dry_run=True, verbosity=0)


def test_a_new_database_has_nothing_left_to_migrate_and_misses_no_sql(db):
    executor = MigrationExecutor(connection)
    assert not executor.migration_plan(executor.loader.graph.leaf_nodes())
    steps = [step for one in executor.loader.graph.nodes.values() for step in one.operations]
    assert not [step for step in steps if isinstance(step, migrations.RunSQL)]
