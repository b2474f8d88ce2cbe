import django.db.models.deletion
import django.db.models.manager
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("fleet", "0003_read_failed_jobs"),
    ]

    operations = [
        migrations.CreateModel(
            name="Latest",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("since", models.BigIntegerField()),
                ("until", models.BigIntegerField()),
                ("interval", models.IntegerField()),
                ("used", models.BigIntegerField()),
                ("requested", models.BigIntegerField()),
                ("unrequested", models.BigIntegerField()),
                ("replicas", models.FloatField()),
                ("reserved", models.BigIntegerField()),
                (
                    "organization",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.organization",
                    ),
                ),
                (
                    "workload",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="latest_totals",
                        to="fleet.workload",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
            managers=[
                ("unscoped", django.db.models.manager.Manager()),
            ],
        ),
        migrations.CreateModel(
            name="Block",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "organization",
                        "step",
                        "start",
                        "workload",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("step", models.IntegerField()),
                ("start", models.BigIntegerField()),
                ("used", models.BinaryField()),
                ("requested", models.BinaryField()),
                ("unrequested", models.BinaryField()),
                ("replicas", models.BinaryField()),
                ("unseen", models.BinaryField()),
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
                    models.Index(
                        fields=["workload", "organization"], name="totals_bloc_workloa_03ba0d_idx"
                    )
                ],
            },
            managers=[
                ("unscoped", django.db.models.manager.Manager()),
            ],
        ),
    ]
