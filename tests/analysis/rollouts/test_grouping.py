import pytest

from benchmarks.rollouts import Cause, Fleet, false_groups, recall
from lowtide.analysis.rollouts.differences import ReleaseDifference
from lowtide.analysis.rollouts.grouping import WorkloadChange, group_changes
from lowtide.analysis.rollouts.scan import Activity, Step, find_clusters
from lowtide.units import DAY, HOUR, MIB, WEEK

APPS = ["cart", "pay", "search", "mail"]
QUIET = Activity([], [(0, 2 * WEEK)] * 8)


def changes(names, old, new, at=0, subject="Image", **rest):
    found = (ReleaseDifference(subject, old.format(name), new.format(name)) for name in names)
    return [
        WorkloadChange(n, name, at + n * HOUR, differences={one.target: one}, **rest)
        for n, (name, one) in enumerate(zip(names, found, strict=True))
    ]


def groups(found, moved=False):
    return [(one.name, len(one.changes)) for one in group_changes(found, QUIET, lambda _: moved)]


@pytest.mark.parametrize(
    ("old", "new", "title"),
    [
        ("r.io:5000/shop/api:1.4.2", "r.io:5000/shop/api:1.4.3", "api 1.4.2 → 1.4.3"),
        (f"api:{'a1' * 20}", f"api:sha-{'b2' * 20}", "api a1a1a1a → sha-b2b2b2b"),
        (f"api@sha256:{'a1' * 32}", f"api@sha256:{'b2' * 32}", "api @a1a1a1a → @b2b2b2b"),
        (
            "api:v1@sha256:aaaaaaaaa",
            "api:v1@sha256:bbbbbbbbb",
            "api v1 rebuilt: @aaaaaaa → @bbbbbbb",
        ),
        ("api:20260101120000", "api:20260102120000", "api 20260101120000 → 20260102120000"),
        ("redis:7", "valkey/valkey:8", "redis 7 → valkey 8"),
        ("redis:7", "mirror.io/library/redis:7", "redis 7, from another registry"),
    ],
)
def test_a_new_image_is_titled_by_what_changed(old, new, title):
    assert ReleaseDifference("Image", old, new).title == title


def test_mirrors_and_old_tags_do_not_part_an_upgrade():
    found = changes(APPS[:2], "istio/proxyv2:1.22.4", "docker.io/istio/proxyv2:1.23.2")
    found += changes(APPS, "proxyv2:1.21.0", "gcr.io/istio-release/proxyv2:1.23.2")[3:]
    assert groups(found) == [("proxyv2 1.22.4 → 1.23.2", 3)]


def test_images_that_share_only_a_name_are_apart():
    assert groups(changes(APPS, "r.io/{}/server:1.0", "r.io/{}/server:1.1"), moved=True) == []


def test_everyday_deploys_are_a_rollout_only_if_they_move_memory():
    places = changes(["api", "api-staging", "api-worker"], "api:1.4.2", "api:1.4.3")
    daily = [x for n in range(5) for x in changes(APPS, f"mono:1.{n}", f"mono:1.{n + 1}", n * DAY)]
    assert groups(places) == groups(daily) == groups(changes(APPS, "mono:a1", "mono:b2")) == []
    assert groups(places, moved=True) == [("api 1.4.2 → 1.4.3", 3)]


def test_a_setting_may_trickle_but_a_round_size_may_not():
    def trickling(subject, old, new):
        found = changes(APPS, old, new, subject=subject)
        for n, one in enumerate(found):
            one.at = 3 * n * DAY
        return groups(found)

    assert trickling("MALLOC_ARENA_MAX", "unset", "2") == [("MALLOC_ARENA_MAX: unset → 2", 4)]
    assert trickling("Limit", "512 MiB", "1 GiB") == []


def test_steps_may_be_alike_in_bytes_alone_and_a_late_one_joins():
    times = [*range(0, 6 * HOUR, HOUR), 3 * DAY]
    steps = [Step(WEEK + at, 0.05 * 1.7**n, 80 * MIB, str(n), False) for n, at in enumerate(times)]
    others = [Step(WEEK, -0.3, -80 * MIB, "down"), Step(WEEK, 0.1, 900 * MIB, "large")]
    assert find_clusters(steps + others, QUIET) == [list(range(7))]


def test_one_app_in_many_places_is_no_cluster():
    assert find_clusters([Step(n, 0.3, 80 * MIB, "api") for n in range(8)], QUIET) == []


def test_a_busy_fleet_has_few_false_groups_and_a_planted_cause_is_found():
    assert false_groups(Fleet(), range(10)) <= 1
    share, purity = recall(Fleet(), Cause(10, 4 * HOUR), range(5))
    assert (share >= 0.8, purity >= 0.7) == (True, True)


def test_a_cluster_has_its_own_steps_and_not_a_members_later_one_or_a_distant_bystander():
    def step(hours, workload, change=0.26):
        return Step(
            WEEK + int(hours * HOUR),
            change,
            90 * MIB * 1.3 ** (workload % 8),
            str(workload),
            True,
            workload,
        )

    planted = [*(step(n * 0.4, n) for n in range(7)), step(2.6, 7, change=0.43)]
    others = [step(-11, 8), step(83, 2), step(-130, 9), step(60, 10), step(110, 11)]
    deploys = [*range(0, 2 * WEEK, 2 * HOUR), *(one.at for one in planted + others)]
    activity = Activity(deploys, [(0, 2 * WEEK)] * 30)
    assert find_clusters(planted + others, activity) == [list(range(8))]
    twice = [*planted, step(2.5, 3)]
    assert find_clusters(twice, activity) == [list(range(8))]
