from django.db import migrations, models

KEY = ("workload", "day", "metric", "source", "first", "organization")


def widen_key(apps, schema_editor):
    """Django does not alter a composite key. SQLite has just made the table anew, with this one."""
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.execute(
            "ALTER TABLE store_chunk DROP CONSTRAINT store_chunk_pkey,"
            ' ADD PRIMARY KEY (workload_id, day, metric, source_id, "first", organization_id)'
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
