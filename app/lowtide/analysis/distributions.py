"""The three probabilities that analysis needs. SciPy has them too, but is 140 MB."""

from math import exp, lgamma, log

import numpy as np

from lowtide.types import Floats

# Abramowitz and Stegun, formula 7.1.26, which gives erf to within 1.5e-7.
_ERF_SCALE = 0.3275911
_ERF_TERMS = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0)


def normal_within(deviations: Floats) -> Floats:
    """The chance that a normal value is within this many standard deviations of its mean."""
    x = deviations / np.sqrt(2)
    return np.asarray(1 - np.polyval(_ERF_TERMS, 1 / (1 + _ERF_SCALE * x)) * np.exp(-x * x))


def binomial_at_least(count: int, tries: int, chance: float) -> float:
    if count <= 0 or count > tries or not 0 < chance < 1:
        return float(count <= 0 or (count <= tries and chance >= 1))
    if count < tries * chance:  # Sum the shorter tail, whose terms only fall.
        return 1 - binomial_at_least(tries - count + 1, tries, 1 - chance)
    ways = lgamma(tries + 1) - lgamma(count + 1) - lgamma(tries - count + 1)
    total = term = exp(ways + count * log(chance) + (tries - count) * log(1 - chance))
    while term > total * 1e-12:
        term *= (tries - count) / (count + 1) * chance / (1 - chance)
        total, count = total + term, count + 1
    return total


def poisson_at_least(count: int, mean: float) -> float:
    if mean <= 0:
        return float(count <= 0)
    return 1 - sum(exp(fewer * log(mean) - mean - lgamma(fewer + 1)) for fewer in range(count))
