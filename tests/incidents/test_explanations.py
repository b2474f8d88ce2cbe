import time
from dataclasses import replace

import numpy as np

from lowtide.fleet.models import SourceKind
from lowtide.incidents.explanations import explain_kills
from lowtide.incidents.incident import find_incident
from lowtide.incidents.listing import labels_of
from lowtide.ingest.incidents import incident_marks
from lowtide.jobs.models import Job
from lowtide.pipeline.handlers import run_job
from lowtide.store.compaction import compact
from lowtide.store.reading import Window
from lowtide.store.retention import expire
from lowtide.types import LOW_ON_MEMORY, Event, EventKind, History, Metric, Profile, Runtime
from lowtide.units import DAY, GIB, HOUR, MIB, MINUTE
from tests.support.incidents import KILLED_AT, killed
from tests.support.stored import MONDAY, analyzed, series, write


def lose_raw_samples(workload, settings):
    settings.ROLLUP_DAYS = 100_000
    expire(workload, int(time.time()) + (settings.RAW_DAYS + 2) * DAY, keep_raw=[], keep_charts=[])
    history = Window(workload).history()
    assert not history.series
    explain_kills(workload, history)


def test_an_explanation_outlives_its_raw_samples(organization, settings):
    history = killed()
    times = history.series[0].times
    history.series = [series("api-0", times, np.linspace(300 * MIB, GIB, len(times)))]
    workload = analyzed(organization, history)
    before = find_incident(workload, KILLED_AT)
    lose_raw_samples(workload, settings)
    after = find_incident(workload, KILLED_AT)
    assert before.explanation.label == "Slow climb"
    assert (after.facts, after.explanation) == (before.facts, before.explanation)


def test_a_kill_whose_samples_expired_first_says_so(organization, settings):
    workload = write(organization, killed())
    compact(workload)
    lose_raw_samples(workload, settings)
    assert "samples had expired" in find_incident(workload, KILLED_AT).explanation.evidence


def test_samples_that_come_late_explain_it(organization):
    workload = analyzed(organization, replace(killed(), series=[]))
    assert find_incident(workload, KILLED_AT).explanation.label == "Cannot tell"
    analyzed(organization, killed())
    assert find_incident(workload, KILLED_AT).explanation.label == "Spike between scrapes"


def test_a_full_heap_reads_the_same_everywhere_and_for_good(organization, settings):
    history = killed(kind=EventKind.CRASH, detail="Error (exit code 1)")
    times = history.series[0].times
    history.series += [
        series("api-0", times, 250 * MIB, Metric.HEAP_USED),
        series("api-0", times, 256 * MIB, Metric.HEAP_MAX),
    ]
    workload = analyzed(organization, history)
    lose_raw_samples(workload, settings)
    assert [event.kind for event in Window(workload).events()] == [EventKind.HEAP_FULL]
    assert "250 MiB of 256 MiB" in find_incident(workload, KILLED_AT).explanation.evidence


def test_a_heap_exit_is_a_crash_again_once_its_runtime_is_corrected(organization):
    history = killed(kind=EventKind.CRASH, detail="Error (exit code 3)")
    for runtime, kind in ((Runtime.JVM, EventKind.HEAP_FULL), (Runtime.GO, EventKind.CRASH)):
        workload = analyzed(organization, replace(history, profile=Profile(runtime=runtime)))
        assert [event.kind for event in Window(workload).events()] == [kind]


def test_only_the_same_node_of_the_same_cluster_and_organization_counts(
    organization, other_organization
):
    workload = analyzed(organization, killed())
    analyzed(other_organization, killed("theirs"))
    far, moved = killed("far"), killed("moved")
    moved.spans = [moved.spans[0]._replace(node="node-2")]
    analyzed(organization, replace(far, key=far.key._replace(scope="staging")))
    analyzed(organization, moved)
    assert find_incident(workload, KILLED_AT).neighbours == []
    analyzed(organization, killed("cache", EventKind.EVICTION, LOW_ON_MEMORY))
    assert find_incident(workload, KILLED_AT).explanation.label == "Node pressure (probably)"


def test_two_sources_give_one_eviction_with_all_that_either_knows(organization):
    history = killed(kind=EventKind.EVICTION, detail=LOW_ON_MEMORY)
    write(organization, history, SourceKind.KUBERNETES, "cluster")
    late = Event(KILLED_AT + 3 * MINUTE, EventKind.EVICTION, "api-0", "Evicted")
    spans = [history.spans[0]._replace(node=None)]
    window = Window(write(organization, History(history.key, [], spans, [late])))
    assert (window.events(), window.spans()) == (history.events, history.spans)


def test_a_crash_loop_or_a_job_that_fails_every_night_is_marked_once():
    def titles(times):
        crashes = [Event(MONDAY + at, EventKind.CRASH, "a") for at in times]
        return [(mark.title, mark.end) for mark in incident_marks(crashes)]

    assert titles([0, 5 * DAY]) == [("Crashed", None)] * 2
    assert titles(range(0, 30 * DAY, DAY)) == [("Crashed ×30", None)]
    assert titles(range(0, 10 * HOUR, 5 * MINUTE)) == [("CrashLoopBackOff ×120", None)]


def test_a_neighbour_counts_only_below_its_own_limit_and_then_in_the_list_too(organization):
    def labels():
        for job in Job.of(organization).filter(kind="detect", due_at__lte=time.time()):
            run_job(job.pk)
        incident = find_incident(workload, KILLED_AT)
        return {incident.explanation.label, *labels_of(workload, [incident.event]).values()}

    workload = analyzed(organization, killed())
    analyzed(organization, killed("full", mib=1020))
    assert labels() == {"Spike between scrapes"}
    analyzed(organization, killed("cache"))
    assert labels() == {"Node pressure (probably)"}


def test_an_oom_kill_on_a_node_under_pressure_is_probably_the_nodes(organization):
    for mib, label in ((300, "Node pressure (probably)"), (1020, "At cap")):
        history = killed(f"api{mib}", detail=f"OOMKilled. {LOW_ON_MEMORY}", mib=mib)
        assert find_incident(analyzed(organization, history), KILLED_AT).explanation.label == label
