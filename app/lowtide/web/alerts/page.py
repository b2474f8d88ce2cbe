"""Alert channels, and the log of what was sent to them."""

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Case, OuterRef, Subquery, When
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from lowtide.accounts.models import Role
from lowtide.alerts.batching import send_test
from lowtide.alerts.channels import channels_of, delete_channel
from lowtide.alerts.models import Channel, ChannelKind, Message
from lowtide.delivery import Outcome
from lowtide.fleet.models import Workload
from lowtide.units import InputError
from lowtide.web.alerts.form import ChannelForm
from lowtide.web.common.access import PageRequest, go, page
from lowtide.web.middleware.audit import describe

PAGE_SIZE = 20


@page()
def alerts_page(request: PageRequest) -> HttpResponse:
    log = Message.of(request.organization).order_by("-pk")
    tried = log.filter(channel=OuterRef("pk"), attempts__gt=0)
    error = Case(
        When(kind=ChannelKind.ALERTMANAGER, then="last_error"),
        default=Subquery(tried.values("error")[:1]),
    )
    channels = channels_of(request.organization).annotate(error=error)
    shown = Paginator(log.select_related("channel"), PAGE_SIZE).get_page(request.GET.get("page"))
    labels = Workload.of(request.organization).values("team", "environment").distinct()
    in_use = [Workload(**own) for own in labels]
    context = {
        "channels": channels.order_by("name", "pk"),
        "unmatched": [one for one in channels if in_use and not any(map(one.covers, in_use))],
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
    channel.refuse_if_managed()
    form = ChannelForm(request.POST or None, instance=channel)
    if not form.is_valid():
        return render(request, "alerts/channel.html", {"form": form, "channel": channel})
    form.save()
    if form.made_secret:  # Not in a flash message, which would put it in a cookie.
        describe()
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
    channel.refuse_if_managed()
    delete_channel(channel)
    messages.success(request, f"Deleted {channel}.")
    return go(request, "alerts")


def _channel(request: PageRequest, pk: int) -> Channel:
    return get_object_or_404(channels_of(request.organization), pk=pk)


def _unsaved(request: PageRequest) -> Channel:
    if (kind := request.GET.get("kind", ChannelKind.SLACK)) not in ChannelKind.values:
        raise InputError(f"A channel’s kind is one of {', '.join(ChannelKind.values)}.")
    return Channel(organization=request.organization, kind=kind, **request.labels)


urlpatterns = [
    path("settings/alerts/", alerts_page, name="alerts"),
    path("settings/alerts/new", edit, name="channel-new"),
    path("settings/alerts/<int:pk>/", edit, name="channel"),
    path("settings/alerts/<int:pk>/test", test, name="channel-test"),
    path("settings/alerts/<int:pk>/delete", delete, name="channel-delete"),
]
