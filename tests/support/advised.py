"""Workloads with advice of a chosen size, and a clock that a test can set."""

from lowtide.analysis.advice.model import Action, Advice, Setting, SettingChange
from lowtide.fleet.models import Alias, SourceKind, Workload
from lowtide.ingest.intake import source_named
from lowtide.jobs import queue
from lowtide.reclaim.advice import store_advice, stored_row
from lowtide.reclaim.decisions import AdviceIdentity, decide
from lowtide.reclaim.models import Decision
from lowtide.types import Platform
from lowtide.units import GIB, iso
from tests.support.stored import MONDAY


def advised(organization, name="api", gib=2, *, team="", source=None, **advice):
    """One replica that can be cut to 1 GiB, freeing `gib`."""
    key = {"scope": "prod", "namespace": "shop", "kind": "Deployment", "container": name}
    workload, new = Workload.of(organization).update_or_create(
        organization=organization,
        name=name,
        defaults={"team": team, "first_seen": 0, "last_seen": MONDAY, **key},
    )
    if new:
        source = source or source_named(organization, SourceKind.FILE, "Files")
        Alias(organization=organization, source=source, workload=workload, name=name, **key).save()
    cut = {
        "action": Action.CUT,
        "summary": "Cut the limit.",
        "platform": Platform.KUBERNETES,
        "current_limit_bytes": int((gib + 1) * GIB),
        "recommended_limit_bytes": GIB,
        "recommended_request_bytes": GIB,
        "reclaimable_bytes": int(gib * GIB),
        "average_replicas": 1,
        "based_on_end": iso(queue.now()),
    } | advice
    before, after = cut["current_limit_bytes"], cut["recommended_limit_bytes"]
    if cut["action"] in (Action.CUT, Action.RAISE):
        cut.setdefault("changes", (SettingChange(Setting.LIMIT, before, after),))
    store_advice(workload, Advice(**cut))
    return workload


def decided(workload, decision, **details):
    """A decision on the advice as it stands."""
    row = stored_row(workload)
    decide(row, AdviceIdentity.of(row).token, Decision(decision), "sre", **details)


class Clock:
    def __init__(self, monkeypatch, now):
        self.now = now
        monkeypatch.setattr(queue, "now", lambda: self.now)
