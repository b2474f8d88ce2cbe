"""The charts of a workload too wide to hold, with the limits scaled down to match."""

import re

from lowtide.store import rows
from lowtide.store.compaction import compact
from lowtide.types import History, Metric
from lowtide.units import DAY, HOUR, MIB
from lowtide.web.workload import drawable
from tests.support.stored import MONDAY, flat, series, write


def chart(viewer, organization, history, query):
    compact(workload := write(organization, history))
    return viewer.get(f"{workload.get_absolute_url()}chart?{query}").json()


def test_many_replicas_get_a_coarser_step_and_keep_their_extremes(
    organization, viewer, monkeypatch
):
    monkeypatch.setattr(drawable, "MAX_ROWS", 500)
    monkeypatch.setattr(rows, "CHUNK_SAMPLES", 1000)
    monkeypatch.setattr(rows, "SLICE_SAMPLES", 2000)
    times = range(MONDAY, MONDAY + DAY, 300)
    history = History(flat().key, [series(f"n-{n}", times, (100 + n) * MIB) for n in range(20)])
    history.series[3].values[7] = 900 * MIB
    data = chart(viewer, organization, history, "range=24h")
    assert data["step"] == HOUR
    assert data["band"]["high"]["values"] == [900 * MIB] + [119 * MIB] * 23
    assert data["band"]["low"]["values"] == [100 * MIB] * 24
    assert "20 in this range" in data["pods"]


def test_runs_beyond_the_latest_are_drawn_as_one(organization, viewer, monkeypatch):
    monkeypatch.setattr(drawable, "MAX_NAMES", 24)
    monkeypatch.setattr(rows, "SLICE_ROLLUP_ROWS", 24)
    runs = [series(f"run-{n}", [MONDAY + n * HOUR], (200 - n) * MIB) for n in range(72)]
    data = chart(viewer, organization, History(flat().key, runs), "range=1y")
    assert max(data["band"]["high"]["values"]) == 200 * MIB
    assert drawable.EARLIER in data["pods"]
    assert re.search(r"Over \d+ in this range", data["pods"])
    assert ("run-71" in data["pods"], "run-0" in data["pods"]) == (True, False)


def test_the_largest_values_are_drawn_and_averaged_as_they_are(organization, viewer):
    times = range(MONDAY, MONDAY + DAY, 300)
    both = [series("a", times, 2**62), series("a", times, 2**61, Metric.RSS)]
    data = chart(viewer, organization, History(flat().key, both), "range=30d")
    assert {size for layer in data["stack"]["layers"] for size in layer["values"]} == {2**61}
    workload = write(organization, History(flat().key))
    (day,) = viewer.get(f"{workload.get_absolute_url()}days").context["days"]
    assert day.peak == day.mean == 2**62
