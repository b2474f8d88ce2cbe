"""The manual's commands, read from its pages and run."""

import os
import re
import shlex
import subprocess
import time
from pathlib import Path

from click.testing import CliRunner

from lowtide.api.models import create_token
from lowtide.api.scopes import Scope
from lowtide.cli.main import main
from lowtide.fleet.models import Source, Workload
from tests.manual.pictures import DOCS
from tests.support.programs import program
from tests.support.prometheus import backfilled, rollout_with_oom_kill


def shell_blocks(text):
    return re.findall(r"```sh\n(.*?)```", text, re.DOTALL)


def run(line):
    name, *arguments = shlex.split(line)
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert (name, result.exit_code) == ("lowtide", 0), result.output
    return result.output


def test_the_tutorial_leads_from_a_prometheus_to_a_verdict(organization, owner):
    """The owner's client stands in for `serve`. That and the install have tests of their own."""
    tutorial = (DOCS / "tutorial.md").read_text()
    _install, *steps = shell_blocks(tutorial)
    lines = [line for line in "".join(steps).splitlines() if line != "lowtide serve"]
    with backfilled(rollout_with_oom_kill(int(time.time())).metrics) as url:
        printed = [run(line.replace("http://127.0.0.1:9090", url)) for line in lines]
    added, _collected, findings = printed
    assert f"    {added}" in tutorial
    assert "OOMKilled" in findings

    changes = owner.get("/o/acme/changes/").text
    (verdict,) = re.findall(r'<a class="badge improved" href="(.*?)">Improved', changes)
    assert re.search(r"−(58|59|60)% \(.*?\) at equal age", owner.get(verdict).text)
    assert "What this means" in owner.get("/o/acme/findings/").text


def test_the_push_example_is_current_and_leaves_nothing_behind(
    transactional_db, organization, live_server
):
    section = (DOCS / "api.md").read_text().partition("## Pushing samples")[2]
    push, remove = shell_blocks(section)[:2]
    token = create_token(organization, "Trial", [Scope.PUSH, Scope.READ])
    variables = {
        "PATH": f"{Path(program('curl')).parent}:{os.defpath}",
        "LOWTIDE_URL": live_server.url,
        "LOWTIDE_TOKEN": token,
    }
    done = subprocess.run(["sh", "-ec", push], env=variables, capture_output=True, text=True)
    assert "412000000" in done.stdout
    assert not Source.of(organization).get().stale
    run(remove)
    assert not Workload.of(organization).exists()
    assert not Source.of(organization).filter(deleted=False).exists()
