"""`lowtide report`: the weekly email, as a file."""

from pathlib import Path

import click

from lowtide.cli.stored import org_option, organization_named
from lowtide.units import WEEK, InputError, parse_time


@click.command()
@click.option(
    "--until",
    metavar="TIME",
    help="The end of the week. By default now, or the newest sample if it is over a day old.",
)
@click.option(
    "--output",
    "-o",
    metavar="FILE.eml",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write. A mail program opens it.",
)
@click.option("--team", help="Only this team's workloads.")
@click.option("--environment", help="Only this environment's workloads.")
@org_option
def command(
    until: str | None, output: Path, team: str | None, environment: str | None, org: str | None
) -> None:
    """Write the weekly email to a file. Nothing is sent."""
    end = None if until is None else parse_time(until)
    organization = organization_named(org)
    from lowtide.reports.message import compose, new_message_id
    from lowtide.reports.past import latest_week_end, report_until
    from lowtide.reports.week import Week

    end = latest_week_end(organization) if end is None else end
    chosen = {"team": team, "environment": environment}
    filters = {name: value for name, value in chosen.items() if value}
    week = Week(organization, end - WEEK, end, filters=filters)
    if filters and not week.workloads.exists():
        raise InputError(f"No workload belongs to {' and '.join(filters.values())}.")
    report = report_until(week)
    try:
        output.write_bytes(compose(report, new_message_id()))
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}.") from error
    click.echo(f"Wrote {output}, for {week.dates}. {report.subject}", err=True)
