from itertools import pairwise

import numpy as np
import pytest

from lowtide.simulation.fleet import demo_fleet
from lowtide.units import DAY, HOUR, parse_time

END = parse_time("2026-05-14T00:00:00Z")


@pytest.mark.parametrize("end", [END + day * DAY + day * 4 * HOUR - day for day in range(7)])
def test_the_fleet_is_well_formed_and_up_to_date_on_any_day_of_the_week(end):
    histories = [workload.history for workload in demo_fleet(end, seed=end % 5)]
    assert len({history.key for history in histories}) == len(histories) > 30
    assert sum(len(one.times) for history in histories for one in history.series) < 1_600_000
    for history in histories:
        assert end - DAY - HOUR < max(one.times[-1] for one in history.series) <= end
        assert all(np.all(np.diff(one.times) > 0) for one in history.series)
        assert all(one.values.min() > 0 for one in history.series)
        assert all(event.at <= end for event in history.events)
        assert {span.release for span in history.spans} <= {r.key for r in history.releases}
        for spans in history.spans_by_replica().values():
            assert all(earlier.end < later.start for earlier, later in pairwise(spans))


def test_the_seed_decides_the_fleet():
    def totals(seed):
        return [workload.history.series[0].values.sum() for workload in demo_fleet(END, seed)]

    assert totals(1) == totals(1) != totals(2)
