"""Leaving the weekly email, with no account. The secret in the link is the only proof."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import re_path
from django.views.decorators.csrf import csrf_exempt

from lowtide.reports.models import Recipient


@csrf_exempt  # RFC 8058: a mail program posts here with no cookie, and must not be redirected.
def unsubscribe(request: HttpRequest, token: str) -> HttpResponse:
    """A GET changes nothing, since mail scanners open every link."""
    recipient = Recipient.unscoped.select_related("subscription").filter(token=token).first()
    if not (recipient and recipient.subscription):
        return render(request, "reports/unsubscribe.html", status=200 if recipient else 404)
    if request.method == "POST":
        recipient.unsubscribed = "again" not in request.POST
        recipient.save(update_fields=["unsubscribed"])
    return render(request, "reports/unsubscribe.html", {"recipient": recipient})


urlpatterns = [re_path(r"^unsubscribe/(?P<token>[\w-]+)$", unsubscribe, name="unsubscribe")]
