"""What an organization's pages say, as facts that two runs of the simulated year can compare."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.year_fleet import START
from lowtide.accounts.models import Organization
from lowtide.alerts.models import Alert
from lowtide.changes.models import Comparison
from lowtide.findings.models import Finding
from lowtide.reclaim.models import StoredAdvice
from lowtide.units import DAY, MIB


class Subject(NamedTuple):
    workload: str
    what: str


Results = dict[Subject, str]


def results_of(organization: Organization) -> Results:
    """No ids and no wording, which differ between runs that agree."""
    results: Results = {}

    def add(workload: str, what: str, value: str) -> None:
        subject = Subject(workload, what)
        results[subject] = f"{results[subject]}; {value}" if subject in results else value

    findings = Finding.of(organization).filter(withdrawn=False).order_by("start")
    for name, kind, cause, is_open, severity in findings.values_list(
        "workload__name", "kind", "cause", "open", "severity"
    ):
        add(name, f"{kind} findings", f"{'open' if is_open else 'over'} {severity} {cause}".strip())
    verdicts = Comparison.of(organization).values_list("workload__name", "at", "verdict")
    for name, at, verdict in verdicts:
        add(name, f"verdict of day {(at - START) // DAY}", verdict)
    for row in StoredAdvice.of(organization).select_related("workload"):
        sizes = [one.after // MIB for one in row.advice.changes]
        add(row.workload.name, "advice", " ".join(map(str, [row.action, *sizes])))
        add(row.workload.name, "reclaimed MiB", str(row.reclaimed_bytes // MIB))
    firing = Alert.of(organization).filter(resolves_at=None).order_by("opened_at")
    for name, key, opened_at in firing.values_list("workload__name", "key", "opened_at"):
        kind = "regression" if key.startswith("regression") else key
        add(name or "", f"{kind} alert", f"firing since day {(opened_at - START) // DAY}")
    return results


class Difference(NamedTuple):
    subject: Subject
    value: str | None
    expected: str | None


def differences(results: Results, expected: Results) -> Iterator[Difference]:
    for subject in sorted({*results, *expected}):
        if results.get(subject) != expected.get(subject):
            yield Difference(subject, results.get(subject), expected.get(subject))
