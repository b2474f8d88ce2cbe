import time
from dataclasses import replace

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from model_bakery import baker

from lowtide.accounts.audit import record
from lowtide.accounts.models import AuditEntry
from lowtide.alerts.models import Alert
from lowtide.changes import membership
from lowtide.changes.models import Comparison, Member, Origin, Rollout, Share
from lowtide.findings.models import Action, Finding
from lowtide.findings.thread import Author, add_entry
from lowtide.fleet.annotations import save_annotation
from lowtide.fleet.models import Annotation
from lowtide.incidents.models import ExplainedKill
from lowtide.pipeline.retention.apply import apply_retention
from lowtide.pipeline.retention.history import expire_history
from lowtide.pipeline.upkeep import upkeep
from lowtide.reports.models import Delivery, Recipient, Report, Subscription
from lowtide.reports.subscriptions import save_subscription, send_now
from lowtide.snapshots.models import AppliedRemedy
from lowtide.store.models import Replica
from lowtide.store.reading import Window
from lowtide.types import Event, EventKind, Metric, Release
from lowtide.units import DAY, HOUR
from tests.support.stored import MONDAY, analyzed, flat, refreshed, write


@pytest.fixture
def arrives(organization, monkeypatch):
    """Stores and analyzes a history as if it came on that day after MONDAY."""

    def arrives(day, history):
        with monkeypatch.context() as clock:
            clock.setattr(time, "time", lambda: on(day) + HOUR)
            return analyzed(organization, history)

    return arrives


def on(day):
    return MONDAY + day * DAY


