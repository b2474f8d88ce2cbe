"""An organization with one of everything, all named by one text."""

import time
from dataclasses import replace

from django.test import Client

from lowtide.accounts.invitations import invite
from lowtide.accounts.models import Invitation
from lowtide.alerts.batching import send_test
from lowtide.alerts.models import Channel
from lowtide.api.models import Token, create_token
from lowtide.api.scopes import Scope
from lowtide.changes.models import Rollout, Share
from lowtide.changes.rollouts import set_rollout
from lowtide.findings.models import Action, Finding, ThreadEntry
from lowtide.findings.thread import Author, add_entry
from lowtide.fleet.models import Source
from lowtide.imports.apply import store_import
from lowtide.imports.plan import plan_import
from lowtide.incidents.models import LinkTemplate
from lowtide.reports.models import Report, Subscription
from lowtide.reports.subscriptions import save_subscription, send_now
from lowtide.snapshots.models import Snapshot, SnapshotFile
from lowtide.sources.files.options import NO_OPTIONS
from lowtide.types import Event, EventKind, Profile, WorkloadKey
from lowtide.units import DAY, HOUR
from tests.support.changes import annotated, day, deployed
from tests.support.fixtures import signed_in
from tests.support.populated import SOURCE_OPTIONS, add_snapshot
from tests.support.stored import analyzed, flat, refreshed, write

ROLES = ("viewer", "editor", "owner")


class World:
    def __init__(self, organization, text):
        self.organization, self.text = organization, text
        self.own = {"organization": organization}
        organization.name = text
        organization.save()
        self.people = {role: signed_in(organization, role) for role in ROLES}
        signed_in(organization, "second").user.memberships.update(role="owner")
        self.tokens = {
            "viewer": self._token([Scope.READ]),
            "owner": self._token(list(Scope)),
        }
        self.ids = self._fleet() | self._settings()

    def _token(self, scopes):
        secret = create_token(self.organization, " ".join(self.text.split()), scopes)
        return Client(headers={"Authorization": f"Bearer {secret}"})

    def _named(self, history, suffix):
        name, labels = self.text + suffix, Profile(team=self.text, environment=self.text)
        key = WorkloadKey(self.text, self.text, "Deployment", name, name)
        return replace(history, key=key, profile=labels)

    def _fleet(self):
        organization, text = self.organization, self.text
        kill = Event(day(1) + HOUR, EventKind.OOM_KILL, f"{text}-v1-a", text)
        history = self._named(replace(deployed([990] * 3 + [400] * 3, text), events=[kill]), "")
        workload = analyzed(organization, history)
        second = self._named(flat(replica=f"{text}-v0-a", hours=1), "")
        write(organization, second, kind="push", name=text)
        change = annotated(workload, "allocator", day(3), text, text=text, author=text)
        set_rollout([change], text)
        comparison = refreshed(workload).comparisons.get(annotation=change)
        share = Share.of(organization).create(**self.own, comparison=comparison, author=text)
        self.shared_url = share.url
        step = Finding.of(organization).get(kind="step")
        person = Author.user(self.people["owner"].user.pk, text)
        for author in (person, Author.token(Token.of(organization).latest("pk").pk, text)):
            add_entry(step, author, Action.ACKNOWLEDGED, text)
        entries = ThreadEntry.of(organization).order_by("pk")
        link = LinkTemplate.of(organization).create(
            **self.own, label=text[:50], url="https://example.com/?pod={pod}"
        )
        add_snapshot(workload, annotated(workload, "config", day(5), text))
        Snapshot.of(organization).update(replica=text)
        SnapshotFile.of(organization).update(name=text)
        roomy = flat(text, 100, start=int(time.time()) - 15 * DAY, hours=15 * 24)
        advised = analyzed(organization, self._named(roomy, "2"))
        analyzed(organization, flat(f"{text}3", replica=f"{organization.slug}-pod", hours=1))
        file = replace(flat(f"{text}4", hours=1), spans=[])
        plan = plan_import(
            organization, {text: text}, NO_OPTIONS, [file], scope=" ".join(text.split())
        )
        return {
            "import": store_import(plan, text)[0].pk,
            "workload": workload.pk,
            "advised": advised.pk,
            "pod": f"{organization.slug}-pod",
            "annotation": change.pk,
            "comparison": comparison.pk,
            "share": share.pk,
            "finding": step.pk,
            "entry": entries[0].pk,
            "token_entry": entries[1].pk,
            "link": link.pk,
            "rollout": Rollout.of(organization).get().pk,
            "snapshot": Snapshot.of(organization).get().pk,
            "file": SnapshotFile.of(organization).get().pk,
        }

    def _settings(self):
        organization, text = self.organization, self.text
        source = Source.of(organization).get(kind="prometheus")
        source.name, source.error, source.options = text, text, SOURCE_OPTIONS
        source.save()
        Source(**self.own, kind="azure", name="relayed", relayed=True).save()
        subscription = Subscription(**self.own, name=text)
        save_subscription(subscription, ["sre@example.com"])
        send_now(subscription)
        subscription = Subscription(**self.own, name=text)  # One that is yet to be sent.
        save_subscription(subscription, ["sre@example.com"])
        channel = Channel(**self.own, name=text, kind="email", recipients=["sre@example.com"])
        channel.save()
        send_test(channel)
        invite(organization, "invited@example.com", "viewer", self.people["owner"].user)
        return {
            "source": source.pk,
            "subscription": subscription.pk,
            "report": Report.of(organization).get().pk,
            "channel": channel.pk,
            "invitation": Invitation.of(organization).get().pk,
            "member": self.people["viewer"].user.memberships.get().pk,
            "token": Token.of(organization).first().pk,
        }
