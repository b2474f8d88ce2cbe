"""A rollout as JSON, and as Markdown and CSV made from that."""

import csv
import io
from dataclasses import astuple, dataclass, fields
from typing import Annotated

from pydantic import Field

from lowtide.analysis.verdicts.result import Verdict
from lowtide.exports.csv import inert
from lowtide.markup import escape_markdown
from lowtide.units import format_bytes, format_interval, format_percent

_SAVED = Field(description="Still saved across replicas; below zero, it costs.")


@dataclass(frozen=True, slots=True)
class ExportedMember:
    workload: str
    container: str | None
    scope: str
    namespace: str
    at: str
    title: str
    verdict: Verdict
    final: bool
    change_percent: float | None
    interval_low_percent: float | None
    interval_high_percent: float | None
    worth_bytes: Annotated[int | None, _SAVED]
    rolled_back: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class ExportedRollout:
    name: str
    automatic: bool
    grouped_by: Annotated[str, Field(description="difference, steps or hand.")]
    dismissed: bool
    simulated: bool
    part: Annotated[str | None, Field(description="The filter, if this is only a part of it.")]
    start: str | None
    end: Annotated[str | None, Field(description="The latest switch.")]
    workloads: Annotated[list[str], Field(description="Of `members`, as in comparisons.")]
    verdict: Verdict
    label: str
    final: bool
    sentence: str
    change_percent: Annotated[float | None, Field(description="Pooled, for a typical workload.")]
    interval_percent: Annotated[list[float] | None, Field(description="Null if grouped by steps.")]
    verdicts: Annotated[dict[str, int], Field(description="How many workloads have each.")]
    rolled_back: Annotated[int, Field(description="How many went back. They are worth nothing.")]
    worth_bytes: Annotated[int | None, _SAVED]
    bill_monthly: Annotated[float, Field(description="Saved on the invoice; below zero, added.")]
    capacity_monthly: Annotated[float, Field(description="The same of room on nodes.")]
    currency: str
    money: Annotated[list[str], Field(description="Those two in words. Never add them together.")]
    method: str
    members: list[ExportedMember]


def rollout_markdown(rollout: ExportedRollout) -> str:
    lead = [f"**{rollout.label}.**", escape_markdown(rollout.sentence)]
    lead += [f"It {one}." for one in rollout.money]
    if rollout.interval_percent:
        lead.append(f"The pooled interval is {format_interval(*rollout.interval_percent)}%.")
    if rollout.part:
        lead.append(f"This is only the part of it with {escape_markdown(rollout.part)}.")
    rows = [
        "| Workload | Where | When | Verdict | Memory | Across replicas |",
        "|---|---|---|---|--:|--:|",
    ]
    for one in rollout.members:
        name = one.workload + f"/{one.container}" * (one.container not in (None, one.workload))
        place = " / ".join(filter(None, (one.scope, one.namespace)))
        change = "" if one.change_percent is None else format_percent(one.change_percent)
        size = format_bytes(-one.worth_bytes, signed=True) if one.worth_bytes else ""
        size = "rolled back" if one.rolled_back else size
        cells = [*map(escape_markdown, (name, place)), one.at, one.verdict.label(final=one.final)]
        rows.append(f"| {' | '.join([*cells, change, size])} |")
    title = f"# {escape_markdown(rollout.name)}{' (simulated)' * rollout.simulated}"
    return "\n\n".join([title, " ".join(lead), rollout.method, "\n".join(rows)]) + "\n"


def rollout_csv(rollout: ExportedRollout) -> str:
    """A row with no workload for the rollout as a whole, and then one for each member."""
    low, high = rollout.interval_percent or (None, None)
    whole: list[object] = [
        "",
        "",
        "",
        "",
        rollout.start,
        rollout.sentence,
        rollout.verdict,
        rollout.final,
    ]
    whole += [rollout.change_percent, low, high, rollout.worth_bytes, rollout.rolled_back]
    money = {
        name: getattr(rollout, name) for name in ("bill_monthly", "capacity_monthly", "currency")
    }
    text = io.StringIO()
    writer = csv.writer(text)
    columns = [one.name for one in fields(ExportedMember)]
    writer.writerow(["rollout", "simulated", *columns, *money, "part"])
    members = ([*astuple(one), *[None] * len(money)] for one in rollout.members)
    for row in ([*whole, *money.values()], *members):
        writer.writerow(map(inert, [rollout.name, rollout.simulated, *row, rollout.part]))
    return text.getvalue()
