import time
from typing import Any

from django.db import migrations


def advise_again(apps: Any, schema_editor: object) -> None:
    """Stored advice may cut a JVM below its heap, so it has no changes to patch until then."""
    job, rows = apps.get_model("jobs", "Job"), apps.get_model("reclaim", "StoredAdvice")
    for row in rows._base_manager.filter(document__has_key="changes").only("document"):
        del row.document["changes"]
        row.save(update_fields=["document"])
    jobs = [
        job(organization_id=organization, kind="detect", queue="detect", subject_id=workload)
        for organization, workload in rows._base_manager.values_list("organization", "workload")
    ]
    job._base_manager.bulk_create(jobs, 500, ignore_conflicts=True)
    job._base_manager.filter(kind="detect", due_at=None).update(due_at=int(time.time()))


class Migration(migrations.Migration):
    dependencies = [("reclaim", "0004_allocator_gaps"), ("jobs", "0001_initial")]
    operations = [migrations.RunPython(advise_again, migrations.RunPython.noop)]
