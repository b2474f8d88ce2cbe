"""Explains a workload's kills while their raw samples last, and keeps what was found."""

import json
from dataclasses import replace

import msgspec
from django.db import transaction

from lowtide.analysis.incidents.explain import TOGETHER, explain, may_be_its_node, with_neighbours
from lowtide.analysis.incidents.facts import BACK_OFF, LOOK_BACK, Records
from lowtide.analysis.incidents.memory import cannot_tell
from lowtide.analysis.incidents.model import Explanation, Facts, KillCause, Neighbour
from lowtide.analysis.model.measures import without_impossible
from lowtide.analysis.runtime.exits import READING_MAX_AGE, with_heap_exits
from lowtide.findings.thresholds import thresholds_for
from lowtide.fleet.models import Workload
from lowtide.incidents.models import ExplainedKill
from lowtide.ingest.incidents import BURST_GAP_SECONDS, bursts
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.store.events import kills_on_nodes, mark_heap_exits
from lowtide.store.reading import Window
from lowtide.store.retention import samples_have_expired
from lowtide.types import Event, EventKind, History
from lowtide.units import DAY

KEPT_OF_A_BURST = 20  # From each end. The middle of a long crash loop is explained when asked for.
MOST_ON_NODES = 50  # The newest kills whose neighbours are looked up at each refresh.

Explained = tuple[Facts, Explanation]


def explain_kills(workload: Workload, history: History) -> History:
    """Explain and store the kills. Returns the history with out-of-heap exits marked."""
    history = _with_stored_heap_exits(workload, history)
    rows = ExplainedKill.of(workload.organization_id).filter(workload=workload)
    stored = {(row.at, row.replica): row for row in rows}
    if not (stored or history.events):
        return history
    records = Records(without_impossible(history))
    thresholds = thresholds_for(workload.organization_id, workload)
    found: list[Explained] = []
    for burst in bursts(history.events):
        for event in {*burst[:KEPT_OF_A_BURST], *burst[-KEPT_OF_A_BURST:]}:
            new, row = explain(records, event, thresholds), stored.get((event.at, event.replica))
            old = decode(row) if row else None
            has_less = old and old[0].event.kind is event.kind and old[0].samples > new[0].samples
            found.append(old if old and has_less else new)
    found.sort(key=lambda one: one[0].event)
    doubtful = [facts for facts, why in found if may_be_its_node(facts, why)][-MOST_ON_NODES:]
    neighbours = neighbours_of(workload, doubtful)
    changed, concerned = [], set[int]()
    for facts, why in found:
        event, document = facts.event, json.loads(msgspec.json.encode((facts, why)))
        label = with_neighbours(facts, why, neighbours.get(event, ()), workload.pk).label
        row = stored.pop((event.at, event.replica), None)
        if event in neighbours and not (row and may_be_its_node(*decode(row))):
            near = (one for one in neighbours[event] if abs(one.event.at - event.at) <= TOGETHER)
            concerned |= {one.workload_id for one in near}
        if not row or row.document != document or (event in neighbours and row.label != label):
            key = {"workload": workload, "at": event.at, "replica": event.replica}
            owner = {"organization_id": workload.organization_id}
            changed.append(ExplainedKill(**owner, **key, label=label, document=document))
    with transaction.atomic():
        workload.lock()
        gone = [row.pk for row in stored.values()]
        for position in range(0, len(gone), 5000):  # SQLite bounds a query's parameters.
            rows.filter(pk__in=gone[position : position + 5000]).delete()
        rows.bulk_create(
            changed,
            200,
            update_conflicts=True,
            unique_fields=["workload", "at", "replica", "organization"],
            update_fields=["label", "document"],
        )
        # Other workloads' kills on the same nodes were explained without knowing of these.
        due = dict.fromkeys(concerned - {workload.pk}, queue.now())
        queue.request(workload.organization_id, JobKind.DETECT, due)
    return history


def explanation_of(workload: Workload, event: Event) -> tuple[Facts, Explanation, list[Neighbour]]:
    """A kill's stored explanation or, if it has none, one made from the remaining samples."""
    rows = ExplainedKill.of(workload.organization_id).filter(workload=workload)
    row = rows.filter(at=event.at, replica=event.replica).first()
    facts, why = decode(row) if row else _from_samples(workload, event)
    is_unread = why.cause is KillCause.UNKNOWN and not facts.readings
    if is_unread and event.kind is EventKind.OOM_KILL and _have_expired(workload, event):
        why = cannot_tell("its raw samples had expired before it was looked into")
    neighbours = neighbours_of(workload, [facts]).get(facts.event, [])
    return facts, with_neighbours(facts, why, neighbours, workload.pk), neighbours


def neighbours_of(workload: Workload, kills: list[Facts]) -> dict[Event, list[Neighbour]]:
    """For each kill whose node is known, the others on that node around then."""
    moments = [(facts.node, facts.event.at) for facts in kills if facts.node]
    others = kills_on_nodes(workload, moments, BURST_GAP_SECONDS)
    close = [one for one in others if any(abs(one[2].at - at) <= TOGETHER for _, at in moments)]
    explained = ExplainedKill.of(workload.organization_id).filter(
        workload__in={pk for _, pk, _ in close}, at__in={event.at for *_, event in close}
    )
    doubtful = {
        (row.workload_id, row.at, row.replica) for row in explained if may_be_its_node(*decode(row))
    }
    return {
        facts.event: [
            Neighbour(workload_id, event, (workload_id, event.at, event.replica) in doubtful)
            for node, workload_id, event in others
            if node == facts.node and abs(event.at - facts.event.at) <= BURST_GAP_SECONDS
            if (workload_id, event.replica) != (workload.pk, facts.event.replica)
        ]
        for facts in kills
        if facts.node
    }


def decode(row: ExplainedKill) -> Explained:
    return msgspec.convert(row.document, tuple[Facts, Explanation])


def _from_samples(workload: Workload, event: Event) -> Explained:
    window = Window(workload, event.at - LOOK_BACK, event.at + BACK_OFF)
    history = with_heap_exits(without_impossible(window.history()))
    same = (one for one in history.events if (one.at, one.replica) == (event.at, event.replica))
    thresholds = thresholds_for(workload.organization_id, workload)
    return explain(Records(history), next(same, event), thresholds)


def _have_expired(workload: Workload, event: Event) -> bool:
    return samples_have_expired(workload, event.at - READING_MAX_AGE, event.at)


def _with_stored_heap_exits(workload: Workload, history: History) -> History:
    """Mark out-of-heap exits. Unmark those that no longer qualify, unless their samples expired."""
    before = {event for event in history.events if event.kind is EventKind.HEAP_FULL}
    crashes = [
        one._replace(kind=EventKind.CRASH) if one in before else one for one in history.events
    ]
    events = with_heap_exits(replace(history, events=crashes)).events
    now = {event for event in events if event.kind is EventKind.HEAP_FULL}
    days = {event.at // DAY: event for event in sorted(before - now, reverse=True)}
    expired = {day for day, event in days.items() if _have_expired(workload, event)}
    undone = {event for event in before - now if event.at // DAY not in expired}
    mark_heap_exits(workload, now - before, undone)
    kept = before - undone
    events = [old if old in kept else new for old, new in zip(history.events, events, strict=True)]
    return replace(history, events=events)
