"""`lowtide compare`: a verdict on a change, or on variants, from exported files."""

import json
from collections.abc import Callable
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import click

from lowtide.analysis.model.side import TimeWindow
from lowtide.analysis.verdicts.change import compare_change
from lowtide.analysis.verdicts.request import ComparisonRequest, VariantRequest, check_sampled
from lowtide.analysis.verdicts.variants import compare_variants
from lowtide.cli.file_options import file_options, read_and_print_notes
from lowtide.exports.csv import to_csv
from lowtide.exports.markdown import to_markdown
from lowtide.sources.files.options import FileOptions
from lowtide.types import History
from lowtide.units import InputError, parse_time, to_datetime, to_time

Request = ComparisonRequest[str | None]
_NAMES = {
    "at": "--at",
    "variants": "--variant",
    "before": "--before",
    "after": "--after",
    "boundaries": "--boundary",
}
_FLAGS = (
    click.option("--at", metavar="TIME", help="When the change was made."),
    click.option("--workload", metavar="NAME", help="Judge only this workload."),
    click.option("--before", metavar="START..END", help="Set the old side by hand."),
    click.option("--after", metavar="START..END", help="Set the new side by hand."),
    click.option(
        "--boundary",
        "boundaries",
        metavar="TIME",
        multiple=True,
        help="Another allocator or config change, which neither side reaches across.",
    ),
    click.option(
        "--variant",
        "variants",
        metavar="NAME=KIND:VALUE",
        multiple=True,
        help="In place of --at, two or more of replicas:GLOB[,GLOB], workload:NAME, release:KEY "
        "or window:START..END. The first is the baseline.",
    ),
)


def request_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags that `read_request` takes."""
    for flag in reversed(_FLAGS):
        command = flag(command)
    return command


def read_request(flags: dict[str, Any], options: FileOptions) -> Request:
    before, after = (_window(flags[x], options) if flags[x] else None for x in ("before", "after"))
    return Request(
        workload=flags["workload"],
        at=_time(flags["at"], options) if flags["at"] else None,
        before=before,
        after=after,
        boundaries=[_time(text, options) for text in flags["boundaries"]],
        annotation=flags.get("annotation"),
        variants=[_variant(text, flags["workload"], options) for text in flags["variants"]],
        names=_NAMES | ({"annotation": "--annotation"} if "annotation" in flags else {}),
    )


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@request_options
@file_options
@click.option("--json", "form", flag_value="json", help="Print JSON in place of Markdown.")
@click.option("--csv", "form", flag_value="csv", help="Print CSV in place of Markdown.")
def command(files: tuple[Path, ...], options: FileOptions, form: str | None, **flags: Any) -> None:
    """Say whether a change worked, comparing replicas at equal age.

    A time is ISO 8601 or epoch seconds. With no zone it is in --timezone, or UTC.
    """
    request = read_request(flags, options)
    request.require_subject()
    comparisons = compare_histories(read_and_print_notes(files, options)[0], request)
    if form == "json":
        click.echo(json.dumps({"comparisons": comparisons}))
    else:
        click.echo((to_csv if form == "csv" else to_markdown)(comparisons), nl=False)


def compare_histories(histories: list[History], request: Request) -> list[dict[str, Any]]:
    """The comparisons as JSON, as the API serves them."""
    if request.at is None:
        variants = [one.part_of(_only(histories, one)) for one in request.variants]
        return [asdict(one) for one in compare_variants(variants)]
    histories = named(histories, request.workload)
    times = [one.times for history in histories for one in history.series if len(one.times)]
    check_sampled(request.at, min(int(x[0]) for x in times), max(int(x[-1]) for x in times))
    sides: dict[str, Any] = request.windows
    return [
        asdict(compare_change(history, request.at, boundaries=request.boundaries, **sides))
        for history in histories
    ]


def named(histories: list[History], name: str | None) -> list[History]:
    chosen = [history for history in histories if name in (None, history.key.name)]
    if not chosen:
        names = ", ".join(sorted({history.key.name for history in histories})[:20])
        raise InputError(f"There is no workload {name!r}. The files have: {names or 'none'}.")
    return chosen


def _only(histories: list[History], variant: VariantRequest[str | None]) -> History:
    history, *others = named(histories, variant.workload)
    if others:
        fix = "Choose one with --workload."
        raise InputError(f"Variant {variant.name!r} fits several workloads. {fix}")
    return history


def _variant(text: str, workload: str | None, options: FileOptions) -> VariantRequest[str | None]:
    name, _, selector = text.partition("=")
    kind, _, value = selector.partition(":")
    if not name or not value or kind not in ("replicas", "workload", "release", "window"):
        raise InputError(f"{text!r} is not a variant such as canary=replicas:api-7f9*.")
    narrowed: dict[str, Any] = {kind: value}
    if kind == "window":
        narrowed = dict(zip(("start", "end"), _window(value, options), strict=True))
    return replace(VariantRequest(name, workload), **narrowed)


def _window(text: str, options: FileOptions) -> TimeWindow:
    start, separator, end = text.partition("..")
    if not separator:
        raise InputError(f"{text!r} is not a window such as 2026-04-20..2026-04-21T16:00.")
    return _time(start, options), _time(end, options)


def _time(text: str, options: FileOptions) -> int:
    """A time with no zone is in the same one as the file's."""
    time = parse_time(text)
    is_date = "-" in text and datetime.fromisoformat(text.strip().upper()).tzinfo is None
    if options.timezone and is_date:
        return to_time(to_datetime(time).replace(tzinfo=ZoneInfo(options.timezone)))
    return time
