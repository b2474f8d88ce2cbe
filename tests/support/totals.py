"""Workloads with totals, and none of the analysis that a refresh would spend time on."""

from lowtide.jobs.models import Job
from lowtide.reclaim.advice import stored_advice
from lowtide.store.compaction import compact
from lowtide.store.reading import Window
from lowtide.totals.updates import store_totals
from lowtide.types import History, Profile, Span, WorkloadKey
from lowtide.units import GIB, MIB, MINUTE
from tests.support.stored import series, write


def pods(*runs, name="api", kind="Deployment", team=None, every=MINUTE, request=512 * MIB):
    """A replica for each (start, end, MiB), with a limit of 1 GiB."""
    history = History(WorkloadKey("prod", "shop", kind, name, name), profile=Profile(team=team))
    for number, (start, end, mib) in enumerate(runs):
        times = range(start, end, every)
        history.series.append(series(f"{name}-{number}", times, mib * MIB))
        history.spans.append(Span(f"{name}-{number}", start, times[-1], GIB, request))
    return history


def totalled(organization, history, **source):
    return store(write(organization, history, **source))


def store(workload):
    compact(workload)
    store_totals(workload, Window(workload).history(), stored_advice(workload))
    Job.of(workload.organization_id).filter(kind="detect", subject_id=workload.pk).delete()
    return workload
