import json

import pytest
from click.testing import CliRunner

from lowtide.cli.main import main
from lowtide.units import iso
from tests.support.rollouts import changed, day, steady, write_csv

AT = iso(day(6))


@pytest.fixture(scope="module")
def compare(tmp_path_factory):
    api = changed(steady(), steady(300), interval=1800)
    web = changed(steady(), steady(), interval=1800, name="web")
    path = write_csv(tmp_path_factory.mktemp("compare") / "memory.csv", api, web)
    return lambda *flags: CliRunner().invoke(main, ["compare", path, *flags])


def test_every_workload_gets_a_verdict_as_json(compare):
    api, web = json.loads(compare("--at", AT, "--json").stdout)["comparisons"]
    assert (api["workload"], api["verdict"], web["verdict"]) == ("api", "improved", "no_change")
    assert api["after_bytes"] / api["before_bytes"] == pytest.approx(0.75, abs=0.01)
    assert api["interval_percent"][0] < api["change_percent"] < api["interval_percent"][1]
    assert api["raw_change_percent"] < -25


def test_one_workload_as_markdown_or_csv(compare):
    flags = "--at", str(day(6)), "--workload", "web"
    assert compare(*flags).stdout.startswith(f"## web: change at {AT}\n\n**No change.**")
    assert f"web,{AT},,verdict,,no_change" in compare(*flags, "--csv").stdout


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("replicas:pod-1-*,pod-2-*", "replicas:pod-3-*"),
        (f"window:{iso(day(4))}..{day(5)}", f"window:{AT}..{day(7)}"),
    ],
)
def test_variants(compare, old, new):
    result = compare("--workload", "api", "--variant", f"a={old}", "--variant", f"b={new}")
    assert result.stdout.startswith("## api: b against a\n\n**Improved.**")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "--at"),
        (["--at", "yesterday"], "is not a time"),
        (["--at", "2020-01-01"], "outside the samples"),
        (["--at", AT, "--workload", "db"], "The files have: api, web"),
        (["--at", AT, "--before", AT], "is not a window"),
        (["--variant", "a=workload:api"], "at least two"),
        (["--variant", "api"], "is not a variant"),
        (["--variant", "a=replicas:*"], "--workload"),
        (["--workload", "api", "--variant", "a=replicas:x*"], "no replica matches"),
        (["--workload", "api", "--variant", "a=release:v2"], "no release"),
        (["--variant", "a=workload:api", "--variant", "b=workload:api"], "are the same"),
        (["--boundary", AT], "--before, --after and --boundary go only with --at."),
        (["--at", AT, "--variant", "a=workload:api"], "cannot be used with"),
    ],
)
def test_bad_input_names_its_cause(compare, flags, cause):
    result = compare(*flags)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_a_time_with_no_zone_is_in_the_zone_of_the_file(compare):
    result = compare("--at", "2026-04-12 02:00", "--timezone", "Europe/Berlin", "--json")
    assert json.loads(result.stdout)["comparisons"][0]["at"] == AT
