"""A relay that is left running, on a clock that the test sets."""

import os
import signal
from types import SimpleNamespace

import httpx
import pytest

from lowtide.cli import relay as command
from lowtide.fleet.models import Source, Workload
from lowtide.jobs import queue
from lowtide.relay import loop
from lowtide.sources.base import SourceError
from lowtide.units import DAY, HOUR, MINUTE
from tests.support.scripted import Scripted
from tests.support.stored import MONDAY

PROMETHEUS = ("prometheus", "--name", "prod", "--url", "http://127.0.0.1:9", "--history-days", 2)
KUBERNETES = ("kubernetes", "--name", "prod", "--in-cluster")


class Running(Scripted):
    def __init__(self, link, organization):
        super().__init__(None)
        self.link, self.organization, self.stop_at = link, organization, None

    def sleep(self, seconds):
        self.now += int(seconds)
        if self.stop_at and self.now > self.stop_at:
            os.kill(os.getpid(), signal.SIGTERM)

    def relay(self, *arguments, until=None, code=0):
        self.stop_at = until
        said = self.link.run(*arguments, *([] if until else ["--once"]), code=code)
        self.source = Source.of(self.organization).first()
        return said


@pytest.fixture
def running(link, organization, monkeypatch):
    running = Running(link, organization)

    def now():
        return running.now

    monkeypatch.setattr(command, "collector_class", lambda kind: lambda *_: running)
    monkeypatch.setattr(queue, "now", now)
    monkeypatch.setattr(loop, "time", SimpleNamespace(sleep=running.sleep, time=now, monotonic=now))
    return running


@pytest.fixture
def cluster(running):
    """Like Kubernetes, it knows only the present."""
    collect = running.collect
    running.history_seconds = running.late_seconds = 0
    running.collect = lambda start, end: collect(running.now - 59, running.now)
    return running


def down(request):
    raise httpx.ConnectError("refused")


def minutes(start, end):
    return list(range(start, end + 1, MINUTE))


@pytest.mark.parametrize("answer", [down, lambda request: httpx.Response(502, text="Bad gateway")])
def test_nothing_is_lost_while_the_server_is_down(running, link, answer):
    link.fault = lambda request: MONDAY < running.now < MONDAY + 2 * HOUR and answer(request)
    said = running.relay(*PROMETHEUS, until=MONDAY + 2 * HOUR + 3 * MINUTE)
    assert running.minutes("cart") == minutes(MONDAY - 2 * DAY, MONDAY + 2 * HOUR + 2 * MINUTE)
    assert said.count("Trying again") == said.count("The server is back") == 1
    assert len(link.requests) < 160


def test_a_silent_relay_is_unhealthy_and_the_next_resumes_from_the_watermark(running, owner):
    running.relay(*PROMETHEUS)
    running.windows.clear()
    running.run_until(MONDAY + 6 * MINUTE)
    assert "relay was last heard from" in owner.get("/o/acme/sources/").text
    assert running.windows == []
    running.now = MONDAY + 3 * HOUR
    running.relay(*PROMETHEUS)
    assert min(running.windows)[0] == MONDAY - 5 * MINUTE
    assert running.minutes("cart") == minutes(MONDAY - 2 * DAY, running.now)
    assert (running.source.error, running.source.backlog) == ("", [])


def test_the_sources_own_outage_shows_on_its_page_and_is_made_up(running, owner):
    running.fault = lambda start, end: SourceError("Prometheus is down.", retry=True)
    assert "Prometheus is down." in running.relay(*PROMETHEUS, code=1)
    page = owner.get(f"/o/acme/sources/{running.source.pk}/").text
    assert all(text in page for text in ("Prometheus is down.", "through a relay", "Failed once"))
    running.now, running.fault = MONDAY + 2 * HOUR, lambda start, end: None
    running.relay(*PROMETHEUS)
    assert running.minutes("cart") == minutes(MONDAY - 2 * DAY, running.now)


def test_kubernetes_is_polled_into_a_buffer_while_the_server_is_down(cluster, link):
    link.fault = lambda request: MONDAY < cluster.now < MONDAY + 20 * MINUTE and down(request)
    cluster.relay(*KUBERNETES, until=MONDAY + 23 * MINUTE)
    assert cluster.minutes("cart") == minutes(MONDAY, MONDAY + 22 * MINUTE)


def test_a_full_buffer_drops_the_oldest_and_what_is_left_is_sent_on_sigterm(
    cluster, link, monkeypatch
):
    monkeypatch.setattr(loop, "MAX_BUFFER_BYTES", 4000)
    link.fault = lambda request: MONDAY < cluster.now <= cluster.stop_at and down(request)
    cluster.relay(*KUBERNETES, until=MONDAY + HOUR + 1)
    first, *kept = cluster.minutes("cart")
    assert (first, kept) == (MONDAY, minutes(kept[0], MONDAY + HOUR))
    assert 2 < len(kept) < 10


def test_retry_after_is_honoured_without_starting_the_slice_again(running, link):
    slow_down = httpx.Response(429, headers={"Retry-After": "40"})
    link.fault = lambda request: len(link.requests) == 6 and slow_down
    running.relay(*PROMETHEUS)
    assert running.now == MONDAY + 40
    assert len(running.windows) == len(set(running.windows)) == 3


def test_pause_rules_and_reading_again_work_from_its_page(running, owner, organization):
    running.names = ("api", "cart", "secret")
    relay = (*PROMETHEUS, "--exclude", "secret")
    running.fault = lambda start, end: SourceError("Not yet.", retry=True)
    running.relay(*relay, code=1)
    page, running.fault = f"/o/acme/sources/{running.source.pk}/", lambda start, end: None
    owner.post(f"{page}edit", {"exclude": "cart"})
    assert "cart</textarea>" in owner.get(f"{page}edit").text
    owner.post(f"{page}pause", {"paused": "yes"})
    assert "paused" in running.relay(*relay)
    assert len(running.windows) == 1
    owner.post(f"{page}pause")
    running.relay(*relay)
    assert [one.name for one in Workload.of(organization)] == ["api"]
    owner.post(f"{page}edit", {"include": "*"})
    running.relay(*relay)
    assert running.minutes("cart") == minutes(MONDAY - 2 * DAY, MONDAY)
    assert not Workload.of(organization).filter(name="secret")  # The relay's own rules hold.
    running.relay(*PROMETHEUS)
    assert running.minutes("secret") == minutes(MONDAY - 2 * DAY, MONDAY)


def test_it_says_why_it_cannot_start(running, link):
    link.fault = down
    assert "cannot be reached" in running.relay(*PROMETHEUS, code=2)
    link.fault = lambda request: httpx.Response(200, text="<html>")
    assert "Check its address" in running.relay(*PROMETHEUS, code=2)
    link.fault, link.token = lambda request: None, "lt_wrong"
    assert "refused the token" in running.relay(*PROMETHEUS, until=MONDAY + DAY, code=2)
    assert running.source is None
