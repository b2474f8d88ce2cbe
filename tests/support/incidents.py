"""A stored workload with a kill."""

from lowtide.types import Event, EventKind
from lowtide.units import DAY
from tests.support.stored import MONDAY, flat

KILLED_AT = MONDAY + DAY - 280


def killed(name="api", kind=EventKind.OOM_KILL, detail="OOMKilled (exit code 137)", **rest):
    """At 300 MiB of 1 GiB on node-1, until 20 seconds after its last reading."""
    history = flat(name, **rest)
    history.spans = [history.spans[0]._replace(started_at=MONDAY, node="node-1", release="b")]
    history.events = [Event(KILLED_AT, kind, history.spans[0].replica, detail)]
    return history
