import io
from datetime import datetime

import openpyxl
import pytest

from lowtide.sources.files import errors
from lowtide.types import Metric, Stat
from lowtide.units import MIB, InputError

T = 1776790800
AT = datetime.fromisoformat("2026-04-21 17:00")


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_title_rows_above_the_header_are_passed_over(read):
    titles = [["Metrics"], ["Start time", AT], ["Time grain", "1 minute"], ["Limit", "2 GiB"], []]
    table = [["Timestamp", "Memory Working Set Bytes (Avg), api"], [AT, 5e8], [AT.replace(hour=18)]]
    reading = read(workbook(Chart=titles + table))
    (history,) = reading.histories
    (series,) = history.series
    assert (history.key.name, series.metric, series.stat) == ("api", Metric.WORKING_SET, Stat.MEAN)
    assert (series.times.tolist(), series.values.tolist(), reading.skipped) == ([T], [5e8], 1)


def test_every_sheet_with_a_table_is_read_and_a_title_can_give_the_unit(samples):
    content = workbook(
        About=[["Exported for the review"]],
        One=[["Memory in MiB"], [None, "api"], [AT, 1.125]],
        Two=[["time", "web"], [T, "3 MiB"]],
    )
    assert samples(content) == {("api", ""): {T: 1.125 * MIB}, ("web", ""): {T: 3 * MIB}}


def test_a_bad_cell_is_reported_with_its_sheet_and_row(read):
    with pytest.raises(InputError, match="sheet 'Data': row 4: 'lots' is not a size"):
        read(workbook(Data=[["time", "api"], [AT, 5e8], [], [AT, "lots"]]))


def test_a_workbook_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    content = workbook(Data=[["time", "api"], *[[AT, 5e8]] * 500])
    monkeypatch.setattr(errors, "MAX_DOCUMENT_BYTES", 2 * len(content))
    with pytest.raises(InputError, match="unpacked"):
        read(content)
