"""The file's lists: for each, its rows, the form that checks one, and how it is saved."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, TypeVar

from django import forms
from django.db.models import QuerySet
from django.forms import model_to_dict

from lowtide.accounts.models import Configurable, Organization
from lowtide.alerts.channels import channels_of, delete_channel
from lowtide.alerts.models import Channel, ChannelKind
from lowtide.configuration.values import Fields, is_secret
from lowtide.fleet.models import POLLED_KINDS, Source
from lowtide.incidents.links import save_link
from lowtide.incidents.models import LinkTemplate
from lowtide.ingest import rules
from lowtide.ingest.collectors import delete_source, start_collecting
from lowtide.ingest.kinds import collector_class
from lowtide.options import revealed
from lowtide.reports.models import Recipient, Subscription
from lowtide.reports.subscriptions import save_subscription
from lowtide.web.alerts.form import ChannelForm
from lowtide.web.common.access import FILTERS
from lowtide.web.incidents.links import LinkForm
from lowtide.web.reports.emails import SubscriptionForm
from lowtide.web.sources.form import SourceForm

Row = TypeVar("Row", bound=Configurable)
Values = dict[str, Any]


class Section(ABC, Generic[Row]):
    key: ClassVar[str]
    noun: ClassVar[str]
    kinds: ClassVar[Sequence[str]] = ()
    identity: ClassVar[tuple[str, ...]] = ("name",)  # With the kind, these fields identify a row.
    can_be_renamed: ClassVar[bool] = False
    model: type[Row]

    def __init__(self, organization: Organization) -> None:
        self.organization = organization

    def rows(self) -> QuerySet[Row]:
        return self.model.of(self.organization)

    def blank(self, kind: str) -> Row:
        return self.model(organization=self.organization, **({"kind": kind} if kind else {}))

    def form(self, row: Row, data: Values | None = None) -> forms.BaseForm:
        form = self._form(row, data)
        # A page offers the teams in use. A new installation has none yet.
        for name in form.fields.keys() & set(FILTERS):
            text = f"Only for this {name}. All if left out."
            form.fields[name] = forms.CharField(max_length=255, required=False, help_text=text)
        return form

    def fields(self, kind: str) -> Fields:
        return self.form(self.blank(kind)).fields

    def defaults(self, kind: str) -> Values:
        form = self.form(self.blank(kind))
        return {one.name: one.initial for one in form if one.initial not in (None, "")}

    @abstractmethod
    def _form(self, row: Row, data: Values | None) -> forms.BaseForm: ...

    @abstractmethod
    def values(self, row: Row) -> Values:
        """A row's settings, secrets included. Raises InvalidToken if the secret key changed."""

    @abstractmethod
    def save(self, row: Row, form: Any, *, has_stored_secrets: bool) -> None: ...

    def delete(self, row: Row) -> None:
        row.delete()


class Sources(Section[Source]):
    key, noun, kinds, model = "sources", "source", POLLED_KINDS, Source

    def rows(self) -> QuerySet[Source]:
        return super().rows().filter(kind__in=POLLED_KINDS, deleted=False, relayed=False)

    def _form(self, row: Source, data: Values | None) -> SourceForm:
        return SourceForm(row, data, operator=True)

    def defaults(self, kind: str) -> Values:
        return super().defaults(kind) | {"history_days": None}

    def values(self, row: Source) -> Values:
        options = collector_class(row.kind).options_class.model_validate(row.options)
        lists = {name: rules.patterns(getattr(row, name)) for name in ("include", "exclude")}
        return {"name": row.name, **revealed(options), "history_days": row.history_days, **lists}

    def save(self, row: Source, form: SourceForm, *, has_stored_secrets: bool) -> None:
        # A kubeconfig that a member typed, and that nobody can review, must not run programs.
        row.operator |= not has_stored_secrets
        days = form.cleaned_data.get("history_days")
        start_collecting(form.filled_source(), days)
        self.rows().filter(pk=row.pk).update(history_days=days)

    def delete(self, row: Source) -> None:
        row.managed = False
        delete_source(row)


class Channels(Section[Channel]):
    key, noun, kinds, model = "channels", "channel", ChannelKind.values, Channel
    can_be_renamed = True

    def rows(self) -> QuerySet[Channel]:
        return channels_of(self.organization.pk)

    def _form(self, row: Channel, data: Values | None) -> ChannelForm:
        form = ChannelForm(data and data | {"forget": True}, instance=row, operator=True)
        # A page keeps or makes a secret that is left out. The file has to give each.
        for field in form.fields.values():
            field.required |= is_secret(field) and row.kind != ChannelKind.ALERTMANAGER
        if secret := form.fields.get("signing_secret"):
            secret.help_text = "Make one with: echo whsec_$(openssl rand -base64 32)"
        return form

    def values(self, row: Channel) -> Values:
        return self._form(row, None).stored()

    def save(self, row: Channel, form: ChannelForm, *, has_stored_secrets: bool) -> None:
        stays_guarded = has_stored_secrets and not row.operator
        form.save()
        self.rows().filter(pk=row.pk).update(operator=not stays_guarded)

    def delete(self, row: Channel) -> None:
        delete_channel(row)


class Subscriptions(Section[Subscription]):
    key, noun, model = "subscriptions", "subscription", Subscription
    can_be_renamed = True  # A rename keeps the record of who has unsubscribed.

    def _form(self, row: Subscription, data: Values | None) -> SubscriptionForm:
        form = SubscriptionForm(data, instance=row)
        form.fields["recipients"] = form.fields.pop("addresses")  # As a channel calls them.
        return form

    def values(self, row: Subscription) -> Values:
        listed = Recipient.of(self.organization).filter(subscription=row, listed=True)
        recipients = sorted(listed.values_list("address", flat=True))
        return {"name": row.name, "recipients": recipients} | model_to_dict(row)

    def save(self, row: Subscription, form: SubscriptionForm, *, has_stored_secrets: bool) -> None:
        save_subscription(row, form.cleaned_data["recipients"])


class Links(Section[LinkTemplate]):
    key, noun, identity, model = "links", "link", ("label", "team"), LinkTemplate

    def _form(self, row: LinkTemplate, data: Values | None) -> LinkForm:
        return LinkForm(data, row)

    def values(self, row: LinkTemplate) -> Values:
        return {"label": row.label, "url": row.url, "team": row.team}

    def save(self, row: LinkTemplate, form: LinkForm, *, has_stored_secrets: bool) -> None:
        save_link(row, **form.cleaned_data)


SECTIONS: tuple[type[Section[Any]], ...] = (Sources, Channels, Subscriptions, Links)