def raw_days(workload):
    times = [time for one in Window(workload).history().series for time in one.times]
    return sorted({(time - MONDAY) // DAY for time in times})


def rollup_days(workload):
    times = Window(workload).buckets(Metric.WORKING_SET, HOUR).times
    return sorted({(time - MONDAY) // DAY for time in times})


def shown(organization):
    rows = Finding.of(organization).filter(withdrawn=False).order_by("pk")
    return list(rows.values_list("pk", "kind", "start"))


def killed(history, at):
    return replace(history, events=[Event(at, EventKind.OOM_KILL, history.series[0].replica)])


def test_raw_samples_last_35_days_and_rollups_400(organization, arrives):
    for day in (0, 1):
        workload = arrives(day, flat(start=on(day)))
    kept = {}
    for day in (35, 36, 37, 400, 401, 402):
        apply_retention(organization, on(day))
        kept[day] = raw_days(workload), rollup_days(workload)
    assert kept == {
        35: ([0, 1], [0, 1]),
        36: ([1], [0, 1]),
        37: ([], [0, 1]),
        400: ([], [0, 1]),
        401: ([], [1]),
        402: ([], []),
    }


def test_an_old_export_lasts_as_long_as_new_samples(organization, arrives):
    workload = arrives(500, killed(flat(), on(0) + HOUR))
    apply_retention(organization, on(535))
    assert raw_days(workload) == [0]
    apply_retention(organization, on(900))
    assert (raw_days(workload), rollup_days(workload)) == ([], [0])
    assert Window(workload).spans()
    assert Window(workload).events()


def test_limits_kills_and_replicas_go_with_their_rollups(organization, arrives):
    arrives(0, killed(flat(replica="old"), on(0) + HOUR))
    workload = arrives(9, killed(flat(replica="new", start=on(9)), on(9) + HOUR))
    apply_retention(organization, on(405))
    window = Window(workload)
    assert [one.replica for one in (*window.spans(), *window.events())] == ["new", "new"]
    assert Replica.on(workload).count() == 1


def test_another_organization_is_left_alone(organization, other_organization, arrives):
    workload = arrives(0, flat())
    apply_retention(other_organization, on(999))
    assert raw_days(workload) == [0]


def test_upkeep_applies_the_operators_periods(organization, arrives, settings, monkeypatch):
    settings.RAW_DAYS = 2
    workload = arrives(0, flat())
    monkeypatch.setattr(time, "time", lambda: on(3))
    upkeep(organization)
    assert (raw_days(workload), rollup_days(workload)) == ([], [0])


def test_an_open_comparison_keeps_its_samples_and_then_its_result(organization, arrives):
    workload = arrives(3, flat(mib=600, hours=72, replica="old"))
    change = Annotation(organization=organization, kind="allocator", start=on(3))
    save_annotation(change, [workload])
    arrives(3, flat(mib=300, hours=48, replica="new", start=on(3)))
    before = Comparison.of(organization).get()
    assert not before.final
    apply_retention(organization, on(39))
    assert raw_days(workload) == [0, 1, 2, 3, 4]
    apply_retention(organization, on(60))
    assert raw_days(refreshed(workload)) == []
    assert Comparison.of(organization).get().result == before.result


def test_a_comparison_keeps_its_chart_for_good(organization, arrives):
    arrives(0, flat(start=on(-100), replica="long gone"))
    workload = arrives(3, flat(mib=600, hours=72, replica="old"))
    save_annotation(Annotation(organization=organization, kind="config", start=on(3)), [workload])
    arrives(5, flat(mib=300, hours=48, replica="new", start=on(3)))
    apply_retention(organization, on(2000))
    assert (raw_days(workload), rollup_days(workload)) == ([], [0, 1, 2, 3, 4])
    assert {span.replica for span in Window(workload).spans()} == {"old", "new"}


@pytest.mark.parametrize("recent_samples", [True, False])
def test_findings_outlive_their_samples_and_are_not_doubled(organization, arrives, recent_samples):
    arrives(0, killed(flat(mib=1000), on(0) + HOUR))
    workload = arrives(10, flat(mib=300, hours=72, replica="next", start=on(8)))
    if recent_samples:
        arrives(50, flat(mib=300, replica="next", start=on(50)))
    found = shown(organization)
    assert {"at_cap", "kills"} <= {kind for _, kind, _ in found}
    apply_retention(organization, on(51))
    refreshed(refreshed(workload))
    assert shown(organization) == found


def test_an_older_import_does_not_withdraw_findings_whose_samples_expired(organization, arrives):
    arrives(0, flat(mib=1000))
    (at_cap,) = shown(organization)
    arrives(50, flat(replica="next", start=on(50)))
    apply_retention(organization, on(51))
    arrives(51, flat(replica="first", start=on(-30)))
    assert at_cap in shown(organization)


def test_withdrawn_findings_go_unless_someone_spoke_of_them(organization, arrives):
    for name in ("silent", "noted", "standing"):
        arrives(0, flat(name, mib=1000))
    findings = Finding.of(organization)
    findings.exclude(workload__name="standing").update(withdrawn=True)
    findings.filter(workload__name="noted").update(note="A load test.")
    apply_retention(organization, int(time.time()) + 34 * DAY)
    assert findings.count() == 3
    apply_retention(organization, int(time.time()) + 36 * DAY)
    assert {one.workload.name for one in findings} == {"noted", "standing"}


def test_the_audit_log_and_the_email_archive_expire(organization, other_organization, settings):
    settings.SMTP_CONFIGURED, settings.EMAIL_DAYS = True, 30
    for one in (organization, other_organization):
        record(one, "sre@example.com", "Signed in")
        subscription = Subscription(organization=one, name="Weekly")
        save_subscription(subscription, ["sre@example.com"])
        send_now(subscription)
    kept = {}
    for day in (29, 31, 399, 401):
        apply_retention(organization, int(time.time()) + day * DAY)
        kept[day] = [model.unscoped.count() for model in (AuditEntry, Report, Delivery, Recipient)]
    assert kept == {29: [2, 2, 2, 2], 31: [2, 1, 1, 2], 399: [2, 1, 1, 2], 401: [1, 1, 1, 2]}


def test_nothing_is_left_of_the_last_day_of_a_workload_that_stopped(organization, arrives):
    workload = arrives(0, killed(flat(), on(0) + HOUR))
    assert ExplainedKill.of(organization).exists()
    for day in (400, 401):
        apply_retention(organization, on(day))
    assert (Window(workload).spans(), Window(workload).events()) == ([], [])
    assert not Replica.on(workload).exists()
    assert not ExplainedKill.of(organization).exists()


@pytest.mark.parametrize("day", [39, 500])
def test_an_hour_with_nothing_due_does_not_visit_the_workloads_whose_days_are_spared(
    organization, arrives, day
):
    def queries():
        apply_retention(organization, on(day))
        with CaptureQueriesContext(connection) as made:
            apply_retention(organization, on(day) + HOUR)
        return len(made)

    counts = []
    for name in ("one", "two"):
        workload = arrives(3, flat(name, mib=600, hours=72, replica="old"))
        change = Annotation(organization=organization, kind="allocator", start=on(3))
        save_annotation(change, [workload])
        arrives(3, flat(name, mib=300, hours=48, replica="new", start=on(3)))
        counts.append(queries())
        assert rollup_days(workload) == [0, 1, 2, 3, 4]
    assert counts[0] == counts[1]


def deployed(day):
    history = flat(start=on(day), replica=f"api-{day}")
    history.spans = [history.spans[0]._replace(release=f"v{day}")]
    return replace(history, releases=[Release(f"v{day}", on(day), f"api:v{day}")])


@pytest.mark.parametrize(("for_good", "kept"), [(True, [1, 2, 3, 4, 5]), (False, [1, 2, 3])])
def test_old_deploys_go_unless_somebody_touched_them(
    organization, arrives, settings, for_good, kept
):
    if for_good:
        settings.HISTORY_DAYS = None
    for day in range(5):
        write(organization, deployed(day))
    workload = arrives(6, deployed(5))
    marks = Annotation.of(organization).order_by("start")
    edited, shared, windowed, *_ = Comparison.of(organization).order_by("at")
    save_annotation(edited.annotation)
    Share(organization=organization, comparison=shared, author="sre").save()
    Comparison.of(organization).filter(pk=windowed.pk).update(windows={"after": [on(3), on(4)]})
    apply_retention(organization, int(time.time()) + 399 * DAY)
    assert marks.count() == 5
    apply_retention(organization, int(time.time()) + 401 * DAY)
    refreshed(workload)
    assert [one.start for one in marks] == [on(day) for day in kept]
    assert Comparison.of(organization).count() == len(kept)


def test_old_findings_go_with_the_history_unless_open_or_answered(organization, arrives):
    for name in ("open", "over", "answered"):
        arrives(0, flat(name, mib=1000))
    findings = Finding.of(organization)
    findings.exclude(workload__name="open").update(open=False)
    add_entry(findings.get(workload__name="answered"), Author("sre", ""), Action.COMMENTED, "Seen.")
    apply_retention(organization, int(time.time()) + 401 * DAY)
    assert {one.workload.name for one in findings} == {"open", "answered"}


def test_an_old_rollout_goes_unless_a_person_or_an_alert_needs_it(organization):
    own = {"organization": organization}
    workload = write(organization, flat())
    touches = {
        "untouched": lambda _: None,
        "dismissed": lambda one: membership.set_dismissed(one, True),
        "renamed": lambda one: Rollout.unscoped.filter(pk=one.pk).update(renamed=True),
        "shared": lambda one: baker.make(Share, **own, rollout=one),
        "firing": lambda one: baker.make(Alert, **own, rollout=one),
        "split": lambda one: membership.split(one, one.members.all(), "by hand"),
        "removed": lambda one: membership.place(one.members.all(), one, removed=True),
        "remedy": lambda one: baker.make(
            AppliedRemedy, **own, workload=workload, annotation=Annotation.unscoped.last()
        ),
        "0.1.0": lambda _: Annotation.unscoped.filter(title="0.1.0").update(never_expires=True),
    }
    for name, touch in touches.items():
        mark = Annotation(**own, kind="deploy", title=name, start=MONDAY, automatic=True)
        save_annotation(mark, [workload])
        change = {**own, "workload": workload, "at": MONDAY}
        verdict = baker.make(Comparison, **change, annotation=mark, final=True)
        step = baker.make(
            Finding, **own, workload=workload, end=MONDAY, open=False, never_expires=False
        )
        rollout = baker.make(Rollout, **own, name=name, automatic=True)
        Member(
            **change, rollout=rollout, comparison=verdict, step=step, origin=Origin.AUTOMATIC
        ).save()
        touch(rollout)
    expire_history(organization, int(time.time()) + DAY)
    kept = touches.keys() - {"untouched"}
    assert {one.name for one in Rollout.of(organization)} == kept | {"by hand"}
    assert {one.comparison.annotation.title for one in Member.of(organization)} == kept
    assert Annotation.of(organization).count() == len(kept)
    stepless = Member.of(organization).filter(step=None)
    assert {one.rollout.name for one in stepless} == {"remedy", "0.1.0"}
