import time
from typing import Any

from django.db import migrations


def refresh_all(apps: Any, schema_editor: object) -> None:
    """A refresh stores the totals. Retired workloads and old imports would never get another."""
    job, workload = apps.get_model("jobs", "Job"), apps.get_model("fleet", "Workload")
    seen = workload._base_manager.exclude(last_seen=None).values_list("organization", "pk")
    jobs = [
        job(organization_id=organization, kind="detect", queue="detect", subject_id=pk)
        for organization, pk in seen
    ]
    job._base_manager.bulk_create(jobs, 500, ignore_conflicts=True)
    job._base_manager.filter(kind="detect", due_at=None).update(due_at=int(time.time()))


class Migration(migrations.Migration):
    dependencies = [("totals", "0001_initial"), ("jobs", "0001_initial")]
    operations = [migrations.RunPython(refresh_all, migrations.RunPython.noop)]
