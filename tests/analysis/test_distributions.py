from fractions import Fraction
from math import comb, erf, exp, sqrt

import numpy as np
import pytest

from lowtide.analysis.distributions import binomial_at_least, normal_within, poisson_at_least


def test_the_normal_agrees_with_the_error_function():
    deviations = np.linspace(0, 40, 2000)
    exact = [erf(one / sqrt(2)) for one in deviations]
    assert normal_within(deviations) == pytest.approx(exact, abs=2e-7)


@pytest.mark.parametrize("tries", [1, 7, 120])
@pytest.mark.parametrize("chance", ["0", "1/1000", "1/50", "1/2", "99/100", "1"])
def test_the_binomial_tail_agrees_with_exact_fractions(tries, chance):
    chance, exact = Fraction(chance), 0
    for count in range(tries + 1, -1, -1):
        if count <= tries:
            exact += comb(tries, count) * chance**count * (1 - chance) ** (tries - count)
        got = binomial_at_least(count, tries, float(chance))
        assert got == pytest.approx(float(exact), rel=1e-9, abs=1e-300)


def test_the_poisson_tail():
    assert poisson_at_least(1, 0) == 0
    assert poisson_at_least(2, 0.5) == pytest.approx(1 - 1.5 * exp(-0.5))
    assert poisson_at_least(3, 5000) == 1
