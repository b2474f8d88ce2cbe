"""The sizes, times and shares that all of analysis reasons with. Users set theirs in thresholds."""

from lowtide.units import DAY, HOUR

# Of a level:
DRIFT = 0.015  # A healthy life drifts this far from end to end, however smoothly.
NOISE = 0.04  # Releases, days and lives differ by this much for no reason.
DEEP_FALL = 0.35  # More than a weekend takes away.
NEAR_LIMIT = 0.95  # A deep fall from this share of the limit is a kill.

WARM_UP = HOUR  # Start-up is mostly over by now, and says little about later.
SETTLED = 6 * HOUR  # So are most slow warm-ups, and any collector's cycle.
MOST_OF_A_DAY = 20 * HOUR  # Less cannot show a daily pattern, or that a climb is not one.
LONG_CLIMB = 2 * DAY  # A climb that stops sooner is a warm-up or a step.
PASSING = 3 * DAY  # Anything shorter was a long job, a long weekend or a warm-up after a deploy.

# Shares of a change, a period or a set. No result should depend on a finer distinction.
LITTLE, MOST, NEARLY_ALL = 1 / 4, 2 / 3, 4 / 5
SIGNIFICANT = 3.5  # Standard errors. Every workload is searched all day, so chance must be rare.
