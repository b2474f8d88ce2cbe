import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

from lowtide.cli.main import main
from lowtide.units import DAY, GIB, HOUR, MIB, iso

T = 1775433600
STEP = 600
HOSTILE = "<script>[red]x:smile:"


@pytest.fixture
def fleet(tmp_path):
    """Three weeks of a roomy workload, and one that sits at its limit of 512 MiB."""
    noise = np.random.default_rng(0).normal(1, 0.005, 21 * DAY // STEP)
    path = tmp_path / "fleet.csv"
    path.write_text(
        "timestamp,workload,replica,memory_bytes,limit_bytes\n"
        + "".join(
            f"{T + at * STEP},{name},{replica},{int(size * MIB * factor)},{limit}\n"
            for at, factor in enumerate(noise)
            for name, size, limit in (("roomy", 300, ""), (HOSTILE, 495, 512 * MIB))
            for replica in "ab"
        )
    )
    return path


def analyze(*arguments, columns=80):
    environment = {"COLUMNS": str(columns)}
    return CliRunner().invoke(main, ["analyze", *map(str, arguments)], env=environment)


def test_the_json_has_each_workloads_findings_and_advice(fleet):
    capped, roomy = json.loads(analyze(fleet, "--limit", "2Gi", "--json").stdout)["workloads"]
    assert (roomy["name"], roomy["replicas"], roomy["samples"]) == ("roomy", 2, 6048)
    assert (roomy["start"], roomy["end"]) == (iso(T), iso(T + 21 * DAY - STEP))
    assert 300 * MIB < roomy["peak_bytes"] < roomy["recommended_limit_bytes"] < GIB
    assert (roomy["limit_bytes"], roomy["findings"]) == (2 * GIB, [])
    assert roomy["reclaimable_bytes"] > 2 * GIB
    (finding,) = capped["findings"]
    assert (finding["kind"], finding["start"], finding["replica"]) == ("at_cap", iso(T), None)
    assert capped["reclaimable_bytes"] is None


def test_an_unknown_limit_is_null(fleet):
    _, roomy = json.loads(analyze(fleet, "--json").stdout)["workloads"]
    assert (roomy["limit_bytes"], roomy["reclaimable_bytes"]) == (None, None)


@pytest.mark.parametrize("columns", [80, 140])
def test_the_table_fits_puts_trouble_first_and_keeps_names_as_text(fleet, columns):
    lines = analyze(fleet, columns=columns).stdout.splitlines()
    assert max(map(len, lines)) <= columns
    assert lines[2].startswith(HOSTILE[:14])
    assert "At cap" in lines[2]
    assert "██████" in lines[2]
    assert HOSTILE in lines


def test_the_report_is_self_contained_and_keeps_names_as_text(fleet, tmp_path):
    report = tmp_path / "report.html"
    assert analyze(fleet, "--html", report).exit_code == 0
    page = report.read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert not re.search(r'<script|<link|src=|url\(|href="[^#]', page)
    assert page.count('<path class="replica" d="M0,') >= 4
    assert re.search(r'<rect class="\w+ at_cap"', page)


def test_what_was_assumed_goes_to_stderr_and_leaves_the_json_whole(tmp_path):
    (path := tmp_path / "api.csv").write_text("Time,Value\n04/05/2026 02:00,1.5 GiB\n")
    result = analyze(path, "--json", "--month-first")
    assert "--timezone" in result.stderr
    assert json.loads(result.stdout)["workloads"][0]["start"] == iso(T - DAY + 2 * HOUR)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--limit", "lots"], "--limit: 'lots' is not a size"),
        (["--timezone", "Mars/Base"], "--timezone: 'Mars/Base' is not a time zone"),
        (["absent.csv"], "absent.csv: it cannot be read"),
        (["--html", "absent/report.html"], "cannot be written"),
        (["--html", "api.csv"], "would overwrite"),
    ],
)
def test_bad_input_exits_2_and_prints_no_result(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "api.csv").write_text(f"time,memory_bytes\n{T},5\n")
    result = analyze("api.csv", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_people_see_the_running_replicas_and_the_json_also_counts_every_name(tmp_path):
    path, report = tmp_path / "deploys.csv", tmp_path / "report.html"
    rows = (
        f"{T + at},api,api-{at // DAY}-{replica},{300 * MIB}\n"
        for at in range(0, 3 * DAY, STEP)
        for replica in "ab"
    )
    path.write_text("timestamp,workload,replica,memory_bytes\n" + "".join(rows))
    (api,) = json.loads(analyze(path, "--json").stdout)["workloads"]
    assert (api["replicas"], api["running_replicas"]) == (6, 2)
    assert re.search(r"^ ?api +2 ", analyze(path, "--html", report, columns=160).stdout, re.M)
    assert 'data-label="Replicas">2<' in report.read_text()
