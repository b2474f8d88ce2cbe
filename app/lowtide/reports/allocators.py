"""The email's rows on where an allocator change would pay, and on what past ones saved."""

from lowtide.analysis.advice.model import Saving
from lowtide.analysis.verdicts.result import Verdict
from lowtide.reclaim.gaps import gap_rows, gaps_sentence, ranked_gaps
from lowtide.reclaim.predictions import predicted_changes, score
from lowtide.reclaim.totals import Ledger
from lowtide.reclaim.wording import money
from lowtide.reports.news import VERDICT_TONES, VERDICT_WAIT, Item, Section
from lowtide.reports.week import Week
from lowtide.units import format_bytes

ROWS = 5


def allocator_sections(week: Week, ledger: Ledger) -> list[Section]:
    """Return the sections that have any rows."""
    return [one for one in (_gaps(week, ledger), _results(week)) if one.items]


def _gaps(week: Week, ledger: Ledger) -> Section:
    lines, items = ranked_gaps(ledger), []
    for line, gap, runtime, monthly in gap_rows(ledger, lines[:ROWS]):
        url, size = week.url("workload", line.workload_id), format_bytes(gap.total_bytes)
        kind = "off the bill" if line.saving == Saving.BILL else "in capacity"
        links = (
            ("Remedy", f"{url}#remedies"),
            ("Trial", f"{url}#allocator"),
            ("Rollout", week.url("rollout-new", workload=str(line.workload_id))),
        )
        items.append(
            Item(
                line.name,
                url,
                " · ".join(filter(None, (line.place, runtime and runtime.label))),
                f"{size}, {'measured' if gap.measured else 'an estimate'}",
                f"Worth {money(monthly, ledger.prices.currency)} a month {kind}. {gap.sentence}",
                links=links,
            )
        )
    lead = f"{gaps_sentence(lines)} It is not added to what is reclaimable now."
    title, url = "Where an allocator change would pay", week.url("allocators")
    return Section(title, items, len(lines[ROWS:]), url, lead=lead)


def _results(week: Week) -> Section:
    changes = predicted_changes(week.organization, week.workloads)
    changes = changes.filter(at__gt=week.end - VERDICT_WAIT, at__lte=week.end)
    items = []
    for one in changes[:ROWS]:
        predicted, worth = one.prediction, one.worth_bytes
        label = f"Predicted {format_bytes(predicted.total_bytes)}"
        label += "" if predicted.measured else " (an estimate)"
        if worth:
            label += f"; it {'saves' if worth > 0 else 'costs'} {format_bytes(abs(worth))}"
        else:
            label += f"; verdict: {one.verdict_label.lower()}"
        items.append(
            Item(
                str(one.workload),
                week.url("comparison", one.annotation_id, one.workload_id),
                one.workload.place,
                label,
                f"“{one.annotation}”, on {week.day(one.at)}.",
                VERDICT_TONES[Verdict(one.verdict)],
            )
        )
    title, url = "Allocator changes, predicted and measured", f"{week.url('allocators')}#results"
    lead = f"From the last four weeks. {score(changes).sentence}"
    return Section(title, items, changes.count() - len(items), url, lead=lead)
