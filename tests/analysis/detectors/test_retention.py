import numpy as np

from lowtide.analysis.detect import detect
from lowtide.analysis.finding import Severity
from lowtide.units import MIB
from tests.analysis.drawing import day, found, history, kinds, life, releases


def ratchet(age):
    return 400 + 40 * np.searchsorted([2, 3, 5, 8, 13], age * 24)


def test_a_ratchet_in_every_life_is_one_finding_for_information():
    (finding,) = detect(history(*releases([0, 2, 4, 6], ratchet))).findings
    assert (finding.kind, finding.severity, finding.ongoing) == ("retention", Severity.INFO, True)
    assert "allocator trial" in finding.next_step


def test_the_deploy_that_cures_it_ends_it():
    (finding,) = found(history(*releases([0, 2, 4, 6], [ratchet, ratchet, 400])), "retention")
    assert finding.end < day(4)
    assert not finding.ongoing


def test_a_cache_that_fills_smoothly_is_no_ratchet():
    assert kinds(history(*releases([0, 2, 4, 6], lambda age: 600 - 200 * np.exp(-age * 6)))) == []


def test_the_line_ends_where_a_restarted_replica_has_got_to():
    lives = (
        *releases([0, 2, 4, 6.17], ratchet),
        life("c", 4, 6, ratchet),
        life("c", 6, 6.17, ratchet),
    )
    (finding,) = found(history(*lives), "retention")
    end, size = finding.evidence["line"][-1]
    assert end > day(6.16)
    assert abs(size / MIB - ratchet(0.17)) < 30
