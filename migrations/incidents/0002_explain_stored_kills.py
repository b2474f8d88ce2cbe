import time
from typing import Any

from django.db import migrations


def explain_stored_kills(apps: Any, schema_editor: object) -> None:
    """Before their raw samples expire, and also for workloads that get no new ones."""
    job, events = apps.get_model("jobs", "Job"), apps.get_model("store", "StoredEvent")
    killed = events._base_manager.values_list("organization", "workload").distinct()
    jobs = [
        job(organization_id=organization, kind="detect", queue="detect", subject_id=workload)
        for organization, workload in killed
    ]
    job._base_manager.bulk_create(jobs, 500, ignore_conflicts=True)
    idle = job._base_manager.filter(kind="detect", due_at=None)
    idle.filter(subject_id__in=killed.values("workload")).update(due_at=int(time.time()))


class Migration(migrations.Migration):
    dependencies = [
        ("incidents", "0001_initial"),
        ("jobs", "0001_initial"),
        ("store", "0002_nodes"),
    ]
    operations = [migrations.RunPython(explain_stored_kills, migrations.RunPython.noop)]
