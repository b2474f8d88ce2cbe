import pytest
from click.testing import CliRunner

from lowtide.cli.main import main
from tests.support.rollouts import leaking, rollouts, steady, write_csv

SLOW = rollouts([(0, lambda age: 20 + age / 3600)], 0.25, name="slow")  # Too small for a finding.
LEVEL = rollouts([(0, steady())], 2, name="level")
LEAKING = rollouts([(0, leaking())], 3, name="leaking")


@pytest.mark.parametrize(
    ("histories", "in_text", "in_html"),
    [([LEVEL], 1, 1), ([LEAKING], 0, 0), ([LEVEL, SLOW, LEAKING], 1, 2)],
)
def test_growth_is_said_once_and_a_leak_speaks_for_itself(tmp_path, histories, in_text, in_html):
    path, report = write_csv(tmp_path / "memory.csv", *histories), tmp_path / "report.html"
    result = CliRunner().invoke(main, ["analyze", path, "--html", str(report)])
    assert " ".join(result.stdout.split()).count("on the newest release") == in_text
    assert report.read_text().count("on the newest release") == in_html
