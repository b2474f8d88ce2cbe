"""Each kind of source, by page and by command, from a rollout and a kill to findings and marks."""

import json
import time
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from lowtide.cli.main import main
from lowtide.findings.models import Finding
from lowtide.fleet.annotations import annotations_on
from lowtide.fleet.models import Source, Workload
from lowtide.jobs import queue
from lowtide.pipeline.handlers import run_job
from lowtide.store.reading import Window
from tests.support.azure import Azure
from tests.support.azure_apps import add_rollout
from tests.support.kubernetes import AllocatorRollout, running_cluster
from tests.support.prometheus import backfilled, rollout_with_oom_kill

PASTED = {"ca_certificate"}


@pytest.fixture(autouse=True)
def _loopback_sources(settings, monkeypatch):
    settings.ALLOW_PRIVATE_ADDRESSES = True
    for variable in ("AZURE_REGIONAL_AUTHORITY_NAME", "MSAL_FORCE_REGION"):
        monkeypatch.delenv(variable, raising=False)  # Region detection asks a metadata address.


def lowtide(*arguments, code=0):
    result = CliRunner().invoke(main, [str(one) for one in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


class ByCommand:
    def __init__(self, owner, folder):
        self.folder = folder

    def add(self, kind, options):
        flags = []
        for name, value in options.items():
            if name in PASTED:
                (self.folder / name).write_text(value)
            flags += [
                f"--{name.replace('_', '-')}",
                self.folder / name if name in PASTED else value,
            ]
        added = lowtide("source", "add", kind, "--name", "prod", "--history-days", 1, *flags)
        assert "It sees 1 workload now" in added.stderr

    def poll(self):
        lowtide("collect")


class ByPage:
    def __init__(self, owner, folder):
        self.owner = owner

    def add(self, kind, options):
        url, fields = f"/o/acme/sources/new/{kind}", {"name": "prod", "history_days": 1, **options}
        assert "Found 1 workload" in self.owner.post(url, fields | {"preview": ""}).text
        self.page = self.owner.post(url, fields).url

    def poll(self):
        self.owner.post(f"{self.page}pause")  # The "Poll now" button.
        while due := queue.runnable().first():
            run_job(due.pk)
        for job in queue.Job.unscoped.filter(kind="detect"):  # As if its turn had come.
            queue.request(job.organization_id, queue.JobKind.DETECT, {job.subject_id: 0})
            run_job(job.pk)


@pytest.fixture(scope="module")
def cluster():
    with running_cluster() as cluster:
        yield cluster


@contextmanager
def prometheus(request):
    with backfilled(rollout_with_oom_kill(int(time.time())).metrics) as url:
        yield {"url": url}, [lambda: None]


@contextmanager
def azure(request):
    with Azure() as stand_in:
        add_rollout(stand_in, int(time.time()))
        yield stand_in.options(), [lambda: None]


@contextmanager
def kubernetes(request):
    cluster = request.getfixturevalue("cluster")
    rollout = AllocatorRollout(cluster, request.node.callspec.id.lower())
    rollout.start()
    steps = [lambda: None, rollout.oom_kill, rollout.roll_out]
    yield cluster.options(namespaces=rollout.namespace), steps


@pytest.mark.parametrize("way", [ByCommand, ByPage])
@pytest.mark.parametrize(
    ("scenario", "change"),
    # Prometheus has no metric that shows a container's environment.
    [(prometheus, "deploy"), (kubernetes, "allocator"), (azure, "allocator")],
)
def test_a_rollout_and_an_oom_kill_are_found_and_marked(
    request, organization, owner, tmp_path, way, scenario, change
):
    user = way(owner, tmp_path)
    with scenario(request) as (options, steps):
        user.add(scenario.__name__, options)
        for step in [*steps, lambda: None]:  # The last poll is a repeat, and must double nothing.
            step()
            user.poll()
    source, workload = Source.of(organization).get(), Workload.of(organization).get()
    assert (source.error, source.backlog, source.operator) == ("", [], way is ByCommand)
    assert workload.team
    incident, rollout = annotations_on(workload)
    assert (incident.kind, rollout.kind) == ("incident", change)
    assert incident.title.startswith("OOMKilled")
    assert change == "deploy" or "LD_PRELOAD: unset → " in rollout.title
    assert Finding.of(organization).filter(kind="kills").count() == 1
    (printed,) = json.loads(lowtide("findings", "--json").stdout)["workloads"]
    assert "kills" in [finding["kind"] for finding in printed["findings"]]
    stored = repr(Window(workload).history())
    assert "hunter2" not in stored
    assert "never-stored" not in stored


def test_a_range_of_old_data_is_collected_and_a_dead_server_is_reported(organization):
    rollout = rollout_with_oom_kill(1775433600)
    with backfilled(rollout.metrics) as url:
        lowtide("source", "add", "prometheus", "--name", "old", "--url", url)
        done = lowtide("collect", "--since", rollout.start - 3 * 86400, "--until", "2026-04-06")
    assert "old:" not in done.stderr  # Empty days are no fault.
    (printed,) = json.loads(lowtide("findings", "--json").stdout)["workloads"]
    assert {"at_cap", "kills", "step"} <= {finding["kind"] for finding in printed["findings"]}
    assert "old:" in lowtide("collect", code=1).stderr
    assert Source.of(organization).get().error in lowtide("source", "list").stdout


@pytest.mark.parametrize(
    "arguments",
    [
        ["source", "add", "prometheus", "--name", "x", "--url", "not a url"],
        ["source", "add", "kubernetes", "--name", "x"],
        ["collect"],
        ["collect", "--since", "yesterday"],
        ["findings", "--org", "nobody"],
        ["import", "missing.csv"],
    ],
)
def test_bad_input_exits_2_and_stores_nothing(organization, arguments):
    assert "Error: " in lowtide(*arguments, code=2).stderr
    assert not Source.of(organization).exists()
