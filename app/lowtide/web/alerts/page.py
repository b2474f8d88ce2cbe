"""Alert channels, and the log of what was sent to them."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import OuterRef, Subquery
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from lowtide.accounts.models import Role
from lowtide.alerts.batching import hurry, send_test
from lowtide.alerts.models import Channel, ChannelKind, Message, Outcome
from lowtide.alerts.transports import check_address
from lowtide.sources.base import SourceError
from lowtide.units import InputError
from lowtide.web.common.access import PageRequest, go, page
from lowtide.web.common.audience import AddressesField, filter_fields

PAGE_SIZE = 20
MAX_CHANNELS, MAX_RECIPIENTS = 200, 20
WHERE_FROM: dict[str, str] = {
    ChannelKind.SLACK: "From a Slack app’s Incoming Webhooks page.",
    ChannelKind.TEAMS: "From a workflow that starts “When a Teams webhook request is received”.",
    ChannelKind.WEBHOOK: "It gets JSON, signed with a secret that is shown when you save.",
}


class ChannelForm(forms.ModelForm[Channel]):
    recipients = AddressesField(MAX_RECIPIENTS, required=True)
    address = forms.CharField(
        label="Webhook address",
        max_length=2000,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )
    renew = forms.BooleanField(label="Replace the signing secret", required=False)

    class Meta:
        model = Channel
        fields = ["name", "recipients", "address", "renew", "team", "environment"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        channel = self.instance
        del self.fields["address" if channel.kind == ChannelKind.EMAIL else "recipients"]
        if not channel.encrypted_secret:
            del self.fields["renew"]
        if address := self.fields.get("address"):
            address.required = channel.pk is None
            kept = "Leave it empty to keep the stored one." if channel.pk else "It is never shown."
            address.help_text = f"{WHERE_FROM[channel.kind]} {kept}"
        self.fields.update(filter_fields(channel))

    def clean_address(self) -> str:
        address: str = self.cleaned_data["address"]
        if address:
            try:
                check_address(address)
            except SourceError as error:
                raise forms.ValidationError(str(error)) from None
            self.instance.url = address
        return address


@page()
def alerts_page(request: PageRequest) -> HttpResponse:
    log = Message.of(request.organization).order_by("-pk")
    tried = log.filter(channel=OuterRef("pk"), attempts__gt=0)
    channels = Channel.of(request.organization).annotate(error=Subquery(tried.values("error")[:1]))
    shown = Paginator(log.select_related("channel"), PAGE_SIZE).get_page(request.GET.get("page"))
    context = {
        "channels": channels.order_by("name", "pk"),
        "kinds": ChannelKind.choices,
        "page": shown,
        "sending": any(one.outcome == Outcome.WAITING and not one.error for one in shown),
        "smtp": settings.SMTP_CONFIGURED,
    }
    return render(request, "alerts/alerts.html", context)


@page(see=Role.EDITOR)
@never_cache
def edit(request: PageRequest, pk: int | None = None) -> HttpResponse:
    channel = _unsaved(request) if pk is None else _channel(request, pk)
    form = ChannelForm(request.POST or None, instance=channel)
    if not form.is_valid():
        return render(request, "alerts/channel.html", {"form": form, "channel": channel})
    signs_anew = channel.kind == ChannelKind.WEBHOOK and form.cleaned_data.get("renew", True)
    if signs_anew:
        channel.renew_secret()
    channel.save()
    hurry(channel)
    if signs_anew:  # Not in a flash message, which would put it in a cookie.
        return render(request, "alerts/secret.html", {"channel": channel})
    messages.success(request, f"Saved {channel}. Send a test to see that it arrives.")
    return go(request, "alerts")


@page()
@require_POST
def test(request: PageRequest, pk: int) -> HttpResponse:
    try:
        send_test(_channel(request, pk))
    except InputError as error:
        messages.warning(request, str(error))
    return go(request, "alerts")


@page()
@require_POST
def delete(request: PageRequest, pk: int) -> HttpResponse:
    channel = _channel(request, pk)
    channel.delete()
    messages.success(request, f"Deleted {channel}.")
    return go(request, "alerts")


def _channel(request: PageRequest, pk: int) -> Channel:
    return get_object_or_404(Channel.of(request.organization), pk=pk)


def _unsaved(request: PageRequest) -> Channel:
    if (kind := request.GET.get("kind", ChannelKind.SLACK)) not in ChannelKind.values:
        raise InputError(f"A channel’s kind is one of {', '.join(ChannelKind.values)}.")
    if Channel.of(request.organization).count() >= MAX_CHANNELS:
        raise InputError(f"An organization can have {MAX_CHANNELS} channels.")
    return Channel(organization=request.organization, kind=kind, **request.labels)


urlpatterns = [
    path("settings/alerts/", alerts_page, name="alerts"),
    path("settings/alerts/new", edit, name="channel-new"),
    path("settings/alerts/<int:pk>/", edit, name="channel"),
    path("settings/alerts/<int:pk>/test", test, name="channel-test"),
    path("settings/alerts/<int:pk>/delete", delete, name="channel-delete"),
]
