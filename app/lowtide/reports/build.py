"""Makes a week's report: the subject, the HTML, the text, the charts and the CSV."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from django.db.models import Max
from django.template.loader import render_to_string

from lowtide.analysis.advice.model import Action, Advice, Saving
from lowtide.patches.wording import instruction
from lowtide.reclaim.cautions import cautions
from lowtide.reclaim.export import ledger_csv
from lowtide.reclaim.models import Tally
from lowtide.reclaim.replay import Replay
from lowtide.reclaim.totals import COUNTED, Ledger, LedgerLine, Status, Totals, add_up
from lowtide.reclaim.trend import change_since
from lowtide.reclaim.wording import gib, money, worth
from lowtide.reports import news
from lowtide.reports.allocators import allocator_sections
from lowtide.reports.models import Report
from lowtide.reports.news import Item, Section, some
from lowtide.reports.sparkline import sparkline
from lowtide.reports.week import Week
from lowtide.units import DAY, format_bytes, format_size, parse_time, plural

OPPORTUNITIES = 5
ROWS = 20  # In any other section. Gmail clips a message at about 100 kB of HTML.
VERDICTS = 5  # Each takes a paragraph.


class Opportunity(NamedTuple):
    item: Item
    chart: str  # A Content-ID.
    worth: str
    warnings: list[str]


def build_report(
    week: Week,
    ledger: Ledger,
    earlier: Tally | None,
    replayed: Replay | None = None,
    notes: Sequence[str] = (),
) -> Report:
    """Build an unsaved report. `ledger` covers the week's workloads, and `earlier` is its start."""
    totals, cuts = ledger.totals(), ledger.opportunities()
    top, killed = cuts[:OPPORTUNITIES], _killed_after_cut(week, ledger)
    advice, workloads = ledger.advice(top), week.workloads.in_bulk(x.workload_id for x in top)
    shared, own = cautions(advice, week.end)
    opportunities = [
        _opportunity(week, ledger, x, advice[x.workload_id], own[x.workload_id]) for x in top
    ]
    charts = {
        one.chart: b64encode(sparkline(workloads[x.workload_id], advice[x.workload_id])).decode()
        for one, x in zip(opportunities, top, strict=True)
    }
    problems = news.problems(week, replayed.findings if replayed else {})
    verdicts, sources = news.verdicts(week), news.silent_sources(week, ledger.at)
    raises = _advised(week, ledger, Action.RAISE)
    subject = _subject(week, totals, killed, problems)
    context: dict[str, Any] = {
        "week": week,
        "subject": subject,
        "totals": totals,
        "change": change_since(earlier, ledger, week.filters) if earlier else None,
        "notes": [*notes, *_notes(week, ledger)],
        "killed": killed[:ROWS],
        "steps": _steps(week, ledger, killed, problems, raises, verdicts, sources),
        "opportunities": opportunities,
        "shared_warnings": shared,
        "other_cuts": _other_cuts(ledger, totals, cuts),
        "more_opportunities": len(cuts) - len(top),
        "unadvised": _unadvised(ledger),
        "fixable": some([line.name for line in ledger.opportunities("possible_after_fix")], 2),
        "reclaim_url": week.url("reclaim"),
        "workloads": len(ledger.lines),
        "sections": _sections(week, ledger, problems, raises, verdicts, sources),
    }
    return Report(
        organization=week.organization,
        start=week.start,
        end=week.end,
        **week.filters,
        subject=subject,
        html=render_to_string("email/weekly.html", context),
        text=render_to_string("email/weekly.txt", context),
        charts=charts,
        csv=ledger_csv(ledger),
    )


