"""`lowtide findings`: what `analyze` prints, from stored data."""

import json
from typing import TYPE_CHECKING

import click

from lowtide.cli.stored import org_option, organization_named
from lowtide.cli.workload_table import print_workloads
from lowtide.units import plural

if TYPE_CHECKING:
    from lowtide.accounts.models import Organization

NAMED = 5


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
    _say_what_is_missing(organization)


def _say_what_is_missing(organization: "Organization") -> None:
    from lowtide.fleet.models import Workload
    from lowtide.jobs.models import Job, JobKind

    jobs = Job.of(organization).filter(kind=JobKind.DETECT)
    workloads = Workload.of(organization).order_by("name", "pk")
    failing = workloads.filter(pk__in=jobs.filter(failures__gt=0).values("subject_id"))
    waiting = workloads.filter(pk__in=jobs.filter(failures=0).values("subject_id"), summary=None)
    for rows, state, advice in (
        (waiting, "Not analyzed yet, so not listed", "`lowtide serve` analyzes them."),
        (failing, "Analysis fails, so missing or out of date", "The worker's log says why."),
    ):
        if count := rows.count():
            names = ", ".join(repr(str(one)) for one in rows[:NAMED]) + ", …" * (count > NAMED)
            click.echo(f"{state}: {plural(count, 'workload')} ({names}). {advice}", err=True)
