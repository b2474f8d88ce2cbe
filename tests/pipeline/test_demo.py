import pytest

from lowtide.fleet.models import Workload
from lowtide.pipeline import demo
from lowtide.pipeline.handlers import detect_now
from lowtide.reclaim.predictions import predicted_changes
from lowtide.simulation.fleet import SERVICES
from lowtide.simulation.service import record_service
from lowtide.units import parse_time
from tests.support.advised import Clock

END = parse_time("2026-05-14T09:41:00Z")


def test_the_move_to_jemalloc_has_its_predicted_saving_beside_the_measured_one(db, monkeypatch):
    billing = next(service for service in SERVICES if service.name == "billing")
    monkeypatch.setattr(demo, "demo_fleet", lambda end: record_service(billing, end, 0))
    Clock(monkeypatch, END)
    organization = demo.demo_organization()
    list(detect_now(organization, set(demo.load_demo(organization, END))))
    (change,) = predicted_changes(organization, Workload.of(organization))
    assert change.prediction.measured
    assert change.worth_bytes == pytest.approx(change.prediction.total_bytes, rel=0.3)
