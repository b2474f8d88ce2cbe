"""An organization with a row in each of its tables, and a reading of the whole database."""

import gzip
import hashlib
import json
import time
from dataclasses import replace

from django.apps import apps
from django.test import override_settings
from model_bakery import baker
from pydantic import TypeAdapter

from lowtide.accounts import audit
from lowtide.accounts.invitations import invite
from lowtide.accounts.links import local_owner
from lowtide.accounts.models import Owned
from lowtide.alerts.batching import send_test
from lowtide.alerts.models import Alert, Channel, Notice
from lowtide.api.models import create_token
from lowtide.backups.layout import tables
from lowtide.changes.models import Rollout, Share
from lowtide.changes.rollouts import set_rollout
from lowtide.findings.models import Action, Finding, ThresholdOverrides
from lowtide.findings.thread import Author, add_entry
from lowtide.fleet.models import Source
from lowtide.reclaim.models import StoredPreferences
from lowtide.reclaim.trend import record_today
from lowtide.reports.models import Subscription
from lowtide.reports.subscriptions import save_subscription, send_now
from lowtide.snapshots.models import AppliedRemedy, Snapshot, SnapshotFile
from lowtide.types import Event, EventKind
from lowtide.units import DAY, HOUR
from tests.diagnosis import listings
from tests.support.changes import annotated, day, deployed
from tests.support.stored import analyzed, flat, refreshed, write

SOURCE_OPTIONS = {"url": "https://prometheus.invalid", "token": "not-a-real-token"}
NOTE = 'Größe ✓ "quoted"\nand a second line'


def populate(organization):
    own = {"organization": organization}
    owner = local_owner(organization)
    source = Source(**own, kind="prometheus", name="metrics", paused=True)
    source.options = SOURCE_OPTIONS
    source.save()

    kill = Event(day(1) + HOUR, EventKind.OOM_KILL, "api-v1-a")
    api = analyzed(organization, replace(deployed([990, 990, 400, 400]), events=[kill]))
    change = annotated(api, "allocator", day(2), "jemalloc", text=NOTE)
    comparison = refreshed(api).comparisons.get(annotation=change)
    Share(**own, comparison=comparison, author=owner.email).save()
    rollout = Rollout.of(organization).create(**own, name="jemalloc")
    set_rollout([change], rollout.name)
    for finding in Finding.of(organization).filter(kind="kills"):
        add_entry(finding, Author.user(owner.pk, owner.email), Action.ACKNOWLEDGED, NOTE)
    ThresholdOverrides(**own, values={"crash_loop_restarts": 4}).save()

    analyzed(organization, flat("roomy", 100, start=int(time.time()) - 15 * DAY, hours=15 * 24))
    StoredPreferences(**own, values={"currency": "EUR"}).save()
    record_today(organization)
    subscription = Subscription(**own, name="Weekly")
    save_subscription(subscription, ["sre@example.com"])
    with override_settings(SMTP_CONFIGURED=True):  # The delivery waits: nothing is sent.
        send_now(subscription)

    add_snapshot(api, change)
    recently = int(time.time()) - 6 * HOUR
    oom_kill = Event(recently + 5 * HOUR, EventKind.OOM_KILL, "full-0")
    analyzed(organization, flat("full", 1020, start=recently, hours=6, events=[oom_kill]))
    _add_channel(organization)
    invite(organization, "invited@example.com", "viewer", owner)
    create_token(organization, "CI")  # Only its digest is kept.
    audit.record(organization, owner.email, "Invited someone")

    write(organization, flat(start=day(4), hours=1))  # Not yet compacted, with its job waiting.
    for model in owned_models():  # Any that has no true example above gets made-up values.
        if not model.of(organization).exists():
            related = [one for one in model._meta.fields if one.related_model in owned_models()]
            parents = {one.name: one.related_model.of(organization).first() for one in related}
            baker.make(model, **own, **parents)


def add_snapshot(workload, change):
    own = {"organization": workload.organization}
    text = listings.smaps(listings.PROGRAM, listings.LIBC, listings.arenas(16, 30_000)).encode()
    diagnosis = listings.diagnose_texts(text)
    document = TypeAdapter(type(diagnosis)).dump_python(diagnosis, mode="json")
    snapshot = Snapshot.of(workload.organization).create(
        **own, workload=workload, at=day(1), stored_bytes=len(text), document=document
    )
    packed = gzip.compress(text)
    SnapshotFile(**own, snapshot=snapshot, name="smaps", size_bytes=len(text), packed=packed).save()
    AppliedRemedy(**own, workload=workload, annotation=change, remedy="jemalloc-dockerfile").save()


def _add_channel(organization):
    channel = Channel(organization=organization, name="On call", kind="webhook")
    channel.url = "https://hooks.invalid/alerts"
    channel.renew_secret()
    channel.save()
    send_test(channel)  # It waits for a worker, and none runs.
    alert = Alert.of(organization).first()
    Notice(organization=organization, channel=channel, alert=alert, told=True).save()


def owned_models():
    return [model for model in apps.get_models() if issubclass(model, Owned)]


def contents():
    """For each table, its row count and a digest of every value."""
    found = {}
    for label, model in tables(apps).items():
        rows = sorted(
            json.dumps(row, sort_keys=True, default=repr) for row in model._base_manager.values()
        )
        found[label] = [len(rows), hashlib.sha256("".join(rows).encode()).hexdigest()]
    return found
