"""Chooses a replica to snapshot, and builds the command that captures it."""

from lowtide.analysis.model.measures import best_measure
from lowtide.analysis.model.present import LARGEST_SKEW, find_present
from lowtide.diagnosis.capture import (
    Capture,
    container_apps_capture,
    heroku_capture,
    host_capture,
    kubernetes_capture,
)
from lowtide.diagnosis.remedies import ContainerApp
from lowtide.fleet.models import Workload
from lowtide.jobs import queue
from lowtide.store.reading import Window, newest_time
from lowtide.types import CAP_MEASURES, JOB_KINDS, Platform


def live_replicas(workload: Workload) -> dict[str, int]:
    """The latest size of each running replica, the largest first."""
    newest = newest_time(workload) or 0
    history = Window(workload, max(newest - 2 * LARGEST_SKEW, 0), newest).history(CAP_MEASURES)
    if not (measure := best_measure(history, CAP_MEASURES)):
        return {}
    running = find_present(history.levels(measure).values(), workload.kind, queue.now()).running
    sizes = {one.replica: int(one.values[-1]) for one in running}
    return {name: sizes[name] for name in sorted(sizes, key=lambda name: -sizes[name]) if name}


def platform_of(workload: Workload) -> str | None:
    """The platform, as remedies name it. If no source says, guess from the kind or namespace."""
    said = workload.profile.get("platform")
    if said in (Platform.CONSUMPTION, Platform.DEDICATED) or workload.kind == "ContainerApp":
        return "container-apps"
    if workload.kind == "Dyno":
        return "heroku"
    if said == Platform.HOST:
        return "systemd"
    return "kubernetes" if said or workload.namespace else None


def container_app_of(workload: Workload) -> ContainerApp | None:
    on_azure = platform_of(workload) == "container-apps"
    is_job = workload.kind in JOB_KINDS
    return ContainerApp(workload.name, workload.scope, is_job) if on_azure else None


def release_key(workload: Workload, replica: str, at: int) -> str | None:
    """The key of the replica's release, which during a rollout need not be the newest."""
    spans = [span for span in Window(workload, at, at).spans() if span.replica == replica]
    return max(spans, key=lambda span: span.start).release if spans else None


def capture_for(workload: Workload, replica: str) -> Capture:
    match platform_of(workload):
        case "kubernetes":
            pod = replica or f"{workload.kind.lower() or 'deployment'}/{workload.name}"
            return kubernetes_capture(workload.namespace, pod, workload.container)
        case "container-apps" if workload.kind not in JOB_KINDS:  # A job has no `exec`.
            revision = replica and release_key(workload, replica, newest_time(workload) or 0)
            return container_apps_capture(
                workload.scope, workload.name, replica, revision or "", workload.container
            )
        case "heroku":
            return heroku_capture(replica)
        case _:
            return host_capture()
