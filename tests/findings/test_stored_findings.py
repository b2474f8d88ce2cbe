import json

import pytest

from lowtide.analysis.advice.advise import advise
from lowtide.analysis.detect import detect
from lowtide.analysis.summary import summarize
from lowtide.findings.models import Finding, needs_attention
from lowtide.findings.thresholds import override_thresholds, thresholds_for
from lowtide.jobs import queue
from lowtide.simulation.cases import api_at_cap, node_outlier
from lowtide.store.models import Chunk
from lowtide.units import DAY, GIB, MIB
from tests.support.stored import MONDAY, analyzed, flat, refreshed, write


def plateaus(workload):
    return Finding.of(workload.organization).filter(workload=workload, kind="at_cap")


@pytest.mark.parametrize("case", [api_at_cap, node_outlier])
def test_stored_results_equal_analyze_however_the_samples_arrived(organization, case):
    history = case(MONDAY).history
    for start in range(MONDAY - 45 * DAY, MONDAY + 1, 9 * DAY):
        write(organization, history.between(start, start + 10 * DAY))
    workload = analyzed(organization, history.between(MONDAY - DAY, MONDAY))
    detection = detect(history)
    expected = summarize(history, detection, advise(history, detection))
    assert workload.summary.document == json.loads(json.dumps(expected))
    rows = Finding.of(organization).values_list("kind", "start", "end", "sentence")
    assert expected["findings"]
    assert set(rows) == {(one.kind, one.start, one.end, one.sentence) for one in detection.findings}


def test_detecting_again_changes_nothing(organization):
    workload = analyzed(organization, api_at_cap(MONDAY).history)
    before = list(Finding.of(organization).order_by("pk").values())
    refreshed(workload)
    assert list(Finding.of(organization).order_by("pk").values()) == before


def test_a_deploy_extends_a_plateau_and_keeps_what_a_person_said(organization):
    workload = analyzed(organization, flat(mib=990))
    plateaus(workload).update(response="acknowledged", note="Known")
    first = plateaus(workload).get()
    analyzed(organization, flat(mib=990, start=MONDAY + DAY, replica="api-new"))
    extended = plateaus(workload).get()
    assert (extended.pk, extended.note, extended.open) == (first.pk, "Known", True)
    assert extended.end == first.end + DAY


def test_a_finding_resolves_when_memory_comes_down(organization):
    workload = analyzed(organization, flat(mib=990))
    analyzed(organization, flat(mib=300, start=MONDAY + DAY, hours=96, replica="api-new"))
    assert [(one.open, one.withdrawn) for one in plateaus(workload)] == [(False, False)]


def test_a_finding_that_corrected_data_disproves_is_withdrawn_and_can_return(organization):
    workload = analyzed(organization, flat(mib=990))
    first = plateaus(workload).get()
    analyzed(organization, flat(mib=300))
    assert plateaus(workload).get().withdrawn
    analyzed(organization, flat(mib=990))
    assert [(one.pk, one.withdrawn) for one in plateaus(workload)] == [(first.pk, False)]


@pytest.mark.parametrize("later_mib", [990, 300])
def test_a_finding_outlives_the_raw_samples_that_showed_it(organization, later_mib):
    analyzed(organization, flat(mib=990, hours=48))
    workload = analyzed(organization, flat(mib=later_mib, start=MONDAY + 2 * DAY, hours=96))
    Chunk.on(workload).filter(day__lt=MONDAY // DAY + 2).delete()
    plateau = plateaus(refreshed(workload)).get()
    assert (plateau.start, plateau.withdrawn) == (MONDAY, False)


def test_a_snooze_hides_a_finding_only_until_it_ends(organization):
    findings = plateaus(analyzed(organization, flat(mib=990)))
    for until, shown in ((queue.now() + 60, False), (queue.now() - 60, True)):
        findings.update(response="snoozed", snoozed_until=until)
        assert findings.filter(needs_attention()).exists() is shown


def test_a_workloads_thresholds_override_the_organizations(organization):
    strict, usual = (analyzed(organization, flat(name, 800)) for name in ("strict", "usual"))
    override_thresholds(organization, None, {"cap_percent": 85, "cap_minutes": 30})
    override_thresholds(organization, strict, {"cap_percent": 75})
    assert thresholds_for(organization, strict).cap_minutes == 30
    assert [plateaus(refreshed(one)).count() for one in (strict, usual)] == [1, 0]


def test_the_summary_is_of_the_replicas_running_now(organization):
    write(organization, flat(mib=900, replica="old", limit=2 * GIB))
    summary = analyzed(organization, flat(mib=256, start=MONDAY + 2 * DAY)).summary
    assert (summary.replicas, summary.current_bytes, summary.peak_bytes) == (
        1,
        256 * MIB,
        900 * MIB,
    )
    assert (summary.limit_bytes, summary.share_percent) == (GIB, 25)
    assert summary.sparkline[40] is None  # The day between them is a gap.


@pytest.mark.parametrize("minutes", [3, 50])
def test_a_replica_whose_clock_is_fast_is_not_the_only_live_one(organization, minutes):
    start = queue.now() - DAY
    write(organization, flat(mib=100, start=start + minutes * 60, replica="fast"))
    write(organization, flat(mib=200, start=start, replica="api-1"))
    summary = analyzed(organization, flat(mib=300, start=start, replica="api-2")).summary
    assert (summary.replicas, summary.current_bytes) == (3, 300 * MIB)
    assert summary.sampled_at <= queue.now()
