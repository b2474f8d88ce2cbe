import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0001_initial"),
        ("findings", "0003_summary_columns"),
    ]

    operations = [
        migrations.AddField(
            model_name="summary", name="sampled_at", field=models.BigIntegerField(null=True)
        ),
        migrations.AddField(
            model_name="summary", name="sees_restarts", field=models.BooleanField(db_default=False)
        ),
        migrations.AddField(
            model_name="summary", name="restarts", field=models.JSONField(null=True)
        ),
        migrations.CreateModel(
            name="ThreadEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.BigIntegerField(null=True)),
                ("author", models.CharField(max_length=255)),
                ("author_key", models.CharField(blank=True, max_length=30)),
                (
                    "action",
                    models.CharField(
                        choices=[
                            ("commented", "commented"),
                            ("acknowledged", "acknowledged it"),
                            ("snoozed", "snoozed it"),
                            ("expected", "marked it as expected"),
                            ("cleared", "cleared the response"),
                            ("reopened", "reopened it"),
                        ],
                        max_length=20,
                    ),
                ),
                ("snoozed_until", models.BigIntegerField(null=True)),
                ("severity", models.CharField(max_length=10)),
                ("text", models.TextField(blank=True)),
                ("edited", models.BooleanField(default=False)),
                (
                    "finding",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="thread",
                        to="findings.finding",
                    ),
                ),
                (
                    "organization",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.organization",
                    ),
                ),
            ],
            options={"ordering": ["pk"]},
            managers=[("unscoped", django.db.models.manager.Manager())],
        ),
    ]
