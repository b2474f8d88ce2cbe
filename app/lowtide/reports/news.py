"""What happened in a week: trouble, verdicts, incidents and sources that went silent."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from django.db.models import Count, F, Max, Q, QuerySet

from lowtide.analysis.finding import DetectedFinding, FindingKind, Severity
from lowtide.analysis.verdicts.result import Verdict
from lowtide.changes.models import EVENTFUL, Comparison, live_comparisons
from lowtide.changes.progress import progress
from lowtide.changes.rollouts import ACTIVE, IN_A_ROLLOUT, listed_rollouts, members_of
from lowtide.findings.models import Finding
from lowtide.fleet.annotations import annotations_of, overlapping
from lowtide.fleet.models import STALE_SECONDS, Alias, AnnotationKind, Coverage, Source, Workload
from lowtide.reclaim.silence import is_silent
from lowtide.reports.rollouts import describe
from lowtide.reports.week import Week
from lowtide.units import WEEK, capitalized, format_percent, plural

PROBLEMS = {
    FindingKind.KILLS: "",  # Each has its own word, such as OOMKilled.
    FindingKind.AT_CAP: "at its cap",
    FindingKind.LEAK: "leaking",
}
VERDICT_TONES = {
    Verdict.REGRESSED: "urgent",
    Verdict.RELAPSED: "urgent",
    Verdict.IMPROVED: "good",
    Verdict.NO_CHANGE: "",
    Verdict.TOO_EARLY: "",
}
VERDICT_WAIT = 4 * WEEK  # An older change that is judged only now came from a backfill.


class Item(NamedTuple):
    """A row of the email."""

    name: str
    url: str
    place: str = ""
    label: str = ""
    text: str = ""
    tone: str = ""  # "urgent", "warning", "good" or none.
    teams: Sequence[str] = ()  # Whom to ask.
    links: Sequence[tuple[str, str]] = ()  # Further links, each with its name.


class Section(NamedTuple):
    title: str
    items: Sequence[Item]
    more: int
    url: str
    empty: str = ""
    lead: str = ""


def problems(week: Week, replayed: Mapping[int, Sequence[DetectedFinding]]) -> list[Item]:
    """Return a row for each workload, worst first. A problem that has ended gets no colour."""
    found = _findings(week, replayed)
    workloads = week.workloads.in_bulk(found)
    ranked = []
    for pk, findings in found.items():
        findings.sort(key=_gravity)
        worst, workload = findings[0], workloads[pk]
        alike = (one for one in findings if one.open == worst.open)
        label = ", ".join(
            dict.fromkeys(PROBLEMS[FindingKind(one.kind)] or one.label for one in alike)
        )
        item = _about(week, workload)._replace(label=capitalized(label), text=worst.sentence)
        if worst.open:
            item = item._replace(tone="urgent" if worst.severity == Severity.URGENT else "warning")
        else:
            item = item._replace(label=f"{item.label}, until {week.day(min(worst.end, week.end))}")
        ranked.append((_gravity(worst), item))
    return [item for _, item in sorted(ranked)]


def verdicts(week: Week) -> list[Item]:
    """Return the verdicts on this week's changes, and on earlier changes decided this week."""
    made = Q(at__gt=week.start)
    judged = Q(at__gt=week.end - VERDICT_WAIT, decided_at__range=(week.start + 1, week.end))
    changes = live_comparisons(week.organization).filter(
        at__lte=week.end, workload__in=week.workloads
    )
    rows = changes.filter(EVENTFUL, made | judged).exclude(IN_A_ROLLOUT)
    rows = rows.select_related("workload", "annotation")
    rows = rows.annotate(each=F("result__per_replica_percent"))
    improved = changes.filter(verdict=Verdict.IMPROVED).values_list("workload")
    last_improved = dict(improved.annotate(Max("at")))
    items = _rollouts(week, changes.filter(judged))
    order = [verdict.value for verdict in VERDICT_TONES]
    for row in sorted(
        rows.defer("result", "basis"), key=lambda one: (order.index(one.verdict), -one.at)
    ):
        label, tone = row.verdict_label, VERDICT_TONES[Verdict(row.verdict)]
        if row.verdict in (Verdict.IMPROVED, Verdict.REGRESSED) and row.change_percent:
            label += f" {format_percent(row.change_percent)}{' in total' * bool(row.each)}"
        elif row.verdict == Verdict.RELAPSED and last_improved.get(row.workload_id, 0) > row.at:
            label, tone = f"{label}, and improved since", ""
        url = week.url("comparison", row.annotation_id, row.workload_id)
        text = f"After “{row.annotation}” on {week.day(row.at)}: {row.sentence}"
        items.append(
            _about(week, row.workload)._replace(url=url, label=label, text=text, tone=tone)
        )
    tones = list(dict.fromkeys(VERDICT_TONES.values()))
    return sorted(items, key=lambda item: tones.index(item.tone))