def _subject(week: Week, totals: Totals, killed: list[Item], problems: list[Item]) -> str:
    parts = [f"{gib(totals.reclaimable.bytes)} reclaimable"]
    parts += worth(totals.reclaimable, totals.currency)[:1]
    if killed:
        parts.append(f"{len(killed)} OOMKilled after a cut")
    elif count := sum(bool(item.tone) for item in problems):
        parts.append(f"{plural(count, 'workload')} to fix")
    return " ".join(f"{week.audience}: {', '.join(parts)}".split())  # A header is one line.


def _steps(
    week: Week,
    ledger: Ledger,
    killed: list[Item],
    problems: list[Item],
    raises: list[Item],
    verdicts: list[Item],
    sources: list[Item],
) -> list[Item]:
    """What to do, the most pressing first."""

    def ask(teams: Iterable[str]) -> str:
        names = list(filter(None, teams))
        return f" Ask {some(names)}." if names and "team" not in week.filters else ""

    def step(verb: str, items: list[Item], noun: str, why: str, url: str) -> list[Item]:
        name, names = f"{verb} {plural(len(items), noun)}", some([one.name for one in items])
        own_url = items[0].url if len(items) == 1 else url
        text = f"{why}: {names}.{ask(team for one in items for team in one.teams)}"
        return [Item(name, own_url, text=text)] if items else []

    unfixed = [item for item in problems if item.tone]
    worse = [item for item in verdicts if item.tone == "urgent"]
    steps = step("Undo", killed, "cut", "followed by an OOM kill", week.url("reclaim"))
    listed = {item.url for item in unfixed}
    unfixed += [x for x in _advised(week, ledger, Action.FIX_FIRST) if x.url not in listed]
    steps += step("Fix", unfixed, "workload", "in memory trouble", week.url("findings"))
    steps += step("Raise", raises, "workload", "short of memory", week.url("reclaim", show="raise"))
    opportunities = ledger.opportunities()
    top = opportunities[:OPPORTUNITIES]
    if cuts := top or [line for line in ledger.lines if line.counted_bytes("reclaimable")]:
        amount = add_up(cuts, ledger.prices).reclaimable
        gains = some(worth(amount, ledger.prices.currency))
        name = f"Cut {plural(len(cuts), 'workload')}"
        which = "worth most, " if len(opportunities) > len(cuts) else ""
        text = f"{which}to free {gib(amount.bytes)}: {gains}.{ask(line.team for line in cuts)}"
        steps.append(Item(name, week.url("reclaim"), text=text))
    steps += step("Review", worse, "change", "that went wrong or did not last", week.url("changes"))
    return steps + step("Check", sources, "source", "that went silent", week.url("sources"))


def _sections(
    week: Week,
    ledger: Ledger,
    problems: list[Item],
    raises: list[Item],
    verdicts: list[Item],
    sources: list[Item],
) -> list[Section]:
    def section(title: str, items: list[Item], url: str, empty: str, most: int = ROWS) -> Section:
        return Section(title, items[:most], len(items[most:]), url, empty)

    reclaimed_url = week.url("reclaim", show="reclaimed")
    return [
        section("At its cap or leaking", problems, week.url("findings"), "Nothing was."),
        section("Needs more memory", raises, week.url("reclaim", show="raise"), "Nothing does."),
        *allocator_sections(week, ledger),
        section("This week’s verdicts", verdicts, week.url("changes"), "None.", VERDICTS),
        section("This week’s incidents", news.incidents(week), week.url("findings"), "None."),
        section(
            "Already reclaimed", _reclaimed(week, ledger), reclaimed_url, "No cut has held yet."
        ),
        section("Sources that went silent", sources, week.url("sources"), "None."),
    ]


def _opportunity(
    week: Week, ledger: Ledger, line: LedgerLine, advice: Advice, warnings: list[str]
) -> Opportunity:
    accepted = " Accepted." if line.status is Status.ACCEPTED else ""
    text = f"{instruction(advice)} It peaked at {format_bytes(advice.peak_bytes or 0)}.{accepted}"
    kind = "off the bill" if line.saving == Saving.BILL else "in capacity freed"
    return Opportunity(
        _item(week, line)._replace(label=gib(line.reclaimable_bytes), text=text),
        f"chart-{line.workload_id}@lowtide",
        f"{money(ledger.monthly(line), ledger.prices.currency)} a month {kind}",
        warnings,
    )


