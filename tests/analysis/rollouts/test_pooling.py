from dataclasses import replace

import pytest

from lowtide.analysis.rollouts.pooling import Estimate, pool
from lowtide.analysis.verdicts.result import Verdict
from lowtide.units import GIB

UNDECIDED = Estimate(Verdict.TOO_EARLY, False, 8, [-2, 19], 1000)


def test_the_sentence():
    pooled = pool([Estimate(Verdict.REGRESSED, True, 54, [50, 58])] * 6)
    assert pooled.summary(round(0.4 * GIB)) == "6 of 6 regressed, +54%, 0.4 GiB in all."


def test_many_undecided_workloads_decide_together():
    assert pool([UNDECIDED]).verdict is Verdict.TOO_EARLY
    pooled = pool([UNDECIDED] * 12)
    assert pooled.summary(0) == "12 of 12 regressed together (0 alone), +8%."
    assert pooled.counted_bytes(UNDECIDED) == 1000


def test_no_number_of_workloads_removes_the_error_that_they_share():
    low, high = pool([UNDECIDED] * 5000).interval_percent
    assert high - low == pytest.approx(0.45 * 21, rel=0.05)


def test_a_shared_bias_decides_nothing():
    saving = Estimate(Verdict.TOO_EARLY, False, -8, [-16, 1])
    assert pool([saving] * 12).verdict is Verdict.IMPROVED
    assert pool([replace(saving, young=True)] * 12).verdict is Verdict.TOO_EARLY
    assert pool([replace(UNDECIDED, poolable=False)] * 12).change_percent is None


def test_a_few_give_no_all_clear_for_the_rest():
    quiet, new = Estimate(Verdict.NO_CHANGE, True, 0, [-2, 2]), Estimate(Verdict.TOO_EARLY, False)
    assert pool([quiet] * 2 + [new] * 5).verdict is Verdict.TOO_EARLY
    assert pool([quiet] * 5 + [new] * 2).verdict is Verdict.NO_CHANGE


def test_opposite_verdicts_are_mixed():
    up, down = (
        Estimate(Verdict.REGRESSED, True, 30, [25, 35]),
        Estimate(Verdict.IMPROVED, True, -23, [-27, -19]),
    )
    pooled = pool([up, down] * 2)
    assert (pooled.label, pooled.summary(0)) == ("Mixed", "2 of 4 regressed, 2 of 4 improved.")


def test_those_chosen_for_their_steps_have_no_interval():
    pooled = pool([Estimate(Verdict.REGRESSED, True, 30)] * 4, selected=True)
    assert (pooled.change_percent, pooled.interval_percent) == (30, None)
