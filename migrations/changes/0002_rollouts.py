import django.db.models.deletion
import django.db.models.manager
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0001_initial"),
        ("changes", "0001_initial"),
        ("findings", "0002_cause"),
        ("fleet", "0003_read_failed_jobs"),
    ]

    operations = [
        migrations.CreateModel(
            name="Difference",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=32)),
                ("subject", models.TextField()),
                ("old", models.TextField()),
                ("new", models.TextField()),
            ],
            options={
                "abstract": False,
            },
            managers=[
                ("unscoped", django.db.models.manager.Manager()),
            ],
        ),
        migrations.CreateModel(
            name="Member",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.BigIntegerField()),
                (
                    "origin",
                    models.CharField(
                        choices=[
                            ("automatic", "Automatic"),
                            ("switch", "Switch"),
                            ("hand", "Hand"),
                        ],
                        max_length=20,
                    ),
                ),
                ("removed", models.BooleanField(default=False)),
            ],
            options={
                "abstract": False,
            },
            managers=[
                ("unscoped", django.db.models.manager.Manager()),
            ],
        ),
        migrations.CreateModel(
            name="Setup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("values", models.JSONField()),
            ],
            options={
                "abstract": False,
            },
            managers=[
                ("unscoped", django.db.models.manager.Manager()),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="rollout",
            name="one_rollout_name",
        ),
        migrations.AddField(
            model_name="rollout",
            name="automatic",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="rollout",
            name="dismissed",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="rollout",
            name="edited",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="rollout",
            name="key",
            field=models.CharField(blank=True, db_default="", max_length=32),
        ),
        migrations.AddField(
            model_name="rollout",
            name="renamed",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="rollout",
            name="split_from",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="splits",
                to="changes.rollout",
            ),
        ),
        migrations.AddField(
            model_name="rollout",
            name="withdrawn",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="share",
            name="rollout",
            field=models.OneToOneField(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="share",
                to="changes.rollout",
            ),
        ),
        migrations.AddConstraint(
            model_name="rollout",
            constraint=models.UniqueConstraint(
                condition=models.Q(("automatic", False)),
                fields=("organization", "name"),
                name="one_name_by_hand",
            ),
        ),
        migrations.AddField(
            model_name="difference",
            name="comparison",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="differences",
                to="changes.comparison",
            ),
        ),
        migrations.AddField(
            model_name="difference",
            name="organization",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="accounts.organization",
            ),
        ),
        migrations.AddField(
            model_name="member",
            name="comparison",
            field=models.OneToOneField(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="member",
                to="changes.comparison",
            ),
        ),
        migrations.AddField(
            model_name="member",
            name="organization",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="accounts.organization",
            ),
        ),
        migrations.AddField(
            model_name="member",
            name="rollout",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="members",
                to="changes.rollout",
            ),
        ),
        migrations.AddField(
            model_name="member",
            name="step",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="findings.finding",
            ),
        ),
        migrations.AddField(
            model_name="member",
            name="workload",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="fleet.workload"
            ),
        ),
        migrations.AddField(
            model_name="setup",
            name="organization",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="accounts.organization",
            ),
        ),
        migrations.AddField(
            model_name="setup",
            name="workload",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="setup",
                to="fleet.workload",
            ),
        ),
    ]
