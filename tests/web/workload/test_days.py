from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from lowtide.store.models import Chunk
from lowtide.units import DAY, MIB
from tests.support.stored import MONDAY, analyzed, flat


def days(client, workload, query=""):
    return client.get(f"{workload.get_absolute_url()}days?{query}")


def figures(response):
    return [(day.date.day, day.peak / MIB, day.mean / MIB) for day in response.context["days"]]


def by_day_of_month(organization, zone, start):
    """Each sample is as many MiB as its local day of the month, so a wrong edge shows."""
    history = flat(start=start, hours=72)
    for n, time in enumerate(history.series[0].times.tolist()):
        history.series[0].values[n] = datetime.fromtimestamp(time, ZoneInfo(zone)).day * MIB
    return analyzed(organization, history)


@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("Asia/Calcutta", MONDAY),  # Its old name, which browsers report.
        ("Asia/Kathmandu", MONDAY),
        ("America/St_Johns", MONDAY),
        ("Europe/Berlin", MONDAY - 9 * DAY),  # A day of 23 hours.
        ("Australia/Adelaide", MONDAY - 3 * DAY),  # Of 25, on the half hour.
    ],
)
def test_a_day_ends_at_the_viewers_midnight(organization, viewer, zone, start):
    viewer.cookies["zone"] = zone
    response = days(viewer, by_day_of_month(organization, zone, start))
    assert len(figures(response)) == 4
    assert all(day == peak == mean for day, peak, mean in figures(response))
    assert "hourly figures" not in response.text


def test_a_day_that_only_hourly_figures_can_split_says_so(organization, viewer):
    workload = by_day_of_month(organization, "Asia/Kolkata", MONDAY)
    Chunk.on(workload).filter(day=MONDAY // DAY).delete()
    viewer.cookies["zone"] = "Asia/Kolkata"
    response = days(viewer, workload)
    assert [day.date.day for day in response.context["days"] if day.rounded] == [7, 6]
    assert "From hourly figures" in response.text


def test_the_table_is_the_same_at_any_zoom_and_has_earlier_days(organization, viewer):
    workload = analyzed(organization, flat(hours=33 * 24))
    assert days(viewer, workload, "range=1h").text == days(viewer, workload).text
    assert figures(days(viewer, workload, "page=2")) == [(7, 300, 300), (6, 300, 300)]