def _rollouts(week: Week, judged: QuerySet[Comparison]) -> list[Item]:
    """Return a row for each rollout, which replaces its members' rows."""
    members = members_of(week.organization).filter(
        ACTIVE,
        Q(at__range=(week.start + 1, week.end)) | Q(comparison__in=judged.values("pk")),
        workload__in=week.workloads.values("pk"),
    )
    rollouts = listed_rollouts(week.organization).filter(pk__in=members.values("rollout"))
    parts, items = progress(rollouts, week.workloads, week.end), []
    for part, one in zip(parts, describe(parts), strict=True):
        standing = [entry for entry in part.entries if not entry.rolled_back]
        worse = [x for x in standing if VERDICT_TONES[x.estimate.verdict] == "urgent"]
        tone = "urgent" if worse else VERDICT_TONES[one.verdict] if part.worth_bytes else ""
        teams = Counter(sorted(entry.workload.team for entry in worse or standing))
        items.append(
            Item(
                one.name,
                week.url("rollout", part.rollout.pk),
                f"a rollout, from {week.day(part.start or week.end)}",
                one.label,
                " ".join([part.summary, *(f"It {amount}." for amount in one.money)]),
                tone,
                [team for team, _ in teams.most_common()],
            )
        )
    return items


def incidents(week: Week) -> list[Item]:
    """Return the incidents that people marked, then each workload's kills together."""
    marked = annotations_of(week.organization).filter(kind=AnnotationKind.INCIDENT)
    marked = overlapping(marked, week.start + 1, week.end)
    covering = Coverage.of(week.organization).filter(
        annotation__in=marked, workload__in=week.workloads
    )
    names, automatic = defaultdict(list), defaultdict(list)
    for one in covering.select_related("workload", "annotation").order_by("-annotation__start"):
        if one.annotation.automatic and not one.annotation.edited:
            automatic[one.workload].append(one.annotation)
        else:
            names[one.annotation].append(str(one.workload))
    names.update({one: ["The whole fleet"] for one in marked.filter(fleet_wide=True)})
    items = [
        Item(str(one), week.url("annotation", one.pk), "", week.day(one.start), some(covered))
        for one, covered in sorted(names.items(), key=lambda pair: -pair[0].start)
    ]
    for workload, bursts in sorted(automatic.items(), key=lambda pair: -len(pair[1])):
        text = f"{'The latest: ' * (len(bursts) > 1)}{bursts[0]} on {week.day(bursts[0].start)}"
        label = plural(len(bursts), "incident")
        items.append(_about(week, workload)._replace(label=label, text=f"{text}."))
    return items


def silent_sources(week: Week, at: int) -> list[Item]:
    aliases = Alias.of(week.organization).filter(workload__in=week.workloads.filter(retired=False))
    counts = dict(aliases.values_list("source").annotate(Count("workload", distinct=True)))
    items = []
    for source in Source.of(week.organization).filter(deleted=False).order_by("name"):
        heard, count, silent = source.newest_sample, counts.get(source.pk, 0), is_silent(source, at)
        quiet = source.stale and (heard or source.created_at.timestamp()) < at - STALE_SECONDS
        if not (quiet or (silent and source.paused)) or (week.filters and not count):
            continue
        label = f"No samples since {week.day(heard)}" if heard else "No samples yet"
        effect = "are left out of the amounts" if silent else "still count in the amounts"
        text = [f"Workloads that only it sees {effect}." * bool(count), source.error[:200]]
        place = f"{plural(count, 'workload')}{', paused' * source.paused}"
        url = week.url("source", source.pk)
        items.append(Item(source.name, url, place, label, " ".join(text).strip(), "warning"))
    return items


def some(names: Sequence[str], most: int = 3) -> str:
    """Join distinct names, as in "api, cart, search and 4 more"."""
    names = list(dict.fromkeys(names))
    shown = [*names[:most], *([f"{len(names) - most:,} more"] if len(names) > most else [])]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def _findings(
    week: Week, replayed: Mapping[int, Sequence[DetectedFinding]]
) -> dict[int, list[Finding]]:
    stored = Finding.of(week.organization).filter(
        Q(end__gt=week.start) | Q(open=True),
        workload__in=week.workloads.filter(last_seen__gt=week.start, retired=False),
        kind__in=PROBLEMS,
        start__lte=week.end,
        withdrawn=False,
    )
    rows = [one for one in stored if one.workload_id not in replayed]
    for pk, findings in replayed.items():
        for one in findings:
            if one.kind in PROBLEMS and (one.ongoing or one.end > week.start):
                described = {"severity": one.severity, "sentence": one.sentence, "end": one.end}
                rows.append(
                    Finding(
                        workload_id=pk,
                        kind=one.kind,
                        open=one.ongoing,
                        evidence=one.evidence,
                        **described,
                    )
                )
    found = defaultdict(list)
    for row in rows:
        if not row.muted:
            found[row.workload_id].append(row)
    return found


def _gravity(finding: Finding) -> tuple[bool, bool, int]:
    kind = list(PROBLEMS).index(FindingKind(finding.kind))
    return not finding.open, finding.severity != Severity.URGENT, kind


def _about(week: Week, workload: Workload) -> Item:
    return Item(
        str(workload), week.url("workload", workload.pk), workload.place, teams=[workload.team]
    )
