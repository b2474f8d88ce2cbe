import numpy as np
import pytest

from lowtide.units import HOUR
from tests.analysis.drawing import day, found, history, releases, warming


def relapses(deploys, levels):
    return found(history(*releases(deploys, levels)), "relapse")


def test_it_begins_when_half_of_the_drop_is_back():
    def creeping(age):
        return np.interp(age, [0, 2, 12], [400, 400, 900])

    (relapse,) = relapses([0, 3, 6, 18], [1000, 1000, creeping])
    assert relapse.start == pytest.approx(day(14), abs=6 * HOUR)
    assert relapse.ongoing
    assert relapse.evidence["percent_back"] == pytest.approx(82, abs=3)


def test_a_later_deploy_can_bring_it_all_back():
    (relapse,) = relapses([0, 3, 6, 9, 12], [1000, 1000, 500, 1020])
    assert relapse.start == day(9)
    assert relapse.sentence.startswith("All of a ")
    assert relapse.sentence.endswith("The relapse began 3 days after the drop.")


def test_the_climb_after_each_restart_is_no_relapse():
    old, new = warming(1000, 900), warming(750, 900)
    assert relapses([0, 4, 8, 12, 16], [old, old, new, new]) == []


def test_young_replicas_that_were_always_small_are_no_relapse():
    def fragmenting(age):
        return np.minimum(400 + 600 * age, 1000)

    assert relapses([0, 3, 6, 9, 9.3, 9.6], [fragmenting, fragmenting, 400, 400, 400]) == []
