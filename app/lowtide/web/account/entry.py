"""The pages outside any organization."""

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path

from lowtide.accounts.links import SignInTokens
from lowtide.accounts.models import User
from lowtide.units import InputError


@login_required
def home(request: HttpRequest) -> HttpResponse:
    assert isinstance(request.user, User)
    memberships = request.user.memberships.order_by("pk")
    asked_for = memberships.filter(organization__slug=request.GET.get("org", "").replace("\0", ""))
    if membership := asked_for.first() or memberships.first():
        return redirect("fleet", membership.organization.slug)
    return render(request, "account/no_organization.html")


def sign_in_by_link(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    if settings.PRODUCTION:
        raise Http404
    user = User.objects.filter(pk=user_id, is_active=True).first()
    if user and SignInTokens().check_token(user, token):
        login(request, user)
    elif not request.user.is_authenticated:
        messages.error(request, "That link is used or too old. Restart Lowtide for a new one.")
        return redirect("account_login")
    return home(request)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    cause = exception.__cause__
    reason = str(cause) if isinstance(cause, InputError) else ""
    return render(request, "400.html", {"reason": reason}, status=400)


urlpatterns = [
    path("", home, name="home"),
    path("sign-in/<int:user_id>/<token>", sign_in_by_link, name="sign-in-link"),
]
