"""All that an incident's page, its export and its alert say."""

from dataclasses import dataclass
from functools import cached_property

from django.urls import reverse

from lowtide.analysis.incidents.facts import TIMING_SLACK
from lowtide.analysis.incidents.wording import RECENT, headline
from lowtide.fleet.annotations import annotations_on
from lowtide.fleet.models import Annotation, AnnotationKind, Workload
from lowtide.incidents import links
from lowtide.incidents.explanations import explanation_of
from lowtide.ingest.incidents import bursts
from lowtide.store.reading import Window
from lowtide.store.releases import read_releases
from lowtide.types import KILL_KINDS, Event, EventKind
from lowtide.units import MINUTE

LINK_BEFORE, LINK_AFTER = 15 * MINUTE, 5 * MINUTE


@dataclass
class Incident:
    """One kill, with the burst that it was part of."""

    workload: Workload
    event: Event

    def __post_init__(self) -> None:
        self.facts, self.explanation, self.neighbours = explanation_of(self.workload, self.event)
        self.event = self.facts.event

    def get_absolute_url(self) -> str:
        return incident_path(self.workload, self.event)

    def headline(self, when: str) -> str:
        return headline(str(self.workload), self.facts, self._events, when)

    @cached_property
    def burst(self) -> list[Event]:
        return next((one for one in bursts(self._events) if self.event in one), [self.event])

    @cached_property
    def earlier(self) -> list[Event]:
        """Kills and crashes in the 30 days before, newest first, leaving out this burst."""
        kinds, own = (*KILL_KINDS, EventKind.CRASH), set(self.burst)
        before = (one for one in self._events[::-1] if one.at < self.event.at)
        return [one for one in before if one.kind in kinds and one not in own]

    @cached_property
    def links(self) -> list[tuple[str, str]]:
        at, releases = self.event.at, list(read_releases(self.workload).values())
        values = {
            "pod": self.event.replica,
            "node": self.facts.node,
            **links.workload_values(self.workload),
            **links.time_values(start=at - LINK_BEFORE, end=at + LINK_AFTER, at=at),
            **links.image_values(releases, self.facts.release, at),
        }
        return links.links_for(self.workload, values)

    def burst_around(self, most: int) -> list[Event]:
        first = min(self.burst.index(self.event) - most // 2, len(self.burst) - most)
        return self.burst[max(first, 0) :][:most]

    def nearest_neighbours(self, most: int) -> list[tuple[Workload, Event]]:
        nearest = sorted(self.neighbours, key=lambda one: abs(one.event.at - self.event.at))[:most]
        ids = {one.workload_id for one in nearest}
        workloads = Workload.of(self.workload.organization_id).in_bulk(ids)
        nearest.sort(key=lambda one: one.event)
        return [(workloads[one.workload_id], one.event) for one in nearest]

    @cached_property
    def _events(self) -> list[Event]:
        event = self.event
        events = Window(self.workload, event.at - RECENT, event.at + RECENT).events()
        return [
            event if (one.at, one.replica) == (event.at, event.replica) else one for one in events
        ]


def incident_path(workload: Workload, event: Event) -> str:
    query = {"replica": event.replica} if event.replica else None
    return reverse(
        "incident", args=[workload.organization.slug, workload.pk, event.at], query=query
    )


def find_incident(workload: Workload, at: int, replica: str | None = None) -> Incident | None:
    """Find an incident by its event's time, or by its annotation's, which may have been edited."""
    event = _nearest(workload, at, replica)
    if event is None:
        marks = annotations_on(workload).filter(kind=AnnotationKind.INCIDENT, automatic=True)
        if mark := marks.filter(start=at).first():
            event = _nearest(workload, first_kill_at(mark), replica)
    return Incident(workload, event) if event else None


def first_kill_at(annotation: Annotation) -> int:
    time = annotation.key.rpartition(":")[2]
    return int(time) if annotation.edited and time.isdigit() else annotation.start


def _nearest(workload: Workload, at: int, replica: str | None) -> Event | None:
    """The event nearest to `at`. A second source can correct its time after a link was sent."""
    events = Window(workload, at - TIMING_SLACK, at + TIMING_SLACK).events()
    return min(
        (event for event in events if replica in (None, event.replica)),
        key=lambda event: (abs(event.at - at), list(EventKind).index(event.kind)),
        default=None,
    )
