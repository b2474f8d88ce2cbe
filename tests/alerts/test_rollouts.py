from dataclasses import replace

import pytest

from lowtide.changes.membership import set_dismissed
from lowtide.changes.models import Rollout
from lowtide.fleet.models import Annotation, Source
from lowtide.jobs import queue
from lowtide.pipeline.handlers import run_job
from lowtide.types import Event, EventKind
from lowtide.units import HOUR, MINUTE, to_datetime
from tests.support.changes import day
from tests.support.mesh import NAMES, NEW, OLD, changed, rebuilt
from tests.support.stored import write

FIRING, OVER = ["firing regression"], ["resolved regression"]


@pytest.fixture(autouse=True)
def marked_in_time(fleet, monkeypatch):
    field = Annotation._meta.get_field("created_at")
    monkeypatch.setattr(field, "pre_save", lambda *_, **__: to_datetime(fleet.clock.now))


def work(fleet, minutes):
    """Time passes, and workers run each job as it falls due."""
    for _ in range(minutes // 2):
        fleet.clock.now += 2 * MINUTE
        for job in queue.runnable().order_by("due_at"):
            run_job(job.pk)


def round_of(fleet, histories, at, minutes=6):
    """Each is analyzed some minutes after the one before."""
    fleet.clock.now = day(at)
    for history in histories:
        write(fleet.organization, history.between(0, fleet.clock.now - 1))
        Source.of(fleet.organization).update(created_at=to_datetime(day(0)))
        work(fleet, minutes)
    work(fleet, 10)


def texts(fleet):
    return [one["text"] for one in alerts_of(fleet)]


def alerts_of(fleet):
    messages = [sent["data"] for sent in fleet.receiver.accepted if "data" in sent]
    return [one for message in messages for one in message["alerts"]]


def test_an_upgrade_is_one_alert_for_each_channel_and_a_rollback_ends_it(fleet):
    fleet.channel()
    fleet.channel(team="pay")
    fleet.channel(team="nobody")
    fleet.channel(severity="urgent")
    fleet.pager(severity="warning")
    levels, images = (100, 100, 154, 100), (OLD, OLD, NEW, OLD)
    proxies = [changed(name, levels, images, team=name) for name in NAMES[:4]]
    round_of(fleet, proxies, 2.01, minutes=2)
    round_of(fleet, proxies[:3], 2.3)
    work(fleet, 60)  # The alert waits an hour at most for the fourth.
    round_of(fleet, proxies[3:], 2.5)
    assert fleet.heard == [FIRING] * 2
    part, whole = sorted(texts(fleet))
    assert part.startswith("proxyv2 1.22.4 → 1.23.2: 1 of 1 regressed, +5")
    assert part.endswith("Most in pay/istio-proxy.")
    assert ": 3 of 4 regressed" in whole
    round_of(fleet, proxies, 3.25, minutes=2)
    round_of(fleet, proxies, 3.3, minutes=2)
    work(fleet, 70)
    assert fleet.heard == [FIRING] * 2 + [OVER] * 2
    assert fleet.paged == ["warning regression", "resolve regression"]
    alerts = alerts_of(fleet)
    assert len({one["id"] for one in alerts}) == 1
    assert all(one["workload"]["container"] == "istio-proxy" for one in alerts)


def test_like_steps_wait_for_each_other_and_a_kill_waits_for_none(fleet):
    fleet.channel()
    apps = [rebuilt(name) for name in NAMES]
    kill = Event(day(2.3) - MINUTE, EventKind.OOM_KILL, "cart-v2-a")
    round_of(fleet, apps, 2.01, minutes=2)
    round_of(fleet, [replace(apps[0], events=[kill])], 2.3)
    assert fleet.heard == [["firing kills"]]
    round_of(fleet, apps[1:], 2.32)
    assert fleet.heard[1:] == [FIRING]
    assert texts(fleet)[1].startswith("Shared step up")
    set_dismissed(Rollout.of(fleet.organization).get(), True)
    work(fleet, 10)
    assert fleet.heard[1:] == [FIRING, OVER]


def test_a_lone_regression_goes_once_the_others_are_judged(fleet):
    fleet.channel()
    apps = [rebuilt("cart"), rebuilt("pay", [400] * 3), rebuilt("tax", [400] * 3)]
    round_of(fleet, apps, 2.01, minutes=2)
    round_of(fleet, apps, 2.3)
    assert fleet.clock.now < day(2.3) + HOUR
    assert fleet.heard == [FIRING]
    assert texts(fleet)[0].startswith("After “cart 1.1 → 1.2”")
