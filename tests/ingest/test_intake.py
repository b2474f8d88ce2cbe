from dataclasses import replace

import pytest

from lowtide.fleet.models import Source, SourceKind, Workload
from lowtide.ingest.collectors import delete_source
from lowtide.ingest.intake import receive, source_named
from lowtide.ingest.polling import store
from lowtide.ingest.retirement import retire_gone
from lowtide.ingest.rules import admits
from lowtide.jobs import queue
from lowtide.jobs.models import Job, JobKind
from lowtide.store.reading import Window
from lowtide.types import Event, EventKind, Platform, Profile, Release, Runtime, WorkloadKey
from lowtide.units import DAY, HOUR, InputError
from tests.support.stored import MONDAY, analyzed, flat, write


def is_news(organization):
    return Job.of(organization).filter(kind=JobKind.DETECT, due_at__lt=queue.now() - 60).exists()


def test_a_new_kill_is_looked_at_at_once_and_routine_samples_wait_their_turn(organization):
    old_kill = [Event(MONDAY, EventKind.OOM_KILL, "api-0")]
    analyzed(organization, flat(events=old_kill, releases=[Release("a", MONDAY)]))
    write(organization, flat(start=MONDAY + DAY, hours=1, events=old_kill))
    assert Job.of(organization).filter(kind=JobKind.DETECT).exists()
    assert not is_news(organization)
    write(organization, flat(events=[Event(MONDAY + HOUR, EventKind.OOM_KILL, "api-0")]))
    assert is_news(organization)


def test_a_source_adds_to_the_profile_without_wiping_what_another_said(organization):
    write(
        organization, flat(profile=Profile(Platform.KUBERNETES, team="shop", autoscaler_percent=70))
    )
    workload = write(organization, flat(profile=Profile(environment="prod")), name="other")
    assert Window(workload).history().profile == Profile(Platform.KUBERNETES, "shop", "prod", 70)


def test_a_runtime_is_kept_and_is_no_news_whether_or_not_a_batch_names_it(organization):
    analyzed(organization, flat(profile=Profile(team="shop")))
    for runtime in (Runtime.JVM, None):
        inside = {
            "runtime": runtime,
            "allocator": runtime and "glibc",
            "may_be_jvm": runtime and False,
        }
        workload = write(organization, flat(profile=Profile(team="shop", **inside)))
        assert not is_news(organization)
    write(organization, flat(profile=Profile(runtime=Runtime.GO)), backfill=True)
    profile = Window(workload).history().profile
    assert (profile.runtime, profile.allocator, profile.may_be_jvm) == (Runtime.JVM, "glibc", False)


def test_backfill_does_not_bring_back_an_old_team(organization):
    workload = write(organization, flat(profile=Profile(team="new")))
    receive(Source.of(organization).get(), [flat(profile=Profile(team="old"))], backfill=True)
    workload.refresh_from_db()
    assert workload.team == "new"


@pytest.mark.parametrize("name", ["x" * 256, "a\0b", ""])
def test_an_import_with_one_bad_name_stores_nothing(organization, name):
    with pytest.raises(InputError, match="name"):
        receive(source_named(organization, SourceKind.FILE, "a.csv"), [flat(), flat(name)])
    assert not Workload.of(organization).exists()


def test_too_many_workloads_are_refused_with_the_fix(organization, settings):
    settings.MAX_WORKLOADS = 2
    receive(source_named(organization, SourceKind.FILE, "a.csv"), [flat("a"), flat("b")])
    receive(source_named(organization, SourceKind.FILE, "a.csv"), [flat("a")])
    with pytest.raises(InputError, match="LOWTIDE_MAX_WORKLOADS"):
        receive(source_named(organization, SourceKind.FILE, "a.csv"), [flat("c")])


@pytest.mark.parametrize(
    ("include", "exclude", "admitted"),
    [
        ("", "", True),
        ("shop", "", True),
        ("Shop/API-*", "", True),
        ("billing\nprod/*", "", True),
        ("billing", "", False),
        ("sho", "", False),
        ("", "*/istio-proxy", False),
        ("shop", "kube-system, istio-proxy", False),
    ],
)
def test_rules(include, exclude, admitted):
    key = WorkloadKey("prod", "shop", "Deployment", "api-v2", "istio-proxy")
    assert admits(include, exclude)(key) is admitted


