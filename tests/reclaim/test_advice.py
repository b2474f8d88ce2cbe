import json
from dataclasses import asdict, replace
from itertools import pairwise

from django.db.models import F

from lowtide.analysis.advice.advise import advise
from lowtide.analysis.detect import detect
from lowtide.fleet.models import Source, Workload
from lowtide.ingest.collectors import delete_source
from lowtide.jobs.models import Job
from lowtide.pipeline.handlers import run_job
from lowtide.pipeline.retention.apply import apply_retention
from lowtide.reclaim.advice import stored_advice
from lowtide.reclaim.preferences import save_preferences
from lowtide.reclaim.totals import totals
from lowtide.store.models import Chunk
from lowtide.types import BlindSpot, Platform, Profile
from lowtide.units import DAY, GIB, MIB, parse_time
from tests.support.advised import Clock
from tests.support.stored import MONDAY, analyzed, flat, refreshed, series


def test_stored_advice_is_that_of_analyze(organization, monkeypatch):
    Clock(monkeypatch, MONDAY + 10 * DAY)
    history = flat(hours=240)
    expected = advise(history, detect(history))
    workload = analyzed(organization, history)
    assert expected.action == "cut"
    assert workload.advice.document == json.loads(json.dumps(asdict(expected)))
    assert refreshed(workload).advice.advice == expected
    everything = Workload.of(organization)
    assert totals(organization, everything).reclaimable.bytes == expected.reclaimable_bytes


def test_the_organizations_policy_is_followed(organization):
    save_preferences(organization, {"policy": "cautious"})
    assert analyzed(organization, flat(hours=240)).advice.action == "wait"


def test_a_setting_cuts_requests_alone_at_once(organization):
    workload = analyzed(organization, flat(hours=240))
    assert workload.advice.advice.summary == "Cut the request and limit from 1 GiB to 384 MiB."
    save_preferences(organization, {"requests_only": True})
    assert run_job(Job.of(organization).get(kind="detect").pk)
    assert stored_advice(workload).summary == "Cut the request from 1 GiB to 352 MiB."


def test_a_leak_stays_a_leak_as_its_samples_expire(organization, monkeypatch):
    clock = Clock(monkeypatch, MONDAY)
    for first, last in pairwise((0, 30, 45, 58, 75, 110)):
        clock.now = MONDAY + last * DAY
        history = flat(start=MONDAY + first * DAY, hours=(last - first) * 24, limit=8 * GIB)
        times = history.series[0].times
        history.series = [series("api-0", times, (500 + 20 * (times - MONDAY) / DAY) * MIB)]
        workload = analyzed(organization, history)
        Chunk.on(workload).update(written_day=F("day"))
        apply_retention(organization, clock.now)
        workload = refreshed(workload)
        assert parse_time(workload.advice.advice.based_on_start) >= clock.now - 36 * DAY
        assert workload.advice.action == "fix_first"
        assert [(one.kind, one.open) for one in workload.findings.all()] == [("leak", True)]


def test_what_one_source_cannot_see_another_may(organization):
    blind = Profile(Platform.KUBERNETES, blind_spots=(BlindSpot.KILLS,))
    assert analyzed(organization, flat(hours=240, profile=blind)).advice.action == "wait"
    seeing = flat(hours=240, profile=replace(blind, blind_spots=()))
    workload = analyzed(organization, seeing, kind="kubernetes")
    assert workload.advice.action == "cut"
    delete_source(Source.of(organization).get(kind="kubernetes"))
    assert refreshed(workload).advice.action == "wait"
