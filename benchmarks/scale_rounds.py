"""What benchmarks.scale measures of the workers."""

# mypy: allow-untyped-calls

import random
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from django.db.models import Q, QuerySet

from benchmarks.scale_site import Figures, Site, in_background, percentiles
from lowtide.alerts.models import Channel
from lowtide.findings.models import Finding, Summary
from lowtide.fleet.models import Workload
from lowtide.jobs import queue
from lowtide.jobs.models import Job, JobKind
from lowtide.store.compaction import compact
from lowtide.units import MINUTE
from tests.support.alerts import receiving

POLLS, KILLS_A_POLL, LONGEST_WAIT = 20, 5, 5 * MINUTE


def full_round(site: Site, workloads: QuerySet[Workload]) -> Figures:
    """Workloads that were never analyzed: findings, advice, totals and a verdict on each deploy."""
    _jobs(site).delete()
    figures = _round(site, workloads)
    return figures | {
        "findings": Finding.of(site.organization).filter(workload__in=workloads).count()
    }


def polls(site: Site) -> Figures:
    """Storing a minute, while another process compacts."""
    ids = list(site.plain.values_list("pk", flat=True))
    with in_background(lambda: compact(site.workloads.get(pk=random.choice(ids)))):
        return percentiles([site.poll() for _ in range(POLLS)])


def routine_round(site: Site) -> Figures:
    """Every refresh that the polls since the last round have asked for."""
    jobs = _jobs(site)
    news = jobs.filter(routine=False).count()
    figures = _round(site, site.workloads.filter(pk__in=jobs.values("subject_id")), routine=True)
    quiet = Summary.of(site.organization).filter(is_extended=True).count()
    return figures | {"with_news": news, "not_analyzed": quiet}


def kills_during_a_round(site: Site) -> Figures:
    """A full round, while polls go on each minute and each brings kills of its own."""
    victims = [one.key for one in site.plain.filter(kind="Deployment")]
    random.Random(0).shuffle(victims)
    polled_at, waited, polling = dict[str, float](), list[float](), list[float]()
    with receiving() as receiver:
        channel = Channel(organization=site.organization, name="hook", kind="webhook")
        channel.url = receiver.url
        channel.renew_secret()
        channel.save()
        site.poll(queue.now() // MINUTE * MINUTE)

        def step(is_over: bool) -> bool:
            if not is_over and queue.now() >= site.clock + MINUTE:
                killed = [victims.pop() for _ in range(KILLS_A_POLL)]
                for key in killed:
                    pk = site.workloads.get(**key._asdict()).pk
                    polled_at[f"/workloads/{pk}/"] = time.monotonic()
                polling.append(site.poll(killed=killed))
            while receiver.accepted:
                for item in receiver.accepted.pop()["data"]["alerts"]:
                    if path := next((one for one in polled_at if one in item["url"]), None):
                        waited.append(time.monotonic() - polled_at.pop(path))
            return time.monotonic() - max(polled_at.values(), default=0) < LONGEST_WAIT

        figures = _round(site, site.workloads, step=step)
    assert not polled_at, f"{len(polled_at)} kills never reached the channel"
    return figures | {"kill_to_channel": percentiles(waited), "poll": percentiles(polling)}


def _round(
    site: Site,
    workloads: QuerySet[Workload],
    *,
    routine: bool = False,
    step: Callable[[bool], bool] = lambda is_over: False,
) -> Figures:
    """`step` is told whether the round is over, and returns whether it is still waiting."""
    ids, jobs = list(workloads.values_list("pk", flat=True)), _jobs(site)
    jobs.update(due_at=queue.now() + 2 * MINUTE)
    with _two_workers(site) as largest_mib:
        began, asked_at = time.monotonic(), queue.now()
        due, seconds, peak = dict.fromkeys(ids, asked_at), None, 0
        queue.request(site.organization.pk, JobKind.DETECT, due, routine=due if routine else ())
        left = jobs.filter(Q(due_at__lte=asked_at) | Q(lease__isnull=False, routine=False))
        while step(seconds is not None) or seconds is None:
            time.sleep(1)
            assert not jobs.filter(failures__gt=0).exists()
            peak = max(peak, largest_mib())
            if seconds is None and not left.exists():
                seconds = round(time.monotonic() - began)
    return {"workloads": len(ids), "seconds": seconds, "worker_peak_mib": peak}


def _jobs(site: Site) -> QuerySet[Job]:
    return Job.of(site.organization).filter(kind=JobKind.DETECT)


@contextmanager
def _two_workers(site: Site) -> Iterator[Callable[[], int]]:
    """Yields a function that gives the highest RSS that any of their processes has had."""

    def largest_mib() -> int:
        peaks = [0]
        for child in (
            one for worker in workers for one in psutil.Process(worker.pid).children(True)
        ):
            with suppress(OSError):  # One that grew too large is replaced.
                status = Path(f"/proc/{child.pid}/status").read_text()
                peaks += map(int, re.findall(r"VmHWM:\s+(\d+)", status))
        return max(peaks) // 1024

    with ExitStack() as stack:
        workers = [stack.enter_context(site.serving("worker")) for _ in range(2)]
        stack.enter_context(site.serving("scheduler"))
        time.sleep(8)  # Starting up is no part of a round.
        yield largest_mib
