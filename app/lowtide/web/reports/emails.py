"""Subscriptions to the weekly email, its preview and its archive."""

from functools import cache
from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Prefetch
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_POST

from lowtide.reports import subscriptions
from lowtide.reports.message import as_page, compose, new_message_id
from lowtide.reports.models import Delivery, Recipient, Report, Subscription
from lowtide.units import InputError, iso
from lowtide.web.common.access import PageRequest, go, page
from lowtide.web.common.audience import AddressesField, filter_fields
from lowtide.web.reclaim.page import download

PAGE_SIZE = 20
MAX_RECIPIENTS, MAX_SUBSCRIPTIONS = 200, 500
# The email's styles are inline, and its charts are part of the page. Nothing else may load or run.
EMAIL_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'"
)


class SubscriptionForm(forms.ModelForm[Subscription]):
    addresses = AddressesField(
        MAX_RECIPIENTS, required=False, note="With none, the email only goes to the archive."
    )

    class Meta:
        model = Subscription
        fields = ["name", "addresses", "weekday", "hour", "zone", "team", "environment"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["zone"] = forms.ChoiceField(label="Time zone", choices=_zones())
        self.fields.update(filter_fields(self.instance))

    def clean(self) -> None:
        others = Subscription.of(self.instance.organization_id)
        if not self.instance.pk and others.count() >= MAX_SUBSCRIPTIONS:
            self.add_error("name", f"An organization can have {MAX_SUBSCRIPTIONS} subscriptions.")


@page()
def emails(request: PageRequest) -> HttpResponse:
    organization = request.organization
    listed = Recipient.of(organization).filter(listed=True).order_by("address")
    deliveries = Delivery.of(organization).order_by("pk")
    rows = Subscription.of(organization).filter(**request.labels).order_by("name", "pk")
    reports = Report.of(organization).defer("html", "text", "charts", "csv").order_by("-end", "-pk")
    reports = reports.filter(**request.labels).prefetch_related(Prefetch("deliveries", deliveries))
    context = {
        "subscriptions": rows.prefetch_related(Prefetch("recipients", listed, "people")),
        "page": Paginator(reports, PAGE_SIZE).get_page(request.GET.get("page")),
        "smtp": settings.SMTP_CONFIGURED,
        "kept_days": settings.EMAIL_DAYS,
    }
    return render(request, "reports/emails.html", context)


@page()
def edit(request: PageRequest, pk: int | None = None) -> HttpResponse:
    subscription = _unsaved(request) if pk is None else _subscription(request, pk)
    subscription.refuse_if_managed()
    listed = Recipient.of(request.organization).filter(subscription=pk, listed=True).order_by("pk")
    initial = {"addresses": list(listed.values_list("address", flat=True))}
    form = SubscriptionForm(request.POST or None, instance=subscription, initial=initial)
    if not form.is_valid():
        return render(request, "reports/subscription.html", {"form": form, "pk": pk})
    subscriptions.save_subscription(subscription, form.cleaned_data["addresses"])
    messages.success(request, f"Saved {subscription}.")
    return go(request, "emails")


@page()
@require_POST
def delete(request: PageRequest, pk: int) -> HttpResponse:
    subscription = _subscription(request, pk)
    subscription.refuse_if_managed()
    subscription.delete()
    messages.success(request, "Deleted. Its emails stay in the archive.")
    return go(request, "emails")


@page()
@require_POST
def send(request: PageRequest, pk: int) -> HttpResponse:
    try:
        report = subscriptions.send_now(_subscription(request, pk))
    except InputError as error:
        messages.error(request, str(error))
    else:
        sending = Delivery.of(request.organization).filter(report=report).exists()
        messages.success(request, "It is on its way." if sending else "It is in the archive only.")
    return go(request, "emails")


@page()
def preview(request: PageRequest, pk: int | None = None) -> HttpResponse:
    subscription = _unsaved(request) if pk is None else _subscription(request, pk)
    return _shown(request, subscriptions.preview(subscription))


@page()
def archived(request: PageRequest, pk: int) -> HttpResponse:
    return _shown(request, get_object_or_404(Report.of(request.organization), pk=pk))


def _shown(request: PageRequest, report: Report) -> HttpResponse:
    if request.GET.get("format") == "eml":
        name = f"lowtide-{iso(report.end)[:10]}.eml"
        return download(compose(report, new_message_id()), "message/rfc822", name)
    return HttpResponse(as_page(report), headers={"Content-Security-Policy": EMAIL_POLICY})


def _subscription(request: PageRequest, pk: int) -> Subscription:
    return get_object_or_404(Subscription.of(request.organization), pk=pk)


def _unsaved(request: PageRequest) -> Subscription:
    name = " ".join(request.labels.values()).strip() or "Whole fleet"
    zone = timezone.get_current_timezone_name()
    return Subscription(organization=request.organization, name=name, zone=zone, **request.labels)


@cache
def _zones() -> list[tuple[str, str]]:
    return [(zone, zone) for zone in sorted(available_timezones() - {"localtime", "Factory"})]


urlpatterns = [
    path("reclaim/emails/", emails, name="emails"),
    path("reclaim/emails/preview", preview, name="email-preview"),
    path("reclaim/emails/<int:pk>", archived, name="email"),
    path("reclaim/emails/subscriptions/new", edit, name="subscription-new"),
    path("reclaim/emails/subscriptions/<int:pk>/", edit, name="subscription"),
    path("reclaim/emails/subscriptions/<int:pk>/preview", preview, name="subscription-preview"),
    path("reclaim/emails/subscriptions/<int:pk>/send", send, name="subscription-send"),
    path("reclaim/emails/subscriptions/<int:pk>/delete", delete, name="subscription-delete"),
]
