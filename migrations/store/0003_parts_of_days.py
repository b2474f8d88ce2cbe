from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

KEY = ("workload", "day", "first", "metric", "source")


def widen_key(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Django does not alter a composite key. SQLite has just made the table anew, with this one."""
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.execute(
            "ALTER TABLE store_chunk DROP CONSTRAINT store_chunk_pkey,"
            ' ADD PRIMARY KEY (workload_id, day, "first", metric, source_id)'
        )


class Migration(migrations.Migration):
    dependencies = [("store", "0002_nodes")]

    operations = [
        migrations.AddField("fresh", "weight", models.IntegerField(db_default=0)),
        migrations.AddField("chunk", "first", models.IntegerField(db_default=0)),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    "chunk",
                    "pk",
                    models.CompositePrimaryKey(
                        *KEY, blank=True, editable=False, primary_key=True, serialize=False
                    ),
                )
            ]
        ),
        migrations.AddField("chunk", "last", models.IntegerField(db_default=86399)),
        migrations.RunPython(widen_key),
    ]
