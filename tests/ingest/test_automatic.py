from dataclasses import replace
from itertools import permutations

import pytest

from lowtide.fleet.annotations import annotations_on, save_annotation
from lowtide.fleet.models import SourceKind
from lowtide.store.models import StoredRelease
from lowtide.store.releases import read_releases
from lowtide.types import Event, EventKind, Release, Span
from lowtide.units import DAY, GIB, HOUR
from tests.support.stored import MONDAY, analyzed, flat, refreshed, write

FIRST = Release("a", MONDAY, "shop/api:1", "c1", 4, GIB, GIB, {})
NOON = MONDAY + 12 * HOUR


def second(**changes):
    return replace(FIRST, **{"key": "b", "at": NOON, **changes})


def marks(workload):
    return [(one.kind, one.start, one.title) for one in annotations_on(workload)]


def kill(at, kind=EventKind.OOM_KILL):
    return Event(at, kind, "api-0", "exit 137")


@pytest.mark.parametrize(
    ("changes", "kind", "title"),
    [
        ({"image": "shop/api:2"}, "deploy", "api 1 → 2"),
        ({}, "deploy", "Redeployed api 1, same image"),
        ({"settings": None, "limit_bytes": None}, "deploy", "Redeployed api 1, same image"),
        ({"limit_bytes": 2 * GIB}, "config", "Limit: 1 GiB → 2 GiB"),
        ({"workers": 1, "command_digest": "c2"}, "config", "Workers: 4 → 1"),
        ({"command_digest": "c2"}, "config", "The command changed"),
        (
            {"settings": {"MALLOC_ARENA_MAX": "2"}, "workers": 1},
            "allocator",
            "MALLOC_ARENA_MAX: unset → 2",
        ),
    ],
)
def test_a_rollout_is_marked_by_what_changed(organization, changes, kind, title):
    workload = analyzed(organization, flat(releases=[FIRST, second(**changes)]))
    assert marks(workload) == [(kind, NOON, title)]


def test_a_rollout_and_its_rollback_are_two_deploys_in_whatever_order_they_are_read(organization):
    polls = [FIRST, second(), second(at=NOON + HOUR), replace(FIRST, at=NOON + 5 * HOUR)]
    for number, order in enumerate(list(permutations(polls))[1::2]):
        for release in order:
            history = flat(f"api{number}", hours=1, releases=[release])
            workload = analyzed(organization, history, backfill=True)
        assert [start for _, start, _ in marks(workload)] == [NOON, NOON + 5 * HOUR]


def test_new_pods_of_the_old_release_beside_a_canary_are_no_rollback(organization):
    analyzed(organization, flat(releases=[FIRST, second()]))
    workload = analyzed(organization, flat(releases=[replace(FIRST, at=NOON + HOUR), second()]))
    assert len(marks(workload)) == 1


def test_two_sources_mark_a_rollout_once_with_all_that_either_knows(organization):
    by_image = [Release("shop/api:1", MONDAY + 9, "shop/api:1"), Release("x:2", NOON + 9, "x:2")]
    analyzed(organization, flat(releases=by_image))
    full = [FIRST, second(image="x:2", settings={"LD_PRELOAD": "libjemalloc.so.2"})]
    workload = analyzed(organization, flat(releases=full), kind=SourceKind.KUBERNETES)
    assert marks(workload) == [("allocator", NOON, "LD_PRELOAD: unset → libjemalloc.so.2")]


def test_replicas_resized_in_place_make_one_config_change(organization):
    history = flat()
    history.spans = [
        span
        for replica, at in (("api-0", NOON), ("api-1", NOON + 60))
        for span in (
            Span(replica, MONDAY, at - 1, GIB, release="a"),
            Span(replica, at, MONDAY + DAY, 2 * GIB, release="a"),
        )
    ]
    assert marks(analyzed(organization, history)) == [("config", NOON, "Limit: 1 GiB → 2 GiB")]


def test_a_burst_of_kills_is_one_incident_that_grows_either_way(organization):
    workload = analyzed(organization, flat(events=[kill(NOON)]))
    first = annotations_on(workload).get()
    more = [kill(NOON - 600), kill(NOON + 600, EventKind.PROBE_KILL), kill(NOON + 5 * HOUR)]
    analyzed(organization, flat(events=[*more, kill(MONDAY, EventKind.RESTART)]))
    burst, later = annotations_on(workload)
    assert (burst.pk, burst.start, burst.end) == (first.pk, NOON - 600, NOON + 600)
    assert (burst.title, later.title) == ("OOMKilled ×2, Failed probe", "OOMKilled")


def test_collecting_again_keeps_a_persons_edit_and_deletion(organization):
    workload = analyzed(organization, flat(releases=[FIRST, second()], events=[kill(NOON + HOUR)]))
    deploy, incident = annotations_on(workload)
    deploy.kind, deploy.title, incident.deleted = "allocator", "jemalloc in the image", True
    save_annotation(deploy)
    save_annotation(incident)
    write(organization, flat(releases=[FIRST, second(image="x")], events=[kill(NOON + HOUR + 60)]))
    assert marks(refreshed(workload)) == [("allocator", NOON, "jemalloc in the image")]


def test_settings_that_an_older_lowtide_did_not_keep_are_no_change(organization):
    workload = analyzed(organization, flat(releases=[FIRST, second()]))
    for row in StoredRelease.on(workload):
        del row.spec["settings_version"]
        row.save()
    analyzed(organization, flat(releases=[second(settings={"GOGC": "50"})]))
    assert [one.settings for one in read_releases(workload).values()] == [{}, {"GOGC": "50"}]
    third = second(key="c", at=NOON + HOUR, settings={"GOGC": "80"})
    assert marks(analyzed(organization, flat(releases=[third]))) == [
        ("deploy", NOON, "Redeployed api 1, same image"),
        ("allocator", NOON + HOUR, "GOGC: 50 → 80"),
    ]
