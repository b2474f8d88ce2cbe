from typing import Any

from django.db import migrations


def take_off_the_fleet(apps: Any, schema_editor: object) -> None:
    """Alerts that matched no workload explained every workload's steps. Their rows stay."""
    annotations = apps.get_model("fleet", "Annotation")._base_manager
    # One that somebody has compared a workload at is in use.
    marked = annotations.filter(kind="incident", fleet_wide=True, automatic=False, comparisons=None)
    for sender in ("alertmanager:", "azure-monitor:"):
        marked.filter(key__startswith=sender).update(fleet_wide=False)


class Migration(migrations.Migration):
    dependencies = [("api", "0001_initial"), ("changes", "0001_initial")]
    operations = [migrations.RunPython(take_off_the_fleet, migrations.RunPython.noop)]
