"""`lowtide source`: adds and lists sources. The flags of each kind come from its options."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click
from pydantic import ValidationError

from lowtide.cli.deletion import delete_source
from lowtide.cli.remote import Command
from lowtide.cli.stored import org_option, organization_named
from lowtide.ingest.kinds import MAX_HISTORY_DAYS
from lowtide.options import Option, faults, options_of
from lowtide.sources.azure.options import AzureOptions
from lowtide.sources.base import Multiline, SourceOptions
from lowtide.sources.kubernetes.options import KubernetesOptions
from lowtide.sources.prometheus.options import PrometheusOptions
from lowtide.units import InputError, iso, plural

KINDS: dict[str, type[SourceOptions]] = {
    "prometheus": PrometheusOptions,
    "kubernetes": KubernetesOptions,
    "azure": AzureOptions,
}
KIND_NAMES = {
    "prometheus": "a Prometheus or a compatible server",
    "kubernetes": "a Kubernetes cluster",
    "azure": "Azure Container Apps",
}
SAVED_ANYWAY = (
    "It saves the source and exits 0 even if the test fails. In a script, follow it with"
    " `lowtide collect --source NAME`, which exits 1 if the source does not work."
)


@click.group()
def command() -> None:
    """Add, list and delete sources."""


@command.group(epilog=SAVED_ANYWAY)
def add() -> None:
    """Add a source, or replace the settings of the one with that name."""


@command.command("list")
@org_option
def list_sources(org: str | None) -> None:
    """Print each source's name, kind, newest sample and error."""
    organization = organization_named(org)
    from lowtide.fleet.models import Source, SourceKind

    sources = Source.of(organization).filter(deleted=False).exclude(kind=SourceKind.FILE)
    for source in sources.order_by("name"):
        newest = iso(source.newest_sample) if source.newest_sample else "no samples"
        stale = "It is stale: no samples are coming." if source.stale else ""
        click.echo("\t".join([source.name, source.kind, newest, source.error or stale]))


@command.command("read-again")
@click.argument("name")
@org_option
def read_again(name: str, org: str | None) -> None:
    """Have a source's history read again, by the worker, its relay or `lowtide collect`."""
    organization = organization_named(org)
    from lowtide.fleet.models import POLLED_KINDS, Source
    from lowtide.ingest.collectors import start_collecting

    sources = Source.of(organization).filter(name=name, kind__in=POLLED_KINDS, deleted=False)
    if not sources:
        raise InputError(f"There is no source named {name!r}. See `lowtide source list`.")
    for source in sources:
        start_collecting(source, read_again=True)
        if not source.backlog:
            raise InputError(f"{source} has no history to read.")
        click.echo(f"{source} will be read again from {iso(min(source.backlog)[0])}.", err=True)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _option(option: Option) -> Callable[[Command], Command]:
    kind: Any = click.Choice(option.choices) if option.choices else str
    if Multiline in option.marks:
        kind = click.File(encoding="utf-8", errors="replace")
    if option.type != "string":
        kind = bool if option.type == "boolean" else int
    default = f"  [default: {option.default}]" if option.default else ""
    return click.option(
        _flag(option.name),
        type=kind,
        is_flag=option.type == "boolean",
        required=option.required,
        # So that a secret need not be in the shell's history or the process list.
        envvar=f"LOWTIDE_SOURCE_{option.name.upper()}" if option.secret else None,
        show_envvar=option.secret,
        help=f"{option.title}. {option.description}" + default,
    )


def source_options(kind: str) -> Callable[[Command], Command]:
    """The flags that describe a source, here and in `lowtide relay`."""
    name = click.option(
        "--name",
        required=True,
        callback=_name,
        help="A name for the source. It also names the cluster, if that has no other name.",
    )
    days = click.IntRange(0, MAX_HISTORY_DAYS)
    flags = [
        name,
        *map(_option, options_of(KINDS[kind])),
        click.option("--history-days", type=days, help="How many days of history to read."),
        click.option("--include", multiple=True, help="Keep only workloads like this: shop/api-*."),
        click.option(
            "--exclude", multiple=True, help="Leave out workloads like this: kube-system."
        ),
    ]
    return lambda command: reduce(lambda inner, flag: flag(inner), reversed(flags), command)


def checked_options(kind: str, flags: dict[str, Any]) -> dict[str, Any]:
    options = {
        option: value.read() if hasattr(value, "read") else value
        for option, value in flags.items()
        if value is not None
    }
    try:
        KINDS[kind].model_validate(options)
    except ValidationError as error:
        lines = (f"{_flag(option)}: {why}" if option else why for option, why in faults(error))
        raise InputError("\n".join(lines)) from None
    return options


def _name(context: click.Context, parameter: click.Parameter, name: str) -> str:
    if not 0 < len(name.strip()) <= 100:
        raise InputError("--name takes 1 to 100 characters.")
    return name.strip()


def _add_kind(kind: str) -> None:
    summary = f"Add {KIND_NAMES[kind]} as a source, and test the connection."

    @add.command(kind, help=f"{summary}\n\n{SAVED_ANYWAY}")
    @source_options(kind)
    @org_option
    def add_source(
        name: str,
        history_days: int | None,
        include: tuple[str, ...],
        exclude: tuple[str, ...],
        org: str | None,
        **flags: Any,
    ) -> None:
        options = checked_options(kind, flags)
        organization = organization_named(org)
        from lowtide.fleet.models import Source
        from lowtide.ingest.collectors import start_collecting
        from lowtide.ingest.preview import preview

        identity: dict[str, Any] = {"kind": kind, "name": name, "deleted": False}
        source = Source.of(organization).filter(**identity).first()
        source = source or Source(organization=organization, **identity)
        source.refuse_if_managed()
        if source.relayed:
            raise InputError(f"A relay feeds {source}. Choose another name, or delete it first.")
        source.operator, source.options = True, options
        source.include, source.exclude = "\n".join(include), "\n".join(exclude)
        earlier_id = source.pk
        start_collecting(source, history_days)
        if earlier_id not in (None, source.pk):
            click.echo(
                "What it read with its earlier settings stays, for times that it does not read"
                f" again. If that was wrong: lowtide source delete {earlier_id} --samples",
                err=True,
            )
        found = preview(source)
        outcome = f"It sees {plural(len(found.replicas), 'workload')} now."
        if found.error:
            outcome = f"It does not work yet: {found.error}"
        click.echo("\n".join([f"Saved {source}. {outcome}", *found.warnings]), err=True)


for _kind in KINDS:
    _add_kind(_kind)
command.add_command(delete_source, "delete")
