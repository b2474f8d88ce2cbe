import json

from click.testing import CliRunner

from lowtide.cli.main import main
from lowtide.jobs.models import Job
from tests.support.stored import analyzed, flat, write


def test_it_names_the_workloads_that_wait_or_fail(organization, monkeypatch):
    monkeypatch.setattr("lowtide.cli.stored.start", lambda: None)
    analyzed(organization, flat("done"))
    write(organization, flat("new"))
    broken = write(organization, flat("broken"))
    Job.of(organization).filter(kind="detect", subject_id=broken.pk).update(failures=2)
    result = CliRunner().invoke(main, ["findings", "--json"])
    assert [one["name"] for one in json.loads(result.stdout)["workloads"]] == ["done"]
    assert "Not analyzed yet, so not listed: 1 workload ('new')." in result.stderr
    assert "Analysis fails, so missing or out of date: 1 workload ('broken')." in result.stderr
