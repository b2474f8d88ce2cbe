import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("alerts", "0001_initial"),
        ("changes", "0002_rollouts"),
        ("fleet", "0003_read_failed_jobs"),
    ]

    operations = [
        migrations.AddField(
            model_name="alert",
            name="rollout",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="changes.rollout",
            ),
        ),
        migrations.AddField(
            model_name="notice",
            name="folded_into",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="alerts.notice",
            ),
        ),
        migrations.AddField(
            model_name="notice",
            name="held",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="notice",
            name="item",
            field=models.JSONField(null=True),
        ),
        migrations.AlterField(
            model_name="alert",
            name="workload",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="fleet.workload",
            ),
        ),
    ]