def _advised(week: Week, ledger: Ledger, action: Action) -> list[Item]:
    lines = [line for line in ledger.lines if line.action == action and line.status in COUNTED]
    advice = ledger.advice(lines)
    return [
        _item(week, line)._replace(
            label=instruction(advice[line.workload_id]).rstrip("."),
            text=" ".join(advice[line.workload_id].reasons[:2]),
            tone="warning",
        )
        for line in sorted(lines, key=lambda line: line.key)
    ]


def _other_cuts(ledger: Ledger, totals: Totals, listed: list[LedgerLine]) -> str:
    """Sum up the unlisted cuts, so that a short list is not taken for all that is safe."""
    if count := totals.reclaimable.workloads - len(listed):
        size = gib(totals.reclaimable.bytes - sum(line.reclaimable_bytes for line in listed))
        small = f"Cuts of under {ledger.preferences.trivial_mib} MiB"
        return f"{small}, in {plural(count, 'workload')}, would free {size}. The CSV lists them."
    if listed:
        return ""
    if count := sum(line.action == Action.CUT for line in ledger.lines):
        return f"No cut is open: {count:,} set aside, or out of date."
    return "No cut is both safe and worth a deploy."


def _killed_after_cut(week: Week, ledger: Ledger) -> list[Item]:
    lines = [x for x in ledger.killed_after_cut() if (x.oom_kill_after_cut_at or 0) <= ledger.at]
    advice = ledger.advice(lines)
    return [_item(week, x)._replace(text=advice[x.workload_id].warnings[0]) for x in lines]


def _reclaimed(week: Week, ledger: Ledger) -> list[Item]:
    """The latest cuts first."""
    lines = ledger.opportunities("reclaimed")
    advice, items = ledger.advice(lines), []
    for line in sorted(lines, key=lambda x: advice[x.workload_id].cut_at or "", reverse=True):
        cut = advice[line.workload_id]
        sizes = f"{format_size(cut.cut_from_bytes or 0)} to {format_size(line.reserved_bytes)}"
        text = f"Cut from {sizes} on {week.day(parse_time(cut.cut_at or '0'))}, and it has held."
        label = gib(line.reclaimed_bytes)
        items.append(_item(week, line)._replace(label=label, text=text, tone="good"))
    return items


def _unadvised(ledger: Ledger) -> str:
    """Count workloads with no advice, so a small total is not taken for a well-sized fleet."""
    counted = [line for line in ledger.lines if line.status in COUNTED]
    counts = {
        "waiting for more data, or to run without trouble": sum(
            line.action == Action.WAIT for line in counted
        ),
        "with no known limit or request": sum(
            line.action == Action.KEEP and not line.reserved_bytes for line in counted
        ),
        "whose samples ended over two weeks ago": sum(
            line.status is Status.OUTDATED for line in ledger.lines
        ),
    }
    return "; ".join(f"{plural(count, 'workload')} {why}" for why, count in counts.items() if count)


def _notes(week: Week, ledger: Ledger) -> list[str]:
    """What a reader must know before believing the figures."""
    newest = week.workloads.aggregate(at=Max("last_seen"))["at"]
    if not ledger.lines:
        return ["No workload had samples by the end of this week."]
    notes = []
    if newest and newest < week.end - DAY:
        notes.append(f"The newest sample is from {week.day(newest, year=True)}.")
    if week.workloads.filter(simulated=True).exists():
        notes.append("This includes simulated workloads.")
    return notes


def _item(week: Week, line: LedgerLine) -> Item:
    return Item(line.name, week.url("workload", line.workload_id), line.place, teams=[line.team])
