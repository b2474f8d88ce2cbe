"""`lowtide findings`: what `analyze` prints, from stored data."""

import json

import click

from lowtide.cli.stored import org_option, organization_named
from lowtide.cli.workload_table import print_workloads


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
@org_option
def command(as_json: bool, org: str | None) -> None:
    """List each stored workload with its findings and advice, as last analyzed."""
    organization = organization_named(org)
    from lowtide.findings.models import Summary

    order = [f"workload__{part}" for part in ("name", "scope", "namespace", "container")]
    rows = Summary.of(organization).order_by(*order)
    unmeasured = {"growth_bytes_per_day": None, "growth": None}  # 0.1.0 stored neither.
    workloads = [
        {"id": pk, **unmeasured, **document, "running_replicas": running}
        for pk, document, running in rows.values_list("workload", "document", "replicas")
    ]
    if as_json:
        click.echo(json.dumps({"workloads": workloads}, indent=2))
    else:
        print_workloads(workloads)
