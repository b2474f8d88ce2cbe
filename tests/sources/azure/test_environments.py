from types import SimpleNamespace

import pytest

from lowtide.types import BlindSpot, EventKind
from lowtide.units import DAY, GIB, MINUTE
from tests.sources.azure.polling import START, Poll, minutes, running
from tests.support.azure import CLIENT


def test_kills_are_read_from_the_workspace_that_the_environment_names(azure):
    app = running(azure, environment_id=azure.add_environment("prod", "calmriver-1a2b3c4d"))
    azure.log_end(START + MINUTE, app.replicas[0], reason="OOMKilled")
    history = Poll(azure, workspaces="").only
    assert [event.kind for event in history.events] == [EventKind.OOM_KILL]
    assert history.profile.blind_spots == ()


@pytest.mark.parametrize("denied", ["workspace", "environment"])
def test_a_role_that_may_not_read_the_logs_still_collects_memory(azure, denied):
    running(azure, environment_id=azure.add_environment("prod", "calmriver-1a2b3c4d", CLIENT))
    if denied == "environment":
        azure.environments.clear()
    poll = Poll(azure, workspaces="")
    assert poll.only.profile.blind_spots == (BlindSpot.KILL_REASONS,)
    assert ("Log Analytics Reader" in str(poll.warnings)) == (denied == "workspace")


@pytest.mark.parametrize("table", ["ContainerAppSystemLogs_CL", "ContainerAppSystemLogs"])
def test_jobs_of_one_name_and_schedule_do_not_get_each_others_kills(azure, table):
    for group, generated in (("test", "bluesea-99887766"), ("prod", "calmriver-1a2b3c4d")):
        environment = azure.add_environment(group, generated)
        job = azure.add("export", group=group, trigger="Schedule", environment_id=environment)
        job.deploy(START - DAY)
        pod = SimpleNamespace(name=f"{job.run(minutes([GIB, GIB])).name}-x7k2p")
    azure.log_end(START + MINUTE, pod, reason="OOMKilled", table=table)
    azure.origins[pod.name] = generated if table.endswith("_CL") else environment.upper()
    kills = {one.key.scope: len(one.events) for one in Poll(azure).histories}
    assert kills == {"prod": 1, "test": 0}
