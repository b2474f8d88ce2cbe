import django.db.models.deletion
import django.db.models.manager
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0001_initial"),
        ("changes", "0001_initial"),
        ("reclaim", "0003_advise_again"),
    ]

    operations = [
        migrations.AddField(
            model_name="storedadvice",
            name="allocator_gap_bytes",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="storedadvice",
            name="allocator_gap_measured",
            field=models.BooleanField(default=False),
        ),
        migrations.CreateModel(
            name="Prediction",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.BigIntegerField()),
                ("samples", models.BigIntegerField()),
                ("total_bytes", models.BigIntegerField()),
                ("measured", models.BooleanField()),
                (
                    "comparison",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="prediction",
                        to="changes.comparison",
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
            options={
                "abstract": False,
            },
            managers=[
                ("unscoped", django.db.models.manager.Manager()),
            ],
        ),
    ]
