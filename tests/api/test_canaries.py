import logging
from dataclasses import replace

import numpy as np
import pytest

from lowtide.api.models import create_token
from lowtide.api.scopes import Scope
from lowtide.types import Event, EventKind, Metric
from lowtide.units import DAY, HOUR, MIB, MINUTE
from tests.support.accounts import audit_log
from tests.support.advised import Clock
from tests.support.canaries import CANARY, STABLE, START, Argo, Flagger, pods
from tests.support.prometheus import Metrics, backfilled
from tests.support.recordings import collect_whole
from tests.support.stored import refreshed, series, write

NOW = START + 30 * MINUTE


@pytest.fixture
def token(organization):
    return create_token(organization, "rollouts", [Scope.CANARY])


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    return Clock(monkeypatch, NOW)


@pytest.fixture
def store(organization):
    return lambda *histories: [write(organization, one) for one in histories]


def stable(until=NOW, born=START - 3 * DAY, **rest):
    return pods(STABLE, born, until, 3, **rest)


def canary(until=NOW, born=START, **rest):
    return pods(CANARY, born, until, **rest)


def primary(**rest):
    return stable(name="api-primary", **rest)


def ended(history, kind, *minutes, detail=""):
    pod = history.spans[0].replica
    return replace(
        history, events=[Event(START + one * MINUTE, kind, pod, detail) for one in minutes]
    )


def shaped(history, factor, metric=Metric.WORKING_SET, only=None):
    """`factor` takes the minutes since the canary's start. `only` is the number of one pod."""
    changed = [
        replace(one, values=(one.values * factor((one.times - START) / MINUTE)).astype(np.int64))
        if one.metric is metric and (only is None or one.replica == history.spans[only].replica)
        else one
        for one in history.series
    ]
    return replace(history, series=changed)


def limited(history, mib):
    return replace(history, spans=[one._replace(limit_bytes=mib * MIB) for one in history.spans])


def with_rss(history, share):
    sets = [one for one in history.series if one.metric is Metric.WORKING_SET]
    rss = [series(one.replica, one.times, one.values * share, Metric.RSS) for one in sets]
    return replace(history, series=history.series + rss)


def answer(token, **arguments):
    said = Argo(token, **arguments).ask().json()
    return said["result"], said["reason"]


def roll_out(token, clock, minutes):
    """The end of the rollout, and its minute."""
    argo = Argo(token)
    for minute in minutes:
        clock.now = START + minute * MINUTE
        if outcome := argo.note(argo.measure()):
            return outcome, minute
    return None


def test_argo_promotes_an_identical_release_once_it_is_old_enough(store, token, clock):
    store(stable(), canary())
    assert roll_out(token, clock, [1, 10, 19, 21, 22, 23]) == ("promoted", 22)


def test_argo_aborts_a_larger_canary_before_the_minimum_duration(store, token, clock):
    store(stable(), canary(mib=560))
    assert roll_out(token, clock, [1, 5, 9, 11, 13]) == ("aborted", 11)


@pytest.mark.parametrize(
    ("phases", "outcome"),
    [
        (["Inconclusive"] * 60, "paused"),
        (["Inconclusive", "Successful"] * 30, "paused"),
        (["Error"] * 360 + ["Successful"] * 2, "promoted"),
        (["Error"] * 361, "aborted"),
    ],
)
def test_an_analysis_always_ends_and_doubt_ends_in_a_pause(phases, outcome):
    argo = Argo("token")
    assert [argo.note(phase) for phase in phases] == [None] * (len(phases) - 1) + [outcome]


def test_an_argo_too_old_for_consecutive_successes_does_not_promote_on_doubt_alone():
    argo = Argo("token")
    del argo.metric["consecutiveSuccessLimit"]
    assert [argo.note("Inconclusive") for _ in range(60)][-1] == "paused"


