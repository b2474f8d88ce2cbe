"""Classify a container's exit by Kubernetes' reason and the exit code."""

from lowtide.types import Event, EventKind

SIGKILL_EXIT, SIGTERM_EXIT = 137, 143


def exit_event(at: int, replica: str, reason: str, exit_code: int | None) -> Event:
    spelt = reason.lower()  # Azure's managed Prometheus does not keep letter case.
    is_clean = spelt in ("", "completed") and not exit_code
    # The reason is Unknown or ContainerStatusUnknown after the node itself restarted.
    if spelt == "oomkilled":
        kind, reason = EventKind.OOM_KILL, "OOMKilled"
    elif spelt == "evicted":
        kind = EventKind.EVICTION
    elif spelt == "probefailure":
        kind = EventKind.PROBE_KILL
    elif is_clean or spelt.endswith("unknown") or exit_code == SIGTERM_EXIT:
        kind = EventKind.RESTART
    else:
        kind = EventKind.KILL if exit_code == SIGKILL_EXIT else EventKind.CRASH
    detail = reason if exit_code is None else f"{reason} (exit code {exit_code})".strip()
    return Event(at, kind, replica, detail)