def retired(organization):
    retire_gone(organization)
    return {workload.name for workload in Workload.of(organization).filter(retired=True)}


def test_a_workload_retires_when_its_source_goes_on_without_it_and_can_return(organization):
    analyzed(organization, flat("gone"))
    analyzed(organization, flat("stays"))
    assert retired(organization) == set()  # The source has been down for months.
    analyzed(organization, flat("stays", start=MONDAY + 5 * DAY))
    assert retired(organization) == {"gone"}
    analyzed(organization, flat("gone", start=MONDAY + 5 * DAY))
    assert retired(organization) == set()


def test_an_old_file_does_not_retire_because_a_newer_one_was_imported(organization):
    analyzed(organization, flat("old"), kind=SourceKind.FILE)
    analyzed(organization, flat("new", start=MONDAY + 90 * DAY), kind=SourceKind.FILE)
    assert retired(organization) == set()


def test_deleting_a_source_keeps_its_workloads_and_forgets_its_credentials(organization):
    workload = analyzed(organization, flat())
    source = source_named(organization, SourceKind.PROMETHEUS, "metrics")
    source.options = {"token": "secret"}
    delete_source(source)
    source.refresh_from_db()
    assert source.options == {}
    assert len(Window(workload).history().series[0].times) == 288


def test_docker_containers_of_one_name_on_two_hosts_stay_apart(organization):
    for name in ("staging", "prod"):
        history = flat("web", hours=1, replica="shop-web-1@cadvisor:8080")
        history.key = history.key._replace(scope=name, kind="Container")
        analyzed(organization, history, name=name)
    assert Workload.of(organization).count() == 2


def job_after(organization, history, **source):
    Job.of(organization).delete()
    write(organization, history, **source)
    return Job.of(organization).get()


def test_only_samples_that_continue_a_workload_are_routine(organization):
    analyzed(organization, flat())
    later = {"start": MONDAY + DAY, "hours": 1}
    assert job_after(organization, flat(**later)).routine
    assert not job_after(organization, flat(**later), backfill=True).routine
    assert not job_after(organization, flat(start=MONDAY - DAY, hours=1)).routine
    assert not job_after(organization, flat(**later, profile=Profile(runtime=Runtime.GO))).routine
    assert not job_after(organization, flat(**later, limit=1)).routine


def test_only_a_new_kill_of_the_last_hour_is_urgent(organization):
    def killed(ago, **rest):
        return flat(hours=1, events=[Event(now - ago, EventKind.OOM_KILL, "api-0")], **rest)

    now = queue.now()
    assert not job_after(organization, killed(2 * HOUR)).urgent
    assert job_after(organization, killed(60)).urgent
    assert not job_after(organization, killed(60)).urgent
    assert not job_after(organization, killed(60, limit=1)).urgent
    assert not job_after(organization, killed(30), kind=SourceKind.FILE).urgent


def test_at_the_cap_a_poll_loses_only_the_new_workloads_that_do_not_fit(organization, settings):
    settings.MAX_WORKLOADS = 2
    write(organization, flat("live"))
    batch = [flat(name, start=MONDAY + DAY) for name in ("a", "b", "live")]
    (warning,) = store(Source.of(organization).get(), batch, backfill=False)
    assert "such as 'b' are refused" in warning
    stored = {one.name: Window(one).history().series[0] for one in Workload.of(organization)}
    assert {name: len(one.times) for name, one in stored.items()} == {"live": 576, "a": 288}


def test_retired_workloads_leave_room_for_new_ones(organization, settings):
    settings.MAX_WORKLOADS = 1
    write(organization, flat("last-weeks"))
    Workload.of(organization).update(retired=True)
    assert write(organization, flat("todays")).name == "todays"


def test_each_new_run_of_a_cron_job_is_routine(organization):
    def run(number):
        start, key = MONDAY + number * HOUR, WorkloadKey("prod", "shop", "CronJob", "sum", "app")
        said = {"releases": [Release("sum:1", start, "sum:1")], "profile": Profile(team="data")}
        return replace(flat(start=start, hours=0.2, replica=f"sum-{number}", **said), key=key)

    analyzed(organization, run(0))
    assert [job_after(organization, run(number)).routine for number in (1, 2)] == [True, True]