def test_a_canary_that_is_smaller_only_for_being_young_fails(store, token):
    store(stable(born=START - 5 * DAY), canary(mib=530))  # The stable pods are at 560 MiB.
    said = Argo(token).ask().json()
    (container,) = said["containers"]
    assert (said["result"], said["reason"]) == ("fail", "larger")
    assert container["change_percent"] == pytest.approx(32.5, abs=1)
    assert container["canary_bytes"] == pytest.approx(520 * MIB, rel=0.02)
    assert said["sentence"].startswith("api: Memory is +3")


CASES = {
    "a fast leak": (lambda: [stable(), canary(leak=0.6)], "fail", "grows"),
    "a leak still within the tolerance": (
        lambda: [stable(), canary(leak=0.16)],
        "inconclusive",
        "grows",
    ),
    "a slow leak": (lambda: [stable(), canary(leak=0.08)], "inconclusive", "grows"),
    "a slow leak in a smaller release": (
        lambda: [stable(), canary(mib=300, leak=0.1)],
        "inconclusive",
        "grows",
    ),
    "the stable release starts larger today too": (
        lambda: [stable(), pods(STABLE, START - HOUR, NOW, mib=560), canary(mib=560)],
        "inconclusive",
        "uncertain",
    ),
    "larger than a stable pod that was just restarted": (
        lambda: [stable(), pods(STABLE, START - HOUR, NOW), canary(mib=560)],
        "fail",
        "larger",
    ),
    "a climb in the last minutes": (
        lambda: [stable(), shaped(canary(), lambda at: 1 + 0.06 * np.maximum(at - 27, 0))],
        "inconclusive",
        "grows",
    ),
    "a late rise that has held": (
        lambda: [stable(), shaped(canary(born=START - 8 * HOUR), lambda at: 1 + 0.3 * (at > 18))],
        "fail",
        "grows",
    ),
    "a late rise on both sides": (
        lambda: [
            shaped(one, lambda at: 1 + 0.3 * (at > 18))
            for one in (stable(), canary(born=START - 8 * HOUR))
        ],
        "inconclusive",
        "grows",
    ),
    "a job that raises every pod": (
        lambda: [shaped(one, lambda at: 1 + 0.4 * (at > 0)) for one in (stable(), canary())],
        "inconclusive",
        "uncertain",
    ),
    "slow sawteeth that are out of step": (
        lambda: [
            shaped(stable(born=START - 2 * HOUR), lambda at: 1 + 0.4 * ((at + 18) / 40 % 1)),
            shaped(canary(), lambda at: 1 + 0.4 * ((at + 8) / 40 % 1)),
        ],
        "inconclusive",
        "grows",
    ),
    "a late rise that came with traffic": (
        lambda: [
            stable(),
            shaped(
                shaped(canary(born=START - 8 * HOUR), lambda at: 1 + 0.3 * (at > 18)),
                lambda at: 1 + (at > 18),
                Metric.CPU,
            ),
        ],
        "inconclusive",
        "grows",
    ),
    "one larger pod on each side": (
        lambda: [
            shaped(pods(*side, NOW, 20), lambda at: 1.15, only=0)
            for side in ((STABLE, START - HOUR), (CANARY, START))
        ],
        "pass",
        "within_tolerance",
    ),
    "a lowered limit": (lambda: [stable(), limited(canary(), 410)], "inconclusive", "at_cap"),
    "a lowered limit, where RSS is compared": (
        lambda: [with_rss(one, 0.8) for one in (stable(), limited(canary(), 410))],
        "inconclusive",
        "at_cap",
    ),
    "a lowered limit that page cache fills": (
        lambda: [with_rss(one, 0.5) for one in (stable(), limited(canary(), 410))],
        "pass",
        "within_tolerance",
    ),
    "at the cap on both sides": (
        lambda: [limited(one, 420) for one in (stable(born=START - HOUR), canary())],
        "pass",
        "within_tolerance",
    ),
    "idle on both sides": (
        lambda: [stable(cpu=0.001), canary(cpu=0.0004)],
        "pass",
        "within_tolerance",
    ),
    "a CPU of zero on both sides": (
        lambda: [shaped(one, lambda at: 0, Metric.CPU) for one in (stable(), canary())],
        "pass",
        "within_tolerance",
    ),
    "idle, but for pods that are starting": (
        lambda: [stable(), canary(cpu=0.001), canary(born=NOW - 2 * MINUTE, count=2)],
        "inconclusive",
        "load",
    ),
    "little traffic": (lambda: [stable(), canary(cpu=0.05)], "inconclusive", "load"),
    "less traffic": (lambda: [stable(), canary(cpu=0.12)], "inconclusive", "load"),
    "little traffic, yet larger": (lambda: [stable(), canary(cpu=0.05, mib=560)], "fail", "larger"),
    "no CPU": (lambda: [stable(cpu=0), canary(cpu=0)], "inconclusive", "load"),
    "installed since the stable pods started": (
        lambda: [stable(seen_from=START - DAY), canary()],
        "inconclusive",
        "no_shared_age",
    ),
    "far larger than old pods": (
        lambda: [stable(seen_from=START - DAY), canary(mib=800)],
        "fail",
        "larger",
    ),
    "a stable pod was restarted": (
        lambda: [stable(seen_from=START - DAY), pods(STABLE, START - HOUR, NOW), canary()],
        "pass",
        "within_tolerance",
    ),
    "OOMKilled": (
        lambda: [stable(), ended(canary(born=NOW - 3 * MINUTE), EventKind.OOM_KILL, 29)],
        "fail",
        "out_of_memory",
    ),
    "OOMKilled before any sample": (
        lambda: [stable(), replace(ended(canary(), EventKind.OOM_KILL, 29), series=[], spans=[])],
        "fail",
        "out_of_memory",
    ),
    "a crash loop": (
        lambda: [stable(), ended(canary(), EventKind.CRASH, 20, 23, 27, detail="code 1")],
        "fail",
        "crash_loop",
    ),
    "a crash loop on both sides": (
        lambda: [ended(x, EventKind.CRASH, 20, 23, 27) for x in (stable(), canary())],
        "inconclusive",
        "crash_loop",
    ),
    "a kill of unknown cause": (
        lambda: [stable(), ended(canary(), EventKind.KILL, 20)],
        "inconclusive",
        "killed",
    ),
    "only a stable pod OOMKilled": (
        lambda: [ended(stable(), EventKind.OOM_KILL, 20), canary()],
        "pass",
        "within_tolerance",
    ),
    "no samples": (list, "inconclusive", "unknown_workload"),
    "an unknown hash": (lambda: [stable()], "inconclusive", "no_canary"),
    "an unknown stable hash": (lambda: [canary()], "inconclusive", "no_stable"),
    "a source that has stopped": (
        lambda: [one(NOW - 6 * MINUTE) for one in (stable, canary)],
        "inconclusive",
        "stale",
    ),
    "two clusters": (
        lambda: [stable(), canary(), canary(cluster="staging")],
        "inconclusive",
        "ambiguous_workload",
    ),
    "a canary of yesterday": (
        lambda: [stable(), canary(born=START - DAY)],
        "inconclusive",
        "too_old",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_answer_has_its_reason(store, token, case):
    histories, result, reason = CASES[case]
    store(*histories())
    assert answer(token) == (result, reason)


def test_one_leaking_pod_of_ten_is_named(store, token):
    leaking = shaped(canary(count=10), lambda at: 1 + at / 100, only=3)
    store(stable(), leaking)
    said = Argo(token).ask().json()
    assert (said["result"], said["reason"]) == ("inconclusive", "outlier")
    assert f"{leaking.spans[3].replica} is at +" in said["sentence"]


def test_memory_that_follows_rising_load_is_not_taken_for_a_leak(store, token):
    def load(at):  # It fell while the stable pods were young, and rises now.
        return 1 + 0.5 * np.sin((at - 15) / 435 * 3 * np.pi)

    for one in (stable(born=START - 435 * MINUTE), canary()):
        store(shaped(shaped(one, load, Metric.CPU), lambda at: 0.8 + 0.2 * load(at)))
    assert answer(token) == ("pass", "within_tolerance")


def test_at_equal_load_doubt_is_not_blamed_on_load(store, token):
    store(stable(), canary(mib=410, cpu=0.19))
    (said,) = Argo(token).ask().json()["containers"]
    high = said["interval_percent"][1]
    said = Argo(token, tolerance_percent=str(high - 0.2)).ask().json()
    assert said["reason"] == "uncertain"
    assert f"to +{high:g})" in said["sentence"]
    assert f"tolerance of {high - 0.2:g}%" in said["sentence"]


def test_skipping_every_container_says_so(store, token):
    store(stable(), canary())
    said = Argo(token, skip_containers="api").ask().json()
    assert said["result"] == "inconclusive"
    assert said["sentence"].startswith("skip_containers names every container")


def test_the_link_of_a_kill_opens_that_kill(store, token, viewer):
    killed = ended(canary(), EventKind.OOM_KILL, 29)
    store(stable(), killed)
    assert viewer.get(Argo(token).ask().json()["url"]).context["event"] == killed.events[0]


def test_the_parameters_change_the_answer(store, token):
    store(stable(cpu=0), canary(mib=560, cpu=0), canary(cluster="staging"))
    given = {"cluster": "prod", "tolerance_percent": "70", "assume_equal_load": "true"}
    assert answer(token, cluster="prod") == ("fail", "larger")
    assert answer(token, **given) == ("pass", "within_tolerance")
    assert answer(token, **given, min_minutes="45") == ("inconclusive", "too_young")
    assert answer(token, **given, stable_hash=CANARY) == ("inconclusive", "no_canary")
    for name, value in {"stable_hash": "", "tolerance_percent": "nan", "min_minutes": "0"}.items():
        assert Argo(token, **{name: value}).ask().status_code == 422


def test_every_container_counts_but_a_few_mib_of_a_small_one_do_not(store, token):
    store(stable(), canary(), stable(container="log", mib=20), canary(container="log", mib=28))
    store(
        *(pods(*one, one[1] + 90, container="init") for one in [(STABLE, START), (CANARY, START)])
    )
    assert answer(token) == ("pass", "within_tolerance")
    store(canary(container="new"))
    assert answer(token) == ("inconclusive", "no_stable")
    store(stable(container="proxy", mib=100), canary(container="proxy", mib=180))
    said = Argo(token).ask().json()
    assert [one["container"] for one in said["containers"]] == ["proxy", "new", "api", "log"]
    assert (said["result"], said["sentence"][:10]) == ("fail", "api/proxy:")
    assert answer(token, skip_containers="proxy, new") == ("pass", "within_tolerance")


def test_pods_are_found_by_name_where_the_source_has_no_hash(store, token):
    for history in (stable(), canary(mib=560)):
        store(replace(history, spans=[x._replace(release="api:latest") for x in history.spans]))
    assert answer(token) == ("fail", "larger")


def test_a_rollout_is_checked_as_a_real_prometheus_reports_it(store, token):
    metrics = Metrics()
    for release, born, mib in ((STABLE, START - 2 * HOUR, 400), (CANARY, START, 600)):
        pod = {"namespace": "shop", "pod": f"api-{release}-x2k9p"}
        times = range(born + 20, NOW, 30)
        seen = metrics.container(pod | {"container": "app"}, times, mib * MIB, started=born)
        metrics.add("container_cpu_usage_seconds_total", seen, times, lambda at: at % DAY / 5)
        metrics.owner(pod, times, ("ReplicaSet", f"api-{release}"), ("Rollout", "api"))
    with backfilled(metrics) as url:
        store(*collect_whole(url, START - 3 * HOUR, NOW).values())
    (said,) = Argo(token).ask().json()["containers"]
    assert (said["result"], said["change_percent"], said["load_percent"]) == ("fail", 50, 100)


def test_a_retry_is_not_failed_for_the_aborted_run(store, token):
    aborted = ended(canary(START - HOUR, START - 2 * HOUR, mib=600), EventKind.OOM_KILL, -61)
    store(stable(), aborted, canary())
    assert answer(token) == ("pass", "within_tolerance")


def test_another_organization_has_no_such_canary(store, other_organization):
    store(stable(), canary())
    theirs = create_token(other_organization, "rollouts", [Scope.CANARY])
    assert answer(theirs) == ("inconclusive", "unknown_workload")


@pytest.mark.parametrize("name", ["api", "api-primary"])
def test_the_link_shows_the_same_figure_also_later(store, token, viewer, name):
    workloads = store(stable(name=name), canary(mib=470, cpu=0.18))
    controller = Argo(token) if name == "api" else Flagger(token)
    controller.measure() if name == "api" else controller.tick()
    (said,) = controller.last["containers"]
    store(stable(NOW + HOUR, name=name), canary(NOW + HOUR, mib=470, cpu=0.18))
    for workload in set(workloads):
        refreshed(workload)
    (shown,) = viewer.get(said["url"]).context["report"].results
    assert said["change_percent"] == pytest.approx(17.5, abs=1)
    for figure in ("change_percent", "interval_percent", "ages_checked_seconds"):
        assert shown[figure] == said[figure]


@pytest.mark.parametrize(
    ("new", "outcome"),
    [({}, "promoted"), ({"mib": 560}, "rolled back"), ({"born": NOW - 5 * MINUTE}, "waiting")],
)
def test_flagger_promotes_rolls_back_or_waits(store, token, new, outcome):
    store(primary(), canary(**new))
    assert Flagger(token).tick() == outcome


def test_flagger_does_not_promote_on_the_sidecar_alone(store, token):
    store(primary(), primary(container="proxy"), canary(container="proxy"))
    flagger = Flagger(token)
    assert (flagger.tick(), flagger.last["reason"]) == ("waiting", "no_canary")
    assert Flagger(token, skip_containers="api").tick() == "promoted"


def test_flagger_takes_load_from_each_deployments_requests(store, token):
    def serving(history, per_second):
        rates = series("", history.series[0].times, per_second * 1000, Metric.REQUESTS)
        return replace(history, series=[*history.series, rates])

    store(serving(primary(), 90), serving(canary(), 10))
    flagger = Flagger(token)
    assert (flagger.tick(), flagger.last["containers"][0]["load_percent"]) == ("waiting", 33)


@pytest.mark.parametrize("mib", [400, 560])
@pytest.mark.parametrize("ago", [4 * MINUTE, HOUR])
def test_an_earlier_flagger_run_neither_promotes_nor_rolls_back(store, token, mib, ago):
    store(primary(), canary(NOW - ago, START - ago, mib=mib))
    flagger = Flagger(token)
    assert (flagger.tick(), flagger.last["reason"]) == ("waiting", "stale")


def test_a_new_revision_is_not_judged_by_the_pods_that_it_has_just_replaced(store, token, clock):
    store(primary(), ended(canary(), EventKind.OOM_KILL, 29))
    flagger = Flagger(token)
    assert flagger.tick() == "rolled back"
    flagger.checksum = "6b7c9d5f44"
    assert flagger.tick() == "waiting"
    clock.now += 25 * MINUTE
    store(primary(until=clock.now), canary(clock.now, NOW + MINUTE))
    assert flagger.tick() == "promoted"


def test_a_canary_may_be_named_apart_from_its_target(store, token):
    store(stable(name="web-primary"), canary(name="web"))
    assert Flagger(token).tick() == "waiting"
    assert Flagger(token, target="web").tick() == "promoted"
    misspelt = Flagger(token, target="web", tolerance="5")
    assert (misspelt.tick(), misspelt.last["error"]["code"]) == ("waiting", "invalid")


def test_flaggers_token_must_be_narrow_and_is_recorded_nowhere(organization, token, caplog):
    caplog.set_level(logging.DEBUG)
    wide = create_token(organization, "wide", [Scope.CANARY, Scope.READ])
    assert [Flagger(one).call("rollback") for one in (token, wide, "lowtide_0")] == [412, 403, 401]
    assert "lowtide_" not in caplog.text
    assert not audit_log(organization)
