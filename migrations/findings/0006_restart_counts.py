import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("findings", "0005_fill_threads_and_summaries"),
        ("fleet", "0001_initial"),
    ]

    operations = [
        migrations.RemoveField(model_name="summary", name="restarts"),
        migrations.AddField(
            model_name="summary", name="app_rank", field=models.SmallIntegerField(null=True)
        ),
        migrations.AddIndex(
            model_name="summary",
            index=models.Index(fields=["organization", "sampled_at"], name="summary_by_age"),
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(
                fields=["organization", "severity"],
                condition=models.Q(open=True),
                name="open_findings",
            ),
        ),
        migrations.CreateModel(
            name="RestartCount",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("hour", models.BigIntegerField()),
                ("restarts", models.IntegerField()),
                ("oom_kills", models.IntegerField()),
                ("unexplained", models.IntegerField()),
                (
                    "organization",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.organization",
                    ),
                ),
                (
                    "workload",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="fleet.workload",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["workload", "organization", "hour"], name="restart_hours")
                ]
            },
            managers=[("unscoped", django.db.models.manager.Manager())],
        ),
    ]
