"""The five published cases, and the demo fleet."""

from dataclasses import replace

import numpy as np
import pytest

from lowtide.analysis.advice.advise import advise
from lowtide.analysis.detect import detect
from lowtide.analysis.finding import Severity
from lowtide.analysis.verdicts.change import compare_change
from lowtide.simulation import cases
from lowtide.simulation.fleet import SERVICES
from lowtide.simulation.service import record_service
from lowtide.types import Metric
from lowtide.units import DAY, GIB, HOUR, MIB
from tests.analysis.drawing import day, found, history, releases

END = day(38.5)
any_seed = pytest.mark.parametrize("seed", range(15))


def as_plain_csv(recorded):
    spans = [span._replace(started_at=None, release=None) for span in recorded.spans]
    return replace(recorded, spans=spans, events=[])


@pytest.mark.parametrize("view", [lambda recorded: recorded, as_plain_csv], ids=["source", "csv"])
@any_seed
def test_the_api_has_one_plateau_a_step_and_a_relapse(view, seed):
    case = cases.api_at_cap(END, seed)
    recorded, moments = view(case.history), case.moments
    (plateau,) = found(recorded, "at_cap")
    assert "of its 1 GiB limit for 15 days" in plateau.sentence
    fix, jemalloc = found(recorded, "step")
    assert (fix.start, jemalloc.start) == pytest.approx(
        (moments["worker_change"], moments["jemalloc"]), abs=600
    )
    assert fix.delta_bytes == pytest.approx(-620 * MIB, abs=25 * MIB)
    assert fix.delta_bytes < fix.evidence["equal_age_bytes"] < 0
    (relapse,) = found(recorded, "relapse")
    assert moments["relapse"] <= relapse.start < relapse.end <= moments["jemalloc"] + 600


@any_seed
def test_the_api_has_kills_before_the_fix_and_few_after(seed):
    recorded = cases.api_at_cap(END, seed).history
    assert [one.evidence["count"] for one in found(recorded, "kills")] == [67, 3]
    assert found(recorded, "at_cap")[0].sentence.endswith("; killed 67 times.")


@any_seed
def test_the_first_night_of_jemalloc_is_no_win_yet(seed):
    case = cases.api_at_cap(END, seed)
    assert len(found(case.history.between(0, case.moments["first_morning"]), "step")) == 1


@pytest.mark.parametrize("view", [lambda recorded: recorded, as_plain_csv], ids=["source", "csv"])
@any_seed
def test_rails_grows_into_restarts_and_is_no_plateau_until_jemalloc(view, seed):
    case = cases.rails_restarts(END, seed)
    assert not found(view(case.history), "at_cap")
    (leak,) = found(view(case.history), "leak")
    assert (leak.severity, leak.ongoing) == (Severity.URGENT, False)
    (step,) = found(view(case.history), "step")
    assert step.start == pytest.approx(case.moments["jemalloc"], abs=HOUR / 2)


@any_seed
def test_one_node_pod_in_sixty_is_an_outlier(seed):
    case = cases.node_outlier(END, seed)
    (outlier,) = detect(case.history).findings
    assert outlier.replica == "realtime-17"
    assert outlier.start == pytest.approx(case.moments["stuck"], abs=HOUR)


@any_seed
def test_django_has_its_step_in_pss_and_no_leak_alarm(seed):
    sawtooth, step = detect(cases.django_preload(END, seed).history).findings
    assert (sawtooth.kind, step.kind, step.measure) == ("sawtooth", "step", Metric.PSS)
    assert step.evidence["equal_age_percent"] == pytest.approx(-40, abs=2)


@any_seed
def test_the_php_host_has_a_rate_and_a_time_left(seed):
    (leak,) = detect(cases.php_host(END, seed).history).findings
    assert leak.evidence["bytes_per_day"] == pytest.approx(26.7 * GIB, rel=0.1)
    assert DAY < leak.evidence["seconds_to_limit"] < 2 * DAY


def test_the_demo_warns_only_of_the_services_in_trouble():
    warned = {
        workload.history.key.title
        for service in SERVICES
        for workload in record_service(service, END, 0)
        if any(one.severity is not Severity.INFO for one in detect(workload.history).findings)
    }
    upgraded = {f"{service.name}/istio-proxy" for service in SERVICES if service.sidecar}
    assert warned == {"inventory/app", "order-events/app", "thumbnailer/app"} | upgraded


@pytest.mark.parametrize("keep_names", [False, True])
@pytest.mark.parametrize("bend", [0, 0.4])
@pytest.mark.parametrize("hour", [4, 15])
def test_rails_restarted_at_one_hour_every_day_leaked_until_its_cure(hour, bend, keep_names):
    def climbing(age):
        return 700 + 1400 * (age + bend * age * (1 - age))

    def cured(age):
        return 960 - 260 * np.exp(-age * 12)

    restarts = [n + hour / 24 for n in range(20)]
    lives = releases(restarts, [climbing] * 11 + [cured] * 8, keep_names=keep_names)
    drawn = history(*lives, limit=2560)
    detection = detect(drawn)
    leak, step = (one for one in detection.findings if one.kind != "retention")
    assert (leak.kind, leak.ongoing, step.kind, step.start) == (
        "leak",
        False,
        "step",
        day(restarts[11]),
    )
    assert leak.evidence["bytes_per_day"] == pytest.approx(1400 * MIB, rel=0.15)
    assert compare_change(drawn, step.start).change_percent == step.evidence["equal_age_percent"]
    assert advise(drawn, detection).action == "cut"
