import time
from typing import Any

from django.db import migrations
from django.db.models import F


def find_rollouts(apps: Any, schema_editor: object) -> None:
    """Named rollouts get their members now. Analysis retitles deploys, and then groups them."""
    job, workload = apps.get_model("jobs", "Job"), apps.get_model("fleet", "Workload")
    member, comparison = (
        apps.get_model("changes", "Member"),
        apps.get_model("changes", "Comparison"),
    )
    named = comparison._base_manager.filter(annotation__switch__isnull=False, member=None).values(
        "organization_id",
        "workload_id",
        "at",
        comparison_id=F("pk"),
        rollout_id=F("annotation__switch__rollout"),
    )
    member._base_manager.bulk_create([member(**row, origin="switch") for row in named], 500)
    jobs = [
        job(organization_id=organization, kind="detect", queue="detect", subject_id=pk)
        for organization, pk in workload._base_manager.values_list("organization", "pk")
    ]
    job._base_manager.bulk_create(jobs, 500, ignore_conflicts=True)
    job._base_manager.filter(kind="detect", due_at=None).update(due_at=int(time.time()))


class Migration(migrations.Migration):
    dependencies = [("changes", "0002_rollouts"), ("jobs", "0001_initial")]
    operations = [migrations.RunPython(find_rollouts, migrations.RunPython.noop)]
