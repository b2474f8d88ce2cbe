import time
from datetime import datetime
from typing import Any

from django.db import migrations


def start_threads(apps: Any, schema_editor: object) -> None:
    """A finding's one response becomes its first entry. Its time was not kept."""
    keys: dict[tuple[int, str], str] = {}
    for kind, model, columns in (
        ("token", "api.Token", ("name", "pk")),
        ("user", "accounts.Membership", ("user__email", "user")),
    ):
        rows = apps.get_model(model)._base_manager.values_list("organization", *columns)
        keys |= {(organization, name): f"{kind} {pk}" for organization, name, pk in rows}
    entry = apps.get_model("findings", "ThreadEntry")
    findings = apps.get_model("findings", "Finding")._base_manager.exclude(response="", note="")
    entries = [
        entry(
            organization_id=finding.organization_id,
            finding_id=finding.pk,
            author=finding.responder,
            author_key=keys.get((finding.organization_id, finding.responder), ""),
            action=finding.response or "commented",
            snoozed_until=finding.snoozed_until,
            severity=finding.severity,
            text=finding.note,
        )
        for finding in findings.defer("evidence").iterator()
    ]
    entry._base_manager.bulk_create(entries, 500)


def fill_summaries(apps: Any, schema_editor: object) -> None:
    """With what their documents hold. Restarts come with the refresh asked for here."""
    rows, job = apps.get_model("findings", "Summary")._base_manager, apps.get_model("jobs", "Job")
    parts = ("document__runtime", "document__end", "document__advice__current_request_bytes")
    jobs = []
    for pk, organization, workload, runtime, end, request in list(
        rows.values_list("pk", "organization", "workload", *parts)
    ):
        sampled_at = int(datetime.fromisoformat(end).timestamp()) if end else None
        rows.filter(pk=pk).update(
            runtime=runtime or "", sampled_at=sampled_at, request_bytes=request
        )
        jobs.append(
            job(organization_id=organization, kind="detect", queue="detect", subject_id=workload)
        )
    job._base_manager.bulk_create(jobs, 500, ignore_conflicts=True)
    job._base_manager.filter(kind="detect", due_at=None).update(due_at=int(time.time()))


class Migration(migrations.Migration):
    dependencies = [
        ("findings", "0004_thread_and_restarts"),
        ("api", "0001_initial"),
        ("jobs", "0001_initial"),
    ]
    operations = [
        migrations.RunPython(step, migrations.RunPython.noop)
        for step in (start_threads, fill_summaries)
    ]
